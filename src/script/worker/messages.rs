//! What the host and a worker write to each other: one JSON value on each line. Both are the same release.

use std::io::{self, BufRead, Read, Write};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::script::Limits;
use crate::script::turn::{Answer, Fault, StartedCall};

/// A worker's first line. What comes before it is not the worker's, but a test harness's.
pub(super) const GREETING: &str = "tool-attention worker ";
pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The host's first message.
#[derive(Deserialize, Serialize)]
pub(super) struct Job {
    pub code: String,
    #[serde(with = "LimitsFields")]
    pub limits: Limits,
}

/// Keeps serde's traits off the public type.
#[derive(Deserialize, Serialize)]
#[serde(remote = "Limits")]
struct LimitsFields {
    time: Duration,
    memory_bytes: usize,
    stack_bytes: usize,
    calls: usize,
    output_bytes: usize,
}

#[derive(Deserialize, Serialize)]
pub(super) enum FromHost {
    Answer(Answer),
    Resume { had_effects: bool },
}

#[derive(Deserialize, Serialize)]
pub(super) enum FromWorker {
    Print(String),
    Call(StartedCall),
    EndTurn(Result<(), Fault>),
}

pub(super) fn send<T: Serialize>(
    to: &mut impl Write,
    messages: impl IntoIterator<Item = T>,
) -> io::Result<()> {
    for message in messages {
        serde_json::to_writer(&mut *to, &message)?;
        to.write_all(b"\n")?;
    }
    to.flush()
}

/// The next message. One that is longer than `max_bytes` or cut short is an error, as is the end of the stream.
pub(super) fn receive<T: DeserializeOwned>(from: &mut impl BufRead, max_bytes: u64) -> io::Result<T> {
    let mut line = Vec::new();
    from.take(max_bytes).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}
