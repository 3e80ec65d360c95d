//! Evaluating preconditions, and telling the model what a tool waits for and whether trying again can help.

use super::access::NAMED_TOOLS;
use super::policy::Terms;
use super::{Access, Agent, Precondition, pattern};
use crate::registry::{Tool, ToolId, ToolRegistry};
use crate::text;

/// What a [predicate](super::GateBuilder::predicate) is asked about.
///
/// ```
/// use tool_attention::gate::{Policy, Precondition, Rule};
/// use tool_attention::{Gate, ToolRegistry};
///
/// let gate = Gate::builder(ToolRegistry::default())
///     .policy(Policy::new().rule(Rule::new("doors/*").precondition(Precondition::Custom("staffed".into()))))
///     .predicate("staffed", |now| Ok(now.has_scope("night") || now.agent().get("open").ok_or("no clock")? == true))
///     .build()?;
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    access: &'a Access<'a>,
    tool: &'a Tool,
}

impl<'a> Situation<'a> {
    /// The tool that waits on the predicate.
    pub fn tool(&self) -> &'a Tool {
        self.tool
    }

    /// The agent, for its milestones and attributes.
    pub fn agent(&self) -> &'a Agent {
        self.access.agent
    }

    /// The agent's role.
    pub fn role(&self) -> Option<&'a str> {
        self.access.agent.role.as_deref()
    }

    /// Whether the scope counts here: the agent or its role has it, and the conversation is not limited to others.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.access.has_scope(scope)
    }
}

debug_fields!(Situation<'_>, |situation| agent: situation.agent(), tool: situation.tool);

/// The parts of a tool's preconditions that do not hold. It names no tool that the model may not know of.
pub(crate) struct Obstacle {
    outlook: Outlook,
    /// Follows the tool's name, as in "needs a successful call of shop__login".
    pub clause: String,
}

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outlook {
    /// A step is still to be taken.
    Waiting,
    /// Only the host can lift it.
    UpToHost,
    /// A predicate failed.
    Unchecked,
    /// It rests on a call that has been made.
    Lasting,
}

impl Obstacle {
    /// The refusal of a call.
    pub fn sentence(&self, wire_name: &str) -> String {
        let (opening, advice) = match self.outlook {
            Outlook::Waiting => ("is temporarily unavailable: it ", "Try again after that."),
            Outlook::UpToHost => ("", "Trying again will not help while that is so."),
            Outlook::Unchecked => ("", "Trying again later may help."),
            Outlook::Lasting => ("", "Do not try again."),
        };
        format!("{wire_name} {opening}{}. {advice}", self.clause)
    }

    /// Where all must go, the worst are named. Where one is enough, the best are.
    fn combine(parts: Vec<Self>, needs_all: bool) -> Self {
        let outlooks = parts.iter().map(|part| part.outlook);
        let Some(outlook) = (if needs_all { outlooks.max() } else { outlooks.min() }) else {
            return Self { outlook: Outlook::Lasting, clause: "is switched off".into() };
        };
        let mut clauses: Vec<_> =
            parts.into_iter().filter(|part| part.outlook == outlook).map(|part| part.clause).collect();
        clauses.dedup();
        Self { outlook, clause: clauses.join(if needs_all { ", and " } else { ", or " }) }
    }
}

impl<'a> Access<'a> {
    /// The first precondition that does not hold, and the failure if it could not be evaluated.
    pub(super) fn unmet(&self, tool: &ToolId, terms: &Terms) -> Option<(&'a Precondition, Option<String>)> {
        let mut conditions = self.policy.rules_in(terms).flat_map(|rule| &rule.precondition);
        conditions.find_map(|condition| match self.holds(condition, tool, false) {
            Ok(true) => None,
            outcome => Some((condition, outcome.err())),
        })
    }

    /// Only a predicate can fail. Every part is evaluated, so that a failing one withholds the tool wherever it stands.
    fn holds(&self, condition: &Precondition, tool: &ToolId, negated: bool) -> Result<bool, String> {
        let holds = |part| self.holds(part, tool, negated);
        match condition {
            Precondition::All(parts) => parts.iter().try_fold(true, |all, part| Ok(all & holds(part)?)),
            Precondition::Any(parts) => parts.iter().try_fold(false, |any, part| Ok(any | holds(part)?)),
            Precondition::Not(inner) => Ok(!self.holds(inner, tool, !negated)?),
            Precondition::Succeeded(pattern) => Ok(self.has_succeeded(pattern, negated)),
            Precondition::Milestone(name) => Ok(self.agent.has_reached(name)),
            Precondition::Custom(name) => {
                let predicate = self.gate.callbacks.predicates.get(name);
                let predicate = predicate.ok_or_else(|| format!("there is no predicate `{name}`"))?;
                let tool = self.gate.registry.get(tool).cloned().map_or_else(|| name_only(tool), Ok)?;
                predicate(&Situation { access: self, tool: &tool })
                    .map_err(|cause| format!("the predicate `{name}` failed: {cause}"))
            }
        }
    }

    /// Under a negation, a tool that only may have succeeded counts too.
    fn has_succeeded(&self, pattern: &str, negated: bool) -> bool {
        let (surely, perhaps) = self.successes.get(pattern, || {
            let mut succeeded = pattern::among(pattern, &self.facts.succeeded);
            let surely = succeeded.any(|tool| self.policy.permits_by(pattern, tool));
            (surely, self.possible_successes(pattern).next().is_some())
        });
        if negated { perhaps } else { surely }
    }

    fn possible_successes<'p>(&'p self, pattern: &'p str) -> impl Iterator<Item = &'p ToolId> {
        pattern::among(pattern, &self.facts.succeeded)
            .chain(pattern::among(pattern, &self.facts.may_have_succeeded))
    }

    /// The allowed tools whose success the tool still waits for. A wide pattern gives only its first few.
    pub fn prerequisites(&self, tool: usize) -> Vec<usize> {
        let unmet = self.unmet(self.tools()[tool].id(), self.policy.terms(tool));
        let Some((condition, None)) = unmet else { return Vec::new() };
        let open = condition.awaited(false).into_iter().filter(|pattern| !self.has_succeeded(pattern, false));
        let named = open.flat_map(|pattern| pattern::positions(pattern, &self.gate.registry));
        named.filter(|&tool| self.allows(tool)).take(NAMED_TOOLS).collect()
    }

    /// What keeps the model from a tool whose preconditions do not hold.
    pub fn obstacle(&self, tool: usize) -> Obstacle {
        self.obstacle_under(self.tools()[tool].id(), self.policy.terms(tool))
    }

    pub(super) fn obstacle_under(&self, tool: &ToolId, terms: &Terms) -> Obstacle {
        let conditions = self.policy.rules_in(terms).flat_map(|rule| &rule.precondition);
        match conditions
            .map(|condition| self.obstacle_in(condition, tool, true))
            .collect::<Result<Vec<_>, _>>()
        {
            Ok(parts) => Obstacle::combine(parts.into_iter().flatten().collect(), true),
            Err(_) => Obstacle {
                outlook: Outlook::Unchecked,
                clause: "needs a check that cannot be made at present".into(),
            },
        }
    }

    /// `None` if the condition comes out as `wanted`.
    fn obstacle_in(
        &self,
        condition: &Precondition,
        tool: &ToolId,
        wanted: bool,
    ) -> Result<Option<Obstacle>, String> {
        let (outlook, clause) = match condition {
            Precondition::Not(inner) => return self.obstacle_in(inner, tool, !wanted),
            Precondition::All(parts) | Precondition::Any(parts) => {
                let needs_all = matches!(condition, Precondition::All(_)) == wanted;
                let each = parts.iter().map(|part| self.obstacle_in(part, tool, wanted));
                let unmet: Vec<_> = each.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
                let is_met = if needs_all { unmet.is_empty() } else { unmet.len() < parts.len() };
                return Ok((!is_met).then(|| Obstacle::combine(unmet, needs_all)));
            }
            leaf if self.holds(leaf, tool, !wanted)? == wanted => return Ok(None),
            Precondition::Succeeded(pattern) if wanted => match self.names_matching(pattern) {
                Some(names) => (Outlook::Waiting, format!("needs a successful call of {names}")),
                None => (Outlook::UpToHost, "needs an earlier step that you cannot take".into()),
            },
            Precondition::Succeeded(pattern) => {
                let name = self.name_of_first(self.possible_successes(pattern));
                (Outlook::Lasting, format!("cannot be used after {name} has run in this conversation"))
            }
            Precondition::Milestone(name) if wanted => {
                (Outlook::Waiting, format!("needs the milestone `{}`", text::inline(name)))
            }
            Precondition::Milestone(name) => {
                (Outlook::UpToHost, format!("cannot be used after the milestone `{}`", text::inline(name)))
            }
            Precondition::Custom(name) => {
                let (name, state) = (text::inline(name), if wanted { "does not hold" } else { "holds" });
                (Outlook::UpToHost, format!("cannot be used, because the condition `{name}` {state}"))
            }
        };
        Ok(Some(Obstacle { outlook, clause }))
    }
}

/// One of the host's own tools as a predicate sees it.
fn name_only(id: &ToolId) -> Result<Tool, String> {
    let listing = serde_json::json!([{"name": id.name()}]);
    let registry = ToolRegistry::builder().server(id.server(), &listing).and_then(|builder| builder.build());
    let tool = registry.ok().and_then(|registry| registry.get(id).cloned());
    tool.ok_or_else(|| format!("`{id}` is not a valid name for a tool"))
}
