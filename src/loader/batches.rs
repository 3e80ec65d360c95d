//! The calls of one response, in an order that is safe to run.

use std::ops::Deref;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::check::already_ran;
use super::save::SavedBatches;
use super::{LazyLoader, history};
use crate::calls::{self, Call, Record, Route, Verdict, host_tool};
use crate::error::{Error, ErrorKind, Result};
use crate::event::Outcome;
use crate::gate::{Access, Agent, Gate, Risk};
use crate::text;
use crate::wire::{Refusal, Reply, Stop, ToolCall};

/// Takes the calls of one response through the check in the model's order. Reads that stand side by side run together.
/// Any other call runs alone, and nothing after it starts before it has been confirmed and answered.
///
/// [`LazyLoader::receive`] starts it. A stateless server saves it with serde, beside the loader, after each
/// [`advance`](Self::advance). It holds the response and the replies so far, so no result is lost.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "SavedBatches", try_from = "SavedBatches")]
#[must_use]
pub struct Batches {
    pub(super) slots: Vec<(ToolCall, Slot)>,
    /// The first call that has no final reply.
    pub(super) next: usize,
    /// The loader's number for the response. It is not known before the loader has met these batches.
    pub(super) response: Option<u64>,
    /// The model's messages, if the loader received the response.
    pub(super) messages: Option<Vec<Value>>,
    pub(super) stop: Stop,
}

/// What the host should do next with a response's calls. The variants are fixed, as those of a [`Verdict`] are.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
#[expect(
    clippy::large_enum_variant,
    reason = "a host matches each at once, and a box would only be in its way"
)]
pub enum Batch {
    /// Run these, at the same time if you like, and [`answer`](Batches::answer) each.
    Run(Vec<Call>),
    /// Ask a person, then [`approve`](Batches::approve) or [`deny`](Batches::deny).
    Confirm(Call),
    /// One of the host's own tools, which the policy has cleared, or `run_script`. Handle it, and [`answer`](Batches::answer).
    Pass(ToolCall),
    /// Every call has its reply. Add the round's [messages](Round::messages) to your history.
    Done(Round),
}

/// A response whose calls are all answered. It dereferences to the replies, in the order of the calls.
#[derive(Clone, Debug, PartialEq)]
pub struct Round {
    replies: Vec<Reply>,
    messages: Vec<Value>,
    stop: Stop,
    is_final: bool,
}

/// How far one call has come. Saved batches hold this, with the saved form of a reply as `R`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Slot<R = Reply> {
    Unchecked,
    /// These three have the call's ticket.
    Asked(String),
    Approved(String),
    Denied {
        ticket: String,
        reason: String,
    },
    Running,
    /// The loader does not have the outcome yet.
    Finished(Outcome, R),
    Answered(R),
}

impl Round {
    /// Exactly what to append to your history: the model's messages, and then the replies.
    /// After [`Batches::new`] it has the replies alone, and nothing if the loader has no dialect.
    pub fn messages(&self) -> &[Value] {
        &self.messages
    }

    /// Whether the model's turn is over, so that the user speaks next. Otherwise send the next request.
    /// It is never true after [`Batches::new`], which does not know why the model stopped.
    pub fn is_final(&self) -> bool {
        self.is_final
    }

    /// Why the model stopped. A final answer is complete only if this is [`Stop::Finished`].
    pub fn stop(&self) -> Stop {
        self.stop
    }
}

impl Deref for Round {
    type Target = [Reply];

    fn deref(&self) -> &[Reply] {
        &self.replies
    }
}

impl Batches {
    /// Starts on calls that you have read from a response yourself, as a host that uses [`step`](LazyLoader::step) does.
    /// Leave out those of a response that was cut off. With a provider's JSON, use [`LazyLoader::receive`].
    pub fn new(calls: impl IntoIterator<Item = ToolCall>) -> Self {
        let slots = calls.into_iter().map(|call| (call, Slot::Unchecked)).collect();
        Self { slots, next: 0, response: None, messages: None, stop: Stop::Finished }
    }

    /// Records the outcomes so far, answers searches and refusals, and returns the next thing for the host to do.
    ///
    /// # Errors
    /// If a call that was handed out has no answer. After a crash it may have run, so it is never handed out again:
    /// [record](LazyLoader::record_call) an outcome for each [unfinished](LazyLoader::unfinished) call, and advance again.
    /// Also if `loader` is not answering this response.
    pub fn advance(&mut self, loader: &mut LazyLoader, gate: &Gate, agent: &Agent) -> Result<Batch> {
        self.advance_while(loader, gate, agent, || true)
    }

    /// As [`advance`](Self::advance), but once `may_check` is false, the calls that are unchecked get no check and no reply.
    pub(crate) fn advance_while(
        &mut self,
        loader: &mut LazyLoader,
        gate: &Gate,
        agent: &Agent,
        may_check: impl Fn() -> bool,
    ) -> Result<Batch> {
        let ledger = &loader.edit().calls.ledger;
        let response = *self.response.get_or_insert(ledger.response);
        let has_content = self.messages.is_some() || self.next < self.slots.len();
        if has_content && !(ledger.first_similar_response..=ledger.response).contains(&response) {
            return Err(not_found(
                "the loader is answering another response than that of these batches".into(),
            ));
        }
        let mut reads = Vec::new();
        for (at, (sent, slot)) in self.slots.iter_mut().enumerate().skip(self.next) {
            if matches!(slot, Slot::Unchecked) && !may_check() {
                break;
            }
            // A check lets a call through, so one that must wait for these reads is not checked yet.
            let joins = || {
                may_join(loader, &reads, gate, agent, sent) && handed_out(loader, sent, response).is_none()
            };
            if !reads.is_empty() && !joins() {
                break;
            }
            match slot.rule(loader, gate, agent, sent, response)? {
                Verdict::Reply(reply) => {
                    *slot = Slot::Answered(reply);
                    self.next += usize::from(self.next == at);
                }
                Verdict::Run(call) if call.is_passed(gate) => {
                    *slot = Slot::Running;
                    return Ok(Batch::Pass(sent.clone()));
                }
                Verdict::Run(call) => {
                    *slot = Slot::Running;
                    let runs_alone = !call.is_parallel_safe();
                    reads.push(call);
                    if runs_alone {
                        break;
                    }
                }
                Verdict::Confirm(call) if reads.is_empty() => {
                    *slot = Slot::Asked(call.ticket().to_owned());
                    return Ok(Batch::Confirm(call));
                }
                Verdict::Confirm(_) | Verdict::Pass(_) => break,
            }
        }
        Ok(if reads.is_empty() { Batch::Done(self.finish(loader)) } else { Batch::Run(reads) })
    }

    fn finish(&self, loader: &mut LazyLoader) -> Round {
        let reply = |(_, slot): &(ToolCall, Slot)| {
            if let Slot::Answered(reply) = slot { Some(reply.clone()) } else { None }
        };
        let replies: Vec<_> = self.slots.iter().filter_map(reply).collect();
        let mut messages = Vec::new();
        if let Some(dialect) = loader.dialect() {
            messages.extend(self.messages.iter().flatten().cloned().chain(dialect.replies(&replies)));
            // The host stores these very messages, so their texts are the receipts', unless the calls ran in an earlier pass.
            let is_repeat = replies.iter().any(|reply| reply.refusal() == Some(Refusal::AlreadyRan));
            if self.messages.is_some() && !replies.is_empty() && !is_repeat {
                loader.edit().calls.ledger.note_replies(&history::in_round(&dialect.items(&messages)));
            }
        }
        let is_final = self.messages.is_some() && replies.is_empty() && self.stop != Stop::Paused;
        Round { replies, messages, stop: self.stop, is_final }
    }

    /// Gives a call that was handed out its reply and its outcome. The outcome is ignored with a reply from
    /// [`LazyLoader::withdraw`].
    ///
    /// # Errors
    /// If `reply` is not for such a call.
    pub fn answer(&mut self, reply: Reply, outcome: Outcome) -> Result<()> {
        let is_withdrawn = reply.refusal() == Some(Refusal::Withdrawn);
        let at = self.awaiting(&reply, is_withdrawn)?;
        self.slots[at].1 = if is_withdrawn { Slot::Answered(reply) } else { Slot::Finished(outcome, reply) };
        Ok(())
    }

    /// The place of the call that `reply` is for, if the call was handed out to run or, with `or_asked`, to confirm.
    pub(crate) fn awaiting(&self, reply: &Reply, or_asked: bool) -> Result<usize> {
        let is_open =
            |slot: &Slot| matches!(slot, Slot::Running) || (or_asked && matches!(slot, Slot::Asked(_)));
        let mut slots = self.slots.iter().enumerate().skip(self.next);
        let found = slots.find(|(_, (sent, slot))| is_open(slot) && sent.0.address == *reply.address);
        found.map(|(at, _)| at).ok_or_else(|| calls::not_found(reply.call_id(), "awaits an answer"))
    }

    /// Approves the call with this [ticket](Call::ticket). The next [`advance`](Self::advance) checks the policy again.
    ///
    /// # Errors
    /// If that call does not await confirmation, as when an approval arrives twice.
    pub fn approve(&mut self, ticket: &str) -> Result<()> {
        self.decide(ticket, Slot::Approved(ticket.to_owned()))
    }

    /// Denies the call with this [ticket](Call::ticket). The model is told `reason`, and the later calls go on.
    ///
    /// # Errors
    /// If that call does not await confirmation.
    pub fn deny(&mut self, ticket: &str, reason: &str) -> Result<()> {
        self.decide(ticket, Slot::Denied { ticket: ticket.to_owned(), reason: reason.to_owned() })
    }

    fn decide(&mut self, ticket: &str, decision: Slot) -> Result<()> {
        let Some((sent, slot)) = self.slots.get_mut(self.next) else { return Err(not_awaiting(ticket)) };
        match slot {
            Slot::Asked(asked) if asked == ticket => *slot = decision,
            Slot::Asked(_) if sent.id() == ticket => {
                return Err(not_found(format!(
                    "`{}` is a call's id; pass its `ticket()`",
                    text::excerpt(ticket, 200)
                )));
            }
            _ => return Err(not_awaiting(ticket)),
        }
        Ok(())
    }
}

impl<R> Slot<R> {
    pub fn map_reply<S>(self, convert: impl FnOnce(R) -> S) -> Slot<S> {
        match self {
            Self::Unchecked => Slot::Unchecked,
            Self::Asked(ticket) => Slot::Asked(ticket),
            Self::Approved(ticket) => Slot::Approved(ticket),
            Self::Denied { ticket, reason } => Slot::Denied { ticket, reason },
            Self::Running => Slot::Running,
            Self::Finished(outcome, reply) => Slot::Finished(outcome, convert(reply)),
            Self::Answered(reply) => Slot::Answered(convert(reply)),
        }
    }
}

impl Slot {
    /// Takes the call one step further. The verdict is never `Pass`.
    fn rule(
        &self,
        loader: &mut LazyLoader,
        gate: &Gate,
        agent: &Agent,
        sent: &ToolCall,
        response: u64,
    ) -> Result<Verdict> {
        let id = text::excerpt(sent.id(), 200);
        let no_answer = || not_found(format!("the call `{id}` was handed out and has no answer yet"));
        let pending = |loader: &LazyLoader, ticket: &str| {
            let call = loader.calls.pending.iter().find(|call| call.ticket() == ticket);
            call.cloned().ok_or_else(|| not_awaiting(ticket))
        };
        // The loader may have been saved later than the batches, so its record of the call decides.
        let outcome = handed_out(loader, sent, response).map(|record| record.outcome);
        Ok(match (self, outcome) {
            (Self::Answered(reply), _) => Verdict::Reply(reply.clone()),
            (Self::Finished(outcome, reply), _) => {
                loader.record_pass(sent, *outcome)?;
                Verdict::Reply(reply.clone())
            }
            (_, Some(Some(outcome))) => Verdict::Reply(already_ran(sent, outcome)),
            (_, Some(None)) | (Self::Running, None) => return Err(no_answer()),
            (Self::Unchecked | Self::Asked(_), None) => {
                loader.with_check(None, |check| check.check(gate, agent, sent))
            }
            (Self::Approved(ticket), None) => loader
                .approve(gate, agent, &pending(loader, ticket)?)?
                .map_or_else(Verdict::Reply, Verdict::Run),
            (Self::Denied { ticket, reason }, None) => {
                Verdict::Reply(loader.deny(&pending(loader, ticket)?, reason)?)
            }
        })
    }
}

/// The record of a call that was let through for the response with this number, or since.
fn handed_out<'a>(loader: &'a LazyLoader, call: &ToolCall, response: u64) -> Option<&'a Record> {
    let record = loader.calls.ledger.find(call.id(), call.digest());
    record.filter(|record| record.let_through && record.response >= response)
}

/// Whether the call would come in a [`Batch::Run`], only reads, and waits for none of `reads` to succeed.
fn may_join(loader: &LazyLoader, reads: &[Call], gate: &Gate, agent: &Agent, call: &ToolCall) -> bool {
    let registry = gate.registry();
    let Ok(access) = Access::new(gate, agent, loader.calls.ledger.facts()) else { return false };
    let allowed = match loader.host_tools.route(&loader.options, registry, call) {
        Route::Tool { name, .. } => {
            let position = registry.wire_position(&name).or_else(|| registry.position(&name));
            position.filter(|&tool| access.allows(tool)).map(|tool| access.tools()[tool].id().clone())
        }
        Route::Host if gate.policy().host_tools.contains(call.name()) => {
            Some(host_tool(call.name())).filter(|tool| access.check_host_tool(tool).is_ok())
        }
        _ => None,
    };
    allowed.is_some_and(|tool| {
        gate.risk(&tool) == Risk::ReadOnly && !gate.is_tied_to(&tool, reads.iter().map(Call::tool))
    })
}

fn not_awaiting(ticket: &str) -> Error {
    not_found(format!("no call with the ticket `{}` awaits confirmation", text::excerpt(ticket, 200)))
}

fn not_found(message: String) -> Error {
    Error::new(ErrorKind::NotFound, message)
}
