//! Applying the policy to a call of a registered tool, and checking its arguments.

use super::case::{Case, Refused};
use super::{CheckedCall, Shown};
use crate::gate::arguments::Sent;
use crate::gate::{Access, Denial};
use crate::registry::Presence;
use crate::wire::{Digest, Refusal};

/// The most of a definition that a refusal of arguments repeats.
const DEFINITION_IN_REFUSAL_BYTES: usize = 4_000;

/// Returns the call, and its tool's position in the registry.
pub(super) fn admit(
    shown: &mut dyn Shown,
    access: &Access<'_>,
    case: &mut Case<'_>,
    name: &str,
    arguments: Result<Sent, String>,
) -> Result<(CheckedCall, usize), Refused> {
    let registry = access.gate.registry();
    let position = registry.wire_position(name).or_else(|| registry.position(name));
    let position = position.or_else(|| shown.other_spelling(registry, name));
    let Some((position, tool)) = position.and_then(|at| Some((at, registry.tools().get(at)?))) else {
        return Err(refuse_absent(shown, access, case, name));
    };
    case.tool = Some(tool.id().clone());
    let has_signature = shown.has_signature(access, tool);
    // The model wrote this call before it could read the reply to a search in the same response.
    let read_before = if access.must_be_read_first(position) { 0 } else { case.sent.number };
    case.ready = has_signature || shown.has_definition(tool, read_before);
    case.from_signature = has_signature && !shown.is_shadow();
    let wire_name = tool.wire_name();
    access.check(position).map_err(|denial| match denial {
        Denial::OutOfScope => (Refusal::OutOfScope, shown.refuse_unknown(access, name)),
        Denial::HeldBack => (
            Refusal::HeldBack,
            format!("{wire_name} cannot be used until an operator approves its definition."),
        ),
        Denial::Unavailable => unavailable(wire_name),
        Denial::PreconditionUnmet => {
            (Refusal::PreconditionUnmet, access.obstacle(position).sentence(wire_name))
        }
    })?;

    let revision = Digest(tool.revision());
    let objection = match &case.asked {
        Some(asked) => {
            ((asked.tool(), asked.0.revision) != (tool.id(), revision)).then_some(Refusal::Changed)
        }
        None if case.ready => None,
        None => shown.objection(access, tool),
    };
    if let Some(refusal) = objection {
        let state = if refusal == Refusal::Changed { "has changed" } else { "was not loaded" };
        let definition = shown.offer_definition(case.sent, tool);
        return Err((refusal, format!("{wire_name} {state}, so nothing ran. {definition}")));
    }
    if !case.ready {
        shown.load_later(tool);
    }
    let risk = access.gate.risk(tool.id());
    // What runs is what the person was shown.
    if let Some(asked) = case.asked.as_ref().filter(|_| case.is_approved) {
        return Ok((CheckedCall { risk, ..(*asked.0).clone() }, position));
    }
    let accepted =
        arguments.and_then(|sent| access.gate.checker(position).check(sent, risk, case.from_signature));
    let accepted = accepted.map_err(|faults| {
        let reminder = if case.from_signature {
            Some(format!("\n{}", shown.offer_definition(case.sent, tool)))
        } else {
            let definition = tool.compact_definition();
            (definition.len() <= DEFINITION_IN_REFUSAL_BYTES)
                .then(|| format!("\nIts definition: {definition}"))
        };
        let reminder = reminder.unwrap_or_default();
        (
            Refusal::InvalidArguments,
            format!("Invalid arguments for {wire_name}, so nothing ran:\n{faults}{reminder}"),
        )
    })?;
    let checked = CheckedCall {
        revision,
        arguments: accepted.arguments,
        repairs: accepted.repairs,
        validated: accepted.validated,
        risk,
        ..CheckedCall::as_sent(case.sent.call, tool.id().clone())
    };
    Ok((checked, position))
}

fn refuse_absent(shown: &dyn Shown, access: &Access<'_>, case: &mut Case<'_>, name: &str) -> Refused {
    case.tool = shown.once_known(name);
    match &case.tool {
        None => (Refusal::Unknown, shown.refuse_unknown(access, name)),
        Some(id) if !access.reaches(id) => (Refusal::OutOfScope, shown.refuse_unknown(access, name)),
        Some(id) => match access.gate.registry().presence(id.server()) {
            Presence::Pending | Presence::Unavailable => unavailable(&id.wire_name()),
            Presence::Connected | Presence::Removed => {
                (Refusal::Removed, format!("{} is gone: its server no longer offers it.", id.wire_name()))
            }
        },
    }
}

fn unavailable(wire_name: &str) -> Refused {
    (Refusal::Unavailable, format!("{wire_name} is temporarily unavailable: its server is not connected."))
}
