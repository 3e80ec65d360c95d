//! Answers one prompt with a rig agent whose billing tools are behind the gate.

use std::{env, io};

use anyhow::{Result, bail};
use rig_agent::AgentBuilder;
use rig_agent::agent::HookStack;
use rig_agent::tool::{DynamicTool, server::ToolServer};
use rig_agent_example::GateHook;
use rig_core::providers::openai::OpenAIConfig;
use serde_json::{Value, json};
use tool_attention::gate::{Policy, Risk, Rule, Settings};
use tool_attention::loader::Call;
use tool_attention::{Agent, Gate, LazyLoader, ToolRegistry};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [url, model, prompt] = arguments.as_slice() else {
        bail!("usage: rig-agent-example URL MODEL PROMPT")
    };
    let key = env::var("OPENAI_API_KEY").unwrap_or_default();
    let model = OpenAIConfig::new(key).with_base_url(url).client().chat(model);

    let gated_tools = ToolServer::new()
        .dynamic_tool(billing_tool("list_invoices", "List a customer's invoices.", json!([{"total": 40}]))?)
        .dynamic_tool(billing_tool(
            "refund_customer",
            "Refund a customer's last invoice.",
            json!("Refunded."),
        )?)
        .run();
    let registry =
        ToolRegistry::builder().server("billing", &json!(gated_tools.static_tool_defs()))?.build()?;
    let gate = Gate::builder(registry)
        .policy(Policy::new().rule(Rule::new("billing/refund_*").risk(Risk::Irreversible)))
        // So few tools would otherwise be sent whole.
        .settings(Settings::new().whole_catalogue_budget(0))
        .build()?;

    let agent_tools = ToolServer::new().run();
    let hook = GateHook {
        gate,
        agent: Agent::new(),
        loader: LazyLoader::new(None).into(),
        gated_tools,
        agent_tools: agent_tools.clone(),
        approvals: HookStack::new(),
        confirm,
    };
    let agent = AgentBuilder::new(model).add_hook(hook).tool_server_handle(agent_tools).build();
    println!("{}", agent.prompt(prompt.as_str()).max_turns(20).await?.output());
    Ok(())
}

/// A demonstration tool with a fixed answer.
fn billing_tool(name: &str, description: &str, answer: Value) -> Result<DynamicTool> {
    let schema =
        json!({"type": "object", "properties": {"customer": {"type": "string"}}, "required": ["customer"]});
    Ok(DynamicTool::new(name.try_into()?, description, schema, move |_| {
        Box::pin(std::future::ready(Ok(answer.clone().into())))
    }))
}

fn confirm(call: &Call) -> bool {
    eprint!("Run {} with {}? [y/N] ", call.tool(), call.arguments());
    io::stdin().lines().next().is_some_and(|line| line.is_ok_and(|line| line.trim() == "y"))
}
