use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use crate::json::{self, Fields, slot};
use crate::wire::message::{as_text, text_of};
use crate::wire::stream::{
    ArgumentText, Assembly, append_items, append_text, drop_restated, index, note_reason, overlay,
};

/// Fields that some servers repeat in every delta, and that are not pieces of a longer text.
const LABELS: [&str; 5] = ["role", "type", "id", "format", "index"];
const REASONS: [&str; 2] = ["finish_reason", "native_finish_reason"];

#[derive(Debug, Default)]
pub(super) struct ChatStream {
    envelope: Value,
    choices: BTreeMap<u64, Choice>,
}

#[derive(Debug, Default)]
struct Choice {
    fields: Value,
    message: Value,
    calls: Vec<PartialCall>,
    /// The place in `calls` of the latest call with each index and id.
    by_index: HashMap<u64, usize>,
    by_id: HashMap<String, usize>,
}

#[derive(Debug, Default)]
struct PartialCall {
    fields: Value,
    name: String,
    arguments: ArgumentText,
    /// How many of its pieces had the name, and so may have begun a further call.
    headers: usize,
}

impl Assembly for ChatStream {
    fn push(&mut self, event: &Value, shown: &mut String) -> Result<(), String> {
        overlay(&mut self.envelope, event, &["choices", "obfuscation"]);
        for chunk in event.list("choices") {
            let at = index(chunk, "index");
            let choice = self.choices.entry(at).or_default();
            let delta = &chunk["delta"];
            let pieces = delta.as_object().into_iter().flatten();
            for (key, piece) in pieces.filter(|(key, _)| *key != "tool_calls") {
                merge(slot(&mut choice.message, key), key, piece);
            }
            delta.list("tool_calls").iter().for_each(|piece| choice.extend_call(piece));
            if at == 0 {
                shown.extend([text_of(&delta["content"]), text_of(&delta["refusal"])]);
            }
            overlay(&mut choice.fields, chunk, &["delta", "logprobs", REASONS[0], REASONS[1]]);
            REASONS.iter().for_each(|key| note_reason(&mut choice.fields, chunk, key));
            if let Some(logprobs) = chunk.field("logprobs") {
                merge(slot(&mut choice.fields, "logprobs"), "logprobs", logprobs);
            }
        }
        Ok(())
    }

    fn parts(&self) -> usize {
        self.choices.values().map(|choice| choice.calls.len().max(1)).sum()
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
    /// Servers leave out a call's index, give every call the same one or each piece a new one, and do likewise with ids.
    /// So a piece starts a call only if it has a name or an id, and its index, id or name is new.
    /// Whether arguments repeat a call or belong to another is decided at the end.
    fn extend_call(&mut self, piece: &Value) {
        let function = &piece["function"];
        let id = piece.text("id").filter(|id| !id.is_empty());
        let name = function.text("name").filter(|name| !name.is_empty());
        let index = piece["index"].as_u64();
        let (by_id, last) = (id.and_then(|id| self.by_id.get(id).copied()), self.calls.len().checked_sub(1));
        let known = match index.map(|index| self.by_index.get(&index).copied()) {
            Some(None) if name.is_none() && piece.field("custom").is_none() => {
                by_id.or(last.filter(|_| id.is_none()))
            }
            // Calls that share an index are told apart by their ids, and calls that share an id by their indices.
            Some(Some(at)) if self.calls[at].fields.text("id") != id => by_id.or(Some(at)),
            Some(by_index) => by_index,
            None => by_id.or(last),
        };
        let is_another = |call: &PartialCall| {
            let has_new_id = id.zip(call.fields.text("id")).is_some_and(|(new, old)| new != old);
            let has_new_name =
                !call.name.is_empty() && !call.arguments.is_empty() && name != Some(&call.name);
            name.is_some() && (has_new_id || has_new_name)
        };
        let at = known.filter(|&at| !is_another(&self.calls[at])).unwrap_or(self.calls.len());
        if at == self.calls.len() {
            self.calls.push(PartialCall { fields: json!({"type": "function"}), ..PartialCall::default() });
        }
        self.by_index.extend(index.map(|index| (index, at)));
        let call = &mut self.calls[at];
        if let Some(id) = id.filter(|_| call.fields.get("id").is_none()) {
            json::set(&mut call.fields, "id", id);
            self.by_id.insert(id.to_owned(), at);
        }
        overlay(&mut call.fields, piece, &["id", "index", "type", "function", "custom"]);
        if let Some(custom) = piece.field("custom") {
            merge(slot(&mut call.fields, "custom"), "custom", custom);
            json::set(&mut call.fields, "type", "custom");
        }
        call.headers += usize::from(name.is_some());
        if let Some(name) = name.filter(|name| *name != call.name) {
            call.name.push_str(name);
        }
        call.arguments.push(&function.field("arguments").map(as_text).unwrap_or_default());
    }

    fn into_complete(mut self) -> Option<Value> {
        self.fields.field("finish_reason")?;
        slot(&mut self.message, "content");
        json::set(&mut self.message, "role", "assistant");
        let mut calls = self.calls.iter().flat_map(PartialCall::complete).collect();
        drop_restated(&mut calls, ["/id", "/function/name", "/function/arguments"]);
        if !calls.is_empty() {
            json::set(&mut self.message, "tool_calls", calls);
        }
        json::set(&mut self.fields, "message", self.message);
        Some(self.fields)
    }
}

impl PartialCall {
    /// Different objects are different calls, if the name came with each.
    fn complete(&self) -> Vec<Value> {
        let objects = Some(self.arguments.objects()).filter(|objects| objects.len() <= self.headers);
        let with = |arguments: &str| {
            let mut call = self.fields.clone();
            if call.field("custom").is_none() {
                json::set(&mut call, "function", json!({"name": self.name, "arguments": arguments}));
            }
            call
        };
        objects.unwrap_or_else(|| vec![self.arguments.text()]).into_iter().map(with).collect()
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
                match target.as_array_mut().and_then(|items| items.last_mut()) {
                    Some(last) if continues(last, piece) => merge(last, key, piece),
                    _ => append_items(target, std::slice::from_ref(piece)),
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
