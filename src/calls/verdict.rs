//! What the check says of a call.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use crate::error::Result;
use crate::event::Outcome;
use crate::gate::judge::Question;
use crate::gate::{Gate, HOST_SERVER, Risk};
use crate::json;
use crate::registry::ToolId;
use crate::saved::v3;
use crate::wire::{Digest, Reply, SentCall, ToolCall};

/// What the host should do with a call. Owned and `Send`, so calls can run while the loader moves on.
///
/// The variants are fixed, so that a host can match all of them and no new one can fall into a default arm.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub enum Verdict {
    /// Run the real tool, then [record](crate::LazyLoader::record_call) the outcome.
    Run(Call),
    /// Ask a person and tell them the [reasons](Call::reasons), then [`approve`](crate::LazyLoader::approve) or [`deny`](crate::LazyLoader::deny).
    Confirm(Call),
    /// Run nothing, and give the model this: a search's results, or a refusal that it can act on.
    Reply(Reply),
    /// Handle it yourself: one of your own tools, which the policy has cleared as `host/NAME`, or `run_script`.
    /// A tool that [`Policy::host_tool`](crate::gate::Policy::host_tool) lists gets [`Run`](Self::Run) instead.
    Pass(ToolCall),
}

/// A call that passed the policy, resolved to the real tool.
#[derive(Clone, Debug, PartialEq)]
pub struct Call(pub(crate) Arc<CheckedCall>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CheckedCall {
    /// The call's number in the ledger.
    pub number: u64,
    pub ticket: String,
    pub sent: SentCall,
    pub tool: ToolId,
    pub revision: Digest,
    pub arguments: Value,
    pub repairs: Vec<String>,
    pub validated: bool,
    pub risk: Risk,
    pub reasons: Vec<ConfirmationReason>,
}

/// One reason why a call needs confirmation. It displays as a sentence for the person who is asked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfirmationReason(pub(crate) v3::ConfirmationReason);

impl ConfirmationReason {
    pub(crate) fn new(question: &Question<'_>) -> Self {
        let (message, causes) = (question.message.clone(), question.causes.clone());
        Self(v3::ConfirmationReason { rule: question.rule.map(str::to_owned), message, causes })
    }

    /// Whether a person who read this knows what `question` asks. A host's check may word itself anew each time.
    pub(crate) fn tells(&self, question: &Question<'_>) -> bool {
        let has_causes = question.causes.iter().all(|cause| self.0.causes.contains(cause));
        self.rule() == question.rule
            && (has_causes || question.is_from_check || self.0.message == question.message)
    }

    /// The name of the call rule or call check that asks. `None` if the tool's risk does.
    pub fn rule(&self) -> Option<&str> {
        self.0.rule.as_deref()
    }
}

impl fmt::Display for ConfirmationReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.message)
    }
}

/// The number makes a ticket unique in one loader. The digest tells it from a fork's, or from one of a save that was lost.
pub(crate) fn ticket(fork: Option<Digest>, number: u64, call: &ToolCall) -> String {
    let digest = fork.unwrap_or_default().then(Digest::of_text(call.id())).then(call.digest());
    format!("{number}-{}", String::from(digest))
}

impl CheckedCall {
    /// A call with nothing known of its tool. It gets its number and its ticket when it is recorded.
    pub fn as_sent(call: &ToolCall, tool: ToolId) -> Self {
        Self {
            number: 0,
            ticket: String::new(),
            sent: call.0.clone(),
            tool,
            revision: Digest::default(),
            arguments: Value::Null,
            repairs: Vec::new(),
            validated: false,
            risk: Risk::Unknown,
            reasons: Vec::new(),
        }
    }

    /// An upper bound on what the call takes in a save, where the arguments stand once unless they were changed.
    pub fn saved_bytes(&self) -> usize {
        const OTHER_FIELDS: usize = 256;
        let reasons = self.reasons.iter().map(|reason| {
            json::size(&(&reason.0.rule, &reason.0.message, &reason.0.causes, "rule, message, causes"))
        });
        let changed =
            (self.arguments != self.sent.arguments).then(|| json::size(&json::canonical(&self.arguments)));
        json::size(&(&self.sent, &self.tool, &self.repairs))
            + changed.unwrap_or_default()
            + reasons.sum::<usize>()
            + OTHER_FIELDS
    }
}

impl Call {
    /// The id that the model gave the call. Some servers repeat ids, so name a call by its [`ticket`](Self::ticket).
    pub fn id(&self) -> &str {
        &self.0.sent.address.id
    }

    /// Names this call and no other in the conversation, and is the same in every process that restores the same save.
    /// Send it to the person who confirms the call. With your id for the conversation, it is an idempotency key.
    pub fn ticket(&self) -> &str {
        &self.0.ticket
    }

    /// The real tool, also behind `call_tool`. One of your own tools has the id `host/NAME`.
    pub fn tool(&self) -> &ToolId {
        &self.0.tool
    }

    /// The object of arguments to run it with, after any repair.
    pub fn arguments(&self) -> &Value {
        &self.0.arguments
    }

    /// JSON pointers to the arguments whose key or type was mended, or that were left out for being null.
    /// The empty pointer means that the whole was unwrapped or respelt.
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

    /// Why the call needs or needed confirmation. Empty for a call that runs without.
    pub fn reasons(&self) -> &[ConfirmationReason] {
        &self.0.reasons
    }

    /// Whether it may run at the same time as other calls of which this is true.
    /// [`Batches`](crate::loader::Batches) also keeps such calls in order with the others.
    pub fn is_parallel_safe(&self) -> bool {
        self.0.risk == Risk::ReadOnly
    }

    /// The answer to this call when it succeeded. For an MCP server's result, use [`mcp_reply`](Self::mcp_reply).
    pub fn reply(&self, text: impl Into<String>) -> Reply {
        self.sent().reply(text)
    }

    /// The answer to this call when it failed.
    pub fn fail(&self, text: impl Into<String>) -> Reply {
        self.sent().fail(text)
    }

    /// Turns an MCP `CallToolResult` into the model's reply and the outcome to [record](crate::LazyLoader::record_call).
    ///
    /// Text, images and text resources are passed on. A link, audio or other binary data becomes a line that names it.
    /// `structuredContent` is added unless the text already says the same. The model is not shown `_meta`, or a block
    /// whose `audience` leaves out the assistant. `isError` makes the reply a failure and the outcome `Failed`.
    ///
    /// # Errors
    /// If `result` has another shape, or is not final, as when the server asks for input or has started a task.
    pub fn mcp_reply(&self, result: &Value) -> Result<(Reply, Outcome)> {
        self.sent().mcp_reply(result)
    }

    /// Whether the host takes the call back as the model sent it, in a [`Verdict::Pass`].
    pub(crate) fn is_passed(&self, gate: &Gate) -> bool {
        let is_hosts = self.tool().server() == HOST_SERVER && self.0.revision == Digest::default();
        is_hosts && !gate.policy().host_tools.contains(self.tool().name())
    }

    pub(crate) fn sent(&self) -> ToolCall {
        ToolCall(self.0.sent.clone())
    }
}
