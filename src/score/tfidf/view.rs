//! The lexical index as one agent meets it. Listed tools score and link exactly as they would if no other were registered.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use super::corpus::{Corpus, Part, Run};
use super::index::Index;
use super::search::{self, Search};
use super::segment::Segment;
use super::server::Subset;
use crate::registry::ToolRegistry;
use crate::score::Visibility;
use crate::score::links::{self, Links};

pub(crate) struct View<'a> {
    pub(super) index: &'a Index,
    pub(super) corpus: Corpus<'a>,
    /// The servers that have both listed and other tools, in order.
    partial: Vec<(usize, OnceLock<Arc<Subset>>)>,
}

impl<'a> View<'a> {
    pub(super) fn new(index: &'a Index, visibility: Visibility) -> Self {
        let registry = index.registry();
        if visibility.is_all() {
            return Self {
                index,
                corpus: Corpus { parts: Cow::Borrowed(&index.parts), visibility },
                partial: Vec::new(),
            };
        }
        let flags_of = |server| visibility.flags()?.get(registry.positions_of(server));
        // A server whose listed tools have other boilerplate among themselves needs documents of their own.
        let partial = visibility.servers(registry).filter_map(|server| {
            let listed = flags_of(server).filter(|flags| flags.contains(&false) && flags.contains(&true))?;
            let own = index.servers.get(server)?;
            Some((
                server,
                if own.repeats.hold_among(listed) { OnceLock::new() } else { own.subset(listed).into() },
            ))
        });
        let partial: Vec<_> = partial.collect();
        let mut rewritten =
            partial.iter().filter_map(|(server, subset)| Some((*server, subset.get()?))).peekable();
        let mut runs = Vec::new();
        for server in visibility.servers(registry) {
            let Some((segment, run)) = index.run_of(server) else { continue };
            match rewritten.next_if(|&(next, _)| next == server).zip(flags_of(server)) {
                Some(((_, subset), listed)) => {
                    runs.extend(interleaved(listed, subset.segment(registry, server), segment, &run));
                }
                None => runs.push((segment, run)),
            }
        }
        let parts = Part::gather(runs).into();
        Self { index, corpus: Corpus { parts, visibility }, partial }
    }

    pub fn registry(&self) -> &'a ToolRegistry {
        self.index.registry()
    }

    pub fn visibility(&self) -> &Visibility {
        &self.corpus.visibility
    }

    pub fn scores(&self, text: &str) -> Vec<f32> {
        let mut evidence = Search::new(&self.corpus, text).evidence();
        links::spread(self, &mut evidence);
        search::into_scores(evidence, self.visibility())
    }

    /// What each tool earns by its own words, before [`links::spread`].
    pub fn own_scores(&self, text: &str) -> Vec<f32> {
        search::into_scores(Search::new(&self.corpus, text).evidence(), self.visibility())
    }

    /// The listed tools that supply an argument of the listed `tool` or that it names, with strengths in `0..=1`, strongest first.
    pub fn links(&self, tool: usize) -> impl Iterator<Item = (usize, f32)> {
        let server = self.registry().server_of(tool);
        let start = self.registry().positions_of(server).start;
        let found = self.links_on(server).map(|links| links.of_tool(tool - start));
        found.into_iter().flatten().map(move |(place, strength)| (start + place, strength))
    }

    fn links_on(&self, server: usize) -> Option<&Links> {
        let own = self.index.servers.get(server)?;
        let Ok(at) = self.partial.binary_search_by_key(&server, |(server, _)| *server) else {
            return Some(&own.links);
        };
        let listed = self.visibility().flags()?.get(self.registry().positions_of(server))?;
        Some(self.partial.get(at)?.1.get_or_init(|| own.subset(listed)).links(self.registry(), server))
    }
}

/// The runs of a server whose listed tools are in `subset`, and whose others stay in the `whole` run of `segment`.
fn interleaved<'a>(
    listed: &[bool],
    subset: &'a Arc<Segment>,
    segment: &'a Arc<Segment>,
    whole: &Run,
) -> Vec<(&'a Arc<Segment>, Run)> {
    let (mut place, mut in_subset) = (0, 0);
    let runs = listed.chunk_by(|a, b| a == b).map(|alike| {
        let (source, first) = if alike.contains(&true) {
            in_subset += alike.len();
            (subset, in_subset - alike.len())
        } else {
            (segment, whole.documents.start + place)
        };
        let run = Run { documents: first..first + alike.len(), position: whole.position + place };
        place += alike.len();
        (source, run)
    });
    runs.collect()
}
