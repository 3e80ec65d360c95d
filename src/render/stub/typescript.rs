//! TypeScript declarations.

use super::escape::block_comment;
use super::types::{Function, documentation, is_identifier};
use crate::registry::Tool;
use crate::render::notation::{inert, quoted};
use crate::render::tree::{Node, Object, Type};
use crate::text;

/// No wire name holds a `$`, so this maps back without a table.
pub(crate) fn identifier(wire_name: &str) -> String {
    wire_name.replace('-', "$")
}

pub(super) fn stub(tool: &Tool) -> String {
    let Function { input, output, definitions, .. } = &Function::of(tool);
    let name = identifier(tool.wire_name());
    let wire_name = if name == tool.wire_name() { "" } else { tool.wire_name() };
    let notes = [("Arguments", input.note()), ("Returns", output.note()), ("Tool name", wire_name.into())];
    let takes_nothing = |object: &Object| object.fields.is_empty() && !object.is_open();
    let parameter = match &input.kind {
        Type::Object(object) if takes_nothing(object) && input.keywords.is_empty() => String::new(),
        Type::Object(object) if object.fields.iter().all(|field| !field.required) => {
            format!("args?: {}", written(input))
        }
        _ => format!("args: {}", written(input)),
    };
    let mut stub = block_comment(&documentation(tool, notes), "\n");
    stub += &format!("declare function {name}({parameter}): Promise<{}>;\n", written(output));
    for (name, definition) in definitions {
        stub += &block_comment(&definition.note(), "\n");
        stub += &format!("type {name} = {};\n", written(definition));
    }
    stub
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
    text::distinct(node.members().into_iter().map(member)).join(" | ")
}

fn object_type(object: &Object) -> String {
    let mut members = Vec::new();
    let mut has_notes = false;
    for field in &object.fields {
        let note = field.value.note();
        has_notes |= !note.is_empty();
        let key = if is_identifier(&field.key) { field.key.clone() } else { quoted(&field.key) };
        let mark = if field.required { "" } else { "?" };
        members.push(format!("{}{key}{mark}: {}", block_comment(&note, " "), written(&field.value)));
    }
    members.extend(object.is_open().then(|| "[key: string]: any".to_owned()));
    if has_notes { format!("{{\n{}\n}}", members.join(",\n")) } else { format!("{{{}}}", members.join(", ")) }
}
