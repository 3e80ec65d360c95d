mod advice;
mod bill;
mod counting;
mod experiments;
mod later_events;
mod lint;
mod reading;
mod rules;
mod usage;

use serde_json::{Value, json};
use tool_attention::ToolRegistry;
use tool_attention::audit::{Audit, Report};
use tool_attention::gate::Policy;

const DAY: u64 = 86_400;
/// A noon, UTC.
const NOW: u64 = 20_000 * DAY + DAY / 2;

fn shop() -> (ToolRegistry, Policy) {
    let tools = ToolRegistry::builder().catalogue_json(include_str!("../../../examples/data/tools.json"));
    let policy = Policy::from_json(include_str!("../../../examples/data/policy.json"));
    (tools.unwrap().build().unwrap(), policy.unwrap())
}

fn call(time: u64, role: &str, tool: &str) -> Value {
    json!({
        "version": 1, "time": time, "role": role, "type": "call", "call_id": "c", "tool": tool,
        "via": "direct", "ruling": "run", "ready": true, "repeats": 0, "repairs": 0,
    })
}

fn report_on(mut audit: Audit, events: &[Value]) -> Report {
    for event in events {
        audit.observe(&serde_json::from_value(event.clone()).unwrap()).unwrap();
    }
    audit.report()
}
