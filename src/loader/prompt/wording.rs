//! The gate's own tools, and the words in which it speaks to the model.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::stub::Language;
use crate::wire::{Declaration, FRAME_CLOSE, FRAME_OPEN};

pub(crate) const SCRIPT_TOOL: &str = "run_script";
pub(crate) const DEFAULT_RESULTS: usize = 5;
pub(crate) const MAX_RESULTS: usize = 50;

/// A text that the model reads, to replace with [`LoaderBuilder::phrase`](crate::loader::LoaderBuilder::phrase).
/// In any of them, `{search}` and `{call}` stand for the names of the two tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phrase {
    /// The description of `find_tools`.
    SearchDescription,
    /// The description of `call_tool`.
    CallDescription,
    /// The description of `run_script`.
    ScriptDescription,
    /// Stands above the index.
    IndexHeading,
    /// Stands above definitions that are called through `call_tool`.
    ProxyHeading,
    /// Stands above definitions that are called by their own names.
    DirectHeading,
    /// Stands above stubs.
    StubHeading,
    /// Precedes the tools that a search loaded.
    Loaded,
    /// Precedes the tools that a search found loaded already.
    AlreadyAvailable,
    /// Precedes a tool and the precondition that it waits for.
    Waiting,
    /// Precedes a name that no tool has.
    Unknown,
    /// Precedes names that are close to an unknown one.
    Similar,
    /// Precedes a name that several tools have.
    Ambiguous,
    /// Precedes the tools that a limit kept from loading.
    OverLimit,
    /// Precedes the matches past `max_results`. `{shown}` and `{total}` stand for the counts.
    MoreMatches,
    /// Precedes the list of servers when a search finds nothing.
    NoMatch,
    /// Precedes tools that joined the catalogue.
    Added,
    /// Precedes tools that the model should load, where only a search can reveal them.
    Suggested,
    /// Precedes loaded tools whose definitions changed.
    Changed,
    /// Precedes tools that left the catalogue.
    Removed,
    /// Precedes tools or servers that are down.
    Unavailable,
    /// Precedes servers that are back.
    Returned,
    /// Precedes the closest tools when a search finds none that fits well.
    WeakMatches,
    /// Precedes a query whose typos were corrected.
    Corrected,
}

impl Phrase {
    fn default_text(self) -> &'static str {
        match self {
            Self::SearchDescription => {
                "Loads tools so that you can call them. Set query to `select:server/name,server/name` for tools that \
                 you know by name, or to keywords or a sentence to search; `+word` requires a word. Load all that a task needs at once."
            }
            Self::CallDescription => {
                "Calls a tool whose definition has appeared in this conversation inside <tool-update>. \
                 Give its exact name, and arguments that fit its parameters."
            }
            Self::ScriptDescription => {
                "Runs a {language} program in which the loaded tools are functions, as their stubs show. Only what it \
                 prints or returns comes back to you. Use it for long chains of calls or many calls at once; otherwise call tools directly."
            }
            Self::IndexHeading => "These tools exist, by server, but cannot be called until they are loaded:",
            Self::ProxyHeading => "These tools are loaded. Call them through {call}:",
            Self::DirectHeading => "The current definitions of these tools:",
            Self::StubHeading => "In run_script these tools are functions, as the stubs below show.",
            Self::Loaded => "Loaded:",
            Self::AlreadyAvailable => "Already available:",
            Self::Waiting => "Not loaded, waiting on a precondition:",
            Self::Unknown => "Unknown tool:",
            Self::Similar => "Other tools with similar names:",
            Self::Ambiguous => "Ambiguous, so select one by its full name:",
            Self::OverLimit => "Not loaded, since a limit is reached:",
            Self::MoreMatches => {
                "That is {shown} of {total} matches. Raise max_results, or use select: on others:"
            }
            Self::NoMatch => {
                "No tool matches. Try other words, or `+server` to list the tools of one of these:"
            }
            Self::WeakMatches => {
                "No tool fits well, so none was loaded. Try other words, or use select: if one of the closest will do:"
            }
            Self::Corrected => "Searched for:",
            Self::Added => "New tools, to load with {search} before use:",
            Self::Suggested => "Load these with {search}, since you are likely to need them:",
            Self::Changed => "Changed, so their earlier definitions no longer hold:",
            Self::Removed => "No longer available:",
            Self::Unavailable => "Temporarily unavailable:",
            Self::Returned => "Available again:",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Wording {
    pub search_name: String,
    pub call_name: String,
    pub phrases: BTreeMap<Phrase, String>,
}

impl Default for Wording {
    fn default() -> Self {
        Self { search_name: "find_tools".into(), call_name: "call_tool".into(), phrases: BTreeMap::new() }
    }
}

impl Wording {
    pub fn say(&self, phrase: Phrase) -> String {
        let text = self.phrases.get(&phrase).map_or(phrase.default_text(), String::as_str);
        text.replace("{search}", &self.search_name).replace("{call}", &self.call_name)
    }

    /// The phrase and then `names`, or nothing if there are none.
    pub fn list<S: AsRef<str>>(&self, phrase: Phrase, names: impl IntoIterator<Item = S>) -> Option<String> {
        let names: Vec<_> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
        (!names.is_empty()).then(|| format!("{} {}", self.say(phrase), names.join(", ")))
    }

    pub fn search_tool(&self, index: &str) -> Declaration {
        let mut description = self.say(Phrase::SearchDescription);
        if !index.is_empty() {
            description = format!("{description}\n{}\n{index}", self.say(Phrase::IndexHeading));
        }
        let properties = json!({"query": {"type": "string"}, "max_results": {"type": "integer", "default": DEFAULT_RESULTS}});
        Declaration::new(
            &self.search_name,
            &description,
            &json!({"type": "object", "properties": properties, "required": ["query"]}),
        )
    }

    pub fn call_tool(&self, string_arguments: bool) -> Declaration {
        let arguments = if string_arguments {
            json!({"type": "string", "description": "A JSON object."})
        } else {
            json!({"type": "object", "additionalProperties": true})
        };
        let schema = json!({
            "type": "object",
            "properties": {"name": {"type": "string"}, "arguments": arguments},
            "required": ["name", "arguments"],
            "additionalProperties": !string_arguments,
        });
        Declaration::new(&self.call_name, &self.say(Phrase::CallDescription), &schema)
    }

    pub fn script_tool(&self, language: Language) -> Declaration {
        let language = if language == Language::Python {
            "Python"
        } else {
            "plain JavaScript (no types or imports; top-level await works)"
        };
        let schema =
            json!({"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]});
        Declaration::new(
            SCRIPT_TOOL,
            &self.say(Phrase::ScriptDescription).replace("{language}", language),
            &schema,
        )
    }
}

/// Sets the gate's words apart from the user's. Others' text inside has been made unable to close it.
pub(crate) fn frame(lines: &[String]) -> String {
    if lines.is_empty() { String::new() } else { [FRAME_OPEN, &lines.join("\n"), FRAME_CLOSE].concat() }
}
