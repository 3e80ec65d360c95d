//! What a loader with no settings sends: cache markers, and entries where each provider wants them.

use serde_json::{Value, json};
use tool_attention::Dialect;
use tool_attention::gate::Policy;

use super::requests::stable_body;
use crate::host::*;

fn host_for(dialect: Dialect, model: &str) -> Host {
    let mut host = Host::with(lazy_gate(sample_registry(), Policy::new()), dialect, |loader| loader);
    host.request[if dialect == Dialect::Bedrock { "modelId" } else { "model" }] = model.into();
    host
}

fn is_marked(value: &Value) -> bool {
    let text = value.to_string();
    text.contains("cache_control") || text.contains("cachePoint")
}

fn marked_messages(body: &Value) -> Vec<usize> {
    let messages = body["messages"].as_array().unwrap();
    (0..messages.len()).filter(|&at| is_marked(&messages[at])).collect()
}

#[test]
fn claude_is_cached_with_no_setting_and_so_is_the_hosts_system_text() {
    for (dialect, model) in
        [(Dialect::Anthropic, "claude-opus-5"), (Dialect::Bedrock, "global.anthropic.claude-opus-5")]
    {
        let mut host = host_for(dialect, model);
        host.say("hello");
        host.search("select:list_channels");
        let body = stable_body(&mut host);
        assert!(is_marked(&body["system"]) && is_marked(body.get("tools").unwrap_or(&body["toolConfig"])));
        assert_eq!(marked_messages(&body), [2]);
    }
}

#[test]
fn a_model_that_may_have_no_cache_gets_no_marker() {
    for (dialect, model) in [
        (Dialect::Bedrock, "us.meta.llama3-3-70b-instruct-v1:0"),
        (Dialect::Bedrock, "anthropic.claude-3-haiku-20240307-v1:0"),
        (Dialect::Bedrock, "arn:aws:bedrock:us-east-1:1:application-inference-profile/x"),
        (Dialect::OpenAiChat, "gpt-5"),
    ] {
        assert!(!is_marked(host_for(dialect, model).say("hello").body()), "{model}");
    }
}

#[test]
fn claude_behind_a_gateway_gets_markers_on_the_parts_of_messages() {
    let mut host = host_for(Dialect::OpenAiChat, "anthropic/claude-sonnet-5");
    let first = host.say("hello");
    appended(host.dialect, &first, &host.call("find_tools", json!({"query": "select:list_channels"})).1);
    let body = stable_body(&mut host);
    assert_eq!((marked_messages(&body), is_marked(&body["tools"])), (vec![0, 3], false));
    assert_eq!(body["messages"][3]["content"][0]["cache_control"], json!({"type": "ephemeral"}));
}

#[test]
fn the_previous_end_is_marked_too_once_the_provider_would_not_look_back_to_it() {
    for (calls, expected) in [(2, vec![2]), (11, vec![0, 2])] {
        let mut host = host_for(Dialect::Bedrock, "us.anthropic.claude-sonnet-4-6");
        host.say("hello");
        let call = |at| json!({"toolUse": {"toolUseId": format!("c{at}"), "name": "snap", "input": {}}});
        let message = json!({"role": "assistant", "content": Vec::from_iter((0..calls).map(call))});
        let replies = Vec::from_iter(calls_in(host.dialect, &message).iter().map(|call| call.reply("ok")));
        host.history().push(message);
        host.history().extend(Dialect::Bedrock.replies(&replies));
        let body = stable_body(&mut host);
        assert_eq!(marked_messages(&body), expected);
        assert!(body.to_string().matches("cachePoint").count() <= 4);
    }
}

#[test]
fn an_entry_after_results_is_user_text_for_claude_and_part_of_the_result_for_others() {
    for (dialect, model, place) in [
        (Dialect::Anthropic, "claude-opus-5", "/messages/3/content/0/text"),
        (Dialect::Bedrock, "us.anthropic.claude-sonnet-4-6", "/messages/2/content/1/text"),
        (Dialect::OpenAiChat, "anthropic/claude-sonnet-5", "/messages/4/content/0/text"),
        (
            Dialect::Bedrock,
            "meta.llama3-3-70b-instruct-v1:0",
            "/messages/2/content/0/toolResult/content/1/text",
        ),
        (Dialect::OpenAiChat, "gpt-5", "/messages/3/content"),
        (Dialect::OpenAiResponses, "gpt-5", "/input/2/output"),
        (Dialect::Gemini, "gemini-3-pro", "/contents/2/parts/0/functionResponse/response/output"),
    ] {
        let mut host = host_for(dialect, model);
        let first = host.say("hello");
        let reply = host.model_calls("snap", json!({})).reply("ok");
        host.loader.prefetch(&host.gate, "set_price").unwrap();
        appended(dialect, &first, &host.answer(reply));
        let body = stable_body(&mut host);
        let text = body.pointer(place).and_then(Value::as_str);
        assert!(text.is_some_and(|text| text.contains("<tool-update>")), "{model}: {body}");
    }
}

#[test]
fn nova_gets_only_the_keywords_that_it_takes_at_a_schemas_root() {
    let mut host = host_for(Dialect::Bedrock, "us.amazon.nova-pro-v1:0");
    let body = host.say("hello").into_body();
    assert_eq!(declared(&body).len(), 3);
    for tool in declared(&body) {
        let mut keywords = Vec::from_iter(tool["inputSchema"]["json"].as_object().unwrap().keys());
        keywords.sort();
        assert_eq!(keywords, ["properties", "required", "type"]);
    }
}
