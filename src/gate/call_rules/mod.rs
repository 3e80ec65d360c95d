//! The language of the rules on single calls. [`judge`](super::judge) applies them.
//!
//! A [`CallRule`] and its [`Condition`]s are what the operator writes. They compile into a [`Requirement`] that is
//! met exactly when the rule is lenient, so that whatever is unclear can always count as not met.

mod amount;
pub(super) mod argument;
mod compile;
mod condition;
mod network;
mod path;
mod requirement;
mod rule;
mod tally;
mod value_test;

pub(crate) use amount::Amount;
pub(crate) use argument::{ArgumentPath, unambiguous_field};
pub(super) use compile::{CompiledRule, deserialize_list, validate};
pub use condition::Condition;
pub(super) use requirement::{Requirement, Tie};
pub use rule::CallRule;
pub(super) use rule::Effect;
pub(crate) use tally::{Amounts, EarlierCalls, Tallies, Tally};
pub(super) use value_test::Ceiling;

/// How a value compares with what a rule lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Match {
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
