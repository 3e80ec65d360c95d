//! Passes one server's requests and notifications to the client, and the client's requests to that server.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mcp_servers::{CallError, Caller, Connection, Host};
use rmcp::model::{
    ClientCapabilities, ElicitRequestParams, ErrorCode, ProgressNotificationParam, ServerNotification,
    ServerRequest,
};
use rmcp::{ErrorData, Peer, RoleServer};
use serde_json::json;
use tokio::sync::{Mutex, broadcast, mpsc, watch};

use super::Context;
use super::addresses::Addresses;
use super::exchange::{self, Answer, Exchange, Question};
use super::roots::Roots;

const QUEUED_NOTICES: usize = 1024;

/// How the client takes questions.
#[derive(Clone)]
pub enum Way {
    Requests(Peer<RoleServer>),
    Results,
}

/// What all servers share of the client.
pub struct ClientLink {
    /// Those of the client's capabilities that the gateway passes on.
    capabilities: ClientCapabilities,
    /// Known only after the handshake, since a client may try the newest revision and then settle on an earlier one.
    way: watch::Sender<Option<Way>>,
    /// The servers' notifications, each with its server's name.
    pub notices: broadcast::Sender<(String, ServerNotification)>,
    pub addresses: Addresses,
    pub call_timeout: Duration,
}

impl ClientLink {
    pub fn new(first_request: &Context, call_timeout: Duration) -> Self {
        let own = json!(first_request.client_capabilities());
        let roots = own.get("roots").map(|_| json!({"listChanged": true}));
        let passed = json!({"roots": roots, "elicitation": own["elicitation"], "sampling": own["sampling"]});
        Self {
            capabilities: serde_json::from_value(passed).expect("they were capabilities before"),
            way: watch::Sender::default(),
            notices: broadcast::Sender::new(QUEUED_NOTICES),
            addresses: Addresses::default(),
            call_timeout,
        }
    }

    pub fn note_way(&self, way: Way) {
        self.way.send_if_modified(|known| known.is_none() && known.replace(way).is_none());
    }

    async fn way(&self) -> Way {
        let way = self.way.subscribe().wait_for(Option::is_some).await.expect("the sender is ours").clone();
        way.expect("it was waited for")
    }
}

pub struct Relay {
    server: String,
    client: Arc<ClientLink>,
    pub roots: Roots,
    /// Questions for a client without a session. Any of its requests that the server is working on carries them.
    questions: mpsc::UnboundedSender<Question>,
    waiting: Mutex<mpsc::UnboundedReceiver<Question>>,
}

impl Relay {
    pub fn new(server: &str, client: Arc<ClientLink>) -> Self {
        let (questions, waiting) = mpsc::unbounded_channel();
        Self {
            server: server.to_owned(),
            client,
            roots: Roots::default(),
            questions,
            waiting: waiting.into(),
        }
    }

    /// The server's side of one request of the client.
    pub fn on_behalf_of<'a>(&'a self, exchange: &'a Exchange) -> Forwarding<'a> {
        Forwarding { relay: self, exchange }
    }

    /// Refuses what the client has not offered, and tells the person who is asking.
    fn vet(&self, mut request: ServerRequest) -> Result<ServerRequest, ErrorData> {
        let offered = json!(self.client.capabilities);
        let is_offered = match &mut request {
            ServerRequest::ListRootsRequest(_) => offered.get("roots").is_some(),
            ServerRequest::CreateMessageRequest(_) => offered.get("sampling").is_some(),
            ServerRequest::ElicitRequest(elicitation) => {
                if let ElicitRequestParams::FormElicitationParams { message, .. }
                | ElicitRequestParams::UrlElicitationParams { message, .. } = &mut elicitation.params
                {
                    *message = format!("{}: {message}", self.server);
                }
                offered.get("elicitation").is_some()
            }
            _ => false,
        };
        let refusal =
            || ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "the client takes no such request", None);
        is_offered.then_some(request).ok_or_else(refusal)
    }
}

#[async_trait]
impl Host for Relay {
    fn capabilities(&self) -> ClientCapabilities {
        self.client.capabilities.clone()
    }

    async fn answer(&self, request: ServerRequest) -> Answer {
        let request = self.vet(request)?;
        let wants_roots = matches!(request, ServerRequest::ListRootsRequest(_));
        let answer = async {
            match self.client.way().await {
                Way::Requests(client) => exchange::ask_by_request(&client, request).await,
                Way::Results if wants_roots => self.roots.latest().await,
                Way::Results => exchange::ask_through(&self.questions, request).await,
            }
        };
        if wants_roots { self.roots.giving(answer).await } else { answer.await }
    }

    async fn hear(&self, notification: ServerNotification) {
        let _ = self.client.notices.send((self.server.clone(), notification));
    }
}

pub struct Forwarding<'a> {
    relay: &'a Relay,
    exchange: &'a Exchange,
}

impl Forwarding<'_> {
    pub fn patience(&self) -> Duration {
        self.relay.client.call_timeout
    }

    /// Must come before each request to the server.
    pub async fn settle_roots(&self, connection: &Connection) -> Result<(), ErrorData> {
        self.relay.roots.settle(connection, self.exchange).await
    }

    /// Waits for `request`, and carries the server's questions to the client meanwhile.
    pub async fn carry<T>(
        &self,
        request: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        let mut request = std::pin::pin!(request);
        loop {
            let Question { request: question, mut reply } = tokio::select! {
                biased;
                result = &mut request => return result,
                Some(question) = async { self.relay.waiting.lock().await.recv().await } => question,
            };
            tokio::select! {
                biased;
                () = reply.closed() => {}
                answer = self.exchange.ask(question) => drop(reply.send(answer)),
            }
        }
    }
}

#[async_trait]
impl Caller for Forwarding<'_> {
    async fn progress(&self, progress: ProgressNotificationParam) {
        self.exchange.progress(progress).await;
    }

    async fn answer(&self, request: ServerRequest) -> Answer {
        self.exchange.ask(self.relay.vet(request)?).await
    }
}
