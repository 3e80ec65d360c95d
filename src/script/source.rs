//! Reading a script's text as models write it.

use std::collections::BTreeSet;

use crate::registry::is_wire_name;
use crate::stub::MAX_SAFE_INTEGER;

/// `code` without a Markdown fence around it. Its lines keep their numbers.
pub(super) fn unfenced(code: &str) -> &str {
    let code = code.trim_start_matches('\u{feff}');
    let Some(mark) = ["```", "~~~"].into_iter().find(|mark| code.trim_start().starts_with(mark)) else {
        return code;
    };
    let is_mark = |c| mark.contains(c);
    let opened = code.trim().trim_start_matches(is_mark);
    let after_language = opened.trim_start_matches(' ').trim_start_matches(char::is_alphanumeric);
    let has_own_line = after_language.trim_start_matches(' ').starts_with(['\r', '\n', '\\']);
    let body = if has_own_line { after_language } else { opened };
    let fence = code.trim().strip_suffix(opened).unwrap_or(mark);
    body.trim_end_matches("\\n").strip_suffix(fence).unwrap_or(body)
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Braces,
    LineComment,
    BlockComment,
    /// A string, template or regular expression, up to this character.
    Literal(char),
    CharacterClass,
}

/// `code` with real whitespace for each `\n`, `\r` and `\t` outside its strings and regular expressions.
pub(super) fn with_real_line_breaks(code: &str) -> String {
    let mut repaired = String::with_capacity(code.len());
    let mut open = Vec::new();
    let mut chars = code.chars().peekable();
    while let Some(mut c) = chars.next() {
        let within = open.last().copied().unwrap_or(Within::Braces);
        let in_literal = matches!(within, Within::Literal(_) | Within::CharacterClass);
        if c == '\\' && in_literal {
            repaired.extend([c].into_iter().chain(chars.next()));
            continue;
        }
        if c == '\\'
            && let Some(letter) = chars.next_if(|next| matches!(next, 'n' | 'r' | 't'))
        {
            c = if letter == 'n' { '\n' } else { ' ' };
        }
        let mut second = None;
        let mut then = |expected| {
            second = chars.next_if_eq(&expected);
            second.is_some()
        };
        match (within, c) {
            (Within::Braces, '/') if then('/') => open.push(Within::LineComment),
            (Within::Braces, '/') if then('*') => open.push(Within::BlockComment),
            (Within::Braces, '/') if expects_operand(&repaired) => open.push(Within::Literal('/')),
            (Within::Braces, '"' | '\'' | '`') => open.push(Within::Literal(c)),
            (Within::Braces, '{') => open.push(Within::Braces),
            (Within::Literal('`'), '$') if then('{') => open.push(Within::Braces),
            (Within::Literal('/'), '[') => open.push(Within::CharacterClass),
            (Within::BlockComment, '*') if then('/') => drop(open.pop()),
            (Within::Literal(end), _) if c == end => drop(open.pop()),
            (Within::Braces, '}') | (Within::LineComment, '\n') | (Within::CharacterClass, ']') => {
                open.pop();
            }
            _ => {}
        }
        repaired.extend([c].into_iter().chain(second));
    }
    repaired
}

/// Whether a slash after `before` starts a regular expression. A wrong guess fails to parse, and is dropped.
fn expects_operand(before: &str) -> bool {
    let before = before.trim_end();
    before.ends_with("return") || !before.ends_with(|c: char| is_word_part(c) || ")]\"'`".contains(c))
}

fn is_word_part(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$')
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
    let words: BTreeSet<_> = words.filter(|word| word.contains("__") || is_hashed(word)).collect();
    words.into_iter().map(|word| (word, word.replace('$', "-"))).filter(|(_, name)| is_wire_name(name))
}
