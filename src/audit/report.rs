//! What an audit finds.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::event::{CallEvent, Ruling};
use crate::gate::{Policy, Risk};
use crate::registry::ToolId;
use crate::wire::Refusal;

/// Use and advice, over one window.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The time that the counts cover. `None` if there was no event at all.
    pub window: Option<Window>,
    /// Every tool in the catalogue, by id, summed over all roles.
    pub tools: Vec<ToolReport>,
    /// Every role in the policy, by name.
    pub roles: Vec<RoleReport>,
    /// The policy with the advice followed. It has the same rules, and grants no role more than before.
    pub smaller_policy: Policy,
    /// What weakens the advice, such as a short log, and the catalogue's and the policy's diagnostics.
    pub warnings: Vec<String>,
}

impl Report {
    /// The sums for the tool with this id.
    pub fn tool(&self, id: impl AsRef<str>) -> Option<&ToolReport> {
        self.tools.get(self.tools.binary_search_by(|tool| tool.id.as_str().cmp(id.as_ref())).ok()?)
    }
}

/// The time that a report covers. Times are in seconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Window {
    /// The days that were asked for.
    pub days: u32,
    /// The first second that counts.
    pub start: u64,
    /// The last second that counts.
    pub end: u64,
    /// The whole days of the window that lie between the log's oldest and newest events.
    pub covered_days: u32,
    /// The events inside it.
    pub events: u64,
    /// The events before and after it.
    pub events_outside: u64,
}

/// What one role did, and should keep.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RoleReport {
    /// The role's name.
    pub name: String,
    /// The tools that it is granted or that its events name, by id.
    pub tools: Vec<ToolReport>,
    /// Requests to the model.
    pub requests: u64,
    /// Searches by the model.
    pub searches: u64,
    /// Refusals by cause, with those of calls that name no tool.
    pub refusals: BTreeMap<Refusal, u64>,
    /// What each call rule and call check did, by its name.
    pub rules: BTreeMap<String, RuleCounts>,
    /// The tokens of all that the model read about tools, summed over requests.
    pub tool_tokens: u64,
    /// The part of that which went on the definitions of tools that were never called.
    pub unused_tokens: u64,
    /// What the gate would have done, if there are events from shadow mode.
    pub shadow: Option<Shadow>,
}

/// What became of one tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ToolReport {
    /// The tool.
    pub id: ToolId,
    /// What to do with it.
    pub advice: Advice,
    /// Its risk under the policy.
    pub risk: Risk,
    /// What the events say.
    #[serde(flatten)]
    pub counts: Counts,
}

/// What the events in the window say of one tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// Calls by any path that ran, were held for confirmation, or had invalid arguments. Each counts once,
    /// and not at all if the host withdrew it.
    pub calls: u64,
    /// Of those, the calls with invalid arguments.
    pub malformed: u64,
    /// Of those, the calls that the host did not confirm.
    pub denied: u64,
    /// Of those, the calls that ran and failed.
    pub failed: u64,
    /// Of those, the calls in shadow mode for which the gate would not have had the tool loaded.
    pub missed: u64,
    /// Attempts by an agent whose role or scopes do not reach the tool. They are not calls.
    pub out_of_scope: u64,
    /// Attempts while the tool was unavailable or held back. They are not calls.
    pub blocked: u64,
    /// Calls that were let through, and that the host then refused. They are not calls.
    pub withdrawn: u64,
    /// Calls that the model made from the tool's signature, without its definition.
    pub signature_calls: u64,
    /// Of those, the calls that were refused for their arguments.
    pub signature_refused: u64,
    /// Of those, the calls that ran and failed.
    pub signature_failed: u64,
    /// Long results that were sent in short.
    pub shortened: u64,
    /// The estimated tokens that were held back from those, each counted once.
    pub held_back_tokens: u64,
    /// How often the model read on in them.
    pub reads: u64,
    /// Requests that carried its definition.
    pub sent: u64,
    /// The estimated tokens of its definition, summed over those requests.
    pub tokens: u64,
}

/// What one call rule or call check did. A call counts for each rule behind its ruling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RuleCounts {
    /// Calls that it refused.
    pub refused: u64,
    /// Of those, the calls that were refused because the check itself failed.
    pub errors: u64,
    /// Calls that it held for confirmation.
    pub asked: u64,
    /// Of those, the calls that the host approved.
    pub approved: u64,
    /// Of those, the calls that the host denied.
    pub denied: u64,
    /// Calls that it would have held, but for a remembered approval.
    pub remembered: u64,
    /// Calls that it spared a confirmation.
    pub waived: u64,
}

impl RuleCounts {
    pub(super) fn of(call: &CallEvent) -> Self {
        let mut counts = Self { errors: call.check_error.is_some().into(), ..Self::default() };
        *match call.ruling {
            Ruling::Run if call.remembered => &mut counts.remembered,
            Ruling::Run => &mut counts.waived,
            Ruling::Confirm => &mut counts.asked,
            Ruling::Approved => &mut counts.approved,
            Ruling::Refused(Refusal::Denied) => &mut counts.denied,
            Ruling::Refused(_) => &mut counts.refused,
        } = 1;
        counts
    }
}

/// What the gate would have missed and saved, over the events from shadow mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Shadow {
    /// Requests to the model.
    pub requests: u64,
    /// Calls of tools.
    pub calls: u64,
    /// The calls whose tool would not have been loaded. Each would have taken a search.
    pub missed: u64,
    /// The tool tokens that were sent.
    pub tool_tokens: u64,
    /// The tool tokens that the gate would have sent.
    pub gated_tokens: u64,
}

/// Gives a set of counts a method that adds another to it. Tokens come from a log, so the sums saturate.
macro_rules! summed {
    ($counts:ident: $($field:ident)*) => {
        impl $counts {
            pub(super) fn add(&mut self, other: &Self) {
                *self = Self { $($field: self.$field.saturating_add(other.$field)),* };
            }
        }
    };
}

summed!(Counts: calls malformed denied failed missed out_of_scope blocked withdrawn signature_calls
    signature_refused signature_failed shortened held_back_tokens reads sent tokens);
summed!(RuleCounts: refused errors asked approved denied remembered waived);
summed!(Shadow: requests calls missed tool_tokens gated_tokens);

/// What to do with a tool. [Unknown](Risk::Unknown) risk counts as irreversible.
///
/// Where roles differ, the sum over roles has the advice that comes first here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Advice {
    /// It is used, and is read-only or reversible.
    Allow,
    /// It is used, and is irreversible.
    Confirm,
    /// It is unused, but is pinned, is needed by a tool that stays, or was tried while it was blocked.
    Keep,
    /// The role has no event in the window, so nothing can be said.
    NoData,
    /// It is unused, and is irreversible.
    RemoveFirst,
    /// It is unused.
    Remove,
    /// The policy does not grant it.
    NotGranted,
}

impl Advice {
    /// Whether the smaller policy takes the tool away.
    pub fn is_removal(self) -> bool {
        matches!(self, Self::Remove | Self::RemoveFirst)
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&serde_json::json!(self).as_str().expect("each variant is a name").replace('_', " "))
    }
}
