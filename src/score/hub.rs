//! Fetching a model by name.

use std::env;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tempfile::TempDir;
use ureq::config::RedirectAuthHeaders;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

use super::onnx::folder::{POOLING, TOKENIZER, WEIGHTS};
use crate::error::{Error, ErrorKind, Result};
use crate::{json, text};

/// The most that one ONNX file can hold.
const FILE_BYTES: u64 = 2 << 30;
/// How long a server may stay silent. A slow download is never cut off.
const PATIENCE: Duration = Duration::from_secs(120);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

type DownloadProgress = dyn Fn(&str, u64, Option<u64>) + Send + Sync;

/// Downloads a model from Hugging Face, once, into a folder that [`OnnxEmbedder`](super::OnnxEmbedder) loads.
///
/// ```no_run
/// use tool_attention::score::{Hub, OnnxEmbedder};
///
/// let embedder = OnnxEmbedder::load(Hub::new().download(Hub::DEFAULT_MODEL)?)?;
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Hub {
    endpoint: String,
    token: Option<String>,
    /// The user's own token is meant for the environment's endpoint alone.
    login: Option<String>,
    cache: Option<PathBuf>,
    offline: bool,
    revision: String,
    weights: Option<String>,
    progress: Option<Arc<DownloadProgress>>,
}

impl Hub {
    /// all-MiniLM-L6-v2, quantised to int8: English, 384 dimensions, 23 MB.
    pub const DEFAULT_MODEL: &str = "Xenova/all-MiniLM-L6-v2";

    /// Reads `HF_ENDPOINT`, `HF_HOME`, `HF_HUB_OFFLINE`, and `HF_TOKEN` or the token of `hf auth login`, as `huggingface_hub` does.
    pub fn new() -> Self {
        Self::from_variables(|name| env::var(name).ok())
    }

    fn from_variables(raw: impl Fn(&str) -> Option<String>) -> Self {
        let variable = |name: &str| trimmed(&raw(name)?);
        let is_on = |value: String| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase());
        let path = |name| Some(expand(&variable(name)?, variable));
        let caches = || path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let home = path("HF_HOME").or_else(|| Some(caches()?.join("huggingface")));
        let given = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN"));
        let file = path("HF_TOKEN_PATH").or_else(|| Some(home.as_ref()?.join("token")));
        // `hf auth login` writes that file.
        let saved = || trimmed(&fs::read_to_string(file?).ok()?);
        let withholds_token = variable("HF_HUB_DISABLE_IMPLICIT_TOKEN").is_some_and(is_on);
        Self {
            endpoint: variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            token: None,
            login: if withholds_token { None } else { given.or_else(saved) },
            cache: home.map(|home| home.join("tool-attention")),
            offline: variable("HF_HUB_OFFLINE")
                .or_else(|| variable("TRANSFORMERS_OFFLINE"))
                .is_some_and(is_on),
            revision: "main".into(),
            weights: None,
            progress: None,
        }
    }

    /// Downloads from a mirror. The user's own token is not sent there.
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        Self { endpoint: url.into(), login: None, ..self }
    }

    /// The access token for a private model. It is sent only over HTTPS or to this machine, and follows no redirect to another host.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Keeps models under this folder, in place of `~/.cache/huggingface/tool-attention`.
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// Takes this branch, tag or commit in place of `main`. A commit gives every machine the same model.
    pub fn revision(self, revision: impl Into<String>) -> Self {
        Self { revision: revision.into(), ..self }
    }

    /// Takes this ONNX file of the repository. The default is `model_quantized.onnx`, or else `model.onnx`, in `onnx/` or at the top.
    pub fn weights(self, file: impl Into<String>) -> Self {
        Self { weights: Some(file.into()), ..self }
    }

    /// Calls `report` with a file's name, the bytes received, and its size if known.
    pub fn progress(self, report: impl Fn(&str, u64, Option<u64>) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(report)), ..self }
    }

    /// Returns the folder of `model`, named as `owner/name`. It blocks while downloading; a cached model needs no network.
    ///
    /// # Errors
    /// If the model cannot be fetched whole, or has no ONNX file. Nothing is then left in the cache.
    pub fn download(&self, model: &str) -> Result<PathBuf> {
        let folder = self.folder(model)?;
        if folder.is_dir() {
            return Ok(folder);
        }
        let failed = |cause: String| Error::scorer(format!("cannot download `{model}`: {cause}"));
        if self.offline {
            return Err(failed(format!("HF_HUB_OFFLINE is set, and `{}` does not exist", folder.display())));
        }
        // The folder takes the model's place in one rename, or else is removed.
        let parent = folder.parent().expect("a revision's folder is inside its model's");
        let partial = fs::create_dir_all(parent).and_then(|()| TempDir::with_prefix_in(".part-", parent));
        let partial = partial.map_err(|cause| failed(unwritable(parent, cause)))?;
        self.fetch_model(model, partial.path()).map_err(failed)?;
        match fs::rename(&partial, &folder) {
            // Another process may have finished first, which is as good.
            Err(cause) if !folder.is_dir() => Err(failed(unwritable(&folder, cause))),
            _ => Ok(folder),
        }
    }

    fn folder(&self, model: &str) -> Result<PathBuf> {
        let invalid = |message: String| Error::new(ErrorKind::Configuration, message);
        let is_plain = |part: &str| !part.is_empty() && !part.starts_with('.') && escape(part) == part;
        let Some((owner, name)) = model.split_once('/').filter(|(a, b)| is_plain(a) && is_plain(b)) else {
            let model = text::excerpt(model, 200);
            return Err(invalid(format!(
                "`{model}` is not a model's name, such as `{}`",
                Self::DEFAULT_MODEL
            )));
        };
        for path in self.weights.iter().chain([&self.revision]) {
            if path.split('/').any(|part| part.is_empty() || part.starts_with('.')) {
                return Err(invalid(format!("`{path}` is not the name of a revision or a file")));
            }
        }
        let cache =
            self.cache.as_ref().ok_or_else(|| invalid("there is no home folder; set HF_HOME".into()))?;
        let variant = self.weights.as_deref().map(|file| format!("+{}", escape(file))).unwrap_or_default();
        Ok(cache.join(owner).join(name).join(escape(&self.revision) + &variant))
    }

    fn fetch_model(&self, model: &str, into: &Path) -> Result<(), String> {
        let repository = self.repository(model)?;
        let fetch = |file: &str, saved_as: &str| self.fetch(&repository, file, &into.join(saved_as));
        if !fetch(TOKENIZER, TOKENIZER)? {
            return Err(format!(
                "it has no `{TOKENIZER}` at `{}`; check the name and the revision",
                self.revision
            ));
        }
        // A proxy's sign-in page would otherwise stay in the cache for ever.
        let tokenizer = fs::read_to_string(into.join(TOKENIZER)).unwrap_or_default();
        json::parse::<serde::de::IgnoredAny>(&tokenizer)
            .map_err(|_| format!("`{TOKENIZER}` is not JSON; check HF_ENDPOINT and any proxy"))?;
        fetch(POOLING, POOLING)?;
        let candidates = match &self.weights {
            Some(file) => vec![(file.as_str(), "model.onnx")],
            None => WEIGHTS.map(|file| (file, file)).into(),
        };
        for (file, saved_as) in &candidates {
            if fetch(file, saved_as)? {
                return Ok(());
            }
        }
        let tried = candidates.iter().map(|(file, _)| *file).collect::<Vec<_>>().join(", ");
        Err(format!(
            "it has none of {tried}; choose an ONNX export of the model, or name the file with `Hub::weights`"
        ))
    }

    fn repository(&self, model: &str) -> Result<Repository, String> {
        let endpoint = self.endpoint.trim_end_matches('/');
        let uri =
            endpoint.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let uri = uri.ok_or("the endpoint must be a URL such as `https://huggingface.co`")?;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let is_https = uri.scheme_str() == Some("https");
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .https_only(is_https)
            .proxy(ureq::Proxy::try_from_env().filter(|_| !is_local))
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_connect(Some(PATIENCE))
            .timeout_per_read(Some(PATIENCE))
            .user_agent(concat!("tool-attention/", env!("CARGO_PKG_VERSION")));
        Ok(Repository {
            client: config.build().new_agent(),
            url: format!("{endpoint}/{model}/resolve/{}", escape(&self.revision)),
            token: self.token.clone().or(self.login.clone()).filter(|_| is_https || is_local),
        })
    }

    /// Whether the repository has the file.
    fn fetch(&self, repository: &Repository, file: &str, path: &Path) -> Result<bool, String> {
        let Some(body) = repository.get(file)? else { return Ok(false) };
        let size = body.content_length();
        if size.is_some_and(|size| size > FILE_BYTES) {
            return Err(format!("`{file}` is over the limit of {FILE_BYTES} bytes; choose a smaller model"));
        }
        let mut reader = body.into_with_config().limit(FILE_BYTES).reader();
        let created = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(path));
        let mut writer = created.map_err(|cause| unwritable(path, cause))?;
        let (mut buffer, mut received) = (vec![0; 1 << 16], 0);
        loop {
            self.progress.iter().for_each(|report| report(file, received, size));
            let length = reader
                .read(&mut buffer)
                .map_err(|cause| format!("`{file}` broke off: {cause}; try again"))?;
            if length == 0 {
                return writer.sync_all().map(|()| true).map_err(|cause| unwritable(path, cause));
            }
            writer.write_all(&buffer[..length]).map_err(|cause| unwritable(path, cause))?;
            received += length as u64;
        }
    }
}

impl Default for Hub {
    fn default() -> Self {
        Self::new()
    }
}

debug_fields!(Hub, |hub| cache: hub.cache, revision: hub.revision);

struct Repository {
    client: ureq::Agent,
    url: String,
    token: Option<String>,
}

impl Repository {
    fn get(&self, file: &str) -> Result<Option<ureq::Body>, String> {
        let path = file.split('/').map(escape).collect::<Vec<_>>().join("/");
        let mut request = self.client.get(format!("{}/{path}", self.url));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        match request.call() {
            Ok(response) => Ok(Some(response.into_body())),
            Err(ureq::Error::StatusCode(404)) => Ok(None),
            Err(ureq::Error::StatusCode(status @ (401 | 403))) => Err(format!(
                "`{file}` was refused with status {status}; check the name, and for a private or gated model set HF_TOKEN"
            )),
            Err(cause) => Err(format!(
                "`{file}`: {cause}; check the network and HF_ENDPOINT, or load a local folder with `OnnxEmbedder::load`"
            )),
        }
    }
}

fn trimmed(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// Expands a leading `~`, `$NAME` and `${NAME}`, which no shell has done for a value from a `.env` file or a service's settings.
fn expand(path: &str, variable: impl Fn(&str) -> Option<String>) -> PathBuf {
    let home = || env::home_dir()?.into_os_string().into_string().ok();
    let path = shellexpand::env_with_context_no_errors(path, variable);
    shellexpand::tilde_with_context(&path, home).into_owned().into()
}

fn escape(part: &str) -> String {
    utf8_percent_encode(part, ESCAPED).to_string()
}

fn unwritable(path: &Path, cause: impl Display) -> String {
    format!("cannot write `{}`: {cause}; set HF_HOME to a folder with room", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hub(variables: &[(&str, &str)]) -> Hub {
        Hub::from_variables(|name| {
            variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
        })
    }

    #[test]
    fn the_environment_sets_the_endpoint_and_the_cache() {
        let hub =
            hub(&[("HF_ENDPOINT", "http://127.0.0.1:1/hf/"), ("HF_HOME", "/models")]).revision("refs/pr/1");
        assert_eq!(hub.repository("a/b").unwrap().url, "http://127.0.0.1:1/hf/a/b/resolve/refs%2Fpr%2F1");
        assert_eq!(hub.folder("a/b").unwrap(), Path::new("/models/tool-attention/a/b/refs%2Fpr%2F1"));
    }

    #[test]
    fn a_token_goes_only_where_it_is_safe_and_meant() {
        let token = |hub: Hub| hub.repository("a/b").unwrap().token;
        let at = |endpoint| hub(&[("HF_TOKEN", "secret\n"), ("HF_ENDPOINT", endpoint)]);
        for endpoint in ["", "https://mirror.invalid", "http://localhost:1", "http://[::1]:1"] {
            assert_eq!(token(at(endpoint)).as_deref(), Some("secret"), "{endpoint}");
        }
        assert_eq!(token(at("http://mirror.invalid")), None);
        assert_eq!(token(at("").endpoint("https://mirror.invalid")), None);
        assert!(!format!("{:?}", at("")).contains("secret"));
    }

    #[test]
    fn offline_mode_names_the_missing_folder() {
        let hub = hub(&[("HF_HUB_OFFLINE", "TRUE"), ("HF_HOME", "absent"), ("HF_ENDPOINT", "no URL")]);
        let error = hub.download("a/b").unwrap_err().to_string();
        assert!(error.contains("HF_HUB_OFFLINE") && error.contains("absent"), "{error}");
    }

    #[test]
    fn a_folder_may_hold_a_tilde_and_variables() {
        let cache = |name, value| hub(&[(name, value), ("DATA", "/data"), ("MINE", "~/x")]).cache.unwrap();
        let home = env::home_dir().unwrap();
        assert_eq!(cache("HF_HOME", "~/models"), home.join("models/tool-attention"));
        assert_eq!(
            cache("HF_HOME", "$DATA/a${DATA}b/$UNSET/~"),
            Path::new("/data/a/datab/$UNSET/~/tool-attention")
        );
        assert_eq!(cache("HF_HOME", "$MINE/hf"), home.join("x/hf/tool-attention"));
        assert_eq!(cache("XDG_CACHE_HOME", "~/c"), home.join("c/huggingface/tool-attention"));
    }

    #[test]
    fn the_token_of_a_login_counts_after_the_variables() {
        let folder = TempDir::new().unwrap();
        let folder = folder.path();
        fs::write(folder.join("token"), "saved\r\n").unwrap();
        let token =
            |extra| hub(&[("HF_HOME", folder.to_str().unwrap()), extra]).repository("a/b").unwrap().token;
        assert_eq!(token(("HF_TOKEN", "")).as_deref(), Some("saved"));
        assert_eq!(token(("HF_TOKEN", "given")).as_deref(), Some("given"));
        assert_eq!(token(("HUGGING_FACE_HUB_TOKEN", "older")).as_deref(), Some("older"));
        assert_eq!(token(("HF_TOKEN_PATH", "$HF_HOME/absent")), None);
        assert_eq!(token(("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")), None);
    }
}
