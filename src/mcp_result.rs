//! Turning an MCP result into a reply.

use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::event::Outcome;
use crate::json::{self, Fields};
use crate::text;
use crate::wire::{FRAME_CLOSE, FRAME_OPEN, Reply, ToolCall};

impl ToolCall {
    /// [`Call::mcp_reply`](crate::Call::mcp_reply) for a call of the host's own tool.
    ///
    /// ```
    /// use serde_json::json;
    /// use tool_attention::{Outcome, ToolCall};
    ///
    /// let call = ToolCall::new("c1", "weather", json!({}));
    /// let (reply, outcome) = call.mcp_reply(&json!({"content": [], "structuredContent": {"celsius": 9}}))?;
    /// assert_eq!((reply.text(), outcome), (r#"{"celsius":9}"#, Outcome::Succeeded));
    /// # Ok::<(), tool_attention::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `result` is not a final `CallToolResult`.
    pub fn mcp_reply(&self, result: &Value) -> Result<(Reply, Outcome)> {
        let mut reply = self.reply("");
        // The Python SDK writes the second spelling of each key.
        let structured = result.field("structuredContent").or(result.field("structured_content"));
        let flag = result.field("isError").or(result.field("is_error"));
        if let Some(cause) = fault(result, structured.is_some(), flag) {
            return Err(Error::new(ErrorKind::Body, format!("cannot read the MCP result: {cause}")));
        }
        let mut texts = Vec::new();
        for block in result.list("content").iter().filter(|block| is_for_model(block)) {
            let source = block.field("resource").unwrap_or(block);
            let media_type = source.text("mimeType").or(source.text("mime_type")).unwrap_or("unknown");
            let label = |text: &str| text::inline(&text::excerpt(text, 2_000));
            let uri = label(source.text("uri").unwrap_or_default());
            match (block.text("type").unwrap_or_default(), source.text("text"), source.text("blob")) {
                ("resource", Some(text), _) => texts.push(format!("Resource {uri}:\n{text}")),
                ("resource", _, Some(data)) if media_type.starts_with("image/") => {
                    texts.push(format!("Resource {uri} is an image."));
                    reply = reply.with_image(media_type, data);
                }
                ("resource", ..) => {
                    texts.push(format!("(Resource {uri} of type {} was left out.)", label(media_type)));
                }
                ("resource_link", ..) => {
                    let about = ["name", "description"].iter().filter_map(|key| block.text(key)).map(label);
                    texts.push(
                        about.fold(format!("Link to resource {uri}"), |line, part| line + " | " + &part),
                    );
                }
                ("image", ..) => reply = reply.with_image(media_type, block.text("data").unwrap_or_default()),
                (_, Some(text), _) => texts.push(text.to_owned()),
                (kind, ..) => texts.push(format!("(Content of type {} was left out.)", label(kind))),
            }
        }
        if let Some(structured) = structured.filter(|structured| !repeats(&texts, structured)) {
            texts.push(structured.to_string());
        }
        // So far the reply's text holds only notes on images.
        texts.extend(reply.text.lines().filter(|note| !note.is_empty()).map(str::to_owned));
        // A server must not be able to speak as the gate.
        let tags = [FRAME_OPEN.trim(), FRAME_CLOSE.trim()];
        reply.text = tags.iter().fold(texts.join("\n"), |text, tag| text.replace(tag, &text::inline(tag)));
        reply.is_error = flag == Some(&Value::Bool(true));
        let outcome = if reply.is_error { Outcome::Failed } else { Outcome::Succeeded };
        Ok((reply, outcome))
    }
}

fn fault(result: &Value, is_structured: bool, flag: Option<&Value>) -> Option<String> {
    let kind = result.text("resultType").or(result.text("result_type")).filter(|kind| *kind != "complete");
    if let Some(kind) = kind.or(result.field("task").map(|_| "task")) {
        return Some(format!("it is `{}`, so the call has not finished", text::excerpt(kind, 100)));
    }
    if let Some(flag) = flag.filter(|flag| !flag.is_boolean()) {
        return Some(format!("`isError` is {}, not a boolean", json::type_name(flag)));
    }
    match result.field("content") {
        Some(Value::Array(blocks)) => blocks
            .iter()
            .find(|block| !block.is_object())
            .map(|block| format!("`content` holds {}, not a block", json::type_name(block))),
        Some(other) => Some(format!("`content` is {}, not an array", json::type_name(other))),
        None if is_structured || flag.is_some() => None,
        None if result.get("jsonrpc").is_some() => Some("it is a JSON-RPC message; pass its `result`".into()),
        None => Some("it has neither `content` nor `structuredContent`".into()),
    }
}

fn is_for_model(block: &Value) -> bool {
    let audience = block["annotations"].list("audience");
    audience.is_empty() || audience.iter().any(|role| role == "assistant")
}

/// Whether the texts already hold `structured`. Servers wrap a value that is no object in one field, and write a list as one text for each item.
fn repeats(texts: &[String], structured: &Value) -> bool {
    let wrapped =
        structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
    let is_listed = |items: &Vec<Value>| {
        !items.is_empty()
            && items.len() == texts.len()
            && texts.iter().zip(items).all(|(text, item)| says(text, item))
    };
    [structured]
        .into_iter()
        .chain(wrapped)
        .any(|value| texts.iter().any(|text| says(text, value)) || value.as_array().is_some_and(is_listed))
}

/// Whether `text` is `value`, or holds it among other words, as under a heading or in a code fence.
fn says(text: &str, value: &Value) -> bool {
    let opening = match value {
        Value::Object(fields) if !fields.is_empty() => '{',
        Value::Array(items) if !items.is_empty() => '[',
        Value::String(said)
            if text.strip_suffix(said).is_some_and(|before| before.is_empty() || before.ends_with('\n')) =>
        {
            return true;
        }
        _ => return serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value),
    };
    let mut rest = text;
    // The bound keeps text that only looks like JSON from taking quadratic time.
    for _ in 0..16 {
        let Some(start) = rest.find(opening) else { break };
        rest = rest.split_at(start).1;
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        match values.next() {
            Some(Ok(parsed)) if parsed == *value => return true,
            _ => rest = rest.split_at(values.byte_offset().max(1)).1,
        }
    }
    false
}
