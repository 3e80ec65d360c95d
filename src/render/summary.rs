//! A description cut down to one line.

use crate::text;

const MAX_TOKENS: usize = 60;
/// A first sentence shorter than this is usually a label, so the next one joins it.
const MIN_TOKENS: usize = 6;

/// The opening sentence of a description, within the summary's size.
pub(crate) fn derive(description: &str) -> String {
    let description = text::head(description.trim_start(), 16 * MAX_TOKENS);
    let next_is_space = |end: usize| {
        description.get(end..).is_none_or(|rest| rest.chars().next().is_none_or(char::is_whitespace))
    };
    let opening = description
        .char_indices()
        .map(|(at, c)| (at + c.len_utf8(), c))
        .filter(|&(end, c)| {
            matches!(c, '\n' | '。' | '！' | '？') || (matches!(c, '.' | '!' | '?') && next_is_space(end))
        })
        .filter_map(|(end, _)| description.get(..end))
        .find(|opening| text::tokens(opening) >= MIN_TOKENS && !is_unfinished(opening, description));
    fit(opening.unwrap_or(description))
}

/// Whether `opening` ends in an abbreviation, or at a line break inside a wrapped sentence.
fn is_unfinished(opening: &str, description: &str) -> bool {
    let rest = description.get(opening.len()..).unwrap_or_default().trim_start_matches([' ', '\t']);
    opening.ends_with("e.g.") || opening.ends_with("i.e.") || rest.starts_with(char::is_lowercase)
}

/// `summary` on one line, cut at a word if it is too long.
pub(crate) fn fit(summary: &str) -> String {
    let line = text::inline(text::head(summary, 16 * MAX_TOKENS));
    if text::tokens(&line) <= MAX_TOKENS {
        return line;
    }
    let mut cut = text::head(&line, 4 * MAX_TOKENS);
    while text::tokens(cut) >= MAX_TOKENS {
        cut = text::head(cut, cut.len() - 1);
    }
    let whole_words =
        cut.rsplit_once(' ').map(|(words, _)| words).filter(|words| 2 * words.len() > cut.len());
    format!("{}…", whole_words.unwrap_or(cut))
}
