//! Cutting the `$ref`s that a provider cannot follow.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::add_note;
use crate::registry::schema;
use crate::text;

/// Replaces with a note each `$ref` that leads nowhere, and perhaps each that closes a cycle.
pub(super) fn cut(schema: &mut Value, allows_recursion: bool) {
    let mut unusable = if allows_recursion { BTreeSet::new() } else { recursive_references(schema) };
    let dangling = schema::reachable(schema)
        .into_iter()
        .filter(|inner| inner.get("$ref").is_some() && schema::target(schema, inner).is_none());
    unusable.extend(dangling.filter_map(reference_address));
    // An edit moves only the schema's own keywords, so the addresses in the schemas yet to come still hold.
    schema::edit_each(schema, &mut |keywords| {
        let is_unusable = |reference: &&Value| unusable.contains(&std::ptr::from_ref(*reference));
        if let Some(reference) = keywords.get("$ref").filter(is_unusable) {
            let target = text::excerpt(reference.as_str().unwrap_or("another schema"), 200);
            let note = format!("Has the shape of {target}.");
            keywords.remove("$ref");
            add_note(keywords, &note);
        }
    });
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
