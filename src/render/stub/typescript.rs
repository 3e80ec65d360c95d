//! TypeScript declarations.

use super::escape;
use super::types::{Function, distinct, documentation, is_word};
use crate::registry::Tool;
use crate::render::notation::{inert, quoted};
use crate::render::tree::{Node, Object, Type};

/// No wire name holds a `$`, so this maps back without a table.
pub(crate) fn identifier(wire_name: &str) -> String {
    wire_name.replace('-', "$")
}

pub(super) fn stub(tool: &Tool, function: &Function) -> String {
    let Function { input, output, definitions, .. } = function;
    let name = identifier(tool.wire_name());
    let wire_name = if name == tool.wire_name() { "" } else { tool.wire_name() };
    let notes = [("Arguments", input.note()), ("Returns", output.note()), ("Tool name", wire_name.into())];
    let parameter = match &input.kind {
        Type::Object(object)
            if object.fields.is_empty() && !object.is_open() && input.keywords.is_empty() =>
        {
            String::new()
        }
        Type::Object(object) if object.fields.iter().all(|field| !field.required) => {
            format!("args?: {}", written(input))
        }
        _ => format!("args: {}", written(input)),
    };
    let mut stub = comment(&documentation(tool, notes), "\n");
    stub += &format!("declare function {name}({parameter}): Promise<{}>;\n", written(output));
    for (name, definition) in definitions {
        stub += &format!("{}type {name} = {};\n", comment(&definition.note(), "\n"), written(definition));
    }
    stub
}

fn comment(note: &str, then: &str) -> String {
    if note.is_empty() { String::new() } else { escape::block_comment(note) + then }
}

fn written(node: &Node) -> String {
    let member = |member: &Node| match &member.kind {
        Type::Never => "never".into(),
        Type::Null => "null".into(),
        Type::Boolean => "boolean".into(),
        Type::Integer => "integer".into(),
        Type::Number => "number".into(),
        Type::String => "string".into(),
        Type::Literal(value) => inert(value),
        Type::Array(item) if item.members().len() > 1 => format!("({})[]", written(item)),
        Type::Array(item) => format!("{}[]", written(item)),
        // Unlike `Record`, an index signature may refer to the alias that it is in.
        Type::Object(object) if object.is_map() => {
            format!("{{[key: string]: {}}}", object.others.as_deref().map_or("any".into(), written))
        }
        Type::Object(object) => object_type(object),
        Type::Reference(name) => name.clone(),
        _ => "any".into(),
    };
    distinct(node.members().into_iter().map(member).collect()).join(" | ")
}

fn object_type(object: &Object) -> String {
    let mut members = Vec::new();
    let mut has_notes = false;
    for field in &object.fields {
        let note = field.value.note();
        has_notes |= !note.is_empty();
        let key = if is_word(&field.key) { field.key.clone() } else { quoted(&field.key) };
        let mark = if field.required { "" } else { "?" };
        members.push(format!("{}{key}{mark}: {}", comment(&note, " "), written(&field.value)));
    }
    members.extend(object.is_open().then(|| "[key: string]: any".to_owned()));
    if has_notes { format!("{{\n{}\n}}", members.join(",\n")) } else { format!("{{{}}}", members.join(", ")) }
}
