//! Rules on single calls: their language, and its evaluation over the arguments, the agent and the earlier calls.
//!
//! A [`CallRule`] and its [`Condition`]s are what the operator writes. They compile into a [`Requirement`] that is
//! met exactly when the rule is lenient, so that whatever is unclear can always count as not met.
//!
//! [`Requirement`]: requirement::Requirement

mod amount;
mod argument;
mod call;
mod compile;
mod condition;
mod judge;
mod network;
mod path;
mod requirement;
mod rule;
mod tally;
mod tie;
mod value_test;

pub(crate) use amount::Amount;
pub(crate) use argument::{ArgumentPath, unambiguous_field};
pub(crate) use call::Subject;
pub use call::{Judgement, ProposedCall};
pub(super) use compile::{CompiledRule, deserialize_list, validate};
pub use condition::Condition;
pub(crate) use judge::{Clearance, Question};
pub use rule::CallRule;
pub(crate) use tally::{Amounts, EarlierCalls, Tallies, Tally, Total};

pub(crate) use super::policy::HOST_SERVER;

/// How a value compares with what a rule lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    No,
    /// It depends on the server, as with a name in another case. This satisfies neither a test nor its negation.
    Perhaps,
    Yes,
}

impl From<bool> for Match {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}
