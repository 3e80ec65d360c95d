//! Faults that show in the catalogue alone.

mod lexicon;
mod overlap;
mod purpose;

use serde::Serialize;
use serde_json::Value;

use crate::json::Fields;
use crate::registry::{Tool, ToolId, ToolRegistry, schema};
use crate::text;
use lexicon::{is_among, mentions};
use purpose::ToolPurpose;

/// A full sentence may do for a simple tool, even if it only restates the name.
const THIN_WORDS: usize = 5;
const OUTSIZED_SCHEMA_TOKENS: usize = 1_000;

const RUNS: &str =
    "run runs execute executes exec eval evaluate evaluates shell bash terminal repl interpreter";
/// What a parameter that holds a program is called.
const PROGRAMS: &str = "command commands cmd code script sql";
/// What it may be called, if the tool names a language.
const TEXTS: &str = "query statement expression function source input";
const LANGUAGES: &str = "sql cypher graphql javascript js python shell bash powershell applescript";

/// What [`lint`] finds. Each list is ordered by id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Lint {
    /// Pairs that seem to do the same job. Merge them, grant only one, or say in each when to use the other.
    pub overlaps: Vec<Overlap>,
    /// Descriptions that are missing, or say no more than the name.
    pub thin_descriptions: Vec<Finding>,
    /// Input schemas of more than 1,000 tokens.
    pub outsized_schemas: Vec<Finding>,
    /// Tools that run any command, code or query. The gate sees one name, whatever the call does.
    pub general_tools: Vec<Finding>,
}

/// Two tools that a model could take for each other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Overlap {
    /// The two, in order.
    pub tools: [ToolId; 2],
    /// The evidence, in words that may change between releases.
    pub reason: String,
}

/// A fault in one tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The tool.
    pub tool: ToolId,
    /// The evidence, in words that may change between releases.
    pub reason: String,
}

/// Checks a catalogue, in time that grows in step with it. The rules are heuristics, and read English best.
///
/// ```
/// use serde_json::json;
/// use tool_attention::{ToolRegistry, audit};
///
/// let tools = json!([
///     {"name": "search_docs", "description": "Search the documentation by keyword."},
///     {"name": "find_document", "description": "Find a document that matches a query."},
///     {"name": "delete_document"},
/// ]);
/// let lint = audit::lint(&ToolRegistry::builder().server("wiki", &tools)?.build()?);
///
/// assert_eq!(lint.overlaps.len(), 1);
/// assert_eq!(lint.overlaps[0].tools, ["wiki/find_document", "wiki/search_docs"]);
/// assert_eq!(lint.thin_descriptions[0].tool, "wiki/delete_document");
/// # Ok::<(), tool_attention::Error>(())
/// ```
pub fn lint(registry: &ToolRegistry) -> Lint {
    let purposes = purpose::all(registry);
    let findings = |check: fn(&ToolPurpose<'_>) -> Option<String>| {
        let finding = |purpose: &ToolPurpose<'_>| {
            Some(Finding { reason: check(purpose)?, tool: purpose.tool.id().clone() })
        };
        purposes.iter().filter_map(finding).collect()
    };
    Lint {
        overlaps: overlap::find(&purposes),
        thin_descriptions: findings(thin_description),
        outsized_schemas: findings(|purpose| outsized_schema(purpose.tool)),
        general_tools: findings(|purpose| general_tool(purpose.tool)),
    }
}

fn thin_description(purpose: &ToolPurpose<'_>) -> Option<String> {
    let description = purpose.tool.description().trim();
    if description.is_empty() {
        return Some("it has no description".into());
    }
    let opening = description.lines().next().expect("a text that is not empty has a line");
    let words = opening.split_whitespace().filter(|word| word.contains(char::is_alphanumeric)).count();
    let is_fragment = words <= 2 && opening == description && description.is_ascii();
    (is_fragment || (purpose.restates_name && words <= THIN_WORDS))
        .then(|| format!("\"{}\" says little more than the name", text::excerpt(opening, 80)))
}

fn outsized_schema(tool: &Tool) -> Option<String> {
    let tokens = text::tokens(tool.schema_json());
    (tokens > OUTSIZED_SCHEMA_TOKENS).then(|| format!("its input schema has about {tokens} tokens"))
}

/// Why the tool seems to run whatever it is given.
fn general_tool(tool: &Tool) -> Option<String> {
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
    let schema = tool.input_schema();
    let properties = schema::parameters(&schema);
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
