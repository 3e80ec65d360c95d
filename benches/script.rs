//! What a script costs the host: starting one, and each call that it makes.
//!
//! `cargo bench --features script --bench script`

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tool_attention::gate::Policy;
use tool_attention::script::{Limits, Progress, Script, Workers};
use tool_attention::stub::Language;
use tool_attention::{Agent, Gate, LazyLoader, Outcome, ToolCall, ToolRegistry, Verdict};

const CALLS: u32 = 200;
const ROUNDS: usize = 101;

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

/// Runs a script in a worker, or without `workers` on a thread.
fn run(workers: Option<&Workers>, gate: &Gate, code: &str, expected: u32) {
    let (mut loader, agent) = (loader(), Agent::new());
    let (call, mut limits) = (ToolCall::new("s", "run_script", json!({"code": code})), Limits::default());
    // A busy machine should give poor figures, and not a failure.
    limits.time *= 30;
    let mut script =
        workers.map_or_else(|| Script::in_process(&call, limits), |workers| workers.script(&call, limits));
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

fn call_directly(gate: &Gate) {
    let (mut loader, agent) = (loader(), Agent::new());
    for n in 0..CALLS {
        let call = ToolCall::new(n.to_string(), "count__next0", json!({"n": n}));
        let Verdict::Run(call) = loader.check(gate, &agent, &call) else { panic!("{call:?} was refused") };
        assert_eq!(next(call.arguments())["n"], n + 1);
        loader.record_call(&call, Outcome::Succeeded).unwrap();
    }
}

/// Wall time, since most of the work is in another thread or process.
fn median(work: impl Fn()) -> Duration {
    let mut times = [(); ROUNDS].map(|()| {
        let started = Instant::now();
        work();
        started.elapsed()
    });
    times.sort();
    times[ROUNDS / 2]
}

fn main() {
    let cold = Workers::first_in_main().unwrap();
    let warm = cold.clone().warm();
    let (small, large) = (gate(10), gate(10_000));
    let chain = format!("let n = 0; while (n < {CALLS}) ({{n}} = await count__next0({{n}})); return n");
    let fan_out = format!(
        "return (await Promise.all(Array.from({{length: {CALLS}}}, (_, n) => count__next0({{n}})))).at(-1).n"
    );
    let (start_target, call_target) = (Duration::from_millis(5), Duration::from_micros(200));
    println!(
        "| median of {ROUNDS} | warm | cold | thread | warm / thread | warm / target |\n|---|--:|--:|--:|--:|--:|"
    );
    // A call's time includes its share of the script's start and end.
    for (name, gate, code, count, target) in [
        ("start and end, 10 tools", &small, "return 1", 1, start_target),
        ("start and end, 10,000 tools", &large, "return 1", 1, start_target),
        ("a call in a fan-out", &small, &fan_out, CALLS, call_target),
        ("a call in a chain", &small, &chain, CALLS, call_target),
    ] {
        let [warm, cold, thread] = [Some(&warm), Some(&cold), None]
            .map(|workers| median(|| run(workers, gate, code, count)) / count);
        let [of_thread, of_target] = [thread, target].map(|base| warm.div_duration_f64(base));
        println!("| {name} | {warm:.1?} | {cold:.1?} | {thread:.1?} | {of_thread:.1} | {of_target:.2} |");
    }
    println!("\nA direct call takes {:.1?}.", median(|| call_directly(&small)) / CALLS);
}
