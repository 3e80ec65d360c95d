//! No tool, marker or entry may make a provider reject a request.

use serde_json::{Value, json};
use tool_attention::gate::Policy;
use tool_attention::wire::Refusal;
use tool_attention::{Delivery, Dialect, ErrorKind, Gate};

use crate::host::*;

fn marking(dialect: Dialect) -> Host {
    Host::with(eager_gate(sample_registry(), Policy::new()), dialect, |loader| loader.cache_markers(true))
}

/// Prepares the host's request, and checks that the body gives itself when it is fed back in.
pub fn stable_body(host: &mut Host) -> Value {
    let body = host.prepare().into_body();
    let again = host.loader.clone().prepare(&host.gate, &host.agent, &body).unwrap();
    assert_eq!((again.body(), again.report().prefix_break()), (&body, None));
    body
}

#[test]
fn another_dialects_calls_in_a_history_are_an_error() {
    for written in DIALECTS {
        let mut source = marking(written);
        source.say("hello");
        source.search("select:list_channels");
        for read in DIALECTS.into_iter().filter(|&read| read != written) {
            let mut host = marking(read);
            *host.history() = source.history().clone();
            let error = host.loader.prepare(&host.gate, &host.agent, &host.request).unwrap_err();
            assert!(
                error.kind() == ErrorKind::Body && error.to_string().ends_with(&written.to_string()),
                "{error}"
            );
        }
    }
}

#[test]
fn a_feature_that_hides_the_tools_is_a_clear_error() {
    for (dialect, key, value) in [
        (Dialect::Anthropic, "thread", json!({"type": "continue", "previous_message_id": "m"})),
        (Dialect::Gemini, "config", json!({"tools": []})),
    ] {
        let mut host = marking(dialect);
        host.request[key] = value;
        let error = host.loader.prepare(&host.gate, &host.agent, &host.request).unwrap_err();
        assert!(error.to_string().contains(&format!("`{key}`")), "{error}");
    }
}

#[test]
fn a_registered_tool_among_the_legacy_functions_is_gated_too() {
    let mut host = marking(Dialect::OpenAiChat);
    host.request["functions"] = json!([{"name": "chat__post_message"}]);
    assert_eq!(host.say("hello").body().get("functions"), None);
}

#[test]
fn a_pattern_that_openai_cannot_compile_moves_to_the_description() {
    let declared_as = |dialect, schema: Value| {
        let tools = vec![tool_with("t", "", json!({"p": schema}))];
        let mut host = Host::with(Gate::new(registry(&[("s", tools)])), dialect, |loader| loader);
        let body = host.say("hello").into_body();
        let tool = declared(&body).into_iter().find(|tool| tool["name"] == "s__t").unwrap();
        (tool.get("parameters").unwrap_or(&tool["input_schema"])["properties"]["p"].clone(), host)
    };
    let string = |pattern: &str| json!({"type": "string", "pattern": pattern});
    for pattern in [
        r"^\p{L}+$",
        r"^(?!\.)a",
        r"(?<=a)b",
        r"(?<year>\d+)",
        r"(a)\1",
        r"^[\w-.]+$",
        r"[^]",
        r"\u{1F600}",
        r"[^\0]",
        r"[--+]",
        r"^\d{1, 3}$",
    ] {
        let moved = json!({"type": "string", "description": format!("Must match the pattern {pattern}")});
        assert_eq!(declared_as(Dialect::OpenAiChat, string(pattern)).0, moved);
        assert_eq!(declared_as(Dialect::Anthropic, string(pattern)).0, string(pattern));
    }
    for pattern in
        [r"^[\w.-]+@[a-z0-9\-]{2,63}\.(?:com|org)$", r"\(?=\)", r"[(?=]\\p", r"^[^\u0000-\x1f]*?\b"]
    {
        assert_eq!(declared_as(Dialect::OpenAiResponses, string(pattern)).0, string(pattern));
    }
    let keyed = json!({"patternProperties": {r"^\p{L}$": {}}, "additionalProperties": false, "not": string(r"\p{N}")});
    let loosened =
        json!({"patternProperties": {}, "description": r"Also takes keys that match the pattern ^\p{L}$"});
    assert_eq!(declared_as(Dialect::OpenAiResponses, keyed).0, loosened);

    let mut host = declared_as(Dialect::OpenAiResponses, string(r"^\p{L}+$")).1;
    run(host.check("s__t", json!({"p": "Ré"})));
    if cfg!(feature = "validate") {
        assert_eq!(refusal(host.check("s__t", json!({"p": "R2"}))), Refusal::InvalidArguments);
    }
}

#[test]
fn a_bedrock_cache_point_stands_only_where_the_model_takes_one() {
    let point = json!({"cachePoint": {"type": "default"}});
    let has_point = |value: &Value| value.to_string().contains("cachePoint");
    for (model, in_tools) in [
        ("us.anthropic.claude-sonnet-4-6", true),
        ("us.amazon.nova-pro-v1:0", false),
        ("arn:aws:bedrock:us-east-1:1:application-inference-profile/x", false),
    ] {
        let mut host = marking(Dialect::Bedrock);
        host.request["modelId"] = model.into();
        host.say("hello");
        host.search("select:list_channels");
        let body = stable_body(&mut host);
        assert_eq!((has_point(&body["toolConfig"]), has_point(&body["system"])), (in_tools, true));
        assert!(has_point(&body["messages"][if model.contains("nova") { 0 } else { 2 }]));
        assert_eq!(body.to_string().matches("cachePoint").count(), 2 + usize::from(in_tools));
    }
    let text = json!({"text": "hello"});
    let document = |format| json!({"document": {"format": format, "name": "d", "source": {"bytes": "AAAA"}}});
    let reasoning = json!({"reasoningContent": {"reasoningText": {"text": "t"}}});
    for (role, last, place) in
        [("user", document("csv"), 1), ("user", document("pdf"), 2), ("assistant", reasoning, 1)]
    {
        let mut host = marking(Dialect::Bedrock);
        host.history().push(json!({"role": role, "content": [text, last]}));
        let mut expected = vec![text.clone(), last];
        expected.insert(place, point.clone());
        assert_eq!(stable_body(&mut host)["messages"][0]["content"], json!(expected));
    }
}

#[test]
fn openais_explicit_mode_gets_a_breakpoint_at_this_end_and_the_last() {
    for dialect in [Dialect::OpenAiChat, Dialect::OpenAiResponses] {
        let marked = |body: &Value| -> Vec<usize> {
            let messages = body[history_key(dialect)].as_array().unwrap();
            (0..messages.len())
                .filter(|&at| messages[at].to_string().contains("prompt_cache_breakpoint"))
                .collect()
        };
        let mut host = marking(dialect);
        assert!(marked(host.say("hello").body()).is_empty());
        host.request["prompt_cache_options"] = json!({"mode": "explicit"});
        let mut earlier_end = host.history().len() - 1;
        for turn in ["track parcel 88", "", "thanks", ""] {
            if turn.is_empty() {
                host.search("select:list_channels");
            } else {
                host.say(turn);
            }
            let body = stable_body(&mut host);
            let end = body[history_key(dialect)].as_array().unwrap().len() - 1;
            let system = (dialect == Dialect::OpenAiChat).then_some(0);
            assert_eq!(marked(&body), Vec::from_iter(system.into_iter().chain([earlier_end, end])));
            earlier_end = end;
        }
    }
}

fn joining(dialect: Dialect, delivery: Delivery) -> Host {
    let gate = eager_gate(sample_registry(), Policy::new());
    Host::with(gate, dialect, |loader| {
        loader.signatures(false).delivery(delivery).join_entries(true).cache_markers(true)
    })
}

#[test]
fn a_joined_entry_ends_the_last_result_and_comes_out_of_a_body_that_is_fed_back() {
    for (dialect, result) in
        [(Dialect::Anthropic, "/messages/2/content/0/content"), (Dialect::OpenAiResponses, "/input/2/output")]
    {
        for has_image in [false, true] {
            let mut host = joining(dialect, Delivery::Proxy);
            let first = host.say("track parcel 88");
            assert!(first.body()[history_key(dialect)][0].to_string().contains("shipping__track_parcel"));
            let reply = host.model_calls("snap", json!({})).reply("ok");
            host.loader.prefetch(&host.gate, "set_price").unwrap();
            appended(
                dialect,
                &first,
                &host.answer(if has_image { reply.with_image("image/png", png(8, 8, 0)) } else { reply }),
            );
            let body = stable_body(&mut host);
            assert_eq!(body[history_key(dialect)].as_array().unwrap().len(), 3);
            assert!(body.pointer(result).unwrap().to_string().contains("inventory__set_price"));
        }
    }
}

#[test]
fn joining_keeps_the_providers_tool_blocks() {
    for (dialect, block) in
        [(Dialect::Anthropic, "tool_addition"), (Dialect::OpenAiResponses, "additional_tools")]
    {
        let mut host = joining(dialect, Delivery::Native);
        host.say("track parcel 88");
        host.set_registry(host.gate.registry().without_server("chat"));
        host.loader.prefetch(&host.gate, "set_price").unwrap();
        host.say("hm");
        let body = stable_body(&mut host);
        let [.., users, blocks] = &body[history_key(dialect)].as_array().unwrap()[..] else { panic!() };
        assert!(users.to_string().contains(r"hm\n\n<tool-update>"), "{users}");
        assert!(blocks.to_string().contains(block) && blocks.to_string().contains("set_price"));
    }
}

#[test]
fn no_entry_joins_references_or_a_result_that_the_provider_may_clear() {
    for delivery in [Delivery::Deferred, Delivery::Proxy] {
        let mut host = joining(Dialect::Anthropic, delivery);
        if delivery == Delivery::Proxy {
            host.request["context_management"] = json!({"edits": [{"type": "clear_tool_uses_20250919"}]});
        }
        host.say("hello");
        host.search("select:list_channels,nope");
        let body = stable_body(&mut host);
        assert!(body["messages"][3]["content"][0]["text"].as_str().unwrap().starts_with("<tool-update>"));
    }
}
