//! How a request's history stands to the last request's, as far as the prompt is concerned.
//!
//! A wrong guess here costs tokens and grants nothing, since the ledger does not read it.

use super::History;
use super::exchanges::gist;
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

impl History {
    /// `old` and `new` are the two histories after the `shared` messages at their start. One that `was_seen_before`
    /// passes through a point that an earlier request had reached. After an announced rewrite, a history
    /// `is_rewritten_in_place` if every message has kept its position.
    pub(super) fn change(
        &self,
        shared: usize,
        (old, new): (&[Digest], &[Item<'_>]),
        announcement: Announcement,
        was_seen_before: bool,
        is_rewritten_in_place: bool,
    ) -> Change {
        // `old` could be reminders, and the assistant's answer now stands in their place.
        let dropped_reminders = old.len() <= self.reminders.possible_openings.len()
            && new.first().is_some_and(|item| item.speaker == Speaker::Assistant);
        // Whether a message says what the last request's final one said.
        let is_end = |item: &Item<'_>| old.last() == Some(&item.digest) || gist(item) == self.last_gist;
        let end_survives = || new.len() > 1 && new.iter().any(is_end);
        if announcement == Announcement::Compaction {
            Change::Compaction
        } else if old.is_empty() {
            if new.is_empty() { Change::Retry } else { Change::Growth }
        } else if announcement == Announcement::Branch || was_seen_before {
            Change::Branch
        } else if dropped_reminders {
            Change::GrowthWithoutReminders
        } else if is_rewritten_in_place || is_edit(old, new) {
            Change::Edit
        } else if shared == 0 || end_survives() || new.iter().any(|item| item.compacts) {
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
