//! The sample catalogue, with made-up results in place of real servers.

use std::time::Duration;

use serde_json::{Value, json};
use tool_attention::gate::Policy;
use tool_attention::loader::Call;
use tool_attention::{Error, Gate, ToolRegistry};

pub fn gate() -> Result<Gate, Error> {
    let registry = ToolRegistry::builder().catalogue_json(include_str!("../data/tools.json"))?.build()?;
    // Only a trusted server's word that a tool is read-only lets its calls run together.
    Gate::builder(registry).policy(Policy::new().trust_server("*")).build()
}

/// Orders come in runs of `RUN`, in which each replaces the one before it.
const RUN: u64 = 100;

/// The id of an order that takes `steps` look-ups to follow back to the first of its run.
pub fn order_with_history(steps: u64) -> u64 {
    40 * RUN + steps - 1
}

/// Ids that are not consecutive, so that a script has to write each of them out, as direct calls do.
pub fn order_ids(count: u64) -> Vec<u64> {
    (0..count).map(|index| 10_000 + index * 7_919 % 89_989).collect()
}

pub fn order(id: u64) -> Value {
    json!({
        "order_id": id,
        "total": id % 97 + 5,
        "status": if id.is_multiple_of(3) { "shipped" } else { "paid" },
        "replaces": (!id.is_multiple_of(RUN)).then(|| id - 1),
        "items": [{"sku": format!("SKU-{}", id % 613), "quantity": id % 3 + 1}],
        "parcel_number": format!("PN{:08}", id % 99_999_989),
    })
}

pub async fn run(call: &Call) -> Result<Value, String> {
    tokio::time::sleep(Duration::from_millis(1)).await;
    let arguments = call.arguments();
    match call.tool().as_str() {
        "orders/get_order" => {
            arguments["order_id"].as_u64().map(order).ok_or("There is no such order.".into())
        }
        "orders/list_orders" => {
            Ok(json!({"order_ids": order_ids(arguments["limit"].as_u64().unwrap_or(20).min(100))}))
        }
        tool => Ok(json!({"tool": tool, "arguments": arguments})),
    }
}
