//! Noticing what a dialect cannot carry: another dialect's messages, and features that hide the tools from the gate.

use serde_json::Value;

use super::Dialect;
use crate::json::Fields;

/// The dialect whose calls or results `message` holds, if that is not `expected`.
pub(super) fn dialect_of(message: &Value, expected: Dialect) -> Option<Dialect> {
    let of_block = |block: &Value| match block.text("type") {
        Some("tool_use" | "tool_result") => Some(Dialect::Anthropic),
        _ => block.field("toolUse").or(block.field("toolResult")).map(|_| Dialect::Bedrock),
    };
    let is_chat = message.text("role") == Some("tool") || !message.list("tool_calls").is_empty();
    let is_responses = matches!(message.text("type"), Some("function_call" | "function_call_output"));
    // Some Gemini clients give results the role `tool`.
    let of_message = match message.field("parts") {
        Some(_) => Some(Dialect::Gemini),
        None if is_chat => Some(Dialect::OpenAiChat),
        None => is_responses.then_some(Dialect::OpenAiResponses),
    };
    of_message
        .into_iter()
        .chain(message.list("content").iter().filter_map(of_block))
        .find(|&found| found != expected)
}

/// Whether `message` is a whole response of any dialect, or one of its choices.
pub(super) fn is_response(message: &Value) -> bool {
    let keys = ["stop_reason", "stopReason", "choices", "finish_reason", "candidates", "finishReason"];
    keys.iter().any(|key| message.field(key).is_some()) || super::responses::is_whole(message)
}

/// Why the loader cannot prepare `request`, if it uses a feature that keeps the tools out of reach.
pub(super) fn unsupported(request: &Value, dialect: Dialect) -> Option<&'static str> {
    let has = |key| request.field(key).is_some();
    match dialect {
        _ if has("cachedContent") || has("cached_content") => {
            Some("`cachedContent` freezes the tools; leave it out and rely on implicit caching")
        }
        Dialect::Anthropic if request.pointer("/thread/type").is_some_and(|kind| kind == "continue") => Some(
            "continuing a `thread` is not supported, since the server keeps its tools and history; leave `thread` out and send the whole history",
        ),
        Dialect::Gemini if request.get("config").is_some_and(|config| config.field("tools").is_some()) => {
            Some(
                "its tools are under `config`, as an SDK takes them; pass the REST body, with `tools` at the top",
            )
        }
        _ => None,
    }
}
