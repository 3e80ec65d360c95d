//! Cutting a result's text and JSON to a size. Sizes are in [quarter tokens](text::quarter_tokens).
//!
//! JSON stays text throughout, so that keys keep their order and numbers their digits.

use std::borrow::Cow;

use crate::json;
use crate::text;

/// The bytes of `characters` that fit in `room`.
fn fitting(characters: impl Iterator<Item = char>, room: usize) -> usize {
    let fits = text::fits_in(room, |c: &char| text::quarter_tokens(c.encode_utf8(&mut [0; 4])));
    characters.take_while(fits).map(char::len_utf8).sum()
}

/// The start of `text` that fits in `room`. It ends with a whole line, unless that would waste half of the room.
pub(super) fn start(text: &str, room: usize) -> &str {
    let (start, rest) = text.split_at(fitting(text.chars(), room));
    let lines = start.rfind('\n').filter(|&end| !rest.is_empty() && end >= start.len() / 2);
    lines.map_or(start, |end| start.split_at(end + 1).0)
}

/// As [`start`], for the end of `text`.
pub(super) fn end(text: &str, room: usize) -> &str {
    let (rest, end) = text.split_at(text.len() - fitting(text.chars().rev(), room));
    let lines = end.find('\n').filter(|&first| !rest.is_empty() && first < end.len() / 2);
    lines.map_or(end, |first| end.split_at(first + 1).1)
}

pub(super) fn line_breaks(text: &str) -> usize {
    // Sums of single bytes compile to vector instructions.
    let in_chunk = |chunk: &[u8]| chunk.iter().map(|&byte| u8::from(byte == b'\n')).sum::<u8>();
    text.as_bytes().chunks(u8::MAX.into()).map(|chunk| usize::from(in_chunk(chunk))).sum()
}

/// The result without the white space around it, if it is a JSON array or object.
pub(super) fn as_json(result: &str) -> Option<&str> {
    let trimmed = trimmed(result);
    (is_container(trimmed) && json::parse::<serde::de::IgnoredAny>(trimmed).is_ok()).then_some(trimmed)
}

pub(super) fn trimmed(result: &str) -> &str {
    result.trim_start_matches('\u{feff}').trim()
}

pub(super) fn is_container(json: &str) -> bool {
    json.starts_with(['[', '{'])
}

/// An item of an array, or a field of an object.
pub(super) struct Member<'a> {
    /// Counts from 0.
    pub index: usize,
    /// `None` in an array.
    pub key: Option<String>,
    pub json: &'a str,
}

impl Member<'_> {
    /// The key or the index as a step of a JSON pointer, without its slash.
    pub fn step(&self) -> String {
        self.key.as_deref().map_or_else(|| self.index.to_string(), json::pointer_step)
    }
}

/// What valid JSON holds directly.
pub(super) fn members(json: &str) -> impl Iterator<Item = Member<'_>> {
    let items = json::members(json.strip_prefix('[').unwrap_or("")).map(|json| (None, json));
    let fields = json::entries(json).map(|(key, json)| (Some(key), json));
    items.chain(fields).enumerate().map(|(index, (key, json))| Member { index, key, json })
}

pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The text of a JSON string.
pub(super) fn unquoted(json: &str) -> Option<String> {
    json.starts_with('"').then(|| serde_json::from_str(&json::mend_serialised(json)).ok())?
}

/// Valid JSON on one line, without needless white space and escapes.
pub(super) fn compact(json: &str) -> String {
    let tokens = json::tokens(json).filter(|token| !token.starts_with(char::is_whitespace));
    let respelt = |token: &str| token.contains('\\').then(|| Some(quoted(&unquoted(token)?)))?;
    tokens.map(|token| respelt(token).map_or(Cow::from(token), Cow::from)).collect()
}
