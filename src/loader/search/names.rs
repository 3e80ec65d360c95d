//! Finding the tool that a model means by a name.

use std::collections::BTreeSet;

use crate::gate::Access;
use crate::limits;
use crate::registry::{Tool, ToolId, ToolRegistry};
use crate::text::letters;

/// What other hosts put before a tool's name.
const PREFIXES: [&str; 5] = ["mcp__", "mcp_", "mcp.", "mcp:", "functions."];
const SUGGESTIONS: usize = 3;
const MIN_SIMILARITY: f64 = 0.7;

/// The positions of the tools that `name` means, by the strictest reading that finds any that `is_known` accepts.
/// Spelling is never corrected: only case, separators and a host's prefix are passed over.
pub(crate) fn resolve(registry: &ToolRegistry, name: &str, is_known: impl Fn(usize) -> bool) -> Vec<usize> {
    if name.len() > 2 * limits::NAME_BYTES {
        return Vec::new();
    }
    // Every reading but the wire name is an end of the id.
    let bare = without_prefix(name).unwrap_or(name);
    let by_wire_name = [name, bare].into_iter().filter_map(|name| registry.wire_position(name));
    let positions: BTreeSet<_> = registry.ending_like(bare).chain(by_wire_name).collect();
    let known = positions.into_iter().filter(|&at| is_known(at));
    strictest(&known.filter_map(|at| Some((at, registry.tools().get(at)?))).collect::<Vec<_>>(), name)
}

/// The tool that `name` names with its server, as `server__tool` after any host's prefix.
pub(crate) fn in_full<'a>(registry: &'a ToolRegistry, name: &str) -> Option<&'a Tool> {
    let bare = without_prefix(name).unwrap_or(name);
    let by_id = || bare.split_once("__").and_then(|(server, tool)| registry.get(ToolId::new(server, tool)));
    registry.by_wire_name(name).or_else(|| registry.by_wire_name(bare)).or_else(by_id)
}

fn without_prefix(name: &str) -> Option<&str> {
    PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix))
}

fn strictest(candidates: &[(usize, &Tool)], name: &str) -> Vec<usize> {
    let unprefixed = without_prefix(name);
    let spellings = || [name].into_iter().chain(unprefixed);
    let folded: Vec<Vec<char>> = spellings()
        .map(|name| letters(name).collect())
        .filter(|letters: &Vec<_>| !letters.is_empty())
        .collect();
    let reads_as = |text: &str| folded.iter().any(|name| letters(text).eq(name.iter().copied()));
    let readings: [&dyn Fn(&Tool) -> bool; 4] = [
        &|tool| spellings().any(|name| tool.wire_name() == name || tool.id() == name),
        &|tool| spellings().any(|name| tool.id().name() == name),
        &|tool| reads_as(tool.id().as_str()) || reads_as(tool.id().name()),
        // The tool's own name came through another host, prefix and all.
        &|tool| {
            let inner = tool.id().name().strip_prefix("mcp__");
            inner.is_some_and(reads_as)
                || tool.id().name().rsplit_once("__").is_some_and(|(_, last)| reads_as(last))
        },
    ];
    let found = readings
        .into_iter()
        .map(|means| candidates.iter().filter(|(_, tool)| means(tool)).map(|&(at, _)| at).collect());
    found.into_iter().find(|found: &Vec<_>| !found.is_empty()).unwrap_or_default()
}

/// The wire names that the model may have meant by `name`, the closest first.
pub(super) fn similar<'a>(access: &Access<'a>, name: &str) -> Vec<&'a str> {
    let tools = access.tools();
    let mut found = resolve(access.gate.registry(), name, |tool| access.lists(tool));
    if found.is_empty() && name.len() <= limits::NAME_BYTES {
        let name = name.to_lowercase();
        let similarity = |other: &str| {
            let (shorter, longer) = (name.len().min(other.len()) as f64, name.len().max(other.len()) as f64);
            if shorter < MIN_SIMILARITY * longer {
                0.0
            } else {
                strsim::normalized_levenshtein(&name, &other.to_lowercase())
            }
        };
        let scores: Vec<f32> = tools
            .iter()
            .map(|tool| similarity(tool.wire_name()).max(similarity(tool.id().name())))
            .map(|similarity| if similarity >= MIN_SIMILARITY { similarity as f32 } else { 0.0 })
            .collect();
        found = crate::score::top(&scores, SUGGESTIONS, |tool| access.lists(tool))
            .into_iter()
            .map(|(tool, _)| tool)
            .collect();
    }
    if found.is_empty() {
        let listed = |tool| access.lists(tool);
        let scores = access.gate.ranker.among(&listed).lexical_scores(name);
        let best = crate::score::top(&scores, SUGGESTIONS, listed);
        let floor = best.first().map_or(0.0, |(_, score)| score / 2.0);
        found.extend(best.into_iter().filter(|&(_, score)| score >= floor).map(|(tool, _)| tool));
    }
    found.into_iter().take(SUGGESTIONS).filter_map(|tool| tools.get(tool)).map(Tool::wire_name).collect()
}

/// Whether a word is written as only code would be: `get_issue` or `getIssue`, but not `iPhone`, `macOS`, `e-mail` or `CI/CD`.
pub(super) fn is_identifier(word: &str) -> bool {
    let first_part = word.chars().take_while(|c| c.is_lowercase()).count();
    let mut rest = word.chars().skip(first_part);
    let has_hump = rest.next().is_some_and(char::is_uppercase) && rest.next().is_some_and(char::is_lowercase);
    (word.contains('_') && !word.contains("://")) || (first_part >= 3 && has_hump)
}

/// Whether a word is `server/…` for a server that the model may know of.
pub(super) fn has_server(access: &Access<'_>, word: &str) -> bool {
    let Some((server, _)) = word.split_once('/') else { return false };
    let (tools, opening) = (access.tools(), format!("{server}/"));
    let start = tools.partition_point(|tool| tool.id().as_str() < opening.as_str());
    let mut own = tools.iter().enumerate().skip(start).take_while(|(_, tool)| tool.id().server() == server);
    own.any(|(at, _)| access.may_name(at))
}

/// Whether a word could be a name that stands out from plain words.
pub(super) fn looks_like_a_name(word: &str) -> bool {
    let has_hump = word.chars().zip(word.chars().skip(1)).any(|(a, b)| a.is_lowercase() && b.is_uppercase());
    has_hump || word.contains(['_', '-', '/', '.', ':'])
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn ruling_out_by_ending_agrees_with_reading_every_tool() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["a", "B", "b", "İ", "_", "__", "-", ".", "mcp__", "mcp_"];
        let mut name =
            || (0..random.usize(1..5)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
        let mut builder = ToolRegistry::builder();
        for server in ["a", "mcp", "b.B"] {
            let tools: Value = (0..30).map(|_| json!({"name": name()})).collect();
            builder = builder.server(server, &tools).unwrap();
        }
        let registry = builder.build().unwrap();
        let all: Vec<_> = (0..).zip(registry.tools()).collect();
        assert!(all.len() > 50);
        let exact =
            registry.tools().iter().flat_map(|tool| [tool.wire_name(), tool.id().as_str(), tool.id().name()]);
        for asked in exact.map(str::to_owned).chain((0..200).map(|_| name())) {
            for asked in [format!("functions.{asked}"), asked] {
                assert_eq!(resolve(&registry, &asked, |_| true), strictest(&all, &asked), "{asked}");
            }
        }
    }
}
