use std::time::Duration;

/// What one script may use. Passing a limit ends the script with an error that the model reads.
///
/// ```
/// let mut limits = tool_attention::script::Limits::default();
/// limits.calls = 50;
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Time for running the script's code and checking its calls, in all. Waiting for tools and people does
    /// not count. The default is 2 seconds.
    pub time: Duration,
    /// Bytes of the engine's heap, and again of the arguments or results that wait between the script and
    /// the host. The default is 64 MiB.
    pub memory_bytes: usize,
    /// Bytes of stack, from 64 KiB to 16 MiB. The default is 1 MiB.
    pub stack_bytes: usize,
    /// Tool calls, refused ones included. The default is 1,000.
    pub calls: usize,
    /// Bytes printed and returned. The default is 32 KiB.
    pub output_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            time: Duration::from_secs(2),
            memory_bytes: 64 << 20,
            stack_bytes: 1 << 20,
            calls: 1_000,
            output_bytes: 32 << 10,
        }
    }
}

impl Limits {
    /// QuickJS takes a memory limit of zero, and a stack limit of zero or above 16 MiB, to mean none.
    pub(super) fn enforceable(self) -> Self {
        let stack_bytes = self.stack_bytes.clamp(64 << 10, 16 << 20);
        Self { memory_bytes: self.memory_bytes.max(1), stack_bytes, ..self }
    }
}
