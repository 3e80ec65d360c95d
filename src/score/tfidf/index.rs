//! The lexical index of a registry: where each server's documents lie, in segments that later registries share.

use std::sync::Arc;

use super::corpus::{Part, PlacedRun, Run};
use super::segment::{Segment, SegmentBuilder};
use super::server::ServerIndex;
use crate::registry::{PerServer, ToolRegistry};

/// A segment stands alone while it has this many times the documents of all smaller ones. So a search
/// meets a handful of segments, and a document is copied a handful of times however often servers change.
const SIZE_STEP: usize = 4;

#[derive(Default)]
pub(super) struct LexicalIndex {
    pub servers: PerServer<ServerIndex>,
    /// For each server, its segment and its first document there.
    places: Vec<(Arc<Segment>, usize)>,
    /// Every tool.
    pub parts: Vec<Part>,
}

impl LexicalIndex {
    pub fn registry(&self) -> &ToolRegistry {
        self.servers.registry()
    }

    /// The index of another registry. It reads only the servers that are new or have changed, into one new segment.
    pub fn for_registry(&self, registry: &ToolRegistry) -> Self {
        let (mut builder, mut firsts) = (SegmentBuilder::default(), vec![0; registry.server_count()]);
        let servers = self.servers.for_registry(registry, |server| {
            firsts[server] = builder.documents;
            let tools: Vec<_> = registry.tools_of(server).iter().enumerate().collect();
            ServerIndex::read(registry, &tools, &mut builder)
        });
        let fresh = Arc::new(builder.finish());
        let places = firsts.into_iter().zip(self.servers.kept_in(registry)).map(|(first, kept)| {
            kept.map_or_else(|| (fresh.clone(), first), |number| self.places[number].clone())
        });
        let mut index = Self { servers, places: places.collect(), parts: Vec::new() };
        index.gather_parts();
        // Merging copies postings, and a tenant must hold no copy of the shared ones.
        if !registry.is_of_tenant() {
            index.merge_segments();
        }
        index
    }

    /// The segment and the documents of the server with this number.
    pub fn run_of(&self, server: usize) -> PlacedRun {
        let ((segment, first), positions) = (&self.places[server], self.registry().positions_of(server));
        (segment.clone(), Run { documents: *first..first + positions.len(), position: positions.start })
    }

    fn gather_parts(&mut self) {
        self.parts = Part::gather((0..self.places.len()).map(|server| self.run_of(server)));
    }

    /// Merges the first segment that is too small beside the rest, or is mostly out of use, with all smaller ones.
    fn merge_segments(&mut self) {
        let mut smaller = self.registry().tools().len();
        let stands_alone = |part: &&Part| {
            smaller -= part.documents();
            part.documents() >= SIZE_STEP * smaller && 2 * part.documents() >= part.segment.documents
        };
        let merged = &self.parts[self.parts.iter().take_while(stands_alone).count()..];
        if merged.is_empty() {
            return;
        }
        let mut builder = SegmentBuilder::default();
        // Each moved server, and its first document in the new segment.
        let mut moved = Vec::new();
        for part in merged {
            let mut first = builder.documents;
            builder.copy(&part.segment, part.runs.iter().map(|run| run.documents.clone()));
            for run in &part.runs {
                let server_of = |tool| self.registry().server_of(tool);
                for server in server_of(run.position)..server_of(run.position + run.documents.len()) {
                    moved.push((server, first));
                    first += self.registry().positions_of(server).len();
                }
            }
        }
        let segment = Arc::new(builder.finish());
        for (server, first) in moved {
            self.places[server] = (segment.clone(), first);
        }
        self.gather_parts();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn listing(word: &str) -> Value {
        (0..3).map(|number| json!({"name": format!("{word}_{number}")})).collect()
    }

    fn registry(servers: usize) -> ToolRegistry {
        let add = |registry: ToolRegistry, server| {
            registry.with_server(&format!("s{server}"), &listing("old")).unwrap()
        };
        (0..servers).fold(ToolRegistry::default(), add)
    }

    fn documents_outside(index: &LexicalIndex, earlier: &LexicalIndex) -> usize {
        let is_new = |part: &&Part| !earlier.parts.iter().any(|old| Arc::ptr_eq(&old.segment, &part.segment));
        index.parts.iter().filter(is_new).map(|part| part.segment.documents).sum()
    }

    #[test]
    fn only_a_changed_server_is_indexed_again() {
        let first = registry(20);
        let index = LexicalIndex::default().for_registry(&first);
        for (changed, indexed) in [
            (first.with_server_unavailable("s3"), 0),
            (first.without_server("s3"), 0),
            (first.with_server("s3", &listing("old")).unwrap(), 0),
            (registry(20), 0),
            (first.with_server("s3", &listing("new")).unwrap(), 3),
            (first.to_builder().describe_server("s3", "Parcels").build().unwrap(), 3),
            (first.to_builder().examples("s3/old_0", ["post it"]).build().unwrap(), 3),
        ] {
            assert_eq!(documents_outside(&index.for_registry(&changed), &index), indexed);
        }
    }

    #[test]
    fn a_tenant_indexes_only_its_private_tools_however_few_shared_ones_it_has() {
        let shared = registry(20);
        let index = LexicalIndex::default().for_registry(&shared);
        let private = ToolRegistry::default().with_server("own", &listing("new")).unwrap();
        let tenant = shared.for_tenant(&["s3".to_owned()].into(), &private).unwrap();
        assert_eq!(documents_outside(&index.for_registry(&tenant), &index), 3);
    }

    #[test]
    fn many_changes_leave_few_segments_and_little_waste() {
        let mut index = LexicalIndex::default().for_registry(&registry(100));
        for change in 0..300 {
            let server = format!("s{}", change * 7 % 100);
            index = index.for_registry(
                &index.registry().with_server(&server, &listing(&format!("v{change}"))).unwrap(),
            );
            assert!(index.parts.len() <= 4, "{}", index.parts.len());
            assert!(index.parts.iter().map(|part| part.segment.documents).sum::<usize>() <= 2 * 300);
        }
    }
}
