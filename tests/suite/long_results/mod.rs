//! Long results are shortened once, and the model can read all the rest.

mod conversations;
mod forms;
mod hosts;

use serde_json::{Value, json};
use tool_attention::gate::Policy;
use tool_attention::loader::Prepared;
use tool_attention::{Dialect, Gate, LongResults, Outcome};

use crate::host::*;

fn gate(policy: Policy) -> Gate {
    let tools = vec![tool("fetch", "Fetch a page."), tool("export", "Export a table.")];
    Gate::builder(registry(&[("web", tools)])).policy(policy).build().unwrap()
}

/// Small sizes keep the tests' results small.
fn sizes() -> LongResults {
    LongResults::new().over(600).show(300)
}

fn host(dialect: Dialect, sizes: LongResults) -> Host {
    let mut host = Host::with(gate(Policy::new()), dialect, |loader| loader.long_results(sizes));
    host.say("Go on.");
    host
}

fn numbered_lines(count: usize) -> String {
    (1..=count).map(|number| format!("entry {number} of the log\n")).collect()
}

/// The model calls a tool, which returns `result`.
fn returns(host: &mut Host, name: &str, result: &str) -> Prepared {
    let call = host.model_calls(name, json!({}));
    let call = run(host.loader.check(&host.gate, &host.agent, &call));
    host.loader.record_call(&call, Outcome::Succeeded).unwrap();
    host.answer(call.reply(result))
}

/// The text of the last result in a request.
fn last_result(dialect: Dialect, prepared: &Prepared) -> String {
    let last = prepared.body()[history_key(dialect)].as_array().unwrap().last().unwrap();
    let content = match dialect {
        Dialect::Anthropic => &last["content"][0]["content"],
        Dialect::OpenAiChat => &last["content"],
        Dialect::OpenAiResponses => &last["output"],
        Dialect::Gemini => {
            last["parts"][0]["functionResponse"]["response"].as_object().unwrap().values().next().unwrap()
        }
        _ => &last["content"][0]["toolResult"]["content"],
    };
    content.as_str().or(content[0]["text"].as_str()).unwrap_or_else(|| panic!("{last}")).to_owned()
}

fn shown(host: &mut Host, result: &str) -> String {
    last_result(host.dialect, &returns(host, "web__fetch", result))
}

fn handle(short: &str) -> &str {
    short.rsplit('"').nth(1).unwrap()
}

/// What the model is sent after it reads in the result whose short form is `short`.
fn read(host: &mut Host, short: &str, mut arguments: Value) -> String {
    arguments["result"] = handle(short).into();
    last_result(host.dialect, &host.call("read_result", arguments).1)
}

/// What stands between the first line and the last.
fn inside(text: &str) -> &str {
    text.split_once('\n').unwrap().1.rsplit_once('\n').unwrap().0
}

fn next_offset(page: &str) -> Option<usize> {
    page.rsplit_once('\n')?.1.rsplit_once("\"offset\": ")?.1.trim_end_matches(['.', ']']).parse().ok()
}
