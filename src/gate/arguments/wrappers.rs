//! Taking off what a model put around the arguments: another envelope, or a key such as `parameters`.

use serde_json::{Map, Value};

use super::keys;
use super::sent::{self, MAX_LAYERS, NAME_KEYS, Sent, WRAPPER_KEYS, quoted};
use super::shape::{OtherKeys, SchemaShape};
use crate::registry::Tool;
use crate::text;

/// Returns whether anything was taken off. Fails if a wrapper could also be one of the arguments.
pub(super) fn unwrap(
    tool: &Tool,
    shape: &SchemaShape<'_>,
    object: &mut Map<String, Value>,
) -> Result<bool, String> {
    for layer in 0..MAX_LAYERS {
        if !unwrap_once(tool, shape, object)? {
            return Ok(layer > 0);
        }
    }
    Err("the arguments are wrapped many times over; send the tool's parameters directly".into())
}

fn unwrap_once(
    tool: &Tool,
    shape: &SchemaShape<'_>,
    object: &mut Map<String, Value>,
) -> Result<bool, String> {
    let is_wrapper = |key: &str| WRAPPER_KEYS.contains(&key) || is_name_of(tool, key);
    let wrappers = object.iter().filter(|(key, value)| is_wrapper(key) && sent::holds_object(value));
    // A key that the tool does not have is the likelier wrapper.
    let wrapper = wrappers.min_by_key(|(key, _)| (shape.names(key), *key)).map(|(key, _)| key.clone());
    let name_in = |key: &&str| object.get(*key).and_then(Value::as_str);
    let own_name = NAME_KEYS.into_iter().find(|key| name_in(key).is_some_and(|name| is_name_of(tool, name)));
    let has_other_name = NAME_KEYS.iter().any(|key| name_in(key).is_some());
    let is_stray = |key: &str| !shape.names(key) && shape.other_keys != OtherKeys::Expected;

    match (own_name, wrapper) {
        // A job may well be called `build`, but hardly `ci__build`.
        (Some(name), Some(wrapper))
            if shape.names(name) && shape.names(&wrapper) && name_in(&name) == Some(tool.id().name()) =>
        {
            return Ok(false);
        }
        (Some(name), Some(wrapper)) => {
            // Some models add the type that their provider's format has.
            let is_envelope = |(key, value): (&String, &Value)| {
                key == name
                    || *key == wrapper
                    || (key == "type" && (value == "function" || value == "tool_use"))
            };
            if shape.names(&wrapper) || !object.iter().all(is_envelope) {
                return Err(ambiguous(&wrapper));
            }
            *object = Sent::read(&object[&wrapper])?.object;
        }
        (Some(name), None) if is_stray(name) => drop(object.shift_remove(name)),
        (None, Some(wrapper)) if is_stray(&wrapper) => {
            let inner = Sent::read(&object[&wrapper])?.object;
            let belongs_outside =
                |key: &String| is_wrapper(key) || keys::spelt_like(shape, key).next().is_some();
            if !inner.is_empty() && !inner.keys().take(keys::COMPARED).any(belongs_outside) {
                return Ok(false);
            }
            // Beside a name, this may be a whole call of another tool.
            if has_other_name || shape.other_keys == OtherKeys::Allowed {
                return Err(ambiguous(&wrapper));
            }
            object.shift_remove(&wrapper);
            sent::merge(object, inner)?;
        }
        _ => return Ok(false),
    }
    Ok(true)
}

/// Whether `name` is the tool's wire name, id or own name, in any case and with any separators.
fn is_name_of(tool: &Tool, name: &str) -> bool {
    let names = [tool.wire_name(), tool.id().as_str(), tool.id().name()];
    names.iter().any(|own| text::letters(own).eq(text::letters(name))) && !name.is_empty()
}

fn ambiguous(wrapper: &str) -> String {
    format!(
        "it is unclear whether {} wraps the arguments or is one of them. Send one object that holds \
         only the tool's own parameters, without the tool's name or a wrapper inside it",
        quoted(wrapper)
    )
}
