//! The host's side of the last request, as digests, and how the next request stands to it.

mod alignment;
mod compare;
mod exchanges;
mod links;
mod reminders;
mod starts;

use std::collections::HashSet;

pub(crate) use alignment::Alignment;
pub(crate) use compare::Change;
use exchanges::Placing;
pub(crate) use exchanges::in_round;

use super::prompt::narrow;
use crate::calls::{Announcement, Carry, NewHistory};
pub(super) use crate::saved::v3::History;
use crate::wire::{Digest, Item, Link, Speaker};

const LANDMARKS: usize = 64;
const KNOWN_BLOCKS: usize = 256;

impl History {
    /// Notes what a response to the last request lets a later request continue from.
    pub fn receive(&mut self, link: Option<Digest>, items: &[Item<'_>]) {
        link.into_iter().for_each(|id| self.links.add_response(id, self.messages.len()));
        let blocks = items.iter().filter(|item| item.compacts).map(|item| item.digest);
        remember(&mut self.received_blocks, blocks, KNOWN_BLOCKS);
    }

    /// Compares a request's messages with the last request's, and keeps them in its place.
    pub fn advance<'a>(&mut self, items: &'a [Item<'a>], link: Option<Link>) -> Alignment<'a> {
        let leading =
            items.iter().take_while(|item| link.is_none() && item.speaker == Speaker::System).count();
        let (system, items) = items.split_at(leading);
        let announcement = std::mem::take(&mut self.announcement);
        let start = self.links.enter(link, self.messages.len(), announcement == Announcement::Branch);
        let base = start.base;

        let old = || self.messages.iter().map(|(digest, _)| *digest);
        let digests = links::digests(link, items);
        let same = old()
            .skip(base)
            .zip(&digests)
            .take_while(|(old, new)| !start.is_other_branch && old == *new)
            .count();
        let rewritten_end =
            (announcement == Announcement::Rewrite && base == 0).then(|| self.end_in(items)).flatten();
        // What an earlier request had as part of the history stays part of it.
        let counted = (items.len() - self.reminders.count(items)).max(same);
        let rewritten = rewritten_end.map_or(0, |end| end + self.reminders.rewritten_at(&items[end..]));
        let starts: Vec<_> = starts::of(items).collect();
        let announced_none = std::mem::take(&mut self.reminders.announced_none);
        let announced = Some(self.reminders.announced as usize).filter(|&count| count > 0 || announced_none);
        let carry = match announcement {
            Announcement::Compaction => self.starts.carry(items, &starts, same, announced),
            _ => Carry { messages: counted.max(rewritten), ..Carry::default() },
        };
        let stored = counted.max(carry.messages);
        let has_kept_all = start.is_proven && base + same == self.messages.len();
        let stored_reminders =
            if has_kept_all { self.reminders.stored_at(items[same..counted].iter()) } else { 0 };
        let new_response_follows = self.starts.is_new_response(items, &starts, same);
        let (items, reminders) = items.split_at(stored);
        let (shared, new) = (base + same, items.split_at(same).1);
        let old_chain = Digest::chain(old());
        let chain = Digest::chain(old().take(shared).chain(digests.iter().copied().take(stored).skip(same)));
        let replaced: Vec<_> = old().skip(shared).collect();

        let reaches_landmark = || {
            let landmarks: HashSet<_> = self.landmarks.iter().collect();
            chain.iter().skip(shared + 1).any(|point| landmarks.contains(point))
        };
        let was_seen_before = start.is_other_branch || (!replaced.is_empty() && reaches_landmark());
        let is_in_place = rewritten_end == Some(self.messages.len());
        let change = self.change(shared, (&replaced, new), announcement, was_seen_before, is_in_place);

        let end_after_block = end_after_block(&replaced, items).filter(|_| shared == 0);
        let only_grew = replaced.is_empty() || change == Change::GrowthWithoutReminders;
        let former_end = if only_grew { Some(shared) } else { rewritten_end.or(end_after_block) };
        let former_end =
            former_end.map(|end| end + self.reminders.stored_at(items.iter().skip(end.saturating_sub(base))));
        let placing = Placing { start, chain: &chain, former_end: former_end.filter(|_| start.is_proven) };
        let blocks = (base + 1..).zip(items).filter(|(_, item)| item.compacts);
        let for_ledger = NewHistory {
            is_retry: change == Change::Retry,
            digest: chain[chain.len() - 1],
            carry: Carry { messages: base + carry.messages, ..carry },
            shared: if start.is_proven { shared } else { 0 },
            stored_reminders,
            new_response_follows,
            may_have_been_stored: !self.links.known.is_empty(),
            exchanges: exchanges::after(shared, items, &placing),
            blocks: blocks.map(|(position, item)| (position, item.digest)).collect(),
            starts_at_block: announcement != Announcement::Branch && end_after_block.is_some(),
            block_is_summary: announcement != Announcement::Branch && self.is_summarised_by_block(items),
            announcement: match announcement {
                Announcement::Rewrite if rewritten_end.is_none() => Announcement::None,
                _ => announcement,
            },
        };
        let alignment = Alignment {
            system,
            items,
            reminders,
            base,
            shared,
            change,
            replaced,
            last_reminders: std::mem::take(&mut self.reminders.last),
            chain,
            old_chain,
            for_ledger,
        };
        self.starts.update(&alignment, &starts);
        self.keep(&alignment, &digests);
        alignment
    }

    /// Where the last request ends in a rewritten history, if that has all of the user's words and as many results.
    fn end_in(&self, items: &[Item<'_>]) -> Option<usize> {
        let outlines: Vec<_> = exchanges::outlines(None, items).collect();
        let mut ends = self.outlines.iter().rev().take(1 + self.reminders.possible_openings.len());
        ends.find_map(|end| outlines.iter().position(|outline| outline == end)).map(|at| at + 1)
    }

    /// Whether the provider's last block stands for the last request. One that the loader has not received could be
    /// from another branch.
    fn is_summarised_by_block(&self, items: &[Item<'_>]) -> bool {
        let Some(at) = items.iter().rposition(|item| item.compacts) else { return false };
        let is_new = |earlier: &Vec<Digest>| at == 0 && !earlier.contains(&items[at].digest);
        self.received_blocks.contains(&items[at].digest)
            || self.blocks_of_older_save.as_ref().is_some_and(is_new)
    }

    fn keep(&mut self, alignment: &Alignment<'_>, digests: &[Digest]) {
        let was_left = matches!(alignment.change, Change::Branch | Change::Compaction);
        let end = alignment.old_chain.last().filter(|_| was_left && !alignment.replaced.is_empty());
        let blocks = alignment.new_items().filter(|(_, item)| item.compacts);
        let points = blocks.filter_map(|(position, _)| alignment.chain.get(position)).chain(end);
        remember(&mut self.landmarks, points.copied(), LANDMARKS);
        if alignment.change != Change::Retry {
            self.links.trusts_next = false;
            (self.received_blocks, self.blocks_of_older_save) = Default::default();
        }

        let dropped =
            if alignment.change == Change::GrowthWithoutReminders { alignment.replaced.len() } else { 0 };
        self.reminders.update(alignment.items, alignment.reminders, dropped);
        self.last_gist = alignment.items.last().map(exchanges::gist).unwrap_or_default();
        // Outlines that a save lacks are worked out as far as the request has the messages.
        let known = self.outlines.len().clamp(alignment.base, alignment.shared);
        self.outlines.resize(known, Digest::default());
        let unknown = alignment.items.get(known - alignment.base..).unwrap_or_default();
        self.outlines.extend(exchanges::outlines(self.outlines.last().copied(), unknown));
        self.links.truncate(alignment.shared);
        self.messages.truncate(alignment.shared);
        let new = digests.iter().zip(alignment.items).skip(alignment.shared - alignment.base);
        self.messages.extend(new.map(|(digest, item)| (*digest, narrow(item.tokens()))));
    }
}

/// Adds the `new` values that `known` lacks, and keeps only the latest `limit`.
fn remember<T: PartialEq>(known: &mut Vec<T>, new: impl IntoIterator<Item = T>, limit: usize) {
    for value in new {
        if !known.contains(&value) {
            known.push(value);
            known.drain(..known.len().saturating_sub(limit));
        }
    }
}

/// Where the `old` messages end, if the host has only dropped those before a block of the provider's.
fn end_after_block(old: &[Digest], items: &[Item<'_>]) -> Option<usize> {
    let block = items.first().filter(|first| first.compacts)?;
    let kept = &old[old.iter().rposition(|digest| *digest == block.digest)?..];
    items.get(..kept.len())?.iter().map(|item| &item.digest).eq(kept).then_some(kept.len())
}
