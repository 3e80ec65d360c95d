//! `mcp-gateway check`: what each server offers, and what the gateway saves.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use mcp_servers::{Connection, Server, Unattended};
use serde_json::Value;
use tokio::task::JoinSet;
use tool_attention::{Session, Tool, ToolRegistry};

use crate::catalogue::{Catalogue, PolicyOptions};
use crate::clients::Client;
use crate::inputs::Sources;
use crate::menu::Style;
use crate::offer::Offer;
use crate::{instructions, log, seconds};

const TEXT_BYTES_PER_TOKEN: usize = 4;
const NAME_BYTES_PER_TOKEN: f64 = 3.4;

#[derive(Args)]
pub struct CheckOptions {
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    policy: PolicyOptions,
    /// What to offer the client, in place of what suits it.
    #[arg(long, value_name = "STYLE")]
    tools: Option<Style>,
    /// Also writes the servers' definitions as a tools.json.
    #[arg(long, value_name = "FILE")]
    save_tools: Option<PathBuf>,
    /// Gives up on a server after this long.
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    timeout: Duration,
}

/// Fails if any server does.
pub async fn run(options: CheckOptions) -> Result<ExitCode> {
    let mut catalogue = options
        .policy
        .or_from_entry(options.sources.client.filter(|_| options.sources.config.is_none()))?
        .empty_catalogue()?;
    let failures = fill(&mut catalogue, &options.sources, options.timeout).await?;
    let (registry, mut report) = (catalogue.gate.registry(), String::new());
    for name in catalogue.offers().keys() {
        let own: Vec<_> = registry.tools().iter().filter(|tool| tool.id().server() == name).collect();
        writeln!(report, "{name}: {}", size(own.len(), own.iter().map(|tool| tool.tokens()).sum()))?;
        own.iter().try_for_each(|tool| writeln!(report, "  {}", tool.id().name()))?;
    }
    failures.iter().try_for_each(|(name, error)| writeln!(report, "{name}: FAILED: {error:#}"))?;
    for warning in registry.diagnostics().iter().map(ToString::to_string).chain(catalogue.policy_warnings()) {
        writeln!(report, "warning: {warning}")?;
    }
    crate::print(&(report + &comparison(&catalogue, options.sources.client, options.tools)?))?;

    if let Some(path) = &options.save_tools {
        let json = format!("{:#}\n", definitions(&catalogue));
        fs::write(path, json).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Starts each server once, and adds its offer. Returns the servers that failed.
pub async fn fill(
    catalogue: &mut Catalogue,
    sources: &Sources,
    patience: Duration,
) -> Result<BTreeMap<String, anyhow::Error>> {
    let (entries, rules) = sources.read()?.under(sources.client);
    catalogue.expect(entries.keys());
    let visit = |(name, server): (String, _)| async move {
        let offer = visit(&name, server, patience).await;
        (name, offer)
    };
    let mut failures = BTreeMap::new();
    for (name, visited) in entries.into_iter().map(visit).collect::<JoinSet<_>>().join_all().await {
        if let Err(error) = visited.and_then(|(server, offer)| catalogue.set(&name, &server, &rules, offer)) {
            failures.insert(name, error);
        }
    }
    Ok(failures)
}

pub fn definitions(catalogue: &Catalogue) -> Value {
    mcp_servers::catalogue(catalogue.offers().iter().map(|(name, offer)| (name, &offer.tools)))
}

async fn visit(name: &str, server: Result<Server>, patience: Duration) -> Result<(Server, Offer)> {
    let server = server?;
    let (connection, tools) =
        Connection::open(name, &server, Arc::new(Unattended), patience, log::line).await?;
    let offer = Offer::of(&server, &connection, tools);
    offer.remember(&server);
    connection.close().await;
    Ok((server, offer))
}

/// What the servers add to each request of the client, without the gateway and with it.
fn comparison(catalogue: &Catalogue, client: Option<Client>, style: Option<Style>) -> Result<String> {
    let style = style.unwrap_or_else(|| Style::suiting(client, catalogue));
    let registry = catalogue.gate.registry();
    let direct = |(name, offer): (&String, &Offer)| {
        let tools = registry.tools().iter().filter(|tool| tool.id().server() == name);
        cost(client, name, offer.instructions.as_deref().unwrap_or_default(), tools, Style::Real)
    };
    let before: usize = catalogue.offers().iter().map(direct).sum();
    // The gateway's tools go through a registry too, so that both sides have the same estimate.
    let own = ToolRegistry::default()
        .with_server("gateway", &style.tools(&mut Session::new(), catalogue)?.into())?;
    let after = cost(client, "gateway", &instructions::write(catalogue, style, ""), own.tools(), style);

    let verdict = match client {
        Some(client) if client.has_search() => {
            "This client has a tool search of its own, so the gateway saves next to no tokens. You gain only the policy and the audit.\n"
        }
        _ if 10 * after <= 9 * before => "",
        _ => "The gateway saves no tokens on these servers. You gain only the policy and the audit.\n",
    };
    let subject = match client {
        Some(client) => format!("In each request of {client}:"),
        None => {
            "In each request of a client without a tool search of its own (name yours with --client):".into()
        }
    };
    let (before, after) = (size(registry.tools().len(), before), size(own.tools().len(), after));
    Ok(format!("\n{verdict}{subject}\nBefore: {before}\nAfter:  {after}\n"))
}

/// The tokens that one server adds to a request, before the model has searched.
fn cost<'a>(
    client: Option<Client>,
    server: &str,
    instructions: &str,
    tools: impl IntoIterator<Item = &'a Tool>,
    style: Style,
) -> usize {
    let text = |text: &str| text.len().div_ceil(TEXT_BYTES_PER_TOKEN);
    let name = |name: String| name.len() as f64 / NAME_BYTES_PER_TOKEN;
    let tools = tools.into_iter();
    match client.filter(|client| client.has_search()) {
        // It shows one line for each server. The others show each tool's name.
        Some(Client::Codex) => {
            text(&format!("- mcp__{server}: {}\n", instructions.lines().next().unwrap_or_default()))
        }
        Some(_) if style == Style::Real => {
            let names = tools.map(|tool| name(format!("mcp__{server}__{}\n", tool.id().name())));
            text(instructions) + names.sum::<f64>() as usize
        }
        _ => text(instructions) + tools.map(Tool::tokens).sum::<usize>(),
    }
}

fn size(tools: usize, tokens: usize) -> String {
    format!("{tools} {}, about {tokens} tokens", if tools == 1 { "tool" } else { "tools" })
}
