//! Following each call to its result, wherever a new history has put it.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use super::seals::Successes;
use super::{Ledger, Record, Seal, Sighting, Standing};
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
    /// The place as version 1 of the saved format describes it.
    pub former_place: Digest,
}

pub(crate) struct HistoryChange<'a> {
    pub change: Change,
    /// How many messages the two histories share at their start.
    pub shared: usize,
    /// The chained digest of the first 0, 1, 2… messages.
    pub chain: &'a [Digest],
    pub results: &'a [SeenResult],
    /// Present where there is evidence that the dropped messages were summarised, and not abandoned.
    pub summary: Option<Summary>,
    /// The position just after the first new message, or after the provider's block of compaction.
    pub summary_end: usize,
    /// The host said that this is another branch, so no result has merely moved.
    pub is_announced_branch: bool,
    /// The request goes back to an earlier response, so it has no results of the latest one.
    pub is_return: bool,
    /// For the message that ends at a position, its digest without any context in tags.
    pub gist: &'a dyn Fn(usize) -> Option<Digest>,
}

/// Records as their response and offset, under the fingerprint of the call that a history will show.
type ByFingerprint = BTreeMap<Option<Digest>, Vec<(u64, usize)>>;

/// The search for the owners of a history's new results. Records are named by their offset in the ledger.
struct Matching<'a> {
    records: &'a [Record],
    results: &'a [SeenResult],
    /// For each record that was found: its result, and whether that stands exactly where it was expected.
    found: BTreeMap<usize, (usize, bool)>,
    /// The results that were in the last request too.
    moved: HashSet<usize>,
}

impl Ledger {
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
        }
        self.start_response();
        self.reindex();
    }

    /// Gives each record its new standing. Returns the records that permitted and whose results are now gone,
    /// and the position of the last result whose owner is unknown or disputed.
    fn find_results(&mut self, history: &HistoryChange<'_>) -> (Vec<Record>, usize) {
        let stays = |record: &Record| record.position().is_some_and(|position| position <= history.shared);
        let mut matching = Matching {
            records: &self.records,
            results: history.results,
            found: BTreeMap::new(),
            moved: HashSet::new(),
        };
        matching.by_place(|record| !stays(record));
        if !history.is_announced_branch {
            let is_displaced = |record: &Record| record.position().is_some() && !stays(record);
            matching.by_likeness(is_displaced, self.repeats_ids, |sighting| sighting.content);
            if !self.repeats_ids {
                matching.by_likeness(is_displaced, self.repeats_ids, |sighting| sighting.occasion);
            }
        }
        // A result can come late, but only an id that never repeats shows whose it is.
        let may_come = |record: &Record| record.sighting.is_none() && !self.repeats_ids;
        let is_expected = |record: &Record| record.awaits_result() && !history.is_return;
        let only_grew = matches!(history.change, Change::Growth | Change::GrowthWithoutReminders);
        matching.first_sightings(|record| is_expected(record) || may_come(record), only_grew);
        let disputed = matching.disputed();
        let mut owned: HashSet<_> = matching.found.values().map(|&(result, _)| result).collect();
        for (result, _) in disputed.iter().filter_map(|at| matching.found.get(at)) {
            owned.remove(result);
        }
        let unowned = history.results.iter().enumerate().rfind(|(at, _)| !owned.contains(at));

        let (found, mut dropped) = (matching.found, Vec::new());
        for (at, record) in self.records.iter_mut().enumerate().filter(|(_, record)| !stays(record)) {
            let result = found.get(&at).and_then(|&(result, _)| history.results.get(result));
            let standing = match result {
                Some(_) if disputed.contains(&at) => Standing::Disputed,
                Some(_) => Standing::Present,
                None => Standing::Absent,
            };
            if record.permits() && standing != Standing::Present {
                dropped.push(record.clone());
            }
            record.standing = standing;
            record.sighting = result.map(|result| result.sighting).or(record.sighting);
        }
        (dropped, unowned.map_or(0, |(_, result)| result.sighting.position))
    }

    fn update_seals(&mut self, history: &HistoryChange<'_>, dropped: &[Record], unowned_end: usize) {
        // A result that nobody owns may be what is left of a sealed call, so a branch before it must lose the seal.
        // So must a branch before an earlier summary that this history still has.
        let (length, earlier) = (history.chain.len().saturating_sub(1), &self.seals.current);
        let inherits = history.summary.is_some() && !earlier.successes.is_empty();
        let is_earlier_summary = |&position: &usize| (history.gist)(position) == Some(earlier.gist);
        let earlier_end = inherits.then(|| (history.shared + 1..=length).find(is_earlier_summary)).flatten();
        let position = history.summary_end.max(unowned_end).max(earlier_end.unwrap_or(0)).min(length);
        let seal = |summary: Summary| {
            let is_covered = |record: &&Record| {
                record.position().map_or(summary.covers_response, |position| position <= summary.messages)
            };
            let summarised = dropped.iter().filter(is_covered);
            let mut successes: Successes = self.seals.current.successes.clone();
            successes
                .extend(summarised.filter_map(|record| Some((record.tools.first()?.clone(), record.number))));
            let anchor = history.chain.get(position).copied().unwrap_or_default();
            Seal { position, anchor, gist: (history.gist)(position).unwrap_or_default(), successes }
        };
        let sealed = history.summary.map(seal);
        let withheld = (history.change == Change::Unclear)
            .then(|| seal(Summary { messages: usize::MAX, covers_response: false }));
        // Only an announcement can call an unchanged history a compaction, and it then speaks of the last change.
        let is_unchanged = history.shared + 1 == history.chain.len();
        let announced_late = std::mem::replace(&mut self.seals.withheld, withheld)
            .filter(|withheld| is_unchanged && withheld.position <= history.shared && dropped.is_empty());
        match (sealed, history.change) {
            (Some(seal), _) => self.seals.add(announced_late.unwrap_or(seal)),
            (None, Change::Edit) if self.seals.follow_edit(history.chain, history.gist) => {}
            (None, Change::Growth) if self.seals.current.position > 0 => {}
            (None, _) => self.seals.follow_branch(history.chain),
        }
    }
}

impl Matching<'_> {
    fn unfound(&self, is_candidate: impl Fn(&Record) -> bool) -> Vec<(usize, &Record)> {
        let records = self.records.iter().enumerate();
        records.filter(|(at, record)| is_candidate(record) && !self.found.contains_key(at)).collect()
    }

    /// Finds the results that stand after exactly the messages that they followed before, as on a return to a branch.
    fn by_place(&mut self, is_candidate: impl Fn(&Record) -> bool) {
        let places = self.results.iter().enumerate();
        let places: HashMap<_, _> = places
            .flat_map(|(at, result)| [(result.sighting.place, at), (result.former_place, at)])
            .collect();
        for (at, record) in self.records.iter().enumerate().filter(|(_, record)| is_candidate(record)) {
            if let Some(&result) = record.sighting.and_then(|sighting| places.get(&sighting.place)) {
                // Version 1 knew a place only by the message with the call.
                let is_exact = self.results.get(result).map(|seen| seen.sighting.place)
                    == record.sighting.map(|seen| seen.place);
                self.found.insert(at, (result, is_exact));
                self.moved.extend(record.position().map(|_| result));
            }
        }
    }

    /// Finds the last request's results among those that have no owner yet. Equal ones pair up in order.
    fn by_likeness(
        &mut self,
        is_candidate: impl Fn(&Record) -> bool,
        ids_repeat: bool,
        key: impl Fn(&Sighting) -> Digest,
    ) {
        // A script's calls share one result, so they move together.
        let mut groups: BTreeMap<(usize, Digest), (Digest, Vec<usize>)> = BTreeMap::new();
        for (at, record) in self.unfound(is_candidate) {
            let Some(seen) = &record.sighting else { continue };
            groups.entry((seen.position, seen.place)).or_insert((key(seen), Vec::new())).1.push(at);
        }
        let owned: HashSet<_> = self.found.values().map(|&(result, _)| result).collect();
        let mut free: HashMap<Digest, VecDeque<usize>> = HashMap::new();
        // Without its call, a result under an id that repeats could be any call's.
        let is_telling = |result: &SeenResult| result.fingerprint.is_some() || !ids_repeat;
        for (at, result) in
            self.results.iter().enumerate().filter(|(at, result)| !owned.contains(at) && is_telling(result))
        {
            free.entry(key(&result.sighting)).or_default().push_back(at);
        }
        for (key, records) in groups.into_values() {
            if let Some(result) = free.get_mut(&key).and_then(VecDeque::pop_front) {
                self.found.extend(records.into_iter().map(|at| (at, (result, false))));
                self.moved.insert(result);
            }
        }
    }

    /// Finds results that no request has shown yet. The last result goes to the latest call that it can answer.
    fn first_sightings(&mut self, is_candidate: impl Fn(&Record) -> bool, is_in_place: bool) {
        let mut by_id: HashMap<Digest, ByFingerprint> = HashMap::new();
        for (at, record) in self.unfound(is_candidate) {
            let same_call = by_id.entry(record.result_id).or_default().entry(record.fingerprint).or_default();
            same_call.push((record.response, at));
        }
        by_id.values_mut().flat_map(BTreeMap::values_mut).for_each(|same_call| same_call.sort_unstable());
        for (result, seen) in self.results.iter().enumerate().rev().filter(|(at, _)| !self.moved.contains(at))
        {
            let Some(calls) = by_id.get_mut(&seen.id) else { continue };
            let fitting = match seen.fingerprint {
                Some(shown) => vec![Some(shown), None],
                None => calls.keys().copied().collect(),
            };
            let last_of = |key: &Option<Digest>| calls.get(key).and_then(|same| same.last()).copied();
            let Some(latest) = fitting.into_iter().max_by_key(last_of) else { continue };
            let Some(same_call) = calls.get_mut(&latest) else { continue };
            // Taken from the end: the calls inside a script, and then the call that the history shows.
            let response = same_call.last().map(|&(response, _)| response);
            while let Some((_, at)) = same_call.pop_if(|(own, _)| Some(*own) == response) {
                self.found.insert(at, (result, is_in_place));
                if self.records.get(at).is_some_and(|record| !record.is_in_script()) {
                    break;
                }
            }
            if same_call.is_empty() {
                calls.remove(&latest);
            }
        }
    }

    /// The successes whose results could as well be those of an identical call that did not succeed.
    fn disputed(&self) -> HashSet<usize> {
        let likeness = |record: &Record| (record.id, record.tools.first().cloned());
        let unsuccessful = self.records.iter().enumerate().filter(|(_, record)| !record.succeeded());
        let (mut at_results, mut elsewhere) = (HashSet::new(), HashSet::new());
        for (at, record) in unsuccessful {
            let result = self.found.get(&at).map(|&(result, _)| result);
            at_results.extend(result.map(|result| (likeness(record), result)));
            // A call that was let through and whose result no request showed could have had any result.
            let could_have_run = record.sighting.is_some() || (result.is_none() && record.let_through);
            let content = record.sighting.map(|sighting| sighting.content);
            elsewhere.extend(could_have_run.then_some((likeness(record), content)));
        }
        let is_disputed = |&(&at, &(result, is_in_place)): &(&usize, &(usize, bool))| {
            let Some(record) = self.records.get(at).filter(|record| record.succeeded()) else { return false };
            let content = self.results.get(result).map(|result| result.sighting.content);
            // A response that was dropped before this one was made has no claim to this one's first result.
            let texts = [Some(content), record.sighting.map(|_| None)].into_iter().flatten();
            let has_twin = texts.map(|text| (likeness(record), text)).any(|twin| elsewhere.contains(&twin));
            at_results.contains(&(likeness(record), result)) || (!is_in_place && has_twin)
        };
        self.found.iter().filter(is_disputed).map(|(&at, _)| at).collect()
    }
}
