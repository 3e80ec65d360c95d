//! Calling tools from their signatures.

mod calls;
mod hints;
mod loading;
mod lossless;
mod notation;
mod parse;
mod prompt;
mod quiet;

use serde_json::{Value, json};
use tool_attention::gate::{Policy, Risk, Rule, Settings};
use tool_attention::loader::{LoaderBuilder, Prepared};
use tool_attention::{Dialect, Gate, ToolRegistry};

use crate::host::{Host, lazy_gate, registry, reply, tool, tool_with};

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
    let mut host = Host::with(gate, Dialect::Anthropic, configure);
    host.say("Hello");
    host
}

/// A host that loads ahead.
fn predicting(registry: ToolRegistry, policy: Policy, settings: Settings, dialect: Dialect) -> Host {
    let gate = Gate::builder(registry).policy(policy).settings(settings.whole_catalogue_budget(0));
    Host::with(gate.build().unwrap(), dialect, |loader| loader)
}

/// A conversation that has begun, with `tools` on the server `s` and nothing loaded ahead.
fn serving(tools: Vec<Value>) -> Host {
    let mut host = Host::new(lazy_gate(registry(&[("s", tools)]), Policy::new()));
    host.say("Hello");
    host
}

/// The description of the search tool, from the index's heading on.
fn index(host: &mut Host) -> String {
    host.prepare().body()["tools"][0]["description"].as_str().unwrap().split_once('\n').unwrap().1.to_owned()
}

/// The line that a tool has in an index of its own, if it may be called from its signature.
fn signature(name: &str, description: &str, schema: Value) -> Option<String> {
    let index =
        index(&mut serving(vec![json!({"name": name, "description": description, "inputSchema": schema})]));
    index.lines().find(|line| line.starts_with(&format!("s__{name}("))).map(str::to_owned)
}

/// The line that defines a tool in the reply to a search for it.
fn definition(host: &Host, wire_name: &str) -> String {
    let reply = reply(host.clone().check("find_tools", json!({"query": format!("select:{wire_name}")})));
    let lines: Vec<_> = reply.text().split('\n').collect();
    let [.., heading, definition, "</tool-update>"] = lines[..] else { panic!("{lines:?}") };
    assert!(heading.starts_with("Definitions"), "{lines:?}");
    definition.to_owned()
}

fn loaded(prepared: &Prepared) -> Vec<&str> {
    prepared.report().loaded().iter().map(|decision| decision.tool.as_str()).collect()
}

fn signatures(prepared: &Prepared) -> Vec<&str> {
    prepared.report().signatures().iter().map(|decision| decision.tool.as_str()).collect()
}
