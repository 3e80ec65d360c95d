//! What a scripted model would read from its prompt.

use serde_json::{Value, json};

use super::LazyLoader;
use crate::gate::{Access, Agent, Gate};
use crate::registry::Tool;
use crate::wire::{Dialect, Purpose, SearchTool};

impl LazyLoader {
    pub(crate) fn replayable_dialect(&self) -> Option<Dialect> {
        self.options.dialect.filter(|_| self.options.can().search_tool != SearchTool::Provider)
    }

    /// Whether the model may call the tool from a signature that it has, and that shows all that `arguments` use.
    pub(crate) fn signature_suffices(
        &self,
        gate: &Gate,
        agent: &Agent,
        tool: &Tool,
        arguments: &Value,
    ) -> bool {
        let access = Access::new(gate, agent, self.calls.ledger.facts());
        access.is_ok_and(|access| self.prompt.relies_on_signature(&access, tool))
            && tool.signature_covers(arguments)
    }

    /// Forgets the replies to this response's calls, and so the definitions that they would have loaded.
    pub(crate) fn withdraw_replies(&mut self) {
        self.prompt.offers.by_call.clear();
    }

    pub(crate) fn search_name(&self) -> String {
        let native = self.prompt.resident().iter().find(|tool| tool.purpose == Purpose::ClientSearch);
        native.map_or(self.options.wording.search_name.as_str(), |tool| &tool.name).to_owned()
    }

    pub(crate) fn call_as_a_model_would(&self, tool: &Tool, arguments: Value) -> (String, Value) {
        let is_declared = self.prompt.is_resident(tool.wire_name());
        if self.options.can().uses_call_tool && !is_declared {
            (
                self.options.wording.call_name.clone(),
                json!({"arguments": arguments, "name": tool.wire_name()}),
            )
        } else {
            (tool.wire_name().to_owned(), arguments)
        }
    }
}
