//! Choosing what to load ahead where a signature may do in place of a definition.

use std::collections::{BTreeMap, BTreeSet};

use super::settings::Cut;
use super::{Access, Reason, Selection};
use crate::predict::{Conversation, Move};
use crate::registry::Tool;
use crate::text;

/// The chance that a call needs what a signature marks as left out.
const OMISSION_MATTERS: f32 = 0.05;
/// How many more signatures than definitions one selection may load.
const SIGNATURES_PER_DEFINITION: usize = 3;
/// No signature or definition is shorter, so a less likely tool need not be rendered to be turned down.
const LEAST_TOKENS: f32 = 4.0;

impl Access<'_> {
    /// Offers each likely tool in the cheapest form from which it may be called, if that is worth its tokens.
    /// `seen` has the tools whose signatures the model has already.
    pub(super) fn offer_in_tiers(
        &self,
        selection: &mut Selection,
        merits: BTreeMap<usize, f32>,
        seen: &BTreeSet<usize>,
        cut: Cut,
        mut budget: usize,
    ) {
        let is_worth = |merit: f32, tokens: &dyn Fn() -> usize| {
            cut.miss_cost.is_none_or(|miss| merit * miss > LEAST_TOKENS && merit * miss > tokens() as f32)
        };
        let mut ranked: Vec<_> = merits.into_iter().filter(|&(_, merit)| is_worth(merit, &|| 0)).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        // Loaded tools keep their places, so that asking again loads nothing more.
        let (mut definitions, mut signatures) =
            (cut.top_k, cut.top_k.saturating_mul(SIGNATURES_PER_DEFINITION));
        for (position, merit) in ranked {
            let Some(tool) = self.tools().get(position).filter(|_| !self.is_pinned(position)) else {
                continue;
            };
            if definitions == 0 && signatures == 0 {
                selection.withhold(position, Reason::BeyondTopK);
                continue;
            }
            let is_callable = self.may_call_from_signature(tool);
            let needs_definition =
                match (is_callable, tool.signature().omits_anything && cut.miss_cost.is_some()) {
                    (false, _) => Some(merit),
                    (true, true) => Some(merit * OMISSION_MATTERS),
                    (true, false) => None,
                };
            let signature_tokens = || text::tokens(&tool.signature_line());
            if needs_definition.is_some_and(|merit| is_worth(merit, &|| definition_tokens(tool))) {
                if take_place(&mut definitions) {
                    let group =
                        [(position, Reason::Relevant)].into_iter().chain(self.companion_group(&[position]));
                    selection.offer(group.collect(), &mut budget);
                    continue;
                }
                selection.withhold(position, Reason::BeyondTopK);
            }
            if is_callable && is_worth(merit, &signature_tokens) {
                if !take_place(&mut signatures) {
                    selection.withhold(position, Reason::BeyondTopK);
                } else if !seen.contains(&position) {
                    selection.offer_signature(position, signature_tokens(), &mut budget);
                }
            }
        }
        for &position in seen.iter().filter(|&&position| self.allows(position)) {
            selection.withhold(position, Reason::Signature);
        }
    }

    /// Gives the companions of the likeliest tools, and of those that were called, the merit of their tool.
    /// A tool that is called from its signature never loads, so it cannot bring them as a loaded tool does.
    pub(super) fn share_with_companions(
        &self,
        merits: &mut BTreeMap<usize, f32>,
        conversation: &Conversation<'_>,
        leaders: usize,
    ) {
        if self.gate.policy().rules.iter().all(|rule| rule.companions.is_empty()) {
            return;
        }
        let mut ranked: Vec<_> = merits.iter().map(|(&tool, &merit)| (tool, merit)).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let called = conversation.moves.iter().rev().filter_map(|step| match step {
            Move::Result { tool, .. } => self.gate.registry.position(tool.as_ref()?.as_str()),
            _ => None,
        });
        let called = called.take(leaders).filter(|&tool| self.allows(tool)).map(|tool| (tool, 1.0));
        for (tool, merit) in ranked.into_iter().take(leaders).chain(called) {
            for companion in self.companions(&[tool]) {
                let own = merits.entry(companion).or_default();
                *own = own.max(merit);
            }
        }
    }
}

pub(super) fn definition_tokens(tool: &Tool) -> usize {
    text::tokens(tool.compact_definition())
}

fn take_place(places: &mut usize) -> bool {
    places.checked_sub(1).map(|left| *places = left).is_some()
}
