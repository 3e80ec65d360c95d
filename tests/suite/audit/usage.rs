//! Labels on events, and a response's tokens beside the expected cache hits and the estimate without the gate.

use serde_json::json;
use tool_attention::event::{EventKind, UsageEvent};
use tool_attention::gate::Policy;
use tool_attention::loader::{Prepared, Recording};
use tool_attention::wire::TokenUsage;
use tool_attention::{Delivery, Dialect, ErrorKind, limits};

use crate::host::*;

fn recording_host(delivery: Delivery) -> Host {
    let gate = lazy_gate(sample_registry(), Policy::new());
    Host::with(gate, Dialect::Anthropic, |loader| loader.delivery(delivery).recording(Recording::Decisions))
}

/// Records a response that read and wrote so many tokens, in a loader that is saved before and after.
fn bill(host: &mut Host, read: u64, written: u64) -> UsageEvent {
    let usage = json!({
        "input_tokens": 3, "cache_read_input_tokens": read, "cache_creation_input_tokens": written, "output_tokens": 20,
    });
    host.restart();
    host.loader.record_usage(host.dialect.usage(&json!({"usage": usage})).unwrap());
    host.restart();
    match host.loader.take_events(0).pop().unwrap().kind {
        EventKind::Usage(usage) => usage,
        other => panic!("expected usage, got {other:?}"),
    }
}

/// The estimated tokens of the tools that were sent, and of the whole catalogue.
fn tool_tokens(prepared: &Prepared) -> (u64, u64) {
    (prepared.report().tool_tokens() as u64, prepared.report().catalogue_tokens() as u64)
}

fn input(usage: TokenUsage) -> [u64; 3] {
    [usage.uncached, usage.cache_read, usage.cache_write]
}

#[test]
fn labels_are_on_every_later_event_and_outlive_saves_and_forks() {
    let mut host = recording_host(Delivery::Proxy);
    host.say("hello");
    host.loader.set_label("tenant", "zeta").unwrap();
    host.loader.set_label("tenant", "acme").unwrap();
    host.restart();
    host.search("select:list_channels");
    let labels: Vec<_> = host.loader.take_events(0).iter().map(|event| json!(event.labels)).collect();
    assert_eq!(labels, [json!({}), json!({"tenant": "acme"}), json!({"tenant": "acme"})]);
    for mut fork in [host.loader.fork(), host.loader.fork_fresh()] {
        fork.record_usage(TokenUsage::default());
        assert_eq!(fork.take_events(0)[0].labels["tenant"], "acme");
    }
}

#[test]
fn labels_past_the_limits_are_refused() {
    let mut loader = recording_host(Delivery::Proxy).loader;
    let long = "x".repeat(limits::NAME_BYTES + 1);
    (0..limits::LABELS).for_each(|n| loader.set_label(n.to_string(), "").unwrap());
    for (name, value) in [("0", long.as_str()), (&long, ""), ("one more", "")] {
        assert_eq!(loader.set_label(name, value).unwrap_err().kind(), ErrorKind::Limit);
    }
    loader.set_label("0", "replaced").unwrap();
}

#[test]
fn the_previous_input_is_expected_from_the_cache_while_the_prefix_and_the_model_stay() {
    let mut host = recording_host(Delivery::Proxy);
    host.loader.set_label("model", "large").unwrap();
    host.say("hello");
    assert_eq!(bill(&mut host, 0, 1000).expected_cache_read, 0);
    host.say("and then");
    host.loader.set_label("model", "large").unwrap();
    assert_eq!(bill(&mut host, 0, 1100).expected_cache_read, 1003);
    host.say("a request whose usage is lost");
    host.say("go on");
    assert_eq!(bill(&mut host, 1100, 200).expected_cache_read, 1103);

    let changes: [fn(&mut Host); 3] = [
        |host| host.loader.set_label("model", "small").unwrap(),
        |host| host.request["system"] = "Be long.".into(),
        |host| host.loader.switch_to(Dialect::Anthropic, Delivery::Native).unwrap(),
    ];
    for change in changes {
        let mut host = host.clone();
        change(&mut host);
        host.say("again");
        assert_eq!(bill(&mut host, 0, 1400).expected_cache_read, 0);
        host.say("once more");
        assert_eq!(bill(&mut host, 1400, 50).expected_cache_read, 1403);
    }
}

#[test]
fn a_reminder_is_not_expected_from_the_cache() {
    let mut host = recording_host(Delivery::Proxy);
    host.push_text("user", "hello");
    host.push_text("user", &"Mind the rules. ".repeat(2_000));
    host.loader.announce_reminders(1);
    host.prepare();
    host.history().pop();
    bill(&mut host, 0, 10_000);
    host.say(&"Here is a long file. ".repeat(2_000));
    let expected = bill(&mut host, 0, 12_000).expected_cache_read;
    assert!((1..3_000).contains(&expected), "{expected}");
}

#[test]
fn without_the_gate_the_catalogue_is_written_once_and_then_read() {
    let mut host = recording_host(Delivery::Proxy);
    let (index, catalogue) = tool_tokens(&host.say("hello"));
    assert_eq!(input(bill(&mut host, 0, index + 100).ungated), [3, 0, catalogue + 100]);

    host.loader.prefetch(&host.gate, "list_channels").unwrap();
    let (shown, _) = tool_tokens(&host.say("list the channels"));
    let event = bill(&mut host, index + 100, shown - index + 40);
    assert!(shown > index);
    assert_eq!((input(event.ungated), event.ungated.output), ([3, catalogue + 100, 40], 20));
}

#[test]
fn a_request_that_only_answers_a_search_counts_wholly_against_the_gate() {
    let mut host = recording_host(Delivery::Proxy);
    host.say("hello");
    host.search("select:list_channels");
    host.prepare();
    assert_eq!(bill(&mut host, 1000, 100).ungated, TokenUsage::default());
    run(host.proxy("chat__list_channels", json!({})));
    assert!(bill(&mut host, 1100, 100).ungated.input() > 1203);
}

#[test]
fn a_break_that_the_gate_causes_is_no_shortfall_and_would_not_happen_without_the_gate() {
    let mut host = recording_host(Delivery::Append);
    let (index, catalogue) = tool_tokens(&host.say("hello"));
    bill(&mut host, 0, index + 50_000);
    host.loader.prefetch(&host.gate, "list_channels").unwrap();
    let (shown, _) = tool_tokens(&host.say("list the channels"));
    let event = bill(&mut host, 0, shown + 50_040);
    assert_eq!((event.expected_cache_read, input(event.ungated)), (0, [3, catalogue + 50_003, 37]));
}
