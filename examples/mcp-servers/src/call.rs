//! One call of a server's tool, with its progress and cancellation.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, ClientRequest, ContentBlock,
    ProgressNotificationParam, ProgressToken, RequestMetaObject, ServerResult,
};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{ErrorData, RoleClient, ServiceError};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::connection::Connection;

/// Further notifications are dropped until the caller has taken some.
const QUEUED_PROGRESS: usize = 1024;

pub enum CallUpdate {
    Progress(ProgressNotificationParam),
    Ended(Result<CallToolResult, CallError>),
}

pub enum CallError {
    /// The server answered with a protocol error.
    Rejected(ErrorData),
    /// No result came, so the call may or may not have taken effect.
    Lost(String),
}

/// The calls that one server is working on.
#[derive(Clone, Default)]
pub(crate) struct OpenCalls(Arc<Mutex<HashMap<ProgressToken, OpenCall>>>);

struct OpenCall {
    started: Instant,
    progress: mpsc::Sender<ProgressNotificationParam>,
}

impl OpenCalls {
    fn lock(&self) -> MutexGuard<'_, HashMap<ProgressToken, OpenCall>> {
        self.0.lock().expect("no holder of the lock panics")
    }

    pub fn any_started_by(&self, time: Instant) -> bool {
        self.lock().values().any(|call| call.started <= time)
    }

    pub fn report(&self, progress: ProgressNotificationParam) {
        if let Some(call) = self.lock().get(&progress.progress_token) {
            let _ = call.progress.try_send(progress);
        }
    }
}

/// Dropping it before it has ended cancels the call.
pub struct RunningCall<'a> {
    connection: &'a Connection,
    /// `None` once the server has answered.
    request: Option<RequestHandle<RoleClient>>,
    token: ProgressToken,
    progress: mpsc::Receiver<ProgressNotificationParam>,
}

impl Connection {
    pub async fn start_call(
        &self,
        call: CallToolRequestParams,
        meta: RequestMetaObject,
    ) -> Result<RunningCall<'_>, CallError> {
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(call));
        let request =
            self.peer.send_cancellable_request(request, PeerRequestOptions::no_options().with_meta(meta));
        let request = request.await.map_err(|error| self.call_error(error))?;
        let (token, (sender, progress)) = (request.progress_token.clone(), mpsc::channel(QUEUED_PROGRESS));
        self.listener
            .calls
            .lock()
            .insert(token.clone(), OpenCall { started: Instant::now(), progress: sender });
        Ok(RunningCall { connection: self, request: Some(request), token, progress })
    }

    /// Calls a tool and ignores its progress.
    pub async fn call(
        &self,
        call: CallToolRequestParams,
        patience: Duration,
    ) -> Result<CallToolResult, CallError> {
        let mut call = self.start_call(call, RequestMetaObject::new()).await?;
        loop {
            if let CallUpdate::Ended(result) = call.next(patience).await {
                return result;
            }
        }
    }

    fn call_error(&self, error: ServiceError) -> CallError {
        match error {
            ServiceError::McpError(error) => CallError::Rejected(error),
            error => {
                self.listener.stale.send_replace(true);
                CallError::Lost(match error {
                    ServiceError::TransportClosed => "the server stopped before it answered".to_owned(),
                    error => self.secrets.hide(&format!("{:#}", anyhow::Error::from(error))),
                })
            }
        }
    }
}

impl RunningCall<'_> {
    /// Waits for progress or the end. A server that is silent for `patience` has lost the call.
    pub async fn next(&mut self, patience: Duration) -> CallUpdate {
        let request = self.request.as_mut().expect("`next` is not called after the end");
        let response = tokio::select! {
            biased;
            Some(progress) = self.progress.recv() => return CallUpdate::Progress(progress),
            response = &mut request.rx => response.unwrap_or(Err(ServiceError::TransportClosed)),
            () = sleep(patience) => {
                let cause = format!("the server did not answer within {} s", patience.as_secs());
                return CallUpdate::Ended(Err(CallError::Lost(cause)));
            }
        };
        self.request = None;
        CallUpdate::Ended(response.map_err(|error| self.connection.call_error(error)).and_then(tool_result))
    }
}

impl Drop for RunningCall<'_> {
    fn drop(&mut self) {
        self.connection.listener.calls.lock().remove(&self.token);
        if let Some(request) = self.request.take() {
            tokio::spawn(request.cancel(None));
            // A server that leaves a call unanswered may hang, which the next listing will show.
            self.connection.listener.stale.send_replace(true);
        }
    }
}

fn tool_result(result: ServerResult) -> Result<CallToolResult, CallError> {
    match result {
        ServerResult::CallToolResult(result) => Ok(result),
        ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => {
            Ok(CallToolResult::success(Vec::new()))
        }
        ServerResult::InputRequiredResult(_) | ServerResult::CreateTaskResult(_) => Err(CallError::Lost(
            "the server asked for input or started a task, and neither is supported".into(),
        )),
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
