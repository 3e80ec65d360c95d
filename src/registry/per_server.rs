//! What is kept for each server from one registry to the next.

use std::sync::Arc;

use super::{Tool, ToolRegistry};

/// A value for each server of a registry. It passes on to later registries for as long as its server is unchanged,
/// so a change costs only the servers that it touches, and tenants share the values of shared servers.
#[derive(Default)]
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
        let values = self.kept_in(registry).enumerate().map(|(server, kept)| {
            kept.map_or_else(|| Arc::new(make(server)), |kept| self.values[kept].clone())
        });
        Self { registry: registry.clone(), values: values.collect() }
    }

    /// For each server of another registry, its number here, if its description and tools are unchanged.
    pub fn kept_in(&self, registry: &ToolRegistry) -> impl Iterator<Item = Option<usize>> {
        (0..registry.server_count()).map(move |server| {
            let (name, tools) = (registry.server_name(server), registry.tools_of(server));
            let number = self.registry.server_number(name)?;
            let before = self.registry.tools_of(number);
            let is_unchanged = tools.len() == before.len()
                && tools.iter().zip(before).all(|(tool, before)| is_same(tool, before))
                && registry.server_description(name) == self.registry.server_description(name);
            is_unchanged.then_some(number)
        })
    }

    pub fn get(&self, server: usize) -> &T {
        &self.values[server]
    }

    /// The value of the server that has the tool at this position, and the tool's place on that server.
    pub fn of_tool(&self, tool: usize) -> (&T, usize) {
        let server = self.registry.server_of(tool);
        (self.get(server), tool - self.registry.positions_of(server).start)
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
