//! Mistakes in a policy that only show against a registry, or against the tools that a request declares.
//!
//! A pattern that matches no tool may wait for one that arrives later, or misspell one that is there.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{CompiledPolicy, Grant, HOST_SERVER, Precondition, host_name};
use crate::error::{Error, ErrorKind, Result};
use crate::gate::pattern;
use crate::registry::{Diagnostic, Tool, ToolId, ToolRegistry};
use crate::text;

/// How many tools one diagnostic names.
const NAMED_TOOLS: usize = 5;
/// The unmatched ids that are compared with every tool's.
const COMPARED_IDS: usize = 1_000;
/// Shorter ids often differ by one letter on purpose.
const SLIP_BYTES: usize = 8;

impl CompiledPolicy {
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        let idle = self.idle(false).into_iter();
        let idle = idle.map(|(pattern, problem, _)| Diagnostic::new(pattern, problem)).collect();
        [idle, self.unknown_arguments(), self.shared_ids(), self.unusable_tools()].concat()
    }

    /// The first pattern that restricts and is misspelt, and so would guard nothing.
    pub fn misspelt_restriction(&self) -> Option<String> {
        let (pattern, problem, _) = self.idle(true).into_iter().find(|&(.., is_misspelt)| is_misspelt)?;
        Some(format!("`{}` {problem}", text::excerpt(&pattern, 200)))
    }

    /// Fails if a restriction misspells one of the host's own tools, which only a request names.
    pub fn ensure_host_tools_are_spelt_right<'a>(
        &self,
        declared: impl Iterator<Item = &'a String>,
    ) -> Result<()> {
        let restricted = self.restricted_host_tools.get_or_init(|| {
            let mut found = BTreeSet::new();
            each_pattern(self, |written, _, restricts| {
                found.extend((restricts && host_name(written).is_some()).then(|| written.to_owned()));
            });
            found
        });
        let declared = declared.filter(|_| !restricted.is_empty());
        let ids: Vec<_> = declared.map(|name| format!("{HOST_SERVER}/{name}")).collect();
        let matches_any = |written: &String| ids.iter().any(|id| pattern::matches(written, id));
        for written in restricted.iter().take(COMPARED_IDS).filter(|written| !matches_any(written)) {
            let is_meant =
                |id: &&String| text::letters(id).eq(text::letters(written)) || is_slip(written, id);
            let advice = match written.contains('*') {
                true => respellings(written).find(matches_any).map(|meant| format!("write `{meant}`")),
                false => ids.iter().find(is_meant).map(|id| if_meant(id)),
            };
            if let Some(advice) = advice {
                let written = text::excerpt(written, 200);
                let message = format!("`{written}` in the policy matches none of your tools: {advice}");
                return Err(Error::new(ErrorKind::Policy, message));
            }
        }
        Ok(())
    }

    /// Each pattern that matches no tool, what to say of it, and whether it is misspelt.
    fn idle(&self, only_restrictions: bool) -> Vec<(String, String, bool)> {
        let (mut known, mut compared, mut found) = (HashMap::new(), 0, Vec::new());
        each_pattern(self, |pattern, place, restricts| {
            if only_restrictions && !restricts {
                return;
            }
            let idle = known.entry(pattern.to_owned()).or_insert_with(|| {
                let is_idle = pattern::positions(pattern, &self.registry).next().is_none()
                    && self.host_tool_named_by(pattern).is_none();
                is_idle.then(|| advice(pattern, &self.registry, &mut compared))
            });
            if let Some(advice) = idle {
                let ending = advice.as_ref().map_or(String::new(), |advice| format!(": {advice}"));
                let problem = format!("in {place} matches no tool{ending}");
                found.push((pattern.to_owned(), problem, advice.is_some()));
            }
        });
        found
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

/// Visits each pattern with its place, and whether it restricts.
fn each_pattern(policy: &CompiledPolicy, mut visit: impl FnMut(&str, &str, bool)) {
    let source = &policy.source;
    for (number, rule) in (1..).zip(&source.rules) {
        let place = format!("rule {number}");
        rule.tools.iter().for_each(|pattern| visit(pattern, &place, rule.restricts()));
        rule.companions.iter().for_each(|pattern| visit(pattern, &place, false));
        for leaf in rule.precondition.iter().flat_map(Precondition::leaves) {
            if let Precondition::Succeeded(pattern) = leaf {
                visit(pattern, &place, true);
            }
        }
    }
    source.hashes.keys().for_each(|id| visit(id, "`hashes`", false));
    for server in &source.trusted_servers {
        visit(&format!("{server}/*"), "`trusted_servers`", false);
    }
    for (name, role) in source.roles.iter().flatten() {
        let place = format!("role `{}`", text::excerpt(name, 200));
        role.allow.iter().for_each(|pattern| visit(pattern, &place, false));
        role.deny.iter().for_each(|pattern| visit(pattern, &place, true));
    }
    for (rule, compiled) in policy.call_rules() {
        let place = format!("call rule `{}`", text::excerpt(&rule.name, 200));
        rule.tools.iter().for_each(|pattern| visit(pattern, &place, !rule.is_waiver()));
        rule.except.iter().for_each(|pattern| visit(pattern, &place, rule.is_waiver()));
        compiled.earlier_tools.iter().for_each(|pattern| visit(pattern, &place, true));
    }
}

/// What to write in place of a pattern that matches no tool, if it is misspelt. `compared` counts the ids so far.
fn advice(written: &str, registry: &ToolRegistry, compared: &mut usize) -> Option<String> {
    let as_id = |id: &str| format!("a policy takes ids, as in `{id}`");
    if written.contains('*') {
        let is_meant =
            |other: &String| other != written && pattern::positions(other, registry).next().is_some();
        return respellings(written).find(is_meant).map(|id| as_id(&id));
    }
    *compared += 1;
    let meant = if *compared <= COMPARED_IDS { meant_by(written, registry).map(Tool::id) } else { None };
    match (meant, written.contains('/')) {
        (Some(id), true) => Some(if_meant(id.as_str())),
        (Some(id), false) => Some(as_id(id.as_str())),
        (None, true) => None,
        (None, false) => Some(format!("{}, or `host/NAME` for a tool of your own", as_id("server/tool"))),
    }
}

fn if_meant(id: &str) -> String {
    format!("write `{id}` if you mean that tool, or add a `*` for one that is yet to come")
}

/// What a pattern with a `*` may have been meant as.
fn respellings(written: &str) -> impl Iterator<Item = String> {
    let bare = written.strip_prefix("mcp__").unwrap_or(written);
    let lacks_server = !bare.contains('/');
    let separated = ["__", ".", "::", ":"].map(|separator| bare.replacen(separator, "/", 1));
    let on_any_server = (lacks_server && !bare.starts_with('*')).then(|| format!("*/{bare}"));
    let in_other_style = [bare.to_lowercase(), bare.replace('-', "_"), bare.replace('_', "-")];
    separated.into_iter().filter(move |_| lacks_server).chain(on_any_server).chain(in_other_style)
}

fn meant_by<'a>(written: &str, registry: &'a ToolRegistry) -> Option<&'a Tool> {
    let bare = written.strip_prefix("mcp__").unwrap_or(written);
    let server = written.split_once('/').map(|(server, _)| server);
    // Where the server is known, only the tool's name can be misspelt.
    let is_candidate = |tool: &&Tool| server.is_none_or(|server| tool.id().server() == server);
    let is_known = server.is_some_and(|server| registry.knows_server(server));
    let mut candidates = registry.tools().iter().filter(|tool| !is_known || is_candidate(tool));
    let is_spelt_like = |name: &str| text::letters(name).eq(text::letters(bare));
    let name = written.split_once('/').map_or(bare, |(_, name)| name);
    registry.by_wire_name(name).filter(is_candidate).or_else(|| {
        candidates.find(|tool| {
            let id = tool.id();
            is_spelt_like(id.as_str())
                || (server.is_none() && is_spelt_like(id.name()))
                || is_slip(written, id.as_str())
        })
    })
}

/// Whether one letter inside a word is wrong, added, dropped or swapped. `get` and `set`, or `v1` and `v2`, are no slips.
fn is_slip(written: &str, id: &str) -> bool {
    let common = written.bytes().zip(id.bytes()).take_while(|(a, b)| a == b).count();
    let is_inside_word = |text: &str| {
        text.split_at_checked(common).is_some_and(|(before, rest)| {
            before.ends_with(char::is_alphabetic)
                && !rest.starts_with(|c: char| c.is_numeric() || c.is_uppercase())
        })
    };
    id.len() >= SLIP_BYTES
        && written.len().abs_diff(id.len()) <= 1
        && is_inside_word(written)
        && is_inside_word(id)
        && strsim::osa_distance(written, id) == 1
}
