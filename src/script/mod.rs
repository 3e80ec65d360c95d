//! A sandbox for the JavaScript that a model passes to `run_script`.
//!
//! The host still runs every tool. A [`Script`] hands out calls that have passed the same check as direct
//! ones, and goes on when it has their results.

mod engine;
mod limits;
mod report;
mod sandbox;
mod source;

use std::collections::{BTreeMap, VecDeque};

use serde_json::Value;

pub use limits::Limits;

use crate::error::{Error, ErrorKind, Result};
use crate::event::Outcome;
use crate::gate::{Agent, Gate, Risk};
use crate::json::{self, Fields};
use crate::loader::{Call, LazyLoader, Verdict};
use crate::registry::ToolId;
use crate::stub::typescript;
use crate::wire::{Reply, ToolCall};
use report::Ran;
use sandbox::{Answer, Fault, Request, Sandbox};

/// One run of a model's script. It is `Send`, so an async host can hold it across an `.await`.
/// Dropping it stops the script.
///
/// ```
/// use serde_json::json;
/// use tool_attention::script::{Limits, Progress, Script};
/// use tool_attention::stub::Language;
/// use tool_attention::{Agent, Gate, LazyLoader, ToolCall, ToolRegistry};
///
/// let listing = json!([{"name": "count", "annotations": {"readOnlyHint": true}}]);
/// let gate = Gate::new(ToolRegistry::builder().server("stock", &listing)?.build()?);
/// let agent = Agent::new();
/// let mut loader = LazyLoader::builder(None).scripts(Language::TypeScript).run_unloaded(true).build()?;
///
/// let code = "const [a, b] = await Promise.all([stock__count(), stock__count()]); return a + b;";
/// let run_script = ToolCall::new("call_1", "run_script", json!({"code": code}));
///
/// let mut script = Script::new(&run_script, Limits::default());
/// let reply = loop {
///     match script.advance(&mut loader, &gate, &agent)? {
///         Progress::Run(calls) => {
///             for call in calls {
///                 script.answer(&call, Ok(json!(21)))?;
///             }
///         }
///         Progress::Confirm(call) => script.deny(&call, "Nobody is there to ask.")?,
///         Progress::Done(reply) => break reply,
///     }
/// };
/// assert_eq!(reply.text(), "42");
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Debug)]
pub struct Script {
    call: ToolCall,
    limits: Limits,
    sandbox: Option<Sandbox>,
    /// Calls that the script has started and the gate has not seen.
    queue: VecDeque<Request>,
    /// Calls that the host is running, by id.
    running: BTreeMap<String, Running>,
    confirming: Option<Confirming>,
    /// The script gets these only once `queue` is empty, so their timing says nothing about the catalogue.
    answers: Vec<Answer>,
    ran: Vec<Ran>,
    /// Refusals that carry a stub. The model must see them even if the script catches them.
    stubs: BTreeMap<Vec<ToolId>, String>,
    reply: Option<Reply>,
}

#[derive(Debug)]
struct Running {
    number: usize,
    call: Call,
    result: Option<(Outcome, Result<Value, String>)>,
}

#[derive(Debug)]
struct Confirming {
    number: usize,
    call: Call,
    /// Approval, or the reason for a denial.
    decision: Option<Result<(), String>>,
}

/// What a script needs from the host. The variants are fixed, like those of a [`Verdict`].
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub enum Progress {
    /// Run these and [`answer`](Script::answer) each. If there are several, all are read-only and may run together.
    Run(Vec<Call>),
    /// Ask a person, then [`approve`](Script::approve) or [`deny`](Script::deny).
    Confirm(Call),
    /// The script has ended. Give the model this as the result of `run_script`.
    Done(Reply),
}

impl Script {
    /// The script in the `code` argument of a `run_script` call. Nothing runs before [`advance`](Self::advance).
    pub fn new(call: &ToolCall, limits: Limits) -> Self {
        Self {
            call: call.clone(),
            limits: limits.enforceable(),
            sandbox: None,
            queue: VecDeque::new(),
            running: BTreeMap::new(),
            confirming: None,
            answers: Vec::new(),
            ran: Vec::new(),
            stubs: BTreeMap::new(),
            reply: None,
        }
    }

    /// Records what the host has answered, and runs the script until it needs the host again.
    ///
    /// Each call is checked now, against the `gate` and `agent` given here. A refusal is an exception in the
    /// script. This blocks while the script computes, for at most [`Limits::time`] over all calls.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`] if a call that was handed out has no answer yet, or if `loader` is not the
    /// one that checked it. The script's own failures are not errors, but a [`Reply`] for the model.
    pub fn advance(&mut self, loader: &mut LazyLoader, gate: &Gate, agent: &Agent) -> Result<Progress> {
        self.record_results(loader)?;
        if let Some(Confirming { number, call, decision: Some(decision) }) = &self.confirming {
            let number = *number;
            let verdict = match decision {
                Ok(()) => loader.approve(gate, agent, call)?.map_or_else(Verdict::Reply, Verdict::Run),
                Err(reason) => Verdict::Reply(loader.deny(call, reason)?),
            };
            self.confirming = None;
            self.follow(number, verdict);
        }
        loop {
            while let Some(Request { number, name, arguments }) = self.next_request(gate) {
                let call = ToolCall::new(format!("{}.{number}", self.call.id()), name, arguments);
                self.follow(number, loader.check(gate, agent, &call.within(&self.call)));
            }
            if !self.running.is_empty() {
                let mut running: Vec<_> = self.running.values().collect();
                running.sort_by_key(|running| running.number);
                return Ok(Progress::Run(running.into_iter().map(|running| running.call.clone()).collect()));
            }
            if let Some(confirming) = &self.confirming {
                return Ok(Progress::Confirm(confirming.call.clone()));
            }
            if let Some(reply) = &self.reply {
                return Ok(Progress::Done(reply.clone()));
            }
            match self.turn() {
                Ok(requests) if requests.is_empty() => self.finish(None),
                Ok(requests) => self.queue = requests.into(),
                Err(fault) => self.finish(Some(&fault)),
            }
        }
    }

    /// Gives a call its result: the value that the script receives, or the message of its exception.
    ///
    /// For an MCP tool, pass `structuredContent` if there is any, since the stub promises that type.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`] if `call` is not waiting for a result.
    pub fn answer(&mut self, call: &Call, result: Result<Value, String>) -> Result<()> {
        self.settle(call, if result.is_ok() { Outcome::Succeeded } else { Outcome::Failed }, result)
    }

    /// Answers a call whose [outcome is unknown](Outcome::Unknown), as after a timeout. The script gets an exception with `message`.
    ///
    /// # Errors
    /// As for [`answer`](Self::answer).
    pub fn answer_unknown(&mut self, call: &Call, message: &str) -> Result<()> {
        self.settle(call, Outcome::Unknown, Err(message.to_owned()))
    }

    fn settle(&mut self, call: &Call, outcome: Outcome, result: Result<Value, String>) -> Result<()> {
        let running = self.running.get_mut(call.id()).filter(|running| running.result.is_none());
        running.ok_or_else(|| not_waiting(call, "a result"))?.result = Some((outcome, result));
        Ok(())
    }

    /// Approves a call. The next [`advance`](Self::advance) checks it again and hands it out.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`] if `call` is not waiting for confirmation.
    pub fn approve(&mut self, call: &Call) -> Result<()> {
        self.decide(call, Ok(()))
    }

    /// Refuses a call. The script gets an exception with `reason`.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`] if `call` is not waiting for confirmation.
    pub fn deny(&mut self, call: &Call, reason: &str) -> Result<()> {
        self.decide(call, Err(reason.to_owned()))
    }

    fn decide(&mut self, call: &Call, decision: Result<(), String>) -> Result<()> {
        let confirming = self.confirming.as_mut().filter(|confirming| confirming.call == *call);
        confirming.ok_or_else(|| not_waiting(call, "confirmation"))?.decision = Some(decision);
        Ok(())
    }

    fn record_results(&mut self, loader: &mut LazyLoader) -> Result<()> {
        if let Some((id, _)) = self.running.iter().find(|(_, running)| running.result.is_none()) {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("the script's call `{id}` has no answer yet"),
            ));
        }
        let mut answered: Vec<_> =
            self.running.values().map(|running| (running.number, running.call.id().to_owned())).collect();
        answered.sort_unstable();
        for (_, id) in answered {
            if let Some((outcome, _)) = self.running.get(&id).and_then(|running| running.result.as_ref()) {
                loader.record(&id, *outcome)?;
            }
            if let Some(Running { number, call, result: Some((outcome, result)) }) = self.running.remove(&id)
            {
                self.ran.push(Ran::new(&call, outcome));
                self.answers.push((number, result.and_then(|value| self.encode(&value))));
            }
        }
        Ok(())
    }

    fn encode(&self, result: &Value) -> Result<String, String> {
        json::ensure_bounded("The call ran, but its result", result, self.limits.memory_bytes)
            .map_err(|error| error.to_string())?;
        Ok(json::canonical(result))
    }

    /// The next call, if it may start now. A call with effects starts alone, after all that came before it.
    fn next_request(&mut self, gate: &Gate) -> Option<Request> {
        let tool = gate.registry().by_wire_name(&self.queue.front()?.name);
        let may_join = |running: &Running| {
            running.call.is_parallel_safe() && tool.is_some_and(|tool| gate.risk(tool.id()) == Risk::ReadOnly)
        };
        let may_start = self.confirming.is_none() && self.running.values().next().is_none_or(may_join);
        may_start.then(|| self.queue.pop_front())?
    }

    fn follow(&mut self, number: usize, verdict: Verdict) {
        match verdict {
            Verdict::Run(call) => {
                self.running.insert(call.id().to_owned(), Running { number, call, result: None });
            }
            Verdict::Confirm(call) => self.confirming = Some(Confirming { number, call, decision: None }),
            Verdict::Reply(reply) if reply.loaded().is_empty() => {
                self.answers.push((number, Err(reply.text)))
            }
            Verdict::Reply(reply) => {
                let name = typescript::identifier(&reply.address.name);
                let cause = format!("{name} did not run. Read its stub, which follows this output.");
                self.answers.push((number, Err(cause)));
                self.stubs.entry(reply.loaded).or_insert(reply.text);
            }
            // The gate has not ruled on the host's own tools, so a script cannot reach them.
            Verdict::Pass(call) => {
                self.answers.push((
                    number,
                    Err(format!("{} can only be called directly, not from a script.", call.name())),
                ));
            }
        }
    }

    fn turn(&mut self) -> sandbox::Turn {
        let sandbox = match &mut self.sandbox {
            Some(sandbox) => sandbox,
            None => self.sandbox.insert(Sandbox::new(code(&self.call)?, self.limits)?),
        };
        self.answers.sort_by_key(|(number, _)| *number);
        sandbox.turn(std::mem::take(&mut self.answers))
    }

    fn finish(&mut self, fault: Option<&Fault>) {
        let output = self.sandbox.take().map(Sandbox::into_output).unwrap_or_default();
        let mut reply = match fault {
            None => {
                self.call.reply(report::success(output, &code(&self.call).unwrap_or_default(), &self.ran))
            }
            Some(fault) => self.call.fail(report::failure(&output, fault, &self.limits, &self.ran)),
        };
        for (tools, text) in std::mem::take(&mut self.stubs) {
            reply.text.extend(["\n", &text]);
            reply.loaded.extend(tools);
        }
        self.reply = Some(reply);
    }
}

fn code(call: &ToolCall) -> Result<String, Fault> {
    let parsed = call.arguments().as_str().and_then(|json| serde_json::from_str(json).ok());
    let code = parsed.as_ref().unwrap_or(call.arguments()).text("code");
    let code =
        code.ok_or_else(|| Fault::Other("its text must be a string in the argument `code`.".into()))?;
    crate::limits::ensure("it", code.len(), crate::limits::ARGUMENT_BYTES, "bytes")
        .map_err(|error| Fault::Other(error.to_string()))?;
    Ok(code.to_owned())
}

fn not_waiting(call: &Call, what: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("the script's call `{}` is not waiting for {what}", call.id()))
}
