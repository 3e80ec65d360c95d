//! Mistakes in a policy that only show against a registry.

use std::collections::{BTreeMap, BTreeSet};

use super::compiled::{CompiledPolicy, Grant};
use super::{Gate, misspelling, pattern};
use crate::registry::Diagnostic;

/// How many tools one diagnostic names.
const NAMED_TOOLS: usize = 5;

pub(super) fn of_gate(gate: &Gate) -> Vec<Diagnostic> {
    let unknown = gate.unknown_servers.iter().filter(|name| !gate.registry.knows_server(name));
    let unknown =
        unknown.map(|name| Diagnostic::new(name, "is named for this tenant, but is no shared server"));
    let partly_checked = gate.policy.terms_of_each().enumerate().filter_map(|(position, terms)| {
        let (checker, tool) = gate.lazy_checker(position);
        let problem =
            format!("is validated only in part: it has {}", checker.unchecked_parts(tool, terms.risk)?);
        Some(Diagnostic::new(tool.id().as_str(), problem))
    });
    unknown.chain(of_policy(&gate.policy)).chain(partly_checked).collect()
}

pub(super) fn of_policy(policy: &CompiledPolicy) -> Vec<Diagnostic> {
    [
        misspelling::idle_patterns(policy),
        unknown_arguments(policy),
        shared_ids(policy),
        unusable_tools(policy),
    ]
    .concat()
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
    for (rule, compiled) in policy.call_rules.iter().enumerate() {
        for (tools, path) in compiled.earlier_arguments() {
            let tools =
                pattern::positions(tools, &policy.registry).map(|tool| &policy.registry.tools()[tool]);
            for tool in tools.filter(|tool| !path.is_declared_in(&tool.original_schema())) {
                lacking.entry((rule, path.as_str())).or_default().push(tool.id().as_str());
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
    let roles = policy.source.roles.iter().flatten();
    let roles: Vec<_> = roles.map(|(_, role)| (role, Grant::new(role, &policy.registry))).collect();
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
