//! One addition to the conversation, and the record of the tools that it shows.

use super::{Entry, Knowledge, Listing, Loaded, Phrase};
use crate::gate::Reason;
use crate::loader::options::Options;
use crate::registry::Tool;
use crate::text;
use crate::wire::{Declaration, Digest, Item};

impl Entry {
    /// An entry that writes nothing records tools that a message of the host's carries.
    pub fn writes(&self) -> bool {
        !self.text.is_empty() || self.has_tool_blocks()
    }

    pub fn has_tool_blocks(&self) -> bool {
        !(self.added.is_empty() && self.removed.is_empty())
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + self.added.iter().map(bytes_of).sum::<usize>()
    }

    /// Records the signatures of `tools`, and returns the lines that show them.
    pub fn add_signatures(&mut self, options: &Options, tools: &[&Tool]) -> Vec<String> {
        self.signatures.extend(tools.iter().map(|tool| (tool.id().clone(), Digest(tool.signature().digest))));
        let lines: Vec<_> = tools.iter().map(|tool| tool.signature_line()).collect();
        self.signature_tokens = narrow(lines.iter().map(|line| text::tokens(line)).sum());
        let heading = (!lines.is_empty()).then(|| options.wording.say(Phrase::SignatureHeading));
        heading.into_iter().chain(lines).collect()
    }
}

impl Listing {
    pub fn new(tools: &[&Tool], digest: Digest, with_names: bool) -> Self {
        let names = tools.iter().filter(|_| with_names).map(|tool| tool.id().name().to_owned());
        Self { digest, unavailable: false, names: names.collect() }
    }
}

impl Loaded {
    pub fn new(tool: &Tool, reason: Reason) -> Self {
        Self {
            tool: tool.id().clone(),
            revision: Digest(tool.revision()),
            tokens: narrow(tool.tokens()),
            reason,
            standing: Knowledge::Shown,
            proof: None,
        }
    }

    pub fn shows(&self, tool: &Tool) -> bool {
        self.standing == Knowledge::Shown && self.revision == Digest(tool.revision())
    }

    /// Whether one of the host's messages has the definition, as text or by reference.
    pub fn is_carried_by(&self, item: &Item<'_>) -> bool {
        self.proof.is_some_and(|proof| item.results.iter().any(|(_, result)| proof.is_in(result)))
            || item.references.contains(&self.tool.wire_name().as_str())
    }

    /// As [`new`](Self::new), with the tokens of the form in which the options deliver the tool.
    pub fn delivered(options: &Options, tool: &Tool, reason: Reason) -> Self {
        let tokens = if options.delivers_text() {
            text::tokens(&options.definition_text(tool))
        } else {
            tool.tokens()
        };
        Self { tokens: narrow(tokens), ..Self::new(tool, reason) }
    }
}

/// Saved counts are 32 bits wide, so that a file reads the same on every target.
pub(crate) fn narrow(count: usize) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}

pub(crate) fn total(counts: impl IntoIterator<Item = u32>) -> usize {
    counts.into_iter().fold(0, u32::saturating_add) as usize
}

pub(super) fn bytes_of(tool: &Declaration) -> usize {
    tool.description.len() + tool.schema.len()
}
