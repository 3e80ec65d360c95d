//! Matching a request's history against the last one: growth, a branch, or a compaction.

use std::collections::{HashMap, HashSet};

use super::state::{CallKind, CallRecord, Entry, Loaded, State, narrow};
use crate::event::{Outcome, PrefixBreak};
use crate::score::{Conversation, Move};
use crate::wire::{Delivery, Item, Link, NATIVE_SEARCH, Speaker};

/// A request's messages, placed in the conversation.
pub(super) struct Alignment<'a> {
    /// The system messages that open the request. They belong to the prefix, not to the history.
    pub system: &'a [Item<'a>],
    pub items: &'a [Item<'a>],
    /// The position of the first item, which is above zero if the provider stores the ones before it.
    pub base: usize,
    /// The position of the first message that the last request did not have.
    pub first_new: usize,
    pub prefix_break: Option<PrefixBreak>,
}

impl<'a> Alignment<'a> {
    /// The new messages, each with the position just after it.
    pub fn new_items(&self) -> impl Iterator<Item = (usize, &'a Item<'a>)> + use<'a> {
        (self.base + 1..).zip(self.items).skip(self.first_new - self.base)
    }

    pub fn grew(&self) -> bool {
        self.base + self.items.len() > self.first_new
    }

    /// Where an entry can go: after the user's last words or the last results, unless the model has already answered those.
    pub fn free_position(&self) -> Option<usize> {
        let last = self.items.iter().rposition(|item| item.speaker == Speaker::User)?;
        let (answered, trailing) = self.items.split_at_checked(last + 1)?;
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
            position <= self.first_new && trailing.iter().any(|item| item.speaker == Speaker::Assistant);
        (!is_awaited && !is_settled).then_some(position)
    }

    /// Where the entry at `position` goes among the request's messages, if it is in this request at all.
    pub fn place(&self, position: usize) -> Option<usize> {
        (position > self.base).then(|| position - self.base + self.system.len())
    }
}

impl State {
    pub fn align<'a>(&mut self, items: &'a [Item<'a>], link: Option<Link>) -> Alignment<'a> {
        let leading =
            items.iter().take_while(|item| link.is_none() && item.speaker == Speaker::System).count();
        let (system, items) = items.split_at_checked(leading).unwrap_or_default();
        let base = self.base(link);
        let earlier = self.history.messages.get(base..).unwrap_or_default();
        let shared =
            earlier.iter().zip(items).take_while(|((digest, _), item)| *digest == item.digest).count();
        let mut alignment = Alignment { system, items, base, first_new: base + shared, prefix_break: None };

        let diverged = shared < earlier.len();
        let shrank = items.len() < earlier.len();
        let end_survives = earlier
            .last()
            .is_some_and(|(last, _)| alignment.new_items().any(|(_, item)| item.digest == *last));
        // One message that repeats the last, such as "yes", is an edit and not what is left of a history.
        let end_survives = end_survives && alignment.new_items().nth(1).is_some();
        self.note_answers(&alignment);
        let announced = std::mem::take(&mut self.history.compaction_announced);
        if announced || (diverged && (end_survives || alignment.first_new == 0)) {
            // Append delivery can drop a tool only by starting `tools` afresh.
            let keeps_nothing = announced || (shrank && self.options.delivery == Delivery::Append);
            self.compact(&alignment, if keeps_nothing { 0 } else { alignment.first_new });
            alignment.prefix_break = Some(PrefixBreak::Compaction);
        } else if diverged {
            self.branch(&alignment);
            alignment.prefix_break = Some(PrefixBreak::Branch);
        } else if self.displaces_blocks(&alignment) {
            alignment.prefix_break = Some(PrefixBreak::Interrupted);
        }
        if diverged {
            let left =
                self.history.links.iter_mut().filter(|(_, start)| start.is_some_and(|start| start > base));
            left.for_each(|(_, start)| *start = None);
        }
        self.history.messages.truncate(alignment.first_new);
        self.history
            .messages
            .extend(alignment.new_items().map(|(_, item)| (item.digest, narrow(item.tokens()))));

        for (position, item) in alignment.new_items() {
            if item.compacts {
                self.queue_in_use(&HashSet::new(), true);
                self.settle_calls(&HashSet::new(), position);
                self.entries.push(Entry { position, resets: true, ..Entry::default() });
                self.opening.take_if(|_| self.options.delivery == Delivery::Append);
                alignment.prefix_break = Some(PrefixBreak::Compaction);
            }
            self.take_up_replies(position, item);
        }
        self.offers.clear();
        self.earlier_calls = self.calls.len();
        let is_retry = !alignment.grew() && alignment.prefix_break.is_none();
        self.confirmations.retain(|confirmation| is_retry && !confirmation.approved);
        if base == 0 {
            self.history.declared.clear();
        }
        // What a search reveals is the host's only where the search tool is.
        let host_searches = self.host_tools.contains(NATIVE_SEARCH);
        let declared = system
            .iter()
            .chain(items)
            .flat_map(|item| item.declares.iter().chain(item.references.iter().filter(|_| host_searches)));
        self.history.declared.extend(declared.map(|name| (*name).to_owned()));
        alignment
    }

    /// Whether Anthropic's tool blocks ended the last request, and must now move behind more of the host's messages.
    fn displaces_blocks(&self, alignment: &Alignment<'_>) -> bool {
        let is_assistants = |item: &Item<'_>| item.speaker == Speaker::Assistant;
        let Some((earlier, [next, ..])) = alignment.items.split_at_checked(alignment.first_new) else {
            return false;
        };
        let answered = earlier.iter().rposition(is_assistants).map_or(0, |at| at + 1);
        let mut unanswered = self.entries.iter().rev().take_while(|entry| entry.position > answered);
        !is_assistants(next) && unanswered.any(|entry| self.is_system_message(entry))
    }

    fn base(&mut self, link: Option<Link>) -> usize {
        let end = self.history.messages.len();
        let links = &mut self.history.links;
        let (digest, known) = match link {
            None => {
                links.clear();
                return 0;
            }
            Some(Link::Response(id)) => (id, links.iter().rfind(|(other, _)| *other == id)),
            Some(Link::Conversation(input)) => (input, links.last().filter(|(other, _)| *other == input)),
        };
        if let Some(&(_, Some(start))) = known {
            return start.min(end);
        }
        // What was loaded on a branch that was left is forgotten, so a return to it starts afresh.
        self.history.compaction_announced |= known.is_some();
        links.push((digest, Some(end)));
        end
    }

    /// Keeps the entries up to `kept`, and delivers again those of the other tools that are in use.
    fn compact(&mut self, alignment: &Alignment<'_>, kept: usize) {
        let answered = alignment.answers().map(|answer| answer.digest).collect();
        self.queue_in_use(&answered, true);
        self.settle_calls(&answered, alignment.first_new);
        self.entries.retain(|entry| entry.position <= kept);
        if kept == 0 {
            self.opening = None;
        }
    }

    fn branch(&mut self, alignment: &Alignment<'_>) {
        let fork = alignment.first_new;
        let answered = alignment.new_answers().map(|answer| answer.digest).collect();
        self.queue_in_use(&answered, false);
        self.calls
            .iter_mut()
            .for_each(|call| call.abandoned |= call.position >= fork && !call.is_among(&answered));
        // A refusal stays only as proof that its id is not unique.
        let reused = self.reused_ids();
        self.calls.retain(|call| !call.abandoned || call.was_cleared() || reused.contains(call.result_id()));
        self.entries.retain(|entry| entry.position <= fork);
    }

    /// Counts the tools of a reply as loaded, now that its message is in the history.
    fn take_up_replies(&mut self, position: usize, item: &Item<'_>) {
        let mut shown = Vec::new();
        for (id, result) in &item.results {
            for offer in self.offers.extract_if(.., |offer| offer.result_id == *id) {
                self.notes.extend(offer.notes);
                for (loaded, proof) in offer.tools {
                    if proof.is_some_and(|proof| !self.history.results_expire && result.contains(&proof))
                        || item.references.contains(&loaded.tool.wire_name().as_str())
                    {
                        shown.push(loaded);
                    } else {
                        // The delivery keeps definitions out of replies, or the host cut this one short.
                        self.queue.push((loaded.tool, loaded.reason));
                    }
                }
            }
        }
        self.log_shown(position, shown);
    }

    pub fn log_shown(&mut self, position: usize, loaded: Vec<Loaded>) {
        if !loaded.is_empty() {
            let at = self.entries.partition_point(|entry| entry.position <= position);
            self.entries.insert(at, Entry { position, loaded, ..Entry::default() });
        }
    }

    /// What was said and done, without the gate's own exchanges.
    pub fn conversation<'a>(&self, alignment: &Alignment<'a>) -> Conversation<'a> {
        let mut calls: HashMap<&str, Vec<&CallRecord>> = HashMap::new();
        self.calls
            .iter()
            .filter(|call| !call.abandoned)
            .for_each(|call| calls.entry(&call.id).or_default().push(call));
        let mut conversation = Conversation::new();
        for (position, item) in (alignment.base..).zip(alignment.items) {
            for (id, text) in &item.results {
                let same_id = calls.get(id.as_ref()).map(Vec::as_slice).unwrap_or_default();
                let earlier = same_id.get(..same_id.partition_point(|call| call.position <= position));
                match earlier.and_then(<[_]>::last) {
                    Some(call) if !call.is_use() => {}
                    call => conversation.moves.push(Move::Result {
                        tool: call
                            .filter(|call| call.kind != CallKind::Passed)
                            .and_then(|call| call.tools.first().cloned()),
                        text,
                        succeeded: call.is_none_or(|call| call.outcome != Some(Outcome::Failed)),
                    }),
                }
            }
            match item.speaker {
                _ if item.text.is_empty() => {}
                Speaker::User => conversation.moves.push(Move::User(&item.text)),
                Speaker::Assistant => conversation.moves.push(Move::Assistant(&item.text)),
                Speaker::System => {}
            }
        }
        conversation
    }
}
