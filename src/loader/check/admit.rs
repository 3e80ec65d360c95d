//! Applying the policy to a call, and checking its arguments.

use serde_json::{Value, json};

use super::case::{Case, Refused, denied, invalid};
use crate::calls::{CheckedCall, host_tool};
use crate::gate::arguments::Sent;
use crate::gate::{Access, Denial, Reason};
use crate::loader::search;
use crate::loader::shown::{Readiness, Shown};
use crate::registry::Presence;
use crate::wire::{Digest, Refusal, ToolCall};

/// The most of a definition that a refusal of arguments repeats.
const DEFINITION_IN_REFUSAL_BYTES: usize = 4_000;

/// Returns the call, and its tool's position in the registry.
pub(super) fn admit(
    shown: &mut Shown<'_>,
    access: &Access<'_>,
    case: &mut Case<'_>,
    name: &str,
    arguments: Result<Sent, String>,
) -> Result<(CheckedCall, usize), Refused> {
    let registry = access.gate.registry();
    let position = registry.wire_position(name).or_else(|| registry.position(name));
    // A TypeScript stub spells a wire name's `-` as `$`, which no wire name has.
    let as_in_stub = || shown.options.scripts.and_then(|_| registry.wire_position(&name.replace('$', "-")));
    let Some(position) = position.or_else(as_in_stub) else {
        return Err(refuse_absent(shown, access, case, name));
    };
    let tool = &registry.tools()[position];
    case.tool = Some(tool.id().clone());
    let readiness = shown.readiness(access, position, case.sent.number);
    case.ready = !matches!(readiness, Readiness::Lacking(_));
    case.from_signature = readiness == Readiness::Signature && !shown.options.shadow;
    let wire_name = tool.wire_name();
    access.check(position).map_err(|denial| match denial {
        Denial::OutOfScope => (Refusal::OutOfScope, unknown(shown, access, name)),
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
    let objection = match (&case.asked, readiness) {
        (Some(asked), _) => {
            ((asked.tool(), asked.0.revision) != (tool.id(), revision)).then_some(Refusal::Changed)
        }
        (None, Readiness::Lacking(objection)) => objection,
        (None, _) => None,
    };
    if let Some(refusal) = objection {
        let state = if refusal == Refusal::Changed { "has changed" } else { "was not loaded" };
        let definition = shown.offer_definition(case.sent, tool);
        return Err((refusal, format!("{wire_name} {state}, so nothing ran. {definition}")));
    }
    if !case.ready {
        shown.prompt.enqueue(tool.id(), Reason::Called);
    }
    let risk = access.gate.risk(tool.id());
    // What runs is what the person was shown.
    if let Some(asked) = case.asked.as_ref().filter(|_| case.is_approved) {
        return Ok((CheckedCall { risk, ..(*asked.0).clone() }, position));
    }
    let accepted =
        arguments.and_then(|sent| access.gate.checker(position).check(sent, risk, case.from_signature));
    let accepted = accepted.map_err(|faults| {
        let mut text = format!("Invalid arguments for {wire_name}, so nothing ran:\n{faults}");
        if case.from_signature {
            text += &format!("\n{}", shown.offer_definition(case.sent, tool));
        } else if tool.compact_definition().len() <= DEFINITION_IN_REFUSAL_BYTES {
            text += &format!("\nIts definition: {}", tool.compact_definition());
        }
        (Refusal::InvalidArguments, text)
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

fn refuse_absent(shown: &Shown<'_>, access: &Access<'_>, case: &mut Case<'_>, name: &str) -> Refused {
    case.tool = shown.prompt.once_known(name);
    match &case.tool {
        None => (Refusal::Unknown, unknown(shown, access, name)),
        Some(id) if !access.reaches(id) => (Refusal::OutOfScope, unknown(shown, access, name)),
        Some(id) => match access.gate.registry().presence(id.server()) {
            Presence::Pending | Presence::Unavailable => unavailable(&id.wire_name()),
            Presence::Connected | Presence::Removed => {
                (Refusal::Removed, format!("{} is gone: its server no longer offers it.", id.wire_name()))
            }
        },
    }
}

/// The same words whether the tool does not exist or is out of scope.
fn unknown(shown: &Shown<'_>, access: &Access<'_>, name: &str) -> String {
    let wording = &shown.options.wording;
    let advice =
        shown.can_search().then(|| format!(" Use {} to find the one that you need.", wording.search_name));
    format!("{} Nothing ran.{}", search::unknown_tool(wording, access, name), advice.unwrap_or_default())
}

fn unavailable(wire_name: &str) -> Refused {
    (Refusal::Unavailable, format!("{wire_name} is temporarily unavailable: its server is not connected."))
}

pub(super) fn admit_host_tool(access: &Access<'_>, case: &mut Case<'_>) -> Result<CheckedCall, Refused> {
    let sent = case.sent.call;
    let tool = host_tool(sent.name());
    (case.tool, case.ready) = (Some(tool.clone()), true);
    if case.asked.as_ref().is_some_and(|asked| *asked.tool() != tool) {
        return Err(denied("The tool has changed."));
    }
    access.check_host_tool(&tool).map_err(|(denial, text)| match denial {
        Denial::PreconditionUnmet => (Refusal::PreconditionUnmet, text),
        _ => (Refusal::OutOfScope, text),
    })?;
    // Arguments that the policy does not read are the host's business.
    let must_be_read = access.reads_arguments(&tool) || access.gate.policy().host_tools.contains(sent.name());
    let arguments = match read_arguments(sent) {
        Ok(arguments) => arguments,
        Err(fault) if must_be_read => return Err(invalid(&fault)),
        Err(_) => sent.arguments().clone(),
    };
    Ok(CheckedCall { arguments, risk: access.gate.risk(&tool), ..CheckedCall::as_sent(sent, tool) })
}

/// The host runs its own tool with what was sent, so the rules must not judge a mended form.
fn read_arguments(call: &ToolCall) -> Result<Value, String> {
    // OpenAI's custom tools take free text.
    let takes_text = call.0.address.kind.as_ref().is_some_and(|kind| kind.starts_with("custom"));
    let read = match call.arguments().as_str().filter(|_| takes_text) {
        Some(text) => Sent::read(&json!({"input": text}))?,
        None => Sent::read(call.arguments())?,
    };
    if read.was_mended {
        Err("the arguments must be one plain JSON object".into())
    } else {
        Ok(read.object.into())
    }
}
