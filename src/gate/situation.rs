use std::fmt;

use super::{Access, Agent};
use crate::registry::Tool;

/// What a [predicate](super::GateBuilder::predicate) is asked about.
///
/// ```
/// use tool_attention::gate::{Policy, Precondition, Rule};
/// use tool_attention::{Gate, ToolRegistry};
///
/// let gate = Gate::builder(ToolRegistry::default())
///     .policy(Policy::new().rule(Rule::new("doors/*").precondition(Precondition::Custom("staffed".into()))))
///     .predicate("staffed", |now| Ok(now.has_scope("night") || now.agent().get("open").ok_or("no clock")? == true))
///     .build()?;
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub(super) access: &'a Access<'a>,
    pub(super) tool: &'a Tool,
}

impl<'a> Situation<'a> {
    /// The tool that waits on the predicate.
    pub fn tool(&self) -> &'a Tool {
        self.tool
    }

    /// The agent, for its milestones and attributes.
    pub fn agent(&self) -> &'a Agent {
        self.access.agent
    }

    /// The agent's role.
    pub fn role(&self) -> Option<&'a str> {
        self.access.agent.role.as_deref()
    }

    /// Whether the scope counts here: the agent or its role has it, and the conversation is not limited to others.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.access.has_scope(scope)
    }
}

impl fmt::Debug for Situation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Situation").field("agent", self.agent()).field("tool", self.tool).finish()
    }
}
