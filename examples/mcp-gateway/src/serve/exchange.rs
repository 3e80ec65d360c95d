//! One request of the client, with the questions that it must answer on the way.
//!
//! Up to the revision of 2025-11-25 a question is a request to the client. Since 2026-07-28 it is an `input_required`
//! result, and the client repeats its request with the answer. The work is parked meanwhile, so it sees no difference.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use rmcp::model::{
    ClientCapabilities, InputRequiredResult, InputResponses, MetaObject, ProgressNotificationParam,
    RequestMetaObject, ServerRequest, ServerResult,
};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{ErrorData, Peer, RoleServer, ServiceError};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::{Context, internal, lock};

/// Past this many, the oldest is cancelled.
const PARKED_REQUESTS: usize = 256;
/// The key of the one question in a result.
const QUESTION: &str = "question";

pub type Answer = Result<Value, ErrorData>;
type Work = Pin<Box<dyn Future<Output = Result<ServerResult, ErrorData>> + Send>>;

pub struct Question {
    pub request: ServerRequest,
    pub reply: oneshot::Sender<Answer>,
}

/// The work's way to the client.
#[derive(Clone)]
pub struct Exchange {
    /// That of the latest repetition of the request.
    context: Arc<Mutex<Context>>,
    questions: mpsc::UnboundedSender<Question>,
}

pub fn has_session(context: &Context) -> bool {
    context.protocol_version().is_none_or(|version| version.has_initialize())
}

impl Exchange {
    fn context(&self) -> Context {
        lock(&self.context).clone()
    }

    pub fn has_session(&self) -> bool {
        has_session(&lock(&self.context))
    }

    pub fn capabilities(&self) -> ClientCapabilities {
        lock(&self.context).client_capabilities().unwrap_or_default()
    }

    /// The request's `_meta`, less the protocol's own keys, which describe the client's connection.
    pub fn meta(&self) -> RequestMetaObject {
        let mut meta = lock(&self.context).meta.0.0.clone();
        meta.retain(|key, _| !key.starts_with("io.modelcontextprotocol/"));
        RequestMetaObject(MetaObject(meta))
    }

    pub async fn progress(&self, mut progress: ProgressNotificationParam) {
        let context = self.context();
        if let Some(token) = context.meta.get_progress_token() {
            progress.progress_token = token;
            let _ = context.peer.notify_progress(progress).await;
        }
    }

    /// Dropping the future withdraws the question, where the revision allows that.
    pub async fn ask(&self, request: ServerRequest) -> Answer {
        if self.has_session() {
            return ask_by_request(&self.context().peer, request).await;
        }
        ask_through(&self.questions, request).await
    }
}

pub async fn ask_through(questions: &mpsc::UnboundedSender<Question>, request: ServerRequest) -> Answer {
    let (reply, answer) = oneshot::channel();
    let _ = questions.send(Question { request, reply });
    answer.await.unwrap_or_else(|_| Err(internal("the client gave no answer")))
}

pub async fn ask_by_request(client: &Peer<RoleServer>, request: ServerRequest) -> Answer {
    struct Withdrawal(Option<RequestHandle<RoleServer>>);
    impl Drop for Withdrawal {
        fn drop(&mut self) {
            if let Some(request) = self.0.take() {
                tokio::spawn(request.cancel(None));
            }
        }
    }
    let sent =
        client.send_cancellable_request(request, PeerRequestOptions::no_options()).await.map_err(internal)?;
    let mut withdrawal = Withdrawal(None);
    let response = (&mut withdrawal.0.insert(sent).rx).await;
    withdrawal.0 = None;
    match response.map_err(internal)? {
        Ok(answer) => Ok(json!(answer)),
        Err(ServiceError::McpError(error)) => Err(error),
        Err(error) => Err(internal(error)),
    }
}

/// The requests whose questions the client has yet to answer.
#[derive(Default)]
pub struct Exchanges {
    parked: Mutex<VecDeque<Parked>>,
    states: AtomicU64,
}

struct Running {
    work: Work,
    exchange: Exchange,
    questions: mpsc::UnboundedReceiver<Question>,
}

struct Parked {
    state: String,
    request: Value,
    reply: oneshot::Sender<Answer>,
    running: Running,
}

/// A request, apart from the answer that it may bring.
pub struct Asked {
    pub request: Value,
    pub state: Option<String>,
    pub responses: Option<InputResponses>,
}

impl Exchanges {
    /// Starts the work, or resumes it with the client's answer. A cancellation drops the work.
    pub async fn serve<F>(
        &self,
        asked: Asked,
        context: Context,
        work: impl FnOnce(Exchange) -> F,
    ) -> Result<ServerResult, ErrorData>
    where
        F: Future<Output = Result<ServerResult, ErrorData>> + Send + 'static,
    {
        let cancellation = context.ct.clone();
        let mut running = match self.resume(&asked) {
            Some(running) => {
                *lock(&running.exchange.context) = context;
                running
            }
            None => {
                let (sender, questions) = mpsc::unbounded_channel();
                let exchange = Exchange { context: Arc::new(Mutex::new(context)), questions: sender };
                Running { work: Box::pin(work(exchange.clone())), exchange, questions }
            }
        };
        let Question { request, reply } = tokio::select! {
            biased;
            () = cancellation.cancelled() => return Err(internal("the request was cancelled")),
            result = &mut running.work => return result,
            Some(question) = running.questions.recv() => question,
        };
        let question = serde_json::from_value(json!(request)).map_err(internal)?;
        let state = format!("{}-{}", std::process::id(), self.states.fetch_add(1, Ordering::Relaxed));
        let mut parked = lock(&self.parked);
        parked.push_back(Parked { state: state.clone(), request: asked.request, reply, running });
        if parked.len() > PARKED_REQUESTS {
            parked.pop_front();
        }
        let result = InputRequiredResult::new(Some([(QUESTION.to_owned(), question)].into()), Some(state));
        Ok(ServerResult::InputRequiredResult(result))
    }

    /// An answer counts once, and only for the very request that it was asked about.
    fn resume(&self, asked: &Asked) -> Option<Running> {
        let (state, mut parked) = (asked.state.as_ref()?, lock(&self.parked));
        let position =
            parked.iter().position(|parked| parked.state == *state && parked.request == asked.request)?;
        let Parked { reply, running, .. } = parked.remove(position)?;
        if let Some(answer) = asked.responses.as_ref().and_then(|responses| responses.get(QUESTION)) {
            let _ = reply.send(Ok(answer.clone()));
        }
        Some(running)
    }
}
