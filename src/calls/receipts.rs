//! Finding each call's receipt in a new history.
//!
//! First every exchange is paired with the record that it most likely belongs to. That pairing permits nothing, and
//! serves the prompt and the count of unchecked calls. Then [`Pairing::is_proven`] decides which pairs are certain.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use super::{Announcement, CallKind, Exchange, Ledger, NewHistory, Record, Standing, UncheckedCall};
use crate::bounds;

/// Why an exchange was paired with a record, strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Basis {
    /// The exchange stands where this call's must stand.
    Place,
    /// The call and the result's text are the same.
    Text,
    /// The call is the same.
    Call,
    /// The host has rewritten the id or the arguments.
    Likeness,
}

pub(super) struct Pairing<'l, 'a> {
    ledger: &'l mut Ledger,
    history: &'a NewHistory,
    /// The offsets of the records that a history can show and that are not among the shared messages.
    candidates: Vec<usize>,
    /// For the offset of each paired record, the offset of its exchange.
    pairs: HashMap<usize, (usize, Basis)>,
    /// The offsets of the exchanges that have no record yet.
    unpaired: Vec<usize>,
}

impl<'l, 'a> Pairing<'l, 'a> {
    pub fn new(ledger: &'l mut Ledger, history: &'a NewHistory) -> Self {
        let is_shared = |record: &Record| record.position().is_some_and(|at| at <= history.shared);
        let can_move = |(_, record): &(usize, &Record)| record.script.is_none() && !is_shared(record);
        let candidates = ledger.records.iter().enumerate().filter(can_move).map(|(at, _)| at).collect();
        let unpaired = (0..history.exchanges.len()).collect();
        let mut pairing = Self { ledger, history, candidates, pairs: HashMap::new(), unpaired };
        pairing.pair_all();
        pairing
    }

    fn pair_all(&mut self) {
        let first_similar = self.ledger.first_similar_response;
        let is_latest = |record: &Record| is_latest(record, first_similar);
        let was_expected = |record: &Record| is_latest(record) || record.position().is_some();
        let is_rewrite = self.history.continues();
        let ids_identify = is_rewrite || !self.ledger.repeats_ids;

        self.pair(Basis::Place, |record| record.receipt.place, |seen| Some(seen.place));
        // The latest response follows the last request. A reply's text is known, or else any text will do.
        for has_text in [true, false] {
            self.pair(
                Basis::Place,
                |record| is_latest(record).then_some((record.id, record.fingerprint, record.receipt.text)),
                |seen| {
                    seen.follows_last_request.then_some((
                        seen.id,
                        seen.fingerprint,
                        has_text.then_some(seen.text),
                    ))
                },
            );
        }
        self.pair(
            Basis::Place,
            |record| Some((record.id, record.origin.response_id?)),
            |seen| seen.call.is_none().then_some((seen.id, seen.follows)),
        );
        self.pair(
            Basis::Text,
            |record| Some((record.id, record.fingerprint?, record.receipt.text?)),
            |seen| Some((seen.id, seen.fingerprint?, seen.text)),
        );
        self.pair(
            Basis::Call,
            |record| Some((record.id, record.fingerprint?)),
            |seen| Some((seen.id, seen.fingerprint?)),
        );
        // One side lacks the fingerprint: a stored result, a script that was not checked, or a call from an old save.
        self.pair(
            Basis::Call,
            |record| record.fingerprint.is_none().then_some((record.id, record.call)),
            |seen| Some((seen.id, seen.call.as_ref()?.digest())),
        );
        for is_stored in [true, false] {
            self.pair(
                Basis::Call,
                |record| {
                    (is_latest(record) && (is_stored || record.fingerprint.is_none())).then_some(record.id)
                },
                |seen| (seen.follows_last_request && seen.call.is_none() == is_stored).then_some(seen.id),
            );
        }
        self.pair(
            Basis::Likeness,
            |record| record.fingerprint.filter(|_| is_rewrite && was_expected(record)),
            |seen| seen.fingerprint,
        );
        self.pair(
            Basis::Likeness,
            |record| (ids_identify && was_expected(record)).then_some(record.id),
            |seen| Some(seen.id),
        );
    }

    /// Pairs the records and exchanges that are still free and have the same key, the latest with the last.
    fn pair<K: Hash + Eq>(
        &mut self,
        basis: Basis,
        of_record: impl Fn(&Record) -> Option<K>,
        of_exchange: impl Fn(&Exchange) -> Option<K>,
    ) {
        let mut free: HashMap<K, Vec<usize>> = HashMap::new();
        let is_free = |at: &&usize| !self.unpaired.is_empty() && !self.pairs.contains_key(*at);
        for &at in self.candidates.iter().filter(is_free) {
            if let Some(key) = of_record(&self.ledger.records[at]) {
                free.entry(key).or_default().push(at);
            }
        }
        if free.is_empty() {
            return;
        }
        self.unpaired.reverse();
        self.unpaired.retain(|&exchange| {
            let record =
                of_exchange(&self.history.exchanges[exchange]).and_then(|key| free.get_mut(&key)?.pop());
            self.pairs.extend(record.map(|record| (record, (exchange, basis))));
            record.is_none()
        });
        self.unpaired.reverse();
    }

    /// Gives each record its new standing and issues the receipts. Returns the calls that have no record.
    pub fn settle(self) -> Vec<UncheckedCall<'a>> {
        let proven = self.proven();
        let unchecked = self.unchecked();
        let (records, history) = (&mut self.ledger.records, self.history);
        for at in self.candidates {
            let record = &mut records[at];
            let seen = self.pairs.get(&at).map(|&(seen, _)| &history.exchanges[seen]);
            record.standing = match seen.filter(|seen| seen.is_answered) {
                Some(seen) if proven.contains(&at) => {
                    record.receipt.place.get_or_insert(seen.place);
                    record.receipt.text.get_or_insert(seen.text);
                    record.fingerprint = record.fingerprint.or(seen.fingerprint);
                    Standing::Present(seen.position)
                }
                Some(seen) => Standing::Unproven(seen.position),
                None => Standing::Absent,
            };
        }
        // A call inside a script has only the script's result.
        for at in 0..records.len() {
            if let Some(number) = records[at].script {
                let script = records.binary_search_by_key(&number, |record| record.number);
                records[at].standing = script.map_or(Standing::Absent, |script| records[script].standing);
            }
        }
        unchecked
    }

    /// The offsets of the records whose exchanges are certainly their own.
    fn proven(&self) -> HashSet<usize> {
        let records = &self.ledger.records;
        let scripts: HashSet<_> = records.iter().filter_map(|record| record.script).collect();
        let is_plain_success = |at: usize| records[at].succeeded() && !scripts.contains(&records[at].number);
        let look = |at: usize| (records[at].id, records[at].fingerprint.unwrap_or(records[at].call));
        // The equal calls whose own exchanges were not found in place. Plain successes can stand in for each other.
        let mut twins: HashMap<_, [Vec<usize>; 2]> = HashMap::new();
        // The calls of which no result is known. Each dialect invents other ids, so an exchange without one may be theirs.
        let mut unanswered = HashSet::new();
        for &at in &self.candidates {
            if self.pairs.get(&at).is_none_or(|&(_, basis)| basis > Basis::Place) {
                twins.entry(look(at)).or_default()[usize::from(is_plain_success(at))].push(at);
            }
            let has_result = self.pairs.contains_key(&at) || records[at].receipt.text.is_some();
            unanswered.extend((!has_result && !is_plain_success(at)).then_some(look(at).1));
        }
        let is_proven = |(&at, &(seen, basis)): (&usize, &(usize, Basis))| {
            let seen = &self.history.exchanges[seen];
            let kinds = twins.get(&look(at)).into_iter().flatten();
            let rivals = kinds.take(if is_plain_success(at) { 1 } else { 2 }).flatten().copied();
            let rivals = rivals.filter(|&rival| rival != at);
            // The host may give the latest response's calls other ids, or announce that it has redacted their arguments.
            let is_same_call = basis != Basis::Likeness
                || (seen.follows_last_request
                    && records[at].awaits_result()
                    && (records[at].fingerprint == seen.fingerprint || self.history.continues()));
            let is_ambiguous = basis != Basis::Place && seen.lacks_id() && unanswered.contains(&look(at).1);
            (is_same_call && !is_ambiguous && self.is_proven(at, seen, rivals)).then_some(at)
        };
        self.pairs.iter().filter_map(is_proven).collect()
    }

    /// Whether `seen` is the exchange of the record at `at`. `rivals` are equal calls that may have ended otherwise.
    fn is_proven(&self, at: usize, seen: &Exchange, mut rivals: impl Iterator<Item = usize>) -> bool {
        let (records, first_similar) = (&self.ledger.records, self.ledger.first_similar_response);
        let (record, text) = (&records[at], Some(seen.text));
        let answers_own_request = |record: &Record| {
            [Some(record.origin.request), record.origin.response_id].contains(&Some(seen.follows))
                || (seen.follows_last_request && record.awaits_result())
        };
        let has_same_text = record.receipt.text == text;
        let is_own_reply = has_same_text && record.receipt.is_from_reply;
        let is_branch = self.history.announcement == Announcement::Branch;
        let is_due = is_latest(record, first_similar) && !is_branch;

        if record.receipt.place == Some(seen.place) {
            // The history is the same up to here, so only a rival with the very same bytes is a doubt.
            return rivals.all(|at| records[at].receipt.text != text || !answers_own_request(&records[at]));
        }
        let is_first_sight = record.receipt.place.is_none() && answers_own_request(record);
        if is_first_sight && (is_own_reply || is_due || (record.receipt.text.is_none() && !is_branch)) {
            // The host may keep any response to a request, so only a reply's text tells equal calls apart.
            // An equal call from another request is a doubt too, if requests may have had other digests, if the host
            // has returned to an older one, or if this could be that call's result. A stored response names its origin.
            let could_own = |rival: &Record| {
                rival.kind != CallKind::Unchecked
                    && !rival.succeeded()
                    && (seen.is_error || rival.receipt.text == text)
            };
            let is_in_doubt =
                |rival| self.history.may_have_been_stored || !is_due || (!is_own_reply && could_own(rival));
            let mut rivals = rivals
                .map(|at| &records[at])
                .filter(|rival| answers_own_request(rival) || (seen.call.is_some() && is_in_doubt(rival)));
            return rivals.all(|rival| is_own_reply && rival.receipt.text != text);
        }
        // The exchange has moved, so its text must be the receipt's, unless there is no receipt yet.
        let was_present = matches!(record.standing, Standing::Present(_));
        let may_issue = is_due || (was_present && (record.fingerprint.is_none() || self.history.continues()));
        let is_ruled_out = |rival: usize| {
            // A rival's own exchange has its text, and stands in the order of the calls.
            let is_own = |&(its, basis)| basis == Basis::Text && (its < self.pairs[&at].0) == (rival < at);
            records[rival].receipt.text.is_some_and(|own| own != seen.text)
                && (is_own_reply || self.pairs.get(&rival).is_some_and(is_own))
        };
        (has_same_text || (record.receipt.text.is_none() && may_issue && !is_branch))
            && rivals.all(is_ruled_out)
    }

    fn unchecked(&self) -> Vec<UncheckedCall<'a>> {
        // In a very long history, the calls before the oldest one that has a record are those that were trimmed.
        let oldest_known = self.pairs.values().map(|&(seen, _)| seen).min();
        let trimmed = oldest_known.filter(|_| self.ledger.records.len() >= bounds::LEDGER_CALLS).unwrap_or(0);
        let rewritten = self.pairs.values().filter(|(_, basis)| *basis == Basis::Likeness);
        let mut found: Vec<_> = rewritten.map(|&(seen, _)| (seen, true)).collect();
        found.extend(self.unpaired.iter().filter(|&&seen| seen >= trimmed).map(|&seen| (seen, false)));
        found.sort_unstable();
        let unchecked = |(seen, is_counted): (usize, bool)| {
            let exchange = &self.history.exchanges[seen];
            Some(UncheckedCall { call: exchange.call.as_ref()?, exchange, is_counted })
        };
        found.into_iter().filter_map(unchecked).collect()
    }
}

/// Whether the call belongs to a response that the host may be answering now.
fn is_latest(record: &Record, first_similar_response: u64) -> bool {
    record.awaits_result() && record.response >= first_similar_response
}
