//! A tool's schemas as types that both languages can write. What a type cannot say becomes a note.

use std::collections::{BTreeSet, HashMap};
use std::ptr;

use serde_json::Value;

use super::{MAX_SAFE_INTEGER, escape};
use crate::json::{self, Fields};
use crate::registry::{Tool, schema};
use crate::text;

/// Keywords that give a schema a type of its own.
const TYPING: [&str; 8] = ["$ref", "allOf", "anyOf", "const", "enum", "oneOf", "properties", "type"];
/// Keywords that are not worth a note.
const SILENT: [&str; 6] = ["$comment", "$defs", "$id", "definitions", "description", "title"];

#[derive(Default)]
pub(super) enum Type {
    #[default]
    Any,
    Null,
    Boolean,
    Integer,
    Number,
    String,
    /// A string, a boolean or an integer that JavaScript holds exactly.
    Literal(Value),
    Array(Box<Type>),
    /// An object with any keys.
    Map(Box<Type>),
    Object(Object),
    /// With no members, the type that nothing has.
    Union(Vec<Type>),
    /// One of [`Signature::definitions`].
    Named(String),
}

#[derive(Default)]
pub(super) struct Object {
    /// The required fields come first.
    pub fields: Vec<Field>,
    /// Whether the schema invites other keys.
    pub open: bool,
}

pub(super) struct Field {
    pub key: String,
    pub required: bool,
    pub value: Noted,
}

#[derive(Default)]
pub(super) struct Noted {
    pub of: Type,
    /// Not yet escaped.
    pub note: String,
}

pub(super) struct Signature {
    pub input: Noted,
    pub output: Noted,
    /// What `$ref`s point to. Each is written once, so cycles end and nothing multiplies.
    pub definitions: Vec<(String, Noted)>,
    pub names: TypeNames,
}

impl Signature {
    pub fn of(tool: &Tool) -> Self {
        let mut names = TypeNames::new(tool);
        let mut definitions = Vec::new();
        let mut read = |root: &Value| Reader::new(root, &mut names).read(&mut definitions);
        let input_schema = tool.input_schema();
        let mut input = read(&input_schema);
        let invites_keys = input_schema.field("additionalProperties").is_some_and(|rest| rest != false);
        if matches!(input.of, Type::Any | Type::Map(_)) && !invites_keys && input.note.is_empty() {
            input.of = Type::Object(Object::default());
        }
        let output = tool.output_schema().as_ref().map(read).unwrap_or_default();
        Self { input, output, definitions, names }
    }
}

/// Names for one stub's types. They end in digits from the tool's id, which keeps stubs apart, and have
/// no underscore, which keeps them apart from every function.
#[derive(Clone)]
pub(super) struct TypeNames {
    suffix: u64,
    uses: HashMap<String, usize>,
}

impl TypeNames {
    fn new(tool: &Tool) -> Self {
        let digest = hmac_sha256::Hash::hash(tool.id().as_str().as_bytes());
        let number = digest.first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes));
        Self { suffix: number % 1_000_000_000, uses: HashMap::new() }
    }

    pub fn fresh(&mut self, hint: &str) -> String {
        let mut stem = String::new();
        for word in text::head(hint, 32).split(|c: char| !c.is_ascii_alphabetic()) {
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

struct Reader<'a> {
    root: &'a Value,
    targets: Vec<(String, &'a Value)>,
    names: HashMap<*const Value, String>,
}

/// One schema while it is read.
#[derive(Default)]
struct Reading {
    /// Keywords that the type expresses.
    used: Vec<&'static str>,
    /// Notes on items and alternatives, which have no line of their own.
    inner: Vec<String>,
}

impl<'a> Reader<'a> {
    fn new(root: &'a Value, type_names: &mut TypeNames) -> Self {
        let mut reader = Self { root, targets: Vec::new(), names: HashMap::new() };
        for inner in schema::reachable(root) {
            let Some(target) = schema::target(root, inner) else { continue };
            reader.names.entry(ptr::from_ref(target)).or_insert_with(|| {
                let hint = inner.text("$ref").and_then(|path| path.rsplit('/').next());
                let name = type_names.fresh(hint.unwrap_or_default());
                reader.targets.push((name.clone(), target));
                name
            });
        }
        reader
    }

    fn read(&self, definitions: &mut Vec<(String, Noted)>) -> Noted {
        let mut found: Vec<_> =
            self.targets.iter().map(|(name, target)| (name.clone(), self.written_out(target))).collect();
        cut_alias_cycles(&mut found);
        definitions.append(&mut found);
        self.written_out(self.root)
    }

    fn child(&self, schema: &Value) -> Noted {
        match self.names.get(&ptr::from_ref(schema)) {
            Some(name) => Noted { of: Type::Named(name.clone()), note: String::new() },
            None => self.written_out(schema),
        }
    }

    fn written_out(&self, schema: &Value) -> Noted {
        let Value::Object(keywords) = schema else {
            return Noted {
                of: if schema == false { Type::Union(Vec::new()) } else { Type::Any },
                ..Noted::default()
            };
        };
        let mut reading = Reading::default();
        let of = self.type_of(schema, &mut reading);
        let constraints: Vec<_> = json::sorted_entries(keywords)
            .into_iter()
            .filter(|(key, value)| !reading.used.contains(&key.as_str()) && is_worth_a_note(key, value))
            .map(|(key, value)| format!("{key}={}", escape::json(value)))
            .collect();
        let mut parts =
            vec![schema.text("description").or(schema.text("title")).unwrap_or_default().trim().to_owned()];
        if !constraints.is_empty() {
            parts.push(format!("({})", constraints.join(", ")));
        }
        parts.append(&mut reading.inner);
        parts.retain(|part| !part.is_empty());
        Noted { of, note: parts.join(" ") }
    }

    /// The type comes from the most telling keyword. The others are left for the note.
    fn type_of(&self, schema: &Value, reading: &mut Reading) -> Type {
        reading.used.push("type");
        if let Some(literal) = schema.get("const").and_then(literal) {
            reading.used.push("const");
            return literal;
        }
        let choices = schema.get("enum").and_then(Value::as_array);
        if let Some(literals) = choices.and_then(|choices| choices.iter().map(literal).collect()) {
            reading.used.push("enum");
            return Type::Union(literals);
        }
        let has_fields =
            schema.get("properties").and_then(Value::as_object).is_some_and(|map| !map.is_empty());
        if !has_fields
            && schema.get("items").is_none()
            && let Some(composed) = self.composed(schema, reading)
        {
            return composed;
        }
        let mut kinds: Vec<_> =
            schema.list("type").iter().filter_map(Value::as_str).chain(schema.text("type")).collect();
        let mut seen = BTreeSet::new();
        kinds.retain(|kind| seen.insert(*kind));
        if kinds.is_empty() {
            kinds.extend(has_fields.then_some("object").or(schema.get("items").map(|_| "array")));
        }
        if schema.get("nullable") == Some(&Value::Bool(true)) && !kinds.is_empty() {
            reading.used.push("nullable");
            kinds.push("null");
        }
        if kinds.is_empty() {
            return Type::Any;
        }
        union(kinds.into_iter().map(|kind| self.of_kind(kind, schema, reading)).collect())
    }

    fn composed(&self, schema: &Value, reading: &mut Reading) -> Option<Type> {
        if let Some(name) =
            schema::target(self.root, schema).and_then(|to| self.names.get(&ptr::from_ref(to)))
        {
            reading.used.push("$ref");
            return Some(Type::Named(name.clone()));
        }
        let is_typed = |branch: &Value| TYPING.iter().any(|key| branch.get(key).is_some());
        let keyword = ["anyOf", "oneOf", "allOf"].into_iter().find(|&key| {
            let branches = schema.list(key);
            !branches.is_empty() && branches.iter().all(is_typed) && (key != "allOf" || branches.len() == 1)
        })?;
        reading.used.push(keyword);
        let mut members = Vec::new();
        for (index, branch) in schema.list(keyword).iter().enumerate() {
            let Noted { of, note } = self.child(branch);
            if !note.is_empty() {
                let label = match &of {
                    Type::Literal(value) => escape::json(value),
                    _ => branch
                        .text("type")
                        .filter(|kind| *kind != "object")
                        .map_or_else(|| format!("option {}", index + 1), str::to_owned),
                };
                reading.inner.push(format!("[{label}: {note}]"));
            }
            members.push(of);
        }
        Some(union(members))
    }

    fn of_kind(&self, kind: &str, schema: &Value, reading: &mut Reading) -> Type {
        match kind {
            "null" => Type::Null,
            "boolean" => Type::Boolean,
            "integer" => Type::Integer,
            "number" => Type::Number,
            "string" => Type::String,
            // After `prefixItems`, `items` types only the rest.
            "array" if schema.get("prefixItems").is_some() => Type::Array(Box::default()),
            "array" => Type::Array(self.element(schema, "items", reading)),
            "object" => self.object(schema, reading),
            _ => {
                reading.used.retain(|keyword| *keyword != "type");
                Type::Any
            }
        }
    }

    fn element(&self, schema: &Value, keyword: &'static str, reading: &mut Reading) -> Box<Type> {
        let Some(element) = schema.get(keyword).filter(|element| !element.is_array()) else {
            return Box::default();
        };
        reading.used.push(keyword);
        let Noted { of, note } = self.child(element);
        if !note.is_empty() {
            reading.inner.push(format!("[each: {note}]"));
        }
        Box::new(of)
    }

    fn object(&self, schema: &Value, reading: &mut Reading) -> Type {
        reading.used.extend(["properties", "required"]);
        let mut required: BTreeSet<_> = schema.list("required").iter().filter_map(Value::as_str).collect();
        let properties = schema.get("properties").and_then(Value::as_object);
        let mut fields = Vec::new();
        for (key, property) in properties.map(json::sorted_entries).unwrap_or_default() {
            let mut value = self.child(property);
            drop_echo(&mut value.note, key, property);
            fields.push(Field { key: key.clone(), required: required.remove(key.as_str()), value });
        }
        fields.extend(required.into_iter().map(|key| Field {
            key: key.to_owned(),
            required: true,
            value: Noted::default(),
        }));
        fields.sort_by_key(|field| !field.required);

        let rest = schema.field("additionalProperties");
        let closed = rest.is_some_and(|rest| rest == false) && schema.get("patternProperties").is_none();
        if fields.is_empty() && !closed {
            return match rest {
                Some(Value::Bool(false)) => Type::Map(Box::default()),
                _ => Type::Map(self.element(schema, "additionalProperties", reading)),
            };
        }
        if rest.is_some_and(|rest| rest.as_object().is_none_or(|keywords| keywords.is_empty())) {
            reading.used.push("additionalProperties");
        }
        Type::Object(Object {
            fields,
            open: !closed && (rest.is_some() || schema.get("patternProperties").is_some()),
        })
    }
}

fn is_worth_a_note(key: &str, value: &Value) -> bool {
    // Zod gives every integer the safe range, and every record string keys.
    let is_implied = match key {
        "minimum" | "maximum" => value.as_i64().map(i64::unsigned_abs) == Some(MAX_SAFE_INTEGER),
        "propertyNames" => *value == serde_json::json!({"type": "string"}),
        _ => false,
    };
    !is_implied && !SILENT.contains(&key) && !key.starts_with("x-")
}

/// Pydantic titles each field with its own name, which says nothing.
fn drop_echo(note: &mut String, key: &str, property: &Value) {
    if let (None, Some(title)) = (property.text("description"), property.text("title"))
        && title.replace(' ', "_").eq_ignore_ascii_case(key)
        && let Some(rest) = note.strip_prefix(title)
    {
        *note = rest.trim_start().to_owned();
    }
}

fn literal(value: &Value) -> Option<Type> {
    match value {
        Value::Null => Some(Type::Null),
        Value::Number(number) if number.as_i64()?.unsigned_abs() > MAX_SAFE_INTEGER => None,
        Value::Array(_) | Value::Object(_) => None,
        _ => Some(Type::Literal(value.clone())),
    }
}

fn union(members: Vec<Type>) -> Type {
    let mut flat = Vec::new();
    for member in members {
        match member {
            Type::Union(inner) => flat.extend(inner),
            single => flat.push(single),
        }
    }
    if flat.len() == 1 { flat.pop().unwrap_or_default() } else { Type::Union(flat) }
}

/// Neither language allows `A = A | B`: a cycle has to pass through an object or an array. This
/// settles the definitions that end, and widens the bare references of those that are left.
fn cut_alias_cycles(definitions: &mut [(String, Noted)]) {
    fn alternatives(of: &mut Type) -> &mut [Type] {
        match of {
            Type::Union(members) => members,
            single => std::slice::from_mut(single),
        }
    }
    let mut waiting = HashMap::new();
    let mut users: HashMap<String, Vec<String>> = HashMap::new();
    let mut settled = Vec::new();
    for (name, definition) in &mut *definitions {
        for member in alternatives(&mut definition.of) {
            if let Type::Named(target) = member {
                users.entry(target.clone()).or_default().push(name.clone());
                *waiting.entry(name.clone()).or_insert(0_usize) += 1;
            }
        }
        if !waiting.contains_key(name) {
            settled.push(name.clone());
        }
    }
    while let Some(name) = settled.pop() {
        waiting.remove(&name);
        for user in users.remove(&name).unwrap_or_default() {
            if let Some(count) = waiting.get_mut(&user) {
                *count -= 1;
                settled.extend((*count == 0).then_some(user));
            }
        }
    }
    for member in definitions.iter_mut().flat_map(|(_, definition)| alternatives(&mut definition.of)) {
        if matches!(member, Type::Named(target) if waiting.contains_key(target)) {
            *member = Type::Any;
        }
    }
}

/// Whether `key` is made only of what an identifier in either language may hold.
pub(super) fn is_word(key: &str) -> bool {
    key.starts_with(|c: char| !c.is_ascii_digit())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The lines of a function's documentation: each note that is not empty, after its label.
pub(super) fn documentation<'a>(
    tool: &'a Tool,
    notes: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> String {
    let description = Some(tool.about().trim()).filter(|text| !text.is_empty());
    let notes = notes.into_iter().filter(|(_, note)| !note.is_empty() && Some(*note) != description);
    let lines = description
        .map(str::to_owned)
        .into_iter()
        .chain(notes.map(|(label, note)| format!("{label}: {note}")));
    lines.collect::<Vec<_>>().join("\n")
}

/// `members` without repeats, in order.
pub(super) fn distinct(mut members: Vec<String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    members.retain(|member| seen.insert(member.clone()));
    members
}
