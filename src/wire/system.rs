//! The loader's text at the end of the system text. Its frame is all that is needed to take it out again, even for a new loader.

use serde_json::{Value, json};

use super::cache::CACHE_POINT;
use super::entries::GAP;
use super::message::speaker;
use super::{Profile, Speaker};
use crate::json::{self, Fields};

const OPEN: &str = "<tool-catalogue-index>\n";
const CLOSE: &str = "\n</tool-catalogue-index>";

pub(super) fn append(profile: &Profile, request: &mut Value, messages: &mut Vec<Value>, text: &str) {
    let framed = format!("{OPEN}{}{CLOSE}", text.replace(OPEN, "").replace(CLOSE, ""));
    let (holder, key) = match top_key(profile, request) {
        Some(key) if profile.has_parts => {
            let system = json::slot(request, key);
            if !system.is_object() {
                *system = json!({"parts": system.take()});
            }
            (system, "parts")
        }
        Some(key) => (request, key),
        None => {
            // Many chat templates take only one system message.
            if !opens_with_system(messages) {
                messages.insert(0, json!({"role": "system"}));
            }
            (&mut messages[0], "content")
        }
    };
    let content = json::slot(holder, key);
    *content = match content.take() {
        Value::String(hosts) if profile.prefers_strings => (hosts + GAP + &framed).into(),
        Value::Null if profile.prefers_strings => framed.into(),
        Value::String(hosts) if !hosts.is_empty() => {
            [&hosts, &framed].map(|text| profile.text_part(text)).into()
        }
        Value::Array(parts) => parts.into_iter().chain([profile.text_part(&framed)]).collect(),
        _ => [profile.text_part(&framed)].into(),
    };
}

/// Undoes [`append`], and takes a cache marker on our text with it.
pub(super) fn strip(profile: &Profile, request: &mut Value, messages: &mut Vec<Value>) {
    let key = top_key(profile, request);
    let content = match key {
        Some(key) if profile.has_parts => request.get_mut(key).and_then(|system| system.get_mut("parts")),
        Some(key) => request.get_mut(key),
        None if opens_with_system(messages) => messages[0].get_mut("content"),
        None => None,
    };
    if content.and_then(remove_ours) == Some(true) {
        match key {
            Some(key) => json::unset(request, key),
            None => drop(messages.remove(0)),
        }
    }
}

/// If `content` has our text, removes it and says whether that was all of it.
fn remove_ours(content: &mut Value) -> Option<bool> {
    let start = |text: &str| text.rfind(OPEN).filter(|_| text.ends_with(CLOSE));
    match content {
        Value::String(text) => {
            let start = start(text)?;
            text.truncate(start);
            text.truncate(text.strip_suffix(GAP).map_or(start, str::len));
            Some(start == 0)
        }
        Value::Array(parts) => {
            let at = parts.iter().rposition(|part| part.text("text").and_then(start).is_some())?;
            if remove_ours(&mut parts[at]["text"])? {
                let is_marked = parts.get(at + 1).is_some_and(|next| next.get(CACHE_POINT).is_some());
                parts.drain(at..=at + usize::from(is_marked));
            }
            Some(parts.is_empty())
        }
        _ => None,
    }
}

/// The spelling that the request uses for its system text, or else the usual one.
fn top_key(profile: &Profile, request: &Value) -> Option<&'static str> {
    profile
        .system_keys
        .iter()
        .find(|key| request.field(key).is_some())
        .or(profile.system_keys.first())
        .copied()
}

fn opens_with_system(messages: &[Value]) -> bool {
    messages.first().is_some_and(|first| speaker(first) == Speaker::System)
}
