//! A tool as its name and parameters: the tree of its schema, cut down to what a call needs.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::tree::{Field, Node, Object, Tree, Type};
use super::{hint, notation};
use crate::registry::{Signature, Tool};
use crate::text::{self, words};

/// The bytes that a field may take before its nested fields or last choices are left out.
const REQUIRED_FIELD_BYTES: usize = 400;
const OPTIONAL_FIELD_BYTES: usize = 90;
/// The bytes of an object's fields past which the optional ones, and then the required ones, are left out.
const OPTIONAL_FIELDS_END: usize = 400;
const REQUIRED_FIELDS_END: usize = 1_200;
/// What is shown of choices that do not all fit. A few tell their form, and more would still not be all.
const SAMPLE_BYTES: usize = 16;
const DEFAULT_BYTES: usize = 24;
/// These two bound the work on a schema whose references multiply or recurse.
const DEPTH: usize = 12;
const VISITS: usize = 4_000;

/// Keywords that decide which keys or choices a value has. A signature cannot show one that the tree did not make a type of.
#[rustfmt::skip]
const STRUCTURAL: [&str; 15] = [
    "$dynamicRef", "$ref", "allOf", "anyOf", "const", "dependencies", "dependentRequired", "dependentSchemas",
    "enum", "if", "items", "oneOf", "prefixItems", "properties", "type",
];

pub(super) fn write(tool: &Tool) -> Signature {
    let root = outline(tool, true);
    let text = notation::line(tool.wire_name(), &root);
    Signature {
        digest: xxh3_64(text.as_bytes()),
        text: text.into(),
        hides_required: omits(&root, false),
        omits_anything: omits(&root, true),
        needs_summary: name_says_little(tool),
    }
}

pub(super) fn digest_without_hints(tool: &Tool) -> u64 {
    xxh3_64(notation::line(tool.wire_name(), &outline(tool, false)).as_bytes())
}

/// What the signature shows of the tool's schema.
fn outline(tool: &Tool, with_hints: bool) -> Node {
    let Some(Tree { mut root, named }) = Tree::of_parameters(tool.input_schema(), tool.id().name()) else {
        return Type::Omitted.into();
    };
    // Generators often put a tool's parameters behind one reference.
    let target = root.keywords.get("$ref").and_then(Value::as_str).and_then(super::tree::referenced_name);
    if let Some(target) = target.filter(|_| root.kind == Type::Object(Object::default())) {
        root = Type::Reference(target.to_owned()).into();
    }
    let mut outline = Outliner { named: &named, with_hints, visits: 0 }.kind(&root, 0);
    if let (Type::Object(shown), Type::Object(whole)) = (&mut outline, &root.kind) {
        // `obj` says that any keys will do, but `()` says that there are none.
        let invites_keys = whole.fields.is_empty() && whole.others.as_deref() == Some(&Node::default());
        shown.others = shown.others.take().or(invites_keys.then(Box::default));
    }
    if matches!(outline, Type::Object(_)) { outline } else { Type::Omitted }.into()
}

struct Outliner<'a> {
    named: &'a BTreeMap<String, Node>,
    with_hints: bool,
    visits: usize,
}

impl Outliner<'_> {
    fn kind(&mut self, node: &Node, depth: usize) -> Type {
        self.visits += 1;
        let is_inexpressible = STRUCTURAL.iter().any(|key| node.keywords.contains_key(*key));
        if depth > DEPTH || self.visits > VISITS || is_inexpressible {
            return if matches!(node.kind, Type::Object(_)) { Type::OmittedObject } else { Type::Omitted };
        }
        match &node.kind {
            Type::Array(items) => Type::Array(Box::new(self.kind(items, depth + 1).into())),
            Type::Object(object) => self.object(node, object, depth),
            Type::Reference(name) => {
                self.named.get(name).map_or(Type::Omitted, |to| self.kind(to, depth + 1))
            }
            Type::Combined("allOf", parts) if parts.len() > 1 => Type::Omitted,
            Type::Union(members) | Type::Combined(_, members) => {
                distinct_union(members.iter().map(|member| self.kind(member, depth + 1)))
            }
            scalar => scalar.clone(),
        }
    }

    fn object(&mut self, node: &Node, whole: &Object, depth: usize) -> Type {
        let unlisted = node.keywords.get("required").and_then(Value::as_array).into_iter().flatten();
        let untyped = |key: &str| Field { key: key.into(), required: true, value: Node::default() };
        let unlisted: Vec<_> = unlisted.filter_map(Value::as_str).map(untyped).collect();
        let (required, optional) =
            whole.fields.split_at(whole.fields.partition_point(|field| field.required));
        // By name, so that a server which reorders its parameters does not change the signature.
        let mut optional: Vec<_> = optional.iter().collect();
        optional.sort_by_key(|field| &field.key);
        let mut shown = Object::default();
        let mut bytes = 0;
        for field in required.iter().chain(&unlisted).chain(optional) {
            let field = self.field(field, &whole.fields, depth);
            // A hint must not cost another field its place.
            bytes += field.to_string().len() - field.value.hint.as_ref().map_or(0, String::len);
            if field.required && bytes > REQUIRED_FIELDS_END {
                return Type::OmittedObject;
            }
            if !field.required && bytes > OPTIONAL_FIELDS_END {
                shown.omits_fields = true;
                break;
            }
            shown.fields.push(field);
        }
        let others = whole.others.as_deref().map(|others| self.kind(others, depth + 1));
        shown.others =
            others.filter(|kind| !matches!(kind, Type::Any | Type::Never)).map(|kind| Box::new(kind.into()));
        shown.omits_fields |= node.keywords.contains_key("patternProperties");
        Type::Object(shown)
    }

    fn field(&mut self, field: &Field, siblings: &[Field], depth: usize) -> Field {
        let mut kind = self.kind(&field.value, depth + 1);
        // Leaving an optional argument out says the same as null.
        if let (false, Type::Union(members)) = (field.required, &kind) {
            let kinds = members.iter().map(|member| member.kind.clone());
            kind = distinct_union(kinds.filter(|kind| *kind != Type::Null));
        }
        let kind = shortened(kind, if field.required { REQUIRED_FIELD_BYTES } else { OPTIONAL_FIELD_BYTES });
        let default = field.value.default.as_ref().filter(|default| !field.required && surprises(default));
        let omits_default = default.is_some_and(|default| default.to_string().len() > DEFAULT_BYTES);
        let value = Node {
            hint: self.with_hints.then(|| hint::of(field, &kind, siblings)).flatten(),
            default: default.filter(|_| !omits_default).cloned(),
            omits_default,
            ..kind.into()
        };
        Field { key: field.key.clone(), required: field.required, value }
    }
}

/// The union of the kinds, each once.
fn distinct_union(kinds: impl Iterator<Item = Type>) -> Type {
    let mut seen = BTreeSet::new();
    let members = kinds.flat_map(|kind| match kind {
        Type::Union(members) => members,
        other => vec![other.into()],
    });
    Type::union(members.filter(|member| seen.insert(member.to_string())).collect::<Vec<_>>())
}

/// `kind`, or as much of it as fits in about `bytes`.
fn shortened(kind: Type, bytes: usize) -> Type {
    if kind.to_string().len() <= bytes {
        return kind;
    }
    match kind {
        Type::Array(items) => Type::Array(Box::new(shortened(items.kind, bytes).into())),
        Type::Object(_) => Type::OmittedObject,
        Type::Union(members) => {
            let has_only_literals = members.iter().all(|member| matches!(member.kind, Type::Literal(_)));
            let mut room = if has_only_literals { SAMPLE_BYTES } else { bytes };
            distinct_union(members.into_iter().map(|member| {
                let is_object = matches!(member.kind, Type::Object(_));
                let kind = if is_object { Type::OmittedObject } else { member.kind };
                room = room.saturating_sub(kind.to_string().len());
                if room > 0 { kind } else { Type::Omitted }
            }))
        }
        _ => Type::Omitted,
    }
}

/// Whether a default does something, where a reader would expect nothing, off or none.
fn surprises(default: &Value) -> bool {
    match default {
        Value::Null => false,
        Value::Bool(on) => *on,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

/// Whether anything is left out of the required parts, or with `anywhere` of any part.
fn omits(node: &Node, anywhere: bool) -> bool {
    match &node.kind {
        _ if anywhere && node.hint.as_ref().is_some_and(|hint| hint.ends_with(hint::LEFT_OUT)) => true,
        Type::Omitted | Type::OmittedObject => true,
        Type::Array(items) => omits(items, anywhere),
        Type::Union(members) => members.iter().any(|member| omits(member, anywhere)),
        Type::Object(object) => {
            let fields =
                object.fields.iter().filter(|field| field.required || anywhere).map(|field| &field.value);
            let others = object.others.as_deref().filter(|_| anywhere || object.fields.is_empty());
            (anywhere && object.omits_fields) || fields.chain(others).any(|inner| omits(inner, anywhere))
        }
        _ => false,
    }
}

/// Whether the name is a single word, or a coinage that its own description does not use.
fn name_says_little(tool: &Tool) -> bool {
    let stems = |text| BTreeSet::from_iter(words::content_stems(text));
    let (name, about) = (stems(tool.id().name()), stems(text::head(tool.about(), 400)));
    // A description in another script shares no word with any name.
    let is_comparable = 2 * about.iter().filter(|stem| stem.is_ascii()).count() > about.len();
    // A wire name keeps only a name's ASCII words.
    name.len() < 2 || !tool.id().name().is_ascii() || (is_comparable && name.is_disjoint(&about))
}
