//! Calls that the loader did not check: those of a history that it is handed, and those that the provider ran.

use serde_json::{Value, json};
use tool_attention::gate::{CallRule, Condition, Policy};
use tool_attention::loader::Batch;
use tool_attention::wire::Refusal;
use tool_attention::{Delivery, Dialect, Outcome, Verdict};

use super::{check, greeted, permits, policy, verify};
use crate::host::*;

fn under(dialect: Dialect, rule: CallRule) -> Host {
    let mut host = greeted(dialect, "hello");
    host.gate = host.gate.with_policy(policy().call_rule(rule)).unwrap();
    host
}

fn two_notes(dialect: Dialect) -> Host {
    under(dialect, CallRule::refuse("two", ["s/note"]).unless(Condition::calls_at_most(2)))
}

/// How many more notes may be taken.
fn notes_left(host: &Host) -> usize {
    let mut host = host.clone();
    (0..3).take_while(|_| matches!(host.check("s__note", json!({})), Verdict::Run(_))).count()
}

#[test]
fn the_calls_in_a_history_restrict_a_new_loader_and_permit_nothing() {
    for dialect in DIALECTS {
        let mut earlier = two_notes(dialect);
        run(earlier.proxy("s__note", json!({})));
        run(earlier.call("s__fetch", json!({})).0);
        verify(&mut earlier, Outcome::Succeeded);

        let mut host = Host { loader: two_notes(dialect).loader, calls: 10, ..earlier };
        for text in ["Go on", "And on"] {
            host.say(text);
            assert_eq!(notes_left(&host), 1, "{dialect}");
            assert!(!permits(&host, "refund") && !permits(&host, "post"), "{dialect}");
            // The calls move, and are not counted again.
            let first = host.history().iter().position(|message| message["role"] == "user").unwrap();
            host.history()[first] = greeted(dialect, text).history().pop().unwrap();
            host.restart();
        }
    }
}

#[test]
fn the_amounts_in_a_history_count_towards_a_total() {
    let tools = vec![tool_with("pay", "", json!({"sum": {"type": "number"}}))];
    let rule = CallRule::refuse("budget", ["s/pay"]).unless(Condition::total("sum").at_most(100));
    let gate = lazy_gate(registry(&[("s", tools)]), Policy::new().call_rule(rule));
    let mut host = Host::with(gate, Dialect::Anthropic, |loader| loader.signatures(false).run_unloaded(true));
    host.push_text("user", "hello");
    let earlier = host.model_calls("s__pay", json!({"sum": 70}));
    host.answer(earlier.reply("paid"));
    assert_eq!(refusal(host.check("s__pay", json!({"sum": 31}))), Refusal::Forbidden);
    run(host.check("s__pay", json!({"sum": 30})));
}

#[test]
fn a_checked_call_is_not_counted_again_after_a_translation_or_a_redaction() {
    let converse = |dialect, text: &str| {
        let mut host = two_notes(dialect);
        let sent = host.model_calls("s__note", json!({}));
        let call = run(check(&mut host, &sent));
        host.answer(call.reply(text));
        host
    };
    for to in DIALECTS {
        let mut host =
            Host { loader: converse(Dialect::Anthropic, "noted").loader, ..converse(to, "[cleared]") };
        host.loader.switch_to(to, Delivery::Proxy).unwrap();
        host.prepare();
        assert_eq!(notes_left(&host), 1, "{to}");
    }
    let mut host = converse(Dialect::Anthropic, "noted");
    host.history()[1]["content"][0]["input"] = json!({"redacted": true});
    host.prepare();
    assert_eq!(notes_left(&host), 1);
}

fn searched_the_web(then: Value) -> Value {
    json!({"id": "msg_1", "role": "assistant", "stop_reason": if then["type"] == "text" { "end_turn" } else { "tool_use" }, "content": [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "news"}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
        then,
    ]})
}

#[test]
fn a_tool_that_the_provider_ran_counts_as_called() {
    let host = under(
        Dialect::Anthropic,
        CallRule::confirm("web", ["s/note"]).when(Condition::called("host/web_search")),
    );
    run(host.clone().check("s__note", json!({})));

    let response = searched_the_web(json!({"type": "tool_use", "id": "t1", "name": "s__note", "input": {}}));
    let Host { mut loader, gate, agent, .. } = host.clone();
    let batch = loader.receive(&response).unwrap().advance(&mut loader, &gate, &agent).unwrap();
    assert!(matches!(batch, Batch::Confirm(_)), "{batch:?}");
    confirm(check(&mut host.clone(), &host.dialect.tool_calls(&response).unwrap()[0]));

    let mut later = host.clone();
    let response = searched_the_web(json!({"type": "text", "text": "Read it."}));
    later.history().extend(host.dialect.messages(&response).unwrap());
    later.say("Take a note");
    confirm(later.check("s__note", json!({})));
}

#[test]
fn a_tool_that_the_provider_ran_is_counted_once() {
    let rule = CallRule::refuse("two", ["s/note", "host/web_search"]).unless(Condition::calls_at_most(3));
    let mut host = under(Dialect::Anthropic, rule);
    let response = searched_the_web(json!({"type": "text", "text": "Read it."}));
    for _ in 0..2 {
        drop(host.loader.receive(&response).unwrap());
    }
    let messages = host.dialect.messages(&response).unwrap();
    host.history().extend(messages);
    host.say("Take a note");
    assert_eq!(notes_left(&host), 2);
}
