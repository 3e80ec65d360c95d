use std::any::Any;

use super::{Calibration, Vectors, View, Visibility};
use crate::error::Error;
use crate::registry::ToolRegistry;

/// Says how well each tool fits some text.
///
/// Give one to [`GateBuilder::scorer`](crate::gate::GateBuilder::scorer). Only [`index`](Self::index) and
/// [`score`](Self::score) are required; `examples/custom_scorer.rs` has a whole scorer.
pub trait IntentScorer: Any + Send + Sync {
    /// Returns a scorer for `registry`, reusing what it can of this one's index.
    ///
    /// # Errors
    /// If the catalogue cannot be indexed.
    fn index(&self, registry: &ToolRegistry) -> Result<Box<dyn IntentScorer>, Error>;

    /// Returns a score in `0..=1` for each tool, in the order of [`ToolRegistry::tools`].
    ///
    /// # Errors
    /// If this query cannot be scored. The gate then uses TF-IDF, and reports it.
    fn score(&self, query: &Query<'_>) -> Result<Vec<f32>, Error>;

    /// The weights that turn this scorer's scores into probabilities, if it has any.
    fn calibration(&self) -> Option<Calibration> {
        None
    }

    /// How far the scores for `query` can be trusted, in `0..=1`. A [`Hybrid`](super::Hybrid) scales this scorer's weight by it.
    fn confidence(&self, _query: &Query<'_>) -> f32 {
        1.0
    }

    /// The texts whose vectors [`score`](Self::score) will look for in the query.
    fn texts_to_embed(&self, _text: &str) -> Vec<String> {
        Vec::new()
    }

    /// The terms behind the score of the tool at position `tool`, with what each adds.
    fn explain(&self, _query: &Query<'_>, _tool: usize) -> Vec<(String, f32)> {
        Vec::new()
    }
}

/// For a scorer that is chosen at run time.
impl IntentScorer for Box<dyn IntentScorer> {
    fn index(&self, registry: &ToolRegistry) -> Result<Box<dyn IntentScorer>, Error> {
        (**self).index(registry)
    }

    fn score(&self, query: &Query<'_>) -> Result<Vec<f32>, Error> {
        (**self).score(query)
    }

    fn calibration(&self) -> Option<Calibration> {
        (**self).calibration()
    }

    fn confidence(&self, query: &Query<'_>) -> f32 {
        (**self).confidence(query)
    }

    fn texts_to_embed(&self, text: &str) -> Vec<String> {
        (**self).texts_to_embed(text)
    }

    fn explain(&self, query: &Query<'_>, tool: usize) -> Vec<(String, f32)> {
        (**self).explain(query, tool)
    }
}

/// The scorer's answer, if it is one score in `0..=1` for each of `tools` tools. Rounding errors are forgiven.
pub(super) fn checked_scores(
    scorer: &dyn IntentScorer,
    query: &Query<'_>,
    tools: usize,
) -> Result<Vec<f32>, Error> {
    const SLACK: f32 = 1e-3;
    let mut scores = scorer.score(query)?;
    if scores.len() != tools {
        return Err(Error::scorer(format!("the scorer gave {} scores for {tools} tools", scores.len())));
    }
    if let Some(score) = scores.iter().find(|score| !(-SLACK..=1.0 + SLACK).contains(*score)) {
        return Err(Error::scorer(format!("the scorer gave the score {score}; scores must lie in 0..=1")));
    }
    scores.iter_mut().for_each(|score| *score = score.clamp(0.0, 1.0));
    Ok(scores)
}

/// The text to score, with any vectors that the host supplied for it.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub(super) text: &'a str,
    pub(super) vectors: Option<&'a Vectors>,
    /// The gate's lexical index as the agent meets it, where a gate asks.
    pub(super) view: Option<&'a View<'a>>,
}

impl<'a> Query<'a> {
    /// A query without vectors.
    pub fn new(text: &'a str) -> Self {
        Self { text, vectors: None, view: None }
    }

    /// Which of a scorer's `tools` count. A scorer inside one of the host's may have indexed another registry than the gate's.
    pub(super) fn visibility(&self, tools: usize) -> Visibility {
        let of_agent = self.view.map(View::visibility).filter(|visibility| visibility.tools == tools);
        of_agent.cloned().unwrap_or_else(|| Visibility::all(tools))
    }

    /// The text. The gate passes on at most 2,000 bytes: of a long message, the prose at its two ends.
    pub fn text(&self) -> &'a str {
        self.text
    }

    /// What the host passed to [`Gate::with_vectors`](crate::Gate::with_vectors).
    pub fn vectors(&self) -> Option<&'a Vectors> {
        self.vectors
    }
}

debug_fields!(Query<'_>, |query| text: query.text);
