//! Keeping calls on the current branch when a compaction or a rewrite removes their receipts.
//!
//! A carry starts only on the host's word or at a block of the provider's. It is checked at every request, and once
//! it has ended it never comes back.

use super::{Carry, Claim, NewHistory, Record, Standing};

pub(super) struct Carrying<'a> {
    history: &'a NewHistory<'a>,
    /// For each record: whether the last request stood for it, and whether it belongs to the response to that request.
    before: Vec<(bool, bool)>,
}

impl<'a> Carrying<'a> {
    /// Notes what counts before the records follow the new history.
    pub fn before(records: &[Record], history: &'a NewHistory<'a>) -> Self {
        let note = |record: &Record| {
            let is_current = record.standing == Standing::Current;
            (record.is_on_branch() && !is_current, is_current)
        };
        Self { history, before: records.iter().map(note).collect() }
    }

    /// Gives the records their carries, once they have followed the new history.
    pub fn apply(self, records: &mut [Record]) {
        let history = self.history;
        let block = history.blocks.last().map(|&(messages, block)| Carry { messages, block: Some(block) });
        let records = records.iter_mut().zip(self.before).filter(|(record, _)| record.let_through);
        for (record, (was_in_request, was_in_response)) in records {
            let held = record.carry.and_then(|carry| holding(carry, history));
            let present_at = record.position().filter(|_| matches!(record.standing, Standing::Present(_)));
            // The provider ignores all before its block, so the host may drop that at any time.
            let by_block = block.filter(|block| match present_at.or(held.map(|carry| carry.messages)) {
                Some(position) => position <= block.messages,
                None => was_in_request && history.block_is_summary,
            });
            let is_claimed = match history.claim {
                Claim::Continues { with_response } => was_in_request || (was_in_response && with_response),
                Claim::None | Claim::Branch => false,
            };
            let by_claim = Carry { messages: history.messages, block: None };
            record.carry = by_block.or(held).or((is_claimed && present_at.is_none()).then_some(by_claim));
        }
    }
}

/// The carry as it stands in the new history, unless it has ended.
fn holding(carry: Carry, history: &NewHistory<'_>) -> Option<Carry> {
    if history.claim == Claim::Branch {
        return None;
    }
    let block = history.blocks.iter().find(|(_, block)| Some(*block) == carry.block);
    let kept_start = (carry.messages <= history.shared || history.dropped_reminders)
        .then_some(carry.messages.min(history.shared));
    Some(Carry { messages: block.map(|&(position, _)| position).or(kept_start)?, ..carry })
}
