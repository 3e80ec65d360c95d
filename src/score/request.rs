//! Bounds a request and finds its parts.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::text;

/// A request up to this size, on few lines, is scored as it is.
const PLAIN_BYTES: usize = 1200;
const PLAIN_LINES: usize = 6;
/// How much of each end of a longer text is read.
const WINDOW_BYTES: usize = 4096;
/// How much of each end is kept.
const KEPT_BYTES: usize = PLAIN_BYTES / 2 - 1;
const SENTENCE_BYTES: usize = 300;
/// Clauses past this many join the last.
const MAX_CLAUSES: usize = 12;
const MIN_CLAUSE_WORDS: usize = 3;

/// The part of a text that is worth scoring.
pub(crate) struct Request<'a>(Cow<'a, str>);

impl<'a> Request<'a> {
    /// People put their question before or after what they paste, so a long text is cut down to
    /// the prose at its two ends. The time taken does not depend on its length.
    pub fn new(text: &'a str) -> Self {
        if text.len() <= PLAIN_BYTES && text.lines().nth(PLAIN_LINES).is_none() {
            return Self(text.trim().into());
        }
        let head = text::head(text, WINDOW_BYTES);
        let mut pieces = sentences(head);
        if text.len() > 2 * WINDOW_BYTES {
            pieces.extend(sentences(tail(text, WINDOW_BYTES)));
        } else {
            pieces = sentences(text);
        }
        let prose = prose(&pieces);
        let opening = within_budget(prose.iter().map(|piece| text::head(piece, SENTENCE_BYTES)));
        let rest = prose.iter().skip(opening.len()).rev();
        let mut closing = within_budget(rest.map(|piece| tail(piece, SENTENCE_BYTES)));
        if let Some(last) = prose.last().filter(|last| closing.is_empty() && last.len() > SENTENCE_BYTES) {
            let unread = last.len() - SENTENCE_BYTES;
            closing.push(tail(last, unread.min(SENTENCE_BYTES)));
        }
        let kept: Vec<_> = opening.into_iter().chain(closing.into_iter().rev()).collect();
        Self(kept.join("\n").into())
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    /// The sentences, cut again at commas and conjunctions. Together they hold the whole text.
    pub fn clauses(&self) -> Vec<&str> {
        let text = self.text();
        let mut cuts = vec![0];
        let (mut at, mut words, mut ended) = (0, 0, false);
        for word in text.split_inclusive(|c: char| c.is_whitespace() || is_wide_stop(c) || c == '，') {
            let bare = word.trim_end();
            let joins = matches!(bare, "and" | "then" | "also" | "plus");
            if (ended || joins) && words >= MIN_CLAUSE_WORDS && cuts.len() < MAX_CLAUSES {
                cuts.push(at);
                words = 0;
            }
            at += word.len();
            words += length_in_words(bare);
            ended = ends_sentence(word) || bare.ends_with([',', '，']) || (ended && bare.is_empty());
        }
        if words < MIN_CLAUSE_WORDS && cuts.len() > 1 {
            cuts.pop();
        }
        let ends = cuts.iter().skip(1).copied().chain([text.len()]);
        cuts.iter().zip(ends).filter_map(|(&start, end)| text.get(start..end)).map(str::trim).collect()
    }
}

fn length_in_words(word: &str) -> usize {
    if word.is_ascii() {
        return usize::from(!word.is_empty());
    }
    (word.chars().filter(|&c| super::words::is_unspaced(c)).count() / 2).max(1)
}

fn is_wide_stop(c: char) -> bool {
    matches!(c, '。' | '！' | '？' | '；')
}

/// `word` comes with the space that follows it.
fn ends_sentence(word: &str) -> bool {
    let bare = word.trim_end();
    word.ends_with('\n')
        || bare.ends_with(is_wide_stop)
        || (bare.ends_with(['.', '!', '?', ';']) && !bare.ends_with("e.g.") && !bare.ends_with("i.e."))
}

/// The sentences and lines of `text`, trimmed, without the empty ones.
pub(crate) fn sentences(text: &str) -> Vec<&str> {
    let mut sentences = Vec::new();
    let (mut start, mut end) = (0, 0);
    for word in text.split_inclusive(|c: char| c.is_whitespace() || is_wide_stop(c)) {
        end += word.len();
        if ends_sentence(word) || end == text.len() {
            sentences.extend(text.get(start..end).map(str::trim).filter(|sentence| !sentence.is_empty()));
            start = end;
        }
    }
    sentences
}

/// The first and last pieces, and those between that a person seems to have written: mostly
/// letters, and not one of several that differ only in their numbers.
fn prose<'a>(pieces: &[&'a str]) -> Vec<&'a str> {
    let letters = |piece: &str| piece.chars().filter(|c| c.is_alphabetic()).collect::<String>();
    let (mut seen, mut repeated) = (BTreeSet::new(), BTreeSet::new());
    for piece in pieces {
        repeated.extend(seen.replace(letters(piece)));
    }
    let is_prose = |piece: &str| {
        let symbols = piece.bytes().filter(|b| b.is_ascii_digit() || b.is_ascii_punctuation()).count();
        symbols * 5 <= piece.chars().count() && !repeated.contains(&letters(piece))
    };
    let kept =
        pieces.iter().enumerate().filter(|&(at, piece)| at == 0 || at + 1 == pieces.len() || is_prose(piece));
    kept.map(|(_, piece)| *piece).collect()
}

fn within_budget<'a>(pieces: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut bytes = 0;
    let fits = |piece: &&str| {
        bytes += piece.len() + 1;
        bytes <= KEPT_BYTES
    };
    pieces.take_while(fits).collect()
}

/// The longest end of `text` that has at most `bytes` bytes.
fn tail(text: &str, bytes: usize) -> &str {
    (text.len().saturating_sub(bytes)..=text.len()).find_map(|start| text.get(start..)).unwrap_or_default()
}
