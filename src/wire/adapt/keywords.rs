//! Making one schema's own keywords valid.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::registry::schema::{self, is_schema, is_type, names_type};

/// Rewrites or drops what draft 2020-12 forbids, since one invalid schema fails the whole request.
pub(super) fn modernise(keywords: &mut Map<String, Value>) {
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(&Value::Bool(is_exclusive)) = keywords.get(exclusive) {
            keywords.remove(exclusive);
            let bound = is_exclusive.then(|| keywords.remove(bound)).flatten();
            keywords.extend(bound.map(|bound| (exclusive.to_owned(), bound)));
        }
    }
    let mend = |child: &mut Value| {
        if !is_schema(child) {
            // Some servers write a bare type where a schema belongs.
            *child = if is_type(child) { json!({"type": child}) } else { json!({}) };
        }
    };
    keywords.retain(|key, value| match (key.as_str(), value) {
        ("type", Value::Array(names)) => {
            keep_distinct_strings(names);
            !names.is_empty() && names.iter().all(is_type)
        }
        ("type", name) => is_type(name),
        ("required", Value::Array(names)) => {
            keep_distinct_strings(names);
            true
        }
        ("properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions", value) => {
            value.as_object_mut().map(|named| named.values_mut().for_each(mend)).is_some()
        }
        ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(children)) => {
            children.iter_mut().for_each(mend);
            !children.is_empty()
        }
        ("required" | "allOf" | "anyOf" | "oneOf" | "prefixItems", _) => false,
        ("enum" | "examples", value) => value.is_array(),
        ("description" | "title" | "format" | "pattern" | "$comment", value) => value.is_string(),
        ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum", value) => value.is_number(),
        ("multipleOf", value) => value.as_f64().is_some_and(|step| step > 0.0),
        ("minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties", value) => {
            value.as_f64().is_some_and(|count| count >= 0.0 && count.fract() == 0.0)
        }
        ("uniqueItems" | "deprecated" | "readOnly" | "writeOnly", value) => value.is_boolean(),
        (key, value) => !schema::NESTING.contains(&key) || is_schema(value),
    });
    give_arrays_items(keywords);
    keywords.retain(|key, value| !value.is_null() || matches!(key.as_str(), "const" | "default"));
}

fn give_arrays_items(keywords: &mut Map<String, Value>) {
    // Draft 7 wrote a tuple as a list in `items`.
    if keywords.get("items").is_some_and(Value::is_array) {
        let tuple = keywords.remove("items");
        let rest = keywords.remove("additionalItems").filter(Value::is_object);
        keywords.extend(tuple.map(|tuple| ("prefixItems".into(), tuple)));
        keywords.extend(rest.map(|rest| ("items".into(), rest)));
    }
    let is_array = keywords.get("type").is_some_and(|types| names_type(types, "array"));
    if is_array && !keywords.get("items").is_some_and(Value::is_object) {
        keywords.insert("items".into(), json!({}));
    }
}

fn keep_distinct_strings(values: &mut Vec<Value>) {
    let mut seen = BTreeSet::new();
    values.retain(|value| value.as_str().is_some_and(|text| seen.insert(text.to_owned())));
}
