//! A policy with its patterns matched against one registry.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use super::call_rules::CompiledRule;
use super::{Policy, Precondition, Risk, Role, Rule, pattern};
use crate::registry::{Diagnostic, Tool, ToolRegistry};

/// Tools are named by their position in the registry. What takes a pass over the tools for each role, or
/// reads their schemas, waits for its first use, so that a gate is quick to build and small.
pub(super) struct CompiledPolicy {
    pub source: Arc<Policy>,
    pub registry: ToolRegistry,
    /// For each tool, a position in `terms`.
    terms_by_tool: Vec<u32>,
    pub terms: Vec<Terms>,
    /// For each rule, the positions of its companions.
    pub companions: Vec<Vec<usize>>,
    /// For each rule, how many leaves the preconditions before it have. The last item counts all leaves.
    pub leaves_before: Vec<usize>,
    /// In the order of the policy's call rules.
    pub call_rules: Arc<[CompiledRule]>,
    /// Only for the roles that were used, since each tenant has a compiled policy of its own.
    grants: RwLock<BTreeMap<String, Arc<Grant>>>,
    pub diagnostics: OnceLock<Vec<Diagnostic>>,
}

/// What the policy says of a tool. Tools of which it says the same share one, which is evaluated once for all of them.
#[derive(Clone)]
pub(super) struct Terms {
    /// The position in the policy's terms. A host tool's terms are not among those.
    pub number: usize,
    /// Positions in the policy's rules.
    pub rules: Vec<usize>,
    /// Positions in the policy's call rules.
    pub call_rules: Vec<usize>,
    pub risk: Risk,
    pub pinned: bool,
    pub read_first: bool,
    pub held_back: bool,
    /// Whether a precondition asks a predicate of the host's, which may answer differently for each tool.
    pub has_predicate: bool,
}

/// The tools that a role is granted, a bit for each.
pub(super) struct Grant(Vec<u64>);

impl CompiledPolicy {
    pub fn new(source: Policy, registry: &ToolRegistry) -> Self {
        let call_rules = source.call_rules.iter().map(CompiledRule::new).collect();
        Self::matched(Arc::new(source), call_rules, registry)
    }

    /// The same policy against another registry. What does not depend on the tools is shared.
    pub fn for_registry(&self, registry: &ToolRegistry) -> Self {
        Self::matched(self.source.clone(), self.call_rules.clone(), registry)
    }

    fn matched(source: Arc<Policy>, call_rules: Arc<[CompiledRule]>, registry: &ToolRegistry) -> Self {
        let mut groups = Groups::new(registry.tools().len());
        for (number, rule) in source.rules.iter().enumerate() {
            groups.split(Member::Rule(number), matching(&rule.tools, registry));
        }
        for (number, rule) in source.call_rules.iter().enumerate() {
            groups.split(Member::CallRule(number), rule.positions(registry));
        }
        let (terms, terms_by_tool) = groups.into_terms(&source, registry);
        let companions = source.rules.iter().map(|rule| {
            let mut companions: Vec<_> = matching(&rule.companions, registry).collect();
            companions.sort_unstable();
            companions.dedup();
            companions
        });
        let leaves_up_to = source.rules.iter().scan(0, |leaves, rule| {
            *leaves += rule.precondition.as_ref().map_or(0, |condition| condition.leaves().len());
            Some(*leaves)
        });
        Self {
            registry: registry.clone(),
            terms_by_tool,
            terms,
            companions: companions.collect(),
            leaves_before: std::iter::once(0).chain(leaves_up_to).collect(),
            call_rules,
            grants: RwLock::default(),
            diagnostics: OnceLock::new(),
            source,
        }
    }

    pub fn terms_of(&self, tool: usize) -> Option<&Terms> {
        self.terms.get(*self.terms_by_tool.get(tool)? as usize)
    }

    /// The terms of every tool, in the registry's order.
    pub fn terms_of_each(&self) -> impl Iterator<Item = &Terms> {
        (0..self.terms_by_tool.len()).filter_map(|tool| self.terms_of(tool))
    }

    pub fn rules_in<'a>(&'a self, terms: &'a Terms) -> impl Iterator<Item = &'a Rule> {
        terms.rules.iter().filter_map(|&rule| self.source.rules.get(rule))
    }

    pub fn role(&self, name: &str) -> Option<(&Role, Arc<Grant>)> {
        let role = self.source.roles.as_ref()?.get(name)?;
        let known = self.grants.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned();
        let grant = known.unwrap_or_else(|| {
            let grant = Arc::new(Grant::new(role, &self.registry));
            self.grants.write().unwrap_or_else(PoisonError::into_inner).insert(name.into(), grant.clone());
            grant
        });
        Some((role, grant))
    }
}

impl Grant {
    pub fn new(role: &Role, registry: &ToolRegistry) -> Self {
        let mut words = vec![0_u64; registry.tools().len().div_ceil(64)];
        for (patterns, is_granted) in [(&role.allow, true), (&role.deny, false)] {
            for tool in matching(patterns, registry) {
                if let Some(word) = words.get_mut(tool / 64) {
                    let bit = 1 << (tool % 64);
                    *word = if is_granted { *word | bit } else { *word & !bit };
                }
            }
        }
        Self(words)
    }

    pub fn contains(&self, tool: usize) -> bool {
        self.0.get(tool / 64).is_some_and(|word| (word >> (tool % 64)) & 1 == 1)
    }
}

/// The positions of the tools that match each pattern in turn.
pub(super) fn matching<'a>(
    patterns: &'a [String],
    registry: &'a ToolRegistry,
) -> impl Iterator<Item = usize> + 'a {
    patterns.iter().flat_map(move |pattern| pattern::positions(pattern, registry))
}

/// A rule or a call rule, by its position in the policy.
#[derive(Clone, Copy, PartialEq)]
enum Member {
    Rule(usize),
    CallRule(usize),
}

/// Sorts tools into groups that the same rules match, in time that is linear in the matches.
struct Groups {
    group_by_tool: Vec<usize>,
    groups: Vec<Group>,
}

/// The tools that the parent's rules match, and one rule more. The first group has no rule.
#[derive(Clone, Copy, Default)]
struct Group {
    origin: Option<(usize, Member)>,
    /// The rule that last split this group, and the group that it split off.
    last_split: Option<(Member, usize)>,
}

impl Groups {
    fn new(tools: usize) -> Self {
        Self { group_by_tool: vec![0; tools], groups: vec![Group::default()] }
    }

    /// Moves `tools`, which may repeat, into groups that also have `rule`.
    fn split(&mut self, rule: Member, tools: impl Iterator<Item = usize>) {
        let first_new = self.groups.len();
        for tool in tools {
            let unused = self.groups.len();
            let Some(number) = self.group_by_tool.get_mut(tool).filter(|number| **number < first_new) else {
                continue;
            };
            let Some(group) = self.groups.get_mut(*number) else { continue };
            match group.last_split {
                Some((splitter, child)) if splitter == rule => *number = child,
                _ => {
                    group.last_split = Some((rule, unused));
                    self.groups.push(Group { origin: Some((*number, rule)), last_split: None });
                    *number = unused;
                }
            }
        }
    }

    /// The positions of the group's rules and call rules, in the policy's order.
    fn members(&self, mut group: usize) -> (Vec<usize>, Vec<usize>) {
        let (mut rules, mut call_rules) = (Vec::new(), Vec::new());
        while let Some((parent, member)) = self.groups.get(group).and_then(|group| group.origin) {
            match member {
                Member::Rule(rule) => rules.push(rule),
                Member::CallRule(rule) => call_rules.push(rule),
            }
            group = parent;
        }
        rules.reverse();
        call_rules.reverse();
        (rules, call_rules)
    }

    /// The distinct terms, and for each tool the position of its own.
    fn into_terms(self, policy: &Policy, registry: &ToolRegistry) -> (Vec<Terms>, Vec<u32>) {
        let has_predicate = |rule: &Rule| {
            let mut leaves = rule.precondition.iter().flat_map(Precondition::leaves);
            leaves.any(|leaf| matches!(leaf, Precondition::Custom(_)))
        };
        let with_predicate: Vec<_> = policy.rules.iter().map(has_predicate).collect();
        let (mut terms, mut numbers) = (Vec::new(), HashMap::new());
        let mut terms_by_tool = Vec::with_capacity(self.group_by_tool.len());
        for (tool, &group) in registry.tools().iter().zip(&self.group_by_tool) {
            let annotated = annotated_risk(tool, policy);
            let is_approved = policy.hashes.get(tool.id().as_str()).map(|hash| *hash == tool.hash());
            let number = *numbers.entry((group, annotated, is_approved)).or_insert_with(|| {
                let (positions, call_rules) = self.members(group);
                let rules = || positions.iter().filter_map(|&rule| policy.rules.get(rule));
                terms.push(Terms {
                    number: terms.len(),
                    risk: rules().filter_map(|rule| rule.risk).next_back().unwrap_or(annotated),
                    pinned: rules().any(|rule| rule.pin),
                    read_first: rules().any(|rule| rule.read_first),
                    held_back: !is_approved.unwrap_or_else(|| !rules().any(|rule| rule.require_hash)),
                    has_predicate: positions.iter().any(|&rule| with_predicate.get(rule) == Some(&true)),
                    rules: positions,
                    call_rules,
                });
                terms.len() - 1
            });
            terms_by_tool.push(u32::try_from(number).unwrap_or(u32::MAX));
        }
        (terms, terms_by_tool)
    }
}

/// A server gains nothing by calling its own tool destructive, so anyone is believed on that.
fn annotated_risk(tool: &Tool, policy: &Policy) -> Risk {
    let hints = tool.hints();
    let server = tool.id().server();
    let trusted = policy.trusted_servers.contains(server)
        || policy.trusted_servers.iter().any(|trusted| pattern::matches(trusted, server));
    match (trusted, hints.read_only, hints.destructive) {
        (true, Some(true), _) => Risk::ReadOnly,
        (true, _, Some(false)) => Risk::Reversible,
        // MCP's default for a tool that writes is destructive.
        (true, Some(false), None) | (_, None | Some(false), Some(true)) => Risk::Irreversible,
        _ => Risk::Unknown,
    }
}
