//! Whether the conversation gives any reason to bring a tool up.
//!
//! Where loading is cheap, even a chance of one in a hundred pays. Such chances mostly come from a shared verb or from
//! one word that is shared by accident. Without these rules an entry would follow small talk, or offer to drop a
//! database because the user wants some code removed.

use std::collections::BTreeSet;

use super::context::value_words;
use super::evidence::Evidence;
use super::turns::RecentTurns;
use crate::score::Ranking;
use crate::text::verbs::Action;
use crate::text::{english, words};

/// When fewer calls than this are expected after a result, the work counts as finished.
const FINISHED: f32 = 0.25;
/// What is then left of each chance: too little to load a tool, and enough to keep the tools in order.
const AFTER_FINISHING: f32 = 0.001;
/// A request that says a telling word of a tool's name gives it about this lexical score, and is no small talk.
const NAMED: f32 = 0.4;
/// Below this lexical score, a tool's definition hardly mentions a text's words.
const MENTIONED: f32 = 0.12;
/// Fewer shared words than this may be an accident.
const TELLING_WORDS: usize = 2;

/// Lowers each of `chances` that rests on little. They follow `evidence`, which has a list for each server.
/// `own_tools` describes the tools that the host declares itself.
pub(super) fn weigh(
    ranking: &Ranking<'_>,
    turns: &RecentTurns,
    evidence: &[Vec<Evidence<'_>>],
    own_tools: &str,
    chances: &mut [f32],
) {
    if turns.is_small_talk() && evidence.iter().flatten().all(|tool| tool.words.score < NAMED) {
        return chances.fill(0.0);
    }
    if turns.under_way && chances.iter().sum::<f32>() < FINISHED {
        chances.iter_mut().for_each(|chance| *chance *= AFTER_FINISHING);
    }
    let topic = Topic::of(ranking, turns, own_tools);
    let mut rest = chances;
    let servers: Vec<_> = evidence
        .iter()
        .map(|tools| (tools, rest.split_off_mut(..tools.len()).expect("each tool has a chance")))
        .collect();
    let leading = servers.iter().map(|(_, chances)| chances.iter().sum()).fold(f32::MIN_POSITIVE, f32::max);
    for (tools, chances) in servers {
        let is_used = tools.iter().any(|tool| tool.server_called.is_some());
        if is_used && !topic.is_new {
            continue;
        }
        let is_pointed_to = tools.iter().any(|tool| topic.points_to_server_of(tool));
        let share = chances.iter().sum::<f32>() / leading;
        let weight = if is_used {
            1.0
        } else if is_pointed_to {
            share
        } else if tools.iter().any(|tool| topic.suggests_server_of(tool)) {
            share * share
        } else {
            0.0
        };
        for (tool, chance) in tools.iter().zip(chances) {
            *chance *= if topic.allows(tool, is_pointed_to) { weight } else { 0.0 };
        }
    }
}

/// What the end of a conversation is about: its words, less the verbs that say what to do, and less the words that
/// describe the host's own tools, since those tools serve them already.
struct Topic {
    /// Without the word that opens an order, which is a verb even if we do not know it.
    stems: BTreeSet<String>,
    /// Each tool's lexical score for the words, and for the kinds of value among them.
    scores: Vec<f32>,
    value_scores: Vec<f32>,
    /// The host's own tools compete for the request.
    has_rivals: bool,
    /// Those tools may serve the request, and it does not continue the turn before.
    is_new: bool,
    /// The scorer may know of a likeness that no shared word shows, and the request has no verb to explain its scores.
    trusts_scorer: bool,
}

impl Topic {
    fn of(ranking: &Ranking<'_>, turns: &RecentTurns, own_tools: &str) -> Self {
        let has_rivals = !own_tools.is_empty();
        // What the host's own tools return, such as source code, shares words with any server.
        let result = Some(&turns.result).filter(|_| !(has_rivals && turns.result_is_hosts));
        let offer = Some(&turns.offer).filter(|_| !has_rivals || turns.uptake() > 0.0);
        let passages: Vec<_> = [&turns.request].into_iter().chain(offer).chain(result).collect();
        let taken: BTreeSet<_> = words::content_stems(own_tools).into_iter().collect();
        let is_topical = |word: &&str| {
            let stem = words::stem(word);
            Action::of_request(&stem).is_none() && !taken.contains(&*stem)
        };
        let said = || passages.iter().flat_map(|passage| passage.words());
        let values =
            value_words(&passages.iter().map(|passage| &*passage.text).collect::<Vec<_>>().join(" "));
        // Most tools that a host has of its own take a path.
        let values: Vec<_> =
            values.split(' ').filter(is_topical).filter(|word| !(has_rivals && *word == "path")).collect();
        let all: Vec<_> = said().filter(is_topical).chain(values.iter().copied()).collect();
        let is_telling = |word: &&str| {
            word.chars().nth(1).is_some() && !english::is_vague(word) && !word.starts_with(char::is_numeric)
        };
        let telling: Vec<_> = said().skip(1).filter(is_topical).filter(is_telling).collect();
        let stems: BTreeSet<_> = words::content_stems(&telling.join(" ")).into_iter().collect();
        let continues = |stem: &String| turns.reply.has(stem) || turns.earlier.has(stem);
        Self {
            scores: ranking.lexical_scores(&all.join(" ")),
            value_scores: ranking.lexical_scores(&values.join(" ")),
            is_new: has_rivals && stems.len() >= TELLING_WORDS && !stems.iter().any(continues),
            trusts_scorer: !has_rivals && !ranking.ranker.is_lexical() && turns.request.actions.is_empty(),
            stems,
            has_rivals,
        }
    }

    /// Whether the conversation names the tool's server, or has a kind of value that the tool takes.
    fn points_to_server_of(&self, tool: &Evidence<'_>) -> bool {
        tool.server_named || tool.server_pointed_to || self.value_scores[tool.tool] >= MENTIONED
    }

    /// Without rivals only the catalogue can serve a request, so one shared word will do.
    fn suggests_server_of(&self, tool: &Evidence<'_>) -> bool {
        if !self.has_rivals {
            return self.trusts_scorer || self.scores[tool.tool] > 0.0;
        }
        let shared = self.shared_words(tool);
        let is_in_name = tool.nouns.iter().any(|noun| self.stems.contains(*noun));
        is_in_name && (shared >= TELLING_WORDS || 2 * shared >= self.stems.len())
    }

    /// A tool that can destroy something needs a reason of its own, beyond its server's and its verb.
    fn allows(&self, tool: &Evidence<'_>, is_pointed_to: bool) -> bool {
        let is_mentioned = is_pointed_to || self.scores[tool.tool] >= MENTIONED;
        let definition = &tool.traits.tool;
        if self.trusts_scorer {
            true
        } else if definition.sounds_destructive() {
            self.shared_words(tool) > 0 || (is_mentioned && tool.is_asked_for())
        } else {
            is_mentioned || definition.hints().destructive != Some(true)
        }
    }

    /// How many of the words stand in the tool's name or summary.
    fn shared_words(&self, tool: &Evidence<'_>) -> usize {
        tool.traits.purpose().iter().filter(|stem| self.stems.contains(*stem)).count()
    }
}
