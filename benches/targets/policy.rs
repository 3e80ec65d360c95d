//! What a large policy costs.

use std::hint::black_box;

use serde_json::json;
use tool_attention::gate::{CallRule, Condition, Policy, Precondition, Role, Rule};
use tool_attention::{Agent, Gate, LazyLoader, ToolCall, Verdict};

use crate::measure::{Target, Unit, least, row, seconds};
use crate::{prepare_seconds, synthetic};

const MANY_TOOLS: usize = 10_000;
/// Enough that a reading of the clock does not count.
const CALLS: usize = 200;

pub fn rows(usual: &Gate) {
    call_rules(usual);
    let catalogue = synthetic::catalogue(MANY_TOOLS);
    let large = Gate::new(synthetic::registry(&catalogue));
    preconditions(&large);
    building(&large, &catalogue);
}

fn call_rules(plain: &Gate) {
    let conversation = synthetic::conversation(plain, 20);
    let (name, agent) = (conversation.call.arguments()["name"].as_str().unwrap(), Agent::new());
    let called = plain.registry().by_wire_name(name).unwrap().id().as_str();
    let matching = [
        CallRule::refuse("folder", [called]).unless(Condition::argument("query").under(["/srv/app"])),
        CallRule::confirm("large", [called]).unless(Condition::argument("limit").at_most(100)),
        CallRule::refuse("budget", [called]).unless(Condition::total("limit").below(1e9)),
    ];
    let others = plain.registry().tools().iter().map(|tool| tool.id().as_str()).filter(|id| *id != called);
    let idle = others.take(97).map(|id| CallRule::refuse(id, [id]).unless(Condition::calls_at_most(5)));
    let ruled =
        plain.with_policy(matching.into_iter().chain(idle).fold(Policy::new(), Policy::call_rule)).unwrap();

    let arguments = json!({"name": name, "arguments": {"query": "/srv/app/src/main.rs", "limit": 5}});
    let calls: Vec<_> =
        (0..CALLS).map(|n| ToolCall::new(format!("c{n}"), "call_tool", arguments.clone())).collect();
    let check = |gate: &Gate| {
        let mut loader = LazyLoader::builder(None).run_unloaded(true).build().unwrap();
        let all = || {
            calls.iter().for_each(|call| assert!(matches!(loader.check(gate, &agent, call), Verdict::Run(_))))
        };
        seconds(all) / CALLS as f64
    };
    let work = "`check` under 100 call rules of which three match, against none";
    row(work, least(|| check(&ruled), || check(plain)), Unit::Seconds, Target::AtMost(2.0));
}

fn preconditions(plain: &Gate) {
    let absent = |n| !Precondition::Succeeded(format!("*/absent_{n}"));
    let policy = (0..100).map(|n| Rule::new("*").precondition(absent(n))).fold(Policy::new(), Policy::rule);
    let ruled = plain.with_policy(policy).unwrap();
    let conversation = synthetic::conversation(plain, 20);
    let prepare = |gate| prepare_seconds(gate, &conversation.loader, &conversation.request);
    let work =
        format!("`prepare` with {MANY_TOOLS} tools, 20 successes and 100 preconditions on `*`, against none");
    row(&work, least(|| prepare(&ruled), || prepare(plain)), Unit::Seconds, Target::AtMost(2.0));
}

fn building(plain: &Gate, catalogue: &str) {
    let role = |n| Role::new().allow("*").deny(format!("*/delete_*_{n}"));
    let roles = (0..1_000).fold(Policy::new(), |policy, n| policy.role(n.to_string(), role(n)));
    let rules = |pattern: fn(usize) -> String| {
        (0..1_000).map(|n| Rule::new(pattern(n)).scope("admin")).fold(Policy::new(), Policy::rule)
    };
    for (what, policy) in [
        ("1,000 roles", roles),
        ("1,000 patterns like `*/delete`", rules(|n| format!("*/delete{n}"))),
        ("1,000 patterns like `*delete*`", rules(|n| format!("*delete{n}*"))),
    ] {
        let apply = || seconds(|| black_box(plain.with_policy(policy.clone()).unwrap()).diagnostics().len());
        let index = || seconds(|| Gate::new(synthetic::registry(catalogue)));
        let work = format!(
            "{what} over {MANY_TOOLS} tools, with diagnostics, against registering and indexing them"
        );
        row(&work, least(apply, index), Unit::Seconds, Target::AtMost(1.0));
    }
}
