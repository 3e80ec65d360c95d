use std::sync::Arc;

use super::learned::Learned;
use super::scorer::checked_scores;
use super::{IntentScorer, Query, TfIdf, Usage, Vectors, View, Visibility};
use crate::error::{Error, Result};
use crate::registry::ToolRegistry;
use crate::text::bounded::bound;

/// The host's scorer, with TF-IDF behind it and learned usage on top. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Ranker {
    registry: ToolRegistry,
    pub scorer: Arc<dyn IntentScorer>,
    pub lexical: TfIdf,
    learned: Option<Arc<Learned>>,
    vectors: Option<Arc<Vectors>>,
}

impl Ranker {
    /// `scorer` and `lexical` reuse what they can of their present index.
    pub fn new(registry: &ToolRegistry, scorer: &dyn IntentScorer, lexical: &TfIdf) -> Result<Self> {
        let scorer: Arc<dyn IntentScorer> = scorer.index(registry)?.into();
        let lexical = lexical.beside(std::slice::from_ref(&scorer), registry);
        Ok(Self { registry: registry.clone(), scorer, lexical, learned: None, vectors: None })
    }

    pub fn with_registry(&self, registry: &ToolRegistry) -> Result<Self> {
        Ok(Self { learned: self.learned.clone(), ..Self::new(registry, &*self.scorer, &self.lexical)? })
    }

    pub fn with_usage(&self, usage: &Usage) -> Self {
        Self { learned: Some(Arc::new(Learned::new(usage))), ..self.clone() }
    }

    pub fn with_vectors(&self, vectors: Vectors) -> Self {
        Self { vectors: Some(Arc::new(vectors)), ..self.clone() }
    }

    /// Whether the host's scorer is TF-IDF itself.
    pub fn is_lexical(&self) -> bool {
        (&*self.scorer as &dyn std::any::Any).is::<TfIdf>()
    }

    /// This ranker with every tool listed.
    #[cfg(feature = "eval")]
    pub fn unrestricted(&self) -> Ranking<'_> {
        self.within(Visibility::all(self.lexical.tools()))
    }

    pub fn within(&self, visibility: Visibility) -> Ranking<'_> {
        Ranking { ranker: self, lexical: self.lexical.view(visibility) }
    }

    pub fn texts_to_embed(&self, text: &str) -> Vec<String> {
        self.scorer.texts_to_embed(&bound(text))
    }
}

/// A [`Ranker`] as one agent meets it.
pub(crate) struct Ranking<'a> {
    pub ranker: &'a Ranker,
    /// TF-IDF, whatever the host's scorer is. It costs no pass of a model.
    pub lexical: View<'a>,
}

impl Ranking<'_> {
    /// A score in `0..=1` for each tool, and the error for which TF-IDF stood in for the host's scorer.
    pub fn score(&self, text: &str) -> (Vec<f32>, Option<Error>) {
        let request = bound(text);
        let (mut scores, fallback) = self.unlearned(&request);
        if let Some(learned) = &self.ranker.learned {
            learned.raise(&request, &self.ranker.registry, self.lexical.visibility(), &mut scores);
        }
        (scores, fallback)
    }

    pub fn lexical_scores(&self, text: &str) -> Vec<f32> {
        if text.is_empty() { vec![0.0; self.ranker.lexical.tools()] } else { self.lexical.scores(text) }
    }

    pub fn explain(&self, text: &str, tool: usize) -> Vec<(String, f32)> {
        let (ranker, request) = (self.ranker, bound(text));
        let (unlearned, fallback) = self.unlearned(&request);
        let scorer = if fallback.is_some() { &ranker.lexical } else { &*ranker.scorer };
        let mut terms = scorer.explain(&self.query(&request), tool);
        let gain = ranker.learned.as_ref().map(|_| self.score(text).0[tool] - unlearned[tool]);
        terms.extend(gain.filter(|&gain| gain > 0.0).map(|gain| ("(learned from use)".to_owned(), gain)));
        terms
    }

    fn unlearned(&self, text: &str) -> (Vec<f32>, Option<Error>) {
        match checked_scores(&*self.ranker.scorer, &self.query(text), self.ranker.lexical.tools()) {
            Ok(scores) => (scores, None),
            Err(error) => (self.lexical.scores(text), Some(error)),
        }
    }

    fn query<'a>(&'a self, text: &'a str) -> Query<'a> {
        Query { text, vectors: self.ranker.vectors.as_deref(), view: Some(&self.lexical) }
    }
}
