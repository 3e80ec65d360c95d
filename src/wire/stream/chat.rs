use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::{Assembly, append_items, append_text, index, overlay, slot};
use crate::json::{self, Fields};
use crate::wire::message::{as_text, text_of};

/// Fields that some servers repeat in every delta, and that are not pieces of a longer text.
const LABELS: [&str; 5] = ["role", "type", "id", "format", "index"];

#[derive(Debug, Default)]
pub(super) struct Completion {
    envelope: Value,
    choices: BTreeMap<u64, Choice>,
}

#[derive(Debug, Default)]
struct Choice {
    fields: Value,
    message: Value,
    calls: Vec<Call>,
    /// The place in `calls` of the latest call with each index and id.
    by_index: HashMap<u64, usize>,
    by_id: HashMap<String, usize>,
}

#[derive(Debug, Default)]
struct Call {
    fields: Value,
    name: String,
    arguments: Arguments,
}

/// JSON text that knows when its outer object has closed, without being parsed again at each piece.
#[derive(Debug, Default)]
struct Arguments {
    text: String,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
    has_closed: bool,
}

impl Assembly for Completion {
    fn push(&mut self, event: &Value, shown: &mut String) -> Result<(), String> {
        overlay(&mut self.envelope, event, &["choices", "obfuscation"]);
        for chunk in event.list("choices") {
            let at = index(chunk, "index");
            let choice = self.choices.entry(at).or_default();
            let delta = chunk.get("delta").unwrap_or(&Value::Null);
            for (key, piece) in
                delta.as_object().into_iter().flatten().filter(|(key, _)| *key != "tool_calls")
            {
                merge(slot(&mut choice.message, key), key, piece);
            }
            delta.list("tool_calls").iter().for_each(|piece| choice.extend_call(piece));
            if at == 0 {
                shown.extend([text_of(delta.get("content")), text_of(delta.get("refusal"))]);
            }
            overlay(&mut choice.fields, chunk, &["delta", "logprobs", "finish_reason"]);
            if let Some(logprobs) = chunk.field("logprobs") {
                merge(slot(&mut choice.fields, "logprobs"), "logprobs", logprobs);
            }
            // Some servers close with a plain `stop` after the real reason.
            let reason = chunk.text("finish_reason").filter(|reason| !reason.is_empty());
            if let Some(reason) =
                reason.filter(|reason| *reason != "stop" || choice.fields.get("finish_reason").is_none())
            {
                json::set(&mut choice.fields, "finish_reason", reason);
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Option<Value> {
        let choices = self.choices.into_values().map(Choice::into_complete).collect::<Option<Vec<_>>>()?;
        choices.first()?;
        json::set(&mut self.envelope, "choices", choices);
        json::set(&mut self.envelope, "object", "chat.completion");
        Some(self.envelope)
    }
}

impl Choice {
    /// Servers leave out a call's index or give every call the same one, and do likewise with ids. So a piece starts
    /// a new call if it has a new index, or has a name and either a new id or a second object of arguments.
    fn extend_call(&mut self, piece: &Value) {
        let function = piece.get("function").unwrap_or(&Value::Null);
        let id = piece.text("id").filter(|id| !id.is_empty());
        let name = function.text("name").filter(|name| !name.is_empty());
        let more = function.field("arguments").map(as_text).unwrap_or_default();
        let index = piece.get("index").and_then(Value::as_u64);
        let known = match index {
            Some(index) => self.by_index.get(&index).copied(),
            None => id.and_then(|id| self.by_id.get(id).copied()).or(self.calls.len().checked_sub(1)),
        };
        let mut at = self.calls.len();
        if let Some((known, call)) = known.and_then(|known| Some((known, self.calls.get(known)?))) {
            let ids_match = id.zip(call.fields.text("id")).map(|(new, old)| new == old);
            let is_same_name = call.name.is_empty() || name.is_none_or(|name| name == call.name);
            if ids_match == Some(true)
                && is_same_name
                && call.arguments.has_closed
                && more == call.arguments.text
            {
                // The server repeats the finished call, which must not run twice.
                return;
            }
            let follows_whole =
                call.arguments.has_closed && (!is_same_name || more.trim_start().starts_with('{'));
            if name.is_none() || !(ids_match == Some(false) || follows_whole) {
                at = known;
            }
        }
        if at == self.calls.len() {
            self.calls.push(Call { fields: json!({"type": "function"}), ..Call::default() });
        }
        self.by_index.extend(index.map(|index| (index, at)));
        let Some(call) = self.calls.get_mut(at) else { return };
        if let Some(id) = id.filter(|_| call.fields.get("id").is_none()) {
            json::set(&mut call.fields, "id", id);
            self.by_id.insert(id.to_owned(), at);
        }
        let others = piece.as_object().into_iter().flatten();
        for (key, more) in others.filter(|(key, _)| !matches!(key.as_str(), "id" | "index" | "function")) {
            merge(slot(&mut call.fields, key), key, more);
        }
        if let Some(name) = name.filter(|name| *name != call.name) {
            call.name.push_str(name);
        }
        call.arguments.push(&more);
    }

    fn into_complete(mut self) -> Option<Value> {
        self.fields.field("finish_reason")?;
        slot(&mut self.message, "content");
        json::set(&mut self.message, "role", "assistant");
        let calls = Vec::from_iter(self.calls.into_iter().map(|Call { mut fields, name, arguments }| {
            if fields.field("custom").is_none() {
                json::set(&mut fields, "function", json!({"name": name, "arguments": arguments.text}));
            }
            fields
        }));
        if !calls.is_empty() {
            json::set(&mut self.message, "tool_calls", calls);
        }
        json::set(&mut self.fields, "message", self.message);
        Some(self.fields)
    }
}

impl Arguments {
    fn push(&mut self, more: &str) {
        self.text.push_str(more);
        for byte in more.bytes() {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' => self.is_escaped = self.in_string,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => self.depth += 1,
                b'}' if !self.in_string => {
                    self.depth = self.depth.saturating_sub(1);
                    self.has_closed |= self.depth == 0;
                }
                _ => {}
            }
        }
    }
}

/// Adds a piece of the field `key`. This serves the fields of compatible servers too, such as their forms of reasoning.
fn merge(target: &mut Value, key: &str, piece: &Value) {
    match piece {
        Value::Null => {}
        Value::String(text) if text.is_empty() && !target.is_null() => {}
        // Mistral changes between blocks and plain text within one message.
        Value::String(text) if target.is_array() => {
            merge(target, key, &json!([{"type": "text", "text": text}]))
        }
        Value::String(text) if !LABELS.contains(&key) => append_text(target, text),
        Value::Object(fields) => fields.iter().for_each(|(key, piece)| merge(slot(target, key), key, piece)),
        Value::Array(pieces) => {
            if let Some(text) = target.as_str().filter(|text| !text.is_empty()) {
                *target = json!([{"type": "text", "text": text}]);
            }
            append_items(target, &[]);
            for piece in pieces {
                match target
                    .as_array_mut()
                    .and_then(|items| items.last_mut())
                    .filter(|last| continues(last, piece))
                {
                    Some(last) => merge(last, key, piece),
                    None => append_items(target, std::slice::from_ref(piece)),
                }
            }
        }
        _ => *target = piece.clone(),
    }
}

/// Whether `piece` is more of the list's last item: more text, or the signature that ends it.
fn continues(last: &Value, piece: &Value) -> bool {
    let is_text = ["text", "thinking", "summary"].iter().any(|key| last.field(key).is_some());
    let is_signed = last.text("signature").is_some_and(|signature| !signature.is_empty());
    let agrees = |key: &&str| last.field(key).zip(piece.field(key)).is_none_or(|(old, new)| old == new);
    is_text && !is_signed && piece.is_object() && LABELS.iter().all(agrees)
}
