//! Bounding a validator's work before it starts, since `$ref`s and patterns can make it exponential.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::pattern::{self, Patterns};
use super::shape;
use crate::json::{self, Fields};
use crate::registry::schema;
use crate::text;

/// Pairs of a schema and a value that one call may visit: some, more for each value, and at most the last.
const BASE_STEPS: usize = 50_000;
const STEPS_PER_VALUE: usize = 200;
const MAX_STEPS: usize = 4_000_000;
/// Schemas that a validator may be inside at once, which bounds its stack.
const DEPTH: usize = 400;

/// The schemas that apply to the same value as `schema`.
fn in_place<'a>(root: &'a Value, schema: &'a Value) -> impl Iterator<Item = &'a Value> {
    shape::same_value(schema).into_iter().chain(schema.get("not")).chain(schema::target(root, schema))
}

/// The schemas in `root` from which `$ref`s lead in a circle without entering the value, so that checking would never end.
pub(super) fn endless(root: &Value) -> HashSet<*const Value> {
    fn visit(root: &Value, schema: &Value, depth: usize, known: &mut HashMap<*const Value, bool>) -> bool {
        let address = std::ptr::from_ref(schema);
        if let Some(&is_endless) = known.get(&address) {
            return is_endless;
        }
        // To meet the schema again before its visit is over is to have gone in a circle.
        known.insert(address, true);
        let is_endless =
            depth > DEPTH || in_place(root, schema).any(|inner| visit(root, inner, depth + 1, known));
        known.insert(address, is_endless);
        is_endless
    }
    let mut known = HashMap::new();
    let schemas = schema::reachable(root).into_iter();
    schemas.filter(|schema| visit(root, schema, 0, &mut known)).map(std::ptr::from_ref).collect()
}

/// Fails unless checking `arguments` stays within the limits even if every branch is tried.
pub(super) fn ensure_bounded(root: &Value, patterns: &Patterns, arguments: &Value) -> Result<(), String> {
    let mut walk = Walk {
        root,
        patterns,
        steps: (BASE_STEPS + STEPS_PER_VALUE.saturating_mul(size(arguments))).min(MAX_STEPS),
        pattern_steps: pattern::steps_for(text_bytes(arguments)),
        slow_pattern: None,
    };
    walk.visit(root, arguments, 0).ok_or_else(|| match walk.slow_pattern {
        Some(pattern) => format!(
            "a string does not match the pattern {}, or is too long to be checked against it",
            text::inert_json(&Value::from(text::excerpt(pattern, 400)).to_string())
        ),
        None => super::TOO_MUCH_WORK.into(),
    })
}

/// The values in `value`. Reading a long string, as a pattern does, counts as many.
pub(super) fn size(value: &Value) -> usize {
    json::total(value, |inner| 1 + inner.as_str().map_or(0, |text| text.len() / 256))
}

fn text_bytes(value: &Value) -> usize {
    json::total(value, |inner| match inner {
        Value::Object(map) => map.keys().map(String::len).sum(),
        other => other.as_str().map_or(0, str::len),
    })
}

struct Walk<'a> {
    root: &'a Value,
    patterns: &'a Patterns,
    steps: usize,
    pattern_steps: usize,
    slow_pattern: Option<&'a str>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, schema: &'a Value, value: &Value, depth: usize) -> Option<()> {
        let reading = if value.is_string() { size(value) } else { 1 };
        let comparing = schema.list("required").len() + schema.list("enum").len() / 16;
        self.steps = self.steps.checked_sub(reading + comparing).filter(|_| depth < DEPTH)?;
        // To learn what was evaluated, a validator goes through the branches again.
        let unevaluated = schema.get("unevaluatedProperties").or(schema.get("unevaluatedItems"));
        let passes = if unevaluated.is_some() { 2 } else { 1 };
        for _ in 0..passes {
            in_place(self.root, schema).try_for_each(|inner| self.visit(inner, value, depth + 1))?;
        }
        let any_of = |keys: &'static [&str]| {
            keys.iter().filter_map(|key| schema.get(key)).filter(|inner| inner.is_object())
        };
        match value {
            Value::String(text) => schema.text("pattern").map_or(Some(()), |pattern| self.run(pattern, text)),
            Value::Object(map) => map.iter().try_for_each(|(key, item)| {
                let by_pattern = schema.get("patternProperties").and_then(Value::as_object);
                for pattern in by_pattern.into_iter().flat_map(Map::keys) {
                    // The validator's own engine matches keys, and may take quadratic time.
                    self.steps = self.steps.checked_sub(key.len().saturating_mul(key.len()) / 64)?;
                    self.run(pattern, key)?;
                }
                let named = schema.get("properties").and_then(|properties| properties.get(key));
                let others =
                    any_of(&["additionalProperties", "unevaluatedProperties"]).filter(|_| named.is_none());
                let by_pattern = by_pattern.into_iter().flat_map(Map::values);
                self.apply(named.into_iter().chain(others).chain(by_pattern), item, depth)?;
                any_of(&["propertyNames"])
                    .try_for_each(|inner| self.visit(inner, &key.as_str().into(), depth + 1))
            }),
            Value::Array(items) => items.iter().enumerate().try_for_each(|(at, item)| {
                let by_position =
                    ["prefixItems", "items"].into_iter().filter_map(|key| schema.list(key).get(at));
                let any = any_of(&["items", "additionalItems", "unevaluatedItems", "contains"]);
                self.apply(by_position.chain(any), item, depth)
            }),
            _ => Some(()),
        }
    }

    fn apply(
        &mut self,
        mut schemas: impl Iterator<Item = &'a Value>,
        item: &Value,
        depth: usize,
    ) -> Option<()> {
        self.steps = self.steps.checked_sub(1)?;
        schemas.try_for_each(|inner| self.visit(inner, item, depth + 1))
    }

    fn run(&mut self, pattern: &'a str, text: &str) -> Option<()> {
        let ended = self.patterns.matches(pattern, text, &mut self.pattern_steps);
        self.slow_pattern = ended.is_none().then_some(pattern);
        ended.map(drop)
    }
}
