//! A host for tests: it keeps a history in any dialect, and writes the model's side by hand.

use serde_json::{Value, json};
use tool_attention::gate::{Policy, Settings};
use tool_attention::loader::{Call, LoaderBuilder, Prepared};
use tool_attention::wire::Refusal;
use tool_attention::{
    Agent, Delivery, Dialect, Gate, LazyLoader, Outcome, Reply, ToolCall, ToolRegistry, Verdict,
};

pub const DIALECTS: [Dialect; 5] =
    [Dialect::Anthropic, Dialect::OpenAiChat, Dialect::OpenAiResponses, Dialect::Gemini, Dialect::Bedrock];

/// Every pairing of a dialect and a delivery that keeps the prefix.
pub fn frozen_modes() -> Vec<(Dialect, Delivery)> {
    let native = [
        (Dialect::Anthropic, Delivery::Native),
        (Dialect::Anthropic, Delivery::Deferred),
        (Dialect::Anthropic, Delivery::ProviderSearch),
        (Dialect::OpenAiResponses, Delivery::Native),
    ];
    DIALECTS.map(|dialect| (dialect, Delivery::Proxy)).into_iter().chain(native).collect()
}

pub fn tool(name: &str, description: &str) -> Value {
    tool_with(name, description, json!({}))
}

/// A tool that takes a map, so that every key counts as declared.
pub fn open_tool(name: &str, description: &str) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object", "additionalProperties": {"title": "Any"}}})
}

/// A tool whose `properties` are all required.
pub fn tool_with(name: &str, description: &str, properties: Value) -> Value {
    let mut required: Vec<_> = properties.as_object().unwrap().keys().collect();
    required.sort();
    json!({"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties, "required": required}})
}

pub fn registry(servers: &[(&str, Vec<Value>)]) -> ToolRegistry {
    let builder = servers
        .iter()
        .fold(ToolRegistry::builder(), |builder, (name, tools)| builder.server(name, &json!(tools)).unwrap());
    builder.build().unwrap()
}

pub fn sample_registry() -> ToolRegistry {
    ToolRegistry::builder()
        .catalogue_json(include_str!("../../examples/data/tools.json"))
        .unwrap()
        .build()
        .unwrap()
}

/// A gate that sends no catalogue whole and loads nothing ahead, so that a test decides what is loaded.
pub fn lazy_gate(registry: ToolRegistry, policy: Policy) -> Gate {
    Gate::builder(registry)
        .policy(policy)
        .settings(Settings::new().whole_catalogue_budget(0).top_k(0))
        .build()
        .unwrap()
}

/// A gate that sends no catalogue whole, and otherwise has the defaults.
pub fn eager_gate(registry: ToolRegistry, policy: Policy) -> Gate {
    Gate::builder(registry)
        .policy(policy)
        .settings(Settings::new().whole_catalogue_budget(0))
        .build()
        .unwrap()
}

#[derive(Clone)]
pub struct Host {
    pub dialect: Dialect,
    pub gate: Gate,
    pub agent: Agent,
    pub loader: LazyLoader,
    pub request: Value,
    pub calls: usize,
}

impl Host {
    pub fn new(gate: Gate) -> Self {
        Self::with(gate, Dialect::Anthropic, |loader| loader)
    }

    /// A host whose model must load each tool before it calls it.
    pub fn without_signatures(gate: Gate) -> Self {
        Self::with(gate, Dialect::Anthropic, |loader| loader.signatures(false))
    }

    pub fn with(
        gate: Gate,
        dialect: Dialect,
        configure: impl FnOnce(LoaderBuilder) -> LoaderBuilder,
    ) -> Self {
        let request = match dialect {
            Dialect::Anthropic => {
                json!({"max_tokens": 100, "messages": [], "model": "m", "system": "Be brief."})
            }
            Dialect::OpenAiChat => {
                json!({"messages": [{"content": "Be brief.", "role": "system"}], "model": "m"})
            }
            Dialect::OpenAiResponses => json!({"input": [], "instructions": "Be brief.", "model": "m"}),
            Dialect::Gemini => {
                json!({"contents": [], "systemInstruction": {"parts": [{"text": "Be brief."}]}})
            }
            _ => json!({"messages": [], "modelId": "m", "system": [{"text": "Be brief."}]}),
        };
        Self {
            dialect,
            gate,
            agent: Agent::new(),
            loader: configure(LazyLoader::builder(dialect)).build().unwrap(),
            request,
            calls: 0,
        }
    }

    pub fn history(&mut self) -> &mut Vec<Value> {
        self.request[history_key(self.dialect)].as_array_mut().unwrap()
    }

    pub fn set_registry(&mut self, registry: ToolRegistry) {
        self.gate = self.gate.with_registry(registry).unwrap();
    }

    pub fn replace_server(&mut self, server: &str, tools: Vec<Value>) {
        self.set_registry(self.gate.registry().with_server(server, &json!(tools)).unwrap());
    }

    pub fn prepare(&mut self) -> Prepared {
        self.loader.prepare(&self.gate, &self.agent, &self.request).unwrap()
    }

    pub fn is_loaded(&self, id: &str) -> bool {
        self.loader.is_loaded(&self.gate, id)
    }

    pub fn push_text(&mut self, role: &str, text: &str) {
        let message = match self.dialect {
            Dialect::Gemini => {
                json!({"parts": [{"text": text}], "role": if role == "user" { role } else { "model" }})
            }
            Dialect::Bedrock => json!({"content": [{"text": text}], "role": role}),
            _ => json!({"content": text, "role": role}),
        };
        self.history().push(message);
    }

    /// The user speaks, after a reply of the assistant's if one is due.
    pub fn say(&mut self, text: &str) -> Prepared {
        if self
            .history()
            .iter()
            .rfind(|message| message["role"] != "system")
            .is_some_and(|last| last["role"] != "assistant" && last["role"] != "model")
        {
            self.push_text("assistant", "Noted.");
        }
        self.push_text("user", text);
        self.prepare()
    }

    /// The model calls a tool. Its message joins the history, and the call is read back from it.
    pub fn model_calls(&mut self, name: &str, arguments: Value) -> ToolCall {
        self.calls += 1;
        let id = format!("call_{}", self.calls);
        let message = match self.dialect {
            Dialect::Anthropic => {
                json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": name, "input": arguments}]})
            }
            Dialect::OpenAiChat => {
                json!({"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": {"name": name, "arguments": arguments.to_string()}}]})
            }
            Dialect::OpenAiResponses if name == "tool_search" => {
                json!({"type": "tool_search_call", "execution": "client", "call_id": id, "arguments": arguments})
            }
            Dialect::OpenAiResponses => {
                json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()})
            }
            Dialect::Gemini => {
                json!({"role": "model", "parts": [{"functionCall": {"name": name, "args": arguments}}]})
            }
            _ => {
                json!({"role": "assistant", "content": [{"toolUse": {"toolUseId": id, "name": name, "input": arguments}}]})
            }
        };
        let call = calls_in(self.dialect, &message).remove(0);
        self.history().push(message);
        call
    }

    pub fn answer(&mut self, reply: Reply) -> Prepared {
        let messages = self.dialect.replies(&[reply]);
        self.history().extend(messages);
        self.prepare()
    }

    /// A whole round trip: the call is checked, runs if it may, and is answered.
    pub fn call(&mut self, name: &str, arguments: Value) -> (Verdict, Prepared) {
        let call = self.model_calls(name, arguments);
        let verdict = self.loader.check(&self.gate, &self.agent, &call);
        let reply = match &verdict {
            Verdict::Run(call) => {
                self.loader.record_call(call, Outcome::Succeeded).unwrap();
                call.reply("ok")
            }
            Verdict::Confirm(call) => self.loader.deny(call, "").unwrap(),
            Verdict::Reply(reply) => reply.clone(),
            Verdict::Pass(call) => call.reply("ok"),
        };
        (verdict, self.answer(reply))
    }

    pub fn proxy(&mut self, name: &str, arguments: Value) -> Verdict {
        self.call("call_tool", json!({"name": name, "arguments": arguments})).0
    }

    pub fn search(&mut self, query: &str) -> Reply {
        self.search_for(query, 5)
    }

    pub fn search_for(&mut self, query: &str, max_results: usize) -> Reply {
        reply(self.call("find_tools", json!({"query": query, "max_results": max_results})).0)
    }

    /// Checks a call that never joins the history.
    pub fn check(&mut self, name: &str, arguments: Value) -> Verdict {
        self.calls += 1;
        self.loader.check(
            &self.gate,
            &self.agent,
            &ToolCall::new(format!("call_{}", self.calls), name, arguments),
        )
    }

    pub fn restart(&mut self) {
        self.loader = LazyLoader::from_json(&self.loader.to_json()).unwrap();
    }
}

/// The calls in an assistant's message that finished.
#[track_caller]
pub fn calls_in(dialect: Dialect, message: &Value) -> Vec<ToolCall> {
    dialect.tool_calls(&dialect.assume_finished(message)).unwrap()
}

/// The start of a PNG of this size in base64, with `padding` bytes after it.
pub fn png(width: u32, height: u32, padding: usize) -> String {
    let header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
    let bytes = [header.as_slice(), &width.to_be_bytes(), &height.to_be_bytes(), &vec![0; padding]].concat();
    base64::Engine::encode(&base64::engine::general_purpose::STANDARD, bytes)
}

pub fn history_key(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::OpenAiResponses => "input",
        Dialect::Gemini => "contents",
        _ => "messages",
    }
}

#[track_caller]
pub fn reply(verdict: Verdict) -> Reply {
    match verdict {
        Verdict::Reply(reply) => reply,
        other => panic!("expected a reply, got {other:?}"),
    }
}

#[track_caller]
pub fn refusal(verdict: Verdict) -> Refusal {
    reply(verdict).refusal().expect("a refusal")
}

#[track_caller]
pub fn run(verdict: Verdict) -> Call {
    match verdict {
        Verdict::Run(call) => call,
        other => panic!("expected a run, got {other:?}"),
    }
}

#[track_caller]
pub fn confirm(verdict: Verdict) -> Call {
    match verdict {
        Verdict::Confirm(call) => call,
        other => panic!("expected a confirmation, got {other:?}"),
    }
}

pub fn loaded(reply: &Reply) -> Vec<&str> {
    reply.loaded().iter().map(|id| id.as_str()).collect()
}

/// The declarations in a body, deferred ones included.
pub fn declared(body: &Value) -> Vec<&Value> {
    let tools = body
        .pointer("/toolConfig/tools")
        .or(body.get("tools"))
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    let tools = tools.flat_map(|tool| {
        tool.get("functionDeclarations").map_or(vec![tool], |list| list.as_array().unwrap().iter().collect())
    });
    tools
        .map(|tool| tool.get("function").or(tool.get("toolSpec")).unwrap_or(tool))
        .filter(|tool| tool.get("cachePoint").is_none())
        .collect()
}

/// The names of the tools that are declared and not deferred.
pub fn resident(body: &Value) -> Vec<&str> {
    let visible = declared(body).into_iter().filter(|tool| tool["defer_loading"] != true);
    visible.map(|tool| tool.get("name").unwrap_or(&tool["type"]).as_str().unwrap()).collect()
}

/// What the model reads, in order and without cache markers: the tools, then each block of the history.
pub fn prompt(dialect: Dialect, body: &Value) -> Vec<String> {
    let unmarked = |value: &Value| {
        let mut value = value.clone();
        value.as_object_mut().unwrap().remove("cache_control");
        value.sort_all_objects();
        value.to_string()
    };
    let mut pieces: Vec<_> =
        declared(body).into_iter().filter(|tool| tool["defer_loading"] != true).map(unmarked).collect();
    pieces.push("end of tools".into());
    for message in body[history_key(dialect)].as_array().unwrap() {
        let blocks = match message.get("content").or(message.get("parts")) {
            Some(Value::Array(blocks)) => blocks.clone(),
            Some(Value::String(text)) => vec![json!({"type": "text", "text": text})],
            _ => vec![message.clone()],
        };
        let read = blocks.iter().filter(|block| block.get("cachePoint").is_none());
        pieces.extend(read.map(|block| format!("{} {}", message["role"], unmarked(block))));
    }
    pieces
}

/// Asserts that `later` starts with `earlier`, and returns the rest.
#[track_caller]
pub fn appended(dialect: Dialect, earlier: &Prepared, later: &Prepared) -> String {
    let (before, after) = (prompt(dialect, earlier.body()), prompt(dialect, later.body()));
    for (at, piece) in before.iter().enumerate() {
        assert_eq!(Some(piece), after.get(at), "the prefix changed in {dialect}");
    }
    assert_eq!(later.report().prefix_break(), None);
    after[before.len()..].join("\n")
}

/// A host whose tools, all on the server `s`, are loaded as far as the policy allows.
pub fn whole(names: &[&str], policy: Policy) -> Host {
    let tools = names.iter().map(|name| open_tool(name, "")).collect();
    let mut host = Host::new(Gate::builder(registry(&[("s", tools)])).policy(policy).build().unwrap());
    host.say("hello");
    host
}
