use std::path::PathBuf;
use std::{env, fs};

use tool_attention::Gate;
use tool_attention::eval::{Recall, Suite};

fn suites() -> PathBuf {
    PathBuf::from(env::var_os("TOOL_ATTENTION_SHARED").expect("set TOOL_ATTENTION_SHARED")).join("suites")
}

fn recall(gate: &Gate, suite: &Suite) -> f64 {
    Recall::measure(gate, suite).unwrap().recall_at_10
}

#[test]
#[ignore = "needs TOOL_ATTENTION_SHARED"]
fn tf_idf_keeps_its_mean_recall() {
    let folders = fs::read_dir(suites()).unwrap().map(|entry| entry.unwrap().path());
    let suites = folders.filter(|folder| folder.is_dir()).map(|folder| Suite::open(folder).unwrap());
    let recalls: Vec<_> = suites.map(|suite| recall(&Gate::new(suite.registry().clone()), &suite)).collect();
    assert!(recalls.iter().sum::<f64>() / recalls.len() as f64 >= 0.65, "{recalls:?}");
}

#[cfg(feature = "load-dynamic")]
#[test]
#[ignore = "needs TOOL_ATTENTION_SHARED, TOOL_ATTENTION_MODEL and ORT_DYLIB_PATH"]
fn an_english_model_does_not_drag_a_hybrid_down_on_korean() {
    use tool_attention::score::{EmbeddingScorer, Hybrid, OnnxEmbedder, TfIdf};

    let suite = Suite::open(suites().join("functionchat-ko")).unwrap();
    let model = env::var_os("TOOL_ATTENTION_MODEL").expect("set TOOL_ATTENTION_MODEL");
    let dense = EmbeddingScorer::new(OnnxEmbedder::load(model).unwrap());
    let hybrid =
        Gate::builder(suite.registry().clone()).scorer(Hybrid::new(TfIdf::new(), dense)).build().unwrap();
    let (lexical, hybrid) = (recall(&Gate::new(suite.registry().clone()), &suite), recall(&hybrid, &suite));
    assert!(hybrid > lexical - 0.03, "{hybrid} against {lexical}");
}
