//! Which tools may be called from a signature, and what such a call may hold.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Access, Risk};
use crate::json::Fields;
use crate::registry::{Tool, schema};
use crate::text;

const NAMED_KEYS: usize = 10;
/// Schemas read for one call. Only references that multiply or recurse come near it.
const VISITS: usize = 1_000_000;

impl Access<'_> {
    /// Whether a model that has seen only the tool's signature may call it. The policy still applies to the call.
    pub fn may_call_from_signature(&self, tool: &Tool) -> bool {
        self.gate.risk(tool.id()) != Risk::Irreversible
            && !self.is_marked_read_first(tool)
            && !tool.signature().hides_required
    }

    pub fn is_marked_read_first(&self, tool: &Tool) -> bool {
        self.gate
            .registry
            .position(tool.id().as_str())
            .is_none_or(|position| self.must_be_read_first(position))
    }
}

/// Refuses keys that the schema neither lists nor invites, at any depth. A model that has not read the
/// definition can only have guessed them, and a server would ignore them in silence.
pub(crate) fn refuse_unlisted_keys(tool: &Tool, arguments: &Value) -> Result<(), String> {
    let root = tool.input_schema();
    let mut walk = Walk { root: &root, unlisted: Vec::new(), visits: 0 };
    walk.values("", vec![&root], &[arguments]);
    if walk.visits > VISITS {
        return Err("the arguments are too intricate to compare with the signature".into());
    }
    let faults = walk.unlisted.iter().take(NAMED_KEYS);
    let faults: Vec<_> =
        faults.map(|path| format!("- `{}`: the tool has no such key", text::inline(path))).collect();
    if faults.is_empty() { Ok(()) } else { Err(faults.join("\n")) }
}

struct Walk<'a> {
    root: &'a Value,
    unlisted: Vec<String>,
    visits: usize,
}

impl<'a> Walk<'a> {
    /// Takes all values at one place together, so that a long list costs one reading of its schema.
    fn values(&mut self, path: &str, schemas: Vec<&'a Value>, values: &[&Value]) {
        let mut by_key: BTreeMap<&str, Vec<&Value>> = BTreeMap::new();
        for (key, value) in values.iter().filter_map(|value| value.as_object()).flatten() {
            by_key.entry(key).or_default().push(value);
        }
        let items: Vec<_> = values.iter().filter_map(|value| value.as_array()).flatten().collect();
        if schemas.is_empty() || (by_key.is_empty() && items.is_empty()) || self.visits > VISITS {
            return;
        }
        let schemas = schema::closure(self.root, schemas, same_value);
        self.visits += schemas.len();
        let under = |key: &'static str| schemas.iter().filter_map(move |schema| schema.get(key));

        let named: Vec<_> = under("properties").filter_map(Value::as_object).collect();
        let required: Vec<_> = schemas.iter().flat_map(|schema| schema.list("required")).collect();
        let others = under("additionalProperties").chain(under("unevaluatedProperties"));
        let others: Vec<_> = others.filter(|others| **others != false).collect();
        // A nested object that lists no keys is free-form, but a tool that lists no parameters has none.
        let is_free_form = !path.is_empty() && named.iter().all(|named| named.is_empty());
        let invites = is_free_form || !others.is_empty() || under("patternProperties").next().is_some();

        let mut invited = Vec::new();
        for (key, values) in by_key {
            let path = || format!("{path}/{}", text::excerpt(key, 100));
            let listed: Vec<_> = named.iter().filter_map(|named| named.get(key)).collect();
            self.visits += named.len();
            if self.visits > VISITS {
                return;
            } else if !listed.is_empty() {
                self.values(&path(), listed, &values);
            } else if invites {
                invited.extend(values);
            } else if self.unlisted.len() < NAMED_KEYS && !required.iter().any(|required| **required == key) {
                self.unlisted.push(path());
            }
        }
        let tuples =
            schemas.iter().flat_map(|schema| schema.list("prefixItems").iter().chain(schema.list("items")));
        self.values(&format!("{path}/*"), under("items").chain(tuples).collect(), &items);
        self.values(&format!("{path}/*"), others, &invited);
    }
}

/// The schemas inside `schema` that may list keys of the same value.
fn same_value(schema: &Value) -> Vec<&Value> {
    let combined = schema::COMBINATORS.iter().flat_map(|key| schema.list(key));
    let conditional = ["then", "else"].into_iter().filter_map(|key| schema.get(key));
    let dependent =
        ["dependencies", "dependentSchemas"].into_iter().filter_map(|key| schema.get(key)?.as_object());
    combined.chain(conditional).chain(dependent.flat_map(|by_key| by_key.values())).collect()
}
