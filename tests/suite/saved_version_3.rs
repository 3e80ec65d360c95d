//! A conversation that release 0.3.0 saved halfway through: version 3 of the loader's format, and version 2 of the batches'.
//!
//! Ann was verified before an announced compaction, a fork has sent the one mail that is allowed, `dump` has returned a
//! long result, and in the last response `wipe` awaits confirmation.

use serde::Deserialize;
use serde_json::{Value, json};
use tool_attention::{Batch, Batches, Dialect, Gate, LazyLoader, Outcome, Policy, Verdict};

use crate::host::*;

fn gate() -> Gate {
    let tool = |name| tool_with(name, "Does it.", json!({"customer": {"type": "string"}}));
    let policy = json!({"call_rules": [
        {"name": "verified", "tools": ["s/credit"], "then": "refuse", "unless": {"succeeded": "s/verify", "same": ["customer"]}},
        {"name": "quota", "tools": ["s/mail"], "then": "refuse", "unless": {"calls_at_most": 1}},
        {"name": "ask", "tools": ["s/wipe"], "then": "confirm"},
    ]});
    let tools = ["verify", "credit", "mail", "dump", "wipe"].map(tool).into();
    Gate::builder(registry(&[("s", tools)]))
        .policy(Policy::from_json(&policy.to_string()).unwrap())
        .build()
        .unwrap()
}

#[derive(Deserialize)]
struct Save {
    loader: LazyLoader,
    batches: Batches,
    ticket: String,
    /// The last request, and the body that was prepared from it.
    request: Value,
    body: Value,
}

fn open() -> (Save, Host) {
    let save: Save = serde_json::from_str(include_str!("../fixtures/loader-3.json")).unwrap();
    let new_host = Host::with(gate(), Dialect::Anthropic, |loader| loader);
    let host = Host { loader: save.loader.clone(), request: save.request.clone(), calls: 100, ..new_host };
    (save, host)
}

#[test]
fn it_repeats_its_last_request_with_the_short_form() {
    let (save, mut host) = open();
    assert!(save.body.to_string().contains("Partial result"));
    assert_eq!(host.prepare().body().to_string(), save.body.to_string());
}

#[test]
fn its_batches_go_on_and_its_rules_still_hold() {
    let (Save { mut batches, ticket, .. }, mut host) = open();
    batches.approve(&ticket).unwrap();
    let mut advance =
        |batches: &mut Batches| batches.advance(&mut host.loader, &host.gate, &host.agent).unwrap();
    let Batch::Run(calls) = advance(&mut batches) else { panic!("it was approved") };
    batches.answer(calls[0].reply("wiped"), Outcome::Succeeded).unwrap();
    let Batch::Done(round) = advance(&mut batches) else { panic!("it was the last call") };
    host.history().extend_from_slice(round.messages());
    assert_eq!(host.prepare().report().prefix_break(), None);

    let calls = [("s__credit", "ann"), ("s__credit", "bob"), ("s__mail", "ann")];
    let runs = calls.map(|(name, who)| matches!(host.check(name, json!({"customer": who})), Verdict::Run(_)));
    assert_eq!(runs, [true, false, false]);
}
