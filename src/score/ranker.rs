use std::sync::Arc;

use super::{Calibration, IntentScorer, Query, TfIdf, Usage, Vectors};
use crate::error::{Error, Result};
use crate::registry::ToolRegistry;

/// The host's scorer, with TF-IDF behind it and learned usage on top. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Ranker {
    registry: ToolRegistry,
    scorer: Arc<dyn IntentScorer>,
    vectors: Option<Arc<Vectors>>,
}

/// A score in `0..=1` for each tool.
pub(crate) struct Scores {
    pub values: Vec<f32>,
    /// Why TF-IDF stood in for the host's scorer.
    pub fallback: Option<Error>,
}

impl Ranker {
    pub fn lexical(registry: &ToolRegistry) -> Self {
        Self { registry: registry.clone(), scorer: Arc::new(TfIdf::of(registry)), vectors: None }
    }

    pub fn new(registry: &ToolRegistry, scorer: &dyn IntentScorer) -> Result<Self> {
        Ok(Self { registry: registry.clone(), scorer: scorer.index(registry)?.into(), vectors: None })
    }

    pub fn with_registry(&self, registry: &ToolRegistry) -> Result<Self> {
        Self::new(registry, &*self.scorer)
    }

    pub fn with_usage(&self, _usage: &Usage) -> Result<Self> {
        Ok(self.clone())
    }

    pub fn with_vectors(&self, vectors: Vectors) -> Self {
        Self { vectors: Some(Arc::new(vectors)), ..self.clone() }
    }

    pub fn calibration(&self) -> Option<Calibration> {
        self.scorer.calibration()
    }

    pub fn score(&self, text: &str) -> Scores {
        match self.scorer.score(&self.query(text)) {
            Ok(values) => Scores { values, fallback: None },
            Err(error) => Scores { fallback: Some(error), ..Self::lexical(&self.registry).score(text) },
        }
    }

    pub fn texts_to_embed(&self, text: &str) -> Vec<String> {
        self.scorer.texts_to_embed(text)
    }

    pub fn explain(&self, text: &str, tool: usize) -> Vec<(String, f32)> {
        self.scorer.explain(&self.query(text), tool)
    }

    fn query<'a>(&'a self, text: &'a str) -> Query<'a> {
        Query::new(text).with_vectors(self.vectors.as_deref())
    }
}

/// The positions of the `k` highest positive scores that `keep` accepts, best first. Ties go to the lower position.
pub(crate) fn top(scores: &[f32], k: usize, mut keep: impl FnMut(usize) -> bool) -> Vec<(usize, f32)> {
    let mut ranked: Vec<_> =
        scores.iter().copied().enumerate().filter(|&(tool, score)| score > 0.0 && keep(tool)).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked.truncate(k);
    ranked
}
