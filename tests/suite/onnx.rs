use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use serde::Deserialize;
use serde_json::json;
use tool_attention::score::{Embedder, EmbeddingScorer, OnnxEmbedder, Pooling};
use tool_attention::{Agent, Gate, ToolRegistry};

fn model() -> PathBuf {
    env::var_os("TOOL_ATTENTION_MODEL").expect("TOOL_ATTENTION_MODEL names the model's folder").into()
}

fn cosine(a: &[f32], b: &[f32]) -> f32 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    assert_eq!(a.len(), b.len());
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()
}

/// A fresh folder that holds `files`, and copies of the real model's `copied`.
fn folder(name: &str, copied: &[&str], files: &[(&str, &str)]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("onnx").join(name);
    let _ = fs::remove_dir_all(&folder);
    for sub in ["onnx", "1_Pooling"] {
        fs::create_dir_all(folder.join(sub)).unwrap();
    }
    for file in copied {
        fs::copy(model().join(file), folder.join(file)).unwrap();
    }
    for (file, text) in files {
        fs::write(folder.join(file), text).unwrap();
    }
    folder
}

/// ONNX Runtime starts once in a process, so a test of its start runs again in a process of its own.
fn is_in_own_process() -> bool {
    if env::var_os("IN_OWN_PROCESS").is_some() {
        return true;
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child
        .args(["--include-ignored", "--exact", thread::current().name().unwrap()])
        .env("IN_OWN_PROCESS", "1");
    let output = String::from_utf8(child.output().unwrap().stdout).unwrap();
    assert!(output.contains("ok. 1 passed"), "{output}");
    false
}

pub fn assert_matches_python(model: &Path) {
    #[derive(Deserialize)]
    struct Case {
        pooling: String,
        text: String,
        repeat: usize,
        vector: Vec<f32>,
    }
    let cases: Vec<Case> = serde_json::from_str(include_str!("../fixtures/onnx_vectors.json")).unwrap();
    let builder = OnnxEmbedder::builder(model);
    let builders = [
        ("mean", builder.clone()),
        ("first", builder.clone().pooling(Pooling::First)),
        ("last", builder.pooling(Pooling::Last)),
    ];
    for (pooling, builder) in builders {
        let embedder = builder.load().unwrap();
        for case in &cases {
            let vectors = embedder.embed(&[&case.text.repeat(case.repeat)]).unwrap();
            // Processors round differently, and int8 magnifies that. Another pooling agrees by 0.84 at most.
            let agreement = cosine(&vectors[0], &case.vector);
            println!("{pooling} against {}: {agreement}", case.pooling);
            assert_eq!(agreement > 0.98, case.pooling == pooling, "{pooling}, {}: {agreement}", case.text);
        }
    }
}

#[test]
#[ignore = "needs the model and ONNX Runtime"]
fn vectors_match_the_python_runtime() {
    assert_matches_python(&model());
}

#[test]
#[ignore = "needs the model and ONNX Runtime"]
fn a_request_finds_a_tool_with_which_it_shares_no_word() {
    let tools = json!([
        {"name": "forecast", "description": "Get weather predictions."},
        {"name": "transfer", "description": "Send money between bank accounts."},
        {"name": "play", "description": "Start music playback."},
    ]);
    let registry = ToolRegistry::builder().server("home", &tools).unwrap().build().unwrap();
    let scorer = EmbeddingScorer::new(OnnxEmbedder::load(model()).unwrap());
    let gate = Gate::builder(registry).scorer(scorer).build().unwrap();
    let log = "2026-03-01T10:00:00Z INFO worker=7 job=a81f3 elapsed=31ms status=200\n".repeat(15_000);
    let question = "Will I need an umbrella tomorrow?";
    for text in [question.to_owned(), format!("{question}\n{log}"), format!("{log}{question}")] {
        assert_eq!(gate.rank(&Agent::new(), &text, 1)[0].0.id(), &"home/forecast");
    }
    assert_eq!(gate.rank(&Agent::new(), "I want to hear some jazz", 1)[0].0.id(), &"home/play");
}

#[test]
#[ignore = "needs the model and ONNX Runtime"]
fn a_vector_depends_on_neither_its_batch_nor_its_thread() {
    let embedder = OnnxEmbedder::builder(model()).sessions(2).indexing_threads(3).load().unwrap();
    let texts = ["one", "a rather longer text about invoices", "", "three", "four", "five", "six"];
    let singly: Vec<_> = texts.iter().map(|text| embedder.embed_query(text).unwrap()).collect();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert!(embedder.embed(&texts).unwrap() == singly));
        }
    });
    assert!(embedder.embed(&[]).unwrap().is_empty());
}

#[test]
#[ignore = "needs the model and ONNX Runtime"]
fn past_the_token_limit_a_tool_keeps_its_start_and_a_query_both_ends() {
    let embedder = OnnxEmbedder::builder(model()).max_tokens(8).load().unwrap();
    let (long, vector) = ("a b c d e f g h i j k", |text| embedder.embed(&[text]).unwrap().remove(0));
    assert!(vector(long) == vector("a b c d e f"));
    assert!(embedder.embed_query(long).unwrap() == vector("a b c i j k"));
}

#[test]
#[ignore = "needs the model and ONNX Runtime"]
fn a_model_is_known_by_its_content_and_its_declared_pooling() {
    let files = ["tokenizer.json", "onnx/model_quantized.onnx"];
    let pooling = ("1_Pooling/config.json", "\u{feff}{\"pooling_mode_cls_token\": true}\r\n");
    let declared = OnnxEmbedder::load(folder("pooling", &files, &[pooling])).unwrap();
    let chosen = OnnxEmbedder::builder(model()).pooling(Pooling::First).load().unwrap();
    assert_eq!(declared.model(), chosen.model());
    // Saved vectors are tied to this name.
    assert!(chosen.model().ends_with("-first-256"), "{}", chosen.model());
    assert_ne!(declared.model(), OnnxEmbedder::load(model()).unwrap().model());
}

#[test]
fn a_missing_model_says_what_the_folder_should_hold() {
    let weights = ("model.onnx", "");
    let cases = [
        (PathBuf::from("no/such/folder"), "no/such/folder"),
        (folder("empty", &[], &[]), "no ONNX file"),
        (folder("no-tokenizer", &[], &[weights]), "tokenizer.json`: "),
        (folder("bad-tokenizer", &[], &[weights, ("tokenizer.json", "{")]), "line 1"),
    ];
    for (folder, cause) in cases {
        let error = OnnxEmbedder::load(folder).unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains("onnx/model_quantized.onnx"), "{error}");
    }
}

#[test]
#[ignore = "needs the model and ONNX Runtime"]
fn damaged_weights_and_too_high_a_token_limit_are_errors() {
    let pointer = ("model.onnx", "version https://git-lfs.github.com/spec/v1\n");
    let error = OnnxEmbedder::load(folder("pointer", &["tokenizer.json"], &[pointer])).unwrap_err();
    assert!(error.to_string().contains("model.onnx`: "), "{error}");

    let embedder = OnnxEmbedder::builder(model()).max_tokens(1000).sessions(1).load().unwrap();
    let error = embedder.embed_query(&"word ".repeat(600)).unwrap_err();
    assert!(error.to_string().contains("max_tokens"), "{error}");
    assert!(embedder.embed_query("word").is_ok());
}

#[test]
#[ignore = "needs the model and ONNX Runtime"]
fn a_missing_runtime_says_how_to_get_one_and_a_retry_works() {
    if is_in_own_process() {
        let error = OnnxEmbedder::builder(model()).library("/no/such/libonnxruntime.so").load().unwrap_err();
        assert!(error.to_string().contains("ORT_DYLIB_PATH"), "{error}");
        drop(OnnxEmbedder::load(model()).unwrap());
        OnnxEmbedder::load(model()).unwrap();
    }
}

#[test]
#[cfg(feature = "unstable-ort")]
#[ignore = "needs the model and ONNX Runtime"]
fn a_host_that_started_ort_itself_passes_its_environment() {
    if is_in_own_process() {
        let environment = ort::init_from(env::var("ORT_DYLIB_PATH").unwrap())
            .unwrap()
            .with_telemetry(false)
            .build()
            .unwrap();
        let error = OnnxEmbedder::load(model()).unwrap_err();
        assert!(error.to_string().contains("OnnxBuilder::environment"), "{error}");
        OnnxEmbedder::builder(model()).environment(environment).load().unwrap();
    }
}
