//! All that the loader has written into the prompt, and what the model has seen of each tool.

pub(super) mod deferred;
mod entry;
pub(super) mod follow;
mod listed;
pub(super) mod notices;
mod offers;
pub(super) mod opening;
pub(crate) mod wording;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use entry::{narrow, total};
pub(crate) use listed::Listed;
use wording::frame;

use super::Phrase;
use super::host_tools::HostTools;
use super::options::Options;
use crate::gate::{Access, Reason};
use crate::registry::{Tool, ToolId};
pub(super) use crate::saved::v3::{Deferred, Entry, Knowledge, Listing, Loaded, Opening, Prompt, Proof};
use crate::wire::{Declaration, Digest, Placement, SearchTool};

/// What one request's additions to the prompt are made from.
#[derive(Clone, Copy)]
pub(super) struct Sources<'a> {
    pub options: &'a Options,
    pub host_tools: &'a HostTools,
    pub access: &'a Access<'a>,
    pub listed: &'a Listed<'a>,
}

impl Prompt {
    /// The entries that the model still reads.
    pub fn live_entries(&self) -> &[Entry] {
        let start = self.entries.iter().rposition(|entry| entry.resets).unwrap_or(0);
        &self.entries[start..]
    }

    /// Every record of a tool, oldest first. In shadow mode these are what the gate would have sent,
    /// and the opening has what was really sent.
    pub fn records(&self) -> impl DoubleEndedIterator<Item = &Loaded> {
        let resident =
            self.opening.iter().filter(|opening| !opening.is_shadow).flat_map(|opening| &opening.loaded);
        resident.chain(self.live_entries().iter().flat_map(|entry| &entry.loaded))
    }

    /// The latest record of each tool.
    pub fn held(&self) -> BTreeMap<&ToolId, &Loaded> {
        self.records().map(|loaded| (&loaded.tool, loaded)).collect()
    }

    pub fn record_of(&self, tool: &ToolId) -> Option<&Loaded> {
        self.records().rfind(|loaded| loaded.tool == *tool)
    }

    pub fn loaded_tokens(&self) -> usize {
        let definitions = self.records().filter(|loaded| loaded.standing == Knowledge::Shown);
        let signatures = self.live_entries().iter().map(|entry| entry.signature_tokens);
        total(definitions.map(|loaded| loaded.tokens).chain(signatures))
    }

    pub fn has_search(&self, options: &Options) -> bool {
        self.opening.as_ref().map_or(options.search, |opening| opening.has_search)
    }

    pub fn index_outside_tools(&self) -> Option<&str> {
        self.opening.as_ref().map(|opening| opening.index.as_str()).filter(|index| !index.is_empty())
    }

    /// The gate's part of the request's `tools`.
    pub fn resident(&self) -> &[Declaration] {
        self.opening.as_ref().map_or(&[], |opening| &opening.tools)
    }

    pub fn is_resident(&self, wire_name: &str) -> bool {
        self.resident().iter().any(|declared| *declared.name == *wire_name)
    }

    /// Loads a tool with the next entry.
    pub fn enqueue(&mut self, tool: &ToolId, reason: Reason) {
        if !self.queue.iter().any(|(queued, _)| queued == tool) {
            self.queue.push((tool.clone(), reason));
        }
    }

    pub fn placement(&self, options: &Options, tool: &Tool) -> Placement {
        let (can, name) = (options.can(), tool.wire_name());
        let is_frozen_otherwise =
            || self.deferred.get(name).is_some_and(|frozen| frozen.revision != Digest(tool.revision()));
        // A declaration that cannot be replaced is corrected in text.
        match can.placement {
            Placement::ToolList => Placement::ToolList,
            Placement::Block if can.has_system_blocks => Placement::Block,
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

    /// How many more tools the provider lets `tools` have, beside the gate's and these of the host's.
    pub fn room_in_tools(&self, options: &Options, host_tools: &BTreeSet<String>) -> usize {
        options.can().tool_limit.saturating_sub(host_tools.len() + self.resident().len())
    }

    /// `texts` under the heading that says how to call them.
    pub fn headed(&self, options: &Options, texts: Vec<String>) -> Vec<String> {
        let proxied = options.delivers_text() && self.has_search(options);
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

    /// The signatures in the index and in each entry, oldest first.
    fn signatures(&self) -> impl DoubleEndedIterator<Item = &BTreeMap<ToolId, Digest>> {
        let entries = self.live_entries().iter().map(|entry| &entry.signatures);
        self.opening.iter().map(|opening| &opening.signatures).chain(entries)
    }

    /// Whether the last signature that the model saw of the tool is the current one, if it saw any.
    fn has_current_signature(&self, tool: &Tool) -> Option<bool> {
        let seen = self.signatures().rev().find_map(|signatures| signatures.get(tool.id()))?;
        Some(tool.has_signature(seen.0))
    }

    /// Whether what the model last read of the tool no longer holds.
    pub fn is_outdated(&self, tool: &Tool) -> bool {
        match self.record_of(tool.id()).filter(|loaded| loaded.standing != Knowledge::Suggested) {
            Some(loaded) => loaded.revision != Digest(tool.revision()),
            None => self.has_current_signature(tool) == Some(false),
        }
    }

    /// Whether the model has read no more of the tool than its signature, and may call from that.
    pub fn relies_on_signature(&self, access: &Access<'_>, tool: &Tool) -> bool {
        self.has_current_signature(tool) == Some(true)
            && !self.is_outdated(tool)
            && !self.record_of(tool.id()).is_some_and(|loaded| loaded.shows(tool))
            && access.may_call_from_signature(tool)
    }

    /// The positions of the tools that the model may call from signatures which it has.
    pub fn callable_signatures(&self, access: &Access<'_>) -> BTreeSet<usize> {
        let latest: BTreeMap<_, _> = self.signatures().flatten().collect();
        let current = latest.into_iter().filter_map(|(id, seen)| {
            let position = access.gate.registry().position(id.as_str())?;
            let tool = &access.tools()[position];
            (tool.has_signature(seen.0) && access.may_call_from_signature(tool)).then_some(position)
        });
        current.collect()
    }

    /// The legend of those marks in `lines` that neither the index nor an entry has explained.
    pub fn legend<'a>(&self, options: &Options, lines: impl IntoIterator<Item = &'a str>) -> Option<String> {
        let search = self.resident().iter().find(|tool| *tool.name == options.wording.search_name);
        let index = self.index_outside_tools().or(search.map(|tool| &*tool.description));
        let written = || index.into_iter().chain(self.live_entries().iter().map(|entry| entry.text.as_str()));
        options.wording.legend(lines, |meaning| written().any(|text| text.contains(meaning)))
    }

    /// The id behind a wire name that the model was once given.
    pub fn once_known(&self, wire_name: &str) -> Option<ToolId> {
        let listings = self
            .opening
            .iter()
            .flat_map(|opening| &opening.servers)
            .chain(self.entries.iter().flat_map(|entry| &entry.servers));
        let listed =
            listings.flat_map(|(server, listing)| listing.names.iter().map(|name| ToolId::new(server, name)));
        self.records()
            .map(|loaded| loaded.tool.clone())
            .chain(listed)
            .find(|id| id.wire_name() == wire_name || id == wire_name)
    }

    /// Records tools that the host's message before `position` carries.
    fn log_shown(&mut self, position: usize, loaded: Vec<Loaded>) {
        if !loaded.is_empty() {
            self.insert(Entry { position, loaded, ..Entry::default() });
        }
    }

    fn insert(&mut self, entry: Entry) {
        self.entries.insert(self.entries.partition_point(|other| other.position <= entry.position), entry);
    }
}
