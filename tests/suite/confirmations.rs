//! Risk, confirmation, and running a call only once.

use serde_json::json;
use tool_attention::gate::{Policy, Risk, Rule};
use tool_attention::wire::Refusal;
use tool_attention::{Outcome, ToolCall};

use crate::host::*;

fn irreversible(names: &[&str]) -> Host {
    whole(names, Policy::new().rule(Rule::new("s/*").risk(Risk::Irreversible)))
}

#[test]
fn after_a_retry_a_recorded_call_runs_again_only_if_it_reads() {
    let mut host = whole(&["look", "send"], Policy::new().rule(Rule::new("s/look").risk(Risk::ReadOnly)));
    let sent = ["look", "send"].map(|name| ToolCall::new(name, format!("s__{name}"), json!({})));
    for call in &sent {
        let running = run(host.loader.check(&host.gate, &host.agent, call));
        host.loader.record_call(&running, Outcome::Succeeded).unwrap();
        assert_eq!(refusal(host.loader.check(&host.gate, &host.agent, call)), Refusal::AlreadyRan);
    }
    host.prepare();
    run(host.loader.check(&host.gate, &host.agent, &sent[0]));
    assert_eq!(refusal(host.loader.check(&host.gate, &host.agent, &sent[1])), Refusal::AlreadyRan);
}

#[test]
fn only_read_only_calls_are_parallel_and_unknown_risk_can_need_confirmation() {
    let policy = Policy::new().rule(Rule::new("s/read").risk(Risk::ReadOnly));
    let mut host = whole(&["read", "other"], policy.clone());
    assert!(run(host.check("s__read", json!({}))).is_parallel_safe());
    assert!(!run(host.check("s__other", json!({}))).is_parallel_safe());
    confirm(whole(&["read", "other"], policy.confirm_unknown_risk(true)).check("s__other", json!({})));
}

#[test]
fn an_approval_covers_exactly_one_call_also_after_a_restore() {
    let mut host = irreversible(&["refund"]);
    let sent = ToolCall::new("c", "s__refund", json!({"order": u64::MAX}));
    let asked = confirm(host.loader.check(&host.gate, &host.agent, &sent));
    assert!(host.loader.record_pass(&sent, Outcome::Succeeded).is_err());
    host.restart();
    assert_eq!(host.loader.pending(), std::slice::from_ref(&asked));

    assert_eq!(
        host.loader.approve(&host.gate, &host.agent, &asked).unwrap().unwrap().arguments(),
        &json!({"order": u64::MAX})
    );
    assert!(host.loader.approve(&host.gate, &host.agent, &asked).is_err());
    confirm(host.loader.check(
        &host.gate,
        &host.agent,
        &ToolCall::new("c", "s__refund", json!({"order": u64::MAX - 1})),
    ));
    run(host.loader.check(&host.gate, &host.agent, &sent));
    host.loader.record_pass(&sent, Outcome::Succeeded).unwrap();
    host.say("again");
    confirm(host.loader.check(&host.gate, &host.agent, &sent));
}

#[test]
fn approval_checks_the_policy_and_the_definition_again() {
    let mut host = irreversible(&["refund"]);
    let asked = confirm(host.check("s__refund", json!({})));
    let revoked = host.gate.with_policy(Policy::new().rule(Rule::new("s/*").scope("admin"))).unwrap();
    assert_eq!(
        host.loader.clone().approve(&revoked, &host.agent, &asked).unwrap().unwrap_err().refusal().unwrap(),
        Refusal::OutOfScope
    );
    host.replace_server("s", vec![tool("refund", "Now refunds everything.")]);
    host.prepare();
    assert_eq!(
        host.loader.approve(&host.gate, &host.agent, &asked).unwrap().unwrap_err().refusal().unwrap(),
        Refusal::Changed
    );
    assert_eq!(host.loader.pending(), []);
}

#[test]
fn a_host_that_resumes_runs_no_recorded_call_again() {
    let mut host =
        whole(&["note", "refund"], Policy::new().rule(Rule::new("s/refund").risk(Risk::Irreversible)));
    let sent = ["note", "refund"].map(|name| ToolCall::new(name, format!("s__{name}"), json!({})));
    let resume = |host: &mut Host| {
        host.restart();
        host.prepare();
        sent.each_ref().map(|call| host.loader.check(&host.gate, &host.agent, call))
    };
    let [note, _] = resume(&mut host);
    host.loader.record_call(&run(note), Outcome::Succeeded).unwrap();
    let [note, refund] = resume(&mut host);
    assert_eq!(refusal(note), Refusal::AlreadyRan);
    let approved = host.loader.approve(&host.gate, &host.agent, &confirm(refund)).unwrap().unwrap();
    host.loader.record_call(&approved, Outcome::Unknown).unwrap();
    assert_eq!(resume(&mut host).map(refusal), [Refusal::AlreadyRan; 2]);
    assert_eq!(host.loader.pending(), []);
}

#[test]
fn a_refusal_in_between_does_not_hide_that_a_call_ran() {
    let mut host = whole(&["note"], Policy::new());
    let sent = ToolCall::new("c", "s__note", json!({}));
    let down = host.gate.with_registry(host.gate.registry().with_server_unavailable("s")).unwrap();
    run(host.loader.check(&host.gate, &host.agent, &sent));
    assert_eq!(refusal(host.loader.check(&down, &host.agent, &sent)), Refusal::Unavailable);
    host.loader.record_pass(&sent, Outcome::Succeeded).unwrap();
    assert_eq!(refusal(host.loader.check(&host.gate, &host.agent, &sent)), Refusal::AlreadyRan);
}

#[test]
fn a_denied_call_stays_denied() {
    let mut host = irreversible(&["refund"]);
    let sent = ToolCall::new("c", "s__refund", json!({}));
    let asked = confirm(host.loader.check(&host.gate, &host.agent, &sent));
    assert_eq!(
        host.loader.deny(&asked, "Too much.").unwrap().text(),
        "This call was not approved. Too much."
    );
    assert_eq!(refusal(host.loader.check(&host.gate, &host.agent, &sent)), Refusal::Denied);
    host.restart();
    host.prepare();
    assert_eq!(refusal(host.loader.check(&host.gate, &host.agent, &sent)), Refusal::Denied);
    assert!(host.loader.approve(&host.gate, &host.agent, &asked).is_err());
}

#[test]
fn identical_calls_with_one_id_need_an_approval_each() {
    let mut host = irreversible(&["refund"]);
    let block = json!({"type": "tool_use", "id": "call_0", "name": "s__refund", "input": {}});
    let calls = calls_in(host.dialect, &json!({"content": [block, block]}));
    let first = confirm(host.loader.check(&host.gate, &host.agent, &calls[0]));
    host.loader.approve(&host.gate, &host.agent, &first).unwrap().unwrap();
    confirm(host.loader.check(&host.gate, &host.agent, &calls[1]));
    host.say("never mind");
    assert_eq!(host.loader.pending(), []);
}
