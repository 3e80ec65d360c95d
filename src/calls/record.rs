//! What the ledger keeps of one call.

use crate::event::{Outcome, Ruling};
use crate::gate::call_rules::Amounts;
use crate::registry::ToolId;
use crate::wire::{Digest, Refusal};

#[derive(Clone, Debug)]
pub(crate) struct Record {
    /// The call's identity. The provider's id is only a label, since some servers repeat ids.
    pub number: u64,
    /// The number of the response that made the call.
    pub response: u64,
    /// The digest of the provider's id.
    pub id: Digest,
    /// The digest of the name and the arguments, as the model sent them.
    pub call: Digest,
    /// The id under which the history will show the result. For a call inside a script, it is the script's.
    pub result_id: Digest,
    /// The fingerprint of the call that the history will show beside that result, if it is known.
    pub fingerprint: Option<Digest>,
    /// The tool that was called, or those that a search loaded.
    pub tools: Vec<ToolId>,
    /// The latest ruling.
    pub kind: CallKind,
    /// The host was told to run the call, so it may have run, whatever a later ruling says, unless the host withdraws it.
    pub let_through: bool,
    /// What the call has added to the totals.
    pub amounts: Amounts,
    /// The model had only the tool's signature.
    pub from_signature: bool,
    /// How often the same call was refused for the same reason just before.
    pub repeats: u32,
    pub outcome: Option<Outcome>,
    pub standing: Standing,
    /// Where the result was last seen.
    pub sighting: Option<Sighting>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallKind {
    Search,
    /// One of the host's own tools.
    Passed,
    Ruled(Ruling),
}

/// How a call's result stands to the current history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// The call belongs to the response that the host is answering now.
    Current,
    /// The request was made again before the result was sent, so the host may have dropped the response.
    Awaited,
    Present,
    /// The history has a result that could be this call's, or that of an identical call which did not succeed.
    Disputed,
    Absent,
}

/// A result in a history, with the three ways to recognise it again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sighting {
    /// The number of messages up to and including the one with the result.
    pub position: usize,
    /// Covers the whole history up to the result.
    pub place: Digest,
    /// Covers the id and the result's text. It survives edits of other messages.
    pub content: Digest,
    /// Covers the id and the user's words before the call. It survives an edit of the result.
    pub occasion: Digest,
}

impl Sighting {
    /// Any text could be the result's. A save of version 1 has no other content.
    pub const UNKNOWN_CONTENT: Digest = Digest(0);
}

impl CallKind {
    pub fn lets_through(self) -> bool {
        matches!(self, Self::Passed | Self::Ruled(Ruling::Run | Ruling::Approved))
    }
}

impl Record {
    /// The registered tool that may have run.
    pub fn tool_let_through(&self) -> Option<&ToolId> {
        self.tools.first().filter(|_| self.let_through)
    }

    pub fn succeeded(&self) -> bool {
        self.outcome == Some(Outcome::Succeeded)
    }

    /// Whether the call satisfies a precondition that waits for its tool.
    pub fn permits(&self) -> bool {
        self.succeeded() && matches!(self.standing, Standing::Current | Standing::Present)
    }

    pub fn awaits_result(&self) -> bool {
        matches!(self.standing, Standing::Current | Standing::Awaited)
    }

    /// The position of the result, if the current history has it.
    pub fn position(&self) -> Option<usize> {
        let is_there = matches!(self.standing, Standing::Present | Standing::Disputed);
        self.sighting.filter(|_| is_there).map(|sighting| sighting.position)
    }

    pub fn is_in_script(&self) -> bool {
        self.id != self.result_id
    }

    /// Whether the model meant to use the tool and had its definition.
    pub fn is_use(&self) -> bool {
        self.let_through || self.kind == CallKind::Ruled(Ruling::Refused(Refusal::InvalidArguments))
    }
}
