//! What may be shown, what is worth loading, and what may run.

mod access;
mod agent;
pub(crate) mod arguments;
mod builder;
pub(crate) mod call_rules;
pub(crate) mod judge;
mod memo;
pub(crate) mod pattern;
pub(crate) mod policy;
mod selection;
mod waiting;

use std::sync::Arc;

pub(crate) use access::{Access, Denial, Facts};
pub use agent::Agent;
use builder::Callbacks;
pub use builder::GateBuilder;
pub use call_rules::{CallRule, Condition};
pub use judge::{Judgement, ProposedCall};
use policy::CompiledPolicy;
pub(crate) use policy::HOST_SERVER;
pub use policy::{Policy, Precondition, Risk, Role, Rule};
pub(crate) use selection::Holdings;
pub use selection::{CostModel, Decision, Explanation, Reason, Selection, Settings};
pub use waiting::Situation;

use crate::error::Result;
use crate::predict::Predictor;
use crate::registry::{Diagnostic, PerServer, Tool, ToolId, ToolRegistry};
use crate::score::{Calibration, Conversation, Move, Ranker, Usage, Vectors};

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
    pub(crate) policy: Arc<CompiledPolicy>,
    callbacks: Arc<Callbacks>,
    checkers: Arc<Checkers>,
    /// The names given to [`for_tenant`](Self::for_tenant) that no shared server had.
    unknown_servers: Vec<String>,
}

type Checkers = PerServer<Box<[arguments::LazyChecker]>>;

impl Gate {
    /// A gate with TF-IDF, the default settings, and a policy with no roles or rules. An agent without a role may use every tool.
    pub fn new(registry: ToolRegistry) -> Self {
        Self::builder(registry).build().expect("the defaults suit any registry")
    }

    /// Starts a gate with a scorer, policy or settings of your choice.
    pub fn builder(registry: ToolRegistry) -> GateBuilder {
        GateBuilder::new(registry)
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

    /// A gate for one tenant: the named servers of this gate, and the tenant's `private` servers on top of them.
    ///
    /// It shares this gate's definitions, index, vectors, learned usage and policy, and indexes only `private`.
    /// No other server exists in it, so two tenants can use the same server name. The policy applies to private tools by their
    /// ids, as to any other. When this gate changes, call this again on the new one. A name that no shared server
    /// has is among the [diagnostics](Self::diagnostics).
    ///
    /// A tenant without private servers needs no gate of its own: see [`Agent::servers`].
    ///
    /// ```
    /// use serde_json::json;
    /// use tool_attention::{Gate, ToolRegistry};
    ///
    /// let shared = ToolRegistry::builder()
    ///     .server("mail", &json!([{"name": "send"}]))?
    ///     .server("payroll", &json!([{"name": "pay"}]))?;
    /// let shared = Gate::new(shared.build()?);
    ///
    /// let private = ToolRegistry::builder().server("crm", &json!([{"name": "find_lead"}]))?.build()?;
    /// let gate = shared.for_tenant(["mail"], &private)?;
    /// let ids: Vec<_> = gate.registry().tools().iter().map(|tool| tool.id().as_str()).collect();
    /// assert_eq!(ids, ["crm/find_lead", "mail/send"]);
    /// # Ok::<(), tool_attention::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a private server has the name of a shared one, the tools together pass a [limit](crate::limits),
    /// or the scorer cannot index the private tools.
    pub fn for_tenant(
        &self,
        shared_servers: impl IntoIterator<Item = impl Into<String>>,
        private: &ToolRegistry,
    ) -> Result<Self> {
        let names = shared_servers.into_iter().map(Into::into).collect();
        let gate = self.with_registry(self.registry.for_tenant(&names, private)?)?;
        let unknown = names.into_iter().filter(|name| !self.registry.knows_server(name));
        Ok(Self { unknown_servers: unknown.collect(), ..gate })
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
        self.policy.gate_diagnostics.get_or_init(|| {
            let unknown = self.unknown_servers.iter().filter(|name| !self.registry.knows_server(name));
            let unknown = unknown
                .map(|name| Diagnostic::new(name, "is named for this tenant, but is no shared server"));
            let partly_checked = self.registry.tools().iter().enumerate().filter_map(|(position, tool)| {
                let parts =
                    self.lazy_checker(position).unchecked_parts(tool, self.policy.terms(position).risk)?;
                Some(Diagnostic::new(
                    tool.id().as_str(),
                    format!("is validated only in part: it has {parts}"),
                ))
            });
            unknown.chain(self.policy.diagnostics()).chain(partly_checked).collect()
        })
    }

    /// The risk of the tool with this id, from the policy or from its server's annotations.
    /// One of the host's own tools has the id `host/NAME`.
    pub fn risk(&self, id: impl AsRef<str>) -> Risk {
        let id = id.as_ref();
        match self.registry.position(id) {
            Some(tool) => self.policy.terms(tool).risk,
            None if policy::host_name(id).is_some() => self.policy.host_terms(id).risk,
            None => Risk::Unknown,
        }
    }

    /// Whether a rule says that the results of a tool, which need not be in the registry, are never shortened.
    pub(crate) fn keeps_results_whole(&self, id: &ToolId) -> bool {
        self.policy().rules.iter().any(|rule| rule.whole_results && rule.covers(id.as_str()))
    }

    /// Whether a call rule makes `tool` wait for the success of one of `others`.
    pub(crate) fn is_tied_to<'a>(
        &self,
        tool: &ToolId,
        others: impl Iterator<Item = &'a ToolId> + Clone,
    ) -> bool {
        let rules = self.policy.call_rules();
        let own = rules.filter(|(rule, compiled)| !compiled.ties.is_empty() && rule.covers(tool.as_str()));
        let mut ties = own.flat_map(|(_, compiled)| &compiled.ties);
        ties.any(|tie| others.clone().any(|other| self.policy.permits_by(&tie.succeeded, other)))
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
        let facts = facts(conversation);
        Access::new(self, agent, &facts)?.explain(conversation, &Holdings::default(), id.as_ref())
    }

    /// The `k` tools that best fit `text`, with their scores, among those that the agent may know of.
    /// An agent whose role is not one of the policy's gets none.
    pub fn rank(&self, agent: &Agent, text: &str, k: usize) -> Vec<(&Tool, f32)> {
        let facts = Facts::default();
        let Ok(access) = Access::new(self, agent, &facts) else { return Vec::new() };
        let ranking = access.ranking();
        let best = ranking.lexical.visibility().top(&ranking.score(text).0, k, |_| true);
        best.into_iter().map(|(tool, score)| (&self.registry.tools()[tool], score)).collect()
    }

    /// The texts that [`select`](Self::select) needs [vectors](Self::with_vectors) for.
    pub fn texts_to_embed(&self, conversation: &Conversation<'_>) -> Vec<String> {
        self.predictor.texts_to_embed(&self.ranker, conversation)
    }

    /// What checks the arguments of the tool at `position`.
    pub(crate) fn checker(&self, position: usize) -> &arguments::Checker {
        self.lazy_checker(position).get(&self.registry.tools()[position])
    }

    fn lazy_checker(&self, position: usize) -> &arguments::LazyChecker {
        let (checkers, place) = self.checkers.of_tool(position);
        &checkers[place]
    }
}

debug_fields!(Gate, |gate| registry: gate.registry, settings: gate.settings);

fn checkers_for(registry: &ToolRegistry, earlier: &Checkers) -> Arc<Checkers> {
    let unused = |server| registry.positions_of(server).map(|_| Default::default()).collect();
    Arc::new(earlier.for_registry(registry, unused))
}

fn facts(conversation: &Conversation<'_>) -> Facts {
    let successes = conversation.moves.iter().filter_map(|step| match step {
        Move::Result { tool, .. } => tool.clone(),
        _ => None,
    });
    Facts { succeeded: successes.collect(), ..Facts::default() }
}
