use std::collections::BTreeSet;

use serde_json::json;
use tool_attention::audit::{Advice, Audit};
use tool_attention::gate::{Policy, Precondition, Reason, Role, Rule};
use tool_attention::score::Conversation;
use tool_attention::{Agent, Gate, ToolRegistry};

use super::reading::{LOG, read};
use super::{NOW, call, report_on, shop};

fn registry(names: &[&str]) -> ToolRegistry {
    let tools: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
    ToolRegistry::builder().server("s", &json!(tools)).unwrap().build().unwrap()
}

/// What the gate itself lets the role reach, once the policy has been through a file.
fn reach(registry: &ToolRegistry, policy: &Policy, role: &str) -> BTreeSet<String> {
    let policy = Policy::from_json(&serde_json::to_string(policy).unwrap()).unwrap();
    let gate = Gate::builder(registry.clone()).policy(policy).build().unwrap();
    let selection = gate.select(&Agent::new().role(role), &Conversation::new()).unwrap();
    let reached = selection.decisions().filter(|decision| decision.reason != Reason::OutOfScope);
    reached.map(|decision| decision.tool.to_string()).collect()
}

#[test]
fn advice_follows_use_and_risk() {
    let report = read(LOG).unwrap();
    let support = &report.roles[1];
    for (id, advice) in [
        ("orders/get_order", Advice::Allow),
        ("shipping/create_label", Advice::Allow),
        ("billing/refund_payment", Advice::Confirm),
        ("orders/list_orders", Advice::Remove),
        ("helpdesk/reply_to_ticket", Advice::RemoveFirst),
        ("helpdesk/search_articles", Advice::Keep),
        ("shipping/quote_shipping", Advice::Keep),
        ("customers/get_customer", Advice::Keep),
        ("customers/erase_customer", Advice::NotGranted),
    ] {
        assert_eq!(support.tools.iter().find(|tool| tool.id == id).unwrap().advice, advice, "{id}");
    }
    let (before, after) = (json!(shop().1), json!(report.smaller_policy));
    assert_eq!(after["roles"]["operations"]["allow"], json!(["inventory/get_stock", "inventory/set_price"]));
    assert_eq!(
        (&after["rules"], &after["roles"]["support"]["scopes"]),
        (&before["rules"], &json!(["refunds"]))
    );
    assert_eq!(after.get("confirm_unknown_risk"), None);
}

#[test]
fn unknown_risk_is_advised_on_and_confirmed_like_irreversible() {
    let report = report_on(Audit::new(&registry(&["a", "b"]), &Policy::new()), &[call(NOW, "r", "s/a")]);
    assert_eq!([report.tools[0].advice, report.tools[1].advice], [Advice::Confirm, Advice::RemoveFirst]);
    let expected = Policy::new().role("default", Role::new().allow("s/a")).confirm_unknown_risk(true);
    assert_eq!(report.smaller_policy, expected);
}

#[test]
fn without_events_nothing_is_taken_away() {
    let (registry, policy) = shop();
    for policy in [Policy::new(), policy.clone()] {
        let report = Audit::new(&registry, &policy).report();
        assert!(report.tools.iter().all(|tool| tool.advice == Advice::NoData));
        assert_eq!(report.smaller_policy, policy);
    }
    let report = report_on(Audit::new(&registry, &policy), &[call(NOW, "support", "orders/get_order")]);
    assert_eq!(json!(report.smaller_policy)["roles"]["operations"], json!(policy)["roles"]["operations"]);
    assert!(report.warnings.concat().contains("the role `operations` has no event"));
}

#[test]
fn what_a_used_tool_needs_stays_however_indirectly() {
    let registry =
        registry(&["used", "login", "token", "helper", "forbidden", "undo", "idle", "idles_helper"]);
    let succeeded = |id: &str| Precondition::Succeeded(id.into());
    let policy = Policy::new()
        .role("r", Role::new().allow("*").deny("s/forbidden"))
        .rule(Rule::new("s/used").precondition(succeeded("s/login")).precondition(!succeeded("s/undo")))
        .rule(Rule::new("s/login").companion("s/helper").companion("s/forbidden"))
        .rule(Rule::new("s/helper").precondition(succeeded("s/tok*")).companion("s/used"))
        .rule(Rule::new("s/idle").companion("s/idles_helper"));
    let report = report_on(Audit::new(&registry, &policy), &[call(NOW, "r", "s/used")]);
    let kept = ["s/helper", "s/login", "s/token", "s/used"].map(String::from);
    assert_eq!(reach(&registry, &report.smaller_policy, "r"), kept.into());
}

#[test]
fn the_smaller_policy_grants_no_more_than_before_and_exactly_what_was_used() {
    let names = ["a", "ab", "abc", "a*", "b", "ba", "c"];
    let patterns = ["*", "s/a*", "s/*b*", "s/c", "s/ab", "s/*a"];
    let registry = registry(&names);
    assert_eq!(registry.tools().len(), names.len());
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..200 {
        let mut pattern = || random.choice(patterns).unwrap();
        let role = Role::new().allow(pattern()).allow(pattern()).deny(pattern());
        let policy = Policy::new().role("r", role).role("other", Role::new().allow("*"));
        let used: BTreeSet<_> = (0..3).map(|_| format!("s/{}", random.choice(names).unwrap())).collect();
        let mut events: Vec<_> = used.iter().map(|id| call(NOW, "r", id)).collect();
        events.push(call(NOW, "other", "s/c"));
        let smaller = report_on(Audit::new(&registry, &policy), &events).smaller_policy;
        assert_eq!(reach(&registry, &smaller, "r"), &reach(&registry, &policy, "r") & &used, "{policy:?}");
    }
}
