//! What depends on which of a server's tools an agent sees: the links between them, and which sentences are boilerplate.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, OnceLock};

use super::fields;
use super::segment::{Segment, SegmentBuilder};
use crate::lock;
use crate::registry::{Tool, ToolRegistry};
use crate::score::links::{Outline, ToolLinks};
use crate::text::bounded::sentences;
use crate::text::stems::Stems;

/// Agents see a server in few ways, about one for each role, and this many are remembered.
const SUBSETS: usize = 32;
/// A sentence that fewer tools share is repeated by chance.
const MIN_REPEATS: usize = 3;

#[derive(Default)]
pub(super) struct ServerIndex {
    /// Among all of its tools.
    pub links: ToolLinks,
    /// For each sentence that could be boilerplate among some of its tools, the places of the tools that have it.
    repeats: Vec<Vec<u32>>,
    /// The last used first.
    subsets: Mutex<VecDeque<Arc<Subset>>>,
}

impl ServerIndex {
    /// Adds a document to `builder` for each of `tools`, which share a server and come with their places on it.
    pub fn read(registry: &ToolRegistry, tools: &[(usize, &Tool)], builder: &mut SegmentBuilder) -> Self {
        let descriptions: Vec<_> = tools.iter().map(|(_, tool)| sentences(tool.description())).collect();
        let mut having = HashMap::<_, Vec<_>>::new();
        for (&(place, _), description) in tools.iter().zip(&descriptions) {
            description.iter().for_each(|&sentence| having.entry(sentence).or_default().push(place as u32));
        }
        having.values_mut().for_each(Vec::dedup);

        let is_own = |sentence: &&str| !is_boilerplate(having[sentence].len(), tools.len());
        let mut outlines = Vec::new();
        for (&(_, tool), description) in tools.iter().zip(descriptions) {
            let (input, output) = (tool.input_schema(), tool.output_schema());
            let background = registry.server_description(tool.id().server());
            let description = description.into_iter().partition(is_own);
            builder.add(&fields::texts(tool, background, description, &input, output.as_ref()));
            outlines.push(Outline::of(tool, &input, &mut builder.stems));
        }
        let repeats = having.into_values().filter(|places| places.len() >= MIN_REPEATS).collect();
        Self { links: ToolLinks::of(tools, &outlines), repeats, subsets: Mutex::default() }
    }

    /// Whether the `listed` tools, taken alone, have the boilerplate that they have among all. There is a flag for each tool.
    pub fn has_same_boilerplate(&self, listed: &[bool]) -> bool {
        let count = listed.iter().filter(|&&is_listed| is_listed).count();
        self.repeats.iter().all(|places| {
            let repeats = places.iter().filter(|&&place| listed[place as usize]).count();
            repeats == 0 || is_boilerplate(repeats, count) == is_boilerplate(places.len(), listed.len())
        })
    }

    /// The server with only the `listed` tools. There is a flag for each.
    pub fn subset(&self, listed: &[bool]) -> Arc<Subset> {
        let mut subsets = lock(&self.subsets);
        let known =
            subsets.iter().position(|subset| subset.listed == listed).and_then(|at| subsets.remove(at));
        let subset = known.unwrap_or_else(|| Arc::new(Subset { listed: listed.into(), ..Subset::default() }));
        subsets.truncate(SUBSETS - 1);
        subsets.push_front(subset.clone());
        subset
    }
}

/// Whether a sentence that `repeats` of a server's tools have speaks of the server, and not of each tool.
fn is_boilerplate(repeats: usize, tools: usize) -> bool {
    repeats >= MIN_REPEATS && 2 * repeats > tools
}

/// A server as if it had only some of its tools. Each part is worked out at its first use.
#[derive(Default)]
pub(super) struct Subset {
    /// A flag for each tool of the server.
    listed: Vec<bool>,
    links: OnceLock<ToolLinks>,
    segment: OnceLock<Arc<Segment>>,
}

impl Subset {
    pub fn links(&self, registry: &ToolRegistry, server: usize) -> &ToolLinks {
        self.links.get_or_init(|| {
            let (tools, mut stems) = (self.tools(registry, server), Stems::default());
            let outlines = tools.iter().map(|(_, tool)| Outline::of(tool, &tool.input_schema(), &mut stems));
            ToolLinks::of(&tools, &outlines.collect::<Vec<_>>())
        })
    }

    /// A document for each of its tools.
    pub fn segment(&self, registry: &ToolRegistry, server: usize) -> &Arc<Segment> {
        self.segment.get_or_init(|| {
            let mut builder = SegmentBuilder::default();
            let index = ServerIndex::read(registry, &self.tools(registry, server), &mut builder);
            self.links.get_or_init(|| index.links);
            Arc::new(builder.finish())
        })
    }

    fn tools<'a>(&self, registry: &'a ToolRegistry, server: usize) -> Vec<(usize, &'a Tool)> {
        registry.tools_of(server).iter().enumerate().filter(|&(place, _)| self.listed[place]).collect()
    }
}
