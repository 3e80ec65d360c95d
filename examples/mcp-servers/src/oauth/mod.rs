//! Signing in to a remote server, and using the tokens from then on.

mod redirect;
mod signed_in;
mod tokens;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::Url;
use reqwest::header::AUTHORIZATION;
use rmcp::transport::auth::{AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession};
use rmcp::transport::streamable_http_client::{AuthRequiredError, InsufficientScopeError};
use tokio::time::timeout;

use self::redirect::Redirect;
pub(crate) use self::signed_in::SignedIn;
pub use self::signed_in::finish_refreshes;
use self::tokens::TokenFile;
use crate::config::{OAuthSettings, Remote, Server, Transport};
use crate::connection::Connection;
use crate::explain::Explainer;
use crate::host::Unattended;
use crate::http::{HttpError, failure_in, install_tls};
use crate::secrets::Secrets;

const CLIENT_NAME: &str = "mcp-gateway";
const SERVER_TIMEOUT: Duration = Duration::from_secs(30);
const PERSON_TIMEOUT: Duration = Duration::from_secs(600);

/// Whether signing in could be of any use.
pub fn can_sign_in(server: &Server) -> bool {
    settings(server).is_ok()
}

/// The URL and the settings with which to sign in, or the reason why there are none.
pub(crate) fn settings(server: &Server) -> Result<(&str, &OAuthSettings), &'static str> {
    match &server.transport {
        Transport::Http(Remote { url, oauth: Some(settings), .. }) => Ok((url, settings)),
        Transport::Http(Remote { headers, .. }) if headers.contains_key(&AUTHORIZATION) => {
            Err("its entry gives an Authorization header")
        }
        Transport::Http(_) => Err("its entry switches `oauth` off"),
        Transport::Stdio(_) => Err("it is a local server"),
    }
}

/// Signs in, unless the server asks for nothing more and `again` is false. Returns whether it did.
///
/// `open` shows the person the page at which they give their consent.
pub async fn sign_in(name: &str, server: &Server, again: bool, open: impl FnOnce(&str)) -> Result<bool> {
    let (url, settings) =
        settings(server).map_err(|reason| anyhow!("there is no sign-in, since {reason}"))?;
    let signing_in = async {
        let file = TokenFile::of(url, &server.secrets)?;
        let challenge =
            timeout(SERVER_TIMEOUT, challenge(name, server)).await.context("it does not answer")??;
        if challenge.is_none() && !again && file.missing_scopes()?.is_empty() {
            return Ok(false);
        }
        authorize(url, settings, challenge.as_deref(), file, open).await.map(|()| true)
    };
    signing_in.await.map_err(|error: anyhow::Error| anyhow!(Explainer::of(name, server).explain(&error)))
}

/// The `WWW-Authenticate` header with which the server turns down the present tokens, if it does.
async fn challenge(name: &str, server: &Server) -> Result<Option<String>> {
    let listed = async {
        let connection = Connection::connect(name, server, Arc::new(Unattended), drop).await?;
        let tools = connection.list(crate::List::Tools).await;
        connection.close().await;
        tools
    };
    match listed.await {
        Ok(_) => Ok(None),
        Err(error) => challenge_in(&error).map(Some).ok_or(error),
    }
}

/// The challenge behind a request's failure, which is empty if the server sent a bare 401.
pub(crate) fn challenge_in(error: &anyhow::Error) -> Option<String> {
    match failure_in(error)? {
        HttpError::AuthRequired(AuthRequiredError { www_authenticate_header, .. })
        | HttpError::InsufficientScope(InsufficientScopeError { www_authenticate_header, .. }) => {
            Some(www_authenticate_header.clone())
        }
        HttpError::Auth(AuthError::AuthorizationRequired) => Some(String::new()),
        HttpError::UnexpectedServerResponse(answer) => answer.starts_with("HTTP 401").then(String::new),
        _ => None,
    }
}

async fn authorize(
    url: &str,
    settings: &OAuthSettings,
    challenge: Option<&str>,
    file: TokenFile,
    open: impl FnOnce(&str),
) -> Result<()> {
    let mut manager = manager(url, file.clone()).await?;
    let metadata = manager.resolve_metadata_from_challenge(challenge).await?.metadata;
    let takes_metadata_url = metadata.additional_fields.get("client_id_metadata_document_supported");
    let metadata_url =
        settings.client_metadata_url.clone().filter(|_| takes_metadata_url == Some(&true.into()));
    manager.set_metadata(metadata);

    // Scopes in the entry are a limit that the user has set.
    let mut scopes = settings.scopes.clone();
    if scopes.is_empty() {
        let stored = file.read()?;
        scopes = manager.select_initial_scopes(&[]).await;
        scopes.extend(file.missing_scopes()?);
        scopes.extend(stored.credentials.into_iter().flat_map(|credentials| credentials.granted_scopes));
        scopes.sort();
        scopes.dedup();
    }

    let redirect = Redirect::listen(settings.redirect_uri.as_deref()).await?;
    let (client_id, registered_secret) = match settings.client_id.clone().or(metadata_url) {
        Some(client_id) => (client_id, None),
        // rmcp would register by itself, but keeps no secret for later refreshes.
        None => {
            let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
            let client = manager.register_client(CLIENT_NAME, redirect.uri.as_str(), &scopes).await;
            let client = client.context("cannot register; give the entry an `oauth.clientId`")?;
            (client.client_id, client.client_secret)
        }
    };
    let mut request =
        AuthorizationRequest::new(redirect.uri.as_str()).with_scopes(scopes).with_initial_scope_selection();
    request.client_id = Some(client_id);
    request.client_secret = registered_secret.clone().or(settings.client_secret.clone());
    let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;

    let page = Url::parse(session.get_authorization_url())?;
    anyhow::ensure!(matches!(page.scheme(), "http" | "https"), "its sign-in page is not a web page");
    let state = parameter(&page, "state").context("the request has no state")?;
    open(page.as_str());
    let answer = timeout(PERSON_TIMEOUT, redirect.visited(&state)).await.context("nobody signed in")??;
    if let Some(error) = parameter(&answer, "error") {
        bail!("the sign-in was refused: {error}");
    }
    let _lock = timeout(SERVER_TIMEOUT, file.lock()).await.context("another gateway holds its tokens")??;
    session.handle_callback_url(answer.as_str()).await?;
    file.change(|tokens| tokens.client_secret = registered_secret)?;
    file.set_missing_scopes(&BTreeSet::new())
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

async fn manager(url: &str, file: TokenFile) -> Result<AuthorizationManager> {
    install_tls();
    let mut manager = AuthorizationManager::new(url).await?;
    manager.set_credential_store(file);
    Ok(manager)
}

/// Keeps a server's demand for further scopes for the next sign-in. Returns whether `error` is one.
pub(crate) fn note_missing_scopes(url: &str, secrets: &Arc<Secrets>, error: &anyhow::Error) -> bool {
    let Some(HttpError::InsufficientScope(lacking)) = failure_in(error) else { return false };
    if let (Some(scopes), Ok(file)) = (&lacking.required_scope, TokenFile::of(url, secrets)) {
        let _ = file.missing_scopes().and_then(|mut missing| {
            missing.extend(scopes.split_whitespace().map(str::to_owned));
            file.set_missing_scopes(&missing)
        });
    }
    true
}
