//! Python functions and the `TypedDict`s that they use.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::escape::{self, python_string};
use super::types::{Function, TypeNames, documentation, is_identifier};
use crate::registry::Tool;
use crate::render::tree::{Field, Node, Object, Type};
use crate::text;

const KEYWORDS: [&str; 35] = [
    "False", "None", "True", "and", "as", "assert", "async", "await", "break", "class", "continue", "def",
    "del", "elif", "else", "except", "finally", "for", "from", "global", "if", "import", "in", "is",
    "lambda", "nonlocal", "not", "or", "pass", "raise", "return", "try", "while", "with", "yield",
];

/// Like a hashed wire name, a hashed identifier never holds `__`, so no plain name can equal it.
pub(super) fn identifier(tool: &Tool) -> String {
    let wire_name = tool.wire_name();
    if !wire_name.contains('-') {
        return wire_name.to_owned();
    }
    let digest = tool.id().short_hash();
    let readable = wire_name.strip_suffix(&digest).unwrap_or(wire_name);
    let name = words(&format!("{readable}_{digest}"));
    if is_identifier(&name) && name.contains('_') { name } else { format!("_{name}") }
}

fn words(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_")
}

/// A class would mangle a name that starts with two underscores.
fn is_name(key: &str) -> bool {
    is_identifier(key) && !key.starts_with("__") && !KEYWORDS.contains(&key)
}

/// A distinct name for each field's parameter. A key that is a name already keeps it.
fn parameter_names(fields: &[Field]) -> Vec<String> {
    let mut taken: HashSet<_> = fields.iter().map(|field| field.key.clone()).collect();
    let name = |(index, field): (usize, &Field)| {
        if is_name(&field.key) {
            return field.key.clone();
        }
        let mut name = match words(&field.key) {
            name if is_name(&name) => name,
            name if is_identifier(&name) => name + "_",
            name => format!("arg{name}"),
        };
        while !taken.insert(name.clone()) {
            name += &format!("_{index}");
        }
        name
    };
    fields.iter().enumerate().map(name).collect()
}

pub(super) fn stub(tool: &Tool) -> String {
    let Function { input, output, definitions, names } = Function::of(tool);
    let mut types = TypeWriter { names, source: String::new(), by_body: HashMap::new() };
    for (name, definition) in &definitions {
        types.define(name, definition);
    }
    let (fields, open, whole) = match &input.kind {
        Type::Object(object) => {
            // Keywords such as `anyOf` may ask for keys that no field has.
            let asks_for_keys = object.fields.is_empty() && !input.keywords.is_empty();
            (object.fields.as_slice(), object.is_open() || asks_for_keys, String::new())
        }
        _ => (&[][..], true, types.written(&input, "Arguments")),
    };
    let names = parameter_names(fields);
    let mut parameters = Vec::from_iter((!fields.is_empty()).then(|| "*".to_owned()));
    for (name, field) in names.iter().zip(fields) {
        let default = if field.required { "" } else { " = ..." };
        parameters.push(format!("{name}: {}{default}", types.written(&field.value, &field.key)));
    }
    if open {
        let longest = names.iter().filter(|name| name.starts_with("more")).map(String::len).max();
        let padding = longest.map_or(0, |length| length + 1 - "more".len());
        parameters.push(format!("**more{}: Any", "_".repeat(padding)));
    }
    let returned = types.written(&output, "Result");

    let arguments = format!("{whole} {}", input.note());
    let notes = names.iter().zip(fields).map(|(name, field)| (name.as_str(), field.value.note()));
    let notes = notes.chain([("Arguments", arguments.trim().into()), ("Returns", output.note())]);
    let name = identifier(tool);
    format!(
        "{}@_tool({})\nasync def {name}({}) -> {returned}:\n    {}\n",
        types.source,
        spellings(tool, &name, &names, fields),
        parameters.join(", "),
        escape::docstring(&documentation(tool, notes)),
    )
}

/// The decorator's arguments: the wire name and the keys, where Python has to spell them otherwise.
fn spellings(tool: &Tool, name: &str, parameters: &[String], fields: &[Field]) -> String {
    let respelt = parameters.iter().zip(fields).filter(|(name, field)| **name != field.key);
    let keys: Vec<_> =
        respelt.map(|(name, field)| format!("\"{name}\": {}", python_string(&field.key))).collect();
    let wire_name = (name != tool.wire_name()).then(|| python_string(tool.wire_name()));
    let keys = (!keys.is_empty()).then(|| format!("keys={{{}}}", keys.join(", ")));
    wire_name.into_iter().chain(keys).collect::<Vec<_>>().join(", ")
}

/// Python has no anonymous object types, so each is declared ahead of the function.
struct TypeWriter {
    names: TypeNames,
    source: String,
    /// Generated schemas repeat whole objects, which then share a class.
    by_body: HashMap<String, String>,
}

impl TypeWriter {
    fn define(&mut self, name: &str, definition: &Node) {
        let comment = escape::line_comment(&definition.note());
        let declaration = match &definition.kind {
            Type::Object(object) if !object.is_map() => {
                typed_dict(name, object, &self.body(object), &comment)
            }
            _ => format!("{name}: TypeAlias = {}{comment}\n", self.written(definition, name)),
        };
        self.source += &declaration;
    }

    /// The lines inside the object's `TypedDict`.
    fn body(&mut self, object: &Object) -> String {
        let is_class = fits_a_class(object);
        let mut lines = String::new();
        for Field { key, required, value } in &object.fields {
            let written = self.written(value, key);
            let written = if *required { written } else { format!("NotRequired[{written}]") };
            let entry = if is_class {
                format!("{key}: {written}")
            } else {
                format!("{}: {written},", python_string(key))
            };
            lines += &format!("    {entry}{}\n", escape::line_comment(&value.note()));
        }
        if object.is_open() {
            lines += "    # and other keys\n";
        }
        lines
    }

    fn member(&mut self, kind: &Type, key: &str) -> String {
        match kind {
            Type::Never => "Never".into(),
            Type::Null => "None".into(),
            Type::Boolean => "bool".into(),
            Type::Integer => "int".into(),
            Type::Number => "float".into(),
            Type::String => "str".into(),
            Type::Array(item) => format!("list[{}]", self.written(item, key)),
            Type::Object(object) if object.is_map() => {
                let values = object.others.as_ref().map_or("Any".into(), |value| self.written(value, key));
                format!("dict[str, {values}]")
            }
            Type::Object(object) => {
                let body = self.body(object);
                let declare = |body: &String| {
                    let name = self.names.fresh(key);
                    self.source += &typed_dict(&name, object, body, "");
                    name
                };
                self.by_body.entry(body).or_insert_with_key(declare).clone()
            }
            // Quoted, since the definition may come later or be the one in hand.
            Type::Reference(name) => format!("\"{name}\""),
            _ => "Any".into(),
        }
    }

    fn written(&mut self, node: &Node, key: &str) -> String {
        let (mut literals, mut others) = (Vec::new(), Vec::new());
        for member in node.members() {
            match &member.kind {
                Type::Literal(value) => literals.push(literal(value)),
                other => others.push(self.member(other, key)),
            }
        }
        if !literals.is_empty() {
            others.insert(0, format!("Literal[{}]", literals.join(", ")));
        }
        let others = text::distinct(others.into_iter());
        // `|` does not take a quoted name, and a long chain of them overflows CPython's compiler.
        let is_plain = others.len() <= 16 && !others.iter().any(|member| member.starts_with('"'));
        if is_plain || others.len() == 1 {
            others.join(" | ")
        } else {
            format!("Union[{}]", others.join(", "))
        }
    }
}

fn fits_a_class(object: &Object) -> bool {
    !object.fields.is_empty() && object.fields.iter().all(|field| is_name(&field.key))
}

/// A class, or a call of `TypedDict` where the keys are not names.
fn typed_dict(name: &str, object: &Object, body: &str, comment: &str) -> String {
    if fits_a_class(object) {
        format!("class {name}(TypedDict):{comment}\n{body}")
    } else {
        format!("{name} = TypedDict(\"{name}\", {{{comment}\n{body}}})\n")
    }
}

fn literal(value: &Value) -> String {
    match value {
        Value::String(text) => python_string(text),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        number => number.to_string(),
    }
}
