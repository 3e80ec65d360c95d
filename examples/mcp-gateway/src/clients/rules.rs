//! What a client's settings say of servers and tools by name. Behind the gateway the client no longer sees those names.

use std::path::{Path, PathBuf};

use mcp_servers::config::matches_pattern;
use serde_json::Value;

use super::Client;

/// From the mildest to the strictest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Allow,
    /// It grants something that `setup` cannot grant under the tool's new name.
    Grant,
    Ask,
    /// It may forbid, under conditions that the gateway cannot judge.
    Unclear,
    Deny,
}

pub struct Rule {
    /// Matches a tool's name as the client spells it.
    pattern: String,
    pub effect: Effect,
    file: PathBuf,
}

impl Rule {
    pub fn objection(&self) -> String {
        format!("the gateway cannot honour the setting for `{}` in {}", self.pattern, self.file.display())
    }
}

#[derive(Default)]
pub struct Rules {
    client: Option<Client>,
    tools: Vec<Rule>,
    /// Each server that is switched off, with the file that says so.
    off: Vec<(String, PathBuf)>,
    /// A server must be in each of these lists.
    only: Vec<(Vec<String>, PathBuf)>,
    /// The names of the entries that start a gateway.
    gateways: Vec<String>,
}

impl Rules {
    pub(super) fn of(client: Client) -> Self {
        Self { client: Some(client), ..Self::default() }
    }

    pub(super) fn add(&mut self, pattern: impl Into<String>, effect: Effect, file: &Path) {
        self.tools.push(Rule { pattern: pattern.into(), effect, file: file.to_owned() });
    }

    /// A hook can refuse a call, and is chosen by a regular expression. Its plain beginning is taken to match.
    pub(super) fn add_hooks(&mut self, hooks: &Value, file: &Path) {
        let matchers = hooks.as_array().into_iter().flatten().filter_map(|hook| hook["matcher"].as_str());
        // These also match the gateway's tools, so the hook still runs.
        let is_for_all = |matcher: &str| matcher.trim_matches(['^', '$', '.', '*', '+', '_']) == "mcp";
        for matcher in matchers.flat_map(|matcher| matcher.split('|')).filter(|matcher| !is_for_all(matcher))
        {
            let Some(start) = matcher.find("mcp_") else { continue };
            let pattern = matcher[start..].replace(".*", "*").replace(".+", "*");
            let plain = pattern.split(|c: char| !c.is_alphanumeric() && !"_-*".contains(c)).next();
            self.add(format!("{}*", plain.expect("a split has a first part")), Effect::Unclear, file);
        }
    }

    pub(super) fn add_gateway(&mut self, name: &str, entry: &Value, file: &Path) {
        self.gateways.push(name.to_owned());
        let excluded = ["excludeTools", "disabled_tools"].into_iter().filter_map(|key| entry[key].as_array());
        for tool in excluded.flatten().filter_map(Value::as_str) {
            self.add(format!("{}{tool}", self.prefixes(name)[0]), Effect::Deny, file);
        }
    }

    /// Drops the rules that a later one for all tools overrides.
    pub(super) fn clear_tools(&mut self) {
        self.tools.clear();
    }

    pub(super) fn switch_off(&mut self, server: impl Into<String>, file: &Path) {
        self.off.push((server.into(), file.to_owned()));
    }

    pub(super) fn allow_only(&mut self, servers: Vec<String>, file: &Path) {
        self.only.push((servers, file.to_owned()));
    }

    /// The file that switches a server off. Only a server that the client has had can be expected in its list of allowed ones.
    pub fn server_off(&self, server: &str, is_clients: bool) -> Option<&Path> {
        let is_it = |name: &String| name.replace('/', "_").eq_ignore_ascii_case(&server.replace('/', "_"));
        let off = self.off.iter().find(|(name, _)| is_it(name)).map(|(_, file)| file);
        let unlisted = self.only.iter().find(|(names, _)| is_clients && !names.iter().any(is_it));
        off.or(unlisted.map(|(_, file)| file)).map(PathBuf::as_path)
    }

    /// The rule that decides on a tool: opencode's last, or any other client's strictest.
    pub fn deciding(&self, server: &str, tool: &str) -> Option<&Rule> {
        let mut names: Vec<_> =
            self.prefixes(server).into_iter().map(|prefix| prefix + &spelt(tool)).collect();
        if self.client == Some(Client::Gemini) {
            names.push(spelt(tool));
        }
        let matches = |rule: &Rule, names: &[String]| {
            names.iter().any(|name| matches_pattern(&self.spelt_pattern(rule), &self.folded(name)))
        };
        // A tool that is denied under its new name must not be reached through the index.
        let renamed =
            |gateway: &String| format!("{}{}__{}", self.prefixes(gateway)[0], spelt(server), spelt(tool));
        let renamed: Vec<_> = self.gateways.iter().map(renamed).collect();
        let own = format!("{}__", spelt(server));
        let by_new_name =
            self.tools.iter().rfind(|rule| rule.pattern.contains(&own) && matches(rule, &renamed));
        if let Some(denial) = by_new_name.filter(|rule| rule.effect == Effect::Deny) {
            return Some(denial);
        }
        let mut rules = self.tools.iter().filter(|rule| matches(rule, &names));
        match self.client {
            Some(Client::Opencode) => rules.rfind(|rule| rule.effect != Effect::Grant),
            _ => rules.max_by_key(|rule| rule.effect),
        }
    }

    /// A rule that may concern one of the server's tools, and that would not hold behind the gateway.
    pub fn obstacle(&self, server: &str) -> Option<&Rule> {
        let can_ask = self.client.is_some_and(Client::has_elicitation);
        let prefixes = self.prefixes(server);
        self.tools.iter().find(|rule| {
            let pattern = self.spelt_pattern(rule);
            let mut beginnings = (1..=pattern.len()).filter_map(|end| pattern.get(..end));
            (matches!(rule.effect, Effect::Grant | Effect::Unclear)
                || (rule.effect == Effect::Ask && !can_ask))
                && beginnings
                    .any(|start| prefixes.iter().any(|prefix| matches_pattern(start, &self.folded(prefix))))
        })
    }

    /// What the client puts before the names of a server's tools.
    fn prefixes(&self, server: &str) -> Vec<String> {
        let server = spelt(server);
        match self.client {
            Some(Client::Gemini) => vec![
                format!("mcp_{}_", server.strip_prefix("mcp_").unwrap_or(&server)),
                format!("{server}__"),
            ],
            Some(Client::Opencode) => vec![format!("{server}_")],
            _ => vec![format!("mcp__{server}__")],
        }
    }

    fn spelt_pattern(&self, rule: &Rule) -> String {
        // Gemini CLI shortens a long name with three dots.
        self.folded(
            &rule.pattern.replace("...", "*").replace(|c| !is_kept_in_names(c) && !"*?".contains(c), "_"),
        )
    }

    /// Codex also writes `_` for `-`.
    fn folded(&self, name: &str) -> String {
        if self.client == Some(Client::Codex) { name.replace('-', "_") } else { name.to_owned() }
    }
}

/// A server's or tool's name as clients give it to a model.
pub(super) fn spelt(name: &str) -> String {
    name.replace(|c| !is_kept_in_names(c), "_")
}

fn is_kept_in_names(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}
