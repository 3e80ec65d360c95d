//! Playing a suite's conversations with a scripted model, and billing the requests.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::{Value, json};
use tool_attention::eval::{Suite, Turn};
use tool_attention::{Gate, LazyLoader, Tool, ToolId};

use super::bill::{self, Bill, Part, Prices, REPLY_TOKENS, STEP_TOKENS, SYSTEM, Segment, USUAL_PRICES};
use super::meter::Meter;
use super::model::Player;
use crate::Result;

/// Plays a suite as a host would, and measures it against sending every tool. `docs/evaluation.md` has the rules.
pub struct Replay<'a> {
    pub suite: &'a Suite,
    /// How many conversations are joined into one.
    pub chain: usize,
    pub prices: Prices,
    /// The `tools` of the host's request.
    pub own_tools: Option<Value>,
    /// The tools to prefetch at the start of a turn.
    pub prefetch: Option<&'a Choose<'a>>,
    /// Sees each body, with the id of its conversation's first task.
    pub on_request: Option<Box<OnRequest<'a>>>,
    /// Sees the loader at the end of each conversation.
    pub on_end: Option<Box<OnEnd<'a>>>,
}

pub type Choose<'a> = dyn Fn(&Turn) -> Vec<ToolId> + 'a;
type OnRequest<'a> = dyn FnMut(&str, &Value) + 'a;
type OnEnd<'a> = dyn FnMut(&mut LazyLoader) + 'a;

/// What a [`Replay`] measured. Shares and ratios are fractions of 1.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Measures {
    /// The share of calls whose tool was loaded, or could be called from its signature, when the model wanted it.
    pub ready: f64,
    /// Billed input, against sending every tool with the cache on.
    pub billed_ratio: f64,
    /// Tool tokens sent, against sending every tool.
    pub tool_token_ratio: f64,
    /// Requests that searches added.
    pub extra_requests_per_turn: f64,
    /// Tool tokens summed over a conversation's requests, for the mean conversation.
    pub tools_tax: f64,
    /// Task ÷ (task + tools + system), for the mean request.
    pub utilisation: f64,
    /// The share of steps with a value that stands in a parameter's description, and not in the signature that the model had.
    pub hidden_values: f64,
    /// The share of turns that need no tool, and in which something was loaded all the same.
    pub idle_turns_loading: f64,
}

#[derive(Default)]
pub struct Tally {
    pub bill: Bill,
    pub turns: usize,
    pub steps: usize,
    pub ready: usize,
    pub extra_requests: usize,
    pub hidden_values: usize,
    pub idle_turns: usize,
    pub idle_turns_loading: usize,
}

impl<'a> Replay<'a> {
    /// A replay of each of the suite's conversations on its own.
    pub fn new(suite: &'a Suite) -> Self {
        Self {
            suite,
            chain: 1,
            prices: USUAL_PRICES,
            own_tools: None,
            prefetch: None,
            on_request: None,
            on_end: None,
        }
    }

    /// Plays each conversation through a clone of `loader`. The first goes to the first gate, the second to the
    /// second, and so on round, which measures the fits of a cross-validation.
    pub fn run(mut self, gates: &[Gate], loader: &LazyLoader) -> Result<Measures> {
        let (mut tally, mut meter) = (Tally::default(), Meter::default());
        for (tasks, gate) in self.suite.tasks().chunks(self.chain).zip(gates.iter().cycle()) {
            Player::play(&mut self, (&mut tally, &mut meter), gate, loader.clone(), tasks)?;
        }
        Ok(self.measures(&tally))
    }

    /// Plays the suite without a gate: each turn, what `choose` returns replaces `tools`.
    /// A missing tool costs one request, and is then appended.
    pub fn run_ungated(self, mut choose: impl FnMut(&Turn) -> Vec<ToolId>) -> Measures {
        let registry = self.suite.registry();
        self.measures(
            &self.ungated(|turn| choose(turn).iter().filter_map(|id| registry.get(id)).collect(), false),
        )
    }

    /// With `as_one`, each turn's tools are billed as a single segment, which is quicker where they never change.
    fn ungated(&self, mut choose: impl FnMut(&Turn) -> Vec<&'a Tool>, as_one: bool) -> Tally {
        let mut tally = Tally::default();
        let mut costs = HashMap::new();
        let mut segment = |tool: &Tool| *costs.entry(tool.id().clone()).or_insert_with(|| as_sent(tool));
        let whole = as_one.then(|| {
            let tokens = self.suite.registry().tools().iter().map(|tool| segment(tool).tokens).sum();
            Segment { digest: 1, tokens, part: Part::Tools }
        });
        for tasks in self.suite.tasks().chunks(self.chain) {
            tally.bill.begin_conversation();
            let mut history = vec![SYSTEM];
            for turn in tasks.iter().flat_map(|task| &task.turns) {
                let mut tools: Vec<_> =
                    whole.into_iter().chain(choose(turn).into_iter().map(&mut segment)).collect();
                let mut send = |tools: &[Segment], tokens, part| {
                    history.push(Segment { digest: history.len() as u64, tokens, part });
                    tally.bill.charge([tools, &history].concat());
                };
                send(&tools, bill::count(&turn.user), Part::Task);
                for needed in turn
                    .steps
                    .iter()
                    .filter_map(|step| self.suite.registry().get(&step.tool))
                    .map(&mut segment)
                {
                    tally.steps += 1;
                    if as_one || tools.contains(&needed) {
                        tally.ready += 1;
                    } else {
                        tally.extra_requests += 1;
                        tools.push(needed);
                        send(&tools, 0, Part::Tools);
                    }
                    send(&tools, STEP_TOKENS, Part::Task);
                }
                history.push(Segment {
                    digest: history.len() as u64,
                    tokens: REPLY_TOKENS,
                    part: Part::Task,
                });
                tally.turns += 1;
            }
        }
        tally
    }

    fn measures(&self, tally: &Tally) -> Measures {
        let everything = self.ungated(|_| Vec::new(), true).bill;
        let costs = self.prices;
        let per = |amount: f64, count: usize| amount / count.max(1) as f64;
        Measures {
            ready: if tally.steps == 0 { 1.0 } else { per(tally.ready as f64, tally.steps) },
            billed_ratio: tally.bill.billed(&costs) / everything.billed(&costs).max(1.0),
            tool_token_ratio: per(tally.bill.tool_tokens as f64, everything.tool_tokens),
            extra_requests_per_turn: per(tally.extra_requests as f64, tally.turns),
            tools_tax: per(tally.bill.tool_tokens as f64, tally.bill.conversations),
            utilisation: per(tally.bill.utilisation_sum, tally.bill.requests),
            hidden_values: per(tally.hidden_values as f64, tally.steps),
            idle_turns_loading: per(tally.idle_turns_loading as f64, tally.idle_turns),
        }
    }
}

/// A tool's name, description and input schema, as its server sent them.
fn as_sent(tool: &Tool) -> Segment {
    let schema = tool.definition().get_mut("inputSchema").map_or_else(|| tool.input_schema(), Value::take);
    let mut definition =
        json!({"name": tool.id().name(), "description": tool.description(), "input_schema": schema});
    definition.sort_all_objects();
    Segment {
        digest: bill::digest(tool.id()),
        tokens: bill::count(&definition.to_string()),
        part: Part::Tools,
    }
}

#[cfg(test)]
mod tests {
    use tool_attention::Dialect::{Anthropic, Bedrock, Gemini, OpenAiChat, OpenAiResponses};
    use tool_attention::gate::Settings;

    use super::*;

    #[test]
    fn the_same_text_is_billed_alike_wherever_it_stands() {
        let suite = Suite::open(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data")).unwrap();
        let settings = Settings::new().whole_catalogue_budget(0).index_budget(450);
        let gates = [Gate::new(suite.registry().clone()).with_settings(settings).unwrap()];
        for dialect in [Anthropic, OpenAiChat, OpenAiResponses, Bedrock] {
            let replay = |moved| {
                let loader = LazyLoader::builder(dialect).index_outside_tools(moved).join_entries(moved);
                Replay::new(&suite).run(&gates, &loader.build().unwrap()).unwrap()
            };
            let (apart, moved) = (replay(false), replay(true));
            assert_eq!(apart.ready, moved.ready);
            assert!(
                (apart.billed_ratio / moved.billed_ratio - 1.0).abs() < 0.02,
                "{dialect}: {apart:?} {moved:?}"
            );
            assert!((apart.tools_tax / moved.tools_tax - 1.0).abs() < 0.04, "{dialect}: {apart:?} {moved:?}");
        }
    }

    #[test]
    fn the_bill_is_the_same_whether_or_not_user_and_assistant_say_the_same() {
        let billed = |dialect, reply: &str, user: &str| {
            let turn = json!({"user": user, "tools": [], "assistant": reply});
            let task = json!({"id": "t", "turns": [turn, turn, turn]});
            let suite = Suite::from_json(include_str!("../../data/tools.json"), &task.to_string()).unwrap();
            let gates = [Gate::new(suite.registry().clone())];
            Replay::new(&suite).run(&gates, &LazyLoader::new(dialect)).unwrap().billed_ratio
        };
        for dialect in [Anthropic, OpenAiChat, OpenAiResponses, Gemini, Bedrock] {
            assert_eq!(billed(dialect, "thanks", "thanks"), billed(dialect, "cheers", "thanks"), "{dialect}");
        }
        assert!(billed(Anthropic, "ok", &format!("{}x", " ".repeat(1 << 20))) < 1.0);
    }
}
