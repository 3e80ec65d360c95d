//! Counts and totals of a conversation's calls, in a size that does not grow with the number of calls.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::amount::Amount;
use super::argument::ArgumentPath;
use super::{CallRule, Subject};
use crate::gate::pattern;
use crate::registry::ToolId;

/// The calls that may have run, by tool. It is kept by tool and argument and not by rule, so it outlives a change of policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Tally(BTreeMap<ToolId, ToolTally>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolTally {
    calls: u64,
    /// By argument, as a rule writes it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    totals: BTreeMap<String, Total>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Total {
    sum: Amount,
    /// How many calls the sum covers. It is not the whole total if a call was made while no rule read this argument.
    calls: u64,
}

/// The amounts of one call that rules keep totals of, by argument.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Charge(BTreeMap<String, Amount>);

impl Charge {
    pub(super) fn new<'a>(call: &Subject<'_>, totals: impl Iterator<Item = &'a ArgumentPath>) -> Self {
        let amounts =
            totals.filter_map(|path| Some((path.as_str().to_owned(), path.sum(call.arguments).ok()?.0)));
        Self(amounts.collect())
    }
}

impl Tally {
    pub fn add(&mut self, tool: &ToolId, charge: &Charge) {
        let tally = self.0.entry(tool.clone()).or_default();
        tally.calls = tally.calls.saturating_add(1);
        charge.0.iter().for_each(|(argument, &sum)| tally.add_total(argument, Total { sum, calls: 1 }));
    }

    pub(super) fn counts(&self) -> impl Iterator<Item = (&ToolId, u64)> {
        self.0.iter().map(|(tool, tally)| (tool, tally.calls))
    }

    pub(super) fn called<'a>(&'a self, tools: &'a str) -> impl Iterator<Item = &'a ToolId> {
        pattern::entries(tools, &self.0).map(|(tool, _)| tool)
    }

    pub(super) fn calls_under(&self, rule: &CallRule) -> u64 {
        self.under(rule).map(|tally| tally.calls).fold(0, u64::saturating_add)
    }

    /// `None` if the amount of some call is not known.
    pub(super) fn total_under(&self, rule: &CallRule, argument: &ArgumentPath) -> Option<Amount> {
        self.under(rule).try_fold(Amount::ZERO, |sum, tally| {
            sum.checked_add(
                tally.totals.get(argument.as_str()).filter(|total| total.calls == tally.calls)?.sum,
            )
        })
    }

    /// The tallies of the rule's tools, each once.
    fn under<'a>(&'a self, rule: &'a CallRule) -> impl Iterator<Item = &'a ToolTally> {
        rule.tools.iter().enumerate().flat_map(move |(number, tools)| {
            let left_out = rule.tools.iter().take(number).chain(&rule.except);
            let is_left_out =
                move |id: &ToolId| left_out.clone().any(|other| pattern::matches(other, id.as_str()));
            pattern::entries(tools, &self.0).filter(move |(id, _)| !is_left_out(id)).map(|(_, tally)| tally)
        })
    }
}

impl ToolTally {
    /// A sum that overflows leaves the added calls uncovered, so the total is then not known.
    fn add_total(&mut self, argument: &str, added: Total) {
        let total = self.totals.entry(argument.to_owned()).or_default();
        if let Some(sum) = total.sum.checked_add(added.sum) {
            *total = Total { sum, calls: total.calls.saturating_add(added.calls) };
        }
    }
}
