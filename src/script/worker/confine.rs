//! What each operating system does to hold a worker in. The engine's own limits and the host's clock come
//! first, and these stand behind them.

#[cfg(not(unix))]
pub(super) use other::*;
#[cfg(unix)]
pub(super) use unix::*;

#[cfg(unix)]
mod unix {
    use std::os::unix::process::{CommandExt, parent_id};
    use std::process::{self, Command};
    use std::time::Duration;
    use std::{fs, io, thread};

    use rlimit::Resource;

    use crate::script::Limits;

    const PARENT_CHECK_INTERVAL: Duration = Duration::from_millis(200);
    const SPARE_CPU_SECONDS: u64 = 5;
    /// Beside the heap there are waiting arguments and results, each also as a message, and the allocator's waste.
    const COPIES_OF_MEMORY_LIMIT: u64 = 6;
    /// For reading the largest script that is allowed.
    const SPARE_MEMORY_BYTES: u64 = 128 << 20;

    /// Keeps Ctrl-C from reaching the worker, so that the host decides what it means.
    pub fn detach_from_terminal(command: &mut Command) {
        command.process_group(0).arg0("tool-script");
    }

    /// A host that has forked leaves the worker's pipe open in the fork, so a closed pipe is not the only sign.
    pub fn exit_with_parent() -> io::Result<()> {
        let parent = parent_id();
        let watch = move || {
            while parent_id() == parent {
                thread::sleep(PARENT_CHECK_INTERVAL);
            }
            process::exit(1)
        };
        thread::Builder::new().spawn(watch).map(drop)
    }

    /// Limits this process for good. It can start no more threads afterwards.
    pub fn limit_resources(limits: Limits) {
        if let Some(in_use) = data_bytes() {
            let allowed = (limits.memory_bytes as u64).saturating_mul(COPIES_OF_MEMORY_LIMIT);
            lower(Resource::DATA, allowed.saturating_add(SPARE_MEMORY_BYTES + in_use));
        }
        // This ends a runaway script while its host is suspended. Two threads may work at once.
        lower(Resource::CPU, limits.time.as_secs().saturating_mul(2).saturating_add(SPARE_CPU_SECONDS));
        for resource in [Resource::CORE, Resource::FSIZE, Resource::NOFILE, Resource::NPROC] {
            lower(resource, 0);
        }
    }

    /// A system that lacks a limit still runs scripts, under the others.
    fn lower(resource: Resource, limit: u64) {
        let _ = resource.get_soft().and_then(|current| resource.set(limit.min(current), limit.min(current)));
    }

    /// The writable memory that the program and its allocator have mapped so far. Only Linux says, and only
    /// Linux applies the limit on data to every allocation.
    fn data_bytes() -> Option<u64> {
        let status = fs::read_to_string("/proc/self/status").ok()?;
        let size = status.lines().find_map(|line| line.strip_prefix("VmData:"))?;
        Some(size.split_whitespace().next()?.parse::<u64>().ok()? << 10)
    }
}

#[cfg(not(unix))]
mod other {
    use std::io;
    use std::process::Command;

    use crate::script::Limits;

    /// Keeps a console window from opening, and Ctrl-C from reaching the worker.
    pub fn detach_from_terminal(_command: &mut Command) {
        #[cfg(windows)]
        {
            const DETACHED_PROCESS: u32 = 0x8;
            std::os::windows::process::CommandExt::creation_flags(_command, DETACHED_PROCESS);
        }
    }

    /// Without `fork`, the pipe closes when the host ends.
    pub fn exit_with_parent() -> io::Result<()> {
        Ok(())
    }

    pub fn limit_resources(_limits: Limits) {}
}
