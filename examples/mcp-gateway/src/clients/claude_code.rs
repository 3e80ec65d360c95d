//! Claude Code's files.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;
use mcp_servers::files::{path_from, read_settings};
use serde_json::{Value, json};
use tool_attention::ToolRegistry;

use super::rules::spelt;
use super::{Effect, Folders, Holds, Rules, Scope, Settings, files_in, front_matter, strings};

const MANAGED_FOLDER: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else if cfg!(windows) {
    r"C:\Program Files\ClaudeCode"
} else {
    "/etc/claude-code"
};

/// Its search is on, unless it is switched off or requests go to another host than Anthropic's.
pub(super) fn has_search() -> bool {
    match env::var("ENABLE_TOOL_SEARCH").ok().filter(|value| !value.is_empty()) {
        Some(value) => !["false", "0", "no", "off"].contains(&value.to_lowercase().as_str()),
        None => env::var("ANTHROPIC_BASE_URL")
            .map_or(true, |url| url.is_empty() || url.contains("//api.anthropic.com")),
    }
}

pub(super) fn read(folders: &Folders, settings: &mut Settings) -> Result<()> {
    let moved = path_from("CLAUDE_CONFIG_DIR");
    let state_file = moved.as_ref().unwrap_or(&folders.home).join(".claude.json");
    let mut own_folders = vec![moved.unwrap_or_else(|| folders.home.join(".claude"))];
    for folder in folders.in_repository().into_iter().map(|folder| folder.join(".claude")) {
        if !own_folders.contains(&folder) {
            own_folders.push(folder);
        }
    }

    let state = read_settings(&state_file)?;
    settings.add_place(&state_file, &state, &["mcpServers"], Scope::User)?;
    for file in folders.enclosing().into_iter().map(|folder| folder.join(".mcp.json")) {
        settings.add_place(&file, &read_settings(&file)?, &["mcpServers"], Scope::Project)?;
    }
    let mut approved = Approved::default();
    // A project is known by its repository's root, or else by the folder itself.
    let root = folders.current.ancestors().find(|folder| folder.join(".git").exists());
    for folder in [root.filter(|root| *root != folders.current), Some(&folders.current)].into_iter().flatten()
    {
        let project = ["projects", &folder.display().to_string().replace('\\', "/")];
        settings.add_place(&state_file, &state, &[project[0], project[1], "mcpServers"], Scope::Local)?;
        approved.read(settings, &state_file, &state, &project)?;
    }

    for folder in &own_folders {
        for file in ["settings.json", "settings.local.json"].map(|name| folder.join(name)) {
            let root = read_settings(&file)?;
            approved.read(settings, &file, &root, &[])?;
            settings.add_list(&file, &root, &["permissions", "allow"], Holds::ClaudeCodeRules)?;
            read_restrictions(&mut settings.rules, &file, &root)?;
        }
        files_in(&folder.join("agents"), "md")?
            .iter()
            .try_for_each(|file| read_agent(&mut settings.rules, file))?;
    }
    read_managed(&mut settings.rules)?;

    // Anyone who can commit can add to `.mcp.json`, so Claude Code starts only what the user has approved.
    for place in settings.places.iter().filter(|place| place.scope == Scope::Project && !approved.all) {
        let is_users = |name: &String| {
            settings
                .places
                .iter()
                .any(|other| other.scope != Scope::Project && other.entries.contains_key(name))
        };
        for name in place.entries.keys().filter(|name| !approved.names.contains(name) && !is_users(name)) {
            settings.rules.switch_off(name, &state_file);
        }
    }
    Ok(())
}

/// The servers of `.mcp.json` that may start.
#[derive(Default)]
struct Approved {
    all: bool,
    names: Vec<String>,
}

impl Approved {
    fn read(&mut self, settings: &mut Settings, file: &Path, root: &Value, keys: &[&str]) -> Result<()> {
        let under = |key| [keys, &[key]].concat();
        self.all |= *super::at(root, &under("enableAllProjectMcpServers")) == true;
        self.names.extend(settings.add_list(file, root, &under("enabledMcpjsonServers"), Holds::Servers)?);
        for key in ["disabledMcpServers", "disabledMcpjsonServers"] {
            strings(file, root, &under(key))?
                .into_iter()
                .for_each(|name| settings.rules.switch_off(name, file));
        }
        Ok(())
    }
}

fn read_restrictions(rules: &mut Rules, file: &Path, root: &Value) -> Result<()> {
    for (key, effect) in [("ask", Effect::Ask), ("deny", Effect::Deny)] {
        strings(file, root, &["permissions", key])?
            .iter()
            .for_each(|rule| add_rule(rules, rule, effect, file));
    }
    for event in ["PreToolUse", "PermissionRequest"] {
        rules.add_hooks(&root["hooks"][event], file);
    }
    // These go by a server's command or URL too, which the client cannot see behind the gateway.
    for denied in root["deniedMcpServers"].as_array().into_iter().flatten() {
        match denied["serverName"].as_str() {
            Some(name) => rules.switch_off(name, file),
            None => rules.add("mcp__*", Effect::Unclear, file),
        }
    }
    if !root["allowedMcpServers"].is_null() {
        rules.add("mcp__*", Effect::Unclear, file);
    }
    Ok(())
}

fn read_managed(rules: &mut Rules) -> Result<()> {
    let folder = PathBuf::from(MANAGED_FOLDER);
    let files = files_in(&folder.join("managed-settings.d"), "json")?;
    for file in files.into_iter().chain([folder.join("managed-settings.json")]) {
        let root = read_settings(&file)?;
        read_restrictions(rules, &file, &root)?;
        for rule in strings(&file, &root, &["permissions", "allow"])? {
            add_rule(rules, &rule, Effect::Grant, &file);
        }
    }
    // With this file, the client starts no other servers than those in it.
    if folder.join("managed-mcp.json").exists() {
        rules.add("mcp__*", Effect::Grant, &folder.join("managed-mcp.json"));
    }
    Ok(())
}

/// The gateway cannot tell which agent makes a call.
fn read_agent(rules: &mut Rules, file: &Path) -> Result<()> {
    let mut effect = None;
    for line in front_matter(file)? {
        if line.starts_with(char::is_alphabetic) {
            effect = match line.split(':').next() {
                Some("tools") => Some(Effect::Grant),
                Some("disallowedTools" | "hooks") => Some(Effect::Unclear),
                _ => None,
            };
        }
        let words = line.split(|c: char| !c.is_alphanumeric() && !"_-*".contains(c));
        for (word, effect) in
            words.filter(|word| word.starts_with("mcp__")).filter_map(|word| Some((word, effect?)))
        {
            add_rule(rules, word, effect, file);
        }
    }
    Ok(())
}

fn add_rule(rules: &mut Rules, rule: &str, effect: Effect, file: &Path) {
    let (pattern, effect) = match rule.split_once('(') {
        Some((name, _)) => (name, effect.max(Effect::Ask).min(Effect::Unclear)),
        None => (rule, effect),
    };
    // The client itself applies a rule for all tools to the gateway's.
    if ["*", "mcp__*", "mcp__*__*"].contains(&pattern)
        || !(pattern.starts_with("mcp__") || pattern.contains('*'))
    {
        return;
    }
    // A server's name alone stands for all of its tools.
    rules.add(format!("{pattern}__*"), effect, file);
    rules.add(pattern, effect, file);
}

/// A rule that allows some of `server`'s tools, rewritten to allow the same ones behind the entry `gateway`.
pub fn carried_allowance(rule: &str, server: &str, gateway: &str) -> Option<String> {
    let tools = match rule.strip_prefix(&format!("mcp__{}", spelt(server)))? {
        "" => "*",
        rest => rest.strip_prefix("__").filter(|tools| !tools.contains('('))?,
    };
    let server = server.replace('/', "_");
    if tools.contains('*') {
        return Some(format!("mcp__{gateway}__{server}__{tools}"));
    }
    let listing = json!([{"name": tools, "inputSchema": {"type": "object"}}]);
    let registry = ToolRegistry::default().with_server(&server, &listing).ok()?;
    Some(format!("mcp__{gateway}__{}", registry.tools().first()?.wire_name()))
}
