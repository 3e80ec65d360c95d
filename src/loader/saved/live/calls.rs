//! Converting the ledger and the held calls.

use std::sync::Arc;

use super::form::{Form, convert};
use crate::calls;
use crate::gate::call_rules;
use crate::loader::saved::v2::calls::{self as v2, Arguments, CallKind, HeldCall};

convert!(v2::Ledger => calls::Ledger {
    records, latest, response, first_similar_response, repeats_ids, tallies, known_to_parent, seals,
    scope_ceiling
} derived { index });
convert!(v2::Record => calls::Record {
    number, response, id, call, result_id, fingerprint, tools, kind, let_through, amounts, from_signature,
    repeats, outcome, standing, sighting
});
convert!(v2::Sighting => calls::Sighting { position, place, content, occasion });
convert!(v2::Tally => call_rules::Tally { calls, failed, totals });
convert!(v2::Total => call_rules::Total { sum, calls });
convert!(v2::Seals => calls::Seals { current, all, withheld });
convert!(v2::Seal => calls::Seal { position, anchor, gist, successes });
convert!(v2::ConfirmationReason => calls::ConfirmationReason { rule, message });
convert!(enum v2::Standing => calls::Standing { Current, Awaited, Present, Disputed, Absent });

impl Form for v2::Calls {
    type Live = calls::Calls;

    fn save(live: &calls::Calls) -> Self {
        Self {
            ledger: Form::save(&live.ledger),
            pending: live.pending.iter().map(Form::save).collect(),
            unfinished: live.unfinished.iter().map(Form::save).collect(),
            approvals: Form::save(&live.approvals.list),
        }
    }

    fn open(self) -> calls::Calls {
        calls::Calls {
            ledger: self.ledger.open(),
            pending: self.pending.into_iter().map(Form::open).collect(),
            unfinished: self.unfinished.into_iter().map(Form::open).collect(),
            approvals: calls::Approvals { list: self.approvals.open() },
        }
    }
}

impl Form for v2::Approval {
    type Live = calls::Approval;

    fn save(live: &calls::Approval) -> Self {
        let calls::Approval { tool, definition, values, is_exact, answers, made_by } = live.clone();
        let values = values.into_iter().map(|(name, value)| (name, Arguments(value))).collect();
        Self { tool, definition, values, is_exact, answers, made_by }
    }

    fn open(self) -> calls::Approval {
        let Self { tool, definition, values, is_exact, answers, made_by } = self;
        let values = values.into_iter().map(|(name, Arguments(value))| (name, value)).collect();
        calls::Approval { tool, definition, values, is_exact, answers, made_by }
    }
}

impl Form for CallKind {
    type Live = calls::CallKind;

    fn save(live: &calls::CallKind) -> Self {
        match *live {
            calls::CallKind::Search => Self::Search,
            calls::CallKind::Passed => Self::Passed,
            calls::CallKind::Ruled(ruling) => Self::Ruled(ruling),
        }
    }

    fn open(self) -> calls::CallKind {
        match self {
            Self::Search => calls::CallKind::Search,
            Self::Passed => calls::CallKind::Passed,
            Self::Ruled(ruling) => calls::CallKind::Ruled(ruling),
        }
    }
}

impl Form for HeldCall {
    type Live = calls::Call;

    fn save(live: &calls::Call) -> Self {
        let calls::CheckedCall { number, sent, tool, revision, arguments, repairs, validated, risk, reasons } =
            (*live.0).clone();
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

    fn open(self) -> calls::Call {
        let Self { number, sent, tool, revision, arguments, repairs, validated, risk, reasons } = self;
        let arguments = arguments.map_or_else(|| sent.arguments.clone(), |Arguments(changed)| changed);
        calls::Call(Arc::new(calls::CheckedCall {
            number,
            sent,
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
