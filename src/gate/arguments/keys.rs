//! Keys that the schema does not name. Most servers ignore one, and so run without what the model put in it.

use serde_json::{Map, Value};

use super::sent::{WRAPPER_KEYS, quoted};
use super::shape::{OtherKeys, SchemaShape};
use crate::json::Fields;
use crate::text;

/// Unnamed keys of one object that are compared with its parameters.
pub(super) const COMPARED: usize = 32;
/// No parameter is misspelt at this length.
const KEY_BYTES: usize = 100;
const LISTED_KEYS: usize = 40;

/// Gives each key that differs only in case or separators the schema's spelling, and returns those spellings.
/// Fails on a key that looks meant for a parameter that was left out, and without `passes_others` on any that
/// the schema does not invite.
pub(super) fn respell<'a>(
    shape: &SchemaShape<'a>,
    object: &mut Map<String, Value>,
    passes_others: bool,
) -> Result<Vec<&'a str>, String> {
    let mut respelt = Vec::new();
    let unnamed = object.keys().filter(|key| !shape.names(key));
    let mut others: Vec<_> = unnamed.take(COMPARED + shape.keys.len()).cloned().collect();
    others.retain(|key| {
        let mut spellings = spelt_like(shape, key);
        let only = spellings.next().filter(|_| spellings.next().is_none());
        let agrees = |name: &&str| object.get(*name).is_none_or(|given| Some(given) == object.get(key));
        let Some(name) = only.filter(agrees).filter(|_| shape.other_keys == OtherKeys::Unexpected) else {
            return true;
        };
        rename(object, key, name);
        respelt.push(name);
        false
    });

    let is_unexpected = shape.other_keys == OtherKeys::Unexpected;
    let is_forbidden = is_unexpected && !passes_others;
    for key in &others {
        let Some(value) = object.get(key).filter(|value| is_forbidden || !value.is_null()) else { continue };
        let absent =
            || shape.keys.iter().copied().filter(|name| object.get(*name).is_none_or(Value::is_null));
        let meant = absent()
            .find(|name| is_slip(key, name))
            .or_else(|| spelt_like(shape, key).find(|_| is_unexpected))
            .or_else(|| absent().find(|name| is_unexpected && overlaps(key, name)));
        let is_misplaced = |name: &str| {
            WRAPPER_KEYS.contains(&key.as_str())
                || value.get(name).is_some()
                || shape.of_property(name).iter().any(|schema| wants(schema, key, value))
        };
        if meant.is_some() || is_forbidden || (is_unexpected && absent().any(is_misplaced)) {
            return Err(refusal(shape, key, meant));
        }
    }
    // Many spellings of one parameter must not use up the comparisons and so let a later key through.
    match object.keys().find(|key| is_forbidden && !shape.names(key)) {
        Some(key) => Err(refusal(shape, key, None)),
        None => Ok(respelt),
    }
}

/// Keeps the key's place among the others.
fn rename(object: &mut Map<String, Value>, key: &str, name: &str) {
    if let Some((place, value)) = object.keys().position(|own| own == key).zip(object.shift_remove(key))
        && !object.contains_key(name)
    {
        object.shift_insert(place, name.to_owned(), value);
    }
}

/// The named keys that differ from `key` only in case, and in the separators between words.
pub(super) fn spelt_like<'a>(shape: &SchemaShape<'a>, key: &str) -> impl Iterator<Item = &'a str> {
    // A leading `-` or `_` can carry a meaning, and so can the case of a single letter.
    fn folded(key: &str) -> impl Iterator<Item = char> {
        let mut chars = key.trim().chars();
        let first = chars.next();
        first.into_iter().chain(chars.filter(|c| !"_- ".contains(*c))).flat_map(char::to_lowercase)
    }
    let has_word = key.len() <= KEY_BYTES && text::letters(key).count() > 1;
    shape.keys.iter().copied().filter(move |name| *name == key || (has_word && folded(name).eq(folded(key))))
}

/// Whether a parameter's schema has `key` as a field of its own, or `value` among its choices.
fn wants(schema: &Value, key: &str, value: &Value) -> bool {
    schema.get("properties").is_some_and(|fields| fields.get(key).is_some())
        || (value.is_string() && schema.list("enum").contains(value))
}

fn is_slip(key: &str, name: &str) -> bool {
    if key.len().max(name.len()) > KEY_BYTES {
        return false;
    }
    let [key, name] = [key, name].map(|key| text::letters(key).collect::<String>());
    strsim::osa_distance(&key, &name) <= (key.len().min(name.len()) / 4).min(2)
}

/// Whether they share a part, as `depth` and `maxDepth` or `state` and `status` do.
fn overlaps(key: &str, name: &str) -> bool {
    let [key, name] = [key, name].map(|key| text::letters(text::head(key, KEY_BYTES)).collect::<String>());
    let opening = key.chars().zip(name.chars()).take_while(|(a, b)| a == b).count();
    opening >= 4 || (key.len().min(name.len()) >= 3 && (key.contains(&name) || name.contains(&key)))
}

pub(super) fn refusal(shape: &SchemaShape<'_>, key: &str, meant: Option<&str>) -> String {
    let advice = meant.map(|name| format!(" If you mean {}, give it once, spelt so.", quoted(name)));
    format!("{} is not a parameter.{} {}", quoted(key), advice.unwrap_or_default(), parameters(shape))
}

fn parameters(shape: &SchemaShape<'_>) -> String {
    let names: Vec<_> = shape.keys.iter().take(LISTED_KEYS).map(|name| quoted(name)).collect();
    match names.len() {
        0 => "There are no parameters here.".into(),
        listed if listed < shape.keys.len() => format!("The parameters include {}.", names.join(", ")),
        _ => format!("The parameters are {}.", names.join(", ")),
    }
}
