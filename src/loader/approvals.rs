//! The loader's methods for approvals that are remembered.

use super::LazyLoader;
use crate::calls::{Approval, Call, Remember};
use crate::error::Result;
use crate::gate::{Agent, Gate};
use crate::wire::Reply;

impl LazyLoader {
    /// As [`approve`](Self::approve), and if the call may run, remembers the [`Approval`] for the rest of the
    /// conversation. Other calls that await confirmation and that it covers run when they are checked again.
    ///
    /// # Errors
    /// If the call does not await confirmation, or a named argument is unknown, ambiguous or
    /// [too large](crate::limits::APPROVAL_BYTES). The call then still waits.
    pub fn approve_and_remember(
        &mut self,
        gate: &Gate,
        agent: &Agent,
        call: &Call,
        remember: &Remember,
    ) -> Result<Result<Call, Reply>> {
        let approval = Approval::new(gate, &call.0, remember)?;
        Ok(self.approve(gate, agent, call)?.inspect(|_| self.calls.approvals.add(approval)))
    }

    /// For callers whose approval of `call` follows at their next step.
    pub(crate) fn remember(&mut self, gate: &Gate, call: &Call, remember: &Remember) -> Result<()> {
        Approval::new(gate, &call.0, remember).map(|approval| self.calls.approvals.add(approval))
    }

    /// The approvals that are remembered and have not ended, oldest first.
    pub fn approvals(&self, gate: &Gate) -> Vec<Approval> {
        self.calls.approvals.list.iter().filter(|approval| !approval.has_ended(gate)).cloned().collect()
    }

    /// Forgets an approval, so that the calls that it covered ask again. Returns whether it was remembered.
    pub fn revoke(&mut self, approval: &Approval) -> bool {
        self.calls.approvals.revoke(approval)
    }
}
