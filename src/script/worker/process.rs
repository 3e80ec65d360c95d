//! A worker as the host sees it: a child process, and a thread that speaks to it.
//!
//! A script may have taken over its engine, so nothing that a worker sends is trusted.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::process::{Child, Command};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::messages::{self, FromHost, FromWorker, GREETING, Job, VERSION};
use crate::lock;
use crate::script::Limits;
use crate::script::meter::ScriptMeter;
use crate::script::sandbox::EngineEnd;
use crate::script::turn::{Fault, Host, Resume, Turn};
use crate::text;

const START_TIMEOUT: Duration = Duration::from_secs(30);
/// The relay ends as soon as the worker's pipes close, unless some other process has inherited them.
const RELAY_TIMEOUT: Duration = Duration::from_secs(1);
const BYTES_BEFORE_GREETING: u64 = 64 << 10;
const FAULT_BYTES: usize = 16 << 10;

/// Dropping this kills the worker, and waits until it is gone.
#[derive(Debug)]
pub(in crate::script) struct Process {
    child: Child,
    /// Never contended. The lock only keeps a script `Sync` and unwind-safe.
    relay: Mutex<Option<Relay>>,
}

#[derive(Debug)]
struct Relay {
    thread: JoinHandle<()>,
    /// Says whether the worker has started, and disconnects when the thread ends.
    started: Receiver<io::Result<()>>,
}

impl Process {
    /// Starts a worker, which gets ready while the host goes on.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        Ok(Self { child: command.spawn()?, relay: Mutex::default() })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Returns once the worker is ready and has been given `code`.
    pub fn assign(mut self, code: String, limits: Limits, host: EngineEnd) -> io::Result<Self> {
        let pipes = self.child.stdin.take().zip(self.child.stdout.take());
        let (input, output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let (report_start, started) = mpsc::channel();
        let thread = thread::Builder::new().name("tool-script-relay".into()).spawn(move || {
            let (mut input, mut output) = (BufWriter::new(input), BufReader::new(output));
            let start =
                read_greeting(&mut output).and_then(|()| messages::send(&mut input, [Job { code, limits }]));
            if start.is_ok() & report_start.send(start).is_ok() {
                relay(&mut input, &mut output, limits, &host);
            }
        })?;
        let start = started.recv_timeout(START_TIMEOUT);
        self.relay = Mutex::new(Some(Relay { thread, started }));
        match start {
            Ok(start) => start.map(|()| self),
            Err(_) => Err(io::Error::other(format!("it gave no answer in {START_TIMEOUT:?}"))),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // These fail only if the worker is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if let Some(relay) = lock(&self.relay).take()
            && !matches!(relay.started.recv_timeout(RELAY_TIMEOUT), Err(RecvTimeoutError::Timeout))
        {
            let _ = relay.thread.join();
        }
    }
}

fn read_greeting(output: &mut impl BufRead) -> io::Result<()> {
    for line in output.take(BYTES_BEFORE_GREETING).split(b'\n') {
        match line?.strip_prefix(GREETING.as_bytes()).map(String::from_utf8_lossy) {
            Some(version) if version == VERSION => return Ok(()),
            Some(version) => {
                return Err(io::Error::other(format!("it is of release {version}, not {VERSION}")));
            }
            None => {}
        }
    }
    Err(io::Error::other("it never answered as a worker"))
}

/// Stands in for the engine: passes each turn to the worker, and brings back how the turn ended.
fn relay(input: &mut impl Write, output: &mut impl BufRead, limits: Limits, host: &impl Host) {
    let mut meter = ScriptMeter::new(limits);
    // JSON's escapes make arguments twice as long at most, and other text six times.
    let text_bytes = limits.output_bytes.saturating_add(FAULT_BYTES).saturating_mul(6);
    let max_bytes = limits.memory_bytes.saturating_mul(2).saturating_add(text_bytes) as u64;
    while let Some(Resume { answers, had_effects }) = host.next_turn() {
        let resume = answers.into_iter().map(FromHost::Answer).chain([FromHost::Resume { had_effects }]);
        // A worker that has stopped reading may have said why.
        let _ = messages::send(input, resume);
        host.end_turn(read_turn(output, max_bytes, &mut meter, host));
    }
}

fn read_turn(output: &mut impl BufRead, max_bytes: u64, meter: &mut ScriptMeter, host: &impl Host) -> Turn {
    let mut requests = Vec::new();
    meter.release();
    loop {
        match messages::receive(output, max_bytes).map_err(|_| Fault::Crash)? {
            FromWorker::Print(line) => meter.print(&line, |line| host.print(line))?,
            FromWorker::Call(request) => {
                meter.hold(&request.name, &request.arguments)?;
                if meter.call()? != request.number {
                    return Err(Fault::Crash);
                }
                requests.push(request);
            }
            FromWorker::EndTurn(Err(Fault::Other(words))) => {
                return Err(Fault::Other(text::excerpt(&words, FAULT_BYTES).into_owned()));
            }
            FromWorker::EndTurn(end) => return end.map(|()| requests),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::script::sandbox::Sandbox;

    fn fault_after(lines: &str) -> String {
        let limits = Limits { calls: 2, output_bytes: 10, memory_bytes: 2_000, ..Limits::default() };
        let turn = read_turn(&mut lines.as_bytes(), 5_000, &mut ScriptMeter::new(limits), &Sandbox::pair().1);
        format!("{:?}", turn.unwrap_err())
    }

    #[test]
    fn a_worker_that_ignores_its_limits_is_held_to_them() {
        let call = |number: usize, arguments: &str| {
            format!(r#"{{"Call": {{"number": {number}, "name": "a", "arguments": "{arguments}"}}}}"#) + "\n"
        };
        assert_eq!(fault_after(&[1, 2, 3].map(|number| call(number, "{}")).concat()), "Calls");
        assert_eq!(fault_after(&call(1, "[{},{},{},{}]")), "Memory");
        assert_eq!(fault_after(&"{\"Print\": \"four\"}\n".repeat(3)), "Output");
        let end = "{\"EndTurn\": {\"Ok\": null}}\n";
        for broken in [call(1, "{}").repeat(2), call(1, &" ".repeat(5_000)), "Segmentation fault\n".into()] {
            assert_eq!(fault_after(&(broken + end)), "Crash");
        }
    }

    #[test]
    fn a_worker_of_another_release_is_refused() {
        let greet = |version| read_greeting(&mut format!("running 1 test\n{GREETING}{version}\n").as_bytes());
        assert!(greet(VERSION).is_ok());
        assert!(greet("0.0.1").unwrap_err().to_string().contains("release 0.0.1"));
    }
}
