//! Slips of type that have one reading, such as `"3"` for an integer.

use serde_json::Value;

use super::sent;
use super::shape::{ARRAY, STRING, Shape};
use crate::json;

/// An `f64` holds every decimal of this many digits.
const EXACT_DIGITS: usize = 15;

/// Whether `value` says "no value" where the schema admits neither it nor a null.
pub(super) fn is_unwanted_null(shape: &Shape<'_>, value: &Value) -> bool {
    !shape.admits(&Value::Null) && (value.is_null() || (shape.types & STRING == 0 && is_null_in_words(value)))
}

fn is_null_in_words(value: &Value) -> bool {
    value == "null" || value == "None"
}

/// What `value` must mean, if the schema does not admit it as it is.
pub(super) fn convert(shape: &Shape<'_>, value: &Value) -> Option<Value> {
    if shape.admits(value) {
        return choice(shape, value.as_str()?);
    }
    let decoded = value.as_str().and_then(decode);
    if decoded.as_ref().is_some_and(|decoded| shape.admits(decoded)) {
        return decoded;
    }
    let item = match (value, &decoded) {
        (_, Some(Value::Null | Value::Array(_))) | (Value::Null, _) => None,
        (_, Some(object @ Value::Object(_))) | (object @ Value::Object(_), _) => {
            Some(object).filter(|object| object.as_object().is_some_and(|map| !map.is_empty()))
        }
        // Text with a separator may be several items.
        (Value::String(text), _) => {
            let separates = |c: char| c.is_whitespace() || ",;|[]{}，、；".contains(c);
            Some(value).filter(|_| !text.is_empty() && !text.contains(separates))
        }
        _ => Some(value),
    };
    item.filter(|_| shape.types & ARRAY != 0).map(|item| Value::Array(vec![item.clone()]))
}

/// The one choice that differs from `text` only in case. In a unit such as `m` or `Mb`, case has a meaning.
fn choice(shape: &Shape<'_>, text: &str) -> Option<Value> {
    let mut alike = shape.choices.iter().filter(|choice| choice.eq_ignore_ascii_case(text));
    let first = *alike.next()?;
    (text.len() > 2 && first != text && alike.all(|other| *other == first)).then(|| first.into())
}

/// The value that `text` spells, unless reading it would round a number or drop a key.
fn decode(text: &str) -> Option<Value> {
    match text {
        "True" | "TRUE" => Some(true.into()),
        "False" | "FALSE" => Some(false.into()),
        "None" => Some(Value::Null),
        _ => {
            let (value, _) = sent::parse(text).ok()?;
            let mut numbers = json::tokens(text)
                .filter(|token| token.starts_with(|c: char| c.is_ascii_digit() || c == '-'));
            numbers.all(is_exact).then_some(value)
        }
    }
}

fn is_exact(number: &str) -> bool {
    if !number.contains(['.', 'e', 'E']) {
        return number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok();
    }
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default().replace(['-', '.'], "");
    let digits = mantissa.trim_matches('0').len();
    let Ok(float) = number.parse::<f64>() else { return false };
    digits == 0 || (digits <= EXACT_DIGITS && float.is_normal()) || float.to_string() == number
}
