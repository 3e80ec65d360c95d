//! Prints each speed and memory target as a ratio from one run. See `docs/performance.md`.

mod calls;
#[cfg(feature = "load-dynamic")]
mod hybrid;
mod measure;
mod policy;
#[path = "../synthetic/mod.rs"]
mod synthetic;
mod tenants;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{fs, thread};

use clap::{Parser, ValueEnum};
use serde_json::{Value, json};
use tool_attention::{Agent, Dialect, Gate, LazyLoader, ToolCall, Verdict};

use measure::{Target, Unit, heap, least, row, seconds};
use synthetic::Conversation;

const LINEAR: Target = Target::AtMost(12.0);
/// A catalogue of a dozen servers.
const USUAL_TOOLS: usize = 300;

#[derive(Parser)]
struct Cli {
    /// A suite's folder, for the rows on a real catalogue.
    suite: Option<PathBuf>,
    /// A model's folder, for the hybrid row. Needs the feature `load-dynamic`.
    #[arg(long, value_name = "DIR", requires = "suite")]
    model: Option<PathBuf>,
    /// Grow the catalogue from 100 tools by factors of ten, up to this.
    #[arg(long, default_value_t = 100_000)]
    tools: usize,
    /// Measure only this part, as when profiling.
    #[arg(long)]
    only: Option<Part>,
    /// Passed by `cargo bench`, and not by `cargo test`.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    History,
    Calls,
    Threads,
    Policy,
    Suite,
    Tenants,
    Growth,
}

fn main() -> Result<(), Box<dyn Error>> {
    let cli = Cli::parse();
    if !cli.bench {
        return Ok(());
    }
    measure::heading();
    let gate = Gate::new(synthetic::registry(&synthetic::catalogue(USUAL_TOOLS)));
    let wanted = |part| cli.only.is_none_or(|only| only == part);
    if wanted(Part::History) {
        history(&gate);
    }
    if wanted(Part::Calls) {
        calls::rows();
    }
    if wanted(Part::Threads) {
        threads(&gate);
    }
    if wanted(Part::Policy) {
        policy::rows(&gate);
    }
    if let Some(suite) = cli.suite.as_ref().filter(|_| wanted(Part::Suite)) {
        memory(suite)?;
        match &cli.model {
            #[cfg(feature = "load-dynamic")]
            Some(model) => hybrid::rows(&tool_attention::eval::Suite::open(suite)?, model)?,
            #[cfg(not(feature = "load-dynamic"))]
            Some(_) => return Err("--model needs `--features eval,load-dynamic`".into()),
            None => {}
        }
    }
    if wanted(Part::Tenants) {
        cli.suite.as_deref().map_or(Ok(()), tenants::tenants)?;
        tenants::change();
        tenants::hidden_tools();
    }
    let mut smaller = Fixture::new(100);
    while wanted(Part::Growth) && smaller.tools * 10 <= cli.tools {
        let larger = Fixture::new(smaller.tools * 10);
        growth(&larger, &smaller);
        smaller = larger;
    }
    Ok(())
}

fn prepare_seconds(gate: &Gate, loader: &LazyLoader, request: &Value) -> f64 {
    let (agent, mut loader) = (Agent::new(), loader.clone());
    seconds(|| loader.prepare(gate, &agent, request).unwrap())
}

fn prepare_peak(gate: &Gate, conversation: &Conversation) -> f64 {
    heap(|| conversation.loader.clone().prepare(gate, &Agent::new(), &conversation.request).unwrap()).1
}

fn history(gate: &Gate) {
    let [short, usual, long] = [5, 50, 500].map(|turns| synthetic::conversation(gate, turns));
    let body = usual.request.to_string();
    let parse = || seconds(|| serde_json::from_str::<Value>(&body).unwrap());
    for (which, loader) in [("running", &usual.loader), ("new", &LazyLoader::new(Dialect::Anthropic))] {
        let work = format!(
            "`prepare` by a {which} loader, 201 messages of {:.2} MB, against parsing them",
            body.len() as f64 / 1e6
        );
        row(
            &work,
            least(|| prepare_seconds(gate, loader, &usual.request), parse),
            Unit::Seconds,
            Target::AtMost(2.0),
        );
    }
    for (sizes, larger, smaller) in
        [("201 messages against 21", &usual, &short), ("2,001 messages against 201", &long, &usual)]
    {
        let time = |of: &Conversation| prepare_seconds(gate, &of.loader, &of.request);
        row(&format!("{sizes}: `prepare`"), least(|| time(larger), || time(smaller)), Unit::Seconds, LINEAR);
        let copy = |of: &Conversation| seconds(|| of.request.clone());
        let copies = least(|| copy(larger), || copy(smaller));
        row(&format!("{sizes}: a plain clone of the body"), copies, Unit::Seconds, Target::None);
        let peaks = (prepare_peak(gate, larger), prepare_peak(gate, smaller));
        row(&format!("{sizes}: peak memory of loader and `prepare`"), peaks, Unit::Bytes, LINEAR);
    }
}

fn threads(gate: &Gate) {
    let other = Gate::new(synthetic::registry(&synthetic::catalogue(USUAL_TOOLS)));
    let runs: [&[&Gate]; 3] = [&[gate], &[gate, gate], &[gate, &other]];
    let mut best = [0.0_f64; 3];
    for _ in 0..20 {
        for (best, gates) in best.iter_mut().zip(runs) {
            *best = best.max(throughput(gates));
        }
    }
    let [one, shared, apart] = best;
    row(
        "`prepare` and `check`: two threads on one `Gate`, against one",
        (shared, one),
        Unit::PerSecond,
        Target::AtLeast(1.8),
    );
    row(
        "the same with a `Gate` each, which is this machine's ceiling",
        (apart, one),
        Unit::PerSecond,
        Target::None,
    );
}

/// Requests a second, with a thread and a conversation for each of `gates`.
fn throughput(gates: &[&Gate]) -> f64 {
    const WINDOW: Duration = Duration::from_millis(40);
    let ready = Barrier::new(gates.len());
    let serve = |gate: &Gate| {
        let (agent, conversation) = (Agent::new(), synthetic::conversation(gate, 2));
        ready.wait();
        let (start, mut served) = (Instant::now(), 0.0);
        while start.elapsed() < WINDOW {
            let mut loader = conversation.loader.clone();
            loader.prepare(gate, &agent, &conversation.request).unwrap();
            assert!(matches!(loader.check(gate, &agent, &conversation.call), Verdict::Run(_)));
            served += 1.0;
        }
        (served, start, Instant::now())
    };
    let runs: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = gates.iter().map(|gate| scope.spawn(|| serve(gate))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    // From the first start to the last end, so that threads which took turns gain nothing.
    let span = runs.iter().map(|run| run.2).max().unwrap() - runs.iter().map(|run| run.1).min().unwrap();
    runs.iter().map(|run| run.0).sum::<f64>() / span.as_secs_f64()
}

fn memory(suite: &Path) -> Result<(), Box<dyn Error>> {
    let path = suite.join("tools.json");
    let catalogue = fs::read_to_string(&path).map_err(|error| format!("{}: {error}", path.display()))?;
    let compact = serde_json::from_str::<Value>(catalogue.trim_start_matches('\u{feff}'))?.to_string();
    let held = heap(|| Gate::new(synthetic::registry(&compact))).0;
    let work = "memory of the suite's registry and `Gate`, against its compact JSON";
    row(work, (held, compact.len() as f64), Unit::Bytes, Target::AtMost(3.0));
    Ok(())
}

/// Everything that is measured at one size of catalogue.
struct Fixture {
    tools: usize,
    catalogue: String,
    gate: Gate,
    gate_bytes: f64,
    requests: Vec<String>,
    conversation: Conversation,
}

impl Fixture {
    fn new(tools: usize) -> Self {
        let (catalogue, mut gate) = (synthetic::catalogue(tools), None);
        let gate_bytes = heap(|| gate = Some(Gate::new(synthetic::registry(&catalogue)))).0;
        let gate = gate.unwrap();
        let (requests, conversation) =
            (synthetic::requests(gate.registry(), 8), synthetic::conversation(&gate, 2));
        Self { tools, catalogue, gate, gate_bytes, requests, conversation }
    }

    fn build(&self) -> f64 {
        seconds(|| Gate::new(synthetic::registry(&self.catalogue)))
    }

    fn rank(&self) -> f64 {
        let times = self.requests.iter().map(|text| seconds(|| self.gate.rank(&Agent::new(), text, 10)));
        times.sum::<f64>() / self.requests.len() as f64
    }

    fn prepare(&self) -> f64 {
        prepare_seconds(&self.gate, &self.conversation.loader, &self.conversation.request)
    }

    fn search(&self) -> f64 {
        let times = self.requests.iter().map(|query| {
            let mut loader = self.conversation.loader.clone();
            let call = ToolCall::new("next", "find_tools", json!({"query": query}));
            seconds(|| loader.check(&self.gate, &Agent::new(), &call))
        });
        times.sum::<f64>() / self.requests.len() as f64
    }
}

fn growth(larger: &Fixture, smaller: &Fixture) {
    let label = |work| format!("{} tools against {}: {work}", larger.tools, smaller.tools);
    let works = [
        ("registering and indexing", Fixture::build as fn(&Fixture) -> f64),
        ("top ten", Fixture::rank),
        ("`prepare`", Fixture::prepare),
        ("`find_tools`", Fixture::search),
    ];
    for (work, time) in works {
        row(&label(work), least(|| time(larger), || time(smaller)), Unit::Seconds, LINEAR);
    }
    row(&label("memory"), (larger.gate_bytes, smaller.gate_bytes), Unit::Bytes, LINEAR);
}
