use std::fmt;

use serde::{Deserialize, Serialize};

use crate::registry::ToolId;

/// Why a tool is offered or withheld.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// Offered: the policy pins it.
    Pinned,
    /// Offered: the conversation is likely to need it.
    Relevant,
    /// Offered: it loads with another tool.
    Companion,
    /// Offered: the host asked for it.
    Prefetched,
    /// Offered: the request's `tool_choice` names it.
    Forced,
    /// Offered: every tool is sent.
    WholeCatalogue,
    /// Offered: the model searched for it.
    Searched,
    /// Offered: the model has called it.
    Called,
    /// Withheld: its score is zero or under the threshold.
    BelowThreshold,
    /// Withheld: it is too unlikely to be needed for the tokens that it costs.
    NotWorthItsTokens,
    /// Withheld: enough tools rank above it.
    BeyondTopK,
    /// Withheld: it does not fit the token budget, the conversation's cap or the provider's limit.
    OverBudget,
    /// Withheld: a precondition does not hold, or failed to evaluate.
    PreconditionUnmet,
    /// Withheld: its server is down.
    Unavailable,
    /// Withheld: its definition is not the approved one.
    HeldBack,
    /// Withheld: the agent's role or scopes do not reach it.
    OutOfScope,
}

impl Reason {
    /// Whether the model gets the tool's full definition.
    pub fn is_offered(self) -> bool {
        use Reason::{Called, Companion, Forced, Pinned, Prefetched, Relevant, Searched, WholeCatalogue};
        matches!(
            self,
            Pinned | Relevant | Companion | Prefetched | Forced | WholeCatalogue | Searched | Called
        )
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pinned => "pinned",
            Self::Relevant => "relevant",
            Self::Companion => "a companion",
            Self::Prefetched => "prefetched",
            Self::Forced => "forced",
            Self::WholeCatalogue => "part of the whole catalogue",
            Self::Searched => "searched for",
            Self::Called => "called",
            Self::BelowThreshold => "below the threshold",
            Self::NotWorthItsTokens => "not worth its tokens",
            Self::BeyondTopK => "beyond the top k",
            Self::OverBudget => "over budget",
            Self::PreconditionUnmet => "waiting on a precondition",
            Self::Unavailable => "unavailable",
            Self::HeldBack => "held back",
            Self::OutOfScope => "out of scope",
        })
    }
}

/// What the gate decided about one tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// The tool.
    pub tool: ToolId,
    /// Whether it is offered, and why.
    pub reason: Reason,
    /// How well it fits the conversation, in `0..=1`.
    pub score: f32,
    /// The chance that it is needed, if the scorer is calibrated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probability: Option<f32>,
    /// The estimated tokens of its definition.
    pub tokens: usize,
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} (score {:.2}", self.tool, self.reason, self.score)?;
        if let Some(probability) = self.probability {
            write!(f, ", {:.0}% likely", 100.0 * probability)?;
        }
        write!(f, ", {} tokens)", self.tokens)
    }
}

/// A [`Decision`] with everything behind it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// What was decided.
    pub decision: Decision,
    /// The missing scope, unmet precondition or other cause, if the policy denies the tool.
    pub denial: Option<String>,
    /// The terms that the tool shares with the user's latest message, and what each adds to the score.
    pub terms: Vec<(String, f32)>,
    /// The signals in the conversation, and what each adds to the prediction.
    pub signals: Vec<(String, f32)>,
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.decision.fmt(f)?;
        self.denial.iter().try_for_each(|cause| write!(f, "\n  {cause}"))?;
        for (kind, parts) in [("term", &self.terms), ("signal", &self.signals)] {
            parts.iter().try_for_each(|(name, weight)| write!(f, "\n  {weight:+.2} {kind} {name}"))?;
        }
        Ok(())
    }
}
