use std::fmt;
use std::sync::Arc;

use super::{Gate, Policy, Predicates, Settings, Situation};
use crate::error::Result;
use crate::registry::ToolRegistry;
use crate::score::{Calibration, IntentScorer, Ranker};

/// Configures a [`Gate`].
#[must_use]
pub struct GateBuilder {
    registry: ToolRegistry,
    scorer: Option<Box<dyn IntentScorer>>,
    calibration: Option<Calibration>,
    policy: Policy,
    settings: Settings,
    predicates: Predicates,
}

impl GateBuilder {
    pub(super) fn new(registry: ToolRegistry) -> Self {
        Self {
            registry,
            scorer: None,
            calibration: None,
            policy: Policy::new(),
            settings: Settings::new(),
            predicates: Predicates::new(),
        }
    }

    /// Scores with `scorer` in place of TF-IDF.
    pub fn scorer(mut self, scorer: impl IntentScorer) -> Self {
        self.scorer = Some(Box::new(scorer));
        self
    }

    /// Predicts with these weights in place of the scorer's own.
    pub fn calibration(mut self, calibration: Calibration) -> Self {
        self.calibration = Some(calibration);
        self
    }

    /// Sets who may use what.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.policy = policy;
        self
    }

    /// Sets how much is loaded ahead.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.settings = settings;
        self
    }

    /// Defines what [`Precondition::Custom`](super::Precondition::Custom) means for `name`.
    /// It runs several times a request, so keep it quick. An error withholds the tool.
    pub fn predicate(
        mut self,
        name: impl Into<String>,
        predicate: impl Fn(&Situation<'_>) -> Result<bool, Box<dyn std::error::Error>> + Send + Sync + 'static,
    ) -> Self {
        self.predicates.insert(name.into(), Arc::new(predicate));
        self
    }

    /// Indexes the registry.
    ///
    /// # Errors
    /// If the scorer cannot index it, a setting is out of range, or the policy names a predicate that was not given.
    pub fn build(self) -> Result<Gate> {
        super::ensure_predicates(&self.policy, &self.predicates)?;
        let ranker = match &self.scorer {
            Some(scorer) => Ranker::new(&self.registry, scorer.as_ref())?,
            None => Ranker::lexical(&self.registry),
        };
        let calibration = self.calibration.or_else(|| ranker.calibration());
        self.settings.validate(calibration.is_some())?;
        Ok(Gate {
            calibration: calibration.map(Arc::new),
            settings: self.settings,
            predicates: Arc::new(self.predicates),
            ..Gate::assemble(self.registry, ranker, self.policy)
        })
    }
}

impl fmt::Debug for GateBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GateBuilder").field("registry", &self.registry).finish_non_exhaustive()
    }
}
