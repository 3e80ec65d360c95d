use serde_json::json;
use tool_attention::audit::{Advice, Audit};
use tool_attention::gate::{Judgement, Policy};
use tool_attention::loader::Recording;
use tool_attention::{Dialect, Gate};

use crate::host::*;

#[test]
fn refusals_and_confirmations_are_counted_by_rule_and_a_withdrawn_call_is_no_use() {
    let policy = json!({
        "rules": [{"tools": ["s/refund"], "risk": "irreversible"}],
        "call_rules": [
            {"name": "one-mail", "tools": ["s/mail"], "then": "refuse", "unless": {"calls_at_most": 1}},
            {"name": "ask-first", "tools": ["s/post"], "then": "confirm", "remember": []},
            {"name": "easy-refunds", "tools": ["s/refund"], "then": "waive"},
        ],
    });
    let policy = Policy::from_json(&policy.to_string()).unwrap();
    let tools = ["mail", "post", "refund", "scan", "wipe"].map(|name| tool(name, ""));
    let gate = Gate::builder(registry(&[("s", tools.into())])).policy(policy).call_check("scanner", |call| {
        if call.tool() == "s/scan" { Err("it is offline".into()) } else { Ok(Judgement::NoObjection) }
    });
    let mut host = Host::with(gate.build().unwrap(), Dialect::Anthropic, |loader| {
        loader.recording(Recording::Decisions)
    });
    host.say("hello");
    for name in ["s__mail", "s__mail", "s__mail", "s__post", "s__refund", "s__scan"] {
        drop(host.call(name, json!({})));
    }
    let asked = confirm(host.check("s__post", json!({})));
    host.loader.remember(&host.gate, &asked, &tool_attention::loader::Remember::Tool).unwrap();
    host.loader.approve(&host.gate, &host.agent, &asked).unwrap().unwrap();
    run(host.check("s__post", json!({})));
    let wipe = run(host.check("s__wipe", json!({})));
    host.loader.withdraw(&wipe, "reviewer", "Not today.").unwrap();

    let mut audit = Audit::new(host.gate.registry(), host.gate.policy());
    host.loader.take_events(0).iter().rev().for_each(|event| audit.observe(event).unwrap());
    let report = audit.report();
    let mut rules = json!(report.roles[0].rules);
    for counts in rules.as_object_mut().unwrap().values_mut() {
        counts.as_object_mut().unwrap().retain(|_, count| count != 0);
    }
    let expected = json!({
        "one-mail": {"refused": 2},
        "ask-first": {"asked": 2, "approved": 1, "denied": 1, "remembered": 1},
        "easy-refunds": {"waived": 1},
        "scanner": {"refused": 1, "errors": 1},
        "reviewer": {"refused": 1},
    });
    assert_eq!(rules, expected);
    let wipe = report.tool("s/wipe").unwrap();
    assert_eq!((wipe.counts.calls, wipe.counts.withdrawn, wipe.advice), (0, 1, Advice::RemoveFirst));
}

#[test]
fn a_tool_of_the_hosts_is_not_missed_in_the_catalogue() {
    let (registry, policy) = super::shop();
    let events = ["host/bash", "gone/tool"].map(|tool| super::call(super::NOW, "support", tool));
    let warnings = super::report_on(Audit::new(&registry, &policy), &events).warnings.concat();
    assert!(warnings.contains("left out of the advice: 1, such as `gone/tool`"), "{warnings}");
}
