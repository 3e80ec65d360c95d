//! The wording of a server's failures, for the log and the model.

use std::sync::Arc;

use crate::config::Server;
use crate::secrets::Secrets;
use crate::{http, oauth};

pub(crate) struct Explainer {
    name: String,
    /// The server's URL if signing in could help, or else the reason why it could not.
    oauth_url: Result<String, &'static str>,
    secrets: Arc<Secrets>,
}

impl Explainer {
    pub fn of(name: &str, server: &Server) -> Self {
        let oauth_url = oauth::settings(server).map(|(url, _)| url.to_owned());
        Self { name: name.to_owned(), oauth_url, secrets: server.secrets.clone() }
    }

    /// Names the cause, without secrets.
    pub fn explain(&self, error: &anyhow::Error) -> String {
        self.demand_for_authorization(error).unwrap_or_else(|| {
            self.secrets.hide(&http::failure_in(error).map_or_else(|| format!("{error:#}"), http::describe))
        })
    }

    /// Says what the person must do, if the server has turned the request down for lack of authorization.
    pub fn demand_for_authorization(&self, error: &anyhow::Error) -> Option<String> {
        oauth::challenge_in(error)?;
        let url = match &self.oauth_url {
            Ok(url) => url,
            Err(reason) => return Some(format!("it asks for authorization, though {reason}")),
        };
        let wanted = match oauth::note_missing_scopes(url, &self.secrets, error) {
            true => "a further scope",
            false => "authorization",
        };
        Some(format!("it asks for {wanted}; the user must run `mcp-gateway login {}`", self.name))
    }
}
