//! The documents that one search runs over, which may lie in several segments.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::segment::{Posting, Segment};
use crate::score::Visibility;

pub(super) struct Corpus<'a> {
    pub parts: Cow<'a, [Part]>,
    pub visibility: Visibility,
}

impl Corpus<'_> {
    /// Where `term` occurs.
    pub fn hits<'a>(&'a self, term: &str) -> impl Iterator<Item = Hits<'a>> {
        self.parts.iter().flat_map(move |part| part.hits(term))
    }

    /// Whether a listed document of `part` has `term`.
    pub fn lists(&self, part: &Part, term: &str) -> bool {
        part.hits(term).flat_map(Hits::each).any(|(position, _)| self.visibility.lists(position))
    }
}

/// The documents of one segment that are in use.
#[derive(Clone)]
pub(super) struct Part {
    pub segment: Arc<Segment>,
    /// In order of document.
    pub runs: Vec<Run>,
}

/// Documents that follow each other both in a segment and among the scores.
#[derive(Clone)]
pub(super) struct Run {
    pub documents: Range<usize>,
    /// Where the first one's score goes.
    pub position: usize,
}

/// A run and the segment in which it lies.
pub(super) type PlacedRun = (Arc<Segment>, Run);

impl Part {
    /// Groups runs by their segment, the part with the most documents first.
    pub fn gather(runs: impl IntoIterator<Item = PlacedRun>) -> Vec<Self> {
        let (mut parts, mut numbers) = (Vec::new(), HashMap::new());
        for (segment, run) in runs {
            let number = *numbers.entry(Arc::as_ptr(&segment)).or_insert_with(|| {
                parts.push(Self { segment, runs: Vec::new() });
                parts.len() - 1
            });
            parts[number].runs.push(run);
        }
        for part in &mut parts {
            part.runs.sort_unstable_by_key(|run| run.documents.start);
            part.runs.dedup_by(|next, kept| {
                let follows = next.documents.start == kept.documents.end
                    && next.position == kept.position + kept.documents.len();
                if follows {
                    kept.documents.end = next.documents.end;
                }
                follows
            });
        }
        parts.sort_by_cached_key(|part| Reverse(part.documents()));
        parts
    }

    pub fn documents(&self) -> usize {
        self.runs.iter().map(|run| run.documents.len()).sum()
    }

    /// The term's postings that are in use. Postings and runs skip ahead in turn, so the others cost next to nothing.
    fn hits<'a>(&'a self, term: &str) -> impl Iterator<Item = Hits<'a>> + use<'a> {
        let (mut postings, mut runs) = (self.segment.postings(term), self.runs.as_slice());
        std::iter::from_fn(move || {
            let first = postings.first()?.document as usize;
            runs = &runs[runs.partition_point(|run| run.documents.end <= first)..];
            let run = runs.first()?;
            let before =
                |document| postings.partition_point(|posting| (posting.document as usize) < document);
            let (start, end) = (before(run.documents.start), before(run.documents.end));
            let hits = Hits { postings: &postings[start..end], run };
            postings = &postings[end..];
            Some(hits)
        })
    }
}

/// A term's postings within one run.
#[derive(Clone, Copy)]
pub(super) struct Hits<'a> {
    postings: &'a [Posting],
    run: &'a Run,
}

impl Hits<'_> {
    /// Each document's position among the scores, and the term's weight there.
    pub fn each(self) -> impl Iterator<Item = (usize, f32)> {
        let (first, position) = (self.run.documents.start, self.run.position);
        self.postings
            .iter()
            .map(move |posting| (posting.document as usize - first + position, posting.weight))
    }
}
