//! Scores the end of a conversation, and picks the tools that it gives any reason to consider.

use std::collections::BTreeSet;

use super::Predictor;
use super::text_scores::TextScores;
use super::turns::RecentTurns;
use crate::error::Error;
use crate::score::{Ranking, View, top};
use crate::text::values::{self, Shape};

// These bound the candidates, so that the work on signals does not grow with the catalogue.
const BY_REQUEST: usize = 32;
const BY_CONTEXT: usize = 10;
const RECENT_SERVERS: usize = 2;
const NAMED_SERVERS: usize = 2;
pub(super) const PER_SERVER: usize = 64;

/// A conversation's end, scored against the catalogue.
pub(super) struct ScoredContext<'a> {
    pub turns: RecentTurns,
    pub request: TextScores,
    /// The request by TF-IDF, unless that is what scored it anyway.
    pub words: Option<TextScores>,
    pub offer: TextScores,
    pub reply: TextScores,
    pub earlier: TextScores,
    pub result: TextScores,
    /// See [`RecentTurns::rest`].
    pub rest: TextScores,
    /// The kinds of value in the request, an offer that it took up, and the result.
    pub values: TextScores,
    pub fallback: Option<Error>,
    pub lexical: &'a View<'a>,
    pub predictor: &'a Predictor,
    permitted: &'a [bool],
}

impl<'a> ScoredContext<'a> {
    pub fn new(
        predictor: &'a Predictor,
        ranking: &'a Ranking<'a>,
        turns: RecentTurns,
        permitted: &'a [bool],
    ) -> Self {
        let is_permitted = |tool: usize| permitted.get(tool) == Some(&true);
        let scored_text = |scores| TextScores::new(scores, ranking.lexical.visibility(), is_permitted);
        let lexical = |text: &str| {
            if text.is_empty() { TextScores::default() } else { scored_text(ranking.lexical_scores(text)) }
        };
        let scored = ranking.score(&turns.request.text);
        let (request, mut fallback) = (scored_text(scored.values), scored.fallback);
        let offer = if turns.offer.text.is_empty() || fallback.is_some() {
            lexical(&turns.offer.text)
        } else {
            let scored = ranking.score(&turns.offer.text);
            fallback = scored.fallback;
            scored_text(scored.values)
        };
        let words = (!ranking.ranker.is_lexical()).then(|| lexical(&turns.request.text));
        // After a failure, every score must be on TF-IDF's scale.
        let (request, words) = match words {
            Some(words) if fallback.is_some() => (words, None),
            words => (request, words),
        };
        let offered = if turns.uptake() > 0.0 { turns.offer.text.as_str() } else { "" };
        Self {
            values: lexical(&value_words(&[&turns.request.text, offered, &turns.result.text].join(" "))),
            request,
            words,
            offer,
            reply: lexical(&turns.reply.text),
            earlier: lexical(&turns.earlier.text),
            result: lexical(&turns.result.text),
            rest: lexical(&turns.rest(predictor.registry())),
            turns,
            fallback,
            lexical: &ranking.lexical,
            predictor,
            permitted,
        }
    }

    pub fn permits(&self, tool: usize) -> bool {
        self.permitted.get(tool) == Some(&true)
    }

    /// The permitted tools that are worth weighing, in order.
    pub fn candidates(&self) -> Vec<usize> {
        let other_texts = [&self.offer, &self.reply, &self.earlier, &self.result, &self.rest, &self.values];
        let mut tools: BTreeSet<_> = self.request.leaders(BY_REQUEST).collect();
        tools.extend(
            other_texts
                .into_iter()
                .chain(&self.words)
                .flat_map(|scored_text| scored_text.leaders(BY_CONTEXT)),
        );
        tools.extend(self.turns.calls.iter().map(|call| call.tool));
        for server in
            self.servers_in_play().into_iter().map(|server| self.predictor.registry().positions_of(server))
        {
            let promise =
                |tool| 1.0 + self.request.score(tool) + self.offer.score(tool) + self.consumes(tool);
            let promises: Vec<_> = server.clone().map(promise).collect();
            let best = top(&promises, PER_SERVER, |at| self.permits(server.start + at));
            tools.extend(best.into_iter().map(|(at, _)| server.start + at));
        }
        let leaders = [&self.request, &self.offer, &self.values]
            .into_iter()
            .flat_map(|scored_text| scored_text.leaders(BY_CONTEXT));
        tools.extend(leaders.flat_map(|tool| self.lexical.links(tool)).map(|(supplier, _)| supplier));
        tools.into_iter().filter(|&tool| self.permits(tool)).collect()
    }

    /// How surely the tool that was called last supplies an argument of `tool`.
    pub fn consumes(&self, tool: usize) -> f32 {
        self.turns.calls.first().map_or(0.0, |last| self.link(tool, last.tool))
    }

    pub fn link(&self, tool: usize, supplier: usize) -> f32 {
        self.lexical.links(tool).find(|&(other, _)| other == supplier).map_or(0.0, |(_, strength)| strength)
    }

    /// The servers that were used last, are named, or have the best fit. Any of their tools may be wanted.
    fn servers_in_play(&self) -> BTreeSet<usize> {
        let mut servers = BTreeSet::new();
        for call in &self.turns.calls {
            if servers.len() < RECENT_SERVERS {
                servers.insert(self.predictor.registry().server_of(call.tool));
            }
        }
        let is_said =
            |word: &String| self.turns.request.wording.has(word) || self.turns.result.wording.has(word);
        let named = self.lexical.visibility().servers(self.predictor.registry()).filter(|&server| {
            self.predictor.server_name(server).first().is_some_and(is_said)
                && self.predictor.registry().positions_of(server).any(|tool| self.permits(tool))
        });
        servers.extend(named.take(NAMED_SERVERS));
        let best = [&self.request, &self.offer, &self.values]
            .into_iter()
            .flat_map(|scored_text| scored_text.leaders(1));
        servers.extend(best.map(|tool| self.predictor.registry().server_of(tool)));
        servers
    }
}

/// The words by which definitions ask for the kinds of value that `text` has, each kind once.
pub(super) fn value_words(text: &str) -> String {
    let words = values::shapes(text).filter_map(|shape| match shape {
        Shape::Url => Some("url"),
        Shape::Email => Some("email"),
        Shape::FilePath | Shape::Directory => Some("path"),
        // Many tools mention files, so a bare name points to no server.
        Shape::FileName => None,
        Shape::IssueKey => Some("issue key"),
        Shape::Repository => Some("owner repo"),
        Shape::Channel => Some("channel"),
        Shape::Commit => Some("commit sha"),
    });
    words.collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(" ")
}
