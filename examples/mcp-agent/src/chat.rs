//! The agent's loop: prepare, send, check, run, record.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tool_attention::loader::Call;
use tool_attention::{Agent, Dialect, LazyLoader, Outcome, Reply, ToolCall, Verdict};

use crate::model::Model;
use crate::servers::Servers;
use crate::terminal;

const DIALECT: Dialect = Dialect::OpenAiChat;
const REQUESTS_PER_TURN: usize = 50;

pub struct Chat {
    model: Model,
    agent: Agent,
    loader: LazyLoader,
    messages: Vec<Value>,
}

impl Chat {
    pub fn new(model: Model, agent: Agent) -> Result<Self> {
        let loader = LazyLoader::builder(DIALECT).signatures(true).join_entries(false).build()?;
        Ok(Self { model, agent, loader, messages: Vec::new() })
    }

    /// Runs until the model answers without a call. After an error, the conversation can go on.
    pub async fn turn(&mut self, servers: &mut Servers, text: &str) -> Result<()> {
        self.messages.push(json!({"role": "user", "content": text}));
        for _ in 0..REQUESTS_PER_TURN {
            servers.refresh().await?;
            let request = json!({"model": self.model.name, "messages": self.messages});
            let prepared = self.loader.prepare(servers.gate(), &self.agent, &request)?;
            let response = self.model.complete(prepared.body())?;
            let calls = DIALECT.tool_calls(&response)?;
            let message = response.pointer("/choices/0/message").context("the response has no message")?;
            report_usage(&response["usage"]);
            if let Some(text) = message["content"].as_str() {
                terminal::say(text);
            }

            let mut replies = Vec::new();
            for call in &calls {
                servers.refresh().await?;
                replies.push(self.answer(servers, call).await?);
            }
            self.messages.push(message.clone());
            self.messages.extend(DIALECT.replies(&replies));
            if calls.is_empty() {
                return Ok(());
            }
        }
        bail!("the model was still calling tools after {REQUESTS_PER_TURN} requests")
    }

    async fn answer(&mut self, servers: &Servers, call: &ToolCall) -> Result<Reply> {
        let cleared = match self.loader.check(servers.gate(), &self.agent, call) {
            Verdict::Run(call) => Ok(call),
            Verdict::Confirm(call) => {
                if terminal::confirm(format_args!("Run {} with {}?", call.tool(), call.arguments())) {
                    self.loader.approve(servers.gate(), &self.agent, &call)?
                } else {
                    Err(self.loader.deny(&call, "The user said no.")?)
                }
            }
            Verdict::Reply(reply) => Err(reply),
            Verdict::Pass(call) => Err(call.fail("This agent has no tools of its own.")),
        };
        match cleared {
            Ok(call) => self.run(servers, &call).await,
            Err(reply) => {
                if let Some(refusal) = reply.refusal() {
                    terminal::note(format_args!("refused: {refusal}"));
                }
                Ok(reply)
            }
        }
    }

    async fn run(&mut self, servers: &Servers, call: &Call) -> Result<Reply> {
        terminal::note(format_args!("running {}", call.tool()));
        let result = servers.call(call.tool(), call.arguments()).await;
        let (reply, outcome) = result
            .and_then(|result| Ok(call.mcp_reply(&result)?))
            .unwrap_or_else(|error| (call.fail(format!("{error:#}")), Outcome::Unknown));
        self.loader.record_call(call, outcome)?;
        Ok(reply)
    }
}

fn report_usage(usage: &Value) {
    let Some(prompt) = usage["prompt_tokens"].as_u64() else { return };
    match usage["prompt_tokens_details"]["cached_tokens"].as_u64() {
        Some(cached) => terminal::note(format_args!("{prompt} prompt tokens, {cached} cached")),
        None => terminal::note(format_args!("{prompt} prompt tokens, cache not reported")),
    }
}
