//! What taking tools away, or adding one, would do to a suite's tasks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{DEFAULT_ROLE, Suite, Task, Turn, reach};
use crate::error::Result;
use crate::gate::policy::CompiledPolicy;
use crate::gate::{Access, Agent, Facts, Gate, Policy};
use crate::registry::{ToolId, names};

/// How many of the best-ranked tools are taken to compete for a turn.
const CONTENDERS: usize = 10;

/// What a change of policy does to one role.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Removal {
    /// The role's name.
    pub role: String,
    /// The tasks whose every tool the role could run before.
    pub tasks: usize,
    /// Those of them that it can no longer finish, in the suite's order.
    pub broken: Vec<BrokenTask>,
}

/// A task that needs a tool that was taken away.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BrokenTask {
    /// The task's id.
    pub task: String,
    /// Its tools that the role can no longer run.
    pub missing: Vec<ToolId>,
}

/// What a proposed tool is good for, and what it gets in the way of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Addition {
    /// The proposed tool.
    pub tool: ToolId,
    /// The ids of the tasks that need it.
    pub needed_by: Vec<String>,
    /// The turns that do not need it, and yet rank it among the best ten.
    pub intrusions: usize,
    /// The tools that those turns need and that it ranks above, the most affected first.
    pub displaced: Vec<Displaced>,
}

/// A tool that a proposed one ranks above, in turns that need it and not the proposed one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Displaced {
    /// The tool that is needed.
    pub tool: ToolId,
    /// The turns in which it would otherwise stand higher among the best ten.
    pub outranked: usize,
    /// Of those, the turns in which it drops out of the ten.
    pub pushed_out: usize,
}

/// For each role, the tasks whose tools it can run under `before` and not under `after`.
///
/// It cannot run a tool that is not granted, or that waits for the success of such a tool. Scopes, milestones and
/// predicates depend on a host, which a suite does not describe, so they are taken to be met.
///
/// ```
/// use tool_attention::audit::{Suite, try_removal};
/// use tool_attention::gate::{Policy, Role};
///
/// let tools = r#"{"servers": [{"name": "disk", "tools": [{"name": "read"}, {"name": "wipe"}]}]}"#;
/// let tasks = r#"{"id": "retire", "turns": [{"user": "Wipe the old disk.", "tools": ["disk/wipe"]}]}"#;
/// let smaller = Policy::new().role("support", Role::new().allow("disk/read"));
///
/// let removals = try_removal(&Suite::from_json(tools, tasks)?, &Policy::new(), &smaller);
/// assert_eq!(removals[0].broken[0].task, "retire");
/// # Ok::<(), tool_attention::Error>(())
/// ```
pub fn try_removal(suite: &Suite, before: &Policy, after: &Policy) -> Vec<Removal> {
    let named = [before, after].into_iter().flat_map(|policy| policy.roles.iter().flat_map(BTreeMap::keys));
    let mut roles: BTreeSet<_> = named.map(String::as_str).collect();
    if before.roles.is_none() && roles.is_empty() {
        roles.insert(DEFAULT_ROLE);
    }
    let registry = suite.registry();
    let [before, after] = [before, after].map(|policy| CompiledPolicy::new(policy.clone(), registry));
    let removal = |role: &str| {
        let (before, after) = (reach::runnable(&before, role), reach::runnable(&after, role));
        let lacks = |runnable: &[bool], task: &Task| -> Vec<ToolId> {
            let can_run = |id: &ToolId| registry.position(id.as_str()).is_some_and(|at| runnable[at]);
            let needed: BTreeSet<_> = task.turns.iter().flat_map(needs).collect();
            needed.into_iter().filter(|id| !can_run(id)).cloned().collect()
        };
        let possible: Vec<_> = suite.tasks().iter().filter(|task| lacks(&before, task).is_empty()).collect();
        let tried =
            possible.iter().map(|task| BrokenTask { task: task.id.clone(), missing: lacks(&after, task) });
        let broken = tried.filter(|task| !task.missing.is_empty()).collect();
        Removal { role: role.into(), tasks: possible.len(), broken }
    };
    roles.into_iter().map(removal).collect()
}

/// Which tasks need the tool with this id, and which tools it displaces when each turn's text is [ranked](Gate::rank).
///
/// The gate's registry must hold the tool. The suite's need not, but then no task can be labelled with it.
///
/// # Errors
/// If the gate has no such tool, or the agent's role is not one of its policy's.
pub fn try_addition(suite: &Suite, gate: &Gate, agent: &Agent, id: impl AsRef<str>) -> Result<Addition> {
    let tool = gate.registry().tools()[names::exact(gate.registry(), id.as_ref())?].id().clone();
    Access::new(gate, agent, &Facts::default())?;
    let needs_it = |turn: &Turn| needs(turn).any(|needed| *needed == tool);
    let mut intrusions = 0;
    let mut displaced = BTreeMap::new();
    for turn in suite.tasks().iter().flat_map(|task| &task.turns).filter(|turn| !needs_it(turn)) {
        let ranked = gate.rank(agent, &turn.user, CONTENDERS + 1);
        let place =
            ranked.iter().take(CONTENDERS).position(|(other, score)| *other.id() == tool && *score > 0.0);
        let Some(place) = place else { continue };
        intrusions += 1;
        for (at, (other, _)) in ranked.iter().enumerate().skip(place + 1) {
            if needs(turn).any(|needed| needed == other.id()) {
                let unharmed = || Displaced { tool: other.id().clone(), outranked: 0, pushed_out: 0 };
                let entry = displaced.entry(other.id()).or_insert_with(unharmed);
                entry.outranked += 1;
                entry.pushed_out += usize::from(at == CONTENDERS);
            }
        }
    }
    let mut displaced: Vec<_> = displaced.into_values().collect();
    displaced.sort_by_key(|other| Reverse(other.outranked));
    let needed_by = suite.tasks().iter().filter(|task| task.turns.iter().any(needs_it));
    Ok(Addition { needed_by: needed_by.map(|task| task.id.clone()).collect(), tool, intrusions, displaced })
}

fn needs(turn: &Turn) -> impl Iterator<Item = &ToolId> {
    turn.tools.iter().chain(turn.steps.iter().map(|step| &step.tool))
}
