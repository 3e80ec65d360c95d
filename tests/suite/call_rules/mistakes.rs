//! A policy fails closed where it does not fit the tools, or is too large.

use serde_json::{Value, json};
use tool_attention::gate::{CallRule, Condition, Policy, Role};
use tool_attention::{Agent, Dialect, ErrorKind, Gate, ToolRegistry, limits};

use super::Decided::{Refuses, Runs};
use super::{decided, policy_of};
use crate::host::*;

#[test]
fn a_key_that_the_tool_does_not_declare_satisfies_no_rule() {
    let decide = |schema: Value, condition: Condition, arguments: Value| {
        let tools = registry(&[("s", vec![json!({"name": "get", "inputSchema": schema})])]);
        let gate = lazy_gate(tools, policy_of([CallRule::refuse("own", ["s/*"]).unless(condition)]));
        Host::with(gate, Dialect::Anthropic, |loader| loader.run_unloaded(true)).check("s__get", arguments)
    };
    let owner = |name| Condition::argument(name).equals("acme");
    for schema in [
        json!({"properties": {"group": {}}}),
        json!({"properties": {"group": {}}, "additionalProperties": {"type": "string"}}),
        json!({"additionalProperties": true}),
        json!({"type": "object"}),
    ] {
        let invented = json!({"group": "other", "owner": "acme"});
        let refused = reply(decide(schema.clone(), owner("owner"), invented.clone()));
        assert!(
            refused.text().ends_with("`owner` is not a parameter of this tool. Do not try again."),
            "{refused:?}"
        );
        assert_eq!(decided(decide(schema.clone(), owner("owner").optional(), invented)), Refuses);
        assert_eq!(decided(decide(schema.clone(), Condition::total("n").below(5), json!({"n": 1}))), Refuses);
        assert_eq!(decided(decide(schema, owner("owner").optional(), json!({}))), Runs);
    }
    let nested = |inner| {
        decide(json!({"properties": {"to": inner}}), owner("/to/owner"), json!({"to": {"owner": "acme"}}))
    };
    let inner = [
        json!({"properties": {"group": {}}}),
        json!({"properties": {"owner": {}}}),
        json!({"type": "object"}),
    ];
    assert_eq!(inner.map(nested).map(decided), [Refuses, Runs, Runs]);
}

fn shop() -> ToolRegistry {
    registry(&[("shop", ["refund", "get_order", "export_v1"].map(|name| tool(name, "")).to_vec())])
}

fn restrictions(pattern: &str) -> [Policy; 6] {
    let rule = |keys: Value| json!({"call_rules": [{"name": "r", "then": "refuse", "tools": keys[0], "when": keys[1]}]});
    [
        json!({"rules": [{"tools": [pattern], "scopes": ["money"]}]}),
        json!({"rules": [{"tools": ["shop/*"], "precondition": {"not": {"succeeded": pattern}}}]}),
        json!({"roles": {"r": {"allow": ["*"], "deny": [pattern]}}}),
        json!({"call_rules": [{"name": "r", "then": "waive", "tools": ["*"], "except": [pattern]}]}),
        rule(json!([[pattern], {"called": "*"}])),
        rule(json!([["*"], {"called": pattern}])),
    ]
    .map(|policy| Policy::from_json(&policy.to_string()).unwrap())
}

#[test]
fn a_restriction_that_misspells_a_tool_is_an_error_that_names_the_tool() {
    let ids =
        ["shop__refund", "mcp__shop__refund", "shop.refund", "Shop/Refund", "refund", "shop/shop__refund"];
    let slips = ["shop/refnud", "shop/refunds", "shpo/refund"];
    let others = [
        ("shop__*", "shop/*"),
        ("get_*", "*/get_*"),
        ("SHOP/*", "shop/*"),
        ("shop/getOrder", "shop/get_order"),
        ("bash", "host/NAME"),
    ];
    for (written, meant) in ids.into_iter().chain(slips).map(|id| (id, "shop/refund")).chain(others) {
        for policy in restrictions(written) {
            assert!(Gate::new(shop()).with_policy(policy.clone()).is_err(), "{policy:?}");
            let error = Gate::builder(shop()).policy(policy).build().unwrap_err();
            assert!(
                error.kind() == ErrorKind::Policy && error.to_string().contains(&format!("`{meant}`")),
                "{error}"
            );
        }
    }
}

#[test]
fn a_tool_that_may_arrive_later_and_a_misspelt_grant_are_diagnostics() {
    let later = ["shop/cancel", "shop/set_order", "shop/export_v2", "shop/refunds*", "bank/refund", "bank/*"];
    let grant = Policy::new().role("r", Role::new().allow("*").allow("shop__refund"));
    let policies =
        later.into_iter().flat_map(|pattern| restrictions(pattern).map(|policy| (pattern, policy)));
    for (pattern, policy) in policies.chain([("shop__refund", grant)]) {
        let gate = Gate::builder(shop()).policy(policy).build().unwrap();
        assert!(gate.diagnostics().iter().any(|found| found.subject() == pattern), "{pattern}");
    }
}

#[test]
fn a_diagnostic_does_not_repeat_a_long_name_whole() {
    let long = "n".repeat(10_000);
    let policy = Policy::new().role(&long, Role::new().allow("*").deny("bank/*"));
    let gate = Gate::builder(shop()).policy(policy).build().unwrap();
    assert!(gate.diagnostics()[0].to_string().len() < 1_000);
}

#[test]
fn a_tenants_server_that_does_not_exist_is_a_diagnostic() {
    let gate = Gate::new(shop()).for_tenant(["shop", "shpo"], &ToolRegistry::default()).unwrap();
    for gate in [gate.with_policy(Policy::new()).unwrap(), gate] {
        assert!(matches!(gate.diagnostics(), [only] if only.subject() == "shpo"), "{:?}", gate.diagnostics());
    }
}

/// CI runs these under a cap on memory.
mod oversized {
    use super::*;

    fn policy_with(condition: &str, item: impl Fn(usize) -> String, items: usize) -> String {
        let items: Vec<_> = (0..items).map(item).collect();
        let rule = r#"{"name": "r", "tools": ["*"], "then": "refuse", "unless":"#;
        format!(r#"{{"call_rules": [{rule} {{{condition}: [{}]}}}}]}}"#, items.join(","))
    }

    #[test]
    fn a_policy_past_the_limit_is_refused_before_it_is_built() {
        let text = policy_with(r#""all""#, |_| "{}".into(), 3_000_000);
        assert_eq!(Policy::from_json(&text).unwrap_err().kind(), ErrorKind::Limit);
    }

    #[test]
    fn the_largest_policies_that_are_allowed_make_a_gate() {
        let values = limits::POLICY_VALUES - 100;
        let build = |text: String| drop(lazy_gate(shop(), Policy::from_json(&text).unwrap()));
        build(policy_with(r#""all""#, |n| format!(r#"{{"argument": "a", "equals": "{n}"}}"#), values / 12));
        let length = limits::POLICY_BYTES / limits::POLICY_VALUES - 3;
        build(policy_with(r#""argument": "a", "one_of""#, |n| format!(r#""{n:0length$}""#), values));
    }

    #[test]
    fn tenants_share_the_roles() {
        let bytes_of_tenant = |roles: usize| {
            let policy = (0..roles)
                .fold(Policy::new(), |policy, n| policy.role(n.to_string(), Role::new().allow("*")));
            let (shared, mut tenant) = (lazy_gate(shop(), policy), None);
            let counted = allocation_counter::measure(|| {
                let gate = tenant.insert(shared.for_tenant(["shop"], &ToolRegistry::default()).unwrap());
                assert!(!gate.rank(&Agent::new().role("0"), "refund", 1).is_empty());
            });
            counted.bytes_current
        };
        // The first search of a process also builds the word lists.
        bytes_of_tenant(1);
        assert!(bytes_of_tenant(10_000) <= bytes_of_tenant(1));
    }
}
