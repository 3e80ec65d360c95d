use std::collections::BTreeMap;
use std::sync::Arc;

use super::{CompiledPolicy, Gate, Judgement, Policy, ProposedCall, Rule, Settings, Situation, call_rules};
use crate::error::{Error, ErrorKind, Result};
use crate::predict::Predictor;
use crate::registry::ToolRegistry;
use crate::score::{Calibration, IntentScorer, Ranker, TfIdf};

/// Configures a [`Gate`].
#[must_use]
pub struct GateBuilder {
    registry: ToolRegistry,
    scorer: Box<dyn IntentScorer>,
    calibration: Option<Calibration>,
    policy: Policy,
    settings: Settings,
    callbacks: Callbacks,
}

impl GateBuilder {
    pub(super) fn new(registry: ToolRegistry) -> Self {
        Self {
            registry,
            scorer: Box::new(TfIdf::new()),
            calibration: None,
            policy: Policy::new(),
            settings: Settings::new(),
            callbacks: Callbacks::default(),
        }
    }

    /// Scores with `scorer` in place of TF-IDF.
    pub fn scorer(mut self, scorer: impl IntentScorer) -> Self {
        self.scorer = Box::new(scorer);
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
        self.callbacks.predicates.insert(name.into(), Box::new(predicate));
        self
    }

    /// Has `check` judge each call that no call rule refuses, and again at its approval. It can only tighten what the
    /// policy says, and an error refuses the call. Events and approvals know the check by `name`.
    ///
    /// ```
    /// use tool_attention::gate::Judgement;
    /// use tool_attention::{Gate, ToolRegistry};
    ///
    /// let gate = Gate::builder(ToolRegistry::default())
    ///     .call_check("no-keys", |call| {
    ///         let has_key = call.arguments().to_string().contains("PRIVATE KEY");
    ///         Ok(if has_key { Judgement::Refuse("Leave the private key out.".into()) } else { Judgement::NoObjection })
    ///     })
    ///     .build()?;
    /// # Ok::<(), tool_attention::Error>(())
    /// ```
    pub fn call_check(
        mut self,
        name: impl Into<String>,
        check: impl Fn(&ProposedCall<'_>) -> Result<Judgement, Box<dyn std::error::Error>> + Send + Sync + 'static,
    ) -> Self {
        self.callbacks.call_checks.insert(name.into(), Box::new(check));
        self
    }

    /// Indexes the registry.
    ///
    /// # Errors
    /// If the scorer cannot index it, a setting is out of range, a call rule makes no sense, a restriction misspells
    /// a tool of the registry, or the policy names a predicate that was not given.
    pub fn build(self) -> Result<Gate> {
        let policy = self.callbacks.compile(self.policy, &self.registry)?;
        let ranker = Ranker::new(&self.registry, &*self.scorer, &TfIdf::new())?;
        let calibration = self.calibration.or_else(|| ranker.scorer.calibration());
        self.settings.validate(calibration.is_some())?;
        Ok(Gate {
            calibration: calibration.map(Arc::new),
            settings: self.settings,
            callbacks: Arc::new(self.callbacks),
            predictor: Arc::new(Predictor::default().for_registry(&self.registry)),
            policy: Arc::new(policy),
            checkers: super::checkers_for(&self.registry, &Default::default()),
            unknown_servers: Vec::new(),
            ranker,
            registry: self.registry,
        })
    }
}

debug_fields!(GateBuilder, |builder| registry: builder.registry);

type Predicate = dyn Fn(&Situation<'_>) -> Result<bool, Box<dyn std::error::Error>> + Send + Sync;
type CallCheck = dyn Fn(&ProposedCall<'_>) -> Result<Judgement, Box<dyn std::error::Error>> + Send + Sync;

/// The host's own code in a gate, by name.
#[derive(Default)]
pub(super) struct Callbacks {
    pub predicates: BTreeMap<String, Box<Predicate>>,
    pub call_checks: BTreeMap<String, Box<CallCheck>>,
}

impl Callbacks {
    /// Fails if the policy is not whole in itself, or does not fit these callbacks or the registry.
    pub fn compile(&self, policy: Policy, registry: &ToolRegistry) -> Result<CompiledPolicy> {
        let invalid = |problem| Err(Error::new(ErrorKind::Policy, problem));
        if let Err(problem) = call_rules::validate(&policy.call_rules) {
            return invalid(problem);
        }
        if let Some(rule) = policy.call_rules.iter().find(|rule| self.call_checks.contains_key(&rule.name)) {
            return invalid(format!("`{}` is the name of both a call rule and a call check", rule.name));
        }
        let is_undefined = |name: &&String| !self.predicates.contains_key(*name);
        if let Some(name) = policy.rules.iter().flat_map(Rule::predicates).find(is_undefined) {
            return invalid(format!(
                "the policy names the predicate `{name}`; define it with `GateBuilder::predicate`"
            ));
        }
        let policy = CompiledPolicy::new(policy, registry);
        policy.misspelt_restriction().map_or(Ok(policy), invalid)
    }
}
