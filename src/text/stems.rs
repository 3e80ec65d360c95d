//! Numbers the stems of many texts, and stems each distinct word only once.

use std::collections::HashMap;

use super::words;

/// Stems are numbered in order of arrival.
#[derive(Default)]
pub(crate) struct Stems {
    by_word: HashMap<Box<str>, u32>,
    by_stem: HashMap<Box<str>, u32>,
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

    /// [`words::content_stems`], as numbers.
    pub fn of_content(&mut self, text: &str) -> Vec<u32> {
        words::filter_map(text, |word, kind| kind.is_content().then(|| self.of_word(word)))
    }

    pub fn text(&self, stem: u32) -> &str {
        &self.texts[stem as usize]
    }

    pub fn count(&self) -> usize {
        self.texts.len()
    }
}
