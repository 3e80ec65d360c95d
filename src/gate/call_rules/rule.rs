use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Condition;
use super::condition::{not_null, strings};
use crate::gate::pattern;
use crate::registry::ToolRegistry;

/// Refuses some calls, asks for their confirmation, or waives the confirmation that their risk would ask.
///
/// A rule applies to a call of its tools if its `when` holds and its `unless` does not. Of the rules that apply,
/// the strictest decides. A call whose arguments a rule cannot read beyond doubt is refused.
///
/// ```
/// use tool_attention::gate::{CallRule, Condition, Policy};
///
/// let from_file = Policy::from_json(r#"{"call_rules": [
///     {"name": "app-only", "tools": ["files/write_file"], "then": "refuse",
///      "unless": {"argument": "path", "under": ["/srv/app"]}}
/// ]}"#)?;
/// let in_code = Policy::new().call_rule(
///     CallRule::refuse("app-only", ["files/write_file"]).unless(Condition::argument("path").under(["/srv/app"])),
/// );
/// assert_eq!(from_file, in_code);
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "Refuses some calls, asks for their confirmation, or waives it.")]
#[must_use]
pub struct CallRule {
    /// What events and approvals call the rule. No two rules share a name.
    pub(crate) name: String,
    /// The tools that the rule is about.
    pub(crate) tools: Vec<String>,
    /// Exceptions to `tools`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) except: Vec<String>,
    /// The rule applies only if this holds.
    #[serde(default, deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub(super) when: Option<Condition>,
    /// The rule does not apply if this holds.
    #[serde(default, deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub(super) unless: Option<Condition>,
    /// What becomes of a call that the rule applies to.
    pub(crate) then: Effect,
    /// What the model reads of a refusal, or the person who is asked to confirm.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) message: Option<String>,
    /// With `confirm`: an approval also covers later calls of the tool with the same values of these arguments.
    /// An empty list stands for all calls of the tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) remember: Option<Vec<String>>,
}

/// What becomes of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Effect {
    /// The call does not run.
    Refuse,
    /// The call runs only if a person approves it.
    Confirm,
    /// The tool's risk alone asks for no confirmation.
    Waive,
}

impl CallRule {
    /// A rule that refuses calls of the tools that match.
    pub fn refuse(name: impl Into<String>, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(name.into(), strings(tools), Effect::Refuse)
    }

    /// A rule that asks for confirmation of calls of the tools that match.
    pub fn confirm(name: impl Into<String>, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(name.into(), strings(tools), Effect::Confirm)
    }

    /// A rule that waives the confirmation that the tools' risk alone would ask. It overrides no other rule.
    pub fn waive(name: impl Into<String>, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(name.into(), strings(tools), Effect::Waive)
    }

    fn new(name: String, tools: Vec<String>, then: Effect) -> Self {
        Self {
            name,
            tools,
            except: Vec::new(),
            when: None,
            unless: None,
            then,
            message: None,
            remember: None,
        }
    }

    /// Takes the tools that match out of the rule.
    pub fn except(mut self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.except.extend(strings(tools));
        self
    }

    /// Applies the rule only if this holds, beside any earlier `when`.
    pub fn when(mut self, condition: Condition) -> Self {
        self.when = Some(match self.when.take() {
            Some(earlier) => Condition::all([earlier, condition]),
            None => condition,
        });
        self
    }

    /// Does not apply the rule if this holds. A further `unless` makes the rule stricter: a call must meet all of them
    /// to escape a refusal or a confirmation, and any one of them ends a waiver.
    pub fn unless(mut self, condition: Condition) -> Self {
        self.unless = Some(match self.unless.take() {
            Some(earlier) if self.is_waiver() => Condition::any([earlier, condition]),
            Some(earlier) => Condition::all([earlier, condition]),
            None => condition,
        });
        self
    }

    /// Sets what the model reads of a refusal, or the person who is asked to confirm.
    pub fn message(mut self, message: impl Into<String>) -> Self {
        self.message = Some(message.into());
        self
    }

    /// Makes an approval of this rule's confirmation cover the tool's later calls in the conversation.
    pub fn remember_tool(mut self) -> Self {
        self.remember = Some(Vec::new());
        self
    }

    /// As [`remember_tool`](Self::remember_tool), for later calls with the same values of these arguments.
    /// With no argument, it covers all of the tool's calls.
    pub fn remember_values(mut self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.remember = Some(strings(arguments));
        self
    }

    pub(in crate::gate) fn is_waiver(&self) -> bool {
        self.then == Effect::Waive
    }

    pub(in crate::gate) fn covers(&self, id: &str) -> bool {
        pattern::any_matches(&self.tools, id) && !pattern::any_matches(&self.except, id)
    }

    /// The positions of the rule's tools, which may repeat.
    pub(in crate::gate) fn positions(&self, registry: &ToolRegistry) -> impl Iterator<Item = usize> {
        let is_excepted =
            |tool: usize| pattern::any_matches(&self.except, registry.tools()[tool].id().as_str());
        pattern::positions_of_any(&self.tools, registry)
            .filter(move |&tool| self.except.is_empty() || !is_excepted(tool))
    }
}
