//! The present state of all servers, and a gate that follows their tools.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use mcp_servers::{Connection, Server};
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use tool_attention::Gate;

use crate::supervisor::Supervisor;
use crate::{ServeOptions, log};

#[derive(Clone)]
pub struct Servers {
    state: watch::Sender<State>,
    startup_ends: Instant,
}

pub struct State {
    pub gate: Gate,
    statuses: BTreeMap<String, Status>,
}

enum Status {
    Starting,
    Connected(Arc<Connection>),
    Down { cause: String },
}

pub struct Supervisors {
    tasks: JoinSet<()>,
    stopping: watch::Sender<bool>,
}

impl Servers {
    /// Starts the servers side by side, and returns at once.
    pub fn start(
        entries: BTreeMap<String, Result<Server>>,
        gate: Gate,
        options: &ServeOptions,
    ) -> (Self, Supervisors) {
        let statuses = entries.keys().map(|name| (name.clone(), Status::Starting)).collect();
        let state = watch::Sender::new(State { gate, statuses });
        let servers = Self { state, startup_ends: Instant::now() + options.startup_wait };
        let mut supervisors = Supervisors { tasks: JoinSet::new(), stopping: watch::Sender::new(false) };
        for (name, server) in entries {
            match server {
                Ok(server) => {
                    let supervisor = Supervisor {
                        name,
                        server,
                        servers: servers.clone(),
                        call_timeout: options.call_timeout,
                    };
                    supervisors.tasks.spawn(supervisor.run(supervisors.stopping.subscribe()));
                }
                Err(mistake) => {
                    log::line(format!("{name} has a mistake in the config: {mistake:#}"));
                    servers.set_down(&name, format!("the config has a mistake: {mistake:#}"));
                }
            }
        }
        tokio::spawn(servers.clone().report_policy());
        (servers, supervisors)
    }

    pub fn state(&self) -> watch::Ref<'_, State> {
        self.state.borrow()
    }

    pub fn changes(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    /// Waits until `is_enough` holds, every server has had its first try, or the time for starting is up.
    pub async fn wait_for_startup(&self, is_enough: impl Fn(&State) -> bool) {
        let mut changes = self.changes();
        let _ =
            timeout_at(self.startup_ends, changes.wait_for(|state| state.has_started() || is_enough(state)))
                .await;
    }

    pub fn set_connected(&self, name: &str, connection: &Arc<Connection>, tools: &Value) -> Result<()> {
        let gate = self.state().gate.clone();
        let gate = gate.with_registry(gate.registry().with_server(name, tools)?)?;
        let is_own = |subject: &str| subject.split('/').next() == Some(name);
        let diagnostics =
            gate.registry().diagnostics().iter().filter(|diagnostic| is_own(diagnostic.subject()));
        diagnostics.for_each(|diagnostic| log::line(diagnostic.to_string()));
        self.set(name, Status::Connected(connection.clone()), gate);
        Ok(())
    }

    /// The server's tools stay in the index, which keeps the client's prompt cache, and calls of them are refused.
    pub fn set_down(&self, name: &str, cause: String) {
        let mut gate = self.state().gate.clone();
        if self.state().connection(name).is_some() {
            gate = gate.with_registry(gate.registry().with_server_unavailable(name)).unwrap_or(gate);
        }
        self.set(name, Status::Down { cause }, gate);
    }

    fn set(&self, name: &str, status: Status, gate: Gate) {
        self.state.send_modify(|state| {
            state.gate = gate;
            state.statuses.insert(name.to_owned(), status);
        });
    }

    /// Until all servers have started, most of the policy's patterns match no tool.
    async fn report_policy(self) {
        if let Ok(state) = self.changes().wait_for(State::has_started).await {
            state.gate.diagnostics().iter().for_each(|diagnostic| log::line(format!("policy: {diagnostic}")));
        }
    }
}

impl State {
    pub fn connection(&self, server: &str) -> Option<Arc<Connection>> {
        match self.statuses.get(server)? {
            Status::Connected(connection) => Some(connection.clone()),
            Status::Starting | Status::Down { .. } => None,
        }
    }

    /// Tells the model why a tool may be missing, so that it can wait or tell the user.
    pub fn absences(&self) -> String {
        let absence = |(name, status): (&String, &Status)| match status {
            Status::Connected(_) => None,
            Status::Starting => Some(format!("\nThe server {name:?} is still starting.")),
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

impl Supervisors {
    pub async fn stop(mut self) {
        self.stopping.send_replace(true);
        while self.tasks.join_next().await.is_some() {}
    }
}
