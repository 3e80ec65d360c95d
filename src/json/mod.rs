//! JSON plumbing: parsing, sizes, and the order of keys.

mod exact;
mod size;
mod source;
mod tokens;

use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};

pub(crate) use self::exact::{Unparsed, parse_arguments};
#[cfg(feature = "script")]
pub(crate) use self::size::ensure_writable;
pub(crate) use self::size::{ensure_bounded, ensure_text_bounded, size, total, weight};
pub(crate) use self::source::{Source, entries, members};
pub(crate) use self::tokens::{mend_serialised, tokens};
use crate::error::{Error, ErrorKind, Result};

/// Parses a file's text, with or without the byte-order mark that Windows editors add.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
}

/// Parses a saved format, first refusing a `version` above `newest`.
pub(crate) fn parse_versioned<T: DeserializeOwned>(what: &str, text: &str, newest: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let damaged = |cause| unparsable(what, cause);
    let Header { version } = parse(text).map_err(damaged)?;
    ensure_version(what, version, newest)?;
    parse(text).map_err(damaged)
}

pub(crate) fn damaged(what: &str, cause: impl Display) -> Error {
    Error::new(ErrorKind::Format, format!("{what} is damaged: {cause}"))
}

/// As [`damaged`], and keeps the parser's error as the source.
pub(crate) fn unparsable(what: &str, cause: serde_json::Error) -> Error {
    damaged(what, &cause).with_source(cause)
}

pub(crate) fn ensure_version(what: &str, version: u32, newest: u32) -> Result<()> {
    let problem = match version {
        0 => "formats start at 1".to_owned(),
        _ if version > newest => format!("this release reads up to {newest}, so upgrade tool-attention"),
        _ => return Ok(()),
    };
    Err(Error::new(ErrorKind::Format, format!("{what} has format version {version}; {problem}")))
}

pub(crate) fn sorted(mut value: Value) -> Value {
    value.sort_all_objects();
    value
}

/// Sorts every object's keys, except the names under a schema's `properties`. Their order matters, since a server
/// that decodes by grammar makes the model write arguments in that order.
pub(crate) fn sorted_except_properties(mut value: Value) -> Value {
    fn sort(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(sort),
            Value::Object(map) => {
                map.sort_keys();
                for (key, value) in map {
                    match value {
                        Value::Object(named) if key == "properties" => named.values_mut().for_each(sort),
                        other => sort(other),
                    }
                }
            }
            _ => {}
        }
    }
    sort(&mut value);
    value
}

/// Sets a field of an object. Indexing would panic on any other value.
pub(crate) fn set(object: &mut Value, key: &str, value: impl Into<Value>) {
    if let Value::Object(map) = object {
        map.insert(key.to_owned(), value.into());
    }
}

/// The field `key`, which is null if it is new. A `target` that is no object becomes one.
pub(crate) fn slot<'a>(target: &'a mut Value, key: &str) -> &'a mut Value {
    if !target.is_object() {
        *target = Value::Object(Map::new());
    }
    &mut target[key]
}

/// Removes a field and keeps the order of the others, which `Map::remove` does not.
pub(crate) fn unset(object: &mut Value, key: &str) {
    if let Value::Object(map) = object {
        map.shift_remove(key);
    }
}

/// A key as a step of a JSON pointer, without its slash.
pub(crate) fn pointer_step(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

pub(crate) fn sorted_entries(map: &Map<String, Value>) -> Vec<(&String, &Value)> {
    let mut entries: Vec<_> = map.iter().collect();
    entries.sort_unstable_by_key(|(key, _)| *key);
    entries
}

/// Compact JSON with every object's keys in order.
pub(crate) fn canonical(value: &Value) -> String {
    struct Sorted<'a>(&'a Value);
    impl Serialize for Sorted<'_> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            match self.0 {
                Value::Object(map) if map.keys().is_sorted() => {
                    serializer.collect_map(map.iter().map(|(k, v)| (k, Sorted(v))))
                }
                Value::Object(map) => {
                    serializer.collect_map(sorted_entries(map).into_iter().map(|(k, v)| (k, Sorted(v))))
                }
                Value::Array(items) => serializer.collect_seq(items.iter().map(Sorted)),
                scalar => scalar.serialize(serializer),
            }
        }
    }
    serde_json::to_string(&Sorted(value)).expect("a JSON value can be written")
}

/// Lenient field access: a missing or mistyped field reads as empty, as `value[key]` reads it as null.
pub(crate) trait Fields {
    fn text(&self, key: &str) -> Option<&str>;
    fn list(&self, key: &str) -> &[Value];
    fn list_mut(&mut self, key: &str) -> Option<&mut Vec<Value>>;
    /// The field, unless it is absent or null.
    fn field(&self, key: &str) -> Option<&Value>;
}

impl Fields for Value {
    fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    fn list(&self, key: &str) -> &[Value] {
        self[key].as_array().map_or(&[], Vec::as_slice)
    }

    fn list_mut(&mut self, key: &str) -> Option<&mut Vec<Value>> {
        self.get_mut(key)?.as_array_mut()
    }

    fn field(&self, key: &str) -> Option<&Value> {
        self.get(key).filter(|value| !value.is_null())
    }
}

/// The JSON type of `value`, with its article, for messages.
pub(crate) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "an array",
        Value::Object(_) => "an object",
    }
}

/// Saves a value as its JSON text, so that no store can round its numbers or reorder its keys.
pub(crate) mod as_text {
    use serde::{Deserialize, Deserializer, Serializer, de};
    use serde_json::Value;

    pub fn serialize<S: Serializer>(value: &Value, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(value)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
        serde_json::from_str(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
