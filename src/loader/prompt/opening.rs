//! Writing the opening of a prompt, and keeping the tools that it declares up to date.

use std::collections::HashMap;

use super::{Entry, Listing, Loaded, Opening, Prompt, Sources, listed, narrow};
use crate::error::{Error, ErrorKind, Result};
use crate::gate::Reason;
use crate::loader::host_tools::HostTools;
use crate::loader::options::Options;
use crate::registry::Tool;
use crate::render::index::Size;
use crate::results::{READ_TOOL, read_tool};
use crate::wire::{Declaration, Placement, Purpose, SearchTool};
use crate::{bounds, limits, text};

pub fn open(prompt: &mut Prompt, sources: Sources<'_>, binds_thinking: bool) {
    let Sources { options, access, listed, .. } = sources;
    // With a tool still to come, the search tool is declared now, since adding it later would cost the cache.
    // It would also invalidate signed thinking, so there even a tool that may come is reason enough.
    let must_not_grow = binds_thinking && options.can().placement != Placement::ToolList;
    let is_complete = listed.small
        && !must_not_grow
        && !listed.tools.is_empty()
        && !access.gate.registry().has_unavailable_server()
        && listed.iter().all(|(tool, _)| access.allows(tool));
    prompt.opening = Some(Opening {
        small: listed.small,
        names_tools: true,
        is_shadow: options.shadow,
        ..Opening::default()
    });
    if options.search && !is_complete {
        let unloaded = listed
            .iter()
            .filter(|&(tool, _)| !((listed.small || access.is_pinned(tool)) && access.allows(tool)));
        add_search(prompt, sources, &unloaded.map(|(_, tool)| tool).collect::<Vec<_>>());
    }
    let script_tool = options.scripts.map(|language| options.wording.script_tool(language));
    let opening = prompt.opening.get_or_insert_default();
    if options.shadow {
        let tools: usize = opening.tools.drain(..).map(|tool| tool.tokens()).sum();
        opening.shadow_overhead = narrow(tools + text::tokens(&std::mem::take(&mut opening.index)));
        opening.has_search = false;
    }
    opening.tools.extend(script_tool);
    for (server, (tools, digest)) in listed.by_server() {
        opening.servers.insert(server.to_owned(), Listing::new(tools, digest, opening.names_tools));
    }
}

/// Adds the search tool if a catalogue that was sent whole now has a tool that the model could not reach otherwise.
/// Returns whether it did.
pub fn outgrow_whole_catalogue(prompt: &mut Prompt, sources: Sources<'_>) -> bool {
    let Sources { options, access, listed, .. } = sources;
    let grows_in_place =
        listed.small && matches!(options.can().placement, Placement::ToolList | Placement::Block);
    if !options.search || options.shadow || prompt.has_search(options) || grows_in_place {
        return false;
    }
    let held = prompt.held();
    let (positions, unloaded): (Vec<_>, Vec<_>) =
        listed.iter().filter(|(_, tool)| !held.contains_key(tool.id())).unzip();
    let outgrown = positions.into_iter().any(|tool| access.allows(tool));
    if outgrown {
        add_search(prompt, sources, &unloaded);
    }
    outgrown
}

fn add_search(prompt: &mut Prompt, sources: Sources<'_>, unloaded: &[&Tool]) {
    let Sources { options, access, listed, .. } = sources;
    let mut budget = access.gate.settings.index_tokens(listed.tokens);
    budget.most = budget.most.min(options.index_share());
    let (index, signatures) = listed::index(options, access, unloaded, budget);
    let headed = || format!("{}\n{}", options.wording.index_heading(&index), index.text);
    let headed = (!index.text.is_empty()).then(headed);
    let is_outside = options.puts_index_outside_tools() && options.can().search_tool != SearchTool::Provider;
    let (inside, outside) = if is_outside { (None, headed) } else { (headed, None) };
    let search = options.wording.search_tool(inside);
    let search = match options.can().search_tool {
        SearchTool::Function => search,
        SearchTool::Client => search.into_client_search(),
        SearchTool::Provider => Declaration::provider_search(),
    };
    let call = options.delivers_text().then(|| Declaration {
        callers: options.allowed_callers.clone(),
        ..options.wording.call_tool(options.string_arguments)
    });
    let opening = prompt.opening.get_or_insert_default();
    opening.tools.extend([search].into_iter().chain(call));
    opening.has_search = true;
    (opening.index, opening.signatures) = (outside.unwrap_or_default(), signatures);
    opening.names_tools = index.size != Size::Servers;
}

/// Declares the tool that reads on in long results. That must be done from the start, since `tools` stays the same.
pub fn add_read_tool(prompt: &mut Prompt, Sources { options, host_tools, access, .. }: Sources<'_>) {
    let has_place = !host_tools.contains(options, access.gate.registry(), READ_TOOL)
        && prompt.room_in_tools(options, &host_tools.in_request) > 0;
    let has_tools = !prompt.resident().is_empty()
        || options.long_results.iter().any(|sizes| !sizes.host_tools.is_empty());
    if options.shortens_results() && has_place && has_tools {
        prompt.opening.get_or_insert_default().tools.push(read_tool(options.scripts.is_some()));
        prompt.deferred.remove(READ_TOOL);
    }
}

/// Declares tools in `tools`, or brings their declarations up to date. Returns whether that changed anything.
pub fn make_resident(prompt: &mut Prompt, options: &Options, tools: &[(&Tool, Reason)]) -> bool {
    if tools.is_empty() {
        return false;
    }
    let opening = prompt.opening.get_or_insert_default();
    let records: HashMap<_, _> =
        (0..).zip(&opening.loaded).map(|(at, loaded)| (loaded.tool.clone(), at)).collect();
    let places: HashMap<_, _> =
        (0..).zip(&opening.tools).map(|(at, declared)| (declared.name.clone(), at)).collect();
    let mut declared = Vec::new();
    for &(tool, reason) in tools {
        match records.get(tool.id()).map(|&at: &usize| &mut opening.loaded[at]) {
            Some(record) if record.shows(tool) => continue,
            Some(record) => *record = Loaded::new(tool, reason),
            None => opening.loaded.push(Loaded::new(tool, reason)),
        }
        let declaration = options.declaration(tool, Purpose::Function);
        match places.get(tool.wire_name()).map(|&at: &usize| &mut opening.tools[at]) {
            Some(outdated) => *outdated = declaration,
            None => opening.tools.push(declaration),
        }
        prompt.deferred.remove(tool.wire_name());
        declared.push(tool);
    }
    prompt.notes.extend(options.stubs(&declared));
    !declared.is_empty()
}

/// Takes tools out of `tools` until the rest fit in `room`, the lowest in `rank` first. One with no rank stays.
pub fn evict<R: Ord>(prompt: &mut Prompt, room: usize, rank: impl Fn(&Loaded) -> Option<R>) {
    let Some(opening) = prompt.opening.as_mut().filter(|opening| opening.has_search) else { return };
    let tokens = |loaded: &Loaded| loaded.tokens as usize;
    let mut excess = opening.loaded.iter().map(tokens).sum::<usize>().saturating_sub(room);
    let mut ranked: Vec<_> = opening.loaded.iter().filter_map(|it| Some((rank(it)?, it.clone()))).collect();
    ranked.sort_by(|a, b| a.0.cmp(&b.0));
    for (_, evicted) in ranked {
        if excess == 0 {
            break;
        }
        excess = excess.saturating_sub(tokens(&evicted));
        opening.tools.retain(|declared| *declared.name != evicted.tool.wire_name());
        let records = prompt.entries.iter_mut().map(|entry| &mut entry.loaded).chain([&mut opening.loaded]);
        records.for_each(|records| records.retain(|loaded| loaded.tool != evicted.tool));
    }
}

pub fn ensure_limits(prompt: &Prompt, options: &Options, host_tools: &HostTools) -> Result<()> {
    let bytes = prompt.entries.iter().map(Entry::bytes).sum();
    limits::ensure(
        "the text that the loader has added to this history",
        bytes,
        bounds::ENTRY_BYTES,
        "bytes",
    )?;
    let (count, limit) = (host_tools.in_request.len() + prompt.resident().len(), options.can().tool_limit);
    let Some(dialect) = options.dialect.filter(|_| count > limit) else { return Ok(()) };
    let advice = "pin fewer, or gate them with search on and shadow mode off";
    Err(Error::new(
        ErrorKind::Limit,
        format!("the request would declare {count} tools, but {dialect} takes {limit}; {advice}"),
    ))
}
