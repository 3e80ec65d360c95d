//! The calls in a Responses output that the host must answer, and the reply that each kind needs.

use serde_json::{Value, json};

use super::SEARCH_CALL;
use crate::json::Fields;
use crate::wire::{Image, ItemCall, NATIVE_SEARCH, Reply};

pub(super) const CUSTOM_CALL: &str = "custom_tool_call";
const APPROVAL_REQUEST: &str = "mcp_approval_request";

/// OpenAI's own tools that run on the host: the type of a call, the name given to it, and the field with its arguments.
/// Without a field, the arguments are the whole item.
const HOST_RUN: [(&str, &str, Option<&str>); 5] = [
    ("shell_call", "shell", Some("action")),
    ("local_shell_call", "local_shell", Some("action")),
    ("apply_patch_call", "apply_patch", Some("operation")),
    ("computer_call", "computer", None),
    (APPROVAL_REQUEST, APPROVAL_REQUEST, None),
];

/// The id and name of `item`, if it is a call that the host must answer.
pub(super) fn identify(item: &Value) -> Option<ItemCall<'_>> {
    let is_hosted = item.pointer("/environment/type").is_some_and(|kind| kind != "local");
    let name = match item.text("type")? {
        "function_call" | CUSTOM_CALL => item.text("name"),
        SEARCH_CALL if item["execution"] == "client" => Some(NATIVE_SEARCH),
        kind => Some(HOST_RUN.iter().find(|(known, ..)| *known == kind && !is_hosted)?.1),
    };
    Some(ItemCall::new(call_id(item), name))
}

/// The id that pairs a call with its output.
pub(super) fn call_id(item: &Value) -> Option<&str> {
    ["call_id", "approval_request_id", "id"].iter().find_map(|key| item.text(key))
}

/// The arguments, if `item` calls one of OpenAI's own tools.
pub(super) fn arguments(item: &Value) -> Option<&Value> {
    let (.., field) = HOST_RUN.iter().find(|(kind, ..)| item.text("type") == Some(kind))?;
    Some(field.and_then(|field| item.get(field)).unwrap_or(item))
}

/// The item that answers a call of one of OpenAI's own tools.
pub(super) fn output(reply: &Reply) -> Option<Value> {
    let (id, text, failed) = (reply.call_id(), &reply.text, reply.is_error);
    Some(match reply.address.kind.as_deref()? {
        "shell_call" => {
            let (stdout, stderr) = if failed { ("", &**text) } else { (&**text, "") };
            let outcome = json!({"type": "exit", "exit_code": u8::from(failed)});
            json!({"type": "shell_call_output", "call_id": id, "output": [{"stdout": stdout, "stderr": stderr, "outcome": outcome}]})
        }
        "local_shell_call" => {
            json!({"type": "local_shell_call_output", "id": id, "output": reply.flagged_text()})
        }
        "apply_patch_call" => {
            let status = if failed { "failed" } else { "completed" };
            json!({"type": "apply_patch_call_output", "call_id": id, "status": status, "output": text})
        }
        "computer_call" => {
            let mut screenshot = json!({"type": "computer_screenshot"});
            if let Some(url) = reply.images.last().map(Image::url) {
                crate::json::set(&mut screenshot, "image_url", url);
            }
            json!({"type": "computer_call_output", "call_id": id, "output": screenshot})
        }
        // Only this exact word approves, so that a host's catch-all reply cannot.
        APPROVAL_REQUEST if text == "approve" && !failed => {
            json!({"type": "mcp_approval_response", "approval_request_id": id, "approve": true})
        }
        APPROVAL_REQUEST => {
            json!({"type": "mcp_approval_response", "approval_request_id": id, "approve": false, "reason": text})
        }
        _ => return None,
    })
}
