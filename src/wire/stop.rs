//! How a response ended, and what that means for its calls.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::Fields;
use crate::text;

/// Why the model stopped, in the same terms for every dialect. See [`Dialect::stop`](super::Dialect::stop).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// The model finished its answer, or waits for the results of its calls.
    Finished,
    /// The provider paused the turn, and another request continues it.
    Paused,
    /// A limit on tokens or time ended the response early.
    CutOff,
    /// The model declined, or the provider's filter stopped it.
    Filtered,
    /// The provider could not produce a valid response. A retry may.
    Failed,
    /// The response is still in progress, or gives a reason that this release does not know.
    Other,
}

/// What a response says of its own end.
pub(crate) struct Ending<'a> {
    pub stop: Stop,
    /// The provider's word.
    pub reason: &'a str,
    /// What the provider adds to it.
    pub detail: Option<&'a Value>,
    /// Whether this end leaves the response's calls fit to run.
    pub clears_calls: bool,
    /// The provider says that the model made a call, or began one.
    pub implies_call: bool,
}

impl<'a> Ending<'a> {
    /// Reads the field with the stop reason, unless it is missing or empty.
    pub fn read(field: Option<&'a Value>) -> Option<Self> {
        field?.as_str().filter(|reason| !reason.is_empty()).map(Self::of)
    }

    /// One table serves all dialects, since gateways pass one provider's words on in another's format.
    pub fn of(reason: &'a str) -> Self {
        let word = reason.to_ascii_lowercase();
        let implies_call = matches!(&*word, "tool_use" | "tool_calls" | "tool_call" | "function_call");
        let stop = match &*word {
            _ if implies_call => Stop::Finished,
            "stop" | "end_turn" | "stop_sequence" | "completed" | "complete" | "eos" | "eos_token" => {
                Stop::Finished
            }
            "pause_turn" | "compaction" | "continuation" | "steered" => Stop::Paused,
            "refusal"
            | "content_filter"
            | "content_filtered"
            | "guardrail_intervened"
            | "safety"
            | "recitation"
            | "language"
            | "blocklist"
            | "prohibited_content"
            | "spii"
            | "escalation"
            | "model_armor"
            | "pup_limited_disabled"
            | "image_safety"
            | "image_prohibited_content"
            | "image_recitation" => Stop::Filtered,
            "error"
            | "failed"
            | "cancelled"
            | "abort"
            | "schema_enforcement_failed"
            | "unexpected_tool_call"
            | "too_many_tool_calls"
            | "missing_thought_signature" => Stop::Failed,
            _ if word.contains("malformed_") => Stop::Failed,
            "max_tokens"
            | "max_output_tokens"
            | "length"
            | "model_length"
            | "model_context_window_exceeded"
            | "max_messages"
            | "server_timeout"
            | "reasoning_deadline_exceeded" => Stop::CutOff,
            _ => Stop::Other,
        };
        // A stop sequence can fall inside a call's arguments.
        let clears_calls = stop == Stop::Finished && word != "stop_sequence";
        Self { stop, reason, detail: None, clears_calls, implies_call }
    }

    /// Why a response without calls must not pass for an answer.
    pub fn fault(&self, has_text: bool) -> Option<String> {
        let consequence = match self.stop {
            Stop::Paused => return None,
            _ if self.implies_call => ", but it holds no complete call",
            Stop::Failed => "",
            Stop::CutOff | Stop::Filtered | Stop::Other if !has_text => ", and it holds no answer",
            _ => return None,
        };
        let detail = self.detail.map(|detail| format!(": {}", text::excerpt(&detail.to_string(), 500)));
        Some(format!("{}{consequence}{}", self.describe(), detail.unwrap_or_default()))
    }

    /// Whether the provider's word certainly means that something went wrong. An unknown word may not.
    pub fn is_known_fault(&self) -> bool {
        matches!(self.stop, Stop::Filtered | Stop::Failed) || self.is_output_limit()
    }

    fn is_output_limit(&self) -> bool {
        ["max_tokens", "max_output_tokens", "length"]
            .iter()
            .any(|limit| self.reason.eq_ignore_ascii_case(limit))
    }

    pub fn describe(&self) -> String {
        let event = match self.stop {
            _ if self.is_output_limit() => "was cut off by the output limit",
            Stop::Finished if self.implies_call => "announces a call",
            Stop::Finished => "ended without asking for its calls to run",
            Stop::Paused => "was paused",
            Stop::CutOff | Stop::Other => "stopped early",
            Stop::Filtered => "was stopped by a refusal or filter",
            Stop::Failed => "failed",
        };
        format!("the response {event} ({})", text::inline(&text::excerpt(self.reason, 100)))
    }
}

/// The provider's error, if that is what a response or an event of a stream is.
pub(super) fn provider_error(value: &Value) -> Option<String> {
    let bedrocks = || {
        let mut keys = value.as_object().into_iter().flat_map(|fields| fields.keys());
        keys.any(|key| {
            (key.ends_with("Exception") || matches!(&**key, "Error" | "__type")) && value.field(key).is_some()
        })
    };
    let is_error = ["type", "object"].iter().any(|key| value[key] == "error") || bedrocks();
    let error = value
        .field("error")
        .or_else(|| value["choices"][0].field("error"))
        // Gemini's streaming endpoint wraps its error in a list.
        .or_else(|| value.get(0).filter(|first| first.get("type").is_none())?.field("error"))
        .or(is_error.then_some(value))
        .or_else(|| ["message", "Message", "detail"].iter().find_map(|key| only_text(value, key)))?;
    Some(format!("it is an error: {}", text::excerpt(&error.to_string(), 500)))
}

fn only_text<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    value.as_object().filter(|fields| fields.len() == 1)?.get(key).filter(|field| field.is_string())
}
