use std::any::Any;
use std::sync::Arc;

use super::scorer::checked_scores;
use super::{Calibration, IntentScorer, Query, TfIdf};
use crate::error::{Error, ErrorKind, Result};
use crate::registry::ToolRegistry;
use crate::text::bounded::{bound, clauses};
use crate::text::distinct;

/// How much a tool's best clause counts beside the whole request.
const BEST_CLAUSE: f32 = 0.5;

/// The weighted mean of two scorers, typically [`TfIdf`] and an embedding.
///
/// Each weight is scaled by the scorer's [confidence](IntentScorer::confidence) in the query, so an
/// English model counts for little on Korean text. If either scorer fails, so does the hybrid, and
/// the gate falls back to TF-IDF.
///
/// ```
/// use serde_json::json;
/// use tool_attention::score::{Hybrid, TfIdf};
/// use tool_attention::{Agent, Gate, ToolRegistry};
///
/// # let my_scorer = TfIdf::new();
/// let tools = json!([{"name": "book_room"}, {"name": "order_lunch"}]);
/// let registry = ToolRegistry::builder().server("office", &tools)?.build()?;
/// let gate = Gate::builder(registry).scorer(Hybrid::new(TfIdf::new(), my_scorer)).build()?;
/// assert_eq!(gate.rank(&Agent::new(), "lunch for six", 1)[0].0.id().name(), "order_lunch");
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone)]
pub struct Hybrid {
    scorers: [Arc<dyn IntentScorer>; 2],
    weights: [f32; 2],
    by_clause: bool,
    /// One of `scorers` where possible. It knows which tools go together.
    pub(super) lexical: TfIdf,
}

impl Hybrid {
    /// Weighs `a` and `b` equally.
    pub fn new(a: impl IntentScorer, b: impl IntentScorer) -> Self {
        let scorers: [Arc<dyn IntentScorer>; 2] = [Arc::new(a), Arc::new(b)];
        Self { scorers, weights: [1.0; 2], by_clause: false, lexical: TfIdf::new() }
    }

    /// Sets the weights of the two scorers. Only their ratio matters, and both must be positive.
    #[must_use]
    pub fn weights(self, a: f32, b: f32) -> Self {
        Self { weights: [a, b], ..self }
    }

    /// Also asks the scorers about each clause of a request, up to twelve. [`TfIdf`] does that by
    /// itself; for an embedding it costs a pass of the model for each clause.
    #[must_use]
    pub fn by_clause(self, by_clause: bool) -> Self {
        Self { by_clause, ..self }
    }

    /// The clauses that `scorer` is asked about, besides the whole.
    fn clauses<'a>(&self, scorer: &dyn IntentScorer, request: &'a str) -> Vec<&'a str> {
        let wanted = self.by_clause && TfIdf::within(scorer).is_none();
        wanted.then(|| clauses(request)).filter(|clauses| clauses.len() > 1).unwrap_or_default()
    }

    /// Each scorer with its share of the score for `query`.
    fn shares(&self, query: &Query<'_>) -> impl Iterator<Item = (&dyn IntentScorer, f32)> {
        // The floor keeps the mean defined where neither has confidence, and stands in for NaN.
        let confidence = |scorer: &dyn IntentScorer| 1.0_f32.min(scorer.confidence(query).max(1e-3));
        let ([a, b], [weight_a, weight_b]) = (&self.scorers, self.weights);
        let share = 1.0 / (1.0 + (weight_b / weight_a) * (confidence(&**b) / confidence(&**a)));
        [(&**a, share), (&**b, 1.0 - share)].into_iter()
    }

    fn scores_of(&self, scorer: &dyn IntentScorer, query: &Query<'_>) -> Result<Vec<f32>> {
        if let Some(lexical) = (scorer as &dyn Any).downcast_ref::<TfIdf>() {
            // Scores are spread once, after the mean is taken.
            return Ok(lexical.with_view(query, |view| view.own_scores(query.text())));
        }
        let tools = self.lexical.tools();
        let mut scores = checked_scores(scorer, query, tools)?;
        let request = bound(query.text());
        let clauses = self.clauses(scorer, &request);
        if !clauses.is_empty() {
            let mut best = vec![0.0_f32; tools];
            for clause in clauses {
                let part = checked_scores(scorer, &Query { text: clause, ..*query }, tools)?;
                best.iter_mut().zip(part).for_each(|(best, part)| *best = best.max(part));
            }
            scores.iter_mut().zip(best).for_each(|(score, best)| *score += BEST_CLAUSE * (best - *score));
        }
        Ok(scores)
    }
}

impl IntentScorer for Hybrid {
    fn index(&self, registry: &ToolRegistry) -> Result<Box<dyn IntentScorer>> {
        if !self.weights.iter().all(|weight| weight.is_finite() && *weight > 0.0) {
            let message = format!("a hybrid's weights must be positive and finite, not {:?}", self.weights);
            return Err(Error::new(ErrorKind::Configuration, message));
        }
        let [a, b] = &self.scorers;
        let scorers: [Arc<dyn IntentScorer>; 2] = [a.index(registry)?.into(), b.index(registry)?.into()];
        Ok(Box::new(Self { lexical: self.lexical.beside(&scorers, registry), scorers, ..*self }))
    }

    fn score(&self, query: &Query<'_>) -> Result<Vec<f32>> {
        let mut mean = vec![0.0; self.lexical.tools()];
        for (scorer, share) in self.shares(query) {
            let scores = self.scores_of(scorer, query)?;
            mean.iter_mut().zip(scores).for_each(|(mean, score)| *mean += share * score);
        }
        self.lexical.with_view(query, |view| view.spread(&mut mean));
        Ok(mean)
    }

    fn calibration(&self) -> Option<Calibration> {
        // A scorer without weights of its own may score on any scale.
        let is_calibrated = self.scorers.iter().all(|scorer| scorer.calibration().is_some());
        is_calibrated.then(|| Calibration::built_in(include_str!("weights/hybrid.json")))
    }

    fn texts_to_embed(&self, text: &str) -> Vec<String> {
        let request = bound(text);
        distinct(self.scorers.iter().flat_map(|scorer| {
            let asked = std::iter::once(text).chain(self.clauses(&**scorer, &request));
            asked.flat_map(|text| scorer.texts_to_embed(text))
        }))
    }

    fn explain(&self, query: &Query<'_>, tool: usize) -> Vec<(String, f32)> {
        let mut all = Vec::new();
        for ((scorer, share), name) in self.shares(query).zip(["(first scorer)", "(second scorer)"]) {
            let mut terms = scorer.explain(query, tool);
            if terms.is_empty() {
                let score = self.scores_of(scorer, query).ok().and_then(|scores| scores.get(tool).copied());
                terms.extend(score.filter(|&score| score > 0.0).map(|score| (name.to_owned(), score)));
            }
            all.extend(terms.into_iter().map(|(term, value)| (term, share * value)));
        }
        all.sort_by(|a, b| b.1.total_cmp(&a.1));
        all
    }
}

debug_fields!(Hybrid, |scorer| weights: scorer.weights);
