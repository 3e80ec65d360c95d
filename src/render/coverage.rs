//! Whether a signature tells enough for a given call, which is how a replay decides that a step is ready.

use serde_json::Value;

use super::signature::outline;
use super::tree::{Kind, Object};
use crate::json::Fields;
use crate::registry::{Tool, schema};

impl Tool {
    /// Whether the signature shows each key and enum value that `arguments` use and the schema lists, at every depth.
    pub(crate) fn signature_covers(&self, arguments: &Value) -> bool {
        let root = self.input_schema();
        covers(&root, vec![&root], &[&outline(self).kind], arguments)
    }
}

/// `schemas` apply to `value`, and `shown` is what the signature has in its place.
fn covers(root: &Value, schemas: Vec<&Value>, shown: &[&Kind], value: &Value) -> bool {
    let schemas = schema::branches(root, schemas);
    let shown: Vec<&Kind> = shown.iter().flat_map(|kind| alternatives(kind)).collect();
    let under = |key: &str| schemas.iter().filter_map(|schema| schema.get(key)).collect::<Vec<_>>();
    let objects =
        || shown.iter().filter_map(|kind| if let Kind::Object(object) = kind { Some(object) } else { None });
    match value {
        Value::Object(fields) => fields.iter().all(|(key, inner)| {
            let listed: Vec<_> = under("properties").into_iter().filter_map(|named| named.get(key)).collect();
            if listed.is_empty() {
                let others: Vec<_> =
                    objects().filter_map(|object| Some(&object.others.as_ref()?.kind)).collect();
                return covers(root, under("additionalProperties"), &others, inner);
            }
            let kinds: Vec<_> = objects().filter_map(|object| field(object, key)).collect();
            !kinds.is_empty() && covers(root, listed, &kinds, inner)
        }),
        Value::Array(items) => {
            let kinds = shown
                .iter()
                .filter_map(|kind| if let Kind::Array(items) = kind { Some(&items.kind) } else { None });
            let kinds: Vec<_> = kinds.collect();
            let tuples = schemas
                .iter()
                .flat_map(|schema| schema.list("prefixItems").iter().chain(schema.list("items")));
            let of_items: Vec<_> = under("items").into_iter().chain(tuples).collect();
            items.iter().all(|item| covers(root, of_items.clone(), &kinds, item))
        }
        scalar => {
            let lists =
                |schema: &&Value| schema.get("const") == Some(scalar) || schema.list("enum").contains(scalar);
            let literal = if scalar.is_null() { Kind::Null } else { Kind::Literal(scalar.clone()) };
            !schemas.iter().any(lists) || shown.contains(&&literal)
        }
    }
}

fn alternatives(kind: &Kind) -> Vec<&Kind> {
    match kind {
        Kind::Union(members) => members.iter().map(|member| &member.kind).collect(),
        other => vec![other],
    }
}

fn field<'a>(object: &'a Object, key: &str) -> Option<&'a Kind> {
    object.fields.iter().find(|field| field.key == key).map(|field| &field.value.kind)
}
