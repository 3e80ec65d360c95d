//! Rewriting a schema into what every provider accepts. The result admits at least what the
//! original does, and calls are still checked against the original.

mod keywords;
mod patterns;
mod plain;
mod references;
mod root;

use serde_json::{Map, Value};

pub(super) use self::plain::for_local_server;
use crate::registry::schema;

/// What a provider takes that not all do.
#[derive(Clone, Copy)]
pub(crate) struct Tolerance {
    pub recursion: bool,
    /// Any name for a parameter.
    pub odd_names: bool,
    /// Any regular expression.
    pub unusual_patterns: bool,
}

pub(super) fn portable(mut schema: Value, tolerance: Tolerance) -> Value {
    root::rescue_references(&mut schema);
    root::flatten(&mut schema);
    if !tolerance.odd_names {
        root::move_odd_names(&mut schema);
    }
    schema::edit_each(&mut schema, &mut keywords::modernise);
    if !tolerance.unusual_patterns {
        schema::edit_each(&mut schema, &mut patterns::describe_unusual);
    }
    references::cut(&mut schema, tolerance.recursion);
    schema::drop_unreferenced_definitions(&mut schema);
    schema
}

fn add_note(keywords: &mut Map<String, Value>, note: &str) {
    let earlier = keywords.get("description").and_then(Value::as_str).unwrap_or_default();
    keywords.insert("description".into(), format!("{earlier} {note}").trim_start().into());
}
