//! The host's side of an engine.
//!
//! QuickJS looks for an interrupt only now and then, and not at all inside some built-ins, and a pipe can
//! block. So the host only ever waits on a channel, and the time limit holds whatever is at its other end.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::turn::{Fault, Host, Resume, Turn};
use super::worker::Process;
use super::{Limits, engine};
use crate::lock;

/// What the host can reach even while the engine is stuck.
#[derive(Debug, Default)]
struct EngineState {
    stopped: AtomicBool,
    output: Mutex<String>,
}

/// Dropping a sandbox stops its engine.
#[derive(Debug)]
pub(super) struct Sandbox {
    /// Dropped before `process`, which waits for a thread that may be waiting on this channel.
    resumes: Sender<Resume>,
    /// Never contended. The lock only makes a script `Sync`.
    turns: Mutex<Receiver<Turn>>,
    shared: Arc<EngineState>,
    /// The worker, which lives as long as this sandbox.
    pub process: Option<Process>,
}

/// The other end of a [`Sandbox`], for the thread that runs the engine or speaks for a worker.
pub(super) struct EngineEnd {
    resumes: Receiver<Resume>,
    turns: Sender<Turn>,
    shared: Arc<EngineState>,
}

impl Sandbox {
    pub fn pair() -> (Self, EngineEnd) {
        let (resumes, engine_resumes) = mpsc::channel();
        let (engine_turns, turns) = mpsc::channel();
        let shared = Arc::<EngineState>::default();
        let end = EngineEnd { resumes: engine_resumes, turns: engine_turns, shared: Arc::clone(&shared) };
        (Self { resumes, turns: Mutex::new(turns), shared, process: None }, end)
    }

    /// An engine on a thread of this process, which starts `code` on its first turn.
    pub fn on_thread(code: String, limits: Limits) -> Result<Self, Fault> {
        let (sandbox, end) = Self::pair();
        engine::spawn(code, limits, end)
            .map_err(|cause| Fault::Other(format!("its thread could not start: {cause}")))?;
        Ok(sandbox)
    }

    /// Lets the script run until it needs the host, and takes the time for that out of `time_left`.
    pub fn turn(&mut self, resume: Resume, time_left: &mut Duration) -> Turn {
        if time_left.is_zero() {
            return Err(Fault::Time);
        }
        let started = Instant::now();
        // An engine that has left has said why, or is found missing below.
        let _ = self.resumes.send(resume);
        let turn = lock(&self.turns).recv_timeout(*time_left);
        *time_left = time_left.saturating_sub(started.elapsed());
        match turn {
            Ok(turn) => turn,
            Err(RecvTimeoutError::Timeout) => Err(Fault::Time),
            Err(RecvTimeoutError::Disconnected) => Err(Fault::Crash),
        }
    }

    /// Stops the engine, and returns what the script has printed.
    pub fn into_output(self) -> String {
        let shared = Arc::clone(&self.shared);
        drop(self);
        std::mem::take(&mut lock(&shared.output))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::Relaxed);
    }
}

impl Host for EngineEnd {
    fn next_turn(&self) -> Option<Resume> {
        self.resumes.recv().ok()
    }

    fn print(&self, line: &str) {
        lock(&self.shared.output).extend([line, "\n"]);
    }

    fn end_turn(&self, turn: Turn) {
        // Nobody listens once the script has been stopped.
        let _ = self.turns.send(turn);
    }

    fn has_stopped_script(&self) -> bool {
        self.shared.stopped.load(Ordering::Relaxed)
    }
}
