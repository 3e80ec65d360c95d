//! The session's own tools, with the index laid out over their descriptions.

use serde_json::{Value, json};

use super::call_tools::CallTool;
use crate::gate::Access;
use crate::loader::Phrase;
use crate::loader::prompt::wording::Wording;
use crate::registry::Tool;
use crate::render::index::{self, Budget, Index, LOAD_FIRST, Size};
use crate::wire::Declaration;
use crate::{results, text};

/// Starts the names of the tools that only carry a part of the index.
pub(super) const PAGE_PREFIX: &str = "tool_index_";
/// Claude Code cuts a description at 2 kB.
const DESCRIPTION_BYTES: usize = 2_000;
/// About 30 descriptions. Some clients take no more than 40 tools.
const INDEX_TOKENS: usize = 14_000;
const CONTINUED: &str = "The index of tools, continued:";

/// The session's tools, and the size of their index.
///
/// Descriptions are the one place that every client shows to the model. Many drop a server's instructions.
pub(super) fn lay_out(wording: &Wording, access: &Access<'_>) -> (Vec<Value>, Size) {
    // The tools of a server that is down stay, so that a restart does not break the client's prompt cache.
    let named: Vec<_> =
        (0..).zip(access.tools()).filter(|(at, _)| access.may_name(*at)).map(|(_, tool)| tool).collect();
    let whole = index(access, &named);
    let mut layout = Layout::default();
    // Signatures stand under the tool that carries their calls. A smaller index leads to a search, whose reply names that tool.
    let has_signatures = whole.size == Size::Signatures;
    let text = if has_signatures { "" } else { &whole.text };
    let search = wording.search_tool(None);
    layout.add(&search, &only_reads(), &wording.say(Phrase::IndexHeading), text, CONTINUED);
    for carrier in CallTool::ALL {
        let is_carried = |tool: &&Tool| CallTool::for_risk(access.gate.risk(tool.id())) == carrier;
        let carried: Vec<_> = named.iter().copied().filter(is_carried).collect();
        if carried.is_empty() && carrier != CallTool::Any {
            continue;
        }
        let mut wording = Wording { call_name: carrier.name().into(), ..wording.clone() };
        wording.phrases.insert(Phrase::CallDescription, carrier.description().into());
        let own = index(access, if has_signatures { &carried } else { &[] });
        let heading = wording.index_heading(&own);
        let continued = format!("More tools to call through {}:", carrier.name());
        layout.add(&wording.call_tool(false), &carrier.annotations(), &heading, &own.text, &continued);
    }
    (layout.finish(), whole.size)
}

/// A session cannot load ahead, so it shows signatures wherever they fit.
fn index(access: &Access<'_>, tools: &[&Tool]) -> Index {
    let budget = Budget { names: INDEX_TOKENS, signatures_extra: INDEX_TOKENS, most: INDEX_TOKENS };
    index::write(access.gate.registry(), tools, |tool| access.may_call_from_signature(tool), budget)
}

#[derive(Default)]
struct Layout {
    tools: Vec<Value>,
    /// The descriptions of the tools that only carry a part of the index.
    pages: Vec<String>,
}

impl Layout {
    /// Puts as much of `index` as fits into the tool's description, and the rest on pages headed `continued`.
    fn add(&mut self, tool: &Declaration, annotations: &Value, heading: &str, index: &str, continued: &str) {
        let mut rest = index.to_owned();
        let mut describe = |opening: &str| {
            let part = take_part(&mut rest, DESCRIPTION_BYTES.saturating_sub(opening.len() + 1));
            (!part.is_empty()).then(|| format!("{opening}\n{part}"))
        };
        let description = describe(&format!("{}\n{heading}", tool.description));
        self.tools.push(mcp_tool(tool, description.as_deref().unwrap_or(&tool.description), annotations));
        self.pages.extend(std::iter::from_fn(|| describe(continued)));
    }

    fn finish(mut self) -> Vec<Value> {
        for description in self.pages {
            let name = format!("{PAGE_PREFIX}{}", self.tools.len() + 1);
            let page = Declaration::new(&name, "", &json!({"type": "object", "properties": {}}));
            self.tools.push(mcp_tool(&page, &description, &only_reads()));
        }
        self.tools
    }
}

fn mcp_tool(declared: &Declaration, description: &str, annotations: &Value) -> Value {
    let schema = declared.schema();
    json!({"name": declared.name, "description": description, "inputSchema": schema, "annotations": annotations})
}

/// The definition that the server gave, with its annotations and `_meta`, under the name that a call takes.
pub(super) fn real_tool(tool: &Tool) -> Value {
    let mut definition = tool.definition();
    if let Some(fields) = definition.as_object_mut() {
        fields.insert("name".into(), tool.wire_name().into());
        fields.insert("inputSchema".into(), tool.input_schema());
    }
    definition
}

fn only_reads() -> Value {
    json!({"readOnlyHint": true, "openWorldHint": false})
}

pub(super) fn read_tool() -> Value {
    let tool = results::read_tool(false);
    mcp_tool(&tool, &tool.description, &only_reads())
}

/// Takes whole lines from the start of `rest`, up to `bytes`. A longer line is a list, and is cut between two items.
fn take_part(rest: &mut String, bytes: usize) -> String {
    let head = text::head(rest, bytes);
    if head.len() == rest.len() {
        return std::mem::take(rest);
    }
    let (part, separator) = ["\n", ", "]
        .into_iter()
        .find_map(|separator| {
            Some((head.rsplit_once(separator).filter(|(part, _)| !part.is_empty())?.0, separator))
        })
        .unwrap_or((head, ""));
    let part = part.to_owned();
    let label = if separator == ", " && part.starts_with(LOAD_FIRST) {
        format!("{LOAD_FIRST} ")
    } else {
        String::new()
    };
    rest.replace_range(..part.len() + separator.len(), &label);
    part
}
