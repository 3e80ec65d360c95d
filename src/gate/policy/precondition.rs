use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What must hold before a tool is loaded or run. The model knows of the tool meanwhile, and is told what it waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Precondition {
    /// In this conversation, a call of a tool that matches this pattern was recorded as a success.
    Succeeded(String),
    /// The agent has reached this milestone.
    Milestone(String),
    /// Each of these holds.
    All(Vec<Precondition>),
    /// At least one of these holds.
    Any(Vec<Precondition>),
    /// This does not hold.
    Not(Box<Precondition>),
    /// The predicate that the host registered under this name returns true. If it fails, the tool is withheld.
    Custom(String),
}

impl Precondition {
    /// The conditions that are no combination of others.
    pub(super) fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::leaves).collect(),
            Self::Not(inner) => inner.leaves(),
            leaf => vec![leaf],
        }
    }

    /// The patterns of tools whose success helps this condition to hold, or its negation.
    pub(crate) fn awaited(&self, negated: bool) -> Vec<&str> {
        match self {
            Self::Succeeded(pattern) if !negated => vec![pattern],
            Self::All(parts) | Self::Any(parts) => {
                parts.iter().flat_map(|part| part.awaited(negated)).collect()
            }
            Self::Not(inner) => inner.awaited(!negated),
            _ => Vec::new(),
        }
    }
}

impl std::ops::Not for Precondition {
    type Output = Self;

    fn not(self) -> Self {
        Self::Not(Box::new(self))
    }
}
