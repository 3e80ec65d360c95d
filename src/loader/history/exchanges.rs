//! Pairing the calls in a history with their results.

use std::collections::{BTreeMap, HashMap, VecDeque};

use super::links::Start;
use crate::calls::Exchange;
use crate::text::tags;
use crate::wire::{Digest, Item, Speaker, ToolCall};

/// The messages of one response, and the host's messages that follow it. Either can be empty.
struct Stretch<'a> {
    /// The position before the first of `answers`.
    start: usize,
    response: &'a [Item<'a>],
    answers: &'a [Item<'a>],
}

/// A result's text, and whether the result is marked as an error.
type Answer<'a> = (&'a str, bool);

fn rounds<'a>(items: &'a [Item<'a>], base: usize) -> impl Iterator<Item = Stretch<'a>> {
    let mut end = base;
    let is_same_round =
        |a: &Item<'_>, b: &Item<'_>| a.speaker == Speaker::Assistant || b.speaker != Speaker::Assistant;
    items.chunk_by(is_same_round).map(move |round| {
        let length = round.iter().take_while(|item| item.speaker == Speaker::Assistant).count();
        let (response, answers) = round.split_at(length);
        end += round.len();
        Stretch { start: end - answers.len(), response, answers }
    })
}

impl<'a> Stretch<'a> {
    /// The calls that the provider ran and the host's results, each with its position and its id.
    fn exchanges(&self) -> Vec<(usize, Digest, Option<ToolCall>, Option<Answer<'a>>)> {
        let mut found = Vec::new();
        let mut calls: BTreeMap<Digest, VecDeque<ToolCall>> = BTreeMap::new();
        for (position, item) in (self.start - self.response.len() + 1..).zip(self.response) {
            for (id, name) in &item.provider_calls {
                let call = ToolCall::run_by_provider(id, name);
                found.push((position, Digest::of_text(id), Some(call), Some(("", false))));
            }
            for call in item.tool_calls() {
                calls.entry(Digest::of_text(call.id())).or_default().push_back(call);
            }
        }
        for (position, item) in (self.start + 1..).zip(self.answers) {
            for (nth, (id, text)) in item.results.iter().enumerate() {
                let id = Digest::of_text(id);
                // A history that the provider stores shows a result without its call.
                let call = calls.get_mut(&id).map_or(Some(None), |calls| calls.pop_front().map(Some));
                found.extend(call.map(|call| (position, id, call, Some((&**text, item.is_error(nth))))));
            }
        }
        // Calls with one id pair up with their results in order, which is in doubt if one of those is missing.
        for (_, id, _, answer) in &mut found {
            answer.take_if(|_| calls.get(id).is_some_and(|waiting| !waiting.is_empty()));
        }
        let end = self.start + self.answers.len();
        for (id, calls) in calls.into_iter().filter(|_| !self.answers.is_empty()) {
            found.extend(calls.into_iter().map(|call| (end, id, Some(call), None)));
        }
        found
    }
}

/// Where a request's messages stand.
pub(super) struct Placing<'a> {
    pub start: Start,
    /// The chained digest of the first 0, 1, 2… messages.
    pub chain: &'a [Digest],
    /// The position at which the last request's messages end, if that is known.
    pub former_end: Option<usize>,
}

/// The exchanges that end after the first `shared` messages.
pub(super) fn after(shared: usize, items: &[Item<'_>], placing: &Placing<'_>) -> Vec<Exchange> {
    let mut exchanges = Vec::new();
    for round in rounds(items, placing.start.base).filter(|round| round.start + round.answers.len() > shared)
    {
        let response_start = round.start - round.response.len();
        let stored_response = placing.start.response.filter(|_| round.response.is_empty());
        let follows = stored_response.or(placing.chain.get(response_start).copied()).unwrap_or_default();
        let follows_last_request = stored_response.is_none()
            && placing.former_end.is_some_and(|end| (response_start..=round.start).contains(&end));
        let mut earlier = HashMap::new();
        for (position, id, call, answer) in round.exchanges() {
            let (text, is_error) = answer.unzip();
            let nth = *earlier.entry(id).and_modify(|count| *count += 1).or_insert(0);
            let Some(chain) = placing.chain.get(position).filter(|_| position > shared) else { continue };
            exchanges.push(Exchange {
                id,
                fingerprint: call.as_ref().map(ToolCall::fingerprint),
                call,
                position,
                place: chain.then(id).then(Digest(nth)),
                text: id.then(text.map(Digest::of_text).unwrap_or_default()),
                is_answered: text.is_some(),
                is_error: is_error == Some(true),
                follows,
                follows_last_request,
            });
        }
    }
    exchanges
}

/// The exchanges of one response and the replies to it.
pub(crate) fn in_round(items: &[Item<'_>]) -> Vec<Exchange> {
    let chain = Digest::chain(items.iter().map(|item| item.digest));
    after(0, items, &Placing { start: Start::WHOLE, chain: &chain, former_end: None })
}

/// The digest of a text without the tagged blocks around it, unless it is nothing else.
pub(super) fn without_context(text: &str) -> Digest {
    Digest::of_text(Some(tags::without_outer_blocks(text)).filter(|said| !said.is_empty()).unwrap_or(text))
}

/// A digest of what a message says, which stays the same when the host strips its context from it.
pub(super) fn gist(item: &Item<'_>) -> Digest {
    let results = item.results.iter().map(|(_, result)| without_context(result));
    let words = Some(tags::without_outer_blocks(&item.text)).filter(|words| !words.is_empty());
    results.chain(words.map(Digest::of_text)).reduce(Digest::then).unwrap_or(item.digest)
}

/// After each message, a digest of the user's words and the number of results so far. A rewrite keeps those.
pub(super) fn outlines<'a>(earlier: Option<Digest>, items: &'a [Item<'a>]) -> impl Iterator<Item = Digest> {
    items.iter().scan(earlier.unwrap_or(Digest(1)), |outline, item| {
        let words = Some(tags::without_outer_blocks(&item.text)).filter(|_| item.speaker == Speaker::User);
        let words = words.filter(|words| !words.is_empty()).map(Digest::of_text);
        *outline = item.results.iter().map(|_| Digest::default()).chain(words).fold(*outline, Digest::then);
        Some(*outline)
    })
}
