//! Keeps one server running.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use mcp_servers::{Connection, Server};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::log;
use crate::servers::Servers;

/// Generous, since `npx` and `uvx` may first download the server.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// A server that has no call to work on, and takes longer to list its tools, is taken to hang.
const LIST_TIMEOUT: Duration = Duration::from_secs(20);
/// Finds a remote server that has gone, and a change of tools that was not announced.
const LIST_INTERVAL: Duration = Duration::from_secs(120);
/// Keeps a server that announces changes without end from taking a whole core.
const LIST_PAUSE: Duration = Duration::from_millis(100);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// After running this long, a server's earlier failures no longer count.
const STABLE_AFTER: Duration = Duration::from_secs(30);

pub struct Supervisor {
    pub name: String,
    pub server: Server,
    pub servers: Servers,
    pub call_timeout: Duration,
}

impl Supervisor {
    pub async fn run(self, mut stopping: watch::Receiver<bool>) {
        let mut connection = None;
        tokio::select! {
            _ = self.keep_running(&mut connection) => {}
            _ = stopping.wait_for(|stopping| *stopping) => {}
        }
        if let Some(connection) = connection {
            connection.close().await;
        }
    }

    /// Leaves the latest connection in `latest`, for the caller to close.
    async fn keep_running(&self, latest: &mut Option<Arc<Connection>>) -> Infallible {
        let mut backoff = FIRST_BACKOFF;
        loop {
            let error = match Connection::open(&self.name, &self.server, START_TIMEOUT, log::line).await {
                Ok((connection, tools)) => {
                    let opened = Instant::now();
                    let Err(error) = self.follow(latest.insert(Arc::new(connection)), tools).await;
                    if opened.elapsed() >= STABLE_AFTER {
                        backoff = FIRST_BACKOFF;
                    }
                    error
                }
                Err(error) => error,
            };
            log::line(format!("{} is down: {error:#}. Trying again in {backoff:?}.", self.name));
            self.servers.set_down(&self.name, format!("{error:#}"));
            if let Some(connection) = latest {
                connection.close().await;
            }
            sleep(backoff).await;
            backoff = LONGEST_BACKOFF.min(2 * backoff);
        }
    }

    /// Keeps the gate in step with the server's tools, until the server fails.
    async fn follow(&self, connection: &Arc<Connection>, mut tools: Value) -> Result<Infallible> {
        loop {
            self.servers.set_connected(&self.name, connection, &tools)?;
            log::line(format!(
                "{} is connected, with {} tools",
                self.name,
                tools.as_array().map_or(0, Vec::len)
            ));
            tools = tokio::select! {
                biased;
                () = connection.ended() => bail!("it has exited, or closed the connection"),
                changed = self.changed_tools(connection, &tools) => changed?,
            };
        }
    }

    async fn changed_tools(&self, connection: &Connection, known: &Value) -> Result<Value> {
        loop {
            sleep(LIST_PAUSE).await;
            tokio::select! {
                () = connection.became_stale() => {}
                () = sleep(LIST_INTERVAL) => {}
            }
            let tools = connection.list_tools(LIST_TIMEOUT.min(self.call_timeout)).await?;
            if tools != *known {
                return Ok(tools);
            }
        }
    }
}
