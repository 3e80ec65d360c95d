//! The record of a conversation's calls: the ledger, the calls that are held, and approvals.

mod approvals;
mod carry;

mod counts;
mod held;
mod history;
mod ledger;
mod receipts;
mod record;
mod route;
mod verdict;

pub(crate) use approvals::Approvals;
pub use approvals::{Approval, Remember};
pub(crate) use counts::Family;
pub(crate) use held::HeldCalls;
pub(crate) use history::{Exchange, NewHistory, UncheckedCall};
pub(crate) use ledger::Ledger;
pub(crate) use record::NumberedCall;
pub(crate) use route::{GateTools, Route, host_tool};
pub use verdict::{Call, ConfirmationReason, Verdict};
pub(crate) use verdict::{CheckedCall, ticket};

use crate::error::{Error, ErrorKind, Result};
use crate::event::{EventKind, Outcome, OutcomeEvent};
use crate::event_queue::EventQueue;

pub(crate) use crate::saved::v3::{Announcement, CallKind, Carry, Counts, Origin, Receipt, Record, Standing};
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
    /// Takes in the history of a new request. Returns the calls in it that have no record.
    pub fn follow<'a>(&mut self, history: &'a NewHistory) -> Vec<UncheckedCall<'a>> {
        if !history.is_retry {
            self.pending = HeldCalls::default();
            self.unfinished.drop_oldest_while(|held| held.iter().len() > UNFINISHED_CALLS);
        }
        self.ledger.follow(history)
    }

    /// The calls that are checked from now on are new, even if they look like earlier ones.
    pub fn start_response(&mut self) {
        self.ledger.start_distinct_response();
        self.pending = HeldCalls::default();
    }

    /// Starts on the response with this digest. Returns its number, and whether it is new.
    pub fn receive(&mut self, digest: Digest, id: Option<Digest>) -> (u64, bool) {
        let earlier = self.ledger.return_to_response(digest);
        if earlier.is_none() {
            self.start_response();
            self.ledger.note_received(digest);
        }
        self.ledger.origin.response_id = id;
        (earlier.unwrap_or(self.ledger.response), earlier.is_none())
    }

    /// Runs `act` on the latest counts of the loader's forks and parent, while none of them can change those counts.
    pub fn with_shared_counts<T>(&mut self, act: impl FnOnce(&mut Self) -> T) -> T {
        let membership = self.ledger.family.shared.clone();
        let Some(mut shared) = membership.lock() else { return act(self) };
        self.ledger.set_counts(shared.counts.clone());
        let result = act(self);
        shared.counts = self.ledger.counts.clone();
        result
    }

    /// A copy with the latest counts, whose own calls reach no other loader until [`commit`](Self::commit).
    pub fn draft(&self) -> Self {
        let mut draft = self.clone();
        draft.ledger.family.shared = Default::default();
        draft.ledger.set_counts(self.ledger.latest_counts());
        draft
    }

    /// Makes this draft take the place of `original` among its forks.
    pub fn commit(&mut self, original: &Self) {
        self.ledger.family.shared = original.ledger.family.shared.clone();
        let Ledger { family, counts, .. } = &self.ledger;
        let own = family.share.and_then(|own| Some((own, counts.shares.get(&own)?.clone())));
        self.with_shared_counts(|calls| calls.ledger.merge_counts(own));
    }

    pub fn awaiting_confirmation(&self, call: &Call) -> Result<&Call> {
        let pending = self.pending.get(call.0.number).filter(|pending| *pending == call);
        pending.ok_or_else(|| not_found(call.id(), "awaits confirmation"))
    }

    /// The call's record, if this loader let the call through.
    pub fn let_through(&self, call: &Call) -> Option<&Record> {
        // A fork gives out the same numbers as its parent, so the number alone could be another call's.
        self.ledger.get(call.0.number).filter(|record| {
            record.let_through
                && record.id == Digest::of_text(call.id())
                && record.call == call.sent().digest()
        })
    }

    /// Notes the outcome of the call with this number, which is `None` if no such call was let through.
    pub fn conclude(
        &mut self,
        number: Option<u64>,
        id: &str,
        outcome: Outcome,
        events: &mut EventQueue,
    ) -> Result<()> {
        let record = number.and_then(|number| self.ledger.get(number));
        let record = record.ok_or_else(|| not_found(id, "was let through"))?;
        let (number, from_signature) = (record.number, record.from_signature);
        let news = record.tools.first().filter(|_| record.outcome != Some(outcome)).cloned();
        self.unfinished.remove(number);
        self.with_shared_counts(|calls| calls.ledger.amend(number, |record| record.outcome = Some(outcome)));
        if let Some(tool) = news {
            events.emit(|| {
                EventKind::Outcome(OutcomeEvent { call_id: id.to_owned(), tool, outcome, from_signature })
            });
        }
        Ok(())
    }
}

pub(crate) fn not_found(call_id: &str, state: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("no call with the id `{}` {state}", text::excerpt(call_id, 200)))
}
