//! Reading the config and the policy.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use mcp_servers::{Config, Server, read_file};
use tool_attention::gate::Policy;
use tool_attention::{Agent, Gate, Session, ToolRegistry};

use crate::log;

/// Passed down to servers. It lists the configs of the gateways above them, one a line.
const ANCESTORS_VARIABLE: &str = "MCP_GATEWAY_CONFIGS";
/// The role that the audit proposes for events that had none.
const DEFAULT_ROLE: &str = "default";

#[derive(Args)]
pub struct SetupOptions {
    /// A JSON file with `mcpServers`.
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Which tools may be used, with which arguments, and which need confirmation.
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// One of the policy's roles, if it has any. Without this option, the role is `default`.
    #[arg(long, value_name = "NAME", requires = "policy")]
    role: Option<String>,
}

pub struct Setup {
    pub entries: BTreeMap<String, Result<Server>>,
    /// It has the policy, and no tools yet.
    pub gate: Gate,
    pub agent: Agent,
}

impl SetupOptions {
    pub fn load(&self) -> Result<Setup> {
        let entries = self.entries()?;
        let policy = self.policy.as_ref().map(|path| read_file(path, Policy::from_json)).transpose()?;
        let gate = Gate::builder(ToolRegistry::default()).policy(policy.unwrap_or_default()).build()?;
        let fits = |agent: Agent| Session::new().tools(&gate, &agent).map(|_| agent);
        let agent = match &self.role {
            Some(role) => fits(Agent::new().role(role)),
            None => {
                fits(Agent::new()).or_else(|error| fits(Agent::new().role(DEFAULT_ROLE)).map_err(|_| error))
            }
        };
        let agent = agent.context("--role must name one of the policy's roles")?;
        Ok(Setup { entries, gate, agent })
    }

    fn entries(&self) -> Result<BTreeMap<String, Result<Server>>> {
        let Config { servers, warnings } = read_file(&self.config, Config::parse)?;
        let path = self.config.canonicalize().unwrap_or(self.config.clone()).display().to_string();
        let ancestors = env::var(ANCESTORS_VARIABLE).unwrap_or_default();
        ensure!(
            ancestors.lines().all(|ancestor| ancestor != path),
            "{path} lists the gateway as one of its own servers; give the gateway a file of its own"
        );
        warnings.into_iter().for_each(log::line);

        let mut entries = BTreeMap::new();
        for (name, server) in servers {
            // A slash would end the server's name in a tool's id.
            let name = name.replace('/', "_");
            let server = match name.trim() {
                "" => Err(anyhow!("its name is empty")),
                _ => server.map(|server| {
                    server.default_env(ANCESTORS_VARIABLE, Some(&format!("{ancestors}\n{path}")))
                }),
            };
            ensure!(!entries.contains_key(&name), "two servers are named {name}, since `/` is read as `_`");
            entries.insert(name, server);
        }
        ensure!(!entries.is_empty(), "{path} lists no enabled server");
        if entries.values().all(Result::is_err) {
            let mistakes = entries
                .iter()
                .filter_map(|(name, server)| Some(format!("\n{name}: {:#}", server.as_ref().err()?)));
            return Err(anyhow!("no server in {path} can be used:{}", mistakes.collect::<String>()));
        }
        Ok(entries)
    }
}
