//! Approvals that hold for the rest of a conversation.

use serde_json::{Map, Value};

use super::CheckedCall;
use crate::error::{Error, ErrorKind, Result};
use crate::gate::Gate;
use crate::gate::call_rules::{ArgumentPath, unambiguous_field};
use crate::gate::judge::Question;
use crate::registry::ToolId;
use crate::wire::Digest;
use crate::{json, limits};

/// Which later calls an [approval](crate::LazyLoader::remember) also covers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remember {
    /// All calls of the tool.
    Tool,
    /// The tool's calls with the same values of the arguments that are named here, which must be at least one.
    /// One that the approved call lacks must be absent or null again.
    Values(Vec<String>),
    /// The tool's calls with exactly the same arguments.
    SameArguments,
}

/// An approval that a loader remembers.
///
/// It answers only the [reasons](crate::Call::reasons) that the person was given, so a rule or a part of one that starts
/// to apply later asks again. It never overrides a refusal, and it ends when the tool's definition changes.
#[derive(Clone, Debug, PartialEq)]
pub struct Approval {
    pub(crate) tool: ToolId,
    /// The hash of the tool's definition. `None` fits only a tool that is not in the registry, as the host's own are not.
    pub(crate) definition: Option<String>,
    /// Null stands for an absent argument.
    pub(crate) values: Map<String, Value>,
    pub(crate) is_exact: bool,
    /// The names of the call rules and call checks that asked. `None` stands for the tool's risk.
    pub(crate) answers: Vec<Option<String>>,
    /// The grounds on which they asked.
    pub(crate) causes: Vec<Digest>,
    /// The call rule whose `remember` made this approval, which counts only where that rule asks.
    pub(crate) made_by: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Approvals {
    /// Oldest first.
    pub list: Vec<Approval>,
}

impl Approval {
    /// The approval of `call` that the host asks to be remembered.
    pub(crate) fn new(gate: &Gate, call: &CheckedCall, remember: &Remember) -> Result<Self> {
        let arguments: Vec<_> = match remember {
            Remember::Tool => Vec::new(),
            Remember::Values(names) if names.is_empty() => {
                let message =
                    "`Remember::Values` names no argument; to cover all calls, use `Remember::Tool`";
                return Err(Error::new(ErrorKind::Policy, message));
            }
            Remember::Values(names) => names.iter().collect(),
            Remember::SameArguments => call.arguments.as_object().into_iter().flat_map(Map::keys).collect(),
        };
        let mut values = Map::new();
        for &name in &arguments {
            let message = || format!("the call has a second key that could be taken for `{name}`");
            let value =
                value_of(&call.arguments, name).ok_or_else(|| Error::new(ErrorKind::Policy, message()))?;
            json::ensure_bounded("a value to remember", value, limits::APPROVAL_BYTES)?;
            values.insert(name.clone(), value.clone());
        }
        values.sort_keys();
        let bytes = json::size(&values);
        limits::ensure("the approval to remember", bytes, limits::APPROVAL_BYTES, "bytes of values")?;
        let tool = gate.registry().get(&call.tool);
        // The person approved the definition that the call was made against, and no later one.
        let seen = tool.filter(|tool| tool.revision() == call.revision.0);
        // A misspelt name would be absent from every call, and so cover them all.
        let is_unknown = |name: &&String| {
            call.arguments.get(name).is_none()
                && !tool
                    .filter(|_| !name.starts_with('/'))
                    .is_some_and(|tool| ArgumentPath::new(name).is_declared_in(&tool.original_schema()))
        };
        if let Some(name) = arguments.into_iter().find(is_unknown) {
            return Err(Error::new(ErrorKind::NotFound, format!("`{}` has no argument `{name}`", call.tool)));
        }
        Ok(Self {
            tool: call.tool.clone(),
            definition: seen.map(|tool| tool.hash()),
            values,
            is_exact: *remember == Remember::SameArguments,
            answers: call.reasons.iter().map(|reason| reason.0.rule.clone()).collect(),
            causes: call.reasons.iter().flat_map(|reason| &reason.0.causes).copied().collect(),
            made_by: None,
        })
    }

    /// The approval that a rule with `remember` makes. It answers that rule and the tool's risk, and no other rule.
    pub(crate) fn by_rule(gate: &Gate, call: &CheckedCall, question: &Question<'_>) -> Option<Self> {
        let remember = match question.remember? {
            [] => Remember::Tool,
            names => Remember::Values(names.to_vec()),
        };
        let mut approval = Self::new(gate, call, &remember).ok()?;
        approval.made_by = question.rule.map(str::to_owned);
        let was_asked = approval.answers.contains(&approval.made_by);
        approval.answers.retain(|rule| rule.is_none() || *rule == approval.made_by);
        was_asked.then_some(approval)
    }

    /// The tool whose calls it covers.
    pub fn tool(&self) -> &ToolId {
        &self.tool
    }

    /// The arguments that a call must have, where null stands for an absent one.
    pub fn values(&self) -> &Map<String, Value> {
        &self.values
    }

    /// Whether a call must have no arguments beyond the [`values`](Self::values).
    pub fn is_exact(&self) -> bool {
        self.is_exact
    }

    /// The names of the call rules and call checks whose confirmation it gives.
    pub fn rules(&self) -> impl Iterator<Item = &str> {
        self.answers.iter().flatten().map(String::as_str)
    }

    /// A tool that is away for now may come back as it was.
    pub(crate) fn has_ended(&self, gate: &Gate) -> bool {
        gate.registry().get(&self.tool).is_some_and(|tool| self.definition != Some(tool.hash()))
    }

    fn covers(&self, arguments: &Value, questions: &[Question<'_>]) -> bool {
        let asks_alike = |question: &Question<'_>| {
            question.rule == self.made_by.as_deref()
                && question
                    .remember
                    .is_some_and(|names| names.iter().all(|name| self.values.contains_key(name)))
        };
        let has_no_others = |given: &Map<_, _>| given.keys().all(|name| self.values.contains_key(name));
        self.values.iter().all(|(name, value)| value_of(arguments, name) == Some(value))
            && (!self.is_exact || arguments.as_object().is_some_and(has_no_others))
            && (self.made_by.is_none() || questions.iter().any(asks_alike))
    }
}

/// `None` if the value is in doubt.
fn value_of<'a>(arguments: &'a Value, name: &str) -> Option<&'a Value> {
    Some(unambiguous_field(arguments.as_object()?, name).ok()?.unwrap_or(&Value::Null))
}

impl Approvals {
    /// Past the limit the oldest approval is forgotten, so that its calls ask again.
    pub fn add(&mut self, approval: Approval) {
        self.revoke(&approval);
        self.list.push(approval);
        self.list.drain(..self.list.len().saturating_sub(limits::APPROVALS));
    }

    /// Returns whether it was there.
    pub fn revoke(&mut self, approval: &Approval) -> bool {
        let before = self.list.len();
        self.list.retain(|other| other != approval);
        self.list.len() < before
    }

    /// Forgets the approvals of tools whose definitions have changed, so that none revives if a definition changes back.
    pub fn expire(&mut self, gate: &Gate) {
        self.list.retain(|approval| !approval.has_ended(gate));
    }

    /// Whether there are questions, and these approvals answer them all.
    pub fn answer(&self, tool: &ToolId, arguments: &Value, questions: &[Question<'_>]) -> bool {
        let covering = || {
            self.list
                .iter()
                .filter(|approval| approval.tool == *tool && approval.covers(arguments, questions))
        };
        let is_answered = |question: &Question<'_>| {
            covering().flat_map(|approval| &approval.answers).any(|rule| rule.as_deref() == question.rule)
                && question
                    .causes
                    .iter()
                    .all(|cause| covering().any(|approval| approval.causes.contains(cause)))
        };
        !questions.is_empty() && questions.iter().all(is_answered)
    }
}
