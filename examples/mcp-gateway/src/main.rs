//! One MCP server in front of many, with an index of signatures, a policy and an audit.

mod audit;
mod catalogue;
mod check;
mod clients;
mod inputs;
mod instructions;
mod log;
mod login;
mod menu;
mod offer;
mod serve;
mod setup;

use std::io::{ErrorKind, Write, stdout};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(about, version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: serve::ServeOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Puts the gateway in the place of a client's servers, or undoes that.
    Setup(setup::SetupOptions),
    /// Connects to the servers, and prints their tools and the tokens before and after.
    Check(check::CheckOptions),
    /// Signs in to remote servers, in the browser.
    Login(login::LoginOptions),
    /// Says which tools to remove and which to merge, from the gateway's events.
    Audit(audit::AuditOptions),
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::from_secs(text.parse::<u32>()?.into()))
}

/// Prints a command's report, which may hold others' text.
fn print(report: &str) -> Result<()> {
    log::flush();
    match stdout().write_all(mcp_servers::printable(report).as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    // One thread keeps a call's progress in order, and spares each call a hand-over between threads.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime starts");
    let result = runtime.block_on(async {
        match cli.command {
            Some(Command::Setup(options)) => setup::run(&options),
            Some(Command::Check(options)) => check::run(options).await,
            Some(Command::Login(options)) => login::run(options).await,
            Some(Command::Audit(options)) => audit::run(options).await,
            None => serve::run(cli.serve).await,
        }
    });
    runtime.block_on(mcp_servers::oauth::finish_refreshes());
    // A read of standard input cannot be interrupted, so it is not waited for.
    runtime.shutdown_background();
    let code = result.unwrap_or_else(|error| {
        log::line(format!("error: {error:#}"));
        ExitCode::FAILURE
    });
    log::flush();
    code
}
