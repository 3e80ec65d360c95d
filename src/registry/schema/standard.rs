//! Rewriting what servers in other languages emit as the JSON Schema that they mean.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::{COMBINATORS, NESTING, edit_each, holds_named_schemas, is_type};

/// How Gemini's Python SDK writes these keywords.
const PYTHON_SPELLINGS: [(&str, &str); 7] = [
    ("any_of", "anyOf"),
    ("min_items", "minItems"),
    ("max_items", "maxItems"),
    ("min_length", "minLength"),
    ("max_length", "maxLength"),
    ("min_properties", "minProperties"),
    ("max_properties", "maxProperties"),
];

pub(crate) fn standardise(mut schema: Value) -> Value {
    edit_each(&mut schema, &mut |keywords| {
        mend_containers(keywords);
        gather_required(keywords);
        rewrite_openapi(keywords);
    });
    schema
}

/// PHP and Lua have one type for lists and maps, so they write an empty map as `[]`, and a list with gaps as a map.
fn mend_containers(keywords: &mut Map<String, Value>) {
    let is_empty_list = |value: &Value| value.as_array().is_some_and(Vec::is_empty);
    for (key, value) in keywords {
        let key = key.as_str();
        let holds_list = COMBINATORS.contains(&key) || ["enum", "prefixItems", "required"].contains(&key);
        let holds_map = holds_named_schemas(key) || NESTING.contains(&key);
        match value {
            Value::Object(map) if holds_list => {
                let numbered = map.iter().map(|(at, item)| Some((at.parse::<usize>().ok()?, item.clone())));
                if let Some(mut items) = numbered.collect::<Option<Vec<_>>>() {
                    items.sort_by_key(|(at, _)| *at);
                    *value = items.into_iter().map(|(_, item)| item).collect();
                }
            }
            Value::Object(properties) if key == "properties" => {
                for property in properties.values_mut() {
                    if is_empty_list(property) {
                        *property = json!({});
                    } else if is_type(property) {
                        *property = json!({"type": property});
                    }
                }
            }
            _ if holds_map && !holds_list && is_empty_list(value) => *value = json!({}),
            _ => {}
        }
    }
}

/// Schemas written by hand mark a property with `"required": true`, as draft 3 did, or list one twice.
fn gather_required(keywords: &mut Map<String, Value>) {
    let properties = keywords.get("properties").and_then(Value::as_object).into_iter().flatten();
    let marked = properties.filter(|(_, property)| property["required"] == true);
    let marked: BTreeSet<_> = marked.map(|(name, _)| name.clone()).collect();
    if keywords.get("required").is_some_and(|required| required.is_boolean() || required.is_null()) {
        keywords.remove("required");
    }
    if !marked.is_empty() {
        keywords.entry("required").or_insert(json!([]));
    }
    if let Some(Value::Array(required)) = keywords.get_mut("required") {
        required.extend(marked.into_iter().map(Value::String));
        let mut seen = BTreeSet::new();
        required.retain(|name| name.as_str().is_none_or(|name| seen.insert(name.to_owned())));
    }
}

/// The forms of Gemini and of generated servers, such as `"type": "STRING"` and `nullable`.
fn rewrite_openapi(keywords: &mut Map<String, Value>) {
    // Few schemas have any of these, and one pass over the keys is quicker than fourteen look-ups.
    let has_any = keywords.keys().any(|key| key.starts_with('m') || key.starts_with("any"));
    for &(python, standard) in PYTHON_SPELLINGS.iter().filter(|_| has_any) {
        if let Some(value) = keywords.remove(python) {
            keywords.entry(standard).or_insert(value);
        }
        // The REST API writes counts as strings.
        let count = keywords.get(standard).and_then(|count| count.as_str()?.parse::<u64>().ok());
        keywords.extend(count.map(|count| (standard.to_owned(), count.into())));
    }
    match keywords.get_mut("type") {
        // Go writes an unset string as an empty one.
        Some(Value::String(kind)) if kind.is_empty() => drop(keywords.remove("type")),
        Some(Value::String(kind)) => kind.make_ascii_lowercase(),
        _ => {}
    }
    // Gemini writes the choices of any type as strings.
    if keywords.get("type").is_some_and(|kind| kind == "integer" || kind == "number") {
        for choice in keywords.get_mut("enum").and_then(Value::as_array_mut).into_iter().flatten() {
            let number = choice.as_str().and_then(|text| text.parse().ok()).map(Value::Number);
            *choice = number.unwrap_or_else(|| choice.take());
        }
    }
    if keywords.get("nullable") == Some(&Value::Bool(true)) {
        keywords.remove("nullable");
        admit_null(keywords);
    }
}

fn admit_null(keywords: &mut Map<String, Value>) {
    if let Some(kind) = keywords.get_mut("type").filter(|kind| kind.is_string() && **kind != "null") {
        *kind = json!([kind, "null"]);
    }
    if !keywords.contains_key("anyOf") {
        let parts: Map<_, _> =
            ["$ref", "allOf", "oneOf"].iter().filter_map(|key| keywords.remove_entry(*key)).collect();
        keywords.extend((!parts.is_empty()).then(|| ("anyOf".to_owned(), json!([parts]))));
    }
    for (key, null) in [("anyOf", json!({"type": "null"})), ("enum", Value::Null)] {
        if let Some(Value::Array(choices)) = keywords.get_mut(key)
            && !choices.contains(&null)
        {
            choices.push(null);
        }
    }
}
