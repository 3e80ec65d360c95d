//! The call that is judged, as call rules and the host's checks see it, and how it can fall short.

use std::borrow::Cow;

use serde_json::Value;

use crate::gate::call_rules::argument::{self, Doubt};
use crate::gate::call_rules::{Amount, ArgumentPath, EarlierCalls};
use crate::gate::policy::Terms;
use crate::gate::{Access, Agent, Gate, Risk};
use crate::registry::ToolId;

/// A call of a tool that the agent may use.
pub(crate) struct Subject<'a> {
    pub gate: &'a Gate,
    pub tool: &'a ToolId,
    /// The tool's position in the registry. `None` for one of the host's own.
    pub position: Option<usize>,
    /// What the model calls the tool.
    pub name: &'a str,
    /// After any repair.
    pub arguments: &'a Value,
}

impl<'a> Subject<'a> {
    /// Visits each value of an argument. Fails if one is in doubt, or is absent and not optional.
    pub(super) fn visit(
        &self,
        path: &ArgumentPath,
        is_optional: bool,
        mut visitor: impl FnMut(&Value) -> Result<(), Doubt>,
    ) -> Result<(), Shortfall> {
        // A server ignores a key that it does not declare, so the model could invent one to satisfy a rule.
        const UNDECLARED: &str = "is not a parameter of this tool";
        let is_declared = self.position.is_none_or(|tool| self.gate.checker(tool).declares(&path.steps));
        if !is_declared && !is_optional {
            return Err(Shortfall { remedy: Remedy::None, ..Shortfall::doubt(path, UNDECLARED) });
        }
        let mut visitor = |value: &Value| if is_declared { visitor(value) } else { Err(UNDECLARED.into()) };
        match argument::visit(self.arguments, &path.steps, &mut visitor) {
            Ok(true) if !is_optional => Err(Shortfall::doubt(path, "is missing or empty")),
            Ok(_) => Ok(()),
            Err(doubt) => Err(Shortfall::doubt(path, &doubt)),
        }
    }

    pub(super) fn sum(&self, path: &ArgumentPath, is_optional: bool) -> Result<Amount, Shortfall> {
        let mut sum = Amount::ZERO;
        self.visit(path, is_optional, |value| argument::amount(value).map(|amount| sum = sum.plus(amount)))?;
        Ok(sum)
    }

    pub(super) fn terms(&self) -> Cow<'a, Terms> {
        match self.position {
            Some(tool) => Cow::Borrowed(self.gate.policy.terms(tool)),
            None => Cow::Owned(self.gate.policy.host_terms(self.tool.as_str())),
        }
    }
}

/// How a call falls short of a requirement.
#[derive(Debug)]
pub(super) struct Shortfall {
    /// Whether the call could not be judged, as opposed to being judged and found wanting.
    pub is_doubt: bool,
    pub remedy: Remedy,
    /// Clauses for the model or a person. There are none if the rule has no condition.
    pub reasons: Vec<String>,
    /// A name for each test that the call fails. Unlike a reason, it is the same for every call.
    pub causes: Vec<String>,
}

/// What the model can do about a shortfall.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Remedy {
    None,
    OtherArguments,
    EarlierCall,
}

impl Shortfall {
    pub fn new(remedy: Remedy, reason: String) -> Self {
        Self { is_doubt: false, remedy, reasons: vec![reason], causes: Vec::new() }
    }

    pub fn lasting(reason: String) -> Self {
        Self::new(Remedy::None, reason)
    }

    pub fn mendable(reason: String) -> Self {
        Self::new(Remedy::OtherArguments, reason)
    }

    pub fn doubt(path: &ArgumentPath, doubt: &str) -> Self {
        Self { is_doubt: true, ..Self::mendable(format!("`{}` {doubt}", path.as_str())) }
    }

    pub fn combine(parts: Vec<Self>, needs_all: bool) -> Self {
        let is_doubt = parts.iter().any(|part| part.is_doubt);
        let is_hopeless = needs_all && parts.iter().any(|part| part.remedy == Remedy::None);
        let remedy =
            parts.iter().map(|part| part.remedy).max().filter(|_| !is_hopeless).unwrap_or(Remedy::None);
        let mut clauses: Vec<_> = parts.iter().map(|part| part.reasons.join(", and ")).collect();
        clauses.dedup();
        let reasons = if needs_all || clauses.is_empty() { clauses } else { vec![clauses.join(", or ")] };
        Self { is_doubt, remedy, reasons, causes: parts.into_iter().flat_map(|part| part.causes).collect() }
    }
}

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
        self.call.terms().risk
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

debug_fields!(ProposedCall<'_>, |call| tool: call.tool(), agent: call.agent());
