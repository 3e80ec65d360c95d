//! Reading a provider's response: its calls, how it ended, and the messages to store.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::{Dialect, Stop, TokenUsage, ToolCall, stop};
use crate::error::{Error, ErrorKind, Result};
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

impl Dialect {
    /// The calls that the host must answer. Calls that the provider runs itself are left out.
    ///
    /// Pass the whole response. If it stopped early, as at the output limit, its calls may lack arguments, and
    /// [`check`](crate::LazyLoader::check) refuses them as [`Incomplete`](super::Refusal::Incomplete). Put a stream together
    /// first, with an [`Accumulator`](super::Accumulator).
    ///
    /// # Errors
    /// If `response` is the provider's error, has another shape, has no stop reason, or holds a call without a name or of an
    /// unsupported kind. Also if it has no call and is no answer either: it failed, stopped early without any text, or lost
    /// a call that it announces.
    pub fn tool_calls(self, response: &Value) -> Result<Vec<ToolCall>> {
        Ok(self.read_response(response)?.calls)
    }

    /// The model's messages in a whole response, to append to the host's history before the [replies](Self::replies).
    /// They lack what a request may not carry, such as the usage or an empty text, so there may be none.
    ///
    /// # Errors
    /// As for [`tool_calls`](Self::tool_calls).
    pub fn messages(self, response: &Value) -> Result<Vec<Value>> {
        Ok(self.read_response(response)?.messages)
    }

    /// Why the model stopped. A response without calls is a complete answer only if this is [`Stop::Finished`].
    /// A provider's error, or a body that cannot be read, gives [`Stop::Failed`]. No stop reason gives [`Stop::Other`].
    pub fn stop(self, response: &Value) -> Stop {
        if stop::provider_error(response).is_some() || self.wire().output(response).is_err() {
            return Stop::Failed;
        }
        self.wire().ending(response).map_or(Stop::Other, |ending| ending.stop)
    }

    /// Makes a finished response of the assistant's message, or of a response that has no stop reason.
    ///
    /// This is for a host whose client or server reports none. The gate can then no longer tell that a call was cut off.
    /// A response that has a stop reason keeps it.
    ///
    /// ```
    /// use serde_json::json;
    /// use tool_attention::{Dialect, wire::Stop};
    ///
    /// let (dialect, message) = (Dialect::OpenAiChat, json!({"role": "assistant", "content": "Hello"}));
    /// assert!(dialect.tool_calls(&message).is_err());
    /// assert_eq!(dialect.stop(&dialect.assume_finished(&message)), Stop::Finished);
    /// ```
    pub fn assume_finished(self, message: &Value) -> Value {
        let wire = self.wire();
        let is_readable = stop::provider_error(message).is_none() && wire.output(message).is_ok();
        let lacks_reason = is_readable && wire.ending(message).is_none();
        if lacks_reason { wire.finished(message.clone()) } else { message.clone() }
    }

    /// The tokens that a whole response reports, or `None` if it has no count of its input.
    ///
    /// ```
    /// use serde_json::json;
    /// use tool_attention::Dialect;
    ///
    /// let response = json!({"usage": {
    ///     "prompt_tokens": 1200, "completion_tokens": 30, "prompt_tokens_details": {"cached_tokens": 1024},
    /// }});
    /// let usage = Dialect::OpenAiChat.usage(&response).unwrap();
    /// assert_eq!((usage.uncached, usage.cache_read, usage.output), (176, 1024, 30));
    /// ```
    pub fn usage(self, response: &Value) -> Option<TokenUsage> {
        let usage =
            ["usage", "usageMetadata", "usage_metadata"].iter().find_map(|key| response.field(key))?;
        self.wire().usage(usage, response)
    }

    pub(crate) fn read_response(self, response: &Value) -> Result<Response> {
        read(self, response)
            .map_err(|cause| Error::new(ErrorKind::Body, format!("cannot read the {self} response: {cause}")))
    }
}

fn read(dialect: Dialect, response: &Value) -> Result<Response, String> {
    if let Some(error) = stop::provider_error(response) {
        return Err(error);
    }
    let wire = dialect.wire();
    let output = wire.output(response)?;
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
    for call in &mut calls {
        call.0.address.unfinished = ending.objection().or(call.0.address.unfinished.take());
    }
    let mut provider_calls: Vec<_> = items.into_iter().flat_map(|item| item.provider_calls).collect();
    for name in wire.tools_reported(response) {
        if !provider_calls.iter().any(|(_, listed)| listed == name) {
            provider_calls.push((String::new(), name.to_owned()));
        }
    }
    let shared: Arc<[_]> = provider_calls.as_slice().into();
    calls.iter_mut().for_each(|call| call.0.provider_calls.0 = Some(shared.clone()));
    Ok(Response {
        calls,
        stop: ending.stop,
        id: ["id", "responseId", "response_id"].iter().find_map(|key| response.text(key)).map(str::to_owned),
        messages: wire.to_store(output),
        provider_calls,
    })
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
