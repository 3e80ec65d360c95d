//! Telling the model why a precondition keeps it from a tool, and whether trying again can help.

use super::compiled::Terms;
use super::host_tools::host_name;
use super::{Access, Precondition, pattern};
use crate::registry::ToolId;
use crate::text;

/// How many tools stand for a pattern.
pub(super) const NAMED_TOOLS: usize = 3;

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
    fn new(outlook: Outlook, clause: impl Into<String>) -> Self {
        Self { outlook, clause: clause.into() }
    }

    /// The refusal of a call.
    pub fn sentence(&self, wire_name: &str) -> String {
        let clause = &self.clause;
        match self.outlook {
            Outlook::Waiting => {
                format!("{wire_name} is temporarily unavailable: it {clause}. Try again after that.")
            }
            Outlook::UpToHost => {
                format!("{wire_name} {clause}. Trying again will not help while that is so.")
            }
            Outlook::Unchecked => format!("{wire_name} {clause}. Trying again later may help."),
            Outlook::Lasting => format!("{wire_name} {clause}. Do not try again."),
        }
    }

    /// Where all must go, the worst are named. Where one is enough, the best are.
    fn combine(parts: Vec<Self>, needs_all: bool) -> Self {
        let outlooks = parts.iter().map(|part| part.outlook);
        let Some(outlook) = (if needs_all { outlooks.max() } else { outlooks.min() }) else {
            return Self::new(Outlook::Lasting, "is switched off");
        };
        let mut clauses: Vec<_> =
            parts.into_iter().filter(|part| part.outlook == outlook).map(|part| part.clause).collect();
        clauses.dedup();
        Self::new(outlook, clauses.join(if needs_all { ", and " } else { ", or " }))
    }
}

impl Access<'_> {
    /// What keeps the model from a tool whose preconditions do not hold.
    pub fn obstacle(&self, tool: usize) -> Obstacle {
        self.obstacle_under(self.tools()[tool].id(), self.terms(tool).expect("each tool has terms"))
    }

    pub(super) fn obstacle_under(&self, tool: &ToolId, terms: &Terms) -> Obstacle {
        let conditions =
            self.preconditions(terms).map(|(condition, _)| self.obstacle_in(condition, tool, true));
        match conditions.collect::<Result<Vec<_>, _>>() {
            Ok(parts) => Obstacle::combine(parts.into_iter().flatten().collect(), true),
            Err(_) => Obstacle::new(Outlook::Unchecked, "needs a check that cannot be made at present"),
        }
    }

    /// `None` if the condition comes out as `wanted`.
    fn obstacle_in(
        &self,
        condition: &Precondition,
        tool: &ToolId,
        wanted: bool,
    ) -> Result<Option<Obstacle>, String> {
        let obstacle = match condition {
            Precondition::Not(inner) => return self.obstacle_in(inner, tool, !wanted),
            Precondition::All(parts) | Precondition::Any(parts) => {
                let needs_all = matches!(condition, Precondition::All(_)) == wanted;
                let each = parts.iter().map(|part| self.obstacle_in(part, tool, wanted));
                let unmet: Vec<_> = each.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
                if if needs_all { unmet.is_empty() } else { unmet.len() < parts.len() } {
                    return Ok(None);
                }
                Obstacle::combine(unmet, needs_all)
            }
            leaf if self.leaf_holds(leaf, tool, !wanted)? == wanted => return Ok(None),
            Precondition::Succeeded(pattern) if wanted => match self.names_matching(pattern) {
                Some(names) => Obstacle::new(Outlook::Waiting, format!("needs a successful call of {names}")),
                None => Obstacle::new(Outlook::UpToHost, "needs an earlier step that you cannot take"),
            },
            Precondition::Succeeded(pattern) => {
                let ran = pattern::among(pattern, &self.facts.succeeded)
                    .chain(pattern::among(pattern, &self.facts.may_have_succeeded));
                let names = self.name_of_first(ran);
                Obstacle::new(
                    Outlook::Lasting,
                    format!("cannot be used after {names} has run in this conversation"),
                )
            }
            Precondition::Milestone(name) if wanted => {
                Obstacle::new(Outlook::Waiting, format!("needs the milestone `{}`", text::inline(name)))
            }
            Precondition::Milestone(name) => Obstacle::new(
                Outlook::UpToHost,
                format!("cannot be used after the milestone `{}`", text::inline(name)),
            ),
            Precondition::Custom(name) => {
                let state = if wanted { "does not hold" } else { "holds" };
                let clause =
                    format!("cannot be used, because the condition `{}` {state}", text::inline(name));
                Obstacle::new(Outlook::UpToHost, clause)
            }
        };
        Ok(Some(obstacle))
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
        names.or_else(|| self.gate.policy().host_tool_named_by(pattern).map(text::inline))
    }

    fn names(&self, tools: impl Iterator<Item = usize>) -> Option<String> {
        let known = tools.filter(|&tool| self.may_name(tool)).take(NAMED_TOOLS);
        let names: Vec<_> = known.filter_map(|tool| Some(self.tools().get(tool)?.wire_name())).collect();
        (!names.is_empty()).then(|| names.join(" or "))
    }
}
