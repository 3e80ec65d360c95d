//! What kind of tool a definition describes, whatever its subject.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use serde_json::Value;

use crate::json::Fields;
use crate::registry::Tool;
use crate::text;
use crate::text::verbs::Action;
use crate::text::words;

const MAX_REQUIRED: usize = 16;
const NAME_BYTES: usize = 128;
/// How many names must start with a word before it counts as the server's and not the tool's.
const MIN_PREFIXED: usize = 4;

/// Words here are stems.
pub(super) struct ToolTraits {
    pub tool: Tool,
    pub action: Option<Action>,
    /// Whether it leaves things as they are, if that is known.
    pub reads: Option<bool>,
    /// The words of its name.
    pub name: Vec<String>,
    required: OnceLock<Vec<String>>,
    purpose: OnceLock<BTreeSet<String>>,
}

impl ToolTraits {
    pub fn of(tool: &Tool) -> Self {
        let name = stems(tool.id().name());
        let described = || action_of(stems(tool.opening().split(' ').next()?).first()?);
        let action = name.iter().find_map(|word| action_of(word)).or_else(described);
        let reads = tool.hints().read_only.or(action.map(Action::reads));
        Self { tool: tool.clone(), action, reads, name, required: OnceLock::new(), purpose: OnceLock::new() }
    }

    /// The words of its name and summary.
    pub fn purpose(&self) -> &BTreeSet<String> {
        self.purpose.get_or_init(|| {
            self.name.iter().cloned().chain(words::content_stems(self.tool.opening())).collect()
        })
    }

    /// The names of its required parameters.
    pub fn required(&self) -> &[String] {
        self.required.get_or_init(|| {
            let schema = self.tool.input_schema();
            let required = schema.list("required").iter().filter_map(Value::as_str).take(MAX_REQUIRED);
            required.map(|name| stems(name).concat()).collect()
        })
    }
}

/// What a server's tools have in common.
pub(super) struct ServerProfile<'a> {
    /// The server's name, and a word that starts most of its tools' names.
    pub names: Vec<&'a str>,
    /// How many names have each word.
    uses: BTreeMap<&'a str, usize>,
    pub mean_tokens: f32,
}

impl<'a> ServerProfile<'a> {
    pub fn of(server: &'a [String], members: &[&'a ToolTraits]) -> Self {
        let mut uses = BTreeMap::new();
        for word in members.iter().flat_map(|member| &member.name) {
            *uses.entry(word.as_str()).or_default() += 1;
        }
        let starts = || members.iter().filter_map(|member| member.name.first().map(String::as_str));
        let least = MIN_PREFIXED.max(members.len() / 2);
        let is_prefix = |word: &&str| {
            uses[word] >= least
                && action_of(word).is_none()
                && starts().filter(|start| start == word).count() >= least
        };
        let names = server.iter().map(String::as_str).chain(starts().find(is_prefix)).collect();
        let tokens: usize = members.iter().map(|member| member.tool.tokens()).sum();
        Self { names, uses, mean_tokens: tokens as f32 / members.len().max(1) as f32 }
    }

    /// The words of a tool's name that are neither its server's nor verbs.
    pub fn nouns(&self, member: &'a ToolTraits) -> Vec<&'a str> {
        let words = member.name.iter().map(String::as_str);
        words.filter(|word| !self.names.contains(word) && action_of(word).is_none()).collect()
    }

    /// How many names share the rarest of `nouns`. Everyday tools act on what their server is about.
    pub fn centrality(&self, nouns: &[&str]) -> usize {
        nouns.iter().map(|noun| self.uses.get(noun).copied().unwrap_or_default()).min().unwrap_or_default()
    }
}

fn action_of(stem: &str) -> Option<Action> {
    Action::of_name(stem).and_then(weighed)
}

/// The one of the six actions that have signals which `action` counts as, if any.
pub(super) fn weighed(action: Action) -> Option<Action> {
    match action {
        Action::Write | Action::Send => Some(Action::Create),
        Action::Run | Action::Calculate | Action::Start => None,
        _ => Some(action),
    }
}

pub(super) fn stems(text: &str) -> Vec<String> {
    words::content_stems(text::head(text, NAME_BYTES))
}
