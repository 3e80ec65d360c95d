//! Running each script in a process of its own.

mod confine;
mod messages;
mod process;
mod serve;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::{env, io, thread};

pub(super) use process::Process;

use super::sandbox::Sandbox;
use super::{Limits, Script};
use crate::error::{Error, ErrorKind, Result};
use crate::lock;
use crate::wire::ToolCall;

/// The last argument of every worker. A program that does not know it most likely refuses to start.
const WORKER_FLAG: &str = "--tool-attention-script-worker";

/// Runs each script in a new process, which is killed when the script ends or passes a limit.
///
/// A worker has none of the host's memory or environment, and ends when the host does. This value is cheap to
/// clone, and keeps nothing running unless you make it [`warm`](Self::warm).
///
/// In a process that was started as a worker, every constructor runs the script and then exits the process.
/// So a worker cannot start workers of its own.
///
/// ```no_run
/// use serde_json::json;
/// use tool_attention::ToolCall;
/// use tool_attention::script::{Limits, Workers};
///
/// fn main() -> Result<(), tool_attention::Error> {
///     let workers = Workers::first_in_main()?;
///
///     let run_script = ToolCall::new("call_1", "run_script", json!({"code": "return 6 * 7"}));
///     let script = workers.script(&run_script, Limits::default()); // Drive it with `advance`.
///     Ok(())
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Workers {
    start: StartPoint,
    environment: Vec<(OsString, OsString)>,
    /// For warm workers, the one that waits for the next script. Clones share it.
    spare: Option<Arc<Mutex<Option<Process>>>>,
}

/// Where a worker process starts.
#[derive(Clone, Debug)]
enum StartPoint {
    Main,
    Test(String),
    Program(PathBuf),
}

impl Workers {
    /// Workers that are copies of this program. Call it on the first line of `main`: a worker runs `main` up
    /// to this call, and never returns from it.
    ///
    /// # Errors
    /// [`ErrorKind::Configuration`] on any thread but the main one, since that cannot be the start of `main`.
    pub fn first_in_main() -> Result<Self> {
        let workers = Self::new(StartPoint::Main);
        if thread::current().name() != Some("main") {
            let message = "Workers::first_in_main belongs on the first line of main. \
                In a test use Workers::in_test, and in a library for another language Workers::program";
            return Err(Error::new(ErrorKind::Configuration, message));
        }
        Ok(workers)
    }

    /// Workers for tests under `cargo test` or nextest, where `main` is not yours. A worker runs only the test
    /// with this full `name`, which must begin by calling this function.
    ///
    /// ```no_run
    /// # use tool_attention::script::Workers;
    /// fn workers() -> Workers {
    ///     Workers::in_test("tests::script_worker") // The name as `cargo test` prints it.
    /// }
    ///
    /// # #[cfg(any())]
    /// #[test]
    /// fn script_worker() {
    ///     workers();
    /// }
    /// ```
    pub fn in_test(name: impl Into<String>) -> Self {
        Self::new(StartPoint::Test(name.into()))
    }

    /// Workers that run another program, whose `main` begins with [`first_in_main`](Self::first_in_main) from
    /// the same release of this crate. This suits a host that is a library inside Python or Node.
    pub fn program(path: impl Into<PathBuf>) -> Self {
        Self::new(StartPoint::Program(path.into()))
    }

    fn new(start: StartPoint) -> Self {
        if env::args_os().next_back().is_some_and(|argument| argument == WORKER_FLAG) {
            serve::serve_and_exit();
        }
        // Windows' own libraries may fail to load without this one.
        let system_root = env::var_os("SystemRoot").filter(|_| cfg!(windows));
        let environment = system_root.map(|root| ("SystemRoot".into(), root)).into_iter().collect();
        Self { start, environment, spare: None }
    }

    /// Gives workers an environment variable that the program needs in order to start, such as `LD_LIBRARY_PATH`.
    #[must_use]
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), value.into()));
        if self.spare.is_some() { self.warm() } else { self }
    }

    /// Keeps one idle worker started ahead, so that a script does not wait for the program to load. Each script
    /// still gets a process of its own. The idle one ends when this value, its clones and their scripts are dropped.
    #[must_use]
    pub fn warm(mut self) -> Self {
        // If it cannot start, the first script tries again and reports why.
        self.spare = Some(Arc::new(Mutex::new(self.spawn().ok())));
        self
    }

    /// The script in the `code` argument of a `run_script` call. Its worker starts at the first
    /// [`advance`](Script::advance).
    pub fn script(&self, call: &ToolCall, limits: Limits) -> Script {
        Script { workers: Some(self.clone()), ..Script::in_process(call, limits) }
    }

    pub(super) fn start(&self, code: String, limits: Limits) -> Result<Sandbox> {
        let (mut sandbox, end) = Sandbox::pair();
        let process = self
            .take_spare()
            .map_or_else(|| self.spawn(), Ok)
            .and_then(|process| process.assign(code, limits, end));
        let process = process.map_err(|cause| {
            let advice = match &self.start {
                StartPoint::Main => "main must begin with Workers::first_in_main".to_owned(),
                StartPoint::Test(name) => {
                    format!("the test `{name}` must exist and begin with Workers::in_test")
                }
                StartPoint::Program(path) => {
                    format!("{} must begin with Workers::first_in_main", path.display())
                }
            };
            let message = format!(
                "a script's worker did not start: {cause}. Note that {advice}, \
                 and that a worker has only the environment that Workers::env gives it"
            );
            Error::new(ErrorKind::Configuration, message)
        })?;
        sandbox.process = Some(process);
        Ok(sandbox)
    }

    /// The idle worker, with a new one started in its place.
    fn take_spare(&self) -> Option<Process> {
        let (spare, next) = (self.spare.as_ref()?, self.spawn().ok());
        let mut taken = std::mem::replace(&mut *lock(spare), next)?;
        taken.is_alive().then_some(taken)
    }

    fn spawn(&self) -> io::Result<Process> {
        let mut command = Command::new(match &self.start {
            StartPoint::Program(path) => path.clone(),
            // This stays the running program even after an upgrade has replaced its file.
            _ if cfg!(target_os = "linux") => "/proc/self/exe".into(),
            _ => env::current_exe()?,
        });
        if let StartPoint::Test(name) = &self.start {
            // The test harness accepts the flag as the value of `--skip`.
            command.args([name, "--exact", "--include-ignored", "--test-threads=1", "--skip"]);
        }
        command.arg(WORKER_FLAG).env_clear().envs(self.environment.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        confine::detach_from_terminal(&mut command);
        Process::spawn(command)
    }
}
