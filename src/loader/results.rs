//! Which of a conversation's results are shortened, and which of its calls read on.

use serde_json::Value;

use super::LazyLoader;
use super::host_tools::HostTools;
use super::options::Options;
use crate::calls::{CallKind, Ledger, Route, host_tool};
use crate::error::Result;
use crate::gate::Gate;
use crate::gate::call_rules::HOST_SERVER;
use crate::registry::{Diagnostic, ToolId, names};
use crate::results::{LongResults, Origins, READ_TOOL};
use crate::wire::{Digest, FRAME_CLOSE, Item, Replacements, ToolCall};
use crate::{limits, text};

/// The tokens from which a result that is sent whole is reported.
const LARGE_TOKENS: usize = 10_000;

impl LazyLoader {
    /// The results that this request replaces. The ledger has followed its history already.
    pub(super) fn shorten(
        &mut self,
        gate: &Gate,
        items: &[Item<'_>],
        is_stored: bool,
    ) -> Result<Replacements> {
        let Self { options, host_tools, prompt, calls, results, events, .. } = self;
        let Some(settings) = &options.long_results else { return Ok(Replacements::new()) };
        // Later requests lack the whole result if the provider stores the history, or the host keeps prepared bodies.
        let can_read_on = prompt.is_resident(READ_TOOL) && !is_stored && !host_tools.has_our_read_tool;
        let origins = CallOrigins { gate, options, settings, host_tools, ledger: &calls.ledger, can_read_on };
        results.follow(settings, items, &origins, events)
    }

    /// A warning if this is a tool's large result, and is sent whole.
    pub(super) fn large_result(&self, id: &str, result: &str) -> Option<Diagnostic> {
        if result.len() < LARGE_TOKENS
            || result.ends_with(FRAME_CLOSE)
            || self.results.is_shortened(id, result)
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
}

struct CallOrigins<'a> {
    gate: &'a Gate,
    options: &'a Options,
    settings: &'a LongResults,
    host_tools: &'a HostTools,
    ledger: &'a Ledger,
    can_read_on: bool,
}

impl CallOrigins<'_> {
    /// `None` if the gate answered the call itself.
    fn tool_that_ran(&self, call: &ToolCall, result: &str) -> Option<ToolId> {
        let (id, fingerprint) = (Digest::of_text(call.id()), Some(call.fingerprint()));
        let record =
            self.ledger.records.iter().rfind(|record| record.id == id && record.fingerprint == fingerprint);
        if let Some(checked) = record.filter(|record| record.kind != CallKind::Unchecked) {
            return checked.tool_let_through().cloned();
        }
        let registry = self.gate.registry();
        match self.host_tools.route(self.options, registry, call) {
            Route::Host => Some(host_tool(call.name())),
            // A reply that ends with the gate's frame holds a definition.
            Route::Tool { name, .. } if !result.ends_with(FRAME_CLOSE) => {
                Some(registry.tools()[names::find(registry, &name).ok()?].id().clone())
            }
            _ => None,
        }
    }
}

impl Origins for CallOrigins<'_> {
    fn tool(&self, call: &ToolCall, result: &str) -> Option<ToolId> {
        let tool = self.tool_that_ran(call, result)?;
        // The result of a call from the provider's code goes to that code, and not to the model.
        let is_for_model = call.0.address.caller.is_none();
        let is_included = tool.server() != HOST_SERVER || self.settings.host_tools.contains(tool.name());
        let may_shorten = is_included && is_for_model && !self.gate.keeps_results_whole(&tool);
        (may_shorten && self.can_read_on).then_some(tool)
    }

    fn read(&self, call: &ToolCall) -> Option<Value> {
        match self.host_tools.route(self.options, self.gate.registry(), call) {
            Route::Read(arguments) => Some(arguments),
            _ => None,
        }
    }
}
