//! What the marks of the notation mean, for a model that reads them.

use super::index::{LOAD_FIRST, SERVER_HEADING};

/// The spellings of each mark outside quoted text, and its meaning.
const MARKS: [(&[&str], &str); 9] = [
    (&["("], "a parameter without a type is a string"),
    (&["?"], "`?` means optional"),
    (&["|"], "`|` separates choices"),
    (&["="], "`=` gives the default"),
    (&["…"], "`…` marks something left out, which the definition has"),
    (&["*"], "`*` allows other keys"),
    (&[") only", "} only"], "`only` forbids other keys"),
    (&["@"], "`@` names a type that is defined at the end of the line"),
    (&[LOAD_FIRST], "tools after `Load first:` must be loaded before you call them"),
];

/// The meanings of the marks that `lines` of signatures or definitions use.
pub(crate) fn meanings<'a>(lines: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = &'static str> {
    let notation: String =
        lines.into_iter().filter(|line| !line.starts_with(SERVER_HEADING)).flat_map(unquoted).collect();
    let used = MARKS.into_iter().filter(move |(marks, _)| marks.iter().any(|mark| notation.contains(mark)));
    used.map(|(_, meaning)| meaning)
}

/// The characters of `line` that stand outside JSON strings.
fn unquoted(line: &str) -> impl Iterator<Item = char> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    line.chars().filter(move |&c| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        !is_quoted
    })
}
