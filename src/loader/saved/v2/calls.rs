//! The ledger and the held calls. Of seals and sightings, only the fields that the migration needs are read.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::{Outcome, Ruling};
use crate::gate::Risk;
use crate::gate::call_rules::Amount;
use crate::json;
use crate::registry::ToolId;
use crate::wire::{Digest, SentCall};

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

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallKind {
    Search,
    Passed,
    /// Since version 3.
    #[default]
    Unchecked,
    Ruled(Ruling),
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

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tally {
    pub calls: u64,
    pub failed: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub totals: BTreeMap<String, Total>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Total {
    pub sum: Amount,
    pub calls: u64,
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

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HeldCall {
    #[serde(default)]
    pub number: u64,
    pub sent: SentCall,
    pub tool: ToolId,
    pub revision: Digest,
    /// Left out where they are the same as the ones that were sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Arguments>,
    pub repairs: Vec<String>,
    pub validated: bool,
    pub risk: Risk,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<ConfirmationReason>,
}

#[derive(Serialize, Deserialize)]
pub struct Arguments(#[serde(with = "json::as_text")] pub Value);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfirmationReason {
    pub rule: Option<String>,
    pub message: String,
    /// Since version 3.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Digest>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    pub tool: ToolId,
    pub definition: Option<String>,
    pub values: BTreeMap<String, Arguments>,
    pub is_exact: bool,
    pub answers: Vec<Option<String>>,
    /// Since version 3.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Digest>,
    pub made_by: Option<String>,
}
