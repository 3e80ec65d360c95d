//! Keeping the entries in step with a history that grows, branches or is compacted.

use std::collections::BTreeSet;

use super::{Entry, Knowledge, Loaded, Prompt};
use crate::calls::{Announcement, Ledger, Record};
use crate::event::PrefixBreak;
use crate::gate::Reason;
use crate::loader::history::{Alignment, Change};
use crate::loader::options::Options;
use crate::registry::ToolId;
use crate::text;
use crate::wire::{Digest, Item, Placement, Speaker};

/// The most that is kept of the entries on branches that were left.
const SHELF_ENTRIES: usize = 256;
const SHELF_BYTES: usize = 256 << 10;

/// The tools that the model has called since the last compaction. Ask before the ledger follows the new history.
pub fn tools_called(prompt: &Prompt, ledger: &Ledger) -> BTreeSet<ToolId> {
    let start = prompt.live_entries().first().filter(|entry| entry.resets).map_or(0, |entry| entry.position);
    let is_recent = |call: &Record| call.awaits_result() || call.position().is_some_and(|at| at > start);
    let calls = ledger.records.iter().filter(|call| call.is_use() && is_recent(call));
    calls.flat_map(|call| call.tools.iter().cloned()).collect()
}

/// Takes in a new history, which the ledger has followed already. Returns why the prefix breaks, if it does.
pub fn follow(
    prompt: &mut Prompt,
    options: &Options,
    alignment: &Alignment<'_>,
    ledger: &Ledger,
    called: &BTreeSet<ToolId>,
) -> Option<PrefixBreak> {
    let shared = alignment.shared;
    // The tools of the calls and searches whose results come after a position.
    let answered_after = |start: usize| {
        let calls = ledger.records.iter().filter(move |call| call.position().is_some_and(|at| at > start));
        calls.flat_map(|call| &call.tools)
    };
    let mut prefix_break = match alignment.change {
        Change::Retry | Change::Growth => {
            displaces_blocks(prompt, options, alignment).then_some(PrefixBreak::Interrupted)
        }
        Change::GrowthWithoutReminders => {
            prompt.entries.iter_mut().for_each(|entry| entry.position = entry.position.min(shared));
            Some(PrefixBreak::HostEdit)
        }
        Change::Edit => {
            load_again(prompt, called);
            forget_what_edits_removed(prompt, options, alignment);
            move_behind_results(prompt, alignment);
            Some(PrefixBreak::HostEdit)
        }
        Change::Branch => {
            load_again(prompt, answered_after(shared));
            shelve_after(prompt, shared, alignment);
            Some(PrefixBreak::Branch)
        }
        Change::Compaction => {
            load_again(prompt, called.iter().chain(answered_after(0)));
            let shrank = alignment.chain.len() < alignment.old_chain.len();
            let must_start_afresh = shrank && options.can().placement == Placement::ToolList;
            let kept = take_entries_of_kept_turns(prompt, alignment).filter(|_| !must_start_afresh);
            let is_announced = alignment.for_ledger.announcement == Announcement::Compaction;
            if kept.is_none() && (is_announced || must_start_afresh || shared == 0) {
                start_afresh(prompt);
            }
            shelve_after(prompt, shared, alignment);
            prompt.entries.extend(kept.into_iter().flatten());
            Some(PrefixBreak::Compaction)
        }
    };
    if std::mem::take(&mut prompt.has_switched) {
        load_again(prompt, called);
        start_afresh(prompt);
        // A reference in the history is an error without its declaration.
        let referenced: BTreeSet<_> =
            alignment.items.iter().flat_map(|item| item.references.iter().copied()).collect();
        prompt.deferred.retain(|name, _| referenced.contains(name.as_str()));
        prefix_break = Some(PrefixBreak::HostEdit);
    }
    restore_from_shelf(prompt, alignment);
    if prompt.results_expire {
        // The host may have turned clearing on after results had carried definitions.
        let in_results = prompt
            .entries
            .iter_mut()
            .flat_map(|entry| entry.loaded.extract_if(.., |loaded| loaded.proof.is_some()));
        let in_use = in_results.filter(|loaded| called.contains(&loaded.tool));
        prompt.queue.extend(in_use.map(|loaded| (loaded.tool, loaded.reason)));
    }

    let mut offers = prompt.offers.take_by_result();
    // From the end, since an id may repeat and the replies answer the last response.
    for (position, item) in alignment.new_items().rev() {
        let offered = item.results.iter().filter_map(|(id, _)| offers.remove(&Digest::of_text(id))).flatten();
        let mut shown = Vec::new();
        for offer in offered {
            prompt.notes.extend(offer.notes);
            // The delivery may keep definitions out of replies, or the host may have cut one short.
            let is_shown = |loaded: &Loaded| {
                loaded.is_carried_by(item) && !(prompt.results_expire && loaded.proof.is_some())
            };
            let (carried, missing): (Vec<_>, Vec<_>) = offer.tools.into_iter().partition(is_shown);
            prompt.queue.extend(missing.into_iter().map(|loaded| (loaded.tool, loaded.reason)));
            shown.extend(carried);
        }
        prompt.log_shown(position, shown);
    }
    for (position, _) in alignment.new_items().filter(|(_, item)| item.compacts) {
        if !prompt.entries.iter().any(|entry| entry.resets && entry.position == position) {
            load_again(prompt, called);
            prompt.insert(Entry { position, resets: true, ..Entry::default() });
            prompt.opening.take_if(|_| options.can().placement == Placement::ToolList);
            prefix_break = Some(PrefixBreak::Compaction);
        }
    }
    prefix_break
}

/// Queues those of `tools` that the model has now, in case the entries that show them go.
fn load_again<'a>(prompt: &mut Prompt, tools: impl IntoIterator<Item = &'a ToolId>) {
    let held = prompt.held();
    let tools: BTreeSet<_> = tools.into_iter().collect();
    let again = tools.into_iter().filter_map(|tool| {
        let has_signature = |entry: &Entry| entry.signatures.contains_key(tool);
        let as_signature = || prompt.live_entries().iter().any(has_signature).then_some(Reason::Signature);
        Some((tool.clone(), held.get(tool).map(|loaded| loaded.reason).or_else(as_signature)?))
    });
    let again: Vec<_> = again.collect();
    prompt.queue.extend(again);
}

fn start_afresh(prompt: &mut Prompt) {
    prompt.opening = None;
    prompt.entries.clear();
    prompt.shelf.clear();
}

/// If a compaction has kept turns with thinking, they must go back unchanged. Returns their entries at their new positions.
fn take_entries_of_kept_turns(prompt: &mut Prompt, alignment: &Alignment<'_>) -> Option<Vec<Entry>> {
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
    let kept = prompt.entries.extract_if(.., |entry| run.contains(&entry.position));
    Some(kept.map(|entry| Entry { position: entry.position + new_at - old_at, ..entry }).collect())
}

/// Sets aside the entries after `position`, each under the chained digest of the messages before it.
fn shelve_after(prompt: &mut Prompt, position: usize, alignment: &Alignment<'_>) {
    let left = prompt.entries.split_off(prompt.entries.partition_point(|entry| entry.position <= position));
    prompt.shelf.extend(
        left.into_iter().filter_map(|entry| Some((*alignment.old_chain.get(entry.position)?, entry))),
    );
    let fits = text::fits_in(SHELF_BYTES, |(_, entry): &&(Digest, Entry)| entry.bytes());
    let kept = prompt.shelf.iter().rev().take(SHELF_ENTRIES).take_while(fits).count();
    prompt.shelf.drain(..prompt.shelf.len() - kept);
}

/// Puts back the entries whose messages have returned, so that a branch repeats its bytes.
fn restore_from_shelf(prompt: &mut Prompt, alignment: &Alignment<'_>) {
    let last = prompt.entries.last().map_or(0, |entry| entry.position).max(alignment.shared);
    let is_back = |(anchor, entry): &mut (Digest, Entry)| {
        entry.position > last && alignment.chain.get(entry.position) == Some(anchor)
    };
    let mut back: Vec<_> = prompt.shelf.extract_if(.., is_back).map(|(_, entry)| entry).collect();
    back.sort_by_key(|entry| entry.position);
    prompt.entries.extend(back);
}

/// Forgets the definitions that stood in a result which the host has rewritten without them.
fn forget_what_edits_removed(prompt: &mut Prompt, options: &Options, alignment: &Alignment<'_>) {
    for entry in prompt.entries.iter_mut().filter(|entry| !entry.writes() && !options.shadow) {
        let before =
            entry.position.checked_sub(alignment.shared + 1).and_then(|at| alignment.replaced.get(at));
        if let Some(item) =
            alignment.item_before(entry.position).filter(|item| before.is_some_and(|old| *old != item.digest))
        {
            entry.loaded.retain(|loaded| loaded.standing != Knowledge::Shown || loaded.is_carried_by(item));
        }
    }
}

/// An edit can put results where an entry stood, and nothing may stand between one response's results.
fn move_behind_results(prompt: &mut Prompt, alignment: &Alignment<'_>) {
    let has_results = |position| alignment.item_before(position).is_some_and(|item| !item.results.is_empty());
    for entry in prompt.entries.iter_mut().filter(|entry| entry.writes()) {
        while has_results(entry.position + 1) {
            entry.position += 1;
        }
    }
    prompt.entries.sort_by_key(|entry| entry.position);
}

/// Whether tool blocks ended the last request, and must now move behind more of the host's messages.
fn displaces_blocks(prompt: &Prompt, options: &Options, alignment: &Alignment<'_>) -> bool {
    let earlier = alignment.items.get(..alignment.shared).unwrap_or_default();
    let answered = earlier.iter().rposition(|item| item.speaker == Speaker::Assistant).map_or(0, |at| at + 1);
    let mut unanswered = prompt.entries.iter().rev().take_while(|entry| entry.position > answered);
    options.can().has_system_blocks
        && alignment.first_unsent().is_some_and(|next| next.speaker != Speaker::Assistant)
        && unanswered.any(Entry::has_tool_blocks)
}
