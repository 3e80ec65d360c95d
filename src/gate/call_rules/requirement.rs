//! A rule's conditions in the form that is evaluated.

use serde_json::json;

use super::Match;
use super::argument::ArgumentPath;
use super::value_test::{Ceiling, ValueTest};

/// What a call must meet for a rule to be lenient: not to refuse, not to ask, or to waive. Negations are
/// pushed down to the tests. A scope less never helps to meet it, and nor does a call that only may have run.
pub(crate) enum Requirement {
    All(Vec<Self>),
    Any(Vec<Self>),
    /// Every value of the argument gives the `wanted` result.
    Argument {
        path: ArgumentPath,
        is_optional: bool,
        test: ValueTest,
        wanted: Match,
    },
    Total {
        path: ArgumentPath,
        is_optional: bool,
        ceiling: Ceiling,
    },
    CallsAtMost(u32),
    NotCalled(String),
    Succeeded(Tie),
    Scope(String),
}

/// Ties a call to an earlier success that had the same values.
#[derive(Clone, Debug)]
pub(crate) struct Tie {
    /// The pattern of the earlier tools.
    pub succeeded: String,
    /// The arguments of the call that is judged, and in the same order those of the earlier one.
    pub own: Vec<ArgumentPath>,
    pub earlier: Vec<ArgumentPath>,
}

impl Requirement {
    /// Saves keep digests of these names, so a change to one makes remembered approvals ask again.
    pub fn cause(&self) -> Option<String> {
        Some(match self {
            Self::All(_) | Self::Any(_) => return None,
            Self::Argument { path, test, .. } => format!("argument {} {test}", path.as_str()),
            Self::Total { path, ceiling, .. } => format!("total {} {ceiling}", path.as_str()),
            Self::CallsAtMost(limit) => format!("calls_at_most {limit}"),
            Self::NotCalled(tools) => format!("called {tools}"),
            Self::Succeeded(tie) => {
                format!("succeeded {} {}", tie.succeeded, json!(Vec::from_iter(tie.names())))
            }
            Self::Scope(scope) => format!("scope {scope}"),
        })
    }

    /// The requirements that are no combination of others.
    pub fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::leaves).collect(),
            leaf => vec![leaf],
        }
    }
}

impl Tie {
    /// Each argument's name in the call that is judged, and in the earlier one.
    pub fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        self.own.iter().zip(&self.earlier).map(|(own, earlier)| (own.as_str(), earlier.as_str()))
    }
}
