//! Says which tools to remove, which to merge, and what the requests cost.
//!
//! An agent that is *able* to do more than its job needs is a security risk. [`Audit`] reads the
//! [events](crate::event) of real use and gives advice and a smaller policy, which [`try_removal`] tests on a suite.
//!
//! An agent that is *offered* too many tools alike picks the wrong one. [`lint`] finds those from the
//! catalogue alone, and [`try_addition`] shows what one more tool would do.
//!
//! [`Audit::bill`] prices the tokens that the providers reported, and compares their cache hits with the expected ones.

mod advice;
mod bill;
mod counting;
mod experiment;
mod lint;
mod log;
mod reach;
mod report;

use std::fmt;
use std::io::BufRead;

pub use bill::{Bill, Cost, LabelBill, ModelPrices, PriceList, Spend};
use counting::Calendar;
pub use experiment::{Addition, BrokenTask, Displaced, Removal, try_addition, try_removal};
pub use lint::{Finding, Lint, Overlap, lint};
pub use report::{Advice, Counts, Report, RoleReport, RuleCounts, Shadow, ToolReport, Window};

use crate::error::Result;
use crate::event::Event;
use crate::gate::Policy;
use crate::gate::policy::CompiledPolicy;
use crate::registry::ToolRegistry;
pub use crate::suite::{ExpectedCall, Suite, Task, Turn};

/// The role that all tools belong to under a policy without roles.
pub const DEFAULT_ROLE: &str = "default";

/// Counts events, in any order, in memory that grows with the catalogue, the labels and the window's days but not with the log.
///
/// ```
/// use serde_json::json;
/// use tool_attention::ToolRegistry;
/// use tool_attention::audit::{Advice, Audit};
/// use tool_attention::gate::Policy;
///
/// let tools = json!([{"name": "read"}, {"name": "wipe"}]);
/// let registry = ToolRegistry::builder().server("disk", &tools)?.build()?;
/// let log = json!({
///     "version": 1, "time": 1_800_000_000, "type": "call", "call_id": "c1", "tool": "disk/read",
///     "via": "proxy", "ruling": "run", "ready": true, "repeats": 0, "repairs": 0,
/// });
///
/// let mut audit = Audit::new(&registry, &Policy::new());
/// audit.read("events.jsonl", log.to_string().as_bytes())?;
/// let report = audit.report();
///
/// assert_eq!(report.tool("disk/read").unwrap().counts.calls, 1);
/// assert_eq!(report.tool("disk/wipe").unwrap().advice, Advice::RemoveFirst);
/// assert_eq!(json!(report.smaller_policy)["roles"]["default"]["allow"], json!(["disk/read"]));
/// # Ok::<(), tool_attention::Error>(())
/// ```
pub struct Audit {
    policy: CompiledPolicy,
    calendar: Calendar,
    warnings: Vec<String>,
}

impl Audit {
    /// An audit of the 30 days that end with the newest event.
    pub fn new(registry: &ToolRegistry, policy: &Policy) -> Self {
        Self::with_window(registry, policy, 30, None)
    }

    /// An audit of the `days` that end at `end`, in seconds since 1970.
    ///
    /// Without an `end` the window ends with the newest event, and reaches back to a midnight UTC.
    pub fn with_window(registry: &ToolRegistry, policy: &Policy, days: u32, end: Option<u64>) -> Self {
        let calendar = Calendar::new(policy, days, end);
        Self { policy: CompiledPolicy::new(policy.clone(), registry), calendar, warnings: Vec::new() }
    }

    /// Counts one event.
    ///
    /// # Errors
    /// If its time cannot be in seconds, since one such event would move the window past all others.
    pub fn observe(&mut self, event: &Event) -> Result<()> {
        self.calendar.observe(&self.policy.registry, event)
    }

    /// Counts the events in a log of JSON Lines, which messages call `name`. Call it once for each file.
    /// A last line that was cut short, and an event of a kind from a later release, are skipped with a [warning](Report::warnings).
    ///
    /// # Errors
    /// If reading fails, or any other line is no event or is [too long](crate::limits::EVENT_BYTES).
    /// The message gives the line, and the events before it stay counted.
    pub fn read(&mut self, name: &str, log: impl BufRead) -> Result<()> {
        let skipped = log::read(name, log, |event| self.observe(event))?;
        self.warnings.extend(skipped);
        Ok(())
    }

    /// The report on the events so far.
    pub fn report(&self) -> Report {
        advice::report(&self.policy, &self.calendar, &self.warnings)
    }

    /// The tokens and the cost of the responses so far, by day and by label.
    pub fn bill(&self, prices: &PriceList) -> Bill {
        bill::bill(&self.calendar.usage_by_day(), prices)
    }
}

impl fmt::Debug for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Audit").field("registry", &self.policy.registry).finish_non_exhaustive()
    }
}
