//! An async host computes every vector itself. The gate never waits for the network, and no lock spans an await.
//!
//! `cargo run --example remote_embedder --features embedding`

use std::error::Error;
use std::time::Duration;

use indicatif::ProgressBar;
use serde_json::json;
use tool_attention::gate::Settings;
use tool_attention::score::{EmbeddingScorer, Hybrid, TfIdf, Vectors};
use tool_attention::{Agent, Dialect, Gate, LazyLoader, ToolCall, ToolRegistry, Verdict};

type Failure = Box<dyn Error + Send + Sync>;

const BATCH: usize = 16;
/// Past this, a request is better served by words alone.
const PATIENCE: Duration = Duration::from_millis(500);

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let registry = ToolRegistry::builder().catalogue_json(include_str!("data/tools.json"))?.build()?;

    // Keep the scorer. When the catalogue changes, repeat this loop and call `gate.with_registry`.
    let scorer = EmbeddingScorer::without_embedder("letter-triples-1");
    let texts = scorer.tool_texts_to_embed(&registry);
    let bar = ProgressBar::new(texts.len() as u64);
    for batch in texts.chunks(BATCH) {
        scorer.add_vectors(embed(batch).await?)?;
        bar.inc(batch.len() as u64);
    }
    bar.finish_and_clear();

    let gate = Gate::builder(registry)
        .scorer(Hybrid::new(TfIdf::new(), scorer.clone()))
        .settings(Settings::new().whole_catalogue_budget(0))
        .build()?;
    let conversations = [
        ("Please track parcel 4711.", "refund a payment"),
        ("Convert 20 euros to another currency.", "schedule a meeting"),
    ]
    .map(|(message, search)| tokio::spawn(converse(gate.clone(), message, search)));
    for conversation in conversations {
        println!("{}", conversation.await??);
    }
    Ok(())
}

async fn converse(gate: Gate, message: &str, search: &str) -> Result<String, Failure> {
    let (agent, mut loader) = (Agent::new(), LazyLoader::new(Dialect::OpenAiChat));

    let request = json!({"messages": [{"role": "user", "content": message}]});
    let vectors = embed_in_time(&loader.texts_to_embed(&gate, &request)?).await;
    let prepared = loader.prepare(&gate.with_vectors(vectors), &agent, &request)?;
    let selection = prepared.report().selection();
    if let Some(cause) = selection.fallback() {
        eprintln!("scored by words alone: {cause}");
    }
    let loaded: Vec<_> = selection.tools().map(|tool| tool.id()).collect();

    // Suppose that the model answers `prepared.body()` with a search.
    let call = ToolCall::new("call_1", "find_tools", json!({"query": search}));
    let vectors = embed_in_time(&loader.search_texts_to_embed(&gate, &call)).await;
    let Verdict::Reply(reply) = loader.check(&gate.with_vectors(vectors), &agent, &call) else {
        return Err("the loader answers a search itself".into());
    };
    Ok(format!(
        "{message}\n  loaded ahead: {loaded:?}\n  search for {search:?}: {:.160}…\n",
        reply.text().replace('\n', " ")
    ))
}

/// Without its vectors, a request falls back to TF-IDF and says so.
async fn embed_in_time(texts: &[String]) -> Vectors {
    match tokio::time::timeout(PATIENCE, embed(texts)).await {
        Ok(Ok(vectors)) => vectors,
        _ => Vectors::new(),
    }
}

async fn embed(texts: &[String]) -> Result<Vectors, Failure> {
    if texts.is_empty() {
        return Ok(Vectors::new());
    }
    Ok(texts.iter().zip(call_service(texts).await?).collect())
}

/// Stands in for your provider's embeddings endpoint: it waits a little, and counts triples of letters.
async fn call_service(texts: &[String]) -> Result<Vec<Vec<f32>>, Failure> {
    tokio::time::sleep(Duration::from_millis(20)).await;
    let vector = |text: &String| {
        let mut counts = vec![0.0; 1021];
        for triple in text.to_lowercase().as_bytes().windows(3) {
            counts[triple.iter().fold(0, |hash, &byte| hash * 257 + usize::from(byte)) % 1021] += 1.0;
        }
        counts
    };
    Ok(texts.iter().map(vector).collect())
}
