//! What depends on which of a server's tools an agent sees: the links between them, and which sentences are boilerplate.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};

use super::description::{Descriptions, Repeats};
use super::fields;
use super::segment::{Segment, SegmentBuilder};
use crate::registry::{Tool, ToolRegistry};
use crate::score::links::{Links, Outline};
use crate::score::lock;
use crate::text::stems::Stems;

/// Agents see a server in few ways, about one for each role, and this many are remembered.
const SUBSETS: usize = 32;

pub(super) struct ServerIndex {
    /// Among all of its tools.
    pub links: Links,
    pub repeats: Repeats,
    /// The last used first.
    subsets: Mutex<VecDeque<Arc<Subset>>>,
}

/// A server as if it had only some of its tools. Each part is worked out at its first use.
pub(super) struct Subset {
    /// The tools' places on the server, in order.
    places: Vec<usize>,
    links: OnceLock<Links>,
    segment: OnceLock<Arc<Segment>>,
}

impl ServerIndex {
    /// Adds a document for each tool of the server with this number to `builder`.
    pub fn read(registry: &ToolRegistry, server: usize, builder: &mut SegmentBuilder) -> Self {
        let tools: Vec<_> = registry.tools_of(server).iter().enumerate().collect();
        let (descriptions, outlines) = read_tools(registry, &tools, builder);
        Self {
            links: Links::of(&tools, outlines),
            repeats: descriptions.into_repeats(),
            subsets: Mutex::default(),
        }
    }

    /// The server with only the `listed` tools. There is a flag for each.
    pub fn subset(&self, listed: &[bool]) -> Arc<Subset> {
        let places: Vec<_> =
            (0..).zip(listed).filter(|(_, is_listed)| **is_listed).map(|(place, _)| place).collect();
        let mut subsets = lock(&self.subsets);
        let known =
            subsets.iter().position(|subset| subset.places == places).and_then(|at| subsets.remove(at));
        let subset = known
            .unwrap_or_else(|| Arc::new(Subset { places, links: OnceLock::new(), segment: OnceLock::new() }));
        subsets.truncate(SUBSETS - 1);
        subsets.push_front(subset.clone());
        subset
    }
}

impl Subset {
    pub fn links(&self, registry: &ToolRegistry, server: usize) -> &Links {
        self.links.get_or_init(|| {
            let (tools, mut stems) = (self.tools(registry, server), Stems::default());
            let outlines = tools.iter().map(|(_, tool)| Outline::of(tool, &tool.input_schema(), &mut stems));
            Links::of(&tools, outlines.collect())
        })
    }

    /// A document for each of its tools.
    pub fn segment(&self, registry: &ToolRegistry, server: usize) -> &Arc<Segment> {
        self.segment.get_or_init(|| {
            let (tools, mut builder) = (self.tools(registry, server), SegmentBuilder::default());
            let (_, outlines) = read_tools(registry, &tools, &mut builder);
            self.links.get_or_init(|| Links::of(&tools, outlines));
            Arc::new(builder.finish())
        })
    }

    fn tools<'a>(&self, registry: &'a ToolRegistry, server: usize) -> Vec<(usize, &'a Tool)> {
        let tools = registry.tools_of(server);
        self.places.iter().filter_map(|&place| Some((place, tools.get(place)?))).collect()
    }
}

/// Parses each schema once, for both the tool's document and its outline.
fn read_tools<'a>(
    registry: &ToolRegistry,
    tools: &[(usize, &'a Tool)],
    builder: &mut SegmentBuilder,
) -> (Descriptions<'a>, Vec<Outline>) {
    let descriptions = Descriptions::of(tools.iter().map(|&(_, tool)| tool));
    let outlines = tools.iter().enumerate().map(|(number, &(_, tool))| {
        let (input, output) = (tool.input_schema(), tool.output_schema());
        let background = registry.server_description(tool.id().server());
        builder.add(&fields::texts(tool, background, descriptions.split(number), &input, output.as_ref()));
        Outline::of(tool, &input, &mut builder.stems)
    });
    let outlines = outlines.collect();
    (descriptions, outlines)
}
