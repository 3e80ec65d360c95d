//! The host's side of an engine that runs on a thread of its own.
//!
//! QuickJS looks for an interrupt only now and then, and not at all inside some built-ins. With the engine
//! on another thread the time limit holds regardless, and the size of the host's stack does not matter.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Limits, engine};

/// Stack for the frames that QuickJS does not count against its limit.
const STACK_MARGIN_BYTES: usize = 1 << 20;

/// A call that a script has started.
#[derive(Debug)]
pub(super) struct Request {
    /// Counts from 1 within the script.
    pub number: usize,
    pub name: String,
    pub arguments: Value,
}

/// A request's number, and the JSON of its result or the message of its exception.
pub(super) type Answer = (usize, Result<String, String>);

/// Why a script did not finish.
#[derive(Clone, Debug)]
pub(super) enum Fault {
    Time,
    Memory,
    Stack,
    Calls,
    Output,
    /// An exception, or anything else that has its own words.
    Other(String),
}

/// Where a turn of the engine ends: at the calls that the script waits for, which are none once it is done.
pub(super) type Turn = Result<Vec<Request>, Fault>;

/// What the host can reach even while the engine is stuck.
#[derive(Debug, Default)]
pub(super) struct Shared {
    pub stopped: AtomicBool,
    output: Mutex<String>,
}

impl Shared {
    pub fn output(&self) -> MutexGuard<'_, String> {
        self.output.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug)]
pub(super) struct Sandbox {
    answers: Sender<Vec<Answer>>,
    /// Never contended. The lock only makes a script `Sync`.
    turns: Mutex<Receiver<Turn>>,
    shared: Arc<Shared>,
    time_left: Duration,
}

impl Sandbox {
    /// An engine that starts `code` on its first turn.
    pub fn new(code: String, limits: Limits) -> Result<Self, Fault> {
        let (answers, engine_answers) = mpsc::channel();
        let (engine_turns, turns) = mpsc::channel();
        let shared = Arc::<Shared>::default();
        let engine_shared = Arc::clone(&shared);
        thread::Builder::new()
            .name("tool-script".into())
            .stack_size(limits.stack_bytes + STACK_MARGIN_BYTES)
            .spawn(move || engine::run(&code, limits, engine_shared, &engine_answers, engine_turns))
            .map_err(|cause| Fault::Other(format!("its thread could not start: {cause}")))?;
        Ok(Self { answers, turns: Mutex::new(turns), shared, time_left: limits.time })
    }

    /// Gives the script `answers`, and lets it run until it needs more.
    pub fn turn(&mut self, answers: Vec<Answer>) -> Turn {
        if self.time_left.is_zero() {
            return Err(Fault::Time);
        }
        let started = Instant::now();
        // An engine that has left has said why, or is found missing below.
        let _ = self.answers.send(answers);
        let turn = self.turns.get_mut().unwrap_or_else(PoisonError::into_inner).recv_timeout(self.time_left);
        self.time_left = self.time_left.saturating_sub(started.elapsed());
        match turn {
            Ok(turn) => turn,
            Err(RecvTimeoutError::Timeout) => Err(Fault::Time),
            Err(RecvTimeoutError::Disconnected) => Err(Fault::Other("its engine stopped".into())),
        }
    }

    /// Stops the engine, and returns what the script has printed.
    pub fn into_output(self) -> String {
        std::mem::take(&mut self.shared.output())
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::Relaxed);
    }
}
