//! A Chat Completions client.

use std::time::Duration;
use std::{env, thread};

use serde_json::Value;

const KEY_VARIABLE: &str = "OPENAI_API_KEY";
/// The pauses before each further try, when the endpoint is busy.
const PAUSES: [Duration; 3] = [Duration::from_secs(2), Duration::from_secs(10), Duration::from_secs(40)];

pub struct Endpoint {
    url: String,
    http: ureq::Agent,
}

pub enum Failure {
    /// The endpoint turned down this request, or could not read what its model wrote.
    OfRequest(String),
    /// No other request would fare better.
    OfEndpoint(String),
}

impl Endpoint {
    pub fn new(base: &str, timeout: Duration) -> Self {
        let base = base.trim_end_matches('/').trim_end_matches("/chat/completions");
        let config = ureq::Agent::config_builder().http_status_as_error(false).timeout_global(Some(timeout));
        #[cfg(feature = "hub")]
        let config = {
            use ureq::tls::{RootCerts, TlsConfig};
            config.tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        };
        Self { url: format!("{base}/chat/completions"), http: config.build().into() }
    }

    pub fn complete(&self, body: &Value) -> Result<Value, Failure> {
        // TLS takes minutes to build, so it comes only with the feature that needs it anyway.
        if self.url.starts_with("https:") && !cfg!(feature = "hub") {
            return Err(Failure::OfEndpoint(
                "an https endpoint needs `--features eval,hub,load-dynamic`".into(),
            ));
        }
        let mut pauses = PAUSES.into_iter();
        loop {
            let (status, text) = self
                .post(body)
                .map_err(|cause| Failure::OfEndpoint(format!("no answer from {}: {cause}", self.url)))?;
            let answered = || format!("{} answered {status}: {text:.500}", self.url);
            match (status, pauses.next()) {
                (200..300, _) => {
                    return serde_json::from_str(&text).map_err(|_| Failure::OfEndpoint(answered()));
                }
                (429 | 502..=504, Some(pause)) => thread::sleep(pause),
                (400 | 413 | 422 | 500, _) => return Err(Failure::OfRequest(answered())),
                _ => return Err(Failure::OfEndpoint(answered())),
            }
        }
    }

    fn post(&self, body: &Value) -> Result<(u16, String), ureq::Error> {
        let mut request = self.http.post(&self.url).content_type("application/json");
        if let Ok(key) = env::var(KEY_VARIABLE) {
            request = request.header("authorization", format!("Bearer {key}"));
        }
        let mut response = request.send(body.to_string())?;
        Ok((response.status().as_u16(), response.body_mut().read_to_string()?))
    }
}
