//! Keeping the entries in step with a history that grows, branches or is compacted.

use std::collections::BTreeSet;

use super::{Entry, Knowledge, Loaded, Prompt};
use crate::calls::{Announcement, Ledger, Record};
use crate::event::PrefixBreak;
use crate::gate::Reason;
use crate::loader::history::{Alignment, Change};
use crate::loader::options::Options;
use crate::registry::ToolId;
use crate::wire::{Digest, Item, Placement, Speaker};

/// The most that is kept of the entries on branches that were left.
const SHELF_ENTRIES: usize = 256;
const SHELF_BYTES: usize = 256 << 10;

impl Prompt {
    /// The tools that the model has called since the last compaction. Ask before the ledger follows the new history.
    pub fn tools_called(&self, ledger: &Ledger) -> BTreeSet<ToolId> {
        let start =
            self.live_entries().first().filter(|entry| entry.resets).map_or(0, |entry| entry.position);
        let is_recent = |call: &Record| call.awaits_result() || call.position().is_some_and(|at| at > start);
        let calls = ledger.records.iter().filter(|call| call.is_use() && is_recent(call));
        calls.flat_map(|call| call.tools.iter().cloned()).collect()
    }

    /// Takes in a new history, which the ledger has followed already. Returns why the prefix breaks, if it does.
    pub fn follow(
        &mut self,
        options: &Options,
        alignment: &Alignment<'_>,
        ledger: &Ledger,
        called: &BTreeSet<ToolId>,
    ) -> Option<PrefixBreak> {
        let shared = alignment.shared;
        // The tools of the calls and searches whose results come after a position.
        let answered_after = |start: usize| {
            let calls =
                ledger.records.iter().filter(move |call| call.position().is_some_and(|at| at > start));
            calls.flat_map(|call| &call.tools)
        };
        let mut prefix_break = match alignment.change {
            Change::Retry | Change::Growth => {
                self.displaces_blocks(options, alignment).then_some(PrefixBreak::Interrupted)
            }
            Change::GrowthWithoutReminders => {
                self.entries.iter_mut().for_each(|entry| entry.position = entry.position.min(shared));
                Some(PrefixBreak::HostEdit)
            }
            Change::Edit => {
                self.load_again(called);
                self.forget_what_edits_removed(options, alignment);
                self.move_behind_results(alignment);
                Some(PrefixBreak::HostEdit)
            }
            Change::Branch => {
                self.load_again(answered_after(shared));
                self.shelve_after(shared, alignment);
                Some(PrefixBreak::Branch)
            }
            Change::Compaction => {
                self.load_again(called.iter().chain(answered_after(0)));
                let shrank = alignment.chain.len() < alignment.old_chain.len();
                let must_start_afresh = shrank && options.can().placement == Placement::ToolList;
                let kept = self.take_entries_of_kept_turns(alignment).filter(|_| !must_start_afresh);
                let is_announced = alignment.for_ledger.announcement == Announcement::Compaction;
                if kept.is_none() && (is_announced || must_start_afresh || shared == 0) {
                    self.start_afresh();
                }
                self.shelve_after(shared, alignment);
                self.entries.extend(kept.into_iter().flatten());
                Some(PrefixBreak::Compaction)
            }
        };
        if std::mem::take(&mut self.has_switched) {
            self.load_again(called);
            self.start_afresh();
            // A reference in the history is an error without its declaration.
            let referenced: BTreeSet<_> =
                alignment.items.iter().flat_map(|item| item.references.iter().copied()).collect();
            self.deferred.retain(|name, _| referenced.contains(name.as_str()));
            prefix_break = Some(PrefixBreak::HostEdit);
        }
        self.restore_from_shelf(alignment);
        if self.results_expire {
            // The host may have turned clearing on after results had carried definitions.
            let in_results = self
                .entries
                .iter_mut()
                .flat_map(|entry| entry.loaded.extract_if(.., |loaded| loaded.proof.is_some()));
            let in_use = in_results.filter(|loaded| called.contains(&loaded.tool));
            self.queue.extend(in_use.map(|loaded| (loaded.tool, loaded.reason)));
        }

        let mut offers = self.offers.take_by_result();
        // From the end, since an id may repeat and the replies answer the last response.
        for (position, item) in alignment.new_items().rev() {
            let offered =
                item.results.iter().filter_map(|(id, _)| offers.remove(&Digest::of_text(id))).flatten();
            let mut shown = Vec::new();
            for offer in offered {
                self.notes.extend(offer.notes);
                // The delivery may keep definitions out of replies, or the host may have cut one short.
                let is_shown = |loaded: &Loaded| {
                    loaded.is_carried_by(item) && !(self.results_expire && loaded.proof.is_some())
                };
                let (carried, missing): (Vec<_>, Vec<_>) = offer.tools.into_iter().partition(is_shown);
                self.queue.extend(missing.into_iter().map(|loaded| (loaded.tool, loaded.reason)));
                shown.extend(carried);
            }
            self.log_shown(position, shown);
        }
        for (position, _) in alignment.new_items().filter(|(_, item)| item.compacts) {
            if !self.entries.iter().any(|entry| entry.resets && entry.position == position) {
                self.load_again(called);
                self.insert(Entry { position, resets: true, ..Entry::default() });
                self.opening.take_if(|_| options.can().placement == Placement::ToolList);
                prefix_break = Some(PrefixBreak::Compaction);
            }
        }
        prefix_break
    }

    /// Records tools that the host's message before `position` carries.
    pub(super) fn log_shown(&mut self, position: usize, loaded: Vec<Loaded>) {
        if !loaded.is_empty() {
            self.insert(Entry { position, loaded, ..Entry::default() });
        }
    }

    fn insert(&mut self, entry: Entry) {
        self.entries.insert(self.entries.partition_point(|other| other.position <= entry.position), entry);
    }

    /// Queues those of `tools` that the model has now, in case the entries that show them go.
    fn load_again<'a>(&mut self, tools: impl IntoIterator<Item = &'a ToolId>) {
        let held = self.held();
        let tools: BTreeSet<_> = tools.into_iter().collect();
        let again = tools.into_iter().filter_map(|tool| {
            let as_signature = || self.has_signature_in_entry(tool).then_some(Reason::Signature);
            Some((tool.clone(), held.get(tool).map(|loaded| loaded.reason).or_else(as_signature)?))
        });
        let again: Vec<_> = again.collect();
        self.queue.extend(again);
    }

    fn start_afresh(&mut self) {
        self.opening = None;
        self.entries.clear();
        self.shelf.clear();
    }

    /// If a compaction has kept turns with thinking, they must go back unchanged. Returns their entries at their new positions.
    fn take_entries_of_kept_turns(&mut self, alignment: &Alignment<'_>) -> Option<Vec<Entry>> {
        let (shared, old) = (alignment.shared, &alignment.replaced);
        let new: Vec<_> = alignment.new_items().map(|(_, item)| item).collect();
        // Thinking is unique, so it shows how far the turns have moved. If it is new, it answers the last request.
        let Some((new_at, anchor)) = new.iter().enumerate().find(|(_, item)| item.has_thinking) else {
            return alignment.items.iter().any(|item| item.has_thinking).then(Vec::new);
        };
        let old_at = old.iter().position(|digest| *digest == anchor.digest).unwrap_or(old.len());
        let ((old_before, old_after), (new_before, new_after)) = (old.split_at(old_at), new.split_at(new_at));
        let is_same = |(old, new): &(&Digest, &&Item<'_>)| **old == new.digest;
        let before = old_before.iter().rev().zip(new_before.iter().rev()).take_while(is_same).count();
        let after = old_after.iter().zip(new_after).take_while(is_same).count();
        let run = shared + old_at - before + 1..=shared + old_at + after;
        let kept = self.entries.extract_if(.., |entry| run.contains(&entry.position));
        Some(kept.map(|entry| Entry { position: entry.position + new_at - old_at, ..entry }).collect())
    }

    /// Sets aside the entries after `position`, each under the chained digest of the messages before it.
    fn shelve_after(&mut self, position: usize, alignment: &Alignment<'_>) {
        let left = self.entries.split_off(self.entries.partition_point(|entry| entry.position <= position));
        self.shelf.extend(
            left.into_iter().filter_map(|entry| Some((*alignment.old_chain.get(entry.position)?, entry))),
        );
        let mut bytes = 0;
        let fits = |(_, entry): &&(Digest, Entry)| {
            bytes += entry.bytes();
            bytes <= SHELF_BYTES
        };
        let kept = self.shelf.iter().rev().take(SHELF_ENTRIES).take_while(fits).count();
        self.shelf.drain(..self.shelf.len() - kept);
    }

    /// Puts back the entries whose messages have returned, so that a branch repeats its bytes.
    fn restore_from_shelf(&mut self, alignment: &Alignment<'_>) {
        let last = self.entries.last().map_or(0, |entry| entry.position).max(alignment.shared);
        let is_back = |(anchor, entry): &mut (Digest, Entry)| {
            entry.position > last && alignment.chain.get(entry.position) == Some(anchor)
        };
        let mut back: Vec<_> = self.shelf.extract_if(.., is_back).map(|(_, entry)| entry).collect();
        back.sort_by_key(|entry| entry.position);
        self.entries.extend(back);
    }

    /// Forgets the definitions that stood in a result which the host has rewritten without them.
    fn forget_what_edits_removed(&mut self, options: &Options, alignment: &Alignment<'_>) {
        for entry in self.entries.iter_mut().filter(|entry| !entry.writes() && !options.shadow) {
            let before =
                entry.position.checked_sub(alignment.shared + 1).and_then(|at| alignment.replaced.get(at));
            if let Some(item) = alignment
                .item_before(entry.position)
                .filter(|item| before.is_some_and(|old| *old != item.digest))
            {
                entry
                    .loaded
                    .retain(|loaded| loaded.standing != Knowledge::Shown || loaded.is_carried_by(item));
            }
        }
    }

    /// An edit can put results where an entry stood, and nothing may stand between one response's results.
    fn move_behind_results(&mut self, alignment: &Alignment<'_>) {
        let has_results =
            |position| alignment.item_before(position).is_some_and(|item| !item.results.is_empty());
        for entry in self.entries.iter_mut().filter(|entry| entry.writes()) {
            while has_results(entry.position + 1) {
                entry.position += 1;
            }
        }
        self.entries.sort_by_key(|entry| entry.position);
    }

    /// Whether tool blocks ended the last request, and must now move behind more of the host's messages.
    fn displaces_blocks(&self, options: &Options, alignment: &Alignment<'_>) -> bool {
        let earlier = alignment.items.get(..alignment.shared).unwrap_or_default();
        let answered =
            earlier.iter().rposition(|item| item.speaker == Speaker::Assistant).map_or(0, |at| at + 1);
        let mut unanswered = self.entries.iter().rev().take_while(|entry| entry.position > answered);
        options.can().tool_blocks_are_system_message
            && alignment.first_unsent().is_some_and(|next| next.speaker != Speaker::Assistant)
            && unanswered.any(Entry::has_tool_blocks)
    }
}
