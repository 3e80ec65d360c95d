//! Applying the policy to a call of one of the host's own tools.

use serde_json::{Value, json};

use super::case::{Case, Refused, denied};
use super::{CheckedCall, host_tool};
use crate::gate::arguments::Sent;
use crate::gate::{Access, Denial};
use crate::wire::{Refusal, ToolCall};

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
        Err(fault) if must_be_read => {
            return Err((Refusal::InvalidArguments, format!("Invalid call: {fault}.")));
        }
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
