//! The HTTP client for a remote server.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use futures::stream::BoxStream;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage};
use rmcp::service::ClientInitializeError;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::Sse;

use crate::oauth::SignedIn;

pub(crate) type HttpError = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

/// The HTTP failure behind an error. rmcp wraps it in the names of its own types, and hides its causes.
pub(crate) fn failure_in(error: &anyhow::Error) -> Option<&HttpError> {
    error.chain().find_map(|cause| match cause.downcast_ref() {
        Some(ClientInitializeError::TransportError { error, .. }) => error.error.downcast_ref(),
        _ => cause.downcast_ref(),
    })
}

/// Words a failure for a person, down to a cause such as a refused connection or an unknown certificate.
pub(crate) fn describe(failure: &HttpError) -> String {
    let HttpError::Client(error) = failure else { return failure.to_string() };
    anyhow::Chain::new(error).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Chooses the cryptography for every HTTPS client in this process, unless that has been done.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but its alternative takes minutes to build"
)]
pub fn install_tls() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Sends the person's token, and fails a request that is answered by an error without its id. rmcp would drop that
/// error, and wait forever.
#[derive(Clone)]
pub(crate) struct HttpClient {
    http: reqwest::Client,
    signed_in: Option<Arc<SignedIn>>,
}

impl HttpClient {
    pub fn new(signed_in: Option<SignedIn>) -> Result<Self> {
        install_tls();
        // A redirect could carry the headers to another host.
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::custom(|attempt| {
            let is_home =
                attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
            if is_home && attempt.previous().len() < 5 { attempt.follow() } else { attempt.stop() }
        }));
        // Reusing a connection whose response was left unread stalls a call for 40 ms.
        Ok(Self { http: http.pool_max_idle_per_host(0).build()?, signed_in: signed_in.map(Arc::new) })
    }

    /// Sends a request with the access token, and once more if the server turns that down and there is a newer one.
    async fn authorized<T, F>(&self, send: impl Fn(Option<String>) -> F) -> Result<T, HttpError>
    where
        F: Future<Output = Result<T, HttpError>>,
    {
        let Some(signed_in) = &self.signed_in else { return send(None).await };
        let token = signed_in.token(None).await?;
        match send(token.clone()).await {
            Err(refusal @ HttpError::AuthRequired(_)) if token.is_some() => {
                match signed_in.token(token.clone()).await? {
                    Some(newer) if token.as_ref() != Some(&newer) => send(Some(newer)).await,
                    _ => Err(refusal),
                }
            }
            answer => answer,
        }
    }
}

impl StreamableHttpClient for HttpClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let id = match &message {
            JsonRpcMessage::Request(request) => Some(request.id.clone()),
            _ => None,
        };
        let post = |token| {
            self.http.post_message(uri.clone(), message.clone(), session.clone(), token, headers.clone())
        };
        match self.authorized(post).await? {
            StreamableHttpPostResponse::Json(JsonRpcMessage::Error(answer), _)
                if id.is_some() && answer.id != id =>
            {
                // The prefix keeps the server's words from passing for rmcp's report of an HTTP status.
                let message = format!("an error without the request's id: {}", answer.error.message);
                Err(HttpError::UnexpectedServerResponse(message.into()))
            }
            response => Ok(response),
        }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.authorized(|token| {
            self.http.delete_session(uri.clone(), session.clone(), token, headers.clone())
        })
        .await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, HttpError> {
        let get = |token| {
            self.http.get_stream(uri.clone(), session.clone(), last_event.clone(), token, headers.clone())
        };
        self.authorized(get).await
    }
}
