//! Raises the scores of the tools that served similar requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::tfidf::RequestIndex;
use super::{Usage, Visibility};
use crate::registry::{ToolId, ToolRegistry};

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

/// A [`Usage`] beside one registry. It compares words, so it needs no vectors.
pub(super) struct Learned {
    index: Arc<UsageIndex>,
    /// For each used tool, its position in the registry.
    positions: Vec<Option<u32>>,
}

/// It does not depend on the registry, so every gate that derives from another shares it.
struct UsageIndex {
    /// Each tool that was used, in order, and its count of uses.
    used: Vec<(ToolId, f32)>,
    /// A document for each used tool, of all its requests.
    vocabularies: RequestIndex,
    /// A document for each request, and the used tools that served it.
    requests: RequestIndex,
    served: Vec<Vec<usize>>,
}

impl Learned {
    pub fn new(usage: &Usage, registry: &ToolRegistry) -> Self {
        let mut by_tool = BTreeMap::<_, Vec<_>>::new();
        for entry in usage.entries() {
            entry.tools.iter().for_each(|id| by_tool.entry(id).or_default().push(&*entry.request));
        }
        let ids: Vec<_> = by_tool.keys().copied().collect();
        let numbers = |tools: &[ToolId]| tools.iter().filter_map(|id| ids.binary_search(&id).ok()).collect();
        let index = UsageIndex {
            used: by_tool.iter().map(|(&id, requests)| (id.clone(), requests.len() as f32)).collect(),
            vocabularies: RequestIndex::of_groups(by_tool.values().map(|requests| requests.iter().copied())),
            requests: RequestIndex::of_each(usage.entries().map(|entry| &*entry.request)),
            served: usage.entries().map(|entry| numbers(&entry.tools)).collect(),
        };
        Self { index: Arc::new(index), positions: Vec::new() }.for_registry(registry)
    }

    pub fn for_registry(&self, registry: &ToolRegistry) -> Self {
        let position =
            |(id, _): &(ToolId, f32)| registry.position(id.as_str()).map(|position| position as u32);
        Self { index: self.index.clone(), positions: self.index.used.iter().map(position).collect() }
    }

    /// Tools that were never used keep their scores. Uses of tools that are not listed count for nothing.
    pub fn raise(&self, text: &str, visibility: &Visibility, scores: &mut [f32]) {
        let UsageIndex { used, vocabularies, requests, served } = &*self.index;
        let listed =
            |used: usize| Some((*self.positions.get(used)?)? as usize).filter(|&tool| visibility.lists(tool));
        let tools_of =
            |request: usize| served.get(request).into_iter().flatten().filter_map(|&used| listed(used));
        let known_tools = Visibility::new(used.len(), None, |used| listed(used).is_some());
        let known_requests = if known_tools.is_all() {
            Visibility::all(served.len())
        } else {
            Visibility::new(served.len(), None, |request| tools_of(request).next().is_some())
        };

        let mut votes = Vec::new();
        let mut total = ABSTAINER.powf(SHARPNESS);
        for (request, likeness) in
            known_requests.top(&requests.scores(text, &known_requests), VOTERS, |_| true)
        {
            let weight = likeness.powf(SHARPNESS);
            total += weight;
            votes.extend(tools_of(request).map(|tool| (tool, weight)));
        }
        votes.sort_by_key(|(tool, _)| *tool);

        // Popularity counts only as far as the text asks for any tool at all.
        let best = visibility.top(scores, 1, |_| true).first().map_or(0.0, |&(_, score)| score);
        let popular = POPULAR_SHARE * known_requests.listed_count() as f32;
        let mut raise = |tool: usize, share: f32| scores[tool] += share * (1.0 - scores[tool]);
        for (number, (&(_, uses), likeness)) in
            used.iter().zip(vocabularies.scores(text, &known_tools)).enumerate()
        {
            let Some(tool) = listed(number) else { continue };
            raise(tool, VOCABULARY * likeness * uses / (uses + TRUSTED_USES));
            raise(tool, POPULARITY * best * uses / (uses + popular + 1.0));
        }
        for votes in votes.chunk_by(|a, b| a.0 == b.0) {
            if let Some(&(tool, _)) = votes.first() {
                raise(tool, VOTE * votes.iter().map(|(_, weight)| weight).sum::<f32>() / total);
            }
        }
    }
}
