//! Which tools count when a text is scored for one agent, and which of them score best.

use std::ops::Range;
use std::sync::Arc;

use crate::registry::ToolRegistry;

/// Sorts the tools into three kinds. Cheap to clone.
///
/// - A *listed* tool is one that the model may know of. Only these count towards any score: a hidden
///   tool must not change another tool's score, or a search would reveal that it exists.
/// - Any other tool on one of the agent's servers is *scored*, so that the host can see what the policy withheld.
/// - A tool on a server that the agent does not have is skipped, and scores 0.
#[derive(Clone)]
pub(crate) struct Visibility {
    /// The positions of the scored tools: whole servers, in order.
    scored: Arc<[Range<usize>]>,
    /// A flag for each tool, or none if every tool is listed.
    listed: Arc<[bool]>,
    pub(super) listed_count: usize,
    /// How many tools there are, of any kind.
    pub(super) tools: usize,
}

impl Visibility {
    pub fn all(tools: usize) -> Self {
        Self {
            scored: std::iter::once(0..tools).collect(),
            listed: Arc::default(),
            listed_count: tools,
            tools,
        }
    }

    /// `scored` holds the positions of whole servers, in order, or is `None` for all. `lists` is asked about each of those tools.
    pub fn new(tools: usize, scored: Option<&[Range<usize>]>, lists: impl Fn(usize) -> bool) -> Self {
        let scored = scored.map_or_else(|| Self::all(tools).scored, Arc::from);
        let mut listed = vec![false; tools];
        scored.iter().cloned().flatten().for_each(|tool| listed[tool] = lists(tool));
        let listed_count = listed.iter().filter(|&&is_listed| is_listed).count();
        Self { scored, listed: listed.into(), listed_count, tools }
    }

    pub fn is_all(&self) -> bool {
        self.listed_count == self.tools
    }

    pub fn lists(&self, tool: usize) -> bool {
        self.is_all() || self.listed[tool]
    }

    /// Whether each of `tools` is listed. Ask only where [not all](Self::is_all) are.
    pub fn flags(&self, tools: Range<usize>) -> &[bool] {
        &self.listed[tools]
    }

    /// The positions of the scored tools, in order.
    pub fn scored(&self) -> impl Iterator<Item = usize> {
        self.scored.iter().cloned().flatten()
    }

    /// The numbers of the servers whose tools are scored, in order.
    pub fn servers(&self, registry: &ToolRegistry) -> impl Iterator<Item = usize> {
        self.scored.iter().flat_map(|tools| registry.server_of(tools.start)..registry.server_of(tools.end))
    }

    /// The `k` best of the listed tools that `keep` accepts, as [`top`] gives them.
    pub fn top(&self, scores: &[f32], k: usize, keep: impl Fn(usize) -> bool) -> Vec<(usize, f32)> {
        top(scores, k, |tool| self.lists(tool) && keep(tool))
    }

    /// The highest score of a listed tool, or 0.
    pub fn best(&self, scores: &[f32]) -> f32 {
        self.top(scores, 1, |_| true).first().map_or(0.0, |&(_, score)| score)
    }
}

/// The positions of the `k` highest positive scores that `keep` accepts, best first. Ties go to the lower position.
///
/// `keep` is asked only about scores that could still be among them.
pub(crate) fn top(scores: &[f32], k: usize, mut keep: impl FnMut(usize) -> bool) -> Vec<(usize, f32)> {
    let order = |a: &(usize, f32), b: &(usize, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    let Some(last) = k.checked_sub(1) else { return Vec::new() };
    let (mut best, mut floor) = (Vec::new(), 0.0);
    for (tool, &score) in scores.iter().enumerate() {
        if score > floor && keep(tool) {
            best.push((tool, score));
            if best.len() / 2 >= k {
                floor = best.select_nth_unstable_by(last, order).1.1;
                best.truncate(k);
            }
        }
    }
    best.sort_unstable_by(order);
    best.truncate(k);
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn top_agrees_with_a_full_sort() {
        let mut random = fastrand::Rng::with_seed(1);
        for k in [0, 1, 3, 10, 200, usize::MAX].repeat(20) {
            let scores: Vec<_> =
                (0..random.usize(..300)).map(|_| f32::from(random.u8(..20)) / 20.0).collect();
            let keep = |tool: usize| tool % 3 != 1;
            let mut sorted: Vec<_> = scores
                .iter()
                .copied()
                .enumerate()
                .filter(|&(tool, score)| score > 0.0 && keep(tool))
                .collect();
            sorted.sort_by(|a, b| b.1.total_cmp(&a.1));
            sorted.truncate(k);
            assert_eq!(top(&scores, k, keep), sorted);
        }
    }
}
