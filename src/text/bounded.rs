//! Bounds a request and finds its parts.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::text;

/// A request up to this size, on few lines, is scored as it is.
const PLAIN_BYTES: usize = 2000;
const PLAIN_LINES: usize = 12;
/// How much of each end of a longer text is read, and how much is kept.
const WINDOW_BYTES: usize = 4096;
const KEPT_BYTES: usize = 600;
/// A longer sentence is cut down to its two ends.
const SENTENCE_BYTES: usize = 500;
/// Beyond this many clauses, those in the middle are joined.
pub(crate) const MAX_CLAUSES: usize = 12;
const MIN_CLAUSE_WORDS: usize = 3;

/// The part of a text that is worth scoring.
///
/// People put their question before or after what they paste, so a long text is cut down to
/// the prose at its two ends. The time taken does not depend on its length.
pub(crate) fn bound(text: &str) -> Cow<'_, str> {
    if text.len() <= PLAIN_BYTES && text.lines().nth(PLAIN_LINES).is_none() {
        return text.trim().into();
    }
    let mut sentences = if text.len() > 2 * WINDOW_BYTES { end_sentences(text) } else { sentences(text) };
    sentences = sentences.into_iter().flat_map(ends).filter(|sentence| !sentence.is_empty()).collect();
    let prose = prose(&sentences);
    if prose.is_empty() {
        return text::head(text, SENTENCE_BYTES).trim().into();
    }
    let opening = text::fitting(prose.iter().copied(), KEPT_BYTES);
    let closing = text::fitting(prose[opening.len()..].iter().copied().rev(), KEPT_BYTES);
    let kept: Vec<_> = opening.into_iter().chain(closing.into_iter().rev()).collect();
    kept.join("\n").into()
}

/// The sentences of a [bounded](bound) text, cut again at commas and conjunctions. Together they hold the whole text.
pub(crate) fn clauses(text: &str) -> Vec<&str> {
    let mut cuts = vec![0];
    let (mut at, mut words, mut ended) = (0, 0, false);
    for word in text.split_inclusive(|c: char| c.is_whitespace() || is_wide_stop(c) || c == '，') {
        let bare = word.trim_end();
        let joins = matches!(bare, "and" | "then" | "also" | "plus");
        if (ended || joins) && words >= MIN_CLAUSE_WORDS {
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
    if cuts.len() > MAX_CLAUSES {
        cuts.drain(MAX_CLAUSES / 2..cuts.len() - MAX_CLAUSES / 2);
    }
    let ends = cuts.iter().skip(1).copied().chain([text.len()]);
    cuts.iter().zip(ends).filter_map(|(&start, end)| text.get(start..end)).map(str::trim).collect()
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

/// The sentences within the two windows, less those that the windows cut.
fn end_sentences(text: &str) -> Vec<&str> {
    let mut opening = sentences(text::head(text, WINDOW_BYTES));
    let closing = sentences(text::tail(text, WINDOW_BYTES));
    opening.truncate(opening.len().saturating_sub(1).max(1));
    opening.extend(closing.iter().skip(usize::from(closing.len() > 1)));
    opening
}

/// For each of `texts`, how many of them differ from it only in numbers and punctuation.
fn repeats(texts: &[&str]) -> Vec<usize> {
    let keys: Vec<_> = texts.iter().map(|text| text.replace(|c: char| !c.is_alphabetic(), "")).collect();
    let mut counts = BTreeMap::<_, usize>::new();
    keys.iter().for_each(|key| *counts.entry(key).or_default() += 1);
    keys.iter().map(|key| counts[key]).collect()
}

/// A sentence, or the two ends of an overlong one. Each stops where a log that lost its line breaks begins.
fn ends(sentence: &str) -> [&str; 2] {
    const RUN: usize = 4;
    const OFTEN: usize = 8;
    if sentence.len() <= SENTENCE_BYTES {
        return [sentence, ""];
    }
    let words: Vec<_> = sentence.split_inclusive(char::is_whitespace).collect();
    let repeats = repeats(&words);
    let is_log = |run: &[usize]| run.iter().all(|&count| count >= OFTEN);
    let before = repeats.windows(RUN).position(is_log).unwrap_or(words.len());
    let after = repeats.windows(RUN).rev().position(is_log).unwrap_or(words.len());
    let opening = words.iter().take(before).map(|word| word.len()).sum::<usize>();
    let closing = words.iter().rev().take(after).map(|word| word.len()).sum::<usize>();
    let half = SENTENCE_BYTES / 2;
    [text::head(sentence, opening.min(half)).trim(), text::tail(sentence, closing.min(half)).trim()]
}

/// The sentences that a person seems to have written. None is repeated, and all but the first
/// and last are mostly letters and open with no timestamp.
fn prose<'a>(sentences: &[&'a str]) -> Vec<&'a str> {
    let is_worded = |sentence: &str| {
        let symbols = sentence.bytes().filter(|b| b.is_ascii_digit() || b.is_ascii_punctuation()).count();
        let leading_digits = sentence.bytes().take(12).filter(u8::is_ascii_digit).count();
        symbols * 4 <= sentence.chars().count() && leading_digits < 6
    };
    let kept = sentences.iter().zip(repeats(sentences)).enumerate().filter(|&(at, (sentence, repeats))| {
        repeats == 1 && (at == 0 || at + 1 == sentences.len() || is_worded(sentence))
    });
    kept.map(|(_, (sentence, _))| *sentence).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clauses_end_at_sentences_commas_and_conjunctions() {
        let request = bound("Hi! Find salt and pepper, e.g. in v1.2 of the list and then mail it. Thanks");
        assert_eq!(
            clauses(&request),
            ["Hi! Find salt", "and pepper, e.g. in v1.2 of the list", "and then mail it. Thanks"]
        );
        assert_eq!(clauses(&bound("查询明天的天气。给老板发邮件")), ["查询明天的天气。", "给老板发邮件"]);
    }

    #[test]
    fn the_last_of_many_clauses_stands_alone() {
        let text = format!("{}now mail it", "one two three, ".repeat(40));
        let request = bound(&text);
        assert_eq!((clauses(&request).len(), clauses(&request).pop()), (MAX_CLAUSES, Some("now mail it")));
    }

    #[test]
    fn any_long_text_is_bounded_and_keeps_something() {
        let essay: String = (0..5000).map(|n| format!("Say {}. ", "ab".repeat(n % 40 + 1))).collect();
        for text in ["天".repeat(1 << 18), "x".repeat(1 << 20), "same line\n".repeat(9999), essay] {
            assert!((1..=2 * KEPT_BYTES).contains(&bound(&text).len()));
        }
    }
}
