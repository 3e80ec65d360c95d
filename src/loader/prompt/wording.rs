//! The gate's own tools, and the words that this loader says to the model.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Phrase;
use crate::json;
use crate::render::index::{Index, Size};
use crate::stub::Language;
use crate::wire::{Declaration, FRAME_CLOSE, FRAME_OPEN};

pub(crate) const SCRIPT_TOOL: &str = "run_script";
pub(crate) const DEFAULT_RESULTS: usize = 5;
pub(crate) const MAX_RESULTS: usize = 50;

#[derive(Clone, Debug)]
pub(crate) struct Wording {
    pub search_name: String,
    pub call_name: String,
    pub phrases: BTreeMap<Phrase, String>,
    /// Whether the default texts are those that speak of signatures.
    pub for_signatures: bool,
}

impl Default for Wording {
    fn default() -> Self {
        Self {
            search_name: "find_tools".into(),
            call_name: "call_tool".into(),
            phrases: BTreeMap::new(),
            for_signatures: false,
        }
    }
}

impl Wording {
    pub fn say(&self, phrase: Phrase) -> String {
        let default =
            phrase.text_with_signatures().filter(|_| self.for_signatures).unwrap_or(phrase.default_text());
        let text = self.phrases.get(&phrase).map_or(default, String::as_str);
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
        if self.for_signatures && !lines.is_empty() && !note.is_empty() {
            lines.insert(0, note);
        }
        frame(&lines)
    }

    pub fn headed_index(&self, index: &Index) -> String {
        let heading =
            if index.size == Size::Signatures { Phrase::SignatureIndexHeading } else { Phrase::IndexHeading };
        if index.text.is_empty() { String::new() } else { format!("{}\n{}", self.say(heading), index.text) }
    }

    /// `properties` with a description of each. Without signatures they keep the bytes that hosts have cached.
    fn described(&self, mut properties: Value, descriptions: [(&str, &str); 2]) -> Value {
        for (key, description) in descriptions.into_iter().filter(|_| self.for_signatures) {
            if let Some(property) = properties.get_mut(key) {
                json::set(property, "description", description);
            }
        }
        properties
    }

    pub fn search_tool(&self, index: &str) -> Declaration {
        let mut description = self.say(Phrase::SearchDescription);
        if !index.is_empty() {
            description = format!("{description}\n{index}");
        }
        let properties = json!({"query": {"type": "string"}, "max_results": {"type": "integer", "default": DEFAULT_RESULTS}});
        let query =
            "`select:` and names with commas between them, or words to search for. `+word` requires a word.";
        let properties = self.described(
            properties,
            [("query", query), ("max_results", "The most that a search by words loads.")],
        );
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
        let of_arguments = if string_arguments {
            "The tool's arguments, as the JSON text of an object."
        } else {
            "The tool's arguments."
        };
        let properties = self.described(
            json!({"name": {"type": "string"}, "arguments": arguments}),
            [("name", "The tool's whole name, as it is shown."), ("arguments", of_arguments)],
        );
        let schema = json!({
            "type": "object",
            "properties": properties,
            "required": ["name", "arguments"],
            "additionalProperties": !string_arguments,
        });
        Declaration::new(&self.call_name, &self.say(Phrase::CallDescription), &schema)
    }

    pub fn script_tool(&self, language: Language) -> Declaration {
        let language = if language == Language::Python {
            "Python"
        } else if self.for_signatures {
            "plain JavaScript (no types or imports; top-level await works; a tool takes one object, and has `$` for `-` in its name)"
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
