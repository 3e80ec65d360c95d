//! OpenAI Responses.

mod stream;

use std::collections::HashSet;

use serde_json::{Value, json};

use super::cache::Markers;
use super::call::{is_program, mend_arguments};
use super::message::{CODE_EXECUTION, speaker, text_of, tokens_of};
use super::response::{each_mut, prune};
use super::stream::Assembly;
use super::{
    Caching, Capabilities, Declaration, Delivery, Digest, Ending, Image, Insertion, Item, ItemCall, Link,
    Placement, Profile, Purpose, Reply, SearchTool, Speaker, TokenUsage, ToolCall, Wire, usage,
};
use crate::json::{self, Fields};
use crate::text;

/// The name given to a search call, which has none of its own.
pub(crate) const NATIVE_SEARCH: &str = "tool_search";
pub(super) const SEARCH_CALL: &str = "tool_search_call";
const CUSTOM_CALL: &str = "custom_tool_call";
const APPROVAL_REQUEST: &str = "mcp_approval_request";

/// OpenAI's own tools that run on the host: the type of a call, the name given to it, and the field with its arguments.
/// Without a field, the arguments are the whole item.
const HOST_RUN: [(&str, &str, Option<&str>); 5] = [
    ("shell_call", "shell", Some("action")),
    ("local_shell_call", "local_shell", Some("action")),
    ("apply_patch_call", "apply_patch", Some("operation")),
    ("computer_call", "computer", None),
    (APPROVAL_REQUEST, APPROVAL_REQUEST, None),
];

pub(super) struct Responses;

impl Wire for Responses {
    fn profile(&self) -> Profile {
        let chat = super::chat::Chat.profile();
        Profile {
            history_key: "input",
            takes_plain_input: true,
            system_keys: &["instructions"],
            text_type: Some("input_text"),
            capabilities: Capabilities {
                tool_limit: usize::MAX,
                has_allowed_callers: true,
                ..chat.capabilities
            },
            ..chat
        }
    }

    fn own_delivery(&self, delivery: Delivery, plain: Capabilities) -> Option<Capabilities> {
        let native = Capabilities { placement: Placement::Block, search_tool: SearchTool::Client, ..plain };
        (delivery == Delivery::Native).then_some(native)
    }

    fn recognises(&self, message: &Value) -> bool {
        matches!(message.text("type"), Some("function_call" | "function_call_output"))
    }

    fn read<'a>(&self, message: &'a Value) -> Item<'a> {
        let names = || {
            let tools = message.list("tools").iter().flat_map(|tool| tool.list("tools").iter().chain([tool]));
            tools.filter_map(|tool| tool.text("name")).collect()
        };
        let mut item = Item { is_running: is_program(&message["caller"]), ..Item::default() };
        match message.text("type").unwrap_or("message") {
            "message" if message.get("role").is_some() => {
                item = Item::new(speaker(message), text_of(&message["content"]))
            }
            "additional_tools" => (item.speaker, item.declares) = (Speaker::System, names()),
            "configuration_update" => {
                let added = message["tools"].list("add").iter().chain(message["tools"].list("replace"));
                item.speaker = Speaker::System;
                item.declares = added.filter_map(|entry| entry["definition"].text("name")).collect();
            }
            "compaction" => item.compacts = true,
            "program_output" | "clock_call_output" => {}
            kind if (kind.ends_with("_output") || kind == "mcp_approval_response")
                && message["execution"] != "server" =>
            {
                item.speaker = Speaker::User;
                item.add_result(call_id(message), &message["output"]);
                item.references = names();
            }
            "tool_search_output" => item.references = names(),
            kind => {
                item.argument_tokens = message.get("arguments").map_or(0, tokens_of);
                item.calls.extend(identify(message));
                let (id, server) = (call_id(message), message.text("server_label"));
                if matches!(kind, "program" | "code_interpreter_call") {
                    item.add_provider_call(id, None, CODE_EXECUTION);
                } else if let Some(tool) = kind.strip_suffix("_call")
                    && item.calls.is_empty()
                    && kind != SEARCH_CALL
                {
                    item.add_provider_call(id, server, message.text("name").unwrap_or(tool));
                }
            }
        }
        item
    }

    fn results<'a>(&self, message: &'a mut Value) -> Vec<Option<&'a mut Value>> {
        let takes_text =
            matches!(message.text("type"), Some("function_call_output" | "custom_tool_call_output"));
        if takes_text { vec![message.get_mut("output")] } else { Vec::new() }
    }

    fn link(&self, request: &Value, history: &[Value]) -> Option<Link> {
        let field = |key| request.field(key).map(Digest::of);
        let conversation =
            |id| Link::Conversation { id, request: history.iter().map(Digest::of).fold(id, Digest::then) };
        field("previous_response_id").map(Link::Response).or_else(|| field("conversation").map(conversation))
    }

    fn chosen_names<'a>(&self, request: &'a mut Value) -> Vec<&'a mut Value> {
        let Some(choice) = request.get_mut("tool_choice") else { return Vec::new() };
        let tools =
            if choice.get("tools").is_some() { each_mut(choice, "tools").collect() } else { vec![choice] };
        let functions = tools.into_iter().filter(|tool| tool["type"] == "function");
        functions.filter_map(|tool| tool.get_mut("name")).collect()
    }

    fn declare(&self, definition: &Declaration) -> Value {
        if definition.purpose == Purpose::ClientSearch {
            return json!({"type": NATIVE_SEARCH, "execution": "client", "description": definition.description, "parameters": definition.schema()});
        }
        let mut tool = definition.fields("parameters");
        json::set(&mut tool, "type", "function");
        // Left out, the API tries strict mode, which most servers' schemas fail.
        json::set(&mut tool, "strict", false);
        if definition.purpose == Purpose::Deferred {
            json::set(&mut tool, "defer_loading", true);
        }
        tool
    }

    fn tool_changes(&self, insertion: &Insertion<'_>) -> Option<Value> {
        let tools: Vec<_> = insertion.added.iter().map(|tool| self.declare(tool)).collect();
        (!tools.is_empty()).then(|| json!({"type": "additional_tools", "role": "developer", "tools": tools}))
    }

    fn markers(&self, request: &Value, _: Caching) -> Option<Markers> {
        Markers::of_openai(request)
    }

    fn stream(&self) -> Box<dyn Assembly> {
        Box::<stream::ResponsesStream>::default()
    }

    fn output<'a>(&self, response: &'a Value) -> Result<&'a [Value], String> {
        if response.text("type").is_some_and(|kind| kind.starts_with("response.")) {
            return Err("it is an event of a stream; pass the `response` of the last one".into());
        }
        let items = response.get("output").unwrap_or(response).as_array().map(Vec::as_slice);
        let items =
            items.or(response.get("type").or(response.get("role")).map(|_| std::slice::from_ref(response)));
        items.ok_or_else(|| "it has no `output`, and is not an output item".into())
    }

    fn calls(&self, output: &[Value]) -> Result<Vec<ToolCall>, String> {
        // The provider has run a shell call whose output is already here.
        let outputs = output.iter().filter(|item| item["type"] == "shell_call_output");
        let answered: HashSet<_> = outputs.filter_map(call_id).collect();
        let mut calls = Vec::new();
        for item in output {
            let kind = item.text("type").unwrap_or_default();
            let Some(known) = identify(item) else {
                if kind.ends_with("_call") && item["execution"] == "client" {
                    let kind = text::excerpt(kind, 100);
                    return Err(format!("it holds a `{kind}`, a kind of call that is not supported"));
                }
                continue;
            };
            if kind == "shell_call" && answered.contains(&*known.id) {
                continue;
            }
            let name = Some(&*known.name).filter(|name| !name.is_empty()).or(item.text("name"));
            let mut call = ToolCall::parse(call_id(item), name, &item["arguments"])?;
            if let Some((.., field)) = HOST_RUN.iter().find(|(host_run, ..)| *host_run == kind) {
                let arguments = field.and_then(|field| item.get(field)).unwrap_or(item);
                (call.0.arguments, call.0.address.hosts_own) = (arguments.clone(), true);
            } else if kind == CUSTOM_CALL {
                call.0.arguments = item["input"].clone();
            }
            call.0.address.kind = Some(kind.to_owned());
            let is_open = item.text("status").is_some_and(|status| !matches!(status, "completed" | ""));
            calls.push(call.called_by(&item["caller"]).unfinished_if(is_open, "the call is incomplete"));
        }
        Ok(calls)
    }

    fn ending<'a>(&self, response: &'a Value) -> Option<Ending<'a>> {
        // A bare item has a status too, which is not the response's.
        let status = response.get("status").filter(|_| is_whole(response));
        Ending::read(response.pointer("/incomplete_details/reason")).or_else(|| Ending::read(status))
    }

    fn finished(&self, message: Value) -> Value {
        let mut response = match message {
            whole if is_whole(&whole) => whole,
            Value::Array(items) => json!({"output": items}),
            item => json!({"output": [item]}),
        };
        json::set(&mut response, "status", "completed");
        response
    }

    fn to_store(&self, output: &[Value]) -> Vec<Value> {
        let is_empty = |item: &Value| {
            let parts = item["content"].as_array().filter(|_| item["type"] == "message");
            parts.is_some_and(|parts| parts.iter().all(|part| part["text"] == ""))
        };
        let mut items: Vec<_> = output.iter().filter(|item| !is_empty(item)).cloned().collect();
        // The API rejects reasoning without the item that it led to.
        while items.pop_if(|last| last["type"] == "reasoning").is_some() {}
        for item in &mut items {
            prune(item, &["created_by", "parsed_arguments"], &["result", "code", "outputs"]);
            each_mut(item, "content").for_each(|part| prune(part, &["parsed"], &[]));
            if item["type"] == "function_call" {
                mend_arguments(item);
            }
        }
        items
    }

    /// A shell call that names no environment was the provider's if its output is in the same response.
    fn tools_reported(&self, response: &Value) -> Vec<&'static str> {
        let has_run = response.list("output").iter().any(|item| item["type"] == "shell_call_output");
        has_run.then_some("shell").into_iter().collect()
    }

    fn usage(&self, usage: &Value, _: &Value) -> Option<TokenUsage> {
        usage::of_openai(usage, ["input", "output"])
    }

    fn replies(&self, replies: &[Reply]) -> Vec<Value> {
        replies.iter().map(output_item).collect()
    }
}

pub(super) fn is_whole(response: &Value) -> bool {
    response["output"].is_array() && response.text("type").is_none_or(|kind| kind == "response")
}

/// The id and name of `item`, if it is a call that the host must answer.
fn identify(item: &Value) -> Option<ItemCall<'_>> {
    let is_hosted = item.pointer("/environment/type").is_some_and(|kind| kind != "local");
    let name = match item.text("type")? {
        "function_call" | CUSTOM_CALL => item.text("name"),
        SEARCH_CALL if item["execution"] == "client" => Some(NATIVE_SEARCH),
        kind => Some(HOST_RUN.iter().find(|(known, ..)| *known == kind && !is_hosted)?.1),
    };
    Some(ItemCall::new(call_id(item), name))
}

/// The id that pairs a call with its output.
fn call_id(item: &Value) -> Option<&str> {
    ["call_id", "approval_request_id", "id"].iter().find_map(|key| item.text(key))
}

/// The item that answers a call. Each kind of call has its own.
fn output_item(reply: &Reply) -> Value {
    let (id, text, failed) = (reply.call_id(), &reply.text, reply.is_error);
    let mut item = match reply.address.kind.as_deref() {
        Some("shell_call") => {
            let (stdout, stderr) = if failed { ("", &**text) } else { (&**text, "") };
            let outcome = json!({"type": "exit", "exit_code": u8::from(failed)});
            json!({"type": "shell_call_output", "call_id": id, "output": [{"stdout": stdout, "stderr": stderr, "outcome": outcome}]})
        }
        Some("local_shell_call") => {
            json!({"type": "local_shell_call_output", "id": id, "output": reply.flagged_text()})
        }
        Some("apply_patch_call") => {
            let status = if failed { "failed" } else { "completed" };
            json!({"type": "apply_patch_call_output", "call_id": id, "status": status, "output": text})
        }
        Some("computer_call") => {
            let mut screenshot = json!({"type": "computer_screenshot"});
            if let Some(url) = reply.images.last().map(Image::url) {
                json::set(&mut screenshot, "image_url", url);
            }
            json!({"type": "computer_call_output", "call_id": id, "output": screenshot})
        }
        // Only this exact word approves, so that a host's catch-all reply cannot.
        Some(APPROVAL_REQUEST) if text == "approve" && !failed => {
            json!({"type": "mcp_approval_response", "approval_request_id": id, "approve": true})
        }
        Some(APPROVAL_REQUEST) => {
            json!({"type": "mcp_approval_response", "approval_request_id": id, "approve": false, "reason": text})
        }
        Some(SEARCH_CALL) => {
            let tools: Vec<_> = reply.revealed.iter().map(|tool| Responses.declare(tool)).collect();
            json!({"type": "tool_search_output", "call_id": id, "execution": "client", "status": "completed", "tools": tools})
        }
        Some(CUSTOM_CALL) => {
            json!({"type": "custom_tool_call_output", "call_id": id, "output": content(reply)})
        }
        _ => json!({"type": "function_call_output", "call_id": id, "output": content(reply)}),
    };
    if let Some(caller) = &reply.address.caller {
        json::set(&mut item, "caller", caller.clone());
    }
    item
}

fn content(reply: &Reply) -> Value {
    if reply.images.is_empty() {
        return reply.flagged_text().into();
    }
    let part = |image: &Image| json!({"type": "input_image", "image_url": image.url(), "detail": "auto"});
    let text = json!({"type": "input_text", "text": reply.flagged_text()});
    [text].into_iter().chain(reply.images.iter().map(part)).collect()
}
