//! The session's own tools, with the index laid out over their descriptions.

use serde_json::{Value, json};

use crate::gate::Access;
use crate::loader::prompt::wording::Wording;
use crate::render::index::{self, Budget, Index, LOAD_FIRST};
use crate::wire::Declaration;
use crate::{results, text};

/// Starts the names of the tools that only carry a part of the index.
pub(super) const PAGE_PREFIX: &str = "tool_index_";
/// Claude Code cuts a description at 2 kB.
const DESCRIPTION_BYTES: usize = 2_000;
/// About 30 descriptions. Some clients take no more than 40 tools.
const INDEX_TOKENS: usize = 14_000;
const CONTINUED: &str = "The index of tools, continued:";

/// A session cannot load ahead, so it shows signatures wherever they fit.
pub(super) fn index(access: &Access<'_>) -> Index {
    // The tools of a server that is down stay, so that a restart does not break the client's prompt cache.
    let tools: Vec<_> =
        (0..).zip(access.tools()).filter(|(at, _)| access.may_name(*at)).map(|(_, tool)| tool).collect();
    let budget = Budget { names: INDEX_TOKENS, signatures_extra: INDEX_TOKENS, most: INDEX_TOKENS };
    index::write(access.gate.registry(), &tools, |tool| access.may_call_from_signature(tool), budget)
}

/// Descriptions are the one place that every client shows to the model. Many drop a server's instructions.
pub(super) fn lay_out(wording: &Wording, index: &Index) -> Vec<Value> {
    let (search, call) = (wording.search_tool(""), wording.call_tool(false));
    let heading = wording.index_heading(index);
    let mut rest = index.text.clone();
    let mut describe = |opening: &str, heading: &str| {
        let opening = format!("{opening}\n{heading}").trim_start().to_owned();
        let part = take_part(&mut rest, DESCRIPTION_BYTES.saturating_sub(opening.len() + 1));
        (!part.is_empty()).then(|| format!("{opening}\n{part}"))
    };
    let reads = json!({"readOnlyHint": true, "openWorldHint": false});
    // A client sees no annotations but these, and this tool can do whatever any tool can.
    let writes = json!({"readOnlyHint": false, "destructiveHint": true, "openWorldHint": true});
    let tool = |declared: &Declaration, description: String, annotations: &Value| {
        let schema = serde_json::from_str::<Value>(&declared.schema).unwrap_or_default();
        json!({"name": declared.name, "description": description, "inputSchema": schema, "annotations": annotations})
    };
    let mut tools = vec![
        tool(
            &search,
            describe(&search.description, &heading).unwrap_or_else(|| search.description.to_string()),
            &reads,
        ),
        tool(
            &call,
            describe(&call.description, CONTINUED).unwrap_or_else(|| call.description.to_string()),
            &writes,
        ),
    ];
    while let Some(description) = describe("", CONTINUED) {
        let name = format!("{PAGE_PREFIX}{}", tools.len() + 1);
        let page = Declaration::new(&name, "", &json!({"type": "object", "properties": {}}));
        tools.push(tool(&page, description, &reads));
    }
    tools
}

pub(super) fn of_read_tool() -> Value {
    let tool = results::read_tool(false);
    let annotations = json!({"readOnlyHint": true, "openWorldHint": false});
    json!({"name": tool.name, "description": tool.description, "inputSchema": tool.schema(), "annotations": annotations})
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
