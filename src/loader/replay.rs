//! What a scripted model would read from its prompt.

use serde_json::{Value, json};

use super::LazyLoader;
use crate::registry::Tool;
use crate::wire::{Dialect, Purpose, SearchTool};

impl LazyLoader {
    pub(crate) fn replayable_dialect(&self) -> Option<Dialect> {
        self.options.dialect.filter(|_| self.options.can().search_tool != SearchTool::Provider)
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
