//! A check of your own on each call: a customer may cancel only their own orders, and a second one asks first.

use serde_json::json;
use tool_attention::gate::{Judgement, ProposedCall};
use tool_attention::{Agent, Error, Gate, LazyLoader, ToolCall, ToolRegistry, Verdict};

fn own_orders(call: &ProposedCall<'_>) -> Result<Judgement, Box<dyn std::error::Error>> {
    let own = call.agent().get("orders").and_then(|orders| orders.as_array()).ok_or("no list of orders")?;
    Ok(if !own.contains(&call.arguments()["order"]) {
        Judgement::Refuse("That order is another customer's.".into())
    } else if call.earlier_calls().any(|(tool, _)| tool == call.tool()) {
        Judgement::Confirm("This customer has already cancelled an order.".into())
    } else {
        Judgement::NoObjection
    })
}

fn main() -> Result<(), Error> {
    let registry = ToolRegistry::builder().server("shop", &json!([{"name": "cancel"}]))?.build()?;
    let gate = Gate::builder(registry).call_check("own-orders", own_orders).build()?;
    let agent = Agent::new().attribute("orders", json!(["A1", "A2"]));
    let mut loader = LazyLoader::builder(None).run_unloaded(true).build()?;

    for order in ["A1", "B7", "A2"] {
        match loader.check(&gate, &agent, &ToolCall::new(order, "shop__cancel", json!({"order": order}))) {
            Verdict::Run(_) | Verdict::Pass(_) => println!("{order} runs."),
            Verdict::Confirm(call) => println!("{order} asks: {}", call.reasons()[0]),
            Verdict::Reply(reply) => println!("{order}: {}", reply.text()),
        }
    }
    Ok(())
}
