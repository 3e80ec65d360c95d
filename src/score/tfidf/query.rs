//! Turns a request's words into the index's terms.

use super::index::Index;
use crate::score::words::{self, Kind};

const W_FILLER: f32 = 0.3;
const W_JOINED: f32 = 0.7;
const W_PAIR: f32 = 0.6;
const W_CHAR: f32 = 0.3;
const W_SYNONYM: f32 = 0.4;
const W_LONGER: f32 = 0.3;
const W_SHORTER: f32 = 0.3;
const W_GLUED: f32 = 0.7;
const Q_PHRASE: f32 = 0.3;
const W_SHAPE: f32 = 0.5;
const MIN_PREFIX: f32 = 4.0;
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
        let mut terms = Self::default();
        let mut previous = String::new();
        let mut previous_stem = String::new();
        words::each(text, |word, kind| {
            let stem = words::stem(word);
            let (weight, length) = match kind {
                Kind::Content => (1.0, 1.0),
                Kind::Filler => (W_FILLER, 0.0),
                Kind::Joined => (W_JOINED, 0.0),
                Kind::Pair => (W_PAIR, 0.5),
                Kind::Character => (W_CHAR, 0.0),
            };
            terms.length += length;
            terms.add(index.vocabulary.find(&stem), weight);
            if kind == Kind::Content {
                terms.add(index.synonyms(&stem), W_SYNONYM);
                let min = MIN_PREFIX as usize;
                if stem.len() >= min {
                    terms.add(index.vocabulary.extending(&stem, MAX_EXTENSIONS), W_LONGER);
                    let shorter =
                        (min..stem.len()).rev().find_map(|end| index.vocabulary.find(stem.get(..end)?));
                    terms.add(shorter, W_SHORTER);
                }
                terms.add(index.vocabulary.find(&format!(" {previous_stem} {stem}")), Q_PHRASE);
                previous_stem = stem.to_string();
            }
            if matches!(kind, Kind::Content | Kind::Filler) {
                if !previous.is_empty() && word.len() > 1 {
                    previous.push_str(&stem);
                    terms.add(index.vocabulary.find(&previous), W_GLUED);
                }
                previous.clear();
                previous.push_str(word);
            }
        });
        for word in text.split_whitespace() {
            for implied in shape(word) {
                terms.add(index.vocabulary.find(implied), W_SHAPE);
            }
        }
        terms.settle()
    }

    pub fn union(parts: &[Self]) -> Self {
        let weights = parts.iter().flat_map(|part| part.weights.iter().copied()).collect();
        Self { weights, length: parts.iter().map(|part| part.length).sum() }.settle()
    }

    fn add(&mut self, terms: impl IntoIterator<Item = usize>, weight: f32) {
        self.weights.extend(terms.into_iter().map(|term| (term, weight)));
    }

    fn settle(mut self) -> Self {
        self.weights.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        self.weights.dedup_by_key(|(term, _)| *term);
        self
    }
}

/// The stems that a value implies by its shape: `notes.txt` is a file, though it does not say so.
fn shape(word: &str) -> &'static [&'static str] {
    let word = word
        .trim_matches(|c: char| matches!(c, '"' | '\'' | '`' | '(' | ')' | ',' | '?' | '!' | ':'))
        .trim_end_matches(['.', '\'', '"']);
    let extension = word.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_extension =
        (2..=4).contains(&extension.len()) && extension.bytes().all(|b| b.is_ascii_lowercase());
    match word {
        _ if word.starts_with("http://") || word.starts_with("https://") || word.starts_with("www.") => {
            &["url"]
        }
        _ if is_extension && word.contains('@') => &["email"],
        _ if matches!(extension, "com" | "org" | "net" | "io") => &["url"],
        _ if is_extension => &["file", "path"],
        _ if word.starts_with('/') || word.starts_with("~/") || word.starts_with("./") => {
            &["directori", "path"]
        }
        _ => &[],
    }
}
