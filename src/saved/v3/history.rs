//! The host's side of the last request, as digests.

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::wire::Digest;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct History {
    /// A digest and a token estimate for each message.
    pub messages: Vec<(Digest, u32)>,
    /// What the last of them said, without the host's context.
    pub last_gist: Digest,
    /// After each of them, a digest of the history that is the same in every dialect.
    pub outlines: Vec<Digest>,
    pub links: Links,
    /// Chained digests by which a return to an earlier history is known: the ends of those that were left,
    /// and the provider's blocks of compaction.
    pub landmarks: Vec<Digest>,
    /// The digests of the provider's blocks of compaction in responses to the last request.
    pub received_blocks: Vec<Digest>,
    /// An older save lacks those, so any block but these may open its next request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocks_of_older_save: Option<Vec<Digest>>,
    pub reminders: Reminders,
    #[serde(default, skip_serializing_if = "is_default")]
    pub starts: Starts,
    pub announcement: Announcement,
    pub prefix: PrefixDigests,
}

/// The points that requests can continue from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Links {
    /// Oldest first.
    pub known: Vec<KnownLink>,
    /// The last request continued a stored history.
    pub is_in_use: bool,
    /// The provider's conversation that the last request continued.
    pub conversation: Option<Digest>,
    /// The next new link is taken to continue the history. An older save does not have its last response's id.
    pub trusts_next: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct KnownLink {
    pub id: Digest,
    /// How many messages of the current history precede it.
    pub start: usize,
    /// It lies on a branch that was left, and that shares only those messages with the current history.
    pub is_left: bool,
    /// It is known to follow those messages. The prompt assumes that of any link, but the ledger does not.
    pub is_proven: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reminders {
    /// How many messages the host has marked at the end of the next request.
    pub announced: u32,
    /// The host has said that the next request has none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub announced_none: bool,
    /// The first words of messages that turned out to be reminders.
    pub known_openings: Vec<Digest>,
    /// The first words of the last request's final messages that were not taken for reminders, but could be such.
    pub possible_openings: Vec<Digest>,
    /// The last request's reminders.
    pub last: Vec<Digest>,
}

/// What tells a compaction's summary from the reminders after it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Starts {
    /// Digests of what the first messages of earlier requests said, each with whether a compaction first sent it.
    pub earlier: Vec<(Digest, bool)>,
    /// The first words of reminders in requests that only grew, and so had no summary at their end.
    pub usual_reminders: Vec<Digest>,
}

/// What the host has said about a request. Where it says several things, the last variant stands, since a
/// history that is called both a compaction and a branch could be either, and a branch is the safe reading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Announcement {
    #[default]
    None,
    /// It is the last request with some messages rewritten, or in another dialect.
    /// Version 2 had only the latter.
    #[serde(alias = "translation")]
    Rewrite,
    /// It stands for the last request, the response to it, and that response's results.
    Compaction,
    Branch,
}

/// What the host put before the history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PrefixDigests {
    /// The system text and the host's own tools.
    pub host: Digest,
    /// The system messages that open the history.
    pub system: Digest,
    pub tool_choice: Digest,
}
