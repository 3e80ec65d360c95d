//! Bounding a validator's work before it starts, since `$ref`s can make it exponential.

use std::collections::HashMap;

use serde_json::Value;

use crate::json::Fields;
use crate::registry::schema;

/// Pairs of a schema and a value that one call may visit: some, more for each value, and at most the last.
const BASE_STEPS: usize = 50_000;
const STEPS_PER_VALUE: usize = 200;
const MAX_STEPS: usize = 4_000_000;
/// Schemas that a validator may be inside at once, which bounds its stack.
const DEPTH: usize = 400;

/// The schemas that apply to the same value as `schema`.
fn in_place<'a>(root: &'a Value, schema: &'a Value) -> impl Iterator<Item = &'a Value> {
    let listed = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|key| schema.list(key));
    let single = ["not", "if", "then", "else"].into_iter().filter_map(|key| schema.get(key));
    let dependent = ["dependentSchemas", "dependencies"].into_iter().flat_map(|key| values(schema, key));
    listed.chain(single).chain(dependent).chain(schema::target(root, schema))
}

fn values<'a>(schema: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    schema.get(key).and_then(Value::as_object).into_iter().flat_map(|named| named.values())
}

/// Whether `$ref`s lead back to a schema without entering the value, so that checking would never end.
pub(super) fn loops(root: &Value) -> bool {
    fn visit(root: &Value, schema: &Value, depth: usize, finished: &mut HashMap<*const Value, bool>) -> bool {
        let address = std::ptr::from_ref(schema);
        if let Some(finished) = finished.get(&address) {
            return !finished;
        }
        finished.insert(address, false);
        let loops =
            depth > DEPTH || in_place(root, schema).any(|inner| visit(root, inner, depth + 1, finished));
        finished.insert(address, true);
        loops
    }
    let mut finished = HashMap::new();
    schema::reachable(root).into_iter().any(|schema| visit(root, schema, 0, &mut finished))
}

/// Whether checking `arguments` stays within the limits even if every branch is tried.
pub(super) fn is_bounded(root: &Value, arguments: &Value) -> bool {
    let mut steps = (BASE_STEPS + STEPS_PER_VALUE.saturating_mul(size(arguments))).min(MAX_STEPS);
    walk(root, root, arguments, 0, &mut steps).is_some()
}

/// The values in `value`. Reading a long string, as a pattern does, counts as many.
pub(super) fn size(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len() / 256,
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(map) => map.values().map(size).sum(),
        _ => 0,
    }
}

fn walk(root: &Value, schema: &Value, value: &Value, depth: usize, steps: &mut usize) -> Option<()> {
    let reading = if value.is_string() { size(value) } else { 1 };
    let comparing = schema.list("required").len() + schema.list("enum").len() / 16;
    *steps = steps.checked_sub(reading + comparing).filter(|_| depth < DEPTH)?;
    // To learn what was evaluated, a validator goes through the branches again.
    let passes =
        if schema.get("unevaluatedProperties").or(schema.get("unevaluatedItems")).is_some() { 2 } else { 1 };
    for _ in 0..passes {
        in_place(root, schema).try_for_each(|inner| walk(root, inner, value, depth + 1, steps))?;
    }
    let mut apply = |inner: Vec<&Value>, item| {
        *steps = steps.checked_sub(1)?;
        inner.into_iter().try_for_each(|inner| walk(root, inner, item, depth + 1, steps))
    };
    let any_of = |keys: &'static [&str]| {
        keys.iter().filter_map(|key| schema.get(key)).filter(|inner| inner.is_object())
    };
    match value {
        Value::Object(map) => map.iter().try_for_each(|(key, item)| {
            let named = schema.get("properties").and_then(|properties| properties.get(key));
            let others =
                any_of(&["additionalProperties", "unevaluatedProperties"]).filter(|_| named.is_none());
            apply(
                named.into_iter().chain(others).chain(values(schema, "patternProperties")).collect(),
                item,
            )?;
            apply(any_of(&["propertyNames"]).collect(), &Value::Null)
        }),
        Value::Array(items) => items.iter().enumerate().try_for_each(|(at, item)| {
            let by_position = ["prefixItems", "items"].into_iter().filter_map(|key| schema.list(key).get(at));
            apply(
                by_position
                    .chain(any_of(&["items", "additionalItems", "unevaluatedItems", "contains"]))
                    .collect(),
                item,
            )
        }),
        _ => Some(()),
    }
}
