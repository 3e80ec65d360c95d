//! Bedrock Converse.

mod stream;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::cache::{CACHE_POINT, Markers};
use super::message::{CODE_EXECUTION, WEB_SEARCH, speaker, text_of, tokens_of};
use super::response::{each_mut, prune};
use super::stream::Assembly;
use super::usage::{count, sum};
use super::{
    Caching, Declaration, Digest, Ending, Image, Item, ItemCall, Profile, Reply, TokenUsage, ToolCall, Wire,
    body, claude,
};
use crate::json::{self, Fields};

/// Claude's models that have no cache.
const WITHOUT_CACHE: [&str; 6] =
    ["claude-v", "claude-instant", "claude-3-haiku", "claude-3-sonnet", "claude-3-opus", "claude-3-5-sonnet"];

pub(super) struct Bedrock;

impl Wire for Bedrock {
    fn profile(&self) -> Profile {
        Profile {
            roles_alternate: true,
            text_type: None,
            cached_choice: Some("/toolConfig/toolChoice"),
            tolerance: claude::TOLERANCE,
            ..Profile::USUAL
        }
    }

    fn recognises(&self, message: &Value) -> bool {
        message.list("content").iter().any(is_call_or_result)
    }

    fn read<'a>(&self, message: &'a Value) -> Item<'a> {
        let mut item = Item::new(speaker(message), text_of(&message["content"]));
        for block in message.list("content") {
            item.has_thinking |= block.field("reasoningContent").is_some();
            item.argument_tokens += block.get("toolUse").map_or(0, tokens_of);
            if let Some(call) = hosts_call(block) {
                item.calls.push(ItemCall::new(call.text("toolUseId"), call.text("name")));
            } else if let Some(call) = block.field("toolUse") {
                let name = match call.text("name").unwrap_or_default() {
                    "nova_grounding" => WEB_SEARCH,
                    "nova_code_interpreter" => CODE_EXECUTION,
                    other => other,
                };
                item.add_provider_call(call.text("toolUseId"), None, name);
            }
            if let Some(result) = block.get("toolResult") {
                item.flagged.extend((result["status"] == "error").then_some(item.results.len()));
                item.add_result(result.text("toolUseId"), &result["content"]);
            }
        }
        item
    }

    fn results<'a>(&self, message: &'a mut Value) -> Vec<Option<&'a mut Value>> {
        let results = each_mut(message, "content").filter_map(|block| block.get_mut("toolResult"));
        results.map(|result| result.get_mut("content")).collect()
    }

    fn clears_results(&self, request: &Value) -> bool {
        claude::clears_results(&request["additionalModelRequestFields"])
    }

    fn binds_thinking(&self, request: &Value) -> bool {
        claude::binds_thinking(Model::of(request) == Model::Claude, &request["additionalModelRequestFields"])
    }

    fn tool_lists<'a>(&self, request: &'a mut Value) -> Vec<&'a mut Vec<Value>> {
        request.pointer_mut("/toolConfig/tools").and_then(Value::as_array_mut).into_iter().collect()
    }

    fn add_tools(&self, request: &mut Value, mut declarations: Vec<Value>) {
        if Model::of(request) == Model::Nova {
            declarations.iter_mut().for_each(trim_schema_for_nova);
        }
        let mut config =
            request.get_mut("toolConfig").filter(|config| config.is_object()).map_or(json!({}), Value::take);
        body::extend_list(&mut config, "tools", declarations);
        // The API refuses a `toolConfig` without tools.
        if config.get("tools").is_some() {
            json::set(request, "toolConfig", config)
        } else {
            json::unset(request, "toolConfig")
        }
    }

    fn chosen_names<'a>(&self, request: &'a mut Value) -> Vec<&'a mut Value> {
        request.pointer_mut("/toolConfig/toolChoice/tool/name").into_iter().collect()
    }

    fn declare(&self, definition: &Declaration) -> Value {
        let mut spec = definition.fields("inputSchema");
        spec["inputSchema"] = json!({"json": spec["inputSchema"].take()});
        json!({"toolSpec": spec})
    }

    /// Some models take no text beside a result, so only Claude gets an entry there.
    fn joins_results(&self, request: &Value) -> bool {
        Model::of(request) != Model::Claude
    }

    fn fit_images(&self, request: &Value, messages: &mut Vec<Value>, left_out: &mut BTreeSet<Digest>) {
        claude::limit_images(self, messages, ("/image/source/bytes", 20), left_out);
        if Model::of(request) == Model::Other {
            move_images_out_of_results(request, messages);
        }
    }

    /// A marker fails the request of a model that has no cache.
    fn markers(&self, request: &Value, caching: Caching) -> Option<Markers> {
        let (model, id) = (Model::of(request), model_id(request));
        let has_cache = match model {
            Model::Claude => !WITHOUT_CACHE.iter().any(|old| id.contains(old)),
            Model::Nova => true,
            Model::Other => false,
            Model::Unknown => caching != Caching::ByModel,
        };
        fn takes_one(block: &Value) -> bool {
            let is_converted = |document: &Value| document["format"] != "pdf";
            !(block["text"] == ""
                || block.field("reasoningContent").is_some()
                || block.field("document").is_some_and(is_converted))
        }
        let nova_takes_one = |block: &Value| takes_one(block) && !is_call_or_result(block);
        // Nova takes no marker among the tools, and may be what a URL or a profile hides.
        let may_be_nova =
            model == Model::Nova || (model == Model::Unknown && (id.is_empty() || id.starts_with("arn:")));
        has_cache.then(|| Markers {
            key: CACHE_POINT,
            value: json!({"type": "default"}),
            in_tools: !may_be_nova,
            takes_one: if model == Model::Nova { nova_takes_one } else { takes_one },
            ..claude::markers()
        })
    }

    fn stream(&self) -> Box<dyn Assembly> {
        Box::<stream::BedrockStream>::default()
    }

    fn output<'a>(&self, response: &'a Value) -> Result<&'a [Value], String> {
        let message = response.pointer("/output/message").unwrap_or(response);
        let sign = message.get("content").or(response.get("stopReason"));
        sign.ok_or("it has neither `output.message` nor `content`")?;
        Ok(std::slice::from_ref(message))
    }

    fn ending<'a>(&self, response: &'a Value) -> Option<Ending<'a>> {
        Ending::read(response.get("stopReason"))
    }

    fn finished(&self, message: Value) -> Value {
        let mut response =
            if message.get("output").is_some() { message } else { json!({"output": {"message": message}}) };
        json::set(&mut response, "stopReason", "end_turn");
        response
    }

    fn to_store(&self, output: &[Value]) -> Vec<Value> {
        let mut blocks: Vec<_> = output.iter().flat_map(|message| message.list("content")).cloned().collect();
        blocks.iter_mut().for_each(|block| prune(block, &[], &[]));
        // A model can make up a name that no request may carry.
        for name in blocks.iter_mut().filter_map(|block| block.pointer_mut("/toolUse/name")) {
            let legal =
                |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
            let mended: String = name.as_str().unwrap_or_default().chars().take(64).map(legal).collect();
            *name = if mended.is_empty() { "_".into() } else { mended.into() };
        }
        Vec::from_iter(claude::to_store(blocks, |block| block.get("reasoningContent").is_some()))
    }

    fn calls(&self, output: &[Value]) -> Result<Vec<ToolCall>, String> {
        let ours = output.iter().flat_map(|message| message.list("content")).filter_map(hosts_call);
        ours.map(|call| ToolCall::parse(call.text("toolUseId"), call.text("name"), &call["input"])).collect()
    }

    fn usage(&self, usage: &Value, _: &Value) -> Option<TokenUsage> {
        let long_lived = usage.list("cacheDetails").iter().filter(|detail| detail["ttl"] == "1h");
        Some(TokenUsage {
            uncached: count(usage, &["/inputTokens"])?,
            cache_read: sum([usage], &["/cacheReadInputTokens"]),
            cache_write: sum([usage], &["/cacheWriteInputTokens"]),
            cache_write_long: sum(long_lived, &["/inputTokens"]),
            output: sum([usage], &["/outputTokens"]),
        })
    }

    fn takes_image(&self, image: &Image, _: &Reply) -> bool {
        claude::takes_image(&image.base64)
    }

    /// `status` is left out, since only some models take it.
    fn replies(&self, replies: &[Reply]) -> Vec<Value> {
        let result = |reply: &Reply| {
            let images = reply.images.iter().map(|image| {
                let format = image.media_type.trim_start_matches("image/");
                json!({"image": {"format": format, "source": {"bytes": image.base64}}})
            });
            let content: Value = [json!({"text": reply.flagged_text()})].into_iter().chain(images).collect();
            json!({"toolResult": {"toolUseId": reply.call_id(), "content": content}})
        };
        vec![json!({"role": "user", "content": replies.iter().map(result).collect::<Vec<_>>()})]
    }
}

fn is_call_or_result(block: &Value) -> bool {
    block.field("toolUse").or(block.field("toolResult")).is_some()
}

/// The call in `block`, unless the provider runs it.
fn hosts_call(block: &Value) -> Option<&Value> {
    block.field("toolUse").filter(|call| call["type"] != "server_tool_use")
}

/// The model behind a request.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Model {
    Claude,
    Nova,
    /// Another vendor's.
    Other,
    /// It is named only in the URL, or stands behind a profile or an alias.
    Unknown,
}

fn model_id(request: &Value) -> &str {
    request.text("modelId").unwrap_or_default()
}

impl Model {
    fn of(request: &Value) -> Self {
        match model_id(request) {
            id if claude::is_named_by(id) => Self::Claude,
            id if id.contains("nova") => Self::Nova,
            id if id.contains('.') => Self::Other,
            _ if request.pointer("/additionalModelRequestFields/anthropic_beta").is_some() => Self::Claude,
            _ => Self::Unknown,
        }
    }
}

/// Nova takes few keywords at the root of a schema. Calls are still checked against the whole schema.
fn trim_schema_for_nova(declaration: &mut Value) {
    if let Some(Value::Object(root)) = declaration.pointer_mut("/toolSpec/inputSchema/json") {
        root.retain(|key, _| matches!(&**key, "type" | "properties" | "required" | "$defs" | "definitions"));
    }
}

/// Only Claude and Nova take an image inside a result. For the others, it follows the results.
fn move_images_out_of_results(request: &Value, messages: &mut Vec<Value>) {
    let takes_nothing_beside_results =
        ["meta.", "mistral.", "writer."].iter().any(|vendor| model_id(request).contains(vendor));
    for mut message in std::mem::take(messages) {
        let results =
            each_mut(&mut message, "content").filter_map(|block| block.pointer_mut("/toolResult/content"));
        let parts =
            results.filter_map(Value::as_array_mut).flatten().filter(|part| part.get("image").is_some());
        let note = || json!({"text": "(An image follows the results.)"});
        let mut images: Vec<_> = parts.map(|part| std::mem::replace(part, note())).collect();
        if takes_nothing_beside_results && !images.is_empty() {
            let between = json!({"role": "assistant", "content": [{"text": "I will look at the images."}]});
            messages.extend([message, between, json!({"role": "user", "content": images})]);
        } else {
            if let Some(Value::Array(blocks)) = message.get_mut("content") {
                blocks.append(&mut images);
            }
            messages.push(message);
        }
    }
}
