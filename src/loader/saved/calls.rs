//! The ledger and the held calls in version 2 of the saved loader.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::form::{Form, is_default, saved_form};
use crate::event::{Outcome, Ruling};
use crate::gate::Risk;
use crate::gate::call_rules::{self, Amount};
use crate::registry::ToolId;
use crate::wire::{Digest, SentCall};
use crate::{calls, json};

saved_form!(struct Calls for calls::Calls {
    ledger: Ledger,
    pending: HeldCalls,
    unfinished: HeldCalls,
    #[serde(default, skip_serializing_if = "Approvals::is_empty")]
    approvals: Approvals,
});

saved_form!(struct Ledger for calls::Ledger {
    records: Vec<Record>,
    latest: u64,
    response: u64,
    first_similar_response: u64,
    repeats_ids: bool,
    tallies: BTreeMap<ToolId, Tally>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    known_to_parent: BTreeMap<ToolId, Tally>,
    seals: Seals,
    scope_ceiling: Option<BTreeSet<String>>,
} derived { index });

saved_form!(struct Record for calls::Record {
    number: u64,
    response: u64,
    id: Digest,
    call: Digest,
    result_id: Digest,
    fingerprint: Option<Digest>,
    tools: Vec<ToolId>,
    kind: CallKind,
    #[serde(default, skip_serializing_if = "is_default")]
    let_through: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    amounts: BTreeMap<String, Amount>,
    #[serde(default, skip_serializing_if = "is_default")]
    from_signature: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    repeats: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    outcome: Option<Outcome>,
    standing: Standing,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sighting: Option<Sighting>,
});

saved_form!(enum Standing for calls::Standing { Current, Awaited, Present, Disputed, Absent });

saved_form!(struct Sighting for calls::Sighting { position: usize, place: Digest, content: Digest, occasion: Digest });

saved_form!(struct Tally for call_rules::Tally {
    calls: u64,
    failed: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    totals: BTreeMap<String, Total>,
});

saved_form!(struct Total for call_rules::Total { sum: Amount, calls: u64 });

saved_form!(struct ConfirmationReason for calls::ConfirmationReason { rule: Option<String>, message: String });

saved_form!(struct Approval for calls::Approval {
    tool: ToolId,
    definition: Option<String>,
    values: Values,
    is_exact: bool,
    answers: Vec<Option<String>>,
    made_by: Option<String>,
});

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Approvals(Vec<Approval>);

impl Approvals {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Form for Approvals {
    type Live = calls::Approvals;

    fn save(live: &calls::Approvals) -> Self {
        Self(Form::save(&live.list))
    }

    fn open(self) -> calls::Approvals {
        calls::Approvals { list: self.0.open() }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Values(BTreeMap<String, Arguments>);

impl Form for Values {
    type Live = Map<String, Value>;

    fn save(live: &Self::Live) -> Self {
        Self(live.iter().map(|(name, value)| (name.clone(), Arguments(value.clone()))).collect())
    }

    fn open(self) -> Self::Live {
        self.0.into_iter().map(|(name, Arguments(value))| (name, value)).collect()
    }
}

saved_form!(struct Seals for calls::Seals { current: Seal, all: Vec<Seal>, withheld: Option<Seal> });

saved_form!(struct Seal for calls::Seal {
    position: usize,
    anchor: Digest,
    gist: Digest,
    successes: BTreeMap<ToolId, Option<u64>>,
});

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CallKind {
    Search,
    Passed,
    Ruled(Ruling),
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

#[derive(Serialize, Deserialize)]
pub(super) struct HeldCalls(Vec<HeldCall>);

impl Form for HeldCalls {
    type Live = calls::HeldCalls;

    fn save(live: &calls::HeldCalls) -> Self {
        Self(live.iter().map(HeldCall::save).collect())
    }

    fn open(self) -> calls::HeldCalls {
        self.0.into_iter().map(HeldCall::open).collect()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct HeldCall {
    #[serde(default)]
    pub number: u64,
    pub sent: SentCall,
    tool: ToolId,
    revision: Digest,
    /// Left out where they are the same as the ones that were sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    arguments: Option<Arguments>,
    repairs: Vec<String>,
    validated: bool,
    pub risk: Risk,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<ConfirmationReason>,
}

#[derive(Serialize, Deserialize)]
struct Arguments(#[serde(with = "json::as_text")] Value);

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
