//! The ledger and the held calls.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::event::Outcome;
use crate::gate::call_rules::Amount;
use crate::loader::saved::is_default;
use crate::loader::saved::v2::calls::{Approval, CallKind, HeldCall, Tally};
use crate::registry::ToolId;
use crate::wire::Digest;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calls {
    pub ledger: Ledger,
    pub pending: Vec<HeldCall>,
    pub unfinished: Vec<HeldCall>,
    pub approvals: Vec<Approval>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ledger {
    pub records: Vec<Record>,
    pub latest: u64,
    pub response: u64,
    pub first_similar_response: u64,
    pub origin: Origin,
    pub received: Vec<(Digest, u64)>,
    pub repeats_ids: bool,
    pub counts: Counts,
    pub family: Family,
    pub scope_ceiling: Option<BTreeSet<String>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Counts {
    pub total: BTreeMap<ToolId, Tally>,
    pub shares: BTreeMap<Digest, BTreeMap<ToolId, Tally>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Family {
    pub fork: Option<Digest>,
    pub share: Option<Digest>,
    pub inherited_calls: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    pub number: u64,
    pub response: u64,
    pub origin: Origin,
    pub id: Digest,
    pub call: Digest,
    pub fingerprint: Option<Digest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub script: Option<u64>,
    pub tools: Vec<ToolId>,
    pub kind: CallKind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub let_through: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub amounts: BTreeMap<String, Amount>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tied_values: Vec<Digest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_signature: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub repeats: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub outcome: Option<Outcome>,
    pub standing: Standing,
    #[serde(default, skip_serializing_if = "is_default")]
    pub receipt: Receipt,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub carry: Option<Carry>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Origin {
    pub request: Digest,
    #[serde(default, skip_serializing_if = "is_default")]
    pub response_id: Option<Digest>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Current,
    Awaited,
    Present(usize),
    Unproven(usize),
    #[default]
    Absent,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    pub place: Option<Digest>,
    pub text: Option<Digest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_from_reply: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Carry {
    pub messages: usize,
    pub block: Option<Digest>,
}
