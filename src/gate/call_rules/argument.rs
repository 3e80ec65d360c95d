//! Finding an argument's values as the server will find them.

use serde_json::{Map, Value};

use super::amount::Amount;
use crate::gate::arguments::Shapes;
use crate::{json, text};

/// An argument's name, or a JSON pointer to a nested one.
#[derive(Clone, Debug)]
pub(crate) struct ArgumentPath {
    written: String,
    pub(crate) steps: Vec<String>,
}

/// Why a value cannot be judged. It follows the argument's name in a sentence.
pub(crate) type Doubt = String;

impl ArgumentPath {
    pub fn new(written: &str) -> Self {
        let steps = match written.strip_prefix('/') {
            Some(pointer) => {
                pointer.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
            }
            None => vec![written.to_owned()],
        };
        Self { written: written.to_owned(), steps }
    }

    pub fn as_str(&self) -> &str {
        &self.written
    }

    pub fn is_declared_in(&self, schema: &Value) -> bool {
        Shapes::new(schema).declares(&self.steps)
    }
}

/// Visits each value at the end of `steps`, stepping into lists. Returns whether a value is absent anywhere:
/// a missing key, null or an empty list.
pub(crate) fn visit(
    value: &Value,
    steps: &[String],
    visitor: &mut impl FnMut(&Value) -> Result<(), Doubt>,
) -> Result<bool, Doubt> {
    match (value, steps.split_first()) {
        (Value::Null, _) => Ok(true),
        (Value::Array(items), _) => items.iter().try_fold(items.is_empty(), |has_gap, item| match item {
            Value::Array(_) => Err("has a list within a list".into()),
            _ => Ok(has_gap | visit(item, steps, visitor)?),
        }),
        (_, None) => visitor(value).map(|()| false),
        (Value::Object(fields), Some((step, rest))) => {
            unambiguous_field(fields, step)?.map_or(Ok(true), |field| visit(field, rest, visitor))
        }
        (other, Some(_)) => Err(format!("must be inside an object, but there is {}", json::type_name(other))),
    }
}

/// The field, unless another key could be taken for it. Go's JSON reader ignores the case of keys, and
/// Protocol Buffers take `repoOwner` for `repo_owner`.
pub(crate) fn unambiguous_field<'a>(
    fields: &'a Map<String, Value>,
    name: &str,
) -> Result<Option<&'a Value>, Doubt> {
    let look_alikes = fields.keys().filter(|key| *key != name && folded(key).eq(folded(name)));
    match look_alikes.min() {
        Some(key) => Err(format!("must not be spelt `{}`", text::inline(&text::excerpt(key, 100)))),
        None => Ok(fields.get(name)),
    }
}

fn folded(key: &str) -> impl Iterator<Item = char> {
    key.chars().filter(|c| !matches!(c, '_' | '-')).map(fold_case)
}

/// Down and then up, so that the Kelvin sign meets `k` and the long s meets `s`.
pub(super) fn fold_case(c: char) -> char {
    if c.is_ascii() {
        return c.to_ascii_uppercase();
    }
    c.to_lowercase().flat_map(char::to_uppercase).next().unwrap_or(c)
}

pub(super) fn number(value: &Value) -> Result<Amount, Doubt> {
    let number = value.as_number().ok_or_else(|| wrong_type("a number", value))?;
    Amount::new(number).ok_or_else(|| "is too large, or has too many decimals".into())
}

/// A negative amount would pass every upper limit and lower a total, and some servers take its size.
pub(crate) fn amount(value: &Value) -> Result<Amount, Doubt> {
    Some(number(value)?).filter(|amount| *amount >= Amount::ZERO).ok_or_else(|| "must not be negative".into())
}

pub(super) fn string(value: &Value) -> Result<&str, Doubt> {
    value.as_str().ok_or_else(|| wrong_type("a string", value))
}

pub(super) fn wrong_type(wanted: &str, value: &Value) -> Doubt {
    format!("must be {wanted}, but is {}", json::type_name(value))
}
