//! The forms in which a model reads a tool: signature, definition and stub, and the index that lists many.

mod hint;
pub(crate) mod index;
pub(crate) mod legend;
mod notation;
mod phrase;
mod signature;
pub mod stub;
mod tree;

use serde_json::Value;

use self::notation::quoted;
pub use self::phrase::Phrase;
use self::tree::{Tree, referenced_name};
use crate::registry::{Signature, Tool, schema};
use crate::text;

impl Tool {
    pub(crate) fn signature(&self) -> &Signature {
        self.forms().signature.get_or_init(|| signature::write(self))
    }

    /// Whether the signature with this digest still holds. It does if it has only gained hints.
    pub(crate) fn has_signature(&self, digest: u64) -> bool {
        let without_hints = || signature::digest_without_hints(self);
        digest == self.signature().digest
            || digest == *self.forms().digest_without_hints.get_or_init(without_hints)
    }

    /// The signature, with the summary if the name says little.
    pub(crate) fn signature_line(&self) -> String {
        let summary = if self.needs_summary() { self.summary_comment() } else { String::new() };
        format!("{}{summary}", self.signature().text)
    }

    fn needs_summary(&self) -> bool {
        self.signature().needs_summary && !self.summary().is_empty()
    }

    /// The summary as a comment for the end of a line, if there is one.
    fn summary_comment(&self) -> String {
        if self.summary().is_empty() { String::new() } else { format!(" // {}", quoted(self.summary())) }
    }

    /// The whole definition on one line, in the notation of signatures where that can express it.
    pub(crate) fn compact_definition(&self) -> &str {
        let write = || compact(self).unwrap_or_else(|| as_json(self)).into();
        self.forms().definition.get_or_init(write)
    }
}

/// The definition in the notation of signatures, or `None` if that cannot express the schema.
fn compact(tool: &Tool) -> Option<String> {
    let schema = tool.input_schema();
    // Any other reference points into the JSON's own structure, which the notation does not keep.
    let names_a_definition = |reference: &Value| {
        reference.as_str().is_some_and(|to| referenced_name(to).and(schema::resolve(&schema, to)).is_some())
    };
    let mut references = schema::reachable(&schema).into_iter().filter_map(|inner| inner.get("$ref"));
    if !references.all(names_a_definition) {
        return None;
    }
    let Tree { root, named } = Tree::of_parameters(schema, tool.id().name())?;
    let mut line = notation::line(tool.wire_name(), &root);
    for (name, node) in named {
        line += &format!("; @{}:{node}", notation::key(&name));
    }
    if !tool.about().is_empty() {
        line += &format!(" // {}", quoted(tool.about()));
    }
    Some(line)
}

fn as_json(tool: &Tool) -> String {
    let (name, description, schema) = (tool.wire_name(), Value::from(tool.about()), tool.schema_json());
    text::inert_json(&format!(r#"{{"name":"{name}","description":{description},"parameters":{schema}}}"#))
}
