//! The MCP server that the client talks to: list, check, run, record.

use std::process;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use mcp_servers::{CallError, CallUpdate, Connection};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    MetaObject, PaginatedRequestParams, RequestMetaObject, ServerCapabilities, ServerConfig,
    SubscriptionFilter, Tool,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};
use tokio::sync::watch;
use tool_attention::loader::Recording;
use tool_attention::wire::Refusal;
use tool_attention::{Agent, Call, Gate, Outcome, Reply, Session, ToolCall, Verdict};

use crate::confirm::{self, Answer, OpenQuestions};
use crate::events::EventLog;
use crate::log;
use crate::servers::{Servers, State};

/// No part of the index stands here, since many clients never show instructions to the model.
const INSTRUCTIONS: &str = "This server is a gateway to the tools of other servers. The descriptions of its own tools \
    list those tools. Run one with call_tool. Use find_tools to search for one, or to read its whole definition.";

type Context = RequestContext<RoleServer>;

pub struct Gateway {
    servers: Servers,
    agent: Agent,
    session: Mutex<Session>,
    events: Option<EventLog>,
    call_timeout: Duration,
    questions: OpenQuestions,
    /// The list of tools that the client has, or was last told to fetch.
    announced: Mutex<Option<Vec<Tool>>>,
    calls: AtomicU64,
}

impl ServerHandler for Gateway {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build())
            .with_server_info(Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        self.servers.wait_for_startup(|_| false).await;
        let tools = self.tools()?;
        *self.announced.lock().expect("nothing panics under this lock") = Some(tools.clone());
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let (call, answer) = match self.questions.take_answered(&request) {
            Some(answered) => answered,
            None => match self.check(&request).await {
                Verdict::Run(call) => return self.run(&call, &context).await,
                Verdict::Reply(reply) => return Ok(self.result_of(&reply)),
                Verdict::Pass(call) => return Ok(self.result_of(&call.fail("The gateway has no such tool."))),
                Verdict::Confirm(call) if !confirm::can_ask(&context) => {
                    let advice = confirm::how_to_allow(&call);
                    (call, Answer::No(advice))
                }
                Verdict::Confirm(call) if confirm::asks_by_result(&context) => {
                    let (question, dropped) = self.questions.open(&request, call);
                    if let Some(call) = dropped {
                        let _ = self.with_session(|session, _| session.deny(&call, ""));
                    }
                    return Ok(question.into());
                }
                Verdict::Confirm(call) => {
                    let answer = confirm::ask(&call, &context).await;
                    (call, answer)
                }
            },
        };
        let decided = self.with_session(|session, gate| match answer {
            Answer::Yes(remember) => {
                // Arguments that are too large to remember are approved this once.
                let _ = remember.map(|remember| session.remember(gate, &call, &remember));
                session.approve(gate, &self.agent, &call)
            }
            Answer::No(reason) => session.deny(&call, &reason).map(Err),
        });
        match decided.map_err(internal)? {
            Ok(call) => self.run(&call, &context).await,
            Err(reply) => Ok(self.result_of(&reply)),
        }
    }

    /// Up to the revision of 2025-11-25, changes are announced unasked.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = self.servers.changes();
        loop {
            self.list_outdated(&mut changes).await;
            if context.peer.notify_tool_list_changed().await.is_err() {
                break;
            }
        }
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.servers.changes();
        let is_wanted = subscription.accepted().tools_list_changed == Some(true);
        loop {
            tokio::select! {
                () = subscription.cancelled() => return Ok(()),
                () = self.list_outdated(&mut changes), if is_wanted => {
                    subscription.sink().notify_tool_list_changed().await.map_err(internal)?;
                }
            }
        }
    }
}

impl Gateway {
    pub fn new(servers: Servers, agent: Agent, events: Option<EventLog>, call_timeout: Duration) -> Self {
        let recording = if events.is_some() { Recording::Decisions } else { Recording::Off };
        Self {
            servers,
            agent,
            session: Mutex::new(Session::new().recording(recording)),
            events,
            call_timeout,
            questions: OpenQuestions::default(),
            announced: Mutex::default(),
            calls: AtomicU64::default(),
        }
    }

    /// Every use of the session goes through here, so that its events are written before anything else happens.
    fn with_session<T>(&self, work: impl FnOnce(&mut Session, &Gate) -> T) -> T {
        let mut session = self.session.lock().expect("nothing panics under this lock");
        let result = work(&mut session, &self.servers.state().gate);
        if let Some(events) = &self.events {
            events.append(&mut session);
        }
        result
    }

    fn tools(&self) -> Result<Vec<Tool>, ErrorData> {
        let mut tools =
            self.with_session(|session, gate| session.tools(gate, &self.agent)).map_err(internal)?;
        // Claude Code would otherwise hide the index behind a search of its own.
        tools.iter_mut().for_each(|tool| tool["_meta"] = json!({"anthropic/alwaysLoad": true}));
        serde_json::from_value(tools.into()).map_err(internal)
    }

    /// Waits until the client's list of tools is out of date. A server that only restarts does not outdate it.
    async fn list_outdated(&self, changes: &mut watch::Receiver<State>) {
        loop {
            if let Some(announced) = &mut *self.announced.lock().expect("nothing panics under this lock")
                && let Ok(tools) = self.tools()
                && tools != *announced
            {
                *announced = tools;
                return;
            }
            changes.changed().await.expect("the gateway holds a sender");
        }
    }

    async fn check(&self, request: &CallToolRequestParams) -> Verdict {
        let arguments = Value::Object(request.arguments.clone().unwrap_or_default());
        let target = arguments["name"].as_str().unwrap_or_default();
        self.servers.wait_for_startup(|state| state.gate.registry().by_wire_name(target).is_some()).await;
        // The process id keeps the events of gateways that share a file apart.
        let id = format!("{}-{}", process::id(), self.calls.fetch_add(1, Ordering::Relaxed));
        let call = ToolCall::new(id, request.name.as_ref(), arguments);
        self.with_session(|session, gate| session.check(gate, &self.agent, &call))
    }

    async fn run(&self, call: &Call, context: &Context) -> Result<CallToolResponse, ErrorData> {
        let connection = self.servers.state().connection(call.tool().server());
        let (outcome, result) =
            match connection.filter(|connection| !connection.has_ended() && !context.ct.is_cancelled()) {
                None => (
                    Outcome::Failed,
                    Ok(failure(format!("{} did not run: its server is not connected.", call.tool()))),
                ),
                Some(connection) => match self.forward(&connection, call, context).await {
                    Ok(result) if result.is_error == Some(true) => (Outcome::Failed, Ok(result)),
                    Ok(result) => (Outcome::Succeeded, Ok(result)),
                    // A protocol error, such as a timeout inside the server, does not say that nothing happened.
                    Err(CallError::Rejected(error)) => (Outcome::Unknown, Err(error)),
                    Err(CallError::Lost(cause)) => {
                        let text = format!(
                            "{} gave no result: {cause}. The call may still have taken effect.",
                            call.tool()
                        );
                        (Outcome::Unknown, Ok(failure(text)))
                    }
                },
            };
        if let Err(error) = self.with_session(|session, _| session.record_call(call, outcome)) {
            log::line(format!("cannot record the outcome of {}: {error}", call.tool()));
        }
        result.map(Into::into)
    }

    /// Passes the call to its server, progress back, and a cancellation on.
    async fn forward(
        &self,
        connection: &Connection,
        call: &Call,
        context: &Context,
    ) -> Result<CallToolResult, CallError> {
        let arguments = call.arguments().as_object().cloned().unwrap_or_default();
        let request = CallToolRequestParams::new(call.tool().name().to_owned()).with_arguments(arguments);
        // The protocol's own keys describe the client's connection, and not the one to the server.
        let meta = context.meta.0.0.iter().filter(|(key, _)| !key.starts_with("io.modelcontextprotocol/"));
        let meta =
            RequestMetaObject(MetaObject(meta.map(|(key, value)| (key.clone(), value.clone())).collect()));
        let mut running = connection.start_call(request, meta).await?;
        loop {
            let update = tokio::select! {
                update = running.next(self.call_timeout) => update,
                () = context.ct.cancelled() => return Err(CallError::Lost("it was cancelled".into())),
            };
            match (update, context.meta.get_progress_token()) {
                (CallUpdate::Ended(result), _) => return result,
                (CallUpdate::Progress(mut progress), Some(token)) => {
                    progress.progress_token = token;
                    let _ = context.peer.notify_progress(progress).await;
                }
                (CallUpdate::Progress(_), None) => {}
            }
        }
    }

    fn result_of(&self, reply: &Reply) -> CallToolResponse {
        let mut text = reply.text().to_owned();
        // A tool outside the role must read like one that does not exist.
        if let None | Some(Refusal::Unknown | Refusal::OutOfScope | Refusal::Unavailable) = reply.refusal() {
            text += &self.servers.state().absences();
        }
        if reply.is_error() { failure(text) } else { CallToolResult::success(vec![ContentBlock::text(text)]) }
            .into()
    }
}

fn failure(text: String) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(text)])
}

fn internal(error: impl ToString) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}
