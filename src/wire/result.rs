//! A tool's result on its way to the model: from MCP's form, and down to a size.

use serde_json::Value;

use super::{FRAME_CLOSE, FRAME_OPEN, Item, Reply, ToolCall};
use crate::error::{Error, ErrorKind, Result};
use crate::json::{self, Fields};
use crate::registry::Diagnostic;
use crate::{Call, Outcome, limits, text};

/// The tokens from which a result is reported.
const LARGE_TOKENS: usize = 10_000;

impl Item<'_> {
    /// A diagnostic for each large result, other than the gate's own replies.
    pub(crate) fn large_results(&self) -> impl Iterator<Item = Diagnostic> {
        self.results.iter().filter_map(|(id, result)| {
            let tokens = text::tokens(result);
            (tokens >= LARGE_TOKENS && !result.ends_with(FRAME_CLOSE)).then(|| {
                let size = format!("{} bytes, or about {tokens} tokens", result.len());
                let problem = format!(
                    "has a result of {size}, which every later request repeats; `Reply::capped` shortens one"
                );
                Diagnostic::new(text::excerpt(id, limits::NAME_BYTES), problem)
            })
        })
    }
}

impl Call {
    /// Turns an MCP `CallToolResult` into the model's reply and the outcome to [record](crate::LazyLoader::record_call).
    ///
    /// Text, images and text resources are passed on. A link, audio or other binary data becomes a line that names it.
    /// `structuredContent` is added unless the text already says the same. The model is not shown `_meta`, or a block
    /// whose `audience` leaves out the assistant. `isError` makes the reply a failure and the outcome `Failed`.
    ///
    /// # Errors
    /// If `result` has another shape, or is not final, as when the server asks for input or has started a task.
    pub fn mcp_reply(&self, result: &Value) -> Result<(Reply, Outcome)> {
        from_mcp(self.reply(""), result)
    }
}

impl ToolCall {
    /// [`Call::mcp_reply`] for a call of the host's own tool.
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
        from_mcp(self.reply(""), result)
    }
}

impl Reply {
    /// An estimate of the tokens in the text.
    pub fn tokens(&self) -> usize {
        text::tokens(&self.text)
    }

    /// Cuts the middle out of a text that has more than `max_bytes`, and says in its place how much is missing.
    ///
    /// `locate` is called only if something is cut. It gets the whole text, which it may store, and returns a sentence that tells
    /// the model where the rest is, or nothing. The notice counts towards `max_bytes`, and is never cut itself.
    /// The gate's own replies stay whole, since the loader counts their definitions as shown.
    ///
    /// ```
    /// # use tool_attention::ToolCall;
    /// # let call = ToolCall::new("c1", "read_log", serde_json::json!({}));
    /// let reply = call.reply("line\n".repeat(40_000)).capped(2_000, |_whole| "It is all in log-1.txt.".into());
    /// assert!(reply.text().len() <= 2_000 && reply.text().contains("log-1.txt"));
    /// ```
    #[must_use]
    pub fn capped(mut self, max_bytes: usize, locate: impl FnOnce(&str) -> String) -> Self {
        let whole = self.text.len();
        if whole <= max_bytes || self.refusal.is_some() || !self.loaded.is_empty() {
            return self;
        }
        let location = locate(&self.text);
        let notice = |cut: usize| {
            format!("\n[{}]\n", format!("{cut} of {whole} bytes were cut here. {location}").trim_end())
        };
        let room = max_bytes.saturating_sub(notice(whole).len());
        let start = text::head(&self.text, room.div_ceil(2));
        let end = (whole - room / 2..=whole).find_map(|from| self.text.get(from..)).unwrap_or_default();
        self.text = format!("{start}{}{end}", notice(whole - start.len() - end.len()));
        self
    }
}

fn from_mcp(mut reply: Reply, result: &Value) -> Result<(Reply, Outcome)> {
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
                texts.push(about.fold(format!("Link to resource {uri}"), |line, part| line + " | " + &part));
            }
            ("image", ..) => reply = reply.with_image(media_type, block.text("data").unwrap_or_default()),
            (_, Some(text), _) => texts.push(text.to_owned()),
            (kind, ..) => texts.push(format!("(Content of type {} was left out.)", label(kind))),
        }
    }
    if let Some(structured) = structured.filter(|structured| !repeats(&texts, structured)) {
        texts.push(json::canonical(structured));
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
    let audience = block.get("annotations").map_or(&[][..], |annotations| annotations.list("audience"));
    audience.is_empty() || audience.iter().any(|role| role == "assistant")
}

/// Whether the texts already hold `structured`. Servers wrap a value that is no object in one field, and write a list as one text for each item.
fn repeats(texts: &[String], structured: &Value) -> bool {
    let says = |text: &String, value: &Value| {
        value == text || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
    };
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
