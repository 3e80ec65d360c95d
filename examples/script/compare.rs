//! The same task by direct calls and by a script. The model's part is written out; the requests are real.

use serde_json::{Value, json};
use tool_attention::gate::Settings;
use tool_attention::script::Workers;
use tool_attention::stub::Language;
use tool_attention::{Agent, Dialect, Gate, LazyLoader, Outcome, Reply, Verdict};

use crate::bill::Bill;
use crate::host::{self, Result};
use crate::shop;

const DIALECT: Dialect = Dialect::Anthropic;
const LONGEST_SEARCH: u64 = 100;

#[derive(Clone, Copy)]
enum Shape {
    FanOut,
    Chain,
}

/// What a script hands back to the model.
#[derive(Clone, Copy)]
enum Returns {
    Answer,
    EveryResult,
}

struct Task {
    question: String,
    /// The orders that direct calling looks up in each request.
    rounds: Vec<Vec<u64>>,
    /// Leaves the orders in `orders`.
    fetch: String,
    answer: &'static str,
}

impl Task {
    fn new(shape: Shape, calls: u64) -> Self {
        match shape {
            Shape::FanOut => {
                let ids = shop::order_ids(calls);
                Self {
                    question: format!("What do the orders {ids:?} come to in all?"),
                    fetch: format!(
                        "const ids = {ids:?};\n\
                         const orders = await Promise.all(ids.map(order_id => orders__get_order({{order_id}})));"
                    ),
                    rounds: vec![ids],
                    answer: "orders.reduce((sum, order) => sum + order.total, 0)",
                }
            }
            Shape::Chain => {
                let last = shop::order_with_history(calls);
                Self {
                    question: format!("Order {last} is a replacement. Which order started it all?"),
                    rounds: (0..calls).map(|step| vec![last - step]).collect(),
                    fetch: format!(
                        "const orders = [];\n\
                         for (let order_id = {last}; order_id; order_id = orders.at(-1).replaces)\n  \
                         orders.push(await orders__get_order({{order_id}}));"
                    ),
                    answer: "orders.at(-1).order_id",
                }
            }
        }
    }
}

struct Conversation<'a> {
    workers: &'a Workers,
    gate: &'a Gate,
    loader: LazyLoader,
    messages: Vec<Value>,
    bill: Bill,
}

impl<'a> Conversation<'a> {
    /// The tool is loaded from the start, so that neither way pays for a search.
    fn new(workers: &'a Workers, gate: &'a Gate, mut loader: LazyLoader, task: &Task) -> Result<Self> {
        loader.prefetch(gate, "orders/get_order")?;
        let messages = vec![json!({"role": "user", "content": task.question})];
        Ok(Self { workers, gate, loader, messages, bill: Bill::default() })
    }

    /// One request. `content` makes the model's answer from the tools that the request declares.
    async fn exchange(&mut self, content: impl FnOnce(&Value) -> Value) -> Result<Vec<Reply>> {
        let agent = Agent::new();
        let body = self.loader.prepare(self.gate, &agent, &json!({"messages": self.messages}))?.into_body();
        let answer = json!({"role": "assistant", "content": content(&body["tools"])});
        self.bill.charge(&body, &answer);
        let mut replies = Vec::new();
        for call in DIALECT.tool_calls(&DIALECT.assume_finished(&answer))? {
            let reply = match self.loader.check(self.gate, &agent, &call) {
                Verdict::Pass(call) => {
                    host::run_script(self.workers, &mut self.loader, self.gate, &call, false).await?
                }
                Verdict::Run(call) => {
                    let result = shop::run(&call).await?;
                    self.loader.record_call(&call, Outcome::Succeeded)?;
                    call.reply(result.to_string())
                }
                other => return Err(format!("a call did not run: {other:?}").into()),
            };
            if reply.is_error() {
                return Err(reply.text().into());
            }
            replies.push(reply);
        }
        self.messages.push(answer);
        self.messages.extend(DIALECT.replies(&replies));
        Ok(replies)
    }

    async fn finish(mut self) -> Result<Bill> {
        self.exchange(|_| json!([{"type": "text", "text": "Here is the answer."}])).await?;
        Ok(self.bill)
    }
}

async fn directly(workers: &Workers, gate: &Gate, task: &Task) -> Result<Bill> {
    let mut conversation = Conversation::new(workers, gate, LazyLoader::new(DIALECT), task)?;
    for ids in &task.rounds {
        let calls = |tools: &Value| {
            let is_declared =
                tools.as_array().into_iter().flatten().any(|tool| tool["name"] == "orders__get_order");
            let call = |id: &u64| {
                let arguments = json!({"order_id": id});
                let (name, input) = match is_declared {
                    true => ("orders__get_order", arguments),
                    false => ("call_tool", json!({"name": "orders__get_order", "arguments": arguments})),
                };
                json!({"type": "tool_use", "id": format!("call_{id}"), "name": name, "input": input})
            };
            ids.iter().map(call).collect()
        };
        conversation.exchange(calls).await?;
    }
    conversation.finish().await
}

async fn by_script(workers: &Workers, gate: &Gate, task: &Task, returns: Returns) -> Result<(Bill, String)> {
    let loader = LazyLoader::builder(DIALECT).scripts(Language::TypeScript).build()?;
    let mut conversation = Conversation::new(workers, gate, loader, task)?;
    let returned = if let Returns::Answer = returns { task.answer } else { "orders" };
    let input = json!({"code": format!("{}\nreturn {returned};", task.fetch)});
    let call = json!([{"type": "tool_use", "id": "call_1", "name": "run_script", "input": input}]);
    let replies = conversation.exchange(|_| call).await?;
    Ok((conversation.finish().await?, replies.iter().map(Reply::text).collect()))
}

/// The fewest calls at which the script's billed input is the lower.
async fn crossover(workers: &Workers, gate: &Gate, shape: Shape, returns: Returns) -> Result<String> {
    for calls in 1..=LONGEST_SEARCH {
        let task = Task::new(shape, calls);
        if by_script(workers, gate, &task, returns).await?.0.billed_input
            < directly(workers, gate, &task).await?.billed_input
        {
            return Ok(calls.to_string());
        }
    }
    Ok(format!("over {LONGEST_SEARCH}"))
}

pub async fn print(workers: &Workers, gate: &Gate) -> Result<()> {
    // A stub is shorter than a schema, so each tool that was loaded on a guess would favour the script.
    let gate = &gate.with_settings(Settings::new().top_k(0))?;
    if !cfg!(feature = "eval") {
        eprintln!("Tokens are estimated at four bytes each. Add the feature `eval` to count them.");
    }
    println!(
        "{:<16} {:<7} {:>8} {:>12} {:>7}  script's result",
        "task", "way", "requests", "billed input", "output"
    );
    for (label, shape, calls) in
        [("100-way fan-out", Shape::FanOut, 100), ("12-step chain", Shape::Chain, 12)]
    {
        let task = Task::new(shape, calls);
        let direct = (directly(workers, gate, &task).await?, String::new());
        for (way, (bill, result)) in
            [("direct", direct), ("script", by_script(workers, gate, &task, Returns::Answer).await?)]
        {
            let Bill { requests, billed_input, output, .. } = bill;
            println!(
                "{}",
                format!("{label:<16} {way:<7} {requests:>8} {billed_input:>12.0} {output:>7}  {result}")
                    .trim_end()
            );
        }
    }
    println!("\nCalls from which a script is billed less input:\n{:<28} {:>8} {:>8}", "", "fan-out", "chain");
    for (label, returns) in
        [("returning only the answer", Returns::Answer), ("returning every result", Returns::EveryResult)]
    {
        let (fan_out, chain) = (
            crossover(workers, gate, Shape::FanOut, returns).await?,
            crossover(workers, gate, Shape::Chain, returns).await?,
        );
        println!("{label:<28} {fan_out:>8} {chain:>8}");
    }
    Ok(())
}
