//! What a policy grants a role, apart from any conversation or scorer. Tools are named by their position in the registry.

use std::collections::HashSet;

use crate::gate::policy::CompiledPolicy;
use crate::gate::{Precondition, pattern};

/// A flag for each tool that an agent in `role` may use, given that it may bring scopes of its own.
pub(super) fn granted(policy: &CompiledPolicy, role: &str) -> Vec<bool> {
    let (grant, has_roles) = (policy.role(role).map(|(_, grant)| grant), policy.source.roles.is_some());
    let is_granted = |tool| grant.as_ref().map_or(!has_roles, |grant| grant.contains(tool));
    (0..policy.registry.tools().len()).map(is_granted).collect()
}

/// A flag for each tool that is granted, and waits for no success of a tool that the role cannot run.
pub(super) fn runnable(policy: &CompiledPolicy, role: &str) -> Vec<bool> {
    let granted = granted(policy, role);
    let mut runnable = vec![false; granted.len()];
    loop {
        let can_hold = |condition| can_be(true, condition, policy, &runnable);
        let open: Vec<_> =
            policy.source.rules.iter().map(|rule| rule.precondition.iter().all(can_hold)).collect();
        let can_run = |tool: usize| granted[tool] && policy.terms(tool).rules.iter().all(|&rule| open[rule]);
        let next: Vec<_> = (0..granted.len()).map(can_run).collect();
        if next == runnable {
            return runnable;
        }
        runnable = next;
    }
}

/// Whether `condition` can come out as `wanted`. Milestones and predicates are the host's, so they can.
fn can_be(wanted: bool, condition: &Precondition, policy: &CompiledPolicy, runnable: &[bool]) -> bool {
    let can = |part| can_be(wanted, part, policy, runnable);
    match (condition, wanted) {
        (Precondition::Succeeded(named), true) => {
            pattern::positions(named, &policy.registry).any(|tool| runnable[tool])
                || policy.host_tool_named_by(named).is_some()
        }
        (Precondition::All(parts), true) | (Precondition::Any(parts), false) => parts.iter().all(can),
        (Precondition::Any(parts), true) | (Precondition::All(parts), false) => parts.iter().any(can),
        (Precondition::Not(inner), _) => can_be(!wanted, inner, policy, runnable),
        _ => true,
    }
}

/// A flag for each tool that is granted and is one of `wanted`, is pinned, or is needed by such a tool.
pub(super) fn with_needs(policy: &CompiledPolicy, granted: &[bool], mut wanted: Vec<usize>) -> Vec<bool> {
    wanted.extend((0..granted.len()).filter(|&tool| policy.terms(tool).pinned));
    let (mut kept, mut followed_rules) = (vec![false; granted.len()], HashSet::new());
    while let Some(tool) = wanted.pop() {
        if kept[tool] || !granted[tool] {
            continue;
        }
        kept[tool] = true;
        for &rule in policy.terms(tool).rules.iter().filter(|&&rule| followed_rules.insert(rule)) {
            wanted.extend(&policy.companions[rule]);
            let awaited = policy.source.rules[rule].precondition.iter().flat_map(|all| all.awaited(false));
            wanted.extend(awaited.flat_map(|named| pattern::positions(named, &policy.registry)));
        }
    }
    kept
}
