//! The one place that decides what an agent may see and run. Every path asks it.
//!
//! Preconditions are evaluated in [`waiting`](super::waiting), and call rules in [`judge`](super::judge).

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::OnceLock;

use super::memo::Memo;
use super::policy::{CompiledPolicy, Grant, Terms, host_name};
use super::{Agent, Gate, Reason, Risk, Role, pattern};
use crate::error::{Error, ErrorKind, Result};
use crate::registry::{Tool, ToolId};
use crate::score::{Ranking, Visibility};
use crate::text;
use crate::wire::Digest;

/// How many roles an error lists.
const NAMED_ROLES: usize = 20;
/// How many tools stand for a pattern.
pub(super) const NAMED_TOOLS: usize = 3;

/// What a conversation adds to the host's [`Agent`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    pub succeeded: BTreeSet<ToolId>,
    /// For each digest of values that a call rule ties calls by, how many of those successes have it.
    pub succeeded_with: HashMap<Digest, usize>,
    /// Calls that may have succeeded anywhere, also on a branch that was left. They satisfy neither `Succeeded` nor its negation.
    pub may_have_succeeded: BTreeSet<ToolId>,
    /// The only scopes that a forked conversation can use.
    pub scope_ceiling: Option<BTreeSet<String>>,
}

/// Why a tool cannot be used now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Denial {
    OutOfScope,
    HeldBack,
    Unavailable,
    PreconditionUnmet,
}

impl From<Denial> for Reason {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::OutOfScope => Self::OutOfScope,
            Denial::HeldBack => Self::HeldBack,
            Denial::Unavailable => Self::Unavailable,
            Denial::PreconditionUnmet => Self::PreconditionUnmet,
        }
    }
}

/// A gate as one agent meets it at one moment. Tools are named by their position in the registry.
pub(crate) struct Access<'a> {
    pub gate: &'a Gate,
    pub agent: &'a Agent,
    pub(super) facts: &'a Facts,
    pub(super) policy: &'a CompiledPolicy,
    role: Option<&'a Role>,
    grant: Option<Grant>,
    /// The positions of the tools on the agent's servers, if it names any.
    own_tools: Option<Vec<Range<usize>>>,
    /// One for each of the policy's distinct terms, allocated at the first use.
    terms_met: OnceLock<Vec<TermsMet>>,
    /// For each pattern in a precondition, whether a matching tool has succeeded, and whether one may have.
    pub(super) successes: Memo<String, (bool, bool)>,
}

/// Whether the agent meets some terms, as far as that has been asked.
#[derive(Clone, Default)]
struct TermsMet {
    scopes: OnceLock<bool>,
    /// Not used for terms with a predicate.
    preconditions: OnceLock<bool>,
}

impl<'a> Access<'a> {
    /// Fails if the agent's role does not fit the policy, so that a typo grants nothing.
    pub fn new(gate: &'a Gate, agent: &'a Agent, facts: &'a Facts) -> Result<Self> {
        let policy = &*gate.policy;
        let (role, grant) = agent.role.as_ref().and_then(|name| policy.role(name)).unzip();
        if role.is_none() && (agent.role.is_some() || policy.source.roles.is_some()) {
            let has = agent.role.as_ref().map_or("no role".into(), |role| format!("the role `{role}`"));
            let known: Vec<_> =
                policy.source.roles.iter().flatten().map(|(name, _)| name).take(NAMED_ROLES).collect();
            let more = if known.len() == NAMED_ROLES { " and perhaps more" } else { "" };
            return Err(Error::new(
                ErrorKind::Policy,
                format!("the agent has {has}, but the policy's roles are {known:?}{more}"),
            ));
        }
        let (own_tools, terms_met, successes) =
            (agent.tools_in(&gate.registry), OnceLock::new(), Memo::default());
        Ok(Self { gate, agent, facts, policy, role, grant, own_tools, terms_met, successes })
    }

    pub fn tools(&self) -> &'a [Tool] {
        self.gate.registry.tools()
    }

    /// Whether the tool may be loaded and run now.
    pub fn check(&self, tool: usize) -> Result<(), Denial> {
        self.check_listing(tool)?;
        let terms = self.policy.terms(tool);
        let all_hold = || self.unmet(self.tools()[tool].id(), terms).is_none();
        let remembered =
            || *self.terms_met(self.policy.terms_number(tool)).preconditions.get_or_init(all_hold);
        let holds = terms.rules.is_empty() || if terms.has_predicate { all_hold() } else { remembered() };
        if holds { Ok(()) } else { Err(Denial::PreconditionUnmet) }
    }

    /// As [`check`](Self::check), without the preconditions.
    fn check_listing(&self, tool: usize) -> Result<(), Denial> {
        if !self.is_on_own_server(tool)
            || !self.is_granted(tool)
            || !self.has_scopes(self.policy.terms_number(tool))
        {
            Err(Denial::OutOfScope)
        } else if self.policy.terms(tool).held_back {
            Err(Denial::HeldBack)
        } else if self.gate.registry.is_absent(tool) {
            Err(Denial::Unavailable)
        } else {
            Ok(())
        }
    }

    /// Whether one of the host's own tools may run now. Fails with what the model is told.
    pub fn check_host_tool(&self, id: &ToolId) -> Result<(), (Denial, String)> {
        let (terms, name) = (self.policy.host_terms(id.as_str()), text::inline(id.name()));
        let is_denied = self.role.is_some_and(|role| pattern::any_matches(&role.deny, id.as_str()));
        if is_denied || self.missing_scope(&terms).is_some() {
            let refusal = format!("You are not permitted to use {name}. Do not try again.");
            return Err((Denial::OutOfScope, refusal));
        }
        match self.unmet(id, &terms) {
            Some(_) => Err((Denial::PreconditionUnmet, self.obstacle_under(id, &terms).sentence(&name))),
            None => Ok(()),
        }
    }

    pub fn allows(&self, tool: usize) -> bool {
        self.check(tool).is_ok()
    }

    /// Whether the model may learn that the tool exists.
    pub fn may_name(&self, tool: usize) -> bool {
        !matches!(self.check_listing(tool), Err(Denial::OutOfScope | Denial::HeldBack))
    }

    /// Whether the tool belongs in the index and in search results.
    pub fn lists(&self, tool: usize) -> bool {
        self.check_listing(tool).is_ok()
    }

    /// Whether the agent's servers, role and scopes would reach a tool with this id, which need not be in the registry.
    pub fn reaches(&self, id: &ToolId) -> bool {
        let any_matches = |patterns: &[String]| pattern::any_matches(patterns, id.as_str());
        let rules = self.policy.source.rules.iter().filter(|rule| rule.covers(id.as_str()));
        self.agent.has_server(id.server())
            && self.role.is_none_or(|role| any_matches(&role.allow) && !any_matches(&role.deny))
            && rules.flat_map(|rule| &rule.scopes).all(|scope| self.has_scope(scope))
    }

    /// The gate's scorer, for which only the tools that are [listed](Self::lists) count.
    pub fn ranking(&self) -> Ranking<'a> {
        let mut each_terms = self.policy.distinct_terms.iter().enumerate();
        let lists_all = self.own_tools.is_none()
            && self.role.is_none()
            && !self.gate.registry.has_absent_tools()
            && each_terms.all(|(number, terms)| !terms.held_back && self.has_scopes(number));
        let tools = self.tools().len();
        self.gate.ranker.within(if lists_all {
            Visibility::all(tools)
        } else {
            Visibility::new(tools, self.own_tools.as_deref(), |tool| self.lists(tool))
        })
    }

    pub fn is_pinned(&self, tool: usize) -> bool {
        self.policy.terms(tool).pinned
    }

    /// Whether a rule says that the model must read the tool's full definition before it calls the tool.
    pub fn must_be_read_first(&self, tool: usize) -> bool {
        self.policy.terms(tool).read_first
    }

    /// Whether a model that has seen only the tool's signature may call it. The policy still applies to the call.
    pub fn may_call_from_signature(&self, tool: &Tool) -> bool {
        let may_destroy = match self.gate.risk(tool.id()) {
            Risk::Unknown => tool.sounds_destructive(),
            risk => risk == Risk::Irreversible,
        };
        let position = self.gate.registry.position(tool.id().as_str());
        !may_destroy
            && position.is_some_and(|at| !self.must_be_read_first(at))
            && !tool.signature().hides_required
    }

    /// The allowed companions of `tools`, and theirs in turn, without `tools` themselves.
    pub fn companions(&self, tools: &[usize]) -> Vec<usize> {
        let mut all = tools.to_vec();
        let mut seen: HashSet<usize> = all.iter().copied().collect();
        let mut followed_rules = HashSet::new();
        let mut next = 0;
        while let Some(&tool) = all.get(next) {
            let rules = self.policy.terms(tool).rules.iter().filter(|&&rule| followed_rules.insert(rule));
            let named = rules.flat_map(|&rule| &self.policy.companions[rule]).copied();
            all.extend(named.filter(|&tool| seen.insert(tool) && self.allows(tool)));
            next += 1;
        }
        all.split_off(tools.len())
    }

    /// Why the tool is denied, in words for the host.
    pub fn cause(&self, tool: usize) -> Option<String> {
        let (id, terms) = (self.tools()[tool].id(), self.policy.terms(tool));
        Some(match self.check(tool).err()? {
            Denial::OutOfScope if !self.is_on_own_server(tool) => {
                format!("the agent does not have the server `{}`", id.server())
            }
            Denial::OutOfScope => match self.missing_scope(terms) {
                Some(scope) if self.is_granted(tool) => format!("it requires the scope `{scope}`"),
                _ => format!("the role `{}` is not granted it", self.agent.role.as_deref().unwrap_or("")),
            },
            Denial::HeldBack => "its definition is not the approved one".into(),
            Denial::Unavailable => "its server is unavailable".into(),
            Denial::PreconditionUnmet => match self.unmet(id, terms)? {
                (_, Some(failure)) => failure,
                (condition, None) => format!("it requires {}", serde_json::json!(condition)),
            },
        })
    }

    pub fn has_scope(&self, scope: &str) -> bool {
        (self.agent.scopes.contains(scope) || self.role.is_some_and(|role| role.scopes.contains(scope)))
            && self.facts.scope_ceiling.as_ref().is_none_or(|ceiling| ceiling.contains(scope))
    }

    fn is_on_own_server(&self, tool: usize) -> bool {
        let Some(ranges) = &self.own_tools else { return true };
        ranges.get(ranges.partition_point(|range| range.end <= tool)).is_some_and(|range| range.start <= tool)
    }

    fn is_granted(&self, tool: usize) -> bool {
        self.grant.as_ref().is_none_or(|grant| grant.contains(tool))
    }

    /// Whether the agent has the scopes of the distinct terms with this number.
    fn has_scopes(&self, number: usize) -> bool {
        let terms = &self.policy.distinct_terms[number];
        terms.rules.is_empty()
            || *self.terms_met(number).scopes.get_or_init(|| self.missing_scope(terms).is_none())
    }

    fn missing_scope(&self, terms: &Terms) -> Option<&'a String> {
        self.policy.rules_in(terms).flat_map(|rule| &rule.scopes).find(|scope| !self.has_scope(scope))
    }

    fn terms_met(&self, number: usize) -> &TermsMet {
        &self.terms_met.get_or_init(|| vec![TermsMet::default(); self.policy.distinct_terms.len()])[number]
    }

    /// What the model calls the first of these tools that it may know of.
    pub(super) fn name_of_first<'i>(&self, mut ids: impl Iterator<Item = &'i ToolId>) -> String {
        let name = ids.find_map(|id| match self.gate.registry.position(id.as_str()) {
            Some(tool) => self.names([tool].into_iter()),
            None => host_name(id.as_str()).map(text::inline),
        });
        name.unwrap_or_else(|| "a certain tool".into())
    }

    /// What the model calls the first few tools that match, unless it may know of none.
    pub(super) fn names_matching(&self, pattern: &str) -> Option<String> {
        let names = self.names(pattern::positions(pattern, &self.gate.registry));
        names.or_else(|| self.policy.host_tool_named_by(pattern).map(text::inline))
    }

    fn names(&self, tools: impl Iterator<Item = usize>) -> Option<String> {
        let known = tools.filter(|&tool| self.may_name(tool)).take(NAMED_TOOLS);
        let names: Vec<_> = known.map(|tool| self.tools()[tool].wire_name()).collect();
        (!names.is_empty()).then(|| names.join(" or "))
    }
}
