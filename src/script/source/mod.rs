//! Reading a script's text as models write it.

mod shape;
mod statements;
mod tokens;
mod wrapping;

use std::collections::BTreeSet;

pub(super) use shape::{KEEP_LAST, Shape};

use crate::registry::is_wire_name;
use crate::results::READ_TOOL;
use crate::stub::MAX_SAFE_INTEGER;
use tokens::{TokenKind, Tokens, is_word_part};

/// The texts that `code` may stand for, the most literal first. The engine runs the first that parses.
///
/// # Errors
/// Words for the model, if `code` holds several scripts.
pub(super) fn readings(code: &str) -> Result<impl Iterator<Item = String>, String> {
    let unwrapped = wrapping::unwrapped(code)?;
    let among_prose = wrapping::only_fenced_block(&unwrapped);
    Ok([unwrapped].into_iter().chain(among_prose).flat_map(|code| {
        let repaired = code.contains('\\').then(|| with_real_line_breaks(&code));
        [code].into_iter().chain(repaired)
    }))
}

/// `code` with real whitespace for each `\n`, `\r` and `\t` outside its strings and regular expressions.
fn with_real_line_breaks(code: &str) -> String {
    let mut repaired = String::with_capacity(code.len());
    for token in Tokens::with_escaped_whitespace(code) {
        match token.kind {
            TokenKind::Space | TokenKind::Comment => {
                repaired += &token.text.replace("\\n", "\n").replace("\\r", " ").replace("\\t", " ");
            }
            _ => repaired += token.text,
        }
    }
    repaired
}

/// Whether `code` is one line whose breaks are a literal `\n`, and parses because a comment hides them.
pub(super) fn is_hidden_by_comment(code: &str) -> bool {
    let last = Tokens::new(code).filter(|token| token.kind != TokenKind::Space).last();
    let comment = last.filter(|token| token.kind == TokenKind::Comment && token.text.starts_with("//"));
    let hidden = comment.and_then(|comment| comment.text.split_once("\\n"));
    !code.trim().contains('\n') && hidden.is_some_and(|(_, hidden)| !hidden.trim().is_empty())
}

/// If `code` has digits that a JavaScript number would round: the code with an underscore after each
/// such run. That is a syntax error in a number, and harmless in a string or comment, so the engine's
/// own parser can tell which it is.
pub(super) fn with_unsafe_integers_marked(code: &str) -> Option<String> {
    let is_separator = |c| !is_word_part(c) && c != '.';
    let mut marked = String::with_capacity(code.len());
    for piece in code.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        marked.push_str(word);
        marked.extend(is_unsafe_integer(word).then_some('_'));
        marked.push_str(piece.strip_prefix(word).unwrap_or_default());
    }
    (marked.len() > code.len()).then_some(marked)
}

fn is_unsafe_integer(word: &str) -> bool {
    if !word.starts_with(|c: char| c.is_ascii_digit()) {
        return false;
    }
    let word = word.replace('_', "").to_ascii_lowercase();
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((word.strip_prefix(prefix)?, radix)));
    let (digits, radix) = prefixed.unwrap_or((&word, 10));
    !digits.is_empty()
        && digits.chars().all(|c| c.is_digit(radix))
        && !u64::from_str_radix(digits, radix).is_ok_and(|number| number <= MAX_SAFE_INTEGER)
}

/// The words of `code` that have the shape of a tool's identifier, each with its wire name.
///
/// Binding these, whether or not such a tool exists, keeps the catalogue out of the sandbox: its size
/// costs nothing, and only the gate's answer to a call says anything about it.
pub(super) fn tool_names(code: &str) -> impl Iterator<Item = (&str, String)> {
    let is_hashed = |word: &str| {
        word.rsplit_once('_')
            .is_some_and(|(_, end)| end.len() >= 12 && end.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    let words = code.split(|c| !is_word_part(c)).filter(|word| !word.starts_with("__"));
    let words: BTreeSet<_> =
        words.filter(|word| word.contains("__") || is_hashed(word) || *word == READ_TOOL).collect();
    words.into_iter().map(|word| (word, word.replace('$', "-"))).filter(|(_, name)| is_wire_name(name))
}
