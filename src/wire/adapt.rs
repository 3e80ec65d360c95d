//! Rewriting a schema into what every provider accepts. The result admits at least what the
//! original does, and calls are still checked against the original.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Map, Value, json};

use crate::json::{self, Fields};
use crate::registry::schema::{self, COMBINATORS};
use crate::text;

/// Keywords that providers refuse at the root.
const NOT_AT_ROOT: [&str; 10] =
    ["$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const", "if", "then", "else"];

const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
/// A longer list of what the root's branches require would help no model.
const LISTED_ALTERNATIVES: usize = 8;
/// Targets can lie inside one another, so each may copy most of the schema.
const RESCUED_REFERENCES: usize = 16;

/// What a provider takes that not all do.
#[derive(Clone, Copy)]
pub(super) struct Tolerance {
    pub recursion: bool,
    /// Any name for a parameter.
    pub odd_names: bool,
}

pub(super) fn portable(mut schema: Value, tolerance: Tolerance) -> Value {
    rescue_references(&mut schema);
    flatten_root(&mut schema);
    if !tolerance.odd_names {
        move_odd_names(&mut schema);
    }
    schema::edit_each(&mut schema, &mut |keywords| {
        modernise(keywords);
        // Draft 7 wrote a tuple as a list in `items`.
        if keywords.get("items").is_some_and(Value::is_array) {
            let tuple = keywords.remove("items").unwrap_or_default();
            let rest = keywords.remove("additionalItems").filter(Value::is_object);
            keywords.extend(
                [("prefixItems".into(), tuple)].into_iter().chain(rest.map(|rest| ("items".into(), rest))),
            );
        }
        let is_array = |kind: &Value| {
            kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&"array".into()))
        };
        if keywords.get("type").is_some_and(is_array) && !keywords.get("items").is_some_and(Value::is_object)
        {
            keywords.insert("items".into(), json!({}));
        }
        keywords.retain(|key, value| !value.is_null() || matches!(key.as_str(), "const" | "default"));
    });
    cut_references(&mut schema, tolerance.recursion);
    schema::drop_unreferenced_definitions(&mut schema);
    schema
}

/// Replaces with a note each `$ref` that leads nowhere, and perhaps each that closes a cycle.
fn cut_references(schema: &mut Value, allows_recursion: bool) {
    let mut unusable = if allows_recursion { BTreeSet::new() } else { recursive_references(schema) };
    let dangling = schema::reachable(schema)
        .into_iter()
        .filter(|inner| inner.get("$ref").is_some() && schema::target(schema, inner).is_none());
    unusable.extend(dangling.filter_map(reference_address));
    // In a pass of its own, since other edits move the schemas that these addresses name.
    schema::edit_each(schema, &mut |keywords| {
        if let Some(reference) =
            keywords.get_mut("$ref").filter(|found| unusable.contains(&std::ptr::from_ref::<Value>(found)))
        {
            *reference = json!({"cut": reference.take()});
        }
    });
    schema::edit_each(schema, &mut |keywords| {
        if let Some(reference) = keywords.get("$ref").and_then(|reference| reference.get("cut")) {
            let note = format!(
                "Has the shape of {}.",
                text::excerpt(reference.as_str().unwrap_or("another schema"), 200)
            );
            keywords.remove("$ref");
            add_note(keywords, &note);
        }
    });
}

/// Declares by pattern the parameters whose names Anthropic refuses in `properties`, such as `$filter` or `ids[]`.
fn move_odd_names(root: &mut Value) {
    let is_plain = |name: &str| {
        (1..=64).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    let Value::Object(keywords) = root else { return };
    let Some(Value::Object(properties)) = keywords.get_mut("properties") else { return };
    let odd: BTreeMap<String, Value>;
    (*properties, odd) = {
        let (plain, odd): (Vec<_>, Vec<_>) =
            std::mem::take(properties).into_iter().partition(|(name, _)| is_plain(name));
        (plain.into_iter().collect(), odd.into_iter().collect())
    };
    if odd.is_empty() {
        return;
    }
    add_note(keywords, &format!("Also takes the arguments {}.", json!(odd.keys().collect::<Vec<_>>())));
    let patterns = keywords.entry("patternProperties").or_insert(json!({}));
    for (name, property) in odd {
        let escaped =
            name.chars().flat_map(|c| r"^$\.*+?()[]{}|".contains(c).then_some('\\').into_iter().chain([c]));
        json::set(patterns, &format!("^{}$", escaped.collect::<String>()), property);
    }
}

/// Rewrites or drops what draft 2020-12 forbids, since one invalid schema fails the whole request.
fn modernise(keywords: &mut Map<String, Value>) {
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(&Value::Bool(is_exclusive)) = keywords.get(exclusive) {
            keywords.remove(exclusive);
            let bound = is_exclusive.then(|| keywords.remove(bound)).flatten();
            keywords.extend(bound.map(|bound| (exclusive.to_owned(), bound)));
        }
    }
    let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPES.contains(&name));
    let is_schema = |value: &Value| value.is_object() || value.is_boolean();
    let mend = |child: &mut Value| {
        if !is_schema(child) {
            // Some servers write a bare type where a schema belongs.
            *child = if is_type(child) { json!({"type": child}) } else { json!({}) };
        }
    };
    keywords.retain(|key, value| match (key.as_str(), value) {
        ("type", Value::Array(names)) => {
            keep_distinct_strings(names);
            !names.is_empty() && names.iter().all(is_type)
        }
        ("type", name) => is_type(name),
        ("required", Value::Array(names)) => {
            keep_distinct_strings(names);
            true
        }
        ("properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions", value) => {
            value.as_object_mut().map(|named| named.values_mut().for_each(mend)).is_some()
        }
        ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(children)) => {
            children.iter_mut().for_each(mend);
            !children.is_empty()
        }
        ("required" | "allOf" | "anyOf" | "oneOf" | "prefixItems", _) => false,
        ("enum" | "examples", value) => value.is_array(),
        ("description" | "title" | "format" | "pattern" | "$comment", value) => value.is_string(),
        ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum", value) => value.is_number(),
        ("multipleOf", value) => value.as_f64().is_some_and(|step| step > 0.0),
        ("minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties", value) => {
            value.as_f64().is_some_and(|count| count >= 0.0 && count.fract() == 0.0)
        }
        ("uniqueItems" | "deprecated" | "readOnly" | "writeOnly", value) => value.is_boolean(),
        (key, value) => !schema::NESTING.contains(&key) || is_schema(value),
    });
}

fn keep_distinct_strings(values: &mut Vec<Value>) {
    let mut seen = BTreeSet::new();
    values.retain(|value| value.as_str().is_some_and(|text| seen.insert(text.to_owned())));
}

/// Copies to `$defs` the parts of the root's branches that a `$ref` points into, since flattening drops those.
fn rescue_references(root: &mut Value) {
    let is_doomed = |reference: &str| {
        let first = reference.strip_prefix("#/").and_then(|path| path.split('/').next());
        first.is_some_and(|key| NOT_AT_ROOT.contains(&key))
    };
    let references = schema::reachable(root).into_iter().filter_map(|inner| inner.text("$ref"));
    let doomed: BTreeSet<_> = references.filter(|reference| is_doomed(reference)).collect();
    let taken = |name: &String| root.get("$defs").is_some_and(|named| named.get(name).is_some());
    let free_names = (1..).map(|number| format!("Part{number}")).filter(|name| !taken(name));
    let found =
        doomed.into_iter().filter_map(|reference| Some((reference, schema::resolve(root, reference)?)));
    let (mut names, mut copies) = (HashMap::new(), Vec::new());
    for ((reference, target), name) in found.take(RESCUED_REFERENCES).zip(free_names) {
        names.insert(reference.to_owned(), format!("#/$defs/{name}"));
        copies.push((name, target.clone()));
    }
    let Some(keywords) = root.as_object_mut().filter(|_| !copies.is_empty()) else { return };
    let Value::Object(named) = keywords.entry("$defs").or_insert(json!({})) else { return };
    named.extend(copies);
    schema::edit_each(root, &mut |keywords| {
        if let Some(moved) = keywords.get("$ref").and_then(Value::as_str).and_then(|old| names.get(old)) {
            keywords.insert("$ref".into(), moved.as_str().into());
        }
    });
}

/// Makes the root a plain object with the properties of all its branches.
fn flatten_root(root: &mut Value) {
    let mut variants: BTreeMap<&String, BTreeMap<String, &Value>> = BTreeMap::new();
    let applying = schema::closure(root, vec![root], |branch| {
        let combined = COMBINATORS.iter().flat_map(|key| branch.list(key));
        combined.chain(["then", "else"].iter().filter_map(|key| branch.get(key))).collect()
    });
    for branch in applying {
        for (name, property) in branch.get("properties").and_then(Value::as_object).into_iter().flatten() {
            variants.entry(name).or_default().insert(json::canonical(property), property);
        }
    }
    let properties: Map<_, _> = variants
        .into_iter()
        .map(|(name, variants)| match variants.into_values().collect::<Vec<_>>().as_slice() {
            [only] => (name.clone(), (*only).clone()),
            several => (name.clone(), json!({"anyOf": several})),
        })
        .collect();
    let always = schema::closure(root, vec![root], |branch| branch.list("allOf").iter().collect());
    let mut seen = BTreeSet::new();
    let required = always.iter().flat_map(|branch| branch.list("required")).filter_map(Value::as_str);
    let required: Vec<_> = required.filter(|name| seen.insert(*name)).map(Value::from).collect();
    let alternatives: Vec<_> = COMBINATORS
        .iter()
        .skip(1)
        .flat_map(|key| root.list(key))
        .take(LISTED_ALTERNATIVES + 1)
        .map(|branch| {
            let branch = schema::target(root, branch).unwrap_or(branch);
            let names =
                branch.list("required").iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" and ");
            text::excerpt(&names, 200).into_owned()
        })
        .collect();

    let Value::Object(keywords) = root else { return };
    keywords.retain(|key, _| !NOT_AT_ROOT.contains(&key.as_str()));
    keywords.insert("type".into(), "object".into());
    keywords.insert("properties".into(), properties.into());
    if !required.is_empty() {
        keywords.insert("required".into(), required.into());
    }
    if (1..=LISTED_ALTERNATIVES).contains(&alternatives.len())
        && alternatives.iter().all(|names| !names.is_empty())
    {
        add_note(keywords, &format!("Give one of: {}.", alternatives.join("; ")));
    }
}

fn add_note(keywords: &mut Map<String, Value>, note: &str) {
    let earlier = keywords.get("description").and_then(Value::as_str).unwrap_or_default();
    keywords.insert("description".into(), format!("{earlier} {note}").trim_start().into());
}

fn reference_address(schema: &Value) -> Option<*const Value> {
    schema.get("$ref").map(std::ptr::from_ref)
}

/// Only the `$ref`s that close a cycle, so that the first level of a recursive type stays visible.
fn recursive_references(root: &Value) -> BTreeSet<*const Value> {
    let mut found = BTreeSet::new();
    let mut finished = HashMap::new();
    // Each schema is met twice: on the way in, and after all that it leads to.
    let mut open = vec![(root, false)];
    while let Some((inner, is_leaving)) = open.pop() {
        let here = std::ptr::from_ref(inner);
        if is_leaving {
            finished.insert(here, true);
        } else if let Entry::Vacant(unseen) = finished.entry(here) {
            unseen.insert(false);
            open.push((inner, true));
            match schema::target(root, inner) {
                Some(target) if finished.get(&std::ptr::from_ref(target)) == Some(&false) => {
                    found.extend(reference_address(inner))
                }
                target => open.extend(target.map(|target| (target, false))),
            }
            open.extend(schema::children(inner).into_iter().map(|child| (child, false)));
        }
    }
    found
}
