//! Replies that carry tools, kept until the next request shows whether they reached the history.

use std::collections::HashMap;

use super::Loaded;
use crate::calls::NumberedCall;
use crate::saved::v3::{Offer, Offers};
use crate::wire::Digest;

/// Past this many in one response, the oldest are forgotten, and their tools count as not loaded.
const KEPT: usize = 1_024;

impl Offers {
    pub fn add(&mut self, to: NumberedCall<'_>, tools: Vec<Loaded>, notes: Vec<String>) {
        if tools.is_empty() && notes.is_empty() {
            return;
        }
        let offer = self.by_call.entry(to.number).or_default();
        offer.result_id = Digest::of_text(to.call.0.script.as_deref().unwrap_or(to.call.id()));
        offer.tools.extend(tools);
        offer.notes.extend(notes);
        if self.by_call.len() > KEPT {
            self.by_call.pop_first();
        }
    }

    /// The tools in the replies to the calls before the one with this number.
    pub fn before(&self, number: u64) -> impl Iterator<Item = &Loaded> {
        self.by_call.range(..number).flat_map(|(_, offer)| &offer.tools)
    }

    pub(super) fn take_by_result(&mut self) -> HashMap<Digest, Vec<Offer>> {
        let mut by_result: HashMap<_, Vec<_>> = HashMap::new();
        for offer in std::mem::take(&mut self.by_call).into_values() {
            by_result.entry(offer.result_id).or_default().push(offer);
        }
        by_result
    }
}
