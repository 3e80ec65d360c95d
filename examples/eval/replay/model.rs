//! A scripted model, and the host around it, playing one conversation through a loader.

use serde_json::{Value, json};
use tool_attention::eval::{ExpectedCall, Task, Turn};
use tool_attention::gate::Reason;
use tool_attention::loader::Prepared;
use tool_attention::wire::Refusal;
use tool_attention::{Agent, Dialect, Gate, LazyLoader, Outcome, Reply, Tool, ToolCall, Verdict};

use super::bill::{self, Part, REPLY_TOKENS, STEP_TOKENS};
use super::messages::{self, NATIVE_SEARCH};
use super::meter::Meter;
use super::run::{Replay, Tally};
use super::signature;
use crate::Result;

const STOCK_REPLY: &str = "Done.";
const STOCK_RESULT: &str = "ok";

pub struct Player<'a, 'r> {
    replay: &'a mut Replay<'r>,
    tally: &'a mut Tally,
    meter: &'a mut Meter,
    gate: &'a Gate,
    agent: Agent,
    loader: LazyLoader,
    dialect: Dialect,
    /// The id of the conversation's first task.
    id: &'a str,
    request: Value,
    /// All that the user and the results have said.
    said: String,
    calls: usize,
}

impl<'a, 'r> Player<'a, 'r> {
    pub fn play(
        replay: &'a mut Replay<'r>,
        (tally, meter): (&'a mut Tally, &'a mut Meter),
        gate: &'a Gate,
        loader: LazyLoader,
        tasks: &'a [Task],
    ) -> Result<()> {
        let dialect = loader.dialect().ok_or("a replay needs a dialect")?;
        let mut request = messages::empty_request(dialect);
        if let Some(tools) = &replay.own_tools {
            request["tools"] = tools.clone();
        }
        // The system text has its own segment, even where it is a message.
        messages::list(&request["messages"]).iter().for_each(|system| meter.price(system, 0, Part::System));
        tally.bill.begin_conversation();
        let (id, agent, said) = (tasks[0].id.as_str(), Agent::new(), String::new());
        let mut player =
            Self { replay, tally, meter, gate, agent, loader, dialect, id, request, said, calls: 0 };
        tasks.iter().flat_map(|task| &task.turns).try_for_each(|turn| player.turn(turn))?;
        if let Some(on_end) = &mut player.replay.on_end {
            on_end(&mut player.loader);
        }
        Ok(())
    }

    fn turn(&mut self, turn: &Turn) -> Result<()> {
        self.said += &format!("\n{}", &turn.user);
        self.append(messages::text(self.dialect, "user", &turn.user), bill::count(&turn.user), Part::Task);
        for tool in self.replay.prefetch.iter().flat_map(|choose| choose(turn)) {
            self.loader.prefetch(self.gate, tool)?;
        }
        let mut prompt = self.send()?;
        self.tally.turns += 1;
        if turn.steps.is_empty() {
            let report = prompt.report();
            let mut loaded = report.loaded().iter().chain(report.signatures());
            self.tally.idle_turns += 1;
            self.tally.idle_turns_loading +=
                usize::from(loaded.any(|tool| tool.reason != Reason::WholeCatalogue));
        }
        for step in turn.steps.as_slice() {
            prompt = self.step(prompt, turn, step)?;
        }
        let reply =
            messages::text(self.dialect, "assistant", turn.assistant.as_deref().unwrap_or(STOCK_REPLY));
        self.append(reply, REPLY_TOKENS, Part::Task);
        Ok(())
    }

    /// Makes one call in answer to `prompt`, after any searches that it needs, and returns the next prompt.
    fn step(&mut self, mut prompt: Prepared, turn: &Turn, step: &ExpectedCall) -> Result<Prepared> {
        let tool =
            self.gate.registry().get(&step.tool).ok_or(format!("the gate has no tool `{}`", step.tool))?;
        let arguments = step.arguments.as_ref().cloned().unwrap_or(json!({}));
        self.tally.steps += 1;
        if self.is_ready(&prompt, tool, &arguments) {
            self.tally.ready += 1;
        } else {
            let names = [tool.id().name(), tool.wire_name()];
            let is_named = |text: &&str| names.iter().any(|name| signature::has_word(text, name));
            if !messages::strings(prompt.body()).iter().any(is_named) {
                prompt = self.search(&prompt, &turn.user)?;
            }
            prompt = self.search(&prompt, &format!("select:{}", tool.wire_name()))?;
        }

        let is_proxied = declares(&prompt, "call_tool") && !declares(&prompt, tool.wire_name());
        let spelt = |arguments: Value| match is_proxied {
            true => ("call_tool", json!({"name": tool.wire_name(), "arguments": arguments})),
            false => (tool.wire_name(), arguments),
        };
        // Many suites leave arguments out. A refusal would load the definition, so the model makes up valid ones.
        let (name, mut sent) = spelt(arguments);
        let trial =
            self.loader.clone().check(self.gate, &self.agent, &ToolCall::new("trial", name, sent.clone()));
        if matches!(trial, Verdict::Reply(reply) if reply.refusal() == Some(Refusal::InvalidArguments)) {
            let schema = tool.input_schema();
            sent = spelt(placeholder(&schema, &schema, 0)).1;
        }
        let (call, mut verdict) = self.call(name, &sent, 0, Part::Task)?;
        if let Verdict::Confirm(awaiting) = &verdict {
            verdict = self
                .loader
                .approve(self.gate, &self.agent, awaiting)?
                .map_or_else(Verdict::Reply, Verdict::Run);
        }
        let result = step.result.as_deref().unwrap_or(STOCK_RESULT);
        let reply = match verdict {
            Verdict::Run(call) => {
                self.loader.record_call(&call, Outcome::Succeeded)?;
                call.reply(result)
            }
            Verdict::Reply(refused) if refused.refusal() != Some(Refusal::InvalidArguments) => refused,
            _ => call.reply(result),
        };
        self.said += &format!("\n{}", reply.text());
        self.answer(reply, STEP_TOKENS, Part::Task)
    }

    fn is_ready(&mut self, prompt: &Prepared, tool: &Tool, arguments: &Value) -> bool {
        if self.loader.is_loaded(self.gate, tool.id()) {
            return true;
        }
        let reason = prompt.report().selection().decision(tool.id()).map(|decision| decision.reason);
        let parameters = signature::find(prompt.body(), tool.wire_name());
        let Some(parameters) = parameters.filter(|_| reason == Some(Reason::Signature)) else { return false };
        let hidden = signature::hidden(&tool.input_schema(), parameters, arguments, &self.said);
        self.tally.hidden_values += usize::from(hidden.described);
        !(hidden.listed || hidden.described)
    }

    fn search(&mut self, prompt: &Prepared, query: &str) -> Result<Prepared> {
        let is_native = messages::declared(prompt.body()).any(|tool| tool["type"] == NATIVE_SEARCH);
        let (name, arguments) =
            (if is_native { NATIVE_SEARCH } else { "find_tools" }, json!({"query": query}));
        let tokens = bill::count(name) + bill::count(&arguments.to_string());
        let (_, Verdict::Reply(reply)) = self.call(name, &arguments, tokens, Part::Tools)? else {
            return Err("the search had no reply".into());
        };
        // A reply that has no room for text reveals the tools' declarations.
        let written = Value::from(self.dialect.replies(std::slice::from_ref(&reply)));
        let has_text = messages::strings(&written).iter().any(|text| text.contains(reply.text()));
        let revealed = reply.loaded().iter().filter_map(|id| self.gate.registry().get(id));
        let tokens =
            if has_text { bill::count(reply.text()) } else { revealed.map(bill::count_declaration).sum() };
        self.tally.extra_requests += 1;
        self.answer(reply, tokens, Part::Tools)
    }

    fn call(
        &mut self,
        name: &str,
        arguments: &Value,
        tokens: usize,
        part: Part,
    ) -> Result<(ToolCall, Verdict)> {
        self.calls += 1;
        let (message, response) =
            messages::call(self.dialect, &format!("call_{}", self.calls), name, arguments);
        let call = self.dialect.tool_calls(&response)?.pop().ok_or("the scripted call cannot be read")?;
        self.append(message, tokens, part);
        let verdict = self.loader.check(self.gate, &self.agent, &call);
        Ok((call, verdict))
    }

    fn answer(&mut self, reply: Reply, tokens: usize, part: Part) -> Result<Prepared> {
        self.dialect.replies(&[reply]).into_iter().for_each(|message| self.append(message, tokens, part));
        self.send()
    }

    fn append(&mut self, message: Value, tokens: usize, part: Part) {
        self.meter.price(&message, tokens, part);
        self.request[messages::history_key(self.dialect)].as_array_mut().expect("a history").push(message);
    }

    fn send(&mut self) -> Result<Prepared> {
        let prepared = self.loader.prepare(self.gate, &self.agent, &self.request)?;
        // The figures would be TF-IDF's.
        if let Some(failure) = prepared.report().selection().fallback() {
            return Err(failure.clone().into());
        }
        self.tally.bill.charge(self.meter.segments(self.dialect, &self.request, prepared.body()));
        if let Some(on_request) = &mut self.replay.on_request {
            on_request(self.id, prepared.body());
        }
        Ok(prepared)
    }
}

fn declares(prompt: &Prepared, name: &str) -> bool {
    let mut tools = messages::declared(prompt.body());
    tools.any(|tool| tool.get("function").or(tool.get("toolSpec")).unwrap_or(tool)["name"] == name)
}

/// The least value that `schema` is likely to accept.
fn placeholder(root: &Value, schema: &Value, depth: usize) -> Value {
    let inner = |schema| if depth < 16 { placeholder(root, schema, depth + 1) } else { Value::Null };
    let target = schema["$ref"].as_str().and_then(|to| root.pointer(to.strip_prefix('#')?));
    let branch = target.or(["anyOf", "oneOf", "allOf"].iter().find_map(|key| schema[key].get(0)));
    let least = |key: &str, usual| schema[key].as_u64().unwrap_or(usual) as usize;
    if let Some(listed) = schema.get("const").or(schema["enum"].get(0)) {
        return listed.clone();
    }
    match schema["type"].get(0).unwrap_or(&schema["type"]).as_str() {
        Some("string") => "x".repeat(least("minLength", 1)).into(),
        Some("integer" | "number") => schema.get("minimum").cloned().unwrap_or(1.into()),
        Some("boolean") => false.into(),
        Some("array") => vec![inner(&schema["items"]); least("minItems", 0)].into(),
        _ if schema.get("properties").is_none() && branch.is_some() => branch.map_or(Value::Null, inner),
        _ => {
            let required = messages::list(&schema["required"]).iter().filter_map(Value::as_str);
            required.map(|key| (key, inner(&schema["properties"][key]))).collect()
        }
    }
}
