//! Finding and reading the servers' entries.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use clap::{Args, ValueEnum};
use mcp_servers::config::Origin;
use mcp_servers::{Config, Server};

use crate::clients::stored;
use crate::clients::{Client, Rules};
use crate::log;

/// Passed down to servers. It lists the configs of the gateways above them, one a line.
const ANCESTORS_VARIABLE: &str = "MCP_GATEWAY_CONFIGS";

pub type Entries = BTreeMap<String, Result<Server>>;

#[derive(Args)]
pub struct Sources {
    /// A file of servers, in any client's format. Without it, the servers of `--client`.
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The client to suit, whatever name it gives itself.
    #[arg(long, value_name = "NAME")]
    pub client: Option<Client>,
}

/// The servers, before the client's own settings are applied.
#[derive(Default)]
pub struct Inputs {
    entries: Entries,
    /// Whether `setup` moved the entries out of the client's files.
    were_moved: bool,
    /// Whether the entries are or were the client's own.
    are_clients: bool,
}

impl Sources {
    pub fn read(&self) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        match (&self.config, self.client) {
            (Some(path), _) => inputs.add_file(path)?,
            (None, Some(client)) => inputs.add_client(client)?,
            (None, None) => {
                bail!("give --config FILE or --client NAME, or start with `mcp-gateway setup CLIENT`")
            }
        }
        let entries = &inputs.entries;
        ensure!(!entries.is_empty(), "there is no enabled server");
        if entries.values().all(Result::is_err) {
            let mistakes = entries
                .iter()
                .filter_map(|(name, server)| Some(format!("\n{name}: {:#}", server.as_ref().err()?)));
            bail!("no server can be used:{}", mistakes.collect::<String>());
        }
        Ok(inputs)
    }

    /// Each named source's servers, or else those that `setup` has moved for any client.
    pub fn read_or_all(&self) -> Result<Vec<(String, Result<Server>)>> {
        if self.config.is_some() || self.client.is_some() {
            return Ok(self.read()?.entries.into_iter().collect());
        }
        let mut servers = Vec::new();
        for client in Client::value_variants() {
            for path in stored::all(*client)? {
                let mut inputs = Inputs::default();
                inputs.add_file(&path)?;
                servers.extend(inputs.entries);
            }
        }
        Ok(servers)
    }
}

impl Inputs {
    fn add_file(&mut self, path: &Path) -> Result<()> {
        let config = Config::read(path)?;
        self.were_moved = config.moved_from.is_some();
        self.are_clients = self.were_moved;
        let path = path.canonicalize()?.display().to_string();
        let ancestors = env::var(ANCESTORS_VARIABLE).unwrap_or_default();
        ensure!(
            ancestors.lines().all(|ancestor| ancestor != path),
            "{path} lists the gateway as one of its own servers; give the gateway a file of its own"
        );
        for (name, server) in config.servers {
            // A slash would end the server's name in a tool's id.
            let name = name.replace('/', "_");
            let server = match name.trim() {
                "" => Err(anyhow!("its name is empty")),
                _ => server
                    .map(|server| server.default_env(ANCESTORS_VARIABLE, &format!("{ancestors}\n{path}"))),
            };
            let is_new = self.entries.insert(name.clone(), server).is_none();
            ensure!(is_new, "two servers are named {name}; `/` is read as `_`");
        }
        Ok(())
    }

    /// The servers that the client would use in this folder, behind a gateway or not.
    fn add_client(&mut self, client: Client) -> Result<()> {
        let places = client.settings()?.places;
        let mut direct = Entries::new();
        for mut place in places {
            for path in place.entries.values().filter_map(|entry| stored::config_of(client, entry)) {
                self.add_file(&path)?;
            }
            place.entries.retain(|_, entry| !stored::is_gateway(entry));
            let config =
                Config::from_entries(&place.entries, Origin { syntax: client.syntax(), file: &place.file });
            direct.extend(config.servers.into_iter().map(|(name, server)| (name.replace('/', "_"), server)));
        }
        self.entries.extend(direct);
        (self.were_moved, self.are_clients) = (false, true);
        Ok(())
    }

    /// The servers that the client's settings leave on, and those settings' rules for single tools.
    ///
    /// The settings are read at each start, since they differ from project to project, and change.
    pub fn under(mut self, client: Option<Client>) -> (Entries, Rules) {
        let settings = match client.filter(|_| mcp_servers::files::home().is_ok()).map(Client::settings) {
            None => return (self.entries, Rules::default()),
            Some(Ok(settings)) => settings,
            Some(Err(error)) => {
                let stopped = |name| (name, Err(anyhow!("the client's settings may forbid it: {error:#}")));
                return (self.entries.into_keys().map(stopped).collect(), Rules::default());
            }
        };
        self.entries.retain(|name, _| {
            let own_entry =
                settings.places.iter().find(|place| self.were_moved && place.entries.contains_key(name));
            let cause = settings
                .rules
                .server_off(name, self.are_clients)
                .or(own_entry.map(|place| place.file.as_path()));
            cause
                .inspect(|file| {
                    log::line(format!("{name} is switched off or replaced by {}", file.display()))
                })
                .is_none()
        });
        (self.entries, settings.rules)
    }
}
