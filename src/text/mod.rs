//! Measuring, cutting and cleaning text that others wrote.

pub(crate) mod bounded;
pub(crate) mod english;
pub(crate) mod stems;
pub(crate) mod tags;
pub(crate) mod values;
pub(crate) mod verbs;
pub(crate) mod words;

use std::borrow::Cow;
use std::collections::BTreeSet;

/// Estimates tokens without a tokenizer: four ASCII bytes, or four thirds of another character, each.
pub(crate) fn tokens(text: &str) -> usize {
    quarter_tokens(text).div_ceil(4)
}

/// The estimate before rounding, for adding up many short pieces.
pub(crate) fn quarter_tokens(text: &str) -> usize {
    if text.is_ascii() {
        return text.len();
    }
    // A character counts at its first byte. Sums of single bytes compile to vector instructions.
    let of_byte = |&byte: &u8| u8::from(byte < 0x80) + 3 * u8::from(byte >= 0xc0);
    text.as_bytes().chunks(64).map(|chunk| usize::from(chunk.iter().map(of_byte).sum::<u8>())).sum()
}

/// The longest start of `text` that has at most `bytes` bytes.
pub(crate) fn head(text: &str, bytes: usize) -> &str {
    (0..=bytes.min(text.len())).rev().find_map(|end| text.get(..end)).expect("the empty start fits")
}

/// The longest end of `text` that has at most `bytes` bytes.
pub(crate) fn tail(text: &str, bytes: usize) -> &str {
    let mut starts = text.len().saturating_sub(bytes)..=text.len();
    starts.find_map(|start| text.get(start..)).expect("the empty end fits")
}

/// A test for `take_while` that accepts items while their sizes add up to at most `room`.
pub(crate) fn fits_in<T>(mut room: usize, size: impl Fn(&T) -> usize) -> impl FnMut(&T) -> bool {
    move |item| room.checked_sub(size(item)).map(|left| room = left).is_some()
}

/// The first of `pieces` that fit in `bytes`, with a byte after each for a separator.
pub(crate) fn fitting<T: AsRef<str>>(pieces: impl Iterator<Item = T>, bytes: usize) -> Vec<T> {
    pieces.take_while(fits_in(bytes, |piece: &T| piece.as_ref().len() + 1)).collect()
}

/// `text`, or its first `bytes` bytes and an ellipsis.
pub(crate) fn excerpt(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes { text.into() } else { format!("{}…", head(text, bytes)).into() }
}

/// Characters that a model reads and a person cannot see. Joiners, direction marks and the
/// emoji selectors are not among them, since ordinary writing needs those.
pub(crate) fn is_invisible(c: char) -> bool {
    (c.is_control() && !c.is_whitespace())
        || matches!(c,
            '\u{ad}' | '\u{180e}' | '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
            | '\u{3164}' | '\u{feff}' | '\u{ffa0}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e0fff}')
}

pub(crate) fn has_invisible(text: &str) -> bool {
    // Without an early exit this compiles to vector instructions, and it clears nearly all text.
    let is_plain = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~' | b'\n'));
    !is_plain && text.contains(is_invisible)
}

pub(crate) fn visible(text: &str) -> Cow<'_, str> {
    if has_invisible(text) { text.replace(is_invisible, "").into() } else { text.into() }
}

/// Others' text as a single line that can neither open nor close a frame.
pub(crate) fn inline(text: &str) -> String {
    visible(text).split_whitespace().collect::<Vec<_>>().join(" ").replace('<', "‹").replace('>', "›")
}

/// Compact JSON with the same value, spelt so that it can neither open nor close a frame.
pub(crate) fn inert_json(json: &str) -> String {
    let mut inert = String::with_capacity(json.len());
    for c in json.chars() {
        if matches!(c, '<' | '\u{85}' | '\u{2028}' | '\u{2029}') || is_invisible(c) {
            inert.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            inert.push(c);
        }
    }
    inert
}

/// A name without its case and separators.
pub(crate) fn letters(name: &str) -> impl DoubleEndedIterator<Item = char> {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
}

/// `listOpen_issues` as `list Open issues`.
pub(crate) fn spaced(identifier: &str) -> String {
    let mut words = String::with_capacity(identifier.len() + 4);
    let mut after_lowercase = false;
    for c in identifier.chars() {
        if after_lowercase && c.is_uppercase() {
            words.push(' ');
        }
        words.push(if matches!(c, '_' | '-' | '.' | '/') { ' ' } else { c });
        after_lowercase = c.is_lowercase();
    }
    words
}

/// Each of `texts` once, in order of arrival.
pub(crate) fn distinct(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    texts.filter(|text| seen.insert(text.clone())).collect()
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
