//! Following each call to its result, wherever a new history has put it.

use std::collections::HashSet;

use super::matching::Matching;
use super::{Ledger, Record, Sighting, Standing};
use crate::wire::Digest;

/// How a request's history stands to the last request's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    Retry,
    Growth,
    /// Growth, after messages that ended the last request and that the host did not store.
    GrowthWithoutReminders,
    /// Some of the user's messages or results were rewritten in place, and the conversation went on.
    Edit,
    Branch,
    Compaction,
    /// It could be a branch or a compaction.
    Unclear,
}

/// What a rewritten history is known to stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Summary {
    /// How many of the last request's messages it covers.
    pub messages: usize,
    /// It also covers the response to that request, whose results the loader never saw.
    pub covers_response: bool,
}

/// A result among the messages that the last request did not have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SeenResult {
    pub id: Digest,
    /// The fingerprint of its call, unless the history does not show the call.
    pub fingerprint: Option<Digest>,
    pub sighting: Sighting,
    /// The position before the response that it answers.
    pub response_start: usize,
    /// The place as version 1 of the saved format describes it, if the history shows the message with the call.
    pub former_place: Option<Digest>,
}

pub(crate) struct HistoryChange<'a> {
    pub change: Change,
    /// How many messages the two histories share at their start.
    pub shared: usize,
    /// As `shared`, if the host's context around the user's words is left aside.
    pub kept: usize,
    /// The position at which a summary is taken to end, should the history have one.
    pub summary_end: usize,
    /// The chained digest of the first 0, 1, 2… messages.
    pub chain: &'a [Digest],
    pub results: &'a [SeenResult],
    /// Present where there is evidence that the dropped messages were summarised, and not abandoned.
    pub summary: Option<Summary>,
    /// The provider's blocks of compaction, each as the position just after it and its digest.
    pub blocks: &'a [(usize, Digest)],
    /// The last of them, if no earlier request had it.
    pub new_block: Option<(usize, Digest)>,
    /// Every message of the last request is in its place.
    pub only_grew: bool,
    /// The position at which those messages end now, if there is evidence of that.
    pub former_end: Option<usize>,
    /// The host said that this is another branch, so no result has merely moved.
    pub is_announced_branch: bool,
    /// What reads as growth or an edit could be a return to a branch that was compacted to the same start.
    pub may_be_other_branch: bool,
    /// The request goes back to an earlier response, so it has no results of the latest one.
    pub is_return: bool,
    /// For the message that ends at a position, its digest without any context in tags.
    pub gist: &'a dyn Fn(usize) -> Option<Digest>,
}

impl SeenResult {
    /// Whether it answers the response that follows the first `messages`.
    pub(super) fn answers_response_after(&self, messages: usize) -> bool {
        (self.response_start..self.sighting.position).contains(&messages)
    }
}

impl Ledger {
    /// Another dialect spells a result differently, so its text no longer tells a failure from a success.
    pub fn forget_texts_of_failures(&mut self) {
        let unsuccessful = self.records.iter_mut().filter(|record| !record.succeeded());
        unsuccessful
            .flat_map(|record| &mut record.sighting)
            .for_each(|seen| seen.content = Sighting::UNKNOWN_CONTENT);
    }

    /// Whether an id has so far always meant one call, in the ledger and in these results.
    pub fn has_unique_ids(&self, results: &[SeenResult]) -> bool {
        let is_other_call = |result: &SeenResult| {
            let known = self.latest_with(result.id).and_then(|record| record.fingerprint);
            known.zip(result.fingerprint).is_some_and(|(known, shown)| known != shown)
        };
        !self.repeats_ids && !results.iter().any(is_other_call)
    }

    pub(super) fn follow(&mut self, history: &HistoryChange<'_>) {
        if history.change != Change::Retry {
            self.repeats_ids = !self.has_unique_ids(history.results);
            let (dropped, unowned_end) = self.find_results(history);
            self.update_seals(history, &dropped, unowned_end);
            self.trim_after_request();
            self.first_similar_response = self.response.saturating_add(1);
        } else if history.is_announced_branch {
            self.update_seals(history, &[], 0);
        }
        self.start_response();
        self.reindex();
    }

    /// Gives each record its new standing. Returns the records that permitted and whose results are now gone,
    /// and the position of the last result whose owner is unknown or in doubt.
    fn find_results(&mut self, history: &HistoryChange<'_>) -> (Vec<Record>, usize) {
        let stays = |record: &Record| record.position().is_some_and(|position| position <= history.shared);
        let mut matching = Matching::new(&self.records, history.results);
        matching.by_place(|record| !stays(record));
        let is_displaced = |record: &Record| record.position().is_some() && !stays(record);
        if !history.is_announced_branch {
            matching.by_likeness(is_displaced, self.repeats_ids, |sighting| sighting.content);
            if !self.repeats_ids {
                matching.by_likeness(is_displaced, self.repeats_ids, |sighting| sighting.occasion);
            }
        }
        // A result can come late, but only an id that never repeats shows whose it is.
        let may_come = |record: &Record| record.sighting.is_none() && !self.repeats_ids;
        let is_expected = |record: &Record| {
            record.awaits_result() && record.response >= self.first_similar_response && !history.is_return
        };
        matching.first_sightings(
            |record| is_expected(record) || may_come(record),
            history.former_end.filter(|_| history.only_grew),
        );
        let is_unsettled = |record: &Record| !stays(record) || record.standing == Standing::Disputed;
        let disputed = matching.disputed(is_unsettled, self.repeats_ids, history.former_end);
        let mut owned: HashSet<_> = matching.found.values().map(|&(result, _)| result).collect();
        for (result, _) in disputed.iter().filter_map(|at| matching.found.get(at)) {
            owned.remove(result);
        }

        let (found, mut dropped) = (matching.found, Vec::new());
        for (at, record) in self.records.iter_mut().enumerate().filter(|(_, record)| !stays(record)) {
            // A call is known by its first result from then on, so that one must be beyond doubt.
            let result = found.get(&at).filter(|_| record.sighting.is_some() || !disputed.contains(&at));
            let result = result.and_then(|&(result, _)| history.results.get(result));
            let standing = match result {
                Some(_) if disputed.contains(&at) => Standing::Disputed,
                Some(_) => Standing::Present,
                None => Standing::Absent,
            };
            if record.permits() && standing != Standing::Present {
                dropped.push(record.clone());
            }
            record.standing = standing;
            if let Some(SeenResult { sighting, .. }) = result {
                // A return to a place is proof, so a place that is in doubt is not kept.
                let known = record.sighting.filter(|_| standing == Standing::Disputed).unwrap_or(*sighting);
                record.sighting = Some(Sighting { position: sighting.position, ..known });
            }
            record.fingerprint = record.fingerprint.or(result.and_then(|result| result.fingerprint));
        }
        // A call that did not succeed may have been given the result of an equal one that did.
        let dropped_calls: HashSet<_> =
            dropped.iter().map(|record| (record.result_id, record.fingerprint)).collect();
        for (&at, (result, _)) in &found {
            let is_rival = |record: &Record| {
                !record.succeeded() && dropped_calls.contains(&(record.result_id, record.fingerprint))
            };
            if self.records.get(at).is_some_and(is_rival) {
                owned.remove(result);
            }
        }
        let unowned = history.results.iter().enumerate().rfind(|(at, _)| !owned.contains(at));
        (dropped, unowned.map_or(0, |(_, result)| result.sighting.position))
    }
}
