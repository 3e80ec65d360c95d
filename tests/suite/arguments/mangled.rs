//! Mangled envelopes, keys and types. A call runs with what was meant, or is refused with what to send.

use serde_json::{Value, json};
use tool_attention::wire::Refusal;
use tool_attention::{Dialect, Gate, Verdict};

use super::{check_one, read_one};
use crate::host::*;

/// Every schema is open and every parameter optional, so validation alone would pass most of these calls.
fn send(name: &str, arguments: Value) -> Verdict {
    let text = json!({"type": "string"});
    let open = |name: &str, properties: Value| json!({"name": name, "inputSchema": {"type": "object", "properties": properties}});
    let sort = json!({"type": "object", "properties": {"sortBy": text}});
    let tools = vec![
        open(
            "list",
            json!({"status": text, "per_page": {"type": "integer"}, "order": sort, "labels": {"additionalProperties": text}}),
        ),
        open("delete_rows", json!({"table": text, "where": text})),
        open("greet", json!({"name": text, "loud": {"type": "boolean"}})),
        open("invoke", json!({"name": text, "arguments": {"type": "object"}})),
        open("build", json!({"job": text, "parameters": {"type": "object"}})),
        json!({"name": "any", "inputSchema": {"type": "object"}}),
        json!({"name": "loose", "inputSchema": {"properties": {"status": text}, "additionalProperties": true}}),
    ];
    let gate = Gate::new(registry(&[("a", tools)]));
    Host::with(gate, Dialect::Anthropic, |loader| loader.signatures(false).run_unloaded(true))
        .check(name, arguments)
}

fn refused(name: &str, arguments: Value, advice: &str) {
    let Verdict::Reply(reply) = send(name, arguments.clone()) else { panic!("{arguments} ran") };
    assert_eq!(reply.refusal(), Some(Refusal::InvalidArguments));
    assert!(reply.text().contains(advice), "{arguments}: {}", reply.text());
}

#[test]
fn wrapped_arguments_run_as_they_were_meant() {
    let meant = json!({"status": "open"});
    for sent in [
        json!({"name": "a__list", "arguments": meant}),
        json!({"name": "list", "arguments": {"name": "a/list", "arguments": meant.to_string()}}),
        json!({"type": "function", "name": "a__list", "parameters": meant}),
        json!({"tool": "a__list", "status": "open"}),
        json!({"arguments": meant}),
        json!({"kwargs": meant.to_string()}),
        json!({"input": {"params": meant}}),
        json!({"a__list": meant}),
        json!({"status": "open", "": {}}),
        json!({"status": "open", "args": meant}),
    ] {
        for call in
            [send("a__list", sent.clone()), send("call_tool", json!({"name": "a__list", "arguments": sent}))]
                .map(run)
        {
            assert_eq!((call.arguments(), call.repairs()), (&meant, &[String::new()][..]), "{sent}");
        }
    }
    assert_eq!(run(send("a__any", json!({"name": "a__any", "arguments": meant}))).arguments(), &meant);
    let call = run(send("a__greet", json!({"name": "a__greet", "arguments": {"name": "Ann"}})));
    assert_eq!(call.arguments(), &json!({"name": "Ann"}));
}

#[test]
fn a_mangled_call_of_the_proxy_runs_as_it_was_meant() {
    let meant = json!({"status": "open"});
    for name in ["a__list", "a__loose", "a__any"] {
        let whole = json!({"name": name, "arguments": meant});
        for sent in [
            json!({"name": name, "parameters": meant}),
            json!({"type": "function", "name": name, "args": meant.to_string(), "arguments": {}}),
            json!({"tool_name": name, "arguments": meant}),
            json!({"name": "call_tool", "arguments": whole}),
            json!({"arguments": whole.to_string()}),
            json!({"function": whole}),
            json!({"name": name, "arguments": format!("```json\n{meant}\n```")}),
        ] {
            let call = run(send("call_tool", sent.clone()));
            assert_eq!(
                (call.tool().name(), call.arguments(), call.repairs().len()),
                (&name[3..], &meant, 1),
                "{sent}"
            );
        }
    }
    let flat = run(send("call_tool", json!({"name": "a__build", "job": "x", "parameters": meant})));
    assert_eq!(flat.arguments(), &json!({"job": "x", "parameters": meant}));
    refused(
        "call_tool",
        json!({"name": "a__build", "parameters": {"job": "x"}}),
        "unclear whether `parameters`",
    );
    refused("call_tool", json!({"name": "a__invoke", "arguments": ["-l"]}), "must be an object");
    refused("call_tool", json!({"arguments": meant}), "`name` must be the name of a tool");
    refused("call_tool", r#"{"name": "a__greet", "name": "Ann"}"#.into(), "`name` is given twice");
}

#[test]
fn arguments_in_a_response_are_read_exactly() {
    let text = r#"{"table": "users", "where": "id = 1", "where": ""}"#;
    let call =
        json!({"id": "c", "type": "function", "function": {"name": "a__delete_rows", "arguments": text}});
    let calls = calls_in(Dialect::OpenAiChat, &json!({"role": "assistant", "tool_calls": [call]}));
    refused(calls[0].name(), calls[0].arguments().clone(), "`where` is given twice");
}

#[test]
fn a_parameter_that_is_named_like_a_wrapper_is_left_alone() {
    for (name, sent) in [
        ("a__invoke", json!({"name": "a__list", "arguments": {"status": "open"}})),
        ("a__build", json!({"parameters": {"job": "x"}})),
        ("a__greet", json!({"name": "greet"})),
        ("a__invoke", json!({"name": "invoke", "arguments": {"a": 1}})),
        ("a__any", json!({"input": {"a": 1}, "name": "a__other"})),
        ("a__list", json!({"labels": {"Status": "x", "arguments": "y"}})),
        ("a__list", json!({"status": "open", "trace": "t1"})),
        ("a__list", json!({"trace": "t1"})),
        ("a__loose", json!({"colour": "red"})),
    ] {
        let call = run(send("call_tool", json!({"name": name, "arguments": sent})));
        assert_eq!((call.tool().name(), call.arguments(), call.repairs().len()), (&name[3..], &sent, 0));
    }
}

#[test]
fn a_wrapper_with_two_readings_is_refused() {
    let open = json!({"status": "open"});
    refused(
        "a__invoke",
        json!({"name": "a__invoke", "arguments": {"name": "x"}}),
        "unclear whether `arguments`",
    );
    refused("a__list", json!({"name": "a__delete_rows", "arguments": open}), "unclear");
    refused("a__loose", json!({"params": open}), "unclear whether `params`");
    refused("a__list", json!({"status": "closed", "arguments": open}), "`status` is given twice");
    refused("a__list", json!({"per_page": 1, "exclude": open}), "`exclude` is not a parameter");
    refused(
        "a__list",
        json!({"input": "open"}),
        "The parameters are `labels`, `order`, `per_page`, `status`.",
    );
}

#[test]
fn a_key_in_another_case_is_respelt_at_any_depth() {
    let call =
        run(send("a__list", json!({"Status": "open", "perPage": "5", "order": r#"{"sort_by": "age"}"#})));
    assert_eq!(call.arguments(), &json!({"status": "open", "per_page": 5, "order": {"sortBy": "age"}}));
    assert_eq!(call.repairs(), ["/order", "/order/sortBy", "/per_page", "/status"]);
    assert_eq!(
        run(send("a__list", json!({"per_page": 5, "per-page": 5}))).arguments(),
        &json!({"per_page": 5})
    );
}

#[test]
fn a_key_that_the_server_would_ignore_is_refused() {
    refused("a__list", json!({"per_page": 5, "perPage": 6}), "If you mean `per_page`");
    refused("a__list", json!({"per-page": 5, "perPage": 6}), "If you mean `per_page`");
    refused("a__list", json!({"per_page": 5, "stauts": "open"}), "If you mean `status`");
    refused("a__list", json!({"per_page": 5, "-status": "open"}), "If you mean `status`");
    refused("a__list", json!({"per_page": 5, "issue_status": "open"}), "If you mean `status`");
    refused("a__list", json!({"state": "open"}), "`state` is not a parameter");
    refused("a__list", json!({"order": {"sort": "age"}}), "at /order: `sort` is not a parameter");
    refused("a__list", json!({"sortBy": "age"}), "`sortBy` is not a parameter");
    refused("a__loose", json!({"Status": "open"}), "If you mean `status`");
    refused("a__delete_rows", json!({"table": "users", "filter": "id = 1"}), "`filter` is not a parameter");
}

#[test]
fn almost_json_runs_only_where_it_has_one_meaning() {
    let meant = json!({"name": "it's \"x\"\n}{", "loud": true});
    for text in [
        format!("```json\n{meant}\n```"),
        format!("{{}}{meant}"),
        format!("{meant}\n{meant}"),
        format!("[{meant}]"),
        Value::from(meant.to_string()).to_string(),
        r#"{'name': 'it\'s "x"\n}{', 'loud': True}"#.into(),
        "{name: \"it's \\\"x\\\"\n}{\", loud: true,}".into(),
    ] {
        assert_eq!(run(send("a__greet", text.into())).arguments(), &meant);
    }
    assert_eq!(
        run(send("a__greet", r#"{"loud": true, "loud":true}"#.into())).arguments(),
        &json!({"loud": true})
    );
    assert_eq!(run(send("a__greet", json!([]))).arguments(), &json!({}));
    for text in [
        r#"{"table": "users""#,
        r#"{"table": "users","#,
        r#"{}{"table": "users""#,
        r#"{"table": "users"}{"where": "id = 1"}"#,
        r#"{"table": "users"}, "where": "id = 1"}"#,
        r#"{"table": "users"} where id = 1"#,
        r#"{"table": users}"#,
        r#"{"table": 1 000}"#,
    ] {
        refused("a__delete_rows", text.into(), "not valid JSON");
    }
    refused("a__delete_rows", r#"{"where": "a", "wher\u0065": "b"}"#.into(), "`where` is given twice");
    refused("a__any", r#"{"rows": [{"id": 1, "id": 2}]}"#.into(), "`id` is given twice");
    refused("a__any", r#"{"id": 123456789012345678901234567890}"#.into(), "would be rounded");
}

#[test]
fn a_slip_of_type_with_one_likely_reading_is_mended_for_a_read() {
    let list = |kind: &str| json!({"type": "array", "items": {"type": kind}});
    for (property, sent, meant) in [
        (json!({"type": "integer"}), json!(null), json!({})),
        (json!({"type": "integer"}), json!("null"), json!({})),
        (json!({"enum": ["a"]}), json!(null), json!({})),
        (json!({"type": ["integer", "null"]}), json!("None"), json!({"x": null})),
        (
            json!({"items": {"properties": {"a": {"type": "string"}}}}),
            json!([{"a": null}]),
            json!({"x": [{}]}),
        ),
        (json!({"type": "boolean"}), json!("False"), json!({"x": false})),
        (json!({"enum": ["open", "closed"]}), json!("OPEN"), json!({"x": "open"})),
        (list("string"), json!("bug"), json!({"x": ["bug"]})),
        (list("string"), json!("['a', 'b']"), json!({"x": ["a", "b"]})),
        (list("integer"), json!("7"), json!({"x": [7]})),
        (list("object"), json!({"a": 1}), json!({"x": [{"a": 1}]})),
    ] {
        let call = run(read_one(property, sent));
        assert!(call.arguments() == &meant && call.repairs()[0].starts_with("/x"), "{call:?}");
    }
}

#[test]
fn a_slip_of_type_with_several_readings_is_never_guessed() {
    let strings = json!({"type": "array", "items": {"type": "string"}});
    for (property, sent) in [
        (json!({"type": ["string", "null"]}), json!(null)),
        (json!({"type": "string"}), json!("null")),
        (json!({"type": "string"}), json!(1.10)),
        (json!({"type": "string"}), json!(["a"])),
        (json!({"type": "integer"}), json!("")),
        (json!({"type": "boolean"}), json!(1)),
        (json!({"enum": ["m", "s"]}), json!("M")),
        (json!({"enum": ["Open", "open"]}), json!("OPEN")),
        (json!({"anyOf": [{"enum": ["open"]}, {"type": "string"}]}), json!("OPEN")),
        (json!({"properties": {"a": {"type": "string"}}, "required": ["a"]}), json!({"a": null})),
        (json!({"additionalProperties": {"type": "string"}}), json!({"a": null})),
        (strings.clone(), json!("a,b")),
        (strings.clone(), json!("ls -l")),
        (strings.clone(), json!("")),
        (strings, json!(["a", null])),
    ] {
        match check_one(property, sent.clone()) {
            Verdict::Run(call) => assert_eq!(call.arguments(), &json!({"x": sent})),
            refused => assert_eq!(refusal(refused), Refusal::InvalidArguments),
        }
    }
}

#[test]
#[ignore = "needs the shared suites"]
fn valid_calls_of_real_tools_run_unchanged_and_mangled_ones_run_the_same() {
    let folder =
        std::path::Path::new(&std::env::var("TOOL_ATTENTION_SHARED").unwrap()).join("suites/workday");
    let read = |file| std::fs::read_to_string(folder.join(file)).unwrap();
    let registry = tool_attention::ToolRegistry::builder().catalogue_json(&read("tools.json")).unwrap();
    let host = Host::with(Gate::new(registry.build().unwrap()), Dialect::Anthropic, |loader| {
        loader.signatures(false).run_unloaded(true)
    });
    let tasks: Vec<Value> =
        read("tasks.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let steps = tasks.iter().flat_map(|task| items(&task["turns"])).flat_map(|turn| items(&turn["steps"]));
    let steps: Vec<_> = steps.filter(|step| step["arguments"].is_object()).collect();
    assert!(steps.len() > 250);
    for step in steps {
        let (name, meant) = (&step["tool"], &step["arguments"]);
        let shouted: Value = meant
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, value)| (key.to_uppercase(), value.clone()))
            .collect();
        for (form, sent) in
            [meant.clone(), json!({"name": name, "arguments": meant}), shouted].into_iter().enumerate()
        {
            match host.clone().check("call_tool", json!({"name": name, "arguments": sent})) {
                Verdict::Run(call) | Verdict::Confirm(call) => {
                    assert!(call.arguments() == meant && (form > 0 || call.repairs().is_empty()), "{call:?}");
                }
                refused => assert!(form > 0, "{refused:?}"),
            }
        }
    }
}

#[test]
fn any_arguments_survive_a_fence_and_none_runs_once_it_is_cut_off() {
    fn random_object(random: &mut fastrand::Rng, depth: usize) -> Value {
        let pieces = ["a", "'", "\"", "\\", "\n", "}", "{", ",", ":", "True", "```", "天"];
        let entry = |_| {
            let text: String = (0..random.usize(..4)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let value = match random.usize(..if depth == 0 { 2 } else { 4 }) {
                0 => json!(text),
                1 => json!(random.i64(..)),
                2 => json!([random_object(random, depth - 1), null, 0.5]),
                _ => random_object(random, depth - 1),
            };
            (text, value)
        };
        (0..3).map(entry).collect()
    }
    let gate = Gate::new(registry(&[("a", vec![open_tool("any", "")])]));
    let host = Host::with(gate, Dialect::Anthropic, |loader| loader.signatures(false).run_unloaded(true));
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let meant = random_object(&mut random, 2);
        let text = format!("{meant:#}");
        assert_eq!(
            run(host.clone().check("a__any", format!("```json\n{text}\n```").into())).arguments(),
            &meant
        );
        let cut: String = text.chars().take(random.usize(1..text.chars().count())).collect();
        assert_eq!(refusal(host.clone().check("a__any", cut.into())), Refusal::InvalidArguments);
    }
}
