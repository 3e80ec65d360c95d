//! A local server's process, and all that it starts.

use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, DuplexStream};
use tokio::process::{Child, ChildStderr, ChildStdin, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::config::Launch;
use crate::mend::mended;

/// For each step of stopping. Together they stay under the two seconds that the SDKs' clients give a server to exit.
const GRACE: Duration = Duration::from_millis(600);
const LOG_LINE_BYTES: u64 = 64 << 10;

/// What a program needs to find its files, its display and the network. A server gets other variables only by naming them.
const INHERITED: &str = "HOME LANG LANGUAGE LOGNAME PATH SHELL TERM TMPDIR TZ USER __CF_USER_TEXT_ENCODING \
    DISPLAY WAYLAND_DISPLAY XAUTHORITY CLAUDE_PROJECT_DIR \
    ALL_PROXY HTTP_PROXY HTTPS_PROXY NO_PROXY NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE SSL_CERT_DIR SSL_CERT_FILE \
    APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROCESSOR_ARCHITECTURE PROGRAMDATA PROGRAMFILES \
    SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE WINDIR";

fn is_inherited(variable: &str) -> bool {
    variable.starts_with("LC_")
        || variable.starts_with("XDG_")
        || INHERITED.split(' ').any(|name| name.eq_ignore_ascii_case(variable))
}

/// Dropping it kills the server.
pub(crate) struct Process {
    child: Child,
    #[cfg(unix)]
    group: group::ProcessGroup,
    logger: JoinHandle<()>,
}

impl Process {
    pub fn spawn(
        launch: &Launch,
        log: impl Fn(&str) + Send + 'static,
    ) -> Result<(Self, (DuplexStream, ChildStdin))> {
        // Windows finds `npx.cmd` only by its full name.
        let resolved = cfg!(windows).then(|| which::which(&launch.command).ok()).flatten();
        let mut command = Command::new(resolved.unwrap_or_else(|| launch.command.clone().into()));
        command.args(&launch.args).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let inherited = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_inherited));
        command.env_clear().envs(inherited).envs(&launch.env);
        if let Some(folder) = &launch.cwd {
            ensure!(Path::new(folder).is_dir(), "its `cwd`, {folder}, is not a folder");
            command.current_dir(folder);
        }
        #[cfg(unix)]
        let group = group::ProcessGroup::start(&mut command).context("cannot run /bin/sh")?;
        let mut child = command.spawn().with_context(|| format!("cannot run `{}`", launch.command))?;
        let pipes = child.stdout.take().map(mended).zip(child.stdin.take()).expect("both are piped");
        let logger = tokio::spawn(log_lines(child.stderr.take().expect("it is piped"), log));
        let process = Self {
            child,
            #[cfg(unix)]
            group,
            logger,
        };
        Ok((process, pipes))
    }

    pub async fn exited(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Follows the closing of the server's input with SIGTERM and SIGKILL. Returns the status if that took neither.
    pub async fn stop(mut self) -> Option<ExitStatus> {
        let status = timeout(GRACE, self.child.wait()).await.ok().and_then(Result::ok);
        #[cfg(unix)]
        self.group.terminate();
        // The log ends once every process that writes to it has, and its last lines often name the cause of a crash.
        let _ = timeout(GRACE, &mut self.logger).await;
        status
    }
}

async fn log_lines(stderr: ChildStderr, log: impl Fn(&str)) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    let mut was_cut = false;
    while let Ok(length @ 1..) = (&mut stderr).take(LOG_LINE_BYTES).read_until(b'\n', &mut line).await {
        // A cut could fall inside a secret, whose halves would not be recognised.
        let is_cut = length as u64 == LOG_LINE_BYTES && !line.ends_with(b"\n");
        match (was_cut, is_cut) {
            (false, false) => log(String::from_utf8_lossy(&line).trim_end()),
            (false, true) => log("(a very long line was left out)"),
            (true, _) => {}
        }
        was_cut = is_cut;
        line.clear();
    }
}

#[cfg(unix)]
mod group {
    use std::io;
    use std::os::unix::process::CommandExt;
    use std::process::{Child, Command, Stdio};

    use rustix::process::{Pid, Signal, kill_process_group};

    /// Its input closes when this program ends, even by SIGKILL, and it then ends its own process group.
    const WATCHDOG: &str = "trap '' TERM; read -r line; kill -s TERM 0; sleep 1; kill -s KILL 0";

    /// Holds a server and its descendants, since launchers such as `npx` run the real server as their child.
    pub struct ProcessGroup {
        watchdog: Child,
    }

    impl ProcessGroup {
        /// Starts a group, which `member` will join.
        pub fn start(member: &mut tokio::process::Command) -> io::Result<Self> {
            let mut watchdog = Command::new("/bin/sh");
            watchdog.args(["-c", WATCHDOG]).process_group(0);
            let watchdog =
                watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
            member.process_group(Pid::from_child(&watchdog).as_raw_nonzero().get());
            Ok(Self { watchdog })
        }

        pub fn terminate(&self) {
            self.signal(Signal::TERM);
        }

        /// The group's id cannot have passed to another process, since the watchdog is reaped only on drop.
        fn signal(&self, signal: Signal) {
            let _ = kill_process_group(Pid::from_child(&self.watchdog), signal);
        }
    }

    impl Drop for ProcessGroup {
        fn drop(&mut self) {
            self.signal(Signal::KILL);
            let _ = self.watchdog.wait();
        }
    }
}
