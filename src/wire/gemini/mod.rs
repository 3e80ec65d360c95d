//! Gemini `generateContent`.

mod stream;

use std::borrow::Cow;

use serde_json::{Value, json};

use super::adapt::Tolerance;
use super::call::identify_all;
use super::message::{
    CODE_EXECUTION, FILE_SEARCH, WEB_FETCH, WEB_SEARCH, as_text, speaker, text_of, tokens_of,
};
use super::response::each_mut;
use super::stream::Assembly;
use super::usage::{count, sum};
use super::{
    Capabilities, Declaration, Ending, Image, Item, ItemCall, Profile, Reply, Stop, TokenUsage, ToolCall,
    Wire, body,
};
use crate::json::{self, Fields};

// The API reads both spellings of each key, and the Python SDK writes the second.
const CALL: [&str; 2] = ["functionCall", "function_call"];
const RESPONSE: [&str; 2] = ["functionResponse", "function_response"];
const FINISH: [&str; 2] = ["finishReason", "finish_reason"];
const DECLARATIONS: [&str; 2] = ["functionDeclarations", "function_declarations"];

pub(super) struct Gemini;

impl Wire for Gemini {
    fn profile(&self) -> Profile {
        Profile {
            history_key: "contents",
            system_keys: &["systemInstruction", "system_instruction"],
            has_parts: true,
            text_type: None,
            capabilities: Capabilities { tool_limit: 512, ..Capabilities::PLAIN },
            tolerance: Tolerance { recursion: false, odd_names: true, unusual_patterns: true },
            ..Profile::USUAL
        }
    }

    fn recognises(&self, message: &Value) -> bool {
        message.field("parts").is_some()
    }

    fn unsupported(&self, request: &Value) -> Option<&'static str> {
        if either(request, ["cachedContent", "cached_content"]).is_some() {
            return Some("`cachedContent` freezes the tools; leave it out and rely on implicit caching");
        }
        let advice =
            "its tools are under `config`, as an SDK takes them; pass the REST body, with `tools` at the top";
        request.get("config")?.field("tools").map(|_| advice)
    }

    fn read<'a>(&self, message: &'a Value) -> Item<'a> {
        let mut item = Item::new(speaker(message), text_of(&message["parts"]));
        for (call, sent) in identified(message, CALL) {
            item.argument_tokens += tokens_of(sent);
            item.calls.push(call);
        }
        for (ItemCall { id, .. }, result) in identified(message, RESPONSE) {
            let response = &result["response"];
            item.flagged.extend(response.field("error").map(|_| item.results.len()));
            item.results.push((id, as_text(text_key(response).map_or(response, |key| &response[key]))));
        }
        for part in message.list("parts") {
            if let Some(code) = either(part, ["executableCode", "executable_code"]) {
                item.add_provider_call(code.text("id"), None, CODE_EXECUTION);
            } else if let Some(call) = either(part, ["toolCall", "tool_call"]) {
                let kind =
                    either(call, ["toolType", "tool_type"]).and_then(Value::as_str).unwrap_or_default();
                let name = match kind {
                    "GOOGLE_SEARCH_WEB" | "GOOGLE_SEARCH_IMAGE" => WEB_SEARCH,
                    "URL_CONTEXT" => WEB_FETCH,
                    other => &other.to_ascii_lowercase(),
                };
                item.add_provider_call(call.text("id"), None, name);
            }
        }
        item
    }

    fn results<'a>(&self, message: &'a mut Value) -> Vec<Option<&'a mut Value>> {
        let content = |result: &'a mut Value| {
            let response = result.get_mut("response")?;
            match text_key(response).cloned() {
                Some(key) => response.get_mut(key),
                None => Some(response),
            }
        };
        each_mut(message, "parts").filter_map(|part| either_mut(part, RESPONSE)).map(content).collect()
    }

    fn unlisted_tools<'a>(&self, request: &'a Value) -> Vec<&'a Value> {
        let has_no_functions = |tool: &&Value| DECLARATIONS.iter().all(|key| tool.get(key).is_none());
        request.list("tools").iter().filter(has_no_functions).collect()
    }

    fn tool_lists<'a>(&self, request: &'a mut Value) -> Vec<&'a mut Vec<Value>> {
        each_mut(request, "tools").filter_map(|tool| either_mut(tool, DECLARATIONS)?.as_array_mut()).collect()
    }

    fn add_tools(&self, request: &mut Value, mut declarations: Vec<Value>) {
        // Some models take only one tool object with functions.
        if let Some(list) = self.tool_lists(request).into_iter().rfind(|list| !list.is_empty()) {
            list.append(&mut declarations);
        }
        if let Some(tools) = request.list_mut("tools") {
            for tool in tools.iter_mut() {
                DECLARATIONS.iter().for_each(|key| body::extend_list(tool, key, Vec::new()));
            }
            tools.retain(|tool| tool.as_object().is_none_or(|fields| !fields.is_empty()));
        }
        let own = (!declarations.is_empty()).then(|| json!({"functionDeclarations": declarations}));
        body::extend_list(request, "tools", own.into_iter().collect());
    }

    fn chosen_names<'a>(&self, request: &'a mut Value) -> Vec<&'a mut Value> {
        let config = either_mut(request, ["toolConfig", "tool_config"]);
        let calling = config
            .and_then(|config| either_mut(config, ["functionCallingConfig", "function_calling_config"]));
        let names = calling
            .and_then(|calling| either_mut(calling, ["allowedFunctionNames", "allowed_function_names"]));
        names.and_then(Value::as_array_mut).into_iter().flatten().collect()
    }

    fn declare(&self, definition: &Declaration) -> Value {
        definition.fields("parametersJsonSchema")
    }

    fn stream(&self) -> Box<dyn Assembly> {
        Box::<stream::GeminiStream>::default()
    }

    fn output<'a>(&self, response: &'a Value) -> Result<&'a [Value], String> {
        match (response.list("candidates").first(), block_reason(response)) {
            (Some(candidate), _) => Ok(candidate.field("content").map_or(&[], std::slice::from_ref)),
            (None, Some(_)) => Ok(&[]),
            _ if response.get("parts").is_some() => Ok(std::slice::from_ref(response)),
            _ => Err("it has neither `candidates[0]` nor `parts`".into()),
        }
    }

    fn calls(&self, output: &[Value]) -> Result<Vec<ToolCall>, String> {
        let parse = |(ItemCall { id, .. }, sent): (ItemCall<'_>, &Value)| {
            let mut call = ToolCall::parse(Some(&id), sent.text("name"), &sent["args"])?;
            call.0.address.invented_id = matches!(id, Cow::Owned(_));
            Ok(call.unfinished_if(is_partial(sent), "only a part of its arguments has arrived"))
        };
        output.iter().flat_map(|content| identified(content, CALL)).map(parse).collect()
    }

    fn ending<'a>(&self, response: &'a Value) -> Option<Ending<'a>> {
        Some(match response.list("candidates").first() {
            Some(candidate) => Ending {
                detail: either(candidate, ["finishMessage", "finish_message"]),
                ..Ending::read(either(candidate, FINISH))?
            },
            None => Ending { stop: Stop::Filtered, ..Ending::read(block_reason(response))? },
        })
    }

    fn finished(&self, mut message: Value) -> Value {
        let Some(candidate) = message.pointer_mut("/candidates/0") else {
            return json!({"candidates": [{"content": message, "finishReason": "STOP"}]});
        };
        json::set(candidate, "finishReason", "STOP");
        message
    }

    fn to_store(&self, output: &[Value]) -> Vec<Value> {
        let parts = output.iter().flat_map(|content| content.list("parts"));
        let parts: Vec<_> = parts.filter(|part| bare_text(part) != Some("")).collect();
        (!parts.is_empty()).then(|| json!({"role": "model", "parts": parts})).into_iter().collect()
    }

    fn tools_reported(&self, response: &Value) -> Vec<&'static str> {
        let candidate = &response["candidates"][0];
        let grounding =
            either(candidate, ["groundingMetadata", "grounding_metadata"]).unwrap_or(&Value::Null);
        let pages = either(candidate, ["urlContextMetadata", "url_context_metadata"]).unwrap_or(&Value::Null);
        let lists = |object, keys| either(object, keys).is_some_and(|list| list.get(0).is_some());
        let chunks = either(grounding, ["groundingChunks", "grounding_chunks"]).and_then(Value::as_array);
        let cites = |keys| chunks.into_iter().flatten().any(|chunk| either(chunk, keys).is_some());
        let has_fetched = lists(pages, ["urlMetadata", "url_metadata"]);
        let has_searched = lists(grounding, ["webSearchQueries", "web_search_queries"])
            || lists(grounding, ["imageSearchQueries", "image_search_queries"])
            || (cites(["web", "image"]) && !has_fetched);
        let uses = [
            (WEB_SEARCH, has_searched),
            (WEB_FETCH, has_fetched),
            (FILE_SEARCH, cites(["retrievedContext", "retrieved_context"])),
            ("google_maps", cites(["maps", "maps"])),
        ];
        uses.into_iter().filter_map(|(name, is_used)| is_used.then_some(name)).collect()
    }

    fn usage(&self, usage: &Value, _: &Value) -> Option<TokenUsage> {
        let of = |paths: &[&str]| sum([usage], paths);
        let counts = TokenUsage {
            uncached: count(usage, &["/promptTokenCount", "/prompt_token_count"])?
                .saturating_add(of(&["/toolUsePromptTokenCount", "/tool_use_prompt_token_count"])),
            cache_read: of(&["/cachedContentTokenCount", "/cached_content_token_count"]),
            output: of(&["/candidatesTokenCount", "/candidates_token_count"])
                .saturating_add(of(&["/thoughtsTokenCount", "/thoughts_token_count"])),
            ..TokenUsage::default()
        };
        Some(counts.without_overlap())
    }

    /// Vertex AI takes 7 MB of data in one inline image.
    fn takes_image(&self, image: &Image, _: &Reply) -> bool {
        image.media_type != "image/gif" && image.base64.len() <= 7_000_000 / 3 * 4
    }

    fn replies(&self, replies: &[Reply]) -> Vec<Value> {
        let part = |reply: &Reply| {
            let key = if reply.is_error { "error" } else { "output" };
            let mut response = json!({"name": reply.address.name, "response": {key: reply.text}});
            if !reply.address.invented_id {
                json::set(&mut response, "id", reply.call_id());
            }
            let inline =
                |image: &Image| json!({"inlineData": {"mimeType": image.media_type, "data": image.base64}});
            body::extend_list(&mut response, "parts", reply.images.iter().map(inline).collect());
            json!({"functionResponse": response})
        };
        vec![json!({"role": "user", "parts": replies.iter().map(part).collect::<Vec<_>>()})]
    }
}

/// The key of a result's only field, if that is text.
fn text_key(response: &Value) -> Option<&String> {
    let fields = response.as_object().filter(|fields| fields.len() == 1)?;
    fields.iter().find(|(_, field)| field.is_string()).map(|(key, _)| key)
}

/// A message's calls or responses with their ids.
fn identified<'a>(message: &'a Value, keys: [&'a str; 2]) -> impl Iterator<Item = (ItemCall<'a>, &'a Value)> {
    let found = message.list("parts").iter().filter_map(move |part| either(part, keys));
    identify_all(found.map(|function| (function.text("id"), function)))
}

fn block_reason(response: &Value) -> Option<&Value> {
    either(either(response, ["promptFeedback", "prompt_feedback"])?, ["blockReason", "block_reason"])
}

/// Whether a call is one piece of several, as with Vertex AI's `streamFunctionCallArguments`.
fn is_partial(call: &Value) -> bool {
    either(call, ["willContinue", "will_continue"]) == Some(&Value::Bool(true))
        || either(call, ["partialArgs", "partial_args"]).is_some_and(|pieces| pieces.get(0).is_some())
}

fn either<'a>(object: &'a Value, keys: [&str; 2]) -> Option<&'a Value> {
    keys.iter().find_map(|key| object.field(key))
}

fn either_mut<'a>(object: &'a mut Value, keys: [&str; 2]) -> Option<&'a mut Value> {
    let key = keys.into_iter().find(|key| object.field(key).is_some())?;
    object.get_mut(key)
}

/// The text of a part that has nothing else, such as a signature.
fn bare_text(part: &Value) -> Option<&str> {
    let mut fields = part.as_object()?.iter();
    part.text("text")
        .filter(|_| fields.all(|(key, value)| key == "text" || key == "thought" || value.is_null()))
}
