//! A tool's whole definition as one line of text.

use serde_json::Value;

use super::notation::{Key, Parameters, quoted};
use super::tree::{Kind, Tree, referenced_name};
use crate::registry::{Tool, schema};
use crate::text;

/// The definition in the notation of signatures, or `None` if that cannot express the schema.
pub(super) fn compact(tool: &Tool) -> Option<String> {
    let schema = tool.input_schema();
    // Any other reference points into the JSON's own structure, which the notation does not keep.
    let names_a_definition = |reference: &Value| {
        reference.as_str().is_some_and(|to| referenced_name(to).and(schema::resolve(&schema, to)).is_some())
    };
    let mut references = schema::reachable(&schema).into_iter().filter_map(|inner| inner.get("$ref"));
    if !references.all(names_a_definition) {
        return None;
    }
    let Tree { root, named } = Tree::of_parameters(schema, tool.id().name())?;
    let Kind::Object(parameters) = &root.kind else { return None };
    let mut line = format!("{}{}", tool.wire_name(), Parameters(parameters, &root));
    for (name, node) in named {
        line += &format!("; @{}:{node}", Key(&name));
    }
    if !tool.about().is_empty() {
        line += &format!(" // {}", quoted(tool.about()));
    }
    Some(line)
}

pub(super) fn json(tool: &Tool) -> String {
    let description = Value::from(tool.about());
    text::inert_json(&format!(
        r#"{{"name":"{}","description":{description},"parameters":{}}}"#,
        tool.wire_name(),
        tool.schema_json()
    ))
}
