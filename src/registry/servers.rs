//! A registry as a row of servers, and what is kept for each of them from one registry to the next.

use std::ops::Range;
use std::sync::Arc;

use super::{Tool, ToolRegistry};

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
        self.tools().get(self.positions_of(server)).unwrap_or_default()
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
        let is_before =
            |end: &usize| self.tools().get(end - 1).is_some_and(|last| last.id().as_str() < opening.as_str());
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

    /// The number in `earlier` of this registry's `server`, if all that describes the server and its tools is the same there.
    fn unchanged_in(&self, earlier: &Self, server: usize) -> Option<usize> {
        let (name, tools) = (self.server_name(server), self.tools_of(server));
        let number = earlier.server_number(name)?;
        let before = earlier.tools_of(number);
        let is_unchanged = tools.len() == before.len()
            && tools.iter().zip(before).all(|(tool, before)| is_same(tool, before))
            && self.server_description(name) == earlier.server_description(name);
        is_unchanged.then_some(number)
    }
}

/// Whether two tools agree in all that is indexed or checked.
fn is_same(a: &Tool, b: &Tool) -> bool {
    let is_one_definition = std::ptr::eq(a.id(), b.id());
    let shown = |tool: &Tool| (tool.hash(), tool.title().to_owned(), tool.hints().read_only);
    (is_one_definition || shown(a) == shown(b))
        && a.host_summary() == b.host_summary()
        && a.examples() == b.examples()
}

/// A value for each server of a registry. It passes on to later registries for as long as its server is unchanged,
/// so a change costs only the servers that it touches, and tenants share the values of shared servers.
pub(crate) struct PerServer<T> {
    registry: ToolRegistry,
    values: Vec<Arc<T>>,
}

impl<T> PerServer<T> {
    pub fn registry(&self) -> &ToolRegistry {
        &self.registry
    }

    /// The values for another registry. `make` gets the number of each server that is new or has changed.
    pub fn for_registry(&self, registry: &ToolRegistry, mut make: impl FnMut(usize) -> T) -> Self {
        let kept = self.kept_in(registry).enumerate();
        let values =
            kept.map(|(server, kept)| kept.map_or_else(|| Arc::new(make(server)), |(_, kept)| kept.clone()));
        Self::new(registry, values.collect())
    }

    /// `values` has one for each server.
    pub fn new(registry: &ToolRegistry, values: Vec<Arc<T>>) -> Self {
        debug_assert_eq!(values.len(), registry.server_count());
        Self { registry: registry.clone(), values }
    }

    /// For each server of another registry, its number and value here if it is unchanged.
    pub fn kept_in(&self, registry: &ToolRegistry) -> impl Iterator<Item = Option<(usize, &Arc<T>)>> {
        (0..registry.server_count()).map(move |server| {
            let number = registry.unchanged_in(&self.registry, server)?;
            Some((number, self.values.get(number)?))
        })
    }

    pub fn get(&self, server: usize) -> Option<&T> {
        self.values.get(server).map(|value| &**value)
    }

    /// The value of the server that has the tool at this position, and the tool's place on that server.
    pub fn of_tool(&self, tool: usize) -> Option<(&T, usize)> {
        let server = self.registry.server_of(tool);
        Some((self.get(server)?, tool - self.registry.positions_of(server).start))
    }
}

impl<T> Default for PerServer<T> {
    fn default() -> Self {
        Self { registry: ToolRegistry::default(), values: Vec::new() }
    }
}
