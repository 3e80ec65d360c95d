//! A policy with its patterns matched against one registry.

use std::collections::BTreeMap;

use super::{Policy, Precondition, Risk, Rule, pattern};
use crate::registry::{Diagnostic, Tool, ToolRegistry};

pub(super) struct CompiledPolicy {
    pub source: Policy,
    /// For each tool, in the registry's order.
    pub tools: Vec<Terms>,
    /// For each rule, the positions of its companions.
    pub companions: Vec<Vec<usize>>,
    /// For each role, a flag for each tool.
    pub grants: BTreeMap<String, Vec<bool>>,
    pub diagnostics: Vec<Diagnostic>,
}

/// What the policy says of one tool.
pub(super) struct Terms {
    /// Positions in the policy's rules.
    pub rules: Vec<usize>,
    pub risk: Risk,
    pub pinned: bool,
    pub held_back: bool,
}

impl CompiledPolicy {
    pub fn new(source: Policy, registry: &ToolRegistry) -> Self {
        let mut matcher = Matcher { registry, diagnostics: Vec::new() };
        let mut rules_by_tool = vec![Vec::new(); registry.tools().len()];
        let mut companions = Vec::new();
        for (number, rule) in source.rules.iter().enumerate() {
            let place = format!("rule {}", number + 1);
            for tool in matcher.positions(&rule.tools, &place) {
                rules_by_tool.get_mut(tool).into_iter().for_each(|rules| rules.push(number));
            }
            companions.push(matcher.positions(&rule.companions, &place));
            for leaf in rule.precondition.iter().flat_map(Precondition::leaves) {
                if let Precondition::Succeeded(pattern) = leaf {
                    matcher.positions([pattern], &place);
                }
            }
        }
        matcher.positions(source.hashes.keys(), "`hashes`");
        for server in &source.trusted_servers {
            matcher.positions([&format!("{server}/*")], "`trusted_servers`");
        }
        let mut grants = BTreeMap::new();
        for (name, role) in source.roles.iter().flatten() {
            let place = format!("role `{name}`");
            let mut granted = vec![false; registry.tools().len()];
            for (patterns, flag) in [(&role.allow, true), (&role.deny, false)] {
                for tool in matcher.positions(patterns, &place) {
                    granted.get_mut(tool).into_iter().for_each(|granted| *granted = flag);
                }
            }
            grants.insert(name.clone(), granted);
        }
        let tools = registry
            .tools()
            .iter()
            .zip(rules_by_tool)
            .map(|(tool, rules)| Terms::new(&source, tool, rules))
            .collect();
        let mut compiled = Self { source, tools, companions, grants, diagnostics: matcher.diagnostics };
        compiled.diagnostics.extend(compiled.unusable_tools(registry));
        compiled
    }

    pub fn rules_of(&self, tool: usize) -> impl Iterator<Item = &Rule> {
        self.tools
            .get(tool)
            .into_iter()
            .flat_map(|terms| &terms.rules)
            .filter_map(|&rule| self.source.rules.get(rule))
    }

    fn unusable_tools(&self, registry: &ToolRegistry) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        for (position, (tool, terms)) in registry.tools().iter().zip(&self.tools).enumerate() {
            let mut report = |problem| found.push(Diagnostic::new(tool.id().as_str(), problem));
            if terms.held_back {
                report("is held back: its definition is not the approved one");
            }
            let Some(roles) = &self.source.roles else { continue };
            let grantees = roles
                .values()
                .zip(self.grants.values())
                .filter(|(_, granted)| granted.get(position) == Some(&true));
            let mut have_scopes = grantees
                .map(|(role, _)| self.rules_of(position).all(|rule| rule.scopes.is_subset(&role.scopes)))
                .peekable();
            if have_scopes.peek().is_none() {
                report("can be reached by no role");
            } else if !have_scopes.any(|has| has) {
                report("can be reached by no role, unless the agent brings scopes of its own");
            }
        }
        found
    }
}

impl Terms {
    fn new(policy: &Policy, tool: &Tool, positions: Vec<usize>) -> Self {
        let rules = || positions.iter().filter_map(|&rule| policy.rules.get(rule));
        let trusted =
            policy.trusted_servers.iter().any(|server| pattern::matches(server, tool.id().server()));
        Self {
            risk: rules()
                .filter_map(|rule| rule.risk)
                .next_back()
                .unwrap_or_else(|| annotated_risk(tool, trusted)),
            pinned: rules().any(|rule| rule.pin),
            held_back: match policy.hashes.get(tool.id().as_str()) {
                Some(approved) => *approved != tool.hash(),
                None => rules().any(|rule| rule.require_hash),
            },
            rules: positions,
        }
    }
}

/// A server gains nothing by calling its own tool destructive, so anyone is believed on that.
fn annotated_risk(tool: &Tool, trusted: bool) -> Risk {
    let hints = tool.hints();
    match (trusted, hints.read_only, hints.destructive) {
        (true, Some(true), _) => Risk::ReadOnly,
        (true, _, Some(false)) => Risk::Reversible,
        // MCP's default for a tool that writes is destructive.
        (true, Some(false), None) | (_, None | Some(false), Some(true)) => Risk::Irreversible,
        _ => Risk::Unknown,
    }
}

/// Matches patterns, and notes those that match nothing.
struct Matcher<'a> {
    registry: &'a ToolRegistry,
    diagnostics: Vec<Diagnostic>,
}

impl Matcher<'_> {
    fn positions<'p>(&mut self, patterns: impl IntoIterator<Item = &'p String>, place: &str) -> Vec<usize> {
        let mut found = Vec::new();
        for pattern in patterns {
            let before = found.len();
            found.extend(pattern::positions(pattern, self.registry));
            if found.len() == before {
                self.diagnostics.push(Diagnostic::new(pattern, format!("in {place} matches no tool")));
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}
