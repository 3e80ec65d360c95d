//! `eval replay`: the gate beside the baseline strategies.

use std::error::Error;
use std::fs;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Map, Value, json};
use tool_attention::eval::{Measures, Replay, Suite, Turn};
use tool_attention::gate::{CostModel, Policy, Rule, Settings};
use tool_attention::loader::Recording;
use tool_attention::{Agent, Delivery, Dialect, Gate, LazyLoader, ToolId};

#[derive(clap::Args)]
pub struct Args {
    /// A folder with tools.json and tasks.jsonl.
    pub suite: PathBuf,
    /// anthropic, openai-chat, openai-responses, gemini or bedrock.
    #[arg(long, default_value = "anthropic")]
    dialect: Dialect,
    /// proxy, native, append or deferred.
    #[arg(long, default_value = "proxy")]
    delivery: Delivery,
    /// Let the gate's model call from signatures.
    #[arg(long)]
    signatures: bool,
    /// Join this many conversations into one.
    #[arg(long, default_value = "1")]
    chain: std::num::NonZeroUsize,
    /// What a round trip is worth to the gate, in tokens.
    #[arg(long)]
    miss_cost: Option<f32>,
    /// The price of a cached token, as a multiple of the plain price.
    #[arg(long, default_value = "0.1", value_name = "PRICE", allow_negative_numbers = true)]
    cache_read: f64,
    /// The price of a token that is not yet cached.
    #[arg(long, default_value = "1.25", value_name = "PRICE", allow_negative_numbers = true)]
    cache_write: f64,
    /// Let each conversation pay to cache its opening.
    #[arg(long)]
    cold_cache: bool,
    /// The requests that the gate should expect in a conversation.
    #[arg(long, default_value = "10", value_name = "N")]
    expected_requests: usize,
    /// Replay only the gate, and none of the baselines.
    #[arg(long)]
    gate_only: bool,
    /// Write the gate's request bodies here, one a line.
    #[arg(long, value_name = "FILE")]
    requests: Option<PathBuf>,
    /// Write the gate's events here, one a line.
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
}

impl Args {
    fn cost_model(&self) -> CostModel {
        let prices = CostModel::new().cache_read(self.cache_read).cache_write(self.cache_write);
        prices.cold_cache(self.cold_cache).requests(self.expected_requests)
    }
}

/// Declares each tool's dependencies as its companions.
pub fn companions(suite: &Suite) -> Policy {
    suite.dependencies().iter().fold(Policy::new(), |policy, (tool, needs)| {
        policy.rule(needs.iter().fold(Rule::new(tool.as_str()), |rule, need| rule.companion(need.as_str())))
    })
}

pub fn run(args: &Args, suite: &Suite, gate: &Gate, as_json: bool) -> Result<(), Box<dyn Error>> {
    let mut strategies = vec![("gate", replay_gate(args, suite, gate)?)];
    if !args.gate_only {
        strategies.extend(baselines(args, suite, gate)?);
    }
    if as_json {
        let by_name: Map<_, _> =
            strategies.into_iter().map(|(name, measures)| (name.into(), json!(measures))).collect();
        println!("{}", json!({"strategies": by_name}));
        return Ok(());
    }
    println!("strategy       ready  billed  tool tokens  extra requests/turn  tools tax  utilisation");
    for (name, m) in strategies {
        println!(
            "{name:<12} {:>6.1}% {:>7.3} {:>12.3} {:>20.2} {:>10.0} {:>12.2}",
            100.0 * m.ready,
            m.billed_ratio,
            m.tool_token_ratio,
            m.extra_requests_per_turn,
            m.tools_tax,
            m.utilisation,
        );
    }
    Ok(())
}

fn replay_gate(args: &Args, suite: &Suite, gate: &Gate) -> Result<Measures, Box<dyn Error>> {
    let mut settings = Settings::new().cost_model(args.cost_model());
    if let Some(cost) = args.miss_cost {
        settings = settings.miss_cost(cost);
    }
    let gate = gate.with_policy(companions(suite))?.with_settings(settings)?;
    let (mut requests, mut events) = (String::new(), String::new());
    let mut loader = LazyLoader::builder(args.dialect).delivery(args.delivery).signatures(args.signatures);
    let mut replay = Replay::new(suite).chain(args.chain.get());
    if args.requests.is_some() {
        replay =
            replay.on_request(|id, body| requests += &line(json!({"conversation": id, "request": body})));
    }
    if args.events.is_some() {
        loader = loader.recording(Recording::Decisions);
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
        replay = replay.on_event(now, |event| {
            events += &(serde_json::to_string(event).expect("events are plain data") + "\n")
        });
    }
    let measures = replay.run(&gate, &Agent::new(), &loader.build()?)?;
    for (path, lines) in [(&args.requests, requests), (&args.events, events)] {
        if let Some(path) = path {
            fs::write(path, lines).map_err(|cause| format!("cannot write {}: {cause}", path.display()))?;
        }
    }
    Ok(measures)
}

fn line(mut value: Value) -> String {
    value.sort_all_objects();
    format!("{value}\n")
}

fn baselines(
    args: &Args,
    suite: &Suite,
    gate: &Gate,
) -> Result<[(&'static str, Measures); 5], Box<dyn Error>> {
    let agent = Agent::new();
    let loader = LazyLoader::builder(args.dialect).loaded_token_cap(usize::MAX).build()?;
    let replay = || Replay::new(suite).chain(args.chain.get()).cost_model(args.cost_model());
    let top_ten = |turn: &Turn, threshold: f32| -> Vec<ToolId> {
        let best = gate.rank(&agent, turn.user(), 10).into_iter();
        best.filter(|(_, score)| *score >= threshold).map(|(tool, _)| tool.id().clone()).collect()
    };
    // These load only what they prefetch, so that none gains from the gate's reading of the conversation.
    let passive = |settings: Settings| gate.with_settings(settings.top_k(0).whole_catalogue_budget(0));
    let all: Vec<_> = suite.registry().tools().iter().map(|tool| tool.id().clone()).collect();
    let names: usize = all.iter().map(|id| id.as_str().len()).sum();
    Ok([
        ("everything", replay().run_ungated(|_| all.clone())),
        (
            "paper",
            replay().prefetch(|turn| top_ten(turn, 0.28)).run(
                &passive(Settings::paper())?,
                &agent,
                &loader,
            )?,
        ),
        ("top-k", replay().run_ungated(|turn| top_ten(turn, 0.0))),
        // Three bytes a token is room for every name, and too little for summaries.
        (
            "search-only",
            replay().run(&passive(Settings::new().index_budget(names / 3 + 1))?, &agent, &loader)?,
        ),
        (
            "oracle",
            replay().prefetch(|turn| turn.tools().to_vec()).run(
                &passive(Settings::new().index_budget(0))?,
                &agent,
                &loader,
            )?,
        ),
    ])
}
