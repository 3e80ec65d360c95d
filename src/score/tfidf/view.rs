//! The lexical index as one agent meets it. Listed tools score and link exactly as they would if no other were registered.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::corpus::{Corpus, Part, PlacedRun, Run};
use super::index::LexicalIndex;
use super::search::{self, TermSearch};
use super::segment::Segment;
use super::server::Subset;
use crate::score::Visibility;

/// How many of the best tools pass score along their links.
const LEADERS: usize = 5;
/// The share of its gap to a leader that a tool closes over a link of full strength.
const PULL: f32 = 0.7;
/// The share of its score that a tool loses if nothing else on its server fits.
const SERVER_DOUBT: f32 = 0.4;
/// How many of the best tools speak for their servers.
const WITNESSES: usize = 20;
const FURTHER_WITNESS: f32 = 0.3;

pub(crate) struct View<'a> {
    pub(super) index: &'a LexicalIndex,
    pub(super) corpus: Corpus<'a>,
    /// The servers that have both listed and other tools.
    partial: BTreeMap<usize, OnceLock<Arc<Subset>>>,
}

impl<'a> View<'a> {
    pub(super) fn new(index: &'a LexicalIndex, visibility: Visibility) -> Self {
        let (registry, mut partial) = (index.registry(), BTreeMap::new());
        if visibility.is_all() {
            let parts = Cow::Borrowed(&*index.parts);
            return Self { index, corpus: Corpus { parts, visibility }, partial };
        }
        let mut runs = Vec::new();
        for server in visibility.servers(registry) {
            let (own, listed) = (index.servers.get(server), visibility.flags(registry.positions_of(server)));
            let is_partial = listed.contains(&false) && listed.contains(&true);
            partial.extend(is_partial.then(|| (server, OnceLock::new())));
            // A server whose listed tools have other boilerplate among themselves needs documents of their own.
            if is_partial && !own.has_same_boilerplate(listed) {
                let subset = own.subset(listed);
                runs.extend(interleaved(listed, subset.segment(registry, server), index.run_of(server)));
            } else {
                runs.push(index.run_of(server));
            }
        }
        Self { index, corpus: Corpus { parts: Part::gather(runs).into(), visibility }, partial }
    }

    pub fn visibility(&self) -> &Visibility {
        &self.corpus.visibility
    }

    pub fn scores(&self, text: &str) -> Vec<f32> {
        let mut evidence = TermSearch::new(&self.corpus, text).evidence();
        self.spread(&mut evidence);
        search::into_scores(evidence)
    }

    /// What each tool earns by its own words, before scores [spread](Self::spread).
    pub fn own_scores(&self, text: &str) -> Vec<f32> {
        search::into_scores(TermSearch::new(&self.corpus, text).evidence())
    }

    /// The listed tools that supply an argument of the listed `tool` or that it names, with strengths in `0..=1`, strongest first.
    pub fn links(&self, tool: usize) -> impl Iterator<Item = (usize, f32)> {
        let registry = self.index.registry();
        let server = registry.server_of(tool);
        let (own, positions) = (self.index.servers.get(server), registry.positions_of(server));
        let start = positions.start;
        let links = self.partial.get(&server).map_or(&own.links, |subset| {
            subset.get_or_init(|| own.subset(self.visibility().flags(positions))).links(registry, server)
        });
        links.of_tool(tool - start).map(move |(place, strength)| (start + place, strength))
    }

    /// Favours the servers that fit best, and lifts the tools that the best ones need. A tool never
    /// passes the one that lifts it, and no score rises above the highest.
    pub fn spread(&self, scores: &mut [f32]) {
        if self.index.registry().server_count() > 1 {
            self.weigh_servers(scores);
        }
        for (leader, lead) in self.visibility().top(scores, LEADERS, |_| true) {
            for (tool, strength) in self.links(leader) {
                scores[tool] += PULL * strength * (lead - scores[tool]).max(0.0);
            }
        }
    }

    fn weigh_servers(&self, scores: &mut [f32]) {
        let (registry, visibility) = (self.index.registry(), self.visibility());
        let mut support = vec![0.0_f32; registry.server_count()];
        let mut most = f32::MIN_POSITIVE;
        for (tool, score) in visibility.top(scores, WITNESSES, |_| true) {
            let support = &mut support[registry.server_of(tool)];
            // A server gains from several good tools, and hardly from many poor ones.
            *support +=
                if *support > 0.0 { FURTHER_WITNESS * score * (score / *support).powi(3) } else { score };
            most = most.max(*support);
        }
        for server in visibility.servers(registry) {
            let factor = 1.0 - SERVER_DOUBT * (1.0 - support[server] / most);
            scores[registry.positions_of(server)].iter_mut().for_each(|score| *score *= factor);
        }
    }
}

/// The runs of a server whose listed tools are in `subset`, and whose others stay in the `whole` run of `segment`.
fn interleaved(listed: &[bool], subset: &Arc<Segment>, (segment, whole): PlacedRun) -> Vec<PlacedRun> {
    let (mut place, mut in_subset) = (0, 0);
    let runs = listed.chunk_by(|a, b| a == b).map(|alike| {
        let (source, first) = if alike.contains(&true) {
            in_subset += alike.len();
            (subset, in_subset - alike.len())
        } else {
            (&segment, whole.documents.start + place)
        };
        let run = Run { documents: first..first + alike.len(), position: whole.position + place };
        place += alike.len();
        (source.clone(), run)
    });
    runs.collect()
}
