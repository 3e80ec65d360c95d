//! The connection to one server, from its handshake to its end.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientRequest, ErrorCode, Implementation, ListToolsRequest,
    PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion, SubscriptionFilter,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::Log;
use crate::call::OpenCalls;
use crate::config::{Server, Transport};
use crate::process::Process;
use crate::secrets::Secrets;

const LIST_PAGES: usize = 10_000;
const LIST_RETRY: Duration = Duration::from_secs(1);
/// For the last messages of a connection that is ending.
const DRAIN: Duration = Duration::from_millis(300);

type Client = RunningService<RoleClient, Listener>;

/// Dropping it ends the connection and the server's process.
pub struct Connection {
    pub(crate) peer: Peer<RoleClient>,
    pub(crate) listener: Listener,
    pub(crate) secrets: Arc<Secrets>,
    /// Set by whichever side ends the connection. Its one lasting receiver is dropped once the process is gone.
    ended: watch::Sender<bool>,
}

#[derive(Clone, Default)]
pub(crate) struct Listener {
    /// Whether there is a reason to list the tools again.
    pub stale: watch::Sender<bool>,
    pub calls: OpenCalls,
}

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let name = Implementation::new("tool-attention", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), name)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.stale.send_replace(true);
    }

    async fn on_progress(&self, progress: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        self.calls.report(progress);
    }
}

/// Chooses the cryptography for every HTTPS client in this process, unless that has been done.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but its alternative takes minutes to build"
)]
pub fn install_tls() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

impl Connection {
    /// Starts or reaches the server, and lists its tools. What a local server writes to standard error goes to `log`.
    pub async fn open(name: &str, server: &Server, patience: Duration, log: Log) -> Result<(Self, Value)> {
        let open = async {
            let connection = Self::connect(name, server, log).await?;
            let tools = connection.list_pages().await?;
            Ok((connection, tools))
        };
        let opened = timeout(patience, open).await.unwrap_or_else(|_| Err(silent_for(patience)));
        opened.map_err(|error| anyhow!(server.secrets.hide(&format!("{error:#}"))))
    }

    async fn connect(name: &str, server: &Server, log: Log) -> Result<Self> {
        // `initialize` comes first, since some older servers exit on any other first request, or never answer it.
        let (client, process) = match handshake(name, server, ClientLifecycleMode::Initialize, log).await {
            Err(error) if may_need_newest_revision(&error) => {
                let newest =
                    ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
                handshake(name, server, newest, log).await.map_err(|_| error)?
            }
            other => other?,
        };
        let (ended, is_ended) = watch::channel(false);
        let (peer, listener) = (client.peer().clone(), client.service().clone());
        if peer.peer_info().is_some_and(|info| !info.protocol_version.has_initialize()) {
            tokio::spawn(subscribe(peer.clone(), listener.clone()));
        }
        tokio::spawn(run(client, process, ended.clone(), is_ended));
        Ok(Self { peer, listener, secrets: server.secrets.clone(), ended })
    }

    /// Lists the tools again, which also shows whether the server still answers.
    ///
    /// Many servers do one thing at a time, so a failure counts only once the calls that came earlier have ended.
    pub async fn list_tools(&self, patience: Duration) -> Result<Value> {
        self.listener.stale.send_replace(false);
        let (asked, mut listing) = (Instant::now(), pin!(self.list_pages()));
        loop {
            let is_busy = self.listener.calls.any_started_by(asked);
            match timeout(patience, &mut listing).await {
                Ok(Ok(tools)) => return Ok(tools),
                Ok(Err(_)) if is_busy => {
                    sleep(LIST_RETRY).await;
                    listing.set(self.list_pages());
                }
                Ok(Err(error)) => bail!(self.secrets.hide(&format!("{error:#}"))),
                Err(_) if is_busy => {}
                Err(_) => return Err(silent_for(patience)),
            }
        }
    }

    /// Reads the pages as plain JSON, so that one malformed definition does not cost the others.
    async fn list_pages(&self) -> Result<Value> {
        let (mut tools, mut cursor) = (Vec::new(), None);
        for _ in 0..LIST_PAGES {
            let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let mut page = match self.peer.send_request(ClientRequest::ListToolsRequest(request)).await {
                // The server has only resources or prompts.
                Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => break,
                page => json!(page.context("cannot list its tools")?),
            };
            let listed = page.get_mut("tools").and_then(Value::as_array_mut);
            tools.append(listed.context("its answer to `tools/list` has no list of tools")?);
            cursor = page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()).map(str::to_owned);
            if cursor.is_none() {
                return Ok(tools.into());
            }
        }
        if tools.is_empty() { Ok(json!([])) } else { bail!("its list of tools does not end") }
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

    /// Ends the connection, and waits until the server's process is gone.
    pub async fn close(&self) {
        self.ended.send_replace(true);
        self.ended.closed().await;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.ended.send_replace(true);
    }
}

async fn handshake(
    name: &str,
    server: &Server,
    lifecycle: ClientLifecycleMode,
    log: Log,
) -> Result<(Client, Option<Process>)> {
    match &server.transport {
        Transport::Stdio(launch) => {
            let (name, secrets) = (name.to_owned(), server.secrets.clone());
            let (mut process, pipes) =
                Process::spawn(launch, move |line| log(format!("{name}: {}", secrets.hide(line))))?;
            let error = tokio::select! {
                biased;
                client = Listener::default().serve_with_lifecycle(pipes, lifecycle) => match client {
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
        Transport::Http { url, headers } => {
            install_tls();
            // A redirect could carry the headers to another host.
            let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::custom(|attempt| {
                let is_home =
                    attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
                if is_home && attempt.previous().len() < 5 { attempt.follow() } else { attempt.stop() }
            }));
            // Reusing a connection whose response was left unread stalls a call for 40 ms.
            let http = http.pool_max_idle_per_host(0);
            let config =
                StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers.clone());
            let transport = StreamableHttpClientTransport::with_client(http.build()?, config);
            match Listener::default().serve_with_lifecycle(transport, lifecycle).await {
                Err(error) if error.is_authorization_required() => {
                    bail!(
                        "it asks for authorization; put a valid token in `headers`, since OAuth is not supported"
                    )
                }
                client => Ok((client?, None)),
            }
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

/// In the newest revision, a server announces changes only to clients that ask.
async fn subscribe(peer: Peer<RoleClient>, listener: Listener) {
    let Ok(mut changes) = peer.listen(SubscriptionFilter::builder().tools_list_changed().build()).await
    else {
        return;
    };
    while let Ok(Some(_)) = changes.next().await {
        listener.stale.send_replace(true);
    }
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
