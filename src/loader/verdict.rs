use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::gate::Risk;
use crate::json;
use crate::registry::ToolId;
use crate::wire::{Digest, Reply, SentCall, ToolCall};

/// What the host should do with a call. Owned and `Send`, so calls can run while the loader moves on.
///
/// The variants are fixed, so that a host can match all of them and no new one can fall into a default arm.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub enum Verdict {
    /// Run the real tool, then [`record`](super::LazyLoader::record) the outcome.
    Run(Call),
    /// Ask a person, then [`approve`](super::LazyLoader::approve) or [`deny`](super::LazyLoader::deny).
    Confirm(Call),
    /// Run nothing, and give the model this: a search's results, or a refusal that it can act on.
    Reply(Reply),
    /// The host's to handle, unchecked: one of the request's own tools, or `run_script`.
    Pass(ToolCall),
}

/// A call that passed the policy, resolved to the real tool.
#[derive(Clone, Debug, PartialEq)]
pub struct Call(pub(super) Box<CheckedCall>);

/// A [`Call`] as a loader saves it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CheckedCall {
    pub sent: SentCall,
    pub tool: ToolId,
    pub revision: Digest,
    #[serde(with = "json::as_text")]
    pub arguments: Value,
    pub repairs: Vec<String>,
    pub validated: bool,
    pub risk: Risk,
}

impl Call {
    /// The id that the model gave the call.
    pub fn id(&self) -> &str {
        &self.0.sent.address.id
    }

    /// The real tool, also behind `call_tool`.
    pub fn tool(&self) -> &ToolId {
        &self.0.tool
    }

    /// The object of arguments to run it with, after any repair.
    pub fn arguments(&self) -> &Value {
        &self.0.arguments
    }

    /// JSON pointers to the arguments that were converted from strings.
    pub fn repairs(&self) -> &[String] {
        &self.0.repairs
    }

    /// Whether the arguments were validated. They are not if the schema is unusable or the `validate` feature is off.
    pub fn is_validated(&self) -> bool {
        self.0.validated
    }

    /// What the call can do.
    pub fn risk(&self) -> Risk {
        self.0.risk
    }

    /// Whether it may run at the same time as other calls of which this is true.
    pub fn is_parallel_safe(&self) -> bool {
        self.0.risk == Risk::ReadOnly
    }

    /// The answer to this call when it succeeded.
    pub fn reply(&self, text: impl Into<String>) -> Reply {
        self.sent().reply(text)
    }

    /// The answer to this call when it failed.
    pub fn fail(&self, text: impl Into<String>) -> Reply {
        self.sent().fail(text)
    }

    pub(super) fn sent(&self) -> ToolCall {
        ToolCall(self.0.sent.clone())
    }
}
