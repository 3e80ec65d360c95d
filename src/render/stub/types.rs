//! A tool's schemas as trees that both languages can write. What a type cannot say becomes a note.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value, json};

use super::MAX_SAFE_INTEGER;
use crate::json::{self, Fields};
use crate::registry::{Tool, schema};
use crate::render::notation::inert;
use crate::render::tree::{Node, Tree, Type};
use crate::text;

pub(super) struct Function {
    pub input: Node,
    pub output: Node,
    /// What `$ref`s point to. Each is written once, so cycles end and nothing multiplies.
    pub definitions: BTreeMap<String, Node>,
    pub names: TypeNames,
}

impl Function {
    pub fn of(tool: &Tool) -> Self {
        let (mut names, mut definitions) = (TypeNames::new(tool), BTreeMap::new());
        let mut read = |schema: Value| match Tree::of(simplified(&schema, &mut names), tool.id().name()) {
            Some(Tree { root, mut named }) => {
                definitions.append(&mut named);
                root
            }
            None => Node { keywords: [("schema".into(), schema)].into(), ..Node::default() },
        };
        let (input, output) = (read(tool.input_schema()), tool.output_schema().map(read).unwrap_or_default());
        widen_alias_cycles(&mut definitions);
        Self { input, output, definitions, names }
    }
}

/// Names for one stub's types. They end in digits from the tool's id, which keeps stubs apart, and have
/// no underscore, which keeps them apart from every function.
pub(super) struct TypeNames {
    suffix: u64,
    uses: HashMap<String, usize>,
}

impl TypeNames {
    fn new(tool: &Tool) -> Self {
        let digest = hmac_sha256::Hash::hash(tool.id().as_str().as_bytes());
        let number = u64::from_be_bytes(*digest.first_chunk().expect("a hash has 32 bytes"));
        Self { suffix: number % 1_000_000_000, uses: HashMap::new() }
    }

    /// A new name for the type that stands under `key`.
    pub fn fresh(&mut self, key: &str) -> String {
        let mut stem = String::new();
        for word in text::head(key, 32).split(|c: char| !c.is_ascii_alphabetic()) {
            let mut letters = word.chars();
            stem.extend(letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters));
        }
        let stem = if stem.is_empty() { "T".to_owned() } else { stem };
        let uses = self.uses.entry(stem.clone()).or_default();
        *uses += 1;
        let ordinal = if *uses > 1 { uses.to_string() } else { String::new() };
        format!("{stem}{ordinal}{:09}", self.suffix)
    }
}

/// `root` in the keywords that have a type in both languages, with each target of a reference under a fresh name.
fn simplified(root: &Value, type_names: &mut TypeNames) -> Value {
    let (mut names, mut targets) = (HashMap::new(), Map::new());
    for reference in schema::reachable(root).into_iter().filter_map(|inner| inner.text("$ref")) {
        if let Some(target) = schema::resolve(root, reference).filter(|_| !names.contains_key(reference)) {
            let name = type_names.fresh(reference.rsplit('/').next().unwrap_or(reference));
            names.insert(reference, format!("#/$defs/{name}"));
            targets.insert(name, without_definitions(target));
        }
    }
    let mut simple = without_definitions(root);
    json::set(&mut simple, "$defs", targets);
    schema::edit_each(&mut simple, &mut |keywords| {
        if let Some(renamed) = keywords.remove("$ref").and_then(|reference| names.get(reference.as_str()?)) {
            keywords.insert("$ref".into(), renamed.as_str().into());
        }
        simplify(keywords);
    });
    simple
}

fn without_definitions(schema: &Value) -> Value {
    let Value::Object(keywords) = schema else { return schema.clone() };
    let own = keywords.iter().filter(|(key, _)| !schema::DEFINITIONS.contains(&key.as_str()));
    own.map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn simplify(keywords: &mut Map<String, Value>) {
    keywords.retain(|key, value| match key.as_str() {
        // Zod gives every integer the safe range, and every record string keys.
        "minimum" | "maximum" => value.as_i64().map(i64::unsigned_abs) != Some(MAX_SAFE_INTEGER),
        "propertyNames" => *value != json!({"type": "string"}),
        key => !matches!(key, "$comment" | "$id") && !key.starts_with("x-"),
    });
    // A literal type cannot be a fraction, or an integer that JavaScript rounds.
    let is_inexact = |value: &Value| {
        value.is_number() && value.as_i64().is_none_or(|n| n.unsigned_abs() > MAX_SAFE_INTEGER)
    };
    let has_inexact =
        |listed: &Value| is_inexact(listed) || listed.as_array().into_iter().flatten().any(is_inexact);
    for (key, in_note) in [("const", "value"), ("enum", "values")] {
        if keywords.get(key).is_some_and(has_inexact) {
            let listed = keywords.remove(key);
            keywords.extend(listed.map(|listed| (in_note.into(), listed)));
        }
    }
    let required = keywords.get("required").and_then(Value::as_array).cloned();
    if let Some(Value::Object(properties)) = keywords.get_mut("properties") {
        for key in required.iter().flatten().filter_map(Value::as_str) {
            properties.entry(key).or_insert(json!({}));
        }
    }
    if keywords.contains_key("patternProperties")
        && keywords.get("additionalProperties").is_none_or(|rest| rest == false)
    {
        keywords.insert("additionalProperties".into(), true.into());
    }
    let has_fields =
        keywords.get("properties").and_then(Value::as_object).is_some_and(|fields| !fields.is_empty());
    let is_typed = |branch: &Value| {
        ["$ref", "const", "enum", "properties", "type"].iter().any(|key| branch.get(key).is_some())
    };
    let is_union =
        |key: &&str| keywords.get(*key).and_then(Value::as_array).is_some_and(|all| all.iter().all(is_typed));
    if has_fields || keywords.contains_key("items") {
        keywords.entry("type").or_insert(if has_fields { "object" } else { "array" }.into());
    } else if keywords.contains_key("$ref") || ["anyOf", "oneOf"].iter().any(is_union) {
        keywords.remove("type");
    }
    if let (Some(Value::Bool(true)), Some(Value::String(own))) =
        (keywords.get("nullable"), keywords.get("type"))
    {
        keywords.insert("type".into(), json!([own, "null"]));
        keywords.remove("nullable");
    }
}

impl Node {
    /// All that the type does not say, with the notes on items and alternatives, which have no line of their own.
    /// It is not yet escaped.
    pub(super) fn note(&self) -> String {
        let mut keywords = self.keywords.clone();
        keywords.extend(self.default.clone().map(|default| ("default".into(), default)));
        let title = keywords.remove("title");
        let about = self.description.as_deref().or(title.as_ref().and_then(Value::as_str));
        let constraints: Vec<_> =
            keywords.iter().map(|(key, value)| format!("{key}={}", inert(value))).collect();
        let constraints = (!constraints.is_empty()).then(|| format!("({})", constraints.join(", ")));
        let labelled = |label: &str, inner: &Self| {
            Some(inner.note()).filter(|note| !note.is_empty()).map(|note| format!("[{label}: {note}]"))
        };
        let inner = match &self.kind {
            Type::Array(items) => Vec::from_iter(labelled("each", items)),
            Type::Object(object) => {
                Vec::from_iter(object.others.as_ref().and_then(|others| labelled("each other key", others)))
            }
            Type::Combined("allOf", parts) if parts.len() > 1 => vec![self.kind.to_string()],
            Type::Union(members) | Type::Combined(_, members) => {
                let note = |(number, member): (usize, &Self)| match &member.kind {
                    Type::Literal(value) => labelled(&inert(value), member),
                    _ => labelled(&format!("option {number}"), member),
                };
                (1..).zip(members).filter_map(note).collect()
            }
            _ => Vec::new(),
        };
        let parts = about.map(|about| about.trim().to_owned()).into_iter().chain(constraints).chain(inner);
        parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
    }
}

/// Neither language allows `A = A | B`: a cycle has to pass through an object or an array. This
/// settles the definitions that end, and lets those that are left take any value.
fn widen_alias_cycles(definitions: &mut BTreeMap<String, Node>) {
    let mut waiting = HashMap::new();
    let mut users: HashMap<String, Vec<String>> = HashMap::new();
    for (name, definition) in &*definitions {
        for member in definition.members() {
            if let Type::Reference(target) = &member.kind {
                users.entry(target.clone()).or_default().push(name.clone());
                *waiting.entry(name.clone()).or_insert(0_usize) += 1;
            }
        }
    }
    let mut settled: Vec<_> =
        definitions.keys().filter(|name| !waiting.contains_key(*name)).cloned().collect();
    while let Some(name) = settled.pop() {
        waiting.remove(&name);
        for user in users.remove(&name).into_iter().flatten() {
            let count = waiting.get_mut(&user).expect("a user waits until its last target is settled");
            *count -= 1;
            settled.extend((*count == 0).then_some(user));
        }
    }
    for name in waiting.keys() {
        definitions.get_mut(name).expect("only definitions wait").kind = Type::Any;
    }
}

/// Whether `key` is made only of what an identifier in either language may hold.
pub(super) fn is_identifier(key: &str) -> bool {
    key.starts_with(|c: char| !c.is_ascii_digit())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The lines of a function's documentation: each note that is not empty, after its label.
pub(super) fn documentation<'a>(tool: &Tool, notes: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let description = Some(tool.about().trim()).filter(|text| !text.is_empty());
    let notes = notes.into_iter().filter(|(_, note)| !note.is_empty() && Some(note.as_str()) != description);
    let notes = notes.map(|(label, note)| format!("{label}: {note}"));
    description.map(str::to_owned).into_iter().chain(notes).collect::<Vec<_>>().join("\n")
}
