//! A sandbox for the JavaScript that a model passes to `run_script`.
//!
//! The host still runs every tool. A [`Script`] hands out calls that have passed the same check as direct
//! ones, and goes on when it has their results. [`Workers`] runs each script in a process that can be killed,
//! and is the way to run scripts that you do not trust.

mod decisions;
mod engine;
mod limits;
mod meter;
mod report;
mod sandbox;
mod session;
mod source;
mod turn;
mod worker;

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use serde_json::Value;

pub use limits::Limits;
pub use worker::Workers;

use crate::error::{Error, ErrorKind, Result};
use crate::event::Outcome;
use crate::gate::{Agent, Gate, Risk};
use crate::json::{self, Fields, Unparsed};
use crate::loader::{Call, LazyLoader, Verdict};
use crate::registry::ToolId;
use crate::results::READ_TOOL;
use crate::stub::typescript;
use crate::wire::{Reply, ToolCall};
use sandbox::Sandbox;
use turn::{Answer, Fault, Request, Resume};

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
    /// Without these, the engine runs on a thread.
    workers: Option<Workers>,
    sandbox: Option<Sandbox>,
    time_left: Duration,
    /// Why the script ends, once the calls that are with the host have been recorded.
    fault: Option<Fault>,
    /// Calls that the script has started and the gate has not seen.
    queue: VecDeque<Request>,
    /// Calls that the host is running, by id.
    running: BTreeMap<String, Running>,
    confirming: Option<Confirming>,
    /// The script gets these only once `queue` is empty, so their timing says nothing about the catalogue.
    answers: Vec<Answer>,
    answer_bytes: usize,
    calls: report::Calls,
    /// Refusals that carry a stub. The model must see them even if the script catches them.
    stubs: BTreeMap<Vec<ToolId>, String>,
    reply: Option<Reply>,
}

#[derive(Debug)]
struct Running {
    number: usize,
    call: Call,
    outcome: Option<Outcome>,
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
            queue: VecDeque::new(),
            running: BTreeMap::new(),
            confirming: None,
            answers: Vec::new(),
            answer_bytes: 0,
            calls: report::Calls::default(),
            stubs: BTreeMap::new(),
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
    /// [`ErrorKind::NotFound`] if a call that was handed out has no answer yet, or if `loader` is not the
    /// one that checked it. [`ErrorKind::Configuration`] if a worker process does not start, in which case
    /// nothing has run and you may try again. The script's own failures are not errors, but a [`Reply`] for the model.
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
            while let Some(request) = self.next_request(gate) {
                self.timed(|script| script.check(&request, loader, gate, agent));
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
            match &self.sandbox {
                _ if self.fault.is_some() => self.finish(),
                None => self.start()?,
                Some(_) => self.take_turn(),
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
        let running = self.running.get_mut(call.id()).filter(|running| running.outcome.is_none());
        let running = running.ok_or_else(|| not_waiting(call, "a result"))?;
        running.outcome = Some(outcome);
        let number = running.number;
        if self.fault.is_none() {
            self.timed(|script| script.hold(number, result.and_then(|value| script.encode(&value))));
        }
        Ok(())
    }

    /// Approves a call. The next [`advance`](Self::advance) checks it again and hands it out.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`] if `call` is not waiting for confirmation.
    pub fn approve(&mut self, call: &Call) -> Result<()> {
        self.decide(call, Ok(()))
    }

    /// Denies a call. The script gets an exception with `reason`. For a check of your own, see [`withdraw`](Self::withdraw).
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
        if let Some((id, _)) = self.running.iter().find(|(_, running)| running.outcome.is_none()) {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("the script's call `{id}` has no answer yet"),
            ));
        }
        let mut answered: Vec<_> =
            self.running.values().map(|running| (running.number, running.call.id().to_owned())).collect();
        answered.sort_unstable();
        for (_, id) in answered {
            if let Some(Running { call, outcome: Some(outcome), .. }) = self.running.get(&id) {
                loader.record_call(call, *outcome)?;
                self.calls.note_run(call, *outcome);
            }
            self.running.remove(&id);
        }
        Ok(())
    }

    /// Does work for the script, out of the script's time.
    fn timed(&mut self, work: impl FnOnce(&mut Self)) {
        let started = Instant::now();
        work(self);
        self.time_left = self.time_left.saturating_sub(started.elapsed());
        if self.time_left.is_zero() {
            self.fail(Fault::Time);
        }
    }

    /// Ends the script, and lets go of all that it had started or was about to receive.
    fn fail(&mut self, fault: Fault) {
        self.fault.get_or_insert(fault);
        self.queue.clear();
        self.answers.clear();
    }

    /// Keeps an answer for the script's next turn.
    fn hold(&mut self, number: usize, answer: Result<String, String>) {
        self.answer_bytes += answer.as_ref().unwrap_or_else(|message| message).len();
        self.answers.push((number, answer));
        if self.answer_bytes > self.limits.memory_bytes {
            self.fail(Fault::Results);
        }
    }

    fn encode(&self, result: &Value) -> Result<String, String> {
        json::ensure_writable("The call ran, but its result", result, self.limits.memory_bytes)
            .map_err(|error| error.to_string())?;
        let mut text = json::canonical(result);
        text.shrink_to_fit();
        Ok(text)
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

    fn check(&mut self, request: &Request, loader: &mut LazyLoader, gate: &Gate, agent: &Agent) {
        // A sound engine sends only JSON.
        let Ok(arguments) = serde_json::from_str(&request.arguments) else { return self.fail(Fault::Crash) };
        let call = ToolCall::new(format!("{}.{}", self.call.id(), request.number), &request.name, arguments);
        self.follow(request.number, loader.check(gate, agent, &call.within(&self.call)));
    }

    fn follow(&mut self, number: usize, verdict: Verdict) {
        match verdict {
            Verdict::Run(call) => {
                self.running.insert(call.id().to_owned(), Running { number, call, outcome: None });
            }
            Verdict::Confirm(call) => self.confirming = Some(Confirming { number, call, decision: None }),
            Verdict::Reply(reply) if reply.address.name == READ_TOOL && reply.refusal().is_none() => {
                self.hold(number, Ok(reply.text));
            }
            Verdict::Reply(reply) if reply.loaded().is_empty() => self.throw(number, reply.text),
            Verdict::Reply(reply) => {
                let name = typescript::identifier(&reply.address.name);
                self.throw(number, format!("{name} did not run. Read its stub, which follows this output."));
                self.stubs.entry(reply.loaded).or_insert(reply.text);
            }
            // The gate has not ruled on the host's own tools, so a script cannot reach them.
            Verdict::Pass(call) => {
                self.throw(
                    number,
                    format!("{} can only be called directly, not from a script.", call.name()),
                );
            }
        }
    }

    fn throw(&mut self, number: usize, cause: String) {
        self.calls.note_refusal(&cause);
        self.hold(number, Err(cause));
    }

    fn start(&mut self) -> Result<()> {
        let sandbox = match (code(&self.call), &self.workers) {
            (Ok(code), Some(workers)) => Ok(workers.start(code, self.limits)?),
            (code, _) => code.and_then(|code| Sandbox::on_thread(code, self.limits)),
        };
        match sandbox {
            Ok(sandbox) => self.sandbox = Some(sandbox),
            Err(fault) => self.fail(fault),
        }
        Ok(())
    }

    fn take_turn(&mut self) {
        let Some(sandbox) = &mut self.sandbox else { return };
        let mut answers = std::mem::take(&mut self.answers);
        answers.sort_by_key(|(number, _)| *number);
        self.answer_bytes = 0;
        let resume = Resume { answers, had_effects: self.calls.had_effects() };
        match sandbox.turn(resume, &mut self.time_left) {
            Ok(requests) if requests.is_empty() => self.finish(),
            Ok(requests) => self.queue = requests.into(),
            Err(fault) => self.fail(fault),
        }
    }

    fn finish(&mut self) {
        let output = self.sandbox.take().map(Sandbox::into_output).unwrap_or_default();
        let text = match &self.fault {
            None => report::completion(output, &code(&self.call).unwrap_or_default(), &self.calls),
            Some(fault) => Err(report::failure(&output, fault, &self.limits, &self.calls)),
        };
        let mut reply = text.map_or_else(|text| self.call.fail(text), |text| self.call.reply(text));
        for (tools, text) in std::mem::take(&mut self.stubs) {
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

fn not_waiting(call: &Call, what: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("the script's call `{}` is not waiting for {what}", call.id()))
}
