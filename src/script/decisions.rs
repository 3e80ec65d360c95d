//! The host's refusals and remembered approvals, for the calls of a script.

use super::{Script, not_waiting};
use crate::error::Result;
use crate::gate::Gate;
use crate::loader::{Call, LazyLoader, Remember};

impl Script {
    /// As [`approve`](Self::approve), and has `loader` remember the approval for the rest of the conversation.
    ///
    /// # Errors
    /// As for [`LazyLoader::approve_and_remember`].
    pub fn approve_and_remember(
        &mut self,
        loader: &mut LazyLoader,
        gate: &Gate,
        call: &Call,
        remember: &Remember,
    ) -> Result<()> {
        if self.confirming.as_ref().is_some_and(|confirming| confirming.call == *call) {
            loader.remember(gate, call, remember)?;
        }
        self.approve(call)
    }

    /// As [`LazyLoader::refuse`], for a call that was handed out and has not run. The script gets an exception with `reason`.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`](crate::ErrorKind::NotFound) if `call` is waiting for neither a result nor confirmation.
    pub fn refuse(&mut self, loader: &mut LazyLoader, call: &Call, rule: &str, reason: &str) -> Result<()> {
        let running = self.running.get(call.id()).filter(|running| running.outcome.is_none());
        let confirming = self.confirming.as_ref().filter(|confirming| confirming.call == *call);
        let number = running.map(|running| running.number).or(confirming.map(|confirming| confirming.number));
        let number = number.ok_or_else(|| not_waiting(call, "a result or confirmation"))?;
        let reply = loader.refuse(call, rule, reason)?;
        self.running.remove(call.id());
        self.confirming.take_if(|confirming| confirming.number == number);
        self.throw(number, reply.text);
        Ok(())
    }
}
