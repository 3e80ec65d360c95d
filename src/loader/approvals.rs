//! The loader's methods for approvals that are remembered.

use super::LazyLoader;
use crate::calls::{Approval, Call, Remember};
use crate::error::Result;
use crate::gate::Gate;

impl LazyLoader {
    /// Remembers a person's "always allow" for a call that awaits confirmation, as an [`Approval`] for the rest of
    /// the conversation. Then approve the call as usual, here or in its [`Batches`](super::Batches) or script.
    /// Other waiting calls that the approval covers run when they are checked again.
    ///
    /// # Errors
    /// If the call does not await confirmation, or a named argument is unknown, ambiguous or
    /// [too large](crate::limits::APPROVAL_BYTES). The call then still waits.
    pub fn remember(&mut self, gate: &Gate, call: &Call, remember: &Remember) -> Result<()> {
        self.calls.remember(gate, call, remember)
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
