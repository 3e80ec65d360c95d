//! The files of Claude Desktop, Cursor and VS Code. These keep most switches for single tools in databases of their own.

use std::path::{Path, PathBuf};

use anyhow::Result;
use mcp_servers::files::{path_from, read_settings};

use super::{Effect, Folders, Scope, Settings, strings};

/// Where a desktop program keeps the user's settings.
fn app_folder(folders: &Folders) -> PathBuf {
    if cfg!(target_os = "macos") {
        folders.home.join("Library/Application Support")
    } else if cfg!(windows) {
        path_from("APPDATA").unwrap_or_else(|| folders.home.join("AppData/Roaming"))
    } else {
        path_from("XDG_CONFIG_HOME").unwrap_or_else(|| folders.home.join(".config"))
    }
}

fn add_file(settings: &mut Settings, file: &Path, key: &str, scope: Scope) -> Result<()> {
    settings.add_place(file, &read_settings(file)?, &[key], scope)
}

pub(super) fn read_claude_desktop(folders: &Folders, settings: &mut Settings) -> Result<()> {
    add_file(
        settings,
        &app_folder(folders).join("Claude/claude_desktop_config.json"),
        "mcpServers",
        Scope::User,
    )
}

pub(super) fn read_cursor(folders: &Folders, settings: &mut Settings) -> Result<()> {
    for (folder, scope, terminal_file) in
        [(&folders.home, Scope::User, "cli-config.json"), (&folders.current, Scope::Project, "cli.json")]
    {
        let folder = folder.join(".cursor");
        add_file(settings, &folder.join("mcp.json"), "mcpServers", scope)?;
        // Cursor's terminal agent writes `Mcp(server:tool)`.
        let file = folder.join(terminal_file);
        let root = read_settings(&file)?;
        for (key, effect) in [("deny", Effect::Deny), ("allow", Effect::Grant)] {
            for rule in strings(&file, &root, &["permissions", key])? {
                let Some(named) = rule.strip_prefix("Mcp(").and_then(|rest| rest.strip_suffix(')')) else {
                    continue;
                };
                let (server, tool) = named.split_once(':').unwrap_or((named, "*"));
                if (server, tool) != ("*", "*") {
                    settings.rules.add(format!("mcp__{}__{}", server.trim(), tool.trim()), effect, &file);
                }
            }
        }
    }
    Ok(())
}

pub(super) fn read_vscode(folders: &Folders, settings: &mut Settings) -> Result<()> {
    let (user, project) = (app_folder(folders).join("Code/User"), folders.current.join(".vscode"));
    for (folder, scope) in [(user, Scope::User), (project, Scope::Project)] {
        add_file(settings, &folder.join("mcp.json"), "servers", scope)?;
        let file = folder.join("settings.json");
        let root = read_settings(&file)?;
        for (tool, is_eligible) in
            root["chat.tools.eligibleForAutoApproval"].as_object().into_iter().flatten()
        {
            if *is_eligible == false {
                let (server, tool) = tool.split_once('/').unwrap_or(("*", tool));
                settings.rules.add(format!("mcp__{server}__{tool}"), Effect::Ask, &file);
            }
        }
        // The editor then starts only servers from a registry, or none.
        if root["chat.mcp.access"].as_str().is_some_and(|access| access != "all") {
            settings.rules.add("mcp__*", Effect::Grant, &file);
        }
    }
    Ok(())
}
