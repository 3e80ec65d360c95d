//! The life of a worker process: one script, and then the end.

use std::io::{self, BufWriter, Write};
use std::process;
use std::sync::mpsc::{self, Receiver};

use super::confine;
use super::messages::{self, FromHost, FromWorker, GREETING, Job, VERSION};
use crate::script::engine;
use crate::script::turn::{Host, Resume, Turn};

/// Runs the engine on another thread, while this one listens to the host. The host's end of the pipe closes
/// however the host ends, so the worker notices even while the engine is stuck.
pub(super) fn serve_and_exit() -> ! {
    let _host_is_gone = serve();
    process::exit(1)
}

fn serve() -> io::Result<()> {
    confine::exit_with_parent()?;
    writeln!(io::stdout(), "\n{GREETING}{VERSION}")?;
    let mut input = io::stdin().lock();
    let Job { code, limits } = messages::receive(&mut input, u64::MAX)?;
    let (resumes, engine_resumes) = mpsc::channel();
    engine::spawn(code, limits, HostProcess(engine_resumes))?;
    // The engine touches the script only on its first turn, which comes after this.
    confine::limit_resources(limits);
    let mut answers = Vec::new();
    loop {
        match messages::receive(&mut input, u64::MAX)? {
            FromHost::Answer(answer) => answers.push(answer),
            // An engine that has ended has told the host why.
            FromHost::Resume { had_effects } => {
                drop(resumes.send(Resume { answers: std::mem::take(&mut answers), had_effects }));
            }
        }
    }
}

struct HostProcess(Receiver<Resume>);

impl HostProcess {
    fn send(messages: impl IntoIterator<Item = FromWorker>) {
        if messages::send(&mut BufWriter::new(io::stdout().lock()), messages).is_err() {
            process::exit(1);
        }
    }
}

impl Host for HostProcess {
    fn next_turn(&self) -> Option<Resume> {
        self.0.recv().ok()
    }

    /// Sent at once, so that the model gets the output so far even if the worker is killed.
    fn print(&self, line: &str) {
        Self::send([FromWorker::Print(line.to_owned())]);
    }

    fn end_turn(&self, turn: Turn) {
        let (requests, end) =
            turn.map_or_else(|fault| (Vec::new(), Err(fault)), |requests| (requests, Ok(())));
        Self::send(requests.into_iter().map(FromWorker::Call).chain([FromWorker::EndTurn(end)]));
    }

    /// The host stops a worker by killing it.
    fn has_stopped_script(&self) -> bool {
        false
    }
}
