//! Turns a request's words into the index's terms.

use super::index::Index;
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

/// The terms of some text, each once and in order, with their weights.
#[derive(Clone, Debug, Default)]
pub(super) struct Terms {
    pub weights: Vec<(usize, f32)>,
    /// How much the text says, in words, whether or not the index knows them.
    pub length: f32,
}

impl Terms {
    pub fn of(index: &Index, text: &str) -> Self {
        let mut terms = Self { weights: Vec::with_capacity(text.len() / 2), length: 0.0 };
        words::each(text, |word, kind| {
            let (weight, length) = match kind {
                Kind::Content if english::is_vague(word) => (VAGUE, VAGUE),
                Kind::Content => (1.0, 1.0),
                Kind::Filler => (FILLER, 0.0),
                Kind::Joined => (1.0, 0.0),
                Kind::Pair => (PAIR, 0.5),
                Kind::Character => (CHARACTER, 0.0),
            };
            let (stem, place) = index.stem(word);
            terms.length += length;
            terms.add(english::hinted_by(word).iter().filter_map(|stem| index.vocabulary.find(stem)), HINT);
            terms.add(place.ok(), weight);
            if kind == Kind::Content {
                terms.add(index.synonyms(&stem).iter().copied(), weight * SYNONYM);
                terms.add_relatives(index, &stem, place, weight * PREFIX);
            }
        });
        for implied in values::shapes(text).flat_map(implied_by) {
            terms.add(index.vocabulary.find(implied), IMPLIED);
        }
        terms.settle()
    }

    pub fn union(parts: &[Self]) -> Self {
        let weights = parts.iter().flat_map(|part| part.weights.iter().copied()).collect();
        Self { weights, length: parts.iter().map(|part| part.length).sum() }.settle()
    }

    /// Terms that start with `stem`, and the longest that it starts with. They catch abbreviations,
    /// compounds, and the endings of languages that have no stemmer here.
    fn add_relatives(&mut self, index: &Index, stem: &str, place: Result<usize, usize>, weight: f32) {
        if let Some((last, _)) = stem.char_indices().nth(MIN_PREFIX_CHARS - 1) {
            let longer = index.vocabulary.extending(stem, place, MAX_EXTENSIONS);
            self.add(longer.clone(), weight / (longer.len() as f32).sqrt());
            self.add(index.vocabulary.opening(stem, place, last + 1), weight);
        }
    }

    fn add(&mut self, terms: impl IntoIterator<Item = usize>, weight: f32) {
        self.weights.extend(terms.into_iter().map(|term| (term, weight)));
    }

    fn settle(mut self) -> Self {
        self.weights.sort_unstable_by_key(|(term, _)| *term);
        self.weights.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            if same {
                kept.1 = kept.1.max(next.1);
            }
            same
        });
        self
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
