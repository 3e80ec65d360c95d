//! What a script costs the host: starting one, and each call that it makes.
//!
//! `cargo bench --features script --bench script`

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use serde_json::{Value, json};
use tool_attention::gate::Policy;
use tool_attention::script::{Limits, Progress, Script};
use tool_attention::stub::Language;
use tool_attention::{Agent, Gate, LazyLoader, Outcome, ToolCall, ToolRegistry, Verdict};

const CALLS: u64 = 200;

fn gate(tools: usize) -> Gate {
    let tool = |index| {
        json!({
            "name": format!("next{index}"),
            "inputSchema": {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]},
            "annotations": {"readOnlyHint": true},
        })
    };
    let listing: Value = (0..tools).map(tool).collect();
    let registry = ToolRegistry::builder().server("count", &listing).unwrap().build().unwrap();
    Gate::builder(registry).policy(Policy::new().trust_server("count")).build().unwrap()
}

fn loader() -> LazyLoader {
    LazyLoader::builder(None).scripts(Language::TypeScript).run_unloaded(true).build().unwrap()
}

fn next(arguments: &Value) -> Value {
    json!({"n": arguments["n"].as_u64().unwrap() + 1})
}

fn run(gate: &Gate, code: &str, expected: u64) {
    let (mut loader, agent) = (loader(), Agent::new());
    let mut script = Script::new(&ToolCall::new("s", "run_script", json!({"code": code})), Limits::default());
    loop {
        match script.advance(&mut loader, gate, &agent).unwrap() {
            Progress::Run(calls) => {
                calls.iter().for_each(|call| script.answer(call, Ok(next(call.arguments()))).unwrap());
            }
            Progress::Confirm(call) => panic!("{call:?} needs no confirmation"),
            Progress::Done(reply) => return assert_eq!(reply.text(), expected.to_string()),
        }
    }
}

fn start(criterion: &mut Criterion) {
    for tools in [10, 10_000] {
        let gate = gate(tools);
        criterion.bench_function(&format!("start/{tools} tools"), |bencher| {
            bencher.iter(|| run(&gate, "return 1", 1))
        });
    }
}

/// Each time is for `CALLS` calls and, where there is a script, its start.
fn calls(criterion: &mut Criterion) {
    let gate = gate(10);
    let mut group = criterion.benchmark_group(format!("{CALLS} calls"));
    group.throughput(Throughput::Elements(CALLS));
    group.bench_function("direct", |bencher| {
        bencher.iter(|| {
            let (mut loader, agent) = (loader(), Agent::new());
            for n in 0..CALLS {
                let call = ToolCall::new(n.to_string(), "count__next0", json!({"n": n}));
                let Verdict::Run(call) = loader.check(&gate, &agent, &call) else {
                    panic!("{call:?} was refused")
                };
                assert_eq!(next(call.arguments())["n"], n + 1);
                loader.record(call.id(), Outcome::Succeeded).unwrap();
            }
        });
    });
    let chain = format!("let n = 0; while (n < {CALLS}) ({{n}} = await count__next0({{n}})); return n");
    group.bench_function("chain", |bencher| bencher.iter(|| run(&gate, &chain, CALLS)));
    let fan_out = format!(
        "return (await Promise.all(Array.from({{length: {CALLS}}}, (_, n) => count__next0({{n}})))).at(-1).n"
    );
    group.bench_function("fan-out", |bencher| bencher.iter(|| run(&gate, &fan_out, CALLS)));
}

criterion_group!(benches, start, calls);
criterion_main!(benches);
