//! The values that a description lists, as in "one of: a, b" or "(e.g. 'a' or 'b')".

use super::{ends_with_words, is_negated, last_sentence, words};
use crate::text::english;

/// Words that announce all of a parameter's values, and those that announce some.
#[rustfmt::skip]
const ALL_FOLLOW: [&str; 20] = [
    "one of", "any of", "following", "either", "can be", "may be", "must be", "should be", "enum", "choices", "options",
    "values", "supported", "available", "allowed", "accepted", "accepts", "valid", "choose from", "are",
];
const SOME_FOLLOW: [&str; 12] = [
    "e g",
    "eg",
    "such as",
    "like",
    "example",
    "examples",
    "example values",
    "instance",
    "include",
    "includes",
    "例如",
    "比如",
];
/// In a bare list these describe the parameter, or name a kind of value, and are no values themselves.
const NOT_VALUES: [&str; 12] = [
    "optional", "required", "default", "id", "name", "email", "url", "path", "string", "number", "null",
    "username",
];
const SEPARATORS: [&str; 10] = [",", "|", " or ", " and ", "，", "、", "또는", "または", "或", " oder "];
const QUOTES: [(char, char); 6] =
    [('\'', '\''), ('"', '"'), ('`', '`'), ('“', '”'), ('‘', '’'), ('「', '」')];
/// The most words in a value that has no quotes.
const BARE_WORDS: usize = 3;
/// The words of a sentence that is only an opening, such as "For example,".
const CUE_WORDS: usize = 2;
/// Bounds the work on one description.
const OPENINGS: usize = 16;

pub(super) struct List<'a> {
    pub values: Vec<&'a str>,
    /// The values are examples, so there may be others.
    pub is_open: bool,
}

/// What stands before a list.
#[derive(Clone, Copy, PartialEq)]
enum Cue {
    /// Words that announce all values.
    All,
    /// The same, and then a colon.
    Heading,
    /// Words that announce examples.
    Some,
    /// A colon or a bracket alone, which may as well open a remark.
    Punctuation,
}

/// The first list of all values, or else the first list of examples.
pub(super) fn find(description: &str) -> Option<List<'_>> {
    let is_boundary = |&(_, c): &(usize, char)| c.is_whitespace() || ":：([（".contains(c);
    let spans: Vec<_> = quoted_spans(description).collect();
    let starts = description.char_indices().filter(is_boundary).map(|(at, c)| at + c.len_utf8());
    let is_quoted = |at: usize| spans.iter().any(|(span, _)| span.start < at && at < span.end);
    let splits =
        [0].into_iter().chain(starts).filter(|&at| !is_quoted(at)).map(|at| description.split_at(at));
    let openings = splits.filter_map(|(before, rest)| Some((before, rest, cue(before)?)));
    // Two words that only a comma parts, with nothing before them, are as likely the start of a sentence.
    let is_sure = |list: &List<'_>, before: &str, rest: &str| {
        !before.is_empty() || list.values.len() > 2 || leading_quote(rest).is_some() || !rest.contains(',')
    };
    let lists = openings.take(OPENINGS).filter_map(|(before, rest, cue)| {
        list(rest, cue).filter(|list| is_sure(list, before, rest) && !is_negated(before))
    });
    lists.min_by_key(|list| list.is_open)
}

/// Each text in quotes, and the bytes that it takes with them.
pub(super) fn quoted_spans(text: &str) -> impl Iterator<Item = (std::ops::Range<usize>, &str)> {
    let mut end = 0;
    text.char_indices().filter_map(move |(at, _)| {
        let (before, rest) = text.split_at(at);
        let is_free = at >= end && !before.ends_with(|c: char| c.is_ascii_alphanumeric());
        let (value, after) = is_free.then(|| leading_quote(rest))??;
        end = text.len() - after.len();
        Some((at..end, value))
    })
}

/// The text in the quotes that `text` starts with, and what follows them.
fn leading_quote(text: &str) -> Option<(&str, &str)> {
    let (inner, close) = QUOTES.iter().find_map(|&(open, close)| Some((text.strip_prefix(open)?, close)))?;
    let (value, after) = inner.split_once(close)?;
    // Otherwise it was an apostrophe.
    (!after.starts_with(|c: char| c.is_ascii_alphanumeric())).then_some((value, after))
}

/// What `before` announces. Later sentences often speak of other things, so there a list needs words of its own.
fn cue(before: &str) -> Option<Cue> {
    let last = before.trim_end();
    let follows = |cues: &[&str]| cues.iter().any(|cue| ends_with_words(before, cue));
    let (sentence, is_first) = last_sentence(before);
    if follows(&SOME_FOLLOW) {
        return (is_first || words(sentence).count() <= CUE_WORDS).then_some(Cue::Some);
    }
    let is_conditional = || words(sentence).any(|word| matches!(word.as_str(), "if" | "when" | "each"));
    if follows(&ALL_FOLLOW) && !last.ends_with(['.', ',']) {
        let cue = if last.ends_with([':', '[']) { Cue::Heading } else { Cue::All };
        return (!is_conditional()).then_some(cue);
    }
    // After a comma, only a short label such as "Sort order," tells a list from the end of a longer one.
    let is_label =
        last.strip_suffix(',').is_some_and(|label| label.chars().all(|c| c.is_alphabetic() || c == ' '))
            && words(last).count() <= BARE_WORDS;
    let is_punctuated = last.is_empty() || last.ends_with([':', '：', '(', '（']) || is_label;
    (is_punctuated && is_first).then_some(Cue::Punctuation)
}

fn list(text: &str, cue: Cue) -> Option<List<'_>> {
    let text = text.trim_start().trim_start_matches('[');
    let is_bulleted = bullet(text).is_some();
    let mut items: Vec<_> = if is_bulleted { text.lines().map_while(bullet).collect() } else { items(text) };
    let has_more = items.pop_if(|last| matches!(*last, "etc" | "..." | "…" | "more" | "others")).is_some();
    let is_quoted = leading_quote(items.first()?).is_some();
    let values: Vec<_> = match items.as_slice() {
        _ if is_bulleted => items.iter().map(|item| glossed_value(item)).collect::<Option<_>>()?,
        // What follows the last quoted value is the rest of the sentence.
        _ if is_quoted => items.iter().filter_map(|item| Some(leading_quote(item)?.0)).collect(),
        [only] if cue != Cue::Some => {
            only.split('/').map(|word| bare_value(word, 1)).collect::<Option<_>>()?
        }
        _ => {
            let most = if matches!(cue, Cue::Heading | Cue::Some) { BARE_WORDS } else { 1 };
            items.iter().map(|item| bare_value(item, most)).collect::<Option<_>>()?
        }
    };
    let is_remark = cue != Cue::Heading
        && !is_quoted
        && !is_bulleted
        && values.iter().any(|value| NOT_VALUES.contains(&value.to_lowercase().as_str()));
    let is_open = has_more || cue == Cue::Some;
    (!is_remark && (values.len() > 1 || cue == Cue::Some)).then_some(List { values, is_open })
}

fn bullet(line: &str) -> Option<&str> {
    ["- ", "* ", "• "].iter().find_map(|mark| line.trim_start().strip_prefix(mark))
}

/// Splits `text` at the separators outside quotes and brackets, up to the end of its sentence or bracket.
fn items(text: &str) -> Vec<&str> {
    let (mut items, mut item, mut rest, mut depth) = (Vec::new(), text, text, 0_usize);
    let taken = |item: &str, rest: &str| item.len() - rest.len();
    while let Some(c) = rest.chars().next() {
        let after = rest.split_at(c.len_utf8()).1;
        let is_in_word = item.split_at(taken(item, rest)).0.ends_with(|c: char| c.is_ascii_alphanumeric());
        let ends = matches!(c, ')' | ']' | '）' | '\n' | ';' | '。')
            || (c == '.' && after.chars().next().is_none_or(|next| next.is_whitespace() || next == ')'));
        if let Some((_, after)) = leading_quote(rest).filter(|_| !is_in_word) {
            rest = after;
        } else if depth == 0 && ends {
            break;
        } else if let Some(after) =
            SEPARATORS.iter().find_map(|mark| rest.strip_prefix(mark)).filter(|_| depth == 0)
        {
            items.push(item.split_at(taken(item, rest)).0);
            (item, rest) = (after, after);
        } else {
            depth = depth + usize::from("([{（".contains(c)) - usize::from(depth > 0 && ")]}）".contains(c));
            rest = after;
        }
    }
    items.push(item.split_at(taken(item, rest)).0);
    items.into_iter().map(str::trim).filter(|item| !item.is_empty()).collect()
}

/// The value that a line of a bulleted list starts with, before its explanation.
fn glossed_value(line: &str) -> Option<&str> {
    let bare = || bare_value(line.split([':', '=']).next()?.split(" - ").next()?, 1);
    leading_quote(line).map(|(value, _)| value).or_else(bare)
}

/// `item` without its explanation in brackets, unless it reads as prose.
fn bare_value(item: &str, most_words: usize) -> Option<&str> {
    let (value, explanation) = item.split_once(['(', '（']).unwrap_or((item, ""));
    let value = value.trim();
    // What has examples of its own is a kind of value, as in "relative dates (e.g. 'yesterday')".
    let is_kind = ["e.g", "such as", "like ", "for example"].iter().any(|cue| explanation.starts_with(cue));
    let count = value.split(' ').count();
    let is_prose = count > 1 && words(value).any(|word| word == "a" || english::is_filler(&word));
    let is_plain = value.chars().all(|c| c.is_alphanumeric() || " _-./:+#*@".contains(c));
    (!value.is_empty() && count <= most_words && is_plain && !is_prose && !is_kind && !value.ends_with('.'))
        .then_some(value)
}
