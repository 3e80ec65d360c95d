//! The tools that were chosen for one request, and the reason for each.

mod choose;
mod cost;
mod decision;
mod settings;

use std::fmt;

pub(crate) use self::choose::Holdings;
pub use self::cost::CostModel;
pub use self::decision::{Decision, Explanation, Reason};
pub use self::settings::Settings;
use crate::error::Error;
use crate::predict::Prediction;
use crate::registry::{Tool, ToolRegistry};
use crate::{score, text};

/// The tools to offer, and a reason for every tool in the registry.
#[derive(Clone)]
pub struct Selection {
    registry: ToolRegistry,
    /// One for each tool.
    pub(crate) reasons: Vec<Reason>,
    prediction: Prediction,
    /// Newly offered tools: pins, then the best first, each before its companions.
    pub(crate) chosen: Vec<usize>,
    /// Tools whose signatures are newly offered, the best first.
    pub(crate) signatures: Vec<usize>,
    /// The tokens of a tool's definition, in the form in which it is offered.
    tokens_of: fn(&Tool) -> usize,
}

impl Selection {
    /// A selection that offers nothing yet. `reasons` says why each tool would be withheld.
    fn new(registry: ToolRegistry, reasons: Vec<Reason>, prediction: Prediction, as_text: bool) -> Self {
        let tokens_of =
            if as_text { |tool: &Tool| text::tokens(tool.compact_definition()) } else { Tool::tokens };
        Self { registry, reasons, prediction, chosen: Vec::new(), signatures: Vec::new(), tokens_of }
    }

    /// The tools to offer: pins, then the best first, each before its companions.
    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.chosen.iter().map(|&tool| &self.registry.tools()[tool])
    }

    /// The decision on the tool with this id.
    pub fn decision(&self, id: impl AsRef<str>) -> Option<Decision> {
        self.registry.position(id.as_ref()).map(|tool| self.decision_at(tool))
    }

    /// The decision on every tool, hidden ones included, ordered by id.
    pub fn decisions(&self) -> impl Iterator<Item = Decision> {
        (0..self.reasons.len()).map(|tool| self.decision_at(tool))
    }

    /// The scorer's failure, if TF-IDF had to stand in for it.
    pub fn fallback(&self) -> Option<&Error> {
        self.prediction.fallback.as_ref()
    }

    pub(crate) fn decision_at(&self, position: usize) -> Decision {
        let tool = &self.registry.tools()[position];
        Decision {
            tool: tool.id().clone(),
            reason: self.reasons[position],
            score: self.prediction.scores[position],
            probability: self.prediction.probabilities.as_ref().map(|chances| chances[position]),
            tokens: tool.tokens(),
        }
    }

    /// The `k` withheld tools that fit best.
    pub(crate) fn runners_up(&self, k: usize) -> Vec<Decision> {
        let best = score::top(&self.prediction.scores, k, |tool| !self.is_offered(tool));
        best.into_iter().map(|(tool, _)| self.decision_at(tool)).collect()
    }

    fn is_offered(&self, tool: usize) -> bool {
        self.reasons[tool].is_offered()
    }

    /// Gives the reason why a tool's definition is not offered, unless it is.
    fn withhold(&mut self, tool: usize, reason: Reason) {
        if !self.is_offered(tool) {
            self.reasons[tool] = reason;
        }
    }

    /// Offers a tool's signature unless its definition is offered, and takes `tokens` from `budget`.
    pub(crate) fn offer_signature(&mut self, tool: usize, tokens: usize, budget: &mut usize) {
        let left = budget.checked_sub(tokens).filter(|_| !self.is_offered(tool));
        self.withhold(tool, if left.is_some() { Reason::Signature } else { Reason::OverBudget });
        self.signatures.extend(left.map(|_| tool));
        *budget = left.unwrap_or(*budget);
    }

    /// Offers those of `group` that are new, all or none, and takes their tokens from `budget`.
    fn offer(&mut self, mut group: Vec<(usize, Reason)>, budget: &mut usize) {
        group.retain(|&(tool, _)| !self.is_offered(tool));
        let tokens = group.iter().map(|&(tool, _)| (self.tokens_of)(&self.registry.tools()[tool])).sum();
        let fits = tokens <= *budget;
        for (tool, reason) in group {
            self.reasons[tool] = if fits { reason } else { Reason::OverBudget };
            self.chosen.extend(fits.then_some(tool));
        }
        *budget -= if fits { tokens } else { 0 };
    }
}

impl fmt::Debug for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.chosen.iter().map(|&tool| self.decision_at(tool))).finish()
    }
}
