//! Successes that outlive their results, because a compaction with evidence summarised them.

use std::collections::BTreeMap;

use crate::registry::ToolId;
use crate::wire::Digest;

/// The compactions that a host can go back to. A sliding window makes one with every request.
const KEPT_SEALS: usize = 32;

/// Each tool that succeeded, with the number of one such call.
pub(super) type Successes = BTreeMap<ToolId, u64>;

/// What one compaction summarised. It holds for every history that starts as the compacted one did.
#[derive(Clone, Debug, Default)]
pub(crate) struct Seal {
    /// The number of messages up to the end of the summary.
    pub position: usize,
    /// The chained digest of those messages.
    pub anchor: Digest,
    /// The digest of the last of them, without any context that the host may strip from it later.
    pub gist: Digest,
    pub successes: Successes,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Seals {
    /// The seal that the current history descends from.
    pub current: Seal,
    /// Oldest first, and including the current one.
    pub all: Vec<Seal>,
    /// What the last change would have sealed, had it been known for a compaction. The host can still say so.
    pub withheld: Option<Seal>,
}

impl Seal {
    fn holds(&self, chain: &[Digest]) -> bool {
        chain.get(self.position) == Some(&self.anchor)
    }
}

impl Seals {
    pub(super) fn covers(&self, tool: &ToolId) -> bool {
        self.current.successes.contains_key(tool)
    }

    pub(super) fn add(&mut self, seal: Seal) {
        self.all.push(seal.clone());
        self.all.drain(..self.all.len().saturating_sub(KEPT_SEALS));
        self.current = seal;
    }

    /// Keeps the current seal through an edit that left its summary as it was. Returns whether the seal still holds.
    pub(super) fn follow_edit(&mut self, chain: &[Digest], gist: impl Fn(usize) -> Option<Digest>) -> bool {
        let seal = &self.current;
        if !seal.holds(chain)
            && gist(seal.position) == Some(seal.gist)
            && let Some(&anchor) = chain.get(seal.position)
        {
            self.add(Seal { anchor, ..seal.clone() });
        }
        self.current.holds(chain)
    }

    /// Finds the latest compaction that a history descends from. Two compactions with the same summary cannot be
    /// told apart, so only the successes that both have count.
    pub(super) fn follow_branch(&mut self, chain: &[Digest]) {
        let holding = || self.all.iter().filter(|seal| seal.holds(chain));
        let mut latest = holding().max_by_key(|seal| seal.position).cloned().unwrap_or_default();
        for twin in holding().filter(|seal| seal.position == latest.position) {
            latest.successes.retain(|tool, _| twin.successes.contains_key(tool));
        }
        self.current = latest;
    }

    /// Takes back a success whose outcome the host has corrected.
    pub(super) fn retract(&mut self, number: u64) {
        for seal in self.all.iter_mut().chain([&mut self.current]).chain(&mut self.withheld) {
            seal.successes.retain(|_, call| *call != number);
        }
    }
}
