//! opencode's files.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use mcp_servers::files::{parse_settings, path_from, read_settings};
use serde_json::Value;

use super::{Effect, Folders, Scope, Settings, files_in, front_matter};

const FILE_NAMES: [&str; 2] = ["opencode.json", "opencode.jsonc"];

pub(super) fn read(folders: &Folders, settings: &mut Settings) -> Result<()> {
    let user = path_from("XDG_CONFIG_HOME").unwrap_or_else(|| folders.home.join(".config")).join("opencode");
    let mut own_folders: Vec<_> =
        folders.in_repository().iter().map(|folder| folder.join(".opencode")).collect();
    own_folders.extend(path_from("OPENCODE_CONFIG_DIR"));

    let mut files = vec![(user.join("config.json"), Scope::User)];
    files.extend(FILE_NAMES.map(|name| (user.join(name), Scope::User)));
    files.extend(path_from("OPENCODE_CONFIG").map(|file| (file, Scope::Local)));
    for folder in folders.in_repository().into_iter().chain(own_folders.iter().map(PathBuf::as_path)) {
        files.extend(FILE_NAMES.map(|name| (folder.join(name), Scope::Project)));
    }
    let mut roots = Vec::new();
    for (file, scope) in files {
        let root = read_settings(&file)?;
        settings.add_place(&file, &root, &["mcp"], scope)?;
        roots.push((file, root));
    }
    for (variable, key) in [("OPENCODE_CONFIG_CONTENT", None), ("OPENCODE_PERMISSION", Some("permission"))] {
        if let Ok(text) = env::var(variable) {
            let value = parse_settings(Path::new(variable), &text)
                .with_context(|| format!("cannot read {variable}"))?;
            roots.push((variable.into(), key.map_or(value.clone(), |key| Value::from_iter([(key, value)]))));
        }
    }

    // Files are merged key by key, and `permission` comes after the older `tools`. Of the result, the last rule decides.
    let mut merged: Vec<(String, Effect, &Path)> = Vec::new();
    for key in ["tools", "permission"] {
        for (file, root) in &roots {
            for (pattern, effect) in rules_in(&root[key]) {
                match merged.iter_mut().find(|(known, ..)| *known == pattern) {
                    Some(rule) => *rule = (pattern, effect, file),
                    None => merged.push((pattern, effect, file)),
                }
            }
        }
    }
    let mut allows_by_default = true;
    for (pattern, effect, file) in merged {
        if pattern == "*" {
            // The client itself applies this to the gateway's tools.
            settings.rules.clear_tools();
            allows_by_default = effect == Effect::Allow;
            continue;
        }
        if effect == Effect::Allow && !allows_by_default {
            settings.rules.add(&pattern, Effect::Grant, file);
        }
        settings.rules.add(pattern, effect, file);
    }

    // The gateway cannot tell which agent makes a call.
    let mut add_agents_rule = |pattern: &str, effect, file: &Path| match effect {
        _ if pattern == "*" => {}
        Effect::Allow => settings.rules.add(pattern, Effect::Grant, file),
        _ => settings.rules.add(pattern, Effect::Unclear, file),
    };
    for (file, root) in &roots {
        for (_, agent) in ["agent", "mode"].iter().filter_map(|key| root[key].as_object()).flatten() {
            let rules = rules_in(&agent["tools"]).into_iter().chain(rules_in(&agent["permission"]));
            rules.for_each(|(pattern, effect)| add_agents_rule(&pattern, effect, file));
        }
    }
    for folder in own_folders.iter().chain([&user]) {
        for file in [files_in(&folder.join("agent"), "md")?, files_in(&folder.join("agents"), "md")?].concat()
        {
            for line in front_matter(&file)? {
                let unquoted = |text: &str| text.trim().trim_matches(['"', '\'']).to_owned();
                let Some((pattern, value)) = line.strip_prefix(' ').and_then(|line| line.rsplit_once(':'))
                else {
                    continue;
                };
                let value = unquoted(value.split('#').next().expect("a split has a first part"));
                add_agents_rule(&unquoted(pattern), effect_of(&value), &file);
            }
        }
    }
    for (file, root) in &roots {
        let switched_off =
            root["mcp"].as_object().into_iter().flatten().filter(|(_, entry)| entry["enabled"] == false);
        // An entry in a file is found as a place. One in a variable is not.
        switched_off
            .filter(|_| !file.exists())
            .for_each(|(server, _)| settings.rules.switch_off(server, file));
    }
    Ok(())
}

fn rules_in(rules: &Value) -> Vec<(String, Effect)> {
    let effect = |value: &Value| match value {
        Value::String(word) => effect_of(word),
        // An MCP tool's call is matched as `*`, so an object of patterns decides by that key.
        Value::Object(patterns) => {
            patterns.get("*").and_then(Value::as_str).map_or(Effect::Unclear, effect_of)
        }
        other => effect_of(&other.to_string()),
    };
    match rules {
        Value::Null => Vec::new(),
        Value::Object(rules) => {
            rules.iter().map(|(pattern, value)| (pattern.clone(), effect(value))).collect()
        }
        all => vec![("*".into(), effect(all))],
    }
}

fn effect_of(word: &str) -> Effect {
    match word {
        "allow" | "true" => Effect::Allow,
        "ask" => Effect::Ask,
        "deny" | "false" => Effect::Deny,
        _ => Effect::Unclear,
    }
}
