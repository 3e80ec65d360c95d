//! Supplying and refreshing the access token of a server that the person has signed in to.

use std::sync::Arc;

use anyhow::Result;
use rmcp::transport::auth::{AuthError, AuthorizationManager, OAuthClientConfig};
use tokio::sync::Mutex;

use super::manager;
use super::tokens::{TokenFile, store_error};
use crate::config::Remote;
use crate::secrets::Secrets;

pub(crate) struct SignedIn {
    manager: Mutex<AuthorizationManager>,
    file: TokenFile,
}

impl SignedIn {
    /// `None` unless the person has signed in.
    pub async fn to(remote: &Remote, secrets: &Arc<Secrets>) -> Result<Option<Self>> {
        let (Some(settings), Ok(file)) = (&remote.oauth, TokenFile::of(&remote.url, secrets)) else {
            return Ok(None);
        };
        let stored = file.read()?;
        let Some(credentials) = stored.credentials else { return Ok(None) };
        let mut manager = manager(&remote.url, file.clone()).await?;
        if !manager.initialize_from_store().await? {
            return Ok(None);
        }
        if let Some(secret) = stored.client_secret.or(settings.client_secret.clone()) {
            let client =
                OAuthClientConfig::new(credentials.client_id, &remote.url).with_client_secret(secret);
            manager.configure_client(client)?;
        }
        Ok(Some(Self { manager: Mutex::new(manager), file }))
    }

    /// The token to send, or `None` if the person must sign in again. `rejected` is one that the server turned down.
    pub async fn token(self: &Arc<Self>, rejected: Option<String>) -> Result<Option<String>, AuthError> {
        if let Some(token) = self.file.lasting_token()?.filter(|token| Some(token) != rejected.as_ref()) {
            return Ok(Some(token));
        }
        // If the request were cancelled in the middle of a refresh, the new tokens would be lost.
        let signed_in = self.clone();
        tokio::spawn(async move { signed_in.refreshed(rejected).await }).await.map_err(store_error)?
    }

    /// Several requests and several gateways share the tokens, and a refresh may end the earlier ones. So only the
    /// first to find a token stale refreshes it. rmcp's `AuthClient` would refresh once for each of them.
    async fn refreshed(&self, rejected: Option<String>) -> Result<Option<String>, AuthError> {
        let manager = self.manager.lock().await;
        let _lock = self.file.lock().await?;
        let current = async {
            let token = manager.get_access_token().await?;
            if Some(&token) != rejected.as_ref() {
                return Ok(token);
            }
            manager.refresh_token().await?;
            manager.get_access_token().await
        };
        match current.await {
            Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => Ok(None),
            token => token.map(Some),
        }
    }
}
