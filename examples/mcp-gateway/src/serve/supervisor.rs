//! Keeps one server running.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use mcp_servers::{Connection, Host, Server};
use rmcp::model::{PromptListChangedNotification, ResourceListChangedNotification};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::relay::Relay;
use super::servers::{Link, Servers};
use crate::log;
use crate::offer::Offer;

/// Generous, since `npx` and `uvx` may first download the server.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// A server that has no call to work on, and takes longer to list its tools, is taken to hang.
const LIST_TIMEOUT: Duration = Duration::from_secs(20);
/// Finds a remote server that has gone, and a change of tools that was not announced.
const LIST_INTERVAL: Duration = Duration::from_secs(120);
/// Keeps a server that announces changes without end from taking a whole core.
const LIST_PAUSE: Duration = Duration::from_millis(100);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_AWAITED_BACKOFF: Duration = Duration::from_secs(8);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// After running this long, a server's earlier failures no longer count.
const STABLE_AFTER: Duration = Duration::from_secs(30);

pub struct Supervisor {
    pub name: String,
    pub server: Server,
    pub servers: Servers,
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
        let Self { name, server, servers } = self;
        // What the catalogue holds of this server, with its tools available.
        let mut current =
            Offer::remembered(server).filter(|offer| servers.set_offer(name, server, offer.clone()).is_ok());
        let mut backoff = FIRST_BACKOFF;
        loop {
            let relay = Arc::new(Relay::new(name, servers.client.clone()));
            let mut has_worked = false;
            let error = match Connection::open(name, server, relay.clone(), START_TIMEOUT, log::line).await {
                Ok((connection, tools)) => {
                    let link = Link { connection: latest.insert(Arc::new(connection)).clone(), relay };
                    let opened = Instant::now();
                    let Err(error) = self.follow(&link, tools, &mut current).await;
                    has_worked = current.is_some();
                    if opened.elapsed() >= STABLE_AFTER {
                        backoff = FIRST_BACKOFF;
                    }
                    error
                }
                Err(error) => error,
            };
            log::line(format!("{name} is down: {error:#}. Trying again in {backoff:?}."));
            // Calls wait for a server that will probably be back soon.
            if has_worked && backoff <= LONGEST_AWAITED_BACKOFF {
                servers.set_restarting(name);
            } else {
                servers.set_down(name, format!("{error:#}"));
                current = None;
            }
            if let Some(connection) = latest {
                connection.close().await;
            }
            sleep(backoff).await;
            backoff = LONGEST_BACKOFF.min(2 * backoff);
        }
    }

    /// Keeps the catalogue in step with the server's tools, until the server fails.
    async fn follow(&self, link: &Link, mut tools: Value, current: &mut Option<Offer>) -> Result<Infallible> {
        let Self { name, server, servers } = self;
        let mut is_first = true;
        loop {
            let offer = Offer::of(server, &link.connection, tools.clone());
            if current.take().is_none_or(|current| current != offer) {
                servers.set_offer(name, server, offer.clone())?;
                // The next run starts with what a fresh server offers.
                if is_first {
                    offer.remember(server);
                }
            }
            servers.set_connected(name, link);
            if is_first && offer.capabilities.prompts.is_some() {
                link.relay.hear(PromptListChangedNotification::default().into()).await;
            }
            if is_first && offer.capabilities.resources.is_some() {
                link.relay.hear(ResourceListChangedNotification::default().into()).await;
            }
            (*current, is_first) = (Some(offer), false);
            log::line(format!("{name} is connected, with {} tools", tools.as_array().map_or(0, Vec::len)));
            tools = tokio::select! {
                biased;
                () = link.connection.ended() => bail!("it has exited, or closed the connection"),
                changed = self.changed_tools(&link.connection, &tools) => changed?,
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
            let tools = connection.list_tools(LIST_TIMEOUT.min(self.servers.client.call_timeout)).await?;
            if tools != *known {
                return Ok(tools);
            }
        }
    }
}
