use serde_json::{Value, json};

use super::message::{speaker, text_of, tokens_of};
use super::{Declaration, Item, ItemCall, Reply, Speaker, ToolCall, Wire};
use crate::json::Fields;

pub(super) struct Chat;

impl Wire for Chat {
    fn read<'a>(&self, message: &'a Value) -> Item<'a> {
        let text = text_of(message.get("content"));
        if matches!(message.text("role"), Some("tool" | "function")) {
            let results = vec![(message.text("tool_call_id").unwrap_or_default().into(), text)];
            return Item { speaker: Speaker::User, results, ..Item::default() };
        }
        let identify = |call: &'a Value| {
            let body = call.field("custom").or(call.get("function"));
            ItemCall::new(call.text("id"), body.and_then(|body| body.text("name")))
        };
        Item {
            calls: message.list("tool_calls").iter().map(identify).collect(),
            argument_tokens: message.get("tool_calls").map_or(0, tokens_of),
            ..Item::new(speaker(message), text)
        }
    }

    fn chosen_names<'a>(&self, request: &'a mut Value) -> Vec<&'a mut Value> {
        let Some(choice) = request.get_mut("tool_choice") else { return Vec::new() };
        let tools: Vec<_> = if choice.get("allowed_tools").is_some() {
            choice
                .pointer_mut("/allowed_tools/tools")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten()
                .collect()
        } else {
            vec![choice]
        };
        tools.into_iter().filter_map(|tool| tool.pointer_mut("/function/name")).collect()
    }

    fn declare(&self, definition: &Declaration) -> Value {
        json!({"type": "function", "function": definition.fields("parameters")})
    }

    fn user_message(&self, text: &str) -> Value {
        json!({"content": text, "role": "user"})
    }

    fn calls(&self, response: &Value) -> Result<Vec<ToolCall>, String> {
        let message = response.pointer("/choices/0/message").or(response.get("role").map(|_| response));
        let message = message.ok_or("it has neither `choices[0].message` nor a `role`")?;
        let is_foreign =
            |block: &Value| block.text("type") == Some("tool_use") || block.get("toolUse").is_some();
        if message.list("content").iter().any(is_foreign) || message.get("parts").is_some() {
            return Err("it is a message of another dialect".into());
        }
        let calls = message.list("tool_calls");
        let parse = |call: &Value| match call.field("custom") {
            Some(custom) => {
                let mut call = ToolCall::parse(call.text("id"), custom.text("name"), None)?;
                call.0.arguments = custom.get("input").cloned().unwrap_or_default();
                Ok(call)
            }
            None => {
                let function = call.get("function").unwrap_or(&Value::Null);
                ToolCall::parse(call.text("id"), function.text("name"), function.get("arguments"))
            }
        };
        calls.iter().map(parse).collect()
    }

    fn replies(&self, replies: &[Reply]) -> Vec<Value> {
        let result = |reply: &Reply| json!({"role": "tool", "tool_call_id": reply.call_id(), "content": reply.flagged_text()});
        let images = replies.iter().flat_map(|reply| &reply.images);
        let images: Vec<_> =
            images.map(|image| json!({"type": "image_url", "image_url": {"url": image.url()}})).collect();
        let shown = (!images.is_empty()).then(|| json!({"role": "user", "content": images}));
        replies.iter().map(result).chain(shown).collect()
    }

    #[cfg(feature = "eval")]
    fn assistant_message(&self, said: super::Said<'_>) -> Value {
        match said {
            super::Said::Text(text) => json!({"role": "assistant", "content": text}),
            super::Said::Call { id, name, arguments } => {
                let function = json!({"name": name, "arguments": crate::json::canonical(arguments)});
                json!({"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]})
            }
        }
    }

    #[cfg(feature = "eval")]
    fn empty_request(&self, system: &str) -> Value {
        json!({"model": "scripted", "messages": [{"role": "system", "content": system}]})
    }
}
