//! Stop reasons, errors, kinds of call and usage.

use serde_json::{Value, json};
use tool_attention::wire::Stop;
use tool_attention::{Dialect, ErrorKind, Gate};

use crate::host::*;

/// A whole response that ends for `reason`, with a call of `s__delete_rows` or else with `text`.
pub fn response(dialect: Dialect, reason: &str, text: Option<&str>) -> Value {
    let (name, arguments) = ("s__delete_rows", json!({"table": "users"}));
    let pick = |said: Value, call: Value| if text.is_some() { said } else { call };
    match dialect {
        Dialect::Anthropic => {
            let call = json!({"type": "tool_use", "id": "c", "name": name, "input": arguments});
            json!({"role": "assistant", "stop_reason": reason, "content": [pick(json!({"type": "text", "text": text}), call)]})
        }
        Dialect::OpenAiChat => {
            let calls = json!([{"id": "c", "function": {"name": name, "arguments": arguments.to_string()}}]);
            json!({"choices": [{"finish_reason": reason, "message": {"role": "assistant", "content": text, "tool_calls": pick(Value::Null, calls)}}]})
        }
        Dialect::OpenAiResponses => {
            let call = json!({"type": "function_call", "call_id": "c", "name": name, "arguments": arguments.to_string()});
            let output = [pick(
                json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}),
                call,
            )];
            match reason.strip_prefix("incomplete:") {
                Some(why) => {
                    json!({"status": "incomplete", "incomplete_details": {"reason": why}, "output": output})
                }
                None => json!({"status": reason, "incomplete_details": null, "output": output}),
            }
        }
        Dialect::Gemini => {
            let part =
                pick(json!({"text": text}), json!({"functionCall": {"name": name, "args": arguments}}));
            json!({"candidates": [{"finishReason": reason, "content": {"role": "model", "parts": [part]}}]})
        }
        _ => {
            let block = pick(
                json!({"text": text}),
                json!({"toolUse": {"toolUseId": "c", "name": name, "input": arguments}}),
            );
            json!({"stopReason": reason, "output": {"message": {"role": "assistant", "content": [block]}}})
        }
    }
}

/// Every reason in the five SDKs that is not a plain finish, and some of compatible servers.
pub fn early_stops() -> impl Iterator<Item = (Dialect, Stop, &'static str)> {
    use {Dialect::*, Stop::*};
    [
        (Anthropic, CutOff, "max_tokens server_timeout model_context_window_exceeded"),
        (Anthropic, Other, "a_new_reason"),
        (Anthropic, Paused, "pause_turn compaction"),
        (Anthropic, Filtered, "refusal"),
        (Anthropic, Failed, "schema_enforcement_failed"),
        (OpenAiChat, CutOff, "length model_length"),
        (OpenAiChat, Other, "insufficient_system_resource"),
        (OpenAiChat, Filtered, "content_filter"),
        (OpenAiChat, Failed, "error abort malformed_function_call"),
        (OpenAiResponses, Other, "incomplete in_progress queued"),
        (OpenAiResponses, CutOff, "incomplete:max_output_tokens incomplete:max_messages incomplete:reasoning_deadline_exceeded"),
        (OpenAiResponses, Paused, "incomplete:steered"),
        (OpenAiResponses, Filtered, "incomplete:content_filter"),
        (OpenAiResponses, Failed, "failed cancelled"),
        (Gemini, CutOff, "MAX_TOKENS"),
        (Gemini, Other, "OTHER IMAGE_OTHER NO_IMAGE FINISH_REASON_UNSPECIFIED"),
        (Gemini, Paused, "CONTINUATION"),
        (Gemini, Filtered, "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION ESCALATION PUP_LIMITED_DISABLED MODEL_ARMOR"),
        (Gemini, Failed, "MALFORMED_FUNCTION_CALL UNEXPECTED_TOOL_CALL TOO_MANY_TOOL_CALLS MISSING_THOUGHT_SIGNATURE MALFORMED_RESPONSE"),
        (Bedrock, CutOff, "max_tokens model_context_window_exceeded"),
        (Bedrock, Filtered, "guardrail_intervened content_filtered"),
        (Bedrock, Failed, "malformed_model_output malformed_tool_use"),
    ]
    .into_iter()
    .flat_map(|(dialect, stop, reasons)| reasons.split(' ').map(move |reason| (dialect, stop, reason)))
}

#[test]
fn an_early_stop_never_reads_as_a_finished_answer() {
    for (dialect, stop, reason) in early_stops() {
        let (spoken, silent) =
            (response(dialect, reason, Some("Half an")), response(dialect, reason, Some("")));
        assert_eq!(dialect.stop(&spoken), stop, "{reason}");
        assert_eq!(dialect.tool_calls(&spoken).is_err(), stop == Stop::Failed, "{reason}");
        match dialect.tool_calls(&silent) {
            Ok(calls) => assert!(calls.is_empty() && stop == Stop::Paused, "{reason}"),
            Err(error) => {
                assert!(error.to_string().contains(reason.trim_start_matches("incomplete:")), "{error}")
            }
        }
    }
}

#[test]
fn each_form_of_error_is_an_error_that_names_its_cause() {
    use Dialect::*;
    let said = json!({"role": "assistant", "content": "Let me look."});
    for (dialect, response, cause) in [
        (Anthropic, json!({"type": "error", "error": {"type": "overloaded_error"}}), "overloaded"),
        (
            Anthropic,
            json!({"stop_reason": "max_tokens", "content": [{"type": "text", "text": "I will"}], "incomplete_content": [{"type": "incomplete_tool_use"}]}),
            "no complete call",
        ),
        (
            Anthropic,
            json!({"role": "assistant", "content": null, "tool_calls": [{"id": "c"}]}),
            "openai-chat",
        ),
        (Anthropic, json!({"role": "assistant", "content": [{"toolUse": {}}]}), "bedrock"),
        (
            OpenAiChat,
            json!({"choices": [{"message": said, "error": {"message": "upstream died"}}]}),
            "upstream died",
        ),
        (OpenAiChat, json!({"object": "error", "message": "too long"}), "too long"),
        (OpenAiChat, json!({"detail": "Not Found"}), "Not Found"),
        (
            OpenAiChat,
            json!({"choices": [{"message": said, "finish_reason": "tool_calls"}]}),
            "no complete call",
        ),
        (
            OpenAiChat,
            json!({"choices": [{"message": said, "finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]}),
            "MALFORMED",
        ),
        (OpenAiChat, json!({"role": "assistant", "tool_calls": {"id": "c"}}), "not an array"),
        (
            OpenAiResponses,
            json!({"type": "error", "code": "server_error", "message": "retry"}),
            "server_error",
        ),
        (
            OpenAiResponses,
            json!({"output": [{"type": "video_read_call", "call_id": "c", "execution": "client"}]}),
            "not supported",
        ),
        (OpenAiResponses, json!({"role": "assistant", "content": [{"type": "tool_use"}]}), "anthropic"),
        (
            Gemini,
            json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": "print(x"}]}),
            "print(x",
        ),
        (Gemini, json!({"promptFeedback": {"blockReason": "JAILBREAK"}}), "JAILBREAK"),
        (Gemini, json!({"candidates": []}), "candidates[0]"),
        (Gemini, json!([{"error": {"status": "UNAVAILABLE"}}]), "UNAVAILABLE"),
        (Bedrock, json!({"message": "Too many requests"}), "Too many"),
        (Bedrock, json!({"Error": {"Code": "ThrottlingException"}}), "Throttling"),
        (Bedrock, json!({"role": "assistant", "content": [{"type": "tool_use"}]}), "anthropic"),
    ] {
        let error = dialect.tool_calls(&response).unwrap_err();
        assert!(error.kind() == ErrorKind::Body && error.to_string().contains(cause), "{response}: {error}");
    }
}

#[test]
fn chat_calls_without_ids_get_ids_that_their_results_repeat() {
    let function = json!({"name": "t", "arguments": "{}"});
    let message = json!({"role": "assistant", "tool_calls": [{"function": function}, {"id": null, "function": function}]});
    let calls = calls_in(Dialect::OpenAiChat, &message);
    assert_ne!(calls[0].id(), calls[1].id());
    assert_eq!(Dialect::OpenAiChat.replies(&[calls[1].reply("ok")])[0]["tool_call_id"], calls[1].id());

    let legacy = calls_in(Dialect::OpenAiChat, &json!({"role": "assistant", "function_call": function}));
    assert_eq!(
        Dialect::OpenAiChat.replies(&[legacy[0].reply("ok")]),
        [json!({"role": "function", "name": "t", "content": "ok"})]
    );
}

#[test]
fn openais_own_tools_that_run_on_the_host_get_replies_of_their_own_kind() {
    let response = json!({"status": "completed", "output": [
        {"type": "shell_call", "call_id": "hosted", "action": {}, "environment": {"type": "container_reference"}},
        {"type": "clock_call", "call_id": "clock"},
        {"type": "shell_call", "call_id": "a", "action": {"commands": ["ls"]}, "environment": null},
        {"type": "apply_patch_call", "call_id": "b", "operation": {"type": "delete_file", "path": "p"}},
        {"type": "local_shell_call", "id": "item", "call_id": "c", "action": {"command": ["ls"]}},
        {"type": "computer_call", "call_id": "d", "action": {"type": "screenshot"}, "pending_safety_checks": [{"id": "x"}]},
        {"type": "mcp_approval_request", "id": "e", "name": "drop", "arguments": "{}", "server_label": "db"},
    ]});
    let calls = Dialect::OpenAiResponses.tool_calls(&response).unwrap();
    let names: Vec<_> = calls.iter().map(|call| call.name()).collect();
    assert_eq!(names, ["shell", "apply_patch", "local_shell", "computer", "mcp_approval_request"]);
    assert_eq!(
        (calls[0].arguments(), &calls[1].arguments()["path"]),
        (&json!({"commands": ["ls"]}), &json!("p"))
    );
    let replies = [
        calls[0].reply("x.txt"),
        calls[1].fail("locked"),
        calls[2].reply("x.txt"),
        calls[3].reply("").with_image("image/png", png(8, 8, 0)),
        calls[4].reply("No such tool."),
        calls[4].reply("approve"),
    ];
    assert_eq!(
        json!(Dialect::OpenAiResponses.replies(&replies)),
        json!([
            {"type": "shell_call_output", "call_id": "a", "output": [{"stdout": "x.txt", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]},
            {"type": "apply_patch_call_output", "call_id": "b", "status": "failed", "output": "locked"},
            {"type": "local_shell_call_output", "id": "c", "output": "x.txt"},
            {"type": "computer_call_output", "call_id": "d", "output": {"type": "computer_screenshot", "image_url": format!("data:image/png;base64,{}", png(8, 8, 0))}},
            {"type": "mcp_approval_response", "approval_request_id": "e", "approve": false, "reason": "No such tool."},
            {"type": "mcp_approval_response", "approval_request_id": "e", "approve": true},
        ])
    );
}

#[test]
fn a_model_that_another_took_over_from_leaves_only_its_text_and_finished_tools() {
    let call = |kind, id| json!({"type": kind, "id": id, "name": "t", "input": {}});
    let kept = [
        json!({"type": "text", "text": "So"}),
        call("server_tool_use", "a"),
        json!({"type": "web_search_tool_result", "tool_use_id": "a", "content": []}),
        json!({"type": "fallback"}),
        json!({"type": "thinking", "thinking": "", "signature": "second"}),
        call("tool_use", "d"),
    ];
    let dropped = [
        json!({"type": "thinking", "signature": "first"}),
        call("tool_use", "b"),
        call("server_tool_use", "c"),
    ];
    let response = json!({"stop_reason": "tool_use", "content": Vec::from_iter(dropped.iter().chain(&kept))});
    let calls = Dialect::Anthropic.tool_calls(&response).unwrap();
    assert_eq!(calls.iter().map(|call| call.id()).collect::<Vec<_>>(), ["d"]);
    assert_eq!(
        Dialect::Anthropic.messages(&response).unwrap(),
        [json!({"role": "assistant", "content": kept})]
    );
}

fn finish(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Anthropic | Dialect::Bedrock => "end_turn",
        Dialect::OpenAiResponses => "completed",
        _ => "stop",
    }
}

#[test]
fn a_response_without_a_stop_reason_is_an_error_until_the_host_vouches_for_it() {
    for dialect in DIALECTS {
        let whole = response(dialect, "max_tokens", None);
        assert_eq!(dialect.assume_finished(&whole), whole);
        let null = serde_json::from_str(&whole.to_string().replace("\"max_tokens\"", "null")).unwrap();
        for unsure in [dialect.messages(&whole).unwrap().remove(0), response(dialect, "", None), null] {
            let error = dialect.tool_calls(&unsure).unwrap_err().to_string();
            assert!(error.contains("whole response") && error.contains("assume_finished"), "{error}");
            assert_eq!(dialect.stop(&unsure), Stop::Other);
            let vouched = dialect.assume_finished(&unsure);
            assert_eq!(
                (dialect.stop(&vouched), dialect.tool_calls(&vouched).unwrap().len()),
                (Stop::Finished, 1)
            );
        }
    }
}

#[test]
fn a_whole_response_in_a_history_is_an_error_and_an_empty_one_leaves_no_message() {
    for dialect in DIALECTS {
        let mut host = Host::with(Gate::new(sample_registry()), dialect, |loader| loader);
        host.say("hello");
        host.history().push(response(dialect, finish(dialect), Some("Hi")));
        let error = host.loader.prepare(&host.gate, &host.agent, &host.request).unwrap_err();
        assert!(error.to_string().contains("is a whole response"), "{error}");
        let empty = dialect.messages(&response(dialect, finish(dialect), Some(""))).unwrap();
        assert_eq!(empty, [] as [Value; 0], "{dialect}");
    }
}

#[test]
fn the_messages_to_store_lack_what_a_request_may_not_carry() {
    let thinking = json!({"type": "thinking", "thinking": "", "signature": "s"});
    let text = |text| json!({"type": "text", "text": text});
    let reasoning = json!({"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "e"});
    let signed = json!({"text": "", "thoughtSignature": "s"});
    for (dialect, response, expected) in [
        (
            Dialect::Anthropic,
            json!({"id": "m", "type": "message", "role": "assistant", "stop_reason": "end_turn", "usage": {},
                "content": [text("\n"), thinking, text(" "), {"type": "text", "text": "Hi", "citations": null, "parsed_output": 1}]}),
            json!([{"role": "assistant", "content": [text("\n"), thinking, text("Hi")]}]),
        ),
        (
            Dialect::OpenAiChat,
            json!({"choices": [{"finish_reason": "length", "message": {"content": null, "annotations": [], "audio": null, "reasoning_content": "Hm",
                "tool_calls": [{"index": 0, "function": {"name": "t", "arguments": ""}}, {"id": "b", "function": {"name": "t", "arguments": "{\"a"}}]}}]}),
            json!([{"role": "assistant", "content": null, "reasoning_content": "Hm", "tool_calls": [
                {"id": "t#1", "type": "function", "function": {"name": "t", "arguments": "{}"}},
                {"id": "b", "type": "function", "function": {"name": "t", "arguments": r#"{"INVALID_JSON":"{\"a"}"#}},
            ]}]),
        ),
        (
            Dialect::OpenAiChat,
            json!({"choices": [{"finish_reason": "stop", "message": {"content": null, "refusal": "No.", "tool_calls": []}}]}),
            json!([{"role": "assistant", "content": "No.", "refusal": "No."}]),
        ),
        (
            Dialect::OpenAiResponses,
            json!({"status": "completed", "output": [reasoning, {"type": "shell_call", "call_id": "c", "action": {}, "status": null, "created_by": "x"}, reasoning]}),
            json!([reasoning, {"type": "shell_call", "call_id": "c", "action": {}}]),
        ),
        (
            Dialect::Gemini,
            json!({"candidates": [{"finishReason": "STOP", "content": {"parts": [{"text": "Hi"}, {"text": ""}, signed]}}]}),
            json!([{"role": "model", "parts": [{"text": "Hi"}, signed]}]),
        ),
    ] {
        assert_eq!(json!(dialect.messages(&response).unwrap()), expected, "{dialect}");
    }
}

#[test]
fn usage_is_split_into_parts_that_do_not_overlap() {
    use Dialect::*;
    let compaction = json!({"type": "compaction", "input_tokens": 3, "output_tokens": 1});
    for (dialect, response, expected) in [
        (
            Anthropic,
            json!({"usage": {"input_tokens": 7, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 20, "cache_creation": {"ephemeral_1h_input_tokens": 5}, "output_tokens": 8, "iterations": [compaction, {"type": "message", "input_tokens": 7}]}}),
            [10, 70, 20, 5, 9],
        ),
        (
            OpenAiChat,
            json!({"usage": {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 70, "cache_write_tokens": 20}, "completion_tokens": 9}}),
            [10, 70, 20, 0, 9],
        ),
        (
            OpenAiChat,
            json!({"usage": {"prompt_tokens": 100.0, "prompt_tokens_details": null, "prompt_cache_hit_tokens": 70}}),
            [30, 70, 0, 0, 0],
        ),
        (
            OpenAiResponses,
            json!({"usage": {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 70, "cache_write_tokens": 20, "cache_write_tokens_details": {"ttl_12h_tokens": 5}}, "output_tokens": 9}}),
            [10, 70, 20, 5, 9],
        ),
        (
            Gemini,
            json!({"usageMetadata": {"promptTokenCount": 90, "toolUsePromptTokenCount": 10, "cachedContentTokenCount": 70, "candidatesTokenCount": 4, "thoughtsTokenCount": 5}}),
            [30, 70, 0, 0, 9],
        ),
        (
            Bedrock,
            json!({"usage": {"inputTokens": 10, "cacheReadInputTokens": 70, "cacheWriteInputTokens": 20, "cacheDetails": [{"ttl": "1h", "inputTokens": 5}, {"ttl": "5m", "inputTokens": 15}], "outputTokens": 9}}),
            [10, 70, 20, 5, 9],
        ),
    ] {
        let usage = dialect.usage(&response).unwrap();
        assert_eq!(
            [usage.uncached, usage.cache_read, usage.cache_write, usage.cache_write_long, usage.output],
            expected,
            "{response}"
        );
        assert_eq!(usage.input(), 100);
        assert_eq!(dialect.usage(&json!({"usage": {"total_tokens": 3}})), None);
    }
}

#[test]
fn usage_has_the_output_that_a_providers_own_total_leaves_out() {
    let chat = |completion: u64, total: Value| {
        let details = json!({"reasoning_tokens": 900});
        let usage = json!({"prompt_tokens": 50, "completion_tokens": completion, "total_tokens": total, "completion_tokens_details": details});
        Dialect::OpenAiChat.usage(&json!({"usage": usage})).unwrap().output
    };
    assert_eq!([chat(10, json!(960)), chat(10, json!(null)), chat(910, json!(960))], [910; 3]);
    assert_eq!(chat(1_000, json!(1_950)), 1_900);

    let step = |kind, input, output| json!({"type": kind, "input_tokens": input, "output_tokens": output});
    let steps = [step("message", 412, 89), step("advisor_message", 823, 1_612)];
    let response = json!({"usage": {"input_tokens": 412, "output_tokens": 89, "iterations": steps}});
    let usage = Dialect::Anthropic.usage(&response).unwrap();
    assert_eq!((usage.uncached, usage.output), (1_235, 1_701));
}
