//! What the events of one period add up to, by role and by tool.

use std::collections::{BTreeMap, BTreeSet};

use super::bill::DaySums;
use super::{Counts, RuleCounts, Shadow};
use crate::event::{CallEvent, Event, EventKind, Outcome, RequestEvent, Ruling};
use crate::gate::policy::HOST_SERVER;
use crate::registry::{ToolId, ToolRegistry};
use crate::wire::Refusal;
use crate::{limits, text};

pub(super) const STRAY_NAMES: usize = 5;
/// The rules that one role keeps apart. A host names its own refusals, and could give each a new name.
const RULES: usize = 10_000;
const OTHER_RULES: &str = "(other rules)";

/// What happened on one day, or on all days of the window.
#[derive(Default)]
pub(super) struct Period {
    /// By position among the audit's roles. `None` holds the events of roles that the policy lacks.
    pub roles: BTreeMap<Option<usize>, Activity>,
    pub unknown_roles: Strays,
    pub unknown_tools: Strays,
    pub usage: DaySums,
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

impl Period {
    /// All of `days` together, without their usage.
    pub fn total<'a>(days: impl Iterator<Item = &'a Self>) -> Self {
        let mut total = Self::default();
        for day in days {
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

    pub fn observe(&mut self, registry: &ToolRegistry, role: Option<usize>, event: &Event) {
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
