//! Every tool that exists, in two tiers.

mod builder;
mod change;
mod id;
mod import;
pub(crate) mod names;
mod per_server;
pub(crate) mod schema;
pub(crate) mod summary;
mod tool;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

pub use builder::RegistryBuilder;
pub use id::ToolId;
pub(crate) use id::is_wire_name;
pub(crate) use import::body as definition_body;
pub(crate) use per_server::PerServer;
pub(crate) use tool::Signature;
pub use tool::Tool;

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
    by_wire_name: Vec<u32>,
    /// The position after each server's last tool.
    server_ends: Vec<usize>,
    /// The numbers of the servers that have tools and are down.
    absent_servers: Vec<usize>,
    servers: Servers,
    notes: NotesById,
    diagnostics: Vec<Diagnostic>,
    bytes: usize,
    /// For a tenant, the registry that its shared servers come from.
    shared: Option<ToolRegistry>,
}

type Servers = BTreeMap<String, Arc<Server>>;
type NotesById = BTreeMap<ToolId, Arc<tool::Notes>>;

impl Catalogue {
    fn new(
        tools: Vec<Tool>,
        briefs: Vec<Brief>,
        by_wire_name: Vec<u32>,
        servers: Servers,
        notes: NotesById,
    ) -> Self {
        let (mut server_ends, mut absent_servers, mut start) = (Vec::new(), Vec::new(), 0);
        for run in briefs.chunk_by(|a, b| a.server == b.server) {
            if servers[tools[start].id().server()].presence != Presence::Connected {
                absent_servers.push(server_ends.len());
            }
            start += run.len();
            server_ends.push(start);
        }
        let unmatched = notes.keys().filter(|id| tools.binary_search_by_key(id, Tool::id).is_err());
        let unmatched = unmatched
            .map(|id| Diagnostic::new(id.as_str(), "has a summary or examples, but is not registered"));
        let set_aside = servers.values().flat_map(|server| server.diagnostics.clone());
        Self {
            diagnostics: set_aside.chain(unmatched).collect(),
            bytes: tools.iter().map(Tool::bytes).sum(),
            shared: None,
            tools,
            briefs,
            by_wire_name,
            server_ends,
            absent_servers,
            servers,
            notes,
        }
    }
}

/// What each request reads of every tool. A list of these fits in the CPU's cache, unlike the tools themselves.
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

    /// A builder that starts with this registry's contents.
    pub fn to_builder(&self) -> RegistryBuilder {
        RegistryBuilder {
            servers: self.0.servers.clone(),
            tools: self.tools().iter().map(|tool| (tool.id().clone(), tool.clone())).collect(),
            notes: self.0.notes.clone(),
            bytes: self.0.bytes,
        }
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
        let name_at = |&position: &u32| self.tools()[position as usize].wire_name();
        let found = self.0.by_wire_name.binary_search_by_key(&wire_name, name_at).ok()?;
        Some(self.0.by_wire_name[found] as usize)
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

    /// Whether the server was ever registered or announced here, whatever has become of it.
    pub(crate) fn knows_server(&self, name: &str) -> bool {
        self.0.servers.contains_key(name)
    }

    /// Whether this is a tenant's registry, which must stay small beside the shared one.
    pub(crate) fn is_of_tenant(&self) -> bool {
        self.0.shared.is_some()
    }

    pub(crate) fn has_unavailable_server(&self) -> bool {
        self.0.servers.values().any(|server| server.presence == Presence::Unavailable)
    }

    pub(crate) fn presence(&self, server: &str) -> Presence {
        match (self.0.servers.get(server), &self.0.shared) {
            (Some(server), _) => server.presence,
            // A shared server that the tenant does not have is not on its way.
            (None, Some(shared)) if shared.presence(server) != Presence::Pending => Presence::Removed,
            (None, _) => Presence::Pending,
        }
    }
}

/// Servers that have tools are numbered in the order of [`ToolRegistry::tools`].
impl ToolRegistry {
    pub(crate) fn server_count(&self) -> usize {
        self.0.server_ends.len()
    }

    /// The number of the server that has the tool at this position.
    pub(crate) fn server_of(&self, tool: usize) -> usize {
        self.briefs().get(tool).map_or(self.server_count(), |brief| brief.server)
    }

    /// The positions of the tools of the server with this number.
    pub(crate) fn positions_of(&self, server: usize) -> Range<usize> {
        let end = |server: usize| self.0.server_ends.get(server).copied();
        let start = server.checked_sub(1).and_then(end).unwrap_or_default();
        start..end(server).unwrap_or(start)
    }

    pub(crate) fn tools_of(&self, server: usize) -> &[Tool] {
        &self.tools()[self.positions_of(server)]
    }

    /// [`Self::tools`] in runs of one server each.
    #[cfg(any(feature = "audit", feature = "embedding"))]
    pub(crate) fn by_server(&self) -> impl Iterator<Item = &[Tool]> {
        (0..self.server_count()).map(|server| self.tools_of(server))
    }

    /// The name of the server with this number.
    pub(crate) fn server_name(&self, server: usize) -> &str {
        self.tools_of(server).first().map_or("", |tool| tool.id().server())
    }

    /// The number of the server with this name, if it has tools.
    pub(crate) fn server_number(&self, name: &str) -> Option<usize> {
        let opening = format!("{name}/");
        let is_before = |end: &usize| self.tools()[end - 1].id().as_str() < opening.as_str();
        let server = self.0.server_ends.partition_point(is_before);
        (server < self.server_count() && self.server_name(server) == name).then_some(server)
    }

    /// Whether the tool at this position is on a server that is down.
    pub(crate) fn is_absent(&self, tool: usize) -> bool {
        self.has_absent_tools() && self.0.absent_servers.binary_search(&self.server_of(tool)).is_ok()
    }

    pub(crate) fn has_absent_tools(&self) -> bool {
        !self.0.absent_servers.is_empty()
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
