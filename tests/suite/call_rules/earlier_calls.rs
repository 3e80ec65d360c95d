//! Counts, totals and "has been called", through all that can happen to a conversation.

use serde_json::json;
use tool_attention::gate::{CallRule, Condition, Precondition, Rule};
use tool_attention::wire::Refusal;
use tool_attention::{Dialect, LazyLoader, Outcome, ToolCall};

use super::Decided::{Asks, Refuses, Runs};
use super::{decided, host_under, policy_of};
use crate::host::*;

fn quota(calls: u32) -> CallRule {
    CallRule::refuse("quota", ["s/act"]).unless(Condition::calls_at_most(calls))
}

fn budget(limit: impl Into<f64>) -> CallRule {
    CallRule::refuse("budget", ["s/act"]).unless(Condition::total("a").at_most(limit))
}

fn after_fetch() -> CallRule {
    CallRule::confirm("after-fetch", ["s/other"]).when(Condition::called("s/fetch"))
}

#[test]
fn calls_side_by_side_count_and_a_second_check_of_one_does_not() {
    let mut host = host_under([quota(2), budget(0.3)]);
    let calls = [("a", 0.1), ("b", 0.25), ("c", 0.2), ("d", 0.0)];
    let calls = calls.map(|(id, amount)| ToolCall::new(id, "s__act", json!({"a": amount})));
    for _ in 0..2 {
        let verdicts = calls.each_ref().map(|call| decided(host.loader.check(&host.gate, &host.agent, call)));
        assert_eq!(verdicts, [Runs, Refuses, Runs, Refuses]);
        host.restart();
    }
}

#[test]
fn a_call_counts_whatever_its_outcome() {
    for outcome in [Outcome::Succeeded, Outcome::Failed, Outcome::Unknown] {
        let mut host = host_under([quota(1), after_fetch()]);
        for name in ["s__act", "s__fetch"] {
            let call = run(host.check(name, json!({})));
            host.loader.record_call(&call, outcome).unwrap();
        }
        assert_eq!([host.act(json!({})), decided(host.check("s__other", json!({})))], [Refuses, Asks]);
    }
}

#[test]
fn a_rule_counts_each_of_its_tools_once_and_none_that_it_excepts() {
    let rule =
        CallRule::refuse("r", ["s/*", "*/act"]).except(["s/fetch"]).unless(Condition::calls_at_most(3));
    let mut host = host_under([rule]);
    let verdicts = ["s__act", "s__fetch", "s__other", "s__act", "s__other", "s__fetch"]
        .map(|name| decided(host.check(name, json!({}))));
    assert_eq!(verdicts, [Runs, Runs, Runs, Runs, Refuses, Runs]);
}

#[test]
fn a_waiting_call_counts_from_its_approval_which_checks_the_total_again() {
    let mut host = host_under([CallRule::confirm("ask", ["s/act"]), budget(500)]);
    let [first, second, third] =
        [300, 300, 200].map(|amount| confirm(host.check("s__act", json!({"a": amount}))));
    let mut approve = |call| host.loader.approve(&host.gate, &host.agent, call).unwrap().err();
    assert_eq!(approve(&second), None);
    assert_eq!(approve(&first).unwrap().refusal(), Some(Refusal::Forbidden));
    assert_eq!(approve(&third), None);
    assert_eq!(host.act(json!({"a": 1})), Refuses);
}

#[test]
fn counts_survive_branches_compactions_saves_forks_and_a_change_of_dialect() {
    let changes: [fn(&mut Host); 7] = [
        |host| host.history().truncate(1),
        |host| host.history().clear(),
        |host| {
            host.loader.announce_compaction();
            host.history().clear();
        },
        Host::restart,
        |host| host.loader = host.loader.fork(),
        |host| {
            host.loader = host.loader.fork_fresh();
            host.history().clear();
        },
        |host| {
            let mut other = Host::with(host.gate.clone(), Dialect::Gemini, |loader| loader);
            other.loader = host.loader.clone();
            other.loader.switch_to(Dialect::Gemini, tool_attention::Delivery::Proxy).unwrap();
            other.calls = host.calls;
            *host = other;
        },
    ];
    for (number, change) in changes.into_iter().enumerate() {
        let mut host = host_under([quota(2), budget(100), after_fetch()]);
        run(host.call("s__act", json!({"a": 60})).0);
        run(host.call("s__fetch", json!({})).0);
        change(&mut host);
        host.say("Go on.");
        assert_eq!(
            [41, 40, 0].map(|a| host.act(json!({"a": a}))),
            [Refuses, Runs, Refuses],
            "change {number}"
        );
        assert_eq!(decided(host.check("s__other", json!({}))), Asks, "change {number}");
    }
}

#[test]
fn a_new_rule_counts_earlier_calls_and_refuses_where_their_amounts_are_not_known() {
    let mut host = host_under([]);
    run(host.call("s__act", json!({"a": 1})).0);
    host.set_rules([quota(1)]);
    assert_eq!(host.act(json!({"a": 1})), Refuses);
    host.set_rules([budget(100)]);
    assert!(reply(host.check("s__act", json!({"a": 1}))).text().contains("is not known"));

    let mut host = host_under([budget(100)]);
    run(host.call("s__act", json!({"a": 60})).0);
    host.set_rules([CallRule::refuse("renamed", ["s/*"]).unless(Condition::total("a").at_most(70))]);
    assert_eq!([11, 10].map(|a| host.act(json!({"a": a}))), [Refuses, Runs]);
}

#[test]
fn no_amount_lowers_a_total_or_wraps_it_round() {
    let mut host = host_under([budget(100)]);
    assert_eq!(
        [json!(-50), json!([90, -50]), json!([60, 60]), json!([60, 40])].map(|a| host.act(json!({"a": a}))),
        [Refuses, Refuses, Refuses, Runs]
    );

    let mut host = host_under([budget(100).when(!Condition::scope("unlimited"))]);
    host.agent = host.agent.scopes(["unlimited"]);
    assert_eq!([(); 12].map(|()| host.act(json!({"a": u64::MAX}))), [Runs; 12]);
    host.restart();
    host.agent = tool_attention::Agent::new();
    assert_eq!(host.act(json!({"a": 1})), Refuses);
}

#[test]
fn a_parent_takes_in_each_call_of_its_forks_once() {
    let untainted = Rule::new("s/fetch").precondition(!Precondition::Succeeded("s/fetch".into()));
    for has_history in [true, false] {
        let make_fork = if has_history { LazyLoader::fork } else { LazyLoader::fork_fresh };
        let mut parent = whole(
            &["act", "fetch", "other"],
            policy_of([budget(100), after_fetch()]).rule(untainted.clone()),
        );
        run(parent.call("s__act", json!({"a": 10})).0);
        let [mut first, mut second] =
            [(); 2].map(|()| Host { loader: make_fork(&parent.loader), ..parent.clone() });
        for fork in [&mut first, &mut second] {
            fork.history().retain(|_| has_history);
            fork.say("Do your part.");
            run(fork.call("s__act", json!({"a": 20})).0);
        }
        parent.loader.absorb(&first.loader);
        run(first.call("s__fetch", json!({})).0);
        run(first.call("s__act", json!({"a": 5})).0);
        for _ in 0..2 {
            first.restart();
            parent.loader.absorb(&first.loader);
            parent.loader.absorb(&second.loader);
        }
        parent.restart();
        assert_eq!([46, 45].map(|a| parent.act(json!({"a": a}))), [Refuses, Runs]);
        assert_eq!(decided(parent.check("s__other", json!({}))), Asks);
        assert_eq!(refusal(parent.check("s__fetch", json!({}))), Refusal::PreconditionUnmet);
    }
}

#[test]
fn a_forks_success_meets_no_precondition_of_its_parent() {
    let policy =
        policy_of([]).rule(Rule::new("s/act").precondition(Precondition::Succeeded("s/fetch".into())));
    let mut parent = whole(&["act", "fetch"], policy);
    let mut fork = Host { loader: parent.loader.fork(), ..parent.clone() };
    run(fork.call("s__fetch", json!({})).0);
    parent.loader.absorb(&fork.loader);
    assert_eq!(refusal(parent.check("s__act", json!({}))), Refusal::PreconditionUnmet);
}

#[test]
fn the_rules_hold_through_the_proxy_and_in_scripts() {
    let mut host = Host::with(
        lazy_gate(registry(&[("s", vec![open_tool("act", "")])]), policy_of([budget(100)])),
        Dialect::Anthropic,
        |loader| loader.signatures(false).run_unloaded(true),
    );
    host.say("hello");
    let script = ToolCall::new("script", "run_script", json!({}));
    assert_eq!([60, 60].map(|a| decided(host.proxy("s__act", json!({"a": a})))), [Runs, Refuses]);
    let scripted =
        [("1", 41), ("2", 40)].map(|(id, a)| ToolCall::new(id, "s__act", json!({"a": a})).within(&script));
    assert_eq!(
        scripted.map(|call| decided(host.loader.check(&host.gate, &host.agent, &call))),
        [Refuses, Runs]
    );
    assert_eq!(host.act(json!({"a": 1})), Refuses);
}
