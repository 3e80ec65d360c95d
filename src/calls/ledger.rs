//! The append-only list of calls, and the facts that preconditions derive from it.
//!
//! Doubt always falls on the safe side. A fact that permits needs the call's result in the current history, or a
//! seal. A fact that restricts counts every call that may have run, on any branch and before any compaction.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use super::outcomes::Recipients;
use super::{CallKind, Record, Seals, Standing};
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

#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    /// Ordered by number. Very old records are dropped, and stay counted in `tallies`.
    pub records: Vec<Record>,
    /// The number of the latest call. Numbers start at 1.
    pub latest: u64,
    /// The number of the response that is being answered. Every request starts a new one.
    pub response: u64,
    /// Responses from this number on answer the same history, so they may all be the same response.
    pub first_similar_response: u64,
    /// Two calls have had one id, or a call had none, so an id alone identifies nothing.
    pub repeats_ids: bool,
    pub tallies: Tallies,
    /// In a fork, the part of `tallies` that the parent has counted too.
    pub known_to_parent: Tallies,
    pub seals: Seals,
    /// The only scopes that a forked conversation can use.
    pub scope_ceiling: Option<BTreeSet<String>>,
    pub index: Index,
}

/// What is derived from the records, so that a check takes the same time however many there are.
#[derive(Clone, Debug, Default)]
pub(crate) struct Index {
    /// The latest record for each id and call.
    by_call: HashMap<(Digest, Digest), u64>,
    /// For each call that the model has read an answer to: the latest ruling, and how often in a row it was given.
    streaks: HashMap<Digest, (CallKind, u32)>,
    /// How many records permit, for each tool.
    permits: HashMap<ToolId, usize>,
    facts: Facts,
    pub(super) recipients: Recipients,
}

impl Ledger {
    /// A ledger for another history. This one's calls restrict in it, and permit nothing.
    pub fn for_new_history(&self) -> Self {
        let mut ledger = Self {
            latest: self.latest,
            repeats_ids: self.repeats_ids,
            tallies: self.tallies.clone(),
            known_to_parent: self.tallies.clone(),
            scope_ceiling: self.scope_ceiling.clone(),
            ..Self::default()
        };
        ledger.reindex();
        ledger
    }

    /// Counts the calls that a fork has made since it started, or was last absorbed. They restrict, and permit nothing.
    pub fn absorb(&mut self, fork: &mut Self) {
        let known = std::mem::replace(&mut fork.known_to_parent, fork.tallies.clone());
        for (tool, now) in &fork.tallies {
            let tally = self.tallies.entry(tool.clone()).or_default();
            tally.add_growth(known.get(tool).unwrap_or(&Tally::default()), now);
            self.index.derive_facts(tool, tally, &self.seals);
        }
    }

    pub fn limit_scopes(&mut self, scopes: BTreeSet<String>) {
        self.scope_ceiling = Some(self.scope_ceiling.as_ref().map(|own| own & &scopes).unwrap_or(scopes));
        self.index.facts.scope_ceiling.clone_from(&self.scope_ceiling);
    }

    pub fn facts(&self) -> &Facts {
        &self.index.facts
    }

    /// The facts as if the call with this number had not been made, so that checking it again gives the same verdict.
    pub fn facts_without(&self, number: u64) -> Cow<'_, Facts> {
        let mut facts = Cow::Borrowed(self.facts());
        if let Some(tool) = self.get(number).and_then(Record::tool_let_through)
            && self.tallies.get(tool).is_some_and(|tally| tally.may_have_succeeded() == 1)
        {
            facts.to_mut().succeeded_elsewhere.remove(tool);
        }
        facts
    }

    /// As [`facts_without`](Self::facts_without), for the tallies.
    pub fn tallies_without(&self, number: u64) -> Cow<'_, Tallies> {
        let mut tallies = Cow::Borrowed(&self.tallies);
        if let Some(record) = self.get(number)
            && let Some(tally) = record.tool_let_through().and_then(|tool| tallies.to_mut().get_mut(tool))
        {
            tally.count(&record.amounts, record.outcome == Some(Outcome::Failed), false);
        }
        tallies
    }

    pub fn get(&self, number: u64) -> Option<&Record> {
        self.records.get(self.offset(number)?)
    }

    pub(super) fn offset(&self, number: u64) -> Option<usize> {
        self.records.binary_search_by_key(&number, |record| record.number).ok()
    }

    /// The latest call with this id and digest that answered the current history.
    pub fn find(&self, id: Digest, call: Digest) -> Option<&Record> {
        let record = self.get(*self.index.by_call.get(&(id, call))?)?;
        (record.response >= self.first_similar_response).then_some(record)
    }

    pub fn next_number(&self) -> u64 {
        self.latest.saturating_add(1)
    }

    /// Adds a call of the current response, and returns its number.
    pub fn append(
        &mut self,
        call: &ToolCall,
        digest: Digest,
        kind: CallKind,
        tools: Vec<ToolId>,
        amounts: Amounts,
    ) -> u64 {
        let id = Digest::of_text(call.id());
        let (result_id, fingerprint) = match call.0.script.as_deref().map(Digest::of_text) {
            Some(script) => (script, self.latest_with(script).and_then(|script| script.fingerprint)),
            None => (id, Some(call.fingerprint())),
        };
        let is_other =
            |earlier: &Record| earlier.call != digest || earlier.response < self.first_similar_response;
        self.repeats_ids |= call.0.address.invented_id || self.latest_with(id).is_some_and(is_other);
        self.latest = self.next_number();
        self.seals.withheld = None;
        let record = Record {
            number: self.latest,
            response: self.response,
            id,
            call: digest,
            result_id,
            fingerprint,
            tools,
            kind,
            let_through: kind.lets_through(),
            amounts: if kind.lets_through() { amounts } else { Amounts::new() },
            from_signature: false,
            repeats: self.index.repeats(digest, kind),
            outcome: None,
            standing: Standing::Current,
            sighting: None,
        };
        self.index.list(&record);
        self.count(&record, true);
        self.records.push(record);
        if self.latest.is_multiple_of(CALLS_BETWEEN_REQUESTS) {
            self.trim(CALLS_BETWEEN_REQUESTS as usize);
            self.reindex();
        }
        self.latest
    }

    /// Gives a call that was checked before its new ruling.
    pub fn rule_again(&mut self, number: u64, kind: CallKind, tools: Vec<ToolId>, amounts: Amounts) {
        self.amend(number, |record| {
            if !record.let_through {
                record.tools = tools;
            }
            if kind.lets_through() {
                record.amounts = amounts;
            }
            (record.kind, record.repeats) = (kind, 0);
            record.let_through |= kind.lets_through();
        });
        if let Some(call) = self.get(number).map(|record| record.call) {
            self.index.streaks.insert(call, (kind, 1));
        }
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
        // A call that may be running stays behind, so that checking it again asks and counts anew.
        let own = self.records.iter().filter(|record| record.response == response && record.awaits_result());
        let own = own.filter(|record| record.outcome.is_some() || record.tool_let_through().is_none());
        own.map(|record| record.number).collect::<Vec<_>>().into_iter().for_each(|number| self.adopt(number));
    }

    /// Starts a response that may be a repeat of the last one, as after a retry.
    pub(super) fn start_response(&mut self) {
        self.response = self.response.saturating_add(1);
        let current = self.records.iter_mut().filter(|record| record.standing == Standing::Current);
        current.for_each(|record| record.standing = Standing::Awaited);
    }

    pub fn start_distinct_response(&mut self) {
        self.start_response();
        self.first_similar_response = self.response;
        self.reindex();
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
        self.index.streaks = HashMap::new();
    }

    pub(super) fn latest_with(&self, id: Digest) -> Option<&Record> {
        self.get(self.index.recipients.latest(id)?)
    }

    /// Changes one record, and keeps the tallies and the index in step.
    pub(super) fn amend(&mut self, number: u64, change: impl FnOnce(&mut Record)) {
        let Some(record) = self.offset(number).and_then(|at| self.records.get_mut(at)) else { return };
        let before = record.clone();
        change(record);
        let after = record.clone();
        self.index.recipients.remove(&before);
        self.count(&before, false);
        self.index.recipients.insert(&after);
        self.count(&after, true);
    }

    fn count(&mut self, record: &Record, adds: bool) {
        let Some(tool) = record.tool_let_through() else { return };
        let tally = self.tallies.entry(tool.clone()).or_default();
        tally.count(&record.amounts, record.outcome == Some(Outcome::Failed), adds);
        let permits = self.index.permits.entry(tool.clone()).or_default();
        *permits = permits.saturating_add_signed(isize::from(record.permits()) * if adds { 1 } else { -1 });
        self.index.derive_facts(tool, tally, &self.seals);
    }

    /// Drops the oldest records beyond `kept`, but for those that a confirmation or a precondition rests on.
    pub(super) fn trim(&mut self, kept: usize) {
        let last_old = self.latest.saturating_sub(kept as u64);
        let mut permitted = HashSet::new();
        self.records.retain(|record| {
            record.number > last_old
                || (record.awaits_result() && record.kind == CallKind::Ruled(Ruling::Confirm))
                || (record.permits() && permitted.insert(record.tools.first().cloned()))
        });
    }

    pub(super) fn trim_after_request(&mut self) {
        self.trim(bounds::LEDGER_CALLS);
    }

    pub fn reindex(&mut self) {
        let mut index = Index::default();
        index.facts.scope_ceiling.clone_from(&self.scope_ceiling);
        for record in &self.records {
            index.list(record);
            if let Some(tool) = record.tool_let_through().filter(|_| record.permits()) {
                *index.permits.entry(tool.clone()).or_default() += 1;
            }
        }
        self.tallies.iter().for_each(|(tool, tally)| index.derive_facts(tool, tally, &self.seals));
        self.index = index;
    }
}

impl Index {
    fn list(&mut self, record: &Record) {
        if record.awaits_result() {
            self.by_call.insert((record.id, record.call), record.number);
        }
        if record.standing == Standing::Current || record.position().is_some() {
            self.streaks.insert(record.call, (record.kind, self.repeats(record.call, record.kind) + 1));
        }
        self.recipients.insert(record);
    }

    fn repeats(&self, call: Digest, kind: CallKind) -> u32 {
        let is_refusal = matches!(kind, CallKind::Ruled(Ruling::Refused(_)));
        self.streaks.get(&call).filter(|(last, _)| is_refusal && *last == kind).map_or(0, |(_, count)| *count)
    }

    fn derive_facts(&mut self, tool: &ToolId, tally: &Tally, seals: &Seals) {
        let permitted = self.permits.get(tool).is_some_and(|&count| count > 0) || seals.covers(tool);
        let may_have_succeeded = tally.may_have_succeeded() > 0;
        let Facts { succeeded, succeeded_elsewhere, .. } = &mut self.facts;
        for (tools, holds) in [(succeeded, permitted), (succeeded_elsewhere, may_have_succeeded)] {
            if holds {
                tools.insert(tool.clone());
            } else {
                tools.remove(tool);
            }
        }
    }
}
