//! How much of an announced compaction's request later requests must keep, for its successes to count.
//!
//! A summary at the end of that request can look just like a reminder. If the loader took it for one, the successes
//! would pass to every branch that has the messages before it: its *start*. So, unless the host announces its
//! reminders, a message that could be either is:
//!
//! | its start | it opens as this host's reminders do | it does not |
//! |---|---|---|
//! | No earlier request had it | a reminder | optional |
//! | Only compactions have sent its exact text, such as a fixed placeholder | optional | required |
//! | Any other | required | required |
//!
//! Only a new response may take the place of an optional message, in the very next request but for retries.

use super::exchanges::without_context;
use super::reminders::{KNOWN_OPENINGS, opening, possible};
use super::{Alignment, Change, remember};
use crate::calls::{Announcement, Carry};
use crate::saved::v3::Starts;
use crate::wire::{Digest, Item, Speaker};

/// Of each request, the starts of up to this many messages are remembered. A longer one is known only from the
/// last request.
const LONGEST_START: usize = 12;
const KNOWN_STARTS: usize = 256;

impl Starts {
    /// The carry of a compaction to `items`. The first `same` of them are the last request's, and the host has
    /// marked the last `announced` as reminders.
    pub fn carry(
        &self,
        items: &[Item<'_>],
        starts: &[[Digest; 2]],
        same: usize,
        announced: Option<usize>,
    ) -> Carry {
        let first_in_doubt = (items.len() - possible(items).len()).max(same);
        if let Some(announced) = announced {
            let messages = items.len().saturating_sub(announced).max(first_in_doubt);
            return Carry { messages, ..Carry::default() };
        }
        let start =
            |length: usize| starts.get(length - 1).map(|both| both.map(|one| self.is_from_compaction(one)));
        let is_new = |length| length > same && start(length).is_none_or(|[outline, _]| outline.is_none());
        let is_from_compaction = |length| start(length).is_some_and(|[_, text]| text != Some(false));
        let is_usual = |at: usize| self.usual_reminders.contains(&opening(&items[at]));
        let reminders = (first_in_doubt..items.len()).rev().take_while(|&at| is_usual(at) && is_new(at));
        let messages = items.len() - reminders.count();
        let is_optional =
            |&at: &usize| is_new(at) || (is_from_compaction(at) && (at..messages).all(is_usual));
        let required = (first_in_doubt..messages).find(is_optional).unwrap_or(messages);
        Carry { messages, optional: messages - required, block: None }
    }

    /// Whether a response begins at `offset`, and no earlier request had it there.
    pub fn is_new_response(&self, items: &[Item<'_>], starts: &[[Digest; 2]], offset: usize) -> bool {
        let length = items[offset..].iter().take_while(|item| item.speaker == Speaker::Assistant).count();
        let is_new = |&[_, text]: &[Digest; 2]| self.is_from_compaction(text).is_none();
        length > 0 && starts.get(offset + length - 1).is_none_or(is_new)
    }

    /// Whether a compaction was the first to send this start. `None` if no request has sent it.
    fn is_from_compaction(&self, start: Digest) -> Option<bool> {
        self.earlier.iter().find(|(known, _)| *known == start).map(|&(_, is_compaction)| is_compaction)
    }

    /// Takes in a request: its starts if it has the whole history, and its reminders if it grew by a response.
    pub fn update(&mut self, request: &Alignment<'_>, starts: &[[Digest; 2]]) {
        let is_compaction = request.for_ledger.announcement == Announcement::Compaction;
        for &start in starts.iter().take(request.items.len()).flatten().filter(|_| request.base == 0) {
            if self.is_from_compaction(start).is_none() {
                remember(&mut self.earlier, [(start, is_compaction)], KNOWN_STARTS);
            }
        }
        let has_grown = matches!(request.change, Change::Growth | Change::GrowthWithoutReminders);
        if has_grown && request.shared > 0 && request.for_ledger.new_response_follows {
            remember(&mut self.usual_reminders, request.reminders.iter().map(opening), KNOWN_OPENINGS);
        }
    }
}

/// Two digests each of the first 1, 2, 3… messages. The first leaves out results and an editor's context, and so stays
/// the same in another dialect. The second has all the text.
pub(super) fn of<'a>(items: &'a [Item<'a>]) -> impl Iterator<Item = [Digest; 2]> {
    items.iter().take(LONGEST_START).scan([Digest::default(); 2], |start, item| {
        let words =
            (!item.text.is_empty()).then(|| [without_context(&item.text), Digest::of_text(&item.text)]);
        let calls = item.calls.iter().map(|call| [Digest::of_text(&call.name); 2]);
        let results = item.results.iter().map(|(_, result)| [Digest::default(), Digest::of_text(result)]);
        let block = item.compacts.then_some([item.digest; 2]);
        for [outline, text] in block.into_iter().chain(words).chain(calls).chain(results) {
            *start = [start[0].then(outline), start[1].then(text)];
        }
        Some(*start)
    })
}
