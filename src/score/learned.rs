//! Raises the scores of the tools that served similar requests.

use std::collections::BTreeMap;

use super::tfidf::{RequestIndex, TextField};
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

/// An index of a [`Usage`]. It compares words, so it needs no vectors, and it serves any registry.
pub(super) struct Learned {
    /// Each tool that was used, in order, and its count of uses.
    used: Vec<(ToolId, f32)>,
    /// A document for each used tool, of all its requests.
    vocabularies: RequestIndex,
    /// A document for each request, and the used tools that served it.
    requests: RequestIndex,
    served: Vec<Vec<usize>>,
}

impl Learned {
    pub fn new(usage: &Usage) -> Self {
        let mut by_tool = BTreeMap::<_, Vec<_>>::new();
        for entry in usage.entries.values() {
            entry.tools.iter().for_each(|id| by_tool.entry(id).or_default().push(&*entry.request));
        }
        let ids: Vec<_> = by_tool.keys().copied().collect();
        let numbers = |tools: &[ToolId]| tools.iter().filter_map(|id| ids.binary_search(&id).ok()).collect();
        Self {
            used: by_tool.iter().map(|(&id, requests)| (id.clone(), requests.len() as f32)).collect(),
            vocabularies: RequestIndex::new(TextField::Requests, by_tool.values().cloned()),
            requests: RequestIndex::new(
                TextField::Request,
                usage.entries.values().map(|entry| vec![&*entry.request]),
            ),
            served: usage.entries.values().map(|entry| numbers(&entry.tools)).collect(),
        }
    }

    /// Tools that were never used keep their scores. Uses of tools that are not listed count for nothing.
    pub fn raise(&self, text: &str, registry: &ToolRegistry, visibility: &Visibility, scores: &mut [f32]) {
        let Self { used, vocabularies, requests, served } = self;
        let positions: Vec<_> = used.iter().map(|(id, _)| registry.position(id.as_str())).collect();
        let listed = |at: usize| positions[at].filter(|&tool| visibility.lists(tool));
        let tools_of = |request: usize| served[request].iter().filter_map(|&used| listed(used));
        let known_tools = Visibility::new(used.len(), None, |used| listed(used).is_some());
        let known_requests =
            Visibility::new(served.len(), None, |request| tools_of(request).next().is_some());

        let (mut votes, mut total) = (BTreeMap::<_, f32>::new(), ABSTAINER.powf(SHARPNESS));
        let likenesses = requests.scores(text, &known_requests);
        for (request, likeness) in known_requests.top(&likenesses, VOTERS, |_| true) {
            let weight = likeness.powf(SHARPNESS);
            total += weight;
            tools_of(request).for_each(|tool| *votes.entry(tool).or_default() += weight);
        }

        // Popularity counts only as far as the text asks for any tool at all.
        let best = visibility.best(scores);
        let popular = POPULAR_SHARE * known_requests.listed_count as f32;
        let mut raise = |tool: usize, share: f32| scores[tool] += share * (1.0 - scores[tool]);
        for (number, likeness) in vocabularies.scores(text, &known_tools).into_iter().enumerate() {
            let (Some(tool), (_, uses)) = (listed(number), &used[number]) else { continue };
            raise(tool, VOCABULARY * likeness * uses / (uses + TRUSTED_USES));
            raise(tool, POPULARITY * best * uses / (uses + popular + 1.0));
        }
        votes.into_iter().for_each(|(tool, weight)| raise(tool, VOTE * weight / total));
    }
}
