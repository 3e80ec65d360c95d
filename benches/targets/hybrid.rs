//! What a hybrid `prepare` costs beyond the model's own passes.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::Path;
use std::sync::{Arc, Mutex};

use cpu_time::ThreadTime;
use serde_json::json;
use tool_attention::eval::Suite;
use tool_attention::score::{Embedder, EmbeddingScorer, Hybrid, OnnxEmbedder, TfIdf};
use tool_attention::{Agent, Dialect, Gate, LazyLoader};

use crate::measure::{Target, Unit, row, seconds};

const CONVERSATIONS: usize = 30;
const ROUNDS: usize = 5;

/// Notes the text and the time of each query's pass.
struct Timed {
    embedder: OnnxEmbedder,
    passes: Mutex<Vec<(String, f64)>>,
}

impl Timed {
    /// The time of the passes since the last call. A repeated text was not needed, so it counts once.
    fn take_needed(&self) -> f64 {
        let mut seen = BTreeSet::new();
        let passes = std::mem::take(&mut *self.passes.lock().unwrap());
        passes.into_iter().filter_map(|(text, time)| seen.insert(text).then_some(time)).sum()
    }
}

impl Embedder for Timed {
    fn model(&self) -> &str {
        self.embedder.model()
    }

    fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, tool_attention::Error> {
        self.embedder.embed(texts)
    }

    fn embed_query(&self, text: &str) -> Result<Vec<f32>, tool_attention::Error> {
        let start = ThreadTime::now();
        let vector = self.embedder.embed_query(text);
        self.passes.lock().unwrap().push((text.to_owned(), start.elapsed().as_secs_f64()));
        vector
    }
}

/// Prepares each of the user's turns, as text alone, and sums the least time that each took.
pub fn rows(suite: &Suite, model: &Path) -> Result<(), Box<dyn Error>> {
    let timed = Arc::new(Timed { embedder: OnnxEmbedder::load(model)?, passes: Mutex::default() });
    let dense = EmbeddingScorer::new(timed.clone()).english_only(timed.embedder.is_english_only());
    let (agent, mut least) = (Agent::new(), Vec::<(f64, f64)>::new());
    for _ in 0..ROUNDS {
        let with_empty_cache = Hybrid::new(TfIdf::new(), dense.clone().query_cache(2048));
        let gate = Gate::builder(suite.registry().clone()).scorer(with_empty_cache).build()?;
        let mut times = Vec::new();
        for task in suite.tasks().iter().take(CONVERSATIONS) {
            let (mut loader, mut messages) = (LazyLoader::new(Dialect::Anthropic), Vec::new());
            for turn in task.turns.as_slice() {
                messages.push(json!({"role": "user", "content": turn.user}));
                let request = json!({"messages": messages});
                times.push((
                    seconds(|| loader.prepare(&gate, &agent, &request).unwrap()),
                    timed.take_needed(),
                ));
                messages.push(
                    json!({"role": "assistant", "content": turn.assistant.as_deref().unwrap_or("Done.")}),
                );
            }
        }
        least.resize(times.len(), (f64::MAX, f64::MAX));
        for (least, time) in least.iter_mut().zip(times) {
            *least = (least.0.min(time.0), least.1.min(time.1));
        }
    }
    let mean = |part: fn(&(f64, f64)) -> f64| least.iter().map(part).sum::<f64>() / least.len() as f64;
    let means = (mean(|time| time.0), mean(|time| time.1));
    row("hybrid `prepare`, against its ONNX passes", means, Unit::Seconds, Target::AtMost(1.5));
    Ok(())
}
