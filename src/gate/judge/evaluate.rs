//! Whether a call meets the requirement of a call rule.

use super::call::{ProposedCall, Remedy, Shortfall, Subject};
use crate::gate::Access;
use crate::gate::call_rules::{Amount, ArgumentPath, CallRule, Ceiling, Match, Requirement, Tie};
use crate::wire::Digest;
use crate::{json, text};

pub(super) fn evaluate(
    requirement: &Requirement,
    rule: &CallRule,
    proposed: &ProposedCall<'_>,
) -> Result<(), Shortfall> {
    let ProposedCall { access, call, earlier } = *proposed;
    // A rule with a single test has no causes to tell apart, so only the parts of a combination name theirs.
    let shortfall_of = |part: &Requirement| {
        let mut shortfall = evaluate(part, rule, proposed).err()?;
        shortfall.causes.extend(part.cause());
        Some(shortfall)
    };
    match requirement {
        Requirement::All(parts) => {
            let unmet: Vec<_> = parts.iter().filter_map(shortfall_of).collect();
            if unmet.is_empty() { Ok(()) } else { Err(Shortfall::combine(unmet, true)) }
        }
        Requirement::Any(parts) => match parts.iter().map(shortfall_of).collect() {
            Some(unmet) => Err(Shortfall::combine(unmet, false)),
            None => Ok(()),
        },
        Requirement::Argument { path, is_optional, test, wanted } => {
            let (apply, mut all_fit) = (test.for_agent(access.agent), true);
            call.visit(path, *is_optional, |value| {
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
        Requirement::Total { path, is_optional, ceiling } => {
            let amount = call.sum(path, *is_optional)?;
            stays_within(*ceiling, path.as_str(), earlier.total_under(rule, path), amount)
        }
        Requirement::CallsAtMost(limit) if earlier.calls_under(rule) < u64::from(*limit) => Ok(()),
        Requirement::CallsAtMost(limit) => {
            let calls = if *limit == 1 { "call" } else { "calls" };
            let reason = format!("this conversation has reached its limit of {limit} such {calls}");
            Err(Shortfall::lasting(reason))
        }
        Requirement::NotCalled(tools) => {
            let mut called = earlier.called(tools).map(|(tool, _)| tool).peekable();
            if called.peek().is_none() {
                return Ok(());
            }
            let name = access.name_of_first(called);
            Err(Shortfall::lasting(format!("{name} has been called in this conversation")))
        }
        Requirement::Succeeded(tie) => has_tied_success(tie, access, call),
        Requirement::Scope(scope) if access.has_scope(scope) => Ok(()),
        Requirement::Scope(scope) => Err(Shortfall::lasting(format!("the agent needs the scope `{scope}`"))),
    }
}

fn has_tied_success(tie: &Tie, access: &Access<'_>, call: &Subject<'_>) -> Result<(), Shortfall> {
    if access.facts.succeeded_with.contains_key(&tied_digest(tie, call, &tie.own)?) {
        return Ok(());
    }
    let Some(tools) = access.names_matching(&tie.succeeded) else {
        return Err(Shortfall::lasting("it needs an earlier step that you cannot take".into()));
    };
    let values = tie.names().map(|(own, earlier)| {
        format!("`{}` set to this call's `{}`", text::inline(earlier), text::inline(own))
    });
    let values = values.collect::<Vec<_>>().join(" and ");
    let with = if values.is_empty() { "" } else { " with " };
    let reason = format!("it needs a successful call of {tools}{with}{values}");
    Err(Shortfall::new(Remedy::EarlierCall, reason))
}

/// Stands for the call's values at `paths`, and is all that the ledger keeps of them.
/// It is cut from SHA-256, so that nobody can choose a value that passes for another's.
pub(super) fn tied_digest(
    tie: &Tie,
    call: &Subject<'_>,
    paths: &[ArgumentPath],
) -> Result<Digest, Shortfall> {
    let mut hash = hmac_sha256::Hash::new();
    hash.update(&tie.succeeded);
    for (path, name) in paths.iter().zip(&tie.earlier) {
        hash.update(format!("\n\n{}", name.as_str()));
        call.visit(path, false, |value| {
            hash.update(format!("\n{}", json::canonical(value)));
            Ok(())
        })?;
    }
    Ok(Digest(hash.finalize().iter().take(8).fold(0, |all, &byte| all << 8 | u64::from(byte))))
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
