//! What the ledger is told of a request's history.

use super::{Announcement, Carry};
use crate::wire::{Digest, ToolCall};

/// A request's history, as it stands to the last request's.
pub(crate) struct NewHistory {
    pub is_retry: bool,
    /// The chained digest of all messages.
    pub digest: Digest,
    /// The messages but for reminders. Later requests must keep them, if this one was announced.
    pub carry: Carry,
    /// How many messages at the start are certainly the last request's. After a link that is not known, none are.
    pub shared: usize,
    /// How many messages after those passed for the last request's reminders, and are part of the history after all.
    pub stored_reminders: usize,
    /// The message after the shared ones is a response that no earlier request had there.
    pub new_response_follows: bool,
    /// The provider may have stored part of this conversation, whose requests then had other digests.
    pub may_have_been_stored: bool,
    /// The exchanges after the shared messages.
    pub exchanges: Vec<Exchange>,
    /// The provider's blocks of compaction, each with the position just after it.
    pub blocks: Vec<(usize, Digest)>,
    /// It has all of the last request from a block on, and so all that the provider read of it.
    pub starts_at_block: bool,
    /// The last block is known to summarise the last request.
    pub block_is_summary: bool,
    /// A rewrite counts only if it has kept the user's words and the number of results.
    pub announcement: Announcement,
}

impl NewHistory {
    /// Whether the host has announced a compaction or a rewrite.
    pub fn continues(&self) -> bool {
        matches!(self.announcement, Announcement::Compaction | Announcement::Rewrite)
    }
}

/// A call and its result in a history.
#[derive(Clone, Debug)]
pub(crate) struct Exchange {
    pub id: Digest,
    /// A history that the provider stores shows the result alone.
    pub call: Option<ToolCall>,
    pub fingerprint: Option<Digest>,
    /// The number of messages up to and including the result's.
    pub position: usize,
    /// See [`Receipt`](super::Receipt).
    pub place: Digest,
    pub text: Digest,
    /// A call that lacks its result restricts, and proves nothing.
    pub is_answered: bool,
    /// The result is marked as an error.
    pub is_error: bool,
    /// The chained digest of the messages before the response. For a stored response, the digest of its id.
    pub follows: Digest,
    /// The response stands where the last request's messages end.
    pub follows_last_request: bool,
}

impl Exchange {
    /// Whether the provider gave the call no id.
    pub fn lacks_id(&self) -> bool {
        self.call.as_ref().is_some_and(|call| call.0.address.invented_id || call.id().is_empty())
    }
}

/// A call in a history that has no record.
pub(crate) struct UncheckedCall<'a> {
    pub call: &'a ToolCall,
    pub(super) exchange: &'a Exchange,
    /// The call is counted already, under the id or the arguments that it had before the host rewrote them.
    pub(super) is_counted: bool,
}
