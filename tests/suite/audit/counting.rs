use serde_json::json;
use tool_attention::audit::{Advice, Audit};
use tool_attention::event::{EventKind, Via};
use tool_attention::gate::{Policy, Rule};
use tool_attention::loader::Recording;
use tool_attention::{Agent, Dialect, Gate, LazyLoader, ToolCall, ToolRegistry, Verdict};

use super::reading::{LOG, read};
use super::{DAY, NOW, call, report_on, shop};

#[test]
fn calls_by_name_proxy_and_script_count_for_the_real_tool_and_an_idle_one_has_a_cost() {
    let mut tools = vec![json!({"name": "fx_rate"}), json!({"name": "tide_table", "description": "Tides."})];
    tools.extend(
        (0..200).map(|n| json!({"name": format!("other_{n}"), "description": "Padding. ".repeat(30)})),
    );
    let registry = ToolRegistry::builder().server("s", &json!(tools)).unwrap().build().unwrap();
    let policy = Policy::new().rule(Rule::new("s/fx_rate").pin()).rule(Rule::new("s/tide_table").pin());
    let gate = Gate::builder(registry.clone()).policy(policy).build().unwrap();
    let mut loader =
        LazyLoader::builder(Dialect::OpenAiChat).recording(Recording::Decisions).build().unwrap();
    let mut messages = Vec::new();
    for _ in 0..10 {
        messages.push(json!({"role": "user", "content": "Hello."}));
        loader.prepare(&gate, &Agent::new(), &json!({"messages": messages})).unwrap();
        messages.push(json!({"role": "assistant", "content": "Hello."}));
    }
    for call in [
        ToolCall::new("c1", "s__fx_rate", json!({})),
        ToolCall::new("c2", "call_tool", json!({"name": "s__fx_rate", "arguments": {}})),
        ToolCall::new("c3.1", "s__fx_rate", json!({})).within(&ToolCall::new("c3", "run_script", json!({}))),
    ] {
        assert!(matches!(loader.check(&gate, &Agent::new(), &call), Verdict::Run(_)));
    }

    let mut audit = Audit::new(&registry, &Policy::new());
    let mut paths = Vec::new();
    for event in loader.take_events(NOW) {
        audit.observe(&event).unwrap();
        if let EventKind::Call(call) = event.kind {
            paths.push(call.via);
        }
    }
    let report = audit.report();
    assert_eq!(paths, [Via::Direct, Via::Proxy, Via::Script]);
    assert_eq!(report.tool("s/fx_rate").unwrap().counts.calls, 3);
    let idle = report.tool("s/tide_table").unwrap().counts;
    let cost = 10 * registry.get("s/tide_table").unwrap().tokens() as u64;
    assert_eq!((idle.calls, idle.sent, idle.tokens, report.roles[0].unused_tokens), (0, 10, cost, cost));
}

#[test]
fn a_call_counts_once_however_many_events_it_has() {
    let report = read(LOG).unwrap();
    let counts = |id| report.tool(id).unwrap().counts;
    let (order, refund) = (counts("orders/get_order"), counts("billing/refund_payment"));
    assert_eq!((order.calls, order.malformed), (2, 1));
    assert_eq!((refund.calls, refund.denied, refund.failed), (2, 1, 1));
    assert_eq!(counts("shipping/create_label").calls, 1);
    let erase = counts("customers/erase_customer");
    assert_eq!((erase.calls, erase.out_of_scope), (0, 1));
    let support = &report.roles[1];
    assert_eq!((support.requests, support.searches, support.tool_tokens), (2, 1, 1350));
    assert_eq!((support.unused_tokens, support.shadow), (180, None));
}

#[test]
fn shadow_events_give_misses_and_savings() {
    let report = read(LOG).unwrap();
    let shadow = report.roles[0].shadow.unwrap();
    assert_eq!((shadow.calls, shadow.missed, shadow.tool_tokens, shadow.gated_tokens), (2, 1, 2000, 500));
    assert_eq!(report.tool("inventory/set_price").unwrap().counts.missed, 1);
}

#[test]
fn the_window_ends_with_the_newest_event_in_whatever_order_they_come() {
    let (registry, policy) = shop();
    let times = (0..400).map(|quarter| NOW - quarter * DAY / 4);
    let mut events: Vec<_> = times.map(|time| call(time, "support", "orders/get_order")).collect();
    events.extend((0..50).map(|n| call(NOW - n * DAY, &format!("role{n}"), &format!("gone/tool{n}"))));
    let report = report_on(Audit::new(&registry, &policy), &events);
    // Four a day for 30 days, the newest, and two more back to midnight.
    assert_eq!(report.tool("orders/get_order").unwrap().counts.calls, 123);
    let window = report.window.unwrap();
    assert_eq!((window.start, window.end, window.covered_days), (NOW - 30 * DAY - DAY / 2, NOW, 30));
    assert_eq!((window.events, window.events_outside), (154, 296));
    assert!(!report.warnings.concat().contains("shorter"));
    assert!(report.warnings.concat().contains("the advice: 31, such as `gone/tool0`"));
    for seed in 0..5 {
        fastrand::Rng::with_seed(seed).shuffle(&mut events);
        assert_eq!(report_on(Audit::new(&registry, &policy), &events), report);
    }
}

#[test]
fn a_given_end_bounds_the_window_to_the_second() {
    let (registry, policy) = shop();
    let times = [NOW + 1, NOW, NOW - 7 * DAY, NOW - 7 * DAY - 1];
    let events = times.map(|time| call(time, "support", "orders/get_order"));
    let report = report_on(Audit::with_window(&registry, &policy, 7, Some(NOW)), &events);
    assert_eq!(report.tool("orders/get_order").unwrap().counts.calls, 2);

    let report = report_on(Audit::with_window(&registry, &policy, 7, Some(NOW + 99 * DAY)), &events);
    assert_eq!(report.warnings, ["none of the log's 4 events is in the window"]);
    assert!(report.tools.iter().all(|tool| tool.advice == Advice::NoData));
}

#[test]
fn a_log_that_is_shorter_than_the_window_says_so() {
    let warnings = read(LOG).unwrap().warnings;
    assert!(
        warnings[0].starts_with("the log is shorter than the window: it covers 3 of 30 days"),
        "{warnings:?}"
    );
}

#[test]
fn without_roles_in_the_policy_all_events_belong_to_one() {
    let events = ["a", "b"].map(|role| call(NOW, role, "orders/get_order"));
    let report = report_on(Audit::new(&shop().0, &Policy::new()), &events);
    let [role] = report.roles.as_slice() else { panic!("expected one role") };
    assert_eq!((role.name.as_str(), &role.tools), ("default", &report.tools));
    assert_eq!(report.tool("orders/get_order").unwrap().counts.calls, 2);
}

#[test]
fn one_event_far_ahead_of_the_rest_raises_a_warning() {
    let (registry, policy) = shop();

    let warned = |last| {
        let times = (0..90).map(|day| NOW + day * DAY).chain([NOW + last * DAY]);
        let events: Vec<_> = times.map(|time| call(time, "support", "orders/get_order")).collect();
        let report = report_on(Audit::new(&registry, &policy), &events);
        report.warnings.iter().any(|warning| warning.contains("wrong clock"))
    };
    assert!(warned(130) && !warned(90));
}
