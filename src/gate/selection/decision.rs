use std::fmt;

use serde::{Deserialize, Serialize};

use crate::predict::meanings;
use crate::registry::ToolId;

/// How many signals, and how many terms, an [`Explanation`] prints.
const LEADING_SIGNALS: usize = 3;
const LEADING_TERMS: usize = 5;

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
    /// Withheld: the agent's role, scopes or servers do not reach it.
    OutOfScope,
    /// Not loaded, but ready: the model has its signature, and may call it from that.
    Signature,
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

    /// A short label, and the end of a sentence that starts "The tool is offered because" or "The tool is withheld because".
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Pinned => ("pinned", "the policy pins it"),
            Self::Relevant => ("relevant", "the conversation is likely to need it"),
            Self::Companion => ("a companion", "it loads with another tool"),
            Self::Prefetched => ("prefetched", "the host asked for it"),
            Self::Forced => ("forced", "the request's `tool_choice` names it"),
            Self::WholeCatalogue => ("part of the whole catalogue", "every tool is sent"),
            Self::Searched => ("searched for", "the model searched for it"),
            Self::Called => ("called", "the model has called it"),
            Self::BelowThreshold => ("below the threshold", "its score is zero or under the threshold"),
            Self::NotWorthItsTokens => {
                ("not worth its tokens", "it is too unlikely to be needed for the tokens that it costs")
            }
            Self::BeyondTopK => ("beyond the top k", "enough tools rank above it"),
            Self::OverBudget => (
                "over budget",
                "it does not fit the token budget, the conversation's cap or the provider's limit",
            ),
            Self::PreconditionUnmet => ("waiting on a precondition", "a precondition does not hold"),
            Self::Unavailable => ("unavailable", "its server is unavailable"),
            Self::HeldBack => ("held back", "its definition is not the approved one"),
            Self::OutOfScope => ("out of scope", "the agent's role, scopes or servers do not reach it"),
            Self::Signature => {
                ("shown as a signature", "the model has its signature, and may call it from that")
            }
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.words().0)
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
        write!(f, "{}: {} ", self.tool, self.reason)?;
        self.write_figures(f)
    }
}

impl Decision {
    fn write_figures(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "(score {:.2}", self.score)?;
        if let Some(probability) = self.probability {
            write!(f, ", {:.0}% likely", 100.0 * probability)?;
        }
        write!(f, ", {} tokens)", self.tokens)
    }
}

/// A [`Decision`] with everything behind it.
///
/// It prints as a sentence and the three signals that mattered most, in plain words. The alternate form, `{:#}`,
/// goes on to list every term and signal with what it adds.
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
        let Decision { tool, reason, probability, .. } = &self.decision;
        let verdict = match reason {
            Reason::Signature => "ready",
            _ if reason.is_offered() => "offered",
            _ => "withheld",
        };
        write!(f, "{tool} is {verdict} because {} ", self.denial.as_deref().unwrap_or(reason.words().1))?;
        self.decision.write_figures(f)?;
        f.write_str(".")?;
        for (meaning, part) in meanings::strongest(&self.signals).into_iter().take(LEADING_SIGNALS) {
            write!(f, "\n  {}: {meaning}", if part > 0.0 { "For" } else { "Against" })?;
        }
        if *probability == Some(0.0) && self.signals.is_empty() && self.denial.is_none() {
            f.write_str("\n  The end of the conversation gives too little reason to consider it.")?;
        }
        let terms: Vec<_> = self.terms.iter().take(LEADING_TERMS).map(|(term, _)| term.as_str()).collect();
        if !terms.is_empty() {
            write!(f, "\n  Matches with the user's latest message: {}", terms.join(", "))?;
        }
        if f.alternate() {
            for (kind, parts) in [("term", &self.terms), ("signal", &self.signals)] {
                parts.iter().try_for_each(|(name, weight)| write!(f, "\n  {weight:+.2} {kind} {name}"))?;
            }
        }
        Ok(())
    }
}
