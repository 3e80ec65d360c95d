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

use std::collections::BTreeMap;
use std::io::BufRead;

pub use bill::{Bill, Cost, LabelBill, ModelPrices, PriceList, Spend};
use counting::Period;
pub use experiment::{Addition, BrokenTask, Displaced, Removal, try_addition, try_removal};
pub use lint::{Finding, Lint, Overlap, lint};
pub use report::{Advice, Counts, Report, RoleReport, RuleCounts, Shadow, ToolReport, Window};

use crate::error::{Error, ErrorKind, Result};
use crate::event::Event;
use crate::gate::Policy;
use crate::gate::policy::CompiledPolicy;
use crate::registry::ToolRegistry;
pub use crate::suite::{ExpectedCall, Suite, Task, Turn};

/// The role that all tools belong to under a policy without roles.
pub const DEFAULT_ROLE: &str = "default";

const DAY: u64 = 86_400;
/// The year 5138 in seconds, and 1973 in milliseconds.
const LATEST_TIME: u64 = 100_000_000_000;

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
    /// In order. Elsewhere a role is its position here.
    roles: Vec<String>,
    window_days: u32,
    end: Option<u64>,
    /// All that were observed, inside the window or not.
    events: u64,
    span: Option<Span>,
    role_spans: BTreeMap<usize, Span>,
    /// Counts are kept by day, so that the window can move as newer events arrive.
    days: BTreeMap<u64, Period>,
    /// What reading the logs skipped.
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
        let roles = policy.roles.as_ref().map(|roles| roles.keys().cloned().collect());
        Self {
            policy: CompiledPolicy::new(policy.clone(), registry),
            roles: roles.unwrap_or_else(|| vec![DEFAULT_ROLE.into()]),
            window_days: days,
            end,
            events: 0,
            span: None,
            role_spans: BTreeMap::new(),
            days: BTreeMap::new(),
            warnings: Vec::new(),
        }
    }

    /// Counts one event.
    ///
    /// # Errors
    /// If its time cannot be in seconds, since one such event would move the window past all others.
    pub fn observe(&mut self, event: &Event) -> Result<()> {
        let time = event.time;
        if time > LATEST_TIME {
            let message = format!("the time {time} is too large; give `take_events` seconds since 1970");
            return Err(Error::new(ErrorKind::Format, message));
        }
        let role = self.role_of(event);
        self.events += 1;
        let span = self.span.get_or_insert(Span(time, time)).include(time);
        if let Some(role) = role {
            self.role_spans.entry(role).or_insert(Span(time, time)).include(time);
        }
        let (start, end) = self.bounds(span);
        while let Some(expired) = self.days.first_entry().filter(|day| *day.key() < start / DAY) {
            expired.remove();
        }
        if (start..=end).contains(&time) {
            self.days.entry(time / DAY).or_default().observe(&self.policy.registry, role, event);
        }
        Ok(())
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
        advice::report(self)
    }

    /// The tokens and the cost of the responses so far, by day and by label.
    pub fn bill(&self, prices: &PriceList) -> Bill {
        let days: Vec<_> = self.days.iter().map(|(day, period)| (*day, &period.usage)).collect();
        bill::bill(&days, prices)
    }

    fn window(&self) -> Option<Window> {
        let span = self.span?;
        let (start, end) = self.bounds(span);
        let events = self.days.values().flat_map(|day| day.roles.values()).map(|role| role.events).sum();
        Some(Window {
            days: self.window_days,
            start,
            end,
            covered_days: span.days_within(start, end).min(self.window_days),
            events,
            events_outside: self.events - events,
        })
    }

    fn bounds(&self, Span(_, newest): Span) -> (u64, u64) {
        let length = u64::from(self.window_days) * DAY;
        match self.end {
            Some(end) => (end.saturating_sub(length), end),
            // A day's counts cannot be split once a newer event moves the start into it.
            None => (newest.saturating_sub(length) / DAY * DAY, newest),
        }
    }

    fn role_of(&self, event: &Event) -> Option<usize> {
        match &event.role {
            Some(name) if self.policy.source.roles.is_some() => self.roles.binary_search(name).ok(),
            // A log from before the policy had roles can be about only this one.
            _ => (self.roles.len() == 1).then_some(0),
        }
    }
}

debug_fields!(Audit, |audit| registry: audit.policy.registry);

/// The times of the oldest and the newest event.
#[derive(Clone, Copy)]
struct Span(u64, u64);

impl Span {
    fn include(&mut self, time: u64) -> Self {
        *self = Self(self.0.min(time), self.1.max(time));
        *self
    }

    fn days_within(self, start: u64, end: u64) -> u32 {
        u32::try_from(self.1.min(end).saturating_sub(self.0.max(start)) / DAY).unwrap_or(u32::MAX)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::counting::STRAY_NAMES;
    use super::*;
    use crate::gate::Role;

    #[test]
    fn what_is_kept_does_not_grow_with_the_log() {
        let policy = Policy::new().role("a", Role::new());
        let mut audit = Audit::with_window(&ToolRegistry::default(), &policy, 7, None);
        let mut random = fastrand::Rng::with_seed(1);
        for number in 0..5_000 {
            let event = json!({
                "version": 1, "time": random.u64(..=number) * DAY / 10, "role": format!("r{number}"), "type": "call",
                "call_id": "c", "tool": format!("s/t{number}"), "via": "direct", "ruling": "run",
                "ready": true, "repeats": 0, "repairs": 0,
            });
            audit.observe(&serde_json::from_value(event).unwrap()).unwrap();
            assert!(audit.days.len() <= 8 && audit.role_spans.is_empty());
            for day in audit.days.values() {
                assert!(day.roles.len() == 1 && day.roles[&None].tools.is_empty());
                assert!(day.unknown_roles.names.len().max(day.unknown_tools.names.len()) <= STRAY_NAMES);
            }
        }
    }
}
