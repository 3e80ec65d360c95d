//! Where each tool's definition goes, under each delivery.

use std::collections::BTreeSet;

use serde_json::json;

use super::Phrase;
use super::align::Alignment;
use super::state::{Deferred, Loaded, State};
use crate::error::{Error, ErrorKind, Result};
use crate::gate::{Access, Reason};
use crate::registry::Tool;
use crate::text;
use crate::wire::{Declaration, Delivery, Dialect, Digest, Purpose};

/// Anthropic's limit on the text of all tools.
const DEFERRED_BYTES: usize = 4_000_000;
/// The first deferred tool changes the prefix on some models, so one is declared from the start.
const PLACEHOLDER: &str = "deferred_placeholder";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Channel {
    /// Text in the conversation.
    Text,
    /// The request's `tools`.
    Resident,
    /// The provider's own block in the conversation.
    Native,
    /// A deferred declaration, which only a search reveals.
    Reference,
}

impl State {
    pub fn channel(&self, tool: &Tool) -> Channel {
        let name = tool.wire_name();
        let frozen_otherwise =
            || self.deferred.get(name).is_some_and(|frozen| frozen.revision != Digest(tool.revision()));
        // A declaration that cannot be replaced is corrected in text.
        match self.options.delivery {
            Delivery::Append => Channel::Resident,
            Delivery::Native if self.options.dialect == Some(Dialect::Anthropic) => Channel::Native,
            _ if self.resident().iter().any(|declared| *declared.name == *name) => Channel::Text,
            Delivery::Native if self.record_of(tool.id()).is_some() => Channel::Text,
            Delivery::Native => Channel::Native,
            _ if !self.has_search() => Channel::Resident,
            Delivery::Deferred | Delivery::ProviderSearch if !frozen_otherwise() => Channel::Reference,
            _ => Channel::Text,
        }
    }

    /// Whether the model can see the tool's current definition, or will as soon as it reads a search's reply.
    pub fn is_loaded(&self, tool: &Tool) -> bool {
        let offered = self.offers.iter().flat_map(|offer| &offer.tools).map(|(loaded, _)| loaded);
        let declared =
            self.deferred.get(tool.wire_name()).filter(|_| self.options.delivery == Delivery::ProviderSearch);
        self.record_of(tool.id())
            .into_iter()
            .chain(offered.filter(|loaded| loaded.reason != Reason::Called))
            .any(|loaded| loaded.shows(tool))
            || declared.is_some_and(|declared| declared.revision == Digest(tool.revision()))
    }

    pub fn declaration(&self, tool: &Tool, purpose: Purpose) -> Declaration {
        Declaration { purpose, ..Declaration::of(tool, self.options.dialect, &self.options.allowed_callers) }
    }

    /// How many more tools the provider lets `tools` have.
    pub fn room_in_tools(&self) -> usize {
        let limit = self.options.dialect.map_or(usize::MAX, Dialect::tool_limit);
        limit.saturating_sub(self.host_tools.len() + self.resident().len())
    }

    /// The tool as text: its stub where there are scripts, else one line of JSON.
    pub fn definition_text(&self, tool: &Tool) -> String {
        self.options.scripts.map_or_else(|| definition_json(tool), |language| language.stub(tool))
    }

    /// `texts` under the heading that says how to call them.
    pub fn headed(&self, texts: Vec<String>) -> Vec<String> {
        let proxied = self.options.delivery == Delivery::Proxy && self.has_search();
        let heading =
            self.options.wording.say(if proxied { Phrase::ProxyHeading } else { Phrase::DirectHeading });
        let for_scripts = self.options.scripts.map(|_| self.options.wording.say(Phrase::StubHeading));
        if texts.is_empty() { texts } else { for_scripts.into_iter().chain([heading]).chain(texts).collect() }
    }

    /// The stubs for tools that the provider's own declarations deliver.
    pub fn stubs(&self, tools: &[&Tool]) -> Vec<String> {
        let Some(language) = self.options.scripts.filter(|_| !tools.is_empty()) else { return Vec::new() };
        [self.options.wording.say(Phrase::StubHeading)]
            .into_iter()
            .chain(tools.iter().map(|tool| language.stub(tool)))
            .collect()
    }

    /// Declares as deferred what the history refers to and, for the provider's search, all that it may find.
    pub fn declare_deferred(
        &mut self,
        access: &Access<'_>,
        alignment: &Alignment<'_>,
        listed: &[&Tool],
    ) -> Result<()> {
        if self.options.loads_ahead() {
            return Ok(());
        }
        let registry = access.gate.registry();
        let resident: BTreeSet<&str> = self.resident().iter().map(|declared| &*declared.name).collect();
        let is_undeclared = |name: &str| !resident.contains(name) && !self.host_tools.contains(name);
        let afresh = |tool: &Tool| Deferred {
            declaration: self.declaration(tool, Purpose::Deferred),
            revision: Digest(tool.revision()),
        };
        let mut deferred = std::collections::BTreeMap::new();
        for tool in listed.iter().filter(|tool| {
            self.options.delivery == Delivery::ProviderSearch
                && self.has_search()
                && is_undeclared(tool.wire_name())
        }) {
            let unchanged = self
                .deferred
                .get(tool.wire_name())
                .filter(|earlier| earlier.revision == Digest(tool.revision()));
            deferred.insert(tool.wire_name().to_owned(), unchanged.cloned().unwrap_or_else(|| afresh(tool)));
        }
        let references = alignment.items.iter().flat_map(|item| item.references.iter().copied());
        for name in
            references.chain(self.has_search().then_some(PLACEHOLDER)).filter(|name| is_undeclared(name))
        {
            let permitted = registry
                .wire_position(name)
                .filter(|&tool| access.lists(tool))
                .and_then(|tool| access.tools().get(tool));
            let frozen = self.deferred.get(name).cloned().or_else(|| permitted.map(afresh));
            deferred.insert(name.to_owned(), frozen.unwrap_or_else(|| tombstone(name)));
        }
        let bytes: usize = deferred
            .values()
            .map(|tool| tool.declaration.description.len() + tool.declaration.schema.len())
            .sum();
        if deferred.len() > self.room_in_tools() || bytes > DEFERRED_BYTES {
            let message = format!(
                "{} deferred tools of {bytes} bytes pass Anthropic's limit of 10,000 tools or 4 MB; deferred delivery declares only those that are loaded",
                deferred.len()
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        self.deferred = deferred;

        // The model reads the frozen definition, whatever the catalogue had at the time of the search.
        for (position, item) in alignment.new_items() {
            let found = item
                .references
                .iter()
                .filter_map(|name| Some((registry.by_wire_name(name)?, self.deferred.get(*name)?.revision)));
            let unrecorded = found.filter(|(tool, revision)| {
                self.record_of(tool.id()).is_none_or(|loaded| loaded.revision != *revision)
            });
            let loaded = unrecorded
                .map(|(tool, revision)| Loaded { revision, ..Loaded::new(tool, Reason::Searched) })
                .collect();
            self.log_shown(position, loaded);
        }
        Ok(())
    }
}

/// Stands in for a tool that the history refers to, since a dangling reference is an error.
fn tombstone(name: &str) -> Deferred {
    let declaration = Declaration::new(name, "Not available.", &json!({"type": "object", "properties": {}}));
    Deferred {
        declaration: Declaration { purpose: Purpose::Deferred, ..declaration },
        revision: Digest::default(),
    }
}

pub(super) fn definition_json(tool: &Tool) -> String {
    let description = serde_json::Value::from(tool.about());
    text::inert_json(&format!(
        r#"{{"name":"{}","description":{description},"parameters":{}}}"#,
        tool.wire_name(),
        tool.schema_json()
    ))
}
