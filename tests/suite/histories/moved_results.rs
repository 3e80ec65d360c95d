//! Successes that must go on counting where every call has the same id and messages change around their results.

use serde_json::json;
use tool_attention::{Delivery, Dialect, Outcome, ToolCall, Verdict};

use super::{REMINDER, check, greeted, permits, policy, receive_call, verify, verify_unanswered};
use crate::host::*;

/// The model calls `verify` as `call_1`, and the result joins the history with no request prepared.
fn verify_unsent(host: &mut Host, outcome: Outcome, text: &str) {
    let call = verify_unanswered(host, outcome);
    let replies = host.dialect.replies(&[call.reply(text)]);
    host.history().extend(replies);
}

#[test]
fn a_retry_counts_whether_the_host_stores_its_reminders_or_not() {
    for dialect in DIALECTS {
        for (reminder, is_stored) in [(REMINDER, true), (REMINDER, false), ("Mode: normal", false)] {
            let mut host = greeted(dialect, "hello");
            for outcome in [Outcome::Failed, Outcome::Succeeded] {
                verify_unsent(&mut host, outcome, "done");
                host.push_text("user", reminder);
                host.prepare();
                if !is_stored {
                    host.history().pop();
                }
            }
            assert!(permits(&host, "refund"), "{dialect}, {reminder}, stored: {is_stored}");
        }
    }
}

#[test]
fn a_retry_counts_when_an_earlier_message_is_rewritten_with_the_same_request() {
    let mut host = greeted(Dialect::Anthropic, "hello");
    verify(&mut host, Outcome::Failed);
    host.say("Try again. I forgot my password.");
    *host.history().last_mut().unwrap() = json!({"role": "user", "content": "Try again."});
    verify_unsent(&mut host, Outcome::Succeeded, "verified");
    host.prepare();
    assert!(permits(&host, "refund"));
}

#[test]
fn a_success_inside_a_script_follows_its_result_into_another_dialect() {
    let converse = |dialect| {
        let mut host = greeted(dialect, "hello");
        run(host.call("s__note", json!({})).0);
        host.calls = 0;
        let script = host.model_calls("ask_user", json!({}));
        assert!(matches!(check(&mut host, &script), Verdict::Pass(_)));
        let inner = run(check(&mut host, &ToolCall::new("inner", "s__verify", json!({})).within(&script)));
        host.loader.record_call(&inner, Outcome::Succeeded).unwrap();
        host.answer(script.reply("verified"));
        host.say("Refund the first");
        host
    };
    let mut host = Host { loader: converse(Dialect::Anthropic).loader, ..converse(Dialect::OpenAiChat) };
    host.loader.switch_to(Dialect::OpenAiChat, Delivery::Proxy).unwrap();
    host.prepare();
    host.history().pop();
    host.say("Refund the second");
    assert!(permits(&host, "refund"));
}

#[test]
fn a_success_inside_a_script_does_not_move_to_an_equal_script_that_lacked_it() {
    let converse = |dialect| {
        let mut host = greeted(dialect, "hello");
        for verifies in [false, true] {
            host.calls = 0;
            let script = host.model_calls("ask_user", json!({}));
            assert!(matches!(check(&mut host, &script), Verdict::Pass(_)));
            if verifies {
                let inner = ToolCall::new("inner", "s__verify", json!({})).within(&script);
                let inner = run(check(&mut host, &inner));
                host.loader.record_call(&inner, Outcome::Succeeded).unwrap();
            }
            host.answer(script.reply("done"));
        }
        host
    };
    let mut host = Host { loader: converse(Dialect::Anthropic).loader, ..converse(Dialect::OpenAiChat) };
    host.loader.switch_to(Dialect::OpenAiChat, Delivery::Proxy).unwrap();
    host.prepare();
    assert!(permits(&host, "refund"));
    let before_second_script = host.history().len() - 2;
    host.history().truncate(before_second_script);
    host.prepare();
    assert!(!permits(&host, "refund"));
}

#[test]
fn a_scripts_own_success_does_not_vouch_for_the_calls_inside_an_equal_script() {
    for is_under_rules in [false, true] {
        let mut host = greeted(Dialect::Anthropic, "hello");
        if is_under_rules {
            host.gate = lazy_gate(host.gate.registry().clone(), policy().host_tool("ask_user"));
        }
        for verifies in [true, false] {
            host.calls = 0;
            let script = host.model_calls("ask_user", json!({}));
            assert_eq!(matches!(check(&mut host, &script), Verdict::Run(_)), is_under_rules);
            if verifies {
                let inner = ToolCall::new("inner", "s__verify", json!({})).within(&script);
                let inner = run(check(&mut host, &inner));
                host.loader.record_call(&inner, Outcome::Succeeded).unwrap();
            }
            host.loader.record_pass(&script, Outcome::Succeeded).unwrap();
            host.answer(script.reply("done"));
            if verifies {
                host.say("again");
            }
        }
        host.history().drain(1..3);
        host.prepare();
        assert!(!permits(&host, "refund"), "under rules: {is_under_rules}");
    }
}

#[test]
fn a_result_that_no_request_has_shown_does_not_pass_for_that_of_an_old_equal_call() {
    for dialect in DIALECTS {
        let mut host = greeted(dialect, "hello");
        verify_unsent(&mut host, Outcome::Failed, "no");
        let failed = host.history().split_off(1);
        let restart = |host: &mut Host, greeting| {
            host.history().clear();
            host.say(greeting);
        };
        restart(&mut host, "hi");
        verify_unsent(&mut host, Outcome::Succeeded, "ok");
        restart(&mut host, "good day");

        // The first branch, with its greeting edited into that of the second.
        host.history().clear();
        host.push_text("user", "hi");
        host.history().extend(failed);
        host.prepare();
        assert!(!permits(&host, "refund"), "{dialect}");
    }
}

#[test]
fn a_call_without_an_id_does_not_take_the_result_of_an_equal_call_from_another_dialect() {
    for is_sent in [false, true] {
        let mut host = greeted(Dialect::Gemini, "hello");
        let sent = json!({"role": "model", "parts": [{"functionCall": {"name": "s__verify", "args": {}}}]});
        let failed = run(check(&mut host, &calls_in(Dialect::Gemini, &sent)[0]));
        host.loader.record_call(&failed, Outcome::Failed).unwrap();
        host.history().extend([sent].into_iter().chain(Dialect::Gemini.replies(&[failed.reply("done")])));
        host.prepare();

        let mut host = Host { loader: host.loader, ..greeted(Dialect::Anthropic, "hi") };
        host.loader.switch_to(Dialect::Anthropic, Delivery::Proxy).unwrap();
        host.prepare();
        let block = json!({"type": "tool_use", "id": "", "name": "s__verify", "input": {}});
        let sent = json!({"role": "assistant", "content": [block]});
        let succeeded = run(check(&mut host, &calls_in(Dialect::Anthropic, &sent)[0]));
        host.loader.record_call(&succeeded, Outcome::Succeeded).unwrap();
        if is_sent {
            host.history().push(sent.clone());
            host.answer(succeeded.reply("done"));
            assert!(permits(&host, "refund"));
        }

        // The first branch, translated.
        host.history().clear();
        host.push_text("user", "hello");
        host.history()
            .extend([sent].into_iter().chain(Dialect::Anthropic.replies(&[succeeded.reply("done")])));
        host.prepare();
        assert!(!permits(&host, "refund"), "sent: {is_sent}");
    }
}

#[test]
fn a_failed_result_that_was_translated_does_not_pass_for_that_of_the_latest_call() {
    let failed_in = |dialect| {
        let mut host = greeted(dialect, "hello");
        verify_unsent(&mut host, Outcome::Failed, "no");
        host.prepare();
        host
    };
    let mut host = Host { loader: failed_in(Dialect::Bedrock).loader, ..failed_in(Dialect::OpenAiChat) };
    host.loader.switch_to(Dialect::OpenAiChat, Delivery::Proxy).unwrap();
    host.prepare();

    let failed = host.history().clone();
    host.history().truncate(failed.len() - 2);
    host.prepare();
    verify_unanswered(&mut host, Outcome::Succeeded);
    *host.history() = failed;
    host.prepare();
    assert!(!permits(&host, "refund"));
}

#[test]
fn a_success_counts_though_an_unchecked_call_with_the_same_result_has_left_the_history() {
    for dialect in DIALECTS {
        let mut host = greeted(dialect, "hello");
        let fresh = host.loader.clone();
        verify(&mut host, Outcome::Succeeded);
        host.loader = fresh;
        host.prepare();
        host.history().clear();
        host.say("Summary: somebody has called.");
        verify(&mut host, Outcome::Succeeded);
        assert!(permits(&host, "refund"), "{dialect}");
    }
}

#[test]
fn a_success_without_an_id_counts_though_an_equal_call_failed_in_a_stored_history() {
    let mut stored = greeted(Dialect::OpenAiResponses, "hello");
    verify(&mut stored, Outcome::Failed);
    let words =
        json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "No."}]});
    drop(stored.loader.receive(&json!({"id": "r1", "status": "completed", "output": [words]})).unwrap());

    let mut host = Host { loader: stored.loader, ..greeted(Dialect::Gemini, "Summary: it failed.") };
    host.loader.switch_to(Dialect::Gemini, Delivery::Proxy).unwrap();
    host.prepare();
    let sent = json!({"role": "model", "parts": [{"functionCall": {"name": "s__verify", "args": {}}}]});
    let call = run(check(&mut host, &calls_in(Dialect::Gemini, &sent)[0]));
    host.loader.record_call(&call, Outcome::Succeeded).unwrap();
    host.history().push(sent);
    host.answer(call.reply("ok"));
    assert!(permits(&host, "refund"));
}

#[test]
fn a_result_that_is_marked_as_an_error_does_not_pass_for_that_of_the_latest_success() {
    for dialect in DIALECTS {
        let mut host = greeted(dialect, "hello");
        let failed = verify_unanswered(&mut host, Outcome::Failed);
        host.history().extend(dialect.replies(&[failed.fail("no")]));
        let failed = host.history().split_off(1);
        host.history().clear();
        host.say("hi");
        let start = host.history().clone();
        verify_unanswered(&mut host, Outcome::Succeeded);

        // The first branch, with its greeting edited into that of the second.
        *host.history() = [start, failed].concat();
        host.prepare();
        assert!(!permits(&host, "refund"), "{dialect}");
    }
}

#[test]
fn a_success_does_not_trade_results_with_an_earlier_failure_that_read_the_same() {
    let mut host = greeted(Dialect::Anthropic, "hello");
    verify(&mut host, Outcome::Failed);
    host.say("Try again");
    verify_unsent(&mut host, Outcome::Succeeded, "done");
    host.history()[0]["content"] = "(earlier turns)".into();
    host.history()[2]["content"][0]["content"] = "[cleared]".into();
    host.prepare();

    host.history().truncate(3);
    host.prepare();
    assert!(!permits(&host, "refund"));
}

#[test]
fn a_reply_to_a_call_without_an_id_does_not_vouch_for_a_failure_from_another_dialect() {
    let verify_as = |host: &mut Host, sent: serde_json::Value, outcome| {
        let response = host.dialect.assume_finished(&sent);
        receive_call(host, &response, outcome).messages().to_vec()
    };
    let mut host = greeted(Dialect::Anthropic, "hello");
    let block = json!({"type": "tool_use", "id": "", "name": "s__verify", "input": {}});
    verify_as(&mut host, json!({"role": "assistant", "content": [block]}), Outcome::Failed);

    let mut host = Host { loader: host.loader, ..greeted(Dialect::Gemini, "hi") };
    host.loader.switch_to(Dialect::Gemini, Delivery::Proxy).unwrap();
    host.prepare();
    let sent = json!({"role": "model", "parts": [{"functionCall": {"name": "s__verify", "args": {}}}]});
    let round = verify_as(&mut host, sent, Outcome::Succeeded);
    host.history().extend(round.clone());
    host.prepare();
    assert!(permits(&host, "refund"));

    // The first branch, translated.
    host.history().clear();
    host.push_text("user", "hello");
    host.history().extend(round);
    host.prepare();
    assert!(!permits(&host, "refund"));
}
