//! Conversations that release 0.2.0 saved halfway through, in version 2 of the loader's format.
//!
//! In each, `login` has succeeded, `verify` has failed, two mails were sent and 60 was refunded. A save's name says how
//! its history was kept, how its calls are named, which options it has, and where it was interrupted:
//!
//! - `answered`: the model has answered the last request with text.
//! - `pending`: in the last response `unlock` has succeeded, `wipe` awaits confirmation, and `note` is still to come.
//! - `unfinished`: in the last response `unlock` has succeeded, and `redeem` was let through and has no outcome.

use serde::Deserialize;
use serde_json::{Value, json};
use tool_attention::gate::{CallRule, Condition, Policy, Precondition, Risk, Rule};
use tool_attention::loader::{Batch, Batches};
use tool_attention::wire::Refusal;
use tool_attention::{Gate, LazyLoader, Outcome, Reply, Verdict};

use crate::host::*;

fn gate() -> Gate {
    let names =
        ["login", "pay", "verify", "ship", "unlock", "open", "mail", "wipe", "note", "redeem", "unused"];
    let mut tools = names.map(|name| tool(name, &format!("Does the {name} step."))).to_vec();
    tools.push(tool_with("refund", "Pays money back.", json!({"amount": {"type": "number"}})));
    let done = |tool: &str| Precondition::Succeeded(format!("s/{tool}"));
    let policy = Policy::new()
        .rule(Rule::new("s/pay").precondition(done("login")))
        .rule(Rule::new("s/ship").precondition(done("verify")))
        .rule(Rule::new("s/open").precondition(done("unlock")))
        .rule(Rule::new("s/redeem").precondition(!done("redeem")))
        .rule(Rule::new("s/wipe").risk(Risk::Irreversible))
        .call_rule(CallRule::refuse("quota", ["s/mail"]).unless(Condition::calls_at_most(3)))
        .call_rule(CallRule::refuse("budget", ["s/refund"]).unless(Condition::total("amount").at_most(100)));
    lazy_gate(registry(&[("s", tools)]), policy)
}

#[derive(Deserialize)]
struct Save {
    name: String,
    loader: Value,
    /// The last request, and the body that was prepared from it.
    request: Value,
    body: Value,
    /// The last response, as the history keeps it.
    response: Vec<Value>,
    batches: Option<Batches>,
    /// The messages that the first request had.
    opening: Vec<Value>,
}

fn saves(name_part: &str) -> Vec<(Save, Host)> {
    let gate = gate();
    let lines = include_str!("../fixtures/loader-2-conversations.jsonl").lines();
    let saves = lines.map(|line| serde_json::from_str::<Save>(line).unwrap());
    let open = |save: Save| {
        let loader = LazyLoader::from_json(&save.loader.to_string()).unwrap();
        let new_host = Host::with(gate.clone(), loader.dialect().unwrap(), |loader| loader);
        let host = Host { loader, request: save.request.clone(), calls: 100, ..new_host };
        (save, host)
    };
    let opened: Vec<_> = saves.filter(|save| save.name.contains(name_part)).map(open).collect();
    assert!(!opened.is_empty(), "no save is named {name_part}");
    opened
}

/// A copy that shares nothing with `host`, so that what it checks counts nowhere else.
fn copy(host: &Host) -> Host {
    let mut copy = host.clone();
    copy.restart();
    copy
}

fn is_waiting(host: &Host, tool: &str) -> bool {
    let verdict = copy(host).check(&format!("s__{tool}"), json!({}));
    matches!(verdict, Verdict::Reply(reply) if reply.refusal() == Some(Refusal::PreconditionUnmet))
}

/// Stores the last response and its replies, as the host would before its next request.
fn store_response(save: &Save, host: &mut Host, replies: &[Reply]) {
    if save.name.contains("stored") {
        host.request["previous_response_id"] = "resp_last".into();
        host.history().clear();
    } else {
        host.history().extend(save.response.clone());
    }
    let messages = host.dialect.replies(replies);
    host.history().extend(messages);
}

#[test]
fn each_repeats_its_last_request_to_the_byte() {
    for (save, mut host) in saves("") {
        for mut host in [copy(&host), host.clone()] {
            let again = host.prepare();
            assert_eq!(again.body().to_string(), save.body.to_string(), "{}", save.name);
            assert_eq!(again.report().prefix_break(), None, "{}", save.name);
        }
        host.prepare();
        assert!(!is_waiting(&host, "pay"), "{}", save.name);
    }
}

#[test]
fn a_success_still_permits_and_a_failure_does_not() {
    for (save, host) in saves("") {
        assert!(!is_waiting(&host, "pay") && is_waiting(&host, "ship"), "{}", save.name);
    }
    for (save, mut host) in saves("answered") {
        store_response(&save, &mut host, &[]);
        host.push_text("user", "Go on.");
        assert_eq!(host.prepare().report().prefix_break(), None, "{}", save.name);
        assert!(!is_waiting(&host, "pay") && is_waiting(&host, "ship"), "{}", save.name);
    }
}

#[test]
fn a_success_does_not_reach_a_branch_from_before_it() {
    for (save, mut host) in saves("") {
        host.request.as_object_mut().unwrap().shift_remove("previous_response_id");
        *host.history() = save.opening.clone();
        host.say("Something else.");
        assert!(is_waiting(&host, "pay") && is_waiting(&host, "open"), "{}", save.name);
    }
}

#[test]
fn a_block_in_the_response_before_the_save_carries_the_successes() {
    for (_, mut host) in saves("anthropic, grown, random ids, defaults, answered") {
        *host.history() =
            vec![json!({"role": "assistant", "content": [{"type": "compaction", "content": "Logged in."}]})];
        host.say("Go on.");
        assert!(!is_waiting(&host, "pay") && is_waiting(&host, "ship"));
    }
}

#[test]
fn counts_and_totals_go_on_from_where_they_were() {
    for (save, mut host) in saves("") {
        host.search("select:mail,refund");
        let mut runs = |name, arguments| matches!(host.check(name, arguments), Verdict::Run(_));
        let mails = [runs("s__mail", json!({})), runs("s__mail", json!({}))];
        let refunds = [41, 40, 1].map(|amount| runs("s__refund", json!({"amount": amount})));
        assert_eq!((mails, refunds), ([true, false], [false, true, false]), "{}", save.name);
    }
}

#[test]
fn a_pending_confirmation_can_be_approved_and_its_batches_go_on() {
    for (mut save, mut host) in saves("pending") {
        let pending = host.loader.pending();
        assert!(pending.len() == 1 && pending[0].tool() == "s/wipe", "{}", save.name);

        let (mut batches, mut steps) = (save.batches.take().unwrap(), Vec::new());
        let replies = loop {
            match batches.advance(&mut host.loader, &host.gate, &host.agent).unwrap() {
                Batch::Confirm(call) => {
                    steps.push("ask".to_owned());
                    batches.approve(call.ticket()).unwrap();
                }
                Batch::Run(calls) => {
                    steps.push(calls[0].tool().name().to_owned());
                    batches.answer(calls[0].reply("done now"), Outcome::Succeeded).unwrap();
                }
                Batch::Pass(call) => panic!("{call:?} is no tool of the host's"),
                Batch::Done(replies) => break replies,
            }
        };
        assert_eq!(steps, ["ask", "wipe", "note"], "{}", save.name);
        let texts: Vec<_> = replies.iter().map(Reply::text).collect();
        assert_eq!(texts, ["unlocked", "done now", "done now"], "{}", save.name);

        store_response(&save, &mut host, &replies);
        assert_eq!(host.prepare().report().prefix_break(), None, "{}", save.name);
        assert!(!is_waiting(&host, "pay") && !is_waiting(&host, "open"), "{}", save.name);
    }
}

#[test]
fn an_unfinished_call_is_listed_and_restricts_until_it_is_known_to_have_failed() {
    for (save, mut host) in saves("unfinished") {
        let unfinished = host.loader.unfinished();
        assert!(unfinished.len() == 1 && unfinished[0].tool() == "s/redeem", "{}", save.name);
        assert!(is_waiting(&host, "redeem") && !is_waiting(&host, "open"), "{}", save.name);

        host.loader.record_call(&unfinished[0], Outcome::Failed).unwrap();
        assert!(host.loader.unfinished().is_empty() && !is_waiting(&host, "redeem"), "{}", save.name);
    }
}
