//! Converting the ledger and the held calls.

use std::sync::Arc;

use super::form::{Form, convert};
use crate::calls;
use crate::gate::call_rules;
use crate::loader::saved::v2::calls::{self as v2, Arguments, CallKind, HeldCall};
use crate::loader::saved::v3::calls::{self as v3, Standing};
use crate::wire::{Digest, ToolCall};

convert!(v3::Ledger => calls::Ledger {
    records, latest, response, first_similar_response, origin, received, repeats_ids, counts, family,
    scope_ceiling
} derived { lookups });
convert!(v3::Record => calls::Record {
    number, response, origin, id, call, fingerprint, script, tools, kind, let_through, amounts, tied_values,
    from_signature, repeats, outcome, standing, receipt, carry
});
convert!(v3::Origin => calls::Origin { request, response_id });
convert!(v3::Receipt => calls::Receipt { place, text, is_from_reply });
convert!(v3::Carry => calls::Carry { messages, block });
convert!(v3::Family => calls::Family { fork, share, inherited_calls } derived { shared });
convert!(v2::Tally => call_rules::Tally { calls, failed, totals });
convert!(v2::Total => call_rules::Total { sum, calls });
convert!(v2::ConfirmationReason => calls::ConfirmationReason { rule, message, causes });

impl Form for v3::Calls {
    type Live = calls::Calls;

    fn save(live: &calls::Calls) -> Self {
        Self {
            ledger: v3::Ledger {
                counts: Form::save(&live.ledger.latest_counts()),
                ..Form::save(&live.ledger)
            },
            pending: live.pending.iter().map(HeldCall::save).collect(),
            unfinished: live.unfinished.iter().map(HeldCall::save).collect(),
            approvals: Form::save(&live.approvals.list),
        }
    }

    fn open(self) -> calls::Calls {
        let fork = self.ledger.family.fork;
        calls::Calls {
            ledger: self.ledger.open(),
            pending: self.pending.into_iter().map(|call| call.open(fork)).collect(),
            unfinished: self.unfinished.into_iter().map(|call| call.open(fork)).collect(),
            approvals: calls::Approvals { list: self.approvals.open() },
        }
    }
}

impl Form for v3::Counts {
    type Live = calls::Counts;

    fn save(live: &calls::Counts) -> Self {
        let shares = live.shares.iter().map(|(share, tallies)| (*share, Form::save(&**tallies)));
        Self { total: Form::save(&live.total), shares: shares.collect() }
    }

    fn open(self) -> calls::Counts {
        let shares = self.shares.into_iter().map(|(share, tallies)| (share, Arc::new(tallies.open())));
        calls::Counts { total: self.total.open(), shares: shares.collect() }
    }
}

impl Form for v2::Approval {
    type Live = calls::Approval;

    fn save(live: &calls::Approval) -> Self {
        let calls::Approval { tool, definition, values, is_exact, answers, causes, made_by } = live.clone();
        let values = values.into_iter().map(|(name, value)| (name, Arguments(value))).collect();
        Self { tool, definition, values, is_exact, answers, causes, made_by }
    }

    fn open(self) -> calls::Approval {
        let Self { tool, definition, values, is_exact, answers, causes, made_by } = self;
        let values = values.into_iter().map(|(name, Arguments(value))| (name, value)).collect();
        calls::Approval { tool, definition, values, is_exact, answers, causes, made_by }
    }
}

convert!(enum CallKind => calls::CallKind { Search, Passed, Unchecked, Ruled(ruling) });
convert!(enum Standing => calls::Standing { Current, Awaited, Present(at), Unproven(at), Absent });

impl HeldCall {
    fn save(live: &calls::Call) -> Self {
        let calls::CheckedCall {
            number,
            ticket: _,
            sent,
            tool,
            revision,
            arguments,
            repairs,
            validated,
            risk,
            reasons,
        } = (*live.0).clone();
        let arguments = (arguments != sent.arguments).then_some(Arguments(arguments));
        Self {
            number,
            sent,
            tool,
            revision,
            arguments,
            repairs,
            validated,
            risk,
            reasons: Form::save(&reasons),
        }
    }

    fn open(self, fork: Option<Digest>) -> calls::Call {
        let Self { number, sent, tool, revision, arguments, repairs, validated, risk, reasons } = self;
        let arguments = arguments.map_or_else(|| sent.arguments.clone(), |Arguments(changed)| changed);
        let sent = ToolCall(sent);
        calls::Call(Arc::new(calls::CheckedCall {
            number,
            ticket: calls::ticket(fork, number, &sent),
            sent: sent.0,
            tool,
            revision,
            arguments,
            repairs,
            validated,
            risk,
            reasons: reasons.open(),
        }))
    }
}
