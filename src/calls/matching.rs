//! Which call a result belongs to, where ids may repeat and messages may have moved.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use super::{Record, SeenResult, Sighting};
use crate::wire::Digest;

/// Records as their response and offset, under the fingerprint of the call that a history will show.
type ByFingerprint = BTreeMap<Option<Digest>, Vec<(u64, usize)>>;

/// The search for the owners of a history's new results. Records are named by their offset in the ledger.
pub(super) struct Matching<'a> {
    records: &'a [Record],
    results: &'a [SeenResult],
    /// For each record that was found: its result, and whether that stands exactly where it was expected.
    pub found: BTreeMap<usize, (usize, bool)>,
    /// The results that were in the last request too.
    moved: HashSet<usize>,
}

/// The results that could belong to some call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Claim {
    /// The one that was found for it.
    Result(usize),
    /// Any with the content that its result was last seen with.
    Content(Digest),
    /// Any, since it ran and no request showed its result.
    RanUnseen,
    /// Any that is not known for another call's, since the host may have rewritten its own.
    Any,
}

/// What a history shows of the call beside a result.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Look {
    Hidden,
    /// `None` fits every call.
    Fingerprint(Option<Digest>),
}

impl<'a> Matching<'a> {
    pub fn new(records: &'a [Record], results: &'a [SeenResult]) -> Self {
        Self { records, results, found: BTreeMap::new(), moved: HashSet::new() }
    }

    fn unfound(&self, is_candidate: impl Fn(&Record) -> bool) -> Vec<(usize, &Record)> {
        let records = self.records.iter().enumerate();
        records.filter(|(at, record)| is_candidate(record) && !self.found.contains_key(at)).collect()
    }

    /// Finds the results that stand after exactly the messages that they followed before, as on a return to a branch.
    pub fn by_place(&mut self, is_candidate: impl Fn(&Record) -> bool) {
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
    pub fn by_likeness(
        &mut self,
        is_candidate: impl Fn(&Record) -> bool,
        ids_repeat: bool,
        key: impl Fn(&Sighting) -> Digest,
    ) {
        // Under an id that repeats, a result is known only together with its call.
        let key = |sighting: &Sighting, call: Option<Digest>| {
            if ids_repeat { call.map(|call| key(sighting).then(call)) } else { Some(key(sighting)) }
        };
        // A script's calls share one result, so they move together.
        let mut groups: BTreeMap<(usize, Digest), (Digest, Vec<usize>)> = BTreeMap::new();
        for (at, record) in self.unfound(is_candidate) {
            let Some(seen) = &record.sighting else { continue };
            let Some(key) = key(seen, record.fingerprint) else { continue };
            groups.entry((seen.position, seen.place)).or_insert((key, Vec::new())).1.push(at);
        }
        let owned: HashSet<_> = self.found.values().map(|&(result, _)| result).collect();
        let mut free: HashMap<Digest, VecDeque<usize>> = HashMap::new();
        for (at, result) in self.results.iter().enumerate().filter(|(at, _)| !owned.contains(at)) {
            let Some(key) = key(&result.sighting, result.fingerprint) else { continue };
            free.entry(key).or_default().push_back(at);
        }
        for (key, records) in groups.into_values() {
            if let Some(result) = free.get_mut(&key).and_then(VecDeque::pop_front) {
                self.found.extend(records.into_iter().map(|at| (at, (result, false))));
                self.moved.insert(result);
            }
        }
    }

    /// Finds results that no request has shown yet. The last result goes to the latest call that it can answer.
    /// `grew_from` is the length of the last request, if all of that is in its place.
    pub fn first_sightings(&mut self, is_candidate: impl Fn(&Record) -> bool, grew_from: Option<usize>) {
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
            let is_in_place = grew_from.is_some_and(|end| seen.answers_response_after(end));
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

    /// The calls whose results could as well be those of a call that looks the same and has not succeeded.
    /// `former_end` is where the last request's messages end, if that is known.
    pub fn disputed(&self, former_end: Option<usize>) -> HashSet<usize> {
        // Two claimants are enough to show that one of them is another call.
        let mut claimants: HashMap<(Digest, Look, Claim), (usize, usize)> = HashMap::new();
        for (at, record) in self.records.iter().enumerate().filter(|(_, record)| !record.succeeded()) {
            let result = self.found.get(&at).map(|&(result, _)| result);
            let ran_unseen = record.let_through && result.is_none() && record.sighting.is_none();
            let claims = [
                result.map(Claim::Result),
                record.sighting.map(|sighting| Claim::Content(sighting.content)),
                ran_unseen.then_some(Claim::RanUnseen),
                Some(Claim::Any),
            ];
            for claim in claims.into_iter().flatten() {
                for look in [Look::Hidden, Look::Fingerprint(record.fingerprint)] {
                    claimants.entry((record.id, look, claim)).or_insert((at, at)).1 = at;
                }
            }
        }
        let is_disputed = |at: usize, result: usize, is_in_place: bool| {
            let (record, seen) = (self.records.get(at)?, self.results.get(result)?);
            let [content, unknown] = [seen.sighting.content, Sighting::UNKNOWN_CONTENT].map(Claim::Content);
            let rival_claims = match (is_in_place, record.sighting) {
                (true, _) => &[][..],
                (false, Some(_)) => &[content, unknown, Claim::RanUnseen],
                (false, None) if former_end.is_some_and(|end| seen.answers_response_after(end)) => {
                    &[content, unknown]
                }
                (false, None) => &[Claim::Any],
            };
            let shown = seen.fingerprint.map_or(Look::Hidden, |shown| Look::Fingerprint(Some(shown)));
            let mut rivals = rival_claims.iter().copied().chain([Claim::Result(result)]).flat_map(|claim| {
                [shown, Look::Fingerprint(None)].map(|look| claimants.get(&(record.id, look, claim)))
            });
            (record.let_through && rivals.any(|rivals| rivals.is_some_and(|&both| both != (at, at))))
                .then_some(at)
        };
        self.found
            .iter()
            .filter_map(|(&at, &(result, is_in_place))| is_disputed(at, result, is_in_place))
            .collect()
    }
}
