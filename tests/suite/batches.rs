//! The calls of one response run in order, also across a pause for confirmation.

use serde_json::{Value, json};
use tool_attention::gate::{Policy, Precondition, Risk, Rule};
use tool_attention::loader::{Batch, Batches};
use tool_attention::{ErrorKind, Outcome, ToolCall};

use crate::host::*;

/// `write` needs confirmation, and `read_secret` an earlier `read`.
fn host() -> Host {
    let policy = Policy::new()
        .rule(Rule::new("s/read*").risk(Risk::ReadOnly))
        .rule(Rule::new("s/read_secret").precondition(Precondition::Succeeded("s/read".into())))
        .rule(Rule::new("s/write").risk(Risk::Irreversible));
    let mut host = whole(&["read", "read_secret", "note", "write"], policy);
    host.request["tools"] = json!([{"name": "own", "input_schema": {"type": "object"}}]);
    host.loader.prefetch(&host.gate, "read_secret").unwrap();
    host.prepare();
    host
}

/// Every call has the same id, as with some servers.
fn batches(host: &Host, names: &[&str]) -> Batches {
    let block = |name: &&str| json!({"type": "tool_use", "id": "call_0", "name": name, "input": {}});
    let response = json!({"content": names.iter().map(block).collect::<Vec<_>>()});
    Batches::new(calls_in(host.dialect, &response))
}

/// Plays to the end, with a save and a restore at every step. Returns what happened, and the replies' texts.
fn play(mut host: Host, names: &[&str], approves: bool) -> (String, Vec<String>) {
    let (mut batches, mut steps) = (batches(&host, names), Vec::new());
    loop {
        let batch = batches.advance(&mut host.loader, &host.gate, &host.agent).unwrap();
        host.restart();
        batches = serde_json::from_str(&serde_json::to_string(&batches).unwrap()).unwrap();
        match batch {
            Batch::Run(calls) => {
                steps.push(calls.iter().map(|call| call.tool().name()).collect::<Vec<_>>().join("+"));
                for call in calls.iter().rev() {
                    batches.answer(call.reply(call.tool().name()), Outcome::Succeeded).unwrap();
                }
            }
            Batch::Confirm(call) => {
                steps.push("ask".into());
                if approves { batches.approve(call.ticket()) } else { batches.deny(call.ticket(), "No.") }
                    .unwrap();
            }
            Batch::Pass(call) => {
                steps.push("pass".into());
                batches.answer(call.reply("own"), Outcome::Succeeded).unwrap();
            }
            Batch::Done(replies) => {
                assert_eq!(host.loader.unfinished(), []);
                return (steps.join(" "), replies.iter().map(|reply| reply.text().to_owned()).collect());
            }
        }
    }
}

#[test]
fn a_read_waits_for_the_write_before_it_to_be_confirmed_and_run() {
    let names = ["s__read", "s__read", "s__write", "s__read", "own", "s__note", "s__note"];
    let (steps, texts) = play(host(), &names, true);
    assert_eq!(steps, "read+read ask write read pass note note");
    assert_eq!(texts, ["read", "read", "write", "read", "own", "note", "note"]);

    let (steps, texts) = play(host(), &["s__write", "nope", "s__read"], false);
    assert_eq!(steps, "ask read");
    assert!(texts[0] == "This call was not approved. No." && texts[1].starts_with("Unknown tool"));
}

#[test]
fn a_read_that_waits_for_another_is_checked_after_it() {
    let mut host = host();
    host.loader = tool_attention::LazyLoader::builder(host.dialect).run_unloaded(true).build().unwrap();
    assert_eq!(play(host, &["s__read", "s__read_secret", "s__read"], true).0, "read read_secret+read");
}

#[test]
fn a_call_that_was_handed_out_is_never_handed_out_again() {
    let mut host = host();
    let mut batches = batches(&host, &["s__note"]);
    assert!(matches!(batches.advance(&mut host.loader, &host.gate, &host.agent), Ok(Batch::Run(_))));
    let error = batches.advance(&mut host.loader, &host.gate, &host.agent).unwrap_err();
    assert_eq!(error.to_string(), "the call `call_0` was handed out and has no answer yet");
    assert_eq!(batches.approve("call_0").unwrap_err().kind(), ErrorKind::NotFound);
    assert!(batches.answer(ToolCall::new("other", "s__note", json!({})).reply(""), Outcome::Failed).is_err());

    batches.answer(host.loader.unfinished()[0].fail("lost"), Outcome::Unknown).unwrap();
    let done = batches.advance(&mut host.loader, &host.gate, &host.agent).unwrap();
    assert!(matches!(done, Batch::Done(replies) if replies[0].is_error()));
}

#[test]
fn a_newer_or_damaged_save_is_a_clear_error() {
    let error = |saved: Value| serde_json::from_value::<Batches>(saved).unwrap_err().to_string();
    assert!(error(json!({"version": 3, "steps": []})).contains("upgrade"));
    assert!(error(json!({"version": 1, "calls": [1]})).contains("damaged"));
}
