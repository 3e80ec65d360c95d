//! The connection to one server, from its handshake to its end.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use rmcp::model::{
    ClientConfig, ClientResult, CustomResult, Implementation, ProtocolVersion, ServerNotification,
    ServerRequest, SubscriptionFilter,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext, RequestContext,
    RunningService,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ErrorData, Peer, RoleClient, Service};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::call::OpenCalls;
use crate::config::{Server, Transport};
use crate::explain::Explainer;
use crate::host::Host;
use crate::http::HttpClient;
use crate::in_order::InOrder;
use crate::listing::List;
use crate::oauth::SignedIn;
use crate::process::Process;
use crate::{Log, oauth};

const LIST_RETRY: Duration = Duration::from_secs(1);
/// For the last messages of a connection that is ending.
const DRAIN: Duration = Duration::from_millis(300);

type Client = RunningService<RoleClient, Listener>;

/// Dropping it ends the connection and the server's process.
pub struct Connection {
    pub(crate) peer: Peer<RoleClient>,
    pub(crate) listener: Listener,
    pub(crate) explainer: Explainer,
    /// Set by whichever side ends the connection. Its one lasting receiver is dropped once the process is gone.
    ended: watch::Sender<bool>,
}

/// Takes what the server sends unasked.
#[derive(Clone)]
pub(crate) struct Listener {
    /// Whether there is a reason to list the tools again.
    pub stale: watch::Sender<bool>,
    pub calls: OpenCalls,
    host: Arc<dyn Host>,
}

impl Listener {
    fn new(host: Arc<dyn Host>) -> Self {
        Self { stale: watch::Sender::default(), calls: OpenCalls::default(), host }
    }

    async fn serve(
        self,
        transport: impl rmcp::transport::Transport<RoleClient> + 'static,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Client, ClientInitializeError> {
        let in_order = InOrder { transport, stale: self.stale.clone(), calls: self.calls.clone() };
        self.serve_with_lifecycle(in_order, lifecycle).await
    }

    async fn hear(&self, notification: ServerNotification) {
        use ServerNotification::{CancelledNotification, ProgressNotification, ToolListChangedNotification};
        match notification {
            // `InOrder` has taken the first two, and rmcp the third.
            ToolListChangedNotification(_) | ProgressNotification(_) | CancelledNotification(_) => {}
            other => self.host.hear(other).await,
        }
    }
}

impl Service<RoleClient> for Listener {
    fn get_info(&self) -> ClientConfig {
        let name = Implementation::new("tool-attention", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(self.host.capabilities(), name)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        if let ServerRequest::PingRequest(_) = request {
            return Ok(ClientResult::empty(()));
        }
        tokio::select! {
            answer = self.host.answer(request) => Ok(ClientResult::CustomResult(CustomResult(answer?))),
            () = context.ct.cancelled() => Err(ErrorData::internal_error("the request was withdrawn", None)),
        }
    }

    async fn handle_notification(
        &self,
        notification: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        self.hear(notification).await;
        Ok(())
    }
}

impl Connection {
    /// Starts or reaches the server, and lists its tools. What a local server writes to standard error goes to `log`.
    pub async fn open(
        name: &str,
        server: &Server,
        host: Arc<dyn Host>,
        patience: Duration,
        log: Log,
    ) -> Result<(Self, Value)> {
        let open = async {
            let connection = Self::connect(name, server, host, log).await?;
            let tools = connection.list(List::Tools).await?;
            Ok((connection, tools.into()))
        };
        let opened = timeout(patience, open).await.unwrap_or_else(|_| Err(silent_for(patience)));
        opened.map_err(|error| anyhow!(Explainer::of(name, server).explain(&error)))
    }

    pub(crate) async fn connect(name: &str, server: &Server, host: Arc<dyn Host>, log: Log) -> Result<Self> {
        let listener = Listener::new(host);
        let handshake = |lifecycle| handshake(name, server, lifecycle, listener.clone(), log);
        // `initialize` comes first, since some older servers exit on any other first request, or never answer it.
        let (client, process) = match handshake(ClientLifecycleMode::Initialize).await {
            Err(error) if may_need_newest_revision(&error) && oauth::challenge_in(&error).is_none() => {
                let newest =
                    ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
                let more_telling = |later| if oauth::challenge_in(&later).is_some() { later } else { error };
                handshake(newest).await.map_err(more_telling)?
            }
            other => other?,
        };
        let (ended, is_ended) = watch::channel(false);
        let peer = client.peer().clone();
        tokio::spawn(run(client, process, ended.clone(), is_ended));
        let connection = Self { peer, listener, explainer: Explainer::of(name, server), ended };
        if !connection.has_session() {
            let changes = SubscriptionFilter::builder().tools_list_changed();
            tokio::spawn(connection.listen(changes.prompts_list_changed().resources_list_changed().build()));
        }
        Ok(connection)
    }

    pub fn peer(&self) -> &Peer<RoleClient> {
        &self.peer
    }

    /// Whether the server speaks a revision before 2026-07-28, in which it sends requests and notifications unasked.
    pub fn has_session(&self) -> bool {
        self.peer.peer_info().is_none_or(|info| info.protocol_version.has_initialize())
    }

    /// Asks a server without a session for notifications, and takes them until the future is dropped.
    pub fn listen(&self, wanted: SubscriptionFilter) -> impl Future<Output = ()> + use<> {
        let (peer, listener) = (self.peer.clone(), self.listener.clone());
        async move {
            let Ok(mut notifications) = peer.listen(wanted).await else { return };
            while let Ok(Some(notification)) = notifications.next().await {
                listener.hear(notification).await;
            }
        }
    }

    /// Lists the tools again, which also shows whether the server still answers.
    ///
    /// Many servers do one thing at a time, so a failure counts only once the calls that came earlier have ended.
    pub async fn list_tools(&self, patience: Duration) -> Result<Value> {
        self.listener.stale.send_replace(false);
        let (asked, mut listing) = (Instant::now(), pin!(self.list(List::Tools)));
        loop {
            let is_busy = self.listener.calls.any_started_by(asked);
            match timeout(patience, &mut listing).await {
                Ok(Ok(tools)) => return Ok(tools.into()),
                Ok(Err(_)) if is_busy => {
                    sleep(LIST_RETRY).await;
                    listing.set(self.list(List::Tools));
                }
                Ok(Err(error)) => bail!(self.explainer.explain(&error)),
                Err(_) if is_busy => {}
                Err(_) => return Err(silent_for(patience)),
            }
        }
    }

    /// Whether the server has announced a change of its tools, or lost a call, since they were last listed.
    pub fn is_stale(&self) -> bool {
        *self.listener.stale.borrow()
    }

    pub async fn became_stale(&self) {
        let _ = self.listener.stale.subscribe().wait_for(|stale| *stale).await;
    }

    pub fn has_ended(&self) -> bool {
        *self.ended.borrow() || self.peer.is_transport_closed()
    }

    pub async fn ended(&self) {
        let _ = self.ended.subscribe().wait_for(|ended| *ended).await;
    }

    pub(crate) fn end(&self) {
        self.ended.send_replace(true);
    }

    /// Ends the connection, and waits until the server's process is gone.
    pub async fn close(&self) {
        self.end();
        self.ended.closed().await;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.end();
    }
}

async fn handshake(
    name: &str,
    server: &Server,
    lifecycle: ClientLifecycleMode,
    listener: Listener,
    log: Log,
) -> Result<(Client, Option<Process>)> {
    match &server.transport {
        Transport::Stdio(launch) => {
            let (name, secrets) = (name.to_owned(), server.secrets.clone());
            let (mut process, (output, input)) =
                Process::spawn(launch, move |line| log(format!("{name}: {}", secrets.hide(line))))?;
            let error = tokio::select! {
                biased;
                client = listener.serve(AsyncRwTransport::new_client(output, input), lifecycle) => match client {
                    Ok(client) => return Ok((client, Some(process))),
                    Err(error) => error,
                },
                () = exited(Some(&mut process)) => ClientInitializeError::ConnectionClosed("the handshake".into()),
            };
            let is_gone = matches!(
                error,
                ClientInitializeError::ConnectionClosed(_) | ClientInitializeError::TransportError { .. }
            );
            match process.stop().await {
                Some(status) if is_gone => bail!("it exited at once ({status})"),
                _ => Err(error.into()),
            }
        }
        Transport::Http(remote) => {
            let config = StreamableHttpClientTransportConfig::with_uri(remote.url.as_str());
            let http = HttpClient::new(SignedIn::to(remote, &server.secrets).await?)?;
            let config = config.custom_headers(remote.headers.clone());
            let client =
                listener.serve(StreamableHttpClientTransport::with_client(http, config), lifecycle).await;
            Ok((client?, None))
        }
    }
}

/// Whether the server may have turned down `initialize`, which the newest revision no longer has.
fn may_need_newest_revision(error: &anyhow::Error) -> bool {
    use ClientInitializeError::{JsonRpcError, NoCompatibleProtocolVersion, TransportError};
    matches!(
        error.downcast_ref(),
        Some(JsonRpcError(_) | NoCompatibleProtocolVersion { .. } | TransportError { .. })
    )
}

/// Owns the client and the process until either of them, or the connection's owner, is done.
async fn run(
    client: Client,
    mut process: Option<Process>,
    ended: watch::Sender<bool>,
    mut is_ended: watch::Receiver<bool>,
) {
    let (cancellation, mut serving) = (client.cancellation_token(), pin!(client.waiting()));
    let is_serving = tokio::select! {
        _ = &mut serving => false,
        () = exited(process.as_mut()) => true,
        _ = is_ended.wait_for(|ended| *ended) => true,
    };
    ended.send_replace(true);
    if is_serving {
        cancellation.cancel();
        let _ = timeout(DRAIN, serving).await;
    }
    if let Some(process) = process {
        process.stop().await;
    }
}

/// A process's output stays open after its death if one of its children has inherited it.
async fn exited(process: Option<&mut Process>) {
    let Some(process) = process else { return pending().await };
    let _ = process.exited().await;
    sleep(DRAIN).await;
}

fn silent_for(patience: Duration) -> anyhow::Error {
    anyhow!("it did not answer within {} s", patience.as_secs())
}
