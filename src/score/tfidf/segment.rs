//! An immutable inverted index of some documents. It holds no statistic across documents, so
//! gates can share it whichever of its documents each of them has.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};

use super::fields::{FIELDS, TextField};
use crate::text::stems::Stems;
use crate::text::words::{self, Kind};

/// The weighted count at which a term has half of its greatest effect.
const SATURATION: f32 = 2.0;

/// For each term, the documents that have it and what it is worth there.
pub(super) struct Segment {
    pub documents: usize,
    /// Each term's postings are in order of document.
    terms: BTreeMap<Box<str>, Box<[Posting]>>,
}

#[derive(Clone, Copy)]
pub(super) struct Posting {
    pub document: u32,
    /// Before the term's rarity.
    pub weight: f32,
}

impl Segment {
    /// In order of document. Empty if no document has the term.
    pub fn postings(&self, term: &str) -> &[Posting] {
        self.terms.get(term).map_or(&[], |postings| postings)
    }

    /// The longer terms that start with `stem`, in order.
    pub fn extending(&self, stem: &str) -> impl Iterator<Item = &str> {
        let later = self.terms.range::<str, _>((Bound::Excluded(stem), Bound::Unbounded));
        later.map(|(term, _)| &**term).take_while(move |term| term.starts_with(stem))
    }
}

#[derive(Default)]
pub(super) struct SegmentBuilder {
    pub stems: Stems,
    /// For each stem's number, in order of document.
    postings: Vec<Vec<Posting>>,
    pub documents: usize,
}

impl SegmentBuilder {
    /// Adds the next document.
    pub fn add(&mut self, texts: &[(TextField, &str)]) {
        let (mut lengths, mut mentions) = ([0.0; FIELDS], Vec::new());
        for &(field, text) in texts {
            lengths[field as usize] += self.read(field, text, &mut mentions);
        }
        mentions.sort_unstable();
        let weight = |field: TextField| field.weight(lengths[field as usize]);
        for same_term in mentions.chunk_by(|a, b| a.0 == b.0) {
            let by_field = same_term.chunk_by(|a, b| a.1 == b.1);
            let count: f32 = by_field.map(|run| weight(run[0].1) * (run.len() as f32).sqrt()).sum();
            let posting = Posting { document: self.documents as u32, weight: count / (count + SATURATION) };
            self.postings_of(same_term[0].0).push(posting);
        }
        self.documents += 1;
    }

    /// Adds documents of another segment in the order given, without reading their texts. The ranges must rise.
    pub fn copy(&mut self, source: &Segment, ranges: impl Iterator<Item = Range<usize>>) {
        let mut moved = vec![None; source.documents];
        for document in ranges.flatten() {
            moved[document] = Some(self.documents as u32);
            self.documents += 1;
        }
        let copy = |old: &Posting| Some(Posting { document: moved[old.document as usize]?, ..*old });
        for (term, postings) in &source.terms {
            let stem = self.stems.number(term);
            self.postings_of(stem).extend(postings.iter().filter_map(copy));
        }
    }

    pub fn finish(self) -> Segment {
        // Links number their stems here too, so some stems are in no document.
        let used = (0..).zip(self.postings).filter(|(_, postings)| !postings.is_empty());
        let terms = used.map(|(stem, postings)| (self.stems.text(stem).into(), postings.into()));
        Segment { documents: self.documents, terms: terms.collect() }
    }

    fn postings_of(&mut self, stem: u32) -> &mut Vec<Posting> {
        self.postings.resize_with(self.stems.count(), Vec::new);
        &mut self.postings[stem as usize]
    }

    /// Adds the terms of `text` to `mentions`, and returns its length in words.
    fn read(&mut self, field: TextField, text: &str, mentions: &mut Vec<(u32, TextField)>) -> f32 {
        let is_name = matches!(field, TextField::Name | TextField::Server);
        let (mut length, mut joined) = (0.0, String::new());
        words::each(text, |word, kind| {
            if is_name && kind != Kind::Joined {
                joined.push_str(word);
            }
            length += match kind {
                Kind::Content => 1.0,
                Kind::Pair | Kind::Character => 0.5,
                Kind::Filler | Kind::Joined => 0.0,
            };
            // Filler can be all that tells `turn_on` from `turn_off`.
            if kind != Kind::Filler || is_name || field == TextField::Choice {
                mentions.push((self.stems.of_word(word), field));
            }
        });
        // A name is also a term as a whole, however its parts are separated.
        if !joined.is_empty() {
            let whole = (self.stems.of_word(&joined), field);
            if mentions.last() != Some(&whole) {
                mentions.push(whole);
            }
        }
        length
    }
}
