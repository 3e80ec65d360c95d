//! Events, shadow mode, and the lazy delivery of stubs.

use serde_json::{Value, json};
use tool_attention::event::{Event, EventKind};
use tool_attention::gate::{Policy, Rule};
use tool_attention::loader::Recording;
use tool_attention::stub::Language;
use tool_attention::wire::Refusal;
use tool_attention::{Delivery, Dialect, ToolCall, Verdict};

use crate::host::*;

fn play(recording: Recording) -> Vec<Event> {
    let gate = eager_gate(sample_registry(), Policy::new().rule(Rule::new("billing/*").scope("admin")));
    let mut host =
        Host::with(gate, Dialect::OpenAiChat, |loader| loader.signatures(false).recording(recording));
    host.say("track parcel SECRET");
    host.prepare();
    host.search("chat channels SECRET");
    run(host.proxy("shipping__track_parcel", json!({"parcel_number": "SECRET"})));
    reply(host.check("SECRET", json!({})));
    let events = host.loader.take_events(1_700_000_000);
    assert_eq!(host.loader.take_events(0), []);
    events
}

#[test]
fn each_selection_search_call_and_outcome_has_one_event() {
    let events = play(Recording::Decisions);
    let lines: Vec<Value> = events.iter().map(|event| json!(event)).collect();
    assert_eq!(
        lines.iter().map(|line| line["type"].as_str().unwrap()).collect::<Vec<_>>(),
        ["request", "search", "request", "call", "outcome", "request", "call"]
    );
    assert!(lines.iter().all(|line| line["time"] == 1_700_000_000 && line["version"] == 1));
    assert_eq!(
        (&lines[0]["loaded"][0]["tool"], &lines[0]["withheld"]["out_of_scope"]),
        (&json!("shipping/track_parcel"), &json!(5))
    );
    assert_eq!(
        (&lines[3]["tool"], &lines[3]["via"], &lines[3]["ruling"]),
        (&json!("shipping/track_parcel"), &json!("proxy"), &json!("run"))
    );
    assert_eq!(lines[6]["ruling"], json!({"refused": "unknown"}));
    for event in events {
        assert_eq!(serde_json::from_str::<Event>(&serde_json::to_string(&event).unwrap()).unwrap(), event);
    }
}

#[test]
fn events_hold_content_only_on_request() {
    assert_eq!(play(Recording::Off), []);
    assert!(!json!(play(Recording::Decisions)).to_string().contains("SECRET"));
    let with_content = play(Recording::WithContent);
    assert!(
        with_content.iter().all(|event| matches!(event.kind, EventKind::Outcome(_))
            || json!(event).to_string().contains("SECRET"))
    );
}

#[test]
fn checking_a_call_again_repeats_the_verdict_and_no_event() {
    let mut host = Host::with(lazy_gate(sample_registry(), Policy::new()), Dialect::Anthropic, |loader| {
        loader.recording(Recording::Decisions)
    });
    for (name, arguments) in [
        ("chat__list_channels", json!({})),
        ("find_tools", json!({"query": "select:list_channels"})),
        ("chat/list_channels", json!({})),
        ("nope", json!({})),
    ] {
        let call = ToolCall::new(name, name, arguments);
        assert_eq!(
            host.loader.check(&host.gate, &host.agent, &call),
            host.loader.check(&host.gate, &host.agent, &call)
        );
        assert_eq!(host.loader.take_events(0).len(), 1);
    }
}

#[test]
fn shadow_mode_sends_every_permitted_tool_and_records_misses_and_savings() {
    let gate = eager_gate(sample_registry(), Policy::new().rule(Rule::new("billing/*").scope("admin")));
    let mut host = Host::with(gate, Dialect::Anthropic, |loader| {
        loader.signatures(false).shadow(true).recording(Recording::Decisions).cache_markers(false)
    });
    let first = host.say("track parcel 88");
    assert_eq!(resident(first.body()).len(), host.gate.registry().tools().len() - 5);
    assert_eq!(first.body()["messages"], host.request["messages"]);
    run(host.call("shipping__track_parcel", json!({"parcel_number": "88"})).0);
    run(host.call("chat__list_channels", json!({})).0);
    run(host.call("chat__list_channels", json!({})).0);
    assert_eq!(refusal(host.check("billing__get_invoice", json!({}))), Refusal::OutOfScope);
    assert!(!appended(host.dialect, &first, &host.prepare()).contains("tool-update"));

    let mut readiness = Vec::new();
    for event in host.loader.take_events(0) {
        assert!(event.shadow);
        match event.kind {
            EventKind::Request(request) => {
                assert!(request.gated_tokens < request.tool_tokens && request.sent.len() == 33)
            }
            EventKind::Call(call) => readiness.push(call.ready),
            _ => {}
        }
    }
    assert_eq!(readiness, [true, false, true, false]);
}

#[test]
fn stubs_load_lazily_and_append_only() {
    for delivery in [Delivery::Proxy, Delivery::Native, Delivery::Deferred] {
        let gate = lazy_gate(sample_registry(), Policy::new().rule(Rule::new("calendar/*").pin()));
        let stub = |id| {
            json!(Language::Python.stub(gate.registry().get(id).unwrap()))
                .to_string()
                .trim_matches('"')
                .to_owned()
        };
        let mut host = Host::with(gate.clone(), Dialect::Anthropic, |loader| {
            loader.delivery(delivery).scripts(Language::Python)
        });
        let first = host.say("hello");
        let shown = first.body().to_string();
        assert!(
            resident(first.body()).contains(&"run_script")
                && shown.contains(&stub("calendar/list_events"))
                && !shown.contains(&stub("orders/get_order"))
        );
        let (_, second) = host.call("find_tools", json!({"query": "select:get_order"}));
        assert_eq!(
            appended(host.dialect, &first, &second).matches(&stub("orders/get_order")).count(),
            1,
            "{delivery}"
        );
        assert!(matches!(host.check("run_script", json!({"code": "1"})), Verdict::Pass(_)));
        run(host.check("orders__get_order", json!({"order_id": 1})));
    }
}
