//! A terminal agent for MCP servers and any OpenAI-compatible endpoint.

mod chat;
mod model;
mod servers;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use mcp_servers::{Config, read_file};
use tool_attention::Agent;
use tool_attention::gate::Policy;

use chat::Chat;
use model::Model;
use servers::Servers;

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Talks to the model, one line of input a turn. The key, if any, is read from OPENAI_API_KEY.
    Chat {
        /// A JSON file with `mcpServers`.
        config: PathBuf,
        /// The base URL, to which `/chat/completions` is added.
        #[arg(long)]
        endpoint: String,
        /// The model's name at that endpoint.
        #[arg(long)]
        model: String,
        /// A policy file. Without one, every tool is permitted and every call needs confirmation.
        #[arg(long)]
        policy: Option<PathBuf>,
        /// One of the policy's roles.
        #[arg(long, requires = "policy")]
        role: Option<String>,
    },
    /// Prints the servers' tools as a tools.json.
    Tools {
        /// A JSON file with `mcpServers`.
        config: PathBuf,
    },
}

// `main` has a thread to itself, so waiting for the terminal or the model does not stall the servers' connections.
#[tokio::main]
async fn main() -> Result<ExitCode> {
    let mut succeeded = true;
    match Command::parse() {
        Command::Tools { config } => {
            let servers = Servers::start(Config::read(&config)?, Policy::new()).await?;
            println!("{:#}", servers.catalogue());
            servers.stop().await;
        }
        Command::Chat { config, endpoint, model, policy, role } => {
            let policy =
                policy.map(|path| read_file(&path, Policy::from_json)).transpose()?.unwrap_or_default();
            // A tool's risk is unknown unless the policy states it or trusts the server's annotations.
            let policy = policy.confirm_unknown_risk(true);
            let mut servers = Servers::start(Config::read(&config)?, policy).await?;
            let agent = role.map_or_else(Agent::new, |role| Agent::new().role(role));
            let mut chat = Chat::new(Model::new(&endpoint, model), agent);
            while let Some(line) = terminal::ask("> ") {
                if !line.is_empty()
                    && let Err(error) = chat.turn(&mut servers, &line).await
                {
                    terminal::note(format_args!("error: {error:#}"));
                    succeeded = false;
                }
            }
            servers.stop().await;
        }
    }
    Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
