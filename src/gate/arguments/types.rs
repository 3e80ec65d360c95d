//! Slips of type, such as `"3"` for an integer.

use serde_json::Value;

use super::sent;
use super::shape::{ARRAY, OtherKeys, STRING, SchemaShape, Shapes};
use crate::json;

/// An `f64` holds every decimal of this many digits.
const EXACT_DIGITS: usize = 15;

/// Whether `value` says "no value" where the schema admits neither it nor a null.
pub(super) fn is_unwanted_null(shape: &SchemaShape<'_>, value: &Value) -> bool {
    let is_in_words = shape.types & STRING == 0 && (value == "null" || value == "None");
    !shape.admits(&Value::Null) && (value.is_null() || is_in_words)
}

/// Whether a description speaks of null, other than as the default.
pub(super) fn gives_null_a_meaning(description: &str) -> bool {
    let words: Vec<_> =
        description.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let is_default = |word: &&str| word.to_ascii_lowercase().starts_with("default");
    (0..).zip(&words).any(|(at, word): (usize, _)| {
        (word.eq_ignore_ascii_case("null") || *word == "None")
            && !words.iter().take(at).skip(at.saturating_sub(2)).any(is_default)
    })
}

/// What `value` must mean, if the schema does not admit it as it is. With `only_reads`, what it most likely means.
pub(super) fn convert<'a>(
    shapes: &mut Shapes<'a>,
    shape: &SchemaShape<'a>,
    value: &Value,
    only_reads: bool,
) -> Option<Value> {
    if shape.admits(value) {
        return choice(shape, value.as_str()?);
    }
    let takes_list = shape.types & ARRAY != 0;
    let decoded = value.as_str().and_then(decode);
    if let Some(decoded) = decoded.as_ref().filter(|decoded| shape.admits(decoded)) {
        // Where a list of strings is admitted too, `"3"` may be the number or the only item.
        let may_be_item = takes_list
            && (decoded.is_number() || decoded.is_boolean())
            && shapes.of(shape.of_item(0)).admits(value);
        return (only_reads || !may_be_item).then(|| decoded.clone());
    }
    // `4` may have been `"04"`. A fraction is never taken for text, since `3.10` arrives as `3.1`.
    if shape.types & STRING != 0 && (value.is_i64() || value.is_u64() || value.is_boolean()) {
        return only_reads.then(|| value.to_string().into());
    }
    let item = match (value, &decoded) {
        _ if !takes_list => None,
        (_, Some(Value::Null | Value::Array(_))) | (Value::Null | Value::Bool(_), _) => None,
        (_, Some(Value::Object(fields))) | (Value::Object(fields), _) => {
            // Any other object may wrap the list, as `{"item": […]}` does, or hold its items by key.
            let item = shapes.of(shape.of_item(0));
            let is_item = item.other_keys != OtherKeys::Expected && fields.keys().all(|key| item.names(key));
            let is_likely_item = only_reads && !fields.values().any(Value::is_array);
            (!fields.is_empty() && (is_item || is_likely_item)).then(|| fields.clone().into())
        }
        // Text with a separator may be several items.
        (Value::String(text), _) => {
            let separates = |c: char| c.is_whitespace() || ",;|[]{}，、；".contains(c);
            (!text.is_empty() && !text.contains(separates)).then(|| value.clone())
        }
        _ => Some(value.clone()),
    };
    item.map(|item| Value::Array(vec![item]))
}

/// The one choice that differs from `text` only in case. In a unit such as `m`, `Mb` or `MBps`, case has a meaning.
fn choice(shape: &SchemaShape<'_>, text: &str) -> Option<Value> {
    let mut alike = shape.choices.iter().filter(|choice| choice.eq_ignore_ascii_case(text));
    let first = *alike.next()?;
    let has_both_cases = |word: &str| word.contains(char::is_uppercase) && word.contains(char::is_lowercase);
    let may_be_unit = text.len() <= 2 || (text.len() <= 5 && has_both_cases(text) && has_both_cases(first));
    (!may_be_unit && first != text && alike.all(|other| *other == first)).then(|| first.into())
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
    let mantissa =
        number.split_once(['e', 'E']).map_or(number, |(mantissa, _)| mantissa).replace(['-', '.'], "");
    let digits = mantissa.trim_matches('0').len();
    let Ok(float) = number.parse::<f64>() else { return false };
    digits == 0 || (digits <= EXACT_DIGITS && float.is_normal()) || float.to_string() == number
}
