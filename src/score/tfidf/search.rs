//! Turns a text into terms, and scores the documents of a corpus by them.

use std::collections::{BTreeMap, BTreeSet};

use super::corpus::{Corpus, Hits};
use crate::text::bounded::{MAX_CLAUSES, bound, clauses};
use crate::text::english;
use crate::text::values::{self, ValueKind};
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

/// Evidence is divided by the text's length to this power. A long text matches more by chance,
/// but most of its words are not about the tool.
const LENGTH_POWER: f32 = 0.3;
/// How much a document's best clause counts beside the whole text.
const BEST_CLAUSE: f32 = 0.4;
/// The evidence that scores 0.5.
const HALF: f32 = 0.7;
/// Imagined further tools that share no word with the real ones, since a few say little about what is rare.
const PADDING: f32 = 8.0;

/// The terms that one text has or suggests, and where they occur in a corpus.
pub(super) struct TermSearch<'a> {
    corpus: &'a Corpus<'a>,
    /// Sorted, so that sums round alike however the corpus is divided.
    terms: BTreeMap<String, SoughtTerm<'a>>,
    /// How much each clause says, in words, whether or not the corpus knows them.
    lengths: Vec<f32>,
}

struct SoughtTerm<'a> {
    /// What it counts in each clause.
    weights: [f32; MAX_CLAUSES],
    /// Inverse document frequency among the listed documents, scaled to be 1 for a term of one document.
    rarity: f32,
    hits: Vec<Hits<'a>>,
}

impl SoughtTerm<'_> {
    /// What it counts in the whole text.
    fn weight(&self) -> f32 {
        self.weights.into_iter().fold(0.0, f32::max)
    }
}

impl<'a> TermSearch<'a> {
    pub fn new(corpus: &'a Corpus<'a>, text: &str) -> Self {
        let mut search = Self { corpus, terms: BTreeMap::new(), lengths: Vec::new() };
        clauses(&bound(text)).into_iter().for_each(|clause| search.read_clause(clause));
        search
    }

    /// The evidence for each document, from 0 up.
    pub fn evidence(&self) -> Vec<f32> {
        let visibility = &self.corpus.visibility;
        let mut whole = self.sums(SoughtTerm::weight, self.lengths.iter().sum());
        if self.lengths.len() == 1 {
            return whole;
        }
        let (overall, mut best) = (visibility.best(&whole), vec![0.0_f32; whole.len()]);
        for (clause, &length) in self.lengths.iter().enumerate() {
            let sums = self.sums(|term| term.weights[clause], length);
            // Halfway to the overall peak, so that a wordy clause does not crowd out a terse one.
            let peak = visibility.best(&sums);
            let scale = if peak > 0.0 { (overall / peak).sqrt() } else { 1.0 };
            best.iter_mut().zip(sums).for_each(|(best, sum)| *best = best.max(sum * scale));
        }
        whole.iter_mut().zip(best).for_each(|(whole, best)| *whole += BEST_CLAUSE * (best - *whole));
        whole
    }

    /// The terms that the document at `position` has, with what each adds, before the text's length is allowed for.
    pub fn matches(self, position: usize) -> Vec<(String, f32)> {
        let matches = self.terms.into_iter().filter_map(|(text, term)| {
            let (_, weight) =
                term.hits.iter().flat_map(|hits| hits.each()).find(|&(at, _)| at == position)?;
            Some((text, term.weight() * term.rarity * weight))
        });
        matches.collect()
    }

    /// What the terms add up to in each document, for a text of `length` words.
    fn sums(&self, weight: impl Fn(&SoughtTerm<'a>) -> f32, length: f32) -> Vec<f32> {
        let mut sums = vec![0.0; self.corpus.visibility.tools];
        let scale = length.max(1.0).powf(-LENGTH_POWER);
        for term in self.terms.values().filter(|term| weight(term) > 0.0) {
            let factor = scale * weight(term) * term.rarity;
            let hits = term.hits.iter().flat_map(|hits| hits.each());
            hits.for_each(|(position, weight)| sums[position] += factor * weight);
        }
        sums
    }

    fn read_clause(&mut self, text: &str) {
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
            let stem = words::stem(word);
            self.add(&stem, weight);
            english::hinted_by(word).iter().for_each(|hint| self.add(hint, HINT));
            if kind == Kind::Content {
                english::synonyms(&stem).for_each(|synonym| self.add(synonym, weight * SYNONYM));
                self.add_relatives(&stem, weight * PREFIX);
            }
        });
        values::kinds(text).flat_map(implied_by).for_each(|stem| self.add(stem, IMPLIED));
        self.lengths.push(total);
    }

    /// Adds the terms that start with `stem`, and the longest that it starts with. They catch abbreviations, compounds,
    /// and the endings of languages that have no stemmer here. They compete, so only listed terms take part.
    fn add_relatives(&mut self, stem: &str, weight: f32) {
        if stem.chars().count() < MIN_PREFIX_CHARS {
            return;
        }
        let (corpus, mut longer) = (self.corpus, BTreeSet::new());
        for part in &*corpus.parts {
            let listed = part.segment.extending(stem).filter(|term| corpus.lists(part, term));
            longer.extend(listed.take(MAX_EXTENSIONS));
        }
        let share = weight / (longer.len().min(MAX_EXTENSIONS) as f32).sqrt();
        longer.into_iter().take(MAX_EXTENSIONS).for_each(|term| self.add(term, share));

        let shorter = stem.char_indices().skip(MIN_PREFIX_CHARS).map(|(end, _)| stem.split_at(end).0);
        let is_listed = |term: &&str| corpus.parts.iter().any(|part| corpus.lists(part, term));
        if let Some(longest) = shorter.filter(is_listed).max_by_key(|term| term.len()) {
            self.add(longest, weight);
        }
    }

    /// Notes that `text` counts at least `weight` in the clause that is being read.
    fn add(&mut self, text: &str, weight: f32) {
        let corpus = self.corpus;
        let term = self.terms.entry(text.to_owned()).or_insert_with(|| {
            let (hits, visibility): (Vec<_>, _) = (corpus.hits(text).collect(), &corpus.visibility);
            let having = hits.iter().flat_map(|hits| hits.each()).filter(|&(at, _)| visibility.lists(at));
            let idf =
                |having: usize| ((visibility.listed_count as f32 + PADDING) / having.max(1) as f32).ln();
            SoughtTerm { weights: [0.0; MAX_CLAUSES], rarity: idf(having.count()) / idf(1), hits }
        });
        let in_clause = &mut term.weights[self.lengths.len()];
        *in_clause = in_clause.max(weight);
    }
}

/// The stems that a value implies. The predictor weighs the other kinds, which say more about the server than the tool.
fn implied_by(kind: ValueKind) -> &'static [&'static str] {
    match kind {
        ValueKind::Url => &["url"],
        ValueKind::Email => &["email"],
        ValueKind::FileName | ValueKind::FilePath => &["file", "path"],
        ValueKind::Directory => &["directori", "path"],
        ValueKind::IssueKey | ValueKind::Repository | ValueKind::Channel | ValueKind::Commit => &[],
    }
}

/// Maps evidence into `0..1`, keeping its order.
pub(super) fn into_scores(evidence: Vec<f32>) -> Vec<f32> {
    evidence.into_iter().map(|value| value / (value + HALF)).collect()
}
