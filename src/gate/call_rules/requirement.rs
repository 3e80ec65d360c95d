//! A rule's conditions in the form that is evaluated.

use serde_json::json;

use super::amount::Amount;
use super::argument::ArgumentPath;
use super::tie::Tie;
use super::value_test::{Ceiling, ValueTest};
use super::{CallRule, Match, ProposedCall};

/// What a call must meet for a rule to be lenient: not to refuse, not to ask, or to waive. Negations are
/// pushed down to the tests. A scope less never helps to meet it, and nor does a call that only may have run.
pub(super) enum Requirement {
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

/// How a call falls short of a requirement.
#[derive(Debug)]
pub(super) struct Shortfall {
    /// Whether the call could not be judged, as opposed to being judged and found wanting.
    pub is_doubt: bool,
    pub remedy: Remedy,
    /// Clauses for the model or a person. There are none if the rule has no condition.
    pub reasons: Vec<String>,
    /// A name for each test that the call fails. Unlike a reason, it is the same for every call.
    pub causes: Vec<String>,
}

/// What the model can do about a shortfall.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Remedy {
    None,
    OtherArguments,
    EarlierCall,
}

impl Shortfall {
    pub fn new(remedy: Remedy, reason: String) -> Self {
        Self { is_doubt: false, remedy, reasons: vec![reason], causes: Vec::new() }
    }

    fn lasting(reason: String) -> Self {
        Self::new(Remedy::None, reason)
    }

    fn mendable(reason: String) -> Self {
        Self::new(Remedy::OtherArguments, reason)
    }

    pub fn doubt(path: &ArgumentPath, doubt: &str) -> Self {
        Self { is_doubt: true, ..Self::mendable(format!("`{}` {doubt}", path.as_str())) }
    }

    fn combine(parts: Vec<Self>, needs_all: bool) -> Self {
        let is_doubt = parts.iter().any(|part| part.is_doubt);
        let is_hopeless = needs_all && parts.iter().any(|part| part.remedy == Remedy::None);
        let remedy =
            parts.iter().map(|part| part.remedy).max().filter(|_| !is_hopeless).unwrap_or(Remedy::None);
        let mut clauses: Vec<_> = parts.iter().map(|part| part.reasons.join(", and ")).collect();
        clauses.dedup();
        let reasons = if needs_all || clauses.is_empty() { clauses } else { vec![clauses.join(", or ")] };
        Self { is_doubt, remedy, reasons, causes: parts.into_iter().flat_map(|part| part.causes).collect() }
    }
}

impl Requirement {
    pub fn evaluate(&self, rule: &CallRule, proposed: &ProposedCall<'_>) -> Result<(), Shortfall> {
        let ProposedCall { access, call, earlier } = *proposed;
        // A rule with a single test has no causes to tell apart, so only the parts of a combination name theirs.
        let shortfall_of = |part: &Self| {
            let mut shortfall = part.evaluate(rule, proposed).err()?;
            shortfall.causes.extend(part.cause());
            Some(shortfall)
        };
        match self {
            Self::All(parts) => {
                let unmet: Vec<_> = parts.iter().filter_map(shortfall_of).collect();
                if unmet.is_empty() { Ok(()) } else { Err(Shortfall::combine(unmet, true)) }
            }
            Self::Any(parts) => match parts.iter().map(shortfall_of).collect() {
                Some(unmet) => Err(Shortfall::combine(unmet, false)),
                None => Ok(()),
            },
            Self::Argument { path, is_optional, test, wanted } => {
                let (apply, mut all_fit) = (test.for_agent(access.agent), true);
                call.visit(access.gate, path, *is_optional, |value| {
                    let found = apply(value);
                    // Models write "" for an argument that they do not need.
                    let is_left_out = *is_optional && value == "" && found != Ok(Match::Yes);
                    all_fit &= is_left_out || found? == *wanted;
                    Ok(())
                })?;
                let must = if *wanted == Match::Yes { "must be" } else { "must not be" };
                let reason = || format!("`{}` {must} {test}", path.as_str());
                if all_fit { Ok(()) } else { Err(Shortfall::mendable(reason())) }
            }
            Self::Total { path, is_optional, ceiling } => {
                let amount = call.sum(access.gate, path, *is_optional)?;
                stays_within(*ceiling, path.as_str(), earlier.total_under(rule, path), amount)
            }
            Self::CallsAtMost(limit) if earlier.calls_under(rule) < u64::from(*limit) => Ok(()),
            Self::CallsAtMost(limit) => {
                let calls = if *limit == 1 { "call" } else { "calls" };
                let reason = format!("this conversation has reached its limit of {limit} such {calls}");
                Err(Shortfall::lasting(reason))
            }
            Self::NotCalled(tools) => {
                let mut called = earlier.called(tools).map(|(tool, _)| tool).peekable();
                if called.peek().is_none() {
                    return Ok(());
                }
                let name = access.name_of_first(called);
                Err(Shortfall::lasting(format!("{name} has been called in this conversation")))
            }
            Self::Succeeded(tie) => tie.evaluate(access, call),
            Self::Scope(scope) if access.has_scope(scope) => Ok(()),
            Self::Scope(scope) => Err(Shortfall::lasting(format!("the agent needs the scope `{scope}`"))),
        }
    }

    /// Saves keep digests of these names, so a change to one makes remembered approvals ask again.
    fn cause(&self) -> Option<String> {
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

/// `used` is the total of the argument `name` over the earlier calls, if that is known.
fn stays_within(ceiling: Ceiling, name: &str, used: Option<Amount>, amount: Amount) -> Result<(), Shortfall> {
    let Some(used) = used else {
        let reason = format!("the total of `{name}` over this conversation's earlier calls is not known");
        return Err(Shortfall { is_doubt: true, ..Shortfall::lasting(reason) });
    };
    if ceiling.admits(used.plus(amount)) {
        return Ok(());
    }
    let limit = format!("the total of `{name}` in this conversation must be {ceiling}");
    Err(match ceiling.after(used) {
        _ if used == Amount::ZERO => Shortfall::mendable(limit),
        Some(left) => Shortfall::mendable(format!("{limit}, and {used} is used, so `{name}` must be {left}")),
        None => Shortfall::lasting(format!("{limit}, and all of that is used")),
    })
}
