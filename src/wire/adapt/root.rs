//! Making the root a plain object with plain names, which is all that providers take there.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Map, Value, json};

use super::add_note;
use crate::json::{self, Fields};
use crate::registry::schema::{self, COMBINATORS};
use crate::text;

/// Keywords that providers refuse at the root.
const NOT_AT_ROOT: [&str; 10] =
    ["$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const", "if", "then", "else"];
/// A longer list of what the root's branches require would help no model.
const LISTED_ALTERNATIVES: usize = 8;
/// Targets can lie inside one another, so each may copy most of the schema.
const RESCUED_REFERENCES: usize = 16;

/// Copies to `$defs` the parts of the root's branches that a `$ref` points into, since flattening drops those.
pub(super) fn rescue_references(root: &mut Value) {
    let is_doomed = |reference: &str| {
        let first = reference.strip_prefix("#/").and_then(|path| path.split('/').next());
        first.is_some_and(|key| NOT_AT_ROOT.contains(&key))
    };
    let references = schema::reachable(root).into_iter().filter_map(|inner| inner.text("$ref"));
    let doomed: BTreeSet<_> = references.filter(|reference| is_doomed(reference)).collect();
    let free_names =
        (1..).map(|number| format!("Part{number}")).filter(|name| root["$defs"].get(name).is_none());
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
pub(super) fn flatten(root: &mut Value) {
    let mut variants: BTreeMap<&String, BTreeMap<String, &Value>> = BTreeMap::new();
    let applying = schema::closure(root, vec![root], |branch| {
        let combined = COMBINATORS.iter().flat_map(|key| branch.list(key));
        combined.chain(["then", "else"].iter().filter_map(|key| branch.get(key))).collect()
    });
    let declared = || applying.iter().filter_map(|branch| branch["properties"].as_object()).flatten();
    for (name, property) in declared() {
        variants.entry(name).or_default().insert(json::canonical(property), property);
    }
    let properties: Map<_, _> = declared()
        .filter_map(|(name, _)| variants.remove_entry(name))
        .map(|(name, variants)| match variants.into_values().collect::<Vec<_>>().as_slice() {
            [only] => (name.clone(), (*only).clone()),
            several => (name.clone(), json!({"anyOf": several})),
        })
        .collect();
    let always = schema::closure(root, vec![root], |branch| branch.list("allOf").iter().collect());
    let required = always.iter().flat_map(|branch| branch.list("required")).filter_map(Value::as_str);
    let required = text::distinct(required.map(str::to_owned));
    let describe = |branch: &Value| {
        let required = schema::target(root, branch).unwrap_or(branch).list("required");
        let names: Vec<_> = required.iter().filter_map(Value::as_str).collect();
        text::excerpt(&names.join(" and "), 200).into_owned()
    };
    let alternatives = root.list("anyOf").iter().chain(root.list("oneOf"));
    let alternatives: Vec<_> = alternatives.take(LISTED_ALTERNATIVES + 1).map(describe).collect();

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

/// Declares by pattern the parameters whose names Anthropic refuses in `properties`, such as `$filter` or `ids[]`.
pub(super) fn move_odd_names(root: &mut Value) {
    let is_plain = |name: &str| {
        (1..=64).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    let Value::Object(keywords) = root else { return };
    let Some(Value::Object(properties)) = keywords.get_mut("properties") else { return };
    let (plain, odd): (Map<_, _>, Map<_, _>) =
        std::mem::take(properties).into_iter().partition(|(name, _)| is_plain(name));
    *properties = plain;
    let odd: BTreeMap<_, _> = odd.into_iter().collect();
    if odd.is_empty() {
        return;
    }
    add_note(keywords, &format!("Also takes the arguments {}.", json!(odd.keys().collect::<Vec<_>>())));
    let required = keywords.get_mut("required").and_then(Value::as_array_mut);
    let is_odd = |name: &mut Value| name.as_str().is_some_and(|name| odd.contains_key(name));
    let needed: Vec<_> = required.into_iter().flat_map(|names| names.extract_if(.., is_odd)).collect();
    if !needed.is_empty() {
        add_note(keywords, &format!("It requires {}.", json!(needed)));
    }
    let patterns = keywords.entry("patternProperties").or_insert(json!({}));
    for (name, property) in odd {
        let escaped =
            name.chars().flat_map(|c| r"^$\.*+?()[]{}|".contains(c).then_some('\\').into_iter().chain([c]));
        json::set(patterns, &format!("^{}$", escaped.collect::<String>()), property);
    }
}
