use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::fields::{FIELDS, Field};
use super::vocabulary::Vocabulary;
use crate::text::english;
use crate::text::words::{self, Kind};

/// The weighted count at which a term has half of its greatest effect.
const SATURATION: f32 = 2.0;
/// Imagined further tools that share no word with the real ones, since a few say little about what is rare.
const PADDING: f32 = 8.0;

/// For each term, the documents that have it and what it is worth there.
#[derive(Debug, Default)]
pub(super) struct Index {
    pub documents: usize,
    pub vocabulary: Vocabulary,
    /// Where each term's postings start, and where the last one's end.
    starts: Vec<usize>,
    postings: Vec<Posting>,
    /// The documents' words as written, and the term of each. Finding one is quicker than stemming it.
    words: Vocabulary,
    word_terms: Vec<u32>,
    /// The stems that have synonyms here, and the terms of those.
    synonym_stems: Vocabulary,
    synonyms: Vec<Box<[usize]>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Posting {
    pub document: u32,
    pub weight: f32,
}

impl Index {
    /// In order of document.
    pub fn postings(&self, term: usize) -> &[Posting] {
        match self.starts.get(term..=term + 1) {
            Some(&[start, end]) => self.postings.get(start..end).unwrap_or_default(),
            _ => &[],
        }
    }

    /// What `term` is worth in `document`, or 0.
    pub fn weight(&self, term: usize, document: usize) -> f32 {
        let postings = self.postings(term);
        let found = postings.binary_search_by_key(&document, |posting| posting.document as usize);
        found.ok().and_then(|at| postings.get(at)).map_or(0.0, |posting| posting.weight)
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

    pub fn synonyms(&self, stem: &str) -> &[usize] {
        self.synonym_stems.find(stem).and_then(|id| self.synonyms.get(id)).map_or(&[], |terms| terms)
    }
}

/// Terms have provisional ids here, in order of arrival.
#[derive(Default)]
pub(super) struct IndexBuilder {
    terms: HashMap<Box<str>, u32>,
    /// The term of each word, which saves stemming it again.
    words: HashMap<Box<str>, u32>,
    postings: Vec<(u32, Posting)>,
    documents: usize,
}

impl IndexBuilder {
    /// Adds the next document.
    pub fn add(&mut self, texts: &[(Field, &str)]) {
        let mut lengths = [0.0; FIELDS];
        let mut mentions = Vec::new();
        for &(field, text) in texts {
            let length = self.read(field, text, &mut mentions);
            lengths.get_mut(field as usize).into_iter().for_each(|total| *total += length);
        }
        mentions.sort_unstable_by_key(|&(term, field)| (term, field as u8));
        let weight = |field: Field| field.weight(lengths.get(field as usize).copied().unwrap_or_default());
        for same_term in mentions.chunk_by(|a, b| a.0 == b.0) {
            let by_field = same_term.chunk_by(|a, b| a.1 == b.1);
            let count: f32 =
                by_field.filter_map(|run| Some(weight(run.first()?.1) * (run.len() as f32).sqrt())).sum();
            let posting = Posting { document: self.documents as u32, weight: count / (count + SATURATION) };
            self.postings.extend(same_term.first().map(|&(term, _)| (term, posting)));
        }
        self.documents += 1;
    }

    pub fn finish(self) -> Index {
        let mut terms: Vec<_> = self.terms.into_iter().collect();
        terms.sort_unstable();
        let vocabulary = Vocabulary::new(terms.iter().map(|(term, _)| &**term));

        let mut counts = vec![0; terms.len()];
        for (term, _) in &self.postings {
            counts.get_mut(*term as usize).into_iter().for_each(|count| *count += 1);
        }
        // For each provisional id: where its next posting goes, and its rarity.
        let mut slots = vec![(0, 0.0); terms.len()];
        let mut starts = Vec::with_capacity(terms.len() + 1);
        let mut end = 0;
        for (_, term) in &terms {
            starts.push(end);
            if let (Some(slot), Some(&count)) = (slots.get_mut(*term as usize), counts.get(*term as usize)) {
                *slot = (end, rarity(count, self.documents));
                end += count;
            }
        }
        starts.push(end);
        let mut postings = vec![Posting::default(); end];
        for (term, posting) in self.postings {
            if let Some((next, rarity)) = slots.get_mut(term as usize)
                && let Some(place) = postings.get_mut(*next)
            {
                *place = Posting { weight: posting.weight * *rarity, ..posting };
                *next += 1;
            }
        }

        let mut ids = vec![0; terms.len()];
        for (id, (_, term)) in (0..).zip(&terms) {
            ids.get_mut(*term as usize).into_iter().for_each(|slot| *slot = id);
        }
        let mut words: Vec<_> = self.words.into_iter().collect();
        words.sort_unstable();
        let synonyms = synonyms(&vocabulary);
        Index {
            documents: self.documents,
            vocabulary,
            starts,
            postings,
            words: Vocabulary::new(words.iter().map(|(word, _)| &**word)),
            word_terms: words
                .iter()
                .map(|(_, term)| ids.get(*term as usize).copied().unwrap_or_default())
                .collect(),
            synonym_stems: Vocabulary::new(synonyms.keys().map(|stem| &**stem)),
            synonyms: synonyms.into_values().map(|terms| terms.into_iter().collect()).collect(),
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
                mentions.push((self.word(word), field));
            }
        });
        // A name is also a term as a whole, however its parts are separated.
        if !joined.is_empty() {
            let whole = (self.word(&joined), field);
            if mentions.last() != Some(&whole) {
                mentions.push(whole);
            }
        }
        length
    }

    fn word(&mut self, word: &str) -> u32 {
        if let Some(&term) = self.words.get(word) {
            return term;
        }
        let term = self.term(&words::stem(word));
        self.words.insert(word.into(), term);
        term
    }

    fn term(&mut self, term: &str) -> u32 {
        if let Some(&id) = self.terms.get(term) {
            return id;
        }
        let id = self.terms.len() as u32;
        self.terms.insert(term.into(), id);
        id
    }
}

/// Inverse document frequency, scaled to be 1 for a term of one document.
fn rarity(having: usize, documents: usize) -> f32 {
    let idf = |having: f32| ((documents as f32 + PADDING) / having).ln();
    idf(having as f32) / idf(1.0)
}

fn synonyms(vocabulary: &Vocabulary) -> BTreeMap<Cow<'static, str>, BTreeSet<usize>> {
    let mut synonyms = BTreeMap::<_, BTreeSet<_>>::new();
    for group in english::SYNONYMS {
        let stems: Vec<_> = group.split(' ').map(words::stem).collect();
        for (stem, term) in stems.iter().filter_map(|stem| Some((stem, vocabulary.find(stem)?))) {
            for other in stems.iter().filter(|other| *other != stem) {
                synonyms.entry(other.clone()).or_default().insert(term);
            }
        }
    }
    synonyms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remembered_word_has_the_stem_and_term_of_a_fresh_one() {
        let mut builder = IndexBuilder::default();
        builder.add(&[(Field::Name, "zebraCrossings"), (Field::Opening, "Lists running apples")]);
        let index = builder.finish();
        for word in ["zebra", "crossings", "crossed", "lists", "running", "runs", "apples", "pears"] {
            let stem = words::stem(word);
            assert_eq!(index.stem(word), (stem.clone(), index.vocabulary.locate(&stem)));
        }
    }
}
