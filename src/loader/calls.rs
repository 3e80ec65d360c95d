//! The loader's methods for the calls of a response.

use serde_json::Value;

use super::shown::ShownInPrompt;
use super::{Batches, LazyLoader};
use crate::calls::{Approval, Call, Check, Remember, Verdict};
use crate::error::Result;
use crate::event::Outcome;
use crate::event_queue::EventQueue;
use crate::gate::{Agent, Gate};
use crate::wire::{Dialect, Digest, Reply, ToolCall};

impl LazyLoader {
    /// Takes the provider's whole response to the last request, and returns the batches that answer its calls.
    ///
    /// It notes why the model stopped, the response's id, its usage and the tools that the provider ran itself. An
    /// earlier response to the same request counts as dropped. Passing the same response again runs nothing twice.
    ///
    /// # Errors
    /// If the loader has no dialect, and as for [`Dialect::tool_calls`]. So the assistant's message alone is an error,
    /// since it hides that a call was cut off.
    pub fn receive(&mut self, response: &Value) -> Result<Batches> {
        let dialect = self.require_dialect()?;
        let Self { history, calls, events, .. } = self.edit();
        // A response that is no answer is billed all the same.
        let bill = |events: &mut EventQueue| {
            dialect.usage(response).into_iter().for_each(|usage| events.record_usage(usage))
        };
        let response = dialect.read_response(response).inspect_err(|_| bill(events))?;
        let id = response.id.as_deref().map(Digest::of_text);
        let items = dialect.items(&response.messages);
        let digest = items.iter().map(|item| item.digest).fold(id.unwrap_or_default(), Digest::then);
        let (number, is_new) = calls.receive(digest, id);
        if is_new {
            bill(events);
            history.receive(id.filter(|_| dialect == Dialect::OpenAiResponses), &items);
            calls.with_shared_counts(|calls| calls.ledger.add_provider_calls(&response.provider_calls));
        }
        let (messages, stop) = (Some(response.messages), response.stop);
        Ok(Batches { response: Some(number), messages, stop, ..Batches::new(response.calls) })
    }

    /// Rules on a call, direct or through `call_tool`, and answers searches. It is for a framework that dispatches
    /// calls itself; otherwise use [`receive`](Self::receive), which also runs them in a safe order.
    ///
    /// Checking a call again before the next request gives the same verdict, unless the policy now says otherwise.
    /// Once its outcome is [recorded](Self::record_call) it is refused, until a request with another history is
    /// prepared or a [new response is announced](Self::announce_response). So a host that resumes runs nothing twice.
    pub fn check(&mut self, gate: &Gate, agent: &Agent, call: &ToolCall) -> Verdict {
        match self.rule_on(gate, agent, call) {
            Verdict::Run(cleared) if cleared.is_passed(gate) => {
                // The host need not record an outcome, so the call is held only as the proof of its approval.
                if cleared.reasons().is_empty() {
                    self.calls.unfinished.remove(cleared.0.number);
                }
                Verdict::Pass(call.clone())
            }
            verdict => verdict,
        }
    }

    /// As [`check`](Self::check), but a call of the host's own that is cleared gets `Run`.
    pub(super) fn rule_on(&mut self, gate: &Gate, agent: &Agent, call: &ToolCall) -> Verdict {
        self.with_check(|check| check.check(gate, agent, call))
    }

    /// Notes how a call that ran has ended, which is what preconditions read. A later outcome corrects an earlier one.
    ///
    /// # Errors
    /// If this loader did not let the call through.
    pub fn record_call(&mut self, call: &Call, outcome: Outcome) -> Result<()> {
        let Self { calls, events, .. } = self.edit();
        calls.record(call, outcome, events)
    }

    /// As [`record_call`](Self::record_call), for a call of the current response that got [`Verdict::Pass`].
    /// Only a precondition on `host/NAME` and the audit need it.
    ///
    /// # Errors
    /// If this loader did not let the call through.
    pub fn record_pass(&mut self, call: &ToolCall, outcome: Outcome) -> Result<()> {
        let Self { calls, events, .. } = self.edit();
        calls.record_sent(call, outcome, events)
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

    /// Remembers a person's "always allow" for a call that awaits confirmation, as an [`Approval`] for the rest of
    /// the conversation. Then approve the call as usual, here or in its [`Batches`] or script.
    /// Other waiting calls that the approval covers run when they are checked again.
    ///
    /// # Errors
    /// If the call does not await confirmation, or a named argument is unknown, ambiguous or
    /// [too large](crate::limits::APPROVAL_BYTES). The call then still waits.
    pub fn remember(&mut self, gate: &Gate, call: &Call, remember: &Remember) -> Result<()> {
        self.edit().calls.remember(gate, call, remember)
    }

    /// The approvals that are remembered and have not ended, oldest first.
    pub fn approvals(&self, gate: &Gate) -> Vec<Approval> {
        self.calls.approvals.in_force(gate)
    }

    /// Forgets an approval, so that the calls that it covered ask again. Returns whether it was remembered.
    pub fn revoke(&mut self, approval: &Approval) -> bool {
        self.edit().calls.approvals.revoke(approval)
    }

    fn with_check<T>(&mut self, act: impl FnOnce(&mut Check<'_>) -> T) -> T {
        let Self { options, history, host_tools, prompt, calls, results, events, .. } = self.edit();
        let mut shown = ShownInPrompt { options, host_tools, prompt, is_stored: history.links.is_in_use };
        calls.with_shared_counts(|calls| act(&mut Check { calls, shown: &mut shown, results, events }))
    }
}
