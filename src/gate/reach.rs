//! What a policy grants, apart from any conversation or scorer. The audit reads it.

use super::compiled::CompiledPolicy;
use super::{Policy, Precondition, Risk, diagnostics, pattern};
use crate::registry::{Diagnostic, ToolRegistry};

/// Tools are named by their position in the registry.
pub(crate) struct Reach {
    pub registry: ToolRegistry,
    policy: CompiledPolicy,
}

impl Reach {
    pub fn new(registry: &ToolRegistry, policy: &Policy) -> Self {
        Self { registry: registry.clone(), policy: CompiledPolicy::new(policy.clone(), registry) }
    }

    pub fn policy(&self) -> &Policy {
        &self.policy.source
    }

    pub fn diagnostics(&self) -> &[Diagnostic] {
        self.policy.diagnostics.get_or_init(|| diagnostics::of_policy(&self.policy))
    }

    pub fn risk(&self, tool: usize) -> Risk {
        self.policy.terms_of(tool).map_or(Risk::Unknown, |terms| terms.risk)
    }

    /// Whether an agent in `role` may use the tool, given that it may bring scopes of its own.
    pub fn grants(&self, role: &str, tool: usize) -> bool {
        self.policy().roles.is_none() || self.policy.role(role).is_some_and(|(_, grant)| grant.contains(tool))
    }

    /// A flag for each tool that is granted, and waits for no success of a tool that the role cannot run.
    pub fn runnable(&self, role: &str) -> Vec<bool> {
        let mut runnable = vec![false; self.registry.tools().len()];
        loop {
            let conditions = self.policy().rules.iter().map(|rule| rule.precondition.as_ref());
            let open: Vec<_> = conditions
                .map(|condition| condition.is_none_or(|condition| self.can_be(true, condition, &runnable)))
                .collect();
            let next = self.policy.terms_of_each().enumerate().map(|(tool, terms)| {
                self.grants(role, tool) && terms.rules.iter().all(|&rule| open.get(rule) == Some(&true))
            });
            let next: Vec<_> = next.collect();
            if next == runnable {
                return runnable;
            }
            runnable = next;
        }
    }

    /// Whether `condition` can come out as `wanted`. Milestones and predicates are the host's, so they can.
    fn can_be(&self, wanted: bool, condition: &Precondition, runnable: &[bool]) -> bool {
        let can = |part| self.can_be(wanted, part, runnable);
        match (condition, wanted) {
            (Precondition::Succeeded(named), true) => {
                pattern::positions(named, &self.registry).any(|tool| runnable.get(tool) == Some(&true))
                    || self.policy().host_tool_named_by(named).is_some()
            }
            (Precondition::All(parts), true) | (Precondition::Any(parts), false) => parts.iter().all(can),
            (Precondition::Any(parts), true) | (Precondition::All(parts), false) => parts.iter().any(can),
            (Precondition::Not(inner), _) => self.can_be(!wanted, inner, runnable),
            _ => true,
        }
    }

    /// A flag for each tool that is granted and is one of `wanted`, is pinned, or is needed by such a tool.
    pub fn with_needs(&self, role: &str, wanted: impl Iterator<Item = usize>) -> Vec<bool> {
        let pinned = self.policy.terms_of_each().enumerate().filter(|(_, terms)| terms.pinned);
        let mut open: Vec<_> = wanted.chain(pinned.map(|(tool, _)| tool)).collect();
        let mut kept = vec![false; self.registry.tools().len()];
        let mut unread: Vec<_> = self.policy().rules.iter().zip(&self.policy.companions).map(Some).collect();
        while let Some(tool) = open.pop() {
            match kept.get_mut(tool) {
                Some(kept) if !*kept && self.grants(role, tool) => *kept = true,
                _ => continue,
            }
            for &rule in self.policy.terms_of(tool).into_iter().flat_map(|terms| &terms.rules) {
                let Some((rule, companions)) = unread.get_mut(rule).and_then(Option::take) else { continue };
                open.extend(companions);
                for named in rule.precondition.iter().flat_map(|condition| condition.awaited(false)) {
                    open.extend(pattern::positions(named, &self.registry));
                }
            }
        }
        kept
    }
}
