//! Cache markers for OpenAI's explicit mode, which caches nothing without them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::join::{results, text_part};
use super::{Dialect, Digest, Speaker};
use crate::json::{self, Fields};

const KEY: &str = "prompt_cache_breakpoint";
/// Breakpoints that one request writes.
const LIMIT: usize = 4;
/// What sets the trace of a marked part, or of a string that became one, apart from that of an entry.
const MARKED: Digest = Digest(1);
const WRAPPED: Digest = Digest(2);

pub(super) fn is_explicit(dialect: Dialect, request: &Value) -> bool {
    matches!(dialect, Dialect::OpenAiChat | Dialect::OpenAiResponses)
        && request.pointer("/prompt_cache_options/mode").is_some_and(|mode| mode == "explicit")
}

/// Marks the end of `messages`, then the end of the request before, then the opening system messages, as far as the
/// host's breakpoints leave room. The cache is read only at a breakpoint of this request, so the earlier end needs one too.
pub(super) fn place(dialect: Dialect, messages: &mut [Value], written: &mut BTreeSet<Digest>) {
    let speakers: Vec<_> = messages.iter().map(|message| dialect.wire().read(message).speaker).collect();
    let opening = speakers.iter().take_while(|speaker| **speaker == Speaker::System).count();
    let hosts = messages.iter_mut().map(marked_parts).map(Iterator::count).sum();
    let mut runs = Vec::new();
    let mut start = opening;
    for run in speakers.split_at(opening).1.split(|speaker| *speaker == Speaker::Assistant) {
        runs.extend((!run.is_empty()).then_some(start..start + run.len()));
        start += run.len() + 1;
    }
    // Without the end, a host with many breakpoints would cache nothing new.
    let room = LIMIT.saturating_sub(hosts).max(1);
    for run in runs.into_iter().rev().take(2).chain(std::iter::once(0..opening)).take(room) {
        let mut latest_first = messages.get_mut(run).into_iter().flatten().rev();
        latest_first.any(|message| mark(dialect, message, written));
    }
}

/// Returns whether the message now ends in a breakpoint.
fn mark(dialect: Dialect, message: &mut Value, written: &mut BTreeSet<Digest>) -> bool {
    let Some(content) = content(message) else { return false };
    let mut trace = MARKED;
    if let Some(text) = content.as_str().filter(|text| !text.is_empty()) {
        (*content, trace) = (json!([text_part(dialect, text)]), WRAPPED);
    }
    let Some(last) = content.as_array_mut().and_then(|parts| parts.last_mut()) else { return false };
    let takes_one = ["text", "image_url", "file", "input_text", "input_image", "input_file"]
        .contains(&last.text("type").unwrap_or_default());
    if takes_one && last.field(KEY).is_none() {
        written.insert(trace.then(Digest::of(last)));
        json::set(last, KEY, json!({"mode": "explicit"}));
    }
    takes_one
}

/// Undoes [`mark`] in a body that is fed back in.
pub(super) fn unmark(message: &mut Value, written: &BTreeSet<Digest>) {
    let mut string = None;
    for part in marked_parts(message).filter(|part| part.pointer("/prompt_cache_breakpoint/ttl").is_none()) {
        let digest = Digest::of(part);
        let was_string = written.contains(&WRAPPED.then(digest));
        if was_string || written.contains(&MARKED.then(digest)) {
            json::unset(part, KEY);
            string = part.get("text").filter(|_| was_string).cloned();
        }
    }
    let only_part = content(message).filter(|content| content.get(1).is_none());
    if let Some((content, string)) = only_part.zip(string) {
        *content = string;
    }
}

fn marked_parts(message: &mut Value) -> impl Iterator<Item = &mut Value> {
    let parts = content(message).and_then(Value::as_array_mut).into_iter().flatten();
    parts.filter(|part| part.field(KEY).is_some())
}

fn content(message: &mut Value) -> Option<&mut Value> {
    if message.get("role").is_some() { message.get_mut("content") } else { results(message).next() }
}
