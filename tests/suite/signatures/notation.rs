//! How a signature and a definition are written.

use serde_json::{Value, json};
use tool_attention::Verdict;
use tool_attention::gate::Settings;

use super::{definition, index, serving, signature};
use crate::host::{Host, reply, tool, tool_with};

/// The signature of a tool with the one parameter `x`.
fn with_parameter(schema: Value, required: bool) -> Option<String> {
    let required: &[&str] = if required { &["x"] } else { &[] };
    signature(
        "get_item",
        "Get an item.",
        json!({"type": "object", "properties": {"x": schema}, "required": required}),
    )
}

fn many_fields(count: usize) -> Value {
    let fields = (0..count).map(|n| (format!("field_number_{n:03}"), json!({"type": "integer"})));
    json!({"type": "object", "properties": Value::Object(fields.collect())})
}

#[test]
fn a_signature_shows_types_choices_surprising_defaults_and_formats() {
    for (schema, shown) in [
        (json!({"type": "string", "description": "The name.", "maxLength": 9}), "x?"),
        (json!({"anyOf": [{"type": "integer"}, {"type": "null"}], "default": null}), "x?:int"),
        (json!({"type": "boolean", "default": false}), "x?:bool"),
        (json!({"type": "boolean", "default": true}), "x?:bool=true"),
        (json!({"type": "string", "default": "is:open"}), r#"x?="is:open""#),
        (json!({"type": "string", "default": "a,very,long,list,of,default,fields"}), "x?=…"),
        (
            json!({"enum": ["json", "a b", "int", "7", 7], "default": "json"}),
            r#"x?:json|"a b"|"int"|"7"|7=json"#,
        ),
        (
            json!({"type": "array", "items": {"properties": {"to": {"type": "string"}}, "type": "object"}}),
            "x?:[{to?}]",
        ),
        (json!({"type": "object", "additionalProperties": {"type": "number"}}), "x?:{*:num}"),
        (json!({"type": "object"}), "x?:obj"),
        (many_fields(20), "x?:{…}"),
        (json!({"type": "string", "format": "date"}), r#"x? ("YYYY-MM-DD")"#),
        (
            json!({"type": "string", "description": "From (dd/mm/yyyy HH:MM), local."}),
            r#"x? ("dd/mm/yyyy HH:MM")"#,
        ),
        (json!({"type": "string", "description": "In the format 'Town, Land'."}), r#"x? ("Town, Land")"#),
        (json!({"type": "string", "description": "The format, such as 'text'."}), "x? (e.g. text)"),
        (json!({"type": "string", "description": "Plain text, and not a JSON string."}), "x?"),
        (json!({"type": "number", "description": "How long to wait, in seconds."}), "x?:num (seconds)"),
    ] {
        assert_eq!(with_parameter(schema, false).unwrap(), format!("s__get_item({shown})"));
    }
}

#[test]
fn a_signature_that_would_hide_a_required_argument_is_not_shown() {
    let choices: Vec<_> = (0..200).map(|n| format!("choice{n}")).collect();
    let hidden =
        [many_fields(40), json!({"enum": choices}), json!({"allOf": [many_fields(1), many_fields(2)]})];
    for mut schema in hidden {
        if let Some(fields) = schema["properties"].as_object() {
            schema["required"] = fields.keys().cloned().collect();
        } else {
            schema.as_object_mut().unwrap().remove("properties");
        }
        assert_eq!(with_parameter(schema.clone(), true), None);
        assert!(with_parameter(schema, false).unwrap().contains('…'));
    }
    let either = json!({"type": "object", "anyOf": [{"required": ["url"]}, {"required": ["text"]}]});
    assert_eq!(signature("attach_file", "", either), None);
    assert!(!with_parameter(many_fields(2), true).unwrap().contains('…'));
}

#[test]
fn a_signature_of_a_recursive_or_huge_schema_is_short() {
    let twice = json!({"type": "object", "required": ["l", "r"], "properties": {"l": {"$ref": "#/$defs/T"}, "r": {"$ref": "#/$defs/T"}}});
    assert_eq!(signature("save_tree", "", json!({"$ref": "#/$defs/T", "$defs": {"T": twice}})), None);
    let wide = signature("set_all", "", many_fields(900)).unwrap();
    assert!(wide.ends_with(":int, …)") && wide.len() < 1_000);
}

#[test]
fn only_a_name_that_says_little_keeps_its_summary() {
    let line = |name| signature(name, "List all managed resources.", json!({"type": "object"})).unwrap();
    assert_eq!(line("survey"), r#"s__survey() // "List all managed resources.""#);
    assert_eq!(line("ZapPro"), r#"s__ZapPro() // "List all managed resources.""#);
    assert_eq!(line("list_resources"), "s__list_resources()");
}

#[test]
fn a_definition_is_a_signature_with_the_rest_filled_in() {
    let schema = json!({"type": "object", "additionalProperties": false, "required": ["to"], "properties": {
        "to": {"type": "string", "title": "To", "description": "Who gets it."},
        "copies": {"type": "integer", "minimum": 1, "default": 1},
    }});
    let host =
        serving(vec![json!({"name": "send", "description": "Send it.\nAt once.", "inputSchema": schema})]);
    assert_eq!(
        definition(&host, "s__send"),
        r#"s__send(to "Who gets it.", copies?:int=1 (minimum=1)) only // "Send it.\nAt once.""#
    );
}

#[test]
fn the_index_takes_the_largest_size_that_fits() {
    let tools = vec![
        tool_with("get_item", "", json!({"id": {"type": "string"}})),
        tool("drop_item", ""),
        tool("drop_shelf", ""),
        tool("wipe", "Erase everything."),
    ];
    let gate = serving(tools).gate;
    let lines = |tokens| {
        let settings = Settings::new().whole_catalogue_budget(0).index_budget(tokens);
        let mut host = Host::new(gate.with_settings(settings).unwrap());
        host.say("Hello");
        index(&mut host).split_once('\n').unwrap().1.to_owned()
    };
    assert_eq!(
        lines(100),
        "s__get_item(id)\nLoad first: s__drop_item, s__drop_shelf\nLoad first: s__wipe // \"Erase everything.\""
    );
    assert_eq!(lines(20), "s__drop_item, s__drop_shelf, s__get_item, s__wipe");
    assert_eq!(lines(12), "s (4 tools)");
}

#[test]
fn a_key_that_the_schema_neither_lists_nor_invites_is_refused() {
    let row = json!({"type": "object", "properties": {"id": {"type": "integer"}}});
    let schema = json!({"type": "object", "$defs": {"Row": row}, "properties": {
        "rows": {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/Row"}, {"type": "string"}]}},
        "filter": {"type": "object"},
        "by_name": {"type": "object", "additionalProperties": {"$ref": "#/$defs/Row"}},
        "open": {"type": "object", "properties": {"a": {}}, "additionalProperties": true},
    }});
    let host = serving(vec![json!({"name": "put_rows", "inputSchema": schema}), tool("ping", "")]);
    let listed = json!({"rows": [{"id": 1}, "x"], "filter": {"any": {"key": 1}}, "by_name": {"k": {"id": 1}}, "open": {"b": 1}});
    assert!(matches!(host.clone().proxy("s__put_rows", listed), Verdict::Run(_)));
    for (arguments, path) in [
        (json!({"limit": 1}), "`limit` is not a parameter"),
        (json!({"rows": [{"id": 1}, {"name": "x"}]}), "`name` is not a parameter"),
        (json!({"by_name": {"k": {"name": "x"}}}), "`name` is not a parameter"),
    ] {
        assert!(reply(host.clone().proxy("s__put_rows", arguments)).text().contains(path), "{path}");
    }
    assert!(reply(host.clone().proxy("s__ping", json!({"a": 1}))).text().contains("`a` is not a parameter"));
}
