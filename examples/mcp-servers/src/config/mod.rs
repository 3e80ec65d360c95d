//! The servers in a config, in any client's format.
//!
//! Entries are read by hand, since serde's errors quote the value at fault, which may be a secret.

mod entry;
mod switches;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::{BTreeMap, HashMap};
use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::{HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::{Map, Value};

use self::entry::EntryReader;
pub use self::switches::{ToolSwitches, is_enabled, matches_pattern};
pub use self::variables::{Needs, Syntax, variable_for};
use crate::files::{self, read_file};
use crate::secrets::Secrets;

/// The `version` of a config that `mcp-gateway setup` writes.
pub const FORMAT: u64 = 1;

type Environment = BTreeMap<String, String>;

#[derive(Default)]
pub struct Config {
    /// The enabled entries, by name. A mistake in one leaves the others usable.
    pub servers: BTreeMap<String, Result<Server>>,
    /// The client's file, if `mcp-gateway setup` moved the entries out of one.
    pub moved_from: Option<PathBuf>,
}

/// One server's entry, with its variables filled in.
pub struct Server {
    pub description: Option<String>,
    pub switches: ToolSwitches,
    pub(crate) transport: Transport,
    pub(crate) secrets: Arc<Secrets>,
}

pub(crate) enum Transport {
    Stdio(Launch),
    Http(Remote),
}

pub(crate) struct Launch {
    pub command: String,
    pub args: Vec<String>,
    pub env: Environment,
    pub cwd: Option<String>,
}

pub(crate) struct Remote {
    pub url: String,
    pub headers: HashMap<HeaderName, HeaderValue>,
    /// `None` if the entry brings its own authorization, or switches OAuth off.
    pub oauth: Option<OAuthSettings>,
}

pub(crate) struct OAuthSettings {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    pub redirect_uri: Option<String>,
    pub scopes: Vec<String>,
}

/// Where entries were written, which decides how their variables are read.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub syntax: Syntax,
    pub file: &'a Path,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        read_file(path, |text| Self::parse(&files::parse_settings(path, text)?, path, &environment()))
    }

    pub fn from_entries(entries: &Map<String, Value>, origin: Origin<'_>) -> Self {
        Self::from_entries_in(entries, origin, &environment())
    }

    fn parse(root: &Value, path: &Path, environment: &Environment) -> Result<Self> {
        let (entries, mut syntax) = find_entries(root, path)?;
        let moved_from = root["movedFrom"].as_str().map(PathBuf::from);
        if moved_from.is_some() {
            ensure!(root["version"] == FORMAT, "its `version` is not {FORMAT}; upgrade mcp-gateway");
            syntax = Syntax::deserialize(&root["syntax"]).context("`syntax` is wrong")?;
        }
        let origin = Origin { syntax, file: moved_from.as_deref().unwrap_or(path) };
        let servers = Self::from_entries_in(&entries, origin, environment).servers;
        Ok(Self { servers, moved_from })
    }

    fn from_entries_in(entries: &Map<String, Value>, origin: Origin<'_>, environment: &Environment) -> Self {
        // One server may print another's secret, for example one in a file that both read.
        let secrets = Arc::new(Secrets::default());
        environment.iter().for_each(|(name, value)| secrets.add_if_named_secret(name, value));
        let read = |(name, entry): (&String, _)| {
            (name.clone(), EntryReader::new(entry, origin, Some(environment), &secrets).server())
        };
        let servers = entries.iter().filter(|(_, entry)| is_enabled(entry)).map(read).collect();
        Self { servers, moved_from: None }
    }
}

impl Server {
    /// Sets a variable for a local server, unless the server's own `env` has it.
    pub fn default_env(mut self, name: &str, value: &str) -> Self {
        if let Transport::Stdio(launch) = &mut self.transport {
            launch.env.entry(name.to_owned()).or_insert(value.to_owned());
        }
        self
    }

    /// A file name that changes whenever the way to reach the server does.
    pub fn file_name(&self) -> String {
        files::hashed_name(&match &self.transport {
            Transport::Stdio(Launch { command, args, env, cwd }) => {
                format!("{command:?} {args:?} {env:?} {cwd:?}")
            }
            Transport::Http(Remote { url, headers, .. }) => {
                let headers = headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
                format!("{url} {:?}", headers.collect::<BTreeMap<_, _>>())
            }
        })
    }
}

/// What an entry would need from the client, whatever is set now. Its secrets are added to `secrets`.
///
/// # Errors
/// If the entry has a mistake, or a key whose meaning is not known.
pub fn needs(entry: &Value, origin: Origin<'_>, secrets: &Arc<Secrets>) -> Result<Needs> {
    let mut reader = EntryReader::new(entry, origin, None, secrets);
    let may_sign_in = crate::oauth::can_sign_in(&reader.server()?);
    if let Some(key) = entry::unknown_keys(entry).next() {
        bail!("the gateway cannot honour its `{key}`");
    }
    Ok(Needs { may_sign_in, ..reader.into_needs() })
}

fn environment() -> Environment {
    let variables = env::vars_os();
    variables
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

fn find_entries(root: &Value, path: &Path) -> Result<(Map<String, Value>, Syntax)> {
    let is_gemini = path.parent().is_some_and(|folder| folder.ends_with(".gemini"));
    let places = [
        ("/mcpServers", if is_gemini { Syntax::Gemini } else { Syntax::Any }),
        ("/servers", Syntax::Editor),
        ("/mcp_servers", Syntax::Literal),
        ("/mcp/servers", Syntax::Any),
        ("/mcp", Syntax::Opencode),
    ];
    // `~/.claude.json` has further servers for each project.
    let project = env::current_dir()
        .ok()
        .and_then(|folder| folder.ancestors().find_map(|folder| root["projects"].get(folder.to_str()?)));
    let (mut entries, syntax) =
        match places.iter().find_map(|(key, syntax)| Some((key, root.pointer(key)?, syntax))) {
            Some((_, Value::Object(entries), syntax)) => (entries.clone(), *syntax),
            Some((key, ..)) => bail!("`{}` must be an object, with a key for each server", &key[1..]),
            None if project.is_some_and(|project| project["mcpServers"].is_object()) => {
                (Map::new(), Syntax::ClaudeCode)
            }
            None if root["projects"].is_object() && !files::is_toml(path) => {
                bail!("it has no servers for this folder; start the gateway in one of its `projects`")
            }
            None => bail!("it has no `mcpServers`, `servers`, `mcp_servers` or `mcp` at the top"),
        };
    let project = project.unwrap_or(&Value::Null);
    entries.extend(project["mcpServers"].as_object().cloned().into_iter().flatten());
    let lists = |list: &Value, name: &str| list.as_array().map(|list| list.iter().any(|item| item == name));
    entries.retain(|name, _| {
        lists(&project["disabledMcpServers"], name) != Some(true)
            && lists(&root["mcp"]["excluded"], name) != Some(true)
            && lists(&root["mcp"]["allowed"], name) != Some(false)
    });
    Ok((entries, syntax))
}
