//! The loader's text at the end of the system text. Its frame is all that is needed to take it out again, even for a new loader.

use serde_json::{Value, json};

use super::Layout;
use super::cache::CACHE_POINT;
use super::entries::GAP;
use crate::json::{self, Fields};

const OPEN: &str = "<tool-catalogue-index>\n";
const CLOSE: &str = "\n</tool-catalogue-index>";

pub(super) fn append(layout: &Layout, request: &mut Value, messages: &mut Vec<Value>, text: &str) {
    let framed = format!("{OPEN}{}{CLOSE}", text.replace(OPEN, "").replace(CLOSE, ""));
    let (holder, key) = match top_key(layout, request) {
        Some(key) if layout.system_has_parts => {
            let system = json::slot(request, key);
            if !system.is_object() {
                *system = json!({"parts": system.take()});
            }
            (system, "parts")
        }
        Some(key) => (request, key),
        None => {
            // Many chat templates take only one system message.
            if !messages.first().is_some_and(is_system) {
                messages.insert(0, json!({"role": "system"}));
            }
            let Some(first) = messages.first_mut() else { return };
            (first, "content")
        }
    };
    let content = json::slot(holder, key);
    *content = match content.take() {
        Value::String(hosts) if layout.system_stays_text => (hosts + GAP + &framed).into(),
        Value::Null if layout.system_stays_text => framed.into(),
        Value::String(hosts) if !hosts.is_empty() => {
            [&hosts, &framed].map(|text| layout.text_part(text)).into()
        }
        Value::Array(parts) => parts.into_iter().chain([layout.text_part(&framed)]).collect(),
        _ => [layout.text_part(&framed)].into(),
    };
}

/// Undoes [`append`], and takes a cache marker on our text with it.
pub(super) fn strip(layout: &Layout, request: &mut Value, messages: &mut Vec<Value>) {
    let key = top_key(layout, request);
    let content = match key {
        Some(key) if layout.system_has_parts => {
            request.get_mut(key).and_then(|system| system.get_mut("parts"))
        }
        Some(key) => request.get_mut(key),
        None => {
            messages.first_mut().filter(|first| is_system(first)).and_then(|first| first.get_mut("content"))
        }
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
            if parts.get_mut(at)?.get_mut("text").and_then(remove_ours)? {
                let is_marked = parts.get(at + 1).is_some_and(|next| next.get(CACHE_POINT).is_some());
                parts.drain(at..=at + usize::from(is_marked));
            }
            Some(parts.is_empty())
        }
        _ => None,
    }
}

/// The spelling that the request uses for its system text, or else the usual one.
fn top_key(layout: &Layout, request: &Value) -> Option<&'static str> {
    layout.system_keys.iter().find(|key| request.field(key).is_some()).or(layout.system_keys.first()).copied()
}

fn is_system(message: &Value) -> bool {
    matches!(message.text("role"), Some("system" | "developer"))
}
