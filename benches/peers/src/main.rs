//! Recall and time of tool-attention, bm25 and ratel-ai-core on one suite. See `docs/performance.md`.

mod engines;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use ratel_ai_core::SearchMethod;
use serde_json::{Map, Value, json};
use tool_attention::eval::{Suite, Turn};

use engines::{Catalogue, Engine, Result};

#[derive(Parser)]
#[command(about = "Measures tool-attention beside bm25 and ratel-ai-core")]
struct Cli {
    /// A folder with tools.json and tasks.jsonl.
    suite: PathBuf,
    /// Our model: a folder with tokenizer.json and onnx/model_quantized.onnx. Needs ORT_DYLIB_PATH.
    #[arg(long, value_name = "DIR")]
    model: Option<PathBuf>,
    /// The same model for Ratel: a folder with config.json, tokenizer.json and model.safetensors.
    #[arg(long, value_name = "DIR")]
    ratel_model: Option<PathBuf>,
    /// Use only the first N turns.
    #[arg(long, value_name = "N")]
    turns: Option<usize>,
    /// Ask each query this often, and keep its least time.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Print JSON in place of a table.
    #[arg(long)]
    json: bool,
}

struct Row {
    name: &'static str,
    engine: Engine,
    /// `None` where another row's index is reused.
    index_ms: Option<f64>,
    query_us: Vec<f64>,
    recall: f64,
}

impl Row {
    fn new(name: &'static str, engine: Engine, index_ms: Option<f64>) -> Self {
        Self { name, engine, index_ms, query_us: Vec::new(), recall: 0.0 }
    }

    fn ask(&mut self, turns: &[&Turn]) -> Result<()> {
        self.query_us.resize(turns.len(), f64::MAX);
        self.recall = 0.0;
        for (turn, least) in turns.iter().zip(&mut self.query_us) {
            let (found, ms) = timed(1, || (self.engine)(&turn.user))?;
            *least = least.min(ms * 1e3);
            let hits = turn.tools.iter().filter(|tool| found.iter().any(|id| id == tool.as_str())).count();
            self.recall += hits as f64 / turn.tools.len() as f64 / turns.len() as f64;
        }
        Ok(())
    }

    fn median_us(&self) -> f64 {
        let mut times = self.query_us.clone();
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    }
}

fn main() -> ExitCode {
    match run(&Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(cli: &Cli) -> Result<()> {
    let suite = Suite::open(&cli.suite)?;
    let turns = suite.tasks().iter().flat_map(|task| &task.turns).filter(|turn| !turn.tools.is_empty());
    let turns: Vec<_> = turns.take(cli.turns.unwrap_or(usize::MAX)).collect();
    if turns.is_empty() {
        return Err("there is no turn that needs a tool".into());
    }
    let mut rows = index(cli, &Catalogue::of(suite.registry()))?;
    // The libraries take turns, so that a slow spell of the machine hits them all.
    for _ in 0..cli.rounds {
        rows.iter_mut().try_for_each(|row| row.ask(&turns))?;
    }
    print(&rows, suite.registry().tools().len(), turns.len(), cli.json);
    Ok(())
}

fn index(cli: &Cli, catalogue: &Catalogue) -> Result<Vec<Row>> {
    let lexical = |name, build: &dyn Fn() -> Result<Engine>| {
        timed(cli.rounds, build).map(|(engine, ms)| Row::new(name, engine, Some(ms)))
    };
    let mut rows = vec![
        lexical("tfidf", &|| engines::tfidf(catalogue))?,
        lexical("bm25", &|| engines::bm25(catalogue))?,
        lexical("ratel_bm25", &|| {
            Ok(engines::ratel(engines::ratel_registry(catalogue, None)?, SearchMethod::Bm25))
        })?,
    ];
    if let Some(model) = &cli.model {
        eprintln!("embedding the catalogue with tool-attention");
        let ((hybrid, dense), ms) = timed(1, || engines::hybrid(catalogue, model))?;
        rows.push(Row::new("embedding", engines::embedding(catalogue, dense)?, None));
        rows.push(Row::new("hybrid", hybrid, Some(ms)));
    }
    if let Some(model) = &cli.ratel_model {
        eprintln!("embedding the catalogue with Ratel");
        let (registry, ms) = timed(1, || engines::ratel_registry(catalogue, Some(model)))?;
        rows.push(Row::new("ratel_dense", engines::ratel(registry.clone(), SearchMethod::Semantic), None));
        rows.push(Row::new("ratel_hybrid", engines::ratel(registry, SearchMethod::Hybrid), Some(ms)));
    }
    Ok(rows)
}

/// The result of `work`, and the least milliseconds that it took.
fn timed<T>(rounds: u32, work: impl Fn() -> Result<T>) -> Result<(T, f64)> {
    let once = || {
        let start = Instant::now();
        work().map(|result| (result, start.elapsed().as_secs_f64() * 1e3))
    };
    (1..rounds).try_fold(once()?, |(result, least), _| Ok((result, least.min(once()?.1))))
}

fn print(rows: &[Row], tools: usize, turns: usize, as_json: bool) {
    if as_json {
        let column = |cell: fn(&Row) -> Option<f64>| -> Map<String, Value> {
            rows.iter().filter_map(|row| Some((row.name.to_owned(), cell(row)?.into()))).collect()
        };
        let report = json!({
            "median_query_us": column(|row| Some(row.median_us())),
            "index_ms": column(|row| row.index_ms),
            "recall_at_10": column(|row| Some(row.recall)),
            "tools": tools,
            "turns": turns,
        });
        return println!("{report}");
    }
    println!("{tools} tools, {turns} turns\n");
    println!("{:<14}{:>11}{:>18}{:>13}", "", "recall@10", "median query, µs", "index, ms");
    for row in rows {
        let index = row.index_ms.map(|ms| format!("{ms:.1}")).unwrap_or_default();
        println!("{:<14}{:>10.1}%{:>18.1}{index:>13}", row.name, 100.0 * row.recall, row.median_us());
    }
    let index_ms = |name| rows.iter().find(|row| row.name == name).and_then(|row| row.index_ms);
    if let Some((ours, theirs)) = index_ms("tfidf").zip(index_ms("bm25")) {
        println!("\nlexical indexing against bm25: {:.2} (target: at most 1)", ours / theirs);
    }
}
