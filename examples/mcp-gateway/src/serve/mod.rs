//! Serving one client over standard input and output.

mod addresses;
mod confirm;
mod events;
mod exchange;
mod handler;
mod prompts;
mod relay;
mod resources;
mod roots;
mod servers;
mod supervisor;
mod tools;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::transport::io::stdio_pipes;
use rmcp::{ErrorData, RoleServer, ServiceExt};

use self::handler::Handler;
use crate::catalogue::PolicyOptions;
use crate::inputs::Sources;
use crate::menu::Style;
use crate::seconds;

type Context = RequestContext<RoleServer>;

#[derive(Args)]
pub struct ServeOptions {
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    policy: PolicyOptions,
    /// What to offer the client, in place of what suits it.
    #[arg(long, value_name = "STYLE")]
    tools: Option<Style>,
    /// Appends an event for each search, call and outcome, for the audit. Events hold no arguments or results.
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    /// Gives up on a call after this long without a result or progress. By default only the client does.
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    call_timeout: Option<Duration>,
    /// How long the first requests wait for servers that are still starting. By default, as suits the client.
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    startup_wait: Option<Duration>,
}

pub async fn run(options: ServeOptions) -> Result<ExitCode> {
    let handler = Arc::new(Handler::new(options)?);
    let interrupted = interrupted();
    let serving = async {
        match handler.clone().serve(stdio_pipes()).await {
            Err(ServerInitializeError::ConnectionClosed(_)) => {}
            service => drop(service?.waiting().await?),
        }
        Ok(ExitCode::SUCCESS)
    };
    let result = tokio::select! {
        result = serving => result,
        () = interrupted => Ok(ExitCode::SUCCESS),
    };
    handler.stop().await;
    result
}

fn internal(error: impl ToString) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under the gateway's locks")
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
