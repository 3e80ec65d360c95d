//! An immutable inverted index of some documents. It holds no statistic across documents, so
//! gates can share it whichever of its documents each of them has.

use std::borrow::Cow;
use std::ops::Range;

use super::fields::{FIELDS, Field};
use super::synonyms::Synonyms;
use super::vocabulary::{self, Vocabulary};
use crate::text::stems::Stems;
use crate::text::words::{self, Kind};

/// The weighted count at which a term has half of its greatest effect.
const SATURATION: f32 = 2.0;
/// A segment with fewer documents knows too few of a request's words to be worth asking.
const FEWEST_TO_KEEP_WORDS: usize = 16;

/// For each term, the documents that have it and what it is worth there.
#[derive(Debug)]
pub(super) struct Segment {
    pub documents: usize,
    pub vocabulary: Vocabulary,
    pub synonyms: Synonyms,
    /// Where each term's postings start, and where the last one's end.
    starts: Vec<u32>,
    postings: Vec<Posting>,
    /// The documents' words as written, and the term of each. Finding one is quicker than stemming it.
    words: Vocabulary,
    word_terms: Vec<u32>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Posting {
    pub document: u32,
    /// Before the term's rarity.
    pub weight: f32,
}

impl Segment {
    /// In order of document.
    pub fn postings(&self, term: usize) -> &[Posting] {
        match self.starts.get(term..=term + 1) {
            Some(&[start, end]) => self.postings.get(start as usize..end as usize).unwrap_or_default(),
            _ => &[],
        }
    }

    /// The stem of `word`, and its [place](Vocabulary::locate) among the terms.
    pub fn stem<'a>(&'a self, word: &'a str) -> (Cow<'a, str>, Result<usize, usize>) {
        if let Some(&term) = self.words.find(word).and_then(|word| self.word_terms.get(word)) {
            return (self.vocabulary.term(term as usize).into(), Ok(term as usize));
        }
        let stem = words::stem(word);
        let place = self.vocabulary.locate(&stem);
        (stem, place)
    }
}

#[derive(Default)]
pub(super) struct SegmentBuilder {
    /// Its numbers are the terms' provisional ids.
    pub stems: Stems,
    /// Each term's are in order of document.
    postings: Vec<(u32, Posting)>,
    pub documents: usize,
}

impl SegmentBuilder {
    /// Adds the next document.
    pub fn add(&mut self, texts: &[(Field, &str)]) {
        let mut lengths = [0.0; FIELDS];
        let mut mentions = Vec::with_capacity(texts.iter().map(|(_, text)| text.len() / 4).sum());
        for &(field, text) in texts {
            let length = self.read(field, text, &mut mentions);
            lengths[field as usize] += length;
        }
        mentions.sort_unstable_by_key(|&(term, field)| u64::from(term) << 8 | field as u64);
        let weight = |field: Field| field.weight(lengths[field as usize]);
        for same_term in mentions.chunk_by(|a, b| a.0 == b.0) {
            let by_field = same_term.chunk_by(|a, b| a.1 == b.1);
            let count: f32 =
                by_field.filter_map(|run| Some(weight(run.first()?.1) * (run.len() as f32).sqrt())).sum();
            let posting = Posting { document: self.documents as u32, weight: count / (count + SATURATION) };
            self.postings.extend(same_term.first().map(|&(term, _)| (term, posting)));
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
        let mut terms = vec![None; source.vocabulary.count()];
        for (id, term) in terms.iter_mut().enumerate() {
            for posting in source.postings(id) {
                if let Some(&Some(document)) = moved.get(posting.document as usize) {
                    let term = *term.get_or_insert_with(|| self.stems.number(source.vocabulary.term(id)));
                    self.postings.push((term, Posting { document, ..*posting }));
                }
            }
        }
        for (word, &old) in source.word_terms.iter().enumerate() {
            if let Some(&Some(term)) = terms.get(old as usize) {
                self.stems.remember(source.words.term(word), term);
            }
        }
    }

    pub fn finish(self) -> Segment {
        let mut counts = vec![0_u32; self.stems.count()];
        self.postings.iter().for_each(|&(term, _)| counts[term as usize] += 1);
        // Others number their stems here too, so some are in no document.
        let used = (0..).zip(&counts).filter(|(_, count)| **count > 0);
        let terms = vocabulary::sorted(used.map(|(term, &count)| (self.stems.text(term), (term, count))));

        // For each provisional id: the final one, and where its next posting goes.
        let (mut ids, mut next) = (vec![None; counts.len()], counts);
        let (mut starts, mut end) = (Vec::with_capacity(terms.len() + 1), 0);
        for (id, &(_, (term, count))) in (0_u32..).zip(&terms) {
            ids[term as usize] = Some(id);
            next[term as usize] = end;
            starts.push(end);
            end += count;
        }
        starts.push(end);
        let mut postings = vec![Posting::default(); self.postings.len()];
        for &(term, posting) in &self.postings {
            postings[next[term as usize] as usize] = posting;
            next[term as usize] += 1;
        }

        let words = self.stems.words().filter(|_| self.documents >= FEWEST_TO_KEEP_WORDS);
        let words =
            vocabulary::sorted(words.filter_map(|(word, term)| Some((word, (*ids.get(term as usize)?)?))));
        let vocabulary = Vocabulary::new(terms.iter().map(|(term, _)| *term));
        Segment {
            documents: self.documents,
            synonyms: Synonyms::in_vocabulary(&vocabulary),
            vocabulary,
            starts,
            postings,
            words: Vocabulary::new(words.iter().map(|(word, _)| *word)),
            word_terms: words.iter().map(|(_, term)| *term).collect(),
        }
    }

    /// Adds the terms of `text` to `mentions`, and returns its length in words.
    fn read(&mut self, field: Field, text: &str, mentions: &mut Vec<(u32, Field)>) -> f32 {
        let is_name = matches!(field, Field::Name | Field::Server);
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
            if kind != Kind::Filler || is_name || field == Field::Choice {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remembered_word_has_the_stem_and_term_of_a_fresh_one() {
        let mut builder = SegmentBuilder::default();
        for _ in 0..FEWEST_TO_KEEP_WORDS {
            builder.add(&[(Field::Name, "zebraCrossings"), (Field::Opening, "Lists running apples")]);
        }
        let (segment, mut copier) = (builder.finish(), SegmentBuilder::default());
        copier.copy(&segment, std::iter::once(0..segment.documents));
        for segment in [&segment, &copier.finish()] {
            assert!(segment.words.find("crossings").is_some());
            for word in ["zebra", "crossings", "crossed", "lists", "running", "runs", "apples", "pears"] {
                let stem = words::stem(word);
                assert_eq!(segment.stem(word), (stem.clone(), segment.vocabulary.locate(&stem)));
            }
        }
    }
}
