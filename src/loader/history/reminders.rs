//! Messages that the host adds to the end of a request and never stores.
//!
//! Entries go before them, and they do not count as the user's request. Taking a stored message for one costs
//! little, since the next request shows it as growth and the prefix holds.

use super::remember;
use crate::saved::v3::Reminders;
use crate::text::tags;
use crate::wire::{Digest, Item, Speaker};

pub(super) const KNOWN_OPENINGS: usize = 8;

impl Reminders {
    /// How many of the messages at the end are reminders.
    pub fn count(&self, items: &[Item<'_>]) -> usize {
        let possible = possible(items);
        let tags_are_telling = !user_writes_in_tags(&items[..items.len() - possible.len()]);
        let is_reminder = |&(from_end, item): &(usize, &Item<'_>)| {
            from_end < self.announced as usize
                || self.known_openings.contains(&opening(item))
                || (tags_are_telling && tags::is_only_blocks(&item.text))
        };
        possible.iter().rev().enumerate().take_while(is_reminder).count()
    }

    /// How many of the last request's reminders the host has stored after all, at the start of `items`.
    pub fn stored_at<'a>(&self, items: impl Iterator<Item = &'a Item<'a>>) -> usize {
        items.zip(&self.last).take_while(|(item, reminder)| item.digest == **reminder).count()
    }

    /// How many messages at the start of `items` open like those that ended the last history, such as its summary.
    pub fn rewritten_at(&self, items: &[Item<'_>]) -> usize {
        let most = items.len().saturating_sub(self.announced as usize).min(self.possible_openings.len());
        items[..most].iter().take_while(|item| self.possible_openings.contains(&opening(item))).count()
    }

    /// Takes in a request. `dropped` says how many of the last one's messages were reminders after all.
    pub fn update(&mut self, stored: &[Item<'_>], reminders: &[Item<'_>], dropped: usize) {
        let marked = reminders.iter().rev().take(std::mem::take(&mut self.announced) as usize).map(opening);
        let openings = self.possible_openings.iter().copied().rev().take(dropped).chain(marked);
        remember(&mut self.known_openings, openings, KNOWN_OPENINGS);
        self.possible_openings = possible(stored).iter().map(opening).collect();
        self.last = reminders.iter().map(|item| item.digest).collect();
    }
}

/// The final messages of plain text that follow the user's own message or the last results.
pub(super) fn possible<'a>(items: &'a [Item<'a>]) -> &'a [Item<'a>] {
    let turn =
        &items[items.iter().rposition(|item| item.speaker == Speaker::Assistant).map_or(0, |at| at + 1)..];
    let is_plain =
        |item: &Item<'_>| item.results.is_empty() && item.declares.is_empty() && !item.text.is_empty();
    let own = turn.iter().position(|item| item.speaker == Speaker::User);
    let own = own.map(|own| turn.iter().rposition(|item| !is_plain(item)).map_or(own, |last| last.max(own)));
    own.map_or(&[], |own| &turn[own + 1..])
}

/// Some hosts wrap the user's own words in tags too, and then a tag marks no reminder.
fn user_writes_in_tags(items: &[Item<'_>]) -> bool {
    let mut said = items.iter().filter(|item| item.speaker == Speaker::User && item.results.is_empty());
    said.find(|item| !item.text.is_empty()).is_some_and(|item| tags::is_only_blocks(&item.text))
}

/// The user's own words in each message. A tagged block after those or beside a result is the host's.
pub(super) fn users_words<'a>(items: &'a [Item<'a>]) -> impl Iterator<Item = &'a str> {
    let tags_are_telling = !user_writes_in_tags(items);
    items.iter().map(move |item| {
        let is_hosts =
            item.speaker != Speaker::User || (tags_are_telling && tags::is_only_blocks(&item.text));
        if is_hosts { "" } else { &*item.text }
    })
}

pub(super) fn opening(item: &Item<'_>) -> Digest {
    let first_word = item
        .text
        .split(|c: char| c.is_whitespace() || c.is_numeric() || c == '>')
        .find(|word| !word.is_empty());
    Digest(item.speaker as u64).then(Digest::of_text(first_word.unwrap_or_default()))
}
