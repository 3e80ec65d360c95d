//! The host's own check, its refusal after `Run`, its own tools, and the events of all these.

use serde_json::{Value, json};
use tool_attention::event::{EventKind, Ruling};
use tool_attention::gate::{CallRule, Condition, Judgement, Policy, Precondition, ProposedCall, Risk, Rule};
use tool_attention::loader::{Recording, Remember};
use tool_attention::wire::Refusal;
use tool_attention::{Agent, Dialect, ErrorKind, Gate, Outcome, ToolCall, Verdict};

use super::Decided::{Asks, Refuses, Runs};
use super::{decided, policy_of};
use crate::host::*;

type Checked = Result<Judgement, Box<dyn std::error::Error>>;

fn checking(policy: Policy, check: fn(&ProposedCall<'_>) -> Checked) -> Host {
    let tools = registry(&[("s", vec![open_tool("act", ""), open_tool("other", "")])]);
    let gate = Gate::builder(tools).policy(policy).call_check("own", check).build().unwrap();
    let mut host = Host::with(gate, Dialect::Anthropic, |loader| loader.recording(Recording::Decisions));
    host.request["tools"] =
        json!([{"name": "shell", "input_schema": {}}, {"name": "think", "input_schema": {}}]);
    host.say("hello");
    host.loader.take_events(0);
    host
}

/// Answers as the argument `say` tells it to.
fn obedient(call: &ProposedCall<'_>) -> Checked {
    match call.arguments()["say"].as_str() {
        Some("ask") => Ok(Judgement::Confirm("Are you sure?".into())),
        Some("no") => Ok(Judgement::Refuse("Not today.".into())),
        Some("fail") => Err("the database is down".into()),
        _ => Ok(Judgement::NoObjection),
    }
}

/// The ruling and the rules of each event, which must all be of calls.
fn rulings(host: &mut Host) -> Vec<(Ruling, String)> {
    let ruling = |kind| match kind {
        EventKind::Call(call) => (call.ruling, call.rules.join(" ")),
        other => panic!("{other:?}"),
    };
    host.loader.take_events(0).into_iter().map(|event| ruling(event.kind)).collect()
}

#[test]
fn a_check_can_only_tighten_and_refuses_if_it_fails() {
    let says = || ["run", "ask", "no", "fail"].map(|say| json!({"say": say}));
    for (policy, expected) in [
        (Policy::new(), [Runs, Asks, Refuses, Refuses]),
        (policy_of([CallRule::waive("r", ["*"])]), [Runs, Asks, Refuses, Refuses]),
        (Policy::new().rule(Rule::new("*").risk(Risk::Irreversible)), [Asks, Asks, Refuses, Refuses]),
        (policy_of([CallRule::refuse("r", ["*"])]), [Refuses; 4]),
    ] {
        let mut host = checking(policy, obedient);
        assert_eq!(says().map(|arguments| host.act(arguments)), expected);
    }
}

#[test]
fn the_model_reads_a_checks_refusal_and_only_the_host_its_error() {
    let mut host = checking(Policy::new(), obedient);
    assert_eq!(
        confirm(host.check("s__act", json!({"say": "ask"}))).reasons()[0].to_string(),
        "Are you sure?"
    );
    assert!(reply(host.check("s__act", json!({"say": "no"}))).text().ends_with("Not today."));
    assert!(!reply(host.check("s__act", json!({"say": "fail"}))).text().contains("database"));
    let last = serde_json::to_value(host.loader.take_events(0).pop()).unwrap();
    assert_eq!((&last["rules"], &last["check_error"]), (&json!(["own"]), &json!("the database is down")));
}

#[test]
fn a_check_sees_the_call_the_agent_and_the_earlier_calls_under_any_later_gate() {
    let mut host = checking(Policy::new(), |call| {
        let earlier: Vec<_> = call.earlier_calls().collect();
        let seen =
            json!([call.tool(), call.arguments(), call.agent().get("user"), call.has_scope("x"), earlier]);
        Ok(if call.tool() == "s/act" { Judgement::Confirm(seen.to_string()) } else { Judgement::NoObjection })
    });
    host.agent = Agent::new().attribute("user", "ann").scopes(["x"]);
    host.set_registry(host.gate.registry().clone());
    host.set_rules([]);
    for _ in 0..2 {
        run(host.check("s__other", json!({})));
    }
    let seen: Value =
        confirm(host.check("s__act", json!({"a": 1}))).reasons()[0].to_string().parse().unwrap();
    assert_eq!(seen, json!(["s/act", {"a": 1}, "ann", true, [["s/other", 2]]]));
}

#[test]
fn a_call_that_the_host_refuses_after_run_is_a_refusal_and_never_ran() {
    let once = CallRule::refuse("once", ["s/act"]).unless(Condition::total("a").at_most(1));
    let mut host = checking(policy_of([once]), obedient);
    let sent = ToolCall::new("c", "s__act", json!({"a": 1}));
    let call = run(host.loader.check(&host.gate, &host.agent, &sent));
    let refused = host.loader.withdraw(&call, "fraud", "The account is frozen.").unwrap();
    assert!(refused.is_error() && refused.text().ends_with("The account is frozen."));
    assert_eq!(
        rulings(&mut host),
        [(Ruling::Run, "".into()), (Ruling::Refused(Refusal::Withdrawn), "fraud".into())]
    );

    host.restart();
    assert_eq!(refusal(host.loader.check(&host.gate, &host.agent, &sent)), Refusal::Withdrawn);
    assert!(host.loader.unfinished().is_empty());
    assert_eq!(host.loader.record_call(&call, Outcome::Succeeded).unwrap_err().kind(), ErrorKind::NotFound);

    let next = run(host.check("s__act", json!({"a": 1})));
    host.loader.record_call(&next, Outcome::Failed).unwrap();
    assert_eq!(host.loader.withdraw(&next, "late", "").unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(host.act(json!({"a": 1})), Refuses);
}

#[test]
fn the_host_can_refuse_a_call_that_waits_for_confirmation() {
    let mut host = checking(Policy::new(), obedient);
    let asked = confirm(host.check("s__act", json!({"say": "ask"})));
    assert_eq!(host.loader.withdraw(&asked, "fraud", "").unwrap().refusal(), Some(Refusal::Withdrawn));
    assert!(host.loader.approve(&host.gate, &host.agent, &asked).is_err());
}

#[test]
fn all_tools_of_the_hosts_come_under_the_rules_and_the_listed_ones_get_run() {
    let policy = policy_of([
        CallRule::refuse("folder", ["host/*"]).unless(Condition::argument("cwd").under(["/srv"])),
        CallRule::confirm("after-shell", ["*"]).when(Condition::called("host/shell")),
    ]);
    let mut unlisted = checking(policy.clone(), obedient);
    assert_eq!(decided(unlisted.check("shell", json!({"cwd": "/etc"}))), Refuses);
    assert!(matches!(unlisted.check("shell", json!({"cwd": "/srv"})), Verdict::Pass(_)));

    let mut host = checking(policy.host_tool("shell"), obedient);
    assert!(matches!(host.check("think", json!({"cwd": "/srv"})), Verdict::Pass(_)));
    assert_eq!(decided(host.check("shell", json!({"cwd": "/etc"}))), Refuses);
    assert_eq!(decided(host.check("shell", json!({"cwd": "/srv", "say": "no"}))), Refuses);
    assert_eq!(refusal(host.check("shell", json!("ls"))), Refusal::InvalidArguments);
    assert_eq!(host.act(json!({})), Runs);
    let call = run(host.call("shell", json!({"cwd": "/srv"})).0);
    assert!(call.tool() == "host/shell" && call.arguments() == &json!({"cwd": "/srv"}));
    assert_eq!(host.act(json!({})), Asks);

    let asked = confirm(host.check("shell", json!({"cwd": "/srv"})));
    host.restart();
    host.loader.remember(&host.gate, &asked, &Remember::Tool).unwrap();
    host.loader.approve(&host.gate, &host.agent, &asked).unwrap().unwrap();
    assert_eq!(decided(host.check("shell", json!({"cwd": "/srv/a"}))), Runs);
    assert_eq!(refusal(host.proxy("shell", json!({"cwd": "/srv"}))), Refusal::InvalidArguments);
}

#[test]
fn events_name_the_rules_that_decided() {
    let a = || Condition::argument("a");
    let policy = policy_of([
        CallRule::waive("small", ["s/act"]).when(a().at_most(1)),
        CallRule::confirm("large", ["s/act"]).unless(a().at_most(2)),
        CallRule::refuse("huge", ["s/act"]).unless(a().at_most(3)),
    ]);
    let mut host = checking(policy.rule(Rule::new("s/act").risk(Risk::Irreversible)), obedient);
    assert_eq!([1, 2, 4].map(|a| host.act(json!({"a": a}))), [Runs, Asks, Refuses]);
    let [denied, approved] =
        ["ask", "run"].map(|say| confirm(host.check("s__act", json!({"a": 3, "say": say}))));
    host.loader.deny(&denied, "").unwrap();
    host.loader.remember(&host.gate, &approved, &Remember::Tool).unwrap();
    host.loader.approve(&host.gate, &host.agent, &approved).unwrap().unwrap();
    let expected = [
        (Ruling::Run, "small"),
        (Ruling::Confirm, ""),
        (Ruling::Refused(Refusal::Forbidden), "huge"),
        (Ruling::Confirm, "large own"),
        (Ruling::Confirm, "large"),
        (Ruling::Refused(Refusal::Denied), "large own"),
        (Ruling::Approved, "large"),
    ];
    assert_eq!(rulings(&mut host), expected.map(|(ruling, rules)| (ruling, rules.to_owned())));

    assert_eq!(host.act(json!({"a": 3})), Runs);
    let event = serde_json::to_value(host.loader.take_events(0).pop()).unwrap();
    assert_eq!((&event["rules"], &event["remembered"]), (&json!(["large"]), &json!(true)));
}

#[test]
fn a_tool_of_the_hosts_can_meet_a_precondition_and_must_not_share_a_servers_id() {
    let waits = Rule::new("s/act").precondition(Precondition::Succeeded("host/shell".into()));
    let mut host = checking(Policy::new().host_tool("shell").rule(waits), obedient);
    assert!(host.gate.diagnostics().is_empty());
    assert!(reply(host.check("s__act", json!({}))).text().contains("a successful call of shell"));
    run(host.call("shell", json!({})).0);
    host.search("select:s/act");
    assert_eq!(host.act(json!({})), Runs);

    host.replace_server("host", vec![tool("shell", "")]);
    assert!(host.gate.diagnostics()[0].to_string().contains("rename the server"));
}

#[test]
fn a_check_sees_the_calls_that_were_let_through_and_have_no_outcome() {
    let mut host = checking(Policy::new(), |call| {
        let others = call.unfinished_calls();
        let amounts = others.iter().map(|(_, arguments)| arguments).chain([call.arguments()]);
        let sum: u64 = amounts.filter_map(|arguments| arguments["a"].as_u64()).sum();
        Ok(if sum > 100 { Judgement::Refuse("Too much.".into()) } else { Judgement::NoObjection })
    });
    let first = ToolCall::new("first", "s__act", json!({"a": 90}));
    let checked = [0, 1].map(|_| run(host.loader.check(&host.gate, &host.agent, &first)));
    assert_eq!([91, 92].map(|a| host.act(json!({"a": a}))), [Refuses, Refuses]);
    host.loader.record_call(&checked[1], Outcome::Failed).unwrap();
    assert_eq!(host.act(json!({"a": 91})), Runs);
}

#[test]
fn a_remembered_approval_covers_a_check_only_while_it_says_the_same() {
    let mut host =
        checking(Policy::new(), |call| Ok(Judgement::Confirm(call.arguments()["why"].to_string())));
    let asked = confirm(host.check("s__act", json!({"why": "large"})));
    host.loader.remember(&host.gate, &asked, &Remember::Tool).unwrap();
    assert_eq!(["large", "abroad"].map(|why| host.act(json!({"why": why}))), [Runs, Asks]);
}
