//! Events in, the whole response out.

use serde_json::{Value, json};
use tool_attention::gate::Policy;
use tool_attention::wire::{Accumulator, Refusal};
use tool_attention::{Dialect, Error, ErrorKind};

use crate::host::{refusal, whole};

/// The text that was shown, and the response.
pub fn accumulate(dialect: Dialect, events: &[Value]) -> Result<(String, Value), Error> {
    let mut stream = Accumulator::new(dialect);
    let shown = events.iter().map(|event| stream.push(event)).collect::<Result<_, _>>()?;
    Ok((shown, stream.finish()?))
}

/// The streams that `tests/streams/record.py` wrote, each with its dialect and events.
fn recorded() -> Vec<(Dialect, Vec<Value>, Value)> {
    let read = |line| {
        let case: Value = serde_json::from_str(line).unwrap();
        (case["dialect"].as_str().unwrap().parse().unwrap(), case["events"].as_array().unwrap().clone(), case)
    };
    let cases: Vec<_> = include_str!("../../fixtures/streams/sdk.jsonl").lines().map(read).collect();
    assert_eq!(cases.len(), 20);
    cases
}

/// The SDKs write null for fields that the stream never had.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            let given = fields.iter().filter(|(_, field)| !field.is_null());
            Value::Object(given.map(|(key, field)| (key.clone(), without_nulls(field))).collect())
        }
        other => other.clone(),
    }
}

#[test]
fn a_stream_gives_the_response_that_the_providers_sdk_gives() {
    for (dialect, events, case) in recorded() {
        let (shown, whole) = accumulate(dialect, &events).unwrap();
        assert_eq!(without_nulls(&whole), without_nulls(&case["whole"]), "{dialect}");
        assert_eq!(shown, case["text"]);
        assert!(!dialect.tool_calls(&whole).unwrap().is_empty());
        assert_eq!(dialect.usage(&whole).map(|usage| (usage.input(), usage.output)), Some((92, 70)));
    }
}

#[test]
fn a_stream_that_ends_at_any_earlier_event_gives_no_response() {
    for (dialect, events, _) in recorded() {
        // Here only the usage follows the end.
        let needed = events.len() - usize::from(matches!(dialect, Dialect::OpenAiChat | Dialect::Bedrock));
        for end in 0..needed {
            let error = accumulate(dialect, &events[..end]).unwrap_err();
            assert!(error.to_string().contains("ended before"), "{error}");
        }
        accumulate(dialect, &events[..needed]).unwrap();
    }
}

#[test]
fn an_error_within_a_stream_stays_even_if_the_host_pushes_on() {
    for (dialect, events, _) in recorded() {
        let error = match dialect {
            Dialect::Bedrock => json!({"throttlingException": {"message": "busy"}}),
            Dialect::OpenAiResponses => json!({"type": "error", "message": "busy"}),
            _ => json!({"error": {"message": "busy"}}),
        };
        let mut stream = Accumulator::new(dialect);
        let pushed =
            events[..3].iter().chain([&error]).chain(&events[3..]).map(|event| stream.push(event).is_ok());
        assert_eq!(pushed.filter(|&is_ok| is_ok).count(), 3);
        assert!(stream.finish().unwrap_err().to_string().contains("busy"));
    }
}

#[test]
fn damaged_streams_never_panic() {
    fn damage(value: &mut Value, random: &mut fastrand::Rng) {
        let children: Vec<_> = match value {
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(fields) => fields.values_mut().collect(),
            _ => Vec::new(),
        };
        match random.choice(children).filter(|_| random.u8(..5) > 0) {
            Some(child) => damage(child, random),
            None => {
                *value =
                    random.choice([json!(null), json!(u64::MAX), json!("x"), json!([[]]), json!({})]).unwrap()
            }
        }
    }
    let (mut random, mut finished) = (fastrand::Rng::with_seed(1), 0);
    for (dialect, events, _) in recorded() {
        for _ in 0..50 {
            let mut events = events.clone();
            let [damaged, a, b] = [(); 3].map(|()| random.usize(..events.len()));
            damage(&mut events[damaged], &mut random);
            events.swap(a, if random.bool() { a } else { b });
            if let Ok((_, whole)) = accumulate(dialect, &events) {
                finished += usize::from(dialect.tool_calls(&whole).is_ok());
            }
        }
    }
    assert!((100..1_000).contains(&finished), "{finished}");
}

#[test]
fn a_stream_past_the_limit_is_refused() {
    let event = json!({"type": "ping", "padding": "x".repeat(1 << 20)});
    let mut stream = Accumulator::new(Dialect::Anthropic);
    let accepted = (0..1_000).take_while(|_| stream.push(&event).is_ok()).count();
    assert_eq!((accepted + 1) << 20, tool_attention::limits::STREAM_BYTES);
    assert_eq!(stream.finish().unwrap_err().kind(), ErrorKind::Limit);

    let deep = (0..200).fold(json!(1), |inner, _| json!({"a": inner}));
    assert_eq!(Accumulator::new(Dialect::Gemini).push(&deep).unwrap_err().kind(), ErrorKind::Limit);
}

fn chat(deltas: impl IntoIterator<Item = Value>) -> Value {
    let chunk = |delta| json!({"choices": [{"delta": delta, "finish_reason": ""}]});
    let last = json!({"choices": [{"delta": {}, "finish_reason": "stop"}]});
    let events: Vec<_> = deltas.into_iter().map(chunk).chain([last]).collect();
    accumulate(Dialect::OpenAiChat, &events).unwrap().1
}

#[test]
fn calls_stay_apart_however_a_compatible_server_labels_their_pieces() {
    let (first, second) = (r#"{"a":"}{"}"#, r#"{"b":2}"#);
    let t = Some("t");
    let streams: [&[Piece]; 8] = [
        &[(Some(0), Some("x"), t, first), (Some(0), Some("y"), t, second)],
        &[(None, Some("x"), t, r#"{"a":"}"#), (None, None, None, r#"{"}"#), (None, Some("y"), t, second)],
        &[(None, Some("x"), t, ""), (None, Some("y"), t, second), (None, Some("x"), None, first)],
        &[(None, Some(""), t, first), (None, Some(""), t, second)],
        &[(Some(0), Some("x"), t, first), (Some(1), Some("x"), t, second)],
        &[
            (Some(1), Some("x"), t, r#"{"a":"}"#),
            (Some(1), Some("x"), t, r#"{"}"#),
            (Some(1), Some("x"), t, ""),
            (Some(2), None, t, second),
        ],
        &[
            (Some(0), Some("x"), None, first),
            (Some(0), Some("z"), None, ""),
            (Some(0), None, t, ""),
            (Some(1), Some("y"), t, second),
        ],
        &[(Some(0), Some("x"), t, first), (Some(0), Some("x"), t, first), (Some(1), Some("y"), t, second)],
    ];
    for pieces in streams {
        let whole = chat(pieces.iter().map(delta));
        let calls = Dialect::OpenAiChat.tool_calls(&whole).unwrap();
        let read: Vec<_> = calls.iter().map(|call| (call.name(), call.arguments().to_string())).collect();
        assert_eq!(read, [("t", first.to_owned()), ("t", second.to_owned())], "{pieces:?}");
    }
}

#[test]
fn a_compatible_servers_reasoning_and_signatures_are_kept() {
    let detail = |fields: Value| json!({"reasoning_details": [fields]});
    let signed = json!({"google": {"thought_signature": "c2ln"}});
    let whole = chat([
        detail(json!({"type": "reasoning.text", "index": 0, "text": "Hm"})),
        detail(json!({"type": "reasoning.text", "index": 0, "text": "m."})),
        detail(json!({"type": "reasoning.text", "index": 0, "signature": "s"})),
        detail(json!({"type": "reasoning.encrypted", "index": 0, "data": "e"})),
        json!({"tool_calls": [{"id": "c", "function": {"name": "t", "arguments": {"a": 1}}, "extra_content": signed}]}),
    ]);
    assert_eq!(
        whole["choices"][0]["message"],
        json!({
            "role": "assistant", "content": null,
            "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "Hmm.", "signature": "s"}, {"type": "reasoning.encrypted", "index": 0, "data": "e"}],
            "tool_calls": [{"id": "c", "type": "function", "function": {"name": "t", "arguments": "{\"a\":1}"}, "extra_content": signed}],
        })
    );
}

#[test]
fn geminis_arguments_in_pieces_are_a_clear_error() {
    let part = json!({"functionCall": {"name": "t", "willContinue": true}});
    let error =
        accumulate(Dialect::Gemini, &[json!({"candidates": [{"content": {"parts": [part]}}]})]).unwrap_err();
    assert!(error.to_string().contains("streamFunctionCallArguments"));
}

/// The index, id, name and arguments in one piece of a Chat Completions call.
type Piece = (Option<u8>, Option<&'static str>, Option<&'static str>, &'static str);

fn delta((index, id, name, arguments): &Piece) -> Value {
    json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]})
}

#[test]
fn a_call_that_a_server_restates_counts_once_and_is_stored_as_valid_json() {
    let (zero, x, t, whole) = (Some(0), Some("x"), Some("t"), r#"{"a":1,"b":"c d"}"#);
    let streams: [&[Piece]; 10] = [
        &[(zero, x, t, r#"{"a": 1, "b": "c d"}"#), (zero, x, t, whole)],
        &[(zero, x, t, whole), (Some(1), x, t, r#"{ "b": "c d", "a": 1 }"#)],
        &[(zero, x, t, "{}"), (zero, x, t, whole)],
        &[(zero, x, t, "{}"), (zero, None, None, r#"{"a":1,"#), (zero, None, None, r#""b":"c d"}"#)],
        &[(zero, x, t, "{}"), (Some(1), x, t, whole)],
        &[(zero, x, t, whole), (zero, x, t, "{}")],
        &[(zero, x, t, r#"{"a":1,"#), (zero, None, None, r#""b":"c d"}"#), (None, x, t, whole)],
        &[(zero, x, t, r#"{"a""#), (zero, x, t, r#"{"a":1,"b":"c"#), (zero, x, t, whole)],
        &[(zero, x, t, r#"{"a":1}"#), (zero, x, t, whole)],
        &[(zero, x, t, ""), (Some(1), None, None, r#"{"a":1,"#), (Some(2), None, None, r#""b":"c d"}"#)],
    ];
    for pieces in streams {
        let response = chat(pieces.iter().map(delta));
        let calls = Dialect::OpenAiChat.tool_calls(&response).unwrap();
        let expected = json!({"a": 1, "b": "c d"});
        assert_eq!(Vec::from_iter(calls.iter().map(|call| call.arguments())), [&expected], "{pieces:?}");
        let stored = &Dialect::OpenAiChat.messages(&response).unwrap()[0]["tool_calls"][0]["function"];
        assert_eq!(serde_json::from_str::<Value>(stored["arguments"].as_str().unwrap()).unwrap(), expected);
    }
    let twice = chat([(zero, x, t, whole), (Some(1), Some("y"), t, whole)].iter().map(delta));
    assert_eq!(Dialect::OpenAiChat.tool_calls(&twice).unwrap().len(), 2, "each has an id of its own");
}

#[test]
fn a_call_that_is_restated_counts_once_in_the_other_dialects_too() {
    let item = json!({"type": "function_call", "call_id": "x", "name": "t", "arguments": "{\"a\":1}"});
    let part = json!({"functionCall": {"id": "x", "name": "t", "args": {"a": 1}}});
    let chunk = json!({"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]});
    let anthropics = |index| {
        [
            json!({"type": "content_block_start", "index": index, "content_block": {"type": "tool_use", "id": "x", "name": "t", "input": {}}}),
            json!({"type": "content_block_delta", "index": index, "delta": {"type": "input_json_delta", "partial_json": "{}"}}),
            json!({"type": "content_block_delta", "index": index, "delta": {"type": "input_json_delta", "partial_json": "{\"a\":1}"}}),
            json!({"type": "content_block_stop", "index": index}),
        ]
    };
    let start = json!({"type": "message_start", "message": {"role": "assistant", "content": []}});
    let end = [
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}),
        json!({"type": "message_stop"}),
    ];
    let bedrocks = |index| {
        vec![
            json!({"contentBlockStart": {"contentBlockIndex": index, "start": {"toolUse": {"toolUseId": "x", "name": "t"}}}}),
            json!({"contentBlockDelta": {"contentBlockIndex": index, "delta": {"toolUse": {"input": "{\"a\":1}"}}}}),
            json!({"contentBlockStop": {"contentBlockIndex": index}}),
        ]
    };
    for (dialect, events) in [
        (Dialect::Anthropic, [&[start][..], &anthropics(0), &anthropics(1), &end].concat()),
        (
            Dialect::Bedrock,
            [
                vec![json!({"messageStart": {}})],
                bedrocks(0),
                bedrocks(1),
                vec![json!({"messageStop": {"stopReason": "tool_use"}})],
            ]
            .concat(),
        ),
        (Dialect::Gemini, vec![chunk.clone(), chunk]),
        (
            Dialect::OpenAiResponses,
            vec![json!({"type": "response.completed", "response": {"output": [item, item]}})],
        ),
    ] {
        let calls = dialect.tool_calls(&accumulate(dialect, &events).unwrap().1).unwrap();
        assert_eq!(
            Vec::from_iter(calls.iter().map(|call| call.arguments())),
            [&json!({"a": 1})],
            "{dialect}"
        );
    }
}

#[test]
fn a_later_stop_reason_does_not_hide_that_a_call_was_cut_off() {
    let end = |reason| json!({"choices": [{"delta": {}, "finish_reason": reason}]});
    let header = json!({"choices": [{"delta": delta(&(Some(0), Some("x"), Some("s__t"), ""))}]});
    for reasons in [["length", "tool_calls"], ["length", "stop"], ["tool_calls", "length"]] {
        let (_, response) =
            accumulate(Dialect::OpenAiChat, &[header.clone(), end(reasons[0]), end(reasons[1])]).unwrap();
        let call = Dialect::OpenAiChat.tool_calls(&response).unwrap().remove(0);
        let mut host = whole(&["t"], Policy::new());
        assert_eq!(refusal(host.loader.check(&host.gate, &host.agent, &call)), Refusal::Incomplete);
    }
}

#[test]
fn a_stream_of_too_many_calls_is_refused_before_it_takes_much_memory() {
    let mut stream = Accumulator::new(Dialect::OpenAiChat);
    let event = |index| json!({"choices": [{"delta": {"tool_calls": [{"index": index, "function": {"name": "t"}}]}}]});
    let accepted = (0..650_000).take_while(|index| stream.push(&event(*index)).is_ok()).count();
    assert_eq!(accepted, tool_attention::limits::STREAM_PARTS);
    assert_eq!(stream.finish().unwrap_err().kind(), ErrorKind::Limit);
}
