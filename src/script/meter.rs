//! Counting a script's calls and output against its limits.

use super::Limits;
use super::turn::Fault;
use crate::{json, text};

const OBJECT_BYTES: usize = 640;
const VALUE_BYTES: usize = 64;

/// The engine keeps one meter. The host keeps another for a worker, whose word it does not take.
pub(super) struct ScriptMeter {
    limits: Limits,
    pub calls: usize,
    argument_bytes: usize,
    pub output_bytes: usize,
}

impl ScriptMeter {
    pub fn new(limits: Limits) -> Self {
        Self { limits, calls: 0, argument_bytes: 0, output_bytes: 0 }
    }

    /// Counts a call's name and arguments among those that wait to be checked.
    pub fn hold(&mut self, name: &str, arguments: &str) -> Result<(), Fault> {
        self.argument_bytes =
            self.argument_bytes.saturating_add(name.len()).saturating_add(parsed_bytes(arguments));
        if self.argument_bytes > self.limits.memory_bytes { Err(Fault::Memory) } else { Ok(()) }
    }

    /// Notes that the host has taken the calls that waited.
    pub fn release(&mut self) {
        self.argument_bytes = 0;
    }

    /// Counts a call, and returns its number.
    pub fn call(&mut self) -> Result<usize, Fault> {
        self.calls += 1;
        if self.calls > self.limits.calls { Err(Fault::Calls) } else { Ok(self.calls) }
    }

    /// Counts a line of output, and gives `print` as much of the line as fits.
    pub fn print(&mut self, line: &str, print: impl FnOnce(&str)) -> Result<(), Fault> {
        let room = self.limits.output_bytes.checked_sub(self.output_bytes);
        let kept = text::head(line, room.unwrap_or(0));
        self.output_bytes += kept.len() + 1;
        print(kept);
        if room.is_some_and(|room| line.len() <= room) { Ok(()) } else { Err(Fault::Output) }
    }
}

/// Roughly the memory that JSON takes once parsed, which can be eighty times its length.
fn parsed_bytes(text: &str) -> usize {
    let weights = json::tokens(text).map(|token| match token {
        "{" => OBJECT_BYTES,
        "[" | "," | ":" => VALUE_BYTES,
        _ => token.len(),
    });
    weights.fold(0, usize::saturating_add)
}
