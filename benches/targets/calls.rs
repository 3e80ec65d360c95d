//! The ledger: checking and recording calls takes time and space in step with their number.

use serde_json::json;
use tool_attention::gate::{Policy, Precondition, Rule};
use tool_attention::{Agent, Gate, LazyLoader, Outcome, ToolCall, ToolRegistry, Verdict};

use crate::LINEAR;
use crate::measure::{Unit, least, row, seconds};

pub fn rows() {
    let tools = json!([{"name": "note"}, {"name": "login"}, {"name": "pay"}]);
    let registry = ToolRegistry::builder().server("s", &tools).unwrap().build().unwrap();
    let policy =
        Policy::new().rule(Rule::new("s/pay").precondition(Precondition::Succeeded("s/login".into())));
    let gate = Gate::builder(registry).policy(policy).build().unwrap();
    let play = |count: usize| {
        let (agent, mut loader) =
            (Agent::new(), LazyLoader::builder(None).run_unloaded(true).build().unwrap());
        let check =
            |number| loader.check(&gate, &agent, &ToolCall::new(format!("c{number}"), "s__note", json!({})));
        for verdict in (0..count).map(check).collect::<Vec<_>>() {
            let Verdict::Run(call) = verdict else { panic!("{verdict:?}") };
            loader.record_call(&call, Outcome::Succeeded).unwrap();
        }
        loader
    };
    let sizes = "20,000 calls in one response against 2,000";
    let times = least(|| seconds(|| play(20_000)), || seconds(|| play(2_000)));
    row(&format!("{sizes}: `check` and `record`"), times, Unit::Seconds, LINEAR);
    let saved = |count| play(count).to_json().len() as f64;
    row(&format!("{sizes}: the saved loader"), (saved(20_000), saved(2_000)), Unit::Bytes, LINEAR);
}
