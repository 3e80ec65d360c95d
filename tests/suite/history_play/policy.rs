//! The tools of the play, and a model of their policy that shares no code with the gate's.

use serde_json::json;
use tool_attention::gate::{Policy, Precondition, Risk, Rule, Settings};
use tool_attention::wire::Refusal;
use tool_attention::{Gate, ToolRegistry};

use self::Condition::{All, Always, Any, Not, Succeeded};
use super::call_rules::{RULED_TOOLS, add_rules, call_check};
use crate::host::{registry, tool_with};

/// The host's own tool, which the gate lets pass.
pub const HOST_TOOL: &str = "ask_user";
/// A name that no tool has.
pub const UNKNOWN_TOOL: &str = "teleport";

pub struct Tool {
    pub name: &'static str,
    pub risk: Risk,
    condition: Condition,
}

enum Condition {
    Always,
    Succeeded(&'static str),
    Not(&'static Condition),
    All(&'static [Condition]),
    Any(&'static [Condition]),
}

pub const TOOLS: &[Tool] = &[
    Tool { name: "verify", risk: Risk::ReadOnly, condition: Always },
    Tool { name: "login", risk: Risk::Reversible, condition: Always },
    Tool { name: "fetch", risk: Risk::ReadOnly, condition: Always },
    Tool { name: "note", risk: Risk::Reversible, condition: Always },
    Tool { name: "refund", risk: Risk::Reversible, condition: Succeeded("verify") },
    Tool { name: "post", risk: Risk::Reversible, condition: Not(&Succeeded("fetch")) },
    Tool { name: "redeem", risk: Risk::Reversible, condition: Not(&Succeeded("redeem")) },
    Tool { name: "ship", risk: Risk::Reversible, condition: Any(&[Succeeded("login"), Succeeded("refund")]) },
    Tool {
        name: "close",
        risk: Risk::Irreversible,
        condition: Not(&Any(&[Not(&Succeeded("verify")), Succeeded("close")])),
    },
    Tool {
        name: "export",
        risk: Risk::Reversible,
        condition: All(&[Succeeded("login"), Not(&Succeeded("fetch"))]),
    },
];

/// What a decision rests on.
pub struct Facts {
    /// The tool of each call whose success permits others.
    pub succeeded: Vec<&'static str>,
    /// The tool of each call that may have taken effect, on any branch.
    pub may_have_run: Vec<&'static str>,
}

impl Tool {
    pub fn named(name: &str) -> Option<&'static Self> {
        TOOLS.iter().find(|tool| tool.name == name)
    }

    pub fn is_permitted(&self, facts: &Facts) -> bool {
        self.condition.is_surely(true, facts)
    }

    pub fn has_condition(&self) -> bool {
        !matches!(self.condition, Always)
    }

    pub fn can_be_refused_as(&self, refusal: Refusal) -> bool {
        refusal == Refusal::PreconditionUnmet
    }

    fn rule(&self) -> Rule {
        let rule = Rule::new(format!("s/{}", self.name)).risk(self.risk);
        match self.condition {
            Always => rule,
            _ => rule.precondition(self.condition.precondition()),
        }
    }
}

impl Condition {
    /// Whether the condition is known to have the value `wanted`. In doubt it has neither.
    fn is_surely(&self, wanted: bool, facts: &Facts) -> bool {
        let agrees = |part: &Self| part.is_surely(wanted, facts);
        match (self, wanted) {
            (Always, _) => wanted,
            (Succeeded(tool), true) => facts.succeeded.contains(tool),
            (Succeeded(tool), false) => !facts.may_have_run.contains(tool),
            (Not(inner), _) => inner.is_surely(!wanted, facts),
            (All(parts), true) | (Any(parts), false) => parts.iter().all(agrees),
            (Any(parts), true) | (All(parts), false) => parts.iter().any(agrees),
        }
    }

    fn precondition(&self) -> Precondition {
        match self {
            Always => Precondition::All(Vec::new()),
            Succeeded(tool) => Precondition::Succeeded(format!("s/{tool}")),
            Not(inner) => !inner.precondition(),
            All(parts) => Precondition::All(parts.iter().map(Self::precondition).collect()),
            Any(parts) => Precondition::Any(parts.iter().map(Self::precondition).collect()),
        }
    }
}

/// A gate that sends the whole catalogue, and one that loads a tool only when it is called.
pub fn gates() -> [Gate; 2] {
    let catalogue = || -> ToolRegistry {
        let tools = TOOLS
            .iter()
            .map(|tool| tool.name)
            .chain(RULED_TOOLS)
            .map(|name| tool_with(name, "", json!({"n": {"type": "integer"}})));
        registry(&[("s", tools.collect())])
    };
    let policy = TOOLS.iter().fold(Policy::new(), |policy, tool| policy.rule(tool.rule()));
    let whole =
        Gate::builder(catalogue()).policy(add_rules(policy)).call_check("own", call_check).build().unwrap();
    let lazy = whole.with_settings(Settings::new().whole_catalogue_budget(0).top_k(0)).unwrap();
    [whole, lazy]
}
