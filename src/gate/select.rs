use std::collections::BTreeMap;
use std::fmt;

use super::{Access, Decision, Explanation, Reason};
use crate::error::{Error, Result};
use crate::registry::{Tool, ToolRegistry};
use crate::score::{self, Conversation, Prediction};

/// The tools to offer, and a reason for every tool in the registry.
#[derive(Clone)]
pub struct Selection {
    registry: ToolRegistry,
    reasons: Vec<Reason>,
    prediction: Prediction,
    /// Newly offered tools: pins, then the best first, each before its companions.
    pub(crate) chosen: Vec<usize>,
}

impl Selection {
    /// The tools to offer: pins, then the best first, each before its companions.
    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.chosen.iter().filter_map(|&tool| self.registry.tools().get(tool))
    }

    /// The decision on the tool with this id.
    pub fn decision(&self, id: impl AsRef<str>) -> Option<Decision> {
        self.decision_at(self.registry.position(id.as_ref())?)
    }

    /// The decision on every tool, hidden ones included, ordered by id.
    pub fn decisions(&self) -> impl Iterator<Item = Decision> {
        (0..self.reasons.len()).filter_map(|tool| self.decision_at(tool))
    }

    /// The scorer's failure, if TF-IDF had to stand in for it.
    pub fn fallback(&self) -> Option<&Error> {
        self.prediction.fallback.as_ref()
    }

    pub(crate) fn decision_at(&self, position: usize) -> Option<Decision> {
        let tool = self.registry.tools().get(position)?;
        Some(Decision {
            tool: tool.id().clone(),
            reason: *self.reasons.get(position)?,
            score: self.prediction.scores.get(position).copied().unwrap_or_default(),
            probability: self
                .prediction
                .probabilities
                .as_ref()
                .and_then(|chances| chances.get(position).copied()),
            tokens: tool.tokens(),
        })
    }

    pub(crate) fn reasons(&self) -> &[Reason] {
        &self.reasons
    }

    /// The `k` withheld tools that fit best.
    pub(crate) fn runners_up(&self, k: usize) -> Vec<Decision> {
        let best = score::top(&self.prediction.scores, k, |tool| !self.is_offered(tool));
        best.into_iter().filter_map(|(tool, _)| self.decision_at(tool)).collect()
    }

    pub(crate) fn set(&mut self, tool: usize, reason: Reason) {
        if let Some(slot) = self.reasons.get_mut(tool) {
            *slot = reason;
        }
    }

    fn is_offered(&self, tool: usize) -> bool {
        self.reasons.get(tool).is_some_and(|reason| reason.is_offered())
    }

    /// Offers those of `group` that are new, all or none, and takes their tokens from `budget`.
    fn offer(&mut self, mut group: Vec<(usize, Reason)>, budget: &mut usize) {
        group.retain(|&(tool, _)| !self.is_offered(tool));
        let tokens =
            group.iter().filter_map(|&(tool, _)| self.registry.tools().get(tool)).map(Tool::tokens).sum();
        let fits = tokens <= *budget;
        for (tool, reason) in group {
            self.set(tool, if fits { reason } else { Reason::OverBudget });
            self.chosen.extend(fits.then_some(tool));
        }
        *budget -= if fits { tokens } else { 0 };
    }
}

impl fmt::Debug for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.chosen.iter().filter_map(|&tool| self.decision_at(tool))).finish()
    }
}

/// What a conversation already has, and still has room for.
pub(crate) struct Holdings {
    /// Tools that are loaded, and why.
    pub loaded: BTreeMap<usize, Reason>,
    /// Tools to load whatever their score, if the policy allows them.
    pub wanted: Vec<(usize, Reason)>,
    pub spare_tokens: usize,
}

impl Default for Holdings {
    fn default() -> Self {
        Self { loaded: BTreeMap::new(), wanted: Vec::new(), spare_tokens: usize::MAX }
    }
}

impl Access<'_> {
    pub fn select(&self, conversation: &Conversation<'_>, holdings: &Holdings) -> Selection {
        let gate = self.gate;
        let checks: Vec<_> = (0..self.tools().len()).map(|tool| self.check(tool)).collect();
        let allowed: Vec<_> = checks.iter().map(Result::is_ok).collect();
        let is_allowed = |tool: usize| allowed.get(tool) == Some(&true);
        let listed = |tool| self.lists(tool);
        let prediction = gate.predictor.predict(
            gate.ranker.among(&listed),
            gate.calibration.as_deref(),
            conversation,
            &allowed,
        );
        let briefs = gate.registry.briefs();
        let sizes = briefs.iter().zip(&allowed).filter(|(_, allowed)| **allowed);
        let cut =
            gate.settings.cut(prediction.probabilities.is_some(), sizes.map(|(tool, _)| tool.tokens), false);

        // A tool that passes the tests has its merit here, and any other has zero.
        let mut merits = Vec::with_capacity(checks.len());
        let mut reasons = Vec::with_capacity(checks.len());
        for (position, ((tool, check), &score)) in
            briefs.iter().zip(checks).zip(&prediction.scores).enumerate()
        {
            let chance = prediction.probabilities.as_ref().and_then(|chances| chances.get(position));
            let (reason, merit) = match (check, cut.miss_cost.zip(chance)) {
                (Err(denial), _) => (denial.into(), 0.0),
                _ if cut.threshold.is_some_and(|threshold| score < threshold || score <= 0.0) => {
                    (Reason::BelowThreshold, 0.0)
                }
                (_, Some((miss_cost, chance))) if chance * miss_cost <= tool.tokens as f32 => {
                    (Reason::NotWorthItsTokens, 0.0)
                }
                (_, Some((_, &chance))) => (Reason::BeyondTopK, chance),
                (_, None) => (Reason::BeyondTopK, score),
            };
            reasons.push(reason);
            merits.push(merit);
        }

        let mut selection =
            Selection { registry: gate.registry.clone(), reasons, prediction, chosen: Vec::new() };
        let loaded = holdings.loaded.iter().filter(|(tool, _)| is_allowed(**tool));
        loaded.clone().for_each(|(&tool, &reason)| selection.set(tool, reason));
        let pinned =
            (0..allowed.len()).filter(|&tool| self.is_pinned(tool)).map(|tool| (tool, Reason::Pinned));
        let required: Vec<_> =
            pinned.chain(holdings.wanted.iter().copied()).filter(|&(tool, _)| is_allowed(tool)).collect();
        let mut unlimited = usize::MAX;
        required.iter().for_each(|&tool| selection.offer(vec![tool], &mut unlimited));
        let required: Vec<_> = required.into_iter().map(|(tool, _)| tool).collect();
        selection.offer(self.companion_group(&required), &mut unlimited);

        let mut budget =
            gate.settings.token_budget.min(holdings.spare_tokens.saturating_sub(usize::MAX - unlimited));
        // A companion whose precondition was unmet when its tool loaded follows once it is met.
        for companion in self.companion_group(&loaded.map(|(&tool, _)| tool).collect::<Vec<_>>()) {
            selection.offer(vec![companion], &mut budget);
        }
        // Loaded tools keep their place in the top k, so that asking again loads nothing more.
        for (tool, _) in score::top(&merits, cut.top_k, |tool| !self.is_pinned(tool)) {
            let group = [(tool, Reason::Relevant)].into_iter().chain(self.companion_group(&[tool]));
            selection.offer(group.collect(), &mut budget);
        }
        selection
    }

    pub fn explain(
        &self,
        conversation: &Conversation<'_>,
        holdings: &Holdings,
        id: &str,
    ) -> Result<Explanation> {
        let gate = self.gate;
        let tool = crate::registry::names::find(gate.registry(), id)?;
        let decision =
            self.select(conversation, holdings).decision_at(tool).ok_or_else(|| super::unknown_tool(id))?;
        let allowed: Vec<_> = (0..self.tools().len()).map(|tool| self.allows(tool)).collect();
        let listed = |tool| self.lists(tool);
        let ranking = gate.ranker.among(&listed);
        Ok(Explanation {
            decision,
            denial: self.cause(tool),
            terms: ranking.explain(conversation.request(), tool),
            signals: gate.predictor.explain(
                ranking,
                gate.calibration.as_deref(),
                conversation,
                &allowed,
                tool,
            ),
        })
    }

    fn companion_group(&self, tools: &[usize]) -> Vec<(usize, Reason)> {
        self.companions(tools).into_iter().map(|tool| (tool, Reason::Companion)).collect()
    }
}
