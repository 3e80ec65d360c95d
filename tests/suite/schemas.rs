//! Schemas as each provider takes them.

use serde_json::{Value, json};
use tool_attention::gate::Policy;
use tool_attention::{Dialect, Gate};

use crate::host::*;

fn declared_schema(dialect: Dialect, schema: Value) -> Value {
    let gate = Gate::new(registry(&[("s", vec![json!({"name": "t", "inputSchema": schema})])]));
    let prepared = Host::with(gate, dialect, |loader| loader.search(false)).say("hello");
    let tool = declared(prepared.body())[0];
    ["input_schema", "parameters", "parametersJsonSchema"]
        .iter()
        .find_map(|key| tool.get(key))
        .unwrap_or(&tool["inputSchema"]["json"])
        .clone()
}

#[test]
fn schemas_that_providers_reject_are_adapted() {
    for dialect in DIALECTS {
        assert_eq!(
            declared_schema(
                dialect,
                json!({"anyOf": [{"required": ["url"], "properties": {"url": {"type": "string"}}}, {"required": ["text"]}]})
            ),
            json!({"type": "object", "properties": {"url": {"type": "string"}}, "description": "Give one of: url; text."})
        );
        assert_eq!(
            declared_schema(
                dialect,
                json!({"$ref": "#/$defs/A", "$defs": {"A": {"properties": {"tags": {"type": "array"}}, "required": ["tags"]}}})
            ),
            json!({"type": "object", "properties": {"tags": {"type": "array", "items": {}}}, "required": ["tags"]})
        );
        let remote = declared_schema(dialect, json!({"properties": {"a": {"$ref": "other.json"}}}));
        assert_eq!(remote["properties"]["a"], json!({"description": "Has the shape of other.json."}));
    }
}

#[test]
fn flattening_a_root_hides_no_parameter() {
    let schema = json!({
        "anyOf": [{"properties": {"from": {"enum": ["a", "b"]}, "to": {"$ref": "#/anyOf/0/properties/from"}}}],
        "if": {"required": ["to"]},
        "then": {"properties": {"fare": {"type": "number"}}, "required": ["fare"]},
    });
    let flat = declared_schema(Dialect::Anthropic, schema);
    assert_eq!(flat["properties"]["fare"], json!({"type": "number"}));
    let target = flat.pointer(&flat["properties"]["to"]["$ref"].as_str().unwrap()[1..]);
    assert_eq!(target, Some(&json!({"enum": ["a", "b"]})));
}

#[cfg(feature = "validate")]
#[test]
fn a_declared_schema_is_valid_whatever_its_keywords_hold() {
    let keywords = "type required properties patternProperties $defs items prefixItems anyOf allOf oneOf not if \
        additionalProperties enum examples description title format pattern minimum exclusiveMaximum multipleOf \
        minLength maxItems uniqueItems readOnly default nullable";
    let keywords: Vec<_> = keywords.split_whitespace().collect();
    let values = json!([null, true, -1, 0, 1.5, "1", "string", [], ["a", "a", 1], ["null", "null"], {}, {"a": "string"}]);
    for keyword in keywords {
        for value in values.as_array().unwrap() {
            let schema = json!({"properties": {"a": {keyword: value}}});
            let declared = declared_schema(Dialect::Anthropic, schema);
            assert!(jsonschema::draft202012::meta::is_valid(&declared), "{keyword}: {value} gave {declared}");
        }
    }
}

#[test]
fn a_tool_without_a_description_is_declared_with_its_title() {
    let gate = Gate::new(registry(&[("s", vec![json!({"name": "t7", "title": "Tide table"})])]));
    assert_eq!(declared(Host::new(gate.clone()).say("hello").body())[0]["description"], "Tide table");
    let mut host = Host::new(lazy_gate(gate.registry().clone(), Policy::new()));
    host.say("hello");
    assert!(host.search("select:t7").text().contains(r#"// "Tide table""#));
}

#[test]
fn definitions_stay_with_their_references_and_recursion_is_cut_only_where_it_must_be() {
    let node = json!({"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/Node"}}}});
    let mut schema =
        json!({"type": "object", "properties": {"root": {"$ref": "#/$defs/Node"}}, "$defs": {"Node": node}});
    assert_eq!(declared_schema(Dialect::Anthropic, schema.clone()), schema);
    let cut = declared_schema(Dialect::Gemini, schema.clone());
    schema["$defs"]["Node"]["properties"]["children"]["items"] =
        json!({"description": "Has the shape of #/$defs/Node."});
    assert_eq!(cut, schema);
}

#[test]
fn what_an_older_draft_allowed_is_rewritten_and_a_note_stays_short() {
    let careless = json!({"properties": {"n": {"type": "number", "minimum": 0, "exclusiveMinimum": true, "required": true}, "d": {"type": "dict"}}});
    assert_eq!(
        declared_schema(Dialect::Anthropic, careless)["properties"],
        json!({"n": {"type": "number", "exclusiveMinimum": 0}, "d": {}})
    );
    let wide = json!({"anyOf": vec![json!({"$ref": "#/$defs/a"}); 10_000], "$defs": {"a": {"required": ["x".repeat(400_000)]}}});
    assert_eq!(declared_schema(Dialect::Gemini, wide), json!({"type": "object", "properties": {}}));
}

#[test]
fn a_parameter_whose_name_anthropic_refuses_is_declared_by_pattern() {
    let schema = json!({"type": "object", "properties": {"$filter": {"type": "string"}, "ids[]": {}, "top": {}}, "required": ["top", "ids[]"]});
    assert_eq!(declared_schema(Dialect::OpenAiChat, schema.clone()), schema);
    for dialect in [Dialect::Anthropic, Dialect::Bedrock] {
        let moved = json!({
            "type": "object",
            "description": r#"Also takes the arguments ["$filter","ids[]"]. It requires ["ids[]"]."#,
        "required": ["top"],
            "properties": {"top": {}},
            "patternProperties": {r"^\$filter$": {"type": "string"}, r"^ids\[\]$": {}},
        });
        assert_eq!(declared_schema(dialect, schema.clone()), moved);
    }
}

#[test]
fn no_rewriting_leaves_a_reference_dangling() {
    let pair = json!({"type": "array", "items": [{"type": "number"}, {"$ref": "#/properties/at/items/0"}]});
    let schema = json!({"properties": {"at": pair, "a b": {}, "like": {"$ref": "#/properties/a%20b"}}});
    assert!(!declared_schema(Dialect::Anthropic, schema).to_string().contains("$ref"));
}

#[test]
fn openapis_nullable_and_geminis_numeric_choices_admit_what_they_mean() {
    let schema = json!({"$defs": {"Id": {"type": "integer"}}, "properties": {
        "room": {"type": "INTEGER", "enum": ["101", "201"], "nullable": true},
        "either": {"anyOf": [{"type": "string"}], "nullable": true},
        "all": {"allOf": [{"$ref": "#/$defs/Id"}], "nullable": true},
        "id": {"$ref": "#/$defs/Id", "nullable": true},
    }});
    let mut host = Host::new(Gate::new(registry(&[("s", vec![json!({"name": "t", "parameters": schema})])])));
    host.say("hello");
    run(host.check("s__t", json!({"room": 101, "either": "a", "all": 1, "id": 1})));
    run(host.check("s__t", json!({"room": null, "either": null, "all": null, "id": null})));
    if cfg!(feature = "validate") {
        assert!(reply(host.check("s__t", json!({"id": true}))).is_error());
    }
}
