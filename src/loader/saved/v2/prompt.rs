//! What the loader has written into the prompt.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::gate::Reason;
use crate::loader::saved::is_default;
use crate::registry::ToolId;
use crate::wire::{Declaration, Digest, Traces};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prompt {
    pub opening: Option<Opening>,
    pub entries: Vec<Entry>,
    pub shelf: Vec<(Digest, Entry)>,
    pub deferred: BTreeMap<String, Deferred>,
    pub offers: Offers,
    pub queue: Vec<(ToolId, Reason)>,
    pub notes: Vec<String>,
    pub traces: Traces,
    pub results_expire: bool,
    pub has_switched: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Opening {
    pub tools: Vec<Declaration>,
    pub loaded: Vec<Loaded>,
    pub has_search: bool,
    pub small: bool,
    pub names_tools: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_shadow: bool,
    pub shadow_overhead: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub index: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub signatures: BTreeMap<ToolId, Digest>,
    pub servers: BTreeMap<String, Listing>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    pub digest: Digest,
    pub unavailable: bool,
    pub names: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub position: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    pub text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub added: Vec<Declaration>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub removed: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub loaded: Vec<Loaded>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub servers: BTreeMap<String, Listing>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resets: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub signatures: BTreeMap<ToolId, Digest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub signature_tokens: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub joins_result: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Loaded {
    pub tool: ToolId,
    pub revision: Digest,
    pub tokens: u32,
    pub reason: Reason,
    pub standing: Standing,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<Proof>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Shown,
    Suggested,
    Changed,
    Withdrawn,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proof {
    pub first_line: Digest,
    pub bytes: usize,
    pub text: Digest,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deferred {
    pub declaration: Declaration,
    pub revision: Digest,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Offers {
    pub by_call: BTreeMap<u64, Offer>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Offer {
    pub result_id: Digest,
    pub tools: Vec<Loaded>,
    pub notes: Vec<String>,
}
