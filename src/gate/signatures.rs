//! Which tools may be called from a signature.

use super::{Access, Risk};
use crate::registry::Tool;

impl Access<'_> {
    /// Whether a model that has seen only the tool's signature may call it. The policy still applies to the call.
    pub fn may_call_from_signature(&self, tool: &Tool) -> bool {
        let may_destroy = match self.gate.risk(tool.id()) {
            Risk::Unknown => tool.sounds_destructive(),
            risk => risk == Risk::Irreversible,
        };
        !may_destroy && !self.is_marked_read_first(tool) && !tool.signature().hides_required
    }

    pub fn is_marked_read_first(&self, tool: &Tool) -> bool {
        self.gate.registry.position(tool.id().as_str()).is_none_or(|at| self.must_be_read_first(at))
    }
}
