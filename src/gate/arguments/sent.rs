//! Reading arguments in whatever form they arrive, before the tool is known.

use std::borrow::Cow;

use serde_json::{Map, Value};

use crate::json::{self, Unparsed};
use crate::{limits, text};

/// Keys under which models put a tool's name.
pub(super) const NAME_KEYS: [&str; 6] =
    ["name", "tool", "tool_name", "toolName", "function", "function_name"];
/// Keys under which models and frameworks put the arguments.
pub(super) const WRAPPER_KEYS: [&str; 12] = [
    "arguments",
    "args",
    "parameters",
    "params",
    "input",
    "inputs",
    "kwargs",
    "properties",
    "tool_input",
    "tool_args",
    "tool_arguments",
    "",
];
/// How often arguments may have been encoded or wrapped.
pub(super) const MAX_LAYERS: usize = 8;

/// The object of arguments that the model sent.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sent {
    pub object: Map<String, Value>,
    /// It did not arrive in the form that the model was told to use.
    pub was_mended: bool,
    /// What to tell the model if the form could also be read another way, and the tool does more than read.
    pub second_reading: Option<String>,
}

impl Sent {
    /// Reads an object, the JSON text of one, or nothing. Fails with what the model should change.
    pub fn read(sent: &Value) -> Result<Self, String> {
        super::ensure_bounded(sent)?;
        let (mut value, mut was_mended) = (Cow::Borrowed(sent), false);
        for layer in 0..MAX_LAYERS {
            value = match &*value {
                Value::String(json) if json.trim().is_empty() => Cow::Owned(Value::Null),
                Value::String(json) => {
                    let (parsed, was_misspelt) = parse(json)?;
                    was_mended |= was_misspelt || layer > 0;
                    super::ensure_bounded(&parsed)?;
                    Cow::Owned(parsed)
                }
                // PHP writes an empty object as `[]`, and some models a list of one call.
                Value::Array(items) if items.len() <= 1 && items.iter().all(Value::is_object) => {
                    was_mended = true;
                    Cow::Owned(items.first().cloned().unwrap_or_default())
                }
                _ => break,
            };
        }
        match value.into_owned() {
            Value::Null => Ok(Self { object: Map::new(), was_mended, second_reading: None }),
            Value::Object(object) => Ok(Self { object, was_mended, second_reading: None }),
            other => Err(format!("the arguments are {}, but must be an object", json::type_name(&other))),
        }
    }

    /// The tool's name and its arguments, from a call of the proxy tool, which is named `proxy`.
    /// A fault in the inner arguments is kept apart, since it may be reported only for a permitted tool.
    pub fn open_proxy(mut self, proxy: &str) -> Result<(String, Result<Self, String>), String> {
        for _ in 0..MAX_LAYERS {
            let named = NAME_KEYS.into_iter().find_map(|key| Some((key, self.object.get(key)?.as_str()?)));
            match named.map(|(key, name)| (key, name.to_owned())) {
                Some((key, name)) if name != proxy => {
                    self.was_mended |= key != "name";
                    self.object.shift_remove(key);
                    let arguments = self.into_arguments_of(&name);
                    return Ok((name, arguments));
                }
                Some((key, _)) => drop(self.object.shift_remove(key)),
                None => {}
            }
            // Only a wrapper is left if the envelope itself was wrapped.
            let is_wrapper = |key: &str| WRAPPER_KEYS.contains(&key) || key == "function" || key == proxy;
            let inner =
                self.object.iter().next().filter(|(key, _)| self.object.len() == 1 && is_wrapper(key));
            let Some((_, inner)) = inner else { break };
            self = Self { was_mended: true, ..Self::read(inner)? };
        }
        Err(r#"`name` must be the name of a tool, as in {"name": "server__tool", "arguments": {…}}"#.into())
    }

    /// Arguments that stand beside `arguments` are moved into it.
    fn into_arguments_of(mut self, name: &str) -> Result<Self, String> {
        let is_empty = |inner: &Value| inner.is_null() || inner.as_object().is_some_and(Map::is_empty);
        let inner = self.object.shift_remove("arguments");
        // Some servers turn a nested object into null, and the call would then run without its filter.
        if inner == Some(Value::Null) && self.object.is_empty() {
            self.second_reading =
                Some("`arguments` is null; send an object, or its JSON text, and `{}` for none".into());
        }
        let Some(inner) = inner.filter(|inner| !is_empty(inner)) else {
            // Whether such a key wraps the arguments or is one of them depends on the tool, so the envelope stays whole.
            let wraps =
                |(key, value): (&String, &Value)| WRAPPER_KEYS.contains(&key.as_str()) && holds_object(value);
            if self.object.iter().any(wraps) && self.object.keys().filter(|key| *key != "type").count() == 1 {
                self.object.insert("name".into(), name.into());
            }
            return Ok(self);
        };
        let mut inner = Self::read(&inner)?;
        inner.was_mended |= self.was_mended;
        // A key such as `id`, `type` or `description` may be about the call, and no argument of it.
        let beside = self.object.keys().find(|key| !inner.object.contains_key(*key));
        inner.second_reading = beside.map(|key| {
            format!(
                "{} stands beside `arguments`; put it inside if it is one, or else leave it out",
                quoted(key)
            )
        });
        merge(&mut inner.object, self.object)?;
        Ok(inner)
    }
}

/// Whether `value` is an object or the text of one.
pub(super) fn holds_object(value: &Value) -> bool {
    value.is_object()
        || value.as_str().is_some_and(|json| json.trim_start().starts_with('{') && parse(json).is_ok())
}

/// Adds `others` to `object`, unless the two disagree.
pub(super) fn merge(object: &mut Map<String, Value>, others: Map<String, Value>) -> Result<(), String> {
    let differs = |(key, value): &(&String, &Value)| object.get(*key).is_some_and(|own| own != *value);
    if let Some(key) = others.iter().find(differs).map(|(key, _)| key) {
        return Err(format!("{} is given twice; give it once, directly among the arguments", quoted(key)));
    }
    object.extend(others);
    Ok(())
}

pub(super) fn quoted(key: &str) -> String {
    format!("`{}`", text::inline(&text::excerpt(key, limits::NAME_BYTES / 4)))
}

/// The value of `json`, and whether its spelling had to be mended.
pub(super) fn parse(json: &str) -> Result<(Value, bool), String> {
    let cause = match json::parse_arguments(json) {
        Ok(value) => return Ok((value, false)),
        Err(Unparsed::Refused(cause)) => return Err(cause),
        Err(Unparsed::Syntax(cause)) => cause,
    };
    match super::spelling::mend(json).map(|mended| json::parse_arguments(&mended)) {
        Some(Ok(value)) => Ok((value, true)),
        Some(Err(Unparsed::Refused(cause))) => Err(cause),
        _ => Err(format!("the arguments are not valid JSON: {}", text::inline(&cause.to_string()))),
    }
}
