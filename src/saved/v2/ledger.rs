//! The ledger and its migration, in which each sighting becomes a receipt, and the current seal becomes the carry.
//! Of seals and sightings, only the fields that the migration needs are read.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;

use super::History;
use crate::event::{Outcome, Ruling};
use crate::gate::call_rules::{Amount, Tally};
use crate::registry::ToolId;
use crate::saved::v3::{self, Approval, CallKind, HeldCall};
use crate::wire::Digest;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calls {
    pub ledger: Ledger,
    pub pending: Vec<HeldCall>,
    pub unfinished: Vec<HeldCall>,
    #[serde(default)]
    pub approvals: Vec<Approval>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ledger {
    pub records: Vec<Record>,
    pub latest: u64,
    pub response: u64,
    pub first_similar_response: u64,
    pub repeats_ids: bool,
    pub tallies: BTreeMap<ToolId, Tally>,
    #[serde(default)]
    pub known_to_parent: BTreeMap<ToolId, Tally>,
    pub seals: Seals,
    pub scope_ceiling: Option<BTreeSet<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    pub number: u64,
    pub response: u64,
    pub id: Digest,
    pub call: Digest,
    pub result_id: Digest,
    pub fingerprint: Option<Digest>,
    pub tools: Vec<ToolId>,
    pub kind: CallKind,
    #[serde(default)]
    pub let_through: bool,
    #[serde(default)]
    pub amounts: BTreeMap<String, Amount>,
    #[serde(default)]
    pub from_signature: bool,
    #[serde(default)]
    pub repeats: u32,
    #[serde(default)]
    pub outcome: Option<Outcome>,
    pub standing: Standing,
    #[serde(default)]
    pub sighting: Option<Sighting>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Current,
    Awaited,
    Present,
    Disputed,
    Absent,
}

#[derive(Default, Deserialize)]
pub struct Sighting {
    pub position: usize,
    pub place: Digest,
    pub content: Digest,
}

#[derive(Default, Deserialize)]
pub struct Seals {
    pub current: Seal,
}

#[derive(Default, Deserialize)]
pub struct Seal {
    pub position: usize,
    pub anchor: Digest,
    pub successes: BTreeMap<ToolId, Option<u64>>,
}

impl Calls {
    pub(super) fn migrate(self, history: &History) -> v3::Calls {
        let Self { ledger, pending, unfinished, approvals } = self;
        v3::Calls { ledger: ledger.migrate(history), pending, unfinished, approvals }
    }
}

impl Ledger {
    fn migrate(self, history: &History) -> v3::Ledger {
        let chain = Digest::chain(history.messages.iter().map(|(message, _)| *message));
        let request = chain[history.messages.len()];
        let origin = v3::Origin { request, response_id: None };
        let share =
            self.records.iter().fold(request, |share, record| share.then(record.id).then(record.call));
        let own = self.own_tallies();

        let mut latest_by_id = HashMap::new();
        let mut records = Vec::new();
        for record in self.records {
            let script =
                latest_by_id.get(&record.result_id).copied().filter(|_| record.id != record.result_id);
            latest_by_id.insert(record.id, record.number);
            let is_latest = record.response >= self.first_similar_response;
            let origin = if is_latest { origin } else { v3::Origin::default() };
            records.push(record.migrate(script, origin, &chain));
        }
        let seal = self.seals.current;
        let carry = v3::Carry {
            optional: 0,
            messages: seal.position.min(history.messages.len()),
            block: history.blocks.contains(&seal.anchor).then_some(seal.anchor),
        };
        let mut latest = self.latest;
        for (tool, number) in seal.successes {
            let at =
                number.and_then(|number| records.binary_search_by_key(&number, |record| record.number).ok());
            match at.and_then(|at| records.get_mut(at)) {
                Some(record) => record.carry = Some(carry),
                None => {
                    latest = latest.saturating_add(1);
                    records.push(carried_success(latest, tool, carry));
                }
            }
        }
        v3::Ledger {
            records,
            latest,
            response: self.response,
            first_similar_response: self.first_similar_response,
            origin,
            received: Vec::new(),
            repeats_ids: self.repeats_ids,
            counts: v3::Counts { total: self.tallies, shares: BTreeMap::from([(share, own.into())]) },
            family: v3::Family { fork: None, share: Some(share), inherited_calls: 0 },
            scope_ceiling: self.scope_ceiling,
        }
    }

    /// What a parent has yet to count, should this ledger be a fork's.
    fn own_tallies(&self) -> BTreeMap<ToolId, Tally> {
        let mut own = self.tallies.clone();
        for (tool, known) in &self.known_to_parent {
            let Some(tally) = own.get_mut(tool) else { continue };
            tally.calls = tally.calls.saturating_sub(known.calls);
            tally.failed = tally.failed.saturating_sub(known.failed).min(tally.calls);
            for (argument, known) in &known.totals {
                let Some(total) = tally.totals.get_mut(argument) else { continue };
                (total.sum, total.calls) =
                    (total.sum.minus(known.sum), total.calls.saturating_sub(known.calls));
            }
        }
        own
    }
}

impl Record {
    /// `chain` has the chained digest of the history's first 0, 1, 2… messages.
    fn migrate(self, script: Option<u64>, origin: v3::Origin, chain: &[Digest]) -> v3::Record {
        let position = self.sighting.as_ref().map(|sighting| sighting.position);
        // Version 1 kept neither a result's text nor its place, but the place of one that is present follows from its position.
        let present_at = position.filter(|_| matches!(self.standing, Standing::Present));
        let place = present_at.and_then(|at| chain.get(at)).map(|chain| chain.then(self.id).then(Digest(0)));
        let sighting = self.sighting.filter(|sighting| sighting.content != Digest::default());
        v3::Record {
            number: self.number,
            response: self.response,
            origin,
            id: self.id,
            call: self.call,
            fingerprint: self.fingerprint,
            script,
            tools: self.tools,
            kind: self.kind,
            let_through: self.let_through,
            amounts: self.amounts,
            tied_values: Vec::new(),
            from_signature: self.from_signature,
            repeats: self.repeats,
            outcome: self.outcome,
            standing: match (self.standing, position) {
                (Standing::Current, _) => v3::Standing::Current,
                (Standing::Awaited, _) => v3::Standing::Awaited,
                (Standing::Present, Some(position)) => v3::Standing::Present(position),
                (Standing::Disputed, Some(position)) => v3::Standing::Unproven(position),
                _ => v3::Standing::Absent,
            },
            receipt: v3::Receipt {
                place: sighting.as_ref().map(|sighting| sighting.place).or(place),
                text: sighting.map(|sighting| sighting.content),
                is_from_reply: false,
            },
            carry: None,
        }
    }
}

/// Stands for a sealed success whose own record is gone. The tallies have that call already.
fn carried_success(number: u64, tool: ToolId, carry: v3::Carry) -> v3::Record {
    v3::Record {
        number,
        tools: vec![tool],
        kind: CallKind::Ruled(Ruling::Run),
        let_through: true,
        outcome: Some(Outcome::Succeeded),
        standing: v3::Standing::Absent,
        carry: Some(carry),
        ..v3::Record::default()
    }
}
