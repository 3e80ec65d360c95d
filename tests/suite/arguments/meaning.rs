//! A repair with a second reading is made only for a tool that only reads.

use serde_json::{Value, json};
use tool_attention::gate::{Policy, Risk, Rule};
use tool_attention::wire::Refusal;
use tool_attention::{Dialect, Gate, Verdict};

use super::{check, check_one, check_tool, read_one};
use crate::host::*;

#[track_caller]
fn assert_refused(verdict: Verdict, advice: &str) {
    let refused = reply(verdict);
    assert_eq!(refused.refusal(), Some(Refusal::InvalidArguments));
    assert!(refused.text().contains(advice), "{}", refused.text());
}

#[test]
fn a_likely_reading_is_taken_for_a_read_and_refused_for_a_write() {
    let objects = json!({"type": "array", "items": {"type": "object"}});
    for (property, sent, meant) in [
        (json!({"type": "object"}), json!(null), json!({})),
        (json!({"type": "number", "description": "Defaults to null."}), json!("None"), json!({})),
        (json!({"type": "string"}), json!(4), json!({"x": "4"})),
        (json!({"type": "string"}), json!(true), json!({"x": "true"})),
        (objects, json!({"a": 1}), json!({"x": [{"a": 1}]})),
        (json!({"type": ["array", "integer"], "items": {"type": "string"}}), json!("3"), json!({"x": 3})),
    ] {
        assert_eq!(run(read_one(property.clone(), sent.clone())).arguments(), &meant);
        match check_one(property, sent.clone()) {
            Verdict::Run(call) => assert!(!call.is_validated() && call.arguments()["x"] == sent, "{call:?}"),
            refused => assert_eq!(refusal(refused), Refusal::InvalidArguments),
        }
    }
}

#[test]
fn a_null_that_may_mean_something_is_never_dropped() {
    assert_refused(check_one(json!({"type": "object"}), json!(null)), "`x` cannot be null");
    let described = json!({"type": "integer", "description": "0 or null for no comments"});
    assert_refused(read_one(described, json!(null)), "`x` cannot be null");
    assert_refused(check(json!({"properties": {"filter": {}}}), json!(null)), "`arguments` is null");
}

#[cfg(feature = "validate")]
#[test]
fn an_object_becomes_the_only_item_where_it_can_be_nothing_else() {
    let list = |item| json!({"type": "array", "items": item});
    let wrapped = json!({"item": [{"a": 1}, {"a": 2}]});
    assert_refused(check_one(list(json!({"type": "object"})), wrapped.clone()), "array");
    assert_refused(read_one(list(json!({"type": "object"})), wrapped), "array");
    let call = run(check_one(list(json!({"properties": {"a": {}}})), json!({"a": 1})));
    assert_eq!(call.arguments(), &json!({"x": [{"a": 1}]}));
}

#[test]
fn an_undeclared_key_passes_only_to_a_read_or_where_the_schema_invites_it() {
    let row = json!({"type": "object", "properties": {"id": {"type": "integer"}}});
    let schema = json!({"type": "object", "$defs": {"Row": row}, "properties": {
        "rows": {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/Row"}, {"type": "string"}]}},
        "filter": {"type": "object"},
        "by_name": {"type": "object", "additionalProperties": {"$ref": "#/$defs/Row"}},
        "open": {"type": "object", "properties": {"a": {}}, "additionalProperties": true},
    }});
    let invited = json!({"rows": [{"id": 1}, "x"], "filter": {"any": {"key": 1}}, "by_name": {"k": {"id": 1}}, "open": {"b": 1}});
    assert_eq!(run(check(schema.clone(), invited.clone())).arguments(), &invited);
    for (schema, sent, advice) in [
        (&schema, json!({"dry_run": true}), "`dry_run` is not"),
        (&schema, json!({"rows": [{"id": 1}, {"name": "x"}]}), "at /rows/1: `name` is not"),
        (&schema, json!({"by_name": {"k": {"name": "x"}}}), "at /by_name/k: `name` is not"),
        (&json!({"properties": {}}), json!({"dry_run": true}), "no parameters"),
    ] {
        assert_refused(check(schema.clone(), sent.clone()), advice);
        let read = json!({"name": "t", "annotations": {"readOnlyHint": true}, "inputSchema": schema});
        assert_eq!(run(check_tool(read, sent.clone())).arguments(), &sent);
    }
}

#[test]
fn the_policy_outranks_a_tools_own_claim_to_read() {
    let runs = |name: &str, risk| {
        let tools = registry(&[("s", vec![tool_with(name, "", json!({"a": {}}))])]);
        let gate = lazy_gate(tools, Policy::new().rule(Rule::new("*").risk(risk)));
        let mut host = Host::with(gate, Dialect::Anthropic, |loader| loader.run_unloaded(true));
        matches!(host.check(&format!("s__{name}"), json!({"a": 1, "trace": 1})), Verdict::Run(_))
    };
    assert!(runs("getUser", Risk::Unknown) && runs("merge", Risk::ReadOnly));
    assert!(!runs("getUser", Risk::Reversible) && !runs("get_or_create", Risk::Unknown));
    assert!(!runs("find_replace", Risk::Unknown) && !runs("query", Risk::Unknown));
}

#[test]
fn a_respelt_key_keeps_its_place() {
    let schema = json!({"properties": {"a": {}, "per_page": {}, "z": {}}});
    let call = run(check(schema, json!({"z": {"score": -1, "name": 1}, "perPage": 1, "a": 1})));
    assert_eq!(call.arguments().to_string(), r#"{"z":{"score":-1,"name":1},"per_page":1,"a":1}"#);
}

#[cfg(feature = "validate")]
#[test]
fn the_usable_part_of_a_schema_is_checked_and_the_gate_names_the_tool() {
    for flaw in [
        json!({"type": "dict"}),
        json!({"minimum": "1"}),
        json!({"pattern": "(?P<"}),
        json!({"$ref": "#/gone"}),
    ] {
        let schema = json!({"properties": {"x": flaw, "n": {"maximum": 1}}, "required": ["n"]});
        assert!(!run(check(schema.clone(), json!({"x": "a", "n": 1}))).is_validated(), "{flaw}");
        assert_refused(check(schema.clone(), json!({"n": 2})), "/n");
        let tools = ["put", "get"].map(|name| json!({"name": name, "inputSchema": schema}));
        let gate = Gate::new(registry(&[("s", tools.to_vec())]));
        let named: Vec<_> = gate.diagnostics().iter().map(|found| found.subject()).collect();
        assert_eq!(named, ["s/put"], "{flaw}");
    }
}

#[cfg(feature = "validate")]
#[test]
#[ignore = "needs TOOL_ATTENTION_SHARED"]
fn calls_of_real_tools_that_would_change_their_meaning_are_refused() {
    let gate = Gate::new(super::unchanged::real_catalogues());
    assert_eq!(gate.diagnostics(), []);
    let host = Host::with(gate, Dialect::Anthropic, |loader| loader.signatures(false).run_unloaded(true));
    let repository = json!({"owner": "acme", "repo": "app"});
    let collection = json!({"connectionId": "c", "database": "d", "collection": "c"});
    for (name, base, more, advice) in [
        (
            "github__merge_pull_request",
            &repository,
            json!({"pullNumber": 1, "dry_run": true}),
            "`dry_run` is not",
        ),
        (
            "github__issue_write",
            &repository,
            json!({"method": "update", "milestone": null}),
            "cannot be null",
        ),
        ("mongodb__delete-many", &collection, json!({"filter": null}), "cannot be null"),
        ("mongodb__insert-many", &collection, json!({"documents": {"item": [{}, {}]}}), "at /documents"),
        (
            "atlassian__jira_get_issue",
            &json!({"issue_key": "AB-1"}),
            json!({"comment_limit": null}),
            "cannot be null",
        ),
    ] {
        let arguments: Value =
            [base, &more].into_iter().flat_map(|part| part.as_object().unwrap().clone()).collect();
        assert_refused(host.clone().check(name, arguments), advice);
    }
}
