use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{Access, Decision, Explanation, Reason, tiers};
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
    /// Tools whose signatures are newly offered, the best first.
    pub(crate) signatures: Vec<usize>,
    /// The tokens of a tool's definition, in the form in which it is offered.
    tokens_of: fn(&Tool) -> usize,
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

    /// Gives the reason why a tool's definition is not offered, unless it is.
    pub(super) fn withhold(&mut self, tool: usize, reason: Reason) {
        if !self.is_offered(tool) {
            self.set(tool, reason);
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
    pub(super) fn offer(&mut self, mut group: Vec<(usize, Reason)>, budget: &mut usize) {
        group.retain(|&(tool, _)| !self.is_offered(tool));
        let tokens =
            group.iter().filter_map(|&(tool, _)| self.registry.tools().get(tool)).map(self.tokens_of).sum();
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
    /// Tools whose signatures the model has, if it may call from signatures at all.
    pub signatures: Option<BTreeSet<usize>>,
}

impl Default for Holdings {
    fn default() -> Self {
        Self { loaded: BTreeMap::new(), wanted: Vec::new(), spare_tokens: usize::MAX, signatures: None }
    }
}

impl Access<'_> {
    pub fn select(&self, conversation: &Conversation<'_>, holdings: &Holdings) -> Selection {
        let gate = self.gate;
        let checks: Vec<_> = (0..self.tools().len()).map(|tool| self.check(tool)).collect();
        let allowed: Vec<_> = checks.iter().map(Result::is_ok).collect();
        let is_allowed = |tool: usize| allowed.get(tool) == Some(&true);
        let mut prediction =
            gate.predictor.predict(self.ranking(), gate.calibration.as_deref(), conversation, &allowed);
        let in_tiers = holdings.signatures.is_some();
        if let Some(chances) = prediction.probabilities.as_mut().filter(|_| in_tiers) {
            gate.predictor.weigh_by_grounds(&self.ranking(), conversation, &allowed, chances);
        }
        let briefs = gate.registry.briefs();
        let sizes = briefs.iter().zip(&allowed).filter(|(_, allowed)| **allowed);
        let cut = gate.settings.cut(
            prediction.probabilities.is_some(),
            sizes.map(|(tool, _)| tool.tokens),
            in_tiers,
        );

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
                // What it is worth depends on its tier, which is found out only for likely tools.
                (_, Some((_, &chance))) if in_tiers => (Reason::NotWorthItsTokens, chance),
                (_, Some((miss_cost, chance))) if chance * miss_cost <= tool.tokens as f32 => {
                    (Reason::NotWorthItsTokens, 0.0)
                }
                (_, Some((_, &chance))) => (Reason::BeyondTopK, chance),
                (_, None) => (Reason::BeyondTopK, score),
            };
            reasons.push(reason);
            merits.push(merit);
        }

        let mut selection = Selection {
            registry: gate.registry.clone(),
            reasons,
            prediction,
            chosen: Vec::new(),
            signatures: Vec::new(),
            tokens_of: if in_tiers { tiers::definition_tokens } else { Tool::tokens },
        };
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
        if let Some(seen) = &holdings.signatures {
            let mut merits = merits.into_iter().enumerate().filter(|&(_, merit)| merit > 0.0).collect();
            self.share_with_companions(&mut merits, conversation, cut.top_k);
            self.offer_in_tiers(&mut selection, merits, seen, cut, budget);
            return selection;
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
        let ranking = self.ranking();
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

    pub(super) fn companion_group(&self, tools: &[usize]) -> Vec<(usize, Reason)> {
        self.companions(tools).into_iter().map(|tool| (tool, Reason::Companion)).collect()
    }
}
