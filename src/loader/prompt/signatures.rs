//! Which signatures the model has seen, and writing more.

use std::collections::{BTreeMap, BTreeSet};

use super::{Entry, Knowledge, Phrase, Prompt, narrow};
use crate::gate::Access;
use crate::loader::options::Options;
use crate::registry::{Tool, ToolId};
use crate::render::index::{self, Budget, Index, Size};
use crate::text;
use crate::wire::Digest;

type Signatures = BTreeMap<ToolId, Digest>;

impl Prompt {
    /// The signatures in the index and in each entry, oldest first.
    fn signatures(&self) -> impl DoubleEndedIterator<Item = &Signatures> {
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

    /// Whether an entry, which a compaction may take away, has the tool's signature.
    pub(super) fn has_signature_in_entry(&self, tool: &ToolId) -> bool {
        self.live_entries().iter().any(|entry| entry.signatures.contains_key(tool))
    }
}

impl Entry {
    /// Records the signatures of `tools`, and returns the lines that show them.
    pub fn add_signatures(&mut self, options: &Options, tools: &[&Tool]) -> Vec<String> {
        self.signatures.extend(tools.iter().map(|tool| (tool.id().clone(), digest(tool))));
        let lines: Vec<_> = tools.iter().map(|tool| tool.signature_line()).collect();
        self.signature_tokens = narrow(lines.iter().map(|line| text::tokens(line)).sum());
        let heading = (!lines.is_empty()).then(|| options.wording.say(Phrase::SignatureHeading));
        heading.into_iter().chain(lines).collect()
    }
}

/// An index of `tools` that has signatures if they fit, and the record of those that it has.
pub(super) fn index(
    options: &Options,
    access: &Access<'_>,
    tools: &[&Tool],
    budget: Budget,
) -> (Index, Signatures) {
    let is_callable = |tool: &Tool| options.uses_signatures() && access.may_call_from_signature(tool);
    let index = index::write(access.gate.registry(), tools, is_callable, budget);
    let shown = tools.iter().filter(|tool| index.size == Size::Signatures && is_callable(tool));
    let signatures = shown.map(|tool| (tool.id().clone(), digest(tool))).collect();
    (index, signatures)
}

fn digest(tool: &Tool) -> Digest {
    Digest(tool.signature().digest)
}
