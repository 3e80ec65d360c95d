//! The one function that says how a request's history stands to the last request's. It changes nothing.

use std::collections::HashSet;

use crate::calls::{Change, Summary};
use crate::text::{self, tags};
use crate::wire::{Digest, Item, Speaker};

/// Two branches can end in the same few words by chance. A run of this many different messages cannot,
/// nor can a shorter one with enough text.
const TELLING_MESSAGES: usize = 6;
const TELLING_LONG_MESSAGES: usize = 3;
const TELLING_TOKENS: usize = 48;
/// How far back a surviving run is followed.
const RUN_MESSAGES: usize = 16;

/// What the host has said about the next request. Where it says several things, the last variant stands, since a
/// history that is called both a compaction and a branch could be either, and a branch is the safe reading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Announcement {
    #[default]
    None,
    /// It is in another dialect.
    Translation,
    Compaction,
    Branch,
}

/// Two histories after the messages that they share at their start.
pub(super) struct Difference<'a> {
    pub shared: usize,
    pub old: &'a [Digest],
    pub new: &'a [Item<'a>],
    /// What the last request's final message said stands in `new` too, or among the shared messages.
    pub end_survives: bool,
    /// How many of the last request's final messages could have been reminders.
    pub possible_reminders: usize,
    /// The new history passes through a point that an earlier request had reached.
    pub was_seen_before: bool,
    /// The provider stored the last request's history, so `old` lacks the assistant's messages.
    pub was_stored: bool,
    /// No earlier request had the provider's last block of compaction.
    pub has_new_block: bool,
    /// In a translation: how many of `new` have the same words of the user's and as many results as the last request.
    pub translated: Option<usize>,
    pub ids_are_unique: bool,
    pub announcement: Announcement,
}

pub(super) struct Comparison {
    pub change: Change,
    /// What the new history stands for, if there is evidence of a summary.
    pub summary: Option<Summary>,
    /// The position at which the last request's messages end in the new history, if there is evidence of that.
    pub former_end: Option<usize>,
}

pub(super) fn compare(difference: &Difference<'_>) -> Comparison {
    let Difference { shared, old, new, announcement, .. } = *difference;
    let found = |change, summary, end: Option<usize>| Comparison {
        change,
        summary,
        former_end: end.map(|end| shared + end),
    };
    // If the last request's end is still there, then so would be the results that followed it.
    let everything = Summary { messages: usize::MAX, covers_response: !difference.end_survives };
    if announcement == Announcement::Compaction {
        let end = old.is_empty().then_some(0).or_else(|| Some(surviving_tail(difference)?.end_in_new));
        return found(Change::Compaction, Some(everything), end);
    }
    if old.is_empty() {
        return found(if new.is_empty() { Change::Retry } else { Change::Growth }, None, Some(0));
    }
    if difference.translated.is_some() {
        return found(
            Change::Compaction,
            Some(Summary { covers_response: false, ..everything }),
            difference.translated,
        );
    }
    if announcement == Announcement::Branch || difference.was_seen_before {
        return found(Change::Branch, None, None);
    }
    if old.len() <= difference.possible_reminders && new.first().is_some_and(is_assistants) {
        return found(Change::GrowthWithoutReminders, None, None);
    }
    let up_to = |messages| Summary { messages: shared + messages, covers_response: false };
    let tail = surviving_tail(difference);
    let before_tail = tail.map(|tail| up_to(tail.start_in_old));
    if is_edit(old, new) {
        return found(Change::Edit, before_tail, difference.end_survives.then_some(old.len()));
    }
    let block = new.iter().rfind(|item| item.compacts);
    let block_in_old = block.and_then(|block| old.iter().position(|old| *old == block.digest));
    if block.is_some() && !difference.has_new_block && block_in_old.is_none() {
        return found(Change::Branch, None, None);
    }
    // A block that the last request had already stands only for what preceded it there.
    let before_block =
        block.filter(|_| difference.has_new_block).map(|_| block_in_old.map_or(everything, up_to));
    let summary = before_tail.into_iter().chain(before_block).max_by_key(|summary| summary.messages);
    if summary.is_some() || block.is_some() {
        found(Change::Compaction, summary, tail.map(|tail| tail.end_in_new))
    } else if shared == 0 || (new.len() > 1 && difference.end_survives) {
        found(Change::Unclear, None, None)
    } else {
        found(Change::Branch, None, None)
    }
}

/// Whether every message of the assistant's is in its place, and something follows the last one that was rewritten.
fn is_edit(old: &[Digest], new: &[Item<'_>]) -> bool {
    let is_same = |(old, new): (&Digest, &Item<'_>)| *old == new.digest;
    let goes_on =
        new.len() > old.len() || (new.len() == old.len() && old.last().zip(new.last()).is_some_and(is_same));
    goes_on && old.iter().zip(new).all(|pair| is_same(pair) || pair.1.speaker == Speaker::User)
}

/// A run that ends `old`, stands in `new` too, and cannot be there by chance.
#[derive(Clone, Copy)]
struct Tail {
    start_in_old: usize,
    end_in_new: usize,
}

/// The run may lack the very last message, from which hosts strip their context.
fn surviving_tail(difference: &Difference<'_>) -> Option<Tail> {
    let Difference { old, new, was_stored, .. } = *difference;
    if was_stored {
        return None;
    }
    let ends = [old.len(), old.len().saturating_sub(difference.possible_reminders.max(1))];
    ends.into_iter().filter_map(|end| old.split_at_checked(end)).find_map(|(old, left_out)| {
        (1..=new.len()).filter_map(|end| new.get(..end)).find_map(|new| {
            let pairs = old.iter().rev().zip(new.iter().rev()).take(RUN_MESSAGES);
            let length = pairs.take_while(|(old, new)| **old == new.digest).count();
            let run = new.get(new.len() - length..)?;
            let tail = Tail { start_in_old: old.len() - length, end_in_new: new.len() + left_out.len() };
            is_telling(run, difference.ids_are_unique).then_some(tail)
        })
    })
}

fn is_telling(run: &[Item<'_>], ids_are_unique: bool) -> bool {
    if !run.iter().any(is_assistants) {
        return false;
    }
    let mut seen = HashSet::new();
    let distinct = run.iter().filter(|item| seen.insert(item.digest));
    let texts = distinct.flat_map(|item| item.results.iter().map(|(_, result)| result).chain([&item.text]));
    // The host's context can be long, and is the same on every branch.
    let words = texts.map(|said| tags::without_outer_blocks(said));
    let tokens: usize = words.map(|said| text::tokens(text::head(said, 4 * TELLING_TOKENS))).sum();
    let called: HashSet<_> = run.iter().flat_map(|item| &item.calls).map(|call| &call.id).collect();
    let has_exchange = run.iter().flat_map(|item| &item.results).any(|(id, _)| called.contains(id));
    (ids_are_unique && has_exchange)
        || seen.len() >= TELLING_MESSAGES
        || (seen.len() >= TELLING_LONG_MESSAGES && tokens >= TELLING_TOKENS)
}

fn is_assistants(item: &Item<'_>) -> bool {
    item.speaker == Speaker::Assistant
}
