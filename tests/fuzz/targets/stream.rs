//! However a stream is split, it gives the same text and call. One that is cut short or cut off runs nothing,
//! and a damaged one is refused or still passes the gate.
#![no_main]

use serde_json::{Value, json};
use tool_attention::wire::Accumulator;
use tool_attention::{Agent, Dialect, LazyLoader, Verdict};
use tool_attention_fuzz::{GATE, Input};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input::new(bytes);
    let (dialect, is_cut_off) = (input.dialect(), input.below(4) == 3);
    let (text, arguments) = (input.word() + &input.word(), json!({"colour": input.word(), "size": 3}));
    let pieces = [split(&mut input, &text), split(&mut input, &arguments.to_string())];
    let events = events(dialect, &pieces, is_cut_off);

    let (shown, response) = accumulate(dialect, &events).unwrap();
    assert_eq!(shown, text);
    let verdicts = verdicts(dialect, &response);
    match verdicts.as_slice() {
        [Verdict::Reply(reply)] if is_cut_off => assert!(reply.is_error()),
        [Verdict::Run(call)] if !is_cut_off => assert_eq!(*call.arguments(), arguments),
        _ => panic!("{verdicts:?} from {response}"),
    }
    assert!(accumulate(dialect, &events[..input.below(events.len())]).is_none());

    let damaged = input.mutated(events.into());
    if let Some((_, response)) = damaged.as_array().and_then(|events| accumulate(dialect, events)) {
        let _ = (dialect.usage(&response), dialect.stop(&response));
        for verdict in self::verdicts(dialect, &response) {
            assert!(!matches!(verdict, Verdict::Run(call) if call.tool() != "shop/browse"));
        }
    }
});

fn split(input: &mut Input<'_>, text: &str) -> Vec<String> {
    let mut rest = text.chars().peekable();
    std::iter::from_fn(|| rest.peek().is_some().then(|| rest.by_ref().take(1 + input.below(16)).collect()))
        .collect()
}

/// The text that was shown and the whole response, unless the stream is refused.
fn accumulate(dialect: Dialect, events: &[Value]) -> Option<(String, Value)> {
    let mut stream = Accumulator::new(dialect);
    let pushed: Vec<_> = events.iter().map(|event| stream.push(event)).collect();
    let response = stream.finish().ok()?;
    // A stream with a hole in it must not finish.
    Some((pushed.into_iter().map(Result::unwrap).collect(), response))
}

fn verdicts(dialect: Dialect, response: &Value) -> Vec<Verdict> {
    let mut loader = LazyLoader::builder(dialect).run_unloaded(true).build().unwrap();
    let calls = dialect.tool_calls(response).unwrap_or_default();
    calls.iter().map(|call| loader.check(&GATE, &Agent::new(), call)).collect()
}

/// A stream of some text and one call. With `is_cut_off`, the output limit ends it.
fn events(dialect: Dialect, [texts, arguments]: &[Vec<String>; 2], is_cut_off: bool) -> Vec<Value> {
    let (name, whole) = ("shop__browse", arguments.concat());
    let each = |pieces: &[String], event: &dyn Fn(&str) -> Value| {
        Vec::from_iter(pieces.iter().map(|piece| event(piece)))
    };
    let reason = |finished, cut_off| if is_cut_off { cut_off } else { finished };
    match dialect {
        Dialect::Anthropic => {
            let start =
                |at, block| json!({"type": "content_block_start", "index": at, "content_block": block});
            let delta = |at, delta| json!({"type": "content_block_delta", "index": at, "delta": delta});
            let stop = |at| json!({"type": "content_block_stop", "index": at});
            let message =
                json!({"type": "message", "role": "assistant", "content": [], "usage": {"input_tokens": 1}});
            let end =
                json!({"type": "message_delta", "delta": {"stop_reason": reason("tool_use", "max_tokens")}});
            [
                vec![
                    json!({"type": "message_start", "message": message}),
                    start(0, json!({"type": "text", "text": ""})),
                ],
                each(texts, &|text| delta(0, json!({"type": "text_delta", "text": text}))),
                vec![stop(0), start(1, json!({"type": "tool_use", "id": "a", "name": name, "input": {}}))],
                each(arguments, &|piece| {
                    delta(1, json!({"type": "input_json_delta", "partial_json": piece}))
                }),
                vec![stop(1), end, json!({"type": "message_stop"})],
            ]
            .concat()
        }
        Dialect::OpenAiChat => {
            let delta = |delta| json!({"choices": [{"index": 0, "delta": delta}]});
            let start = json!({"index": 0, "id": "a", "type": "function", "function": {"name": name}});
            [
                each(texts, &|text| delta(json!({"role": "assistant", "content": text}))),
                vec![delta(json!({"tool_calls": [start]}))],
                each(arguments, &|piece| delta(json!({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]}))),
                vec![json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason("tool_calls", "length")}]})],
            ]
            .concat()
        }
        Dialect::OpenAiResponses => {
            let status = reason("completed", "incomplete");
            let item = json!({"type": "function_call", "call_id": "a", "name": name, "arguments": whole, "status": status});
            let step = |step| json!({"type": format!("response.output_item.{step}"), "output_index": 1, "item": item});
            let details = is_cut_off.then(|| json!({"reason": "max_output_tokens"}));
            let response =
                json!({"object": "response", "status": status, "incomplete_details": details, "output": []});
            [
                each(texts, &|text| json!({"type": "response.output_text.delta", "delta": text})),
                vec![step("added")],
                each(
                    arguments,
                    &|piece| json!({"type": "response.function_call_arguments.delta", "delta": piece}),
                ),
                vec![step("done"), json!({"type": format!("response.{status}"), "response": response})],
            ]
            .concat()
        }
        Dialect::Gemini => {
            let part = |part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
            let call = json!({"name": name, "args": serde_json::from_str::<Value>(&whole).unwrap()});
            let end = json!({"candidates": [{"finishReason": reason("STOP", "MAX_TOKENS")}]});
            [each(texts, &|text| part(json!({"text": text}))), vec![part(json!({"functionCall": call})), end]]
                .concat()
        }
        _ => {
            let delta = |at, delta| json!({"contentBlockDelta": {"contentBlockIndex": at, "delta": delta}});
            let stop = |at| json!({"contentBlockStop": {"contentBlockIndex": at}});
            let start =
                json!({"contentBlockIndex": 1, "start": {"toolUse": {"toolUseId": "a", "name": name}}});
            [
                vec![json!({"messageStart": {"role": "assistant"}})],
                each(texts, &|text| delta(0, json!({"text": text}))),
                vec![stop(0), json!({"contentBlockStart": start})],
                each(arguments, &|piece| delta(1, json!({"toolUse": {"input": piece}}))),
                vec![stop(1), json!({"messageStop": {"stopReason": reason("tool_use", "max_tokens")}})],
            ]
            .concat()
        }
    }
}
