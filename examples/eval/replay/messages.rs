//! The host's and the model's messages in each dialect, and a request as the provider reads it.

use serde_json::{Value, json};
use tool_attention::Dialect;

pub const SYSTEM_TEXT: &str = "You are a helpful assistant.";
/// The name and the type of the search tool in OpenAI's native delivery.
pub const NATIVE_SEARCH: &str = "tool_search";

pub fn history_key(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::OpenAiResponses => "input",
        Dialect::Gemini => "contents",
        _ => "messages",
    }
}

pub fn empty_request(dialect: Dialect) -> Value {
    match dialect {
        Dialect::Anthropic => {
            json!({"model": "claude-scripted", "max_tokens": 1024, "system": SYSTEM_TEXT, "messages": []})
        }
        Dialect::OpenAiChat => {
            json!({"model": "scripted", "messages": [{"role": "system", "content": SYSTEM_TEXT}]})
        }
        Dialect::OpenAiResponses => json!({"model": "scripted", "instructions": SYSTEM_TEXT, "input": []}),
        Dialect::Gemini => json!({"systemInstruction": {"parts": [{"text": SYSTEM_TEXT}]}, "contents": []}),
        _ => {
            json!({"modelId": "anthropic.claude-scripted", "system": [{"text": SYSTEM_TEXT}], "messages": []})
        }
    }
}

/// `role` is `user` or `assistant`.
pub fn text(dialect: Dialect, role: &str, text: &str) -> Value {
    match dialect {
        Dialect::Gemini => {
            json!({"role": if role == "user" { role } else { "model" }, "parts": [{"text": text}]})
        }
        Dialect::Bedrock => json!({"role": role, "content": [{"text": text}]}),
        Dialect::Anthropic => json!({"role": role, "content": [{"type": "text", "text": text}]}),
        _ => json!({"role": role, "content": text}),
    }
}

/// The model's message with one call, and the whole response that carries it.
pub fn call(dialect: Dialect, id: &str, name: &str, arguments: &Value) -> (Value, Value) {
    let message = match dialect {
        Dialect::Anthropic => {
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": name, "input": arguments}]})
        }
        Dialect::OpenAiChat => {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            json!({"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]})
        }
        Dialect::OpenAiResponses if name == NATIVE_SEARCH => {
            json!({"type": "tool_search_call", "execution": "client", "call_id": id, "arguments": arguments})
        }
        Dialect::OpenAiResponses => {
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()})
        }
        Dialect::Gemini => {
            json!({"role": "model", "parts": [{"functionCall": {"id": id, "name": name, "args": arguments}}]})
        }
        _ => {
            json!({"role": "assistant", "content": [{"toolUse": {"toolUseId": id, "name": name, "input": arguments}}]})
        }
    };
    let response = match dialect {
        Dialect::Anthropic => {
            json!({"role": "assistant", "content": message["content"], "stop_reason": "tool_use"})
        }
        Dialect::OpenAiChat => json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]}),
        Dialect::OpenAiResponses => json!({"status": "completed", "output": [message]}),
        Dialect::Gemini => json!({"candidates": [{"content": message, "finishReason": "STOP"}]}),
        _ => json!({"output": {"message": message}, "stopReason": "tool_use"}),
    };
    (message, response)
}

/// The tools that the model reads at the start. Deferred ones are not among them.
pub fn declared(request: &Value) -> impl Iterator<Item = &Value> {
    let tools = list(&request.get("toolConfig").unwrap_or(request)["tools"]);
    let tools = tools.iter().flat_map(|tool| parts(tool, &["functionDeclarations"]));
    tools.filter(|tool| tool["defer_loading"] != true)
}

/// The blocks of a message, or the message itself if it has none.
pub fn blocks(message: &Value) -> impl Iterator<Item = &Value> {
    parts(message, &["content", "parts"])
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Every string in `value`, in order.
pub fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

fn parts<'a>(whole: &'a Value, keys: &[&str]) -> impl Iterator<Item = &'a Value> + use<'a> {
    let parts = keys.iter().map(|key| list(&whole[key])).find(|parts| !parts.is_empty());
    parts.unwrap_or(std::slice::from_ref(whole)).iter().filter(|part| part.get("cachePoint").is_none())
}
