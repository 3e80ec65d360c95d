//! Makes one registry from another. Definitions are shared, and nothing is read or sorted again.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::{Brief, Catalogue, Presence, RegistryBuilder, Tool, ToolRegistry};
use crate::error::{Error, ErrorKind, Result};
use crate::{limits, text};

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

        let sides = [self, added];
        let kept = (0..self.server_count()).filter(|&server| is_kept(self.server_name(server)));
        let mut order: Vec<_> = kept.map(|server| (0, server)).collect();
        order.extend((0..added.server_count()).map(|server| (1, server)));
        order.sort_by_key(|&(side, server)| sides[side].tools_of(server)[0].id());

        let count = order.iter().map(|&(side, server)| sides[side].tools_of(server).len()).sum();
        let (mut tools, mut briefs) = (Vec::with_capacity(count), Vec::with_capacity(count));
        // For each side, the new position of each of its tools.
        let mut moved = sides.map(|side| vec![None; side.tools().len()]);
        for (number, (side, server)) in order.into_iter().enumerate() {
            for old in sides[side].positions_of(server) {
                moved[side][old] = Some(tools.len() as u32);
                briefs.push(Brief { server: number, ..sides[side].briefs()[old] });
                tools.push(sides[side].tools()[old].clone());
            }
        }
        let [kept, new]: [Vec<u32>; 2] = [0, 1].map(|side| {
            sides[side].0.by_wire_name.iter().filter_map(|&old| moved[side][old as usize]).collect()
        });
        let catalogue = match merge_by_wire_name(&tools, &kept, &new) {
            Some(by_wire_name) => Catalogue::new(tools, briefs, by_wire_name, servers, notes),
            // The builder decides which of two tools keeps the name.
            None => {
                let tools = tools.into_iter().map(|tool| (tool.id().clone(), tool)).collect();
                RegistryBuilder { servers, tools, notes, bytes: 0 }.into_catalogue()
            }
        };
        Self(Arc::new(Catalogue { shared, ..catalogue }))
    }

    fn within_limits(self) -> Result<Self> {
        limits::ensure("the catalogue", self.tools().len(), limits::TOOLS, "tools")?;
        limits::ensure("the catalogue", self.0.bytes, limits::CATALOGUE_BYTES, "bytes")?;
        Ok(self)
    }
}

/// Merges two lists of positions that are each in order of wire name. `None` if a name is in both.
fn merge_by_wire_name(tools: &[Tool], mut many: &[u32], few: &[u32]) -> Option<Vec<u32>> {
    let name = |&position: &u32| tools[position as usize].wire_name();
    let mut merged = Vec::with_capacity(many.len() + few.len());
    for position in few {
        let (before, after) = many.split_at(many.binary_search_by_key(&name(position), name).err()?);
        merged.extend(before.iter().chain([position]));
        many = after;
    }
    merged.extend(many);
    Some(merged)
}
