use std::sync::Arc;

use super::learned::Learned;
use super::scorer::checked_scores;
use super::{Calibration, IntentScorer, Query, TfIdf, Usage, Vectors, View, Visibility};
use crate::error::{Error, Result};
use crate::registry::ToolRegistry;
use crate::text::bounded::BoundedText;

/// The host's scorer, with TF-IDF behind it and learned usage on top. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Ranker {
    registry: ToolRegistry,
    scorer: Arc<dyn IntentScorer>,
    lexical: TfIdf,
    learned: Option<Arc<Learned>>,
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
        let lexical = TfIdf::new().for_registry(registry);
        Self {
            registry: registry.clone(),
            scorer: Arc::new(lexical.clone()),
            lexical,
            learned: None,
            vectors: None,
        }
    }

    pub fn new(registry: &ToolRegistry, scorer: &dyn IntentScorer) -> Result<Self> {
        Self::indexed(registry, scorer, &TfIdf::new())
    }

    pub fn with_registry(&self, registry: &ToolRegistry) -> Result<Self> {
        let learned = self.learned.as_ref().map(|old| Arc::new(old.for_registry(registry)));
        Ok(Self { learned, ..Self::indexed(registry, &*self.scorer, &self.lexical)? })
    }

    /// Both scorers reuse what they can of their present index.
    fn indexed(registry: &ToolRegistry, scorer: &dyn IntentScorer, lexical: &TfIdf) -> Result<Self> {
        let scorer: Arc<dyn IntentScorer> = scorer.index(registry)?.into();
        let lexical = TfIdf::within(&*scorer).cloned().unwrap_or_else(|| lexical.for_registry(registry));
        Ok(Self { registry: registry.clone(), scorer, lexical, learned: None, vectors: None })
    }

    pub fn with_usage(&self, usage: &Usage) -> Self {
        Self { learned: Some(Arc::new(Learned::new(usage, &self.registry))), ..self.clone() }
    }

    pub fn with_vectors(&self, vectors: Vectors) -> Self {
        Self { vectors: Some(Arc::new(vectors)), ..self.clone() }
    }

    /// Whether the host's scorer is TF-IDF itself.
    pub fn is_lexical(&self) -> bool {
        (&*self.scorer as &dyn std::any::Any).is::<TfIdf>()
    }

    pub fn calibration(&self) -> Option<Calibration> {
        self.scorer.calibration()
    }

    /// This ranker for a model that may know only of the `listed` tools.
    #[cfg(feature = "eval")]
    pub fn among(&self, listed: &dyn Fn(usize) -> bool) -> Ranking<'_> {
        self.within(Visibility::new(self.registry.tools().len(), None, listed))
    }

    pub fn within(&self, visibility: Visibility) -> Ranking<'_> {
        Ranking { ranker: self, lexical: self.lexical.view(visibility) }
    }

    /// Which tools have every term of `word` in their text or their server's name.
    pub fn containing(&self, word: &str) -> Vec<bool> {
        self.lexical.containing(word)
    }

    pub fn texts_to_embed(&self, text: &str) -> Vec<String> {
        self.scorer.texts_to_embed(BoundedText::new(text).text())
    }
}

/// A [`Ranker`] as one agent meets it.
pub(crate) struct Ranking<'a> {
    pub ranker: &'a Ranker,
    /// TF-IDF, whatever the host's scorer is. It costs no pass of a model.
    pub lexical: View<'a>,
}

impl Ranking<'_> {
    pub fn score(&self, text: &str) -> Scores {
        let request = BoundedText::new(text);
        let query = self.query(request.text());
        let mut scores = self.unlearned(&query);
        if let Some(learned) = &self.ranker.learned {
            learned.raise(query.text(), self.lexical.visibility(), &mut scores.values);
        }
        scores
    }

    pub fn lexical_scores(&self, text: &str) -> Vec<f32> {
        self.lexical.scores(text)
    }

    pub fn explain(&self, text: &str, tool: usize) -> Vec<(String, f32)> {
        let (ranker, request) = (self.ranker, BoundedText::new(text));
        let query = self.query(request.text());
        let of_tool = |scores: &Scores| scores.values.get(tool).copied().unwrap_or_default();
        let unlearned = self.unlearned(&query);
        let scorer = if unlearned.fallback.is_some() { &ranker.lexical } else { &*ranker.scorer };
        let mut terms = scorer.explain(&query, tool);
        let gain = ranker.learned.as_ref().map(|_| of_tool(&self.score(text)) - of_tool(&unlearned));
        terms.extend(gain.filter(|&gain| gain > 0.0).map(|gain| ("(learned from use)".to_owned(), gain)));
        terms
    }

    fn unlearned(&self, query: &Query<'_>) -> Scores {
        match checked_scores(&*self.ranker.scorer, query, self.ranker.registry.tools().len()) {
            Ok(values) => Scores { values, fallback: None },
            Err(error) => Scores { values: self.lexical.scores(query.text()), fallback: Some(error) },
        }
    }

    fn query<'a>(&'a self, text: &'a str) -> Query<'a> {
        let mut query = Query::new(text).with_vectors(self.ranker.vectors.as_deref());
        query.view = Some(&self.lexical);
        query
    }
}
