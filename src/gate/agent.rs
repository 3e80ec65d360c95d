use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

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

    /// Marks a milestone as reached.
    pub fn milestone(mut self, milestone: impl Into<String>) -> Self {
        self.milestones.insert(milestone.into());
        self
    }

    /// Attaches a value for a custom predicate to read.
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
}
