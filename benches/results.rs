//! What shortening long results saves on recorded runs, and what it costs `prepare`. See `docs/results.md`.

#[expect(dead_code, reason = "shared with the benchmark of targets, which uses all of it")]
#[path = "targets/measure.rs"]
mod measure;

use std::error::Error;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use clap::Parser;
use measure::{Target, Unit, least, row, seconds};
use serde::Deserialize;
use serde_json::{Value, json};
use tool_attention::{Agent, Dialect, Gate, LazyLoader, ToolRegistry};

/// The tokens of the definitions and the system prompt, with the gate and with every tool sent.
const GATED: usize = 8_000;
const UNGATED: usize = 76_000;
const READ_CALL_TOKENS: usize = 60;
const PAGE_TOKENS: usize = 7_900;
const BYTES_PER_TOKEN: usize = 4;

#[derive(Parser)]
struct Cli {
    /// A run a line, as a list of {"role", "tokens", "uses"?: [[message, token offset]]}.
    sizes: Option<PathBuf>,
    /// Passed by `cargo bench`, and not by `cargo test`.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Deserialize)]
struct Message {
    role: String,
    tokens: usize,
    /// Each later message that is the first to copy a value of this result, and where that value stands.
    #[serde(default)]
    uses: Vec<(usize, usize)>,
    #[serde(skip)]
    short: Option<Short>,
}

/// A short form's tokens, and the tokens that it leaves out.
type Short = (usize, Range<usize>);

#[derive(Clone, Copy, PartialEq)]
enum Sent {
    Whole,
    /// A result is read in one request once a part that was left out is needed.
    Short,
    /// It is then read page by page, a request for each.
    ShortAndPaged,
}

fn main() -> Result<(), Box<dyn Error>> {
    let cli = Cli::parse();
    if !cli.bench {
        return Ok(());
    }
    let gate = Gate::new(ToolRegistry::builder().server("web", &json!([{"name": "fetch"}]))?.build()?);
    if let Some(path) = cli.sizes {
        let text = fs::read_to_string(&path).map_err(|cause| format!("{}: {cause}", path.display()))?;
        let runs = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
        bills(
            &gate,
            runs.collect::<Result<_, _>>().map_err(|cause| format!("{}: {cause}", path.display()))?,
        )?;
    }
    times(&gate)
}

fn request(results: &[String]) -> Value {
    let exchanges = (0..).zip(results).flat_map(|(number, result)| {
        let id = format!("call_{number}");
        [
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "web__fetch", "input": {}}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]}),
        ]
    });
    let messages: Value =
        [json!({"role": "user", "content": "Go on."})].into_iter().chain(exchanges).collect();
    json!({"messages": messages})
}

/// Has `prepare` shorten a text of this many tokens.
fn short_form(gate: &Gate, tokens: usize) -> Result<Option<Short>, Box<dyn Error>> {
    let whole: String = format!("{:79}\n", "text").chars().cycle().take(tokens * BYTES_PER_TOKEN).collect();
    let prepared = LazyLoader::builder(Dialect::Anthropic).cache_markers(false).build()?.prepare(
        gate,
        &Agent::new(),
        &request(&[whole]),
    )?;
    let sent =
        prepared.body()["messages"][2]["content"][0]["content"].as_str().ok_or("the result is no text")?;
    let [_, _, gap, _] = sent.split('[').collect::<Vec<_>>()[..] else { return Ok(None) };
    let numbers: Vec<usize> = gap.split(' ').filter_map(|word| word.parse().ok()).collect();
    let [missing, .., offset] = numbers[..] else {
        return Err("the short form does not say what is missing".into());
    };
    Ok(Some((
        sent.len().div_ceil(BYTES_PER_TOKEN),
        offset / BYTES_PER_TOKEN..(offset + missing) / BYTES_PER_TOKEN,
    )))
}

fn bills(gate: &Gate, mut runs: Vec<Vec<Message>>) -> Result<(), Box<dyn Error>> {
    for result in runs.iter_mut().flatten().filter(|message| message.role == "tool") {
        result.short = short_form(gate, result.tokens)?;
    }
    let tool_tokens = |mut loader: LazyLoader| {
        loader.prepare(gate, &Agent::new(), &request(&[])).map(|prepared| prepared.report().tool_tokens())
    };
    let read_tool = tool_tokens(LazyLoader::new(Dialect::Anthropic))?
        - tool_tokens(LazyLoader::builder(Dialect::Anthropic).long_results(None).build()?)?;
    let total = |prefix, sent| runs.iter().map(|run| bill(run, prefix, sent)).sum::<f64>();
    let (whole, ungated) = (total(GATED, Sent::Whole), total(UNGATED, Sent::Whole));
    println!("{} runs; `read_result` takes {read_tool} tokens\n", runs.len());
    println!("| results | against whole results | against no gate |\n|---|--:|--:|");
    for (label, bill) in [
        ("whole", whole),
        ("shortened (target: at most 0.77)", total(GATED + read_tool, Sent::Short)),
        ("shortened, and a request for each page read", total(GATED + read_tool, Sent::ShortAndPaged)),
    ] {
        println!("| {label} | {:.3} | {:.3} |", bill / whole, bill / ungated);
    }
    println!();
    Ok(())
}

/// In input tokens: a cached token costs 0.1, a new one 1.25, and one of output 5.
fn bill(run: &[Message], prefix: usize, sent: Sent) -> f64 {
    let (mut bill, mut cached, mut new) = (0.0, prefix, 0);
    let mut reads = vec![Vec::new(); run.len()];
    for (index, message) in run.iter().enumerate() {
        if message.role == "assistant" {
            let reading = std::mem::take(&mut reads[index]).into_iter().map(|page| (READ_CALL_TOKENS, page));
            for (output, answer) in reading.chain([(message.tokens, 0)]) {
                bill += 0.1 * cached as f64 + 1.25 * new as f64 + 5.0 * output as f64;
                (cached, new) = (cached + new, output + answer);
            }
        } else if let Some((shown, missing)) = message.short.as_ref().filter(|_| sent != Sent::Whole) {
            new += shown;
            let needs = message.uses.iter().filter(|(_, offset)| missing.contains(offset));
            if let Some(pages) = needs.map(|(user, _)| *user).min().and_then(|user| reads.get_mut(user)) {
                let size = if sent == Sent::Short { message.tokens } else { PAGE_TOKENS };
                pages.extend((0..message.tokens).step_by(size).map(|start| size.min(message.tokens - start)));
            }
        } else {
            new += message.tokens;
        }
    }
    bill
}

fn times(gate: &Gate) -> Result<(), Box<dyn Error>> {
    let lines = |line: &str, seed: usize| {
        (seed..).map(|number| format!("{number} {line}\n")).take(500_000 / (line.len() + 6)).collect()
    };
    let table = |seed: usize| {
        let row = |id| json!({"id": id, "name": format!("Customer {id}"), "active": true, "note": "Pays by invoice, within thirty days."});
        json!({"rows": (seed..).map(row).take(5_500).collect::<Value>()}).to_string()
    };
    let kinds: [(&str, &dyn Fn(usize) -> String); 3] = [
        ("English text", &|seed| lines("worker \"main\" finished its batch and is waiting for more", seed)),
        ("Chinese text", &|seed| lines("工作进程已经完成这一批任务，正在等待下一批", seed)),
        ("JSON", &table),
    ];
    measure::heading();
    for (kind, result) in kinds {
        let request = request(&(0..20).map(result).collect::<Vec<_>>());
        let body = request.to_string();
        let mut running = LazyLoader::new(Dialect::Anthropic);
        running.prepare(gate, &Agent::new(), &request)?;
        let saved = running.to_json();
        for (which, loader) in [("running", running), ("restored", LazyLoader::from_json(&saved)?)] {
            let prepare = || {
                let mut loader = loader.clone();
                seconds(|| loader.prepare(gate, &Agent::new(), &request).unwrap())
            };
            let work = format!(
                "`prepare` by a {which} loader, {:.1} MB of {kind} in 20 results, against parsing them (the save has {} bytes)",
                body.len() as f64 / 1e6,
                saved.len()
            );
            let times = least(prepare, || seconds(|| serde_json::from_str::<Value>(&body).unwrap()));
            row(&work, times, Unit::Seconds, Target::AtMost(2.0));
        }
    }
    Ok(())
}
