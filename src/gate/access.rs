//! The one place that decides what an agent may see and run. Every path asks it.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::{Agent, Gate, Precondition, Reason, Role, Situation, pattern};
use crate::error::{Error, ErrorKind, Result};
use crate::registry::{Presence, Tool, ToolId};
use crate::text;

const NAMED_PREREQUISITES: usize = 3;

/// What a conversation adds to the host's [`Agent`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Facts {
    pub succeeded: BTreeSet<ToolId>,
    /// Successes on a branch that was left. The model has not seen them, yet they happened,
    /// so they satisfy neither `Succeeded` nor its negation.
    pub succeeded_elsewhere: BTreeSet<ToolId>,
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
    facts: &'a Facts,
    role: Option<(&'a Role, &'a [bool])>,
}

impl<'a> Access<'a> {
    /// Fails if the agent's role does not fit the policy, so that a typo grants nothing.
    pub fn new(gate: &'a Gate, agent: &'a Agent, facts: &'a Facts) -> Result<Self> {
        let policy = &gate.policy;
        let role = agent.role.as_ref().and_then(|name| {
            Some((policy.source.roles.as_ref()?.get(name)?, policy.grants.get(name)?.as_slice()))
        });
        if role.is_none() && (agent.role.is_some() || policy.source.roles.is_some()) {
            let has = agent.role.as_ref().map_or("no role".into(), |role| format!("the role `{role}`"));
            let known: Vec<_> = policy.grants.keys().collect();
            return Err(Error::new(
                ErrorKind::Policy,
                format!("the agent has {has}, but the policy's roles are {known:?}"),
            ));
        }
        Ok(Self { gate, agent, facts, role })
    }

    pub fn tools(&self) -> &'a [Tool] {
        self.gate.registry.tools()
    }

    /// Whether the tool may be loaded and run now.
    pub fn check(&self, tool: usize) -> Result<(), Denial> {
        let (Some(found), Some(terms)) = (self.tools().get(tool), self.gate.policy.tools.get(tool)) else {
            return Err(Denial::OutOfScope);
        };
        if !self.is_granted(tool) || self.missing_scope(tool).is_some() {
            Err(Denial::OutOfScope)
        } else if terms.held_back {
            Err(Denial::HeldBack)
        } else if self.gate.has_absent_tools
            && self.gate.registry.presence(found.id().server()) != Presence::Connected
        {
            Err(Denial::Unavailable)
        } else if self.unmet(tool).is_some() {
            Err(Denial::PreconditionUnmet)
        } else {
            Ok(())
        }
    }

    pub fn allows(&self, tool: usize) -> bool {
        self.check(tool).is_ok()
    }

    /// Whether the model may learn that the tool exists.
    pub fn may_name(&self, tool: usize) -> bool {
        !matches!(self.check(tool), Err(Denial::OutOfScope | Denial::HeldBack))
    }

    /// Whether the tool belongs in the index and in search results.
    pub fn lists(&self, tool: usize) -> bool {
        matches!(self.check(tool), Ok(()) | Err(Denial::PreconditionUnmet))
    }

    /// Whether the role and scopes would reach a tool with this id, which need not be in the registry.
    pub fn reaches(&self, id: &ToolId) -> bool {
        let any_matches =
            |patterns: &[String]| patterns.iter().any(|pattern| pattern::matches(pattern, id.as_str()));
        let mut rules = self.gate.policy().rules.iter().filter(|rule| any_matches(&rule.tools));
        self.role.is_none_or(|(role, _)| any_matches(&role.allow) && !any_matches(&role.deny))
            && rules.all(|rule| rule.scopes.iter().all(|scope| self.has_scope(scope)))
    }

    pub fn is_pinned(&self, tool: usize) -> bool {
        self.gate.policy.tools.get(tool).is_some_and(|terms| terms.pinned)
    }

    /// Whether a rule says that the model must read the tool's full definition before it calls the tool.
    #[allow(dead_code, reason = "the loader asks once it lets calls run from signatures")]
    pub fn must_be_read_first(&self, tool: usize) -> bool {
        self.gate.policy.rules_of(tool).any(|rule| rule.read_first)
    }

    /// The allowed companions of `tools`, and theirs in turn, without `tools` themselves.
    pub fn companions(&self, tools: &[usize]) -> Vec<usize> {
        let policy = &self.gate.policy;
        let mut all = tools.to_vec();
        let mut seen: HashSet<usize> = all.iter().copied().collect();
        let mut followed_rules = HashSet::new();
        let mut next = 0;
        while let Some(terms) = all.get(next).and_then(|&tool| policy.tools.get(tool)) {
            let rules = terms.rules.iter().filter(|&&rule| followed_rules.insert(rule));
            let named = rules.filter_map(|&rule| policy.companions.get(rule)).flatten().copied();
            all.extend(named.filter(|&tool| seen.insert(tool) && self.allows(tool)));
            next += 1;
        }
        all.split_off(tools.len())
    }

    /// The allowed tools whose success the tool still waits for. A wide pattern gives only its first few.
    pub fn prerequisites(&self, tool: usize) -> Vec<usize> {
        let Some((condition, None)) = self.unmet(tool) else { return Vec::new() };
        let is_open = |pattern: &&str| !is_among(pattern, &self.facts.succeeded);
        let open = condition.awaited(false).into_iter().filter(is_open);
        let named = open.flat_map(|pattern| pattern::positions(pattern, &self.gate.registry));
        named.filter(|&tool| self.allows(tool)).take(NAMED_PREREQUISITES).collect()
    }

    /// What the tool waits for, in words for the model. It names no tool that the model may not know of.
    pub fn awaited(&self, tool: usize) -> String {
        match self.unmet(tool) {
            Some((condition, None)) => self.describe(condition),
            _ => "a check that cannot be made at present".into(),
        }
    }

    /// Why the tool is denied, in words for the host.
    pub fn cause(&self, tool: usize) -> Option<String> {
        Some(match self.check(tool).err()? {
            Denial::OutOfScope => match self.missing_scope(tool).filter(|_| self.is_granted(tool)) {
                Some(scope) => format!("it requires the scope `{scope}`"),
                None => {
                    format!("the role `{}` is not granted it", self.agent.role.as_deref().unwrap_or_default())
                }
            },
            Denial::HeldBack => "its definition is not the approved one".into(),
            Denial::Unavailable => "its server is unavailable".into(),
            Denial::PreconditionUnmet => match self.unmet(tool)? {
                (_, Some(failure)) => failure,
                (condition, None) => {
                    format!("it requires {}", serde_json::to_string(condition).unwrap_or_default())
                }
            },
        })
    }

    fn is_granted(&self, tool: usize) -> bool {
        self.role.is_none_or(|(_, granted)| granted.get(tool) == Some(&true))
    }

    pub fn has_scope(&self, scope: &str) -> bool {
        (self.agent.scopes.contains(scope) || self.role.is_some_and(|(role, _)| role.scopes.contains(scope)))
            && self.facts.scope_ceiling.as_ref().is_none_or(|ceiling| ceiling.contains(scope))
    }

    fn missing_scope(&self, tool: usize) -> Option<&'a String> {
        self.gate.policy.rules_of(tool).flat_map(|rule| &rule.scopes).find(|scope| !self.has_scope(scope))
    }

    /// The first precondition that does not hold, and the failure if it could not be evaluated.
    fn unmet(&self, tool: usize) -> Option<(&'a Precondition, Option<String>)> {
        let mut conditions = self.gate.policy.rules_of(tool).filter_map(|rule| rule.precondition.as_ref());
        conditions.find_map(|condition| match self.holds(condition, self.tools().get(tool)?, false) {
            Ok(true) => None,
            outcome => Some((condition, outcome.err())),
        })
    }

    /// Every part is evaluated, so that a failing one withholds the tool wherever it stands.
    fn holds(&self, condition: &Precondition, tool: &Tool, negated: bool) -> Result<bool, String> {
        let each = |parts: &[Precondition]| {
            parts.iter().map(|part| self.holds(part, tool, negated)).collect::<Result<Vec<_>, _>>()
        };
        Ok(match condition {
            Precondition::Succeeded(pattern) => {
                is_among(pattern, &self.facts.succeeded)
                    || (negated && is_among(pattern, &self.facts.succeeded_elsewhere))
            }
            Precondition::Milestone(name) => self.agent.has_reached(name),
            Precondition::All(parts) => !each(parts)?.contains(&false),
            Precondition::Any(parts) => each(parts)?.contains(&true),
            Precondition::Not(inner) => !self.holds(inner, tool, !negated)?,
            Precondition::Custom(name) => {
                let predicate = self
                    .gate
                    .predicates
                    .get(name)
                    .ok_or_else(|| format!("there is no predicate `{name}`"))?;
                predicate(&Situation { access: self, tool })
                    .map_err(|cause| format!("the predicate `{name}` failed: {cause}"))?
            }
        })
    }

    fn describe(&self, condition: &Precondition) -> String {
        let joined = |parts: &[Precondition], word| {
            format!("({})", parts.iter().map(|part| self.describe(part)).collect::<Vec<_>>().join(word))
        };
        match condition {
            Precondition::Succeeded(pattern) => {
                let known =
                    pattern::positions(pattern, &self.gate.registry).filter(|&tool| self.may_name(tool));
                let names: Vec<_> = known
                    .take(NAMED_PREREQUISITES)
                    .filter_map(|tool| self.tools().get(tool))
                    .map(Tool::wire_name)
                    .collect();
                if names.is_empty() {
                    "an earlier step".into()
                } else {
                    format!("a successful call of {}", names.join(" or "))
                }
            }
            Precondition::Milestone(name) | Precondition::Custom(name) => format!("`{}`", text::inline(name)),
            Precondition::All(parts) => joined(parts, " and "),
            Precondition::Any(parts) => joined(parts, " or "),
            Precondition::Not(inner) => format!("the absence of {}", self.describe(inner)),
        }
    }
}

fn is_among(pattern: &str, ids: &BTreeSet<ToolId>) -> bool {
    ids.iter().any(|id| pattern::matches(pattern, id.as_str()))
}
