//! Cache markers, for the two providers that cache only up to one.

use serde_json::{Value, json};

use super::body::{as_blocks, blocks_mut};
use super::message::speaker;
use super::{Dialect, Speaker, anthropic};
use crate::json::{self, Fields};

/// Markers that one request may have, the automatic one included.
const LIMIT: usize = 4;

pub(super) fn marker(block: &Value) -> Option<&Value> {
    block.field("cache_control").or(block.field("cachePoint"))
}

/// The last message that the next request can read from the cache.
pub(super) fn history_end(messages: &[Value]) -> Option<usize> {
    let closing =
        messages.iter().enumerate().rev().take_while(|(_, message)| speaker(message) == Speaker::System);
    let passing = closing.filter(|(_, message)| anthropic::is_turn_scoped(message)).last();
    passing.map_or(messages.len(), |(at, _)| at).checked_sub(1)
}

/// Marks the message at `end`, then the end of the tools, as far as the host's markers leave room.
/// Returns whether it marked the message.
pub(super) fn place(
    dialect: Dialect,
    request: &mut Value,
    messages: &mut [Value],
    end: Option<usize>,
) -> bool {
    let plain = match dialect {
        Dialect::Anthropic => json!({"type": "ephemeral"}),
        Dialect::Bedrock => json!({"type": "default"}),
        _ => return false,
    };
    let tools = request.get("toolConfig").unwrap_or(request).list("tools");
    let blocks = messages.iter().flat_map(|message| message.list("content"));
    let blocks = blocks.flat_map(|block| block.list("content").iter().chain([block]));
    let present: Vec<_> = tools
        .iter()
        .chain(request.list("system"))
        .chain(blocks)
        .chain([&*request])
        .filter_map(marker)
        .collect();
    let mut room = LIMIT.saturating_sub(present.len());
    // A longer-lived marker may not follow a shorter-lived one.
    let mut for_tools = plain.clone();
    if present.iter().any(|marker| marker.text("ttl") == Some("1h")) {
        json::set(&mut for_tools, "ttl", "1h");
    }
    let tools_are_marked = tools.iter().any(|tool| marker(tool).is_some());

    let last = end.filter(|_| room > 0 && marker(request).is_none()).and_then(|end| messages.get_mut(end));
    let marked = last.and_then(as_blocks).is_some_and(|blocks| mark_last(dialect, blocks, plain));
    room -= usize::from(marked);
    if room > 0 && !tools_are_marked {
        mark_tools(dialect, request, json::sorted(for_tools));
    }
    marked
}

pub(super) fn mark_tools(dialect: Dialect, request: &mut Value, marker: Value) {
    if let Some(tools) = dialect.wire().tool_lists(request).pop() {
        mark_last(dialect, tools, marker);
    }
}

/// Marks the last of `blocks` that can take a marker, unless it has one.
fn mark_last(dialect: Dialect, blocks: &mut Vec<Value>, new: Value) -> bool {
    let can_take = |block: &&mut Value| {
        !anthropic::is_deferred(block)
            && !matches!(block.text("type"), Some("thinking" | "redacted_thinking"))
            && block.text("text") != Some("")
    };
    let Some(last) = blocks.iter_mut().rfind(can_take).filter(|last| marker(last).is_none()) else {
        return false;
    };
    if dialect == Dialect::Bedrock {
        blocks.push(json!({"cachePoint": new}));
    } else {
        json::set(last, "cache_control", new);
    }
    true
}

/// Takes the last marker off a message, unless it has a lifetime, which ours never do.
pub(super) fn unmark(message: &mut Value) {
    let Some(blocks) = blocks_mut(message) else { return };
    let is_plain = |block: &Value| marker(block).is_some_and(|marker| marker.get("ttl").is_none());
    if blocks.pop_if(|last| last.get("cachePoint").is_some() && is_plain(last)).is_none() {
        let marked = blocks.iter_mut().rfind(|block| marker(block).is_some()).filter(|block| is_plain(block));
        marked.into_iter().for_each(|block| json::unset(block, "cache_control"));
    }
}
