use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::json::{self, Fields, slot};
use crate::wire::stream::{ArgumentText, Assembly, append_items, append_text, drop_restated, index, overlay};

#[derive(Debug, Default)]
pub(super) struct BedrockStream {
    envelope: Value,
    has_started: bool,
    blocks: BTreeMap<u64, BedrockBlock>,
}

#[derive(Debug, Default)]
struct BedrockBlock {
    fields: Value,
    input: ArgumentText,
    citations: Vec<Value>,
    is_closed: bool,
}

impl Assembly for BedrockStream {
    fn push(&mut self, event: &Value, shown: &mut String) -> Result<(), String> {
        let mut payloads = event.as_object().into_iter().flatten().filter(|(_, payload)| !payload.is_null());
        let (Some((kind, payload @ Value::Object(_))), None) = (payloads.next(), payloads.next()) else {
            return Err(
                "an event must be its payload under the name of its type, such as `messageStop`".into()
            );
        };
        let at = index(payload, "contentBlockIndex");
        let is_open = self.has_started && self.envelope.field("stopReason").is_none();
        let takes_more = is_open && self.blocks.get(&at).is_none_or(|block| !block.is_closed);
        match kind.as_str() {
            "messageStart" if !self.has_started => self.has_started = true,
            "contentBlockStart" if is_open && !self.blocks.contains_key(&at) => {
                self.blocks
                    .insert(at, BedrockBlock { fields: payload["start"].clone(), ..BedrockBlock::default() });
            }
            "contentBlockDelta" if takes_more => {
                self.blocks.entry(at).or_default().extend(&payload["delta"], shown)?
            }
            "contentBlockStop" if is_open => self.blocks.entry(at).or_default().is_closed = true,
            // `p` is padding.
            "messageStop" if is_open => overlay(&mut self.envelope, payload, &["p"]),
            "metadata" => overlay(&mut self.envelope, payload, &["p"]),
            "messageStart" | "contentBlockStart" | "contentBlockDelta" | "contentBlockStop"
            | "messageStop" => {
                return Err(format!("a `{kind}` is out of order"));
            }
            _ => {}
        }
        Ok(())
    }

    fn parts(&self) -> usize {
        self.blocks.len()
    }

    fn finish(mut self: Box<Self>) -> Option<Value> {
        self.envelope.field("stopReason")?;
        let mut content = self.blocks.into_values().filter_map(BedrockBlock::into_complete).collect();
        drop_restated(&mut content, ["/toolUse/toolUseId", "/toolUse/name", "/toolUse/input"]);
        self.envelope["output"] = json!({"message": {"role": "assistant", "content": content}});
        Some(self.envelope)
    }
}

impl BedrockBlock {
    fn extend(&mut self, delta: &Value, shown: &mut String) -> Result<(), String> {
        if let Some(text) = delta.text("text") {
            append_text(slot(&mut self.fields, "text"), text);
            shown.push_str(text);
        }
        if let Some(call) = delta.field("toolUse") {
            self.fields.field("toolUse").ok_or("a call's arguments come before its start")?;
            self.input.push(call.text("input").unwrap_or_default());
        }
        if let Some(reasoning) = delta.field("reasoningContent") {
            let content = slot(&mut self.fields, "reasoningContent");
            let text = reasoning.text("text").unwrap_or_default();
            match reasoning.text("redactedContent") {
                Some(more) => append_base64(slot(content, "redactedContent"), more)?,
                // A signature may come without any text, but the history needs the field.
                None => append_text(slot(slot(content, "reasoningText"), "text"), text),
            }
            if let Some(signature) = reasoning.text("signature") {
                append_text(slot(slot(content, "reasoningText"), "signature"), signature);
            }
        }
        if let Some(Value::Array(parts)) = delta.get("toolResult") {
            append_items(slot(slot(&mut self.fields, "toolResult"), "content"), parts);
        }
        if let Some(image) = delta.field("image") {
            let target = slot(&mut self.fields, "image");
            match image["source"].text("bytes") {
                Some(more) => append_base64(slot(slot(target, "source"), "bytes"), more)?,
                None => overlay(target, image, &[]),
            }
        }
        self.citations.extend(delta.field("citation").cloned());
        Ok(())
    }

    /// `None` for a block without content, which Bedrock would reject in the next request.
    fn into_complete(mut self) -> Option<Value> {
        if let Some(call) = self.fields.get_mut("toolUse") {
            json::set(call, "input", self.input.value(self.is_closed));
        }
        if !self.citations.is_empty() {
            let content = Vec::from_iter(self.fields.text("text").map(|text| json!({"text": text})));
            return Some(json!({"citationsContent": {"content": content, "citations": self.citations}}));
        }
        let has_content =
            self.fields.as_object()?.values().any(|content| !content.is_null() && content != "");
        has_content.then_some(self.fields)
    }
}

fn append_base64(target: &mut Value, more: &str) -> Result<(), String> {
    if target.as_str().is_some_and(|earlier| earlier.ends_with('=')) {
        return Err("binary content in several padded pieces is not supported".into());
    }
    append_text(target, more);
    Ok(())
}
