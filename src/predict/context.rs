//! Scores the end of a conversation, and picks the tools that it gives any reason to consider.

use std::collections::BTreeSet;

use super::Predictor;
use super::turns::RecentTurns;
use crate::error::Error;
use crate::score::{Conversation, Ranking, View, top};
use crate::text::values::{self, ValueKind};

// These bound the candidates, so that the work on signals does not grow with the catalogue.
const BY_REQUEST: usize = 32;
const BY_CONTEXT: usize = 10;
const RECENT_SERVERS: usize = 2;
const NAMED_SERVERS: usize = 2;
pub(super) const PER_SERVER: usize = 64;

/// How many of the best tools are ranked.
const RANKED: usize = 32;
/// How sharply a tool's share falls as its score falls behind the best.
const SHARPNESS: f32 = 8.0;

/// A conversation's end, scored against the catalogue.
pub(super) struct ScoredContext<'a> {
    pub turns: RecentTurns,
    pub request: TextScores,
    /// The request by TF-IDF, whatever the host's scorer is.
    pub words: TextScores,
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
    /// A flag for each tool.
    pub permitted: &'a [bool],
}

impl<'a> ScoredContext<'a> {
    /// `None` if the user wants nothing more.
    pub fn of(
        predictor: &'a Predictor,
        ranking: &'a Ranking<'a>,
        conversation: &Conversation<'_>,
        permitted: &'a [bool],
    ) -> Option<Self> {
        let turns = RecentTurns::of(predictor.registry(), conversation, |tool| permitted[tool]);
        if turns.is_over() {
            return None;
        }
        let ranked = |scores| TextScores::new(scores, permitted, &ranking.lexical);
        let lexical = |text: &str| ranked(ranking.lexical_scores(text));
        let (scores, mut fallback) = ranking.score(&turns.request.text);
        let offer = if turns.offer.text.is_empty() || fallback.is_some() {
            lexical(&turns.offer.text)
        } else {
            let (scores, failure) = ranking.score(&turns.offer.text);
            fallback = failure;
            ranked(scores)
        };
        let words =
            if ranking.ranker.is_lexical() { ranked(scores.clone()) } else { lexical(&turns.request.text) };
        // After a failure, every score must be on TF-IDF's scale.
        let request = if fallback.is_some() { words.clone() } else { ranked(scores) };
        let offered = if turns.uptake() > 0.0 { turns.offer.text.as_str() } else { "" };
        Some(Self {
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
        })
    }

    /// The permitted tools that are worth weighing, in order.
    pub fn candidates(&self) -> Vec<usize> {
        let Self { request, words, offer, reply, earlier, result, rest, values, .. } = self;
        let mut tools: BTreeSet<_> = request.leaders(BY_REQUEST).collect();
        for scores in [words, offer, reply, earlier, result, rest, values] {
            tools.extend(scores.leaders(BY_CONTEXT));
        }
        tools.extend(self.turns.calls.iter().map(|call| call.tool));
        for server in self.servers_in_play() {
            let members = self.predictor.registry().positions_of(server);
            let promise = |tool: usize| 1.0 + request.scores[tool] + offer.scores[tool] + self.consumes(tool);
            let promises: Vec<_> = members.clone().map(promise).collect();
            let best = top(&promises, PER_SERVER, |at| self.permitted[members.start + at]);
            tools.extend(best.into_iter().map(|(at, _)| members.start + at));
        }
        let links = self.leaders(BY_CONTEXT).flat_map(|tool| self.lexical.links(tool));
        tools.extend(links.map(|(supplier, _)| supplier));
        tools.into_iter().filter(|&tool| self.permitted[tool]).collect()
    }

    /// The tools that could supply an argument of `tool` and have not been called, with the strength of each link.
    pub fn pending_suppliers(&self, tool: usize) -> impl Iterator<Item = (usize, f32)> {
        self.lexical.links(tool).filter(|&(other, _)| self.turns.calls.iter().all(|call| call.tool != other))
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
        let (registry, mut servers) = (self.predictor.registry(), BTreeSet::new());
        for call in &self.turns.calls {
            if servers.len() < RECENT_SERVERS {
                servers.insert(registry.server_of(call.tool));
            }
        }
        let is_said = |word: &String| self.turns.request.has(word) || self.turns.result.has(word);
        let named = self.lexical.visibility().servers(registry).filter(|&server| {
            self.predictor.servers.get(server).name.first().is_some_and(is_said)
                && registry.positions_of(server).any(|tool| self.permitted[tool])
        });
        servers.extend(named.take(NAMED_SERVERS));
        servers.extend(self.leaders(1).map(|tool| registry.server_of(tool)));
        servers
    }

    /// The `count` best tools for each of the request, the offer and the values.
    fn leaders(&self, count: usize) -> impl Iterator<Item = usize> {
        [&self.request, &self.offer, &self.values].into_iter().flat_map(move |scores| scores.leaders(count))
    }
}

/// The words by which definitions ask for the kinds of value that `text` has, each kind once.
pub(super) fn value_words(text: &str) -> String {
    let words = values::kinds(text).filter_map(|kind| match kind {
        ValueKind::Url => Some("url"),
        ValueKind::Email => Some("email"),
        ValueKind::FilePath | ValueKind::Directory => Some("path"),
        // Many tools mention files, so a bare name points to no server.
        ValueKind::FileName => None,
        ValueKind::IssueKey => Some("issue key"),
        ValueKind::Repository => Some("owner repo"),
        ValueKind::Channel => Some("channel"),
        ValueKind::Commit => Some("commit sha"),
    });
    words.collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(" ")
}

/// One text's scores, ranked among the permitted tools.
#[derive(Clone)]
pub(super) struct TextScores {
    pub scores: Vec<f32>,
    /// Best first.
    leaders: Vec<(usize, f32)>,
    total_odds: f32,
}

/// How a tool fits one text, in terms that carry over between catalogues.
/// Every field is in `0..=1`, and 0 for a tool that does not fit at all.
#[derive(Clone, Copy, Default)]
pub(super) struct Fit {
    pub score: f32,
    /// The score over the best score.
    pub relative: f32,
    /// 1 for the best tool, falling with the logarithm of the rank.
    pub place: f32,
    /// The tool's part of one unit that the leaders divide among them.
    pub share: f32,
    /// The score of the best tool on the same server, over the best score.
    pub server: f32,
    /// One over the rank among the tools on the same server.
    pub local: f32,
}

impl TextScores {
    fn new(scores: Vec<f32>, permitted: &[bool], view: &View<'_>) -> Self {
        let leaders = view.visibility().top(&scores, RANKED, |tool| permitted[tool]);
        let total_odds = leaders.iter().map(|&(_, score)| odds(score, leaders[0].1)).sum();
        Self { scores, leaders, total_odds }
    }

    pub fn best(&self) -> f32 {
        self.leaders.first().map_or(0.0, |&(_, score)| score)
    }

    fn leaders(&self, count: usize) -> impl Iterator<Item = usize> {
        self.leaders.iter().take(count).map(|&(tool, _)| tool)
    }

    /// See [`Fit::share`].
    pub fn share(&self, tool: usize) -> f32 {
        if self.scores[tool] > 0.0 { odds(self.scores[tool], self.best()) / self.total_odds } else { 0.0 }
    }

    /// The fit of each of `tools`, which are permitted and share a server.
    pub fn fits(&self, tools: &[usize]) -> Vec<Fit> {
        let mut sorted: Vec<_> = tools.iter().map(|&tool| self.scores[tool]).collect();
        sorted.sort_unstable_by(|a, b| b.total_cmp(a));
        let server = if sorted[0] > 0.0 { sorted[0] / self.best() } else { 0.0 };
        let fit = |&tool: &usize| {
            let score = self.scores[tool];
            if score <= 0.0 {
                return Fit { server, ..Fit::default() };
            }
            let ahead = self.leaders.partition_point(|&(_, other)| other > score);
            Fit {
                score,
                relative: score / self.best(),
                place: 1.0 - (ahead as f32).ln_1p() / (RANKED as f32).ln_1p(),
                share: self.share(tool),
                server,
                local: 1.0 / (1 + sorted.partition_point(|&other| other > score)) as f32,
            }
        };
        tools.iter().map(fit).collect()
    }
}

fn odds(score: f32, best: f32) -> f32 {
    (SHARPNESS * (score / best - 1.0)).exp()
}
