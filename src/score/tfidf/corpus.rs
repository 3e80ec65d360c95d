//! The documents that one search runs over, which may lie in several segments.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::segment::{Posting, Segment};
use crate::score::Visibility;

/// Documents that follow each other both in a segment and among the scores.
#[derive(Clone, Debug)]
pub(super) struct Run {
    pub documents: Range<usize>,
    /// Where the first one's score goes.
    pub position: usize,
}

/// The documents of one segment that are in use.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub segment: Arc<Segment>,
    /// In order of document.
    pub runs: Vec<Run>,
}

/// Some of a term's postings, all within one run.
#[derive(Clone, Copy)]
pub(super) struct Hits<'a> {
    postings: &'a [Posting],
    /// The run's position less its first document, wrapping.
    shift: usize,
}

pub(super) struct Corpus<'a> {
    pub parts: Cow<'a, [Part]>,
    pub visibility: Visibility,
}

impl Part {
    pub fn whole(segment: Segment) -> Self {
        let runs = vec![Run { documents: 0..segment.documents, position: 0 }];
        Self { segment: Arc::new(segment), runs }
    }

    /// Groups runs by their segment, the part with the most documents first.
    pub fn gather<'a>(runs: impl IntoIterator<Item = (&'a Arc<Segment>, Run)>) -> Vec<Self> {
        let (mut parts, mut numbers) = (Vec::<Self>::new(), HashMap::new());
        for (segment, run) in runs {
            let number = match parts.last() {
                Some(last) if Arc::ptr_eq(&last.segment, segment) => parts.len() - 1,
                _ => *numbers.entry(Arc::as_ptr(segment)).or_insert(parts.len()),
            };
            match parts.get_mut(number) {
                Some(part) => part.runs.push(run),
                None => parts.push(Self { segment: segment.clone(), runs: vec![run] }),
            }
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
        parts.sort_by_cached_key(|part| std::cmp::Reverse(part.documents()));
        parts
    }

    pub fn documents(&self) -> usize {
        self.runs.iter().map(|run| run.documents.len()).sum()
    }

    /// The term's postings that are in use. Postings and runs skip ahead in turn, so the others cost next to nothing.
    pub fn hits(&self, term: usize) -> impl Iterator<Item = Hits<'_>> {
        let (mut postings, mut runs) = (self.segment.postings(term), self.runs.as_slice());
        std::iter::from_fn(move || {
            loop {
                let first = postings.first()?.document as usize;
                runs = skip_while(runs, |run| run.documents.end <= first);
                let run = runs.first()?;
                let from = skip_while(postings, |posting| (posting.document as usize) < run.documents.start);
                postings = skip_while(from, |posting| (posting.document as usize) < run.documents.end);
                let (within, _) = from.split_at(from.len() - postings.len());
                if !within.is_empty() {
                    return Some(Hits {
                        postings: within,
                        shift: run.position.wrapping_sub(run.documents.start),
                    });
                }
            }
        })
    }
}

/// The items from the first that is not `before`, in a sorted list. Skipping none or all takes no search.
fn skip_while<T>(items: &[T], before: impl Fn(&T) -> bool) -> &[T] {
    let count = match items {
        [first, ..] if !before(first) => 0,
        [.., last] if before(last) => items.len(),
        _ => items.partition_point(before),
    };
    items.split_at(count).1
}

impl Hits<'_> {
    /// Each document's position among the scores, and the term's weight there.
    pub fn each(self) -> impl Iterator<Item = (usize, f32)> {
        let position = move |posting: &Posting| (posting.document as usize).wrapping_add(self.shift);
        self.postings.iter().map(move |posting| (position(posting), posting.weight))
    }

    /// How many are in listed documents.
    pub fn listed(self, visibility: &Visibility) -> usize {
        match visibility.flags() {
            None => self.postings.len(),
            Some(flags) => self.each().filter(|&(position, _)| flags.get(position) == Some(&true)).count(),
        }
    }
}

impl Corpus<'_> {
    /// Whether a listed document of `part` has its term.
    pub fn lists(&self, part: &Part, term: usize) -> bool {
        part.hits(term).flat_map(Hits::each).any(|(position, _)| self.visibility.lists(position))
    }

    /// The postings of the term `text` in every part.
    pub fn hits<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Hits<'a>> {
        let found =
            self.parts.iter().filter_map(move |part| Some(part.hits(part.segment.vocabulary.find(text)?)));
        found.flatten()
    }
}
