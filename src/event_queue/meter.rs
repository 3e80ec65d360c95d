//! Sets a response's reported tokens beside the cache hits that were due, and beside an estimate without the gate.

use crate::event::{PrefixBreak, UsageEvent};
use crate::saved::v3::{BilledRequest, Meter, RequestSize};
use crate::wire::TokenUsage;

impl Meter {
    pub fn note_request(&mut self, request: RequestSize, prefix_break: Option<PrefixBreak>) {
        self.request = request;
        match (prefix_break, &mut self.billed) {
            (Some(PrefixBreak::ToolsAppended | PrefixBreak::CatalogueGrew), Some(billed)) => {
                billed.is_displaced = true;
            }
            (Some(_), _) => self.billed = None,
            (None, _) => {}
        }
    }

    pub fn note_response(&mut self, billed: TokenUsage) -> UsageEvent {
        let input = billed.input();
        let cached = self.billed.as_ref().filter(|earlier| !earlier.is_displaced);
        let event = UsageEvent {
            billed,
            expected_cache_read: cached.map_or(0, |earlier| earlier.lasting_input.min(input)),
            ungated: if self.request.is_detour { TokenUsage::default() } else { self.ungated(billed) },
        };
        let reminders = input as f64 * self.request.reminders as f64 / self.request.total.max(1) as f64;
        self.billed = Some(BilledRequest {
            lasting_input: input.saturating_sub(reminders.ceil() as u64),
            tools: self.request.tools,
            is_displaced: false,
        });
        event
    }

    /// Swaps the gate's tokens for the catalogue's. Those stand first, so they are cached whenever anything is.
    fn ungated(&self, billed: TokenUsage) -> TokenUsage {
        let RequestSize { tools, catalogue, .. } = self.request;
        let swap = |tokens: u64, gates: u64| tokens.saturating_add(catalogue).saturating_sub(gates);
        let displaced = self.billed.as_ref().filter(|earlier| earlier.is_displaced);
        let read =
            displaced.map_or(0, |earlier| earlier.lasting_input).clamp(billed.cache_read, billed.input());
        let unread = billed.input() - read;
        let newly_shown =
            self.billed.as_ref().map_or(0, |earlier| tools.saturating_sub(earlier.tools)).min(unread);
        let (cache_read, unread) = match read {
            0 => (0, swap(unread, tools)),
            _ => (swap(read, tools - newly_shown), unread - newly_shown),
        };
        let cache_write = if billed.cache_write > 0 { unread.saturating_sub(billed.uncached) } else { 0 };
        let long_share = billed.cache_write_long as f64 / billed.cache_write.max(1) as f64;
        TokenUsage {
            uncached: unread - cache_write,
            cache_read,
            cache_write,
            cache_write_long: (cache_write as f64 * long_share) as u64,
            output: billed.output,
        }
    }
}
