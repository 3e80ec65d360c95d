use std::collections::BTreeMap;

use serde_json::Value;

use crate::json::{self, Fields};
use crate::wire::stream::{Assembly, drop_restated, index};

/// The last event has the whole response, so deltas are only passed on for display.
#[derive(Debug, Default)]
pub(super) struct ResponsesStream {
    /// For servers that leave `output` out of the last event. An item that has begun and is not done is `None`.
    items: BTreeMap<u64, Option<Value>>,
    whole: Option<Value>,
}

impl Assembly for ResponsesStream {
    fn push(&mut self, event: &Value, shown: &mut String) -> Result<(), String> {
        let kind = event.text("type").ok_or("an event has no `type`")?;
        let Some(step) = kind.strip_prefix("response.") else { return Ok(()) };
        if self.whole.is_some() {
            return Err("an event follows the end of the response".into());
        }
        let at = index(event, "output_index");
        match step {
            "output_text.delta" | "refusal.delta" => shown.push_str(event.text("delta").unwrap_or_default()),
            "output_item.added" if event.field("item").is_some() => drop(self.items.entry(at).or_default()),
            "output_item.done" => drop(self.items.insert(at, event.field("item").cloned())),
            "completed" | "incomplete" | "failed" => {
                let whole = event.field("response").filter(|whole| whole.is_object());
                let mut whole = whole.ok_or("the last event has no `response`")?.clone();
                if whole.list("output").is_empty() {
                    if step == "completed" && self.items.values().any(Option::is_none) {
                        return Err("the response completes while an item is unfinished".into());
                    }
                    whole["output"] = std::mem::take(&mut self.items).into_values().flatten().collect();
                }
                if let Some(Value::Array(output)) = whole.get_mut("output") {
                    drop_restated(output, ["/call_id", "/name", "/arguments"]);
                }
                if step != "completed" || whole.field("status").is_none() {
                    json::set(&mut whole, "status", step);
                }
                self.whole = Some(whole);
            }
            _ => {}
        }
        Ok(())
    }

    fn parts(&self) -> usize {
        self.items.len()
    }

    fn finish(self: Box<Self>) -> Option<Value> {
        self.whole
    }
}
