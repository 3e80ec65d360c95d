//! Playing a suite's conversations with a scripted model, and billing the requests.

mod bill;
mod meter;
mod model;

use std::collections::HashMap;
use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use self::bill::{Bill, Part, REPLY_TOKENS, STEP_TOKENS, SYSTEM, Segment};
use super::{Suite, Task, Turn};
use crate::error::{Error, ErrorKind, Result};
use crate::event::Event;
use crate::gate::{Agent, CostModel, Gate};
use crate::json;
use crate::loader::LazyLoader;
use crate::registry::{Tool, ToolId};
use crate::wire::Digest;

/// Plays a suite through a gate, as a host would, and measures it against sending every tool.
///
/// There is a request after each message of the user's and after each result. The model calls exactly the suite's
/// steps. It calls from a signature where it may, if that shows each listed key and enum value of the step. For any
/// other tool that is not loaded it first sends `select:`, and before that the user's text if the name is nowhere in the prompt.
/// Tokens are o200k, with the system text as 2,000, a step as 500 and a reply as 80.
/// Input that repeats the start of the previous request is billed as a cache read, and the rest as a write.
///
/// ```
/// use tool_attention::eval::{Replay, Suite};
/// use tool_attention::{Agent, Dialect, Gate, LazyLoader};
///
/// let tools = r#"{"servers": [{"name": "clock", "tools": [{"name": "now"}]}]}"#;
/// let tasks = r#"{"id": "a", "turns": [{"user": "What time is it?", "tools": ["clock/now"]}]}"#;
/// let suite = Suite::from_json(tools, tasks)?;
///
/// let gate = Gate::new(suite.registry().clone());
/// let measures = Replay::new(&suite).run(&gate, &Agent::new(), &LazyLoader::new(Dialect::Anthropic))?;
/// assert_eq!(measures.ready, 1.0);
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[must_use]
pub struct Replay<'a> {
    suite: &'a Suite,
    chain: usize,
    cost_model: Option<CostModel>,
    prefetch: Option<Box<Choose<'a>>>,
    on_request: Option<Box<OnRequest<'a>>>,
    on_events: Option<Box<OnEvents<'a>>>,
}

type Choose<'a> = dyn FnMut(&Turn) -> Vec<ToolId> + 'a;
type OnRequest<'a> = dyn FnMut(&str, &Value) + 'a;
type OnEvents<'a> = dyn FnMut(&mut LazyLoader) + 'a;

/// What a [`Replay`] measured. Shares and ratios are fractions of 1.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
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
}

#[derive(Default)]
struct Tally {
    bill: Bill,
    turns: usize,
    steps: usize,
    ready: usize,
    extra_requests: usize,
}

impl<'a> Replay<'a> {
    /// A replay of each of the suite's conversations on its own.
    pub fn new(suite: &'a Suite) -> Self {
        Self { suite, chain: 1, cost_model: None, prefetch: None, on_request: None, on_events: None }
    }

    /// Joins each run of this many conversations into one.
    pub fn chain(mut self, conversations: usize) -> Self {
        self.chain = conversations.max(1);
        self
    }

    /// Bills by this model. Otherwise a replay bills by the [gate's own](crate::gate::Settings::cost_model),
    /// and one without a gate by the default.
    pub fn cost_model(mut self, model: CostModel) -> Self {
        self.cost_model = Some(model);
        self
    }

    /// Prefetches what `choose` returns at the start of each turn.
    pub fn prefetch(mut self, choose: impl FnMut(&Turn) -> Vec<ToolId> + 'a) -> Self {
        self.prefetch = Some(Box::new(choose));
        self
    }

    /// Shows `observe` each body, with the id of its conversation's first task.
    pub fn on_request(mut self, observe: impl FnMut(&str, &Value) + 'a) -> Self {
        self.on_request = Some(Box::new(observe));
        self
    }

    /// Shows `observe` each event, stamped with `now`. The loader must be recording.
    pub fn on_event(mut self, now: u64, mut observe: impl FnMut(&Event) + 'a) -> Self {
        self.on_events = Some(Box::new(move |loader| loader.take_events(now).iter().for_each(&mut observe)));
        self
    }

    /// Plays each conversation through a clone of `loader`.
    ///
    /// # Errors
    /// If the loader has no dialect or leaves searching to the provider, the gate lacks a tool of the suite's,
    /// or the scorer fails, since the figures would then be TF-IDF's.
    pub fn run(self, gate: &Gate, agent: &Agent, loader: &LazyLoader) -> Result<Measures> {
        self.run_in_turn(std::slice::from_ref(gate), agent, loader)
    }

    /// As [`run`](Self::run), with the first conversation going to the first gate, the second to the
    /// second, and so on round. That measures the fits of a [cross-validation](super::Calibrator::cross_validate).
    ///
    /// # Errors
    /// As for `run`, and if there is no gate.
    pub fn run_in_turn(mut self, gates: &[Gate], agent: &Agent, loader: &LazyLoader) -> Result<Measures> {
        let gate =
            gates.first().ok_or_else(|| Error::new(ErrorKind::Configuration, "a replay needs a gate"))?;
        self.cost_model.get_or_insert(gate.settings.cost_model).validate()?;
        let dialect = loader.replayable_dialect();
        let dialect = dialect.ok_or_else(|| {
            Error::new(
                ErrorKind::Configuration,
                "a replay needs a dialect, and cannot play the provider's search",
            )
        })?;
        let conversations = self.suite.tasks().chunks(self.chain);
        let mut player = model::Player {
            replay: &mut self,
            gate,
            agent,
            dialect,
            tally: Tally::default(),
            meter: meter::Meter::default(),
        };
        for (tasks, gate) in conversations.zip(gates.iter().cycle()) {
            player.gate = gate;
            player.play(tasks, loader.clone())?;
        }
        let tally = player.tally;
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
            Segment { digest: Digest(1), tokens, part: Part::Tools }
        });
        for tasks in self.suite.tasks().chunks(self.chain) {
            tally.bill.begin_conversation();
            let mut history = vec![SYSTEM];
            for turn in tasks.iter().flat_map(Task::turns) {
                let mut tools: Vec<_> =
                    whole.into_iter().chain(choose(turn).into_iter().map(&mut segment)).collect();
                let mut send = |tools: &[Segment], tokens, part| {
                    history.push(Segment { digest: Digest(history.len() as u64), tokens, part });
                    tally.bill.charge([tools, &history].concat());
                };
                send(&tools, bill::count(turn.user()), Part::Task);
                for needed in turn
                    .steps()
                    .iter()
                    .filter_map(|step| self.suite.registry().get(step.tool()))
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
                    digest: Digest(history.len() as u64),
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
        let costs = self.cost_model.unwrap_or_default();
        let per = |amount: f64, count: usize| amount / count.max(1) as f64;
        Measures {
            ready: if tally.steps == 0 { 1.0 } else { per(tally.ready as f64, tally.steps) },
            billed_ratio: tally.bill.billed(&costs) / everything.billed(&costs).max(1.0),
            tool_token_ratio: per(tally.bill.tool_tokens as f64, everything.tool_tokens),
            extra_requests_per_turn: per(tally.extra_requests as f64, tally.turns),
            tools_tax: per(tally.bill.tool_tokens as f64, tally.bill.conversations),
            utilisation: per(tally.bill.utilisation_sum, tally.bill.requests),
        }
    }
}

impl fmt::Debug for Replay<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").field("chain", &self.chain).finish_non_exhaustive()
    }
}

/// A tool's name, description and input schema, as its server sent them.
fn as_sent(tool: &Tool) -> Segment {
    let definition = json!({"name": tool.id().name(), "description": tool.description(), "input_schema": tool.original_schema()});
    Segment {
        digest: Digest::of_text(tool.id().as_str()),
        tokens: bill::count(&json::canonical(&definition)),
        part: Part::Tools,
    }
}
