//! The one place that decides what an agent may see and run. Every path asks it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use super::compiled::{Grant, Terms};
use super::memo::Memo;
use super::obstacle::NAMED_TOOLS;
use super::{Agent, Gate, Precondition, Reason, Role, Situation, pattern};
use crate::error::{Error, ErrorKind, Result};
use crate::registry::{Tool, ToolId, ToolRegistry};
use crate::score::{Ranking, Visibility};
use crate::wire::Digest;

/// How many roles an error lists.
const NAMED_ROLES: usize = 20;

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
    pub(super) role: Option<&'a Role>,
    grant: Option<Arc<Grant>>,
    /// The positions of the tools on the agent's servers, if it names any.
    own_tools: Option<Vec<Range<usize>>>,
    /// For each of the policy's terms, whether the agent has the scopes.
    scopes_met: Memo,
    /// For each of the policy's terms without a predicate, whether the preconditions hold.
    preconditions_met: Memo,
    /// For each leaf of the policy's preconditions that is no predicate, whether it holds.
    leaves_met: Memo,
}

impl<'a> Access<'a> {
    /// Fails if the agent's role does not fit the policy, so that a typo grants nothing.
    pub fn new(gate: &'a Gate, agent: &'a Agent, facts: &'a Facts) -> Result<Self> {
        let policy = &gate.policy;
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
        Ok(Self {
            gate,
            agent,
            facts,
            role,
            grant,
            own_tools: agent.tools_in(&gate.registry),
            scopes_met: Memo::new(policy.terms.len()),
            preconditions_met: Memo::new(policy.terms.len()),
            leaves_met: Memo::new(policy.leaves_before.last().copied().unwrap_or_default()),
        })
    }

    pub fn tools(&self) -> &'a [Tool] {
        self.gate.registry.tools()
    }

    /// Whether the tool may be loaded and run now.
    pub fn check(&self, tool: usize) -> Result<(), Denial> {
        let terms = self.listed_terms(tool)?;
        if self.meets_preconditions(tool, terms) { Ok(()) } else { Err(Denial::PreconditionUnmet) }
    }

    /// The tool's terms, unless something other than a precondition stands in its way.
    fn listed_terms(&self, tool: usize) -> Result<&'a Terms, Denial> {
        let Some(terms) = self.is_on_own_server(tool).then(|| self.terms(tool)).flatten() else {
            return Err(Denial::OutOfScope);
        };
        if !self.is_granted(tool) || !self.has_scopes(terms) {
            Err(Denial::OutOfScope)
        } else if terms.held_back {
            Err(Denial::HeldBack)
        } else if self.gate.registry.is_absent(tool) {
            Err(Denial::Unavailable)
        } else {
            Ok(terms)
        }
    }

    fn is_on_own_server(&self, tool: usize) -> bool {
        self.own_tools.as_ref().is_none_or(|ranges| {
            ranges
                .get(ranges.partition_point(|range| range.end <= tool))
                .is_some_and(|range| range.start <= tool)
        })
    }

    /// The gate's scorer, for which only the tools that are [listed](Self::lists) count.
    pub fn ranking(&self) -> Ranking<'a> {
        let lists_all = self.own_tools.is_none()
            && self.role.is_none()
            && !self.gate.registry.has_absent_tools()
            && self.gate.policy.terms.iter().all(|terms| !terms.held_back && self.has_scopes(terms));
        let tools = self.tools().len();
        self.gate.ranker.within(if lists_all {
            Visibility::all(tools)
        } else {
            Visibility::new(tools, self.own_tools.as_deref(), |tool| self.lists(tool))
        })
    }

    pub fn allows(&self, tool: usize) -> bool {
        self.check(tool).is_ok()
    }

    /// Whether the model may learn that the tool exists.
    pub fn may_name(&self, tool: usize) -> bool {
        !matches!(self.listed_terms(tool), Err(Denial::OutOfScope | Denial::HeldBack))
    }

    /// Whether the tool belongs in the index and in search results.
    pub fn lists(&self, tool: usize) -> bool {
        self.listed_terms(tool).is_ok()
    }

    /// Whether the agent's servers, role and scopes would reach a tool with this id, which need not be in the registry.
    pub fn reaches(&self, id: &ToolId) -> bool {
        let any_matches = |patterns: &[String]| pattern::any_matches(patterns, id.as_str());
        let mut rules = self.gate.policy().rules.iter().filter(|rule| any_matches(&rule.tools));
        self.agent.has_server(id.server())
            && self.role.is_none_or(|role| any_matches(&role.allow) && !any_matches(&role.deny))
            && rules.all(|rule| rule.scopes.iter().all(|scope| self.has_scope(scope)))
    }

    pub fn is_pinned(&self, tool: usize) -> bool {
        self.terms(tool).is_some_and(|terms| terms.pinned)
    }

    /// Whether a rule says that the model must read the tool's full definition before it calls the tool.
    pub fn must_be_read_first(&self, tool: usize) -> bool {
        self.terms(tool).is_some_and(|terms| terms.read_first)
    }

    /// The allowed companions of `tools`, and theirs in turn, without `tools` themselves.
    pub fn companions(&self, tools: &[usize]) -> Vec<usize> {
        let policy = &self.gate.policy;
        let mut all = tools.to_vec();
        let mut seen: HashSet<usize> = all.iter().copied().collect();
        let mut followed_rules = HashSet::new();
        let mut next = 0;
        while let Some(terms) = all.get(next).and_then(|&tool| self.terms(tool)) {
            let rules = terms.rules.iter().filter(|&&rule| followed_rules.insert(rule));
            let named = rules.filter_map(|&rule| policy.companions.get(rule)).flatten().copied();
            all.extend(named.filter(|&tool| seen.insert(tool) && self.allows(tool)));
            next += 1;
        }
        all.split_off(tools.len())
    }

    /// The allowed tools whose success the tool still waits for. A wide pattern gives only its first few.
    pub fn prerequisites(&self, tool: usize) -> Vec<usize> {
        let Some((condition, None)) = self.unmet_at(tool) else { return Vec::new() };
        let open = condition.awaited(false).into_iter().filter(|pattern| !self.has_succeeded(pattern));
        let named = open.flat_map(|pattern| pattern::positions(pattern, &self.gate.registry));
        named.filter(|&tool| self.allows(tool)).take(NAMED_TOOLS).collect()
    }

    /// Why the tool is denied, in words for the host.
    pub fn cause(&self, tool: usize) -> Option<String> {
        Some(match self.check(tool).err()? {
            Denial::OutOfScope if !self.is_on_own_server(tool) => {
                format!("the agent does not have the server `{}`", self.tools().get(tool)?.id().server())
            }
            Denial::OutOfScope => match self
                .missing_scope(self.terms(tool)?)
                .filter(|_| self.is_granted(tool))
            {
                Some(scope) => format!("it requires the scope `{scope}`"),
                None => {
                    format!("the role `{}` is not granted it", self.agent.role.as_deref().unwrap_or_default())
                }
            },
            Denial::HeldBack => "its definition is not the approved one".into(),
            Denial::Unavailable => "its server is unavailable".into(),
            Denial::PreconditionUnmet => match self.unmet_at(tool)? {
                (_, Some(failure)) => failure,
                (condition, None) => {
                    format!("it requires {}", serde_json::to_string(condition).unwrap_or_default())
                }
            },
        })
    }

    pub(super) fn terms(&self, tool: usize) -> Option<&'a Terms> {
        self.gate.policy.terms_of(tool)
    }

    fn is_granted(&self, tool: usize) -> bool {
        self.grant.as_ref().is_none_or(|grant| grant.contains(tool))
    }

    pub fn has_scope(&self, scope: &str) -> bool {
        (self.agent.scopes.contains(scope) || self.role.is_some_and(|role| role.scopes.contains(scope)))
            && self.facts.scope_ceiling.as_ref().is_none_or(|ceiling| ceiling.contains(scope))
    }

    fn has_scopes(&self, terms: &'a Terms) -> bool {
        terms.rules.is_empty() || self.scopes_met.answer(terms.number, || self.missing_scope(terms).is_none())
    }

    pub(super) fn missing_scope<'t>(&'t self, terms: &'t Terms) -> Option<&'t String> {
        self.gate.policy.rules_in(terms).flat_map(|rule| &rule.scopes).find(|scope| !self.has_scope(scope))
    }

    fn meets_preconditions(&self, tool: usize, terms: &Terms) -> bool {
        let all_hold = || self.unmet_at(tool).is_none();
        terms.rules.is_empty()
            || if terms.has_predicate {
                all_hold()
            } else {
                self.preconditions_met.answer(terms.number, all_hold)
            }
    }

    /// The tool's preconditions, each with the number of its first leaf.
    pub(super) fn preconditions(&self, terms: &Terms) -> impl Iterator<Item = (&'a Precondition, usize)> {
        let policy = &self.gate.policy;
        terms.rules.iter().filter_map(move |&rule| {
            Some((policy.source.rules.get(rule)?.precondition.as_ref()?, *policy.leaves_before.get(rule)?))
        })
    }

    fn unmet_at(&self, tool: usize) -> Option<(&'a Precondition, Option<String>)> {
        self.unmet(self.tools().get(tool)?.id(), self.terms(tool)?)
    }

    /// The first precondition that does not hold, and the failure if it could not be evaluated.
    pub(super) fn unmet(&self, tool: &ToolId, terms: &Terms) -> Option<(&'a Precondition, Option<String>)> {
        self.preconditions(terms).find_map(|(condition, mut leaf)| {
            match self.holds(condition, tool, false, &mut leaf) {
                Ok(true) => None,
                outcome => Some((condition, outcome.err())),
            }
        })
    }

    /// Every part is evaluated, so that a failing one withholds the tool wherever it stands.
    /// `next_leaf` counts the leaves as they are passed.
    fn holds(
        &self,
        condition: &Precondition,
        tool: &ToolId,
        negated: bool,
        next_leaf: &mut usize,
    ) -> Result<bool, String> {
        match condition {
            Precondition::All(parts) => {
                parts.iter().try_fold(true, |all, part| Ok(all & self.holds(part, tool, negated, next_leaf)?))
            }
            Precondition::Any(parts) => parts
                .iter()
                .try_fold(false, |any, part| Ok(any | self.holds(part, tool, negated, next_leaf)?)),
            Precondition::Not(inner) => Ok(!self.holds(inner, tool, !negated, next_leaf)?),
            leaf => {
                let number = std::mem::replace(next_leaf, *next_leaf + 1);
                let work_out = || self.leaf_holds(leaf, tool, negated);
                match leaf {
                    Precondition::Custom(_) => work_out(),
                    _ => Ok(self.leaves_met.answer(number, || work_out() == Ok(true))),
                }
            }
        }
    }

    fn has_succeeded(&self, pattern: &str) -> bool {
        pattern::among(pattern, &self.facts.succeeded).any(|tool| self.gate.permits_by(pattern, tool))
    }

    /// Whether a condition that is no combination of others holds. Only a predicate can fail.
    pub(super) fn leaf_holds(
        &self,
        leaf: &Precondition,
        tool: &ToolId,
        negated: bool,
    ) -> Result<bool, String> {
        match leaf {
            Precondition::Succeeded(pattern) if !negated => Ok(self.has_succeeded(pattern)),
            Precondition::Succeeded(pattern) => {
                let is_among = |ids| pattern::among(pattern, ids).next().is_some();
                Ok(is_among(&self.facts.succeeded) || is_among(&self.facts.may_have_succeeded))
            }
            Precondition::Milestone(name) => Ok(self.agent.has_reached(name)),
            Precondition::Custom(name) => {
                let predicate = self.gate.callbacks.predicates.get(name);
                let predicate = predicate.ok_or_else(|| format!("there is no predicate `{name}`"))?;
                let tool = self.gate.registry.get(tool).cloned().map_or_else(|| name_only(tool), Ok)?;
                predicate(&Situation { access: self, tool: &tool })
                    .map_err(|cause| format!("the predicate `{name}` failed: {cause}"))
            }
            Precondition::All(_) | Precondition::Any(_) | Precondition::Not(_) => {
                Err("a combination of preconditions is no leaf".into())
            }
        }
    }
}

/// One of the host's own tools as a predicate sees it.
fn name_only(id: &ToolId) -> Result<Tool, String> {
    let listing = serde_json::json!([{"name": id.name()}]);
    let registry = ToolRegistry::builder().server(id.server(), &listing).and_then(|builder| builder.build());
    let tool = registry.ok().and_then(|registry| registry.get(id).cloned());
    tool.ok_or_else(|| format!("`{id}` is not a valid name for a tool"))
}
