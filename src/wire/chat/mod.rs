//! OpenAI Chat Completions, and the servers that are compatible with it.

mod stream;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::adapt::Tolerance;
use super::cache::Markers;
use super::call::{identify_all, invented_id, mend_arguments};
use super::message::{WEB_SEARCH, speaker, text_of, tokens_of};
use super::response::{each_mut, prune};
use super::stream::Assembly;
use super::{
    Caching, Capabilities, Declaration, Digest, Ending, Item, ItemCall, Profile, Reply, Speaker, TokenUsage,
    ToolCall, Wire, body, claude, usage,
};
use crate::json::{self, Fields};

/// The kind of the single call that a request with `functions` gets.
const LEGACY_CALL: &str = "legacy_function_call";

pub(super) struct Chat;

impl Wire for Chat {
    fn profile(&self) -> Profile {
        let capabilities = Capabilities { tool_limit: 128, limits_descriptions: true, ..Capabilities::PLAIN };
        let tolerance = Tolerance { recursion: true, odd_names: true, unusual_patterns: false };
        Profile { system_keys: &[], prefers_strings: true, capabilities, tolerance, ..Profile::USUAL }
    }

    /// Some Gemini clients give results the role `tool` too.
    fn recognises(&self, message: &Value) -> bool {
        message.field("parts").is_none()
            && (message["role"] == "tool" || !message.list("tool_calls").is_empty())
    }

    fn read<'a>(&self, message: &'a Value) -> Item<'a> {
        let text = text_of(&message["content"]);
        if is_result(message) {
            let id = match (message.text("tool_call_id"), message.text("name")) {
                (None, Some(name)) => invented_id(name, 1),
                (id, _) => id.unwrap_or_default().into(),
            };
            return Item { speaker: Speaker::User, results: vec![(id, text)], ..Item::default() };
        }
        let mut item = Item {
            calls: identified(message).map(|(call, _)| call).collect(),
            argument_tokens: message.get("tool_calls").map_or(0, tokens_of),
            ..Item::new(speaker(message), text)
        };
        if message.list("annotations").iter().any(|note| note["type"] == "url_citation") {
            item.add_provider_call(None, None, WEB_SEARCH);
        }
        item
    }

    fn results<'a>(&self, message: &'a mut Value) -> Vec<Option<&'a mut Value>> {
        if is_result(message) { vec![message.get_mut("content")] } else { Vec::new() }
    }

    fn binds_thinking(&self, request: &Value) -> bool {
        is_for_claude(request) && claude::binds_thinking(true, request)
    }

    fn tool_lists<'a>(&self, request: &'a mut Value) -> Vec<&'a mut Vec<Value>> {
        let fields = request.as_object_mut().into_iter().flatten();
        let mut lists: Vec<_> =
            fields.filter(|(key, _)| matches!(key.as_str(), "functions" | "tools")).collect();
        lists.sort_by_key(|(key, _)| *key);
        lists.into_iter().filter_map(|(_, list)| list.as_array_mut()).collect()
    }

    fn add_tools(&self, request: &mut Value, declarations: Vec<Value>) {
        body::extend_list(request, "functions", Vec::new());
        body::extend_list(request, "tools", declarations);
    }

    fn chosen_names<'a>(&self, request: &'a mut Value) -> Vec<&'a mut Value> {
        let Some(choice) = request.get_mut("tool_choice") else { return Vec::new() };
        let tools = match choice.get("allowed_tools") {
            Some(_) => each_mut(&mut choice["allowed_tools"], "tools").collect(),
            None => vec![choice],
        };
        tools.into_iter().filter_map(|tool| tool.pointer_mut("/function/name")).collect()
    }

    fn declare(&self, definition: &Declaration) -> Value {
        json!({"type": "function", "function": definition.fields("parameters")})
    }

    fn joins_results(&self, request: &Value) -> bool {
        !is_for_claude(request)
    }

    fn fit_images(&self, request: &Value, messages: &mut Vec<Value>, left_out: &mut BTreeSet<Digest>) {
        if is_for_claude(request) {
            claude::limit_images(self, messages, ("/image_url/url", usize::MAX), left_out);
        }
    }

    /// Gateways pass Claude's own markers on from the parts of a message.
    fn markers(&self, request: &Value, caching: Caching) -> Option<Markers> {
        let through_gateway = is_for_claude(request) && caching != Caching::Ends;
        Markers::of_openai(request)
            .or_else(|| through_gateway.then(|| Markers { in_tools: false, ..claude::markers() }))
    }

    fn stream(&self) -> Box<dyn Assembly> {
        Box::<stream::ChatStream>::default()
    }

    fn output<'a>(&self, response: &'a Value) -> Result<&'a [Value], String> {
        let message = response.pointer("/choices/0/message").or(response.get("role").map(|_| response));
        let message = message.ok_or("it has neither `choices[0].message` nor a `role`")?;
        if let Some(calls) = message.field("tool_calls").filter(|calls| !calls.is_array()) {
            return Err(format!("`tool_calls` is {}, not an array", json::type_name(calls)));
        }
        Ok(std::slice::from_ref(message))
    }

    fn calls(&self, output: &[Value]) -> Result<Vec<ToolCall>, String> {
        let mut calls = Vec::new();
        for message in output {
            for (ItemCall { id, .. }, body) in identified(message) {
                let mut call = ToolCall::parse(Some(&id), body.text("name"), &body["arguments"])?;
                // A custom tool takes free text.
                if let Some(input) = body.field("input").filter(|_| body.field("arguments").is_none()) {
                    call.0.arguments = input.clone();
                }
                call.0.address.kind = message.list("tool_calls").is_empty().then(|| LEGACY_CALL.to_owned());
                calls.push(call);
            }
        }
        Ok(calls)
    }

    fn ending<'a>(&self, response: &'a Value) -> Option<Ending<'a>> {
        let choice = &response["choices"][0];
        // A gateway may report a plain stop, and beside it what the provider really said.
        let native = choice.text("native_finish_reason").map(Ending::of);
        native.filter(Ending::is_known_fault).or_else(|| Ending::read(choice.get("finish_reason")))
    }

    fn finished(&self, mut message: Value) -> Value {
        let Some(choice) = message.pointer_mut("/choices/0") else {
            return json!({"choices": [{"message": message, "finish_reason": "stop"}]});
        };
        json::set(choice, "finish_reason", "stop");
        message
    }

    /// Fields that OpenAI lacks stay, since compatible servers want their reasoning and signatures back.
    fn to_store(&self, output: &[Value]) -> Vec<Value> {
        let store = |sent: &Value| {
            let mut message = sent.clone();
            json::set(&mut message, "role", "assistant");
            prune(&mut message, &["annotations", "parsed"], &["content"]);
            body::extend_list(&mut message, "tool_calls", Vec::new());
            for (call, (known, _)) in each_mut(&mut message, "tool_calls").zip(identified(sent)) {
                prune(call, &["index"], &[]);
                json::set(call, "id", known.id);
                if let Some(function) = call.get_mut("function") {
                    prune(function, &["parsed_arguments"], &[]);
                    mend_arguments(function);
                    json::set(call, "type", "function");
                }
            }
            if let Some(id) = sent.pointer("/audio/id") {
                json::set(&mut message, "audio", json!({"id": id}));
            } else if identified(sent).next().is_none() && text_of(&sent["content"]).trim().is_empty() {
                // A message without calls needs content.
                json::set(&mut message, "content", sent.text("refusal").filter(|text| !text.is_empty())?);
            }
            Some(message)
        };
        output.iter().filter_map(store).collect()
    }

    /// Compatible servers that search the web list their sources beside the choices.
    fn tools_reported(&self, response: &Value) -> Vec<&'static str> {
        let has_sources = ["citations", "search_results"].iter().any(|key| !response.list(key).is_empty());
        has_sources.then_some(WEB_SEARCH).into_iter().collect()
    }

    fn usage(&self, usage: &Value, response: &Value) -> Option<TokenUsage> {
        let counts = usage::of_openai(usage, ["prompt", "completion"])?;
        // llama.cpp may report its cache only among its timings.
        let timed = usage::count(response, &["/timings/cache_n"]).filter(|_| counts.cache_read == 0);
        Some(timed.map_or(counts, |cache_read| TokenUsage { cache_read, ..counts }.without_overlap()))
    }

    fn replies(&self, replies: &[Reply]) -> Vec<Value> {
        // An invented id goes back too, since a result needs one, and nothing else ties it to its call.
        let result = |reply: &Reply| match reply.address.kind.as_deref() {
            Some(LEGACY_CALL) => {
                json!({"role": "function", "name": reply.address.name, "content": reply.flagged_text()})
            }
            _ => json!({"role": "tool", "tool_call_id": reply.call_id(), "content": reply.flagged_text()}),
        };
        let images = replies.iter().flat_map(|reply| &reply.images);
        let images: Vec<_> =
            images.map(|image| json!({"type": "image_url", "image_url": {"url": image.url()}})).collect();
        let shown = (!images.is_empty()).then(|| json!({"role": "user", "content": images}));
        replies.iter().map(result).chain(shown).collect()
    }
}

fn is_result(message: &Value) -> bool {
    matches!(message.text("role"), Some("tool" | "function"))
}

fn is_for_claude(request: &Value) -> bool {
    request.text("model").is_some_and(claude::is_named_by)
}

/// A message's calls, each with the object that has its name and arguments.
fn identified(message: &Value) -> impl Iterator<Item = (ItemCall<'_>, &Value)> {
    let listed = message.list("tool_calls");
    let legacy = message
        .field("function_call")
        .filter(|call| listed.is_empty() && call.text("name").is_some_and(|name| !name.is_empty()));
    let calls = listed.iter().chain(legacy);
    identify_all(
        calls.map(|call| (call.text("id"), call.field("custom").or(call.field("function")).unwrap_or(call))),
    )
}
