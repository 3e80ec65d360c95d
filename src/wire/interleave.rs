//! Putting the loader's entries among the host's messages.

use std::collections::BTreeSet;

use serde_json::Value;

use super::body::{as_blocks, blocks_mut};
use super::{Dialect, Digest, Insertion, Speaker, join, message};
use crate::json::{self, Fields};

/// Returns the messages, and for each its position among the host's, if it is one of those.
pub(super) fn interleave(
    dialect: Dialect,
    history: Vec<Value>,
    insertions: &[Insertion<'_>],
    results_expire: bool,
    written: &mut BTreeSet<Digest>,
) -> (Vec<Value>, Vec<Option<usize>>) {
    let wire = dialect.wire();
    let mut messages = Vec::with_capacity(history.len() + insertions.len());
    let mut insertions = insertions.iter().peekable();
    // Anthropic takes a system message only last or before the assistant's, so ours wait for that place.
    let mut waiting = Vec::new();
    let mut origins = Vec::new();
    for (position, next) in history.into_iter().map(Some).chain([None]).enumerate() {
        let mut ours = Vec::new();
        while let Some(insertion) = insertions.next_if(|insertion| insertion.position <= position) {
            // An entry inside a result would vanish when the provider clears that result.
            let is_joined = insertion.joins
                && !insertion.text.is_empty()
                && messages.last_mut().is_some_and(|last| {
                    !(results_expire && join::results(last).next().is_some())
                        && join::join(dialect, last, insertion.text, written)
                });
            let rest = Insertion { text: if is_joined { "" } else { insertion.text }, ..*insertion };
            let is_empty = rest.text.is_empty() && rest.added.is_empty() && rest.removed.is_empty();
            let carriers = if is_empty { Vec::new() } else { wire.carry(&rest) };
            for message in carriers.into_iter().map(json::sorted_except_properties) {
                if message.text("role") == Some("system") {
                    waiting.push(message)
                } else {
                    ours.push(message)
                }
            }
        }
        if next.as_ref().is_none_or(|next| message::speaker(next) == Speaker::Assistant) {
            ours.append(&mut waiting);
        }
        for mut message in ours {
            match blocks_mut(&mut message) {
                Some(blocks) => written.extend(blocks.iter().map(Digest::of)),
                None => written.extend([Digest::of(&message)]),
            }
            match messages.last_mut().filter(|previous| wire.merges(previous, &message)).and_then(as_blocks) {
                Some(earlier) => {
                    earlier.extend(blocks_mut(&mut message).map(std::mem::take).unwrap_or_default())
                }
                None => messages.push(message),
            }
        }
        origins.resize(messages.len(), None);
        origins.extend(next.as_ref().map(|_| Some(position)));
        messages.extend(next);
    }
    (messages, origins)
}
