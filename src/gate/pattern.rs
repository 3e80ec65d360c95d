//! Patterns over tool ids, in which `*` stands for any text.

use crate::registry::ToolRegistry;

pub(crate) fn matches(pattern: &str, id: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(rest) = pieces.next().and_then(|first| id.strip_prefix(first)) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    let rest = pieces.try_fold(rest, |rest, piece| rest.split_once(piece).map(|(_, after)| after));
    rest.is_some_and(|rest| rest.ends_with(last))
}

/// The positions of the tools that match. Ids are sorted, so only those with the pattern's start are tried.
pub(crate) fn positions<'a>(
    pattern: &'a str,
    registry: &'a ToolRegistry,
) -> impl Iterator<Item = usize> + 'a {
    let start = pattern.split('*').next().unwrap_or_default();
    let first = registry.tools().partition_point(|tool| tool.id().as_str() < start);
    let ids = registry.tools().iter().map(|tool| tool.id().as_str()).enumerate().skip(first);
    ids.take_while(move |(_, id)| id.starts_with(start))
        .filter(move |(_, id)| matches(pattern, id))
        .map(|(at, _)| at)
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_star_stands_for_any_text_and_nothing_else_is_special() {
        for pattern in ["git/log", "git/*", "*", "*/log", "g*/l*g", "git/log*", "**"] {
            assert!(matches(pattern, "git/log"), "{pattern}");
        }
        for pattern in ["git", "git/lo", "github/*", "git/l.g", "git/log*g", "*/lo", ""] {
            assert!(!matches(pattern, "git/log"), "{pattern}");
        }
    }
}
