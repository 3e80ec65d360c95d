//! What a schema says about one place in the arguments.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use serde_json::Value;

use crate::json::Fields;
use crate::limits;
use crate::registry::schema;

/// A set of JSON types.
pub(super) type TypeSet = u8;
pub(super) const STRING: TypeSet = 1;
const INTEGER: TypeSet = 2;
const FRACTION: TypeSet = 4;
const BOOLEAN: TypeSet = 8;
pub(super) const ARRAY: TypeSet = 16;
const OBJECT: TypeSet = 32;
const NULL: TypeSet = 64;
const ANY: TypeSet = TypeSet::MAX;

/// What a schema says of keys that it does not name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum OtherKeys {
    /// It forbids them or is silent, and a silent server most often ignores them.
    Unexpected,
    /// It names some keys and expressly allows others.
    Allowed,
    /// They are the point: it describes a map, or an object of any form.
    Expected,
}

/// All the schemas that may describe one value, taken together.
pub(super) struct SchemaShape<'a> {
    pub types: TypeSet,
    /// The keys that it names.
    pub keys: BTreeSet<&'a str>,
    pub other_keys: OtherKeys,
    /// The only strings that are admitted, or none if others are too.
    pub choices: Vec<&'a str>,
    /// Also those that apply only under a condition.
    pub branches: Vec<&'a Value>,
}

impl<'a> SchemaShape<'a> {
    pub fn admits(&self, value: &Value) -> bool {
        self.types & type_of(value) != 0
    }

    pub fn names(&self, key: &str) -> bool {
        self.keys.contains(key)
    }

    /// Whether it neither names a key nor invites one.
    pub fn mentions_no_keys(&self) -> bool {
        let invites =
            |branch: &&Value| is_map(branch) || unnamed_keys(branch).is_some_and(|others| *others != false);
        self.keys.is_empty() && !self.branches.iter().any(invites)
    }

    /// Whether the object may be without `key`.
    pub fn is_optional(&self, key: &str) -> bool {
        let mut naming = self.branches.iter().filter(|branch| property(branch, key).is_some());
        naming.any(|branch| branch.list("required").iter().all(|required| required != key))
    }

    pub fn of_property(&self, key: &str) -> Vec<&'a Value> {
        // A key that a pattern may match is not known to be an additional one.
        let additional = |branch: &'a Value| {
            let additional = branch.get("additionalProperties").filter(|schema| schema.is_object());
            additional.filter(|_| branch.get("patternProperties").is_none())
        };
        self.branches
            .iter()
            .filter_map(|branch| property(branch, key).or_else(|| additional(branch)))
            .collect()
    }

    pub fn of_item(&self, index: usize) -> Vec<&'a Value> {
        let item = |array: &&'a Value| {
            let by_position = array.list("prefixItems").get(index).or(array.list("items").get(index));
            by_position.or(array.get("items").filter(|schema| schema.is_object()))
        };
        self.branches.iter().filter_map(item).collect()
    }
}

/// Works out the shapes in one schema, each once.
pub(in crate::gate) struct Shapes<'a> {
    pub(super) root: &'a Value,
    types: HashMap<*const Value, TypeSet>,
    known: HashMap<Vec<*const Value>, Rc<SchemaShape<'a>>>,
    /// Schemas and properties that were read so far.
    pub(super) steps: usize,
}

impl<'a> Shapes<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self { root, types: HashMap::new(), known: HashMap::new(), steps: 0 }
    }

    pub(super) fn of(&mut self, schemas: Vec<&'a Value>) -> Rc<SchemaShape<'a>> {
        let addresses: Vec<_> = schemas.iter().map(|schema| std::ptr::from_ref(*schema)).collect();
        if let Some(known) = self.known.get(&addresses) {
            return known.clone();
        }
        let shape = Rc::new(self.combine(schemas));
        self.steps += shape.branches.len() + shape.keys.len() + shape.choices.len();
        self.known.insert(addresses, shape.clone());
        shape
    }

    /// Whether the schema has a parameter at the path of keys, in any branch and through any lists. Every key of
    /// a map counts, and every key inside a parameter that is an object of any form.
    pub fn declares(&mut self, path: &[String]) -> bool {
        let mut schemas = vec![self.root];
        for (depth, key) in path.iter().enumerate() {
            let outer = self.of(schemas);
            let shapes = [self.of(outer.of_item(0)), outer];
            let is_free_form = |shape: &Rc<SchemaShape<'a>>| {
                !shape.branches.is_empty()
                    && shape.types & OBJECT != 0
                    && shape.other_keys == OtherKeys::Expected
            };
            if !shapes.iter().any(|shape| shape.names(key)) {
                let is_only_map = |shape: &SchemaShape<'a>| {
                    shape.keys.is_empty() && shape.branches.iter().copied().any(is_map)
                };
                return shapes.iter().any(|shape| is_free_form(shape) && (depth > 0 || is_only_map(shape)));
            }
            schemas = shapes.iter().flat_map(|shape| shape.of_property(key)).collect();
        }
        true
    }

    fn combine(&mut self, schemas: Vec<&'a Value>) -> SchemaShape<'a> {
        let types = schemas.iter().fold(0, |types, schema| types | self.admitted(schema, limits::DEPTH));
        let branches = schema::branches(self.root, schemas);
        let mut keys = BTreeSet::new();
        let with_conditional = schema::closure(self.root, branches.clone(), same_value);
        for branch in &with_conditional {
            let described = branch.get("properties").and_then(Value::as_object).into_iter().flatten();
            keys.extend(described.map(|(name, _)| name.as_str()));
            keys.extend(branch.list("required").iter().filter_map(Value::as_str));
        }
        let (mut other_keys, mut choices, mut is_any_string) = (OtherKeys::Unexpected, Vec::new(), false);
        for &branch in &branches {
            let admitted = self.admitted(branch, limits::DEPTH);
            let is_leaf = schema::target(self.root, branch).is_none()
                && schema::COMBINATORS.iter().all(|key| branch.list(key).is_empty());
            if admitted & OBJECT != 0 {
                other_keys = other_keys.max(other_keys_of(branch, is_leaf));
            }
            let before = choices.len();
            choices.extend(branch.list("enum").iter().chain(branch.get("const")).filter_map(Value::as_str));
            is_any_string |= is_leaf && admitted & STRING != 0 && choices.len() == before;
        }
        choices.retain(|_| !is_any_string);
        // A schema that requires keys and describes none has not tried to list them.
        if branches
            .iter()
            .all(|branch| branch.get("properties").or(branch.get("additionalProperties")).is_none())
        {
            other_keys = OtherKeys::Expected;
        }
        SchemaShape { types, keys, other_keys, choices, branches: with_conditional }
    }

    fn admitted(&mut self, schema: &'a Value, depth: usize) -> TypeSet {
        let address = std::ptr::from_ref(schema);
        if let Some(&known) = self.types.get(&address) {
            return known;
        }
        let Some(depth) = depth.checked_sub(1) else { return ANY };
        self.types.insert(address, ANY);
        let mut types = match schema.get("type") {
            Some(Value::Array(names)) => names.iter().fold(0, |types, name| types | named(name)),
            name => name.map_or(ANY, named),
        };
        types &= schema.get("const").map_or(ANY, type_of);
        if let Some(Value::Array(options)) = schema.get("enum") {
            types &= options.iter().fold(0, |types, option| types | type_of(option));
        }
        for part in schema.list("allOf").iter().chain(schema::target(self.root, schema)) {
            types &= self.admitted(part, depth);
        }
        for options in
            [schema.list("anyOf"), schema.list("oneOf")].into_iter().filter(|options| !options.is_empty())
        {
            types &= options.iter().fold(0, |types, option| types | self.admitted(option, depth));
        }
        self.types.insert(address, types);
        types
    }
}

fn property<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    object.get("properties")?.get(key)
}

/// The schemas that may apply to the same value as `schema`, and so may name its keys.
pub(super) fn same_value(schema: &Value) -> Vec<&Value> {
    let dependent =
        ["dependentSchemas", "dependencies"].iter().filter_map(|key| schema.get(key)?.as_object());
    let single = ["if", "then", "else"].iter().filter_map(|key| schema.get(key));
    let listed = schema::COMBINATORS.iter().flat_map(|key| schema.list(key));
    single.chain(dependent.flat_map(|named| named.values())).chain(listed).collect()
}

fn has_entries(schema: &Value, keyword: &str) -> bool {
    schema.get(keyword).and_then(Value::as_object).is_some_and(|entries| !entries.is_empty())
}

/// Whether the schema describes the values of keys that it does not name.
fn is_map(schema: &Value) -> bool {
    has_entries(schema, "patternProperties") || has_entries(schema, "additionalProperties")
}

fn unnamed_keys(schema: &Value) -> Option<&Value> {
    schema.field("additionalProperties").or(schema.field("unevaluatedProperties"))
}

fn other_keys_of(schema: &Value, is_leaf: bool) -> OtherKeys {
    let names_keys = has_entries(schema, "properties");
    match unnamed_keys(schema) {
        _ if is_map(schema) => OtherKeys::Expected,
        Some(Value::Bool(false)) => OtherKeys::Unexpected,
        Some(_) if names_keys => OtherKeys::Allowed,
        Some(_) => OtherKeys::Expected,
        // A branch that only requires keys leaves their description to the others.
        None if is_leaf && !names_keys && schema.list("required").is_empty() => OtherKeys::Expected,
        None => OtherKeys::Unexpected,
    }
}

fn named(name: &Value) -> TypeSet {
    match name.as_str() {
        Some("string") => STRING,
        Some("integer") => INTEGER,
        Some("number") => INTEGER | FRACTION,
        Some("boolean") => BOOLEAN,
        Some("array") => ARRAY,
        Some("object") => OBJECT,
        Some("null") => NULL,
        _ => ANY,
    }
}

fn type_of(value: &Value) -> TypeSet {
    match value {
        Value::Null => NULL,
        Value::Bool(_) => BOOLEAN,
        Value::Number(number) if number.as_f64().is_some_and(|float| float.fract() != 0.0) => FRACTION,
        Value::Number(_) => INTEGER,
        Value::String(_) => STRING,
        Value::Array(_) => ARRAY,
        Value::Object(_) => OBJECT,
    }
}
