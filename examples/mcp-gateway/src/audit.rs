//! `mcp-gateway audit`: the library's audit, with the servers' tools fetched for it.

#[path = "../../audit/command/mod.rs"]
mod command;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clap::Args;
use tool_attention::ToolRegistry;

use crate::catalogue::{PolicyOptions, believing_annotations};
use crate::check;
use crate::inputs::Sources;

const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Args)]
pub struct AuditOptions {
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    arguments: command::Arguments,
}

pub async fn run(AuditOptions { sources, arguments }: AuditOptions) -> Result<ExitCode> {
    let mut registry = ToolRegistry::default();
    if sources.config.is_some() || sources.client.is_some() || arguments.tools.is_empty() {
        let mut catalogue = PolicyOptions::default().empty_catalogue()?;
        // Advice on a part of the tools would drop the others from the smaller policy.
        if let Some((name, error)) = check::fill(&mut catalogue, &sources, PATIENCE).await?.pop_first() {
            bail!("{name} failed: {error:#}");
        }
        registry = catalogue.gate.registry().clone();
    }
    command::run(&arguments, &registry, believing_annotations).map_err(|error| anyhow!("{error}"))?;
    Ok(ExitCode::SUCCESS)
}
