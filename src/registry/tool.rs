use std::sync::{Arc, OnceLock};

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::{ToolId, import, names, schema, summary};
use crate::json::{self, Fields, Source};
use crate::limits;
use crate::text::{self, verbs};

/// Tokens that a provider's framing adds to a name, a description and a schema.
const FRAMING_TOKENS: usize = 10;

/// One tool in two tiers: a [summary](Self::summary), and the full [description](Self::description)
/// and [schema](Self::input_schema). Cheap to clone.
#[derive(Clone)]
pub struct Tool {
    imported: Arc<Imported>,
    notes: Option<Arc<Notes>>,
}

/// JSON stays text here, since a parsed tree takes about ten times the memory.
struct Imported {
    id: ToolId,
    wire_name: Box<str>,
    title: Box<str>,
    summary: Box<str>,
    description: Box<str>,
    schema: Box<str>,
    /// As it was sent. Indexing reads it, and would otherwise parse the whole definition.
    output_schema: Option<Box<str>>,
    definition: Box<str>,
    hash: [u8; 32],
    tokens: usize,
    ending: u64,
    hints: Hints,
    /// See [`Tool::sounds_destructive`].
    destroys: OnceLock<bool>,
    /// Boxed, since most tools of a large catalogue are never shown.
    forms: OnceLock<Box<Forms>>,
}

/// What each request reads of every tool. A list of these fits in the CPU's cache, unlike the tools themselves.
#[derive(Clone, Copy)]
pub(crate) struct Brief {
    pub tokens: usize,
    /// Equal for the tools of one server.
    pub server: usize,
    /// The XXH3 of the wire name.
    pub name_hash: u64,
    /// The [ending](names::ending) of the id, which rules out most tools when a name is looked up.
    pub(super) ending: u64,
}

/// A tool as a model reads it. Each form is written at its first use.
#[derive(Default)]
pub(crate) struct Forms {
    pub signature: OnceLock<Signature>,
    pub digest_without_hints: OnceLock<u64>,
    pub definition: OnceLock<Box<str>>,
}

/// A tool's name and parameters on one line.
pub(crate) struct Signature {
    pub text: Box<str>,
    /// Identifies the text, so that a conversation can tell whether the model has seen it.
    pub digest: u64,
    /// Whether a required argument, or a part of one, is left out.
    pub hides_required: bool,
    /// Whether any key or choice is left out.
    pub omits_anything: bool,
    /// Whether the name alone does not tell what the tool does.
    pub needs_summary: bool,
}

/// What is known of a tool beyond its own definition.
#[derive(Clone, Debug, Default)]
pub(super) struct Notes {
    /// The host's.
    pub summary: Option<String>,
    /// The summary, where the description opens with what the server says of most of its tools.
    pub own_summary: Option<String>,
    pub examples: Vec<String>,
}

/// The MCP annotations that bear on risk, as the server claims them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Hints {
    pub read_only: Option<bool>,
    pub destructive: Option<bool>,
}

impl Tool {
    pub(super) fn import(server: &str, source: Source<'_>) -> Result<Self, String> {
        let definition = &*source.build("the definition", limits::DEFINITION_BYTES)?;
        let id = ToolId::new(server, import::name(definition)?);
        import::ensure_for_model(definition)?;
        let trimmed = json::sorted_except_properties(schema::trim(import::object_schema(definition)?));
        let description = text::visible(import::description(definition)?);
        let schema = trimmed.to_string();
        if schema.contains("\"$ref\"") {
            schema::ensure_expansion_bounded(&trimmed)?;
        }
        let annotation = |key| definition["annotations"].field(key);
        let hint = |key, in_python| annotation(key).or(annotation(in_python)).and_then(Value::as_bool);
        let title = definition.text("title").or(definition["annotations"].text("title"));
        let title = text::visible(title.unwrap_or_default());
        let wire_name = id.wire_name();
        let about = about(&description, &title);
        let whole = json::sorted_except_properties(definition.clone()).to_string();
        let imported = Imported {
            summary: summary::derive(about).into(),
            tokens: FRAMING_TOKENS + text::tokens(&wire_name) + text::tokens(about) + text::tokens(&schema),
            ending: names::ending(id.as_str()).0,
            hash: hash(definition),
            hints: Hints {
                read_only: hint("readOnlyHint", "read_only_hint"),
                destructive: hint("destructiveHint", "destructive_hint"),
            },
            id,
            wire_name: wire_name.into(),
            title: title.into(),
            description: description.into(),
            schema: schema.into(),
            output_schema: output_schema(definition).map(|schema| json::canonical(schema).into()),
            definition: whole.into(),
            destroys: OnceLock::new(),
            forms: OnceLock::new(),
        };
        Ok(Self { imported: Arc::new(imported), notes: None })
    }

    /// This tool with the host's `notes`. `own_part` is the end of its description that other tools do not share.
    pub(super) fn with_notes(&self, mut notes: Option<Arc<Notes>>, own_part: &str) -> Self {
        if own_part.len() < self.about().trim_start().len() {
            Arc::make_mut(notes.get_or_insert_default()).own_summary = Some(summary::derive(own_part));
        }
        Self { imported: Arc::clone(&self.imported), notes }
    }

    /// `server/tool`.
    pub fn id(&self) -> &ToolId {
        &self.imported.id
    }

    /// The name that the model calls. It is legal for every provider and depends only on the id.
    pub fn wire_name(&self) -> &str {
        &self.imported.wire_name
    }

    /// The display title, or an empty string.
    pub fn title(&self) -> &str {
        &self.imported.title
    }

    /// One line of at most about 60 tokens: the host's, or else the first sentence of the description that most of
    /// the server's tools do not share.
    pub fn summary(&self) -> &str {
        let own = self.notes.as_ref().and_then(|notes| notes.own_summary.as_deref());
        self.host_summary().or(own).unwrap_or(&self.imported.summary)
    }

    /// The summary that the tool would have alone. Scores read this one, so that hidden tools cannot move them.
    pub(crate) fn opening(&self) -> &str {
        self.host_summary().unwrap_or(&self.imported.summary)
    }

    /// Whether the verb of its name or description deletes or overwrites, and its server does not say otherwise.
    pub(crate) fn sounds_destructive(&self) -> bool {
        let Hints { read_only, destructive } = self.hints();
        let read_verbs = || verbs::destroys(self.id().name(), self.about());
        read_only != Some(true)
            && destructive != Some(false)
            && *self.imported.destroys.get_or_init(read_verbs)
    }

    /// The whole description, less invisible characters.
    pub fn description(&self) -> &str {
        &self.imported.description
    }

    /// The input schema as the model sees it: without `$schema` and unreferenced `$defs`.
    /// Parameters keep the server's order, and other keys are sorted.
    pub fn input_schema(&self) -> Value {
        serde_json::from_str(&self.imported.schema).unwrap_or_default()
    }

    /// The definition as it was registered, unknown fields included. Keys are ordered as in [`Self::input_schema`].
    pub fn definition(&self) -> Value {
        serde_json::from_str(&self.imported.definition).unwrap_or_default()
    }

    /// Requests that this tool serves, as the host gave them.
    pub fn examples(&self) -> &[String] {
        self.notes.as_ref().map_or(&[], |notes| &notes.examples)
    }

    /// An estimate of the tokens in the full tier.
    pub fn tokens(&self) -> usize {
        self.imported.tokens
    }

    /// `sha256:` and the digest of the name, title, description, schemas and annotations.
    /// Key order, icons and unknown fields do not affect it.
    pub fn hash(&self) -> String {
        format!("sha256:{}", text::hex(&self.imported.hash))
    }

    /// The start of [`Self::hash`], for noticing change.
    pub(crate) fn revision(&self) -> u64 {
        u64::from_be_bytes(*self.imported.hash.first_chunk().expect("a hash has 32 bytes"))
    }

    /// What the model reads beside the schema.
    pub(crate) fn about(&self) -> &str {
        about(self.description(), self.title())
    }

    pub(crate) fn host_summary(&self) -> Option<&str> {
        self.notes.as_ref()?.summary.as_deref()
    }

    pub(crate) fn forms(&self) -> &Forms {
        self.imported.forms.get_or_init(Box::default)
    }

    pub(crate) fn schema_json(&self) -> &str {
        &self.imported.schema
    }

    pub(crate) fn has_schema(&self) -> bool {
        import::input_schema(&self.definition()).is_some_and(|schema| *schema != true)
    }

    /// The whole input schema that the server sent, which calls are checked against.
    pub(crate) fn original_schema(&self) -> Value {
        import::object_schema(&self.definition()).unwrap_or_else(|_| schema::empty_object())
    }

    pub(crate) fn output_schema(&self) -> Option<Value> {
        let sent = serde_json::from_str(self.imported.output_schema.as_deref()?).ok()?;
        Some(schema::trim(schema::standardise(sent)))
    }

    pub(crate) fn hints(&self) -> Hints {
        self.imported.hints
    }

    pub(super) fn brief(&self, server: usize) -> Brief {
        let name_hash = xxh3_64(self.wire_name().as_bytes());
        Brief { tokens: self.tokens(), server, name_hash, ending: self.imported.ending }
    }

    pub(super) fn bytes(&self) -> usize {
        self.imported.definition.len()
    }

    /// Whether `declaration`, whose name reads like this tool's, is a copy of it. Hosts respell names, label
    /// or shorten descriptions, and adapt schemas, so no one part has to be the same.
    pub(crate) fn is_copied_by(&self, declaration: &Value) -> bool {
        let parameters = |schema: &Value| -> Vec<String> {
            schema::parameters(schema).into_iter().map(|(name, _)| name.clone()).collect()
        };
        let Ok(schema) = import::object_schema(declaration) else { return false };
        let Ok(description) = import::description(declaration) else { return false };
        let (theirs, description) = (parameters(&schema), text::visible(description));
        let (description, own) = (description.trim(), self.description().trim());
        let is_described_alike = description == own || (!own.is_empty() && description.contains(own));
        if theirs == parameters(&self.input_schema()) {
            return is_described_alike || !theirs.is_empty();
        }
        is_described_alike && import::name(declaration) == Ok(self.id().name())
    }
}

fn about<'a>(description: &'a str, title: &'a str) -> &'a str {
    if description.trim().is_empty() { title } else { description }
}

fn output_schema(definition: &Value) -> Option<&Value> {
    ["outputSchema", "output_schema"].iter().find_map(|key| import::body(definition).field(key))
}

/// Policies store this digest, so what it covers cannot change without a new prefix.
fn hash(definition: &Value) -> [u8; 32] {
    let body = import::body(definition);
    let parts = [
        body.field("name"),
        body.field("title"),
        body.field("description").filter(|description| *description != ""),
        import::input_schema(definition),
        output_schema(definition),
        body.field("annotations"),
    ];
    let mut hasher = hmac_sha256::Hash::new();
    for part in parts {
        hasher.update(json::canonical(part.unwrap_or(&Value::Null)));
        hasher.update("\n");
    }
    hasher.finalize()
}

debug_fields!(Tool, |tool| id: tool.id());
