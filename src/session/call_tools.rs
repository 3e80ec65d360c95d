//! The tools that carry a session's calls, one for each level of risk, so that a client can allow reads and no writes.

use serde_json::{Value, json};

use crate::calls::Call;
use crate::gate::{Gate, Risk};
use crate::registry::{Tool, ToolId};

/// Each carries the calls of its own risk, and of any lower one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CallTool {
    Read,
    Write,
    Any,
}

pub(super) const NARROWER: [&str; 2] = [CallTool::Read.name(), CallTool::Write.name()];

impl CallTool {
    pub const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Any];

    pub fn for_risk(risk: Risk) -> Self {
        match risk {
            Risk::ReadOnly => Self::Read,
            Risk::Reversible => Self::Write,
            Risk::Irreversible | Risk::Unknown => Self::Any,
        }
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Read => "call_read_tool",
            Self::Write => "call_write_tool",
            Self::Any => "call_tool",
        }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Read => "Calls a tool that only reads.",
            Self::Write => "Calls a tool that writes, but destroys nothing.",
            Self::Any => "Calls any tool, also one whose changes cannot be undone.",
        }
    }

    /// A client sees no annotations but these.
    pub fn annotations(self) -> Value {
        json!({"readOnlyHint": self == Self::Read, "destructiveHint": self == Self::Any, "openWorldHint": true})
    }

    /// Why the tool with this `name` must not carry `call`.
    pub fn objection(name: &str, call: &Call) -> Option<String> {
        let used = Self::ALL.into_iter().find(|tool| tool.name() == name)?;
        let needed = Self::for_risk(call.risk());
        (needed > used).then(|| format!("Call {} through {}.", call.tool().wire_name(), needed.name()))
    }
}

/// Names the narrowest tool to call each of the `loaded` tools through, where that is not `call_tool`.
pub(super) fn advice(gate: &Gate, loaded: &[ToolId]) -> String {
    let line = |carrier: CallTool| {
        let carried = loaded.iter().filter(|id| CallTool::for_risk(gate.risk(id)) == carrier);
        let names: Vec<_> = carried.filter_map(|id| gate.registry().get(id)).map(Tool::wire_name).collect();
        (!names.is_empty()).then(|| format!("\nUse {} for: {}", carrier.name(), names.join(", ")))
    };
    [CallTool::Read, CallTool::Write].into_iter().filter_map(line).collect()
}
