//! What a scripted model would read from its prompt.

use serde_json::{Value, json};

use super::LazyLoader;
use crate::registry::Tool;
use crate::wire::{Delivery, Dialect, Purpose};

impl LazyLoader {
    pub(crate) fn replayable_dialect(&self) -> Option<Dialect> {
        self.0.options.dialect.filter(|_| self.0.options.delivery != Delivery::ProviderSearch)
    }

    pub(crate) fn search_name(&self) -> String {
        let native = self.0.resident().iter().find(|tool| tool.purpose == Purpose::ClientSearch);
        native.map_or(self.0.options.wording.search_name.as_str(), |tool| &tool.name).to_owned()
    }

    pub(crate) fn call_as_a_model_would(&self, tool: &Tool, arguments: Value) -> (String, Value) {
        let is_declared = self.0.resident().iter().any(|declared| *declared.name == *tool.wire_name());
        if self.0.options.delivery == Delivery::Proxy && !is_declared {
            (
                self.0.options.wording.call_name.clone(),
                json!({"arguments": arguments, "name": tool.wire_name()}),
            )
        } else {
            (tool.wire_name().to_owned(), arguments)
        }
    }
}
