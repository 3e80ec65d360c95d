//! Plays a short conversation over a sample catalogue. The model is scripted, so it needs no key or network.

use serde_json::{Value, json};
use tool_attention::gate::{Policy, Rule};
use tool_attention::{Agent, Batch, Dialect, Error, Gate, LazyLoader, Outcome, ToolRegistry};

struct Host {
    gate: Gate,
    agent: Agent,
    loader: LazyLoader,
    messages: Vec<Value>,
    sent_tokens: usize,
    catalogue_tokens: usize,
    requests: usize,
    prefix_breaks: usize,
}

fn main() -> Result<(), Error> {
    let registry = ToolRegistry::builder().catalogue_json(include_str!("data/tools.json"))?.build()?;
    println!("{} tools. Refunds need the scope `refunds`, which this agent lacks.", registry.tools().len());
    let policy = Policy::new().rule(Rule::new("billing/refund_payment").scope("refunds"));
    let mut host = Host {
        gate: Gate::builder(registry).policy(policy).build()?,
        agent: Agent::new(),
        loader: LazyLoader::new(Dialect::Anthropic),
        messages: Vec::new(),
        sent_tokens: 0,
        catalogue_tokens: 0,
        requests: 0,
        prefix_breaks: 0,
    };

    host.user_says("Where is parcel PX88?")?;
    host.model_calls(
        "call_tool",
        json!({"name": "shipping__track_parcel", "arguments": {"parcel_number": "PX88"}}),
    )?;
    host.model_says("The carrier has lost it.");

    host.user_says("Then make it up to them.")?;
    host.model_calls(
        "call_tool",
        json!({"name": "billing__refund_payment", "arguments": {"order_id": 1042}}),
    )?;
    // The signature has no `note`, so the gate refuses the guess and shows the whole definition.
    let guess = json!({"percent_off": 20, "expires": "2027-01-31", "note": "Sorry"});
    host.model_calls("call_tool", json!({"name": "billing__create_coupon", "arguments": guess}))?;
    let coupon = json!({"percent_off": "20", "expires": "2027-01-31"});
    host.model_calls("call_tool", json!({"name": "billing__create_coupon", "arguments": coupon}))?;
    host.model_says("I can't refund them, so I made a coupon for 20% off.");

    println!(
        "\n{} requests carried about {} tool tokens. With every tool they would have carried {}: a saving of {}%.",
        host.requests,
        host.sent_tokens,
        host.catalogue_tokens,
        100 - 100 * host.sent_tokens / host.catalogue_tokens,
    );
    println!("Requests that broke the cached prefix: {}.", host.prefix_breaks);
    Ok(())
}

impl Host {
    fn user_says(&mut self, text: &str) -> Result<(), Error> {
        println!("\nuser: {text}");
        self.messages.push(json!({"role": "user", "content": text}));
        self.send()
    }

    /// A real host posts `prepared.body()` to its provider here.
    fn send(&mut self) -> Result<(), Error> {
        let request = json!({"model": "scripted", "max_tokens": 1024, "messages": self.messages});
        let prepared = self.loader.prepare(&self.gate, &self.agent, &request)?;
        let report = prepared.report();
        if self.requests == 0 {
            let index = prepared.body()["tools"][0]["description"].as_str().unwrap_or_default();
            println!("  the model reads a signature for each tool, such as:");
            index
                .lines()
                .filter(|line| line.starts_with("shipping__"))
                .take(3)
                .for_each(|line| println!("    {line}"));
        }
        for decision in report.loaded() {
            println!("  gate loads {decision}");
        }
        self.requests += 1;
        self.sent_tokens += report.tool_tokens();
        self.catalogue_tokens += report.catalogue_tokens();
        self.prefix_breaks += usize::from(report.prefix_break().is_some());
        Ok(())
    }

    fn model_says(&mut self, text: &str) {
        println!("model: {text}");
        self.messages.push(json!({"role": "assistant", "content": text}));
    }

    fn model_calls(&mut self, name: &str, input: Value) -> Result<(), Error> {
        println!("model: {name} {input}");
        let block = json!({"type": "tool_use", "id": format!("call_{}", self.requests), "name": name, "input": input});
        let response = json!({"role": "assistant", "content": [block], "stop_reason": "tool_use"});
        let mut batches = self.loader.receive(&response)?;
        let round = loop {
            match batches.advance(&mut self.loader, &self.gate, &self.agent)? {
                Batch::Run(calls) => {
                    for call in calls {
                        println!("  host runs {} with {}", call.tool(), call.arguments());
                        call.repairs()
                            .iter()
                            .for_each(|path| println!("    the gate converted {path} from a string"));
                        batches.answer(call.reply("done"), Outcome::Succeeded)?;
                    }
                }
                Batch::Confirm(call) => batches.deny(call.ticket(), "Nobody is here to confirm it.")?,
                Batch::Pass(call) => {
                    batches.answer(call.fail("This host has no tools of its own."), Outcome::Failed)?
                }
                Batch::Done(round) => break round,
            }
        };
        for (reply, refusal) in round.iter().filter_map(|reply| Some((reply, reply.refusal()?))) {
            let first_line = reply.text().lines().next().unwrap_or_default();
            println!("  gate refuses ({refusal}); the model reads: {first_line}");
        }
        self.messages.extend_from_slice(round.messages());
        self.send()
    }
}
