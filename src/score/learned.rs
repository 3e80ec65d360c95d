//! Raises the scores of the tools that served similar requests.

use std::sync::Arc;

use super::tfidf::RequestIndex;
use super::top::top;
use super::{Query, Usage};
use crate::registry::ToolRegistry;

/// How many of the most similar requests vote for their tools.
const VOTERS: usize = 10;
/// A vote weighs the request's likeness to this power, so the closest few decide.
const SHARPNESS: f32 = 3.0;
/// A request this alike always votes for no tool, so that poor matches decide little.
const ABSTAINER: f32 = 0.35;

// The share of its gap to 1 that a tool closes on the strongest evidence of each kind.
const VOTE: f32 = 0.65;
const VOCABULARY: f32 = 0.45;
const POPULARITY: f32 = 0.2;
/// The share of all requests at which a tool has half the greatest popularity.
const POPULAR_SHARE: f32 = 0.05;
/// The uses at which a tool's vocabulary counts half. One request says little about the next.
const TRUSTED_USES: f32 = 4.0;

/// A [`Usage`], indexed for one registry. It compares words, so it needs no vectors.
pub(super) struct Learned {
    pub usage: Arc<Usage>,
    /// A document for each request, and the tools that served it.
    requests: RequestIndex,
    served: Vec<Vec<usize>>,
    /// A document for each tool that was used, of all its requests, and its position and count of uses.
    vocabularies: RequestIndex,
    used: Vec<(usize, f32)>,
}

impl Learned {
    pub fn new(usage: Arc<Usage>, registry: &ToolRegistry) -> Self {
        let (mut requests, mut served, mut uses) = (Vec::new(), Vec::new(), Vec::new());
        for entry in usage.entries() {
            let tools: Vec<_> = entry.tools.iter().filter_map(|id| registry.position(id.as_str())).collect();
            if !tools.is_empty() {
                uses.extend(tools.iter().map(|&tool| (tool, &*entry.request)));
                requests.push(&*entry.request);
                served.push(tools);
            }
        }
        uses.sort_by_key(|(tool, _)| *tool);
        let by_tool = || uses.chunk_by(|a, b| a.0 == b.0);
        Self {
            requests: RequestIndex::of_each(&requests),
            vocabularies: RequestIndex::of_groups(by_tool().map(|uses| uses.iter().map(|(_, text)| *text))),
            used: by_tool().filter_map(|uses| Some((uses.first()?.0, uses.len() as f32))).collect(),
            served,
            usage,
        }
    }

    /// Tools that were never used keep their scores.
    pub fn raise(&self, query: &Query<'_>, scores: &mut [f32]) {
        let text = query.text();
        let mut votes = Vec::new();
        let mut total = ABSTAINER.powf(SHARPNESS);
        for (request, likeness) in top(&self.requests.scores(text), VOTERS, |_| true) {
            let weight = likeness.powf(SHARPNESS);
            total += weight;
            votes.extend(self.served.get(request).into_iter().flatten().map(|&tool| (tool, weight)));
        }
        votes.sort_by_key(|(tool, _)| *tool);

        // Popularity counts only as far as the text asks for any tool at all.
        let best = top(scores, 1, query.listed).first().map_or(0.0, |&(_, score)| score);
        let mut raise = |tool: usize, share: f32| {
            scores.get_mut(tool).into_iter().for_each(|score| *score += share * (1.0 - *score));
        };
        for (&(tool, uses), likeness) in self.used.iter().zip(self.vocabularies.scores(text)) {
            raise(tool, VOCABULARY * likeness * uses / (uses + TRUSTED_USES));
            raise(tool, POPULARITY * best * uses / (uses + POPULAR_SHARE * self.served.len() as f32 + 1.0));
        }
        for votes in votes.chunk_by(|a, b| a.0 == b.0) {
            let share = votes.iter().map(|(_, weight)| weight).sum::<f32>() / total;
            votes.first().into_iter().for_each(|&(tool, _)| raise(tool, VOTE * share));
        }
    }
}
