//! Reads a conversation and says which tools it is about to need.

mod context;
mod evidence;
pub(crate) mod features;
mod grounds;
pub(crate) mod meanings;
mod passage;
mod signals;
mod traits;
mod turns;

use std::sync::OnceLock;

use self::context::ScoredContext;
use self::evidence::Evidence;
use self::features::FeatureMatrix;
use self::traits::ToolTraits;
use self::turns::RecentTurns;
use crate::error::Error;
use crate::registry::{PerServer, ToolRegistry};
use crate::score::{Calibration, Conversation, Ranker, Ranking};
use crate::text;

// Without a calibration there are no fitted weights, so context counts by these.
/// What the fit with a result counts, beside the fit with the request.
const RESULT: f32 = 0.6;
/// The share of a tool's score that goes to a tool that surely supplies its argument.
const SUPPLIER: f32 = 0.6;
/// How many of the best tools bring their suppliers.
const LEADERS: usize = 3;

/// Reads a conversation and says how likely each tool is to be needed before the user speaks again.
#[derive(Default)]
pub(crate) struct Predictor {
    servers: PerServer<ServerTraits>,
}

#[derive(Default)]
struct ServerTraits {
    /// The stems of its name.
    name: Vec<String>,
    /// Filled on first use, since most tools of a large catalogue are never candidates.
    tools: Box<[OnceLock<Box<ToolTraits>>]>,
}

#[derive(Clone)]
pub(crate) struct Prediction {
    /// How well each tool fits the conversation, in `0..=1`. Thresholds apply to this.
    pub scores: Vec<f32>,
    /// The chance that each tool is needed, where there is a calibration.
    pub probabilities: Option<Vec<f32>>,
    /// Why TF-IDF stood in for the host's scorer.
    pub fallback: Option<Error>,
}

impl Predictor {
    /// This predictor for another registry. It keeps what it knows of unchanged servers.
    pub fn for_registry(&self, registry: &ToolRegistry) -> Self {
        let servers = self.servers.for_registry(registry, |server| ServerTraits {
            name: traits::stems(registry.server_name(server)),
            tools: registry.positions_of(server).map(|_| OnceLock::new()).collect(),
        });
        Self { servers }
    }

    /// `permitted` has a flag for each tool. The others must not affect the result.
    pub fn predict(
        &self,
        ranking: Ranking<'_>,
        calibration: Option<&Calibration>,
        conversation: &Conversation<'_>,
        permitted: &[bool],
        own_tools: &str,
    ) -> Prediction {
        let nothing = || vec![0.0; self.registry().tools().len()];
        let Some(context) = ScoredContext::of(self, &ranking, conversation, permitted) else {
            let probabilities = calibration.map(|_| nothing());
            return Prediction { scores: nothing(), probabilities, fallback: None };
        };
        let probabilities = calibration.map(|calibration| {
            let evidence = Evidence::by_server(&context);
            let matrix = FeatureMatrix::of(&context, &evidence);
            let mut chances = matrix.chances(calibration);
            grounds::weigh(&ranking, &context.turns, &evidence, own_tools, &mut chances);
            let mut probabilities = nothing();
            for (candidate, chance) in matrix.candidates.iter().zip(chances) {
                probabilities[candidate.tool] = chance;
            }
            probabilities
        });
        Prediction { probabilities, scores: blend(&context), fallback: context.fallback }
    }

    /// The texts whose vectors [`Self::predict`] will look for.
    pub fn texts_to_embed(&self, ranker: &Ranker, conversation: &Conversation<'_>) -> Vec<String> {
        let turns = RecentTurns::of(self.registry(), conversation, |_| false);
        let offer = Some(&turns.offer.text).filter(|text| !text.is_empty());
        let scored = [&turns.request.text].into_iter().chain(offer).filter(|_| !turns.is_over());
        text::distinct(scored.flat_map(|text| ranker.texts_to_embed(text)))
    }

    /// The signals from which [`Self::predict`] works out its chances.
    pub fn matrix(
        &self,
        ranking: Ranking<'_>,
        conversation: &Conversation<'_>,
        permitted: &[bool],
    ) -> FeatureMatrix {
        let context = ScoredContext::of(self, &ranking, conversation, permitted);
        context.map(|context| FeatureMatrix::of(&context, &Evidence::by_server(&context))).unwrap_or_default()
    }

    fn registry(&self) -> &ToolRegistry {
        self.servers.registry()
    }

    fn traits(&self, tool: usize) -> &ToolTraits {
        let (server, place) = self.servers.of_tool(tool);
        server.tools[place].get_or_init(|| Box::new(ToolTraits::of(&self.registry().tools()[tool])))
    }
}

/// Each tool's best fit with the request, an offer that the user took up, or the latest result.
fn blend(context: &ScoredContext<'_>) -> Vec<f32> {
    let (mut scores, visibility) = (context.request.scores.clone(), context.lexical.visibility());
    for (other, weight) in [(&context.offer, context.turns.uptake()), (&context.result, RESULT)] {
        if weight * other.best() > 0.0 {
            visibility.scored().for_each(|tool| scores[tool] = scores[tool].max(weight * other.scores[tool]));
        }
    }
    for (leader, lead) in visibility.top(&scores, LEADERS, |tool| context.permitted[tool]) {
        for (supplier, strength) in context.lexical.links(leader) {
            scores[supplier] = scores[supplier].max(SUPPLIER * strength * lead);
        }
    }
    scores
}
