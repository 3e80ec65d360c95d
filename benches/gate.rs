//! Indexing, scoring, `prepare` and `check` with TF-IDF, from 100 to 100,000 tools. See `docs/performance.md`.

mod synthetic;

use std::cell::LazyCell;
use std::time::Duration;

use criterion::{BatchSize, BenchmarkId, Criterion, SamplingMode};
use serde_json::json;
use tool_attention::{Agent, Gate, ToolCall, Verdict};

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    // `cargo test --benches` only checks that they run.
    let largest = if cfg!(debug_assertions) { 100 } else { 100_000 };
    for tools in [100, 1_000, 10_000, 100_000].into_iter().filter(|&tools| tools <= largest) {
        at_size(&mut criterion, tools);
    }
    criterion.final_summary();
}

fn at_size(criterion: &mut Criterion, tools: usize) {
    // Lazy, so that a filter on the command line skips the set-up too.
    let catalogue = LazyCell::new(|| synthetic::catalogue(tools));
    let registry = LazyCell::new(|| synthetic::registry(&catalogue));
    let gate = LazyCell::new(|| Gate::new(registry.clone()));
    let conversation = LazyCell::new(|| synthetic::conversation(&gate, 2));
    let agent = Agent::new();
    let id = |work| BenchmarkId::new(work, tools);
    let mut group = criterion.benchmark_group("gate");
    group.sampling_mode(SamplingMode::Flat);

    group.bench_function(id("register"), |bencher| {
        let catalogue = &*catalogue;
        bencher.iter_batched(|| (), |()| synthetic::registry(catalogue), BatchSize::PerIteration);
    });
    group.bench_function(id("index"), |bencher| {
        bencher.iter_batched(|| registry.clone(), Gate::new, BatchSize::PerIteration);
    });
    group.bench_function(id("score"), |bencher| {
        let (gate, requests) = (&*gate, synthetic::requests(&registry, 64));
        let mut requests = requests.iter().cycle();
        bencher.iter(|| gate.rank(&agent, requests.next().unwrap(), 10));
    });
    group.bench_function(id("prepare"), |bencher| {
        bencher.iter_batched_ref(
            || conversation.loader.clone(),
            |loader| loader.prepare(&gate, &agent, &conversation.request).unwrap(),
            BatchSize::PerIteration,
        );
    });
    for (work, is_search) in [("check", false), ("search", true)] {
        group.bench_function(id(work), |bencher| {
            let mut loader = conversation.loader.clone();
            loader.prepare(&gate, &agent, &conversation.request).unwrap();
            let query = synthetic::requests(&registry, 40).pop();
            let search = ToolCall::new("next", "find_tools", json!({"query": query}));
            let call = if is_search { &search } else { &conversation.call };
            match loader.clone().check(&gate, &agent, call) {
                Verdict::Reply(reply) => assert!(is_search && !reply.loaded().is_empty(), "{}", reply.text()),
                verdict => assert!(matches!(verdict, Verdict::Run(_))),
            }
            let check = |loader: &mut tool_attention::LazyLoader| loader.check(&gate, &agent, call);
            bencher.iter_batched_ref(|| loader.clone(), check, BatchSize::PerIteration);
        });
    }
}
