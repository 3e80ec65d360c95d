//! The host's side of the last request, as digests, and how the next request stands to it.

mod alignment;
mod compare;
mod exchanges;
mod links;
mod reminders;

use std::collections::HashSet;

pub(crate) use alignment::Alignment;
pub(crate) use compare::Announcement;
use compare::{Comparison, Difference, compare};
pub(crate) use exchanges::unanswered;
pub(crate) use links::{KnownLink, Links};
pub(crate) use reminders::Reminders;

use super::prompt::narrow;
use crate::calls::{Change, Ledger};
use crate::wire::{Digest, Item, Link, Speaker};

const LANDMARKS: usize = 64;
const KNOWN_BLOCKS: usize = 256;

#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    /// A digest and a token estimate for each message.
    pub messages: Vec<(Digest, u32)>,
    /// What the last of them said, without the host's context. From a save of version 1, its plain digest.
    pub last_gist: Digest,
    /// After each of them, a digest of the history that is the same in every dialect.
    pub outlines: Vec<Digest>,
    pub links: Links,
    /// Chained digests by which a return to an earlier history is known: the ends of those that were left,
    /// and the provider's blocks of compaction.
    pub landmarks: Vec<Digest>,
    /// The digests of the provider's blocks of compaction. Only a new one summarises the last request.
    pub blocks: Vec<Digest>,
    pub reminders: Reminders,
    pub announcement: Announcement,
    pub prefix: PrefixDigests,
}

/// What the host put before the history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PrefixDigests {
    /// The system text and the host's own tools.
    pub host: Digest,
    /// The system messages that open the history.
    pub system: Digest,
    pub tool_choice: Digest,
}

impl History {
    /// Compares a request's messages with the last request's, and keeps them in its place.
    pub fn advance<'a>(
        &mut self,
        items: &'a [Item<'a>],
        link: Option<Link>,
        ledger: &Ledger,
    ) -> Alignment<'a> {
        let leading =
            items.iter().take_while(|item| link.is_none() && item.speaker == Speaker::System).count();
        let (system, items) = items.split_at_checked(leading).unwrap_or_default();
        let announcement = std::mem::take(&mut self.announcement);
        let (is_known_link, was_stored) = (self.links.knows(link), self.links.is_in_use);
        let (base, is_other_branch) =
            self.links.enter(link, self.messages.len(), announcement == Announcement::Branch);

        let old = || self.messages.iter().map(|(digest, _)| *digest);
        let digests = links::digests(link, items);
        let same =
            old().skip(base).zip(&digests).take_while(|(old, new)| !is_other_branch && old == *new).count();
        // What an earlier request had as part of the history stays part of it.
        let stored = (items.len() - self.reminders.count(items)).max(same);
        let (items, reminders) = items.split_at_checked(stored).unwrap_or_default();
        let (shared, new) = (base + same, items.get(same..).unwrap_or_default());
        let old_chain = chained(old());
        let chain = chained(old().take(shared).chain(digests.iter().copied().take(stored).skip(same)));
        let replaced: Vec<_> = old().skip(shared).collect();
        let results = exchanges::new_results(items, base, shared, &chain, ledger.repeats_ids);
        let is_known = |new_points: &[Digest]| {
            let landmarks: HashSet<_> = self.landmarks.iter().collect();
            new_points.iter().any(|point| landmarks.contains(point))
        };
        let reaches_landmark = chain.get(shared + 1..).is_some_and(is_known);
        let was_seen_before = is_other_branch || (!replaced.is_empty() && reaches_landmark);
        let block = items.iter().rfind(|item| item.compacts);
        let has_new_block = block.is_some_and(|block| !self.blocks.contains(&block.digest));
        let translated = || {
            let last = exchanges::outlines(None, items)
                .position(|outline| Some(&outline) == self.outlines.last())?;
            Some((last + 1).saturating_sub(same))
        };
        let Comparison { change, summary, former_end } = compare(&Difference {
            shared,
            old: &replaced,
            new,
            end_survives: replaced.last().is_none_or(|last| {
                let ends = [*last, self.last_gist];
                new.iter().any(|item| ends.contains(&item.digest) || exchanges::gist(item) == self.last_gist)
            }),
            possible_reminders: self.reminders.possible_openings.len(),
            was_seen_before,
            was_stored,
            has_new_block,
            translated: (announcement == Announcement::Translation).then(translated).flatten(),
            ids_are_unique: ledger.has_unique_ids(&results),
            announcement,
        });

        let alignment = Alignment {
            system,
            items,
            reminders,
            base,
            shared,
            change,
            is_announced: announcement >= Announcement::Compaction,
            is_return: is_known_link
                || (change == Change::Branch && (was_seen_before || announcement == Announcement::Branch)),
            reaches_landmark,
            has_new_block,
            is_rewritten: announcement == Announcement::Translation || (was_stored && link.is_none()),
            kept: shared + self.kept_without_context(shared, new),
            replaced,
            last_reminders: std::mem::take(&mut self.reminders.last),
            chain,
            old_chain,
            results,
            summary,
            former_end,
        };
        self.keep(&alignment, &digests);
        alignment
    }

    /// How many of the `new` messages are the last request's, but for the context around the user's words.
    fn kept_without_context(&self, shared: usize, new: &[Item<'_>]) -> usize {
        let earlier = shared.checked_sub(1).and_then(|last| self.outlines.get(last).copied());
        let old = self.messages.iter().zip(&self.outlines).skip(shared);
        let pairs = old.zip(new.iter().zip(exchanges::outlines(earlier, new)));
        pairs
            .take_while(|(((old, _), old_outline), (new, outline))| {
                *old == new.digest || (new.is_users_text() && *old_outline == outline)
            })
            .count()
    }

    fn keep(&mut self, alignment: &Alignment<'_>, digests: &[Digest]) {
        let was_left = matches!(alignment.change, Change::Branch | Change::Compaction | Change::Unclear);
        let end = alignment.old_chain.last().filter(|_| was_left && !alignment.replaced.is_empty());
        let blocks = alignment.new_items().filter(|(_, item)| item.compacts);
        self.landmarks.extend(blocks.filter_map(|(position, _)| alignment.chain.get(position)).chain(end));
        self.landmarks.drain(..self.landmarks.len().saturating_sub(LANDMARKS));
        let block = alignment.items.iter().rfind(|item| item.compacts).filter(|_| alignment.has_new_block);
        self.blocks.extend(block.map(|block| block.digest));
        self.blocks.drain(..self.blocks.len().saturating_sub(KNOWN_BLOCKS));

        let dropped =
            if alignment.change == Change::GrowthWithoutReminders { alignment.replaced.len() } else { 0 };
        self.reminders.update(alignment.items, alignment.reminders, dropped);
        self.last_gist = alignment.items.last().map(exchanges::gist).unwrap_or_default();
        // A save of version 1 has none, so they are worked out again as far as the request has the messages.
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

/// The digest of the first 0, 1, 2… messages.
pub(crate) fn chained(messages: impl Iterator<Item = Digest>) -> Vec<Digest> {
    let chain = messages.scan(Digest::default(), |chain, message| {
        *chain = chain.then(message);
        Some(*chain)
    });
    [Digest::default()].into_iter().chain(chain).collect()
}
