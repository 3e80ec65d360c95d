//! Turns a request's words into a corpus's terms.

use super::corpus::{Corpus, Part};
use super::synonyms;
use crate::text::english;
use crate::text::values::{self, Shape};
use crate::text::words::{self, Kind};

// What each kind of word counts, where an ordinary one counts 1.
const VAGUE: f32 = 0.6;
const FILLER: f32 = 0.1;
const PAIR: f32 = 0.7;
const CHARACTER: f32 = 0.2;
// What a term counts that the text only suggests.
const SYNONYM: f32 = 0.45;
const PREFIX: f32 = 0.3;
const HINT: f32 = 0.3;
const IMPLIED: f32 = 0.6;

const MIN_PREFIX_CHARS: usize = 3;
const MAX_EXTENSIONS: usize = 6;

/// A term, as one part of a corpus has it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Term<'a> {
    /// The start of `text`, which settles most comparisons.
    key: u64,
    pub text: &'a str,
    pub part: u32,
    pub id: u32,
}

/// A term that a clause has or suggests, and what it counts there.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mention<'a> {
    pub term: Term<'a>,
    pub clause: u32,
    pub weight: f32,
}

/// Collects the terms of a text's clauses.
pub(super) struct Reader<'a> {
    corpus: &'a Corpus<'a>,
    pub mentions: Vec<Mention<'a>>,
    /// How much each clause says, in words, whether or not the corpus knows them.
    pub lengths: Vec<f32>,
    /// The terms that start with the current word.
    longer: Vec<Term<'a>>,
}

impl<'a> Term<'a> {
    fn new((number, part): (u32, &'a Part), id: usize) -> Self {
        let vocabulary = &part.segment.vocabulary;
        Self { key: vocabulary.key(id), text: vocabulary.term(id), part: number, id: id as u32 }
    }

    /// Terms are taken in the order of their texts, so that sums round alike however the corpus is divided.
    pub fn order(&self) -> (u64, &'a str) {
        (self.key, self.text)
    }
}

impl<'a> Reader<'a> {
    pub fn new(corpus: &'a Corpus<'a>, bytes: usize) -> Self {
        Self { corpus, mentions: Vec::with_capacity(bytes / 2), lengths: Vec::new(), longer: Vec::new() }
    }

    pub fn read_clause(&mut self, text: &str) {
        let mut total = 0.0;
        words::each(text, |word, kind| {
            let (weight, length) = match kind {
                Kind::Content if english::is_vague(word) => (VAGUE, VAGUE),
                Kind::Content => (1.0, 1.0),
                Kind::Filler => (FILLER, 0.0),
                Kind::Joined => (1.0, 0.0),
                Kind::Pair => (PAIR, 0.5),
                Kind::Character => (CHARACTER, 0.0),
            };
            total += length;
            english::hinted_by(word).iter().for_each(|stem| self.add_stem(stem, HINT));
            self.add_word(word, weight, kind == Kind::Content);
        });
        values::shapes(text).flat_map(implied_by).for_each(|stem| self.add_stem(stem, IMPLIED));
        self.lengths.push(total);
    }

    /// Adds the word's own term and, if `is_content`, its synonyms and relatives.
    ///
    /// Relatives are the terms that start with its stem, and the longest that the stem starts with. They catch abbreviations,
    /// compounds, and the endings of languages that have no stemmer here. They compete, so only listed terms take part.
    fn add_word(&mut self, word: &str, weight: f32, is_content: bool) {
        let corpus = self.corpus;
        let Some(first) = corpus.parts.first() else { return };
        let (stem, first_place) = first.segment.stem(word);
        let synonyms = if is_content { synonyms::of(&stem) } else { &[] };
        let prefix = stem.char_indices().nth(MIN_PREFIX_CHARS - 1).filter(|_| is_content);
        let mut shorter = None::<Term<'a>>;
        for numbered @ (number, part) in (0..).zip(&*corpus.parts) {
            let (vocabulary, term) = (&part.segment.vocabulary, |id| Term::new(numbered, id));
            let place = if number == 0 { first_place } else { vocabulary.locate(&stem) };
            self.add(place.ok().map(term), weight);
            let found = synonyms.iter().filter_map(|&synonym| part.segment.synonyms.term(synonym));
            self.add(found.map(term), weight * SYNONYM);
            if let Some((last, _)) = prefix {
                let is_listed = |id: &usize| corpus.lists(part, *id);
                self.longer.extend(
                    vocabulary.extending(&stem, place).filter(is_listed).take(MAX_EXTENSIONS).map(term),
                );
                let found = vocabulary.openings(&stem, place, last + 1).find(is_listed).map(term);
                shorter = shorter.into_iter().chain(found).max_by_key(|term| term.text.len());
            }
        }
        let mut longer = std::mem::take(&mut self.longer);
        if corpus.parts.len() > 1 {
            longer.sort_unstable_by_key(Term::order);
            longer.dedup_by_key(|term| term.text);
            longer.truncate(MAX_EXTENSIONS);
        }
        let share = weight * PREFIX / (longer.len() as f32).sqrt();
        self.add(longer.drain(..), share);
        self.add(shorter, weight * PREFIX);
        self.longer = longer;
    }

    fn add_stem(&mut self, stem: &str, weight: f32) {
        let mut parts = (0..).zip(&*self.corpus.parts);
        self.add(parts.find_map(|part| Some(Term::new(part, part.1.segment.vocabulary.find(stem)?))), weight);
    }

    fn add(&mut self, terms: impl IntoIterator<Item = Term<'a>>, weight: f32) {
        let clause = self.lengths.len() as u32;
        self.mentions.extend(terms.into_iter().map(|term| Mention { term, clause, weight }));
    }
}

/// The stems that a value implies. The predictor weighs the other shapes, which say more about the server than the tool.
fn implied_by(shape: Shape) -> &'static [&'static str] {
    match shape {
        Shape::Url => &["url"],
        Shape::Email => &["email"],
        Shape::FileName | Shape::FilePath => &["file", "path"],
        Shape::Directory => &["directori", "path"],
        Shape::IssueKey | Shape::Repository | Shape::Channel | Shape::Commit => &[],
    }
}
