//! A tool as its name and parameters: the tree of its schema, cut down to what a call needs.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::hint;
use super::notation::{Parameters, quoted};
use super::tree::{Field, Kind, Node, Object, Tree};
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
    let text = line(tool, &root);
    Signature {
        digest: xxh3_64(text.as_bytes()),
        text: text.into(),
        hides_required: omits(&root, false),
        omits_anything: omits(&root, true),
        needs_summary: name_says_little(tool),
    }
}

fn line(tool: &Tool, root: &Node) -> String {
    match &root.kind {
        Kind::Object(parameters) => format!("{}{}", tool.wire_name(), Parameters(parameters, root)),
        _ => format!("{}(…)", tool.wire_name()),
    }
}

impl Tool {
    /// Whether the signature with this digest still holds. It does if it has only gained hints.
    pub(crate) fn has_signature(&self, digest: u64) -> bool {
        let without_hints = || xxh3_64(line(self, &outline(self, false)).as_bytes());
        digest == self.signature().digest
            || digest == *self.forms().digest_without_hints.get_or_init(without_hints)
    }

    /// The signature, with the summary if the name says little.
    pub(crate) fn signature_line(&self) -> String {
        let summary = if self.needs_summary() { self.summary_comment() } else { String::new() };
        format!("{}{summary}", self.signature().text)
    }

    pub(super) fn needs_summary(&self) -> bool {
        self.signature().needs_summary && !self.summary().is_empty()
    }

    /// The summary as a comment for the end of a line, if there is one.
    pub(super) fn summary_comment(&self) -> String {
        if self.summary().is_empty() { String::new() } else { format!(" // {}", quoted(self.summary())) }
    }
}

/// What the signature shows of the tool's schema.
fn outline(tool: &Tool, with_hints: bool) -> Node {
    let Some(Tree { mut root, named }) = Tree::of_parameters(tool.input_schema(), tool.id().name()) else {
        return Kind::Omitted.into();
    };
    // Generators often put a tool's parameters behind one reference.
    let target = root.keywords.get("$ref").and_then(Value::as_str).and_then(super::tree::referenced_name);
    if let Some(target) = target.filter(|_| root.kind == Kind::Object(Object::default())) {
        root = Kind::Reference(target.to_owned()).into();
    }
    let mut outline = Outliner { named: &named, with_hints, visits: 0 }.kind(&root, 0);
    if let (Kind::Object(shown), Kind::Object(whole)) = (&mut outline, &root.kind) {
        // `obj` says that any keys will do, but `()` says that there are none.
        let invites_keys = whole.fields.is_empty() && whole.others.as_deref() == Some(&Node::default());
        shown.others = shown.others.take().or(invites_keys.then(Box::default));
    }
    if matches!(outline, Kind::Object(_)) { outline } else { Kind::Omitted }.into()
}

struct Outliner<'a> {
    named: &'a BTreeMap<String, Node>,
    with_hints: bool,
    visits: usize,
}

impl Outliner<'_> {
    fn kind(&mut self, node: &Node, depth: usize) -> Kind {
        self.visits += 1;
        if depth > DEPTH
            || self.visits > VISITS
            || STRUCTURAL.iter().any(|key| node.keywords.contains_key(*key))
        {
            return if matches!(node.kind, Kind::Object(_)) { Kind::OmittedObject } else { Kind::Omitted };
        }
        match &node.kind {
            Kind::Array(items) => Kind::Array(Box::new(self.kind(items, depth + 1).into())),
            Kind::Object(object) => self.object(node, object, depth),
            Kind::Reference(name) => {
                self.named.get(name).map_or(Kind::Omitted, |to| self.kind(to, depth + 1))
            }
            Kind::Combined("allOf", parts) if parts.len() > 1 => Kind::Omitted,
            Kind::Union(members) | Kind::Combined(_, members) => {
                distinct(members.iter().map(|member| self.kind(member, depth + 1)))
            }
            scalar => scalar.clone(),
        }
    }

    fn object(&mut self, node: &Node, whole: &Object, depth: usize) -> Kind {
        let unlisted = node.keywords.get("required").and_then(Value::as_array).into_iter().flatten();
        let unlisted: Vec<_> = unlisted
            .filter_map(|key| {
                Some(Field { key: key.as_str()?.into(), required: true, value: Node::default() })
            })
            .collect();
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
                return Kind::OmittedObject;
            }
            if !field.required && bytes > OPTIONAL_FIELDS_END {
                shown.omits_fields = true;
                break;
            }
            shown.fields.push(field);
        }
        let others = whole.others.as_deref().map(|others| self.kind(others, depth + 1));
        shown.others =
            others.filter(|kind| !matches!(kind, Kind::Any | Kind::Never)).map(|kind| Box::new(kind.into()));
        shown.omits_fields |= node.keywords.contains_key("patternProperties");
        Kind::Object(shown)
    }

    fn field(&mut self, field: &Field, siblings: &[Field], depth: usize) -> Field {
        let mut kind = self.kind(&field.value, depth + 1);
        // Leaving an optional argument out says the same as null.
        if let (false, Kind::Union(members)) = (field.required, &kind) {
            kind =
                distinct(members.iter().map(|member| member.kind.clone()).filter(|kind| *kind != Kind::Null));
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
fn distinct(kinds: impl Iterator<Item = Kind>) -> Kind {
    let mut seen = BTreeSet::new();
    let members = kinds.flat_map(|kind| match kind {
        Kind::Union(members) => members,
        other => vec![other.into()],
    });
    Kind::union(members.filter(|member| seen.insert(member.to_string())).collect::<Vec<_>>())
}

/// `kind`, or as much of it as fits in about `bytes`.
fn shortened(kind: Kind, bytes: usize) -> Kind {
    if kind.to_string().len() <= bytes {
        return kind;
    }
    match kind {
        Kind::Array(items) => Kind::Array(Box::new(shortened(items.kind, bytes).into())),
        Kind::Object(_) => Kind::OmittedObject,
        Kind::Union(members) => {
            let has_only_literals = members.iter().all(|member| matches!(member.kind, Kind::Literal(_)));
            let mut room = if has_only_literals { SAMPLE_BYTES } else { bytes };
            distinct(members.into_iter().map(|member| {
                let is_object = matches!(member.kind, Kind::Object(_));
                let kind = if is_object { Kind::OmittedObject } else { member.kind };
                room = room.saturating_sub(kind.to_string().len());
                if room > 0 { kind } else { Kind::Omitted }
            }))
        }
        _ => Kind::Omitted,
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
        Kind::Omitted | Kind::OmittedObject => true,
        Kind::Array(items) => omits(items, anywhere),
        Kind::Union(members) => members.iter().any(|member| omits(member, anywhere)),
        Kind::Object(object) => {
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
    let stems = |text: &str| {
        let mut stems = BTreeSet::new();
        words::each(text, |word, kind| {
            if matches!(kind, words::Kind::Content | words::Kind::Pair) {
                stems.insert(words::stem(word).into_owned());
            }
        });
        stems
    };
    let (name, about) = (stems(tool.id().name()), stems(text::head(tool.about(), 400)));
    // A description in another script shares no word with any name.
    let is_comparable = 2 * about.iter().filter(|stem| stem.is_ascii()).count() > about.len();
    // A wire name keeps only a name's ASCII words.
    name.len() < 2 || !tool.id().name().is_ascii() || (is_comparable && name.is_disjoint(&about))
}
