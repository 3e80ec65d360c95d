//! Indexing, scoring, `prepare` and `check` with TF-IDF, from 100 to 100,000 tools. See `docs/performance.md`.

#[expect(dead_code, reason = "this table has no ratios")]
#[path = "targets/measure.rs"]
mod measure;
mod synthetic;

use std::cell::LazyCell;

use clap::Parser;
use serde_json::json;
use tool_attention::{Agent, Gate, ToolCall, Verdict};

use measure::{least, seconds};

#[derive(Parser)]
struct Cli {
    /// Measure only the rows that end with this, such as `prepare/1000`.
    #[arg(default_value = "")]
    row: String,
    /// Passed by `cargo bench`. `cargo test` only checks that the smallest size runs.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let cli = Cli::parse();
    let sizes = [100, 1_000, 10_000, 100_000];
    println!("| work/tools | CPU time |\n|---|--:|");
    for tools in sizes.into_iter().take(if cli.bench { sizes.len() } else { 1 }) {
        at_size(tools, cli.row.trim_end_matches('$'));
    }
}

fn at_size(tools: usize, wanted: &str) {
    // Lazy, so that choosing a row skips the others' set-up too.
    let catalogue = LazyCell::new(|| synthetic::catalogue(tools));
    let registry = LazyCell::new(|| synthetic::registry(&catalogue));
    let gate = LazyCell::new(|| Gate::new(registry.clone()));
    let conversation = LazyCell::new(|| synthetic::conversation(&gate, 2));
    let agent = Agent::new();
    let row = |work: &str, time: &dyn Fn() -> f64| {
        let name = format!("{work}/{tools}");
        if name.ends_with(wanted) {
            println!("| {name} | {:.1} µs |", least(time, || 0.0).0 * 1e6);
        }
    };

    row("register", &|| {
        let catalogue = &*catalogue;
        seconds(|| synthetic::registry(catalogue))
    });
    row("index", &|| {
        let registry = registry.clone();
        seconds(|| Gate::new(registry))
    });
    row("score", &|| {
        let (gate, requests) = (&*gate, synthetic::requests(&registry, 64));
        let times = requests.iter().map(|request| seconds(|| gate.rank(&agent, request, 10)));
        times.sum::<f64>() / requests.len() as f64
    });
    row("prepare", &|| {
        let mut loader = conversation.loader.clone();
        seconds(|| loader.prepare(&gate, &agent, &conversation.request).unwrap())
    });

    let prepared = LazyCell::new(|| {
        let mut loader = conversation.loader.clone();
        loader.prepare(&gate, &agent, &conversation.request).unwrap();
        loader
    });
    let check = |call: &ToolCall, is_expected: fn(&Verdict) -> bool| {
        let mut loader = prepared.clone();
        seconds(|| assert!(is_expected(&loader.check(&gate, &agent, call))))
    };
    row("check", &|| check(&conversation.call, |verdict| matches!(verdict, Verdict::Run(_))));
    row("search", &|| {
        let query = synthetic::requests(&registry, 40).pop();
        let search = ToolCall::new("next", "find_tools", json!({"query": query}));
        check(&search, |verdict| matches!(verdict, Verdict::Reply(reply) if !reply.loaded().is_empty()))
    });
}
