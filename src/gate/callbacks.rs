//! The host's own code in a gate.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{
    CompiledPolicy, Judgement, Policy, Precondition, ProposedCall, Situation, call_rules, misspelling,
};
use crate::error::{Error, ErrorKind, Result};
use crate::registry::ToolRegistry;

type Predicate = dyn Fn(&Situation<'_>) -> Result<bool, Box<dyn std::error::Error>> + Send + Sync;
type CallCheck = dyn Fn(&ProposedCall<'_>) -> Result<Judgement, Box<dyn std::error::Error>> + Send + Sync;

/// By name.
#[derive(Default)]
pub(super) struct Callbacks {
    pub predicates: BTreeMap<String, Arc<Predicate>>,
    pub call_checks: BTreeMap<String, Arc<CallCheck>>,
}

impl Callbacks {
    /// Fails if the policy is not whole in itself, or does not fit these callbacks or the registry.
    pub fn compile(&self, policy: Policy, registry: &ToolRegistry) -> Result<CompiledPolicy> {
        let invalid = |problem| Err(Error::new(ErrorKind::Policy, problem));
        if let Err(problem) = call_rules::validate(&policy.call_rules) {
            return invalid(problem);
        }
        if let Some(rule) = policy.call_rules.iter().find(|rule| self.call_checks.contains_key(&rule.name)) {
            return invalid(format!("`{}` is the name of both a call rule and a call check", rule.name));
        }
        for leaf in policy.rules.iter().flat_map(|rule| &rule.precondition).flat_map(Precondition::leaves) {
            if let Precondition::Custom(name) = leaf
                && !self.predicates.contains_key(name)
            {
                return invalid(format!(
                    "the policy names the predicate `{name}`; define it with `GateBuilder::predicate`"
                ));
            }
        }
        let policy = CompiledPolicy::new(policy, registry);
        misspelling::in_restrictions(&policy).map_or(Ok(policy), invalid)
    }
}
