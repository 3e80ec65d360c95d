//! The size of JSON, and refusing what is too deep to recurse into or too large to build, without doing either.

use std::io;

use serde::Serialize;
use serde_json::Value;

use super::tokens;
use crate::error::Result;
use crate::limits;

// What a container counts towards `limits::JSON_VALUES`, by the memory that serde_json takes for its first member.
const OBJECT_WEIGHT: usize = 20;
const ARRAY_WEIGHT: usize = 4;

fn ensure_size(what: &str, depth: usize, bytes: usize, max_bytes: usize) -> Result<()> {
    limits::ensure(what, depth, limits::DEPTH, "or more levels of nesting")?;
    limits::ensure(what, bytes, max_bytes, "or more bytes")
}

fn ensure_weight(what: &str, weight: usize) -> Result<()> {
    let unit = "or more values, with an object as 20 and an array as 4";
    limits::ensure(what, weight, limits::JSON_VALUES, unit)
}

/// Refuses a value that is past the limits.
pub(crate) fn ensure_bounded(what: &str, value: &Value, max_bytes: usize) -> Result<()> {
    ensure_writable(what, value, max_bytes)?;
    ensure_weight(what, weight(value))
}

/// Refuses a value that is too deep or too long to write out as text, however many values it has.
pub(crate) fn ensure_writable(what: &str, value: &Value, max_bytes: usize) -> Result<()> {
    let mut bytes = 0;
    let mut open = vec![(value, 1)];
    while let Some((value, depth)) = open.pop() {
        bytes += match value {
            Value::String(text) => text.len() + 2,
            Value::Array(items) => items.len() + 1,
            Value::Object(map) => map.keys().map(|key| key.len() + 4).sum::<usize>() + 1,
            _ => 1,
        };
        ensure_size(what, depth, bytes, max_bytes)?;
        match value {
            Value::Array(items) => open.extend(items.iter().map(|item| (item, depth + 1))),
            Value::Object(map) => open.extend(map.values().map(|item| (item, depth + 1))),
            _ => {}
        }
    }
    Ok(())
}

/// The sum of `own` over a value of bounded depth and every value inside it.
pub(crate) fn total(value: &Value, own: impl Fn(&Value) -> usize + Copy) -> usize {
    match value {
        Value::Array(items) => own(value) + items.iter().map(|item| total(item, own)).sum::<usize>(),
        Value::Object(map) => own(value) + map.values().map(|item| total(item, own)).sum::<usize>(),
        _ => own(value),
    }
}

/// What a value of bounded depth counts towards [`limits::JSON_VALUES`].
pub(crate) fn weight(value: &Value) -> usize {
    total(value, |inner| match inner {
        Value::Array(_) => ARRAY_WEIGHT,
        Value::Object(map) => OBJECT_WEIGHT + map.len(),
        _ => 1,
    })
}

/// Refuses text whose value [`ensure_bounded`] is sure to refuse. Indentation and escapes do not count against it.
pub(crate) fn ensure_text_bounded(what: &str, text: &str, max_bytes: usize) -> Result<()> {
    let (mut depth, mut bytes, mut weight) = (0_usize, 0, 0);
    for token in tokens(text) {
        let (length, values) = match token {
            "{" | "[" => {
                depth += 1;
                (1, if token == "{" { OBJECT_WEIGHT } else { ARRAY_WEIGHT })
            }
            "}" | "]" => {
                depth = depth.saturating_sub(1);
                (0, 0)
            }
            ":" | "," => (1, 0),
            // The longest escape writes one byte as six.
            _ if token.starts_with('"') => {
                ((token.len() / 6).max(token.len().saturating_sub(5 * token.matches('\\').count())), 1)
            }
            _ if token.starts_with(|c: char| c.is_ascii_whitespace()) => continue,
            _ => (1, 1),
        };
        bytes += length;
        weight += values;
        ensure_size(what, depth, bytes, max_bytes)?;
        ensure_weight(what, weight)?;
    }
    Ok(())
}

/// The bytes of a value as JSON, without building the text.
pub(crate) fn size(value: &impl Serialize) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(0, |()| counter.0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn random_value(random: &mut fastrand::Rng, depth: usize) -> Value {
        let width = random.usize(..4);
        match random.usize(..if depth == 0 { 3 } else { 5 }) {
            0 => json!(random.i64(..)),
            1 => json!(random.bool()),
            2 => json!(
                (0..width)
                    .map(|_| ['a', '"', '\\', '\u{1}', '天', '\''][random.usize(..6)])
                    .collect::<String>()
            ),
            3 => (0..width).map(|_| random_value(random, depth - 1)).collect(),
            _ => (0..width).map(|key| (key.to_string(), random_value(random, depth - 1))).collect(),
        }
    }

    #[test]
    fn text_is_refused_only_if_its_value_would_be() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let value = random_value(&mut random, 3);
            let limit = (0..).find(|&limit| ensure_bounded("it", &value, limit).is_ok()).unwrap();
            assert!(ensure_text_bounded("it", &format!("{value:#}"), limit).is_ok(), "{value}");
            assert_eq!(tokens(&format!("{value:#}")).collect::<String>(), format!("{value:#}"));
        }
    }
}
