//! One MCP server in front of many, with an index of signatures, a policy and an audit.

mod check;
mod confirm;
mod events;
mod gateway;
mod log;
mod servers;
mod setup;
mod supervisor;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rmcp::transport::io::stdio_pipes;

use events::EventLog;
use gateway::Gateway;
use servers::Servers;
use setup::{Setup, SetupOptions};

#[derive(Parser)]
#[command(about, version, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    setup: Option<SetupOptions>,
    #[command(flatten)]
    serve: ServeOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Connects to the servers, and prints their tools and the tokens before and after.
    Check(check::Options),
}

#[derive(Args)]
struct ServeOptions {
    /// Appends an event for each search, call and outcome, for the audit. Events hold no arguments or results.
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    /// Gives up on a call after this long without a result or progress.
    #[arg(long, value_name = "SECONDS", default_value = "300", value_parser = seconds)]
    call_timeout: Duration,
    /// How long the first requests wait for servers that are still starting.
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = seconds)]
    startup_wait: Duration,
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::from_secs(text.parse::<u32>()?.into()))
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    // One thread keeps a call's progress in order, and spares each call a hand-over between threads.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime starts");
    let result = runtime.block_on(async {
        match cli.command {
            Some(Command::Check(options)) => check::run(options).await,
            None => serve(cli.setup.expect("clap requires --config"), cli.serve).await,
        }
    });
    // A read of standard input cannot be interrupted, so it is not waited for.
    runtime.shutdown_background();
    let code = result.unwrap_or_else(|error| {
        log::line(format!("error: {error:#}"));
        ExitCode::FAILURE
    });
    log::flush();
    code
}

async fn serve(setup: SetupOptions, options: ServeOptions) -> Result<ExitCode> {
    let Setup { entries, gate, agent } = setup.load()?;
    let events = options.events.as_deref().map(EventLog::open).transpose()?;
    let interrupted = interrupted();
    let (servers, supervisors) = Servers::start(entries, gate, &options);
    let gateway = Arc::new(Gateway::new(servers, agent, events, options.call_timeout));
    let serving = async {
        match gateway.serve(stdio_pipes()).await {
            Err(ServerInitializeError::ConnectionClosed(_)) => {}
            service => drop(service?.waiting().await?),
        }
        Ok(ExitCode::SUCCESS)
    };
    let result = tokio::select! {
        result = serving => result,
        () = interrupted => Ok(ExitCode::SUCCESS),
    };
    supervisors.stop().await;
    result
}

/// Listens at once for the signals that ask a program to end, so that the servers can be stopped in good order.
fn interrupted() -> impl Future<Output = ()> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let [mut terminate, mut interrupt] = [SignalKind::terminate(), SignalKind::interrupt()]
            .map(|kind| signal(kind).expect("these signals can be caught"));
        async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        }
    }
    #[cfg(not(unix))]
    async {
        let _ = tokio::signal::ctrl_c().await;
    }
}
