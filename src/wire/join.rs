//! Entries inside the host's messages, for models that take no user text after the user or beside a result.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Dialect, Digest, FRAME_CLOSE, FRAME_OPEN};
use crate::json::Fields;

pub(super) const GAP: &str = "\n\n";

/// Puts `text` at the end of `message` or of its last result, unless there is no such content to extend.
pub(super) fn join(
    dialect: Dialect,
    message: &mut Value,
    text: &str,
    written: &mut BTreeSet<Digest>,
) -> bool {
    let is_users = message.text("role") == Some("user");
    let ends_in_result = message.list("content").last().is_some_and(|last| last.get("tool_use_id").is_some());
    let content = match dialect {
        Dialect::Bedrock => results(message).next_back(),
        Dialect::Anthropic if ends_in_result => results(message).rfind(|content| !has_references(content)),
        Dialect::OpenAiResponses if !is_users => results(message).next_back(),
        Dialect::Anthropic if !is_users => None,
        _ => message.get_mut("content"),
    };
    match content {
        // Some templates take only a string, so it stays one.
        Some(Value::String(content)) => {
            content.extend([GAP, text]);
            written.insert(Digest::of_text(text));
        }
        Some(Value::Array(parts)) if !parts.is_empty() => {
            let part = text_part(dialect, text);
            written.insert(Digest::of(&part));
            parts.push(part);
        }
        _ => return false,
    }
    true
}

pub(super) fn text_part(dialect: Dialect, text: &str) -> Value {
    match dialect {
        Dialect::Anthropic | Dialect::OpenAiChat => json!({"text": text, "type": "text"}),
        Dialect::OpenAiResponses => json!({"text": text, "type": "input_text"}),
        Dialect::Gemini | Dialect::Bedrock => json!({"text": text}),
    }
}

/// Takes out of a message's texts and results what [`join`] put there. Returns whether there was any.
pub(super) fn unjoin(message: &mut Value, written: &BTreeSet<Digest>) -> bool {
    let is_ours = |part: &mut Value| {
        part.text("text").is_some_and(|text| text.starts_with(FRAME_OPEN))
            && written.contains(&Digest::of(part))
    };
    let mut found = false;
    for content in results(message) {
        while content.as_array_mut().and_then(|parts| parts.pop_if(is_ours)).is_some() {
            found = true;
        }
        found |= shorten_texts(content, written);
    }
    found | message.get_mut("content").is_some_and(|content| shorten_texts(content, written))
}

fn shorten_texts(content: &mut Value, written: &BTreeSet<Digest>) -> bool {
    // A host may have wrapped the string in a part, to mark it for the cache.
    let Value::Array(parts) = content else { return shorten(content, written) };
    let texts = parts.iter_mut().filter_map(|part| part.get_mut("text"));
    texts.fold(false, |found, text| found | shorten(text, written))
}

fn shorten(text: &mut Value, written: &BTreeSet<Digest>) -> bool {
    let Value::String(text) = text else { return false };
    let whole = text.len();
    while text.ends_with(FRAME_CLOSE) {
        let parts = text.rfind(FRAME_OPEN).and_then(|start| text.split_at_checked(start));
        let ours = parts.filter(|(_, entry)| written.contains(&Digest::of_text(entry)));
        let Some(hosts) = ours.and_then(|(before, _)| before.strip_suffix(GAP)) else { break };
        text.truncate(hosts.len());
    }
    text.len() < whole
}

/// The content of each result that is a block of `message`, or of the Responses item that `message` is.
pub(super) fn results(message: &mut Value) -> impl DoubleEndedIterator<Item = &mut Value> {
    let (output, blocks) = match message.text("type") {
        Some("function_call_output" | "custom_tool_call_output") => (message.get_mut("output"), None),
        _ => (None, message.get_mut("content").and_then(Value::as_array_mut)),
    };
    let contents = blocks.into_iter().flatten().filter_map(|block| match block.text("type") {
        Some("tool_result") => block.get_mut("content"),
        _ => block.get_mut("toolResult")?.get_mut("content"),
    });
    output.into_iter().chain(contents)
}

/// Anthropic takes no text beside references to tools.
fn has_references(content: &Value) -> bool {
    content
        .as_array()
        .is_some_and(|parts| parts.iter().any(|part| part.text("type") == Some("tool_reference")))
}
