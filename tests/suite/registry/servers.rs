//! What servers in other languages emit, and what they hide from models.

use serde_json::{Value, json};
use tool_attention::wire::Refusal;
use tool_attention::{Dialect, ErrorKind, Gate, ToolRegistry, limits};

use super::one;
use crate::host::*;

fn read(text: &str) -> ToolRegistry {
    let listed = ToolRegistry::builder().server_json("s", text).unwrap().build().unwrap();
    let catalogue = format!(r#"{{"servers": [{{"tools": {text}, "name": "s"}}]}}"#);
    let in_catalogue = ToolRegistry::builder().catalogue_json(&catalogue).unwrap().build().unwrap();
    assert_eq!((names(&listed), listed.diagnostics()), (names(&in_catalogue), in_catalogue.diagnostics()));
    listed
}

fn names(registry: &ToolRegistry) -> Vec<&str> {
    registry.tools().iter().map(|tool| tool.id().name()).collect()
}

#[test]
fn a_tool_that_is_only_for_an_app_is_neither_shown_nor_run() {
    for (meta, is_for_model) in [
        (json!({"ui": {"visibility": ["app"]}}), false),
        (json!({"ui": {"visibility": []}}), false),
        (json!({"ui": {"visibility": "app"}}), false),
        (json!({"ui/visibility": ["app"]}), false),
        (json!({"openai/visibility": "private"}), false),
        (json!({"ui": {"visibility": ["app", "model"]}}), true),
        (json!({"ui": {"visibility": null, "resourceUri": "ui://a"}}), true),
        (json!({"openai/visibility": "public"}), true),
        (json!([]), true),
    ] {
        for key in ["_meta", "meta"] {
            let registry = registry(&[("s", vec![json!({"name": "poll", key: meta}), tool("other", "")])]);
            assert_eq!(registry.diagnostics().is_empty(), is_for_model, "{meta}");
            let mut host = Host::new(Gate::new(registry));
            assert_eq!(host.say("poll").body()["tools"].to_string().contains("poll"), is_for_model);
            if !is_for_model {
                assert_eq!(refusal(host.check("s__poll", json!({}))), Refusal::Unknown);
            }
        }
    }
}

#[test]
fn schemas_of_other_languages_load_as_they_are_meant() {
    let empty = json!({"type": "object", "properties": {}});
    let text = json!({"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]});
    for (sent, meant) in [
        (json!({"type": "object", "properties": []}), &empty),
        (json!([]), &empty),
        (json!(true), &empty),
        (json!({"type": "Object", "properties": {}}), &empty),
        (json!({"type": "dict", "properties": {}, "required": null}), &empty),
        (json!(text.to_string()), &text),
        (json!({"type": "object", "properties": {"a": {"type": "string", "required": true}}}), &text),
        (json!({"type": "object", "properties": {"a": "string"}, "required": ["a", "a"]}), &text),
        (json!({"type": "object", "properties": {"a": {"type": "string"}}, "required": {"2": "a"}}), &text),
        (
            json!({"required": {}, "properties": {"a": [], "b": {"type": "", "items": []}, "c": {"properties": [], "default": []}}}),
            &json!({"required": [], "properties": {"a": {}, "b": {"items": {}}, "c": {"properties": {}, "default": []}}}),
        ),
    ] {
        let definition = json!({"name": "t", "inputSchema": sent, "annotations": []});
        let registry = one(definition.clone());
        assert_eq!(registry.diagnostics(), [], "{sent}");
        assert_eq!(
            (&registry.tools()[0].input_schema(), registry.tools()[0].definition()),
            (meant, definition)
        );
        let mut host =
            Host::with(Gate::new(registry), Dialect::Anthropic, |loader| loader.run_unloaded(true));
        let arguments = if meant["properties"].get("a").is_some() { json!({"a": "x"}) } else { json!({}) };
        assert_eq!(run(host.check("s__t", arguments)).is_validated(), cfg!(feature = "validate"));
    }
    assert!(read(r#"{"result": {"tools": null}}"#).tools().is_empty());
}

#[test]
fn a_hash_covers_the_definition_as_it_was_sent() {
    let hash =
        |properties| one(json!({"name": "t", "inputSchema": {"properties": properties}})).tools()[0].hash();
    assert_ne!(hash(json!({"a": "string"})), hash(json!({"a": {"type": "string"}})));
}

#[test]
fn what_a_serialiser_gets_wrong_costs_one_tool_at_most() {
    let deep = format!("{}{}", "[".repeat(5_000), "]".repeat(5_000));
    let registry = read(&format!(
        r#"[{{"name": "cut", "description": "Go \ud83d\ude00 \\ud83d \ude00\ud83d"}},
            {{"name": "broken\ud83d"}},
            {{"name": "python", "description": "NaN", "inputSchema": {{"properties": {{"a": {{"maximum": Infinity, "default": NaN}}}}}}}},
            {{"name": "huge", "inputSchema": {{"maximum": 1e999}}}},
            {{"default": {deep}, "name": "deep"}}]"#
    ));
    assert_eq!(names(&registry), ["cut", "python"]);
    let descriptions: Vec<_> = registry.tools().iter().map(|tool| tool.description()).collect();
    assert_eq!(descriptions, ["Go 😀 \\ud83d \u{fffd}\u{fffd}", "NaN"]);
    let diagnostics: Vec<_> = registry.diagnostics().iter().map(ToString::to_string).collect();
    for (diagnostic, cause) in diagnostics.iter().zip(["broken character", "out of range", "`s/deep`"]) {
        assert!(diagnostic.contains(cause), "{diagnostic}");
    }
    assert_eq!(diagnostics.len(), 3);
}

#[test]
fn text_and_values_give_the_same_tools() {
    let function =
        json!({"name": "f", "parameters": {"properties": {"name": {"enum": [1, -2.5, true, "]}"]}}}});
    for listing in [
        json!([{"tools": [function, 7, null]}, {"jsonrpc": "2.0", "error": null, "result": {"tools": [tool("a\"", "")]}}]),
        json!({"type": "function", "function": function}),
        json!([{"toolSpec": function}, {"function": {"name": ""}}, []]),
    ] {
        let built = ToolRegistry::builder().server("s", &listing).unwrap().build().unwrap();
        let definitions = |registry: &ToolRegistry| -> Vec<Value> {
            registry.tools().iter().map(|tool| tool.definition()).collect()
        };
        for text in [listing.to_string(), format!("{listing:#}")] {
            let read = read(&text);
            assert_eq!((definitions(&read), read.diagnostics()), (definitions(&built), built.diagnostics()));
        }
    }
}

// Built into values, each of these would take over 512 MiB. CI runs this under a cap on memory.
#[test]
fn a_schema_as_text_may_be_only_as_deep_as_one_sent_as_an_object() {
    // Each `nullable` wraps its `allOf` in an `anyOf`, which doubles the depth.
    let nested = |innermost: Value| {
        (1..limits::DEPTH / 2).fold(innermost, |inner, _| json!({"nullable": true, "allOf": [inner]}))
    };
    let (deepest, too_deep) = (nested(json!({})), nested(json!({"nullable": true, "allOf": []})));
    for schema in [deepest.to_string().into(), deepest] {
        assert!(one(json!({"name": "a", "inputSchema": schema})).tools()[0].input_schema().is_object());
    }
    for schema in [too_deep.to_string().into(), too_deep] {
        let registry = one(json!({"name": "a", "inputSchema": schema}));
        assert!(registry.tools().is_empty());
        assert!(registry.diagnostics()[0].to_string().contains("levels of nesting"));
    }
}

#[test]
fn oversized_text_is_never_built() {
    let objects = r#"{"a":1},"#.repeat(1 << 20);
    let listing = format!(r#"{{"tools": [{{"x": [{objects}1], "name": "big"}}, {{"name": "a"}}]}}"#);
    let registry = ToolRegistry::builder().server_json("s", &listing).unwrap().build().unwrap();
    assert_eq!(names(&registry), ["a"]);
    assert!(registry.diagnostics()[0].to_string().starts_with("`s/big` set aside: the definition has"));

    let catalogue = format!(r#"{{"servers": [{{"name": "s", "tools": [{objects}1]}}]}}"#);
    let error = ToolRegistry::builder().catalogue_json(&catalogue).unwrap_err();
    assert!(error.kind() == ErrorKind::Limit && error.to_string().contains(&limits::TOOLS.to_string()));
}

#[test]
fn a_tool_whose_parameters_stand_under_another_key_is_set_aside_and_not_read_as_having_none() {
    let registry = read(
        r#"[{"name": "query", "arguments": [{"name": "sql", "type": "string", "desc": "The statement."}]},
            {"name": "fetch", "args_schema": {"properties": {"url": {}}}},
            {"name": "ping", "arguments": []},
            {"name": "both", "arguments": [{"name": "a"}], "inputSchema": {"properties": {"a": {}}}}]"#,
    );
    assert_eq!(names(&registry), ["both", "ping"]);
    let diagnostics = Vec::from_iter(registry.diagnostics().iter().map(ToString::to_string)).concat();
    assert!(diagnostics.contains("under `arguments`") && diagnostics.contains("under `args_schema`"));
}
