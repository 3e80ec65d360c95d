//! A description cut down to one line.

use crate::text;

const MAX_TOKENS: usize = 60;
/// A first sentence shorter than this is usually a label, so the next one joins it.
const MIN_TOKENS: usize = 6;
/// The most sentences that are skipped because other descriptions open with them too.
const SHARED_SENTENCES: usize = 12;

/// The opening sentence of a description, within the summary's size.
pub(crate) fn derive(description: &str) -> String {
    fit(opening(description.trim_start()))
}

/// Each of one server's descriptions without the sentences that most of them open with, and without a label that
/// most have next, such as "Usage:". A description that has nothing else stays whole.
pub(super) fn own_parts<'a>(descriptions: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut parts: Vec<_> = descriptions.map(str::trim_start).collect();
    let stripped = (0..SHARED_SENTENCES).take_while(|_| strip_shared(&mut parts, opening)).count();
    if stripped > 0 {
        strip_shared(&mut parts, |part| part.split_inclusive(':').next().unwrap_or(part));
    }
    parts
}

/// Takes the `start` that most of `parts` have off those that go on after it. Returns whether there were any.
fn strip_shared<'a>(parts: &mut [&'a str], start: fn(&'a str) -> &'a str) -> bool {
    let mut starts: Vec<_> = parts.iter().map(|part| start(part).trim_end()).collect();
    starts.sort_unstable();
    let is_shared = |run: &&[&str]| run.len() > 1 && 2 * run.len() > parts.len();
    let Some(&[shared, ..]) = starts.chunk_by(|a, b| a == b).find(is_shared) else { return false };
    let mut is_stripped = false;
    for part in parts.iter_mut().filter(|_| !shared.is_empty()) {
        if let Some(rest) = part.strip_prefix(shared).map(str::trim_start).filter(|rest| !rest.is_empty()) {
            (*part, is_stripped) = (rest, true);
        }
    }
    is_stripped
}

fn opening(description: &str) -> &str {
    let description = text::head(description, 16 * MAX_TOKENS);
    let next_is_space =
        |end: usize| description.split_at(end).1.chars().next().is_none_or(char::is_whitespace);
    let opening = description
        .char_indices()
        .map(|(at, c)| (at + c.len_utf8(), c))
        .filter(|&(end, c)| {
            matches!(c, '\n' | '。' | '！' | '？') || (matches!(c, '.' | '!' | '?') && next_is_space(end))
        })
        .map(|(end, _)| description.split_at(end).0)
        .find(|opening| text::tokens(opening) >= MIN_TOKENS && !is_unfinished(opening, description));
    opening.unwrap_or(description)
}

/// Whether `opening` ends in an abbreviation, or at a line break inside a wrapped sentence.
fn is_unfinished(opening: &str, description: &str) -> bool {
    let rest = description.split_at(opening.len()).1.trim_start_matches([' ', '\t']);
    opening.ends_with("e.g.") || opening.ends_with("i.e.") || rest.starts_with(char::is_lowercase)
}

/// `summary` on one line, cut at a word if it is too long.
pub(super) fn fit(summary: &str) -> String {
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
