//! Reading JSON text without building values, to measure it or to mend its spelling.

use std::borrow::Cow;

const PUNCTUATION: &[u8] = b"{}[]:,";

/// Cuts text into quoted strings, punctuation, runs of white space and bare words. Joined, they give the text again.
/// Single quotes count as quotes, since Python prints its strings with them.
pub(crate) fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut bytes = text.bytes();
        let first = bytes.next()?;
        let length = match first {
            b'"' | b'\'' => {
                let mut is_escaped = false;
                let closes = |byte| {
                    let closes = byte == first && !is_escaped;
                    is_escaped = byte == b'\\' && !is_escaped;
                    closes
                };
                bytes.position(closes).map_or(text.len(), |inside| inside + 2)
            }
            _ if PUNCTUATION.contains(&first) => 1,
            _ if first.is_ascii_whitespace() => 1 + bytes.take_while(u8::is_ascii_whitespace).count(),
            _ => {
                let continues =
                    |byte: &u8| !byte.is_ascii_whitespace() && *byte != b'"' && !PUNCTUATION.contains(byte);
                1 + bytes.take_while(continues).count()
            }
        };
        let (token, rest) = text.split_at(length);
        text = rest;
        Some(token)
    })
}

/// Rewrites what JavaScript's and Python's own serialisers write and serde_json rejects: half of a surrogate pair
/// becomes U+FFFD, and `NaN` and `Infinity` become null.
pub(crate) fn mend_serialised(text: &str) -> Cow<'_, str> {
    if !["\\ud", "\\uD", "NaN", "Infinity"].iter().any(|sign| text.contains(sign)) {
        return text.into();
    }
    let mut mended = String::with_capacity(text.len());
    for token in tokens(text) {
        match token {
            "NaN" | "Infinity" | "-Infinity" => mended.push_str("null"),
            _ => push_without_lone_surrogates(&mut mended, token),
        }
    }
    mended.into()
}

fn push_without_lone_surrogates(mended: &mut String, mut rest: &str) {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    while let Some(start) = rest.find('\\') {
        let (before, escape) = rest.split_at(start);
        let (length, is_whole) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => (12, true),
            (Some(0xd800..=0xdfff), _) => (6, false),
            _ => (if escape.starts_with("\\\\") { 2 } else { 1 }, true),
        };
        let (escape, after) = escape.split_at(length);
        mended.extend([before, if is_whole { escape } else { "\\ufffd" }]);
        rest = after;
    }
    mended.push_str(rest);
}
