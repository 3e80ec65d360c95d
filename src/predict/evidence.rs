//! Gathers what is known of each candidate.

use std::collections::BTreeSet;

use super::context::{PER_SERVER, ScoredContext};
use super::text_scores::Fit;
use super::traits::{Family, ToolTraits};
use super::turns::{Call, RecentTurns};
use super::wording::Wording;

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
    pub called: Option<Call>,
    pub server_called: Option<Call>,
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
    /// See [`Family::centrality`].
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
        let (turns, request) = (&context.turns, &context.turns.request.wording);
        let done = turns.calls.iter().filter(|call| call.turns_ago == 0);
        let done: BTreeSet<_> = done.map(|call| call.tool).collect();
        let mood = Mood {
            best: context.request.best(),
            served: done.iter().flat_map(|&tool| context.request.fits(&[tool])).map(|fit| fit.share).sum(),
            uptake: turns.uptake(),
            brevity: request.brevity(),
            asks: request.asks(),
            winds_down: request.winds_down(),
        };
        let server_of = |tool: &usize| context.predictor.registry().server_of(*tool);
        let candidates = context.candidates();
        let by_server = candidates.chunk_by(|a, b| server_of(a) == server_of(b));
        by_server
            .filter_map(|tools| Self::on_server(context, mood, server_of(tools.first()?), tools))
            .collect()
    }

    fn on_server(
        context: &'a ScoredContext<'_>,
        mood: Mood,
        server: usize,
        tools: &[usize],
    ) -> Option<Vec<Self>> {
        let (turns, predictor) = (&context.turns, context.predictor);
        let members = predictor.registry().positions_of(server);
        let permitted = members.clone().filter(|&tool| context.permits(tool));
        let sample = permitted.clone().take(PER_SERVER);
        let traits: Vec<_> = sample.clone().filter_map(|tool| predictor.traits(tool)).collect();
        let family = Family::of(predictor.server_name(server), &traits);
        let names_server = |wording: &Wording| family.names.iter().any(|name| wording.has(name));
        let siblings = permitted.count();

        let calls: Vec<_> = turns.calls.iter().filter(|call| members.contains(&call.tool)).copied().collect();
        let call_of = |tool| calls.iter().find(|call| call.tool == tool).copied();
        let used = calls.iter().filter_map(|call| predictor.traits(call.tool));
        let known: BTreeSet<_> = used.flat_map(ToolTraits::required).collect();
        let last = turns.calls.first().map(|call| call.tool).filter(|tool| members.contains(tool));

        let mut dependants = vec![0.0; tools.len()];
        for (supplier, strength) in sample.flat_map(|tool| context.lexical.links(tool)) {
            if let Ok(at) = tools.binary_search(&supplier) {
                dependants[at] += strength;
            }
        }
        let words = context.words.as_ref().unwrap_or(&context.request);
        let fits = [
            &context.request,
            words,
            &context.offer,
            &context.reply,
            &context.earlier,
            &context.result,
            &context.rest,
            &context.values,
        ]
        .map(|scored_text| scored_text.fits(tools));

        let evidence = |(at, (&tool, dependants)): (usize, (&usize, f32))| {
            let traits = predictor.traits(tool)?;
            let nouns = family.nouns(traits);
            let [request, words, offer, reply, earlier, result, rest, values] =
                fits.each_ref().map(|fits| fits[at]);
            let arguments_known = traits.required().iter().filter(|name| known.contains(name)).count();
            let missing = context
                .lexical
                .links(tool)
                .filter(|&(other, _)| context.permits(other) && call_of(other).is_none());
            Some(Self {
                tool,
                turns,
                mood,
                traits,
                request,
                words,
                offer,
                reply,
                earlier,
                result,
                rest,
                values,
                called: call_of(tool),
                server_called: calls.first().copied(),
                server_named: names_server(&turns.request.wording) || names_server(&turns.offer.wording),
                server_pointed_to: names_server(&turns.result.wording),
                previous: last.and_then(|tool| predictor.traits(tool)),
                consumes: context.consumes(tool),
                supplies_previous: last.map_or(0.0, |last| context.link(last, tool)),
                waiting: missing.map(|(_, strength)| strength).fold(0.0, f32::max),
                arguments_known: arguments_known as f32 / traits.required().len().max(1) as f32,
                siblings,
                dependants,
                centrality: family.centrality(&nouns),
                bulk: traits.tool.tokens() as f32 / family.mean_tokens.max(1.0),
                nouns,
            })
        };
        tools.iter().zip(dependants).enumerate().map(evidence).collect()
    }
}
