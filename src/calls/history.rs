//! What the ledger is told of a request's history.

use super::{CallKind, Receipt, Record, Standing};
use crate::wire::{Digest, ToolCall};

/// A request's history, as it stands to the last request's.
pub(crate) struct NewHistory<'a> {
    pub is_retry: bool,
    /// The chained digest of all messages.
    pub digest: Digest,
    pub messages: usize,
    /// How many messages at the start are certainly the last request's.
    pub shared: usize,
    /// The last request's other messages were reminders, which the host did not store.
    pub dropped_reminders: bool,
    /// The exchanges after the shared messages.
    pub exchanges: &'a [Exchange],
    /// The provider's blocks of compaction, each with the position just after it.
    pub blocks: Vec<(usize, Digest)>,
    /// The last block is known to summarise the last request.
    pub block_is_summary: bool,
    pub claim: Claim,
}

impl NewHistory<'_> {
    /// Whether the host has announced a compaction or a rewrite.
    pub fn continues(&self) -> bool {
        matches!(self.claim, Claim::Continues { .. })
    }
}

/// What the host has said of a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Claim {
    None,
    Branch,
    /// It stands for the last request, and perhaps for the response to it and that response's results.
    Continues {
        with_response: bool,
    },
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
    /// See [`Receipt`].
    pub place: Digest,
    pub text: Digest,
    /// A call that lacks its result restricts, and proves nothing.
    pub is_answered: bool,
    /// The chained digest of the messages before the response. For a stored response, the digest of its id.
    pub follows: Digest,
    /// The response stands where the last request's messages end.
    pub follows_last_request: bool,
}

/// A call in a history that has no record.
pub(crate) struct UncheckedCall<'a> {
    pub call: &'a ToolCall,
    pub(super) exchange: &'a Exchange,
    /// The call is counted already, under the id or the arguments that it had before the host rewrote them.
    pub(super) is_counted: bool,
}

impl UncheckedCall<'_> {
    /// The receipt lets the ledger recognise the call later, and keeps it from passing for a success.
    pub(super) fn record(&self) -> Record {
        let Exchange { position, place, text, is_answered, .. } = *self.exchange;
        Record {
            standing: if is_answered { Standing::Present(position) } else { Standing::Absent },
            receipt: Receipt { place: Some(place), text: Some(text), is_from_reply: false },
            ..Record::new(self.call, Digest::default(), CallKind::Unchecked, Vec::new())
        }
    }
}
