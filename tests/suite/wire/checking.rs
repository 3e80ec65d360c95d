//! What the loader makes of unfinished calls, the provider's own kinds of call, and large results.

use serde_json::{Value, json};
use tool_attention::gate::Policy;
use tool_attention::wire::Refusal;
use tool_attention::{Dialect, Gate, Outcome, Verdict};

use super::responses::{early_stops, response};
use super::streams::accumulate;
use crate::host::*;

/// A host that has `s__delete_rows` ready, with a `where` that is optional.
fn database(dialect: Dialect) -> Host {
    let schema =
        json!({"type": "object", "properties": {"table": {"type": "string"}, "where": {"type": "string"}}});
    let tools = vec![json!({"name": "delete_rows", "inputSchema": schema})];
    let mut host = Host::with(Gate::new(registry(&[("s", tools)])), dialect, |loader| loader);
    host.say("hello");
    host
}

fn verdict(host: &mut Host, response: &Value) -> Verdict {
    let calls = calls_in(host.dialect, response);
    host.loader.check(&host.gate, &host.agent, &calls[0])
}

#[test]
fn a_call_runs_only_if_its_response_finished() {
    use Dialect::*;
    let finished = [
        (Anthropic, "tool_use"),
        (OpenAiChat, "tool_calls"),
        (OpenAiChat, "stop"),
        (OpenAiResponses, "completed"),
        (Gemini, "STOP"),
        (Bedrock, "tool_use"),
        (Bedrock, "end_turn"),
    ];
    for (dialect, reason) in finished {
        run(verdict(&mut database(dialect), &response(dialect, reason, None)));
    }
    let unasked = [(Anthropic, "end_turn"), (Anthropic, "stop_sequence"), (Bedrock, "stop_sequence")];
    for (dialect, reason) in early_stops().map(|(dialect, _, reason)| (dialect, reason)).chain(unasked) {
        let refused = reply(verdict(&mut database(dialect), &response(dialect, reason, None)));
        assert_eq!(refused.refusal(), Some(Refusal::Incomplete), "{reason}");
        assert!(refused.text().contains(reason.trim_start_matches("incomplete:")), "{}", refused.text());
    }
}

#[test]
fn a_call_that_is_cut_off_twice_is_still_asked_for() {
    let mut host = database(Dialect::Anthropic);
    let [first, second] = ["c1", "c2"].map(|id| {
        let mut cut = response(Dialect::Anthropic, "max_tokens", None);
        cut["content"][0]["id"] = json!(id);
        reply(verdict(&mut host, &cut))
    });
    assert_eq!(second.repeats(), 1);
    assert_eq!(second.text(), first.text());
}

#[test]
fn a_call_that_is_itself_unfinished_is_refused() {
    for (dialect, reason, place, key, value) in [
        (Dialect::OpenAiChat, "tool_calls", "/choices/0", "native_finish_reason", json!("MAX_TOKENS")),
        (Dialect::OpenAiResponses, "completed", "/output/0", "status", json!("incomplete")),
        (Dialect::Gemini, "STOP", "/candidates/0/content/parts/0/functionCall", "willContinue", json!(true)),
    ] {
        let mut response = response(dialect, reason, None);
        response.pointer_mut(place).unwrap()[key] = value;
        assert_eq!(refusal(verdict(&mut database(dialect), &response)), Refusal::Incomplete, "{key}");
    }
    let shell =
        json!({"status": "incomplete", "output": [{"type": "shell_call", "call_id": "c", "action": {}}]});
    assert_eq!(refusal(verdict(&mut database(Dialect::OpenAiResponses), &shell)), Refusal::Incomplete);
}

#[test]
fn streamed_arguments_that_are_not_json_never_run_as_an_empty_object() {
    let events = [
        json!({"type": "message_start", "message": {"role": "assistant", "content": []}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "c", "name": "s__delete_rows", "input": {}}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": "{\"table\": users"}}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}),
        json!({"type": "message_stop"}),
    ];
    let whole = accumulate(Dialect::Anthropic, &events).unwrap().1;
    assert!(whole["content"][0]["input"].is_object(), "a history takes only an object");
    assert_eq!(refusal(verdict(&mut database(Dialect::Anthropic), &whole)), Refusal::Incomplete);
}

#[test]
fn the_providers_own_kinds_of_call_pass_and_their_replies_answer_them() {
    let member =
        json!({"type": "tool_use", "id": "c", "name": "navigate", "toolset_name": "browser", "input": {}});
    let item = |kind: &str| (Dialect::OpenAiResponses, json!({"type": kind, "id": "item", "call_id": "c"}));
    let approval =
        (Dialect::OpenAiResponses, json!({"type": "mcp_approval_request", "id": "c", "name": "drop"}));
    let kinds = ["shell_call", "local_shell_call", "apply_patch_call", "computer_call"].map(item);
    for (dialect, message) in kinds
        .into_iter()
        .chain([approval, (Dialect::Anthropic, json!({"role": "assistant", "content": [member]}))])
    {
        let mut host = database(dialect);
        let Verdict::Pass(call) = verdict(&mut host, &message) else { panic!("{message} did not pass") };
        host.history().push(message);
        let prepared = host.answer(call.reply("ok"));
        assert_eq!(prepared.report().diagnostics(), []);
        assert_eq!(
            prepared.body().to_string().matches("\"toolset_name\":\"browser\"").count(),
            if call.toolset().is_some() { 2 } else { 0 }
        );
    }
}

#[test]
fn a_tool_of_the_hosts_that_a_compaction_keeps_alive_passes() {
    let mut host = database(Dialect::Anthropic);
    let addition = json!({"type": "tool_addition", "tool": {"type": "tool_definition", "definition": {"name": "ask_user"}}});
    *host.history() = vec![
        json!({"role": "assistant", "content": [{"type": "compaction", "content": "So far.", "tool_changes": [addition]}]}),
    ];
    host.say("go on");
    assert!(matches!(host.check("ask_user", json!({})), Verdict::Pass(_)));
}

#[test]
fn a_chat_call_without_an_id_is_followed_to_its_result() {
    let mut host = database(Dialect::OpenAiChat);
    let message = json!({"role": "assistant", "tool_calls": [{"function": {"name": "s__delete_rows", "arguments": "{}"}}]});
    for _ in 0..2 {
        let call = run(verdict(&mut host, &message));
        host.loader.record_call(&call, Outcome::Succeeded).unwrap();
        host.history().push(message.clone());
        assert_eq!(host.answer(call.reply("ok")).report().diagnostics(), []);
    }
}

#[test]
fn a_large_result_is_reported_once_and_a_capped_one_never() {
    for dialect in DIALECTS {
        let mut host = Host::with(lazy_gate(sample_registry(), Policy::new()), dialect, |loader| loader);
        host.say("hello");
        let large = host.model_calls("read_log", json!({})).reply("line\n".repeat(40_000));
        let capped = large.clone().capped(20_000, |_| String::new());
        assert_eq!(host.clone().answer(capped).report().diagnostics(), []);
        let prepared = host.answer(large);
        let [diagnostic] = prepared.report().diagnostics() else { panic!("expected one diagnostic") };
        assert!(diagnostic.to_string().contains("200000 bytes"), "{diagnostic}");
        assert_eq!(host.say("thanks").report().diagnostics(), []);
    }
}

#[test]
fn a_real_servers_streamed_call_runs_whole_and_is_refused_when_cut_off() {
    let read = |recording: &str| {
        let data =
            recording.lines().filter_map(|line| line.strip_prefix("data: ")).filter(|data| *data != "[DONE]");
        let events: Vec<Value> = data.map(|data| serde_json::from_str(data).unwrap()).collect();
        accumulate(Dialect::OpenAiChat, &events).unwrap().1
    };
    let whole = read(include_str!("../../fixtures/streams/llama-cpp.sse"));
    let call = run(verdict(&mut database(Dialect::OpenAiChat), &whole));
    assert_eq!(call.arguments(), &json!({"table": "users", "where": "id = 7"}));

    let cut = read(include_str!("../../fixtures/streams/llama-cpp-cut.sse"));
    assert_eq!(refusal(verdict(&mut database(Dialect::OpenAiChat), &cut)), Refusal::Incomplete);
    let usage = Dialect::OpenAiChat.usage(&cut).unwrap();
    assert_eq!((usage.uncached, usage.cache_read, usage.output), (1, 105, 25));
}
