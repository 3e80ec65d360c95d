//! Every tool that exists, in two tiers.

mod builder;
mod id;
mod import;
pub(crate) mod schema;
mod tool;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

pub use builder::RegistryBuilder;
pub use id::ToolId;
pub(crate) use id::is_wire_name;
pub(crate) use import::body as definition_body;
pub use tool::Tool;

use crate::error::Result;
pub(crate) use crate::render::summary;
use crate::text;

/// An immutable catalogue of tools, ordered by id. Cheap to clone and to share.
///
/// ```
/// use serde_json::json;
/// use tool_attention::ToolRegistry;
///
/// let listing = json!({"tools": [
///     {"name": "forecast", "description": "Get the forecast for a city. Covers ten days."},
///     {"description": "A definition without a name."},
/// ]});
/// let registry = ToolRegistry::builder().server("weather", &listing)?.build()?;
///
/// let tool = registry.get("weather/forecast").unwrap();
/// assert_eq!(tool.wire_name(), "weather__forecast");
/// assert_eq!(tool.summary(), "Get the forecast for a city.");
/// assert_eq!(registry.diagnostics()[0].to_string(), "`weather/#2` set aside: it has no `name`");
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct ToolRegistry(Arc<Catalogue>);

#[derive(Default)]
struct Catalogue {
    tools: Vec<Tool>,
    briefs: Vec<Brief>,
    /// Positions in `tools`, ordered by wire name.
    by_wire_name: Vec<usize>,
    servers: BTreeMap<String, Server>,
    notes: BTreeMap<ToolId, Arc<tool::Notes>>,
    diagnostics: Vec<Diagnostic>,
    bytes: usize,
}

/// What each request reads of every tool. Side by side these stay in the CPU's cache, which the tools do not.
#[derive(Clone, Copy)]
pub(crate) struct Brief {
    pub tokens: usize,
    /// Equal for the tools of one server.
    pub server: usize,
    /// The XXH3 of the wire name.
    pub name_hash: u64,
    ending: u64,
}

impl Brief {
    fn new(tool: &Tool, server: usize) -> Self {
        let name_hash = xxh3_64(tool.wire_name().as_bytes());
        Self { tokens: tool.tokens(), server, name_hash, ending: ending(tool.id().as_str()).0 }
    }
}

/// A byte for each of the last eight [letters](text::letters), and the mask of the bytes that are in use.
fn ending(name: &str) -> (u64, u64) {
    let placed = text::letters(name).rev().zip((0..u64::BITS).step_by(8));
    placed.fold((0, 0), |(bytes, mask), (letter, shift)| {
        (bytes | u64::from(letter as u8) << shift, mask | 0xff << shift)
    })
}

#[derive(Clone, Debug, Default)]
struct Server {
    description: String,
    presence: Presence,
    diagnostics: Vec<Diagnostic>,
}

/// What the registry knows of a server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Presence {
    /// Never heard of, which after a restart means that it may still be connecting.
    #[default]
    Pending,
    Connected,
    Unavailable,
    Removed,
}

impl ToolRegistry {
    /// Starts an empty registry.
    pub fn builder() -> RegistryBuilder {
        RegistryBuilder::default()
    }

    /// Every tool, ordered by id. A scorer's scores follow this order.
    pub fn tools(&self) -> &[Tool] {
        &self.0.tools
    }

    /// The tool with the id `server/tool`.
    pub fn get(&self, id: impl AsRef<str>) -> Option<&Tool> {
        self.tools().get(self.position(id.as_ref())?)
    }

    /// The tool that the model calls `wire_name`.
    pub fn by_wire_name(&self, wire_name: &str) -> Option<&Tool> {
        self.tools().get(self.wire_position(wire_name)?)
    }

    /// What a server is for, or an empty string.
    pub fn server_description(&self, server: &str) -> &str {
        self.0.servers.get(server).map_or("", |server| &server.description)
    }

    /// The definitions that were set aside, and the host's notes that match no tool.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0.diagnostics
    }

    /// A registry in which `server` is connected and has exactly the tools in `listing`.
    ///
    /// # Errors
    /// As for [`RegistryBuilder::server`].
    pub fn with_server(&self, server: &str, listing: &Value) -> Result<Self> {
        self.to_builder().clear(server, Presence::Connected).server(server, listing)?.build()
    }

    /// A registry in which `server` is down for now. Its tools stay known and calls to them are refused,
    /// until [`with_server`](Self::with_server) brings it back.
    #[must_use]
    pub fn with_server_unavailable(&self, server: &str) -> Self {
        let mut builder = self.to_builder();
        builder.set_presence(server, Presence::Unavailable);
        builder.finish()
    }

    /// A registry from which `server` is gone for good.
    ///
    /// Conversations are told so. A server that a registry has simply never held counts as still connecting.
    #[must_use]
    pub fn without_server(&self, server: &str) -> Self {
        self.to_builder().clear(server, Presence::Removed).finish()
    }

    /// A builder that starts with this registry's contents.
    pub fn to_builder(&self) -> RegistryBuilder {
        RegistryBuilder {
            servers: self.0.servers.clone(),
            tools: self.tools().iter().map(|tool| (tool.id().clone(), tool.clone())).collect(),
            notes: self.0.notes.clone(),
            bytes: self.0.bytes,
        }
    }

    /// [`Self::tools`] in runs of one server each.
    pub(crate) fn by_server(&self) -> impl Iterator<Item = &[Tool]> {
        self.tools().chunk_by(|a, b| a.id().server() == b.id().server())
    }

    /// The position after each server's last tool.
    pub(crate) fn server_ends(&self) -> Vec<usize> {
        let ends = self.by_server().scan(0, |end, tools| {
            *end += tools.len();
            Some(*end)
        });
        ends.collect()
    }

    /// One for each of [`Self::tools`].
    pub(crate) fn briefs(&self) -> &[Brief] {
        &self.0.briefs
    }

    /// Where the tool `id` stands in [`Self::tools`].
    pub(crate) fn position(&self, id: &str) -> Option<usize> {
        self.tools().binary_search_by(|tool| tool.id().as_str().cmp(id)).ok()
    }

    pub(crate) fn wire_position(&self, wire_name: &str) -> Option<usize> {
        let name_at = |position: &usize| self.tools().get(*position).map(Tool::wire_name);
        let found = self.0.by_wire_name.binary_search_by_key(&Some(wire_name), name_at).ok()?;
        self.0.by_wire_name.get(found).copied()
    }

    /// The positions of all tools whose id ends in the [letters](text::letters) of `name`, and perhaps of a few more.
    pub(crate) fn ending_like(&self, name: &str) -> impl Iterator<Item = usize> {
        let (bytes, mask) = ending(name);
        (0..).zip(self.briefs()).filter(move |(_, brief)| brief.ending & mask == bytes).map(|(at, _)| at)
    }

    /// The tools, of any server, that have exactly this name.
    pub(crate) fn named(&self, name: &str) -> impl Iterator<Item = &Tool> {
        self.0.servers.keys().filter_map(move |server| self.get(ToolId::new(server, name)))
    }

    pub(crate) fn has_unavailable_server(&self) -> bool {
        self.0.servers.values().any(|server| server.presence == Presence::Unavailable)
    }

    pub(crate) fn presence(&self, server: &str) -> Presence {
        self.0.servers.get(server).map_or(Presence::Pending, |server| server.presence)
    }
}

impl fmt::Debug for ToolRegistry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolRegistry").field("tools", &self.tools().len()).finish_non_exhaustive()
    }
}

/// Something that the host should know about its catalogue, policy or request, though the rest of it works.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    subject: String,
    message: String,
}

impl Diagnostic {
    pub(crate) fn new(subject: impl Into<String>, message: impl Into<String>) -> Self {
        Self { subject: subject.into(), message: message.into() }
    }

    /// The tool or pattern in question. A nameless definition is `server/#n`, counting from 1 in its listing.
    pub fn subject(&self) -> &str {
        &self.subject
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.subject, self.message)
    }
}
