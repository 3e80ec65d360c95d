//! A schema as a tree of types. Any keyword that a type does not express stays beside it, so nothing is lost.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::registry::schema::{COMBINATORS, DEFINITIONS, is_schema, is_type, names_type};
use crate::text;

/// Tells an MCP client to copy an argument into an HTTP header, which is nothing to the model.
const TRANSPORT_KEYWORD: &str = "x-mcp-header";

#[derive(Clone, Default, PartialEq)]
pub(super) struct Node {
    pub kind: Type,
    pub default: Option<Value>,
    /// Only in a signature: there is a default, too long to show.
    pub omits_default: bool,
    pub keywords: BTreeMap<String, Value>,
    /// Only in a signature, where it stands for the description.
    pub hint: Option<String>,
    pub description: Option<String>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) enum Type {
    #[default]
    Any,
    Never,
    Null,
    Boolean,
    Integer,
    Number,
    String,
    /// A string, a number or a boolean.
    Literal(Value),
    Array(Box<Node>),
    Object(Object),
    /// Two or more alternatives, from `anyOf`, `enum` or a list of types.
    Union(Vec<Node>),
    /// `oneOf`, `allOf`, or an `anyOf` of one.
    Combined(&'static str, Vec<Node>),
    Reference(String),
    /// Only in a signature: a type, or further alternatives, that it leaves out.
    Omitted,
    /// Only in a signature: an object whose fields it leaves out.
    OmittedObject,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Object {
    /// The required fields in the schema's order, and then the others.
    pub fields: Vec<Field>,
    /// `additionalProperties`.
    pub others: Option<Box<Node>>,
    /// Only in a signature: there are more fields.
    pub omits_fields: bool,
}

#[derive(Clone, PartialEq)]
pub(super) struct Field {
    pub key: String,
    pub required: bool,
    pub value: Node,
}

/// A tool's parameters, and the named types that they refer to.
pub(super) struct Tree {
    pub root: Node,
    pub named: BTreeMap<String, Node>,
}

impl Tree {
    /// The tree of a tool's parameters, which are an object whether or not the schema says so.
    pub fn of_parameters(mut schema: Value, tool_name: &str) -> Option<Self> {
        schema.as_object_mut()?.insert("type".into(), "object".into());
        Self::of(schema, tool_name)
    }

    /// `None` if something that should be a schema is not one.
    pub fn of(schema: Value, tool_name: &str) -> Option<Self> {
        let Value::Object(mut keywords) = schema else { return None };
        let mut named = BTreeMap::new();
        for container in DEFINITIONS {
            let Some(definitions) = keywords.remove(container) else { continue };
            let Value::Object(definitions) = definitions else { return None };
            for (name, schema) in definitions {
                let node = Node::of(schema, &name)?;
                if named.insert(name, node).is_some() {
                    return None;
                }
            }
        }
        Some(Self { root: Node::of(keywords.into(), tool_name)?, named })
    }
}

impl From<Type> for Node {
    fn from(kind: Type) -> Self {
        Self { kind, ..Self::default() }
    }
}

impl Node {
    /// `name` is what the schema stands under, since a title that only repeats it is dropped.
    fn of(schema: Value, name: &str) -> Option<Self> {
        let mut keywords = match schema {
            Value::Object(keywords) => keywords,
            Value::Bool(admits) => return Some(if admits { Type::Any } else { Type::Never }.into()),
            _ => return None,
        };
        keywords.remove(TRANSPORT_KEYWORD);
        take(&mut keywords, "title", |title| title.as_str().is_some_and(|title| repeats(title, name)));
        let description = take(&mut keywords, "description", Value::is_string);
        Some(Self {
            kind: kind(&mut keywords)?,
            default: keywords.remove("default"),
            description: description.as_ref().and_then(Value::as_str).map(str::to_owned),
            keywords: keywords.into_iter().collect(),
            ..Self::default()
        })
    }

    /// This node, and its members if it is a union.
    pub fn with_alternatives(&self) -> impl Iterator<Item = &Self> {
        let members = if let Type::Union(members) = &self.kind { members.as_slice() } else { &[] };
        [self].into_iter().chain(members)
    }

    /// The types that a value may have, with unions and their like spelt out.
    pub fn members(&self) -> Vec<&Self> {
        match &self.kind {
            Type::Combined("allOf", parts) if parts.len() > 1 => vec![self],
            Type::Union(members) | Type::Combined(_, members) => {
                members.iter().flat_map(Self::members).collect()
            }
            _ => vec![self],
        }
    }

    /// Whether it is a type and nothing more.
    pub fn is_bare(&self) -> bool {
        self.default.is_none()
            && self.keywords.is_empty()
            && self.hint.is_none()
            && self.description.is_none()
    }
}

impl Type {
    /// The alternatives as one type, with those of any bare union among them spliced in.
    pub fn union(alternatives: impl IntoIterator<Item = Node>) -> Self {
        let mut members = Vec::new();
        for alternative in alternatives {
            let is_bare = alternative.is_bare();
            match alternative.kind {
                Self::Union(inner) if is_bare => members.extend(inner),
                _ => members.push(alternative),
            }
        }
        match members.as_slice() {
            [only] if only.is_bare() => only.kind.clone(),
            [_] => Self::Combined("anyOf", members),
            _ => Self::Union(members),
        }
    }
}

impl Object {
    /// Whether the schema invites other keys.
    pub fn is_open(&self) -> bool {
        self.others.as_ref().is_some_and(|others| others.kind != Type::Never)
    }

    /// Whether it takes any keys, and lists none.
    pub fn is_map(&self) -> bool {
        self.fields.is_empty() && (self.others.is_none() || self.is_open())
    }
}

/// Whether a title is only the name again, as generators write it: `Repo Path`, or `searchArguments` for a tool.
fn repeats(title: &str, name: &str) -> bool {
    text::letters(title.strip_suffix("Arguments").unwrap_or(title)).eq(text::letters(name))
}

fn take(keywords: &mut Map<String, Value>, key: &str, fits: impl Fn(&Value) -> bool) -> Option<Value> {
    keywords.get(key).is_some_and(fits).then(|| keywords.remove(key))?
}

fn take_list(keywords: &mut Map<String, Value>, key: &str) -> Option<Vec<Value>> {
    let list = take(keywords, key, |list| list.get(0).is_some());
    list?.as_array_mut().map(std::mem::take)
}

/// Takes the keywords that make up the type. Where several would each give one, all but a plain `type` stay.
fn kind(keywords: &mut Map<String, Value>) -> Option<Type> {
    let mut sources =
        ["$ref", "const", "enum"].into_iter().chain(COMBINATORS).filter(|key| keywords.contains_key(*key));
    let (source, has_rival) = (sources.next(), sources.next().is_some());
    let is_untyped = !keywords.contains_key("type");
    match source {
        _ if has_rival => {}
        Some(key @ ("const" | "enum")) => {
            if let Some(literals) = literals(keywords, key) {
                return Some(literals);
            }
        }
        Some("$ref") if is_untyped => {
            if let Some(name) = keywords.get("$ref")?.as_str().and_then(referenced_name).map(str::to_owned) {
                keywords.remove("$ref");
                return Some(Type::Reference(name));
            }
        }
        Some(key) if is_untyped => {
            if let Some(members) = take_list(keywords, key) {
                let nodes = members.into_iter().map(|member| Node::of(member, "")).collect::<Option<_>>()?;
                return Some(if key == "anyOf" { Type::union(nodes) } else { Type::Combined(key, nodes) });
            }
        }
        _ => {}
    }
    if let Some(name) = take(keywords, "type", is_type) {
        return typed(name.as_str()?, keywords);
    }
    let are_types =
        keywords.get("type").and_then(Value::as_array).is_some_and(|names| names.iter().all(is_type));
    let Some(names) = (source.is_none() && are_types).then(|| take_list(keywords, "type")).flatten() else {
        return Some(Type::Any);
    };
    let members = names.iter().map(|name| {
        let mut member = Node::from(typed(name.as_str()?, keywords)?);
        // Required keys that have no field belong with those that have one.
        member.keywords.extend((name == "object").then(|| keywords.remove_entry("required")).flatten());
        Some(member)
    });
    Some(Type::union(members.collect::<Option<Vec<_>>>()?))
}

/// The name in a reference to one of the root's definitions.
pub(super) fn referenced_name(reference: &str) -> Option<&str> {
    let (container, name) = reference.strip_prefix("#/")?.split_once('/')?;
    (DEFINITIONS.contains(&container) && !name.contains(['/', '~', '%'])).then_some(name)
}

/// The choices of `const` or `enum`, if all are scalars of the declared type, which then says nothing more.
fn literals(keywords: &mut Map<String, Value>, key: &str) -> Option<Type> {
    let listed = keywords.get(key)?;
    let choices = if key == "enum" { listed.as_array()?.as_slice() } else { std::slice::from_ref(listed) };
    let admits = |name: &str| keywords.get("type").is_none_or(|types| names_type(types, name));
    let literal = |choice: &Value| {
        let fits = match choice {
            Value::Null => return admits("null").then(|| Type::Null.into()),
            Value::Bool(_) => admits("boolean"),
            Value::Number(number) => admits("number") || (admits("integer") && !number.is_f64()),
            Value::String(_) => admits("string"),
            Value::Array(_) | Value::Object(_) => false,
        };
        fits.then(|| Node::from(Type::Literal(choice.clone())))
    };
    let members = choices.iter().map(literal).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())?;
    keywords.remove(key);
    keywords.remove("type");
    Some(Type::union(members))
}

fn typed(name: &str, keywords: &mut Map<String, Value>) -> Option<Type> {
    Some(match name {
        "null" => Type::Null,
        "boolean" => Type::Boolean,
        "integer" => Type::Integer,
        "number" => Type::Number,
        "string" => Type::String,
        "array" => {
            let items = take(keywords, "items", is_schema).unwrap_or(true.into());
            Type::Array(Box::new(Node::of(items, "")?))
        }
        "object" => Type::Object(object(keywords)?),
        _ => return None,
    })
}

fn object(keywords: &mut Map<String, Value>) -> Option<Object> {
    let mut properties = match take(keywords, "properties", Value::is_object) {
        Some(Value::Object(properties)) => properties,
        _ => Map::new(),
    };
    let mut fields = Vec::new();
    let mut add = |key: String, required, schema| {
        fields.push(Field { value: Node::of(schema, &key)?, key, required });
        Some(())
    };
    if let Some(Value::Array(required)) = keywords.get_mut("required") {
        let is_listed = |key: &Value| key.as_str().is_some_and(|key| properties.contains_key(key));
        let (listed, unlisted): (Vec<_>, Vec<_>) = required.drain(..).partition(is_listed);
        *required = unlisted;
        for (key, schema) in listed.iter().filter_map(|key| properties.shift_remove_entry(key.as_str()?)) {
            add(key, true, schema)?;
        }
    }
    take(keywords, "required", |unlisted| unlisted.as_array().is_some_and(Vec::is_empty));
    for (key, schema) in properties {
        add(key, false, schema)?;
    }
    let others = match take(keywords, "additionalProperties", is_schema) {
        Some(others) => Some(Box::new(Node::of(others, "")?)),
        None => None,
    };
    Some(Object { fields, others, omits_fields: false })
}
