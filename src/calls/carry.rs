//! Keeping calls on the current branch when a compaction or a rewrite removes their receipts.
//!
//! A carry starts only on the host's word or at a block of the provider's. It is checked at every request, and once
//! it has ended it never comes back.

use super::{Announcement, Carry, NewHistory, Record, Standing};

/// The carry of a record that has followed the new history. `before` is how it stood to the last one.
pub(super) fn next(record: &Record, before: Standing, history: &NewHistory) -> Option<Carry> {
    let was_in_response = before == Standing::Current;
    let was_in_request =
        !was_in_response && (matches!(before, Standing::Present(_)) || record.carry.is_some());
    let is_announced = (was_in_request && (history.continues() || history.starts_at_block))
        || (was_in_response && history.announcement == Announcement::Compaction);
    let held = record.carry.and_then(|carry| holding(carry, history));
    let present_at = record.position().filter(|_| matches!(record.standing, Standing::Present(_)));
    // The provider ignores all before its block, so the host may drop that at any time.
    let block =
        history.blocks.last().map(|&(messages, block)| Carry { messages, optional: 0, block: Some(block) });
    let by_block = block.filter(|block| match present_at.or(held.map(|carry| carry.messages)) {
        Some(position) => position <= block.messages,
        None => was_in_request && history.block_is_summary,
    });
    by_block.or(held).or((is_announced && present_at.is_none()).then_some(history.carry))
}

/// The carry as it stands in the new history, unless it has ended.
fn holding(carry: Carry, history: &NewHistory) -> Option<Carry> {
    if history.announcement == Announcement::Branch {
        return None;
    }
    if let Some(&(messages, _)) = history.blocks.iter().find(|(_, block)| Some(*block) == carry.block) {
        return Some(Carry { messages, ..carry });
    }
    // The first request with the response shows which of the last messages the host has stored.
    let ends = history.shared..=history.kept.saturating_add(carry.optional);
    if history.response_follows && ends.contains(&carry.messages) {
        return Some(Carry { messages: history.kept, optional: 0, ..carry });
    }
    (carry.messages <= history.kept).then_some(carry)
}
