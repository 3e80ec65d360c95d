//! Every tool that exists, in two tiers.

mod builder;
mod id;
mod import;
pub(crate) mod names;
mod per_server;
pub(crate) mod schema;
pub(crate) mod summary;
mod tool;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

pub use builder::RegistryBuilder;
pub use id::ToolId;
pub(crate) use id::is_wire_name;
pub(crate) use import::body as definition_body;
pub(crate) use per_server::PerServer;
pub use tool::Tool;
pub(crate) use tool::{Brief, Signature};

use crate::error::{Error, ErrorKind, Result};
use crate::{limits, text};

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
    /// The positions of each server's tools.
    server_ranges: Vec<Range<usize>>,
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

    /// `tools` are ordered by id.
    fn new(mut tools: Vec<Tool>, servers: Servers, notes: NotesById, shared: Option<Self>) -> Self {
        let (mut by_wire_name, displaced) = order_by_wire_name(&tools);
        if !displaced.is_empty() {
            tools.retain(|tool| !displaced.contains(tool.id()));
            (by_wire_name, _) = order_by_wire_name(&tools);
        }
        tools.shrink_to_fit();
        let mut catalogue = Catalogue { by_wire_name, shared, ..Catalogue::default() };
        catalogue.briefs.reserve_exact(tools.len());
        for (server, run) in tools.chunk_by(|a, b| a.id().server() == b.id().server()).enumerate() {
            let start = catalogue.briefs.len();
            catalogue.server_ranges.push(start..start + run.len());
            catalogue.briefs.extend(run.iter().map(|tool| tool.brief(server)));
            catalogue.bytes += run.iter().map(Tool::bytes).sum::<usize>();
            if servers[run[0].id().server()].presence != Presence::Connected {
                catalogue.absent_servers.push(server);
            }
        }
        let set_aside = servers.values().flat_map(|server| server.diagnostics.clone());
        let unmatched = notes.keys().filter(|id| tools.binary_search_by_key(id, Tool::id).is_err());
        let unmatched = unmatched
            .map(|id| Diagnostic::new(id.as_str(), "has a summary or examples, but is not registered"));
        let displaced = displaced
            .iter()
            .map(|id| Diagnostic::new(id.as_str(), "set aside: another tool has its wire name"));
        let diagnostics = set_aside.chain(unmatched).chain(displaced).collect();
        Self(Arc::new(Catalogue { tools, servers, notes, diagnostics, ..catalogue }))
    }

    /// Every tool, ordered by id. A scorer's scores follow this order.
    pub fn tools(&self) -> &[Tool] {
        &self.0.tools
    }

    /// The tool with the id `server/tool`.
    pub fn get(&self, id: impl AsRef<str>) -> Option<&Tool> {
        Some(&self.tools()[self.position(id.as_ref())?])
    }

    /// The tool that the model calls `wire_name`.
    pub fn by_wire_name(&self, wire_name: &str) -> Option<&Tool> {
        Some(&self.tools()[self.wire_position(wire_name)?])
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

/// A changed registry shares its definitions with this one, so none is read again.
impl ToolRegistry {
    /// A registry in which `server` is connected and has exactly the tools in `listing`.
    ///
    /// # Errors
    /// As for [`RegistryBuilder::server`].
    pub fn with_server(&self, server: &str, listing: &Value) -> Result<Self> {
        let added = self.without_tools(server).server(server, listing)?.build()?;
        self.joined(|other| other != server, &added, self.0.shared.clone()).within_limits()
    }

    /// A registry in which `server` is down for now. Its tools stay known and calls to them are refused,
    /// until [`with_server`](Self::with_server) brings it back.
    #[must_use]
    pub fn with_server_unavailable(&self, server: &str) -> Self {
        let mut builder = RegistryBuilder::default();
        builder.servers.extend(self.0.servers.get(server).map(|known| (server.to_owned(), known.clone())));
        builder.set_presence(server, Presence::Unavailable);
        self.joined(|_| true, &builder.finish(), self.0.shared.clone())
    }

    /// A registry from which `server` is gone for good.
    ///
    /// Conversations are told so. A server that a registry has simply never held counts as still connecting.
    #[must_use]
    pub fn without_server(&self, server: &str) -> Self {
        let mut builder = self.without_tools(server);
        builder.set_presence(server, Presence::Removed);
        self.joined(|other| other != server, &builder.finish(), self.0.shared.clone())
    }

    /// The named servers of this registry, and every server of `private`.
    pub(crate) fn for_tenant(&self, shared_servers: &BTreeSet<String>, private: &Self) -> Result<Self> {
        let is_shared = |name: &&String| self.0.servers.contains_key(*name) || shared_servers.contains(*name);
        if let Some(name) = private.0.servers.keys().find(is_shared) {
            let name = text::excerpt(name, 100);
            let problem = format!(
                "the private server `{name}` has the name of a shared server, whose rules it would inherit; register it under another"
            );
            return Err(Error::new(ErrorKind::Catalogue, problem));
        }
        self.joined(|server| shared_servers.contains(server), private, Some(self.clone())).within_limits()
    }

    /// A builder with only what the host has said of `server`.
    fn without_tools(&self, server: &str) -> RegistryBuilder {
        let notes = self.0.notes.iter().filter(|(id, _)| id.server() == server);
        let notes = notes.map(|(id, notes)| (id.clone(), notes.clone())).collect();
        let builder = RegistryBuilder { notes, ..RegistryBuilder::default() };
        match self.server_description(server) {
            "" => builder,
            description => builder.describe_server(server, description),
        }
    }

    /// The servers that `is_kept` accepts, and those of `added`. No server has tools on both sides.
    fn joined(&self, is_kept: impl Fn(&str) -> bool, added: &Self, shared: Option<Self>) -> Self {
        let servers = self.0.servers.iter().filter(|(name, _)| is_kept(name)).chain(&added.0.servers);
        let servers = servers.map(|(name, server)| (name.clone(), Arc::clone(server))).collect();
        let notes = self.0.notes.iter().filter(|(id, _)| is_kept(id.server())).chain(&added.0.notes);
        let notes = notes.map(|(id, notes)| (id.clone(), Arc::clone(notes))).collect();
        let kept = self.by_server().filter(|run| is_kept(run[0].id().server()));
        let mut runs: Vec<_> = kept.chain(added.by_server()).collect();
        runs.sort_by_key(|run| run[0].id());
        Self::new(runs.concat(), servers, notes, shared)
    }

    fn within_limits(self) -> Result<Self> {
        limits::ensure("the catalogue", self.tools().len(), limits::TOOLS, "tools")?;
        limits::ensure("the catalogue", self.0.bytes, limits::CATALOGUE_BYTES, "bytes")?;
        Ok(self)
    }
}

/// Servers that have tools are numbered in the order of [`ToolRegistry::tools`].
impl ToolRegistry {
    pub(crate) fn server_count(&self) -> usize {
        self.0.server_ranges.len()
    }

    /// The number of the server that has the tool at this position, or [`Self::server_count`] past the last tool.
    pub(crate) fn server_of(&self, tool: usize) -> usize {
        self.briefs().get(tool).map_or(self.server_count(), |brief| brief.server)
    }

    /// The positions of the tools of the server with this number.
    pub(crate) fn positions_of(&self, server: usize) -> Range<usize> {
        self.0.server_ranges[server].clone()
    }

    pub(crate) fn tools_of(&self, server: usize) -> &[Tool] {
        &self.tools()[self.positions_of(server)]
    }

    /// [`Self::tools`] in runs of one server each.
    pub(crate) fn by_server(&self) -> impl Iterator<Item = &[Tool]> {
        (0..self.server_count()).map(|server| self.tools_of(server))
    }

    /// The name of the server with this number.
    pub(crate) fn server_name(&self, server: usize) -> &str {
        self.tools_of(server)[0].id().server()
    }

    /// The number of the server with this name, if it has tools.
    pub(crate) fn server_number(&self, name: &str) -> Option<usize> {
        let opening = format!("{name}/");
        let is_before = |run: &Range<usize>| self.tools()[run.start].id().as_str() < opening.as_str();
        let server = self.0.server_ranges.partition_point(is_before);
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

/// The positions of `tools` in order of wire name, and the ids of those whose wire name a lower id has.
/// Hashed wire names can meet only through a collision of 48 bits.
fn order_by_wire_name(tools: &[Tool]) -> (Vec<u32>, BTreeSet<ToolId>) {
    let tool = |position: u32| &tools[position as usize];
    let mut order: Vec<_> = (0..tools.len() as u32).collect();
    // The order of ids is nearly this one, which makes a stable sort quick.
    order.sort_by_key(|&position| tool(position).wire_name());
    let clashes = order.windows(2).filter(|pair| tool(pair[0]).wire_name() == tool(pair[1]).wire_name());
    let displaced = clashes.map(|pair| tool(pair[1]).id().clone()).collect();
    (order, displaced)
}

debug_fields!(ToolRegistry, |registry| tools: registry.tools().len());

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
