//! What the ledger keeps of one call.

use crate::event::{Outcome, Ruling};
use crate::gate::call_rules::Amounts;
use crate::registry::ToolId;
use crate::wire::{Digest, Refusal, ToolCall};

#[derive(Clone, Debug, Default)]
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
    pub script: Option<u64>,
    /// The tool that was called, or those that a search loaded.
    pub tools: Vec<ToolId>,
    /// The latest ruling.
    pub kind: CallKind,
    /// The host was told to run the call, so it may have run, whatever a later ruling says, unless the host withdraws it.
    pub let_through: bool,
    /// What the call has added to the totals.
    pub amounts: Amounts,
    /// Digests of the values by which call rules tie later calls to this one.
    pub tied_values: Vec<Digest>,
    /// The model had only the tool's signature.
    pub from_signature: bool,
    /// How often the same call was refused for the same reason just before.
    pub repeats: u32,
    pub outcome: Option<Outcome>,
    pub standing: Standing,
    pub receipt: Receipt,
    pub carry: Option<Carry>,
}

/// Where a response came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Origin {
    /// The chained digest of the request's messages.
    pub request: Digest,
    /// The digest of the provider's id for the response, if the loader received the response.
    pub response_id: Option<Digest>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Receipt {
    /// Covers the whole history up to the result.
    pub place: Option<Digest>,
    /// Covers the id and the result's text, so it survives edits of other messages.
    pub text: Option<Digest>,
    /// `text` is that of the host's reply. Otherwise it comes from a history, where the host may have rewritten it.
    pub is_from_reply: bool,
}

/// Keeps a call on the current branch after a compaction or a rewrite has removed its receipt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Carry {
    /// It holds while each request keeps this many messages at its start.
    pub messages: usize,
    /// It also holds while each request has this block of the provider's.
    pub block: Option<Digest>,
}

/// A call with its number in the ledger.
#[derive(Clone, Copy)]
pub(crate) struct NumberedCall<'a> {
    pub call: &'a ToolCall,
    pub number: u64,
    /// This response has not been checked for the call before.
    pub is_new: bool,
}

impl Record {
    /// A call that has no outcome yet. The ledger gives it its number and its response.
    pub fn new(call: &ToolCall, digest: Digest, kind: CallKind, tools: Vec<ToolId>) -> Self {
        Self {
            id: Digest::of_text(call.id()),
            call: digest,
            fingerprint: Some(call.fingerprint()),
            tools,
            kind,
            let_through: matches!(kind, CallKind::Passed | CallKind::Ruled(Ruling::Run | Ruling::Approved)),
            ..Self::default()
        }
    }

    /// The tool that may have run.
    pub fn tool_let_through(&self) -> Option<&ToolId> {
        self.tools.first().filter(|_| self.let_through)
    }

    pub fn succeeded(&self) -> bool {
        self.outcome == Some(Outcome::Succeeded)
    }

    /// Whether the call satisfies a precondition that waits for its tool.
    pub fn permits(&self) -> bool {
        let is_on_branch =
            matches!(self.standing, Standing::Current | Standing::Present(_)) || self.carry.is_some();
        self.succeeded() && is_on_branch
    }

    pub fn awaits_result(&self) -> bool {
        matches!(self.standing, Standing::Current | Standing::Awaited)
    }

    /// The position of the result, if the current history seems to have it.
    pub fn position(&self) -> Option<usize> {
        match self.standing {
            Standing::Present(position) | Standing::Unproven(position) => Some(position),
            Standing::Current | Standing::Awaited | Standing::Absent => None,
        }
    }

    /// Whether the model meant to use the tool and had its definition.
    pub fn is_use(&self) -> bool {
        (self.let_through && self.kind != CallKind::Unchecked)
            || self.kind == CallKind::Ruled(Ruling::Refused(Refusal::InvalidArguments))
    }
}
