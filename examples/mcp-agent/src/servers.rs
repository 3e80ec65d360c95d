//! The MCP servers, and a gate that follows their tools.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use rmcp::model::{CallToolRequestParams, ContentBlock};
use rmcp::service::{NotificationContext, RunningService};
use rmcp::transport::TokioChildProcess;
use rmcp::{ClientHandler, RoleClient, ServiceExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::time::timeout;
use tool_attention::gate::Policy;
use tool_attention::{Gate, ToolId, ToolRegistry};

use crate::{model, terminal};

/// Generous, since `npx` and `uvx` may first download the server.
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Deserialize)]
pub struct Config {
    #[serde(rename = "mcpServers")]
    servers: BTreeMap<String, Launch>,
}

#[derive(Deserialize)]
struct Launch {
    command: Option<String>,
    args: Option<Vec<String>>,
    env: Option<BTreeMap<String, String>>,
    cwd: Option<PathBuf>,
    disabled: Option<bool>,
}

pub fn parse_config(json: &str) -> serde_json::Result<Config> {
    serde_json::from_str(json)
}

#[derive(Default)]
struct Listener {
    list_changed: AtomicBool,
}

impl ClientHandler for Listener {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.list_changed.store(true, Ordering::Relaxed);
    }
}

struct Server {
    client: RunningService<RoleClient, Listener>,
    tools: Value,
}

impl Server {
    async fn start(launch: Launch) -> Result<Self> {
        let program = launch.command.context("it has no `command`, and only stdio is supported")?;
        let mut command = Command::new(&program);
        command.args(launch.args.unwrap_or_default());
        command.env_remove(model::KEY_VARIABLE).envs(launch.env.unwrap_or_default());
        if let Some(folder) = launch.cwd {
            command.current_dir(folder);
        }
        let process = TokioChildProcess::new(command).with_context(|| format!("cannot run `{program}`"))?;
        let client = timeout(TIMEOUT, Listener::default().serve(process)).await??;
        Ok(Self { client, tools: json!([]) })
    }

    /// Reads every page of the server's tools, and returns `gate` with them.
    async fn list(&mut self, name: &str, gate: &Gate) -> Result<Gate> {
        self.tools = json!(timeout(TIMEOUT, self.client.list_all_tools()).await??);
        Ok(gate.with_registry(gate.registry().with_server(name, &self.tools)?)?)
    }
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
        let enabled = config.servers.into_iter().filter(|(_, launch)| launch.disabled != Some(true));
        let starting: Vec<_> =
            enabled.map(|(name, launch)| (name, tokio::spawn(Server::start(launch)))).collect();
        for (name, task) in starting {
            if let Err(error) = servers.add(&name, task.await?).await {
                terminal::note(format_args!("{name} did not start: {error:#}"));
            }
        }
        let gate = &servers.gate;
        gate.registry().diagnostics().iter().chain(gate.diagnostics()).for_each(terminal::note);
        Ok(servers)
    }

    async fn add(&mut self, name: &str, started: Result<Server>) -> Result<()> {
        let mut server = started?;
        self.gate = server.list(name, &self.gate).await?;
        self.connected.insert(name.to_owned(), server);
        Ok(())
    }

    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    /// Brings the gate up to date with the servers that have died or changed their tools.
    pub async fn refresh(&mut self) -> Result<()> {
        let mut lost = Vec::new();
        for (name, server) in &mut self.connected {
            if server.client.is_transport_closed() {
                lost.push((name.clone(), "it has exited".to_owned()));
            } else if server.client.service().list_changed.swap(false, Ordering::Relaxed) {
                match server.list(name, &self.gate).await {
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

    /// The inner error is the tool's own. After the outer one, the call may or may not have taken effect.
    pub async fn call(&self, tool: &ToolId, arguments: &Value) -> Result<Result<String, String>> {
        let server = self.connected.get(tool.server()).context("the server is not connected")?;
        let request = CallToolRequestParams::new(tool.name().to_owned())
            .with_arguments(arguments.as_object().cloned().unwrap_or_default());
        let result = timeout(TIMEOUT, server.client.call_tool(request))
            .await
            .context("the server did not answer in time, and the call may still take effect")??;
        let text = match result.structured_content {
            Some(value) if result.content.is_empty() => value.to_string(),
            _ => result.content.iter().map(text_of).collect::<Vec<_>>().join("\n"),
        };
        Ok(if result.is_error == Some(true) { Err(text) } else { Ok(text) })
    }

    /// The definitions in the shape of a `tools.json`, with any that the registry set aside.
    pub fn catalogue(&self) -> Value {
        let servers =
            self.connected.iter().map(|(name, server)| json!({"name": name, "tools": server.tools}));
        json!({"servers": servers.collect::<Vec<_>>()})
    }

    pub async fn stop(self) {
        for (name, server) in self.connected {
            if let Err(error) = server.client.cancel().await {
                terminal::note(format_args!("{name} did not stop cleanly: {error}"));
            }
        }
    }
}

fn text_of(block: &ContentBlock) -> String {
    let block = json!(block);
    let text =
        [&block["text"], &block["resource"]["text"], &block["uri"]].into_iter().find_map(Value::as_str);
    text.map_or_else(|| format!("[{} content left out]", block["type"]), str::to_owned)
}
