//! How much reason the conversation gives to bring a tool up at all.
//!
//! Where loading is cheap, even a chance of one in a hundred pays. Such chances mostly come from a shared verb or from
//! a server's having been used, so without this an entry would follow small talk, or offer to drop a database
//! because the user wants something else removed.

use std::collections::{BTreeMap, BTreeSet};

use super::context::value_words;
use super::turns::RecentTurns;
use super::{Conversation, Predictor, traits};
use crate::score::Ranking;
use crate::text::verbs::Action;

/// When fewer calls than this are expected after a result, the work counts as finished.
const FINISHED: f32 = 0.25;
/// The words of content that may come with thanks and still be small talk.
const PLEASANTRY_WORDS: f32 = 2.0;

impl Predictor {
    /// Lowers each of `chances` that rests on little. On a server that is in use they stand, unless nothing is wanted.
    pub fn weigh_by_grounds(
        &self,
        ranking: &Ranking<'_>,
        conversation: &Conversation<'_>,
        permitted: &[bool],
        chances: &mut [f32],
    ) {
        let turns = RecentTurns::of(self.registry(), conversation, |tool| permitted.get(tool) == Some(&true));
        let likely: Vec<_> =
            chances.iter().copied().enumerate().filter(|&(_, chance)| chance > 0.0).collect();
        let mut by_server = BTreeMap::new();
        for &(tool, chance) in &likely {
            *by_server.entry(self.registry().server_of(tool)).or_insert(0.0) += chance;
        }
        if turns.is_small_talk() || (turns.under_way && by_server.values().sum::<f32>() < FINISHED) {
            return chances.fill(0.0);
        }
        let leading = by_server.values().copied().fold(0.0, f32::max);
        let used: BTreeSet<_> = turns.calls.iter().map(|call| self.registry().server_of(call.tool)).collect();
        // Another scorer may know of a likeness that no shared word shows.
        let asks_by_verb = ranking.ranker.is_lexical() || !turns.request.wording.actions.is_empty();
        let by_subject = asks_by_verb.then(|| ranking.lexical_scores(&turns.subject()));
        let on_subject: Option<BTreeSet<_>> = by_subject.map(|scores| {
            let matches =
                likely.iter().filter(|&&(tool, _)| scores.get(tool).is_some_and(|&score| score > 0.0));
            matches.map(|&(tool, _)| self.registry().server_of(tool)).collect()
        });
        for (tool, chance) in chances.iter_mut().enumerate().filter(|(_, chance)| **chance > 0.0) {
            let server = self.registry().server_of(tool);
            let is_on_subject = on_subject.as_ref().is_none_or(|servers| servers.contains(&server));
            if !used.contains(&server) {
                let share = by_server.get(&server).filter(|_| is_on_subject).map_or(0.0, |sum| sum / leading);
                *chance *= share * share;
            }
        }
    }
}

impl RecentTurns {
    /// Whether the user only greets, thanks or praises, and answers no offer.
    fn is_small_talk(&self) -> bool {
        let request = &self.request.wording;
        let says_nothing = if request.winds_down() {
            request.content <= PLEASANTRY_WORDS
        } else {
            request.content < 1.0 && !request.agrees() && !request.asks()
        };
        let has_values = self.request.text.contains(char::is_numeric);
        says_nothing && !has_values && request.actions.is_empty() && self.uptake() == 0.0 && !self.under_way
    }

    /// What the end of the conversation is about, without the verbs that say what to do with it.
    fn subject(&self) -> String {
        let passages = [&self.request, &self.offer, &self.result].map(|passage| {
            let verbs =
                traits::stems(&passage.text).into_iter().filter(|stem| Action::of_request(stem).is_some());
            format!("{} {}", passage.wording.without(&verbs.collect()), value_words(&passage.text))
        });
        passages.join("\n")
    }
}
