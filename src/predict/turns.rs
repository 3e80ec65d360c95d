//! The few bounded texts at the end of a conversation that say what comes next.

use std::collections::BTreeSet;

use super::passage::Passage;
use super::traits;
use crate::registry::ToolRegistry;
use crate::score::{Conversation, Move};
use crate::text::bounded::{self, bound};
use crate::text::words;

/// How many moves are read before the request, and how many after it.
const MOVES: usize = 24;
/// How many of a reply's last sentences may hold its offer.
const CLOSING_SENTENCES: usize = 3;

/// The [uptake](RecentTurns::uptake) above which the offer says more than the request.
const TAKEN_UP: f32 = 0.55;
/// The words of content that may come with thanks and still be small talk.
const PLEASANTRY_WORDS: f32 = 2.0;

/// A call of one of the registry's tools.
#[derive(Clone, Copy)]
pub(super) struct RecentCall {
    pub tool: usize,
    /// 0 if it came after the request, 1 if after the request before that, and so on.
    pub turns_ago: usize,
}

pub(super) struct RecentTurns {
    /// The user's latest words.
    pub request: Passage,
    /// The user's words before those.
    pub earlier: Passage,
    /// What the assistant said just before the request.
    pub reply: Passage,
    /// The sentence of the reply that offers or asks something, or nothing.
    pub offer: Passage,
    /// The latest result since the request, with what the assistant said beside it.
    pub result: Passage,
    /// Whether that result came from one of the host's own tools.
    pub result_is_hosts: bool,
    /// Latest first.
    pub calls: Vec<RecentCall>,
    /// Whether any call has run since the request.
    pub under_way: bool,
    pub clauses: usize,
}

impl RecentTurns {
    /// Calls of tools that are not `permitted` count as calls of the host's own.
    pub fn of(
        registry: &ToolRegistry,
        conversation: &Conversation<'_>,
        permitted: impl Fn(usize) -> bool,
    ) -> Self {
        let moves = conversation.moves.as_slice();
        let asked = moves.iter().rposition(|step| matches!(step, Move::User(_)));
        let (before, since) = moves.split_at(asked.unwrap_or_default());
        let before = || before.iter().rev().take(MOVES);
        let since = || since.iter().rev().take(MOVES).take_while(|step| !matches!(step, Move::User(_)));

        let mut calls = Vec::new();
        let mut turns_ago = 0;
        for step in since().chain(&[Move::User("")]).chain(before()) {
            match step {
                Move::User(_) => turns_ago += 1,
                Move::Result { tool: Some(id), .. } => {
                    let tool = registry.position(id.as_str()).filter(|&tool| permitted(tool));
                    calls.extend(tool.map(|tool| RecentCall { tool, turns_ago }));
                }
                _ => {}
            }
        }

        let previous_turn = before().take_while(|step| !matches!(step, Move::User(_)));
        let reply = Passage::new(previous_turn.filter_map(said).next().unwrap_or_default());
        let closing = bounded::sentences(&reply.text).into_iter().rev().take(CLOSING_SENTENCES);
        let offer = closing.map(Passage::new).find(|sentence| sentence.offers()).unwrap_or_default();
        let result = since().find_map(|step| match step {
            Move::Result { tool, text, .. } => Some((tool, *text)),
            _ => None,
        });
        let news = result.map(|(_, text)| text).into_iter().chain(since().find_map(said));
        let news: Vec<_> = news.map(bound).collect();
        let request = Passage::new(conversation.request());
        Self {
            clauses: bounded::clauses(&bound(&request.text)).len(),
            request,
            earlier: Passage::new(before().find_map(Move::user_text).unwrap_or_default()),
            reply,
            offer,
            result: Passage::new(&news.join("\n")),
            result_is_hosts: matches!(result, Some((None, _))),
            calls,
            under_way: result.is_some(),
        }
    }

    /// Whether the user wants nothing more. "OK, thanks" accepts an offer, where there is one.
    pub fn is_over(&self) -> bool {
        let request = &self.request;
        let accepts = !self.offer.text.is_empty() && request.agrees() && !request.declines();
        request.only_closes() && !accepts && !self.under_way
    }

    /// Whether the user only greets, thanks or praises, and answers no offer.
    pub fn is_small_talk(&self) -> bool {
        let request = &self.request;
        let says_nothing = if request.winds_down() {
            request.content <= PLEASANTRY_WORDS
        } else {
            request.content < 1.0 && !request.agrees() && !request.asks()
        };
        says_nothing
            && !request.has_number()
            && request.actions.is_empty()
            && self.uptake() == 0.0
            && !self.under_way
    }

    /// The tools that were called since the request, each once.
    pub fn done(&self) -> BTreeSet<usize> {
        self.calls.iter().filter(|call| call.turns_ago == 0).map(|call| call.tool).collect()
    }

    /// The words of the request that the calls since then do not account for, once there are any calls.
    pub fn rest(&self, registry: &ToolRegistry) -> String {
        let done = self.done().into_iter().map(|tool| &registry.tools()[tool]);
        let stems: BTreeSet<_> =
            done.flat_map(|tool| [tool.id().as_str(), tool.opening()]).flat_map(traits::stems).collect();
        let is_left = |word: &&str| self.under_way && !stems.contains(&*words::stem(word));
        self.request.words().filter(is_left).collect::<Vec<_>>().join(" ")
    }

    /// The words that say what is wanted: the offer's if the user took it up, else the request's.
    pub fn wish(&self) -> &Passage {
        if self.uptake() > TAKEN_UP { &self.offer } else { &self.request }
    }

    /// How surely the request means "do what you offered", in `0..=1`.
    pub fn uptake(&self) -> f32 {
        let request = &self.request;
        match () {
            () if self.offer.text.is_empty() || request.declines() => 0.0,
            () if request.agrees() => 0.5 + request.brevity() / 2.0,
            () => request.brevity(),
        }
    }
}

fn said<'a>(step: &Move<'a>) -> Option<&'a str> {
    if let Move::Assistant(text) = step { Some(*text).filter(|text| !text.is_empty()) } else { None }
}
