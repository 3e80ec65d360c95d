//! Finds tools that run whatever they are given.

use serde_json::Value;

use super::lexicon::{is_among, mentions};
use crate::json::{self, Fields};
use crate::registry::Tool;
use crate::text;

const RUNS: &str =
    "run runs execute executes exec eval evaluate evaluates shell bash terminal repl interpreter";
/// What a parameter that holds a program is called.
const PROGRAMS: &str = "command commands cmd code script sql";
/// What it may be called, if the tool names a language.
const TEXTS: &str = "query statement expression function source input";
const LANGUAGES: &str = "sql cypher graphql javascript js python shell bash powershell applescript";

pub(super) fn reason(tool: &Tool, schema: &Value) -> Option<String> {
    let name = tool.id().name();
    let opening = text::head(tool.summary(), 200);
    let claim = format!("{name} {opening}");
    if !mentions(&claim, RUNS) {
        return None;
    }
    let only_reads = tool.hints().read_only == Some(true) || opening.to_lowercase().contains("read-only");
    let names_language = mentions(&claim, LANGUAGES);
    let is_program = |key: &str| match key.to_lowercase().as_str() {
        // A server's word is taken for a query, which a database can hold to reading, but not for a shell.
        "sql" | "query" | "statement" if only_reads => false,
        key => {
            is_among(key, PROGRAMS) || (names_language && is_among(key, TEXTS)) || is_qualified_program(key)
        }
    };
    let properties = json::sorted_entries(schema.get("properties")?.as_object()?);
    let has = |list| properties.iter().any(|(key, _)| is_among(key, list));
    if mentions(name, "tool")
        && has("name tool tool_name toolName")
        && has("arguments args params parameters")
    {
        return Some("it runs other tools, by name".into());
    }
    let (key, _) =
        properties.into_iter().find(|(key, property)| is_program(key) && is_free_text(property))?;
    Some(format!("it runs whatever `{}` holds", text::excerpt(key, 60)))
}

/// `python_code` and `shell_command` are programs, and `country_code` is not.
fn is_qualified_program(key: &str) -> bool {
    key.split_once(['_', '-']).is_some_and(|(language, rest)| {
        is_among(language, LANGUAGES) && (is_among(rest, PROGRAMS) || is_among(rest, TEXTS))
    })
}

fn is_free_text(property: &Value) -> bool {
    ["enum", "const"].iter().all(|key| property.field(key).is_none())
        && !matches!(property.text("type"), Some("integer" | "number" | "boolean"))
}
