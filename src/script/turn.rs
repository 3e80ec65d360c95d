//! What passes between the host and the engine, whether that runs on a thread or in a worker process.

use serde::{Deserialize, Serialize};

/// A call that a script has started.
#[derive(Debug, Deserialize, Serialize)]
pub(super) struct StartedCall {
    /// Counts from 1 within the script.
    pub number: usize,
    pub name: String,
    /// As JSON text, which takes far less memory than its values while the call waits.
    pub arguments: String,
}

/// A request's number, and the JSON of its result or the message of its exception.
pub(super) type Answer = (usize, Result<String, String>);

/// What starts a turn of the engine.
#[derive(Debug)]
pub(super) struct Resume {
    pub answers: Vec<Answer>,
    /// Whether any call so far was other than read-only.
    pub had_effects: bool,
}

/// Where a turn of the engine ends: at the calls that the script waits for, which are none once it is done.
pub(super) type Turn = Result<Vec<StartedCall>, Fault>;

/// Why a script did not finish.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) enum Fault {
    Time,
    Memory,
    /// The results that wait to reach the script passed the memory limit.
    Results,
    Stack,
    Calls,
    Output,
    /// The engine ended without saying why.
    Crash,
    /// An exception, or anything else that has its own words.
    Other(String),
}

/// The host, as the engine sees it.
pub(super) trait Host {
    /// Waits for the next turn. There is none once the host has stopped the script.
    fn next_turn(&self) -> Option<Resume>;
    fn print(&self, line: &str);
    fn end_turn(&self, turn: Turn);
    fn has_stopped_script(&self) -> bool;
}
