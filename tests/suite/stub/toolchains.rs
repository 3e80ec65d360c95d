//! CPython and tsc read the stubs.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::{Value, json};
use tool_attention::gate::{Policy, Rule};
use tool_attention::stub::Language;
use tool_attention::{Agent, Gate, LazyLoader, ToolCall, ToolRegistry, Verdict};

use super::{hostile_registry, registry};

fn from_environment(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("set {variable}")).into()
}

fn real_catalogues() -> ToolRegistry {
    let mut builder = ToolRegistry::builder();
    for entry in fs::read_dir(from_environment("TOOL_ATTENTION_SHARED").join("catalogues")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "json") {
            let server = path.file_stem().unwrap().to_str().unwrap();
            builder = builder.server_json(server, &fs::read_to_string(&path).unwrap()).unwrap();
        }
    }
    let registry = builder.build().unwrap();
    let only_hidden =
        registry.diagnostics().iter().all(|aside| aside.to_string().contains("hides it from models"));
    assert!(registry.tools().len() > 100 && only_hidden);
    registry
}

/// Writes the preamble, every stub and then `rest` to a file.
fn program(file_name: &str, language: Language, registry: &ToolRegistry, rest: &str) -> PathBuf {
    let stubs: String = registry.tools().iter().rev().map(|tool| language.stub(tool)).collect();
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(file_name);
    fs::write(&path, [language.preamble(), &stubs, rest].concat()).unwrap();
    path
}

fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{command:?}\n{stdout}{stderr}");
    stdout.into_owned()
}

fn assert_passes_tsc(file_name: &str, registry: &ToolRegistry, rest: &str) {
    let path = program(file_name, Language::TypeScript, registry, rest);
    let options = ["--noEmit", "--strict", "--target", "es2022", "--lib", "es2022"];
    stdout(Command::new(from_environment("TOOL_ATTENTION_TSC")).args(options).arg(path));
}

/// Resolves each function's types, calls it with every parameter, and compares what the hook receives.
fn assert_python_calls_every_stub(file_name: &str, registry: &ToolRegistry) {
    let names: Vec<_> = registry.tools().iter().map(|tool| Language::Python.identifier(tool)).collect();
    let rest = format!("{}\nasyncio.run(call_all([{}]))\n", include_str!("call_all.py"), names.join(", "));
    let path = program(file_name, Language::Python, registry, &rest);
    let printed = stdout(Command::new("python3").args(["-W", "error"]).arg(path));
    assert_eq!(printed.lines().count(), names.len());
    for (line, tool) in printed.lines().zip(registry.tools()) {
        let schema = tool.input_schema();
        let mut keys = Vec::from_iter(
            schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys()),
        );
        keys.sort();
        assert_eq!(serde_json::from_str::<Value>(line).unwrap(), json!([tool.wire_name(), keys]));
    }
}

#[test]
#[ignore = "needs the shared folder and Python"]
fn the_stubs_of_real_servers_run_under_cpython() {
    assert_python_calls_every_stub("real_stubs.py", &real_catalogues());
}

#[test]
#[ignore = "needs Python"]
fn hostile_definitions_stay_text_under_cpython() {
    assert_python_calls_every_stub("hostile_stubs.py", &hostile_registry());
}

#[test]
#[ignore = "needs the shared folder and tsc"]
fn the_stubs_of_real_servers_pass_tsc() {
    assert_passes_tsc("real_stubs.ts", &real_catalogues(), "");
}

#[test]
#[ignore = "needs tsc"]
fn hostile_definitions_stay_text_under_tsc() {
    assert_passes_tsc("hostile_stubs.ts", &hostile_registry(), "");
}

#[test]
#[ignore = "needs tsc"]
fn tsc_holds_calls_to_the_schemas() {
    let calls =
        "s__book({guests: [{age: 1n, party: [{}]}], size: null}).then(booked => booked.price.toFixed());
        // @ts-expect-error
        s__book({guests: [], size: 'huge'});
        // @ts-expect-error
        s__book({guests: [{party: [{age: 'old'}]}]});
        // @ts-expect-error
        s__book({});";
    assert_passes_tsc("typed_calls.ts", &registry(&json!([super::booking().definition()])), calls);
}

#[test]
#[ignore = "needs Python"]
fn a_python_script_calls_through_the_stubs_and_the_gate() {
    let properties = json!({"from": {}, "from_": {}, "x-y": {}, "x_y": {}, "unused": {}});
    let names = ["class", "3d-view", "a-b", "a.b", "payroll"];
    let tools = registry(
        &names.iter().map(|name| json!({"name": name, "inputSchema": {"properties": properties}})).collect(),
    );
    let functions = names.map(|name| Language::Python.identifier(tools.get(format!("s/{name}")).unwrap()));
    let rest = format!("{}\nasyncio.run(main([{}]))\n", include_str!("piped.py"), functions.join(", "));
    let path = program("piped_stubs.py", Language::Python, &tools, &rest);
    let mut python =
        Command::new("python3").arg(path).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();

    let gate = Gate::builder(tools)
        .policy(Policy::new().rule(Rule::new("s/payroll").scope("admin")))
        .build()
        .unwrap();
    let mut loader = LazyLoader::builder(None)
        .scripts(Language::Python)
        .signatures(false)
        .run_unloaded(true)
        .build()
        .unwrap();
    let script = ToolCall::new("script", "run_script", json!({}));
    let mut result = Value::Null;
    for (number, line) in BufReader::new(python.stdout.take().unwrap()).lines().enumerate() {
        let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let Some(name) = message["name"].as_str() else {
            result = message;
            break;
        };
        let call = ToolCall::new(number.to_string(), name, message["arguments"].clone()).within(&script);
        let answer = match loader.check(&gate, &Agent::new(), &call) {
            Verdict::Run(call) => {
                assert_eq!(*call.arguments(), json!({"from": u64::MAX, "from_": null, "x-y": 3, "x_y": 4}));
                json!({"result": call.tool().name()})
            }
            Verdict::Reply(reply) => json!({"error": reply.text()}),
            other => panic!("{other:?}"),
        };
        writeln!(python.stdin.as_mut().unwrap(), "{answer}").unwrap();
    }
    assert!(python.wait().unwrap().success());
    assert_eq!(result, json!(["class", "3d-view", "a-b", "a.b", "refused"]));
}
