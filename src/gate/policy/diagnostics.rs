//! Mistakes in a policy that only show against a registry.

use std::collections::{BTreeMap, BTreeSet};

use super::{CompiledPolicy, Grant, HOST_SERVER};
use crate::gate::pattern;
use crate::registry::{Diagnostic, ToolId};

/// How many tools one diagnostic names.
const NAMED_TOOLS: usize = 5;

impl CompiledPolicy {
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        [self.idle_patterns(), self.unknown_arguments(), self.shared_ids(), self.unusable_tools()].concat()
    }

    fn unknown_arguments(&self) -> Vec<Diagnostic> {
        let (tools, rules): (_, Vec<_>) = (self.registry.tools(), self.call_rules().collect());
        let mut lacking: BTreeMap<(usize, &str), Vec<&str>> = BTreeMap::new();
        let mut present = BTreeSet::new();
        for (position, tool) in tools.iter().enumerate() {
            let mut schema = None;
            for &rule in &self.terms(position).call_rules {
                for (path, is_optional) in &rules[rule].1.arguments {
                    if path.is_declared_in(schema.get_or_insert_with(|| tool.original_schema())) {
                        // An optional argument need only be known to one of the rule's tools.
                        present.extend(is_optional.then_some((rule, path.as_str())));
                    } else {
                        let ids = lacking.entry((rule, path.as_str())).or_default();
                        ids.extend(Some(tool.id().as_str()).filter(|id| ids.last() != Some(id)));
                    }
                }
            }
        }
        for (rule, (_, compiled)) in rules.iter().enumerate() {
            for (tie, path) in
                compiled.ties.iter().flat_map(|tie| tie.earlier.iter().map(move |path| (tie, path)))
            {
                let earlier = pattern::positions(&tie.succeeded, &self.registry).map(|tool| &tools[tool]);
                for tool in earlier.filter(|tool| !path.is_declared_in(&tool.original_schema())) {
                    lacking.entry((rule, path.as_str())).or_default().push(tool.id().as_str());
                }
            }
        }
        let mistakes = lacking.into_iter().filter(|(argument, _)| !present.contains(argument));
        let described = mistakes.map(|((rule, argument), ids)| {
            let name = &self.source.call_rules[rule].name;
            let named: Vec<_> = ids.iter().take(NAMED_TOOLS).map(|id| format!("`{id}`")).collect();
            let others = ids.len() - named.len();
            let others = if others > 0 { format!(" and {others} more") } else { String::new() };
            let problem = format!("in call rule `{name}` is not an argument of {}{others}", named.join(", "));
            Diagnostic::new(argument, problem)
        });
        described.collect()
    }

    fn shared_ids(&self) -> Vec<Diagnostic> {
        let ids = self.source.host_tools.iter().map(|name| ToolId::new(HOST_SERVER, name));
        let problem = "is the id of both a server's tool and one of the host's own; rename the server";
        ids.filter(|id| self.registry.get(id).is_some())
            .map(|id| Diagnostic::new(id.as_str(), problem))
            .collect()
    }

    fn unusable_tools(&self) -> Vec<Diagnostic> {
        let roles = self.source.roles.iter().flatten();
        let roles: Vec<_> = roles.map(|(_, role)| (role, Grant::new(role, &self.registry))).collect();
        let scopes_of = |terms| self.rules_in(terms).flat_map(|rule| &rule.scopes).collect::<BTreeSet<_>>();
        let scopes_by_terms: Vec<_> = self.distinct_terms.iter().map(scopes_of).collect();
        let mut found = Vec::new();
        for (position, tool) in self.registry.tools().iter().enumerate() {
            let mut report = |problem| found.push(Diagnostic::new(tool.id().as_str(), problem));
            if self.terms(position).held_back {
                report("is held back: its definition is not the approved one");
            }
            if self.source.roles.is_none() {
                continue;
            }
            let needed = &scopes_by_terms[self.terms_number(position)];
            let mut grantees = roles.iter().filter(|(_, grant)| grant.contains(position)).peekable();
            if grantees.peek().is_none() {
                report("can be reached by no role");
            } else if !grantees.any(|(role, _)| needed.iter().all(|scope| role.scopes.contains(*scope))) {
                report("can be reached by no role, unless the agent brings scopes of its own");
            }
        }
        found
    }
}
