mod lossless;
mod parse;

use serde_json::{Value, json};

use super::index::{self, Budget, Size};
use crate::registry::{Tool, ToolRegistry};

fn tool(name: &str, description: &str, schema: Value) -> Tool {
    let listing = json!([{"name": name, "description": description, "inputSchema": schema}]);
    let registry = ToolRegistry::builder().server("s", &listing).unwrap().build().unwrap();
    registry.tools().first().unwrap_or_else(|| panic!("{:?}", registry.diagnostics())).clone()
}

/// A tool with the one parameter `x`.
fn with_parameter(schema: Value, required: bool) -> Tool {
    let required: &[&str] = if required { &["x"] } else { &[] };
    tool(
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
        (json!({"type": "string", "description": "The format, such as 'text'."}), "x?"),
        (json!({"type": "string", "description": "Plain text, and not a JSON string."}), "x?"),
        (json!({"type": "number", "description": "How long to wait, in seconds."}), "x?:num (seconds)"),
    ] {
        assert_eq!(with_parameter(schema, false).signature_line(), format!("s__get_item({shown})"));
    }
}

#[test]
fn a_signature_knows_when_it_hides_a_required_argument() {
    let choices: Vec<_> = (0..200).map(|n| format!("choice{n}")).collect();
    let hidden =
        [many_fields(40), json!({"enum": choices}), json!({"allOf": [many_fields(1), many_fields(2)]})];
    for mut schema in hidden {
        if let Some(fields) = schema["properties"].as_object() {
            schema["required"] = fields.keys().cloned().collect();
        } else {
            schema.as_object_mut().unwrap().remove("properties");
        }
        let (required, optional) = (with_parameter(schema.clone(), true), with_parameter(schema, false));
        assert!(required.signature().hides_required && required.signature_line().contains('…'));
        assert!(!optional.signature().hides_required && optional.signature().omits_anything);
    }
    let either = json!({"type": "object", "anyOf": [{"required": ["url"]}, {"required": ["text"]}]});
    assert!(tool("attach_file", "", either).signature().hides_required);
    assert!(!with_parameter(many_fields(2), true).signature().omits_anything);
}

#[test]
fn a_signature_of_a_recursive_or_huge_schema_is_short() {
    let twice = json!({"type": "object", "required": ["l", "r"], "properties": {"l": {"$ref": "#/$defs/T"}, "r": {"$ref": "#/$defs/T"}}});
    let recursive = tool("save_tree", "", json!({"$ref": "#/$defs/T", "$defs": {"T": twice}}));
    assert!(recursive.signature().hides_required && recursive.signature_line().len() < 1_000);
    let wide = tool("set_all", "", many_fields(900));
    assert!(wide.signature_line().ends_with(":int, …)") && wide.signature_line().len() < 1_000);
}

#[test]
fn only_a_name_that_says_little_keeps_its_summary() {
    let line = |name| tool(name, "Remove all managed resources.", json!({"type": "object"})).signature_line();
    assert_eq!(line("cleanup"), r#"s__cleanup() // "Remove all managed resources.""#);
    assert_eq!(line("ZapPro"), r#"s__ZapPro() // "Remove all managed resources.""#);
    assert_eq!(line("remove_resources"), "s__remove_resources()");
}

#[test]
fn a_definition_is_a_signature_with_the_rest_filled_in() {
    let schema = json!({"type": "object", "additionalProperties": false, "required": ["to"], "properties": {
        "to": {"type": "string", "title": "To", "description": "Who gets it."},
        "copies": {"type": "integer", "minimum": 1, "default": 1},
    }});
    assert_eq!(
        tool("send", "Send it.\nAt once.", schema).compact_definition(),
        r#"s__send(to "Who gets it.", copies?:int=1 (minimum=1)) only // "Send it.\nAt once.""#
    );
}

#[test]
fn the_index_takes_the_largest_size_that_fits() {
    let listing = json!([
        {"name": "get_item", "inputSchema": {"properties": {"id": {"type": "string"}}, "required": ["id"]}},
        {"name": "drop_item"},
        {"name": "drop_shelf"},
        {"name": "wipe", "description": "Erase everything."},
    ]);
    let registry = ToolRegistry::builder().server("shop", &listing).unwrap().build().unwrap();
    let tools: Vec<_> = registry.tools().iter().collect();
    let index = |names, signatures_extra| {
        let budget = Budget { names, signatures_extra, most: usize::MAX };
        let index = index::with_signatures(&registry, &tools, |tool| tool.id() == "shop/get_item", budget);
        (index.size, index.text)
    };
    let signatures = "shop__get_item(id)\nLoad first: shop__drop_item, shop__drop_shelf\n\
                      Load first: shop__wipe // \"Erase everything.\"";
    assert_eq!(index(100, 100), (Size::Signatures, signatures.into()));
    assert_eq!(
        index(100, 0),
        (Size::Names, "shop__drop_item, shop__drop_shelf, shop__get_item, shop__wipe".into())
    );
    assert_eq!(index(12, 0), (Size::Servers, "shop (4 tools)".into()));
}

#[cfg(feature = "eval")]
#[test]
fn a_signature_covers_a_call_unless_it_omits_a_listed_key_or_choice_of_it() {
    let choices: Vec<_> = (0..200).map(|n| format!("choice{n}")).collect();
    let schema = json!({"type": "object", "properties": {
        "big": many_fields(20), "small": {"type": "array", "items": many_fields(1)}, "free": {"type": "object"}, "pick": {"enum": choices},
    }});
    let tool = tool("put_rows", "", schema);
    for (arguments, is_covered) in [
        (
            json!({"small": [{"field_number_000": 1}], "free": {"a": 1}, "pick": "choice0", "unlisted": 1}),
            true,
        ),
        (json!({"big": {"unlisted": 1}, "pick": "unlisted"}), true),
        (json!({"big": {"field_number_000": 1}}), false),
        (json!({"pick": "choice199"}), false),
    ] {
        assert_eq!(tool.signature_covers(&arguments), is_covered, "{arguments}");
    }
}
