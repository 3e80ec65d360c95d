//! The gateway's own entry in a client's file.

use std::path::Path;

use anyhow::{Context, Result};
use mcp_servers::config::{Needs, variable_for};
use serde_json::{Value, json};

use crate::clients::Client;

/// The key with which an entry says whether the client asks before its calls.
pub fn approval_key(client: Client) -> Option<&'static str> {
    match client {
        Client::Codex => Some("default_tools_approval_mode"),
        Client::Gemini => Some("trust"),
        _ => None,
    }
}

/// Only servers that agree in this may share a gateway, or one would get the trust that another was given.
pub fn approval(client: Client, entry: &Value) -> Option<&Value> {
    entry.get(approval_key(client)?).filter(|value| **value != false && **value != "auto")
}

pub fn new(client: Client, config: &Path, approval: Option<&Value>) -> Result<Value> {
    let program = std::env::current_exe()?;
    let [program, config] = [&*program, config].map(|path| path.to_str().context("a path is not UTF-8"));
    let (program, args) =
        (program?, ["--config", config?, "--client", &client.to_string()].map(str::to_owned));
    let mut entry = match client {
        Client::Opencode => {
            json!({"type": "local", "command": ([&[program.to_owned()][..], &args].concat())})
        }
        Client::VsCode => json!({"type": "stdio", "command": program, "args": args}),
        _ => json!({"command": program, "args": args}),
    };
    if let Some((key, approval)) = approval_key(client).zip(approval) {
        entry[key] = approval.clone();
    }
    Ok(entry)
}

/// Has the client pass on what a server needs. Claude Code and opencode pass on their whole environment anyway.
pub fn pass_variables(client: Client, gateway: &mut Value, needs: &Needs) {
    match client {
        Client::Codex => {
            let mut names = gateway["env_vars"].as_array().map_or_else(Vec::new, Vec::clone);
            // The gateway finds Codex's settings through `CODEX_HOME`.
            for name in needs.variables.iter().map(String::as_str).chain(["CODEX_HOME"]).map(Value::from) {
                if !names.contains(&name) {
                    names.push(name);
                }
            }
            gateway["env_vars"] = names.into();
        }
        Client::Gemini => {
            needs.variables.iter().for_each(|name| gateway["env"][name] = format!("${name}").into())
        }
        Client::Cursor | Client::VsCode => {
            needs.variables.iter().for_each(|name| gateway["env"][name] = format!("${{env:{name}}}").into());
            for reference in &needs.editor_values {
                gateway["env"][variable_for(reference)] = format!("${{{reference}}}").into();
            }
        }
        Client::ClaudeCode | Client::ClaudeDesktop | Client::Opencode => {}
    }
}

/// Gives the gateway the longest time that any of its servers was given for a call.
pub fn extend_timeout(client: Client, gateway: &mut Value, server: &Value) {
    // A shorter time than the client's usual one would cut the other servers off.
    let (key, usual) = match client {
        Client::Codex => ("tool_timeout_sec", 300.0),
        Client::Gemini => ("timeout", 600_000.0),
        Client::Opencode => ("timeout", 60_000.0),
        _ => return,
    };
    if let Some(wanted) = server[key].as_f64() {
        let longest = wanted.max(gateway[key].as_f64().unwrap_or(usual));
        gateway[key] = (longest.ceil() as u64).into();
    }
}

/// Codex allows single tools in their server's entry.
pub fn carry_approvals(gateway: &mut Value, name: &str, server: &Value) {
    for (tool, settings) in server["tools"].as_object().into_iter().flatten() {
        let mut settings = settings.clone();
        // The gateway itself asks where the stored entry says so.
        if settings["approval_mode"] != "approve" {
            settings.as_object_mut().map(|settings| settings.remove("approval_mode"));
        }
        if settings != json!({}) {
            gateway["tools"][format!("{}__{tool}", name.replace('/', "_"))] = settings;
        }
    }
}
