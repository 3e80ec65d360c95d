//! The Chat Completions client.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub const KEY_VARIABLE: &str = "OPENAI_API_KEY";
const TIMEOUT: Duration = Duration::from_secs(600);

pub struct Model {
    pub name: String,
    url: String,
    http: ureq::Agent,
}

impl Model {
    pub fn new(endpoint: &str, name: String) -> Self {
        mcp_servers::install_tls();
        let config = ureq::Agent::config_builder().http_status_as_error(false).timeout_global(Some(TIMEOUT));
        let url = format!("{}/chat/completions", endpoint.trim_end_matches('/'));
        Self { name, url, http: config.build().into() }
    }

    pub fn complete(&self, body: &Value) -> Result<Value> {
        let mut request = self.http.post(&self.url);
        if let Ok(key) = env::var(KEY_VARIABLE) {
            request = request.header("authorization", format!("Bearer {key}"));
        }
        let mut response = request.send_json(body).with_context(|| format!("cannot reach {}", self.url))?;
        let (status, text) = (response.status(), response.body_mut().read_to_string()?);
        ensure!(status.is_success(), "the endpoint answered {status}: {text:.500}");
        serde_json::from_str(&text).context("the endpoint's answer is not JSON")
    }
}
