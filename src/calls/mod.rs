//! The record of a conversation's calls, and the check on each new one.

mod admit;
mod approvals;
mod check;
mod clearance;
mod ledger;
mod matching;
mod outcomes;
mod record;
mod remembered;
mod results;
mod route;
mod seals;
mod shown;
mod verdict;

pub(crate) use approvals::HeldCalls;
pub(crate) use check::Check;
pub(crate) use ledger::Ledger;
pub(crate) use record::{CallKind, Record, Sighting, Standing};
pub(crate) use remembered::Approvals;
pub use remembered::{Approval, Remember};
pub(crate) use results::{Change, HistoryChange, SeenResult, Summary};
pub(crate) use route::{GateTools, Route};
pub(crate) use seals::{Seal, Seals};
pub(crate) use shown::{NumberedCall, Shown};
pub(crate) use verdict::CheckedCall;
pub use verdict::{Call, ConfirmationReason, Verdict};

use crate::error::{Error, ErrorKind, Result};
use crate::event::{EventKind, Outcome, OutcomeEvent};
use crate::event_queue::EventQueue;
use crate::gate::Gate;
use crate::text;
use crate::wire::Digest;

/// Calls without an outcome that stay listed once the history has moved on.
const UNFINISHED_CALLS: usize = 256;

#[derive(Clone, Debug, Default)]
pub(crate) struct Calls {
    pub ledger: Ledger,
    /// The calls that await confirmation.
    pub pending: HeldCalls,
    /// The calls that were let through and have no outcome.
    pub unfinished: HeldCalls,
    pub approvals: Approvals,
}

impl Calls {
    /// Takes in the history of a new request.
    pub fn follow(&mut self, history: &HistoryChange<'_>) {
        self.ledger.follow(history);
        if history.change != Change::Retry {
            self.pending = HeldCalls::default();
            self.unfinished.keep_latest(UNFINISHED_CALLS);
        }
    }

    /// The calls that are checked from now on are new, even if they look like earlier ones.
    pub fn start_response(&mut self) {
        self.ledger.start_distinct_response();
        self.pending = HeldCalls::default();
    }

    pub fn record_by_id(&mut self, id: &str, outcome: Outcome, events: &mut EventQueue) -> Result<()> {
        let number = self.ledger.recipient(Digest::of_text(id)).ok_or_else(|| never_let_through(id))?;
        for twin in self.ledger.twins_in_doubt(number, outcome) {
            self.conclude(twin, id, Outcome::Unknown, events);
        }
        self.conclude(number, id, outcome, events);
        Ok(())
    }

    pub fn record(&mut self, call: &Call, outcome: Outcome, events: &mut EventQueue) -> Result<()> {
        self.let_through(call).ok_or_else(|| never_let_through(call.id()))?;
        self.conclude(call.0.number, call.id(), outcome, events);
        Ok(())
    }

    pub fn remember(&mut self, gate: &Gate, call: &Call, remember: &Remember) -> Result<()> {
        self.awaiting_confirmation(call)?;
        Approval::new(gate, &call.0, remember).map(|approval| self.approvals.add(approval))
    }

    fn awaiting_confirmation(&self, call: &Call) -> Result<&Call> {
        let pending = self.pending.get(call.0.number).filter(|pending| *pending == call);
        pending.ok_or_else(|| not_found(call.id(), "awaits confirmation"))
    }

    /// The call's record, if this loader let the call through.
    fn let_through(&self, call: &Call) -> Option<&Record> {
        // A fork gives out the same numbers as its parent, so the number alone could be another call's.
        self.ledger.get(call.0.number).filter(|record| {
            record.let_through
                && record.id == Digest::of_text(call.id())
                && record.call == call.sent().digest()
        })
    }

    fn conclude(&mut self, number: u64, id: &str, outcome: Outcome, events: &mut EventQueue) {
        self.unfinished.remove(number);
        if let Some(tool) = self.ledger.set_outcome(number, outcome) {
            let from_signature = self.ledger.get(number).is_some_and(|record| record.from_signature);
            events.emit(|| {
                EventKind::Outcome(OutcomeEvent { call_id: id.to_owned(), tool, outcome, from_signature })
            });
        }
    }
}

fn never_let_through(call_id: &str) -> Error {
    not_found(call_id, "was let through")
}

fn not_found(call_id: &str, state: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("no call with the id `{}` {state}", text::excerpt(call_id, 200)))
}
