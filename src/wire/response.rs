//! Reading a provider's response: its calls, how it ended, and the messages to store.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::{Dialect, Stop, ToolCall, stop};
use crate::json::Fields;

/// All that the loader takes from a response.
#[derive(Debug)]
pub(crate) struct Response {
    /// The calls that the host must answer.
    pub calls: Vec<ToolCall>,
    pub stop: Stop,
    pub id: Option<String>,
    /// What the host's history gains, in a form that a request may carry.
    pub messages: Vec<Value>,
    /// The id, or nothing, and the name of each tool that the provider ran itself.
    pub provider_calls: Vec<(String, String)>,
}

pub(super) fn read(dialect: Dialect, response: &Value) -> Result<Response, String> {
    let wire = dialect.wire();
    let output = output(dialect, response)?;
    if let Some(other) = output.iter().find_map(|message| dialect.other_in(message)) {
        return Err(format!("it is a message of another dialect, {other}"));
    }
    let mut calls = calls_in(dialect, output)?;
    let ending = wire.ending(response).ok_or(
        "it has no stop reason, so a call may have been cut off; pass the provider's whole response and not only the \
         assistant's message, or use `Dialect::assume_finished` if you have no stop reason",
    )?;
    let items: Vec<_> = output.iter().map(|message| wire.read(message)).collect();
    let has_text = items.iter().any(|item| !item.text.trim().is_empty());
    if let Some(fault) = ending.fault(has_text).filter(|_| calls.is_empty()) {
        return Err(fault);
    }
    let mut provider_calls: Vec<_> = items.into_iter().flat_map(|item| item.provider_calls).collect();
    for name in wire.tools_reported(response) {
        if !provider_calls.iter().any(|(_, listed)| listed == name) {
            provider_calls.push((String::new(), name.to_owned()));
        }
    }
    let shared: Arc<[_]> = provider_calls.as_slice().into();
    for ToolCall(call) in &mut calls {
        call.provider_calls.0 = shared.clone();
        if !ending.clears_calls {
            call.address.unfinished = Some(ending.describe());
        }
    }
    Ok(Response {
        calls,
        stop: ending.stop,
        id: ["id", "responseId", "response_id"].iter().find_map(|key| response.text(key)).map(str::to_owned),
        messages: wire.to_store(output),
        provider_calls,
    })
}

/// What the model wrote, unless `response` is the provider's error or has another shape.
pub(super) fn output(dialect: Dialect, response: &Value) -> Result<&[Value], String> {
    stop::provider_error(response).map_or_else(|| dialect.wire().output(response), Err)
}

/// The calls in the model's messages. Those that share an id are numbered.
pub(super) fn calls_in(dialect: Dialect, messages: &[Value]) -> Result<Vec<ToolCall>, String> {
    let mut calls = dialect.wire().calls(messages)?;
    let mut counts = HashMap::new();
    for ToolCall(call) in &mut calls {
        call.address.twin =
            *counts.entry(call.address.id.clone()).and_modify(|count| *count += 1).or_default();
    }
    Ok(calls)
}

/// Removes the fields `unwanted`, and null fields other than `nullable`. SDKs write null for fields that a response lacked.
pub(super) fn prune(object: &mut Value, unwanted: &[&str], nullable: &[&str]) {
    if let Value::Object(fields) = object {
        fields.retain(|key, field| {
            !unwanted.contains(&&**key) && (!field.is_null() || nullable.contains(&&**key))
        });
    }
}

/// The elements of the list at `key`.
pub(super) fn each_mut<'a>(object: &'a mut Value, key: &str) -> std::slice::IterMut<'a, Value> {
    object.list_mut(key).map(|items| items.iter_mut()).unwrap_or_default()
}

/// Whether what stands in a history is a whole response of any dialect, or one of its choices.
pub(super) fn is_whole(message: &Value) -> bool {
    let keys = ["stop_reason", "stopReason", "choices", "finish_reason", "candidates", "finishReason"];
    keys.iter().any(|key| message.field(key).is_some()) || super::responses::is_whole(message)
}
