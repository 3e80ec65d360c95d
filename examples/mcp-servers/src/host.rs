//! Who answers a server's own requests, and hears its notifications.

use async_trait::async_trait;
use rmcp::ErrorData;
use rmcp::model::{
    ClientCapabilities, ErrorCode, ProgressNotificationParam, ServerNotification, ServerRequest,
};
use serde_json::Value;

/// The program on whose behalf a connection was opened.
#[async_trait]
pub trait Host: Send + Sync {
    fn capabilities(&self) -> ClientCapabilities;

    /// Answers a request for roots, elicitation or sampling. The future is dropped if the server withdraws the request.
    async fn answer(&self, request: ServerRequest) -> Result<Value, ErrorData>;

    /// Hears any notification but progress, cancellation and a change of tools.
    async fn hear(&self, notification: ServerNotification);
}

/// Whoever waits for the result of one request.
#[async_trait]
pub trait Caller: Sync {
    async fn progress(&self, progress: ProgressNotificationParam);

    /// Answers a request that came inside an `input_required` result.
    async fn answer(&self, request: ServerRequest) -> Result<Value, ErrorData>;
}

/// A host or caller that offers nothing and listens to nothing.
pub struct Unattended;

fn not_offered() -> ErrorData {
    ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "this client takes no requests", None)
}

#[async_trait]
impl Host for Unattended {
    fn capabilities(&self) -> ClientCapabilities {
        ClientCapabilities::default()
    }

    async fn answer(&self, _: ServerRequest) -> Result<Value, ErrorData> {
        Err(not_offered())
    }

    async fn hear(&self, _: ServerNotification) {}
}

#[async_trait]
impl Caller for Unattended {
    async fn progress(&self, _: ProgressNotificationParam) {}

    async fn answer(&self, _: ServerRequest) -> Result<Value, ErrorData> {
        Err(not_offered())
    }
}
