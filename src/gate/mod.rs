//! What may be shown, what is worth loading, and what may run.

mod access;
mod agent;
pub(crate) mod arguments;
mod builder;
pub(crate) mod call_rules;
mod callbacks;
mod compiled;
mod decision;
mod diagnostics;
mod host_tools;
mod memo;
mod misspelling;
mod obstacle;
pub(crate) mod pattern;
mod policy;
mod precondition;
#[cfg(feature = "audit")]
pub(crate) mod reach;
mod selection;
mod signatures;
mod situation;
mod tenant;

use std::fmt;
use std::sync::Arc;

pub(crate) use access::{Access, Denial, Facts};
pub use agent::Agent;
pub use builder::GateBuilder;
pub use call_rules::{CallRule, Condition, Judgement, ProposedCall};
use callbacks::Callbacks;
use compiled::CompiledPolicy;
pub use decision::{Decision, Explanation, Reason};
pub use policy::{Policy, Risk, Role, Rule};
pub use precondition::Precondition;
pub(crate) use selection::Holdings;
pub use selection::{CostModel, Selection, Settings};
pub use situation::Situation;

use crate::error::{Error, ErrorKind, Result};
use crate::predict::Predictor;
use crate::registry::{Diagnostic, PerServer, Tool, ToolId, ToolRegistry};
use crate::score::{Calibration, Conversation, Move, Ranker, Usage, Vectors};
use crate::text;

/// A registry, a scorer and a policy. Immutable, cheap to clone, and shared by all conversations.
///
/// ```
/// use serde_json::json;
/// use tool_attention::gate::{Policy, Reason, Rule};
/// use tool_attention::score::Conversation;
/// use tool_attention::{Agent, Gate, ToolRegistry};
///
/// let tools = json!([
///     {"name": "list_invoices", "description": "List a customer's invoices."},
///     {"name": "refund_invoice", "description": "Refund an invoice."},
/// ]);
/// let registry = ToolRegistry::builder().server("billing", &tools)?.build()?;
/// let policy = Policy::new().rule(Rule::new("billing/refund_*").scope("refunds"));
/// let gate = Gate::builder(registry).policy(policy).build()?;
///
/// let selection = gate.select(&Agent::new(), &Conversation::new().user("list my invoices and refund the last"))?;
/// assert_eq!(selection.tools().map(|tool| tool.id().as_str()).collect::<Vec<_>>(), ["billing/list_invoices"]);
/// assert_eq!(selection.decision("billing/refund_invoice").unwrap().reason, Reason::OutOfScope);
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone)]
pub struct Gate {
    registry: ToolRegistry,
    pub(crate) ranker: Ranker,
    pub(crate) predictor: Arc<Predictor>,
    pub(crate) calibration: Option<Arc<Calibration>>,
    pub(crate) settings: Settings,
    policy: Arc<CompiledPolicy>,
    callbacks: Arc<Callbacks>,
    checkers: Arc<Checkers>,
    /// The names given to [`for_tenant`](Self::for_tenant) that no shared server had.
    unknown_servers: Vec<String>,
}

type Checkers = PerServer<Box<[arguments::LazyChecker]>>;

impl Gate {
    /// A gate with TF-IDF, the default settings, and a policy with no roles or rules. An agent without a role may use every tool.
    pub fn new(registry: ToolRegistry) -> Self {
        let ranker = Ranker::lexical(&registry);
        let policy = CompiledPolicy::new(Policy::new(), &registry);
        Self::assemble(registry, ranker, policy)
    }

    /// Starts a gate with a scorer, policy or settings of your choice.
    pub fn builder(registry: ToolRegistry) -> GateBuilder {
        GateBuilder::new(registry)
    }

    fn assemble(registry: ToolRegistry, ranker: Ranker, policy: CompiledPolicy) -> Self {
        Self {
            predictor: Arc::new(Predictor::default().for_registry(&registry)),
            calibration: ranker.calibration().map(Arc::new),
            settings: Settings::new(),
            policy: Arc::new(policy),
            callbacks: Arc::default(),
            unknown_servers: Vec::new(),
            checkers: checkers_for(&registry, &Checkers::default()),
            ranker,
            registry,
        }
    }

    /// This gate over another catalogue. Only the servers that are new or have changed are indexed,
    /// and running conversations carry on with the result.
    ///
    /// # Errors
    /// If the scorer cannot index the registry.
    pub fn with_registry(&self, registry: ToolRegistry) -> Result<Self> {
        Ok(Self {
            ranker: self.ranker.with_registry(&registry)?,
            predictor: Arc::new(self.predictor.for_registry(&registry)),
            policy: Arc::new(self.policy.for_registry(&registry)),
            checkers: checkers_for(&registry, &self.checkers),
            registry,
            ..self.clone()
        })
    }

    /// This gate under another policy, without indexing again.
    ///
    /// # Errors
    /// If a call rule makes no sense, a restriction misspells a tool, or the policy names a predicate that the gate lacks.
    pub fn with_policy(&self, policy: Policy) -> Result<Self> {
        Ok(Self { policy: Arc::new(self.callbacks.compile(policy, &self.registry)?), ..self.clone() })
    }

    /// This gate with other settings, without indexing again.
    ///
    /// # Errors
    /// If a setting is out of range.
    pub fn with_settings(&self, settings: Settings) -> Result<Self> {
        settings.validate(self.calibration.is_some())?;
        Ok(Self { settings, ..self.clone() })
    }

    /// This gate with other weights, without indexing again.
    #[must_use]
    pub fn with_calibration(&self, calibration: Calibration) -> Self {
        Self { calibration: Some(Arc::new(calibration)), ..self.clone() }
    }

    /// This gate with what `usage` has learned, in place of any earlier usage.
    #[must_use]
    pub fn with_usage(&self, usage: &Usage) -> Self {
        Self { ranker: self.ranker.with_usage(usage), ..self.clone() }
    }

    /// This gate with vectors that the host computed for one request or search. It costs a clone.
    #[must_use]
    pub fn with_vectors(&self, vectors: Vectors) -> Self {
        Self { ranker: self.ranker.with_vectors(vectors), ..self.clone() }
    }

    /// The catalogue.
    pub fn registry(&self) -> &ToolRegistry {
        &self.registry
    }

    /// The policy.
    pub fn policy(&self) -> &Policy {
        &self.policy.source
    }

    /// Patterns that match no tool, call rules on arguments that a tool does not have, tools that no role can reach,
    /// tools that are held back, and schemas that can be checked only in part. The first call works them out, and
    /// compiles the schema of each tool that does more than read.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        self.policy.diagnostics.get_or_init(|| diagnostics::of_gate(self))
    }

    /// The risk of the tool with this id, from the policy or from its server's annotations.
    /// One of the host's own tools has the id `host/NAME`.
    pub fn risk(&self, id: impl AsRef<str>) -> Risk {
        let id = id.as_ref();
        match self.registry.position(id).and_then(|tool| self.policy.terms_of(tool)) {
            Some(terms) => terms.risk,
            None if host_tools::host_name(id).is_some() => self.host_terms(id).risk,
            None => Risk::Unknown,
        }
    }

    /// Whether a rule says that the results of a tool, which need not be in the registry, are never shortened.
    pub(crate) fn keeps_results_whole(&self, id: &ToolId) -> bool {
        self.policy()
            .rules
            .iter()
            .any(|rule| rule.whole_results && pattern::any_matches(&rule.tools, id.as_str()))
    }

    /// Decides which tools to offer next for a conversation. It keeps no state, so keep offering the tools that it chose before.
    ///
    /// # Errors
    /// If the agent's role is not one of the policy's.
    pub fn select(&self, agent: &Agent, conversation: &Conversation<'_>) -> Result<Selection> {
        Ok(Access::new(self, agent, &facts(conversation))?.select(conversation, &Holdings::default()))
    }

    /// Says why [`select`](Self::select) offers or withholds a tool, named by its id, wire name or an unambiguous short name.
    ///
    /// # Errors
    /// As for `select`, and if there is no such tool.
    pub fn explain(
        &self,
        agent: &Agent,
        conversation: &Conversation<'_>,
        id: impl AsRef<str>,
    ) -> Result<Explanation> {
        Access::new(self, agent, &facts(conversation))?.explain(
            conversation,
            &Holdings::default(),
            id.as_ref(),
        )
    }

    /// The `k` tools that best fit `text`, with their scores, among those that the agent may know of.
    /// An agent whose role is not one of the policy's gets none.
    pub fn rank(&self, agent: &Agent, text: &str, k: usize) -> Vec<(&Tool, f32)> {
        let facts = Facts::default();
        let Ok(access) = Access::new(self, agent, &facts) else { return Vec::new() };
        let ranking = access.ranking();
        let best = ranking.lexical.visibility().top(&ranking.score(text).values, k, |_| true);
        best.into_iter().filter_map(|(tool, score)| Some((self.registry.tools().get(tool)?, score))).collect()
    }

    /// The texts that [`select`](Self::select) needs [vectors](Self::with_vectors) for.
    pub fn texts_to_embed(&self, conversation: &Conversation<'_>) -> Vec<String> {
        self.predictor.texts_to_embed(&self.ranker, conversation)
    }

    /// What checks the arguments of the tool at `position`.
    pub(crate) fn checker(&self, position: usize) -> &arguments::Checker {
        let (checker, tool) = self.lazy_checker(position);
        checker.get(tool)
    }

    fn lazy_checker(&self, position: usize) -> (&arguments::LazyChecker, &Tool) {
        let (checkers, place) = self.checkers.of_tool(position).expect("each tool has a checker");
        (&checkers[place], &self.registry.tools()[position])
    }

    #[cfg(any(feature = "audit", feature = "eval"))]
    pub(crate) fn position(&self, id: &str) -> Result<usize> {
        self.registry.position(id).ok_or_else(|| unknown_tool(id))
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate")
            .field("registry", &self.registry)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}

fn checkers_for(registry: &ToolRegistry, earlier: &Checkers) -> Arc<Checkers> {
    Arc::new(
        earlier.for_registry(registry, |server| {
            registry.positions_of(server).map(|_| Default::default()).collect()
        }),
    )
}

fn facts(conversation: &Conversation<'_>) -> Facts {
    let successes = conversation.moves.iter().filter_map(|step| match step {
        Move::Result { tool, succeeded: true, .. } => tool.clone(),
        _ => None,
    });
    Facts { succeeded: successes.collect(), ..Facts::default() }
}

fn unknown_tool(id: &str) -> Error {
    Error::new(
        ErrorKind::NotFound,
        format!("the registry has no tool `{}`; ids are `server/tool`", text::excerpt(id, 200)),
    )
}
