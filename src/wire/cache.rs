//! Cache markers for Anthropic and Bedrock, which cache only up to one.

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

/// Where the model behind a request takes markers.
#[derive(Clone, Copy)]
struct Places {
    dialect: Dialect,
    in_tools: bool,
    after_calls_and_results: bool,
}

impl Places {
    fn of(dialect: Dialect, request: &Value) -> Self {
        let model = request.text("modelId");
        let is_nova = model.is_some_and(|model| model.contains("nova"));
        // The model may be named only in the URL, or hidden behind a profile.
        let is_hidden = model.is_none_or(|model| model.starts_with("arn:") && !model.contains("anthropic"));
        let in_tools = dialect == Dialect::Anthropic || !(is_nova || is_hidden);
        Self { dialect, in_tools, after_calls_and_results: !is_nova }
    }

    /// Whether a marker may stand on `block`, or on Bedrock right after it.
    fn takes(self, block: &Value) -> bool {
        let is_converted = |document: &Value| document.text("format") != Some("pdf");
        !(anthropic::is_deferred(block)
            || matches!(
                block.text("type"),
                Some("thinking" | "redacted_thinking" | "fallback" | "mcp_tool_listing")
            )
            || block.text("text") == Some("")
            || block.field("reasoningContent").is_some()
            || block.field("document").is_some_and(is_converted)
            || (!self.after_calls_and_results
                && block.field("toolUse").or(block.field("toolResult")).is_some()))
    }

    /// Marks the last of `blocks` that can take a marker, unless it has one.
    fn mark_last(self, blocks: &mut Vec<Value>, new: Value) -> bool {
        let Some((at, last)) = blocks.iter_mut().enumerate().rfind(|(_, block)| self.takes(block)) else {
            return false;
        };
        if marker(last).is_some() {
            return false;
        }
        if self.dialect == Dialect::Bedrock {
            blocks.insert(at + 1, json!({"cachePoint": new}));
        } else {
            json::set(last, "cache_control", new);
        }
        true
    }
}

/// Marks the history up to the message at `end`, then what precedes the history, as far as the host's markers leave room.
/// `system_is_ours` says that the system text ends in the loader's. Returns the position of the message that it marked.
pub(super) fn place(
    dialect: Dialect,
    request: &mut Value,
    messages: &mut [Value],
    end: Option<usize>,
    system_is_ours: bool,
) -> Option<usize> {
    let plain = match dialect {
        Dialect::Anthropic => json!({"type": "ephemeral"}),
        Dialect::Bedrock => json!({"type": "default"}),
        _ => return None,
    };
    let places = Places::of(dialect, request);
    let in_tools = markers(request.get("toolConfig").unwrap_or(request).list("tools"));
    let in_system = markers(request.list("system"));
    let in_history: Vec<_> = messages.iter().flat_map(|message| markers(message.list("content"))).collect();
    let automatic = marker(request).map(is_long_lived);
    let mut room =
        LIMIT.saturating_sub(in_tools.len() + in_system.len() + in_history.len() + automatic.iter().len());
    // A longer-lived marker may not follow a shorter-lived one.
    let lasting = |is_long: bool| {
        let mut marker = plain.clone();
        if is_long {
            json::set(&mut marker, "ttl", "1h");
        }
        json::sorted(marker)
    };
    let long_follows_system = in_history.contains(&true) || automatic == Some(true);

    let can_take = |message: &Value| {
        message.text("content").is_some_and(|text| !text.is_empty())
            || message.list("content").iter().any(|block| places.takes(block))
    };
    let last = end.and_then(|end| messages.get(..=end)?.iter().rposition(can_take)).filter(|&last| {
        let mut later = messages.iter().skip(last + 1);
        room > 0
            && automatic.is_none()
            && later.all(|message| !markers(message.list("content")).contains(&true))
    });
    let marked = last.filter(|&last| {
        messages
            .get_mut(last)
            .and_then(as_blocks)
            .is_some_and(|blocks| places.mark_last(blocks, lasting(false)))
    });
    room -= marked.iter().len();
    // The system text follows the tools, so its marker covers them.
    if room > 0
        && (system_is_ours || (!places.in_tools && in_system.is_empty()))
        && let Some(Value::Array(system)) = request.get_mut("system")
    {
        room -= usize::from(places.mark_last(system, lasting(long_follows_system)));
    }
    if room > 0 && places.in_tools && in_tools.is_empty() {
        mark_tools(dialect, request, lasting(long_follows_system || in_system.contains(&true)));
    }
    marked
}

/// For each marker in `blocks`, whether it is long-lived.
fn markers(blocks: &[Value]) -> Vec<bool> {
    let nested = blocks.iter().flat_map(|block| block.list("content").iter().chain([block]));
    nested.filter_map(marker).map(is_long_lived).collect()
}

fn is_long_lived(marker: &Value) -> bool {
    marker.text("ttl") == Some("1h")
}

pub(super) fn mark_tools(dialect: Dialect, request: &mut Value, marker: Value) {
    let places = Places::of(dialect, request);
    if let Some(tools) = dialect.wire().tool_lists(request).pop() {
        places.mark_last(tools, marker);
    }
}

/// Takes the last marker off a message, unless it has a lifetime, which ours never do.
pub(super) fn unmark(message: &mut Value) {
    let Some(blocks) = blocks_mut(message) else { return };
    let last = blocks.iter_mut().enumerate().rfind(|(_, block)| marker(block).is_some());
    match last.filter(|(_, block)| marker(block).is_some_and(|marker| marker.get("ttl").is_none())) {
        Some((at, block)) if block.get("cachePoint").is_some() => drop(blocks.remove(at)),
        Some((_, block)) => json::unset(block, "cache_control"),
        None => {}
    }
}
