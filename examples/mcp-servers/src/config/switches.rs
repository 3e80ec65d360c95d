//! The keys with which an entry switches itself or its tools off, in every client's spelling.

use anyhow::{Context, Result, bail};
use serde_json::Value;

pub(super) const INCLUDING: [&str; 5] =
    ["includeTools", "enabled_tools", "enabledTools", "allowedTools", "include_tools"];
pub(super) const EXCLUDING: [&str; 4] = ["excludeTools", "disabled_tools", "disabledTools", "exclude_tools"];

pub fn is_enabled(entry: &Value) -> bool {
    entry["disabled"] != true && entry["enabled"] != false
}

/// Which of a server's tools its entry allows.
pub struct ToolSwitches {
    /// A tool must be in each of these lists.
    included: Vec<Vec<String>>,
    excluded: Vec<String>,
    /// Codex's approval modes: the server's, and those of single tools.
    default_approval: Value,
    approvals: Value,
}

impl ToolSwitches {
    pub(super) fn read(entry: &Value) -> Result<Self> {
        let names = |key: &&str| -> Result<Vec<String>> {
            // Gemini CLI allows `name(arguments)`, and reads only the name.
            let name = |item: &Value| Some(item.as_str()?.split('(').next()?.to_owned());
            let names = entry[key].as_array().and_then(|items| items.iter().map(name).collect());
            names.with_context(|| format!("`{key}` must be a list of names"))
        };
        let is_given = |key: &&&str| !entry[**key].is_null();
        let mut included: Vec<_> = INCLUDING.iter().filter(is_given).map(names).collect::<Result<_>>()?;
        let excluded: Vec<_> = EXCLUDING.iter().filter(is_given).map(names).collect::<Result<_>>()?;
        match &entry["tools"] {
            Value::Null => {}
            Value::Object(tools) if tools.values().all(has_only_known_settings) => {}
            Value::Object(_) => bail!("the gateway cannot honour a setting in its `tools`"),
            _ => included.push(names(&"tools")?),
        }
        Ok(Self {
            included,
            excluded: excluded.concat(),
            default_approval: entry["default_tools_approval_mode"].clone(),
            approvals: entry["tools"].clone(),
        })
    }

    pub fn allows(&self, tool: &str) -> bool {
        let is_in = |patterns: &Vec<String>| patterns.iter().any(|pattern| matches_pattern(pattern, tool));
        self.included.iter().all(is_in) && !self.excluded.iter().any(|pattern| excludes(pattern, tool))
    }

    /// The names and patterns in the entry's lists that match none of the server's `tools`.
    pub fn unmatched(&self, tools: &[&str]) -> Vec<&String> {
        let included = self.included.iter().flatten();
        let included = included.filter(|pattern| !tools.iter().any(|tool| matches_pattern(pattern, tool)));
        let excluded =
            self.excluded.iter().filter(|pattern| !tools.iter().any(|tool| excludes(pattern, tool)));
        included.chain(excluded).collect()
    }

    /// Whether the entry wants a person to approve each call.
    pub fn asks(&self, tool: &str, only_reads: bool) -> bool {
        match self.approvals[tool]["approval_mode"].as_str().or(self.default_approval.as_str()) {
            None | Some("auto" | "approve") => false,
            Some("writes") => !only_reads,
            Some(_) => true,
        }
    }
}

/// Case, and `-` for `_`, make no difference here, so that such a slip leaves no tool on.
fn excludes(pattern: &str, tool: &str) -> bool {
    let plain = |name: &str| name.to_lowercase().replace('-', "_");
    matches_pattern(&plain(pattern), &plain(tool))
}

fn has_only_known_settings(tool: &Value) -> bool {
    tool.as_object()
        .is_some_and(|tool| tool.keys().all(|key| key == "approval_mode" || key == "output_token_limit"))
}

/// `*` stands for any text, and `?` for any one character.
pub fn matches_pattern(pattern: &str, text: &str) -> bool {
    let text: Vec<_> = text.chars().collect();
    // Whether the pattern so far matches the first `n` characters, for each `n`.
    let mut matched: Vec<_> = (0..=text.len()).map(|n| n == 0).collect();
    for wanted in pattern.chars() {
        if wanted == '*' {
            (1..=text.len()).for_each(|n| matched[n] |= matched[n - 1]);
        } else {
            (1..=text.len())
                .rev()
                .for_each(|n| matched[n] = matched[n - 1] && [text[n - 1], '?'].contains(&wanted));
            matched[0] = false;
        }
    }
    matched[text.len()]
}
