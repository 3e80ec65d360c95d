//! Valid calls of the real catalogues reach their tools as the model wrote them, the order of keys included.

use std::{env, fs};

use fastrand::Rng;
use serde_json::{Value, json};
use tool_attention::gate::{CallRule, Policy};
use tool_attention::wire::Accumulator;
use tool_attention::{Dialect, Gate, ToolRegistry};

use crate::host::*;

pub fn real_catalogues() -> ToolRegistry {
    let shared = env::var("TOOL_ATTENTION_SHARED").expect("set TOOL_ATTENTION_SHARED");
    let paths = fs::read_dir(format!("{shared}/catalogues")).unwrap().map(|entry| entry.unwrap().path());
    let listings = paths.filter(|path| path.extension().is_some_and(|extension| extension == "json"));
    let builder = listings.fold(ToolRegistry::builder(), |builder, path| {
        let listing = fs::read_to_string(&path).unwrap().parse().unwrap();
        builder.server(path.file_stem().unwrap().to_str().unwrap(), &listing).unwrap()
    });
    builder.build().unwrap()
}

/// A value that is likely to fit `schema`. Its keys are shuffled, and its strings invite repair.
fn random_value(random: &mut Rng, root: &Value, schema: &Value, depth: usize) -> Value {
    let list = |key: &str| schema[key].as_array().filter(|items| !items.is_empty());
    if let Some(pointer) = schema["$ref"].as_str() {
        return random_value(random, root, root.pointer(&pointer[1..]).unwrap(), depth + 1);
    } else if let Some(choice) = schema.get("const").or_else(|| random.choice(list("enum")?)) {
        return choice.clone();
    } else if let Some(branch) = list("anyOf").or(list("oneOf")).and_then(|branches| random.choice(branches))
    {
        return random_value(random, root, branch, depth);
    }
    let kind = list("type").and_then(|kinds| random.choice(kinds)).unwrap_or(&schema["type"]);
    let free_form = || json!({"score": -1, "name": {"z": null, "a": [0.1, u32::MAX]}});
    match kind.as_str() {
        Some("string") => {
            json!(random.choice(["4", "null", "[1]", "AB-1", "a \"b\"\n\\n 天 😀", "{'a': 1}"]))
        }
        Some("integer" | "number") => json!(schema["minimum"].as_i64().unwrap_or(1).max(1)),
        Some("boolean") => json!(random.bool()),
        Some("null") => Value::Null,
        Some("array") => {
            let length = if depth > 6 { 0 } else { random.usize(1..3) };
            (0..length).map(|_| random_value(random, root, &schema["items"], depth + 1)).collect()
        }
        _ => match schema["properties"].as_object().filter(|named| depth == 0 || !named.is_empty()) {
            None => free_form(),
            Some(named) => {
                let is_required = |key: &str| list("required").is_some_and(|keys| keys.contains(&json!(key)));
                let mut given: Vec<_> = named
                    .iter()
                    .filter(|(key, _)| is_required(key) || (depth < 6 && random.bool()))
                    .collect();
                random.shuffle(&mut given);
                given
                    .into_iter()
                    .map(|(key, inner)| (key, random_value(random, root, inner, depth + 1)))
                    .collect()
            }
        },
    }
}

/// The events of a response with one call, whose text arrives in two pieces where the dialect sends text.
fn stream(random: &mut Rng, dialect: Dialect, name: &str, arguments: &Value) -> Vec<Value> {
    let text = arguments.to_string();
    let (start, end) =
        text.split_at(text.char_indices().nth(random.usize(..text.chars().count())).unwrap().0);
    match dialect {
        Dialect::Anthropic => {
            let piece = |text| json!({"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": text}});
            vec![
                json!({"type": "message_start", "message": {"type": "message", "role": "assistant", "content": []}}),
                json!({"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "c", "name": name, "input": {}}}),
                piece(start),
                piece(end),
                json!({"type": "content_block_stop", "index": 0}),
                json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}),
                json!({"type": "message_stop"}),
            ]
        }
        Dialect::OpenAiChat => {
            let piece = |call| json!({"choices": [{"index": 0, "delta": {"role": "assistant", "tool_calls": [call]}}]});
            vec![
                piece(
                    json!({"index": 0, "id": "c", "type": "function", "function": {"name": name, "arguments": start}}),
                ),
                piece(json!({"index": 0, "function": {"arguments": end}})),
                json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]}),
            ]
        }
        Dialect::OpenAiResponses => {
            let call = json!({"type": "function_call", "call_id": "c", "name": name, "arguments": text});
            vec![json!({"type": "response.completed", "response": {"status": "completed", "output": [call]}})]
        }
        Dialect::Gemini => {
            let content =
                json!({"role": "model", "parts": [{"functionCall": {"name": name, "args": arguments}}]});
            vec![json!({"candidates": [{"content": content, "finishReason": "STOP"}]})]
        }
        _ => {
            let piece = |text| json!({"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"toolUse": {"input": text}}}});
            vec![
                json!({"messageStart": {"role": "assistant"}}),
                json!({"contentBlockStart": {"contentBlockIndex": 0, "start": {"toolUse": {"toolUseId": "c", "name": name}}}}),
                piece(start),
                piece(end),
                json!({"contentBlockStop": {"contentBlockIndex": 0}}),
                json!({"messageStop": {"stopReason": "tool_use"}}),
            ]
        }
    }
}

/// The arguments that each path hands to the tool.
fn through_each_path(random: &mut Rng, gate: &Gate, name: &str, meant: &Value) -> Vec<Value> {
    let mut arrived = Vec::new();
    for dialect in DIALECTS {
        let by_proxy = ("call_tool", json!({"name": name, "arguments": meant}));
        let (name, sent) = if random.bool() { by_proxy } else { (name, meant.clone()) };
        let mut accumulator = Accumulator::new(dialect);
        stream(random, dialect, name, &sent).iter().for_each(|event| drop(accumulator.push(event).unwrap()));
        let streamed = dialect.tool_calls(&accumulator.finish().unwrap()).unwrap().remove(0);
        let mut host =
            Host::with(gate.clone(), dialect, |loader| loader.signatures(false).run_unloaded(true));
        for call in [host.model_calls(name, sent), streamed] {
            let mut host = host.clone();
            let asked = confirm(host.loader.check(gate, &host.agent, &call));
            assert!(asked.repairs().is_empty() && asked.is_validated(), "{asked:?}");
            host.restart();
            let restored = host.loader.pending().remove(0);
            let approved = host.loader.approve(gate, &host.agent, &restored).unwrap().unwrap();
            arrived.extend([asked, restored, approved].map(|call| call.arguments().clone()));
        }
    }
    #[cfg(feature = "script")]
    arrived.push(through_a_script(gate, name, meant));
    arrived
}

#[cfg(feature = "script")]
fn through_a_script(gate: &Gate, name: &str, meant: &Value) -> Value {
    use tool_attention::script::{Limits, Progress, Script};
    use tool_attention::stub::Language;

    let mut host = Host::with(gate.clone(), Dialect::Anthropic, |loader| {
        loader.scripts(Language::TypeScript).signatures(false).run_unloaded(true)
    });
    let mut limits = Limits::default();
    limits.time *= 30;
    let code = format!("await {}({meant})", name.replace('-', "$"));
    let mut script =
        Script::in_process(&tool_attention::ToolCall::new("s", "run_script", json!({"code": code})), limits);
    match script.advance(&mut host.loader, gate, &host.agent).unwrap() {
        Progress::Confirm(call) => call.arguments().clone(),
        other => panic!("{code}: {other:?}"),
    }
}

#[test]
#[ignore = "needs TOOL_ATTENTION_SHARED"]
fn valid_calls_arrive_unchanged_by_every_path() {
    let gate = lazy_gate(real_catalogues(), Policy::new().call_rule(CallRule::confirm("all", ["*"])));
    let (mut random, mut sent) = (Rng::with_seed(1), 0);
    for tool in gate.registry().tools() {
        let schema = &tool.definition()["inputSchema"];
        let validator = jsonschema::validator_for(schema).unwrap();
        let mut tries = (0..20).map(|_| random_value(&mut random, schema, schema, 0));
        let Some(meant) = tries.find(|arguments| validator.is_valid(arguments)) else { continue };
        for arrived in through_each_path(&mut random, &gate, tool.wire_name(), &meant) {
            assert_eq!(arrived.to_string(), meant.to_string(), "{}", tool.id());
        }
        sent += 1;
    }
    let tools = gate.registry().tools().len();
    println!("valid calls of {sent} of {tools} tools");
    assert!(sent * 10 > tools * 9, "{sent} of {tools}");
}
