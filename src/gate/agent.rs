use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde_json::Value;

use crate::registry::ToolRegistry;

/// What the host knows about the agent right now. Pass the current one to every call,
/// and a revoked scope takes effect at once.
///
/// ```
/// use tool_attention::Agent;
///
/// let agent = Agent::new().role("support").scopes(["billing:read"]).milestone("customer_verified");
/// assert!(agent.has_reached("customer_verified"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Agent {
    pub(crate) role: Option<String>,
    pub(super) scopes: BTreeSet<String>,
    /// `None` if it has every server.
    pub(super) servers: Option<BTreeSet<String>>,
    milestones: BTreeSet<String>,
    attributes: BTreeMap<String, Value>,
}

impl Agent {
    /// An agent with no role, scope or milestone.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the role, which must be one of the policy's.
    pub fn role(mut self, role: impl Into<String>) -> Self {
        self.role = Some(role.into());
        self
    }

    /// Adds access scopes to those that the role has.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    /// Names the servers that the agent has. Every other server is out of its scope, also one that is added later,
    /// whatever the role grants. An empty list leaves it none, and a further call adds to the list.
    ///
    /// These are exact names and no patterns, so they can come from a tenant's own settings.
    pub fn servers(mut self, servers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.servers.get_or_insert_default().extend(servers.into_iter().map(Into::into));
        self
    }

    /// Marks a milestone as reached.
    pub fn milestone(mut self, milestone: impl Into<String>) -> Self {
        self.milestones.insert(milestone.into());
        self
    }

    /// Attaches a value for a custom predicate, a call check or [`Condition::equals_attribute`](super::Condition::equals_attribute) to read.
    pub fn attribute(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.attributes.insert(name.into(), value.into());
        self
    }

    /// Whether the milestone is reached.
    pub fn has_reached(&self, milestone: &str) -> bool {
        self.milestones.contains(milestone)
    }

    /// The value that [`attribute`](Self::attribute) attached.
    pub fn get(&self, attribute: &str) -> Option<&Value> {
        self.attributes.get(attribute)
    }

    pub(super) fn has_server(&self, server: &str) -> bool {
        self.servers.as_ref().is_none_or(|servers| servers.contains(server))
    }

    /// The positions of the tools on the agent's servers, in order, if it names any.
    pub(super) fn tools_in(&self, registry: &ToolRegistry) -> Option<Vec<Range<usize>>> {
        let numbers = self.servers.as_ref()?.iter().filter_map(|name| registry.server_number(name));
        let mut ranges: Vec<_> = numbers.map(|server| registry.positions_of(server)).collect();
        ranges.sort_unstable_by_key(|range| (range.start, range.end));
        Some(ranges)
    }
}
