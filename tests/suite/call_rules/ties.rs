//! Rules that tie a call to an earlier success with the same values.

use serde_json::{Value, json};
use tool_attention::gate::{CallRule, Condition, Policy};
use tool_attention::{Batch, Batches, Gate, Outcome, ToolCall};

use super::Decided::{self, Asks, Refuses, Runs};
use super::{decided, policy_of};
use crate::host::*;

fn shop(policy: Policy) -> Host {
    let reading = |mut tool: Value| {
        tool["annotations"] = json!({"readOnlyHint": true});
        tool
    };
    let tools = vec![
        reading(tool_with("verify", "", json!({"customer": {}, "shop": {}}))),
        reading(tool("verify_nothing", "")),
        reading(tool_with("orders", "", json!({"customer": {}}))),
        tool_with("refund", "", json!({"buyer": {}, "shop": {}})),
    ];
    let mut host = Host::new(Gate::builder(registry(&[("s", tools)])).policy(policy).build().unwrap());
    host.say("hello");
    host
}

fn verified() -> Policy {
    let same = Condition::succeeded("s/verify*").same_as("buyer", "customer").same(["shop"]);
    policy_of([CallRule::refuse("verified", ["s/refund"]).unless(same)])
}

fn refund(host: &Host, buyer: Value, shop: u8) -> Decided {
    decided(host.clone().check("s__refund", json!({"buyer": buyer, "shop": shop})))
}

#[test]
fn only_the_values_of_one_earlier_success_permit() {
    let mut host = shop(verified());
    let refused = reply(host.check("s__refund", json!({"buyer": "ann", "shop": 1})));
    let advice =
        "s__verify or s__verify_nothing with `customer` set to this call's `buyer` and `shop` set to";
    assert!(
        refused.text().contains(advice) && refused.text().ends_with("Try again after that."),
        "{refused:?}"
    );

    run(host.call("s__verify", json!({"customer": "ann", "shop": 1})).0);
    run(host.call("s__verify", json!({"customer": "bob", "shop": 2})).0);
    let failed = run(host.check("s__verify", json!({"customer": "eve", "shop": 1})));
    host.loader.record_call(&failed, Outcome::Failed).unwrap();
    // This tool runs with any keys, but declares none of them.
    run(host.call("s__verify_nothing", json!({"customer": "mal", "shop": 1})).0);
    host.restart();
    assert_eq!([("ann", 1), ("bob", 2)].map(|(buyer, shop)| refund(&host, buyer.into(), shop)), [Runs; 2]);
    let others = [json!("bob"), json!("Ann"), json!("eve"), json!("mal"), json!(["ann", "bob"]), json!(null)];
    assert_eq!(others.map(|buyer| refund(&host, buyer, 1)), [Refuses; 6]);
    assert!(!host.loader.to_json().contains("ann\""));

    host.history().truncate(1);
    host.say("Another way.");
    assert_eq!(refund(&host, json!("ann"), 1), Refuses);
}

#[test]
fn an_approval_of_one_tie_does_not_answer_another_to_the_same_tool() {
    let verified = || Condition::succeeded("s/verify");
    let both = Condition::all([verified().same_as("buyer", "customer"), verified().same(["shop"])]);
    let mut host =
        shop(policy_of([CallRule::confirm("verified", ["s/refund"]).unless(both).remember_tool()]));
    run(host.call("s__verify", json!({"customer": "ann", "shop": 1})).0);
    let asked = confirm(host.check("s__refund", json!({"buyer": "ann", "shop": 2})));
    host.loader.approve(&host.gate, &host.agent, &asked).unwrap().unwrap();
    assert_eq!([refund(&host, json!("ann"), 3), refund(&host, json!("eve"), 1)], [Runs, Asks]);
}

#[test]
fn a_read_waits_for_the_read_that_it_is_tied_to() {
    let policy = json!({"trusted_servers": ["s"], "call_rules": [
        {"name": "own", "tools": ["s/orders"], "then": "refuse", "unless": {"succeeded": "s/verify", "same": ["customer"]}},
    ]});
    let Host { mut loader, gate, agent, .. } = shop(Policy::from_json(&policy.to_string()).unwrap());
    let orders = |id| ToolCall::new(id, "s__orders", json!({"customer": "ann"}));
    let verify = ToolCall::new("a", "s__verify", json!({"customer": "ann", "shop": 1}));
    let mut batches = Batches::new([verify, orders("b"), orders("c")]);
    let mut sizes = Vec::new();
    while let Batch::Run(calls) = batches.advance(&mut loader, &gate, &agent).unwrap() {
        sizes.push(calls.len());
        calls.iter().for_each(|call| batches.answer(call.reply("ok"), Outcome::Succeeded).unwrap());
    }
    assert_eq!(sizes, [1, 2]);
}

#[test]
fn the_file_says_what_the_code_says_and_a_tie_that_makes_no_sense_is_an_error() {
    let read = |place: &str, condition: Value| {
        let rule = json!({"name": "verified", "tools": ["s/refund"], "then": "refuse", place: condition});
        Policy::from_json(&json!({"call_rules": [rule]}).to_string())
    };
    let same = json!([{"argument": "buyer", "earlier": "customer"}, "shop"]);
    assert_eq!(read("unless", json!({"succeeded": "s/verify*", "same": same})).unwrap(), verified());
    for (place, condition, cause) in [
        ("when", json!({"succeeded": "s/verify"}), "use `called`"),
        ("unless", json!({"succeeded": "s/verify", "same": [["buyer", "shop"]]}), "`same` takes names"),
        (
            "unless",
            json!({"succeeded": "s/verify", "same": [{"argument": "a", "earlier": "b", "c": 1}]}),
            "takes",
        ),
        ("unless", json!({"same": ["shop"]}), "needs `succeeded`"),
        ("unless", json!({"succeeded": "s/verify", "same": []}), "`same` is empty"),
        (
            "unless",
            json!({"succeeded": "s/verify", "same": [{"buyer": "customer"}]}),
            "`argument` and `earlier`",
        ),
    ] {
        let error = read(place, condition).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let lacking = shop(verified()).gate.diagnostics().iter().map(ToString::to_string).collect::<String>();
    assert!(lacking.contains("is not an argument of `s/verify_nothing`"), "{lacking}");
}
