//! The agent's loop: prepare, send, receive, and answer the calls.

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tool_attention::loader::Round;
use tool_attention::{Agent, Batch, Batches, Call, Dialect, LazyLoader, Outcome, Reply};

use crate::model::Model;
use crate::servers::Servers;
use crate::terminal;

const REQUESTS_PER_TURN: usize = 50;

pub struct Chat {
    model: Model,
    agent: Agent,
    loader: LazyLoader,
    messages: Vec<Value>,
}

impl Chat {
    pub fn new(model: Model, agent: Agent) -> Self {
        Self { model, agent, loader: LazyLoader::new(Dialect::OpenAiChat), messages: Vec::new() }
    }

    /// Runs until the model answers without a call. After an error, the conversation can go on.
    pub async fn turn(&mut self, servers: &mut Servers, text: &str) -> Result<()> {
        self.messages.push(json!({"role": "user", "content": text}));
        for _ in 0..REQUESTS_PER_TURN {
            servers.refresh().await?;
            let request = json!({"model": self.model.name, "messages": self.messages});
            let prepared = self.loader.prepare(servers.gate(), &self.agent, &request)?;
            let response = self.model.complete(prepared.body())?;
            let batches = self.loader.receive(&response)?;
            report_usage(&response["usage"]);
            if let Some(text) = response["choices"][0]["message"]["content"].as_str() {
                terminal::say(text);
            }
            let round = self.answer(servers, batches).await?;
            for refusal in round.iter().filter_map(Reply::refusal) {
                terminal::note(format_args!("refused: {refusal}"));
            }
            self.messages.extend_from_slice(round.messages());
            if round.is_final() {
                return Ok(());
            }
        }
        bail!("the model was still calling tools after {REQUESTS_PER_TURN} requests")
    }

    async fn answer(&mut self, servers: &mut Servers, mut batches: Batches) -> Result<Round> {
        loop {
            servers.refresh().await?;
            match batches.advance(&mut self.loader, servers.gate(), &self.agent)? {
                Batch::Run(calls) => {
                    for call in calls {
                        let (reply, outcome) = run(servers, &call).await;
                        batches.answer(reply, outcome)?;
                    }
                }
                Batch::Confirm(call) if user_agrees(&call) => batches.approve(call.ticket())?,
                Batch::Confirm(call) => batches.deny(call.ticket(), "The user said no.")?,
                Batch::Pass(call) => {
                    batches.answer(call.fail("This agent has no tools of its own."), Outcome::Failed)?
                }
                Batch::Done(round) => return Ok(round),
            }
        }
    }
}

fn user_agrees(call: &Call) -> bool {
    terminal::confirm(format_args!("Run {} with {}?", call.tool(), call.arguments()))
}

async fn run(servers: &Servers, call: &Call) -> (Reply, Outcome) {
    terminal::note(format_args!("running {}", call.tool()));
    let result = servers.call(call.tool(), call.arguments()).await;
    result
        .and_then(|result| Ok(call.mcp_reply(&result)?))
        .unwrap_or_else(|error| (call.fail(format!("{error:#}")), Outcome::Unknown))
}

fn report_usage(usage: &Value) {
    let Some(prompt) = usage["prompt_tokens"].as_u64() else { return };
    match usage["prompt_tokens_details"]["cached_tokens"].as_u64() {
        Some(cached) => terminal::note(format_args!("{prompt} prompt tokens, {cached} cached")),
        None => terminal::note(format_args!("{prompt} prompt tokens, cache not reported")),
    }
}
