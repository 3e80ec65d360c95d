//! Repairing and validating arguments.

mod mangled;
mod meaning;
mod oversized;
#[cfg(feature = "validate")]
mod patterns;
#[cfg(feature = "validate")]
mod unchanged;

use serde_json::{Value, json};
use tool_attention::wire::Refusal;
use tool_attention::{Dialect, Gate, Verdict, limits};

use crate::host::*;

/// Checks a call of a tool that may change something.
fn check(schema: Value, arguments: Value) -> Verdict {
    check_tool(json!({"name": "t", "inputSchema": schema}), arguments)
}

fn check_tool(tool: Value, arguments: Value) -> Verdict {
    let name = format!("s__{}", tool["name"].as_str().unwrap());
    let gate = Gate::new(registry(&[("s", vec![tool])]));
    assert_eq!(gate.registry().diagnostics(), []);
    let mut host = Host::with(gate, Dialect::Anthropic, |loader| loader.signatures(false).run_unloaded(true));
    host.check("call_tool", json!({"name": name, "arguments": arguments}))
}

fn check_one(property: Value, value: Value) -> Verdict {
    check(json!({"properties": {"x": property}}), json!({"x": value}))
}

/// As [`check_one`], for a tool that only reads.
fn read_one(property: Value, value: Value) -> Verdict {
    check_tool(json!({"name": "get", "inputSchema": {"properties": {"x": property}}}), json!({"x": value}))
}

#[test]
fn strings_are_converted_where_the_schema_calls_for_it() {
    let properties = json!({"limit": {"type": "integer"}, "all": {"type": "boolean"}, "tags": {"type": "array", "items": {"type": "string"}}, "zip": {"type": "string"}});
    let call = run(check(
        json!({"properties": properties}),
        json!({"limit": "3", "all": "false", "tags": "[\"x\"]", "zip": "00501"}),
    ));
    assert_eq!(call.arguments(), &json!({"limit": 3, "all": false, "tags": ["x"], "zip": "00501"}));
    assert_eq!(call.repairs(), ["/all", "/limit", "/tags"]);
    assert_eq!(call.is_validated(), cfg!(feature = "validate"));
}

#[test]
fn conversion_follows_references_unions_and_nesting() {
    let schema = json!({
        "properties": {"a/b": {"anyOf": [{"$ref": "#/$defs/Box"}, {"type": "null"}]}},
        "$defs": {"Box": {"type": "object", "properties": {"sizes": {"type": "array", "items": {"enum": [1, 2.5]}}, "note": {}}}},
    });
    let call = run(check(schema, json!({"a/b": r#"{"sizes": ["1", "2.5"], "note": "a: \"1e999\""}"#})));
    assert_eq!(call.arguments(), &json!({"a/b": {"sizes": [1, 2.5], "note": "a: \"1e999\""}}));
    assert_eq!(call.repairs(), ["/a~1b", "/a~1b/sizes/0", "/a~1b/sizes/1"]);
}

#[test]
fn nothing_is_converted_that_would_lose_something() {
    for (kind, text) in [
        (json!("integer"), "00501"),
        (json!("integer"), "3.5"),
        (json!("integer"), "123456789012345678901234567890"),
        (json!("number"), "0.12345678901234567890123"),
        (json!("number"), "1e-999"),
        (json!("boolean"), "yes"),
        (json!("array"), "[123456789012345678901234567890]"),
        (json!("object"), r#"{"a": 1, "a": 2}"#),
        (json!(["string", "integer"]), "3"),
    ] {
        match check_one(json!({"type": kind}), json!(text)) {
            Verdict::Run(call) => assert_eq!(call.arguments()["x"], text),
            refused => assert_eq!(refusal(refused), Refusal::InvalidArguments),
        }
    }
    assert_eq!(
        run(check_one(json!({"type": "integer"}), json!(u64::MAX.to_string()))).arguments()["x"],
        u64::MAX
    );
}

#[test]
fn arguments_past_the_limits_are_refused() {
    let mut deep = json!(1);
    (0..limits::DEPTH).for_each(|_| deep = json!([deep]));
    assert!(reply(check_one(json!({}), deep)).text().contains("levels of nesting"));
    assert!(
        reply(check_one(json!({}), json!("x".repeat(limits::ARGUMENT_BYTES))))
            .text()
            .contains("bytes; the limit is")
    );
}

#[cfg(feature = "validate")]
mod validated {
    use super::*;

    #[test]
    fn a_refusal_gives_the_path_the_allowed_values_and_the_schema() {
        let refused = reply(check(
            json!({"properties": {"speed": {"enum": ["slow", "fast"]}}, "required": ["speed", "to"]}),
            json!({"speed": "warp"}),
        ));
        assert_eq!(refused.refusal(), Some(Refusal::InvalidArguments));
        assert!(
            refused.text().contains(
                r#"at /speed: "warp" is not one of ["slow","fast"]. Schema: {"enum":["slow","fast"]}"#
            ),
            "{}",
            refused.text()
        );
        assert!(refused.text().contains(r#""to" is a required property"#));
    }

    #[test]
    fn a_refusal_does_not_repeat_a_large_value() {
        assert!(
            reply(check_one(json!({"type": "integer"}), json!("x".repeat(1 << 20)))).text().len() < 1_000
        );
    }

    #[test]
    fn calls_are_checked_against_the_original_and_not_the_adapted_schema() {
        let schema = json!({"anyOf": [{"required": ["url"]}, {"required": ["text"]}]});
        assert_eq!(refusal(check(schema.clone(), json!({}))), Refusal::InvalidArguments);
        run(check(schema, json!({"text": "x"})));
    }

    #[test]
    fn older_drafts_and_careless_schemas_are_still_enforced() {
        for (property, bad) in [
            (json!({"type": "array", "items": [{"type": "integer"}]}), json!([true])),
            (json!({"type": "number", "minimum": 0, "exclusiveMinimum": true}), json!(0)),
            (json!({"type": "string", "pattern": "(?P<unclosed"}), json!(1)),
            (json!({"type": "string", "description": null}), json!(1)),
        ] {
            assert_eq!(refusal(check_one(property, bad)), Refusal::InvalidArguments);
        }
    }

    #[test]
    fn a_part_of_a_schema_that_cannot_be_used_blocks_no_call() {
        assert!(!run(check_one(json!({"type": "dict"}), json!(1))).is_validated());
        let endless = json!({"properties": {"x": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"allOf": [{"$ref": "#/$defs/b"}]}, "b": {"$ref": "#/$defs/a"}}});
        assert!(!run(check(endless, json!({"x": "1"}))).is_validated());
    }

    #[test]
    fn a_remote_reference_is_never_fetched_and_the_rest_is_checked() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}/schema.json", listener.local_addr().unwrap());
        let schema = json!({"$schema": url, "properties": {"a": {"$ref": url}, "b": {"type": "integer"}}});
        run(check(schema.clone(), json!({"a": 1})));
        assert_eq!(refusal(check(schema, json!({"b": true}))), Refusal::InvalidArguments);
        assert!(listener.accept().is_err());
    }

    #[test]
    fn a_recursive_schema_is_enforced_at_every_level() {
        let node = json!({"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/Node"}}}});
        let schema = json!({"properties": {"root": {"$ref": "#/$defs/Node"}}, "$defs": {"Node": node}});
        run(check(schema.clone(), json!({"root": {"children": [{"children": []}]}})));
        assert!(
            reply(check(schema, json!({"root": {"children": [{"children": [5]}]}})))
                .text()
                .contains("/root/children/0/children/0")
        );
    }

    // Each of these would run for years without its bound, so ending is the test.
    #[test]
    fn exponential_checks_end_in_a_refusal() {
        let branch = json!({"properties": {"x": {"$ref": "#"}}, "required": ["never"]});
        let mut nested = json!({});
        (0..55).for_each(|_| nested = json!({"x": nested}));
        assert!(
            reply(check(json!({"anyOf": [branch, branch]}), nested)).text().contains("too deeply nested")
        );

        for pattern in ["^(a+)+$", "^(?=a)(a|aa)+\\1$"] {
            assert_eq!(
                refusal(check_one(json!({"pattern": pattern}), json!("a".repeat(200) + "!"))),
                Refusal::InvalidArguments
            );
        }
    }
}
