//! The host's own refusal of a script's call.

use super::{Script, not_waiting};
use crate::error::Result;
use crate::loader::{Call, LazyLoader};

impl Script {
    /// As [`LazyLoader::withdraw`], for a call that was handed out and has not run. The script gets an exception with `reason`.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`](crate::ErrorKind::NotFound) if `call` is waiting for neither a result nor confirmation.
    pub fn withdraw(&mut self, loader: &mut LazyLoader, call: &Call, rule: &str, reason: &str) -> Result<()> {
        let running = self.running.get(call.id()).filter(|running| running.outcome.is_none());
        let confirming = self.confirming.as_ref().filter(|confirming| confirming.call == *call);
        let number = running.map(|running| running.number).or(confirming.map(|confirming| confirming.number));
        let number = number.ok_or_else(|| not_waiting(call, "a result or confirmation"))?;
        let reply = loader.withdraw(call, rule, reason)?;
        self.running.remove(call.id());
        self.confirming.take_if(|confirming| confirming.number == number);
        self.throw(number, reply.text);
        Ok(())
    }
}
