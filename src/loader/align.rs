//! Matching a request's history against the last one: growth, a branch, or a compaction.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::state::{CallKind, CallRecord, Entry, Loaded, State, narrow};
use crate::event::{Outcome, PrefixBreak};
use crate::score::{Conversation, Move};
use crate::wire::{Delivery, Digest, Item, Link, NATIVE_SEARCH, Speaker, is_invented};

/// Calls without an outcome that outlive a compaction, so that the host can still record it.
const UNFINISHED_CALLS: usize = 256;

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

/// A result in the history.
struct Answer<'a> {
    call_id: &'a str,
    call_position: usize,
    /// Covers the message with the call too, since ids can repeat.
    digest: Digest,
    is_new: bool,
}

impl<'a> Alignment<'a> {
    /// The new messages, each with the position just after it.
    pub fn new_items(&self) -> impl Iterator<Item = (usize, &'a Item<'a>)> + use<'a> {
        (self.base + 1..).zip(self.items).skip(self.first_new - self.base)
    }

    fn answers(&self) -> impl Iterator<Item = Answer<'a>> + use<'a> {
        let (mut calling, first_new) = ((self.base, Digest::default()), self.first_new);
        (self.base..).zip(self.items).flat_map(move |(position, item)| {
            calling = if item.speaker == Speaker::Assistant { (position, item.digest) } else { calling };
            item.results.iter().map(move |(id, _)| Answer {
                call_id: id,
                call_position: calling.0,
                digest: calling.1.then(Digest::of_text(id)),
                is_new: position >= first_new,
            })
        })
    }

    fn new_answers(&self) -> impl Iterator<Item = Answer<'a>> + use<'a> {
        self.answers().filter(|answer| answer.is_new)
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

    /// Ties the calls since the last request to their results, and follows those whose results have moved or come back.
    fn note_answers(&mut self, alignment: &Alignment<'_>) {
        let by_id: HashMap<_, _> =
            alignment.new_answers().map(|answer| (answer.call_id, answer.digest)).collect();
        let places: HashMap<_, _> =
            alignment.new_answers().map(|answer| (answer.digest, answer.call_position)).collect();
        let (reused, end) = (self.reused_ids(), self.history.messages.len());
        for (at, call) in self.calls.iter_mut().enumerate() {
            // A call that ran before a retry still awaits its result.
            let is_recent = at >= self.earlier_calls || (call.is_at(end) && call.outcome.is_some());
            let may_move = is_recent || call.abandoned || call.position >= alignment.first_new;
            // The host may have edited the message with the call, which an id that no other call has survives.
            let same_id = by_id.get(call.result_id()).copied();
            if is_recent {
                call.answer = same_id;
            } else if may_move
                && !call.abandoned
                && call.answer.is_some()
                && !reused.contains(call.result_id())
            {
                call.answer = same_id.or(call.answer);
            }
            if let Some(&position) = call.answer.and_then(|answer| places.get(&answer)).filter(|_| may_move) {
                (call.abandoned, call.position) = (false, position);
            }
        }
    }

    /// The ids that calls of different responses have had, or could have.
    fn reused_ids(&self) -> HashSet<String> {
        let mut firsts = HashMap::new();
        let calls = self.calls.iter().map(|call| (call.result_id(), call.answer));
        calls
            .filter(|&(id, answer)| is_invented(id) || *firsts.entry(id).or_insert(answer) != answer)
            .map(|(id, _)| id.to_owned())
            .collect()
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

    /// Queues the tools of the calls and searches that are `answered`, and perhaps of all calls since the last compaction.
    fn queue_in_use(&mut self, answered: &HashSet<Digest>, all_used: bool) {
        let in_use = self
            .calls
            .iter()
            .filter(|call| !call.abandoned && ((all_used && call.is_use()) || call.is_among(answered)));
        let tools: BTreeSet<_> = in_use.flat_map(|call| &call.tools).collect();
        let held = self.held();
        let again = tools
            .into_iter()
            .filter_map(|tool| held.get(tool))
            .map(|loaded| (loaded.tool.clone(), loaded.reason));
        self.queue.extend(again.collect::<Vec<_>>());
    }

    /// Moves what preconditions need out of the calls whose results are gone.
    fn settle_calls(&mut self, answered: &HashSet<Digest>, position: usize) {
        let is_unfinished = |call: &CallRecord| call.was_cleared() && call.outcome.is_none();
        let mut room = UNFINISHED_CALLS;
        let latest = self.history.messages.len();
        let calls = std::mem::take(&mut self.calls).into_iter().rev();
        let (mut kept, gone): (Vec<_>, Vec<_>) = calls.partition(|call| {
            let waits = is_unfinished(call) && call.position == latest && room > 0;
            room -= usize::from(waits);
            waits || call.is_among(answered)
        });
        self.calls = gone;
        self.settled = self.all_facts(None);
        kept.reverse();
        kept.iter_mut()
            .filter(|call| !call.is_among(answered))
            .for_each(|call| call.position = position.saturating_sub(1));
        self.calls = kept;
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
