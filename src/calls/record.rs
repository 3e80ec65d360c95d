//! What the record of one call says.

use super::{CallKind, Record, Standing};
use crate::event::{Outcome, Ruling};
use crate::registry::ToolId;
use crate::wire::{Digest, Refusal, ToolCall};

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
