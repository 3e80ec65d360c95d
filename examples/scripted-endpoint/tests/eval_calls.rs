//! Runs the `eval calls` command against a model that follows a script.

use std::env;
use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use scripted_endpoint::{Endpoint, assert_has};
use serde_json::{Value, json};

fn file() -> PathBuf {
    PathBuf::from(env::var_os("TOOL_ATTENTION_SHARED").expect("TOOL_ATTENTION_SHARED is not set"))
        .join("calls/bfcl.jsonl")
}

fn start(model: &Endpoint) -> Child {
    Command::new(env::var_os("TOOL_ATTENTION_EVAL").expect("TOOL_ATTENTION_EVAL is not set"))
        .arg("calls")
        .arg(file())
        .args(["--endpoint", &model.url(), "--model", "scripted", "--json"])
        .env_remove("OPENAI_API_KEY")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// The first accepted value of each key that has one.
fn right(accepted: &Value) -> Value {
    match accepted {
        Value::Object(fields) => {
            let chosen = |(key, values): (&String, &Value)| {
                let values = values.as_array().unwrap();
                (!values.contains(&json!(""))).then(|| (key.clone(), right(&values[0])))
            };
            Value::Object(fields.iter().filter_map(chosen).collect())
        }
        Value::Array(items) => items.iter().map(right).collect(),
        scalar => scalar.clone(),
    }
}

#[test]
#[ignore = "needs the built `eval` example in TOOL_ATTENTION_EVAL, and the requests in TOOL_ATTENTION_SHARED"]
fn each_form_is_scored_by_what_the_model_did() {
    let mut model = Endpoint::start();
    let eval = start(&model);
    let text = fs::read_to_string(file()).unwrap();
    let requests: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let mut refusals = 0.0;
    for (number, request) in requests.iter().enumerate() {
        let arguments = right(&request["accepted"]);
        let tools = request["tools"].as_array().unwrap();
        let tool = tools.iter().find(|tool| tool["name"] == request["tool"]).unwrap();
        let declared = model.request()["tools"].as_array().unwrap();
        assert_eq!(declared.last().unwrap()["function"]["name"], "read_result");
        assert_eq!(declared.len(), tools.len() + 1, "in request {number}");
        let is_it = |function: &&Value| {
            function["name"] == format!("api__{}", tool["name"].as_str().unwrap())
                || (function["description"] == tool["description"]
                    && function["parameters"] == tool["inputSchema"])
        };
        let name = declared.iter().map(|declared| &declared["function"]).find(is_it).unwrap()["name"].clone();
        let by_proxy = |arguments: &Value| [("call_tool", json!({"name": name, "arguments": arguments}))];
        model.send_calls(&[(name.as_str().unwrap(), arguments.clone())]);

        assert_eq!(model.declared(), ["find_tools", "call_tool", "read_result"]);
        if number % 10 == 0 {
            model.say("I would rather not.");
        } else {
            model.send_calls(&by_proxy(&arguments));
        }

        let index = model.request()["messages"][0]["content"].as_str().unwrap();
        let line = index.lines().find(|line| line.split(['(', ' ', ',']).any(|word| name == word)).unwrap();
        if !line.starts_with(&format!("{}(", name.as_str().unwrap())) {
            refusals += 1.0;
            assert_has(model.call_by_proxy(name.as_str().unwrap(), arguments.clone()), "was not loaded");
        } else if number % 4 == 0 {
            refusals += 1.0;
            let mut guess = arguments.clone();
            guess["guessed"] = true.into();
            assert_has(model.call_by_proxy(name.as_str().unwrap(), guess), "guessed");
        }
        model.send_calls(&by_proxy(&arguments));
    }
    let output = eval.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let figures = |form: &str| {
        ["right_at_once", "right_after_refusal", "input_tokens"]
            .map(|key| report["forms"][form][key].as_f64().unwrap())
    };
    assert_eq!(report["requests"], 100);
    assert_eq!(figures("declared"), [1.0, 1.0, 2_000.0]);
    assert_eq!(figures("definitions"), [0.9, 0.9, 2_000.0]);
    assert_eq!(figures("signatures"), [(100.0 - refusals) / 100.0, 1.0, 2_000.0 + 20.0 * refusals]);
    assert!((25.0..30.0).contains(&refusals), "{refusals}");
}

#[test]
#[ignore = "needs the built `eval` example in TOOL_ATTENTION_EVAL, and the requests in TOOL_ATTENTION_SHARED"]
fn an_endpoint_that_refuses_the_key_ends_the_run_with_its_message() {
    let mut model = Endpoint::start();
    let eval = start(&model);
    model.fail(401, "Incorrect key");
    let output = eval.wait_with_output().unwrap();
    assert!(!output.status.success() && output.stdout.is_empty());
    assert_has(String::from_utf8_lossy(&output.stderr), "Incorrect key");
}
