//! Mistakes in a policy that only show against a registry.

use std::collections::{BTreeMap, BTreeSet};

use super::compiled::CompiledPolicy;
use super::{Precondition, pattern};
use crate::registry::{Diagnostic, ToolRegistry};

/// How many tools one diagnostic names.
const NAMED_TOOLS: usize = 5;

pub(super) fn find(policy: &CompiledPolicy) -> Vec<Diagnostic> {
    [idle_patterns(policy), unknown_arguments(policy), shared_ids(policy), unusable_tools(policy)].concat()
}

fn idle_patterns(policy: &CompiledPolicy) -> Vec<Diagnostic> {
    let source = &policy.source;
    let (mut found, mut problems) = (Vec::new(), BTreeMap::new());
    let mut check = |pattern: &str, place: &str| {
        let problem = problems.entry(pattern.to_owned()).or_insert_with(|| why_idle(pattern, policy));
        found.extend(
            problem.as_ref().map(|problem| Diagnostic::new(pattern, format!("in {place} {problem}"))),
        );
    };
    for (number, rule) in source.rules.iter().enumerate() {
        let awaited = rule.precondition.iter().flat_map(Precondition::leaves).filter_map(|leaf| match leaf {
            Precondition::Succeeded(pattern) => Some(pattern),
            _ => None,
        });
        let place = format!("rule {}", number + 1);
        rule.tools.iter().chain(&rule.companions).chain(awaited).for_each(|pattern| check(pattern, &place));
    }
    source.hashes.keys().for_each(|id| check(id, "`hashes`"));
    source.trusted_servers.iter().for_each(|server| check(&format!("{server}/*"), "`trusted_servers`"));
    for (name, role) in source.roles.iter().flatten() {
        let place = format!("role `{name}`");
        role.allow.iter().chain(&role.deny).for_each(|pattern| check(pattern, &place));
    }
    for (rule, compiled) in source.call_rules.iter().zip(&*policy.call_rules) {
        let place = format!("call rule `{}`", rule.name);
        let patterns =
            rule.tools.iter().chain(&rule.except).map(String::as_str).chain(compiled.called_patterns());
        patterns.for_each(|pattern| check(pattern, &place));
    }
    found
}

/// `None` if the pattern matches a tool.
fn why_idle(pattern: &str, policy: &CompiledPolicy) -> Option<String> {
    let registry = &policy.registry;
    if pattern::positions(pattern, registry).next().is_some()
        || policy.source.host_tool_named_by(pattern).is_some()
    {
        return None;
    }
    Some(match as_id_pattern(pattern, registry) {
        Some(id) => {
            format!("matches no tool: it is written as a wire name, but a policy takes ids, as in `{id}`")
        }
        None => "matches no tool".into(),
    })
}

/// What was meant by a pattern in the form of a wire name.
fn as_id_pattern(pattern: &str, registry: &ToolRegistry) -> Option<String> {
    if let Some(tool) = registry.by_wire_name(pattern) {
        return Some(tool.id().to_string());
    }
    let id = pattern.replacen("__", "/", 1);
    let is_meant = id != pattern && pattern::positions(&id, registry).next().is_some();
    is_meant.then_some(id)
}

fn unknown_arguments(policy: &CompiledPolicy) -> Vec<Diagnostic> {
    let mut lacking: BTreeMap<(usize, &str), Vec<&str>> = BTreeMap::new();
    let mut present = BTreeSet::new();
    for (tool, terms) in policy.registry.tools().iter().zip(policy.terms_of_each()) {
        let mut tool_schema = None;
        for &rule in &terms.call_rules {
            for (path, is_optional) in
                policy.call_rules.get(rule).into_iter().flat_map(|rule| rule.arguments())
            {
                if path.is_declared_in(tool_schema.get_or_insert_with(|| tool.original_schema())) {
                    // An optional argument need only be known to one of the rule's tools.
                    present.extend(is_optional.then_some((rule, path.as_str())));
                } else {
                    let tools = lacking.entry((rule, path.as_str())).or_default();
                    tools.extend(Some(tool.id().as_str()).filter(|id| tools.last() != Some(id)));
                }
            }
        }
    }
    let mistakes = lacking.into_iter().filter(|(argument, _)| !present.contains(argument));
    let described = mistakes.filter_map(|((rule, argument), tools)| {
        let name = &policy.source.call_rules.get(rule)?.name;
        let named: Vec<_> = tools.iter().take(NAMED_TOOLS).map(|id| format!("`{id}`")).collect();
        let others = tools.len() - named.len();
        let others = if others > 0 { format!(" and {others} more") } else { String::new() };
        let problem = format!("in call rule `{name}` is not an argument of {}{others}", named.join(", "));
        Some(Diagnostic::new(argument, problem))
    });
    described.collect()
}

fn shared_ids(policy: &CompiledPolicy) -> Vec<Diagnostic> {
    let shared = policy.source.host_tool_ids().filter(|id| policy.registry.get(id).is_some());
    let problem = "is the id of both a server's tool and one of the host's own; rename the server";
    shared.map(|id| Diagnostic::new(id.as_str(), problem)).collect()
}

fn unusable_tools(policy: &CompiledPolicy) -> Vec<Diagnostic> {
    let names = policy.source.roles.iter().flatten().map(|(name, _)| name);
    let roles: Vec<_> = names.filter_map(|name| policy.role(name)).collect();
    let scopes_of = |terms| policy.rules_in(terms).flat_map(|rule| &rule.scopes).collect::<BTreeSet<_>>();
    let scopes_by_terms: Vec<_> = policy.terms.iter().map(scopes_of).collect();
    let mut found = Vec::new();
    for (position, (tool, terms)) in policy.registry.tools().iter().zip(policy.terms_of_each()).enumerate() {
        let mut report = |problem| found.push(Diagnostic::new(tool.id().as_str(), problem));
        if terms.held_back {
            report("is held back: its definition is not the approved one");
        }
        if policy.source.roles.is_none() {
            continue;
        }
        let needed = || scopes_by_terms.get(terms.number).into_iter().flatten();
        let mut grantees = roles.iter().filter(|(_, grant)| grant.contains(position)).peekable();
        if grantees.peek().is_none() {
            report("can be reached by no role");
        } else if !grantees.any(|(role, _)| needed().all(|scope| role.scopes.contains(*scope))) {
            report("can be reached by no role, unless the agent brings scopes of its own");
        }
    }
    found
}
