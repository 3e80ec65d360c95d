//! Supplying and refreshing the access token of a server that the person has signed in to.

use std::sync::Arc;

use anyhow::Result;
use rmcp::transport::auth::{AuthError, AuthorizationManager, OAuthClientConfig};
use tokio::sync::{Mutex, RwLock};
use tokio::time::timeout;

use super::tokens::{TokenFile, store_error};
use super::{SERVER_TIMEOUT, manager};
use crate::config::Remote;
use crate::secrets::Secrets;

/// Each refresh holds this for reading.
static REFRESHES: RwLock<()> = RwLock::const_new(());

/// Waits for the refreshes that have begun. A program that exits in the middle of one loses the new tokens.
pub async fn finish_refreshes() {
    let _ = timeout(SERVER_TIMEOUT, REFRESHES.write()).await;
}

pub(crate) struct SignedIn {
    manager: Arc<Mutex<AuthorizationManager>>,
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
        Ok(Some(Self { manager: Arc::new(Mutex::new(manager)), file }))
    }

    /// The token to send, or `None` if the person must sign in again. `rejected` is one that the server turned down.
    ///
    /// Several requests and several gateways share the tokens, and a refresh may end the earlier ones. So only the
    /// first to find a token stale refreshes it. rmcp's `AuthClient` would refresh once for each of them.
    pub async fn token(&self, rejected: Option<String>) -> Result<Option<String>, AuthError> {
        if let Some(token) = self.file.lasting_token()?.filter(|token| Some(token) != rejected.as_ref()) {
            return Ok(Some(token));
        }
        let locks =
            (self.manager.clone().lock_owned().await, self.file.lock().await?, REFRESHES.read().await);
        // In a task of its own, since a request that is cancelled in the middle would lose the new tokens.
        let current = tokio::spawn(async move {
            let (manager, _file_lock, _refresh) = locks;
            let token = manager.get_access_token().await?;
            if Some(&token) != rejected.as_ref() {
                return Ok(token);
            }
            manager.refresh_token().await?;
            manager.get_access_token().await
        });
        match current.await.map_err(store_error)? {
            Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => Ok(None),
            token => token.map(Some),
        }
    }
}
