//! The calls of one response, in an order that is safe to run.

use serde::{Deserialize, Serialize};

use super::LazyLoader;
use super::saved::SavedBatches;
use crate::calls::{Call, Route, Verdict};
use crate::error::{Error, ErrorKind, Result};
use crate::event::Outcome;
use crate::gate::{Access, Agent, Gate, Risk};
use crate::text;
use crate::wire::{Refusal, Reply, ToolCall};

/// Takes the calls of one response through the check in the model's order. Reads that stand side by side run together.
/// Any other call runs alone, and nothing after it starts before it has been confirmed and answered.
///
/// A stateless server saves it with serde, beside the loader, while a person is asked. It holds the calls and the
/// replies so far, so no result is lost. To run nothing twice, save it after each [`advance`](Self::advance), and let one
/// process at a time restore a conversation.
///
/// ```
/// # use serde_json::json;
/// # use tool_attention::{Agent, Gate, LazyLoader, Outcome, ToolCall, ToolRegistry};
/// use tool_attention::loader::{Batch, Batches};
///
/// # let gate = Gate::new(ToolRegistry::builder().server("clock", &json!([{"name": "now"}]))?.build()?);
/// # let (agent, mut loader) = (Agent::new(), LazyLoader::builder(None).run_unloaded(true).build()?);
/// let mut batches = Batches::new([ToolCall::new("c1", "clock__now", json!({}))]);
/// let replies = loop {
///     match batches.advance(&mut loader, &gate, &agent)? {
///         Batch::Run(calls) => {
///             calls.iter().try_for_each(|call| batches.answer(call.reply("12:00"), Outcome::Succeeded))?
///         }
///         Batch::Confirm(call) => batches.deny(call.id(), "Nobody is here to approve it.")?,
///         Batch::Pass(call) => batches.answer(call.fail("No such tool."), Outcome::Failed)?,
///         Batch::Done(replies) => break replies,
///     }
/// };
/// assert_eq!(replies[0].text(), "12:00");
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "SavedBatches", try_from = "SavedBatches")]
pub struct Batches {
    pub(super) slots: Vec<(ToolCall, Slot)>,
    /// The first call that has no final reply.
    pub(super) next: usize,
}

/// What the host should do next with a response's calls. The variants are fixed, as those of a [`Verdict`] are.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub enum Batch {
    /// Run these, at the same time if you like, and [`answer`](Batches::answer) each.
    Run(Vec<Call>),
    /// Ask a person, then [`approve`](Batches::approve) or [`deny`](Batches::deny).
    Confirm(Call),
    /// One of the host's own tools, or `run_script`. Handle it, and [`answer`](Batches::answer).
    Pass(ToolCall),
    /// Every call has its reply. They are in the order of the calls, ready for [`Dialect::replies`](crate::Dialect::replies).
    Done(Vec<Reply>),
}

/// How far one call has come. `None` stands for a call of the host's own, whose outcome the ledger does not need.
#[derive(Clone, Debug)]
pub(super) enum Slot {
    Unchecked,
    Asked(Call),
    Approved(Call),
    Denied(Call, String),
    Running(Option<Call>),
    Finished(Call, Outcome, Reply),
    Answered(Reply),
}

impl Batches {
    /// Starts on the calls of one response, as [`Dialect::tool_calls`](crate::Dialect::tool_calls) gives them.
    pub fn new(calls: impl IntoIterator<Item = ToolCall>) -> Self {
        Self { slots: calls.into_iter().map(|call| (call, Slot::Unchecked)).collect(), next: 0 }
    }

    /// Records the outcomes so far, answers searches and refusals, and returns the next thing for the host to do.
    ///
    /// # Errors
    /// If a call that was handed out has no answer yet. After a crash it may have run, so it is never handed out again:
    /// answer it with [`Outcome::Unknown`]. [`LazyLoader::unfinished`] lists such calls, but for the host's own tools.
    /// Also if `loader` is not the one that checked the earlier calls, or has prepared another history since.
    pub fn advance(&mut self, loader: &mut LazyLoader, gate: &Gate, agent: &Agent) -> Result<Batch> {
        let mut reads = Vec::new();
        for (at, (sent, slot)) in self.slots.iter_mut().enumerate().skip(self.next) {
            // A check lets a call through, so one that must wait for these reads is not checked yet.
            if !reads.is_empty() && !loader.is_ready_read(gate, agent, sent) {
                break;
            }
            let verdict = match &*slot {
                Slot::Unchecked | Slot::Asked(_) => loader.check(gate, agent, sent),
                Slot::Approved(call) => {
                    loader.approve(gate, agent, call)?.map_or_else(Verdict::Reply, Verdict::Run)
                }
                Slot::Denied(call, reason) => Verdict::Reply(loader.deny(call, reason)?),
                Slot::Running(_) => {
                    return Err(no_such_call(format!("the call `{}` has no answer yet", label(sent.id()))));
                }
                Slot::Finished(call, outcome, reply) => {
                    loader.record_call(call, *outcome)?;
                    Verdict::Reply(reply.clone())
                }
                Slot::Answered(reply) => Verdict::Reply(reply.clone()),
            };
            match verdict {
                Verdict::Reply(reply) => {
                    *slot = Slot::Answered(reply);
                    self.next += usize::from(self.next == at);
                }
                Verdict::Run(call) => {
                    *slot = Slot::Running(Some(call.clone()));
                    let runs_alone = !call.is_parallel_safe();
                    reads.push(call);
                    if runs_alone {
                        break;
                    }
                }
                Verdict::Confirm(_) | Verdict::Pass(_) if !reads.is_empty() => break,
                Verdict::Confirm(call) => {
                    *slot = Slot::Asked(call.clone());
                    return Ok(Batch::Confirm(call));
                }
                Verdict::Pass(call) => {
                    *slot = Slot::Running(None);
                    return Ok(Batch::Pass(call));
                }
            }
        }
        let reply = |(_, slot): &(ToolCall, Slot)| {
            if let Slot::Answered(reply) = slot { Some(reply.clone()) } else { None }
        };
        Ok(if reads.is_empty() {
            Batch::Done(self.slots.iter().filter_map(reply).collect())
        } else {
            Batch::Run(reads)
        })
    }

    /// Gives a call that was handed out its reply and its outcome. The outcome is ignored for a [`Batch::Pass`],
    /// and with a reply from [`LazyLoader::withdraw`].
    ///
    /// # Errors
    /// If `reply` is not for such a call.
    pub fn answer(&mut self, reply: Reply, outcome: Outcome) -> Result<()> {
        let mut running =
            self.slots.iter_mut().skip(self.next).filter(|(_, slot)| matches!(slot, Slot::Running(_)));
        let (_, slot) = running.find(|(sent, _)| sent.0.address == *reply.address).ok_or_else(|| {
            no_such_call(format!("no call with the id `{}` awaits an answer", label(reply.call_id())))
        })?;
        *slot = match std::mem::replace(slot, Slot::Unchecked) {
            Slot::Running(Some(call)) if reply.refusal() != Some(Refusal::Withdrawn) => {
                Slot::Finished(call, outcome, reply)
            }
            _ => Slot::Answered(reply),
        };
        Ok(())
    }

    /// Approves the call that awaits confirmation. The next [`advance`](Self::advance) checks the policy again.
    /// The call is named by its id, since that is what a browser sends back.
    ///
    /// # Errors
    /// If no call with this id awaits confirmation.
    pub fn approve(&mut self, call_id: &str) -> Result<()> {
        self.decide(call_id, Slot::Approved)
    }

    /// Denies the call that awaits confirmation. The model is told `reason`, and the later calls go on.
    ///
    /// # Errors
    /// If no call with this id awaits confirmation.
    pub fn deny(&mut self, call_id: &str, reason: &str) -> Result<()> {
        self.decide(call_id, |call| Slot::Denied(call, reason.to_owned()))
    }

    fn decide(&mut self, call_id: &str, decision: impl FnOnce(Call) -> Slot) -> Result<()> {
        if let Some((_, slot)) = self.slots.get_mut(self.next)
            && let Slot::Asked(call) = slot
            && call.id() == call_id
        {
            *slot = decision(call.clone());
            return Ok(());
        }
        Err(no_such_call(format!("no call with the id `{}` awaits confirmation", label(call_id))))
    }
}

impl LazyLoader {
    /// Whether the call only reads, and waits for no precondition.
    fn is_ready_read(&self, gate: &Gate, agent: &Agent, call: &ToolCall) -> bool {
        let registry = gate.registry();
        let Route::Tool { name, .. } = self.host_tools.route(&self.options, registry, call) else {
            return false;
        };
        let position = registry.wire_position(&name).or_else(|| registry.position(&name));
        let is_allowed = |tool| {
            Access::new(gate, agent, self.calls.ledger.facts()).is_ok_and(|access| access.allows(tool))
        };
        let only_reads = |tool: usize| {
            registry.tools().get(tool).is_some_and(|tool| gate.risk(tool.id()) == Risk::ReadOnly)
        };
        position.is_some_and(|tool| only_reads(tool) && is_allowed(tool))
    }
}

fn no_such_call(message: String) -> Error {
    Error::new(ErrorKind::NotFound, message)
}

fn label(call_id: &str) -> String {
    text::excerpt(call_id, 200).into_owned()
}
