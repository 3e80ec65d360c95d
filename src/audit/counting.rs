//! Counts by day, so that the window can move as newer events arrive.

use std::collections::{BTreeMap, BTreeSet};

use super::bill::DaySums;
use super::{Counts, DEFAULT_ROLE, RuleCounts, Shadow, Window};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{CallEvent, Event, EventKind, Outcome, RequestEvent, Ruling};
use crate::gate::Policy;
use crate::gate::policy::HOST_SERVER;
use crate::registry::{ToolId, ToolRegistry};
use crate::wire::Refusal;
use crate::{limits, text};

const DAY: u64 = 86_400;
/// The year 5138 in seconds, and 1973 in milliseconds.
const LATEST_TIME: u64 = 100_000_000_000;
const STRAY_NAMES: usize = 5;
/// The rules that one role keeps apart. A host names its own refusals, and could give each a new name.
const RULES: usize = 10_000;
const OTHER_RULES: &str = "(other rules)";

/// What happened on each day of the window.
pub(super) struct Calendar {
    /// In order. Elsewhere a role is its position here.
    pub roles: Vec<String>,
    has_roles: bool,
    window_days: u32,
    end: Option<u64>,
    events: u64,
    span: Option<Span>,
    role_spans: BTreeMap<usize, Span>,
    days: BTreeMap<u64, Period>,
}

/// The times of the oldest and the newest event.
#[derive(Clone, Copy)]
struct Span(u64, u64);

#[derive(Default)]
pub(super) struct Period {
    /// `None` holds the events of roles that the policy lacks.
    pub roles: BTreeMap<Option<usize>, Activity>,
    pub unknown_roles: Strays,
    pub unknown_tools: Strays,
    usage: DaySums,
}

/// What one role did.
#[derive(Default)]
pub(super) struct Activity {
    pub events: u64,
    pub requests: u64,
    pub searches: u64,
    pub tool_tokens: u64,
    pub refusals: BTreeMap<Refusal, u64>,
    pub rules: BTreeMap<String, RuleCounts>,
    pub shadow: Shadow,
    /// By position in the registry.
    pub tools: BTreeMap<usize, Counts>,
}

/// How often names that nothing defines came up, and the first few in order.
#[derive(Default)]
pub(super) struct Strays {
    pub count: u64,
    pub names: BTreeSet<String>,
}

impl Calendar {
    pub fn new(policy: &Policy, window_days: u32, end: Option<u64>) -> Self {
        let roles = policy.roles.as_ref().map(|roles| roles.keys().cloned().collect());
        Self {
            has_roles: roles.is_some(),
            roles: roles.unwrap_or_else(|| vec![DEFAULT_ROLE.into()]),
            window_days,
            end,
            events: 0,
            span: None,
            role_spans: BTreeMap::new(),
            days: BTreeMap::new(),
        }
    }

    pub fn observe(&mut self, registry: &ToolRegistry, event: &Event) -> Result<()> {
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
            self.days.entry(time / DAY).or_default().observe(registry, role, event);
        }
        Ok(())
    }

    pub fn total(&self) -> Period {
        let mut total = Period::default();
        for day in self.days.values() {
            day.roles.iter().for_each(|(role, activity)| total.roles.entry(*role).or_default().add(activity));
            total.unknown_roles.add(day.unknown_roles.count, day.unknown_roles.names.iter().cloned());
            total.unknown_tools.add(day.unknown_tools.count, day.unknown_tools.names.iter().cloned());
        }
        // A withdrawal may come before its call in the log, or on the next day.
        for counts in total.roles.values_mut().flat_map(|activity| activity.tools.values_mut()) {
            counts.calls = counts.calls.saturating_sub(counts.withdrawn);
        }
        total
    }

    pub fn usage_by_day(&self) -> Vec<(u64, &DaySums)> {
        self.days.iter().map(|(day, period)| (*day, &period.usage)).collect()
    }

    pub fn window(&self) -> Option<Window> {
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

    /// The whole days of the window between the role's oldest and newest events.
    pub fn covered_days(&self, role: usize, window: &Window) -> u32 {
        self.role_spans.get(&role).map_or(0, |span| span.days_within(window.start, window.end))
    }

    /// The days of the window that have any event.
    pub fn active_days(&self) -> usize {
        self.days.len()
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
            Some(name) if self.has_roles => self.roles.binary_search(name).ok(),
            // A log from before the policy had roles can be about only this one.
            _ => (self.roles.len() == 1).then_some(0),
        }
    }
}

impl Span {
    fn include(&mut self, time: u64) -> Self {
        *self = Self(self.0.min(time), self.1.max(time));
        *self
    }

    fn days_within(self, start: u64, end: u64) -> u32 {
        u32::try_from(self.1.min(end).saturating_sub(self.0.max(start)) / DAY).unwrap_or(u32::MAX)
    }
}

impl Period {
    fn observe(&mut self, registry: &ToolRegistry, role: Option<usize>, event: &Event) {
        if role.is_none() {
            self.unknown_roles.note(event.role.as_deref().unwrap_or("(none)"));
        }
        let activity = self.roles.entry(role).or_default();
        activity.events += 1;
        let none = Counts::default();
        match &event.kind {
            EventKind::Request(request) => activity.request(registry, request, event.shadow),
            EventKind::Search(_) => activity.searches += 1,
            EventKind::Call(call) => {
                activity.call(registry, call, event.shadow);
                // No catalogue has the host's own tools.
                let is_unknown = |id: &&ToolId| registry.get(id).is_none() && id.server() != HOST_SERVER;
                if let Some(id) = call.tool.as_ref().filter(is_unknown) {
                    self.unknown_tools.note(id.as_str());
                }
            }
            EventKind::Outcome(ended) => {
                let failed = u64::from(ended.outcome == Outcome::Failed);
                let signature_failed = if ended.from_signature { failed } else { 0 };
                activity.count(registry, &ended.tool, Counts { failed, signature_failed, ..none });
            }
            EventKind::Shortened(result) => {
                let held_back_tokens = result.held_back_tokens as u64;
                activity.count(registry, &result.tool, Counts { shortened: 1, held_back_tokens, ..none });
            }
            EventKind::Read(read) => activity.count(registry, &read.tool, Counts { reads: 1, ..none }),
            EventKind::Usage(usage) => self.usage.observe(&event.labels, usage),
        }
    }
}

impl Activity {
    fn request(&mut self, registry: &ToolRegistry, request: &RequestEvent, shadow: bool) {
        let (tool_tokens, gated_tokens) = (request.tool_tokens as u64, request.gated_tokens as u64);
        self.requests += 1;
        self.tool_tokens = self.tool_tokens.saturating_add(tool_tokens);
        if shadow {
            self.shadow.add(&Shadow { requests: 1, tool_tokens, gated_tokens, ..Shadow::default() });
        }
        for (id, &tokens) in &request.sent {
            self.count(registry, id, Counts { sent: 1, tokens: tokens as u64, ..Counts::default() });
        }
    }

    fn call(&mut self, registry: &ToolRegistry, call: &CallEvent, shadow: bool) {
        let mut counts = Counts { withdrawn: call.withdrawn.into(), ..Counts::default() };
        match call.ruling {
            Ruling::Run | Ruling::Confirm => counts.calls = 1,
            Ruling::Refused(Refusal::InvalidArguments) => (counts.calls, counts.malformed) = (1, 1),
            Ruling::Refused(Refusal::Denied) => counts.denied = 1,
            Ruling::Refused(Refusal::OutOfScope) => counts.out_of_scope = 1,
            Ruling::Refused(Refusal::Unavailable | Refusal::HeldBack) => counts.blocked = 1,
            // An approval is the second event of its call, and a retry has an event of its own.
            Ruling::Approved | Ruling::Refused(_) => {}
        }
        if call.from_signature {
            (counts.signature_calls, counts.signature_refused) = (counts.calls, counts.malformed);
        }
        if let Ruling::Refused(refusal) = call.ruling {
            *self.refusals.entry(refusal).or_default() += 1;
        }
        call.rules.iter().for_each(|rule| self.count_rule(rule, &RuleCounts::of(call)));
        let Some(id) = &call.tool else { return };
        if shadow {
            counts.missed = if call.ready { 0 } else { counts.calls };
            self.shadow.add(&Shadow { calls: counts.calls, missed: counts.missed, ..Shadow::default() });
        }
        self.count(registry, id, counts);
    }

    fn count_rule(&mut self, name: &str, counts: &RuleCounts) {
        let name = text::excerpt(name, limits::NAME_BYTES);
        let has_room = self.rules.len() < RULES || self.rules.contains_key(&*name);
        let name = if has_room { name.into_owned() } else { OTHER_RULES.into() };
        self.rules.entry(name).or_default().add(counts);
    }

    fn count(&mut self, registry: &ToolRegistry, id: &ToolId, counts: Counts) {
        if let Some(tool) = registry.position(id.as_str()) {
            self.tools.entry(tool).or_default().add(&counts);
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.events += other.events;
        self.requests += other.requests;
        self.searches += other.searches;
        self.tool_tokens = self.tool_tokens.saturating_add(other.tool_tokens);
        self.shadow.add(&other.shadow);
        other.refusals.iter().for_each(|(cause, count)| *self.refusals.entry(*cause).or_default() += count);
        other.rules.iter().for_each(|(rule, counts)| self.count_rule(rule, counts));
        other.tools.iter().for_each(|(tool, counts)| self.tools.entry(*tool).or_default().add(counts));
    }
}

impl Strays {
    fn note(&mut self, name: &str) {
        self.add(1, [text::excerpt(name, 100).into_owned()]);
    }

    fn add(&mut self, count: u64, names: impl IntoIterator<Item = String>) {
        self.count += count;
        self.names.extend(names);
        while self.names.len() > STRAY_NAMES {
            self.names.pop_last();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::gate::Role;

    #[test]
    fn what_is_kept_does_not_grow_with_the_log() {
        let registry = ToolRegistry::default();
        let mut calendar = Calendar::new(&Policy::new().role("a", Role::new()), 7, None);
        let mut random = fastrand::Rng::with_seed(1);
        for number in 0..5_000 {
            let event = json!({
                "version": 1, "time": random.u64(..=number) * DAY / 10, "role": format!("r{number}"), "type": "call",
                "call_id": "c", "tool": format!("s/t{number}"), "via": "direct", "ruling": "run",
                "ready": true, "repeats": 0, "repairs": 0,
            });
            calendar.observe(&registry, &serde_json::from_value(event).unwrap()).unwrap();
            assert!(calendar.days.len() <= 8 && calendar.role_spans.is_empty());
            for day in calendar.days.values() {
                assert!(day.roles.len() == 1 && day.roles[&None].tools.is_empty());
                assert!(day.unknown_roles.names.len().max(day.unknown_tools.names.len()) <= STRAY_NAMES);
            }
        }
    }
}
