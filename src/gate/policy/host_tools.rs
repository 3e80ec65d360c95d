//! The policy for the tools that the host declares itself. Each has the id `host/NAME`, and no definition in the registry.
//!
//! A pattern that restricts covers them like any other tool. A pattern that permits, waives or lowers a risk
//! covers them only if the operator evidently meant that.

use super::{CompiledPolicy, Risk, Terms};
use crate::gate::pattern;
use crate::registry::ToolId;

/// Stands for the server in the ids of the host's own tools.
pub(crate) const HOST_SERVER: &str = "host";

/// What follows `host/` in an id or a pattern.
pub(crate) fn host_name(id: &str) -> Option<&str> {
    id.strip_prefix(HOST_SERVER)?.strip_prefix('/')
}

impl CompiledPolicy {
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

fn severity(risk: Risk) -> u8 {
    match risk {
        Risk::ReadOnly => 0,
        Risk::Reversible => 1,
        Risk::Unknown => 2,
        Risk::Irreversible => 3,
    }
}
