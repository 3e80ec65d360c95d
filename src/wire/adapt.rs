//! Rewriting a schema into what every provider accepts. The result admits at least what the
//! original does, and calls are still checked against the original.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Map, Value, json};

use crate::json::{self, Fields};
use crate::registry::schema::{self, COMBINATORS};
use crate::text;

/// Keywords that providers refuse at the root.
const NOT_AT_ROOT: [&str; 10] =
    ["$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const", "if", "then", "else"];

pub(super) fn portable(mut schema: Value, allows_recursion: bool) -> Value {
    flatten_root(&mut schema);
    let mut unusable = if allows_recursion { BTreeSet::new() } else { recursive_references(&schema) };
    let dangling = schema::reachable(&schema)
        .into_iter()
        .filter(|inner| inner.get("$ref").is_some() && schema::target(&schema, inner).is_none());
    unusable.extend(dangling.filter_map(reference_address));
    // In a pass of its own, since other edits move the schemas that these addresses name.
    schema::edit_each(&mut schema, &mut |keywords| {
        if let Some(reference) =
            keywords.get_mut("$ref").filter(|found| unusable.contains(&std::ptr::from_ref::<Value>(found)))
        {
            *reference = json!({"cut": reference.take()});
        }
    });
    schema::edit_each(&mut schema, &mut |keywords| {
        if let Some(reference) = keywords.get("$ref").and_then(|reference| reference.get("cut")) {
            let note = format!(
                "Has the shape of {}.",
                text::excerpt(reference.as_str().unwrap_or("another schema"), 200)
            );
            keywords.remove("$ref");
            add_note(keywords, &note);
        }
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
    schema::drop_unreferenced_definitions(&mut schema);
    schema
}

/// Makes the root a plain object with the properties of all its branches.
fn flatten_root(root: &mut Value) {
    let mut variants: BTreeMap<&String, BTreeMap<String, &Value>> = BTreeMap::new();
    for branch in schema::branches(root, vec![root]) {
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
        .map(|branch| {
            let branch = schema::target(root, branch).unwrap_or(branch);
            branch.list("required").iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" and ")
        })
        .collect();

    let Value::Object(keywords) = root else { return };
    keywords.retain(|key, _| !NOT_AT_ROOT.contains(&key.as_str()));
    keywords.insert("type".into(), "object".into());
    keywords.insert("properties".into(), properties.into());
    if !required.is_empty() {
        keywords.insert("required".into(), required.into());
    }
    if !alternatives.is_empty() && alternatives.iter().all(|names| !names.is_empty()) {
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
    fn visit(
        root: &Value,
        inner: &Value,
        finished: &mut HashMap<*const Value, bool>,
        found: &mut BTreeSet<*const Value>,
    ) {
        let here = std::ptr::from_ref(inner);
        if finished.contains_key(&here) {
            return;
        }
        finished.insert(here, false);
        schema::children(inner).into_iter().for_each(|child| visit(root, child, finished, found));
        match schema::target(root, inner) {
            Some(target) if finished.get(&std::ptr::from_ref(target)) == Some(&false) => {
                found.extend(reference_address(inner))
            }
            Some(target) => visit(root, target, finished, found),
            None => {}
        }
        finished.insert(here, true);
    }
    let mut found = BTreeSet::new();
    visit(root, root, &mut HashMap::new(), &mut found);
    found
}
