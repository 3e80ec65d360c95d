//! Writes a tree of types on one line. `docs/signatures.md` has the notation.
//!
//! Whatever a server wrote is either a plain word or JSON, so it can end neither a field nor the line.

use std::fmt::{self, Display, Formatter};

use serde_json::Value;

use super::tree::{Field, Kind, Node, Object};
use crate::{json, text};

/// Words that a reader would take for a type or for the notation's own, so a string that equals one is quoted.
#[rustfmt::skip]
const RESERVED: [&str; 20] = [
    "any", "never", "null", "bool", "int", "num", "str", "obj", "true", "false", "only", "anyOf", "oneOf", "allOf",
    "string", "number", "integer", "boolean", "object", "array",
];

/// A tool's parameters in parentheses, and what the schema says of them as a whole.
pub(super) struct Parameters<'a>(pub &'a Object, pub &'a Node);

/// The name of a field, a keyword or a type.
pub(super) struct Key<'a>(pub &'a str);

pub(super) fn quoted(text: &str) -> String {
    inert(&text.into())
}

fn inert(value: &Value) -> String {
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

fn joined<T: Display>(f: &mut Formatter<'_>, items: impl Iterator<Item = T>, separator: &str) -> fmt::Result {
    items.enumerate().try_for_each(|(at, item)| write!(f, "{}{item}", if at == 0 { "" } else { separator }))
}

impl Display for Key<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if is_word(self.0) { f.write_str(self.0) } else { f.write_str(&quoted(self.0)) }
    }
}

impl Display for Parameters<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.write(f, '(', ')')?;
        self.1.write_notes(f)
    }
}

impl Display for Node {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.kind.fmt(f)?;
        self.write_notes(f)
    }
}

impl Node {
    fn write_notes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(default) = &self.default {
            write!(f, "={}", value(default))?;
        }
        if self.omits_default {
            f.write_str("=…")?;
        }
        if !self.keywords.is_empty() {
            f.write_str(" (")?;
            joined(f, self.keywords.iter().map(|(key, data)| format!("{}={}", Key(key), value(data))), ", ")?;
            f.write_str(")")?;
        }
        if let Some(hint) = &self.hint {
            write!(f, " ({hint})")?;
        }
        self.description.iter().try_for_each(|description| write!(f, " {}", quoted(description)))
    }
}

impl Display for Kind {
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
            Self::Object(object) => object.write(f, '{', '}'),
            Self::Union(members) => joined(f, members.iter().map(alternative), "|"),
            Self::Combined(keyword, members) => {
                write!(f, "{keyword}(")?;
                joined(f, members.iter(), ", ")?;
                f.write_str(")")
            }
            Self::Reference(name) => write!(f, "@{}", Key(name)),
            Self::Omitted => f.write_str("…"),
            Self::OmittedObject => f.write_str("{…}"),
        }
    }
}

fn alternative(member: &Node) -> String {
    match &member.kind {
        _ if !member.is_bare() => format!("({member})"),
        Kind::Literal(literal) => value(literal),
        kind => kind.to_string(),
    }
}

impl Object {
    fn write(&self, f: &mut Formatter<'_>, open: char, close: char) -> fmt::Result {
        let is_closed = self.others.as_deref() == Some(&Kind::Never.into());
        let others = self.others.as_deref().filter(|_| !is_closed);
        let others =
            others.map(|others| if *others == Node::default() { "*".into() } else { format!("*:{others}") });
        let fields = self.fields.iter().map(Field::to_string);
        write!(f, "{open}")?;
        joined(f, fields.chain(others).chain(self.omits_fields.then(|| "…".into())), ", ")?;
        write!(f, "{close}{}", if is_closed { " only" } else { "" })
    }
}

impl Display for Field {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", Key(&self.key), if self.required { "" } else { "?" })?;
        if self.value.kind != Kind::String {
            write!(f, ":{}", self.value.kind)?;
        }
        self.value.write_notes(f)
    }
}
