//! Giving an outcome to its own call, also where the host names the call only by an id that repeats.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::{CallKind, Ledger, Record};
use crate::event::Outcome;
use crate::registry::ToolId;
use crate::wire::Digest;

/// The calls that an outcome with some id could be for.
#[derive(Clone, Debug, Default)]
pub(super) struct Recipients {
    latest: HashMap<Digest, u64>,
    /// The calls that were let through and have no outcome.
    waiting: BTreeSet<Waiting>,
}

/// Ordered as outcomes are given out: the latest response first, and its calls in order. Most hosts record nothing
/// for their own tools, so those come last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Waiting {
    id: Digest,
    response: Reverse<u64>,
    is_hosts: bool,
    number: u64,
}

impl Waiting {
    fn of(record: &Record) -> Self {
        let is_hosts = record.kind == CallKind::Passed;
        Self { id: record.id, response: Reverse(record.response), is_hosts, number: record.number }
    }
}

impl Recipients {
    pub fn insert(&mut self, record: &Record) {
        let latest = self.latest.entry(record.id).or_default();
        *latest = record.number.max(*latest);
        if record.let_through && record.outcome.is_none() {
            self.waiting.insert(Waiting::of(record));
        }
    }

    pub fn remove(&mut self, record: &Record) {
        self.waiting.remove(&Waiting::of(record));
    }

    pub fn latest(&self, id: Digest) -> Option<u64> {
        self.latest.get(&id).copied()
    }
}

impl Ledger {
    /// The call that an outcome with this id is for. If none is waiting, the outcome corrects the latest call's.
    pub(super) fn recipient(&self, id: Digest) -> Option<u64> {
        let latest = self.latest_with(id)?;
        let start = Waiting { id, response: Reverse(u64::MAX), ..Waiting::default() };
        let first = self.index.recipients.waiting.range(start..).next().filter(|waiting| waiting.id == id);
        // An earlier response's call is meant only if it is a registered tool's, and the latest call has had its outcome.
        let first = first.filter(|waiting| {
            waiting.response.0 == latest.response || (!waiting.is_hosts && latest.let_through)
        });
        first.map(|waiting| waiting.number).or(latest.let_through.then_some(latest.number))
    }

    /// An outcome that is left for one of the host's own tools shows that the host records those too. The outcomes
    /// of later calls with the same id may then have gone to the wrong calls, which are returned unless all agree.
    pub(super) fn twins_in_doubt(&self, number: u64, outcome: Outcome) -> Vec<u64> {
        let from_own = self.offset(number).and_then(|at| self.records.get(at..)?.split_first());
        let is_waiting_hosts = |own: &Record| own.kind == CallKind::Passed && own.outcome.is_none();
        let Some((own, later)) = from_own.filter(|(own, _)| self.repeats_ids && is_waiting_hosts(own)) else {
            return Vec::new();
        };
        let twins = later.iter().filter(|twin| {
            (twin.id, twin.response) == (own.id, own.response) && twin.tool_let_through().is_some()
        });
        let all_agree = twins.clone().all(|twin| twin.outcome == Some(outcome));
        twins.filter(|_| !all_agree).map(|twin| twin.number).collect()
    }

    /// Returns the call's tool, if it is a registered one and the outcome is news.
    pub(super) fn set_outcome(&mut self, number: u64, outcome: Outcome) -> Option<ToolId> {
        let record = self.get(number).filter(|record| record.outcome != Some(outcome))?;
        let tool = record.tools.first().cloned();
        if let Some(tool) = tool.as_ref().filter(|_| record.succeeded()) {
            self.seals.retract(tool, number);
        }
        self.amend(number, |record| record.outcome = Some(outcome));
        tool
    }
}
