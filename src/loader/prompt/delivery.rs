//! Where each tool's definition goes, under each delivery.

use std::collections::BTreeSet;

use serde_json::json;

use super::wording::frame;
use super::{Loaded, Prompt, narrow};
use crate::error::{Error, ErrorKind, Result};
use crate::gate::{Access, Reason};
use crate::loader::Phrase;
use crate::loader::history::Alignment;
use crate::loader::host_tools::HostTools;
use crate::loader::options::Options;
use crate::registry::Tool;
use crate::text;
use crate::wire::{Capabilities, Declaration, Digest, Placement, Purpose, SearchTool};

/// The first deferred tool changes the prefix on some models, so one is declared from the start.
const PLACEHOLDER: &str = "deferred_placeholder";

#[derive(Clone, Debug)]
pub(crate) struct Deferred {
    pub declaration: Declaration,
    pub revision: Digest,
}

impl Options {
    pub fn declaration(&self, tool: &Tool, purpose: Purpose) -> Declaration {
        let declared = match self.context_tokens {
            Some(_) => Declaration::for_local_server(tool),
            None => Declaration::of(tool, self.dialect, &self.allowed_callers),
        };
        Declaration { purpose, ..declared }
    }

    /// The tool as text: its stub where there are scripts, else one line.
    pub fn definition_text(&self, tool: &Tool) -> String {
        self.scripts.map_or_else(|| tool.compact_definition().to_owned(), |language| language.stub(tool))
    }

    /// Whether definitions reach the model as text, and not as the provider's declarations.
    pub fn delivers_text(&self) -> bool {
        self.can().placement == Placement::Text
    }

    /// The record of a tool that is loaded into the conversation.
    pub fn record(&self, tool: &Tool, reason: Reason) -> Loaded {
        let tokens =
            if self.delivers_text() { text::tokens(&self.definition_text(tool)) } else { tool.tokens() };
        Loaded { tokens: narrow(tokens), ..Loaded::new(tool, reason) }
    }

    /// The stubs for tools that the provider's own declarations deliver.
    pub fn stubs(&self, tools: &[&Tool]) -> Vec<String> {
        let Some(language) = self.scripts.filter(|_| !tools.is_empty()) else { return Vec::new() };
        [self.wording.say(Phrase::StubHeading)]
            .into_iter()
            .chain(tools.iter().map(|tool| language.stub(tool)))
            .collect()
    }
}

impl Prompt {
    pub fn placement(&self, options: &Options, tool: &Tool) -> Placement {
        let (can, name) = (options.can(), tool.wire_name());
        let is_frozen_otherwise =
            || self.deferred.get(name).is_some_and(|frozen| frozen.revision != Digest(tool.revision()));
        // A declaration that cannot be replaced is corrected in text.
        match can.placement {
            Placement::ToolList => Placement::ToolList,
            Placement::Block if can.can_redefine_tools => Placement::Block,
            _ if self.is_resident(name) => Placement::Text,
            Placement::Block if self.record_of(tool.id()).is_some() => Placement::Text,
            Placement::Block => Placement::Block,
            _ if !self.has_search(options) => Placement::ToolList,
            Placement::Reference if !is_frozen_otherwise() => Placement::Reference,
            Placement::Reference | Placement::Text => Placement::Text,
        }
    }

    /// Whether the model can see the tool's current definition, or has searched for it before the call with this number.
    pub fn is_loaded(&self, options: &Options, tool: &Tool, call_number: u64) -> bool {
        let searched = self.offers.before(call_number).filter(|loaded| loaded.reason != Reason::Called);
        let declared =
            self.deferred.get(tool.wire_name()).filter(|_| options.can().search_tool == SearchTool::Provider);
        self.record_of(tool.id())
            .into_iter()
            .chain(searched)
            .any(|loaded| loaded.tool == *tool.id() && loaded.shows(tool))
            || declared.is_some_and(|declared| declared.revision == Digest(tool.revision()))
    }

    /// How many more tools the provider lets `tools` have.
    pub fn room_in_tools(&self, options: &Options, host_tools: &HostTools) -> usize {
        options.can().tool_limit.saturating_sub(host_tools.in_request.len() + self.resident().len())
    }

    /// `texts` under the heading that says how to call them.
    pub fn headed(&self, options: &Options, texts: Vec<String>) -> Vec<String> {
        let proxied = options.can().uses_call_tool && self.has_search(options);
        let heading = options.wording.say(if proxied { Phrase::ProxyHeading } else { Phrase::DirectHeading });
        let for_scripts = options.scripts.map(|_| options.wording.say(Phrase::StubHeading));
        if texts.is_empty() { texts } else { for_scripts.into_iter().chain([heading]).chain(texts).collect() }
    }

    /// `definitions` as a reply carries them: framed, under their legend and heading.
    pub fn framed(&self, options: &Options, definitions: Vec<String>) -> String {
        let in_notation = definitions.iter().map(String::as_str).filter(|_| options.scripts.is_none());
        let legend = self.legend(options, in_notation);
        frame(&legend.into_iter().chain(self.headed(options, definitions)).collect::<Vec<_>>())
    }

    /// Declares as deferred what the history refers to and, for the provider's search, all that it may find.
    pub fn declare_deferred(
        &mut self,
        options: &Options,
        host_tools: &HostTools,
        access: &Access<'_>,
        alignment: &Alignment<'_>,
        listed: &[&Tool],
    ) -> Result<()> {
        if options.can().loads_ahead {
            return Ok(());
        }
        let registry = access.gate.registry();
        let resident: BTreeSet<&str> = self.resident().iter().map(|declared| &*declared.name).collect();
        let is_undeclared = |name: &str| !resident.contains(name) && !host_tools.in_request.contains(name);
        let afresh = |tool: &Tool| Deferred {
            declaration: options.declaration(tool, Purpose::Deferred),
            revision: Digest(tool.revision()),
        };
        let mut deferred = std::collections::BTreeMap::new();
        for tool in listed.iter().filter(|tool| {
            options.can().search_tool == SearchTool::Provider
                && self.has_search(options)
                && is_undeclared(tool.wire_name())
        }) {
            let unchanged = self
                .deferred
                .get(tool.wire_name())
                .filter(|earlier| earlier.revision == Digest(tool.revision()));
            deferred.insert(tool.wire_name().to_owned(), unchanged.cloned().unwrap_or_else(|| afresh(tool)));
        }
        let references = alignment.items.iter().flat_map(|item| item.references.iter().copied());
        for name in references
            .chain(self.has_search(options).then_some(PLACEHOLDER))
            .filter(|name| is_undeclared(name))
        {
            let permitted = registry
                .wire_position(name)
                .filter(|&tool| access.lists(tool))
                .map(|tool| &access.tools()[tool]);
            let frozen = self.deferred.get(name).cloned().or_else(|| permitted.map(afresh));
            deferred.insert(name.to_owned(), frozen.unwrap_or_else(|| tombstone(name)));
        }
        let bytes: usize = deferred
            .values()
            .map(|tool| tool.declaration.description.len() + tool.declaration.schema.len())
            .sum();
        let Capabilities { tool_limit, deferred_bytes, .. } = options.can();
        if deferred.len() > self.room_in_tools(options, host_tools) || bytes > deferred_bytes {
            let message = format!(
                "{} deferred tools of {bytes} bytes pass the provider's limit of {tool_limit} tools or {deferred_bytes} bytes; deferred delivery declares only those that are loaded",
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
