//! How much of an announced compaction's request later requests must keep, for its successes to count.
//!
//! A summary at the end of that request can look just like a reminder. If the loader took it for one, the successes
//! would pass to every branch that has the messages before it. So a message may only be missing later if the
//! messages before it are a start that no earlier request had.

use super::exchanges::without_context;
use super::remember;
use super::reminders::{opening, possible};
use crate::calls::Carry;
use crate::saved::v3::Starts;
use crate::wire::{Digest, Item};

/// Of each request, the starts of up to this many messages are remembered.
const LONGEST_START: usize = 12;
const KNOWN_STARTS: usize = 256;
const USUAL_REMINDERS: usize = 8;

impl Starts {
    /// The carry of a compaction to `items`. The first `same` of them are the last request's, and the host has
    /// marked the last `announced` as reminders.
    pub fn carry(&self, items: &[Item<'_>], same: usize, announced: usize) -> Carry {
        let starts: Vec<_> = starts(items).collect();
        let earlier = |length: usize| {
            let start = starts.get(length - 1)?;
            self.earlier.iter().find(|(known, _)| known == start).map(|&(_, is_compacted)| is_compacted)
        };
        let is_new = |length: usize| length > same && earlier(length).is_none();
        // A host with a fixed placeholder compacts to the same start each time.
        let may_end_at = |length: usize| is_new(length) || earlier(length) == Some(true);
        let is_reminder = |&at: &usize| {
            items.len() - at <= announced
                || (self.usual_reminders.contains(&opening(&items[at])) && may_end_at(at))
        };
        let in_doubt = (items.len() - possible(items).len()).max(same)..items.len();
        let messages = in_doubt.clone().rev().take_while(is_reminder).last().unwrap_or(items.len());
        let shortest = (in_doubt.start..messages).find(|&length| is_new(length)).unwrap_or(messages);
        Carry { messages, optional: messages - shortest, block: None }
    }

    /// Takes in a request that has the whole history.
    pub fn add_request(&mut self, items: &[Item<'_>], is_compacted: bool) {
        for start in starts(items) {
            if self.earlier.iter().all(|(known, _)| *known != start) {
                remember(&mut self.earlier, [(start, is_compacted)], KNOWN_STARTS);
            }
        }
    }

    /// Takes in the reminders of a request that grew by a response.
    pub fn add_reminders(&mut self, reminders: &[Item<'_>]) {
        remember(&mut self.usual_reminders, reminders.iter().map(opening), USUAL_REMINDERS);
    }
}

/// Digests of the first 1, 2, 3… messages. They stay the same in another dialect, and without an editor's context.
fn starts<'a>(items: &'a [Item<'a>]) -> impl Iterator<Item = Digest> {
    items.iter().take(LONGEST_START).scan(Digest::default(), |start, item| {
        let calls = item.calls.iter().map(|call| Digest::of_text(&call.name));
        let results = item.results.iter().map(|_| Digest::default());
        let words = (!item.text.is_empty()).then(|| without_context(&item.text));
        *start = words.into_iter().chain(calls).chain(results).fold(*start, Digest::then);
        Some(*start)
    })
}
