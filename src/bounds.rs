//! The bounds on what grows in a conversation. Together they keep a save under [`SAVED_BYTES`](crate::limits::SAVED_BYTES).

const MIB: usize = 1 << 20;

/// The latest calls that the ledger keeps one by one. Older ones stay counted.
pub(crate) const LEDGER_CALLS: usize = 4_096;
/// Calls that await confirmation. One more is refused.
pub(crate) const PENDING_CALLS: usize = 4_096;
/// Calls that await confirmation or have no outcome, with their arguments. The oldest of the latter give way.
pub(crate) const HELD_CALL_BYTES: usize = 36 * MIB;
/// Events that the host has not taken. The oldest give way.
pub(crate) const WAITING_EVENT_BYTES: usize = 16 * MIB;
/// The entries in one history, which no model could read. A request with more is refused.
pub(crate) const ENTRY_BYTES: usize = 8 * MIB;
/// Long results that the history no longer has, of which a loader remembers how they were sent. Past this it forgets them.
pub(crate) const ABSENT_RESULTS: usize = 1_024;
/// The long results that a session keeps. The oldest give way.
pub(crate) const SESSION_RESULT_BYTES: usize = 32 * MIB;
