//! Which of a conversation's results are shortened, and which of its calls read on.

use super::LazyLoader;
use crate::calls::{CallKind, Ledger, Route, host_tool};
use crate::error::Result;
use crate::gate::{Gate, HOST_SERVER};
use crate::registry::{Diagnostic, ToolId, ToolRegistry, names};
use crate::results::READ_TOOL;
use crate::wire::{Digest, FRAME_CLOSE, Item, Replacements, ToolCall};
use crate::{limits, text};

/// The tokens from which a result that is sent whole is reported.
const LARGE_TOKENS: usize = 10_000;

/// The results that this request replaces. The ledger has followed its history already.
pub(super) fn shorten(
    loader: &mut LazyLoader,
    gate: &Gate,
    items: &[Item<'_>],
    is_stored: bool,
) -> Result<Replacements> {
    let LazyLoader { options, host_tools, prompt, calls, results, events, .. } = loader;
    let Some(settings) = &options.long_results else { return Ok(Replacements::new()) };
    // Later requests lack the whole result if the provider stores the history, or the host keeps prepared bodies.
    let can_read_on = prompt.is_resident(READ_TOOL) && !is_stored && !host_tools.has_our_read_tool;
    let route = |call: &ToolCall| host_tools.route(options, gate.registry(), call);
    let to_shorten = |call: &ToolCall, result: &str| {
        let tool = tool_that_ran(&calls.ledger, gate.registry(), call, result, route)?;
        // The result of a call from the provider's code goes to that code, and not to the model.
        let is_for_model = call.0.address.caller.is_none();
        let is_included = tool.server() != HOST_SERVER || settings.host_tools.contains(tool.name());
        (can_read_on && is_for_model && is_included && !gate.keeps_results_whole(&tool)).then_some(tool)
    };
    let read =
        |call: &ToolCall| if let Route::Read(arguments) = route(call) { Some(arguments) } else { None };
    results.follow(settings, items, to_shorten, read, events)
}

/// A warning if this is a tool's large result, and is sent whole.
pub(super) fn large_result(loader: &LazyLoader, id: &str, result: &str) -> Option<Diagnostic> {
    if result.len() < LARGE_TOKENS || result.ends_with(FRAME_CLOSE) || loader.results.is_shortened(id, result)
    {
        return None;
    }
    let tokens = Some(text::tokens(result)).filter(|tokens| *tokens >= LARGE_TOKENS)?;
    let problem = format!(
        "has a result of {} bytes, or about {tokens} tokens, which every later request repeats whole; see `LongResults`",
        result.len()
    );
    Some(Diagnostic::new(text::excerpt(id, limits::NAME_BYTES), problem))
}

/// `None` if the gate answered the call itself.
fn tool_that_ran(
    ledger: &Ledger,
    registry: &ToolRegistry,
    call: &ToolCall,
    result: &str,
    route: impl Fn(&ToolCall) -> Route,
) -> Option<ToolId> {
    let (id, fingerprint) = (Digest::of_text(call.id()), Some(call.fingerprint()));
    let record = ledger.records.iter().rfind(|record| record.id == id && record.fingerprint == fingerprint);
    if let Some(checked) = record.filter(|record| record.kind != CallKind::Unchecked) {
        return checked.tool_let_through().cloned();
    }
    match route(call) {
        Route::Host => Some(host_tool(call.name())),
        // A reply that ends with the gate's frame holds a definition.
        Route::Tool { name, .. } if !result.ends_with(FRAME_CLOSE) => {
            Some(registry.tools()[names::find(registry, &name).ok()?].id().clone())
        }
        _ => None,
    }
}
