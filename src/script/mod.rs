//! A sandbox for the JavaScript that a model passes to `run_script`.
//!
//! The host still runs every tool. A [`Script`] hands out calls that have passed the same check as direct
//! ones, and goes on when it has their results. [`Workers`] runs each script in a process that can be killed,
//! and is the way to run scripts that you do not trust.

mod engine;
mod limits;
mod meter;
mod report;
mod runtime;
mod sandbox;
mod source;
mod turn;
mod worker;

use std::time::{Duration, Instant};

use serde_json::Value;

pub use limits::Limits;
pub use worker::Workers;

use crate::error::Result;
use crate::event::Outcome;
use crate::gate::{Agent, Gate};
use crate::json::{self, Fields, Unparsed};
use crate::loader::{Batch, Batches, Call, LazyLoader};
use crate::results::READ_TOOL;
use crate::wire::{Reply, ToolCall};
use sandbox::Sandbox;
use turn::{Answer, Fault, Resume, StartedCall};

/// One run of a model's script. It is `Send`, so an async host can hold it across an `.await`.
/// Dropping it stops the script. [`Workers::script`] makes one that runs in a process of its own.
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
/// let mut script = Script::in_process(&run_script, Limits::default());
/// let reply = loop {
///     match script.advance(&mut loader, &gate, &agent)? {
///         Progress::Run(calls) => {
///             for call in calls {
///                 script.answer(&call, Ok(json!(21)))?;
///             }
///         }
///         Progress::Confirm(call) => script.deny(call.ticket(), "Nobody is there to ask.")?,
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
    /// Without these, the engine runs on a thread.
    workers: Option<Workers>,
    sandbox: Option<Sandbox>,
    time_left: Duration,
    /// Why the script ends, once the calls that are with the host have been recorded.
    fault: Option<Fault>,
    /// The calls that the script has started and waits for.
    batches: Batches,
    /// The script gets these only once all its calls have ended, so their timing says nothing about the catalogue.
    answers: Vec<Answer>,
    answer_bytes: usize,
    calls: report::CallLog,
    reply: Option<Reply>,
}

/// What a script needs from the host. The variants are fixed, like those of a [`Batch`].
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
    ///
    /// The engine runs on a thread of this process, and a thread cannot be killed. A script can keep that thread
    /// busy, or its heap alive, after its limits, and a crash of the engine is a crash of the host.
    /// [`Workers::script`] has none of these weaknesses.
    pub fn in_process(call: &ToolCall, limits: Limits) -> Self {
        Self {
            call: call.clone(),
            limits: limits.enforceable(),
            workers: None,
            sandbox: None,
            time_left: limits.time,
            fault: None,
            batches: Batches::new([]),
            answers: Vec::new(),
            answer_bytes: 0,
            calls: report::CallLog::default(),
            reply: None,
        }
    }

    /// Records what the host has answered, and runs the script until it needs the host again.
    ///
    /// Each call is checked now, against the `gate` and `agent` given here. A refusal is an exception in the
    /// script. This blocks while the script computes and its calls are checked, for at most [`Limits::time`]
    /// over all calls. A check that has begun is finished, and the start of a worker does not count.
    ///
    /// # Errors
    /// As for [`Batches::advance`], and if a worker process does not start, in which case nothing has run and you may
    /// try again. The script's own failures are not errors, but a [`Reply`] for the model.
    pub fn advance(&mut self, loader: &mut LazyLoader, gate: &Gate, agent: &Agent) -> Result<Progress> {
        loop {
            if let Some(reply) = &self.reply {
                return Ok(Progress::Done(reply.clone()));
            }
            let batch = self.timed(|script| {
                let (started, time_left) = (Instant::now(), script.time_left);
                let may_check = || script.fault.is_none() && started.elapsed() < time_left;
                script.batches.advance_while(loader, gate, agent, may_check)
            });
            match batch? {
                Batch::Run(calls) => return Ok(Progress::Run(calls)),
                Batch::Confirm(call) => return Ok(Progress::Confirm(call)),
                Batch::Pass(call) => {
                    let text = format!("{} can only be called directly, not from a script.", call.name());
                    self.batches.answer(call.fail(text), Outcome::Failed)?;
                }
                Batch::Done(replies) => {
                    self.batches = Batches::new([]);
                    // A call that the host ran has a blank reply, since the script gets its value.
                    for reply in replies.iter().filter(|reply| !reply.text.is_empty()) {
                        let answer = match reply.refusal() {
                            None if reply.address.name == READ_TOOL => Ok(reply.text.clone()),
                            _ => Err(self.calls.note_refusal(reply)),
                        };
                        self.hold(reply.call_id(), answer);
                    }
                    self.go_on()?;
                }
            }
        }
    }

    /// Gives a call its result: the value that the script receives, or the message of its exception.
    ///
    /// Results count against [`Limits::memory_bytes`] from now on, and past it they are dropped. So answer each
    /// call as it ends, and a large batch never piles up in your memory.
    ///
    /// For an MCP tool, pass `structuredContent` if there is any, since the stub promises that type.
    ///
    /// # Errors
    /// If `call` is not waiting for a result.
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
        self.batches.answer(call.reply(""), outcome)?;
        self.calls.note_run(call, outcome);
        if self.fault.is_none() {
            self.timed(|script| script.hold(call.id(), result.and_then(|value| script.encode(&value))));
        }
        Ok(())
    }

    /// Approves the call with this [ticket](Call::ticket). The next [`advance`](Self::advance) checks it again.
    ///
    /// # Errors
    /// If that call does not await confirmation.
    pub fn approve(&mut self, ticket: &str) -> Result<()> {
        self.batches.approve(ticket)
    }

    /// Denies the call with this [ticket](Call::ticket). The script gets an exception with `reason`.
    ///
    /// # Errors
    /// If that call does not await confirmation.
    pub fn deny(&mut self, ticket: &str, reason: &str) -> Result<()> {
        self.batches.deny(ticket, reason)
    }

    /// As [`LazyLoader::withdraw`], for a call that was handed out and has not run. The script gets an exception with `reason`.
    ///
    /// # Errors
    /// If `call` is waiting for neither a result nor confirmation.
    pub fn withdraw(&mut self, loader: &mut LazyLoader, call: &Call, rule: &str, reason: &str) -> Result<()> {
        self.batches.awaiting(&call.reply(""), true)?;
        self.batches.answer(loader.withdraw(call, rule, reason)?, Outcome::Failed)
    }

    /// Does work for the script, out of the script's time.
    fn timed<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let started = Instant::now();
        let result = work(self);
        self.time_left = self.time_left.saturating_sub(started.elapsed());
        if self.time_left.is_zero() {
            self.fail(Fault::Time);
        }
        result
    }

    /// Ends the script, and lets go of all that it was about to receive.
    fn fail(&mut self, fault: Fault) {
        self.fault.get_or_insert(fault);
        self.answers.clear();
    }

    /// Keeps the answer to the call `id` for the script's next turn.
    fn hold(&mut self, id: &str, answer: Result<String, String>) {
        let number = id.rsplit_once('.').and_then(|(_, number)| number.parse().ok());
        let Some(number) = number else { return self.fail(Fault::Crash) };
        self.answer_bytes += answer.as_ref().unwrap_or_else(|message| message).len();
        self.answers.push((number, answer));
        if self.answer_bytes > self.limits.memory_bytes {
            self.fail(Fault::Results);
        }
    }

    fn encode(&self, result: &Value) -> Result<String, String> {
        json::ensure_writable("The call ran, but its result", result, self.limits.memory_bytes)
            .map_err(|error| error.to_string())?;
        let mut text = result.to_string();
        text.shrink_to_fit();
        Ok(text)
    }

    /// Starts the engine, gives it its next turn, or ends the script.
    fn go_on(&mut self) -> Result<()> {
        match &mut self.sandbox {
            _ if self.fault.is_some() => self.finish(),
            None => match (code(&self.call), &self.workers) {
                (Ok(code), Some(workers)) => self.sandbox = Some(workers.start(code, self.limits)?),
                (code, _) => match code.and_then(|code| Sandbox::on_thread(code, self.limits)) {
                    Ok(sandbox) => self.sandbox = Some(sandbox),
                    Err(fault) => self.fail(fault),
                },
            },
            Some(sandbox) => {
                let mut answers = std::mem::take(&mut self.answers);
                answers.sort_by_key(|(number, _)| *number);
                self.answer_bytes = 0;
                match sandbox
                    .turn(Resume { answers, had_effects: self.calls.had_effects }, &mut self.time_left)
                {
                    Ok(requests) if requests.is_empty() => self.finish(),
                    Ok(requests) => self.timed(|script| script.queue(requests)),
                    Err(fault) => self.fail(fault),
                }
            }
        }
        Ok(())
    }

    fn queue(&mut self, requests: Vec<StartedCall>) {
        let call = |StartedCall { number, name, arguments }| {
            let (id, arguments) =
                (format!("{}.{number}", self.call.id()), serde_json::from_str(&arguments).ok()?);
            Some(ToolCall::new(id, name, arguments).within(&self.call))
        };
        match requests.into_iter().map(call).collect::<Option<Vec<_>>>() {
            Some(calls) => self.batches = Batches::new(calls),
            // A sound engine sends only JSON.
            None => self.fail(Fault::Crash),
        }
    }

    fn finish(&mut self) {
        let output = self.sandbox.take().map(Sandbox::into_output).unwrap_or_default();
        let text = match &self.fault {
            None => report::completion(output, &code(&self.call).unwrap_or_default(), &self.calls),
            Some(fault) => Err(report::failure(&output, fault, &self.limits, &self.calls)),
        };
        let mut reply = text.map_or_else(|text| self.call.fail(text), |text| self.call.reply(text));
        for (tools, text) in std::mem::take(&mut self.calls.stubs) {
            reply.text.extend(["\n", &text]);
            reply.loaded.extend(tools);
        }
        self.reply = Some(reply);
    }
}

fn code(call: &ToolCall) -> Result<String, Fault> {
    let parsed = match call.arguments().as_str().map(json::parse_arguments) {
        Some(Err(Unparsed::Refused(cause))) => return Err(Fault::Other(cause)),
        parsed => parsed.and_then(Result::ok),
    };
    let code = parsed.as_ref().unwrap_or(call.arguments()).text("code");
    let code =
        code.ok_or_else(|| Fault::Other("its text must be a string in the argument `code`.".into()))?;
    crate::limits::ensure("it", code.len(), crate::limits::ARGUMENT_BYTES, "bytes")
        .map_err(|error| Fault::Other(error.to_string()))?;
    Ok(code.to_owned())
}
