//! The ledger, the calls that are held, and approvals.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::is_default;
use crate::event::{Outcome, Ruling};
use crate::gate::Risk;
use crate::gate::call_rules::{Amounts, Tallies};
use crate::json;
use crate::registry::ToolId;
use crate::wire::{Digest, SentCall};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Calls {
    pub ledger: Ledger,
    pub pending: Vec<HeldCall>,
    pub unfinished: Vec<HeldCall>,
    pub approvals: Vec<Approval>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Ledger {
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Counts {
    pub total: Tallies,
    /// Each loader's part of `total`, so that merging the counts of two loaders takes no call twice.
    pub shares: BTreeMap<Digest, Arc<Tallies>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Family {
    pub fork: Option<Digest>,
    pub share: Option<Digest>,
    pub inherited_calls: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Record {
    /// The call's identity. The provider's id is only a label, since some servers repeat ids.
    pub number: u64,
    /// The number of the response that made the call.
    pub response: u64,
    pub origin: Origin,
    /// The digest of the provider's id.
    pub id: Digest,
    /// The digest of the name and the arguments, as the model sent them.
    pub call: Digest,
    /// The fingerprint under which a history shows the call, if it is known.
    pub fingerprint: Option<Digest>,
    /// The number of the call whose script made this one. A history shows only that outer call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub script: Option<u64>,
    /// The tool that was called, or those that a search loaded.
    pub tools: Vec<ToolId>,
    /// The latest ruling.
    pub kind: CallKind,
    /// The host was told to run the call, so it may have run, whatever a later ruling says, unless the host withdraws it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub let_through: bool,
    /// What the call has added to the totals.
    #[serde(default, skip_serializing_if = "is_default")]
    pub amounts: Amounts,
    /// Digests of the values by which call rules tie later calls to this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tied_values: Vec<Digest>,
    /// The model had only the tool's signature.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_signature: bool,
    /// How often the same call was refused for the same reason just before.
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

/// Where a response came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Origin {
    /// The chained digest of the request's messages.
    pub request: Digest,
    /// The digest of the provider's id for the response, if the loader received the response.
    #[serde(default, skip_serializing_if = "is_default")]
    pub response_id: Option<Digest>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CallKind {
    /// A search, or a read of a long result. The gate answers both itself.
    Search,
    /// A script, or a call that an earlier release passed to the host without a ruling.
    Passed,
    /// The provider ran the call, or the loader first met it in a history.
    #[default]
    Unchecked,
    Ruled(Ruling),
}

/// How a call's result stands to the current history. A position counts the messages up to and including the result's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    /// The call belongs to the response that the host is answering now.
    #[default]
    Current,
    /// The request was made again before the result was sent, so the host may have dropped the response.
    Awaited,
    /// The history holds the call's receipt at this position.
    Present(usize),
    /// The result at this position looks like the call's, but nothing proves it.
    Unproven(usize),
    Absent,
}

/// What proves that a call and its result, as a history shows them, are this call's. Each part is set once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Receipt {
    /// Covers the whole history up to the result.
    pub place: Option<Digest>,
    /// Covers the id and the result's text, so it survives edits of other messages.
    pub text: Option<Digest>,
    /// `text` is that of the host's reply. Otherwise it comes from a history, where the host may have rewritten it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_from_reply: bool,
}

/// Keeps a call on the current branch after a compaction or a rewrite has removed its receipt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Carry {
    /// It holds while each request keeps this many messages at its start.
    pub messages: usize,
    /// So many of the last of those may be reminders. The response can take their place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: usize,
    /// It also holds while each request has this block of the provider's.
    pub block: Option<Digest>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct HeldCall {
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
pub(crate) struct Arguments(#[serde(with = "json::as_text")] pub Value);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ConfirmationReason {
    pub rule: Option<String>,
    pub message: String,
    /// Since version 3.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Digest>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Approval {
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
