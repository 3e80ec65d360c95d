//! The append-only list of calls, and the facts that preconditions derive from it.
//!
//! Doubt always falls on the safe side. A fact that permits needs the call's receipt in the current history, or a
//! carry. A fact that restricts counts every call that may have run, on any branch and before any compaction.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use super::receipts::Pairing;
use super::{
    CallKind, Counts, Exchange, Family, NewHistory, Origin, Receipt, Record, Standing, UncheckedCall, carry,
};
use crate::bounds;
use crate::event::{Outcome, Ruling};
use crate::gate::Facts;
use crate::gate::call_rules::{Amounts, Tallies, Tally};
use crate::registry::ToolId;
use crate::wire::{Digest, ToolCall};

/// With no request in between, this many of the latest calls are always kept one by one.
const CALLS_BETWEEN_REQUESTS: u64 = 16_384;
/// The same for a session, where a record serves only to take its call's outcome.
const CALLS_WITHOUT_HISTORY: usize = 2_048;
/// The responses to one request that are recognised if the host passes one of them again.
const RECEIVED_RESPONSES: usize = 64;

#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    /// Ordered by number. Very old records are dropped, and stay in `counts`.
    pub records: Vec<Record>,
    /// The number of the latest call. Numbers start at 1.
    pub latest: u64,
    /// The number of the response that is being answered. Every request starts a new one.
    pub response: u64,
    /// Responses from this number on answer the same history, so they may all be the same response.
    pub first_similar_response: u64,
    /// Of the response that is being answered.
    pub origin: Origin,
    /// The digest and the number of each response to the current history that the loader has received.
    pub received: Vec<(Digest, u64)>,
    /// Two calls have had one id, or a call had none, so an id alone identifies nothing.
    pub repeats_ids: bool,
    pub counts: Counts,
    pub family: Family,
    /// The only scopes that a forked conversation can use.
    pub scope_ceiling: Option<BTreeSet<String>>,
    pub lookups: Lookups,
}

/// What is derived from the records, so that a check takes the same time however many there are.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lookups {
    /// The latest record for each id and call, of those that await their results.
    by_call: HashMap<(Digest, Digest), u64>,
    /// The latest record for each id.
    by_id: HashMap<Digest, u64>,
    /// For each call that the model has read an answer to: the latest ruling, and how often in a row it was given.
    streaks: HashMap<Digest, (CallKind, u32)>,
    /// How many records permit, for each tool.
    permits: HashMap<ToolId, usize>,
    facts: Facts,
}

// Reading.
impl Ledger {
    pub fn facts(&self) -> &Facts {
        &self.lookups.facts
    }

    /// The facts as if the call with this number had not been made, so that checking it again gives the same verdict.
    pub fn facts_without(&self, number: u64) -> Cow<'_, Facts> {
        let mut facts = Cow::Borrowed(self.facts());
        if let Some(tool) = self.get(number).and_then(Record::tool_let_through)
            && self.counts.total.get(tool).is_some_and(|tally| tally.may_have_succeeded() == 1)
        {
            facts.to_mut().may_have_succeeded.remove(tool);
        }
        facts
    }

    /// As [`facts_without`](Self::facts_without), for the tallies.
    pub fn tallies_without(&self, number: u64) -> Cow<'_, Tallies> {
        let mut tallies = Cow::Borrowed(&self.counts.total);
        if let Some(record) = self.get(number)
            && let Some(tally) = record.tool_let_through().and_then(|tool| tallies.to_mut().get_mut(tool))
        {
            tally.count(&record.amounts, record.outcome == Some(Outcome::Failed), false);
        }
        tallies
    }

    pub fn get(&self, number: u64) -> Option<&Record> {
        Some(&self.records[self.offset(number)?])
    }

    fn offset(&self, number: u64) -> Option<usize> {
        self.records.binary_search_by_key(&number, |record| record.number).ok()
    }

    /// The latest call with this id and digest that answered the current history.
    pub fn find(&self, id: &str, call: Digest) -> Option<&Record> {
        let record = self.get(*self.lookups.by_call.get(&(Digest::of_text(id), call))?)?;
        (record.response >= self.first_similar_response).then_some(record)
    }

    fn latest_with(&self, id: Digest) -> Option<&Record> {
        self.get(*self.lookups.by_id.get(&id)?)
    }

    pub fn next_number(&self) -> u64 {
        self.latest.saturating_add(1)
    }
}

// Adding and changing records.
impl Ledger {
    /// Adds a call of the current response, and returns its number.
    pub fn append(&mut self, call: &ToolCall, record: Record) -> u64 {
        let is_other =
            |earlier: &Record| earlier.call != record.call || earlier.response < self.first_similar_response;
        self.repeats_ids |= call.0.address.invented_id || self.latest_with(record.id).is_some_and(is_other);
        let script = call.0.script.as_deref().and_then(|id| self.script(id));
        let repeats = self.lookups.repeats(record.call, record.kind);
        self.push(Record { origin: self.origin, script, repeats, ..record });
        if self.latest.is_multiple_of(CALLS_BETWEEN_REQUESTS) {
            self.trim(CALLS_BETWEEN_REQUESTS as usize);
            self.reindex();
        }
        self.latest
    }

    fn push(&mut self, record: Record) {
        self.latest = self.next_number();
        let record = Record { number: self.latest, response: self.response, ..record };
        self.lookups.list(&record);
        self.count(&record, true);
        self.records.push(record);
    }

    /// The number of the call with this id that is running a script.
    fn script(&self, id: &str) -> Option<u64> {
        let record = self.latest_with(Digest::of_text(id)).filter(|record| record.awaits_result())?;
        Some(record.script.unwrap_or(record.number))
    }

    /// Gives a script a record, if the host started it without a check. Its calls count by the script's receipt.
    pub fn ensure_script(&mut self, id: &str) {
        if self.script(id).is_none() {
            let call = ToolCall::new(id, "", serde_json::Value::Null);
            let record = Record::new(&call, Digest::default(), CallKind::Passed, Vec::new());
            self.append(&call, Record { fingerprint: None, ..record });
        }
    }

    /// Counts the calls that the provider ran itself in the current response, unless they are counted already.
    pub fn add_provider_calls(&mut self, calls: &[(String, String)]) {
        for (nth, (id, name)) in (0..).zip(calls) {
            let call = ToolCall::run_by_provider(id, name);
            let digest = call.digest().then(Digest(nth));
            if self.find(id, digest).is_none() {
                let record = Record::new(&call, digest, CallKind::Unchecked, vec![super::host_tool(name)]);
                self.push(Record { origin: self.origin, let_through: true, ..record });
            }
        }
    }

    /// Adds a call that the history holds and the loader has not checked. It restricts, and can never permit.
    /// Its receipt lets the ledger recognise the call later, and keeps it from passing for a success.
    pub fn add_unchecked(&mut self, unchecked: UncheckedCall<'_>, tool: Option<(ToolId, Amounts)>) {
        let (tool, amounts) = tool.filter(|_| !unchecked.is_counted).unzip();
        let Exchange { position, place, text, is_answered, .. } = *unchecked.exchange;
        self.push(Record {
            let_through: tool.is_some(),
            amounts: amounts.unwrap_or_default(),
            standing: if is_answered { Standing::Present(position) } else { Standing::Absent },
            receipt: Receipt { place: Some(place), text: Some(text), is_from_reply: false },
            ..Record::new(unchecked.call, Digest::default(), CallKind::Unchecked, Vec::from_iter(tool))
        });
    }

    /// Gives a call that was checked before its new ruling.
    pub fn rule_again(&mut self, number: u64, ruled: Record) {
        let kind = ruled.kind;
        self.amend(number, |record| {
            if !record.let_through {
                record.tools = ruled.tools;
            }
            if ruled.let_through {
                (record.amounts, record.tied_values) = (ruled.amounts, ruled.tied_values);
            }
            (record.kind, record.repeats) = (kind, 0);
            record.let_through |= ruled.let_through;
        });
        if let Some(call) = self.get(number).map(|record| record.call) {
            self.lookups.streaks.insert(call, (kind, 1));
        }
    }

    /// Changes one record, and keeps the counts and the lookups in step.
    pub fn amend(&mut self, number: u64, change: impl FnOnce(&mut Record)) {
        let Some(record) = self.offset(number).and_then(|at| self.records.get_mut(at)) else { return };
        let before = record.clone();
        change(record);
        let after = record.clone();
        if before.let_through && number <= self.family.inherited_calls {
            self.reindex();
        } else {
            self.count(&before, false);
            self.count(&after, true);
        }
    }

    fn count(&mut self, record: &Record, adds: bool) {
        let Some(tool) = record.tool_let_through() else { return };
        let first_call = || [record.origin.request, record.id, record.call, Digest(record.number)];
        let fork = self.family.fork.unwrap_or_default();
        let share =
            *self.family.share.get_or_insert_with(|| first_call().into_iter().fold(fork, Digest::then));
        self.counts.count(share, tool, record, adds);
        self.lookups.count_permit(record, adds);
        if let Some(tally) = self.counts.total.get(tool) {
            self.lookups.derive_facts(tool, tally);
        }
    }

    /// Drops the oldest records beyond `kept`, but for those that a confirmation, a precondition or a script's call rests on.
    fn trim(&mut self, kept: usize) {
        let last_old = self.latest.saturating_sub(kept as u64);
        let mut permitted = HashSet::new();
        let scripts: HashSet<_> = self.records.iter().filter_map(|record| record.script).collect();
        self.records.retain(|record| {
            record.number > last_old
                || scripts.contains(&record.number)
                || (record.awaits_result() && record.kind == CallKind::Ruled(Ruling::Confirm))
                || (record.permits() && permitted.insert(record.tools.first().cloned()))
        });
    }

    pub fn reindex(&mut self) {
        let mut lookups = Lookups::default();
        lookups.facts.scope_ceiling.clone_from(&self.scope_ceiling);
        for record in &self.records {
            lookups.list(record);
            lookups.count_permit(record, true);
        }
        self.lookups = lookups;
        self.derive_all_facts();
    }

    fn derive_all_facts(&mut self) {
        self.counts.total.iter().for_each(|(tool, tally)| self.lookups.derive_facts(tool, tally));
    }
}

// Requests and responses.
impl Ledger {
    /// Takes in the history of a new request. Returns the calls in it that have no record.
    pub(super) fn follow<'a>(&mut self, history: &'a NewHistory) -> Vec<UncheckedCall<'a>> {
        let before: Vec<_> = self.records.iter().map(|record| record.standing).collect();
        let mut unchecked = Vec::new();
        if !history.is_retry {
            unchecked = Pairing::new(self, history).settle();
            self.first_similar_response = self.response.saturating_add(1);
            self.origin = Origin { request: history.digest, response_id: None };
            self.received.clear();
        }
        for (record, before) in self.records.iter_mut().zip(before).filter(|(record, _)| record.let_through) {
            record.carry = carry::next(record, before, history);
        }
        if !history.is_retry {
            self.trim(bounds::LEDGER_CALLS);
        }
        self.start_response();
        self.reindex();
        unchecked
    }

    /// Notes the texts with which the host has answered the current response's calls.
    pub fn note_replies(&mut self, replies: &[Exchange]) {
        let mut texts: HashMap<_, Vec<_>> = HashMap::new();
        for reply in replies {
            texts.entry((reply.id, reply.fingerprint)).or_default().push(reply.text);
        }
        let current = self.records.iter_mut().rev().filter(|record| record.standing == Standing::Current);
        for record in current.filter(|record| record.script.is_none()) {
            if let Some(text) = texts.get_mut(&(record.id, record.fingerprint)).and_then(Vec::pop) {
                (record.receipt.text, record.receipt.is_from_reply) = (Some(text), true);
            }
        }
    }

    /// Another dialect spells results differently, so their texts no longer tell one call from another.
    pub fn forget_texts(&mut self) {
        for record in &mut self.records {
            (record.receipt.text, record.receipt.is_from_reply) = (None, false);
        }
    }

    /// Starts a response that may be a repeat of the last one, as after a retry.
    fn start_response(&mut self) {
        self.response = self.response.saturating_add(1);
        let current = self.records.iter_mut().filter(|record| record.standing == Standing::Current);
        current.for_each(|record| record.standing = Standing::Awaited);
    }

    pub(super) fn start_distinct_response(&mut self) {
        self.start_response();
        self.first_similar_response = self.response;
        self.origin.response_id = None;
        self.reindex();
    }

    /// If the response with this digest was received before, answers it again, and returns its first number.
    pub(super) fn return_to_response(&mut self, digest: Digest) -> Option<u64> {
        let &(_, number) = self.received.iter().find(|(known, _)| *known == digest)?;
        if number != self.response {
            self.start_response();
            self.first_similar_response = self.first_similar_response.min(number);
            self.reindex();
        }
        Some(number)
    }

    pub(super) fn note_received(&mut self, digest: Digest) {
        self.received.push((digest, self.response));
        self.received.drain(..self.received.len().saturating_sub(RECEIVED_RESPONSES));
    }

    /// Counts an earlier call as one of the current response, since its verdict is given to the model again.
    pub fn adopt(&mut self, number: u64) {
        let response = self.response;
        self.amend(number, |record| (record.response, record.standing) = (response, Standing::Current));
    }

    /// Goes back to answering the response that made this call, after the request was prepared again.
    pub fn resume_response_of(&mut self, number: u64) {
        let earlier = self.get(number).map(|record| record.response).filter(|&own| own != self.response);
        let Some(response) = earlier else { return };
        // Skip calls that were allowed and have no outcome. A second check treats them as new calls.
        let own = self.records.iter().filter(|record| record.response == response && record.awaits_result());
        let own = own.filter(|record| record.outcome.is_some() || record.tool_let_through().is_none());
        own.map(|record| record.number).collect::<Vec<_>>().into_iter().for_each(|number| self.adopt(number));
    }

    /// For a host that has no history: the next call is a new one whatever its id, and repeats no refusal. Earlier
    /// calls stay current, so their successes go on permitting.
    pub fn start_unrelated_call(&mut self) {
        if self.latest.is_multiple_of(CALLS_WITHOUT_HISTORY as u64) {
            self.trim(CALLS_WITHOUT_HISTORY);
            self.reindex();
        }
        self.response = self.response.saturating_add(1);
        self.first_similar_response = self.response;
        self.lookups.streaks = HashMap::new();
    }
}

// Forks.
impl Ledger {
    /// The ledger of a sub-agent. Without the parent's history, the parent's calls only restrict.
    pub fn fork(&self, revision: u64, has_history: bool) -> Self {
        let family = self.family.child(&self.counts, revision, self.latest);
        let mut fork = match has_history {
            true => Self { family, ..self.clone() },
            false => Self {
                latest: self.latest,
                repeats_ids: self.repeats_ids,
                counts: self.counts.clone(),
                scope_ceiling: self.scope_ceiling.clone(),
                family,
                ..Self::default()
            },
        };
        fork.reindex();
        fork
    }

    /// The counts, with all that the loader's relatives have done.
    pub fn latest_counts(&self) -> Counts {
        self.family.shared.lock().map_or_else(|| self.counts.clone(), |shared| shared.counts.clone())
    }

    pub(super) fn set_counts(&mut self, counts: Counts) {
        self.counts = counts;
        self.derive_all_facts();
    }

    /// Takes over the calls that another loader has counted. They restrict, and permit nothing.
    pub fn merge_counts(&mut self, shares: impl IntoIterator<Item = (Digest, Arc<Tallies>)>) {
        shares.into_iter().for_each(|(share, tallies)| self.counts.merge(share, &tallies));
        self.derive_all_facts();
    }

    pub fn limit_scopes(&mut self, scopes: BTreeSet<String>) {
        self.scope_ceiling = Some(self.scope_ceiling.as_ref().map(|own| own & &scopes).unwrap_or(scopes));
        self.lookups.facts.scope_ceiling.clone_from(&self.scope_ceiling);
    }
}

impl Lookups {
    fn list(&mut self, record: &Record) {
        if record.awaits_result() {
            self.by_call.insert((record.id, record.call), record.number);
        }
        if record.kind == CallKind::Unchecked {
            return;
        }
        if record.standing == Standing::Current || record.position().is_some() {
            self.streaks.insert(record.call, (record.kind, self.repeats(record.call, record.kind) + 1));
        }
        self.by_id.insert(record.id, record.number);
    }

    fn count_permit(&mut self, record: &Record, adds: bool) {
        let Some(tool) = record.tool_let_through().filter(|_| record.permits()) else { return };
        count_in(&mut self.permits, tool.clone(), adds);
        record.tied_values.iter().for_each(|&values| count_in(&mut self.facts.succeeded_with, values, adds));
    }

    fn repeats(&self, call: Digest, kind: CallKind) -> u32 {
        let is_refusal = matches!(kind, CallKind::Ruled(Ruling::Refused(_)));
        self.streaks.get(&call).filter(|(last, _)| is_refusal && *last == kind).map_or(0, |(_, count)| *count)
    }

    fn derive_facts(&mut self, tool: &ToolId, tally: &Tally) {
        let permitted = self.permits.contains_key(tool);
        let Facts { succeeded, may_have_succeeded, .. } = &mut self.facts;
        for (tools, holds) in [(succeeded, permitted), (may_have_succeeded, tally.may_have_succeeded() > 0)] {
            if holds {
                tools.insert(tool.clone());
            } else {
                tools.remove(tool);
            }
        }
    }
}

/// A key stays only while its count is above zero.
fn count_in<K: Hash + Eq>(counts: &mut HashMap<K, usize>, key: K, adds: bool) {
    let count = counts.remove(&key).unwrap_or(0).saturating_add_signed(if adds { 1 } else { -1 });
    counts.extend((count > 0).then_some((key, count)));
}
