//! Python functions and the `TypedDict`s that they use.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::escape::{self, python_string};
use super::types::{Function, TypeNames, distinct, documentation, is_word};
use crate::registry::Tool;
use crate::render::tree::{Field, Node, Object, Type};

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
    if is_word(&name) && name.contains('_') { name } else { format!("_{name}") }
}

fn words(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_")
}

/// A class would mangle a name that starts with two underscores.
fn is_name(key: &str) -> bool {
    is_word(key) && !key.starts_with("__") && !KEYWORDS.contains(&key)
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
            name if is_word(&name) => name + "_",
            name => format!("arg{name}"),
        };
        while !taken.insert(name.clone()) {
            name += &format!("_{index}");
        }
        name
    };
    fields.iter().enumerate().map(name).collect()
}

pub(super) fn stub(tool: &Tool, function: &Function) -> String {
    let Function { input, output, definitions, names } = function;
    let mut types = TypeWriter { names: names.clone(), source: String::new(), by_body: HashMap::new() };
    for (name, definition) in definitions {
        types.define(name, definition);
    }
    let (fields, open, whole) = match &input.kind {
        Type::Object(object) => {
            // Keywords such as `anyOf` may ask for keys that no field has.
            let asks_for_keys = object.fields.is_empty() && !input.keywords.is_empty();
            (object.fields.as_slice(), object.is_open() || asks_for_keys, String::new())
        }
        _ => (&[][..], true, types.written(input, "Arguments")),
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
    let returned = types.written(output, "Result");

    let arguments = format!("{whole} {}", input.note());
    let notes = names.iter().zip(fields).map(|(name, field)| (name.as_str(), field.value.note()));
    let notes = notes.chain([("Arguments", arguments.trim().into()), ("Returns", output.note())]);
    let name = identifier(tool);
    format!(
        "{}@_tool({})\nasync def {name}({}) -> {returned}:\n    {}\n",
        types.source,
        spellings(tool, &name, names.iter().zip(fields)),
        parameters.join(", "),
        escape::docstring(&documentation(tool, notes)),
    )
}

/// The decorator's arguments: the wire name and the keys, where Python has to spell them otherwise.
fn spellings<'a>(
    tool: &Tool,
    name: &str,
    parameters: impl Iterator<Item = (&'a String, &'a Field)>,
) -> String {
    let keys: Vec<_> = parameters
        .filter(|(name, field)| **name != field.key)
        .map(|(name, field)| format!("\"{name}\": {}", python_string(&field.key)))
        .collect();
    let wire_name = (name != tool.wire_name()).then(|| python_string(tool.wire_name()));
    let keys = (!keys.is_empty()).then(|| format!("keys={{{}}}", keys.join(", ")));
    wire_name.into_iter().chain(keys).collect::<Vec<_>>().join(", ")
}

/// Python has no anonymous object types, so each is declared ahead of the function.
struct TypeWriter {
    names: TypeNames,
    source: String,
    /// Generated schemas repeat whole objects, which then share a class.
    by_body: HashMap<TypedDict, String>,
}

#[derive(PartialEq, Eq, Hash)]
enum TypedDict {
    Class(String),
    /// For keys that are not names.
    Dictionary(String),
}

impl TypeWriter {
    fn define(&mut self, name: &str, definition: &Node) {
        if let Type::Object(object) = &definition.kind
            && !object.is_map()
        {
            let body = self.body(object);
            self.declare(name, &body, &definition.note());
        } else {
            let written = self.written(definition, name);
            self.source +=
                &format!("{name}: TypeAlias = {written}{}\n", escape::line_comment(&definition.note()));
        }
    }

    fn declare(&mut self, name: &str, body: &TypedDict, note: &str) {
        let comment = escape::line_comment(note);
        self.source += &match body {
            TypedDict::Class(lines) => format!("class {name}(TypedDict):{comment}\n{lines}"),
            TypedDict::Dictionary(lines) => {
                format!("{name} = TypedDict(\"{name}\", {{{comment}\n{lines}}})\n")
            }
        };
    }

    fn body(&mut self, object: &Object) -> TypedDict {
        let is_class = !object.fields.is_empty() && object.fields.iter().all(|field| is_name(&field.key));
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
        if is_class { TypedDict::Class(lines) } else { TypedDict::Dictionary(lines) }
    }

    fn member(&mut self, kind: &Type, hint: &str) -> String {
        match kind {
            Type::Never => "Never".into(),
            Type::Null => "None".into(),
            Type::Boolean => "bool".into(),
            Type::Integer => "int".into(),
            Type::Number => "float".into(),
            Type::String => "str".into(),
            Type::Array(item) => format!("list[{}]", self.written(item, hint)),
            Type::Object(object) if object.is_map() => {
                let values = object.others.as_ref().map_or("Any".into(), |value| self.written(value, hint));
                format!("dict[str, {values}]")
            }
            Type::Object(object) => {
                let body = self.body(object);
                if let Some(name) = self.by_body.get(&body) {
                    return name.clone();
                }
                let name = self.names.fresh(hint);
                self.declare(&name, &body, "");
                self.by_body.insert(body, name.clone());
                name
            }
            // Quoted, since the definition may come later or be the one in hand.
            Type::Reference(name) => format!("\"{name}\""),
            _ => "Any".into(),
        }
    }

    fn written(&mut self, node: &Node, hint: &str) -> String {
        let (mut literals, mut others) = (Vec::new(), Vec::new());
        for member in node.members() {
            match &member.kind {
                Type::Literal(value) => literals.push(literal(value)),
                other => others.push(self.member(other, hint)),
            }
        }
        if !literals.is_empty() {
            others.insert(0, format!("Literal[{}]", literals.join(", ")));
        }
        let others = distinct(others);
        // `|` does not take a quoted name, and a long chain of them overflows CPython's compiler.
        let is_plain = others.len() <= 16 && !others.iter().any(|member| member.starts_with('"'));
        if is_plain || others.len() == 1 {
            others.join(" | ")
        } else {
            format!("Union[{}]", others.join(", "))
        }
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
