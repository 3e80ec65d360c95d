//! The loader's methods for the calls of a response.

use super::LazyLoader;
use super::shown::ShownInPrompt;
use crate::calls::{Call, Check, Verdict};
use crate::error::Result;
use crate::event::Outcome;
use crate::gate::{Agent, Gate};
use crate::wire::{Reply, ToolCall};

impl LazyLoader {
    /// Rules on a call, direct or through `call_tool`, and answers searches. For a response with several calls,
    /// [`Batches`](super::Batches) checks them in an order that is safe to run.
    ///
    /// Checking a call again before the next request gives the same verdict, unless the policy now says otherwise.
    /// Once its outcome is [recorded](Self::record_call) it is refused, until a request with another history is
    /// prepared or a [new response is announced](Self::announce_response). So a host that resumes runs nothing twice.
    pub fn check(&mut self, gate: &Gate, agent: &Agent, call: &ToolCall) -> Verdict {
        self.with_check(|check| check.check(gate, agent, call))
    }

    /// Notes how a call that ran has ended, which is what preconditions read. A later outcome corrects an earlier one.
    ///
    /// # Errors
    /// If this loader did not let the call through.
    pub fn record_call(&mut self, call: &Call, outcome: Outcome) -> Result<()> {
        self.calls.record(call, outcome, &mut self.events)
    }

    /// As [`record_call`](Self::record_call), for a host that has only the call's id. Prefer that method, since some
    /// servers give several calls one id. Their outcomes must then come in their order, and before the next response's calls are checked.
    ///
    /// # Errors
    /// If no call with this id was let through, so that a refused call can satisfy no precondition.
    pub fn record(&mut self, call_id: &str, outcome: Outcome) -> Result<()> {
        self.calls.record_by_id(call_id, outcome, &mut self.events)
    }

    /// The calls that were let through and have no outcome, oldest first. After a crash these may have run, so find
    /// out or [record](Self::record_call) [`Outcome::Unknown`]. They show only if the loader was saved before they ran.
    ///
    /// Once the history moves on, the latest 256 stay listed.
    pub fn unfinished(&self) -> Vec<Call> {
        self.calls.unfinished.iter().cloned().collect()
    }

    /// The calls that await [`approve`](Self::approve) or [`deny`](Self::deny). They survive a save and a retry,
    /// and lapse when the conversation moves on.
    pub fn pending(&self) -> Vec<Call> {
        self.calls.pending.iter().cloned().collect()
    }

    /// Approves exactly this call with exactly these arguments, once. The policy is checked again,
    /// so the result is the call to run, or else the refusal to give the model. That is so too if a further rule has
    /// begun to ask since the person was asked. To cover later calls too, call [`remember`](Self::remember) first.
    ///
    /// # Errors
    /// If the call does not await confirmation.
    pub fn approve(&mut self, gate: &Gate, agent: &Agent, call: &Call) -> Result<Result<Call, Reply>> {
        self.with_check(|check| check.approve(gate, agent, call))
    }

    /// Denies a call, and returns the reply that tells the model `reason`.
    ///
    /// # Errors
    /// If the call does not await confirmation.
    pub fn deny(&mut self, call: &Call, reason: &str) -> Result<Reply> {
        self.with_check(|check| check.deny(call, reason))
    }

    /// Takes back a call that a check of your own objects to, after [`Run`](Verdict::Run) or [`Confirm`](Verdict::Confirm)
    /// and before the tool has run. The call then counts for no rule. Its event is a refusal that names `rule`,
    /// and the reply tells the model `reason`.
    ///
    /// # Errors
    /// If the call neither awaits confirmation nor was let through, or has an outcome.
    pub fn withdraw(&mut self, call: &Call, rule: &str, reason: &str) -> Result<Reply> {
        self.with_check(|check| check.withdraw(call, rule, reason))
    }

    fn with_check<T>(&mut self, act: impl FnOnce(&mut Check<'_>) -> T) -> T {
        let Self { options, history, host_tools, prompt, calls, events } = self;
        let mut shown = ShownInPrompt { options, host_tools, prompt, is_stored: history.links.is_in_use };
        act(&mut Check { calls, shown: &mut shown, events })
    }
}
