//! TypeScript declarations.

use super::escape;
use super::signature::{Object, Signature, Type, distinct, documentation, is_word};
use crate::registry::Tool;

/// No wire name holds a `$`, so this maps back without a table.
pub(crate) fn identifier(wire_name: &str) -> String {
    wire_name.replace('-', "$")
}

pub(super) fn stub(tool: &Tool, signature: &Signature) -> String {
    let Signature { input, output, definitions, .. } = signature;
    let name = identifier(tool.wire_name());
    let wire_name = if name == tool.wire_name() { "" } else { tool.wire_name() };
    let notes = [("Arguments", &*input.note), ("Returns", &output.note), ("Tool name", wire_name)];
    let parameter = match &input.of {
        Type::Object(Object { fields, open: false }) if fields.is_empty() => String::new(),
        Type::Object(object) if object.fields.iter().all(|field| !field.required) => {
            format!("args?: {}", written(&input.of))
        }
        other => format!("args: {}", written(other)),
    };
    let mut stub = comment(&documentation(tool, notes), "\n");
    stub += &format!("declare function {name}({parameter}): Promise<{}>;\n", written(&output.of));
    for (name, definition) in definitions {
        stub += &format!("{}type {name} = {};\n", comment(&definition.note, "\n"), written(&definition.of));
    }
    stub
}

fn comment(note: &str, then: &str) -> String {
    if note.is_empty() { String::new() } else { escape::block_comment(note) + then }
}

fn written(of: &Type) -> String {
    match of {
        Type::Any => "any".into(),
        Type::Null => "null".into(),
        Type::Boolean => "boolean".into(),
        Type::Integer => "integer".into(),
        Type::Number => "number".into(),
        Type::String => "string".into(),
        Type::Literal(value) => escape::json(value),
        Type::Array(item) if matches!(**item, Type::Union(_)) => format!("({})[]", written(item)),
        Type::Array(item) => format!("{}[]", written(item)),
        // Unlike `Record`, an index signature may refer to the alias that it is in.
        Type::Map(value) => format!("{{[key: string]: {}}}", written(value)),
        Type::Object(object) => object_type(object),
        Type::Union(members) if members.is_empty() => "never".into(),
        Type::Union(members) => distinct(members.iter().map(written).collect()).join(" | "),
        Type::Named(name) => name.clone(),
    }
}

fn object_type(object: &Object) -> String {
    let mut members = Vec::new();
    for field in &object.fields {
        let key =
            if is_word(&field.key) { field.key.clone() } else { escape::json(&field.key.as_str().into()) };
        let mark = if field.required { "" } else { "?" };
        members.push(format!("{}{key}{mark}: {}", comment(&field.value.note, " "), written(&field.value.of)));
    }
    members.extend(object.open.then(|| "[key: string]: any".to_owned()));
    if object.fields.iter().all(|field| field.value.note.is_empty()) {
        format!("{{{}}}", members.join(", "))
    } else {
        format!("{{\n{}\n}}", members.join(",\n"))
    }
}
