//! Calling tools from their signatures.

mod calls;
mod loading;
mod prompt;

use serde_json::{Value, json};
use tool_attention::gate::{Policy, Risk, Rule, Settings};
use tool_attention::loader::{LoaderBuilder, Prepared};
use tool_attention::{Dialect, Gate, ToolRegistry};

use crate::host::{Host, lazy_gate, registry, tool, tool_with};

fn shop_tools() -> Vec<Value> {
    let (text, whole) = (json!({"type": "string"}), json!({"type": "integer"}));
    vec![
        tool_with("get_order", "Get one order. Archived ones take a minute.", json!({"id": whole})),
        tool_with("track_parcel", "Find where a parcel is.", json!({"number": text})),
        tool_with("refund_order", "Refund an order for good.", json!({"id": whole})),
        tool_with("post_notice", "Post a notice that all customers see.", json!({"text": text})),
        json!({"name": "attach_file", "description": "Attach a file.", "inputSchema": {
            "type": "object", "properties": {"url": text, "text": text}, "anyOf": [{"required": ["url"]}, {"required": ["text"]}],
        }}),
        tool("run_payroll", "Pay the staff."),
    ]
}

fn shop_policy() -> Policy {
    Policy::new()
        .rule(Rule::new("shop/refund_order").risk(Risk::Irreversible))
        .rule(Rule::new("shop/post_notice").read_first())
        .rule(Rule::new("shop/run_payroll").scope("admin"))
}

/// A conversation that has begun, with every signature in the index and nothing loaded ahead.
fn shop(configure: impl FnOnce(LoaderBuilder) -> LoaderBuilder) -> Host {
    let gate = lazy_gate(registry(&[("shop", shop_tools())]), shop_policy());
    let mut host = Host::with(gate, Dialect::Anthropic, |loader| configure(loader.signatures(true)));
    host.say("Hello");
    host
}

/// A host that loads ahead.
fn predicting(registry: ToolRegistry, policy: Policy, settings: Settings, dialect: Dialect) -> Host {
    let gate = Gate::builder(registry).policy(policy).settings(settings.whole_catalogue_budget(0));
    Host::with(gate.build().unwrap(), dialect, |loader| loader.signatures(true))
}

fn loaded(prepared: &Prepared) -> Vec<&str> {
    prepared.report().loaded().iter().map(|decision| decision.tool.as_str()).collect()
}

fn signatures(prepared: &Prepared) -> Vec<&str> {
    prepared.report().signatures().iter().map(|decision| decision.tool.as_str()).collect()
}
