//! Finding the tool that a model or a host means by a name.

use std::collections::BTreeSet;

use super::{Tool, ToolId, ToolRegistry};
use crate::error::{Error, ErrorKind, Result};
use crate::limits;
use crate::text::{self, letters};

/// What other hosts and some models put before a tool's name.
const PREFIXES: [&str; 7] = ["mcp__", "mcp_", "mcp.", "mcp:", "functions.", "default_api.", "default_api:"];

/// The position of the tool with exactly this id.
#[cfg(any(feature = "audit", feature = "eval"))]
pub(crate) fn exact(registry: &ToolRegistry, id: &str) -> Result<usize> {
    registry.position(id).ok_or_else(|| missing(id))
}

fn missing(name: &str) -> Error {
    let name = text::excerpt(name, 200);
    Error::new(ErrorKind::NotFound, format!("the registry has no tool `{name}`; ids are `server/tool`"))
}

/// The position of the one tool that a host means by an id, a wire name or a short name.
pub(crate) fn find(registry: &ToolRegistry, name: &str) -> Result<usize> {
    let found = registry.position(name).map_or_else(|| resolve(registry, name, |_| true), |tool| vec![tool]);
    match *found.as_slice() {
        [tool] => Ok(tool),
        [] => Err(missing(name)),
        _ => {
            let ids: Vec<_> = found.iter().take(10).map(|&tool| registry.tools()[tool].id()).collect();
            let problem = format!("`{}` names several tools: {ids:?}", text::excerpt(name, 200));
            Err(Error::new(ErrorKind::NotFound, problem))
        }
    }
}

/// The positions of the tools that `name` means, by the strictest reading that finds any that `is_known` accepts.
/// Spelling is never corrected: only case, separators and a host's prefix are passed over.
pub(crate) fn resolve(registry: &ToolRegistry, name: &str, is_known: impl Fn(usize) -> bool) -> Vec<usize> {
    if name.len() > 2 * limits::NAME_BYTES {
        return Vec::new();
    }
    // Every reading but the wire name is an end of the id.
    let bare = without_prefix(name).unwrap_or(name);
    let (bytes, mask) = ending(bare);
    let by_ending = (0..).zip(registry.briefs()).filter(|(_, brief)| brief.ending & mask == bytes);
    let by_wire_name = [name, bare].into_iter().filter_map(|name| registry.wire_position(name));
    let positions: BTreeSet<_> = by_ending.map(|(at, _)| at).chain(by_wire_name).collect();
    let known = positions.into_iter().filter(|&at| is_known(at));
    strictest(&known.map(|at| (at, &registry.tools()[at])).collect::<Vec<_>>(), name)
}

/// A byte for each of the last eight [`letters`], and the mask of the bytes that are in use.
pub(super) fn ending(name: &str) -> (u64, u64) {
    let placed = letters(name).rev().zip((0..u64::BITS).step_by(8));
    placed.fold((0, 0), |(bytes, mask), (letter, shift)| {
        (bytes | u64::from(letter as u8) << shift, mask | 0xff << shift)
    })
}

/// The tool that `name` names with its server, as `server__tool` after any host's prefix.
pub(crate) fn in_full<'a>(registry: &'a ToolRegistry, name: &str) -> Option<&'a Tool> {
    let bare = without_prefix(name).unwrap_or(name);
    let by_id = || bare.split_once("__").and_then(|(server, tool)| registry.get(ToolId::new(server, tool)));
    registry.by_wire_name(name).or_else(|| registry.by_wire_name(bare)).or_else(by_id)
}

pub(crate) fn without_prefix(name: &str) -> Option<&str> {
    PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix))
}

fn strictest(candidates: &[(usize, &Tool)], name: &str) -> Vec<usize> {
    let unprefixed = without_prefix(name);
    let spellings = || [name].into_iter().chain(unprefixed);
    let folded = spellings().map(|name| letters(name).collect::<Vec<_>>());
    let folded: Vec<_> = folded.filter(|letters| !letters.is_empty()).collect();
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
