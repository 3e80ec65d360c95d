//! What the loader has written into the prompt. It has not changed since version 2.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::gate::Reason;
use crate::registry::ToolId;
use crate::wire::{Declaration, Digest, Traces};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Prompt {
    pub opening: Option<Opening>,
    /// The entries of the current history, ordered by position.
    pub entries: Vec<Entry>,
    /// The entries of branches that were left, each with the chained digest of the messages before it.
    pub shelf: Vec<(Digest, Entry)>,
    /// Anthropic's deferred tools, by name. One is frozen once the history refers to it.
    pub deferred: BTreeMap<String, Deferred>,
    pub offers: Offers,
    /// Tools and lines that wait for the next place where an entry can go.
    pub queue: Vec<(ToolId, Reason)>,
    pub notes: Vec<String>,
    pub traces: Traces,
    /// The provider may clear old results, so none can carry a definition.
    pub results_expire: bool,
    /// The dialect or the delivery has changed since the last request.
    pub has_switched: bool,
}

/// What stands before the history: the gate's own tools, the index, and the tools that are declared in full.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Opening {
    pub tools: Vec<Declaration>,
    pub loaded: Vec<Loaded>,
    pub has_search: bool,
    /// The catalogue was small enough to send whole.
    pub small: bool,
    /// The model was told the tools' names, and not only the servers'.
    pub names_tools: bool,
    /// Every permitted tool is in `tools`, and the entries only say what the gate would have loaded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_shadow: bool,
    /// The tokens that the search and call tools would take, in shadow mode.
    pub shadow_overhead: u32,
    pub servers: BTreeMap<String, Listing>,
    /// The index with its heading, if it stands outside the search tool's description.
    #[serde(default, skip_serializing_if = "is_default")]
    pub index: String,
    /// The digest of each signature in the index.
    #[serde(default, skip_serializing_if = "is_default")]
    pub signatures: BTreeMap<ToolId, Digest>,
}

/// It is kept as rendered, so later releases repeat its bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entry {
    /// How many of the host's messages precede it.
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
    /// The provider compacted the history here, so the model reads no earlier entry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resets: bool,
    /// The digest of each signature in `text`, and their tokens together.
    #[serde(default, skip_serializing_if = "is_default")]
    pub signatures: BTreeMap<ToolId, Digest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub signature_tokens: u32,
    /// It may be written at the end of a result, since that result was new and the provider was not clearing results.
    #[serde(default, skip_serializing_if = "is_default")]
    pub joins_result: bool,
}

/// What the model was last told of a server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Listing {
    pub digest: Digest,
    pub unavailable: bool,
    pub names: Vec<String>,
}

/// What the model has of a tool. A later record replaces an earlier one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Loaded {
    pub tool: ToolId,
    pub revision: Digest,
    pub tokens: u32,
    pub reason: Reason,
    pub standing: Knowledge,
    /// Where a reply has the definition: the way to see that the host has not cut it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<Proof>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Knowledge {
    Shown,
    /// The model was told to search for it.
    Suggested,
    /// The model was told that its definition no longer holds.
    Changed,
    Withdrawn,
}

/// Recognises a text that starts a line of a longer one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Proof {
    pub first_line: Digest,
    pub bytes: usize,
    pub text: Digest,
}

/// One of Anthropic's deferred tools, and the revision of the definition that it declares.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Deferred {
    pub declaration: Declaration,
    pub revision: Digest,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Offers {
    /// By the number of the call that each answers.
    pub by_call: BTreeMap<u64, Offer>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Offer {
    /// The id of the call whose result would show the tools: the script's, for a call inside one.
    pub result_id: Digest,
    pub tools: Vec<Loaded>,
    /// Lines for which the reply had no room.
    pub notes: Vec<String>,
}

impl Proof {
    pub fn of(text: &str) -> Self {
        let first_line = Digest::of_text(text.split('\n').next().unwrap_or_default());
        Self { first_line, bytes: text.len(), text: Digest::of_text(text) }
    }

    pub fn is_in(self, longer: &str) -> bool {
        let mut end = 0;
        longer.split('\n').any(|line| {
            let start = end;
            end += line.len() + 1;
            Digest::of_text(line) == self.first_line
                && longer.get(start..start.saturating_add(self.bytes)).map(Digest::of_text) == Some(self.text)
        })
    }
}
