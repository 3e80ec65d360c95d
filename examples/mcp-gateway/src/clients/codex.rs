//! Codex's files. A server's entry holds its own switches for single tools.

use std::path::Path;

use anyhow::Result;
use mcp_servers::files::{path_from, read_settings};

use super::{Effect, Folders, Scope, Settings};

const REQUIREMENTS: &str = "/etc/codex/requirements.toml";

pub(super) fn read(folders: &Folders, settings: &mut Settings) -> Result<()> {
    let user = path_from("CODEX_HOME").unwrap_or_else(|| folders.home.join(".codex"));
    let projects = folders.in_repository().into_iter().map(|folder| (folder.join(".codex"), Scope::Project));
    for (folder, scope) in [(user, Scope::User)].into_iter().chain(projects) {
        let (file, hooks_file) = (folder.join("config.toml"), folder.join("hooks.json"));
        let (root, hooks) = (read_settings(&file)?, read_settings(&hooks_file)?);
        settings.add_place(&file, &root, &["mcp_servers"], scope)?;
        for event in ["PreToolUse", "PermissionRequest"] {
            settings.rules.add_hooks(&root["hooks"][event], &file);
            settings.rules.add_hooks(&hooks["hooks"][event], &hooks_file);
        }
        // The gateway cannot tell which profile is in use.
        let profiles = root["profiles"].as_object().into_iter().flat_map(|profiles| profiles.values());
        for (server, _) in profiles.filter_map(|profile| profile["mcp_servers"].as_object()).flatten() {
            settings.rules.add(format!("mcp__{server}__*"), Effect::Unclear, &file);
        }
    }
    // An administrator's list of servers goes by their commands and URLs.
    let requirements = Path::new(REQUIREMENTS);
    if !read_settings(requirements)?["mcp_servers"].is_null() {
        settings.rules.add("mcp__*", Effect::Unclear, requirements);
    }
    Ok(())
}
