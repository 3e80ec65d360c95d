//! Faults that show in the catalogue alone.

mod general;
mod lexicon;
mod overlap;
mod purpose;

use serde::Serialize;

use crate::registry::{Tool, ToolId, ToolRegistry};
use crate::text;
use purpose::ToolPurpose;

/// A full sentence may do for a simple tool, even if it only restates the name.
const THIN_WORDS: usize = 5;
const OUTSIZED_SCHEMA_TOKENS: usize = 1_000;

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
        general_tools: findings(|purpose| purpose.general.clone()),
    }
}

fn thin_description(purpose: &ToolPurpose<'_>) -> Option<String> {
    let description = purpose.tool.description().trim();
    if description.is_empty() {
        return Some("it has no description".into());
    }
    let opening = description.lines().next().unwrap_or_default();
    let words = opening.split_whitespace().filter(|word| word.contains(char::is_alphanumeric)).count();
    let is_fragment = words <= 2 && opening == description && description.is_ascii();
    (is_fragment || (purpose.restates_name && words <= THIN_WORDS))
        .then(|| format!("\"{}\" says little more than the name", text::excerpt(opening, 80)))
}

fn outsized_schema(tool: &Tool) -> Option<String> {
    let tokens = text::tokens(tool.schema_json());
    (tokens > OUTSIZED_SCHEMA_TOKENS).then(|| format!("its input schema has about {tokens} tokens"))
}
