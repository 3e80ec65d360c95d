//! Counts and totals of a conversation's calls, in a size that does not grow with the number of calls.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::CallRule;
use super::amount::Amount;
use super::argument::ArgumentPath;
use crate::gate::pattern;
use crate::registry::ToolId;

/// Kept by tool and argument and not by rule, so that they outlive a change of policy.
pub(crate) type Tallies = BTreeMap<ToolId, Tally>;

/// The amounts of one call that rules keep totals of, by argument as a rule writes it.
pub(crate) type Amounts = BTreeMap<String, Amount>;

/// The calls of one tool that were let through, on any branch. Its serde form is part of a saved loader.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tally {
    pub calls: u64,
    pub failed: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub totals: BTreeMap<String, Total>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Total {
    pub sum: Amount,
    /// How many calls the sum covers. It is not the whole total if a call was made while no rule read this argument.
    pub calls: u64,
}

impl Tally {
    pub fn may_have_succeeded(&self) -> u64 {
        self.calls.saturating_sub(self.failed)
    }

    /// Adds a call, or takes it off again.
    pub fn count(&mut self, amounts: &Amounts, has_failed: bool, adds: bool) {
        let step = if adds { 1 } else { -1 };
        self.calls = self.calls.saturating_add_signed(step);
        self.failed = self.failed.saturating_add_signed(step * i64::from(has_failed));
        for (argument, &amount) in amounts {
            let total = self.totals.entry(argument.clone()).or_default();
            total.sum = if adds { total.sum.plus(amount) } else { total.sum.minus(amount) };
            total.calls = total.calls.saturating_add_signed(step);
        }
    }

    /// Adds what another tally has gained between `before` and `now`. What it has lost stays counted here.
    pub fn add_growth(&mut self, before: &Self, now: &Self) {
        let grow = |own: u64, before: u64, now: u64| own.saturating_add(now.saturating_sub(before));
        let unfailed = grow(self.may_have_succeeded(), before.may_have_succeeded(), now.may_have_succeeded());
        self.calls = grow(self.calls, before.calls, now.calls);
        self.failed = self.calls.saturating_sub(unfailed);
        for (argument, now) in &now.totals {
            let before = before.totals.get(argument).copied().unwrap_or_default();
            let total = self.totals.entry(argument.clone()).or_default();
            total.sum = total.sum.plus(now.sum.minus(before.sum));
            total.calls = grow(total.calls, before.calls, now.calls);
        }
    }
}

/// What rules read of the calls before the one that they judge.
#[derive(Clone, Copy)]
pub(crate) struct EarlierCalls<'a> {
    pub tallies: &'a Tallies,
    /// Lists the calls that were let through and have no outcome, with their arguments.
    pub unfinished: &'a dyn Fn() -> Vec<(ToolId, Value)>,
}

impl<'a> EarlierCalls<'a> {
    /// The tools that match and may have run.
    pub fn called(self, tools: &'a str) -> impl Iterator<Item = (&'a ToolId, &'a Tally)> {
        pattern::entries(tools, self.tallies).filter(|(_, tally)| tally.calls > 0)
    }

    pub fn calls_under(self, rule: &'a CallRule) -> u64 {
        self.under(rule).map(|tally| tally.calls).fold(0, u64::saturating_add)
    }

    /// `None` if the amount of some call is not known.
    pub fn total_under(self, rule: &'a CallRule, argument: &ArgumentPath) -> Option<Amount> {
        self.under(rule).try_fold(Amount::ZERO, |sum, tally| {
            let total = tally.totals.get(argument.as_str())?;
            (total.calls == tally.calls).then(|| sum.plus(total.sum))
        })
    }

    /// The tallies of the rule's tools, each once.
    fn under(self, rule: &'a CallRule) -> impl Iterator<Item = &'a Tally> {
        rule.tools.iter().enumerate().flat_map(move |(number, tools)| {
            let left_out = rule.tools.iter().take(number).chain(&rule.except);
            let is_left_out =
                move |id: &ToolId| left_out.clone().any(|other| pattern::matches(other, id.as_str()));
            self.called(tools).filter(move |(id, _)| !is_left_out(id)).map(|(_, tally)| tally)
        })
    }
}
