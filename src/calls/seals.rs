//! Successes that outlive their results, because a compaction with evidence summarised them.

use std::collections::BTreeMap;

use super::{Change, HistoryChange, Ledger, Record, Summary};
use crate::registry::ToolId;
use crate::wire::Digest;

/// The compactions that a host can go back to. A sliding window makes one with every request.
const KEPT_SEALS: usize = 32;

/// Each tool that succeeded, with the number of one such call. There is no number where look-alike branches had
/// different calls, and the success then rests on all of them.
type Successes = BTreeMap<ToolId, Option<u64>>;

/// What one compaction summarised. It holds for every history that starts as the compacted one did,
/// or that has the provider's block.
#[derive(Clone, Debug, Default)]
pub(crate) struct Seal {
    /// The number of messages up to the end of the summary.
    pub position: usize,
    /// The chained digest of those messages, or the digest of the block.
    pub anchor: Digest,
    /// The digest of the last of them, without any context that the host may strip from it later.
    pub gist: Digest,
    pub successes: Successes,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Seals {
    /// The seal that the current history descends from.
    pub current: Seal,
    /// Oldest first. Of the compactions to one summary, only the first and the last have a place.
    pub all: Vec<Seal>,
    /// What the last change seals if the host says late that it was a compaction, which it can until a call is checked.
    pub withheld: Option<Seal>,
}

impl Seal {
    /// The later of two seals, with the successes of both.
    fn merge(self, other: Self) -> Self {
        let (mut earlier, mut later) =
            if self.position < other.position { (self, other) } else { (other, self) };
        later.successes.append(&mut earlier.successes);
        later
    }

    /// Keeps only the successes that `others` has too.
    fn limit_to(&mut self, others: &Successes) {
        self.successes.retain(|tool, call| {
            let Some(other) = others.get(tool) else { return false };
            *call = call.filter(|_| call == other);
            true
        });
    }

    /// Where the summary ends in `history`, if the seal holds there.
    fn position_in(&self, history: &HistoryChange<'_>) -> Option<usize> {
        let block = history.blocks.iter().find(|(_, block)| *block == self.anchor);
        block.map(|&(position, _)| position).or(self.starts(history).then_some(self.position))
    }

    /// Whether `history` starts as the compacted one did.
    fn starts(&self, history: &HistoryChange<'_>) -> bool {
        history.chain.get(self.position) == Some(&self.anchor)
    }
}

impl Ledger {
    pub(super) fn update_seals(
        &mut self,
        history: &HistoryChange<'_>,
        dropped: &[Record],
        unowned_end: usize,
    ) {
        // A result that nobody owns may be what is left of a sealed call, so a branch before it must lose the seal.
        // So must a branch before an earlier summary that this history still has, or has again.
        let (length, earlier) = (history.chain.len().saturating_sub(1), &self.seals.current);
        let inherits = history.summary.is_some() && !earlier.successes.is_empty();
        let is_earlier_summary = |&position: &usize| (history.gist)(position) == Some(earlier.gist);
        let earlier_end = inherits.then(|| (history.shared + 1..=length).find(is_earlier_summary)).flatten();
        let look_alike_ends =
            self.seals.all.iter().filter(|seal| seal.starts(history)).map(|seal| seal.position);
        let ends = look_alike_ends.chain(earlier_end).chain([history.summary_end, unowned_end]);
        let position = ends.max().unwrap_or_default().min(length);
        let later_blocks = history.blocks.iter().filter(|(end, _)| *end > position);
        let later_blocks: Vec<_> = later_blocks
            .filter_map(|(_, block)| self.seals.all.iter().rfind(|seal| seal.anchor == *block))
            .collect();
        let seal = |summary: Summary| {
            let is_covered = |record: &&Record| {
                record.position().map_or(summary.covers_response, |position| position <= summary.messages)
            };
            // What a later block in this history stands for stays with that block.
            let mut successes = self.seals.current.successes.clone();
            successes.retain(|tool, _| !later_blocks.iter().any(|block| block.successes.contains_key(tool)));
            successes.extend(dropped.iter().filter(is_covered).filter_map(success));
            let anchor = history.chain.get(position).copied().unwrap_or_default();
            Seal { position, anchor, gist: (history.gist)(position).unwrap_or_default(), successes }
        };
        let sealed =
            history.summary.filter(|_| history.change != Change::Edit || !dropped.is_empty()).map(seal);
        let whole_seal = seal(Summary { messages: usize::MAX, covers_response: false });
        let before = self.seals.current.clone();
        // Only an announcement can call an unchanged history a compaction, and it then speaks of the last change.
        let is_unchanged = history.shared + 1 == history.chain.len();
        let announced_late = (self.seals.withheld.take())
            .filter(|withheld| is_unchanged && withheld.position <= history.shared && dropped.is_empty());
        let can_be_announced = sealed.is_none() && !history.is_announced_branch;
        // A history that the provider stores does not show its block, so that seal cannot be looked up again.
        let is_same_branch = !history.may_be_other_branch || before.position_in(history).is_none();
        match (sealed, history.change) {
            (Some(seal), _) => {
                let before = if announced_late.is_some() { Seal::default() } else { before.clone() };
                let seal = announced_late.unwrap_or(seal);
                self.seals.limit_look_alikes(history, &before.merge(seal.clone()).successes);
                self.seals.add(seal);
            }
            (None, Change::Retry | Change::Growth) if is_same_branch => {}
            (None, Change::Edit) if self.seals.follow_edit(history) && !history.may_be_other_branch => {}
            (None, _) => self.seals.current = Seal::default(),
        }
        self.seals.current = std::mem::take(&mut self.seals.current).merge(self.seals.holding(history));
        if can_be_announced {
            self.seals.withhold(history.change, whole_seal, before);
        }
        if let Some((position, block)) = history.new_block {
            self.seal_at_block(position, block, (history.gist)(position).unwrap_or_default());
        }
    }

    /// The provider ignores all before its block, so the host may drop that at any time.
    fn seal_at_block(&mut self, position: usize, block: Digest, gist: Digest) {
        if self.seals.current.position > position {
            return;
        }
        let is_covered =
            |record: &&Record| record.permits() && record.position().is_some_and(|own| own < position);
        let mut successes = self.seals.current.successes.clone();
        successes.extend(self.records.iter().filter(is_covered).filter_map(success));
        self.seals.add(Seal { position, anchor: block, gist, successes });
    }
}

fn success(record: &Record) -> Option<(ToolId, Option<u64>)> {
    Some((record.tools.first()?.clone(), Some(record.number)))
}

impl Seals {
    pub(super) fn covers(&self, tool: &ToolId) -> bool {
        self.current.successes.contains_key(tool)
    }

    fn add(&mut self, seal: Seal) {
        // The last of equal summaries is forgotten last, so it stands for them all. The first keeps its place, since
        // `holding` needs to know which summaries are newer than it.
        let mut shared = seal.clone();
        let mut twins = 0;
        self.all.retain(|other| {
            if other.anchor != seal.anchor {
                return true;
            }
            shared.limit_to(&other.successes);
            twins += 1;
            twins == 1
        });
        self.all.push(shared);
        self.all.drain(..self.all.len().saturating_sub(KEPT_SEALS));
        self.current = seal;
    }

    /// Prepares for a late announcement. It restores successes only where the change was unclear. After any other
    /// change it only takes back what a look-alike's seal added to those that counted `before`.
    fn withhold(&mut self, change: Change, mut seal: Seal, before: Seal) {
        if change != Change::Unclear {
            let counted = before.merge(seal.clone()).successes;
            seal.successes.clone_from(&self.current.successes);
            seal.limit_to(&counted);
        }
        let takes_back = seal.successes != self.current.successes;
        self.withheld = (change == Change::Unclear || takes_back).then_some(seal);
    }

    /// A compaction descends from the last request, even if it starts as another branch's did, as with a fixed
    /// placeholder. So that branch's seal keeps only the successes that `counted` here too.
    fn limit_look_alikes(&mut self, history: &HistoryChange<'_>, counted: &Successes) {
        for seal in self.all.iter_mut().filter(|seal| seal.starts(history)) {
            seal.limit_to(counted);
        }
    }

    /// Keeps the current seal where the host has only stripped its context. Returns whether the seal still holds.
    fn follow_edit(&mut self, history: &HistoryChange<'_>) -> bool {
        let seal = &self.current;
        if seal.position_in(history).is_none()
            && seal.position <= history.kept
            && let Some(&anchor) = history.chain.get(seal.position)
        {
            self.add(Seal { anchor, ..seal.clone() });
        }
        self.current.position_in(history).is_some()
    }

    /// The compactions that a history descends from, as one seal. Where a newer summary is all or the start of an older
    /// one, the history could descend from either, so only their shared successes count.
    fn holding(&self, history: &HistoryChange<'_>) -> Seal {
        let mut holding: Vec<Seal> = Vec::new();
        for seal in &self.all {
            let Some(position) = seal.position_in(history) else { continue };
            let mut seal = Seal { position, ..seal.clone() };
            for older in holding.iter_mut().filter(|older| older.position > position) {
                // A provider's block is on one branch only.
                if older.starts(history) {
                    older.limit_to(&seal.successes);
                }
                seal.limit_to(&older.successes);
            }
            holding.push(seal);
        }
        holding.sort_by_key(|seal| (seal.position, seal.anchor));
        let shared = holding.chunk_by(|one, other| one.anchor == other.anchor).filter_map(|twins| {
            let mut shared = twins.first()?.clone();
            twins.iter().for_each(|twin| shared.limit_to(&twin.successes));
            Some(shared)
        });
        shared.fold(Seal::default(), Seal::merge)
    }

    /// Takes back a success whose outcome the host has corrected.
    pub(super) fn retract(&mut self, tool: &ToolId, number: u64) {
        for seal in self.all.iter_mut().chain([&mut self.current]).chain(&mut self.withheld) {
            seal.successes.retain(|own, call| own != tool || call.is_some_and(|call| call != number));
        }
    }
}
