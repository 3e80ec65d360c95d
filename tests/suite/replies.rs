//! Reading a response's calls, and writing what answers them.

use serde_json::json;
use tool_attention::gate::Policy;
use tool_attention::{Dialect, ErrorKind, ToolCall};

use crate::host::*;

#[test]
fn a_streams_event_or_another_dialects_message_is_an_error_and_not_the_end_of_the_loop() {
    let item = json!({"type": "function_call", "call_id": "c", "name": "t", "arguments": "{}"});
    let anthropic = json!({"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "t"}]});
    for (dialect, response) in [
        (Dialect::OpenAiResponses, json!({"type": "response.output_item.done", "item": item})),
        (Dialect::OpenAiResponses, json!({"type": "response.completed", "response": {"output": [item]}})),
        (Dialect::OpenAiChat, json!({"choices": [{"delta": {"role": "assistant"}}]})),
        (Dialect::OpenAiChat, anthropic),
        (Dialect::OpenAiChat, json!({"role": "model", "parts": [{"functionCall": {"name": "t"}}]})),
        (Dialect::Anthropic, json!({"type": "content_block_stop", "index": 0})),
        (Dialect::Bedrock, json!({"contentBlockStop": {"contentBlockIndex": 0}})),
    ] {
        assert_eq!(dialect.tool_calls(&response).unwrap_err().kind(), ErrorKind::Body, "{response}");
    }
}

#[test]
fn an_image_goes_where_each_dialect_takes_it() {
    let data = png(8, 8, 0);
    let url = &*format!("data:image/png;base64,{data}");
    let places = [
        ("/0/content/0/content/1/source/data", &*data),
        ("/1/content/0/image_url/url", url),
        ("/0/output/1/image_url", url),
        ("/0/parts/0/functionResponse/parts/0/inlineData/data", &*data),
        ("/0/content/0/toolResult/content/1/image/format", "png"),
    ];
    for (dialect, (place, expected)) in DIALECTS.into_iter().zip(places) {
        let mut host = Host::with(lazy_gate(sample_registry(), Policy::new()), dialect, |loader| loader);
        let first = host.say("hello");
        let reply = host.model_calls("snap", json!({})).reply("A chart.").with_image("image/png", &data);
        assert_eq!(json!(dialect.replies(std::slice::from_ref(&reply))).pointer(place).unwrap(), expected);
        let second = host.answer(reply);
        assert!(appended(dialect, &first, &second).contains("A chart."));
    }
}

#[test]
fn an_image_that_a_provider_would_reject_does_not_reach_it_so() {
    let call = ToolCall::new("c", "snap", json!({}));
    let reply =
        call.fail("Timed out.").with_image("image/JPG", png(8, 8, 0)).with_image("image/svg+xml", "AAAA");
    let result = &Dialect::Anthropic.replies(&[reply])[0]["content"][0];
    assert_eq!(result.get("is_error"), None);
    assert_eq!(
        result["content"][0]["text"],
        "Error: Timed out.\n(An image of type image/svg+xml was left out.)"
    );
    assert_eq!(result["content"][1]["source"]["media_type"], "image/png");
    assert_eq!(result["content"].get(2), None);
}
