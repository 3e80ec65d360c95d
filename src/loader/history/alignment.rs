//! A request's messages, placed in the conversation.

use std::collections::HashMap;

use super::compare::Change;
use super::reminders;
use crate::calls::{CallKind, Ledger, NewHistory, Record};
use crate::score::{Conversation, Move};
use crate::wire::{Digest, Item, Speaker};

/// A position is a number of the host's messages, counted after any leading system text.
pub(crate) struct Alignment<'a> {
    /// The system messages that open the request. They belong to the prefix, not to the history.
    pub system: &'a [Item<'a>],
    pub items: &'a [Item<'a>],
    /// The messages that end the request and that the host will not store.
    pub reminders: &'a [Item<'a>],
    /// The position before the first item, which is above zero if the provider stores the earlier ones.
    pub base: usize,
    /// How many messages this history and the last request's have in common at their start.
    pub shared: usize,
    pub change: Change,
    /// The digests of the last request's messages after the shared ones.
    pub replaced: Vec<Digest>,
    /// The digests of the last request's reminders.
    pub(super) last_reminders: Vec<Digest>,
    /// The chained digest of the first 0, 1, 2… messages, in this history and in the last request's.
    pub chain: Vec<Digest>,
    pub old_chain: Vec<Digest>,
    pub for_ledger: NewHistory,
}

impl<'a> Alignment<'a> {
    pub fn len(&self) -> usize {
        self.base + self.items.len()
    }

    /// The messages after the shared ones, each with the position just after it.
    pub fn new_items(&self) -> impl DoubleEndedIterator<Item = (usize, &'a Item<'a>)> + use<'a> {
        (self.base + 1..self.len() + 1).zip(self.items).skip(self.shared - self.base)
    }

    /// The message that ends at `position`, if the request has it.
    pub fn item_before(&self, position: usize) -> Option<&'a Item<'a>> {
        self.items.get(position.checked_sub(self.base + 1)?)
    }

    pub fn grew(&self) -> bool {
        self.len() > self.shared
    }

    /// The first message that the model has not been sent before, unless the history only lost some.
    pub fn first_unsent(&self) -> Option<&'a Item<'a>> {
        self.new_items().map(|(_, item)| item).find(|item| !self.last_reminders.contains(&item.digest))
    }

    /// Where an entry can go: after the user's last words or the last results, unless the model has already answered those.
    pub fn free_position(&self) -> Option<usize> {
        let last = self.items.iter().rposition(|item| item.speaker == Speaker::User)?;
        let (answered, trailing) = self.items.split_at(last + 1);
        let results = answered.iter().rev().take_while(|item| !item.results.is_empty());
        let calls = answered
            .iter()
            .rev()
            .skip(results.clone().count())
            .take_while(|item| item.speaker == Speaker::Assistant);
        // A history that the provider stores shows the results without their calls.
        let is_awaited = results.clone().next().is_some() && results.chain(calls).any(|item| item.is_running);
        let position = self.base + last + 1;
        let is_settled =
            position <= self.shared && trailing.iter().any(|item| item.speaker == Speaker::Assistant);
        (!is_awaited && !is_settled).then_some(position)
    }

    /// Where the entry at `position` goes among the request's messages, if it is in this request at all.
    pub fn place(&self, position: usize) -> Option<usize> {
        (position > self.base).then(|| position - self.base + self.system.len())
    }

    /// What was said and done, without the gate's own exchanges and the host's reminders.
    pub fn conversation(&self, ledger: &Ledger) -> Conversation<'a> {
        let mut owners: HashMap<(usize, Digest), Vec<&Record>> = HashMap::new();
        let is_shown = |record: &&Record| record.script.is_none() && record.kind != CallKind::Unchecked;
        for record in ledger.records.iter().rev().filter(is_shown) {
            if let Some(position) = record.position() {
                owners.entry((position, record.id)).or_default().push(record);
            }
        }
        let mut conversation = Conversation::new();
        for ((position, item), words) in
            (self.base + 1..).zip(self.items).zip(reminders::users_words(self.items))
        {
            for (id, text) in &item.results {
                match owners.get_mut(&(position, Digest::of_text(id))).and_then(Vec::pop) {
                    Some(call) if !call.is_use() => {}
                    call => conversation
                        .moves
                        .push(Move::Result { tool: call.and_then(|call| call.tools.first().cloned()), text }),
                }
            }
            if !words.is_empty() {
                conversation.moves.push(Move::User(words));
            } else if item.speaker == Speaker::Assistant && !item.text.is_empty() {
                conversation.moves.push(Move::Assistant(&item.text));
            }
        }
        conversation
    }
}
