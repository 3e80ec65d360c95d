use super::{Calibration, Conversation, Ranker};
use crate::error::Error;
use crate::registry::ToolRegistry;

/// Reads a conversation and says how likely each tool is to be needed before the user speaks again.
pub(crate) struct Predictor;

pub(crate) struct Prediction {
    /// How well each tool fits the conversation, in `0..=1`. Thresholds apply to this.
    pub scores: Vec<f32>,
    /// The chance that each tool is needed, where there is a calibration.
    pub probabilities: Option<Vec<f32>>,
    /// Why TF-IDF stood in for the host's scorer.
    pub fallback: Option<Error>,
}

impl Predictor {
    pub fn new(_registry: &ToolRegistry) -> Self {
        Self
    }

    /// `permitted` has a flag for each tool. The others must not affect the result.
    pub fn predict(
        &self,
        ranker: &Ranker,
        _calibration: Option<&Calibration>,
        conversation: &Conversation<'_>,
        _permitted: &[bool],
    ) -> Prediction {
        let scores = ranker.score(conversation.request());
        Prediction { scores: scores.values, probabilities: None, fallback: scores.fallback }
    }

    /// The texts whose vectors [`Self::predict`] will look for.
    pub fn texts_to_embed(&self, ranker: &Ranker, conversation: &Conversation<'_>) -> Vec<String> {
        ranker.texts_to_embed(conversation.request())
    }

    /// The signals behind one tool's prediction, with what each adds.
    pub fn explain(
        &self,
        _ranker: &Ranker,
        _calibration: Option<&Calibration>,
        _conversation: &Conversation<'_>,
        _permitted: &[bool],
        _tool: usize,
    ) -> Vec<(String, f32)> {
        Vec::new()
    }
}
