//! A policy with its patterns matched against one registry.
//!
//! A tool that the host declares itself has the id `host/NAME`, and no definition in the registry. A pattern that
//! restricts covers it like any other tool. A pattern that permits, waives or lowers a risk covers it only if the
//! operator evidently meant that.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use super::{Policy, Risk, Role, Rule};
use crate::gate::call_rules::{CallRule, CompiledRule};
use crate::gate::memo::Memo;
use crate::gate::pattern;
use crate::registry::{Diagnostic, Tool, ToolId, ToolRegistry};

/// Stands for the server in the ids of the host's own tools.
pub(crate) const HOST_SERVER: &str = "host";

/// What follows `host/` in an id or a pattern.
pub(crate) fn host_name(id: &str) -> Option<&str> {
    id.strip_prefix(HOST_SERVER)?.strip_prefix('/')
}

/// Tools are named by their position in the registry. What takes a pass over the tools for each role, or
/// reads their schemas, waits for its first use, so that a gate is quick to build and small.
pub(crate) struct CompiledPolicy {
    pub source: Arc<Policy>,
    pub registry: ToolRegistry,
    pub distinct_terms: Vec<Terms>,
    /// For each tool, a position in `distinct_terms`.
    terms_by_tool: Vec<u32>,
    /// For each rule, the positions of its companions.
    pub companions: Vec<Vec<usize>>,
    /// In the order of the policy's call rules.
    call_rules: Arc<[CompiledRule]>,
    /// Only for the roles that were used, since each tenant has a compiled policy of its own.
    grants: Memo<String, Grant>,
    pub gate_diagnostics: OnceLock<Vec<Diagnostic>>,
    /// The restricting patterns that start with `host/`.
    pub(super) restricted_host_tools: OnceLock<BTreeSet<String>>,
}

/// What the policy says of a tool. Tools of which it says the same share one, which is evaluated once for all of them.
#[derive(Clone)]
pub(crate) struct Terms {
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
        let (distinct_terms, terms_by_tool) = distinct_terms(&source, registry);
        let companions = source.rules.iter().map(|rule| {
            Vec::from_iter(BTreeSet::from_iter(pattern::positions_of_any(&rule.companions, registry)))
        });
        Self {
            registry: registry.clone(),
            distinct_terms,
            terms_by_tool,
            companions: companions.collect(),
            call_rules,
            grants: Memo::default(),
            gate_diagnostics: OnceLock::new(),
            restricted_host_tools: OnceLock::new(),
            source,
        }
    }

    pub fn terms(&self, tool: usize) -> &Terms {
        &self.distinct_terms[self.terms_number(tool)]
    }

    /// The position of the tool's terms among the distinct ones.
    pub fn terms_number(&self, tool: usize) -> usize {
        self.terms_by_tool[tool] as usize
    }

    pub fn rules_in(&self, terms: &Terms) -> impl Iterator<Item = &Rule> {
        terms.rules.iter().map(|&rule| &self.source.rules[rule])
    }

    pub fn call_rules(&self) -> impl Iterator<Item = (&CallRule, &CompiledRule)> {
        self.source.call_rules.iter().zip(&*self.call_rules)
    }

    pub fn call_rules_in(&self, terms: &Terms) -> impl Iterator<Item = (&CallRule, &CompiledRule)> {
        terms.call_rules.iter().map(|&rule| (&self.source.call_rules[rule], &self.call_rules[rule]))
    }

    pub fn role(&self, name: &str) -> Option<(&Role, Grant)> {
        let role = self.source.roles.as_ref()?.get(name)?;
        Some((role, self.grants.get(name, || Grant::new(role, &self.registry))))
    }

    /// The name, or the pattern of names, of a host tool that `pattern` is meant for.
    pub fn host_tool_named_by<'a>(&'a self, pattern: &'a str) -> Option<&'a str> {
        let is_match = |name: &&str| pattern::matches(pattern, &format!("{HOST_SERVER}/{name}"));
        host_name(pattern).or_else(|| self.source.host_tools.iter().map(String::as_str).find(is_match))
    }

    /// What the policy says of one of the host's own tools.
    pub fn host_terms(&self, id: &str) -> Terms {
        let policy = &self.source;
        let rules = (0..).zip(&policy.rules).filter(|(_, rule)| rule.covers(id));
        let risk = rules.clone().fold(Risk::Unknown, |so_far, (_, rule)| {
            let is_named = rule.tools.iter().any(|own| host_name(own).is_some() && pattern::matches(own, id));
            rule.risk.filter(|risk| is_named || severity(*risk) > severity(so_far)).unwrap_or(so_far)
        });
        let call_rules = (0..).zip(&policy.call_rules).filter(|(_, rule)| rule.covers(id));
        Terms {
            rules: rules.map(|(number, _)| number).collect(),
            call_rules: call_rules.map(|(number, _)| number).collect(),
            risk,
            pinned: false,
            read_first: false,
            held_back: false,
            has_predicate: false,
        }
    }

    /// Whether a pattern that permits or waives covers the tool.
    pub fn permits_by(&self, pattern: &str, tool: &ToolId) -> bool {
        let is_meant = || {
            tool.server() != HOST_SERVER
                || host_name(pattern).is_some()
                || self.source.host_tools.contains(tool.name())
                || self.registry.get(tool).is_some()
        };
        pattern::matches(pattern, tool.as_str()) && is_meant()
    }
}

/// The tools that a role is granted, a bit for each.
#[derive(Clone, Default)]
pub(crate) struct Grant(Arc<[u64]>);

impl Grant {
    pub fn new(role: &Role, registry: &ToolRegistry) -> Self {
        let mut words = vec![0_u64; registry.tools().len().div_ceil(64)];
        pattern::positions_of_any(&role.allow, registry)
            .for_each(|tool| words[tool / 64] |= 1 << (tool % 64));
        pattern::positions_of_any(&role.deny, registry)
            .for_each(|tool| words[tool / 64] &= !(1 << (tool % 64)));
        Self(words.into())
    }

    pub fn contains(&self, tool: usize) -> bool {
        (self.0[tool / 64] >> (tool % 64)) & 1 == 1
    }
}

/// The distinct terms, and for each tool the position of its own.
fn distinct_terms(policy: &Policy, registry: &ToolRegistry) -> (Vec<Terms>, Vec<u32>) {
    let tools = registry.tools();
    let by_rules =
        Groups::new(tools, policy.rules.iter().map(|rule| pattern::positions_of_any(&rule.tools, registry)));
    let by_call_rules = Groups::new(tools, policy.call_rules.iter().map(|rule| rule.positions(registry)));
    let with_predicate: Vec<_> = policy.rules.iter().map(|rule| rule.predicates().next().is_some()).collect();
    let (mut terms, mut numbers) = (Vec::new(), HashMap::new());
    let terms_by_tool = tools.iter().enumerate().map(|(position, tool)| {
        let groups = (by_rules.by_tool[position], by_call_rules.by_tool[position]);
        let annotated = annotated_risk(tool, policy);
        let is_approved = policy.hashes.get(tool.id().as_str()).map(|hash| *hash == tool.hash());
        *numbers.entry((groups, annotated, is_approved)).or_insert_with(|| {
            let positions = by_rules.rules(groups.0);
            let rules = || positions.iter().map(|&rule| &policy.rules[rule]);
            terms.push(Terms {
                risk: rules().filter_map(|rule| rule.risk).next_back().unwrap_or(annotated),
                pinned: rules().any(|rule| rule.pin),
                read_first: rules().any(|rule| rule.read_first),
                held_back: !is_approved.unwrap_or_else(|| !rules().any(|rule| rule.require_hash)),
                has_predicate: positions.iter().any(|&rule| with_predicate[rule]),
                rules: positions,
                call_rules: by_call_rules.rules(groups.1),
            });
            u32::try_from(terms.len() - 1).expect("the number of tools is limited")
        })
    });
    let terms_by_tool = terms_by_tool.collect();
    (terms, terms_by_tool)
}

/// Sorts tools into groups that the same rules match, in time that is linear in the matches.
struct Groups {
    by_tool: Vec<usize>,
    /// For each group, the group that it was split from and the rule that split it. The first group has no rule.
    origins: Vec<Option<(usize, usize)>>,
}

impl Groups {
    /// `matches` gives the tools of each rule in turn. A rule may give a tool more than once.
    fn new(tools: &[Tool], matches: impl Iterator<Item = impl Iterator<Item = usize>>) -> Self {
        let (mut by_tool, mut origins) = (vec![0; tools.len()], vec![None]);
        // For each group, the group that was last split from it.
        let mut last_child = vec![0];
        for (rule, matched) in matches.enumerate() {
            // The groups from this number on have the rule.
            let first_new = origins.len();
            for tool in matched {
                let group = by_tool[tool];
                if group >= first_new {
                    continue;
                }
                if last_child[group] < first_new {
                    last_child[group] = origins.len();
                    origins.push(Some((group, rule)));
                    last_child.push(0);
                }
                by_tool[tool] = last_child[group];
            }
        }
        Self { by_tool, origins }
    }

    /// The positions of the group's rules, in the policy's order.
    fn rules(&self, group: usize) -> Vec<usize> {
        let splits = std::iter::successors(self.origins[group], |&(parent, _)| self.origins[parent]);
        let mut rules: Vec<_> = splits.map(|(_, rule)| rule).collect();
        rules.reverse();
        rules
    }
}

fn severity(risk: Risk) -> u8 {
    match risk {
        Risk::ReadOnly => 0,
        Risk::Reversible => 1,
        Risk::Unknown => 2,
        Risk::Irreversible => 3,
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
