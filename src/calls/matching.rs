//! Which call a result belongs to, where ids may repeat and messages may have moved.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use super::{Record, SeenResult, Sighting};
use crate::wire::Digest;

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
    /// Any that is not known for another call's, since its own was not found and the host may have rewritten that.
    Any,
}

/// What a history shows of the call beside a result.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Look {
    Hidden,
    /// `None` fits every call.
    Fingerprint(Option<Digest>),
}

impl Look {
    /// The looks under which a call with this fingerprint is listed.
    fn of_call(fingerprint: Option<Digest>) -> [Self; 2] {
        [Self::Hidden, Self::Fingerprint(fingerprint)]
    }

    /// The looks of the calls that a result could answer.
    fn fitting(result: &SeenResult) -> [Self; 2] {
        let shown = result.fingerprint.map_or(Self::Hidden, |shown| Self::Fingerprint(Some(shown)));
        [shown, Self::Fingerprint(None)]
    }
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
            .flat_map(|(at, result)| [(Some(result.sighting.place), at), (result.former_place, at)])
            .filter_map(|(place, at)| Some((place?, at)))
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
            let (group_key, members) = groups.entry((seen.position, seen.place)).or_insert((key, Vec::new()));
            members.push(at);
            // Only a success keeps its result's text through a change of dialect.
            if record.succeeded() {
                *group_key = key;
            }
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
    /// `grew_from` is where the last request's messages and its stored reminders end, if all of them are in their places.
    pub fn first_sightings(&mut self, is_candidate: impl Fn(&Record) -> bool, grew_from: Option<usize>) {
        // Each call as its response and its offset, latest last.
        let mut waiting: HashMap<(Digest, Look), Vec<(u64, usize)>> = HashMap::new();
        for (at, record) in self.unfound(is_candidate) {
            for look in Look::of_call(record.fingerprint) {
                waiting.entry((record.result_id, look)).or_default().push((record.response, at));
            }
        }
        waiting.values_mut().for_each(|calls| calls.sort_unstable());
        for (result, seen) in self.results.iter().enumerate().rev().filter(|(at, _)| !self.moved.contains(at))
        {
            let latest_of = |look| {
                let calls = waiting.get_mut(&(seen.id, look))?;
                while calls.pop_if(|(_, at)| self.found.contains_key(at)).is_some() {}
                calls.last().copied()
            };
            let Some((response, latest)) = Look::fitting(seen).into_iter().filter_map(latest_of).max() else {
                continue;
            };
            let look = Look::Fingerprint(self.records.get(latest).and_then(|record| record.fingerprint));
            let Some(same_call) = waiting.get_mut(&(seen.id, look)) else { continue };
            let is_in_place = grew_from.is_some_and(|end| seen.answers_response_after(end));
            // Taken from the end: the calls inside a script, and then the call that the history shows.
            while let Some((_, at)) = same_call.pop_if(|(own, _)| *own == response) {
                self.found.insert(at, (result, is_in_place));
                if self.records.get(at).is_some_and(|record| !record.is_in_script()) {
                    break;
                }
            }
        }
    }

    /// The calls whose results could as well be those of a call that looks the same and has not succeeded.
    /// Only records that pass `is_candidate` can be that other call. `former_end` is where the last request's messages
    /// end, if that is known.
    pub fn disputed(
        &self,
        is_candidate: impl Fn(&Record) -> bool,
        ids_repeat: bool,
        former_end: Option<usize>,
    ) -> HashSet<usize> {
        // Ids that repeat do not tell equal calls apart, since a translation can give one call the id of another.
        let label = |record: &Record, look| match look {
            Look::Fingerprint(Some(_)) if ids_repeat && !record.is_in_script() => Digest::default(),
            _ => record.id,
        };
        // Two claimants are enough to show that one of them is another call.
        let mut claimants: HashMap<(Digest, Look, Claim), (usize, usize)> = HashMap::new();
        // A script's own success says nothing of the calls inside it.
        let inner_calls = self.records.iter().filter(|record| record.is_in_script());
        let scripts: HashSet<_> = inner_calls.map(|record| (record.result_id, record.fingerprint)).collect();
        let is_rival = |record: &Record| {
            is_candidate(record)
                && (!record.succeeded() || scripts.contains(&(record.id, record.fingerprint)))
        };
        for (at, record) in self.records.iter().enumerate().filter(|(_, record)| is_rival(record)) {
            let result = self.found.get(&at).map(|&(result, _)| result);
            // A save of version 1 has no fingerprints.
            let fingerprint = record.fingerprint.or_else(|| self.results.get(result?)?.fingerprint);
            let ran_unseen = record.let_through && result.is_none() && record.sighting.is_none();
            let claims = [
                result.map(Claim::Result),
                record.sighting.map(|sighting| Claim::Content(sighting.content)),
                ran_unseen.then_some(Claim::RanUnseen),
                result.is_none().then_some(Claim::Any),
            ];
            for claim in claims.into_iter().flatten() {
                for look in Look::of_call(fingerprint) {
                    claimants.entry((label(record, look), look, claim)).or_insert((at, at)).1 = at;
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
                (false, None) => &[content, unknown, Claim::Any],
            };
            let mut rivals = rival_claims.iter().copied().chain([Claim::Result(result)]).flat_map(|claim| {
                Look::fitting(seen).map(|look| claimants.get(&(label(record, look), look, claim)))
            });
            (record.let_through && rivals.any(|rivals| rivals.is_some_and(|&both| both != (at, at))))
                .then_some(at)
        };
        let found = || self.found.iter().map(|(&at, &(result, is_in_place))| (at, result, is_in_place));
        let mut disputed: HashSet<_> =
            found().filter_map(|(at, result, is_in_place)| is_disputed(at, result, is_in_place)).collect();
        // The calls inside a script have only the script's result, so they share any doubt about it.
        let is_shown = |at: usize| self.records.get(at).is_some_and(|record| !record.is_in_script());
        let doubtful: HashSet<_> = found()
            .filter(|&(at, ..)| disputed.contains(&at) && is_shown(at))
            .map(|(_, result, _)| result)
            .collect();
        disputed.extend(
            found().filter(|&(at, result, _)| doubtful.contains(&result) && !is_shown(at)).map(|(at, ..)| at),
        );
        disputed
    }
}
