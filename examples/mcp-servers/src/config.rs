//! The `mcpServers` JSON of Claude Desktop, Claude Code and Cursor.
//!
//! It is read by hand, since serde's errors quote the value at fault, which may be a secret.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::env;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use serde_json::{Map, Value};

use crate::secrets::Secrets;

pub struct Config {
    /// The enabled entries, by name. A mistake in one leaves the others usable.
    pub servers: BTreeMap<String, Result<Server>>,
    pub warnings: Vec<String>,
}

/// How to reach one server.
pub struct Server {
    pub(crate) transport: Transport,
    pub(crate) secrets: Arc<Secrets>,
}

pub(crate) enum Transport {
    Stdio(Launch),
    Http { url: String, headers: HashMap<HeaderName, HeaderValue> },
}

pub(crate) struct Launch {
    pub command: String,
    pub args: Vec<String>,
    /// `None` keeps the server from inheriting the variable.
    pub env: BTreeMap<String, Option<String>>,
    pub cwd: Option<String>,
}

impl Config {
    pub fn parse(json: &str) -> Result<Self> {
        Self::parse_in(
            json,
            &env::vars_os()
                .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
                .collect(),
        )
    }

    fn parse_in(json: &str, environment: &BTreeMap<String, String>) -> Result<Self> {
        let root: Value = serde_json::from_str(json)
            .context("it is not JSON, which allows no comment or trailing comma")?;
        let entries = root.get("mcpServers").context("it has no `mcpServers` at the top")?;
        let entries =
            entries.as_object().context("`mcpServers` must be an object, with a key for each server")?;

        let mut secrets = Secrets::default();
        environment.iter().for_each(|(name, value)| secrets.add_if_named_secret(name, value));
        let (mut transports, mut warnings) = (Vec::new(), Vec::new());
        for (name, entry) in entries.iter().filter(|(_, entry)| entry["disabled"] != true) {
            let mut reader = EntryReader { environment, secrets: &mut secrets, unset: BTreeSet::new() };
            transports.push((name.clone(), reader.transport(entry)));
            // A server such as mcp-remote expands the variables of its own `env`.
            let unset = reader.unset.iter().filter(|variable| {
                entry["env"].get(variable).is_none_or(|own| own.to_string().contains("${"))
            });
            warnings.extend(unset.map(|variable| {
                format!("{name}: the variable {variable} is not set, so it was left as written")
            }));
        }
        // One server may print another's secret, for example one that both inherit.
        let secrets = Arc::new(secrets);
        let server = |transport| Server { transport, secrets: secrets.clone() };
        let servers = transports.into_iter().map(|(name, transport)| (name, transport.map(server)));
        Ok(Self { servers: servers.collect(), warnings })
    }
}

impl Server {
    /// Sets a variable for a local server, or with `None` withholds it, unless the server's own `env` has it.
    pub fn default_env(mut self, name: &str, value: Option<&str>) -> Self {
        if let Transport::Stdio(launch) = &mut self.transport {
            launch.env.entry(name.to_owned()).or_insert(value.map(str::to_owned));
        }
        self
    }
}

struct EntryReader<'a> {
    environment: &'a BTreeMap<String, String>,
    secrets: &'a mut Secrets,
    /// The variables that the entry refers to and the environment lacks.
    unset: BTreeSet<String>,
}

impl EntryReader<'_> {
    fn transport(&mut self, entry: &Value) -> Result<Transport> {
        ensure!(entry.is_object(), "its entry must be an object with `command` or `url`");
        ensure!(
            matches!(entry["disabled"], Value::Null | Value::Bool(_)),
            "`disabled` must be true or false"
        );
        match (self.optional(entry, "command")?, self.optional(entry, "url")?) {
            (Some(command), None) => self.launch(entry, command).map(Transport::Stdio),
            (None, Some(url)) => self.http(entry, url),
            (Some(_), Some(_)) => bail!("it has both `command` and `url`; keep one"),
            (None, None) => bail!("it has neither `command` nor `url`"),
        }
    }

    fn launch(&mut self, entry: &Value, command: String) -> Result<Launch> {
        let args = match &entry["args"] {
            Value::Null => &[][..],
            Value::Array(args) => args,
            _ => bail!("`args` must be a list, with one string for each argument"),
        };
        let args = args.iter().enumerate().map(|(at, arg)| self.scalar(arg, &format!("args[{at}]")));
        let args = args.collect::<Result<Vec<_>>>()?;
        self.secrets.add_arguments(command.split_whitespace().skip(1).chain(args.iter().map(String::as_str)));
        let env = self.settings(entry, "env")?.into_iter().map(|(name, value)| (name, Some(value))).collect();
        Ok(Launch { command, args, env, cwd: self.optional(entry, "cwd")? })
    }

    fn http(&mut self, entry: &Value, url: String) -> Result<Transport> {
        ensure!(
            entry["type"] != "sse",
            "`type` is `sse`, the retired HTTP transport; use its Streamable HTTP `url`, or run it through mcp-remote"
        );
        self.secrets.add_setting("url", &url);
        let url = Url::parse(&url).context("`url` is not a URL")?;
        ensure!(matches!(url.scheme(), "http" | "https"), "`url` must start with http:// or https://");
        self.secrets.add_setting("url", url.as_str());
        let mut headers = HashMap::new();
        for (name, value) in self.settings(entry, "headers")? {
            // The name is not repeated, since the likeliest mistake is a whole header in its place.
            let name =
                HeaderName::try_from(name).ok().context("a key in `headers` is not a header's name")?;
            let mut value = HeaderValue::try_from(value.trim())
                .with_context(|| format!("`headers.{name}` has a character that a header cannot hold"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(Transport::Http { url: url.into(), headers })
    }

    fn settings(&mut self, entry: &Value, key: &str) -> Result<Vec<(String, String)>> {
        let settings = match &entry[key] {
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

    /// An empty string counts as absent, as in configs that a form wrote.
    fn optional(&mut self, entry: &Value, key: &str) -> Result<Option<String>> {
        match &entry[key] {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(self.expand(text.trim())).filter(|text| !text.is_empty())),
            _ => bail!("`{key}` must be a string"),
        }
    }

    fn scalar(&mut self, value: &Value, place: &str) -> Result<String> {
        match value {
            Value::String(text) => Ok(self.expand(text)),
            Value::Bool(_) => Ok(value.to_string()),
            // Other numbers, such as the version 1.10, would not come out as they were typed.
            Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
            _ => bail!("`{place}` must be a string"),
        }
    }

    /// Fills in `${NAME}` and `${NAME:-default}` as Claude Code does, and `${env:NAME}` as Cursor does.
    fn expand(&mut self, mut text: &str) -> String {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${")
            && let Some((reference, after)) = rest.split_once('}')
        {
            let (name, default) =
                reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
            let name = name.strip_prefix("env:").unwrap_or(name);
            let value = self.environment.get(name).filter(|value| !value.is_empty() || default.is_none());
            expanded += before;
            match value.map(String::as_str).or(default) {
                Some(value) => expanded += value,
                None => {
                    expanded += &format!("${{{reference}}}");
                    self.unset.insert(name.to_owned());
                }
            }
            text = after;
        }
        expanded + text
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(entry: Value) -> Config {
        let environment =
            [("HOST", "example.org"), ("EMPTY", "")].map(|(name, value)| (name.into(), value.into()));
        Config::parse_in(&json!({"mcpServers": {"a": entry}, "theme": 1}).to_string(), &environment.into())
            .unwrap()
    }

    #[test]
    fn expands_variables_and_ignores_other_keys() {
        let args =
            json!(["${HOST}/${env:HOST}", "${EMPTY:-x}${GONE:-y}", "${GONE}", "${OWN}", "${", 80, true]);
        let mut config =
            parse(json!({"command": "run", "url": "", "args": args, "env": {"OWN": 1}, "autoApprove": []}));
        let Transport::Stdio(launch) = config.servers.remove("a").unwrap().unwrap().transport else {
            panic!()
        };
        assert_eq!(launch.args, ["example.org/example.org", "xy", "${GONE}", "${OWN}", "${", "80", "true"]);
        assert_eq!(config.warnings, ["a: the variable GONE is not set, so it was left as written"]);
    }

    #[test]
    fn names_each_mistake_without_its_value() {
        let url = "https://example.org";
        for (entry, named) in [
            (json!("hunter2"), "must be an object"),
            (json!({"comand": "hunter2"}), "neither `command` nor `url`"),
            (json!({"command": "hunter2", "url": url}), "both"),
            (json!({"command": ["hunter2"]}), "`command` must be a string"),
            (json!({"command": "x", "args": "hunter2"}), "`args` must be a list"),
            (json!({"command": "x", "args": ["x", 1.10]}), "`args[1]`"),
            (json!({"command": "x", "env": ["KEY=hunter2"]}), "`env` must be an object"),
            (json!({"command": "x", "env": {"KEY": ["hunter2"]}}), "`env.KEY`"),
            (json!({"command": "x", "disabled": "hunter2"}), "`disabled`"),
            (json!({"url": "hunter2"}), "`url` is not a URL"),
            (json!({"url": "ftp://hunter2"}), "https://"),
            (json!({"url": url, "type": "sse"}), "Streamable HTTP"),
            (json!({"url": url, "headers": {"Key: hunter2": ""}}), "`headers`"),
            (json!({"url": url, "headers": {"Key": "hunter2\nx"}}), "`headers.key`"),
        ] {
            let error = format!("{:#}", parse(entry).servers["a"].as_ref().err().unwrap());
            assert!(error.contains(named) && !error.contains("hunter2"), "{error}");
        }
    }
}
