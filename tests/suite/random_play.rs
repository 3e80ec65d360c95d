//! Random conversations, under every delivery that promises a stable prefix.

use fastrand::Rng;
use serde_json::{Value, json};
use tool_attention::gate::{Policy, Rule};
use tool_attention::loader::Prepared;
use tool_attention::{Agent, Delivery, Dialect, Verdict};

use crate::host::*;

const SERVERS: [&str; 3] = ["open", "red", "blue"];
const WORDS: [&str; 4] = ["apple", "brick", "cloud", "drum"];

/// Tools carry a mark that only the gate can bring into a prompt, and no query or call repeats it.
fn marked_tool(server: &str, word: &str, version: usize) -> Value {
    tool(
        &format!("{word}_{server}mark"),
        &format!("Handle the {word}. Version {version} of {word}-{server}mark."),
    )
}

fn listing(rng: &mut Rng, server: &str) -> Vec<Value> {
    let versions = WORDS.map(|word| (word, rng.usize(..3)));
    versions
        .into_iter()
        .filter(|(_, version)| *version < 2)
        .map(|(word, version)| marked_tool(server, word, version))
        .collect()
}

struct Play {
    host: Host,
    delivery: Delivery,
    scopes: Vec<&'static str>,
    ceiling: Vec<&'static str>,
    last: Prepared,
    runs: usize,
}

impl Play {
    fn may_use(&self, server: &str) -> bool {
        server == "open" || (self.scopes.contains(&server) && self.ceiling.contains(&server))
    }

    /// `echo` is a name that the model itself sent, and that a refusal may therefore repeat.
    fn observe(&mut self, next: Prepared, echo: &str) {
        let dialect = self.host.dialect;
        let new = appended(dialect, &self.last, &next);
        let shown: String =
            new.lines().filter(|piece| !piece.contains("tool_removal")).collect::<String>().replace(echo, "");
        let deferred: Vec<_> = declared(next.body())
            .into_iter()
            .filter(|tool| !declared(self.last.body()).contains(tool))
            .collect();
        for server in SERVERS.iter().filter(|server| !self.may_use(server)) {
            assert!(
                !shown.contains(&format!("{server}mark"))
                    && !json!(deferred).to_string().contains(&format!("{server}mark")),
                "{server} in {shown}"
            );
        }
        let body = next.body().to_string();
        for tool in
            self.host.gate.registry().tools().iter().filter(|tool| self.host.is_loaded(tool.id().as_str()))
        {
            assert!(body.contains(tool.description()), "{tool:?} counts as loaded, but is not in the prompt");
        }
        if dialect == Dialect::Anthropic {
            let messages = next.body()["messages"].as_array().unwrap();
            for (at, _) in messages.iter().enumerate().filter(|(_, message)| message["role"] == "system") {
                assert!(
                    messages[at - 1]["role"] == "user"
                        && messages.get(at + 1).is_none_or(|after| after["role"] == "assistant")
                );
            }
            let references = messages
                .iter()
                .filter_map(|message| message.pointer("/content/0/content")?.as_array())
                .flatten();
            references.for_each(|reference| {
                assert!(declared(next.body()).iter().any(|tool| tool["name"] == reference["tool_name"]))
            });
        }
        self.last = next;
    }

    fn act(&mut self, rng: &mut Rng) {
        let (server, word) = (SERVERS[rng.usize(..3)], WORDS[rng.usize(..4)]);
        let name = format!("{server}__{word}_{server}mark");
        let registry = self.host.gate.registry().clone();
        let search = if (self.host.dialect, self.delivery) == (Dialect::OpenAiResponses, Delivery::Native) {
            "tool_search"
        } else {
            "find_tools"
        };
        match rng.usize(..14) {
            0 | 1 => {
                let next = self.host.say(&format!("handle the {word}"));
                self.observe(next, "\0");
            }
            2 | 3 => {
                let query = if rng.bool() { format!("select:{name}") } else { word.into() };
                let (_, next) = self.host.call(search, json!({"query": query}));
                self.observe(next, &name);
            }
            4..=6 => {
                let proxied = self.delivery == Delivery::Proxy && rng.bool();
                let (verdict, next) = if proxied {
                    self.host.call("call_tool", json!({"name": name}))
                } else {
                    self.host.call(&name, json!({}))
                };
                if let Verdict::Run(call) = verdict {
                    assert!(self.may_use(call.tool().server()) && registry.get(call.tool()).is_some());
                    self.runs += 1;
                }
                self.observe(next, &name);
            }
            7 => self.host.replace_server(server, listing(rng, server)),
            8 => self.host.set_registry(if rng.bool() {
                registry.without_server(server)
            } else {
                registry.with_server_unavailable(server)
            }),
            9 => {
                self.scopes = SERVERS.into_iter().filter(|_| rng.bool()).collect();
                self.host.agent = Agent::new().scopes(self.scopes.clone());
            }
            10 => {
                let next = self.host.prepare();
                assert_eq!(self.host.prepare().body(), next.body(), "a retry");
                self.observe(next, "\0");
            }
            11 => {
                let expected = self.host.clone().prepare().body().to_string();
                self.host.restart();
                assert_eq!(self.host.clone().prepare().body().to_string(), expected, "a restore");
            }
            12 if rng.usize(..3) == 0 => {
                let narrower: Vec<_> = SERVERS.into_iter().filter(|_| rng.usize(..4) > 0).collect();
                self.host.loader = self.host.loader.fork().limit_scopes(narrower.clone());
                self.ceiling.retain(|scope| narrower.contains(scope));
            }
            _ => drop(self.host.loader.prefetch(&self.host.gate, &name)),
        }
    }
}

#[test]
fn the_prefix_holds_and_nothing_out_of_scope_is_newly_shown_or_run() {
    let seeds = std::env::var("RANDOM_PLAY_SEEDS").map_or(12, |count| count.parse().unwrap());
    let policy = Policy::new()
        .rule(Rule::new("red/*").scope("red"))
        .rule(Rule::new("blue/*").scope("blue"))
        .rule(Rule::new("*/drum*").pin());
    for (dialect, delivery) in frozen_modes() {
        let mut runs = 0;
        for seed in 0..seeds {
            println!("{dialect}, {delivery}, seed {seed}");
            let rng = &mut Rng::with_seed(seed);
            let gate =
                eager_gate(registry(&SERVERS.map(|server| (server, listing(rng, server)))), policy.clone());
            let mut host =
                Host::with(gate, dialect, |loader| loader.delivery(delivery).cache_markers(seed % 2 == 0));
            host.agent = Agent::new().scopes(["red"]);
            let last = host.say("hello");
            assert!(!last.body().to_string().contains("bluemark"));
            let mut play =
                Play { host, delivery, scopes: vec!["red"], ceiling: SERVERS.into(), last, runs: 0 };
            (0..40).for_each(|_| play.act(rng));
            runs += play.runs;
        }
        assert!(runs > 0);
    }
}
