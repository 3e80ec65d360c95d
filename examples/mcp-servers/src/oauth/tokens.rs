//! The file that holds one server's tokens. Only the user can read it.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use rmcp::transport::auth::{AuthError, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::files::{self, read_file, write_file};
use crate::secrets::Secrets;

const FORMAT: u32 = 1;
/// rmcp refreshes a token at most this long before it expires.
const REFRESH_MARGIN_SECONDS: u64 = 30;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Tokens {
    version: u32,
    pub credentials: Option<StoredCredentials>,
    /// What the authorization server gave the gateway when it registered.
    pub client_secret: Option<String>,
}

#[derive(Clone)]
pub(super) struct TokenFile {
    path: PathBuf,
    secrets: Arc<Secrets>,
}

impl TokenFile {
    pub fn of(url: &str, secrets: &Arc<Secrets>) -> Result<Self> {
        Ok(Self {
            path: files::own_folder()?.join("tokens").join(files::hashed_name(url)),
            secrets: secrets.clone(),
        })
    }

    pub fn read(&self) -> Result<Tokens> {
        if !self.path.exists() {
            return Ok(Tokens::default());
        }
        // serde's error could quote a token.
        let parse =
            |text: &str| serde_json::from_str(text).map_err(|_| anyhow::anyhow!("it is damaged; delete it"));
        let tokens: Tokens = read_file(&self.path, parse)?;
        ensure!(tokens.version == FORMAT, "a newer mcp-gateway wrote {}", self.path.display());
        self.hide(&tokens);
        Ok(tokens)
    }

    pub fn change(&self, change: impl FnOnce(&mut Tokens)) -> Result<()> {
        let mut tokens = Tokens { version: FORMAT, ..self.read()? };
        change(&mut tokens);
        self.hide(&tokens);
        write_file(&self.path, &serde_json::to_string(&tokens)?)
    }

    /// The access token, unless it has so little time left that it may need a refresh.
    pub fn lasting_token(&self) -> Result<Option<String>, AuthError> {
        let stored = json!(self.read().map_err(store_error)?.credentials);
        let response = &stored["token_response"];
        let lifetime = stored["token_received_at"].as_u64().zip(response["expires_in"].as_u64());
        let now = SystemTime::UNIX_EPOCH.elapsed().map_err(store_error)?.as_secs();
        let lasts = lifetime
            .is_none_or(|(start, seconds)| start.saturating_add(seconds) > now + REFRESH_MARGIN_SECONDS);
        Ok(response["access_token"].as_str().filter(|_| lasts).map(str::to_owned))
    }

    /// Scopes for whose lack the server has refused a request. The next sign-in asks for them.
    ///
    /// They have a file of their own, so that noting one cannot undo another gateway's refresh.
    pub fn missing_scopes(&self) -> Result<BTreeSet<String>> {
        let path = self.path.with_extension("scopes");
        if path.exists() { read_file(&path, |text| serde_json::from_str(text)) } else { Ok(BTreeSet::new()) }
    }

    pub fn set_missing_scopes(&self, scopes: &BTreeSet<String>) -> Result<()> {
        write_file(&self.path.with_extension("scopes"), &serde_json::to_string(scopes)?)
    }

    /// Keeps other gateways from refreshing the tokens until the lock is dropped. There is none without tokens.
    pub async fn lock(&self) -> Result<Option<File>, AuthError> {
        if !self.path.exists() {
            return Ok(None);
        }
        let path = self.path.with_extension("lock");
        let lock = move || -> Result<_> {
            let mut options = File::options();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            let file = options.create(true).append(true).open(path)?;
            #[cfg(unix)]
            rustix::fs::flock(&file, rustix::fs::FlockOperation::LockExclusive)?;
            Ok(Some(file))
        };
        tokio::task::spawn_blocking(lock).await.map_err(store_error)?.map_err(store_error)
    }

    fn hide(&self, tokens: &Tokens) {
        let response = &json!(tokens.credentials)["token_response"];
        let secrets = ["access_token", "refresh_token", "id_token"].map(|key| response[key].as_str());
        for secret in secrets.into_iter().chain([tokens.client_secret.as_deref()]).flatten() {
            self.secrets.add_if_named_secret("token", secret);
        }
    }
}

pub(super) fn store_error(error: impl std::fmt::Display) -> AuthError {
    AuthError::CredentialStoreError(format!("{error:#}"))
}

#[async_trait]
impl CredentialStore for TokenFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().map_err(store_error)?.credentials)
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.change(|tokens| tokens.credentials = Some(credentials)).map_err(store_error)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.change(|tokens| tokens.credentials = None).map_err(store_error)
    }
}
