//! Choosing what to load ahead: each likely tool, in the cheapest form from which the model may call it.

use std::collections::{BTreeMap, BTreeSet};

use super::Selection;
use super::settings::Cut;
use crate::error::Result;
use crate::gate::{Access, Explanation, Reason};
use crate::score::{Conversation, Move};
use crate::text;

/// The chance that a call needs what a signature marks as left out.
const OMISSION_MATTERS: f32 = 0.05;
/// How many more signatures than definitions one selection may load.
const SIGNATURES_PER_DEFINITION: usize = 3;
/// No signature or definition is shorter, so a less likely tool need not be rendered to be turned down.
const LEAST_TOKENS: f32 = 4.0;

/// What a conversation already has, and still has room for.
#[derive(Default)]
pub(crate) struct Holdings {
    /// Tools that are loaded, and why.
    pub loaded: BTreeMap<usize, Reason>,
    /// Tools to load whatever their score, if the policy allows them.
    pub wanted: Vec<(usize, Reason)>,
    /// `None` sets no limit beside the budget.
    pub spare_tokens: Option<usize>,
    /// Tools whose signatures the model has, if it may call from signatures at all.
    pub signatures: Option<BTreeSet<usize>>,
    /// Definitions are delivered in the notation of signatures, which is shorter than JSON.
    pub as_text: bool,
    /// Words that describe the host's own tools, which compete for the request.
    pub own_tools: String,
}

impl Access<'_> {
    pub fn select(&self, conversation: &Conversation<'_>, holdings: &Holdings) -> Selection {
        let gate = self.gate;
        let checks: Vec<_> = (0..self.tools().len()).map(|tool| self.check(tool)).collect();
        let allowed: Vec<_> = checks.iter().map(Result::is_ok).collect();
        let (ranking, calibration) = (self.ranking(), gate.calibration.as_deref());
        let prediction =
            gate.predictor.predict(ranking, calibration, conversation, &allowed, &holdings.own_tools);
        let permitted = gate.registry.briefs().iter().zip(&allowed).filter(|(_, allowed)| **allowed);
        let tokens = permitted.map(|(tool, _)| tool.tokens).sum();
        let cut =
            gate.settings.cut(prediction.probabilities.is_some(), tokens, holdings.signatures.is_some());

        // A tool's merit is its chance where tools load by expected value, and otherwise its score.
        let chances = prediction.probabilities.as_ref().filter(|_| cut.miss_cost.is_some());
        let mut merits = BTreeMap::new();
        let mut reasons = Vec::with_capacity(checks.len());
        for (tool, (check, &score)) in checks.into_iter().zip(&prediction.scores).enumerate() {
            let (reason, merit) = match (check, chances) {
                (Err(denial), _) => (denial.into(), 0.0),
                _ if cut.threshold.is_some_and(|threshold| score < threshold || score <= 0.0) => {
                    (Reason::BelowThreshold, 0.0)
                }
                (_, Some(chances)) => (Reason::NotWorthItsTokens, chances[tool]),
                (_, None) => (Reason::BeyondTopK, score),
            };
            reasons.push(reason);
            merits.extend((merit > 0.0).then_some((tool, merit)));
        }

        let mut selection = Selection::new(gate.registry.clone(), reasons, prediction, holdings.as_text);
        let budget = self.offer_required(&mut selection, holdings, &allowed);
        self.share_with_companions(&mut merits, conversation, holdings, cut.top_k);
        self.offer_likely(&mut selection, merits, holdings, cut, budget);
        selection
    }

    pub fn explain(
        &self,
        conversation: &Conversation<'_>,
        holdings: &Holdings,
        id: &str,
    ) -> Result<Explanation> {
        let tool = crate::registry::names::find(self.gate.registry(), id)?;
        let decision = self.select(conversation, holdings).decision_at(tool);
        let allowed: Vec<_> = (0..self.tools().len()).map(|tool| self.allows(tool)).collect();
        let ranking = self.ranking();
        let terms = ranking.explain(conversation.request(), tool);
        let signals = self.gate.calibration.as_ref().map(|calibration| {
            self.gate.predictor.matrix(ranking, conversation, &allowed).explain(calibration, tool)
        });
        Ok(Explanation { decision, denial: self.cause(tool), terms, signals: signals.unwrap_or_default() })
    }

    /// Offers the pinned and wanted tools and their companions, whatever they cost. Returns the tokens that are left.
    fn offer_required(&self, selection: &mut Selection, holdings: &Holdings, allowed: &[bool]) -> usize {
        let loaded = holdings.loaded.iter().filter(|(tool, _)| allowed[**tool]);
        loaded.clone().for_each(|(&tool, &reason)| selection.reasons[tool] = reason);
        let pinned =
            (0..allowed.len()).filter(|&tool| self.is_pinned(tool)).map(|tool| (tool, Reason::Pinned));
        let required: Vec<_> =
            pinned.chain(holdings.wanted.iter().copied()).filter(|&(tool, _)| allowed[tool]).collect();
        let mut unlimited = usize::MAX;
        required.iter().for_each(|&tool| selection.offer(vec![tool], &mut unlimited));
        let required: Vec<_> = required.into_iter().map(|(tool, _)| tool).collect();
        selection.offer(self.companion_group(&required), &mut unlimited);

        let spare = holdings.spare_tokens.unwrap_or(usize::MAX).saturating_sub(usize::MAX - unlimited);
        let mut budget = self.gate.settings.token_budget.min(spare);
        // A companion whose precondition was unmet when its tool loaded follows once it is met.
        for companion in self.companion_group(&loaded.map(|(&tool, _)| tool).collect::<Vec<_>>()) {
            selection.offer(vec![companion], &mut budget);
        }
        budget
    }

    /// Offers each likely tool's definition or signature, if that is worth its tokens.
    fn offer_likely(
        &self,
        selection: &mut Selection,
        mut merits: BTreeMap<usize, f32>,
        holdings: &Holdings,
        cut: Cut,
        mut budget: usize,
    ) {
        let is_worth = |merit: f32, tokens: &dyn Fn() -> usize| {
            cut.miss_cost.is_none_or(|miss| merit * miss > LEAST_TOKENS && merit * miss > tokens() as f32)
        };
        merits.retain(|&tool, &mut merit| is_worth(merit, &|| 0) && !self.is_pinned(tool));
        // Loaded tools keep their places, so that asking again loads nothing more.
        let mut definitions = cut.top_k;
        let mut signatures =
            holdings.signatures.as_ref().map_or(0, |_| cut.top_k.saturating_mul(SIGNATURES_PER_DEFINITION));
        let seen = |tool| holdings.signatures.as_ref().is_some_and(|seen| seen.contains(&tool));
        for (position, merit) in best_first(&merits) {
            if definitions == 0 && signatures == 0 {
                selection.withhold(position, Reason::BeyondTopK);
                continue;
            }
            let tool = &self.tools()[position];
            let is_callable = self.is_callable_from_signature(position, holdings);
            let merit_of_definition = match is_callable {
                false => Some(merit),
                true => (tool.signature().omits_anything && cut.miss_cost.is_some())
                    .then_some(merit * OMISSION_MATTERS),
            };
            if merit_of_definition.is_some_and(|merit| is_worth(merit, &|| (selection.tokens_of)(tool))) {
                if take_place(&mut definitions) {
                    let group =
                        [(position, Reason::Relevant)].into_iter().chain(self.companion_group(&[position]));
                    selection.offer(group.collect(), &mut budget);
                    continue;
                }
                selection.withhold(position, Reason::BeyondTopK);
            }
            let signature_tokens = || text::tokens(&tool.signature_line());
            if is_callable && is_worth(merit, &signature_tokens) {
                if !take_place(&mut signatures) {
                    selection.withhold(position, Reason::BeyondTopK);
                } else if !seen(position) {
                    selection.offer_signature(position, signature_tokens(), &mut budget);
                }
            }
        }
        for &position in holdings.signatures.iter().flatten().filter(|&&position| self.allows(position)) {
            selection.withhold(position, Reason::Signature);
        }
    }

    /// Gives the companions of the likeliest tools, and of those that were called, the merit of their tool.
    /// A tool that is called from its signature never loads, so it cannot bring them as a loaded tool does.
    fn share_with_companions(
        &self,
        merits: &mut BTreeMap<usize, f32>,
        conversation: &Conversation<'_>,
        holdings: &Holdings,
        leaders: usize,
    ) {
        if self.gate.policy().rules.iter().all(|rule| rule.companions.is_empty()) {
            return;
        }
        let called = conversation.moves.iter().rev().filter_map(|step| match step {
            Move::Result { tool, .. } => self.gate.registry.position(tool.as_ref()?.as_str()),
            _ => None,
        });
        let called = called.take(leaders).filter(|&tool| self.allows(tool)).map(|tool| (tool, 1.0));
        let likeliest = best_first(merits).into_iter().take(leaders);
        for (tool, merit) in
            likeliest.chain(called).filter(|&(tool, _)| self.is_callable_from_signature(tool, holdings))
        {
            for companion in self.companions(&[tool]) {
                let own = merits.entry(companion).or_default();
                *own = own.max(merit);
            }
        }
    }

    fn is_callable_from_signature(&self, tool: usize, holdings: &Holdings) -> bool {
        holdings.signatures.is_some() && self.may_call_from_signature(&self.tools()[tool])
    }

    fn companion_group(&self, tools: &[usize]) -> Vec<(usize, Reason)> {
        self.companions(tools).into_iter().map(|tool| (tool, Reason::Companion)).collect()
    }
}

fn best_first(merits: &BTreeMap<usize, f32>) -> Vec<(usize, f32)> {
    let mut ranked: Vec<_> = merits.iter().map(|(&tool, &merit)| (tool, merit)).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked
}

fn take_place(places: &mut usize) -> bool {
    places.checked_sub(1).map(|left| *places = left).is_some()
}
