//! A schema in the few keywords that local servers keep.
//!
//! Ollama drops every other keyword without notice, `$ref` included. llama.cpp turns patterns and bounds on length into
//! a grammar, which often fails to parse. So those move into the description, where the model still reads them.

use serde_json::{Map, Value};

use super::{Tolerance, add_note, portable};
use crate::json::Fields;
use crate::registry::schema;
use crate::{limits, text};

/// The schemas that one declaration may have once its references are written out.
const SCHEMAS: usize = 2_000;
const NOTE_BYTES: usize = 200;

/// As [`portable`], in the keywords that local servers keep.
pub fn for_local_server(schema: Value) -> Value {
    let root = portable(schema, Tolerance { recursion: false, odd_names: true, unusual_patterns: true });
    let mut room = SCHEMAS;
    write(&root, &root, limits::DEPTH, &mut room)
}

/// `room` is how many more schemas may be written.
fn write(root: &Value, schema: &Value, depth: usize, room: &mut usize) -> Value {
    let mut plain = Map::new();
    if depth == 0 || *room == 0 {
        return plain.into();
    }
    *room -= 1;
    let mut write_inner = |inner| write(root, inner, depth - 1, room);
    let parts = schema::closure(root, vec![schema], |part| part.list("allOf").iter().collect());
    let mut notes = Vec::new();
    for (key, value) in parts.into_iter().filter_map(Value::as_object).flatten() {
        let (key, value) = match (key.as_str(), value) {
            ("type" | "description" | "enum" | "required", _) => (key.as_str(), value.clone()),
            ("const", _) => ("enum", vec![value.clone()].into()),
            ("items", _) => ("items", write_inner(value)),
            ("anyOf" | "oneOf", Value::Array(options)) => {
                ("anyOf", options.iter().map(&mut write_inner).collect())
            }
            ("properties", Value::Object(named)) => {
                ("properties", named.iter().map(|(name, inner)| (name, write_inner(inner))).collect())
            }
            ("$ref" | "$defs" | "definitions" | "allOf" | "title" | "$comment", _)
            | ("additionalProperties", Value::Bool(_))
            | (_, Value::Null) => continue,
            _ => {
                notes.push(format!("{key}={}", text::excerpt(&value.to_string(), NOTE_BYTES)));
                continue;
            }
        };
        match (plain.get_mut(key), value) {
            (None, value) => drop(plain.insert(key.into(), value)),
            (Some(Value::Object(named)), Value::Object(more)) if key == "properties" => named.extend(more),
            (Some(Value::Array(names)), Value::Array(more)) if key == "required" => names.extend(more),
            (Some(_), _) => {}
        }
    }
    if !notes.is_empty() {
        add_note(&mut plain, &format!("({})", notes.join(", ")));
    }
    plain.into()
}
