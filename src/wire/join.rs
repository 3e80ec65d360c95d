//! Entries inside the host's messages, for models that take no user text after the user or beside a result.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Dialect, Digest, FRAME_CLOSE, FRAME_OPEN};
use crate::json::Fields;

const GAP: &str = "\n\n";

/// Puts `text` at the end of `message`, or on Bedrock of its last result, unless there is no such content to extend.
pub(super) fn join(
    dialect: Dialect,
    message: &mut Value,
    text: &str,
    written: &mut BTreeSet<Digest>,
) -> bool {
    let (content, part) = match dialect {
        Dialect::Bedrock => (last_result(message), json!({"text": text})),
        _ => (message.get_mut("content"), json!({"text": text, "type": "text"})),
    };
    match content {
        // Some templates take only a string, so it stays one.
        Some(Value::String(content)) => {
            content.extend([GAP, text]);
            written.insert(Digest::of_text(text));
        }
        Some(Value::Array(parts)) if !parts.is_empty() => {
            written.insert(Digest::of(&part));
            parts.push(part);
        }
        _ => return false,
    }
    true
}

/// Takes out of a message's texts and last result what [`join`] put there. Returns whether there was any.
pub(super) fn unjoin(message: &mut Value, written: &BTreeSet<Digest>) -> bool {
    let mut found = false;
    if let Some(Value::Array(parts)) = last_result(message) {
        let is_ours = |part: &mut Value| {
            part.text("text").is_some_and(|text| text.starts_with(FRAME_OPEN))
                && written.contains(&Digest::of(part))
        };
        while parts.pop_if(is_ours).is_some() {
            found = true;
        }
    }
    // A host may have wrapped the string in a part, to mark it for the cache.
    match message.get_mut("content") {
        Some(Value::Array(parts)) => {
            parts
                .iter_mut()
                .filter_map(|part| part.get_mut("text"))
                .for_each(|text| found |= shorten(text, written));
        }
        text => found |= text.is_some_and(|text| shorten(text, written)),
    }
    found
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

fn last_result(message: &mut Value) -> Option<&mut Value> {
    let blocks = message.get_mut("content")?.as_array_mut()?;
    blocks.iter_mut().rev().find_map(|block| block.get_mut("toolResult"))?.get_mut("content")
}
