//! Declaring Anthropic's deferred tools, which the model reads only once a search has revealed them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::entry::bytes_of;
use super::{Deferred, Loaded, Prompt, Sources};
use crate::error::{Error, ErrorKind, Result};
use crate::gate::Reason;
use crate::loader::history::Alignment;
use crate::registry::Tool;
use crate::wire::{Capabilities, Declaration, Digest, Purpose, SearchTool};

/// The first deferred tool changes the prefix on some models, so one is declared from the start.
const PLACEHOLDER: &str = "deferred_placeholder";

/// Declares as deferred what the history refers to and, for the provider's search, all that it may find.
pub fn declare(prompt: &mut Prompt, sources: Sources<'_>, alignment: &Alignment<'_>) -> Result<()> {
    let Sources { options, host_tools, access, listed } = sources;
    if options.can().loads_ahead {
        return Ok(());
    }
    let registry = access.gate.registry();
    let resident: BTreeSet<&str> = prompt.resident().iter().map(|declared| &*declared.name).collect();
    let is_undeclared = |name: &str| !resident.contains(name) && !host_tools.in_request.contains(name);
    let afresh = |tool: &Tool| Deferred {
        declaration: options.declaration(tool, Purpose::Deferred),
        revision: Digest(tool.revision()),
    };
    let mut deferred = BTreeMap::new();
    let provider_searches = options.can().search_tool == SearchTool::Provider && prompt.has_search(options);
    for tool in listed.tools.iter().filter(|tool| provider_searches && is_undeclared(tool.wire_name())) {
        let earlier = prompt.deferred.get(tool.wire_name());
        let unchanged = earlier.filter(|earlier| earlier.revision == Digest(tool.revision()));
        deferred.insert(tool.wire_name().to_owned(), unchanged.cloned().unwrap_or_else(|| afresh(tool)));
    }
    let references = alignment.items.iter().flat_map(|item| item.references.iter().copied());
    let placeholder = prompt.has_search(options).then_some(PLACEHOLDER);
    for name in references.chain(placeholder).filter(|name| is_undeclared(name)) {
        let permitted = registry.wire_position(name).filter(|&tool| access.lists(tool));
        let frozen = prompt.deferred.get(name).cloned().or_else(|| Some(afresh(&access.tools()[permitted?])));
        deferred.insert(name.to_owned(), frozen.unwrap_or_else(|| tombstone(name)));
    }
    let bytes: usize = deferred.values().map(|tool| bytes_of(&tool.declaration)).sum();
    let Capabilities { tool_limit, deferred_bytes, .. } = options.can();
    if deferred.len() > prompt.room_in_tools(options, &host_tools.in_request) || bytes > deferred_bytes {
        let message = format!(
            "{} deferred tools of {bytes} bytes pass the provider's limit of {tool_limit} tools or {deferred_bytes} bytes; deferred delivery declares only those that are loaded",
            deferred.len()
        );
        return Err(Error::new(ErrorKind::Limit, message));
    }
    prompt.deferred = deferred;

    // The model reads the frozen definition, whatever the catalogue had at the time of the search.
    for (position, item) in alignment.new_items() {
        let found = item
            .references
            .iter()
            .filter_map(|name| Some((registry.by_wire_name(name)?, prompt.deferred.get(*name)?.revision)));
        let unrecorded = found.filter(|(tool, revision)| {
            prompt.record_of(tool.id()).is_none_or(|loaded| loaded.revision != *revision)
        });
        let loaded = unrecorded
            .map(|(tool, revision)| Loaded { revision, ..Loaded::new(tool, Reason::Searched) })
            .collect();
        prompt.log_shown(position, loaded);
    }
    Ok(())
}

/// Stands in for a tool that the history refers to, since a dangling reference is an error.
fn tombstone(name: &str) -> Deferred {
    let declaration = Declaration::new(name, "Not available.", &json!({"type": "object", "properties": {}}));
    Deferred {
        declaration: Declaration { purpose: Purpose::Deferred, ..declaration },
        revision: Digest::default(),
    }
}
