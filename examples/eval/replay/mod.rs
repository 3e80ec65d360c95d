//! `eval replay`: the gate beside the baseline strategies.

mod bill;
mod messages;
mod meter;
mod model;
mod run;
mod signature;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Map, json};
use tool_attention::eval::{Suite, Turn};
use tool_attention::gate::{CostModel, Settings};
use tool_attention::loader::Recording;
use tool_attention::{Agent, Delivery, Dialect, Gate, LazyLoader, ToolId};

pub use self::run::{Measures, Replay};
use crate::Result;
use crate::dependencies::companions;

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
    #[command(flatten)]
    signatures: crate::Signatures,
    /// Join this many conversations into one.
    #[arg(long, default_value = "1")]
    chain: std::num::NonZeroUsize,
    /// What a round trip is worth to the gate, in tokens.
    #[arg(long)]
    miss_cost: Option<f32>,
    #[command(flatten)]
    prices: bill::Prices,
    /// The requests that the gate should expect in a conversation.
    #[arg(long, default_value = "10", value_name = "N")]
    expected_requests: usize,
    /// The `tools` of the host's own request, in the dialect's form.
    #[arg(long, value_name = "FILE", requires = "gate_only")]
    own_tools: Option<PathBuf>,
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
        let bill::Prices { cache_read, cache_write, cold_cache } = self.prices;
        CostModel::new()
            .cache_read(cache_read)
            .cache_write(cache_write)
            .cold_cache(cold_cache)
            .requests(self.expected_requests)
    }

    fn replay<'a>(&self, suite: &'a Suite) -> Replay<'a> {
        Replay { chain: self.chain.get(), prices: self.prices, ..Replay::new(suite) }
    }
}

pub fn run(args: &Args, suite: &Suite, gate: &Gate, as_json: bool) -> Result<()> {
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
    println!(
        "strategy       ready  billed  tool tokens  extra requests/turn  tools tax  utilisation  hidden values"
    );
    for (name, m) in strategies {
        println!(
            "{name:<12} {:>6.1}% {:>7.3} {:>12.3} {:>20.2} {:>10.0} {:>12.2} {:>13.1}%",
            100.0 * m.ready,
            m.billed_ratio,
            m.tool_token_ratio,
            m.extra_requests_per_turn,
            m.tools_tax,
            m.utilisation,
            100.0 * m.hidden_values,
        );
    }
    Ok(())
}

fn replay_gate(args: &Args, suite: &Suite, gate: &Gate) -> Result<Measures> {
    let mut settings = Settings::new().cost_model(args.cost_model());
    if let Some(cost) = args.miss_cost {
        settings = settings.miss_cost(cost);
    }
    let gate = gate.with_policy(companions(&args.suite, suite.registry())?)?.with_settings(settings)?;
    let (mut requests, mut events) = (String::new(), String::new());
    let mut loader =
        LazyLoader::builder(args.dialect).delivery(args.delivery).signatures(args.signatures.are_on);
    let mut replay = args.replay(suite);
    replay.own_tools = args.own_tools.as_deref().map(crate::quiet::read_json).transpose()?;
    if args.requests.is_some() {
        replay.on_request = Some(Box::new(|id, body| {
            requests += &format!("{}\n", json!({"conversation": id, "request": body}))
        }));
    }
    if args.events.is_some() {
        loader = loader.recording(Recording::Decisions);
        let (now, events) = (SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs(), &mut events);
        replay.on_end = Some(Box::new(move |loader| {
            events.extend(
                loader
                    .take_events(now)
                    .iter()
                    .map(|event| serde_json::to_string(event).expect("events are plain data") + "\n"),
            );
        }));
    }
    let measures = replay.run(&[gate], &loader.build()?)?;
    for (path, lines) in [(&args.requests, requests), (&args.events, events)] {
        if let Some(path) = path {
            fs::write(path, lines).map_err(|cause| format!("cannot write {}: {cause}", path.display()))?;
        }
    }
    Ok(measures)
}

fn baselines(args: &Args, suite: &Suite, gate: &Gate) -> Result<[(&'static str, Measures); 5]> {
    let agent = Agent::new();
    let loader = LazyLoader::builder(args.dialect).signatures(false).loaded_token_cap(usize::MAX).build()?;
    let top_ten = |turn: &Turn, threshold: f32| -> Vec<ToolId> {
        let best = gate.rank(&agent, &turn.user, 10).into_iter();
        best.filter(|(_, score)| *score >= threshold).map(|(tool, _)| tool.id().clone()).collect()
    };
    // These load only what they prefetch, so that none gains from the gate's reading of the conversation.
    let passive = |settings: Settings, choose: &run::Choose<'_>| {
        let gate = gate.with_settings(settings.top_k(0).whole_catalogue_budget(0))?;
        Replay { prefetch: Some(choose), ..args.replay(suite) }.run(&[gate], &loader)
    };
    let all: Vec<_> = suite.registry().tools().iter().map(|tool| tool.id().clone()).collect();
    let servers: BTreeSet<_> = all.iter().map(ToolId::server).collect();
    let headings = servers.iter().map(|server| suite.registry().server_description(server).len());
    let names: usize = all.iter().map(|id| id.as_str().len()).chain(headings).sum();
    Ok([
        ("everything", args.replay(suite).run_ungated(|_| all.clone())),
        ("paper", passive(Settings::paper(), &|turn| top_ten(turn, 0.28))?),
        ("top-k", args.replay(suite).run_ungated(|turn| top_ten(turn, 0.0))),
        // Three bytes a token is room for every name, and too little for summaries.
        ("search-only", passive(Settings::new().index_budget(names / 3 + 1), &|_| Vec::new())?),
        ("oracle", passive(Settings::new().index_budget(0), &|turn| turn.tools.to_vec())?),
    ])
}
