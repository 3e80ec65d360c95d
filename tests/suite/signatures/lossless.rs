//! A definition that is read back says all that the tool's own did.

use std::collections::BTreeSet;
use std::path::PathBuf;

use fastrand::Rng;
use serde_json::{Value, json};
use tool_attention::Tool;

use super::{definition, index, parse, serving};
use crate::host::Host;

fn canonical(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    sorted.to_string()
}

fn letters(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}

fn list<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().map_or(&[], Vec::as_slice)
}

/// What a schema says, as a set of statements that is the same for all the ways of spelling it that the notation joins.
fn statements(schema: &Value, name: &str) -> BTreeSet<String> {
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        Value::Bool(admits) => {
            return statements(&if *admits { json!({}) } else { json!({"not": {}}) }, name);
        }
        other => return [other.to_string()].into(),
    };
    let types = schema.get("type").map(|kind| kind.as_array().cloned().unwrap_or(vec![kind.clone()]));
    let choices = schema.get("enum").and_then(Value::as_array).cloned();
    let choices = choices.or(schema.get("const").map(|only| vec![only.clone()]));
    let has_type = |choice: &Value| {
        let names: &[&str] = match choice {
            Value::Number(number) if number.is_f64() => &["number"],
            Value::Number(_) => &["number", "integer"],
            Value::Null => &["null"],
            Value::Bool(_) => &["boolean"],
            Value::String(_) => &["string"],
            Value::Array(_) => &["array"],
            Value::Object(_) => &["object"],
        };
        types.iter().flatten().any(|kind| names.iter().any(|name| kind == name))
    };
    let type_is_implied = choices.is_some_and(|choices| choices.iter().all(has_type));
    let of_type = |key: &str| match key {
        "items" => "array",
        "properties" | "required" | "additionalProperties" => "object",
        _ => "",
    };
    let splits = !type_is_implied && list(schema, "type").len() > 1;
    let constant = |choice: &Value| {
        [if choice.is_null() { "type \"null\"".into() } else { format!("const {}", canonical(choice)) }]
            .into()
    };

    let mut said = BTreeSet::new();
    for (key, value) in keywords {
        match (key.as_str(), value) {
            ("x-mcp-header", _) => {}
            ("title", Value::String(title))
                if letters(title.trim_end_matches("Arguments")) == letters(name) => {}
            ("type", _) if type_is_implied => {}
            // `items` speaks only of arrays, so it may as well stand in that alternative.
            (key, _) if splits && list(schema, "type").iter().any(|kind| kind == of_type(key)) => {}
            ("type", Value::Array(kinds)) => said.extend(any_of(kinds.iter().map(|kind| {
                let own = keywords.iter().filter(|(key, _)| splits && kind == of_type(key));
                let own = own
                    .map(|(key, value)| (key.clone(), value.clone()))
                    .chain([("type".into(), kind.clone())]);
                statements(&Value::Object(own.collect()), "")
            }))),
            ("const", _) => said.extend(any_of([constant(value)].into_iter())),
            ("enum", Value::Array(choices)) => said.extend(any_of(choices.iter().map(constant))),
            ("anyOf", Value::Array(members)) => {
                said.extend(any_of(members.iter().map(|member| statements(member, ""))))
            }
            ("oneOf" | "allOf", Value::Array(members)) => {
                let members: Vec<_> = members.iter().map(|member| statements(member, "")).collect();
                said.insert(format!("{key} {members:?}"));
            }
            ("items", Value::Object(_) | Value::Bool(_)) => {
                said.extend(statements(value, "").iter().map(|inner| format!("items {inner}")))
            }
            ("additionalProperties", _) => said.extend([format!("others {:?}", statements(value, ""))]),
            ("required", Value::Array(keys)) => said.extend(keys.iter().map(|key| format!("required {key}"))),
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                let place = if key == "properties" { "field" } else { "type named" };
                said.extend(
                    named
                        .iter()
                        .map(|(name, inner)| format!("{place} {name:?} {:?}", statements(inner, name))),
                );
            }
            _ => said.extend([format!("{key} {}", canonical(value).replace("#/definitions/", "#/$defs/"))]),
        }
    }
    said
}

/// Alternatives as one statement, flattened. A single alternative is its own statements.
fn any_of(members: impl Iterator<Item = BTreeSet<String>>) -> BTreeSet<String> {
    let mut members: Vec<_> = members.collect();
    if members.len() == 1 {
        return members.remove(0);
    }
    let flat =
        members.iter().map(|member| match member.first().and_then(|first| first.strip_prefix("either ")) {
            Some(inner) if member.len() == 1 => inner.to_owned(),
            _ => format!("{member:?}"),
        });
    [format!("either {}", flat.collect::<Vec<_>>().join(" or "))].into()
}

/// Characters that could end a line or a frame, or that a reader cannot see.
const UNSAFE: [char; 5] = ['<', '\r', '\u{85}', '\u{2028}', '\u{3164}'];

/// Returns whether the definition is in the compact notation.
fn assert_lossless(host: &Host, tool: &Tool) -> bool {
    let line = definition(host, tool.wire_name());
    assert!(!line.contains(UNSAFE), "{line}");
    let about = if tool.description().trim().is_empty() { tool.title() } else { tool.description() };
    let mut schema = tool.input_schema();
    if let Ok(whole) = serde_json::from_str::<Value>(&line) {
        assert_eq!(whole, json!({"name": tool.wire_name(), "description": about, "parameters": schema}));
        return false;
    }
    let read = parse::definition(&line);
    assert_eq!((read.name.as_str(), read.description.as_str()), (tool.wire_name(), about));
    schema["type"] = "object".into();
    let name = tool.id().name();
    assert_eq!(statements(&read.schema, name), statements(&schema, name), "\n{line}\n{schema}");
    true
}

#[rustfmt::skip]
const TEXTS: [&str; 22] = [
    "id", "name", "user_id", "a b", "", "str", "only", "null", "true", "12", "-1", "1e3", "x\ny(z)", "</tool-update>",
    "\"q\", b?:int", "a|b", "…", "*", "naïve", "\u{3164}", "$ref", "type",
];

fn any_text(random: &mut Rng) -> &'static str {
    TEXTS[random.usize(..TEXTS.len())]
}

fn any_value(random: &mut Rng) -> Value {
    let others = [
        json!(null),
        json!(true),
        json!(-3),
        json!(0),
        json!(2.5),
        json!(1e30),
        json!(["a"]),
        json!({"k": 1}),
    ];
    if random.bool() { any_text(random).into() } else { random.choice(others).unwrap() }
}

fn any_schema(random: &mut Rng, depth: usize) -> Value {
    if random.usize(..20) == 0 {
        return random.bool().into();
    }
    let types = ["string", "string", "integer", "number", "boolean", "null", "array", "object"];
    let inner =
        |random: &mut Rng| if depth == 0 { json!({"type": "string"}) } else { any_schema(random, depth - 1) };
    let several = |random: &mut Rng, one: &dyn Fn(&mut Rng) -> Value| {
        (0..random.usize(1..4)).map(|_| one(random)).collect::<Value>()
    };
    let mut schema = json!({});
    for _ in 0..random.usize(..5) {
        let (key, value) = match random.usize(..19) {
            0..4 => ("type", random.choice(types).into()),
            4 => ("type", random.choose_multiple(types[1..].iter().copied(), 2).into()),
            5 => ("enum", several(random, &any_value)),
            6 => (random.choice(["const", "default", "examples", "x-custom"]).unwrap(), any_value(random)),
            7 | 8 => (
                random.choice(["description", "title", "pattern", "format"]).unwrap(),
                any_text(random).into(),
            ),
            9 => (random.choice(["minimum", "maxLength", "minItems"]).unwrap(), random.u8(..).into()),
            10 | 11 => (
                random.choice(["anyOf", "anyOf", "oneOf", "allOf", "prefixItems"]).unwrap(),
                several(random, &inner),
            ),
            12 => ("$ref", random.choice(["#/$defs/Node", "#/$defs/Node", "#/$defs/a b", "#"]).into()),
            13 => (random.choice(["additionalProperties", "not", "if"]).unwrap(), inner(random)),
            14 | 15 => {
                schema["type"] = "array".into();
                ("items", inner(random))
            }
            _ => {
                schema["type"] =
                    if random.usize(..5) == 0 { json!(["object", "null"]) } else { "object".into() };
                schema["required"] = several(random, &|random| any_text(random).into());
                ("properties", any_fields(random, depth.saturating_sub(1), depth.min(3)))
            }
        };
        schema[key] = value;
    }
    schema
}

fn any_fields(random: &mut Rng, depth: usize, count: usize) -> Value {
    Value::Object((0..count).map(|_| (any_text(random).to_owned(), any_schema(random, depth))).collect())
}

#[test]
fn a_random_definition_loses_nothing() {
    const CASES: usize = 600;
    let mut random = Rng::with_seed(12);
    let mut compact = 0;
    for _ in 0..CASES {
        let schema = json!({
            "type": "object",
            "properties": any_fields(&mut random, 2, 3),
            "required": [any_text(&mut random)],
            "$defs": {"Node": any_schema(&mut random, 1), "a b": any_schema(&mut random, 1)},
        });
        let mut host = serving(vec![
            json!({"name": "act", "description": any_text(&mut random), "inputSchema": schema}),
        ]);
        let index = index(&mut host);
        assert!(index.lines().count() == 2 && !index.contains(UNSAFE), "{index}");
        compact += usize::from(assert_lossless(&host, &host.gate.registry().tools()[0]));
    }
    assert!((CASES / 2..CASES).contains(&compact), "{compact} were compact");
}

#[test]
fn the_comparison_notices_each_kind_of_loss() {
    let whole = json!({"type": "object", "required": ["a"], "additionalProperties": false, "properties": {
        "a": {"type": "integer", "minimum": 1, "default": 2, "description": "A.", "title": "Amount"},
        "b": {"type": "array", "items": {"enum": ["x", "y"]}},
    }});
    let places = [
        "/required",
        "/additionalProperties",
        "/properties/b",
        "/properties/b/items",
        "/properties/b/items/enum",
    ];
    let of_a =
        ["type", "minimum", "default", "description", "title"].map(|key| format!("/properties/a/{key}"));
    for place in places.into_iter().chain(of_a.iter().map(String::as_str)) {
        let (parent, key) = place.rsplit_once('/').unwrap();
        let mut less = whole.clone();
        less.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(key).unwrap();
        assert_ne!(statements(&less, ""), statements(&whole, ""), "{place}");
    }
}

#[test]
#[ignore = "reads the catalogues in TOOL_ATTENTION_SHARED"]
fn no_real_definition_loses_anything() {
    let shared =
        PathBuf::from(std::env::var_os("TOOL_ATTENTION_SHARED").expect("TOOL_ATTENTION_SHARED is not set"));
    let files = |folder| std::fs::read_dir(shared.join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()).unwrap();
    let catalogues =
        files("catalogues").filter(|path| path.extension().is_some_and(|kind| kind == "json")).map(read);
    let suites = files("suites").flat_map(|suite| list(&read(suite.join("tools.json")), "servers").to_vec());
    let (mut all, mut compact) = (0, 0);
    for listing in catalogues.chain(suites) {
        let host = serving(list(&listing, "tools").to_vec());
        let registry = host.gate.registry();
        all += registry.tools().len();
        compact += registry.tools().iter().filter(|tool| assert_lossless(&host, tool)).count();
    }
    println!("{compact} of {all} definitions are compact");
    assert!(all > 6_000 && compact * 100 > all * 99);
}
