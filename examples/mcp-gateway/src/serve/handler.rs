//! The MCP server that the client talks to. It starts the servers once it knows the client, and hands each request on.
#![expect(deprecated, reason = "clients of the earlier revisions use roots, logging and subscriptions")]

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::Result;
use mcp_servers::List;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CompleteRequestParams, CompleteResult, DiscoverResult,
    GetPromptRequestParams, GetPromptResponse, Implementation, InitializeRequestParams, InitializeResult,
    ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult, ListToolsResult,
    PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse, ServerConfig,
    ServerNotification, ServerResult, SetLevelRequest, SetLevelRequestParams, SubscribeRequestParams,
    SubscriptionFilter, ToolListChangedNotification, UnsubscribeRequestParams,
};
use rmcp::service::{NotificationContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::json;
use tokio::sync::{broadcast, watch};
use tokio::time::Instant;

use super::events::EventLog;
use super::exchange::{self, Asked, Exchanges};
use super::relay::{ClientLink, Way};
use super::resources::{self, Subscription};
use super::servers::{Servers, State};
use super::tools::Tools;
use super::{Context, ServeOptions, internal, lock, prompts};
use crate::catalogue::Catalogue;
use crate::clients::Client;
use crate::inputs::Inputs;

const STARTUP_WAIT: Duration = Duration::from_secs(4);
/// Codex goes on without a server that has not listed its tools within a second.
const CODEX_STARTUP_WAIT: Duration = Duration::from_millis(500);
/// After this long, what a server offered in its last run stands in for it.
const REMEMBERED_WAIT: Duration = Duration::from_secs(1);
const NO_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

type Response<T> = Result<T, ErrorData>;

pub struct Handler {
    options: ServeOptions,
    launched: Instant,
    /// What was read before the client came.
    unstarted: Mutex<Option<(Inputs, Catalogue, Option<EventLog>)>>,
    started: OnceLock<Started>,
    exchanges: Exchanges,
    subscriptions: Mutex<HashMap<String, Subscription>>,
}

struct Started {
    servers: Servers,
    tools: Arc<Tools>,
    /// Until then, lists wait for the servers that are starting.
    lists_due: Instant,
    /// The same for servers whose offer is remembered.
    remembered_due: Instant,
}

impl Handler {
    pub fn new(options: ServeOptions) -> Result<Self> {
        let launched = Instant::now();
        let events = options.events.as_deref().map(EventLog::open).transpose()?;
        let unstarted = Some((options.sources.read()?, options.policy.empty_catalogue()?, events)).into();
        let (started, exchanges, subscriptions) = Default::default();
        Ok(Self { options, launched, unstarted, started, exchanges, subscriptions })
    }

    pub async fn stop(&self) {
        if let Some(started) = self.started.get() {
            started.servers.stop().await;
        }
    }

    fn start(&self, first_request: &Context) -> &Started {
        self.started.get_or_init(|| {
            let Self { options, launched, .. } = self;
            let (inputs, catalogue, events) = lock(&self.unstarted).take().expect("it starts once");
            let client = options.sources.client.or_else(|| Client::named(&first_request.client_info()?.name));
            let (entries, rules) = inputs.under(client);
            let link = ClientLink::new(first_request, options.call_timeout.unwrap_or(NO_TIMEOUT));
            let servers = Servers::start(entries, catalogue, rules, link);

            let now = Instant::now();
            let calls_due = now + options.startup_wait.unwrap_or(STARTUP_WAIT);
            let lists_due = match (options.startup_wait, client) {
                (None, Some(Client::Codex)) => *launched + CODEX_STARTUP_WAIT,
                _ => calls_due,
            };
            let remembered_due = lists_due.min(now + options.startup_wait.unwrap_or(REMEMBERED_WAIT));
            let tools = Tools::new(servers.clone(), client, options.tools, events, calls_due).into();
            Started { servers, tools, lists_due, remembered_due }
        })
    }

    /// For any request after the handshake.
    fn started(&self, context: &Context) -> &Started {
        let started = self.start(context);
        started.servers.client.note_way(match exchange::has_session(context) {
            true => Way::Requests(context.peer.clone()),
            false => Way::Results,
        });
        started
    }

    async fn info(&self, context: &Context) -> ServerConfig {
        let started = self.start(context).ready().await;
        self.get_info().with_instructions(started.tools.instructions())
    }
}

impl Started {
    async fn ready(&self) -> &Self {
        self.servers.wait_until(self.remembered_due, |_| false).await;
        self.servers.wait_until(self.lists_due, |state| !state.awaits_offer()).await;
        self
    }

    fn notices(&self) -> Notices<'_> {
        Notices {
            started: self,
            changes: self.servers.changes(),
            heard: self.servers.client.notices.subscribe(),
        }
    }
}

/// What the client should be told unasked.
struct Notices<'a> {
    started: &'a Started,
    changes: watch::Receiver<State>,
    heard: broadcast::Receiver<(String, ServerNotification)>,
}

impl Notices<'_> {
    async fn next(&mut self) -> ServerNotification {
        let Started { servers, tools, .. } = self.started;
        loop {
            let (server, mut notice) = tokio::select! {
                () = tools.outdated(&mut self.changes) => return ToolListChangedNotification::default().into(),
                heard = self.heard.recv() => match heard {
                    Ok(heard) => heard,
                    Err(_) => continue,
                },
            };
            // It may name the server's own subscription.
            rmcp::model::GetMeta::get_meta_mut(&mut notice).0.0.clear();
            match &mut notice {
                ServerNotification::ResourceUpdatedNotification(updated) => {
                    servers.client.addresses.publish(&server, &mut updated.params.uri);
                }
                ServerNotification::LoggingMessageNotification(logged) => {
                    logged.params.logger.get_or_insert(server);
                }
                ServerNotification::CustomNotification(custom)
                    if custom.method == "notifications/elicitation/complete" => {}
                ServerNotification::PromptListChangedNotification(_)
                | ServerNotification::ResourceListChangedNotification(_) => {}
                _ => continue,
            }
            return notice;
        }
    }
}

impl ServerHandler for Handler {
    /// A capability costs tokens in some clients, so it is left out if no server has it.
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = json!({"tools": {"listChanged": true}});
        if let Some(started) = self.started.get() {
            let state = started.servers.state();
            let offers: Vec<_> =
                state.catalogue.offers().values().map(|offer| json!(offer.capabilities)).collect();
            for (name, capability) in [
                ("prompts", json!({"listChanged": true})),
                ("resources", json!({"listChanged": true, "subscribe": true})),
                ("completions", json!({})),
                ("logging", json!({})),
            ] {
                if !state.missing().is_empty() || offers.iter().any(|offer| offer.get(name).is_some()) {
                    capabilities[name] = capability;
                }
            }
        }
        ServerConfig::new(serde_json::from_value(capabilities).expect("they fit MCP's schema"))
            .with_server_info(Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")))
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: Context,
    ) -> Response<InitializeResult> {
        let mut info = self.info(&context).await;
        info.protocol_version = self.negotiate_initialize(&request)?.protocol_version;
        Ok(info)
    }

    async fn discover(&self, context: Context) -> Response<DiscoverResult> {
        let info = self.info(&context).await;
        Ok(DiscoverResult::from_server_info(self.supported_protocol_versions().into_owned(), info))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Response<ListToolsResult> {
        Ok(ListToolsResult::with_all_items(self.started(&context).ready().await.tools.list()?))
    }

    async fn call_tool(
        &self,
        mut request: CallToolRequestParams,
        context: Context,
    ) -> Response<CallToolResponse> {
        let tools = self.started(&context).tools.clone();
        let (state, responses) = (request.request_state.take(), request.input_responses.take());
        let asked = Asked { request: json!(["call", request.name, request.arguments]), state, responses };
        let work =
            |exchange| async move { tools.call(request, &exchange).await.map(ServerResult::CallToolResult) };
        match self.exchanges.serve(asked, context, work).await? {
            ServerResult::CallToolResult(result) => Ok(result.into()),
            other => question_in(other),
        }
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Response<ListPromptsResult> {
        Ok(ListPromptsResult::with_all_items(
            prompts::list(&self.started(&context).ready().await.servers).await,
        ))
    }

    async fn get_prompt(
        &self,
        mut request: GetPromptRequestParams,
        context: Context,
    ) -> Response<GetPromptResponse> {
        let servers = self.started(&context).ready().await.servers.clone();
        let (state, responses) = (request.request_state.take(), request.input_responses.take());
        let asked = Asked { request: json!(["prompt", request.name, request.arguments]), state, responses };
        request.meta = None;
        let work = |exchange| async move { prompts::get(&servers, request, &exchange).await };
        match self.exchanges.serve(asked, context, work).await? {
            ServerResult::GetPromptResult(result) => Ok(result.into()),
            other => question_in(other),
        }
    }

    async fn complete(&self, request: CompleteRequestParams, context: Context) -> Response<CompleteResult> {
        prompts::complete(&self.started(&context).ready().await.servers, request).await
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Response<ListResourcesResult> {
        let servers = &self.started(&context).ready().await.servers;
        Ok(ListResourcesResult::with_all_items(resources::list(servers, List::Resources).await))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Response<ListResourceTemplatesResult> {
        let servers = &self.started(&context).ready().await.servers;
        Ok(ListResourceTemplatesResult::with_all_items(
            resources::list(servers, List::ResourceTemplates).await,
        ))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: Context,
    ) -> Response<ReadResourceResponse> {
        let servers = self.started(&context).ready().await.servers.clone();
        let ReadResourceRequestParams { uri, request_state: state, input_responses: responses, .. } = request;
        let asked = Asked { request: json!(["resource", uri]), state, responses };
        let work = |exchange| async move { resources::read(&servers, uri, &exchange).await };
        match self.exchanges.serve(asked, context, work).await? {
            ServerResult::ReadResourceResult(result) => Ok(result.into()),
            other => question_in(other),
        }
    }

    async fn subscribe(&self, request: SubscribeRequestParams, context: Context) -> Response<()> {
        if !lock(&self.subscriptions).contains_key(&request.uri) {
            let subscription =
                resources::subscribe(&self.started(&context).ready().await.servers, &request.uri).await?;
            lock(&self.subscriptions).insert(request.uri, subscription);
        }
        Ok(())
    }

    async fn unsubscribe(&self, request: UnsubscribeRequestParams, _: Context) -> Response<()> {
        lock(&self.subscriptions).remove(&request.uri);
        Ok(())
    }

    async fn set_level(&self, request: SetLevelRequestParams, context: Context) -> Response<()> {
        let links = self.started(&context).servers.state().open_links(|offered| offered.logging.is_some());
        for (_, link) in links {
            let request = SetLevelRequest::new(request.clone()).into();
            tokio::spawn(async move { link.connection.peer().send_request(request).await });
        }
        Ok(())
    }

    async fn on_roots_list_changed(&self, _: NotificationContext<RoleServer>) {
        let links = self.started.get().map(|started| started.servers.state().links());
        for link in links.into_iter().flatten() {
            tokio::spawn(link.relay.roots.announce_change(&link.connection));
        }
    }

    /// Up to the revision of 2025-11-25, changes are announced unasked.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let Some(started) = self.started.get() else { return };
        started.servers.client.note_way(Way::Requests(context.peer.clone()));
        let mut notices = started.notices();
        while context.peer.send_notification(notices.next().await).await.is_ok() {}
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Response<()> {
        let started = self.start(subscription.request_context());
        let (mut notices, mut held) = (started.notices(), Vec::new());
        for uri in subscription.accepted().resource_subscriptions.iter().flatten() {
            held.extend(resources::subscribe(&started.ready().await.servers, uri).await.ok());
        }
        loop {
            tokio::select! {
                () = subscription.cancelled() => return Ok(()),
                // The sink turns down what the client did not ask for.
                notice = notices.next() => drop(subscription.sink().send(notice).await),
            }
        }
    }
}

fn question_in<T: From<rmcp::model::InputRequiredResult>>(result: ServerResult) -> Response<T> {
    match result {
        ServerResult::InputRequiredResult(question) => Ok(question.into()),
        _ => Err(internal("the server's result does not fit MCP's schema")),
    }
}
