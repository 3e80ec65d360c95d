//! The present state of all servers, and a catalogue that follows their tools.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use mcp_servers::{CallError, Connection, List, Server};
use rmcp::ErrorData;
use rmcp::model::{ClientRequest, ServerCapabilities, ServerResult};
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use super::exchange::Exchange;
use super::internal;
use super::relay::{ClientLink, Relay};
use super::supervisor::Supervisor;
use crate::catalogue::Catalogue;
use crate::clients::Rules;
use crate::inputs::Entries;
use crate::log;
use crate::offer::Offer;

const LIST_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Servers {
    state: watch::Sender<State>,
    rules: Arc<Rules>,
    pub client: Arc<ClientLink>,
    stopping: watch::Sender<bool>,
}

pub struct State {
    pub catalogue: Catalogue,
    statuses: BTreeMap<String, Status>,
    /// The servers that have been connected in this run.
    seen: BTreeSet<String>,
}

enum Status {
    Starting,
    Connected(Link),
    Down { cause: String },
}

#[derive(Clone)]
pub struct Link {
    pub connection: Arc<Connection>,
    pub relay: Arc<Relay>,
}

impl Link {
    /// Passes on a request other than a call.
    pub async fn forward(
        &self,
        request: ClientRequest,
        exchange: &Exchange,
    ) -> Result<ServerResult, ErrorData> {
        let forwarding = self.relay.on_behalf_of(exchange);
        forwarding.settle_roots(&self.connection).await?;
        let request = self.connection.request(request, exchange.meta(), forwarding.patience(), &forwarding);
        forwarding.carry(request).await.map_err(|error| match error {
            CallError::Rejected(error) => error,
            CallError::Unauthorized(cause) | CallError::Lost(cause) => internal(cause),
        })
    }
}

impl Servers {
    /// Starts the servers side by side, and returns at once.
    pub fn start(entries: Entries, mut catalogue: Catalogue, rules: Rules, client: ClientLink) -> Self {
        catalogue.expect(entries.keys());
        let statuses = entries.keys().map(|name| (name.clone(), Status::Starting)).collect();
        let state = watch::Sender::new(State { catalogue, statuses, seen: BTreeSet::new() });
        let servers =
            Self { state, rules: rules.into(), client: client.into(), stopping: watch::Sender::default() };
        for (name, server) in entries {
            match server {
                Ok(server) => {
                    let supervisor = Supervisor { name, server, servers: servers.clone() };
                    tokio::spawn(supervisor.run(servers.stopping.subscribe()));
                }
                Err(mistake) => {
                    log::line(format!("{name} cannot start: {mistake:#}"));
                    servers.set_down(&name, format!("{mistake:#}"));
                }
            }
        }
        tokio::spawn(servers.clone().report_policy());
        servers
    }

    pub async fn stop(&self) {
        self.stopping.send_replace(true);
        self.stopping.closed().await;
    }

    pub fn state(&self) -> watch::Ref<'_, State> {
        self.state.borrow()
    }

    pub fn changes(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    /// Waits until `is_enough` holds, no server is starting, or the time is up.
    pub async fn wait_until(&self, deadline: Instant, is_enough: impl Fn(&State) -> bool) {
        let mut changes = self.changes();
        let _ = timeout_at(deadline, changes.wait_for(|state| state.has_started() || is_enough(state))).await;
    }

    /// The way to a server, once it has started or restarted. `None` if it is down.
    pub async fn link(&self, server: &str) -> Option<Link> {
        let is_decided = |state: &State| match state.statuses.get(server) {
            Some(Status::Starting) => false,
            Some(Status::Connected(link)) => !link.connection.has_ended(),
            Some(Status::Down { .. }) | None => true,
        };
        self.changes().wait_for(is_decided).await.expect("the sender is ours").link(server)
    }

    /// Each open server's prompts, resources or templates. A server that fails costs only its own.
    pub async fn list(&self, list: List) -> BTreeMap<String, Vec<Value>> {
        let has_list = |offered: &ServerCapabilities| match list {
            List::Prompts => offered.prompts.is_some(),
            _ => offered.resources.is_some(),
        };
        let listing = |(name, link): (String, Link)| async move {
            let listed = timeout(LIST_TIMEOUT, link.connection.list(list)).await;
            Some((name, listed.ok()?.ok()?))
        };
        let links = self.state().open_links(has_list);
        links
            .into_iter()
            .map(listing)
            .collect::<JoinSet<_>>()
            .join_all()
            .await
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn set_offer(&self, name: &str, server: &Server, offer: Offer) -> Result<()> {
        let mut result = Ok(());
        self.state.send_modify(|state| {
            result = state.catalogue.set(name, server, &self.rules, offer);
        });
        result
    }

    pub fn set_connected(&self, name: &str, link: &Link) {
        self.state.send_modify(|state| {
            let diagnostics = state.catalogue.gate.registry().diagnostics().iter();
            let own = diagnostics.filter(|diagnostic| diagnostic.subject().split('/').next() == Some(name));
            own.for_each(|diagnostic| log::line(diagnostic.to_string()));
            state.statuses.insert(name.to_owned(), Status::Connected(link.clone()));
            state.seen.insert(name.to_owned());
        });
    }

    pub fn set_restarting(&self, name: &str) {
        self.state.send_modify(|state| drop(state.statuses.insert(name.to_owned(), Status::Starting)));
    }

    pub fn set_down(&self, name: &str, cause: String) {
        self.state.send_modify(|state| {
            if let Some(Status::Starting | Status::Connected(_)) =
                state.statuses.insert(name.to_owned(), Status::Down { cause })
                && let Err(error) = state.catalogue.set_unavailable(name)
            {
                log::line(format!("{name}: {error:#}"));
            }
        });
    }

    /// Until all servers have started, most of the policy's patterns match no tool.
    async fn report_policy(self) {
        if let Ok(state) = self.changes().wait_for(State::has_started).await {
            state
                .catalogue
                .policy_warnings()
                .iter()
                .for_each(|warning| log::line(format!("policy: {warning}")));
        }
    }
}

impl State {
    fn link(&self, server: &str) -> Option<Link> {
        match self.statuses.get(server)? {
            Status::Connected(link) => Some(link.clone()),
            Status::Starting | Status::Down { .. } => None,
        }
    }

    pub fn links(&self) -> Vec<Link> {
        self.statuses.keys().filter_map(|name| self.link(name)).collect()
    }

    /// The connected servers that the policy leaves open, and that offer what is wanted.
    pub fn open_links(&self, is_wanted: impl Fn(&ServerCapabilities) -> bool) -> Vec<(String, Link)> {
        let offers =
            self.catalogue.open_offers().into_iter().filter(|(_, offer)| is_wanted(&offer.capabilities));
        offers.filter_map(|(name, _)| Some((name.clone(), self.link(name)?))).collect()
    }

    /// The servers that are starting for the first time, or have never started. One that only restarts is not missing.
    pub fn missing(&self) -> Vec<&str> {
        let is_missing = |(name, status): &(&String, &Status)| match status {
            Status::Connected(_) => false,
            Status::Starting => !self.catalogue.has(name),
            Status::Down { .. } => !self.seen.contains(*name),
        };
        self.statuses.iter().filter(is_missing).map(|(name, _)| name.as_str()).collect()
    }

    /// Whether some server is starting of which nothing is known yet.
    pub fn awaits_offer(&self) -> bool {
        self.statuses
            .iter()
            .any(|(name, status)| matches!(status, Status::Starting) && !self.catalogue.has(name))
    }

    /// Tells the model why a tool may be missing, so that it can wait or tell the user.
    pub fn absences(&self) -> String {
        let absence = |(name, status): (&String, &Status)| match status {
            Status::Starting if !self.catalogue.has(name) => {
                Some(format!("\nThe server {name:?} is still starting."))
            }
            Status::Starting | Status::Connected(_) => None,
            Status::Down { cause } => {
                Some(format!("\nThe server {name:?} is down: {:?}", format!("{cause:.300}")))
            }
        };
        self.statuses.iter().filter_map(absence).collect()
    }

    fn has_started(&self) -> bool {
        !self.statuses.values().any(|status| matches!(status, Status::Starting))
    }
}
