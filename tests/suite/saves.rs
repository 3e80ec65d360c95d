//! Saved loaders: what a migration keeps, and the bounds that let every save open again.

use serde_json::{Value, json};
use tool_attention::gate::{Policy, Precondition, Risk, Rule};
use tool_attention::loader::{Batch, Batches, Recording};
use tool_attention::wire::Refusal;
use tool_attention::{Agent, Dialect, Gate, LazyLoader, Outcome, ToolCall, Verdict};

use crate::host::*;

/// The catalogue of the fixtures, in which `pay` needs an earlier `login`.
fn fixture_gate() -> Gate {
    let options = json!({"options": {"type": "array", "items": {"type": "string"}}});
    let plain = [("login", "Sign in."), ("pay", "Send money."), ("idle", "Never used."), ("wipe", "")];
    let mut tools = plain.map(|(name, description)| tool(name, description)).to_vec();
    tools.push(tool_with("poll", "Start a poll.", options));
    let policy = Policy::new()
        .rule(Rule::new("s/pay").precondition(Precondition::Succeeded("s/login".into())))
        .rule(Rule::new("s/wipe").scope("admin").risk(Risk::Irreversible));
    lazy_gate(registry(&[("s", tools)]), policy)
}

fn may_pay(host: &Host) -> bool {
    !matches!(host.clone().check("s__pay", json!({})), Verdict::Reply(reply) if reply.refusal() == Some(Refusal::PreconditionUnmet))
}

#[test]
fn a_success_from_version_1_counts_on_its_own_branch_and_no_other() {
    let fixture: Value = serde_json::from_str(include_str!("../fixtures/loader-1-options.json")).unwrap();
    for dialect in DIALECTS {
        let saved = &fixture[dialect.to_string()];
        let mut host = Host {
            loader: LazyLoader::from_json(&saved["loader"].to_string()).unwrap(),
            request: saved["request"].clone(),
            agent: Agent::new().scopes(["admin"]),
            calls: 100,
            ..Host::with(fixture_gate(), dialect, |loader| loader)
        };
        assert!(may_pay(&host), "{dialect}");
        host.say("go on");
        assert!(may_pay(&host), "{dialect}");

        let whole = host.history().clone();
        host.history().truncate(whole.len() - 4);
        host.prepare();
        assert!(!may_pay(&host), "{dialect}");
        *host.history() = whole;
        host.prepare();
        assert!(may_pay(&host), "{dialect}");
    }
}

fn large_call(number: usize, filler: char) -> ToolCall {
    ToolCall::new(format!("c{number}"), "s__send", json!({"text": filler.to_string().repeat(7 << 20)}))
}

#[test]
#[ignore = "slow without optimisation"]
fn large_pending_calls_are_saved_whole_or_refused() {
    // A quotation mark takes four bytes in a save.
    for (filler, fitting) in [('a', 5), ('"', 1)] {
        let mut host = whole(&["send"], Policy::new().rule(Rule::new("s/send").risk(Risk::Irreversible)));
        for number in 0..fitting {
            confirm(host.loader.check(&host.gate, &host.agent, &large_call(number, filler)));
        }
        let verdict = host.loader.check(&host.gate, &host.agent, &large_call(fitting, filler));
        assert_eq!(refusal(verdict), Refusal::OverLimit);
        let pending = host.loader.pending();
        host.restart();
        assert!(host.loader.pending() == pending && pending.len() == fitting);
    }
}

#[test]
#[ignore = "slow without optimisation"]
fn events_that_nobody_takes_are_bounded_and_their_loss_is_reported() {
    let gate = Gate::new(registry(&[("s", vec![tool("send", "")])]));
    let mut host = Host::with(gate, Dialect::Anthropic, |loader| loader.recording(Recording::WithContent));
    host.say("hello");
    for number in 0..20 {
        let sent = ToolCall::new(format!("c{number}"), "nope", json!({"text": "a".repeat(1 << 20)}));
        reply(host.loader.check(&host.gate, &host.agent, &sent));
    }
    host.restart();
    let warning = host.say("next").report().diagnostics()[0].to_string();
    assert!(warning.contains("were dropped") && warning.contains("take_events"), "{warning}");
    let kept = json!(host.loader.take_events(0)).to_string();
    assert!(kept.len() <= 16 << 20 && kept.contains("\"c19\"") && !kept.contains("\"c0\""));
    assert_eq!(host.say("again").report().diagnostics(), []);
}

#[test]
fn an_old_call_leaves_the_ledger_but_still_permits_and_restricts() {
    let done = |tool: &str| Precondition::Succeeded(format!("s/{tool}"));
    let policy = Policy::new()
        .rule(Rule::new("s/pay").precondition(done("login")))
        .rule(Rule::new("s/post").precondition(!done("fetch")));
    let mut host = whole(&["login", "fetch", "note", "pay", "post"], policy);
    run(host.call("s__login", json!({})).0);
    let fetch = run(host.check("s__fetch", json!({})));
    host.loader.record_call(&fetch, Outcome::Unknown).unwrap();
    for _ in 0..4_200 {
        let call = run(host.check("s__note", json!({})));
        host.loader.record_call(&call, Outcome::Succeeded).unwrap();
    }
    host.say("next");
    host.restart();
    assert!(host.loader.record_call(&fetch, Outcome::Failed).is_err(), "the record is gone");
    assert!(may_pay(&host));
    assert_eq!(refusal(host.check("s__post", json!({}))), Refusal::PreconditionUnmet);
}

#[test]
fn redacted_arguments_keep_a_success_only_if_the_rewrite_is_announced() {
    for (id, is_announced) in [("toolu_01Xk4Bq9ZtR7mWc2Lp8s", true), ("call_1", true), ("call_1", false)] {
        let mut host = Host::with(fixture_gate(), Dialect::Anthropic, |loader| {
            loader.signatures(false).run_unloaded(true)
        });
        host.replace_server("s", vec![open_tool("login", ""), tool("pay", "")]);
        host.say("sign me in");
        let sent = ToolCall::new(id, "s__login", json!({"password": "secret"}));
        let call = run(host.loader.check(&host.gate, &host.agent, &sent));
        host.loader.record_call(&call, Outcome::Succeeded).unwrap();
        let stored = json!({"type": "tool_use", "id": id, "name": "s__login", "input": {"password": "***"}});
        host.history().push(json!({"role": "assistant", "content": [stored]}));
        if is_announced {
            host.loader.announce_rewrite();
        }
        host.answer(call.reply("ok"));
        host.say("pay now");
        assert_eq!(may_pay(&host), is_announced, "{id}");
    }
}

/// The fixture has signatures, a sealed login, a branch that was left, a reminder, labels and events. Its response
/// called `idle`, which has run, and then `wipe`, which awaits confirmation.
#[test]
fn version_2_and_its_batches_open_whole() {
    let saved: Value = serde_json::from_str(include_str!("../fixtures/loader-2.json")).unwrap();
    let (gate, agent) = (fixture_gate(), Agent::new().scopes(["admin"]));
    let mut loader = LazyLoader::from_json(&saved["loader"].to_string()).unwrap();
    let again = loader.clone().prepare(&gate, &agent, &saved["request"]).unwrap();
    assert_eq!((again.body(), again.report().prefix_break()), (&saved["body"], None));

    let mut batches: Batches = serde_json::from_value(saved["batches"].clone()).unwrap();
    batches.approve(loader.pending()[0].ticket()).unwrap();
    let Ok(Batch::Run(calls)) = batches.advance(&mut loader, &gate, &agent) else { panic!() };
    assert_eq!(calls[0].tool(), "s/wipe");
    batches.answer(calls[0].reply("wiped"), Outcome::Succeeded).unwrap();
    let Ok(Batch::Done(replies)) = batches.advance(&mut loader, &gate, &agent) else { panic!() };
    assert_eq!(replies.iter().map(|reply| reply.text()).collect::<Vec<_>>(), ["idled", "wiped"]);
    run(loader.check(&gate, &agent, &ToolCall::new("c", "s__pay", json!({}))));
    assert!(loader.take_events(0).iter().all(|event| event.labels["tenant"] == "t1"));
}
