//! Parsing a model's arguments so that nothing it wrote is dropped or changed.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::source::{entries, members};
use super::tokens;
use crate::{limits, text};

/// Why text was not parsed.
pub(crate) enum Unparsed {
    /// It is not JSON.
    Syntax(serde_json::Error),
    /// It is past a limit, or its value would differ from what it says. The text tells the model which.
    Refused(String),
}

/// Parses the JSON text of a call's arguments. Text past the limits is refused before any of it is built.
pub(crate) fn parse_arguments(json: &str) -> Result<Value, Unparsed> {
    super::ensure_text_bounded("the call", json, limits::ARGUMENT_BYTES)
        .map_err(|error| Unparsed::Refused(error.to_string()))?;
    let value = serde_json::from_str(json).map_err(Unparsed::Syntax)?;
    let mut keys = 0;
    for token in tokens(json) {
        keys += usize::from(token == ":");
        if is_rounded_integer(token) {
            let number = text::excerpt(token, 100);
            let problem = format!("the number {number} would be rounded; send it as a string");
            return Err(Unparsed::Refused(problem));
        }
    }
    if keys != super::total(&value, |inner| inner.as_object().map_or(0, Map::len))
        && let Some(key) = conflicting_key(json.trim())
    {
        let key = text::inline(&text::excerpt(&key, 100));
        return Err(Unparsed::Refused(format!("`{key}` is given twice with different values; give it once")));
    }
    Ok(value)
}

fn is_rounded_integer(token: &str) -> bool {
    let digits = token.strip_prefix('-').unwrap_or(token);
    digits.len() > 18
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && token.parse::<i64>().is_err()
        && token.parse::<u64>().is_err()
        && !token.parse::<f64>().is_ok_and(|float| float.to_string() == token)
}

/// A key that some object in `json` has twice, with different values.
fn conflicting_key(json: &str) -> Option<String> {
    if let Some(items) = json.strip_prefix('[') {
        return members(items).find_map(conflicting_key);
    }
    let written = |json| tokens(json).filter(|token| !token.trim_ascii().is_empty());
    let mut seen = HashMap::new();
    entries(json).find_map(|(key, value)| match seen.insert(key.clone(), value) {
        Some(earlier) => written(earlier).ne(written(value)).then_some(key),
        None => conflicting_key(value),
    })
}
