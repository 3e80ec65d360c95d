//! Following each call to its result, wherever the history moves it.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::align::Alignment;
use super::state::{CallRecord, State};
use crate::wire::{Digest, Speaker, is_invented};

/// Calls without an outcome that outlive a compaction, so that the host can still record it.
const UNFINISHED_CALLS: usize = 256;

/// A result in the history.
pub(super) struct Answer<'a> {
    call_id: &'a str,
    call_position: usize,
    /// Covers the message with the call too, since ids can repeat.
    pub digest: Digest,
    is_new: bool,
}

impl<'a> Alignment<'a> {
    pub fn answers(&self) -> impl Iterator<Item = Answer<'a>> + use<'a> {
        let (mut calling, first_new) = ((self.base, Digest::default()), self.first_new);
        (self.base..).zip(self.items).flat_map(move |(position, item)| {
            calling = if item.speaker == Speaker::Assistant { (position, item.digest) } else { calling };
            item.results.iter().map(move |(id, _)| Answer {
                call_id: id,
                call_position: calling.0,
                digest: calling.1.then(Digest::of_text(id)),
                is_new: position >= first_new,
            })
        })
    }

    pub fn new_answers(&self) -> impl Iterator<Item = Answer<'a>> + use<'a> {
        self.answers().filter(|answer| answer.is_new)
    }
}

impl State {
    /// Ties the calls since the last request to their results, and follows those whose results have moved or come back.
    pub fn note_answers(&mut self, alignment: &Alignment<'_>) {
        let by_id: HashMap<_, _> =
            alignment.new_answers().map(|answer| (answer.call_id, answer.digest)).collect();
        let places: HashMap<_, _> =
            alignment.new_answers().map(|answer| (answer.digest, answer.call_position)).collect();
        // A history that only grew has displaced no result, and need not pay for this.
        let is_displaced = |call: &CallRecord| call.position >= alignment.first_new && call.answer.is_some();
        let reused = if self.calls.iter().any(is_displaced) { self.reused_ids() } else { HashSet::new() };
        let end = self.history.messages.len();
        for (at, call) in self.calls.iter_mut().enumerate() {
            // A call that ran before a retry still awaits its result.
            let is_recent = at >= self.earlier_calls || (call.is_at(end) && call.outcome.is_some());
            let may_move = is_recent || call.abandoned || call.position >= alignment.first_new;
            // The host may have edited the message with the call, which an id that no other call has survives.
            let same_id = by_id.get(call.result_id()).copied();
            if is_recent {
                call.answer = same_id;
            } else if may_move
                && !call.abandoned
                && call.answer.is_some()
                && !reused.contains(call.result_id())
            {
                call.answer = same_id.or(call.answer);
            }
            if let Some(&position) = call.answer.and_then(|answer| places.get(&answer)).filter(|_| may_move) {
                (call.abandoned, call.position) = (false, position);
            }
        }
    }

    /// The ids that calls of different responses have had, or could have.
    pub fn reused_ids(&self) -> HashSet<String> {
        let mut firsts = HashMap::new();
        let calls = self.calls.iter().map(|call| (call.result_id(), call.answer));
        calls
            .filter(|&(id, answer)| is_invented(id) || *firsts.entry(id).or_insert(answer) != answer)
            .map(|(id, _)| id.to_owned())
            .collect()
    }

    /// Queues the tools of the calls and searches that are `answered`, and perhaps of all calls since the last compaction.
    pub fn queue_in_use(&mut self, answered: &HashSet<Digest>, all_used: bool) {
        let in_use = self
            .calls
            .iter()
            .filter(|call| !call.abandoned && ((all_used && call.is_use()) || call.is_among(answered)));
        let tools: BTreeSet<_> = in_use.flat_map(|call| &call.tools).collect();
        let held = self.held();
        let again = tools
            .into_iter()
            .filter_map(|tool| held.get(tool))
            .map(|loaded| (loaded.tool.clone(), loaded.reason));
        self.queue.extend(again.collect::<Vec<_>>());
    }

    /// Moves what preconditions need out of the calls whose results are gone.
    pub fn settle_calls(&mut self, answered: &HashSet<Digest>, position: usize) {
        let is_unfinished = |call: &CallRecord| call.was_cleared() && call.outcome.is_none();
        let mut room = UNFINISHED_CALLS;
        let latest = self.history.messages.len();
        let calls = std::mem::take(&mut self.calls).into_iter().rev();
        let (mut kept, gone): (Vec<_>, Vec<_>) = calls.partition(|call| {
            let waits = is_unfinished(call) && call.position == latest && room > 0;
            room -= usize::from(waits);
            waits || call.is_among(answered)
        });
        self.calls = gone;
        self.settled = self.all_facts(None);
        kept.reverse();
        kept.iter_mut()
            .filter(|call| !call.is_among(answered))
            .for_each(|call| call.position = position.saturating_sub(1));
        self.calls = kept;
    }
}
