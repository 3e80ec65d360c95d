//! Patterns over tool ids, in which `*` stands for any text.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use crate::registry::{ToolId, ToolRegistry};

/// A pattern, split once so that it is quick to try on many ids.
#[derive(Clone, Copy)]
struct Pieces<'a> {
    start: &'a str,
    /// What stands between the first and the last `*`, and what follows the last.
    after_star: Option<(&'a str, &'a str)>,
}

impl<'a> Pieces<'a> {
    fn new(pattern: &'a str) -> Self {
        let Some((start, rest)) = pattern.split_once('*') else {
            return Self { start: pattern, after_star: None };
        };
        Self { start, after_star: Some(rest.rsplit_once('*').unwrap_or(("", rest))) }
    }

    fn matches(self, id: &str) -> bool {
        let Some((middle, end)) = self.after_star else { return id == self.start };
        let Some(rest) = id.strip_suffix(end).and_then(|id| id.strip_prefix(self.start)) else {
            return false;
        };
        // `contains` is several times quicker than a search for the position, and most ids fail it.
        let after = |rest: &'_ str, piece| rest.contains(piece).then(|| rest.find(piece)).flatten();
        middle.is_empty()
            || middle
                .split('*')
                .try_fold(rest, |rest, piece| rest.get(after(rest, piece)? + piece.len()..))
                .is_some()
    }

    /// Whether a match can stand here or later among sorted ids, counting from the pattern's start.
    fn is_in_range(self, id: &str) -> bool {
        if self.after_star.is_some() { id.starts_with(self.start) } else { id == self.start }
    }
}

pub(crate) fn matches(pattern: &str, id: &str) -> bool {
    Pieces::new(pattern).matches(id)
}

pub(crate) fn any_matches(patterns: &[String], id: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, id))
}

/// The positions of the tools that match. Ids are sorted, so only those with the pattern's start are tried.
pub(crate) fn positions(pattern: &str, registry: &ToolRegistry) -> impl Iterator<Item = usize> {
    let (pieces, tools) = (Pieces::new(pattern), registry.tools());
    let first = tools.partition_point(|tool| tool.id().as_str() < pieces.start);
    let count = tools[first..].partition_point(|tool| pieces.is_in_range(tool.id().as_str()));
    let matches_range = pieces.after_star == Some(("", ""));
    (first..first + count).filter(move |&tool| matches_range || pieces.matches(tools[tool].id().as_str()))
}

/// The positions of the tools that match each pattern in turn.
pub(crate) fn positions_of_any(patterns: &[String], registry: &ToolRegistry) -> impl Iterator<Item = usize> {
    patterns.iter().flat_map(move |pattern| positions(pattern, registry))
}

/// The ids in the set that match.
pub(crate) fn among<'a>(pattern: &'a str, ids: &'a BTreeSet<ToolId>) -> impl Iterator<Item = &'a ToolId> {
    let pieces = Pieces::new(pattern);
    let later = ids.range::<str, _>((Bound::Included(pieces.start), Bound::Unbounded));
    later.take_while(move |id| pieces.is_in_range(id.as_str())).filter(move |id| pieces.matches(id.as_str()))
}

/// The entries of the map whose ids match.
pub(crate) fn entries<'a, V>(
    pattern: &'a str,
    map: &'a BTreeMap<ToolId, V>,
) -> impl Iterator<Item = (&'a ToolId, &'a V)> {
    let pieces = Pieces::new(pattern);
    let later = map.range::<str, _>((Bound::Included(pieces.start), Bound::Unbounded));
    let candidates = later.take_while(move |(id, _)| pieces.is_in_range(id.as_str()));
    candidates.filter(move |(id, _)| pieces.matches(id.as_str()))
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn matching_agrees_with_a_plain_recursion() {
        fn plain(pattern: &[u8], id: &[u8]) -> bool {
            match pattern.split_first() {
                None => id.is_empty(),
                Some((b'*', rest)) => (0..=id.len()).any(|skipped| plain(rest, &id[skipped..])),
                Some((first, rest)) => id.first() == Some(first) && plain(rest, &id[1..]),
            }
        }
        let mut rng = fastrand::Rng::with_seed(1);
        let mut text = |letters: &[char]| -> String {
            (0..rng.usize(..7)).map(|_| letters[rng.usize(..letters.len())]).collect()
        };
        for _ in 0..5_000 {
            let (pattern, id) = (text(&['a', '.', '*']), text(&['a', '.']));
            assert_eq!(matches(&pattern, &id), plain(pattern.as_bytes(), id.as_bytes()), "{pattern} {id}");
        }
    }
}
