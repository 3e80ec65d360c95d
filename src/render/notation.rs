//! Writes a tree of types on one line. `docs/signatures.md` has the notation.
//!
//! Whatever a server wrote is either a plain word or JSON, so it can end neither a field nor the line.

use std::fmt::{self, Display, Formatter};

use serde_json::Value;

use super::tree::{Field, Node, Object, Type};
use crate::{json, text};

/// Words that a reader would take for a type or for the notation's own, so a string that equals one is quoted.
#[rustfmt::skip]
const RESERVED: [&str; 20] = [
    "any", "never", "null", "bool", "int", "num", "str", "obj", "true", "false", "only", "anyOf", "oneOf", "allOf",
    "string", "number", "integer", "boolean", "object", "array",
];

/// A tool's name, its parameters in parentheses, and what `root`, their schema, says of them as a whole.
pub(super) fn line(wire_name: &str, root: &Node) -> String {
    match &root.kind {
        Type::Object(parameters) => format!("{wire_name}{}{}", fields(parameters, '(', ')'), notes(root)),
        _ => format!("{wire_name}(…)"),
    }
}

/// The name of a field, a keyword or a type.
pub(super) fn key(name: &str) -> String {
    if is_word(name) { name.to_owned() } else { quoted(name) }
}

pub(super) fn quoted(text: &str) -> String {
    inert(&text.into())
}

/// JSON that can neither open nor close a frame. It is also a TypeScript literal.
pub(super) fn inert(value: &Value) -> String {
    text::inert_json(&json::canonical(value))
}

fn is_word(word: &str) -> bool {
    let is_plain = |c: char| (c.is_alphanumeric() && !text::is_invisible(c)) || "_-.$".contains(c);
    !word.is_empty() && word.chars().all(is_plain)
}

/// A value, with no quotes around a string that is a plain word.
pub(super) fn value(value: &Value) -> String {
    match value.as_str() {
        Some(word) if is_word(word) && word.starts_with(char::is_alphabetic) && !RESERVED.contains(&word) => {
            word.to_owned()
        }
        _ => inert(value),
    }
}

fn joined(items: impl Iterator<Item = String>, separator: &str) -> String {
    items.collect::<Vec<_>>().join(separator)
}

/// What follows a type: its default, other keywords, hint and description.
fn notes(node: &Node) -> String {
    let default = node.default.as_ref().map(|default| format!("={}", value(default)));
    let omitted = node.omits_default.then(|| "=…".to_owned());
    let keywords = node.keywords.iter().map(|(name, data)| format!("{}={}", key(name), value(data)));
    let keywords = (!node.keywords.is_empty()).then(|| format!(" ({})", joined(keywords, ", ")));
    let hint = node.hint.as_ref().map(|hint| format!(" ({hint})"));
    let description = node.description.as_ref().map(|description| format!(" {}", quoted(description)));
    [default, omitted, keywords, hint, description].into_iter().flatten().collect()
}

impl Display for Node {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.kind, notes(self))
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("any"),
            Self::Never => f.write_str("never"),
            Self::Null => f.write_str("null"),
            Self::Boolean => f.write_str("bool"),
            Self::Integer => f.write_str("int"),
            Self::Number => f.write_str("num"),
            Self::String => f.write_str("str"),
            // Alone, a plain word would read as the name of a type.
            Self::Literal(literal) => f.write_str(&inert(literal)),
            Self::Array(items) => write!(f, "[{items}]"),
            Self::Object(object) if object == &Object::default() => f.write_str("obj"),
            Self::Object(object) => f.write_str(&fields(object, '{', '}')),
            Self::Union(members) => f.write_str(&joined(members.iter().map(alternative), "|")),
            Self::Combined(keyword, members) => {
                write!(f, "{keyword}({})", joined(members.iter().map(Node::to_string), ", "))
            }
            Self::Reference(name) => write!(f, "@{}", key(name)),
            Self::Omitted => f.write_str("…"),
            Self::OmittedObject => f.write_str("{…}"),
        }
    }
}

fn alternative(member: &Node) -> String {
    match &member.kind {
        _ if !member.is_bare() => format!("({member})"),
        Type::Literal(literal) => value(literal),
        kind => kind.to_string(),
    }
}

fn fields(object: &Object, open: char, close: char) -> String {
    let is_closed = object.others.as_deref() == Some(&Type::Never.into());
    let others = object.others.as_deref().filter(|_| !is_closed);
    let others =
        others.map(|others| if *others == Node::default() { "*".into() } else { format!("*:{others}") });
    let listed = object.fields.iter().map(Field::to_string);
    let all = joined(listed.chain(others).chain(object.omits_fields.then(|| "…".into())), ", ");
    format!("{open}{all}{close}{}", if is_closed { " only" } else { "" })
}

impl Display for Field {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", key(&self.key), if self.required { "" } else { "?" })?;
        if self.value.kind == Type::String {
            f.write_str(&notes(&self.value))
        } else {
            write!(f, ":{}", self.value)
        }
    }
}
