//! Deciding which servers move behind the gateway, and what that changes in which file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use mcp_servers::Secrets;
use mcp_servers::config::{self, FORMAT, Needs, Origin};
use mcp_servers::files::read_settings;
use serde_json::{Map, Value, json};

use super::edit::Edit;
use super::entry;
use super::journal::Change;
use crate::clients::stored;
use crate::clients::{Client, Holds, Place, Scope, Settings, carried_allowance};

pub struct Plan<'a> {
    client: Client,
    settings: &'a Settings,
    /// For each file, in the order of their first edits.
    edits: Vec<(PathBuf, Vec<Edit>)>,
    /// The names of the gateways' entries, old and new, each with the servers behind it.
    gateways: Vec<(String, Vec<String>)>,
    pub secrets: Arc<Secrets>,
    pub notes: Vec<String>,
}

struct Moving<'a> {
    name: &'a String,
    entry: &'a Value,
    needs: Needs,
}

impl<'a> Plan<'a> {
    pub fn new(client: Client, settings: &'a Settings, kept: &[String]) -> Result<Self> {
        let (edits, gateways, secrets, notes) = Default::default();
        let mut plan = Self { client, settings, edits, gateways, secrets, notes };
        settings.places.iter().try_for_each(|place| plan.add_place(place, kept))?;
        plan.extend_lists();
        Ok(plan)
    }

    /// A config comes before the file that names it, so that an interrupted run leaves the client working.
    pub fn changes(&self) -> Result<Vec<Change>> {
        let (mut edits, ours) = (self.edits.clone(), stored::folder(self.client)?);
        edits.sort_by_key(|(file, _)| !file.starts_with(&ours));
        edits.into_iter().map(|(file, edits)| Change::of(file, edits)).collect()
    }

    fn add_place(&mut self, place: &'a Place, kept: &[String]) -> Result<()> {
        let mut groups: Vec<Vec<Moving<'_>>> = Vec::new();
        for (name, entry) in &place.entries {
            if let Some(config) = stored::config_of(self.client, entry) {
                self.gateways.push((name.clone(), servers_in(&config)?.keys().cloned().collect()));
            }
            if stored::is_gateway(entry) {
                continue;
            }
            match self.needs(place, name, entry, kept) {
                Ok(needs) => {
                    let approval = |entry| entry::approval(self.client, entry);
                    let moving = Moving { name, entry, needs };
                    match groups.iter_mut().find(|group| approval(group[0].entry) == approval(entry)) {
                        Some(group) => group.push(moving),
                        None => groups.push(vec![moving]),
                    }
                }
                Err(cause) => {
                    self.notes.push(format!("{name} stays in {}: {cause:#}.", place.file.display()))
                }
            }
        }
        if place.scope == Scope::Project && !groups.is_empty() {
            let file = place.file.display();
            self.notes
                .push(format!("{file} names paths on this computer after the change. Do not commit it."));
        }
        groups.iter().try_for_each(|group| self.add_group(place, group))
    }

    /// Fails with the reason why a server must stay where it is.
    fn needs(&self, place: &Place, name: &str, entry: &Value, kept: &[String]) -> Result<Needs> {
        let Settings { places, rules, .. } = self.settings;
        // Read first, so that the secrets of an entry that stays are hidden too.
        let needs =
            config::needs(entry, Origin { syntax: self.client.syntax(), file: &place.file }, &self.secrets);
        ensure!(!kept.iter().any(|kept| kept == name), "--keep names it");
        ensure!(config::is_enabled(entry), "it is switched off");
        if let Some(file) = rules.server_off(name, true) {
            bail!("it is switched off, or not approved, in {}", file.display());
        }
        if let Some(other) =
            places.iter().find(|other| !std::ptr::eq(*other, place) && other.entries.contains_key(name))
        {
            bail!("{} has an entry of that name too", other.file.display());
        }
        // The entry behind the gateway may have gained restrictions that this one lacks.
        for config in place.entries.values().filter_map(|entry| stored::config_of(self.client, entry)) {
            let is_other = servers_in(&config)?.get(name).is_some_and(|old| *old != self.as_moved(entry));
            ensure!(!is_other, "{} has another entry of that name; remove one of the two", config.display());
        }
        if let Some(rule) = rules.obstacle(name) {
            bail!(rule.objection());
        }
        // Some clients fall back to the retired transport by themselves.
        let url = entry["url"].as_str().and_then(|url| url.split('?').next());
        ensure!(
            !url.is_some_and(|url| url.ends_with("/sse")),
            "its URL is that of the retired HTTP+SSE transport"
        );
        needs
    }

    fn add_group(&mut self, place: &Place, group: &[Moving<'_>]) -> Result<()> {
        let client = self.client;
        let approval = entry::approval(client, group[0].entry);
        let existing = place.entries.iter().find_map(|(name, entry)| {
            let fits = entry::approval(client, entry) == approval && config::is_enabled(entry);
            Some((name.clone(), stored::config_of(client, entry).filter(|_| fits)?, entry))
        });
        let (name, config, mut gateway) = match &existing {
            Some((name, config, entry)) => (name.clone(), config.clone(), (*entry).clone()),
            None => {
                let name = self.free_name(place.scope);
                let config = stored::path(client, place, &name)?;
                let gateway = entry::new(client, &config, approval)?;
                (name, config, gateway)
            }
        };
        let stored = read_settings(&config)?;
        if existing.is_none() || stored.is_null() {
            // A config that is left from an earlier set-up must not bring its servers back.
            let head = json!({"version": FORMAT, "movedFrom": place.file, "syntax": client.syntax(), "mcpServers": {}});
            for (key, value) in head.as_object().expect("it is an object") {
                self.replace(&config, vec![key.clone()], stored.get(key), Some(value));
            }
        }

        let keys = |name: &str| [&place.keys[..], &[name.to_owned()]].concat();
        for Moving { name: server, entry, needs } in group {
            entry::pass_variables(client, &mut gateway, needs);
            entry::extend_timeout(client, &mut gateway, entry);
            if client == Client::Codex {
                entry::carry_approvals(&mut gateway, server, entry);
            }
            let old = stored["mcpServers"].get(server);
            self.replace(
                &config,
                vec!["mcpServers".into(), (*server).clone()],
                old,
                Some(&self.as_moved(entry)),
            );
            if needs.may_sign_in {
                self.notes.push(format!(
                    "If you have signed in to {server}, do so again: mcp-gateway login {server}"
                ));
            }
        }
        self.replace(&place.file, keys(&name), existing.map(|(.., entry)| entry), Some(&gateway));
        group
            .iter()
            .for_each(|moving| self.replace(&place.file, keys(moving.name), Some(moving.entry), None));

        let servers: Vec<_> = group.iter().map(|moving| moving.name.clone()).collect();
        self.notes.push(format!("Behind `{name}`, in {}: {}.", config.display(), servers.join(", ")));
        self.gateways.push((name, servers));
        Ok(())
    }

    /// The client goes on asking by its key for approvals, so the gateway need not ask as well.
    fn as_moved(&self, entry: &Value) -> Value {
        let fields = entry.as_object().into_iter().flatten();
        let kept = fields.filter(|(key, _)| Some(key.as_str()) != entry::approval_key(self.client));
        kept.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// Each scope has its own, so that a project's entry does not replace the user's. It is short, since it is in every tool's name.
    fn free_name(&self, scope: Scope) -> String {
        let word = match scope {
            Scope::User => "gateway",
            Scope::Project => "project",
            Scope::Local => "local",
        };
        let is_taken = |name: &String| {
            self.settings.places.iter().any(|place| place.entries.contains_key(name))
                || self.gateways.iter().any(|(gateway, servers)| gateway == name || servers.contains(name))
        };
        let mut names = std::iter::once(word.to_owned()).chain((2..).map(|number| format!("{word}{number}")));
        names.find(|name| !is_taken(name)).expect("there is no last number")
    }

    /// What allowed a server or its tools by name comes to allow the same behind the gateway.
    fn extend_lists(&mut self) {
        let mut appended = Vec::new();
        for list in &self.settings.lists {
            for (gateway, servers) in &self.gateways {
                for (item, server) in
                    list.items.iter().flat_map(|item| servers.iter().map(move |server| (item, server)))
                {
                    let new = match list.holds {
                        Holds::Servers => (item == server).then(|| gateway.clone()),
                        Holds::ClaudeCodeRules => carried_allowance(item, server, gateway),
                    };
                    let new =
                        new.filter(|new| !list.items.contains(new)).map(|new| (&list.file, &list.keys, new));
                    appended.extend(new.filter(|new| !appended.contains(new)));
                }
            }
        }
        for (file, keys, item) in appended {
            self.add_edit(file, Edit::Append { keys: keys.clone(), item });
        }
    }

    fn replace(&mut self, file: &Path, keys: Vec<String>, old: Option<&Value>, new: Option<&Value>) {
        self.add_edit(file, Edit::Replace { keys, old: old.cloned(), new: new.cloned() });
    }

    fn add_edit(&mut self, file: &Path, edit: Edit) {
        match self.edits.iter_mut().find(|(known, _)| known == file) {
            Some((_, edits)) => edits.push(edit),
            None => self.edits.push((file.to_owned(), vec![edit])),
        }
    }
}

fn servers_in(config: &Path) -> Result<Map<String, Value>> {
    Ok(read_settings(config)?["mcpServers"].as_object().map_or_else(Map::new, Map::clone))
}
