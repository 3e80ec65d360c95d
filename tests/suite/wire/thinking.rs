//! Signed thinking stays valid, by a model of the check that Anthropic's guide to preserved thinking describes.

use std::collections::HashMap;

use serde_json::{Value, json};
use tool_attention::gate::Policy;
use tool_attention::{Delivery, Dialect, Gate, Outcome, Verdict};

use crate::host::*;

/// Binds each thinking block to the system text, the tools that are not deferred, and the messages before it.
#[derive(Default)]
struct Provider {
    /// By signature, which is a number.
    prefixes: Vec<Vec<String>>,
    /// What each summary that was asked for stands for.
    summaries: HashMap<String, Vec<String>>,
    checked: usize,
}

impl Provider {
    /// What precedes the messages, and their blocks. Markers do not count. A summary that was asked for counts as what
    /// it replaced, and nothing counts before one that the provider wrote at its threshold.
    fn read(&self, body: &Value) -> (Vec<String>, Vec<String>) {
        let mut head = prompt(Dialect::Anthropic, body);
        let mut blocks = head.split_off(head.iter().position(|piece| piece == "end of tools").unwrap() + 1);
        let system = json!({"messages": [{"content": body["system"]}]});
        head.extend(prompt(Dialect::Anthropic, &system));
        if let Some(at) = blocks.iter().rposition(|block| block.contains(r#""type":"compaction""#)) {
            let replaced = self.summaries.get(&blocks[at]).cloned().unwrap_or(vec![blocks[at].clone()]);
            blocks.splice(..=at, replaced);
        }
        (head, blocks)
    }

    #[track_caller]
    fn check(&mut self, body: &Value, story: &[&str]) {
        let ((head, blocks), text) = (self.read(body), body.to_string());
        for (at, block) in blocks.iter().enumerate() {
            let Some((_, rest)) = block.split_once(r#""signature":""#) else { continue };
            let signature = rest.split('"').next().unwrap();
            // Thinking that a summary has replaced is not sent.
            if !text.contains(&format!(r#""signature":"{signature}""#)) {
                continue;
            }
            let signed = &self.prefixes[signature.parse::<usize>().unwrap()];
            let sent = [&head[..], &blocks[..at]].concat();
            let difference = sent.iter().zip(signed).find(|(sent, signed)| sent != signed);
            assert!(sent == *signed, "bound to a different conversation after {story:?}: {difference:#?}");
            self.checked += 1;
        }
    }

    /// The assistant's message: `opening`, if any, then signed thinking, then `last`.
    fn answer(&mut self, body: &Value, opening: Option<Value>, last: Value) -> Value {
        let mut content = Vec::from_iter(opening);
        let mut so_far = body.clone();
        so_far["messages"].as_array_mut().unwrap().push(json!({"role": "assistant", "content": content}));
        let (head, blocks) = self.read(&so_far);
        let signature = self.prefixes.len().to_string();
        self.prefixes.push([head, blocks].concat());
        content.extend([json!({"type": "thinking", "thinking": "", "signature": signature}), last]);
        json!({"role": "assistant", "content": content})
    }

    fn summarise(&mut self, body: &Value) -> Value {
        let block = json!({"type": "compaction", "content": format!("Summary {}.", self.summaries.len())});
        let message = json!({"role": "assistant", "content": [block]});
        let piece = prompt(Dialect::Anthropic, &json!({"messages": [message]})).pop().unwrap();
        self.summaries.insert(piece, self.read(body).1);
        message
    }
}

struct Play {
    host: Host,
    provider: Provider,
    random: fastrand::Rng,
    story: Vec<&'static str>,
}

impl Play {
    fn new(gate: Gate, delivery: Delivery, seed: u64) -> Self {
        let mut host = Host::with(gate, Dialect::Anthropic, |loader| loader.delivery(delivery));
        host.request["model"] = "claude-fable-5-2".into();
        Self {
            host,
            provider: Provider::default(),
            random: fastrand::Rng::with_seed(seed),
            story: Vec::new(),
        }
    }

    fn any_tool(&mut self) -> String {
        self.random.choice(self.host.gate.registry().tools()).unwrap().wire_name().to_owned()
    }

    /// Sends the history, and stores the answer.
    fn exchange(&mut self, opening: Option<Value>, last: Value) {
        let body = self.host.prepare().into_body();
        self.provider.check(&body, &self.story);
        let message = self.provider.answer(&body, opening, last);
        self.host.history().push(message);
    }

    /// The user speaks, and the model may search and call before it answers.
    fn turn(&mut self, opening: Option<Value>) {
        let said = self.random.choice(["track parcel 88", "refund the payment", "thanks", "set the price"]);
        self.host.push_text("user", said.unwrap());
        for _ in 0..self.random.usize(..3) {
            let tool = self.any_tool();
            let (name, input) = match self.random.bool() {
                true => ("find_tools", json!({"query": format!("select:{tool}")})),
                false => (&*tool, json!({})),
            };
            let id = format!("call_{}", self.provider.prefixes.len());
            self.exchange(None, json!({"type": "tool_use", "id": id, "name": name, "input": input}));
            let call = calls_in(Dialect::Anthropic, self.host.history().last().unwrap()).remove(0);
            let Host { loader, gate, agent, .. } = &mut self.host;
            let reply = match loader.check(gate, agent, &call) {
                Verdict::Reply(reply) => reply,
                Verdict::Confirm(call) => loader.deny(&call, "").unwrap(),
                Verdict::Run(call) => {
                    loader.record_call(&call, Outcome::Succeeded).unwrap();
                    call.reply("ok")
                }
                Verdict::Pass(call) => call.reply("ok"),
            };
            self.host.history().extend(Dialect::Anthropic.replies(&[reply]));
        }
        self.exchange(opening, json!({"type": "text", "text": "Done."}));
    }

    fn add_a_tool(&mut self) {
        let name = format!("extra_{}", self.story.len());
        self.host.replace_server(&name, vec![tool("count_sheep", "Counts sheep.")]);
        self.host.loader.prefetch(&self.host.gate, format!("{name}/count_sheep")).unwrap();
    }

    /// Has the provider summarise all but the last turns.
    fn compact_on_demand(&mut self) {
        let length = self.host.history().len();
        let end = self.random.usize(1..=length);
        let mut request = self.host.request.clone();
        request["messages"].as_array_mut().unwrap().truncate(end);
        request["compaction"] = json!({"type": "summarize"});
        let body = self.host.loader.prepare(&self.host.gate, &self.host.agent, &request).unwrap().into_body();
        self.provider.check(&body, &self.story);
        // A summary cannot part a call from its result.
        if !self.host.history()[end - 1].to_string().contains(r#""tool_use""#) {
            let summary = self.provider.summarise(&body);
            self.host.history().splice(..end, [summary]);
            if self.random.bool() {
                self.host.loader.announce_compaction();
            }
        }
    }

    fn step(&mut self) {
        let steps =
            ["turn", "new tool", "clearing", "restart", "regenerate", "on demand", "threshold", "trimmed"];
        let step = self.random.choice(steps).unwrap();
        self.story.push(step);
        match step {
            "new tool" => self.add_a_tool(),
            "clearing" => {
                self.host.request["context_management"] =
                    json!({"edits": [{"type": "clear_tool_uses_20250919"}]})
            }
            "restart" => self.host.restart(),
            "regenerate" => {
                let first_answer = self.host.history().pop().unwrap();
                self.add_a_tool();
                self.exchange(None, json!({"type": "text", "text": "Put otherwise."}));
                *self.host.history().last_mut().unwrap() = first_answer;
            }
            "on demand" => self.compact_on_demand(),
            "threshold" | "trimmed" => {
                let summary = format!("At the threshold, {}.", self.story.len());
                self.turn(Some(json!({"type": "compaction", "content": summary})));
                let block = self.host.history().len() - 1;
                if self.random.bool() {
                    self.turn(None);
                }
                if step == "trimmed" {
                    self.host.history().drain(..block);
                }
            }
            _ => {}
        }
        self.turn(None);
    }
}

#[test]
fn nothing_that_the_loader_does_invalidates_signed_thinking() {
    let small = Gate::new(registry(&[("s", vec![tool("ping", "Pings."), tool("pong", "Pongs.")])]));
    let large = eager_gate(sample_registry(), Policy::new());
    let mut checked = 0;
    for delivery in [Delivery::Proxy, Delivery::Native, Delivery::Deferred, Delivery::ProviderSearch] {
        for seed in 0..16 {
            let mut play =
                Play::new(if seed % 4 == 0 { small.clone() } else { large.clone() }, delivery, seed);
            play.turn(None);
            (0..8).for_each(|_| play.step());
            checked += play.provider.checked;
        }
    }
    assert!(checked > 2_000, "{checked}");
}

#[test]
#[should_panic(expected = "bound to a different conversation")]
fn the_model_of_the_check_notices_append_delivery() {
    let mut play = Play::new(eager_gate(sample_registry(), Policy::new()), Delivery::Append, 0);
    play.turn(None);
    play.add_a_tool();
    play.turn(None);
}

#[test]
fn a_definition_in_a_result_is_sent_again_once_the_provider_may_clear_results() {
    let mut host = Host::new(lazy_gate(sample_registry(), Policy::new()));
    host.say("hello");
    host.search("select:list_channels,set_price");
    run(host.proxy("chat__list_channels", json!({})));
    let before = host.prepare();
    host.request["context_management"] = json!({"edits": [{"type": "clear_tool_uses_20250919"}]});
    assert!(appended(host.dialect, &before, &host.say("again")).contains("chat__list_channels"));
    assert!(host.is_loaded("chat/list_channels") && !host.is_loaded("inventory/set_price"));
}
