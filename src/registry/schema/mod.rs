//! Walking JSON Schemas, and trimming one to what a model can use.

mod standard;

use std::collections::{BTreeSet, HashMap};

use serde_json::{Map, Value, json};

pub(super) use self::standard::standardise;
use crate::json::{self, Fields};
use crate::{limits, text};

/// Keywords that hold a schema or a list of schemas.
pub(crate) const NESTING: [&str; 16] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// Keywords that hold schemas by name.
const NAMING: [&str; 4] = ["dependencies", "dependentSchemas", "patternProperties", "properties"];
pub(crate) const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
pub(crate) const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];
const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
/// `$ref`s followed in a row, which bounds the stack of whatever walks the schema.
const REFERENCE_DEPTH: usize = 4 * limits::DEPTH;

pub(crate) fn is_schema(value: &Value) -> bool {
    value.is_object() || value.is_boolean()
}

pub(crate) fn is_type(name: &Value) -> bool {
    name.as_str().is_some_and(|name| TYPES.contains(&name))
}

/// Whether `types`, the value of a `type` keyword, is `name` or lists it.
pub(crate) fn names_type(types: &Value, name: &str) -> bool {
    types == name || types.as_array().is_some_and(|names| names.iter().any(|listed| listed == name))
}

/// The schemas directly inside `schema`, its definitions aside, in a fixed order.
pub(crate) fn children(schema: &Value) -> Vec<&Value> {
    let mut found = Vec::new();
    for (key, value) in schema.as_object().map(json::sorted_entries).unwrap_or_default() {
        match value {
            Value::Array(list) if NESTING.contains(&key.as_str()) => found.extend(list),
            Value::Object(_) if NESTING.contains(&key.as_str()) => found.push(value),
            Value::Object(named) if NAMING.contains(&key.as_str()) => {
                found.extend(json::sorted_entries(named).into_iter().map(|(_, child)| child));
            }
            _ => {}
        }
    }
    found
}

/// The `properties` of `schema`, ordered by name.
pub(crate) fn parameters(schema: &Value) -> Vec<(&String, &Value)> {
    schema["properties"].as_object().map(json::sorted_entries).unwrap_or_default()
}

pub(crate) fn holds_named_schemas(keyword: &str) -> bool {
    NAMING.contains(&keyword) || DEFINITIONS.contains(&keyword)
}

/// Calls `edit` on `schema` and on each schema in it, but never on data such as `default` or `enum`.
pub(crate) fn edit_each(schema: &mut Value, edit: &mut impl FnMut(&mut Map<String, Value>)) {
    let Value::Object(keywords) = schema else { return };
    edit(keywords);
    for (key, value) in keywords {
        let key = key.as_str();
        match value {
            Value::Object(named) if holds_named_schemas(key) => {
                named.values_mut().for_each(|child| edit_each(child, edit));
            }
            Value::Array(list) if NESTING.contains(&key) => {
                list.iter_mut().for_each(|child| edit_each(child, edit))
            }
            child if NESTING.contains(&key) => edit_each(child, edit),
            _ => {}
        }
    }
}

/// The JSON pointer in a local `$ref`, which is percent-encoded as any URI fragment is.
fn pointer(reference: &str) -> Option<String> {
    let fragment = percent_encoding::percent_decode_str(reference.strip_prefix('#')?);
    Some(fragment.decode_utf8().ok()?.into_owned())
}

/// What a `$ref` points to, if it is a pointer into `root`.
pub(crate) fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(&pointer(reference)?)
}

/// What the `$ref` of `schema` points to.
pub(crate) fn target<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    resolve(root, schema.text("$ref")?)
}

/// Every schema that applies somewhere in a value of `root`.
pub(crate) fn reachable(root: &Value) -> Vec<&Value> {
    closure(root, vec![root], children)
}

/// `schemas` and all that they combine or refer to, which describe the same value.
pub(crate) fn branches<'a>(root: &'a Value, schemas: Vec<&'a Value>) -> Vec<&'a Value> {
    closure(root, schemas, |schema| COMBINATORS.iter().flat_map(|key| schema.list(key)).collect())
}

/// Follows `inner` and `$ref`s from `found`, to each schema once, in a fixed order.
pub(crate) fn closure<'a>(
    root: &'a Value,
    mut found: Vec<&'a Value>,
    inner: fn(&Value) -> Vec<&Value>,
) -> Vec<&'a Value> {
    let mut seen = BTreeSet::new();
    found.retain(|schema| seen.insert(std::ptr::from_ref(*schema)));
    let mut next = 0;
    while let Some(&schema) = found.get(next) {
        let reached = inner(schema).into_iter().chain(target(root, schema));
        found.extend(reached.filter(|schema| seen.insert(std::ptr::from_ref(*schema))));
        next += 1;
    }
    found
}

/// The schema without what says nothing to a model: `$schema`, unreferenced definitions and invisible text.
pub(super) fn trim(mut schema: Value) -> Value {
    drop_unreferenced_definitions(&mut schema);
    edit_each(&mut schema, &mut |keywords| {
        keywords.remove("$schema");
        for (key, value) in keywords {
            if let ("description" | "title" | "$comment", Value::String(prose)) = (key.as_str(), value)
                && text::has_invisible(prose)
            {
                prose.retain(|c| !text::is_invisible(c));
            }
        }
    });
    schema
}

pub(crate) fn drop_unreferenced_definitions(schema: &mut Value) {
    if DEFINITIONS.iter().all(|key| schema.get(key).is_none()) {
        return;
    }
    let mut used = BTreeSet::new();
    let mut open = vec![&*schema];
    while let Some(inner) = open.pop() {
        open.extend(children(inner));
        let Some(reference) = inner.text("$ref").or(inner.text("$dynamicRef")) else { continue };
        // A reference by anchor or URI could mean any definition, so all of them stay.
        let Some(pointer) = pointer(reference).filter(|path| path.is_empty() || path.starts_with('/')) else {
            return;
        };
        let definition = pointer.split('/').take(3).collect::<Vec<_>>().join("/");
        let found = schema.pointer(&definition);
        if used.insert(definition) {
            open.extend(found);
        }
    }
    let Value::Object(keywords) = schema else { return };
    for key in DEFINITIONS {
        if let Some(Value::Object(named)) = keywords.get_mut(key) {
            named.retain(|name, _| used.contains(&format!("/{key}/{}", json::pointer_step(name))));
            if named.is_empty() {
                keywords.remove(key);
            }
        }
    }
}

pub(crate) fn empty_object() -> Value {
    json!({"properties": {}, "type": "object"})
}

/// Refuses a schema whose `$ref`s multiply or chain past the limits. Recursion counts once.
pub(super) fn ensure_expansion_bounded(root: &Value) -> Result<(), String> {
    /// The values that each schema expands to, and their levels.
    type Known = HashMap<*const Value, (usize, usize)>;
    fn size(root: &Value, schema: &Value, room: usize, known: &mut Known) -> Option<(usize, usize)> {
        let address = std::ptr::from_ref(schema);
        if let Some(&(values, levels)) = known.get(&address) {
            return (levels <= room).then_some((values, levels));
        }
        let room = room.checked_sub(1)?;
        known.insert(address, (1, 0));
        let mut total = (1_usize, 1);
        for inner in children(schema).into_iter().chain(target(root, schema)) {
            let (values, levels) = size(root, inner, room, known)?;
            total = (total.0.saturating_add(values), total.1.max(levels + 1));
        }
        known.insert(address, total);
        Some(total)
    }
    match size(root, root, REFERENCE_DEPTH, &mut HashMap::new()) {
        None => Err(format!("its `$ref`s nest more than {REFERENCE_DEPTH} levels deep")),
        Some((values, _)) if values > limits::EXPANDED_SCHEMA_VALUES => {
            Err(format!("its `$ref`s expand to more than {} values", limits::EXPANDED_SCHEMA_VALUES))
        }
        Some(_) => Ok(()),
    }
}
