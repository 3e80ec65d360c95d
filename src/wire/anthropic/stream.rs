use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::json::{self, Fields, slot};
use crate::wire::stream::{
    ArgumentText, Assembly, append_items, append_text, drop_restated, index, note_reason, overlay,
};

#[derive(Debug, Default)]
pub(super) struct AnthropicStream {
    /// Null until the message starts.
    envelope: Value,
    blocks: BTreeMap<u64, Block>,
    has_stopped: bool,
}

#[derive(Debug, Default)]
struct Block {
    fields: Value,
    input: ArgumentText,
    is_closed: bool,
}

impl Assembly for AnthropicStream {
    fn push(&mut self, event: &Value, shown: &mut String) -> Result<(), String> {
        let kind = event.text("type").ok_or("an event has no `type`")?;
        let (at, has_started) = (index(event, "index"), !self.envelope.is_null());
        let out_of_order = || format!("a `{kind}` is out of order");
        match kind {
            "message_start" if !has_started => {
                overlay(&mut self.envelope, &event["message"], &["content"]);
                // A call from the provider's own code comes whole, in this event.
                for (at, fields) in (0..).zip(event["message"].list("content").iter().cloned()) {
                    self.blocks.insert(at, Block { fields, is_closed: true, ..Block::default() });
                }
            }
            "message_start" => return Err(out_of_order()),
            "content_block_start"
            | "content_block_delta"
            | "content_block_stop"
            | "message_delta"
            | "message_stop"
                if !has_started || self.has_stopped =>
            {
                return Err(out_of_order());
            }
            "content_block_start" => {
                let fields = event["content_block"].clone();
                shown.push_str(fields.text("text").unwrap_or_default());
                if let Some(model) = fields["to"].get("model").filter(|_| fields["type"] == "fallback") {
                    json::set(&mut self.envelope, "model", model.clone());
                }
                if self.envelope.field("incomplete_content").is_some() {
                    json::set(&mut self.envelope, "incomplete_content", json!([]));
                }
                if self.blocks.insert(at, Block { fields, ..Block::default() }).is_some() {
                    return Err(out_of_order());
                }
            }
            "content_block_delta" => {
                let block =
                    self.blocks.get_mut(&at).filter(|block| !block.is_closed).ok_or_else(out_of_order)?;
                block.extend(&event["delta"], shown);
            }
            "content_block_stop" if event["incomplete"] == true => {
                let block = self.blocks.remove(&at).ok_or_else(out_of_order)?;
                json::set(&mut self.envelope, "incomplete_content", Vec::from_iter(block.into_incomplete()));
            }
            "content_block_stop" => self.blocks.get_mut(&at).ok_or_else(out_of_order)?.is_closed = true,
            "message_delta" => {
                overlay(&mut self.envelope, &event["delta"], &["stop_reason"]);
                note_reason(&mut self.envelope, &event["delta"], "stop_reason");
                overlay(&mut self.envelope, event, &["type", "delta", "usage"]);
                // The counts are totals so far.
                overlay(slot(&mut self.envelope, "usage"), &event["usage"], &[]);
            }
            "message_stop" => self.has_stopped = true,
            _ => {}
        }
        Ok(())
    }

    fn parts(&self) -> usize {
        self.blocks.len()
    }

    fn finish(self: Box<Self>) -> Option<Value> {
        let Self { mut envelope, blocks, has_stopped } = *self;
        envelope.field("stop_reason").filter(|_| has_stopped)?;
        let mut content = blocks.into_values().map(Block::into_complete).collect();
        drop_restated(&mut content, ["/id", "/name", "/input"]);
        json::set(&mut envelope, "content", content);
        Some(envelope)
    }
}

impl Block {
    fn extend(&mut self, delta: &Value, shown: &mut String) {
        let text = |key| delta.text(key).unwrap_or_default();
        match text("type") {
            "text_delta" => {
                append_text(slot(&mut self.fields, "text"), text("text"));
                shown.push_str(text("text"));
            }
            "thinking_delta" => append_text(slot(&mut self.fields, "thinking"), text("thinking")),
            "input_json_delta" => self.input.push(text("partial_json")),
            "citations_delta" => {
                append_items(slot(&mut self.fields, "citations"), delta.get("citation").cloned().as_slice())
            }
            "signature_delta" | "compaction_delta" => overlay(&mut self.fields, delta, &["type"]),
            _ => {}
        }
    }

    fn is_call(&self) -> bool {
        self.fields.text("type").is_some_and(|kind| kind.ends_with("tool_use"))
    }

    fn into_complete(mut self) -> Value {
        let came_whole = self.is_closed && self.input.is_empty() && self.fields.field("input").is_some();
        if self.is_call() && !came_whole {
            json::set(&mut self.fields, "input", self.input.value(self.is_closed));
        }
        self.fields
    }

    /// The block as `incomplete_content` lists it, if it is of a kind that is shown there.
    fn into_incomplete(mut self) -> Option<Value> {
        let kind =
            self.fields.text("type").filter(|kind| self.is_call() || matches!(*kind, "text" | "thinking"))?;
        let kind = format!("incomplete_{kind}");
        if self.is_call() {
            let id = slot(&mut self.fields, "id").take();
            json::set(&mut self.fields, "tool_use_id", id);
            json::set(&mut self.fields, "partial_json", self.input.text());
        }
        ["id", "input", "signature"].iter().for_each(|key| json::unset(&mut self.fields, key));
        json::set(&mut self.fields, "type", kind);
        Some(self.fields)
    }
}
