//! Gemini CLI's files.

use std::path::{Path, PathBuf};

use anyhow::Result;
use mcp_servers::files::{path_from, read_settings};
use serde_json::Value;

use super::{Effect, Folders, Holds, Rules, Scope, Settings, files_in, strings};

const SYSTEM_FOLDER: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/GeminiCli"
} else if cfg!(windows) {
    r"C:\ProgramData\gemini-cli"
} else {
    "/etc/gemini-cli"
};
/// A policy's rule with any other key applies only sometimes.
const PLAIN_KEYS: [&str; 6] = ["mcpName", "toolName", "decision", "priority", "denyMessage", "deny_message"];

pub(super) fn read(folders: &Folders, settings: &mut Settings) -> Result<()> {
    let user = path_from("GEMINI_CLI_HOME").unwrap_or_else(|| folders.home.clone()).join(".gemini");
    let project = folders.current.join(".gemini");
    let system = PathBuf::from(SYSTEM_FOLDER);
    let system_file =
        path_from("GEMINI_CLI_SYSTEM_SETTINGS_PATH").unwrap_or_else(|| system.join("settings.json"));
    let mut policies: Vec<_> = [&user, &project, &system].map(|folder| folder.join("policies")).into();

    for (file, scope) in [
        (system.join("system-defaults.json"), None),
        (user.join("settings.json"), Some(Scope::User)),
        (project.join("settings.json"), Some(Scope::Project)),
        (system_file, None),
    ] {
        let root = read_settings(&file)?;
        let allowed = strings(&file, &root, &["mcp", "allowed"])?;
        match scope {
            Some(scope) => {
                settings.add_place(&file, &root, &["mcpServers"], scope)?;
                settings.add_list(&file, &root, &["mcp", "allowed"], Holds::Servers)?;
            }
            // `setup` cannot add the gateway to an administrator's list.
            None if !allowed.is_empty() => settings.rules.add("mcp_*", Effect::Grant, &file),
            None => {}
        }
        if !allowed.is_empty() {
            settings.rules.allow_only(allowed, &file);
        }
        read_restrictions(&mut settings.rules, &file, &root)?;
        for key in ["policyPaths", "adminPolicyPaths"] {
            let paths = strings(&file, &root, &[key])?;
            policies.extend(paths.iter().map(|path| match path.strip_prefix("~/") {
                Some(path) => folders.home.join(path),
                None => PathBuf::from(path),
            }));
        }
    }

    let file = user.join("mcp-server-enablement.json");
    for (server, state) in read_settings(&file)?.as_object().into_iter().flatten() {
        if state["enabled"] == false {
            settings.rules.switch_off(server, &file);
        }
    }
    for path in policies {
        for file in if path.is_file() { vec![path] } else { files_in(&path, "toml")? } {
            for rule in read_settings(&file)?["rule"].as_array().into_iter().flatten() {
                read_policy_rule(&mut settings.rules, &file, rule)?;
            }
        }
    }
    Ok(())
}

fn read_restrictions(rules: &mut Rules, file: &Path, root: &Value) -> Result<()> {
    strings(file, root, &["mcp", "excluded"])?.into_iter().for_each(|server| rules.switch_off(server, file));
    for (keys, effect) in [
        (&["tools", "exclude"][..], Effect::Deny),
        (&["excludeTools"], Effect::Deny),
        (&["tools", "confirmationRequired"], Effect::Ask),
        (&["tools", "allowed"], Effect::Grant),
        (&["tools", "core"], Effect::Grant),
    ] {
        // `name(arguments)` is for the shell.
        for name in strings(file, root, keys)?.into_iter().filter(|name| !name.contains('(')) {
            if !is_for_all(&name) && (effect == Effect::Deny || names_a_server(&name)) {
                rules.add(name, effect, file);
            }
        }
    }
    rules.add_hooks(&root["hooks"]["BeforeTool"], file);
    Ok(())
}

fn read_policy_rule(rules: &mut Rules, file: &Path, rule: &Value) -> Result<()> {
    let is_plain = rule.as_object().into_iter().flatten().all(|(key, _)| PLAIN_KEYS.contains(&key.as_str()));
    let effect = match rule["decision"].as_str() {
        Some("allow") => Effect::Grant,
        Some("deny") if is_plain => Effect::Deny,
        Some("ask_user") if is_plain => Effect::Ask,
        _ => Effect::Unclear,
    };
    let mut tools = strings(file, rule, &["toolName"])?;
    if tools.is_empty() {
        tools.push("*".into());
    }
    for tool in tools {
        let pattern = match rule["mcpName"].as_str() {
            Some(server) => format!("mcp_{server}_{tool}"),
            None if tool == "*" || names_a_server(&tool) => tool,
            None => continue,
        };
        // The client sees other arguments and annotations behind the gateway, so only then is a rule for all tools lost.
        let is_lost =
            effect != Effect::Grant && !(rule["argsPattern"].is_null() && rule["toolAnnotations"].is_null());
        if is_lost || !is_for_all(&pattern) {
            rules.add(pattern, effect, file);
        }
    }
    Ok(())
}

/// The client itself applies such a rule to the gateway's tools.
fn is_for_all(pattern: &str) -> bool {
    ["*", "mcp_*", "mcp_*_*"].contains(&pattern)
}

fn names_a_server(name: &str) -> bool {
    name.starts_with("mcp_") || name.contains("__")
}
