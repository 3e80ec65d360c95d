//! How much of an announced compaction's request later requests must keep, for its successes to count.
//!
//! A summary at the end of that request can look just like a reminder. If the loader took it for one, the successes
//! would pass to every branch that has the messages before it: its *start*. So, unless the host announces its
//! reminders, a message that could be either is:
//!
//! | its start | it opens as this host's reminders do | it does not |
//! |---|---|---|
//! | No earlier request had it | a reminder | optional |
//! | Only compactions have written it, such as a fixed placeholder | optional | required |
//! | Any other | required | required |
//!
//! Only the response may take the place of an optional message.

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
        let first_in_doubt = (items.len() - possible(items).len()).max(same);
        if announced > 0 {
            return Carry {
                messages: items.len().saturating_sub(announced).max(first_in_doubt),
                ..Carry::default()
            };
        }
        let starts: Vec<_> = starts(items).collect();
        let earlier = |start: Digest| self.earlier.iter().find(|(known, _)| *known == start);
        let is_new = |length: usize| {
            length > same && starts.get(length - 1).is_none_or(|&[outline, _]| earlier(outline).is_none())
        };
        let is_from_compaction = |length: usize| {
            let sent = starts.get(length - 1).map(|&[_, text]| earlier(text));
            sent.is_some_and(|sent| sent.is_none_or(|&(_, was_compaction)| was_compaction))
        };
        let is_usual = |at: usize| self.usual_reminders.contains(&opening(&items[at]));
        let reminders = (first_in_doubt..items.len()).rev().take_while(|&at| is_usual(at) && is_new(at));
        let messages = items.len() - reminders.count();
        let is_optional =
            |&at: &usize| is_new(at) || (is_from_compaction(at) && (at..messages).all(is_usual));
        let required = (first_in_doubt..messages).find(is_optional).unwrap_or(messages);
        Carry { messages, optional: messages - required, block: None }
    }

    /// Takes in a request that has the whole history.
    pub fn add_request(&mut self, items: &[Item<'_>], is_compaction: bool) {
        for start in starts(items).flatten() {
            if self.earlier.iter().all(|(known, _)| *known != start) {
                remember(&mut self.earlier, [(start, is_compaction)], KNOWN_STARTS);
            }
        }
    }

    /// Takes in the reminders of a request that grew by a response.
    pub fn add_reminders(&mut self, reminders: &[Item<'_>]) {
        remember(&mut self.usual_reminders, reminders.iter().map(opening), USUAL_REMINDERS);
    }
}

/// Two digests each of the first 1, 2, 3… messages, which stay the same in another dialect. The first leaves out
/// results and an editor's context, and the second has all the text.
fn starts<'a>(items: &'a [Item<'a>]) -> impl Iterator<Item = [Digest; 2]> {
    items.iter().take(LONGEST_START).scan([Digest::default(); 2], |[outline, text], item| {
        if !item.text.is_empty() {
            (*outline, *text) =
                (outline.then(without_context(&item.text)), text.then(Digest::of_text(&item.text)));
        }
        for name in item.calls.iter().map(|call| Digest::of_text(&call.name)) {
            (*outline, *text) = (outline.then(name), text.then(name));
        }
        for (_, result) in &item.results {
            (*outline, *text) = (outline.then(Digest::default()), text.then(Digest::of_text(result)));
        }
        Some([*outline, *text])
    })
}
