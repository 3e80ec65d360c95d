//! The gate's own tools, and the words that this loader says to the model.

use std::collections::BTreeMap;

use serde_json::json;

use super::Phrase;
use crate::render::index::{Index, Size};
use crate::render::legend;
pub(crate) use crate::saved::v3::Wording;
use crate::stub::Language;
use crate::wire::{Declaration, FRAME_CLOSE, FRAME_OPEN};

pub(crate) const SCRIPT_TOOL: &str = "run_script";
pub(crate) const DEFAULT_RESULTS: usize = 5;
pub(crate) const MAX_RESULTS: usize = 50;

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

    /// The text of an entry, or nothing if there are no `lines`.
    pub fn entry(&self, mut lines: Vec<String>) -> String {
        let note = self.say(Phrase::Automatic);
        if !lines.is_empty() && !note.is_empty() {
            lines.insert(0, note);
        }
        frame(&lines)
    }

    /// The legend of the marks in `lines`, without those whose meaning `is_known`. `None` if there are none.
    pub fn legend<'a>(
        &self,
        lines: impl IntoIterator<Item = &'a str>,
        is_known: impl Fn(&str) -> bool,
    ) -> Option<String> {
        let marks: Vec<_> = legend::meanings(lines).filter(|meaning| !is_known(meaning)).collect();
        (!marks.is_empty()).then(|| self.say(Phrase::Legend).replace("{marks}", &marks.join("; ")))
    }

    /// What stands above an index: how to use it, and its legend.
    pub fn index_heading(&self, index: &Index) -> String {
        if index.size != Size::Signatures {
            return self.say(Phrase::IndexHeading);
        }
        let legend = self.legend(index.text.lines(), |_| false);
        [self.say(Phrase::SignatureIndexHeading)].into_iter().chain(legend).collect::<Vec<_>>().join(" ")
    }

    pub fn search_tool(&self, index: Option<String>) -> Declaration {
        let description =
            Vec::from_iter([self.say(Phrase::SearchDescription)].into_iter().chain(index)).join("\n");
        let query = json!({
            "type": "string",
            "description": "`select:` and names with commas between them, or words to search for. `+word` requires a word.",
        });
        let max_results = json!({
            "type": "integer",
            "default": DEFAULT_RESULTS,
            "description": "The most that a search by words loads.",
        });
        let schema = json!({
            "type": "object",
            "properties": {"query": query, "max_results": max_results},
            "required": ["query"],
        });
        Declaration::new(&self.search_name, &description, &schema)
    }

    pub fn call_tool(&self, string_arguments: bool) -> Declaration {
        let name = json!({"type": "string", "description": "The tool's whole name, as it is shown."});
        let arguments = if string_arguments {
            json!({"type": "string", "description": "The tool's arguments, as the JSON text of an object."})
        } else {
            json!({"type": "object", "additionalProperties": true, "description": "The tool's arguments."})
        };
        let schema = json!({
            "type": "object",
            "properties": {"name": name, "arguments": arguments},
            "required": ["name", "arguments"],
            "additionalProperties": !string_arguments,
        });
        Declaration::new(&self.call_name, &self.say(Phrase::CallDescription), &schema)
    }

    pub fn script_tool(&self, language: Language) -> Declaration {
        let language = match language {
            Language::Python => "Python",
            Language::TypeScript => {
                "plain JavaScript (no types or imports; top-level await works; a tool takes one object, and has `$` for `-` in its name)"
            }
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
