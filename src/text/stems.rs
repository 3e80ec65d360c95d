//! Numbers the stems of many texts, and stems each distinct word only once.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hasher, RandomState};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::words::{self, Kind};

/// Stems are numbered in order of arrival.
#[derive(Default)]
pub(crate) struct Stems {
    by_word: HashMap<Box<str>, u32, WordHasher>,
    by_stem: HashMap<Box<str>, u32, WordHasher>,
    texts: Vec<Box<str>>,
}

impl Stems {
    /// The number of the stem of a word from [`words::each`].
    pub fn of_word(&mut self, word: &str) -> u32 {
        if let Some(&stem) = self.by_word.get(word) {
            return stem;
        }
        let stem = self.number(&words::stem(word));
        self.by_word.insert(word.into(), stem);
        stem
    }

    pub fn number(&mut self, stem: &str) -> u32 {
        if let Some(&number) = self.by_stem.get(stem) {
            return number;
        }
        let number = self.texts.len() as u32;
        self.by_stem.insert(stem.into(), number);
        self.texts.push(stem.into());
        number
    }

    /// Notes a word whose stem is already known.
    pub fn remember(&mut self, word: &str, stem: u32) {
        self.by_word.insert(word.into(), stem);
    }

    /// [`words::content_stems`], as numbers.
    pub fn of_content(&mut self, text: &str) -> Vec<u32> {
        let mut stems = Vec::new();
        words::each(text, |word, kind| {
            if matches!(kind, Kind::Content | Kind::Pair) {
                stems.push(self.of_word(word));
            }
        });
        stems
    }

    pub fn text(&self, stem: u32) -> &str {
        self.texts.get(stem as usize).map_or("", |text| text)
    }

    pub fn count(&self) -> usize {
        self.texts.len()
    }

    /// Each word with its stem, in no particular order.
    pub fn words(&self) -> impl Iterator<Item = (&str, u32)> {
        self.by_word.iter().map(|(word, &stem)| (&**word, stem))
    }
}

/// Several times as fast on words as the standard hasher, and like it seeded at random, since others write the words.
#[derive(Clone, Copy)]
struct WordHasher(u64);

impl Default for WordHasher {
    fn default() -> Self {
        Self(RandomState::new().hash_one(0_u8))
    }
}

impl BuildHasher for WordHasher {
    type Hasher = Self;

    fn build_hasher(&self) -> Self {
        *self
    }
}

impl Hasher for WordHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = xxh3_64_with_seed(bytes, self.0);
    }

    /// `str` ends itself with a marker, which a key of one string does not need.
    fn write_u8(&mut self, _: u8) {}

    fn finish(&self) -> u64 {
        self.0
    }
}
