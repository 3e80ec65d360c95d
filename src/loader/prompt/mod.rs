//! All that the loader has written into the prompt, and what the model has seen of each tool.

mod delivery;
mod entry;
mod follow;
mod notices;
mod offers;
mod opening;
mod phrase;
mod signatures;
pub(crate) mod wording;

use std::collections::BTreeMap;

pub(crate) use delivery::Deferred;
pub(crate) use entry::{Entry, Knowledge, Listing, Loaded, Proof, narrow, total};
pub(crate) use offers::{Offer, Offers};
pub(crate) use opening::{Listed, Opening};
pub use phrase::Phrase;

use super::options::Options;
use crate::gate::Reason;
use crate::registry::ToolId;
use crate::wire::{Declaration, Digest, Traces};

#[derive(Clone, Debug, Default)]
pub(crate) struct Prompt {
    pub opening: Option<Opening>,
    /// The entries of the current history, ordered by position.
    pub entries: Vec<Entry>,
    /// The entries of branches that were left, each with the chained digest of the messages before it.
    pub shelf: Vec<(Digest, Entry)>,
    /// Anthropic's deferred tools, by name. One is frozen once the history refers to it.
    pub deferred: BTreeMap<String, Deferred>,
    pub offers: Offers,
    /// Tools and lines that wait for the next place where an entry can go.
    pub queue: Vec<(ToolId, Reason)>,
    pub notes: Vec<String>,
    pub traces: Traces,
    /// The provider may clear old results, so none can carry a definition.
    pub results_expire: bool,
    /// The dialect or the delivery has changed since the last request.
    pub has_switched: bool,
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
}
