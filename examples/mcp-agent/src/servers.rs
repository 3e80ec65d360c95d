//! The MCP servers, and a gate that follows their tools.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use mcp_servers::config::ToolSwitches;
use mcp_servers::{CallError, Config, Connection, Unattended};
use rmcp::model::{CallToolRequestParams, RequestMetaObject};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tool_attention::gate::Policy;
use tool_attention::{Gate, ToolId, ToolRegistry};

use crate::terminal;

/// Generous, since `npx` and `uvx` may first download the server.
const TIMEOUT: Duration = Duration::from_secs(120);

struct Server {
    connection: Connection,
    switches: ToolSwitches,
    tools: Value,
}

pub struct Servers {
    connected: BTreeMap<String, Server>,
    gate: Gate,
}

impl Servers {
    /// Starts the servers side by side. One that fails is reported and left out.
    pub async fn start(config: Config, policy: Policy) -> Result<Self> {
        let gate = Gate::builder(ToolRegistry::default()).policy(policy).build()?;
        let mut servers = Self { connected: BTreeMap::new(), gate };
        let open = |name: String, server: Result<mcp_servers::Server>| async move {
            let server = server?;
            let (connection, tools) =
                Connection::open(&name, &server, Arc::new(Unattended), TIMEOUT, terminal::note).await?;
            Ok(Server { connection, tools: allowed(&server.switches, tools), switches: server.switches })
        };
        let starting: Vec<_> = config
            .servers
            .into_iter()
            .map(|(name, server)| (name.clone(), tokio::spawn(open(name, server))))
            .collect();
        for (name, task) in starting {
            if let Err(error) = servers.add(&name, task.await?) {
                terminal::note(format_args!("{name} did not start: {error:#}"));
            }
        }
        let gate = &servers.gate;
        gate.registry().diagnostics().iter().chain(gate.diagnostics()).for_each(terminal::note);
        Ok(servers)
    }

    fn add(&mut self, name: &str, server: Result<Server>) -> Result<()> {
        let server = server?;
        self.gate = with_tools(&self.gate, name, &server.tools)?;
        self.connected.insert(name.to_owned(), server);
        Ok(())
    }

    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    /// Brings the gate up to date with the servers that have died or changed their tools.
    pub async fn refresh(&mut self) -> Result<()> {
        let mut lost = Vec::new();
        for (name, Server { connection, switches, .. }) in &self.connected {
            if connection.has_ended() {
                lost.push((name.clone(), "it has exited".to_owned()));
            } else if connection.is_stale() {
                match connection
                    .list_tools(TIMEOUT)
                    .await
                    .and_then(|tools| with_tools(&self.gate, name, &allowed(switches, tools)))
                {
                    Ok(gate) => self.gate = gate,
                    Err(error) => lost.push((name.clone(), format!("{error:#}"))),
                }
            }
        }
        for (name, cause) in lost {
            terminal::note(format_args!("{name} is unavailable: {cause}"));
            self.gate = self.gate.with_registry(self.gate.registry().with_server_unavailable(&name))?;
            self.connected.remove(&name);
        }
        Ok(())
    }

    /// Returns MCP's `CallToolResult`. After an error, the call may or may not have taken effect.
    pub async fn call(&self, tool: &ToolId, arguments: &Value) -> Result<Value> {
        let server = self.connected.get(tool.server()).context("the server is not connected")?;
        let request = CallToolRequestParams::new(tool.name().to_owned())
            .with_arguments(arguments.as_object().cloned().unwrap_or_default());
        match server.connection.call(request, RequestMetaObject::new(), TIMEOUT, &Unattended).await {
            Ok(mut result) => {
                // Servers repeat their structured content as text, and the model needs it only once.
                result.structured_content.take_if(|_| !result.content.is_empty());
                Ok(json!(result))
            }
            Err(CallError::Rejected(error)) => bail!(error),
            Err(CallError::Unauthorized(cause)) => bail!("the server did not run the call: {cause}"),
            Err(CallError::Lost(cause)) => bail!("{cause}, and the call may still have taken effect"),
        }
    }

    /// The definitions as first listed, with any that the registry set aside.
    pub fn catalogue(&self) -> Value {
        mcp_servers::catalogue(self.connected.iter().map(|(name, server)| (name, &server.tools)))
    }

    pub async fn stop(self) {
        let closing =
            self.connected.into_values().map(|server| async move { server.connection.close().await });
        closing.collect::<JoinSet<_>>().join_all().await;
        mcp_servers::oauth::finish_refreshes().await;
    }
}

/// Leaves out the tools that the server's entry switches off.
fn allowed(switches: &ToolSwitches, mut tools: Value) -> Value {
    if let Some(tools) = tools.as_array_mut() {
        tools.retain(|tool| tool["name"].as_str().is_none_or(|name| switches.allows(name)));
    }
    tools
}

fn with_tools(gate: &Gate, server: &str, tools: &Value) -> Result<Gate> {
    Ok(gate.with_registry(gate.registry().with_server(server, tools)?)?)
}
