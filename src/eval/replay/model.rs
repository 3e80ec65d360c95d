//! A scripted model, and the host around it, playing one conversation through a loader.

use serde_json::{Value, json};

use super::bill::{self, Part, REPLY_TOKENS, STEP_TOKENS};
use super::meter::Meter;
use super::{Replay, Tally};
use crate::error::{Error, ErrorKind, Result};
use crate::eval::{ExpectedCall, Task, Turn};
use crate::event::Outcome;
use crate::gate::{Agent, Gate};
use crate::json::{self, Fields};
use crate::loader::{LazyLoader, Verdict};
use crate::wire::{Dialect, Refusal, Reply, Said, ToolCall, as_read};

const SYSTEM_TEXT: &str = "You are a helpful assistant.";
const STOCK_REPLY: &str = "Done.";
const STOCK_RESULT: &str = "ok";

pub(super) struct Player<'a, 'r> {
    pub replay: &'a mut Replay<'r>,
    pub gate: &'a Gate,
    pub agent: &'a Agent,
    pub dialect: Dialect,
    pub tally: Tally,
    pub meter: Meter,
}

struct Session<'t> {
    id: &'t str,
    loader: LazyLoader,
    request: Value,
    /// The body that the model is answering.
    prompt: Value,
    calls: usize,
}

impl Player<'_, '_> {
    pub fn play(&mut self, tasks: &[Task], loader: LazyLoader) -> Result<()> {
        let request = self.dialect.wire().empty_request(SYSTEM_TEXT);
        // The system text has its own segment, even where it is a message.
        for (digest, _) in as_read(self.dialect, &request).blocks {
            self.meter.price(digest, 0, Part::System);
        }
        let mut session = Session {
            id: tasks.first().map_or("", Task::id),
            loader,
            request,
            prompt: Value::Null,
            calls: 0,
        };
        self.tally.bill.begin_conversation();
        for turn in tasks.iter().flat_map(Task::turns) {
            self.turn(&mut session, turn)?;
        }
        if let Some(on_events) = &mut self.replay.on_events {
            on_events(&mut session.loader);
        }
        Ok(())
    }

    fn turn(&mut self, session: &mut Session<'_>, turn: &Turn) -> Result<()> {
        let wire = self.dialect.wire();
        self.tally.turns += 1;
        self.append(session, wire.user_message(turn.user()), bill::count(turn.user()), Part::Task);
        for tool in self.replay.prefetch.as_mut().map(|choose| choose(turn)).unwrap_or_default() {
            session.loader.prefetch(self.gate, tool)?;
        }
        self.send(session)?;
        for step in turn.steps() {
            self.step(session, turn, step)?;
        }
        self.append(
            session,
            wire.assistant_message(Said::Text(turn.assistant().unwrap_or(STOCK_REPLY))),
            REPLY_TOKENS,
            Part::Task,
        );
        Ok(())
    }

    fn step(&mut self, session: &mut Session<'_>, turn: &Turn, step: &ExpectedCall) -> Result<()> {
        let tool = self.gate.registry().get(step.tool());
        let tool = tool.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("the gate has no tool `{}`", step.tool()))
        })?;
        self.tally.steps += 1;
        let arguments = step.arguments().cloned().unwrap_or(json!({}));
        if session.loader.is_loaded(self.gate, tool.id())
            || session.loader.signature_suffices(self.gate, self.agent, tool, &arguments)
        {
            self.tally.ready += 1;
        } else {
            if ![tool.id().name(), tool.wire_name()].iter().any(|name| mentions(&session.prompt, name)) {
                self.search(session, turn.user())?;
            }
            self.search(session, &format!("select:{}", tool.wire_name()))?;
        }
        let (name, arguments) = session.loader.call_as_a_model_would(tool, arguments);
        let (call, mut verdict) = self.call(session, &name, &arguments, 0, Part::Task)?;
        if let Verdict::Confirm(awaiting) = &verdict {
            verdict = session
                .loader
                .approve(self.gate, self.agent, awaiting)?
                .map_or_else(Verdict::Reply, Verdict::Run);
        }
        let reply = match verdict {
            // Many suites leave arguments out, so a step counts as made whatever they are.
            Verdict::Reply(refused) if refused.refusal() != Some(Refusal::InvalidArguments) => refused,
            verdict => {
                if let Verdict::Run(call) = verdict {
                    session.loader.record_call(&call, Outcome::Succeeded)?;
                }
                session.loader.withdraw_replies();
                call.reply(step.result().unwrap_or(STOCK_RESULT))
            }
        };
        self.answer(session, reply, STEP_TOKENS, Part::Task)
    }

    fn search(&mut self, session: &mut Session<'_>, query: &str) -> Result<()> {
        let (name, arguments) = (session.loader.search_name(), json!({"query": query}));
        let tokens = bill::count(&name) + bill::count(&arguments.to_string());
        let (call, verdict) = self.call(session, &name, &arguments, tokens, Part::Tools)?;
        let reply =
            if let Verdict::Reply(reply) = verdict { reply } else { call.fail("This is not a search.") };
        let revealed = reply
            .revealed
            .iter()
            .map(|tool| bill::count(&json::canonical(&self.dialect.wire().declare(tool))));
        let tokens = if reply.revealed.is_empty() { bill::count(reply.text()) } else { revealed.sum() };
        self.tally.extra_requests += 1;
        self.answer(session, reply, tokens, Part::Tools)
    }

    fn call(
        &mut self,
        session: &mut Session<'_>,
        name: &str,
        arguments: &Value,
        tokens: usize,
        part: Part,
    ) -> Result<(ToolCall, Verdict)> {
        session.calls += 1;
        let message = self.dialect.wire().assistant_message(Said::Call {
            id: &format!("call_{}", session.calls),
            name,
            arguments,
        });
        let call = self
            .dialect
            .tool_calls(&self.dialect.assume_finished(&message))?
            .pop()
            .ok_or_else(|| Error::new(ErrorKind::Body, "the scripted call cannot be read"))?;
        self.append(session, message, tokens, part);
        let verdict = session.loader.check(self.gate, self.agent, &call);
        Ok((call, verdict))
    }

    fn answer(&mut self, session: &mut Session<'_>, reply: Reply, tokens: usize, part: Part) -> Result<()> {
        for message in self.dialect.replies(&[reply]) {
            self.append(session, message, tokens, part);
        }
        self.send(session)
    }

    fn append(&mut self, session: &mut Session<'_>, message: Value, tokens: usize, part: Part) {
        let key = self.dialect.wire().history_key();
        let alone = json!({key: [message]});
        for (digest, _) in as_read(self.dialect, &alone).blocks {
            self.meter.price(digest, tokens, part);
        }
        if let Some(history) = session.request.get_mut(key).and_then(Value::as_array_mut) {
            history.extend(alone.list(key).iter().cloned().map(json::sorted));
        }
    }

    fn send(&mut self, session: &mut Session<'_>) -> Result<()> {
        let prepared = session.loader.prepare(self.gate, self.agent, &session.request)?;
        if let Some(failure) = prepared.report().selection().fallback() {
            return Err(failure.clone());
        }
        session.prompt = prepared.into_body();
        self.tally.bill.charge(self.meter.segments(self.dialect, &session.request, &session.prompt));
        if let Some(on_request) = &mut self.replay.on_request {
            on_request(session.id, &session.prompt);
        }
        Ok(())
    }
}

/// Whether `name` stands as a whole word in any string of `value`.
fn mentions(value: &Value, name: &str) -> bool {
    match value {
        Value::String(text) => text.match_indices(name).any(|(at, _)| {
            let before = text.get(..at).is_some_and(|before| before.ends_with(char::is_alphanumeric));
            !before
                && !text
                    .get(at + name.len()..)
                    .is_some_and(|after| after.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
        }),
        Value::Array(items) => items.iter().any(|item| mentions(item, name)),
        Value::Object(map) => map.values().any(|item| mentions(item, name)),
        _ => false,
    }
}
