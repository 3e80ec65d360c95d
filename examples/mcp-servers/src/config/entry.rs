//! Reading one server's entry.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use serde_json::{Map, Value};

use super::switches::{EXCLUDING, INCLUDING, ToolSwitches};
use super::variables::{Needs, Syntax, Variables, parse_env_file};
use super::{Environment, Launch, OAuthSettings, Origin, Remote, Server, Transport};
use crate::files::{self, read_file};
use crate::secrets::Secrets;

/// The keys that are read here, and those that forbid nothing.
const KNOWN_KEYS: &str = "type command args env environment env_vars envFile cwd url httpUrl serverUrl headers \
    http_headers env_http_headers bearer_token_env_var oauth scopes disabled enabled tools description \
    default_tools_approval_mode trust autoApprove alwaysAllow timeout startup_timeout_sec startup_timeout_ms \
    tool_timeout_sec supports_parallel_tool_calls required name gallery version";
/// An unknown key with one of these in its name may forbid something.
const RESTRICTING_WORDS: [&str; 10] =
    ["allow", "approv", "block", "deny", "disab", "enab", "exclu", "inclu", "permi", "sandbox"];

pub(super) fn unknown_keys(entry: &Value) -> impl Iterator<Item = &String> {
    let is_known =
        |key: &str| KNOWN_KEYS.split(' ').chain(INCLUDING).chain(EXCLUDING).any(|known| known == key);
    let is_off = |key: &str| key == "sandboxEnabled" && entry[key] == false;
    entry.as_object().into_iter().flat_map(Map::keys).filter(move |key| !is_known(key) && !is_off(key))
}

pub(super) struct EntryReader<'a> {
    entry: &'a Value,
    variables: Variables<'a>,
    secrets: &'a Arc<Secrets>,
}

impl<'a> EntryReader<'a> {
    pub fn new(
        entry: &'a Value,
        origin: Origin<'a>,
        environment: Option<&'a Environment>,
        secrets: &'a Arc<Secrets>,
    ) -> Self {
        let variables = Variables { origin, environment, own: &entry["env"], needs: Needs::default() };
        Self { entry, variables, secrets }
    }

    pub fn into_needs(self) -> Needs {
        self.variables.needs
    }

    pub fn server(&mut self) -> Result<Server> {
        let entry = self.entry;
        ensure!(entry.is_object(), "its entry must be an object with `command` or `url`");
        for key in ["disabled", "enabled"] {
            ensure!(matches!(entry[key], Value::Null | Value::Bool(_)), "`{key}` must be true or false");
        }
        let restricts =
            |key: &&String| RESTRICTING_WORDS.iter().any(|word| key.to_lowercase().contains(word));
        if let Some(key) = unknown_keys(entry).find(restricts) {
            bail!("the gateway cannot honour its `{key}`");
        }
        let command = match &entry["command"] {
            Value::Array(_) => self.list(entry, "command")?,
            _ => self.optional(entry, &["command"])?.into_iter().collect(),
        };
        let transport = match (command.split_first(), self.optional(entry, &["httpUrl", "serverUrl", "url"])?)
        {
            (Some((command, args)), None) => Transport::Stdio(self.launch(command, args)?),
            (None, Some(url)) => Transport::Http(self.remote(url)?),
            (Some(_), Some(_)) => bail!("it has both `command` and `url`; keep one"),
            (None, None) => bail!("it has neither `command` nor `url`"),
        };
        Ok(Server {
            description: entry["description"].as_str().map(str::to_owned),
            switches: ToolSwitches::read(entry)?,
            transport,
            secrets: self.secrets.clone(),
        })
    }

    fn launch(&mut self, command: &str, first_args: &[String]) -> Result<Launch> {
        let entry = self.entry;
        let args = [first_args.to_vec(), self.list(entry, "args")?].concat();
        self.secrets.add_arguments(command.split_whitespace().skip(1).chain(args.iter().map(String::as_str)));

        let mut env = Environment::new();
        // Codex passes these on if it has them.
        for name in self.list(entry, "env_vars")? {
            env.extend(self.variables.optional(&name).map(|value| (name, value)));
        }
        if let Some(path) =
            self.optional(entry, &["envFile"])?.filter(|_| self.variables.environment.is_some())
        {
            env.extend(read_file(Path::new(&self.with_home(&path)?), parse_env_file)?);
        }
        env.iter().for_each(|(name, value)| self.secrets.add_setting(name, value));
        env.extend(self.settings("env")?);
        env.extend(self.settings("environment")?);
        Ok(Launch {
            command: self.with_home(command)?,
            args: args.iter().map(|arg| self.with_home(arg)).collect::<Result<_>>()?,
            env,
            cwd: self.optional(entry, &["cwd"])?.map(|cwd| self.with_home(&cwd)).transpose()?,
        })
    }

    fn with_home(&self, path: &str) -> Result<String> {
        Ok(match path.strip_prefix("~/") {
            Some(path) if self.variables.origin.syntax == Syntax::Editor => {
                files::home()?.join(path).display().to_string()
            }
            _ => path.to_owned(),
        })
    }

    fn remote(&mut self, url: String) -> Result<Remote> {
        self.secrets.add_setting("url", &url);
        let is_filled_in = self.variables.environment.is_some() || !url.contains(['$', '{']);
        if is_filled_in {
            let url = Url::parse(&url).context("`url` is not a URL")?;
            ensure!(matches!(url.scheme(), "http" | "https"), "`url` must start with http:// or https://");
            self.secrets.add_setting("url", url.as_str());
        }
        let headers = self.headers()?;
        ensure!(
            self.entry["type"] != "sse",
            "`type` is `sse`, the retired HTTP transport; use its Streamable HTTP `url`, or run it through mcp-remote"
        );
        let oauth = &self.entry["oauth"];
        let uses_oauth =
            *oauth != false && oauth["enabled"] != false && !headers.contains_key(&AUTHORIZATION);
        Ok(Remote { url, headers, oauth: uses_oauth.then(|| self.oauth()).transpose()? })
    }

    fn headers(&mut self) -> Result<HashMap<HeaderName, HeaderValue>> {
        let mut written = [self.settings("headers")?, self.settings("http_headers")?].concat();
        // Codex leaves out a header whose variable is not set, but insists on the token.
        for (name, variable) in self.settings("env_http_headers")? {
            written.extend(self.variables.optional(&variable).map(|value| (name, value)));
        }
        if let Some(variable) = self.optional(self.entry, &["bearer_token_env_var"])? {
            let token = self.variables.required(&variable)?.unwrap_or(variable);
            written.push(("Authorization".into(), format!("Bearer {token}")));
        }
        let mut headers = HashMap::new();
        for (name, value) in written {
            self.secrets.add_setting(&name, &value);
            // The name is not repeated, since the likeliest mistake is a whole header in its place.
            let name =
                HeaderName::try_from(name).ok().context("a key in `headers` is not a header's name")?;
            let mut value = HeaderValue::try_from(value.trim())
                .with_context(|| format!("`headers.{name}` has a character that a header cannot hold"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }

    fn oauth(&mut self) -> Result<OAuthSettings> {
        let oauth = &self.entry["oauth"];
        let mut scopes = self.list(self.entry, "scopes")?;
        match &oauth["scopes"] {
            Value::Array(_) => scopes.extend(self.list(oauth, "scopes")?),
            _ => scopes.extend(self.optional(oauth, &["scopes", "scope"])?),
        }
        let client_secret = self.optional(oauth, &["clientSecret", "client_secret"])?;
        client_secret.iter().for_each(|secret| self.secrets.add_setting("secret", secret));
        let port = oauth["callbackPort"].as_u64().or(oauth["callback_port"].as_u64());
        let redirect_uri = self.optional(oauth, &["redirectUri"])?;
        Ok(OAuthSettings {
            client_id: self.optional(oauth, &["clientId", "client_id"])?,
            client_secret,
            client_metadata_url: self.optional(oauth, &["clientMetadataUrl"])?,
            redirect_uri: redirect_uri.or(port.map(|port| format!("http://localhost:{port}/callback"))),
            scopes: scopes.iter().flat_map(|scopes| scopes.split_whitespace()).map(str::to_owned).collect(),
        })
    }

    fn settings(&mut self, key: &str) -> Result<Vec<(String, String)>> {
        let settings = match &self.entry[key] {
            Value::Null => &Map::new(),
            Value::Object(settings) => settings,
            _ => bail!("`{key}` must be an object of names and values"),
        };
        let read = |(name, value): (&String, &Value)| {
            let value = self.scalar(value, &format!("{key}.{name}"))?;
            self.secrets.add_setting(name, &value);
            Ok((name.clone(), value))
        };
        settings.iter().filter(|(_, value)| !value.is_null()).map(read).collect()
    }

    fn list(&mut self, object: &Value, key: &str) -> Result<Vec<String>> {
        let items = match &object[key] {
            Value::Null => &[][..],
            Value::Array(items) => items,
            _ => bail!("`{key}` must be a list, with one string for each item"),
        };
        items.iter().enumerate().map(|(at, item)| self.scalar(item, &format!("{key}[{at}]"))).collect()
    }

    /// The first of the keys that is given. An empty string counts as absent, as in configs that a form wrote.
    fn optional(&mut self, object: &Value, keys: &[&str]) -> Result<Option<String>> {
        let Some(key) = keys.iter().find(|key| !object[key].is_null() && object[key] != "") else {
            return Ok(None);
        };
        let text = object[key].as_str().with_context(|| format!("`{key}` must be a string"))?;
        Ok(Some(self.variables.expand(text.trim())?).filter(|text| !text.is_empty()))
    }

    fn scalar(&mut self, value: &Value, place: &str) -> Result<String> {
        match value {
            Value::String(text) => self.variables.expand(text),
            Value::Bool(_) => Ok(value.to_string()),
            // Other numbers, such as the version 1.10, would not come out as they were typed.
            Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
            _ => bail!("`{place}` must be a string"),
        }
    }
}
