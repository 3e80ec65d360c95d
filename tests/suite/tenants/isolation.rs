//! However a gate came to show an agent some tools, they score as in a new gate that has only those.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use tool_attention::gate::{Policy, Role, Rule};
use tool_attention::score::{Conversation, Hybrid, TfIdf, Usage};
use tool_attention::{Agent, Gate, ToolRegistry};

use crate::host::{tool, tool_with};

type Servers = BTreeMap<String, Vec<Value>>;

const VERBS: [&str; 6] = ["list", "get", "search", "create", "delete", "remove"];
/// Several start with others, since such terms compete as near matches.
#[rustfmt::skip]
const NOUNS: [&str; 16] = [
    "repo", "report", "reporter", "repository", "repost", "repose", "repot", "repower", "repoint",
    "card", "cardinal", "cardinality", "lamp", "door", "folder", "directory",
];

fn pick(random: &mut Rng, words: &[&'static str]) -> &'static str {
    random.choice(words).unwrap()
}

fn sentence(random: &mut Rng) -> String {
    format!("{} the {} of a {}.", pick(random, &VERBS), pick(random, &NOUNS), pick(random, &NOUNS))
}

/// Tools that supply and name each other, about half of them with one sentence in common.
fn server(random: &mut Rng) -> Vec<Value> {
    let names =
        (0..random.usize(1..10)).map(|_| format!("{}_{}", pick(random, &VERBS), pick(random, &NOUNS[8..13])));
    let mut names: Vec<_> = names.collect();
    names.sort();
    names.dedup();
    let common = sentence(random);
    let definition = |name: &String| {
        let opening = if random.u8(..3) > 0 { &common } else { "" };
        let description = format!("{opening} {} See {}.", sentence(random), random.choice(&names).unwrap());
        tool_with(
            name,
            &description,
            json!({format!("{}_id", pick(random, &NOUNS[8..13])): {"type": "string"}}),
        )
    };
    names.iter().map(definition).collect()
}

fn server_name(random: &mut Rng) -> String {
    format!("{}{}", pick(random, &["a", "a-b", "lamp", "z"]), pick(random, &["", "1", "_"]))
}

fn servers(random: &mut Rng) -> Servers {
    (0..random.usize(2..8)).map(|_| (server_name(random), server(random))).collect()
}

fn registry(servers: &Servers, keep: impl Fn(&str, &str) -> bool) -> ToolRegistry {
    let builder = servers.iter().fold(ToolRegistry::builder(), |builder, (server, tools)| {
        let kept = tools.iter().filter(|tool| keep(server, tool["name"].as_str().unwrap()));
        builder.server(server, &kept.cloned().collect()).unwrap()
    });
    builder.build().unwrap()
}

/// Builds gates with one scorer and one learned usage, both chosen at random.
fn gate_maker(random: &mut Rng, all: &ToolRegistry) -> impl Fn(ToolRegistry, Policy) -> Gate + use<> {
    let (is_hybrid, mut usage) = (random.bool(), Usage::new());
    for _ in 0..random.choice([0, 12]).unwrap() {
        usage.learn(&sentence(random), random.choice(all.tools()).unwrap().id());
    }
    move |registry, policy| {
        let builder = Gate::builder(registry).policy(policy);
        let builder =
            if is_hybrid { builder.scorer(Hybrid::new(TfIdf::new(), TfIdf::new())) } else { builder };
        builder.build().unwrap().with_usage(&usage)
    }
}

fn assert_same_scores(random: &mut Rng, gate: &Gate, agent: &Agent, alone: &Gate) {
    let plain = Agent::new();
    for _ in 0..3 {
        let (earlier, result) = (sentence(random), sentence(random));
        let request = format!("{} Then {} in rep", sentence(random), sentence(random));
        let ranked = |gate: &Gate, agent| -> Vec<_> {
            gate.rank(agent, &request, 100)
                .into_iter()
                .map(|(tool, score)| (tool.id().clone(), score))
                .collect()
        };
        assert_eq!(ranked(gate, agent), ranked(alone, &plain), "{request}");

        let called = random.choice(gate.registry().tools()).map_or("", |tool| tool.id().as_str());
        let conversation =
            Conversation::new().user(&earlier).assistant(&result).user(&request).succeeded(called, &result);
        let selection = gate.select(agent, &conversation).unwrap();
        for expected in alone.select(&plain, &conversation).unwrap().decisions() {
            assert_eq!(selection.decision(&expected.tool), Some(expected), "{request}");
        }
    }
}

#[test]
fn tools_that_a_role_a_scope_an_outage_or_the_agent_s_servers_hide_change_nothing() {
    for seed in 0..60 {
        let random = &mut Rng::with_seed(seed);
        let servers = servers(random);
        let all = registry(&servers, |_, _| true);
        let make = gate_maker(random, &all);

        let ids = all.tools().iter().map(|tool| tool.id().to_string());
        let hidden: Vec<_> = ids.filter(|_| random.u64(..4) < seed % 3).collect();
        let (mut role, mut policy) = (Role::new().allow("*"), Policy::new());
        for id in &hidden {
            if random.bool() {
                role = role.deny(id)
            } else {
                policy = policy.rule(Rule::new(id).scope("more"))
            }
        }
        let own: Vec<_> = servers.keys().filter(|_| seed % 2 == 0 || random.bool()).collect();
        let agent = Agent::new().role("member");
        let agent = if seed % 2 == 0 { agent } else { agent.servers(own.clone()) };
        let down = server_name(random);

        let gate = make(all.with_server_unavailable(&down), policy.role("member", role));
        let is_seen = |server: &str, name: &str| {
            server != down
                && own.iter().any(|own| *own == server)
                && !hidden.contains(&format!("{server}/{name}"))
        };
        assert_same_scores(random, &gate, &agent, &make(registry(&servers, is_seen), Policy::new()));
    }
}

#[test]
fn a_changed_gate_and_its_tenants_equal_new_gates() {
    for seed in 0..12 {
        let random = &mut Rng::with_seed(seed);
        let mut servers = servers(random);
        let all = registry(&servers, |_, _| true);
        let make = gate_maker(random, &all);
        let mut gate = make(all, Policy::new());
        for _ in 0..6 {
            let name = server_name(random);
            let changed = if random.u8(..4) == 0 {
                servers.remove(&name);
                gate.registry().without_server(&name)
            } else {
                servers.insert(name.clone(), server(random));
                gate.registry().with_server(&name, &json!(servers[&name])).unwrap()
            };
            gate = gate.with_registry(changed).unwrap();
            assert_same_gate(random, &gate, &make(registry(&servers, |_, _| true), Policy::new()));
        }
        let own: Vec<_> = servers.keys().filter(|_| random.bool()).cloned().collect();
        let private = Servers::from([("a-a".into(), server(random)), ("m".into(), server(random))]);
        let tenant = gate.for_tenant(&own, &registry(&private, |_, _| true)).unwrap();
        servers.retain(|name, _| own.contains(name));
        servers.extend(private);
        assert_same_gate(random, &tenant, &make(registry(&servers, |_, _| true), Policy::new()));
    }
}

fn assert_same_gate(random: &mut Rng, gate: &Gate, new: &Gate) {
    assert_eq!(gate.registry().tools().len(), new.registry().tools().len());
    for (tool, expected) in gate.registry().tools().iter().zip(new.registry().tools()) {
        assert_eq!((tool.id(), tool.hash()), (expected.id(), expected.hash()));
        assert_eq!(gate.registry().by_wire_name(tool.wire_name()).unwrap().id(), tool.id());
    }
    assert_same_scores(random, gate, &Agent::new(), new);
}

#[test]
fn a_thousand_tenants_with_look_alike_tools_leave_a_score_as_it_was() {
    let tools = vec![tool("find_invoice", "Find an invoice."), tool("book_room", "Book a room.")];
    let servers: Servers = (0..=1000).map(|tenant| (format!("t{tenant}"), tools.clone())).collect();
    let score = |gate: &Gate, agent: Agent| gate.rank(&agent, "find my invoice", 1)[0].1;
    let alone = score(&Gate::new(registry(&servers, |server, _| server == "t7")), Agent::new());

    let gate = Gate::new(registry(&servers, |_, _| true));
    assert_eq!(score(&gate, Agent::new().servers(["t7"])), alone);
    let by_role = gate.with_policy(Policy::new().role("t7", Role::new().allow("t7/*"))).unwrap();
    assert_eq!(score(&by_role, Agent::new().role("t7")), alone);
    assert!(score(&gate, Agent::new()) < alone / 2.0);
}
