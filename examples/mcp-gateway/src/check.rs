//! `mcp-gateway check`: what each server offers, and what the gateway saves.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs;
use std::io::{Write as _, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use mcp_servers::{Connection, Server, printable};
use serde_json::Value;
use tokio::task::JoinSet;
use tool_attention::{Session, Tool, ToolRegistry};

use crate::setup::{Setup, SetupOptions};
use crate::{log, seconds};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    setup: SetupOptions,
    /// Also writes the servers' definitions as a tools.json, which the audit needs beside the events.
    #[arg(long, value_name = "FILE")]
    save_tools: Option<PathBuf>,
    /// Gives up on a server after this long.
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    timeout: Duration,
}

/// Fails if any server does.
pub async fn run(options: Options) -> Result<ExitCode> {
    let Setup { entries, gate, agent } = options.setup.load()?;
    let listing = |(name, server): (String, _)| async move {
        let tools = list_once(&name, server, options.timeout).await;
        (name, tools)
    };
    let listed: BTreeMap<String, _> =
        entries.into_iter().map(listing).collect::<JoinSet<_>>().join_all().await.into_iter().collect();

    let (mut registry, mut listings, mut report) = (ToolRegistry::default(), BTreeMap::new(), String::new());
    let servers = listed.len();
    for (name, tools) in listed {
        match tools.and_then(|tools| Ok((registry.with_server(&name, &tools)?, tools))) {
            Ok((larger, tools)) => {
                registry = larger;
                let own: Vec<_> = registry.tools().iter().filter(|tool| tool.id().server() == name).collect();
                writeln!(report, "{name}: {}", size(own.iter().copied()))?;
                own.iter().try_for_each(|tool| writeln!(report, "  {}", tool.id().name()))?;
                listings.insert(name, tools);
            }
            Err(error) => writeln!(report, "{name}: FAILED: {error:#}")?,
        }
    }
    let gate = gate.with_registry(registry)?;
    for diagnostic in gate.registry().diagnostics().iter().chain(gate.diagnostics()) {
        writeln!(report, "warning: {diagnostic}")?;
    }
    // The gateway's own tools go through a registry too, so that both sides have the same estimate.
    let own = ToolRegistry::default().with_server("gateway", &Session::new().tools(&gate, &agent)?.into())?;
    writeln!(report, "\nBefore: {}\nAfter:  {}", size(gate.registry().tools()), size(own.tools()))?;
    log::flush();
    stdout().write_all(printable(report).as_bytes())?;

    if let Some(path) = &options.save_tools {
        let json = format!("{:#}\n", mcp_servers::catalogue(&listings));
        fs::write(path, json).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(if listings.len() == servers { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn list_once(name: &str, server: Result<Server>, patience: Duration) -> Result<Value> {
    let (connection, tools) = Connection::open(name, &server?, patience, log::line).await?;
    connection.close().await;
    Ok(tools)
}

fn size<'a>(tools: impl IntoIterator<Item = &'a Tool>) -> String {
    let (count, tokens) =
        tools.into_iter().fold((0, 0), |(count, tokens), tool| (count + 1, tokens + tool.tokens()));
    format!("{count} {}, about {tokens} tokens", if count == 1 { "tool" } else { "tools" })
}
