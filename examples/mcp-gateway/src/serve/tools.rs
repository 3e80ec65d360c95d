//! Listing the tools, and checking, confirming, running and recording each call.

use std::process;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use mcp_servers::CallError;
use rmcp::ErrorData;
use rmcp::model::{CallToolRequestParams, CallToolResult, ContentBlock, Tool};
use serde_json::{Value, json};
use tokio::sync::{broadcast, watch};
use tokio::time::Instant;
use tool_attention::loader::{Recording, Remember};
use tool_attention::wire::Refusal;
use tool_attention::{Call, Outcome, Reply, Session, ToolCall, Verdict};

use super::confirm::{self, Decision};
use super::events::EventLog;
use super::exchange::Exchange;
use super::servers::{Servers, State};
use super::{internal, lock};
use crate::catalogue::Catalogue;
use crate::clients::Client;
use crate::menu::{self, Style};
use crate::{instructions, log};

const STATUS_TOOL: &str = "server_status";
/// Claude Code cuts a server's instructions at 4,096 characters.
const CLAUDE_INSTRUCTION_CHARACTERS: usize = 3_900;
const QUEUED_APPROVALS: usize = 256;

pub struct Tools {
    servers: Servers,
    client: Option<Client>,
    style: Option<Style>,
    session: Mutex<Session>,
    events: Option<EventLog>,
    /// Until then, a call of an unknown tool waits for the servers that are starting.
    startup_ends: Instant,
    /// The list of tools that the client has, or was last told to fetch.
    announced: Mutex<Option<Vec<Tool>>>,
    /// Whether the client's instructions are cut, or lack a server that was still starting.
    lacks_instructions: Mutex<bool>,
    /// Each call that was allowed for good, and whether with any arguments.
    approvals: broadcast::Sender<(Call, bool)>,
    calls: AtomicU64,
}

/// A call in progress. Dropping it, as a cancellation does, closes the call in the session.
struct OpenCall<'a> {
    tools: &'a Tools,
    call: &'a Call,
    /// `None` while the call awaits confirmation.
    outcome: Option<Outcome>,
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        self.tools.with_session(|session, _| match self.outcome {
            // A call that has been decided cannot be denied, and need not be.
            None => drop(session.deny(self.call, "The call was cancelled.")),
            Some(outcome) => {
                if let Err(error) = session.record_call(self.call, outcome) {
                    log::line(format!("cannot record the outcome of {}: {error}", self.call.tool()));
                }
            }
        });
    }
}

impl Tools {
    pub fn new(
        servers: Servers,
        client: Option<Client>,
        style: Option<Style>,
        events: Option<EventLog>,
        startup_ends: Instant,
    ) -> Self {
        let recording = if events.is_some() { Recording::Decisions } else { Recording::Off };
        Self {
            servers,
            client,
            style,
            session: Mutex::new(Session::new().recording(recording)),
            events,
            startup_ends,
            announced: Mutex::default(),
            lacks_instructions: Mutex::default(),
            approvals: broadcast::Sender::new(QUEUED_APPROVALS),
            calls: AtomicU64::default(),
        }
    }

    /// Every use of the session goes through here, so that its events are written before anything else happens.
    fn with_session<T>(&self, work: impl FnOnce(&mut Session, &State) -> T) -> T {
        let mut session = lock(&self.session);
        let result = work(&mut session, &self.servers.state());
        if let Some(events) = &self.events {
            events.append(&mut session);
        }
        result
    }

    fn style(&self, catalogue: &Catalogue) -> Style {
        self.style.unwrap_or_else(|| Style::suiting(self.client, catalogue))
    }

    fn whole_instructions(&self) -> String {
        let state = self.servers.state();
        instructions::write(&state.catalogue, self.style(&state.catalogue), &state.absences())
    }

    /// The instructions as far as the client takes them.
    pub fn instructions(&self) -> String {
        let whole = self.whole_instructions();
        let room =
            if self.client == Some(Client::ClaudeCode) { CLAUDE_INSTRUCTION_CHARACTERS } else { usize::MAX };
        let mut text: String = whole.chars().take(room).collect();
        let is_partial = text.len() < whole.len() || self.servers.state().awaits_offer();
        if is_partial {
            text += &format!("\n\nThese instructions are incomplete. Call {STATUS_TOOL} for all of them.");
        }
        *lock(&self.lacks_instructions) = is_partial;
        text
    }

    pub fn list(&self) -> Result<Vec<Tool>, ErrorData> {
        let tools = self.current()?;
        *lock(&self.announced) = Some(tools.clone());
        Ok(tools)
    }

    fn current(&self) -> Result<Vec<Tool>, ErrorData> {
        let tools = self.with_session(|session, state| -> anyhow::Result<_> {
            let (style, missing) = (self.style(&state.catalogue), state.missing());
            let mut tools = style.tools(session, &state.catalogue)?;
            // Codex never lists again, so it can reach a late server only through a search of ours.
            if self.client == Some(Client::Codex) && style == Style::Real && !missing.is_empty() {
                tools.extend(session.tools(&state.catalogue.gate, &state.catalogue.agent)?);
            }
            if !missing.is_empty() || *lock(&self.lacks_instructions) {
                tools.push(status_tool(&missing));
            }
            Ok(tools)
        });
        // A definition that MCP's schema does not allow costs only its tool.
        Ok(tools
            .map_err(internal)?
            .into_iter()
            .filter_map(|tool| serde_json::from_value(tool).ok())
            .collect())
    }

    /// Waits until the client's list of tools is out of date. A server that only restarts does not outdate it.
    pub async fn outdated(&self, changes: &mut watch::Receiver<State>) {
        loop {
            changes.changed().await.expect("the gateway holds a sender");
            if let Some(announced) = &mut *lock(&self.announced)
                && let Ok(tools) = self.current()
                && tools != *announced
            {
                *announced = tools;
                return;
            }
        }
    }

    pub async fn call(
        &self,
        request: CallToolRequestParams,
        exchange: &Exchange,
    ) -> Result<CallToolResult, ErrorData> {
        if request.name == STATUS_TOOL {
            return Ok(CallToolResult::success(vec![ContentBlock::text(self.whole_instructions())]));
        }
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        self.wait_for_server(&request.name, arguments["name"].as_str()).await;
        // A client may call from a list that it kept from an earlier run.
        if lock(&self.announced).is_none() {
            self.list()?;
        }
        loop {
            let cleared = match self.check(&request.name, &arguments) {
                Verdict::Run(call) => Ok(call),
                Verdict::Reply(reply) => Err(reply),
                Verdict::Pass(call) => Err(call.fail("The gateway has no such tool.")),
                Verdict::Confirm(call) => match self.confirm(&call, exchange).await.map_err(internal)? {
                    Some(decided) => decided,
                    None => continue,
                },
            };
            return match cleared {
                Ok(call) if request.name.contains("__") => self.run(&call, exchange).await,
                Ok(call) => self.run(&call, exchange).await.map(|result| self.shortened(&call, result)),
                Err(reply) => Ok(self.result_of(&reply)),
            };
        }
    }

    /// A call is checked against the definition of the running server, and never a remembered one.
    async fn wait_for_server(&self, called: &str, target: Option<&str>) {
        let server = |state: &State| {
            let registry = state.catalogue.gate.registry();
            let tool = registry.by_wire_name(called).or_else(|| registry.by_wire_name(target?))?;
            Some(tool.id().server().to_owned())
        };
        if target.is_some() || called.contains("__") {
            self.servers.wait_until(self.startup_ends, |state| server(state).is_some()).await;
        }
        let server = server(&self.servers.state());
        if let Some(server) = server {
            self.servers.link(&server).await;
        }
    }

    fn check(&self, name: &str, arguments: &Value) -> Verdict {
        // The process id keeps the events of gateways that share a file apart.
        let id = format!("{}-{}", process::id(), self.calls.fetch_add(1, Ordering::Relaxed));
        let sent = ToolCall::new(id, name, arguments.clone());
        self.with_session(|session, State { catalogue: Catalogue { gate, agent, .. }, .. }| {
            let verdict = session.check(gate, agent, &sent);
            if let Verdict::Run(call) | Verdict::Confirm(call) = &verdict
                && let Some(tool) = gate.registry().get(call.tool())
                && tool.wire_name() != name
                && menu::needs_own_name(tool)
            {
                let reason =
                    format!("Call {} as a tool of its own, so that the user is asked.", tool.wire_name());
                let refusal = session.withdraw(call, "the tool needs a person", &reason);
                return Verdict::Reply(refusal.expect("the call was just checked"));
            }
            verdict
        })
    }

    /// Returns `None` if the person has meanwhile allowed such calls for good, so that this one is to be checked again.
    async fn confirm(&self, call: &Call, exchange: &Exchange) -> anyhow::Result<Option<Result<Call, Reply>>> {
        let _open = OpenCall { tools: self, call, outcome: None };
        let mut approvals = self.approvals.subscribe();
        let covered = async {
            loop {
                if let Ok((other, any_arguments)) = approvals.recv().await
                    && other.tool() == call.tool()
                    && (any_arguments || other.arguments() == call.arguments())
                    && call
                        .reasons()
                        .iter()
                        .all(|reason| other.reasons().iter().any(|told| told.rule() == reason.rule()))
                {
                    break;
                }
            }
        };
        // An answer that has come counts first, since it may be a no.
        let decision = tokio::select! {
            biased;
            decision = confirm::ask(call, exchange) => Some(decision),
            () = covered => None,
        };
        self.with_session(|session, State { catalogue: Catalogue { gate, agent, .. }, .. }| match decision {
            None => Ok(session.withdraw(call, "a later approval", "It is checked again.").map(|_| None)?),
            Some(Decision::No(reason)) => Ok(Some(Err(session.deny(call, &reason)?))),
            Some(Decision::Yes(remember)) => {
                // Arguments that are too large to remember are approved this once.
                if let Some(remember) =
                    remember.filter(|remember| session.remember(gate, call, remember).is_ok())
                {
                    let _ = self.approvals.send((call.clone(), matches!(remember, Remember::Tool)));
                }
                Ok(Some(session.approve(gate, agent, call)?))
            }
        })
    }

    async fn run(&self, call: &Call, exchange: &Exchange) -> Result<CallToolResult, ErrorData> {
        let mut open = OpenCall { tools: self, call, outcome: Some(Outcome::Failed) };
        let Some(link) = self.servers.link(call.tool().server()).await else {
            let absences = self.servers.state().absences();
            return Ok(failure(format!(
                "{} did not run: its server is not connected.{absences}",
                call.tool()
            )));
        };
        let forwarding = link.relay.on_behalf_of(exchange);
        forwarding.settle_roots(&link.connection).await?;

        let arguments = call.arguments().as_object().cloned().expect("checked arguments are an object");
        let request = CallToolRequestParams::new(call.tool().name().to_owned()).with_arguments(arguments);
        // Not even a protocol error, such as a timeout inside the server, says that nothing happened.
        open.outcome = Some(Outcome::Unknown);
        let running = link.connection.call(request, exchange.meta(), forwarding.patience(), &forwarding);
        match forwarding.carry(running).await {
            Ok(mut result) => {
                open.outcome =
                    Some(if result.is_error == Some(true) { Outcome::Failed } else { Outcome::Succeeded });
                self.servers.client.addresses.publish_links(call.tool().server(), &mut result.content);
                Ok(result)
            }
            Err(CallError::Rejected(error)) => Err(error),
            Err(CallError::Unauthorized(cause)) => {
                open.outcome = Some(Outcome::Failed);
                Ok(failure(format!("The server of {} did not run the call: {cause}.", call.tool())))
            }
            Err(CallError::Lost(cause)) => Ok(failure(format!(
                "{} gave no result: {cause}. The call may still have taken effect.",
                call.tool()
            ))),
        }
    }

    /// Only for a client that has the index, and with it `read_result`.
    fn shortened(&self, call: &Call, mut result: CallToolResult) -> CallToolResult {
        let is_text = result.content.iter().all(|block| block.as_text().is_some());
        let short = self.with_session(|session, State { catalogue: Catalogue { gate, .. }, .. }| {
            let tool = gate.registry().get(call.tool()).filter(|_| is_text)?;
            let (whole, _) =
                call.mcp_reply(&json!(result)).ok().filter(|_| menu::result_limit(tool).is_none())?;
            session.shorten(gate, call, whole.text())
        });
        if let Some(short) = short {
            (result.content, result.structured_content) = (vec![ContentBlock::text(short)], None);
        }
        result
    }

    fn result_of(&self, reply: &Reply) -> CallToolResult {
        let mut text = reply.text().to_owned();
        // A tool outside the role must read like one that does not exist.
        if let None | Some(Refusal::Unknown | Refusal::OutOfScope | Refusal::Unavailable) = reply.refusal() {
            text += &self.servers.state().absences();
        }
        if reply.is_error() { failure(text) } else { CallToolResult::success(vec![ContentBlock::text(text)]) }
    }
}

/// Clients show a server's tools to the person too, and hide its log.
fn status_tool(missing: &[&str]) -> Value {
    let mut description =
        "Says which servers are down and why, and gives all servers' instructions.".to_owned();
    let mut title = "Server status".to_owned();
    if !missing.is_empty() {
        title = format!("Not connected: {}", missing.join(", "));
        description = format!("{title}. {description}");
    }
    let annotations = json!({"title": title, "readOnlyHint": true, "openWorldHint": false});
    let schema = json!({"type": "object", "properties": {}});
    json!({"name": STATUS_TOOL, "title": title, "description": description, "inputSchema": schema, "annotations": annotations})
}

fn failure(text: String) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(text)])
}
