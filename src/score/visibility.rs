//! Which tools count when a text is scored for one agent.

use std::ops::Range;
use std::sync::Arc;

use super::top::top_within;
use crate::registry::ToolRegistry;

/// Sorts the tools into three kinds. Cheap to clone.
///
/// - A *listed* tool is one that the model may know of. Only these count towards any score: a hidden
///   tool must not change another tool's score, or a search would reveal that it exists.
/// - Any other tool on one of the agent's servers is *scored*, so that the host can see what the policy withheld.
/// - A tool on a server that the agent does not have is skipped, and scores 0.
#[derive(Clone, Debug)]
pub(crate) struct Visibility {
    tools: usize,
    /// `None` if every tool is listed.
    limits: Option<Arc<Limits>>,
}

#[derive(Debug)]
struct Limits {
    /// Positions of whole servers, in order.
    scored: Vec<Range<usize>>,
    /// A flag for each tool.
    listed: Vec<bool>,
    listed_count: usize,
    lists_all_scored: bool,
}

impl Visibility {
    pub fn all(tools: usize) -> Self {
        Self { tools, limits: None }
    }

    /// `scored` holds the positions of whole servers, in order, or is `None` for all. `lists` is asked about each of those tools.
    pub fn new(tools: usize, scored: Option<&[Range<usize>]>, lists: impl Fn(usize) -> bool) -> Self {
        let scored = scored.map_or_else(|| std::iter::once(0..tools).collect(), <[_]>::to_vec);
        let (mut listed, mut listed_count) = (vec![false; tools], 0);
        for range in &scored {
            for (flag, tool) in
                listed.get_mut(range.clone()).unwrap_or_default().iter_mut().zip(range.clone())
            {
                *flag = lists(tool);
                listed_count += usize::from(*flag);
            }
        }
        let lists_all_scored = listed_count == scored.iter().map(ExactSizeIterator::len).sum::<usize>();
        let limits = Limits { scored, listed, listed_count, lists_all_scored };
        Self { tools, limits: (listed_count < tools).then(|| Arc::new(limits)) }
    }

    /// How many tools there are, of any kind.
    pub fn tools(&self) -> usize {
        self.tools
    }

    pub fn is_all(&self) -> bool {
        self.limits.is_none()
    }

    pub fn lists(&self, tool: usize) -> bool {
        self.limits.as_ref().is_none_or(|limits| limits.listed.get(tool) == Some(&true))
    }

    pub fn listed_count(&self) -> usize {
        self.limits.as_ref().map_or(self.tools, |limits| limits.listed_count)
    }

    /// For each tool whether it is listed, unless every scored tool is.
    pub fn flags(&self) -> Option<&[bool]> {
        self.limits.as_ref().filter(|limits| !limits.lists_all_scored).map(|limits| &*limits.listed)
    }

    /// The positions of the scored tools, in order.
    pub fn scored(&self) -> impl Iterator<Item = Range<usize>> {
        let some = self.limits.iter().flat_map(|limits| limits.scored.iter().cloned());
        some.chain(self.is_all().then_some(0..self.tools))
    }

    /// The `k` best of the listed tools that `keep` accepts, as [`top`](super::top) gives them.
    pub fn top(&self, scores: &[f32], k: usize, keep: impl Fn(usize) -> bool) -> Vec<(usize, f32)> {
        top_within(scores, self.scored(), k, |tool| self.lists(tool) && keep(tool))
    }

    /// The numbers of the servers whose tools are scored, in order.
    pub fn servers(&self, registry: &ToolRegistry) -> impl Iterator<Item = usize> {
        self.scored().flat_map(|tools| registry.server_of(tools.start)..registry.server_of(tools.end))
    }
}
