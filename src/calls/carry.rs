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
    let required =
        carry.messages.saturating_sub(if history.new_response_follows { carry.optional } else { 0 });
    // What passed for a reminder at the carry's end belongs to it, once the host has stored it.
    let messages = match carry.messages >= history.shared {
        true => history.shared + history.stored_reminders,
        false => carry.messages,
    };
    let optional = if messages == history.carry.messages { carry.optional } else { 0 };
    (required <= history.shared).then_some(Carry { messages, optional, ..carry })
}
