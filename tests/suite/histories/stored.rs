//! Histories that the provider stores.

use serde_json::{Value, json};
use tool_attention::{Dialect, Outcome};

use super::{greeted, permits, receive_call};
use crate::host::*;

fn response(id: &str, item: Value) -> Value {
    json!({"id": id, "object": "response", "status": "completed", "output": [item]})
}

fn continue_from(host: &mut Host, id: &str, input: Value) {
    (host.request["previous_response_id"], host.request["input"]) = (id.into(), input);
    host.prepare();
}

/// The response with this id calls `verify`. Returns the items that answer it.
fn answer_verify(host: &mut Host, id: &str, outcome: Outcome) -> Value {
    let call = json!({"type": "function_call", "call_id": "call_0", "name": "s__verify", "arguments": "{}"});
    let round = receive_call(host, &response(id, call), outcome);
    host.dialect.replies(&round).into()
}

pub fn verify(host: &mut Host, id: &str, outcome: Outcome) {
    let results = answer_verify(host, id, outcome);
    continue_from(host, id, results);
}

fn answer_in_words(host: &mut Host, id: &str) {
    let text =
        json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi."}]});
    drop(host.loader.receive(&response(id, text)).unwrap());
}

fn words(text: &str) -> Value {
    json!([{"role": "user", "content": text}])
}

#[test]
fn a_success_counts_only_after_responses_that_the_loader_has_received() {
    let mut host = greeted(Dialect::OpenAiResponses, "hello");
    answer_in_words(&mut host, "resp_1");
    continue_from(&mut host, "resp_1", words("I am Ann"));
    verify(&mut host, "resp_2", Outcome::Succeeded);
    answer_in_words(&mut host, "resp_3");
    for (id, counts) in [("resp_3", true), ("resp_1", false), ("resp_9", false)] {
        let mut host = host.clone();
        host.restart();
        continue_from(&mut host, id, words("Refund it"));
        assert_eq!(permits(&host, "refund"), counts, "{id}");
        let diagnostics = host.prepare().report().diagnostics().len();
        assert_eq!(diagnostics, usize::from(id == "resp_9"));
    }
}

#[test]
fn of_two_responses_to_one_request_only_the_one_that_is_continued_counts() {
    for succeeding in ["resp_1", "resp_2"] {
        let mut host = greeted(Dialect::OpenAiResponses, "hello");
        let results = ["resp_1", "resp_2"].map(|id| {
            (
                id,
                answer_verify(
                    &mut host,
                    id,
                    if id == succeeding { Outcome::Succeeded } else { Outcome::Failed },
                ),
            )
        });
        for (id, results) in results {
            let mut host = host.clone();
            continue_from(&mut host, id, results);
            assert_eq!(permits(&host, "refund"), id == succeeding);
        }
    }
}

#[test]
fn a_conversation_keeps_its_successes_and_lends_none_to_another() {
    let mut host = Host::with(super::gate(), Dialect::OpenAiResponses, |loader| {
        loader.signatures(false).run_unloaded(true)
    });
    host.request["conversation"] = "conv_1".into();
    host.say("hello");
    host.request["input"] = answer_verify(&mut host, "resp_1", Outcome::Succeeded);
    host.prepare();
    host.request["input"] = words("Refund it");
    for (conversation, counts) in [("conv_1", true), ("conv_2", false)] {
        let mut host = host.clone();
        host.request["conversation"] = conversation.into();
        host.prepare();
        assert_eq!(permits(&host, "refund"), counts, "{conversation}");
    }
}

#[test]
fn a_result_permits_nothing_if_an_equal_call_failed_in_a_stored_history() {
    for is_late in [true, false] {
        let mut host = greeted(Dialect::OpenAiResponses, "hello");
        let start = host.history().clone();
        continue_from(&mut host, "resp_1", json!([{"role": "user", "content": "hello"}]));
        super::verify_unanswered(&mut host, Outcome::Failed);

        host.request.as_object_mut().unwrap().remove("previous_response_id");
        *host.history() = start;
        host.prepare();
        let call = super::verify_unanswered(&mut host, Outcome::Succeeded);
        if is_late {
            let with_call = std::mem::take(host.history());
            host.say("Something else.");
            *host.history() = with_call;
        }
        host.answer(call.reply("done"));
        assert!(!permits(&host, "refund"), "{is_late}");
    }
}
