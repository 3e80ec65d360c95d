use std::collections::BTreeSet;

use super::{IntentScorer, Query};
use crate::error::Error;
use crate::registry::ToolRegistry;

/// Scores by the words that a text shares with a tool.
#[derive(Clone, Debug, Default)]
pub struct TfIdf(Vec<BTreeSet<String>>);

fn words(text: &str) -> BTreeSet<String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 2).map(str::to_lowercase).collect()
}

impl TfIdf {
    /// A scorer that has indexed nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn of(registry: &ToolRegistry) -> Self {
        Self(
            registry
                .tools()
                .iter()
                .map(|tool| words(&format!("{} {}", tool.id(), tool.description())))
                .collect(),
        )
    }
}

impl IntentScorer for TfIdf {
    fn index(&self, registry: &ToolRegistry) -> Result<Box<dyn IntentScorer>, Error> {
        Ok(Box::new(Self::of(registry)))
    }

    fn score(&self, query: &Query<'_>) -> Result<Vec<f32>, Error> {
        let asked = words(query.text());
        Ok(self
            .0
            .iter()
            .map(|tool| tool.intersection(&asked).count() as f32 / asked.len().max(1) as f32)
            .collect())
    }
}
