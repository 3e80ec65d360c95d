//! What each provider's bodies must look like.

use serde_json::{Value, json};
use tool_attention::event::{EventKind, PrefixBreak, Via};
use tool_attention::gate::{Policy, Rule};
use tool_attention::loader::Recording;
use tool_attention::wire::Refusal;
use tool_attention::{Delivery, Dialect, ErrorKind, Gate, LazyLoader};

use crate::host::*;

fn anthropic(delivery: Delivery) -> Host {
    let tools = [
        ("sea", vec![tool("tide_table", "Get the tides.")]),
        ("art", vec![tool("sketch_sync", "Sync a sketch.")]),
        ("vault", vec![tool("open", "")]),
    ];
    let gate = eager_gate(registry(&tools), Policy::new().rule(Rule::new("vault/*").scope("admin")));
    Host::with(gate, Dialect::Anthropic, |loader| loader.delivery(delivery).cache_markers(true))
}

#[test]
fn what_we_do_not_know_passes_through_unchanged() {
    let image = json!({"type": "image", "source": {"type": "base64", "data": "AAAA"}});
    let bodies = [
        (
            Dialect::Anthropic,
            json!({"x": [1], "tools": [{"type": "web_search_20250305", "name": "web_search"}], "messages": [
                {"role": "user", "content": [image, {"type": "text", "text": "hi", "cache_control": {"type": "ephemeral"}}]},
                {"role": "assistant", "content": [{"type": "thinking", "thinking": "t", "signature": "s"}, {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}]},
            ]}),
        ),
        (
            Dialect::OpenAiChat,
            json!({"x": [1], "tools": [{"type": "function", "function": {"name": "roll_dice", "strict": true}}], "messages": [
                {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}, {"role": "assistant", "content": null, "reasoning_content": "t"},
            ]}),
        ),
        (
            Dialect::OpenAiResponses,
            json!({"x": [1], "tools": [{"type": "web_search"}], "input": [
                {"role": "user", "content": [{"type": "input_image", "image_url": "data:,"}]}, {"type": "reasoning", "encrypted_content": "e"}, {"type": "web_search_call", "id": "w"}, {"role": "assistant", "content": "a"},
            ]}),
        ),
        (
            Dialect::Gemini,
            json!({"x": [1], "tools": [{"googleSearch": {}}], "contents": [
                {"parts": [{"inlineData": {"data": "AAAA"}}]}, {"role": "model", "parts": [{"text": "t", "thought": true, "thoughtSignature": "s"}]},
            ]}),
        ),
        (
            Dialect::Bedrock,
            json!({"x": [1], "toolConfig": {"tools": [{"systemTool": {"name": "grounding"}}], "toolChoice": {"auto": {}}}, "messages": [
                {"role": "user", "content": [{"image": {"format": "png"}}]}, {"role": "assistant", "content": [{"reasoningContent": {"reasoningText": {"text": "t"}}}]},
            ]}),
        ),
    ];
    for (dialect, request) in bodies {
        let mut host = Host {
            request: request.clone(),
            ..Host::with(eager_gate(sample_registry(), Policy::new()), dialect, |loader| {
                loader.signatures(false)
            })
        };
        let mut body = host.say("track parcel 88").into_body();
        assert!(host.is_loaded("shipping/track_parcel"), "{dialect}");
        body[history_key(dialect)]
            .as_array_mut()
            .unwrap()
            .truncate(request[history_key(dialect)].as_array().unwrap().len());
        body.pointer_mut(if dialect == Dialect::Bedrock { "/toolConfig/tools" } else { "/tools" })
            .unwrap()
            .as_array_mut()
            .unwrap()
            .truncate(1);
        assert_eq!(body, request);
    }
}

#[test]
fn parallel_calls_are_read_from_whole_responses_and_answered_in_order() {
    let pair = |call: fn(&str) -> Value| json!([call("a"), call("b")]);
    let responses = [
        (
            Dialect::Anthropic,
            json!({"content": pair(|id| json!({"type": "tool_use", "id": id, "name": "t", "input": {"n": 1}}))}),
            json!([{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "ok"}, {"type": "tool_result", "tool_use_id": "b", "content": "no", "is_error": true}]}]),
        ),
        (
            Dialect::OpenAiChat,
            json!({"choices": [{"message": {"tool_calls": pair(|id| json!({"id": id, "function": {"name": "t", "arguments": "{\"n\":1}"}}))}}]}),
            json!([{"role": "tool", "tool_call_id": "a", "content": "ok"}, {"role": "tool", "tool_call_id": "b", "content": "Error: no"}]),
        ),
        (
            Dialect::OpenAiResponses,
            json!({"error": null, "output": pair(|id| json!({"type": "function_call", "call_id": id, "name": "t", "arguments": "{\"n\":1}"}))}),
            json!([{"type": "function_call_output", "call_id": "a", "output": "ok"}, {"type": "function_call_output", "call_id": "b", "output": "Error: no"}]),
        ),
        (
            Dialect::Gemini,
            json!({"candidates": [{"content": {"parts": [{"functionCall": {"id": "a", "name": "t", "args": {"n": 1}}}, {"function_call": {"name": "t", "args": {"n": 1}}}]}}]}),
            json!([{"role": "user", "parts": [{"functionResponse": {"id": "a", "name": "t", "response": {"output": "ok"}}}, {"functionResponse": {"name": "t", "response": {"error": "no"}}}]}]),
        ),
        (
            Dialect::Bedrock,
            json!({"output": {"message": {"content": pair(|id| json!({"toolUse": {"toolUseId": id, "name": "t", "input": {"n": 1}}}))}}}),
            json!([{"role": "user", "content": [{"toolResult": {"toolUseId": "a", "content": [{"text": "ok"}]}}, {"toolResult": {"toolUseId": "b", "content": [{"text": "Error: no"}]}}]}]),
        ),
    ];
    for (dialect, response, expected) in responses {
        let calls = calls_in(dialect, &response);
        assert!(calls.iter().all(|call| call.name() == "t" && call.arguments() == &json!({"n": 1})));
        assert_eq!(json!(dialect.replies(&[calls[0].reply("ok"), calls[1].fail("no")])), expected);
        assert!(
            dialect
                .tool_calls(&json!({"error": {"message": "overloaded"}}))
                .unwrap_err()
                .to_string()
                .contains("overloaded")
        );
        assert_eq!(dialect.tool_calls(&json!({"other": 1})).unwrap_err().kind(), ErrorKind::Body);
    }
}

#[test]
fn a_body_of_another_shape_is_a_clear_error() {
    let mut host = Host::with(Gate::new(sample_registry()), Dialect::Gemini, |loader| loader);
    for (request, cause) in [
        (json!({"messages": []}), "no `contents`"),
        (json!({"contents": ["hi"]}), "`contents[0]` is a string"),
        (json!({"contents": [], "tools": {}}), "`tools` is an object"),
        (json!({"contents": [], "cachedContent": "c"}), "freezes the tools"),
        (json!([]), "an array"),
    ] {
        let error = host.loader.prepare(&host.gate, &host.agent, &request).unwrap_err();
        assert!(error.kind() == ErrorKind::Body && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_delivery_that_a_dialect_lacks_fails_at_construction() {
    for dialect in DIALECTS {
        for delivery in [Delivery::Native, Delivery::Deferred, Delivery::ProviderSearch] {
            let built = LazyLoader::builder(dialect).delivery(delivery).build();
            assert_eq!(built.is_ok(), frozen_modes().contains(&(dialect, delivery)));
        }
    }
    let error = LazyLoader::builder(Dialect::Gemini).delivery(Delivery::Native).build().unwrap_err();
    assert!(error.to_string().starts_with("the gemini dialect has no native delivery"));
}

#[test]
fn a_forced_tool_is_always_declared_and_a_denied_one_is_an_error() {
    let choose = |dialect, name: &str| match dialect {
        Dialect::Anthropic => ("tool_choice", json!({"type": "tool", "name": name})),
        Dialect::OpenAiChat => ("tool_choice", json!({"type": "function", "function": {"name": name}})),
        Dialect::OpenAiResponses => (
            "tool_choice",
            json!({"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": name}]}),
        ),
        Dialect::Gemini => {
            ("toolConfig", json!({"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [name]}}))
        }
        _ => ("toolConfig", json!({"toolChoice": {"tool": {"name": name}}})),
    };
    for dialect in DIALECTS {
        let mut host = Host::with(
            lazy_gate(sample_registry(), Policy::new().rule(Rule::new("billing/*").scope("admin"))),
            dialect,
            |loader| loader,
        );
        host.say("hello");
        let (key, choice) = choose(dialect, "list_channels");
        host.request[key] = choice;
        let forced = host.say("hi");
        assert_eq!(
            resident(forced.body()),
            ["find_tools", "call_tool", "read_result", "chat__list_channels"]
        );
        assert!(
            !forced.body()[key].to_string().contains("\"list_channels\"")
                && !forced.body()[history_key(dialect)].to_string().contains("<tool-update>")
        );
        assert_eq!(forced.report().prefix_break(), Some(PrefixBreak::ToolChoice));
        run(host.check("chat__list_channels", json!({})));

        host.request[key] = choose(dialect, "billing__get_invoice").1;
        assert!(
            host.loader
                .prepare(&host.gate, &host.agent, &host.request)
                .unwrap_err()
                .to_string()
                .contains("requires the scope `admin`")
        );
    }
}

#[test]
fn a_forced_tool_of_the_hosts_is_left_alone() {
    let mut host = Host::with(Gate::new(sample_registry()), Dialect::OpenAiChat, |loader| loader);
    host.request["tools"] =
        json!([{"type": "function", "function": {"name": "get_order", "description": "The host's own."}}]);
    host.request["tool_choice"] = json!({"type": "function", "function": {"name": "get_order"}});
    let body = host.say("hi").into_body();
    assert_eq!(
        (&body["tools"][0], &body["tool_choice"]),
        (&host.request["tools"][0], &host.request["tool_choice"])
    );
}

#[test]
fn anthropics_native_delivery_adds_and_removes_in_system_messages() {
    let mut host = anthropic(Delivery::Native);
    let first = host.say("get the tide table");
    assert_eq!(first.beta_headers(), ["inline-tools-2026-09-15"]);
    assert_eq!(resident(first.body()), ["find_tools", "read_result"]);
    let added = &first.body()["messages"][1];
    assert_eq!(
        (&added["role"], &added["content"][0]["tool"]["definition"]["name"]),
        (&json!("system"), &json!("sea__tide_table"))
    );

    // After a failed request the user may write again, and a system message cannot precede that.
    host.push_text("user", "hello?");
    let roles = |body: &Value| {
        body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|message| message["role"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let moved = host.prepare();
    assert_eq!(roles(moved.body()), ["user", "user", "system"]);
    assert_eq!(moved.report().prefix_break(), Some(PrefixBreak::Interrupted));

    host.set_registry(host.gate.registry().without_server("sea"));
    let body = host.say("next").into_body();
    let removal = &body["messages"].as_array().unwrap().last().unwrap()["content"][0];
    assert_eq!(
        (&removal["type"], &removal["tool"]),
        (&json!("tool_removal"), &json!({"type": "tool_reference", "name": "sea__tide_table"}))
    );
}

#[test]
fn deferred_delivery_reveals_tools_only_in_a_search_result() {
    let mut host = anthropic(Delivery::Deferred);
    let first = host.say("get the tide table");
    assert!(first.beta_headers().is_empty() && !host.is_loaded("sea/tide_table"));
    assert_eq!(first.body()["messages"].as_array().unwrap().len(), 1);

    host.search("select:tide_table,nope");
    let body = host.prepare().into_body();
    assert_eq!(
        body["messages"][2]["content"][0]["content"],
        json!([{"type": "tool_reference", "tool_name": "sea__tide_table"}])
    );
    assert!(body["messages"][3].to_string().contains("Unknown tool: `nope`"));
    for tool in declared(&body) {
        assert_eq!(
            tool["defer_loading"] == true,
            tool["name"] != "find_tools" && tool["name"] != "read_result"
        );
        assert_eq!(tool.get("cache_control").is_some(), tool["name"] == "read_result");
    }
    run(host.check("sea__tide_table", json!({})));
}

#[test]
fn a_referenced_tool_that_leaves_is_kept_as_a_tombstone() {
    let mut host = anthropic(Delivery::Deferred);
    host.say("hello");
    host.search("select:sketch_sync");
    let tools = host.prepare().into_body()["tools"].take();
    host.set_registry(host.gate.registry().without_server("art"));
    assert_eq!(host.say("next").body()["tools"], tools);
    assert_eq!(refusal(host.check("art__sketch_sync", json!({}))), Refusal::Removed);
    assert!(host.search("sketch").loaded().is_empty());

    host.loader = anthropic(Delivery::Deferred).loader;
    assert!(
        declared(host.prepare().body()).iter().any(|tool| tool["name"] == "art__sketch_sync"),
        "even a new loader declares it"
    );
}

#[test]
fn the_providers_search_gets_the_permitted_tools_and_calls_are_still_checked() {
    let mut host = anthropic(Delivery::ProviderSearch);
    let first = host.say("hello");
    assert_eq!(resident(first.body()), ["tool_search_tool_bm25", "read_result"]);
    assert!(
        first.body()["tools"].to_string().contains("sea__tide_table")
            && !first.body().to_string().contains("vault")
    );
    run(host.check("sea__tide_table", json!({})));
    assert_eq!(refusal(host.check("vault__open", json!({}))), Refusal::OutOfScope);

    let found = json!({"type": "tool_search_tool_search_result", "tool_references": [{"type": "tool_reference", "tool_name": "sea__tide_table"}]});
    host.history().push(json!({"role": "assistant", "content": [{"type": "tool_search_tool_result", "tool_use_id": "s1", "content": found}]}));
    host.set_registry(host.gate.registry().without_server("sea").without_server("art"));
    host.request["tools"] =
        json!([{"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}]);
    let body = host.say("next").into_body();
    assert_eq!(resident(&body), ["tool_search_tool_regex", "read_result"]);
    assert!(
        body["tools"].to_string().contains("Get the tides.") && !body["tools"].to_string().contains("sketch")
    );
}

#[test]
fn responses_native_delivery_uses_additional_tools_and_client_search() {
    let mut host =
        Host::with(eager_gate(sample_registry(), Policy::new()), Dialect::OpenAiResponses, |loader| {
            loader.delivery(Delivery::Native)
        });
    let first = host.say("track parcel 88");
    assert_eq!(
        (&first.body()["tools"][0]["type"], &first.body()["tools"][0]["execution"]),
        (&json!("tool_search"), &json!("client"))
    );
    let preloaded = &first.body()["input"][1];
    assert!(
        preloaded["type"] == "additional_tools"
            && preloaded["tools"][0]["name"] == "shipping__track_parcel"
            && preloaded["tools"][0]["strict"] == false
    );

    let (_, second) = host.call("tool_search", json!({"query": "select:list_channels,nope"}));
    let output = &second.body()["input"][3];
    assert!(output["type"] == "tool_search_output" && output["tools"][0]["name"] == "chat__list_channels");
    assert!(appended(host.dialect, &first, &second).contains("Unknown tool: `nope`"));
    run(host.check("chat__list_channels", json!({})));
}

#[test]
fn cache_markers_can_be_turned_off_and_stay_within_the_limit() {
    let markers = |body: &Value| body.to_string().matches("\"cache").count();
    for dialect in [Dialect::Anthropic, Dialect::Bedrock] {
        assert_eq!(
            markers(
                Host::with(Gate::new(sample_registry()), dialect, |loader| loader.cache_markers(false))
                    .say("hello")
                    .body()
            ),
            0
        );
        for own in 0..=4 {
            let mut host =
                Host::with(Gate::new(sample_registry()), dialect, |loader| loader.cache_markers(true));
            let block = match dialect {
                Dialect::Bedrock => json!({"cachePoint": {"type": "default", "ttl": "1h"}}),
                _ => {
                    json!({"type": "text", "text": "Rules.", "cache_control": {"type": "ephemeral", "ttl": "1h"}})
                }
            };
            host.request["system"] = json!(vec![block; own]);
            let body = host.say("hello").into_body();
            assert_eq!((markers(&body), &body["system"]), ((own + 2).min(4), &host.request["system"]));
            let tools = body.get("tools").unwrap_or(&body["toolConfig"]).to_string();
            assert_eq!(
                tools.contains("\"1h\""),
                (1..=2).contains(&own),
                "a short-lived marker may not precede a long-lived one"
            );
        }
    }
}

#[test]
fn a_marker_on_a_registered_tool_moves_to_the_last_declared_one() {
    let mut host = Host::new(lazy_gate(sample_registry(), Policy::new()));
    host.request["tools"] = json!([{"name": "chat__post_message", "cache_control": {"type": "ephemeral"}}]);
    assert_eq!(host.say("hello").body()["tools"][2]["cache_control"], json!({"type": "ephemeral"}));
}

#[test]
fn nothing_is_inserted_after_a_prefill_or_into_a_paused_turn() {
    let mut host = Host::without_signatures(eager_gate(sample_registry(), Policy::new()));
    host.push_text("user", "track parcel 88");
    host.push_text("assistant", "Sure,");
    assert_eq!(host.prepare().body()["messages"][2]["content"], "Sure,");

    let before = host.say("thanks");
    host.push_text("assistant", "Let me search the web.");
    host.loader.prefetch(&host.gate, "set_price").unwrap();
    assert!(!appended(host.dialect, &before, &host.prepare()).contains("set_price"));
    host.say("go on");
    assert!(host.is_loaded("inventory/set_price"));
}

#[test]
fn calls_from_the_providers_code_are_checked_like_any_other() {
    for (dialect, name, caller) in [
        (
            Dialect::Anthropic,
            "code_execution_20260120",
            json!({"type": "code_execution_20260120", "tool_id": "srv_1"}),
        ),
        (Dialect::OpenAiResponses, "programmatic", json!({"type": "program", "caller_id": "p1"})),
    ] {
        let gate = lazy_gate(
            sample_registry(),
            Policy::new().rule(Rule::new("chat/*").pin()).rule(Rule::new("billing/*").scope("admin")),
        );
        let mut host = Host::with(gate, dialect, |loader| {
            loader.allowed_callers(["direct", name]).recording(Recording::Decisions)
        });
        let first = host.say("hello");
        assert!(
            declared(first.body())
                .iter()
                .filter(|tool| tool["name"] != "find_tools" && tool["name"] != "read_result")
                .all(|tool| tool["allowed_callers"] == json!(["direct", name]))
        );

        host.model_calls("billing__get_invoice", json!({}));
        let message = host.history().last_mut().unwrap();
        (if dialect == Dialect::Anthropic { &mut message["content"][0] } else { &mut *message })["caller"] =
            caller.clone();
        let call = calls_in(dialect, message).remove(0);
        let refused = reply(host.loader.check(&host.gate, &host.agent, &call));
        assert_eq!(refused.refusal(), Some(Refusal::OutOfScope));
        assert!(
            matches!(&host.loader.take_events(0).pop().unwrap().kind, EventKind::Call(event) if event.via == Via::ProviderCode)
        );

        host.loader.prefetch(&host.gate, "set_price").unwrap();
        let rest = appended(dialect, &first, &host.answer(refused));
        assert!(!rest.contains("set_price"), "only results may answer a program");
        assert_eq!(rest.matches("caller_id").count(), if dialect == Dialect::Anthropic { 0 } else { 2 });
    }
    assert!(LazyLoader::builder(Dialect::Gemini).allowed_callers(["direct"]).build().is_err());
}

#[test]
fn only_results_follow_a_server_tool_that_is_still_running() {
    let mut host = Host::new(lazy_gate(sample_registry(), Policy::new()));
    let first = host.say("hello");
    let call = host.model_calls("own_tool", json!({}));
    host.history()[1]["content"]
        .as_array_mut()
        .unwrap()
        .push(json!({"type": "server_tool_use", "id": "s1", "name": "web_search"}));
    host.loader.prefetch(&host.gate, "set_price").unwrap();
    let rest = appended(host.dialect, &first, &host.answer(call.fail("")));
    assert!(!rest.contains("set_price") && rest.contains("(no output)"));
}

#[test]
fn a_catalogue_that_is_still_empty_gets_the_search_tool_and_later_no_break() {
    let mut host = Host::new(Gate::new(registry(&[])));
    let first = host.say("hello");
    host.replace_server("late", vec![tool("one", "")]);
    assert!(appended(host.dialect, &first, &host.say("again")).contains("late__one"));
}

#[test]
fn a_system_message_of_the_hosts_gets_no_block_and_a_turn_scoped_one_no_marker() {
    let marked = json!({"type": "text", "text": "Be kind.", "cache_control": {"type": "ephemeral"}});
    let lasting = json!({"role": "system", "content": [marked]});
    let passing = json!({"role": "system", "content": "Be quick.", "clear_at": "next_user_message"});
    for (system, marks_user) in [(lasting, false), (passing, true)] {
        let mut host = anthropic(Delivery::Native);
        host.push_text("user", "get the tide table");
        host.history().push(system.clone());
        host.request = host.prepare().into_body();
        let messages = &host.request["messages"];
        assert_eq!(messages[0]["content"][0].get("cache_control").is_some(), marks_user);
        assert_eq!(messages[1], system);
        assert_eq!(messages[2]["content"][0]["type"], "tool_addition");
        assert_eq!(messages[2]["content"][0].get("cache_control"), None);
        assert_eq!(host.prepare().body(), &host.request);
    }
}

#[test]
fn the_hosts_cache_point_survives_in_a_message_that_our_text_joins() {
    let gate = eager_gate(sample_registry(), Policy::new());
    let mut host = Host::with(gate, Dialect::Bedrock, |loader| loader.cache_markers(true));
    let point = json!({"cachePoint": {"type": "default", "ttl": "1h"}});
    host.history().push(json!({"role": "user", "content": [{"text": "track parcel 88"}, point]}));
    let first = host.prepare().into_body();
    host.request["toolConfig"] = first["toolConfig"].clone();
    assert_eq!(first["messages"][0]["content"][1], point);
    assert_eq!(host.prepare().body()["messages"], first["messages"]);
}

#[test]
fn a_long_lived_marker_of_the_hosts_stays_where_ours_once_was() {
    let mut host = anthropic(Delivery::Proxy);
    host.request["tools"] = host.say("hello").body()["tools"].clone();
    let marked =
        json!([{"type": "text", "text": "hello", "cache_control": {"type": "ephemeral", "ttl": "1h"}}]);
    host.history()[0]["content"] = marked.clone();
    assert_eq!(host.say("again").body()["messages"][0]["content"], marked);
}

#[test]
fn no_entry_goes_beside_a_result_that_a_program_in_a_stored_history_awaits() {
    let mut host =
        Host::with(lazy_gate(sample_registry(), Policy::new()), Dialect::OpenAiResponses, |loader| loader);
    host.say("hello");
    host.loader.prefetch(&host.gate, "refund_payment").unwrap();
    host.request["previous_response_id"] = "r1".into();
    let caller = json!({"type": "program", "caller_id": "p"});
    *host.history() =
        vec![json!({"type": "function_call_output", "call_id": "c", "output": "ok", "caller": caller})];
    assert_eq!(host.prepare().body()["input"], host.request["input"]);
}
