//! One request to a server, with its progress, its rounds of input and its cancellation.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, ClientRequest, ContentBlock, GetExtensions,
    GetMeta, InputRequest, InputRequiredResult, InputResponses, ProgressNotificationParam, ProgressToken,
    RequestMetaObject, ServerRequest, ServerResult,
};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{ErrorData, RoleClient, ServiceError};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::connection::Connection;
use crate::host::Caller;
use crate::http::{HttpError, failure_in};

/// Further notifications are dropped until the caller has taken some.
const QUEUED_PROGRESS: usize = 1024;
/// The wait before a request is sent again with only its state. It doubles each time.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const ROUNDS: usize = 300;

pub enum CallError {
    /// The server answered with a protocol error.
    Rejected(ErrorData),
    /// The server turned the request down for lack of authorization, so nothing ran.
    Unauthorized(String),
    /// No result came, so the call may or may not have taken effect.
    Lost(String),
}

/// The calls that one server is working on.
#[derive(Clone, Default)]
pub(crate) struct OpenCalls(Arc<Mutex<HashMap<ProgressToken, OpenCall>>>);

/// It travels with its request to the transport, and has ended once nobody receives its progress.
#[derive(Clone)]
struct OpenCall {
    started: Instant,
    progress: mpsc::Sender<ProgressNotificationParam>,
}

impl OpenCalls {
    fn lock(&self) -> MutexGuard<'_, HashMap<ProgressToken, OpenCall>> {
        self.0.lock().expect("no holder of the lock panics")
    }

    /// Notes a request just before it is sent, so that even its first progress finds the caller.
    pub fn open(&self, request: &ClientRequest) {
        let call = request.extensions().get::<OpenCall>().cloned();
        let mut calls = self.lock();
        calls.retain(|_, call| !call.progress.is_closed());
        calls.extend(request.get_meta().get_progress_token().zip(call));
    }

    pub fn any_started_by(&self, time: Instant) -> bool {
        self.lock().values().any(|call| call.started <= time && !call.progress.is_closed())
    }

    pub fn report(&self, progress: &ProgressNotificationParam) {
        if let Some(call) = self.lock().get(&progress.progress_token) {
            let _ = call.progress.try_send(progress.clone());
        }
    }
}

/// Dropping it before the server has answered cancels the request.
struct RunningCall<'a> {
    connection: &'a Connection,
    /// `None` once the server has answered.
    request: Option<RequestHandle<RoleClient>>,
}

impl Drop for RunningCall<'_> {
    fn drop(&mut self) {
        if let Some(request) = self.request.take() {
            tokio::spawn(request.cancel(None));
            // A server that leaves a call unanswered may hang, which the next listing will show.
            self.connection.listener.stale.send_replace(true);
        }
    }
}

impl Connection {
    /// Calls a tool, as [`request`](Self::request) does.
    pub async fn call(
        &self,
        call: CallToolRequestParams,
        meta: RequestMetaObject,
        patience: Duration,
        caller: &dyn Caller,
    ) -> Result<CallToolResult, CallError> {
        tool_result(self.request(CallToolRequest::new(call).into(), meta, patience, caller).await?)
    }

    /// Waits for the final result. A server that is silent for `patience` has lost the request, and dropping the future cancels it.
    pub async fn request(
        &self,
        mut request: ClientRequest,
        meta: RequestMetaObject,
        patience: Duration,
        caller: &dyn Caller,
    ) -> Result<ServerResult, CallError> {
        let mut pause = FIRST_PAUSE;
        for round in 0..ROUNDS {
            let InputRequiredResult { input_requests, request_state, .. } =
                match self.round(request.clone(), meta.clone(), patience, caller).await {
                    Ok(ServerResult::InputRequiredResult(input)) => input,
                    // An earlier round may have begun the work.
                    Err(CallError::Unauthorized(cause)) if round > 0 => return Err(CallError::Lost(cause)),
                    result => return result,
                };
            let mut answers = InputResponses::new();
            for (key, question) in input_requests.into_iter().flatten() {
                let answer = caller.answer(as_request(question)?).await;
                let unanswered =
                    |error| CallError::Lost(format!("the server's question got no answer: {error}"));
                answers.insert(key, answer.map_err(unanswered)?);
            }
            if answers.is_empty() {
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(2 * pause);
            }
            let (responses, state) = match &mut request {
                ClientRequest::CallToolRequest(it) => {
                    (&mut it.params.input_responses, &mut it.params.request_state)
                }
                ClientRequest::GetPromptRequest(it) => {
                    (&mut it.params.input_responses, &mut it.params.request_state)
                }
                ClientRequest::ReadResourceRequest(it) => {
                    (&mut it.params.input_responses, &mut it.params.request_state)
                }
                _ => return Err(CallError::Lost("the server asked for input where MCP allows none".into())),
            };
            (*responses, *state) = (Some(answers).filter(|answers| !answers.is_empty()), request_state);
        }
        Err(CallError::Lost(format!("the server asked for input {ROUNDS} times")))
    }

    async fn round(
        &self,
        mut request: ClientRequest,
        meta: RequestMetaObject,
        patience: Duration,
        caller: &dyn Caller,
    ) -> Result<ServerResult, CallError> {
        let (sender, mut progress) = mpsc::channel(QUEUED_PROGRESS);
        request.extensions_mut().insert(OpenCall { started: Instant::now(), progress: sender });
        let request =
            self.peer.send_cancellable_request(request, PeerRequestOptions::no_options().with_meta(meta));
        let request = request.await.map_err(|error| self.call_error(error))?;
        let mut running = RunningCall { connection: self, request: None };
        let request = running.request.insert(request);
        let response = loop {
            tokio::select! {
                biased;
                Some(progress) = progress.recv() => caller.progress(progress).await,
                response = &mut request.rx => break response.unwrap_or(Err(ServiceError::TransportClosed)),
                () = sleep(patience) => {
                    return Err(CallError::Lost(format!("the server did not answer within {} s", patience.as_secs())));
                }
            }
        };
        running.request = None;
        response.map_err(|error| self.call_error(error))
    }

    fn call_error(&self, error: ServiceError) -> CallError {
        let failure = match error {
            ServiceError::McpError(error) => return CallError::Rejected(error),
            ServiceError::TransportClosed => CallError::Lost("the server stopped before it answered".into()),
            error => {
                let error = error.into();
                // A remote server that has forgotten the session refuses every further request in it.
                if let Some(HttpError::UnexpectedServerResponse(_)) = failure_in(&error) {
                    self.end();
                }
                match self.explainer.demand_for_authorization(&error) {
                    Some(demand) => CallError::Unauthorized(demand),
                    None => CallError::Lost(self.explainer.explain(&error)),
                }
            }
        };
        self.listener.stale.send_replace(true);
        failure
    }
}

fn as_request(question: InputRequest) -> Result<ServerRequest, CallError> {
    serde_json::from_value(json!(question))
        .map_err(|_| CallError::Lost("the server asked for input of an unknown kind".into()))
}

fn tool_result(result: ServerResult) -> Result<CallToolResult, CallError> {
    match result {
        ServerResult::CallToolResult(result) => Ok(result),
        ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => {
            Ok(CallToolResult::success(Vec::new()))
        }
        ServerResult::CreateTaskResult(_) => {
            Err(CallError::Lost("the server started a task, which is not supported".into()))
        }
        // It does not fit MCP's schema, but a model can still read it.
        other => {
            let other = json!(other);
            let content = vec![ContentBlock::text(other.to_string())];
            Ok(if other["isError"] == true {
                CallToolResult::error(content)
            } else {
                CallToolResult::success(content)
            })
        }
    }
}
