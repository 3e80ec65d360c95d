use std::fmt;

use serde_json::Value;

use super::Subject;
use super::tally::EarlierCalls;
use crate::gate::{Access, Agent, Risk};
use crate::registry::ToolId;

/// What a [call check](crate::gate::GateBuilder::call_check) answers. It can only tighten what the policy says.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Judgement {
    /// The call still needs any confirmation that its risk or a rule asks.
    NoObjection,
    /// Ask a person, and tell them this. A remembered approval covers only the same words.
    Confirm(String),
    /// Run nothing, and tell the model this.
    Refuse(String),
}

/// A call that a [call check](crate::gate::GateBuilder::call_check) is asked about. No call rule refuses it.
#[derive(Clone, Copy)]
pub struct ProposedCall<'a> {
    pub(super) access: &'a Access<'a>,
    pub(super) call: &'a Subject<'a>,
    pub(super) earlier: EarlierCalls<'a>,
}

impl<'a> ProposedCall<'a> {
    /// The real tool, also behind `call_tool` or in a script.
    pub fn tool(&self) -> &'a ToolId {
        self.call.tool
    }

    /// The object of arguments that the tool would run with, after any repair.
    pub fn arguments(&self) -> &'a Value {
        self.call.arguments
    }

    /// What the call can do.
    pub fn risk(&self) -> Risk {
        self.call.risk(self.access)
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

    /// Each tool that was called before, with the number of its calls that may have run, on any branch.
    pub fn earlier_calls(&self) -> impl Iterator<Item = (&'a ToolId, u64)> {
        self.earlier.called("*").map(|(tool, tally)| (tool, tally.calls))
    }

    /// The tools and arguments of this loader's calls that were let through and have no outcome yet. Your own records
    /// lack these, so add them to any sum that you check.
    pub fn unfinished_calls(&self) -> Vec<(ToolId, Value)> {
        (self.earlier.unfinished)()
    }
}

impl fmt::Debug for ProposedCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProposedCall")
            .field("tool", self.tool())
            .field("agent", self.agent())
            .finish_non_exhaustive()
    }
}
