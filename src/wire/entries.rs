//! Putting the loader's entries among the host's messages, and taking them out of a body that is fed back in.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::message::speaker;
use super::{Declaration, Digest, FRAME_CLOSE, FRAME_OPEN, Speaker, Wire};
use crate::json::{self, Fields};

pub(super) const GAP: &str = "\n\n";
/// The field for an entry in a result that is an object, as Gemini's can be.
const FIELD: &str = "tool_update";

/// One entry of the loader's, to stand after `position` of the host's messages.
pub(crate) struct Insertion<'a> {
    pub position: usize,
    pub text: &'a str,
    pub added: &'a [Declaration],
    pub removed: &'a [String],
    /// It may join a result.
    pub may_join_result: bool,
}

/// When an entry is appended to the host's message before it, instead of being a user message of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Joining {
    Never,
    /// After a result, where the request's model does better so.
    ByModel,
    AfterResults,
    Always,
}

/// Returns the messages, and how many of them precede the host's message at `mark`.
pub(super) fn insert(
    wire: &dyn Wire,
    history: Vec<Value>,
    insertions: &[Insertion<'_>],
    joining: Joining,
    mark: usize,
    written: &mut BTreeSet<Digest>,
) -> (Vec<Value>, usize) {
    let profile = wire.profile();
    let mut messages = Vec::with_capacity(history.len() + insertions.len());
    let mut insertions = insertions.iter().peekable();
    // Anthropic takes a system message only last or before the assistant's, so ours wait for that place.
    let mut waiting = Vec::new();
    let mut before_mark = 0;
    for (position, next) in history.into_iter().map(Some).chain([None]).enumerate() {
        let mut ours = Vec::new();
        while let Some(insertion) = insertions.next_if(|insertion| insertion.position <= position) {
            let is_joined = !insertion.text.is_empty()
                && messages.last_mut().is_some_and(|last| join(wire, last, insertion, joining, written));
            let text =
                (!is_joined && !insertion.text.is_empty()).then(|| profile.user_message(insertion.text));
            for message in text.into_iter().chain(wire.tool_changes(insertion)) {
                let list = if message["role"] == "system" { &mut waiting } else { &mut ours };
                list.push(json::sorted_except_properties(message));
            }
        }
        if next.as_ref().is_none_or(|next| speaker(next) == Speaker::Assistant) {
            ours.append(&mut waiting);
        }
        for mut message in ours {
            match blocks_mut(&mut message) {
                Some(blocks) => written.extend(blocks.iter().map(Digest::of)),
                None => written.extend([Digest::of(&message)]),
            }
            let must_merge =
                |last: &&mut Value| profile.roles_alternate && speaker(last) == speaker(&message);
            match messages.last_mut().filter(must_merge).and_then(blocks_mut) {
                Some(earlier) => {
                    earlier.extend(blocks_mut(&mut message).into_iter().flat_map(std::mem::take))
                }
                None => messages.push(message),
            }
        }
        if position == mark {
            before_mark = messages.len();
        }
        messages.extend(next);
    }
    (messages, before_mark)
}

/// Puts the entry's text at the end of `message` or of its last result. Returns whether it did.
fn join(
    wire: &dyn Wire,
    message: &mut Value,
    entry: &Insertion<'_>,
    joining: Joining,
    written: &mut BTreeSet<Digest>,
) -> bool {
    let has_results = !wire.results(message).is_empty();
    let joins = match joining {
        Joining::Always if !has_results => message["role"] == "user",
        Joining::Always | Joining::AfterResults => has_results && entry.may_join_result,
        Joining::Never | Joining::ByModel => false,
    };
    let last_block = message.list("content").last().filter(|_| message["role"] == "user");
    let content = match last_block.is_some_and(|block| block.get("text").is_some()) {
        _ if !joins => None,
        false if has_results => {
            wire.results(message).into_iter().flatten().rfind(|content| !has_references(content))
        }
        _ => content_mut(message),
    };
    match content {
        // Some templates take only a string, so it stays one.
        Some(Value::String(content)) => content.extend([GAP, entry.text]),
        Some(Value::Object(fields)) if !fields.contains_key(FIELD) => {
            drop(fields.insert(FIELD.into(), entry.text.into()))
        }
        Some(Value::Array(parts)) if !parts.is_empty() => {
            parts.push(wire.profile().text_part(entry.text));
            written.extend(parts.last().map(Digest::of));
            return true;
        }
        _ => return false,
    }
    written.insert(Digest::of_text(entry.text));
    true
}

/// Anthropic takes no text beside references to tools.
fn has_references(content: &Value) -> bool {
    content.as_array().into_iter().flatten().any(|part| part["type"] == "tool_reference")
}

/// Undoes [`insert`].
pub(super) fn remove(wire: &dyn Wire, history: &mut Vec<Value>, written: &BTreeSet<Digest>) {
    // The test of type spares hashing the host's long results a second time.
    let is_ours = |value: &Value| {
        let is_framed =
            value.text("text").or(value.text("content")).is_some_and(|text| text.starts_with(FRAME_OPEN));
        let is_native =
            matches!(value.text("type"), Some("tool_addition" | "tool_removal" | "additional_tools"));
        (is_framed || is_native) && written.contains(&Digest::of(value))
    };
    // Returns whether that emptied the content.
    let clean = |content: &mut Value| match content {
        Value::Array(parts) => {
            let had_any = !parts.is_empty();
            parts.retain(|part| !is_ours(part));
            // A host may have wrapped a string in a part, to mark it for the cache.
            parts.iter_mut().filter_map(|part| part.get_mut("text")).for_each(|text| shorten(text, written));
            had_any && parts.is_empty()
        }
        Value::Object(fields) => {
            fields.retain(|key, text| {
                key != FIELD || !text.as_str().is_some_and(|text| written.contains(&Digest::of_text(text)))
            });
            false
        }
        text => {
            shorten(text, written);
            false
        }
    };
    history.retain_mut(|message| {
        for content in wire.results(message).into_iter().flatten() {
            clean(content);
        }
        !is_ours(message) && !content_mut(message).is_some_and(clean)
    });
}

fn shorten(text: &mut Value, written: &BTreeSet<Digest>) {
    let Value::String(text) = text else { return };
    while text.ends_with(FRAME_CLOSE) {
        let parts = text.rfind(FRAME_OPEN).and_then(|start| text.split_at_checked(start));
        let ours = parts.filter(|(_, entry)| written.contains(&Digest::of_text(entry)));
        let Some(hosts) = ours.and_then(|(before, _)| before.strip_suffix(GAP)) else { break };
        text.truncate(hosts.len());
    }
}

fn content_mut(message: &mut Value) -> Option<&mut Value> {
    let key = if message.get("parts").is_some() { "parts" } else { "content" };
    message.get_mut(key)
}

fn blocks_mut(message: &mut Value) -> Option<&mut Vec<Value>> {
    content_mut(message)?.as_array_mut()
}
