//! Gathers what is known of each candidate.

use std::collections::BTreeSet;

use super::context::{Fit, PER_SERVER, ScoredContext};
use super::passage::Passage;
use super::traits::{ServerProfile, ToolTraits};
use super::turns::{RecentCall, RecentTurns};
use crate::text::verbs::Action;

/// Numbers are in `0..=1` unless they count something.
pub(super) struct Evidence<'a> {
    pub tool: usize,
    pub turns: &'a RecentTurns,
    pub mood: Mood,
    pub traits: &'a ToolTraits,
    /// The words of its name that say what it acts on.
    pub nouns: Vec<&'a str>,
    pub request: Fit,
    pub words: Fit,
    pub offer: Fit,
    pub reply: Fit,
    pub earlier: Fit,
    pub result: Fit,
    pub rest: Fit,
    pub values: Fit,
    /// The latest call of this tool, and of any on its server.
    pub called: Option<RecentCall>,
    pub server_called: Option<RecentCall>,
    /// Whether the request or the offer names its server, and whether the result does.
    pub server_named: bool,
    pub server_pointed_to: bool,
    /// The tool that was called last, if it is on this one's server.
    pub previous: Option<&'a ToolTraits>,
    /// How surely the tool that was called last supplies an argument of this one, and the other way round.
    pub consumes: f32,
    pub supplies_previous: f32,
    /// How surely it needs a tool that has not been called.
    pub waiting: f32,
    /// The share of its required parameters that earlier calls on its server had too.
    pub arguments_known: f32,
    /// How many permitted tools its server has, and how strongly they depend on this one.
    pub siblings: usize,
    pub dependants: f32,
    /// See [`ServerProfile::centrality`].
    pub centrality: usize,
    /// Its tokens over the mean on its server.
    pub bulk: f32,
}

/// What is the same for every candidate.
#[derive(Clone, Copy)]
pub(super) struct Mood {
    /// The best score of any tool for the request.
    pub best: f32,
    /// The share of the request that the calls since then account for.
    pub served: f32,
    pub uptake: f32,
    pub brevity: f32,
    pub asks: bool,
    pub winds_down: bool,
}

impl<'a> Evidence<'a> {
    /// The evidence on each candidate, in order.
    pub fn by_server(context: &'a ScoredContext<'_>) -> Vec<Vec<Self>> {
        let turns = &context.turns;
        let mood = Mood {
            best: context.request.best(),
            served: turns.done().into_iter().map(|tool| context.request.share(tool)).sum(),
            uptake: turns.uptake(),
            brevity: turns.request.brevity(),
            asks: turns.request.asks(),
            winds_down: turns.request.winds_down(),
        };
        let server_of = |tool: usize| context.predictor.registry().server_of(tool);
        let candidates = context.candidates();
        let by_server = candidates.chunk_by(|&a, &b| server_of(a) == server_of(b));
        by_server.map(|tools| Self::on_server(context, mood, server_of(tools[0]), tools)).collect()
    }

    fn on_server(context: &'a ScoredContext<'_>, mood: Mood, server: usize, tools: &[usize]) -> Vec<Self> {
        let (turns, predictor) = (&context.turns, context.predictor);
        let members = predictor.registry().positions_of(server);
        let permitted = members.clone().filter(|&tool| context.permitted[tool]);
        let sample = permitted.clone().take(PER_SERVER);
        let traits: Vec<_> = sample.clone().map(|tool| predictor.traits(tool)).collect();
        let profile = ServerProfile::of(&predictor.servers.get(server).name, &traits);
        let names_server = |passage: &Passage| profile.names.iter().any(|name| passage.has(name));
        let siblings = permitted.count();

        let calls: Vec<_> = turns.calls.iter().filter(|call| members.contains(&call.tool)).copied().collect();
        let known: BTreeSet<_> =
            calls.iter().flat_map(|call| predictor.traits(call.tool).required()).collect();
        let last = turns.calls.first().map(|call| call.tool).filter(|tool| members.contains(tool));

        let mut dependants = vec![0.0; tools.len()];
        for (supplier, strength) in sample.flat_map(|tool| context.lexical.links(tool)) {
            if let Ok(at) = tools.binary_search(&supplier) {
                dependants[at] += strength;
            }
        }
        let ScoredContext { request, words, offer, reply, earlier, result, rest, values, .. } = context;
        let [request, words, offer, reply, earlier, result, rest, values] =
            [request, words, offer, reply, earlier, result, rest, values].map(|scores| scores.fits(tools));

        let evidence = |(at, &tool): (usize, &usize)| {
            let traits = predictor.traits(tool);
            let nouns = profile.nouns(traits);
            let arguments_known = traits.required().iter().filter(|name| known.contains(name)).count();
            let missing = context.pending_suppliers(tool).filter(|&(other, _)| context.permitted[other]);
            Self {
                tool,
                turns,
                mood,
                traits,
                request: request[at],
                words: words[at],
                offer: offer[at],
                reply: reply[at],
                earlier: earlier[at],
                result: result[at],
                rest: rest[at],
                values: values[at],
                called: calls.iter().find(|call| call.tool == tool).copied(),
                server_called: calls.first().copied(),
                server_named: names_server(&turns.request) || names_server(&turns.offer),
                server_pointed_to: names_server(&turns.result),
                previous: last.map(|tool| predictor.traits(tool)),
                consumes: context.consumes(tool),
                supplies_previous: last.map_or(0.0, |last| context.link(last, tool)),
                waiting: missing.map(|(_, strength)| strength).fold(0.0, f32::max),
                arguments_known: arguments_known as f32 / traits.required().len().max(1) as f32,
                siblings,
                dependants: dependants[at],
                centrality: profile.centrality(&nouns),
                bulk: traits.tool.tokens() as f32 / profile.mean_tokens.max(1.0),
                nouns,
            }
        };
        tools.iter().enumerate().map(evidence).collect()
    }

    /// 1 if the last call was on this tool's server.
    pub fn stays(&self) -> f32 {
        f32::from(self.previous.is_some())
    }

    /// 1 if nothing on this tool's server has been called.
    pub fn enters(&self) -> f32 {
        f32::from(self.server_called.is_none())
    }

    pub fn does(&self, action: Action) -> f32 {
        f32::from(self.traits.action == Some(action))
    }

    /// Whether one of the verbs of the wish asks for what it does.
    pub fn is_asked_for(&self) -> bool {
        self.traits.action.is_some_and(|own| self.turns.wish().actions.contains(&own))
    }

    /// Whether it changes things in a way that none of the verbs of the wish asks for.
    pub fn does_something_else(&self) -> bool {
        let wished = &self.turns.wish().actions;
        self.traits.action.is_some_and(|own| !own.reads() && !wished.is_empty() && !wished.contains(&own))
    }

    pub fn nouns_in(&self, passage: &Passage) -> f32 {
        self.nouns.iter().filter(|noun| passage.has(noun)).count() as f32 / self.nouns.len().max(1) as f32
    }

    /// How many of its nouns are nowhere in the end of the conversation.
    pub fn unsaid_nouns(&self) -> usize {
        let turns = self.turns;
        let passages = [&turns.request, &turns.reply, &turns.earlier, &turns.result];
        self.nouns.iter().filter(|noun| !passages.iter().any(|passage| passage.has(noun))).count()
    }
}
