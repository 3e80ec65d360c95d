//! How a request's history stands to the last request's, as far as the prompt is concerned.
//!
//! A wrong guess here costs tokens and grants nothing, since the ledger does not read it.

use crate::calls::Announcement;
use crate::wire::{Digest, Item, Speaker};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    Retry,
    Growth,
    /// Growth, after messages that ended the last request and that the host did not store.
    GrowthWithoutReminders,
    /// Some messages were rewritten in place, and the conversation went on.
    Edit,
    Branch,
    Compaction,
}

/// Two histories after the messages that they share at their start.
pub(super) struct Difference<'a> {
    pub shared: usize,
    pub old: &'a [Digest],
    pub new: &'a [Item<'a>],
    /// What the last request's final message said stands in `new` too.
    pub end_survives: bool,
    /// `old` could be reminders, and the assistant's answer now stands in their place.
    pub dropped_reminders: bool,
    /// The new history passes through a point that an earlier request had reached.
    pub was_seen_before: bool,
    /// The host announced a rewrite, and every message has kept its position.
    pub is_rewritten_in_place: bool,
    pub announcement: Announcement,
}

impl Difference<'_> {
    pub fn change(&self) -> Change {
        let Self { shared, old, new, announcement, .. } = *self;
        if announcement == Announcement::Compaction {
            Change::Compaction
        } else if old.is_empty() {
            if new.is_empty() { Change::Retry } else { Change::Growth }
        } else if announcement == Announcement::Branch || self.was_seen_before {
            Change::Branch
        } else if self.dropped_reminders {
            Change::GrowthWithoutReminders
        } else if self.is_rewritten_in_place || is_edit(old, new) {
            Change::Edit
        } else if shared == 0 || (new.len() > 1 && self.end_survives) || new.iter().any(|item| item.compacts)
        {
            Change::Compaction
        } else {
            Change::Branch
        }
    }
}

/// Whether every message of the assistant's is in its place, and something follows the last one that was rewritten.
fn is_edit(old: &[Digest], new: &[Item<'_>]) -> bool {
    let is_same = |(old, new): (&Digest, &Item<'_>)| *old == new.digest;
    let goes_on =
        new.len() > old.len() || (new.len() == old.len() && old.last().zip(new.last()).is_some_and(is_same));
    goes_on && old.iter().zip(new).all(|pair| is_same(pair) || pair.1.speaker == Speaker::User)
}
