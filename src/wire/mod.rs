//! The providers' JSON: reading a conversation from it, writing tools into it, and calls and replies.

mod adapt;
mod anthropic;
mod bedrock;
mod body;
mod breakpoints;
mod built_in;
mod cache;
mod call;
mod capabilities;
mod chat;
mod definition;
mod digest;
mod foreign;
mod gemini;
mod image;
mod interleave;
mod join;
mod message;
#[cfg(feature = "eval")]
mod replay;
mod response;
mod responses;
mod result;
mod stop;
mod stream;
mod system;
mod usage;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use body::{Body, Insertion, Link, Traces};
pub(crate) use call::SentCall;
pub use call::{Refusal, Reply, ToolCall};
pub(crate) use capabilities::{Capabilities, Placement, SearchTool};
pub use definition::Definition;
pub(crate) use definition::{Declaration, Purpose};
pub(crate) use digest::Digest;
use image::Image;
pub use message::Message;
pub(crate) use message::{Item, ItemCall, Speaker};
#[cfg(feature = "eval")]
pub(crate) use replay::{Said, as_read};
#[allow(unused_imports)]
pub(crate) use response::Response;
pub(crate) use responses::NATIVE_SEARCH;
use stop::Ending;
pub use stop::Stop;
pub use stream::Accumulator;
pub use usage::TokenUsage;

use crate::error::{Error, ErrorKind, Result};

/// What stands around the gate's words in a conversation.
pub(crate) const FRAME_OPEN: &str = "<tool-update>\n";
pub(crate) const FRAME_CLOSE: &str = "\n</tool-update>";

/// A provider's request format.
///
/// ```
/// use serde_json::json;
/// use tool_attention::Dialect;
///
/// let response = json!({"role": "assistant", "stop_reason": "tool_use", "content": [
///     {"type": "tool_use", "id": "t1", "name": "clock__now", "input": {}},
/// ]});
/// let calls = Dialect::Anthropic.tool_calls(&response)?;
/// let messages = Dialect::Anthropic.replies(&[calls[0].reply("12:00")]);
/// assert_eq!(messages[0]["content"][0]["tool_use_id"], "t1");
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Dialect {
    /// Anthropic Messages.
    Anthropic,
    /// OpenAI Chat Completions, and the servers that are compatible with it.
    #[serde(rename = "openai-chat")]
    OpenAiChat,
    /// OpenAI Responses.
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
    /// Gemini `generateContent`.
    Gemini,
    /// Bedrock Converse.
    Bedrock,
}

/// Where a newly loaded tool is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Delivery {
    /// Into the conversation as text, to be called through `call_tool`. Keeps the cache with every model.
    #[default]
    Proxy,
    /// Onto the end of `tools`. Works with every model, and loses the cached history each time.
    Append,
    /// Into Anthropic's `tool_addition` blocks (beta), or the `additional_tools` and client `tool_search` of OpenAI Responses.
    Native,
    /// Into Anthropic's `tool_reference` results (no beta). Only a search reveals a tool, so nothing is loaded ahead.
    Deferred,
    /// Nowhere: every permitted tool is declared as deferred, and Anthropic's own search tool finds it.
    ProviderSearch,
}

impl Dialect {
    /// The messages that answer one response's calls, to append to the host's history.
    pub fn replies(self, replies: &[Reply]) -> Vec<Value> {
        if replies.is_empty() {
            Vec::new()
        } else {
            self.wire()
                .replies(&image::accepted(self, replies))
                .into_iter()
                .map(crate::json::sorted_except_properties)
                .collect()
        }
    }

    pub(crate) fn wire(self) -> &'static dyn Wire {
        match self {
            Self::Anthropic => &anthropic::Anthropic,
            Self::OpenAiChat => &chat::Chat,
            Self::OpenAiResponses => &responses::Responses,
            Self::Gemini => &gemini::Gemini,
            Self::Bedrock => &bedrock::Bedrock,
        }
    }
}

/// Gives an enum the names of its serde form for `parse` and `to_string`.
macro_rules! named_by_serde {
    ($type:ty) => {
        impl FromStr for $type {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self> {
                serde_json::from_value(name.into())
                    .map_err(|cause| Error::new(ErrorKind::Configuration, cause))
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    };
}
named_by_serde!(Dialect);
named_by_serde!(Delivery);

/// What differs between the dialects.
pub(crate) trait Wire {
    /// The request's key for the history.
    fn history_key(&self) -> &'static str {
        "messages"
    }

    /// The request's keys for the system text.
    fn system_keys(&self) -> &'static [&'static str] {
        &[]
    }

    fn read<'a>(&self, message: &'a Value) -> Item<'a>;

    /// The request's lists of declared tools.
    fn tool_lists<'a>(&self, request: &'a mut Value) -> Vec<&'a mut Vec<Value>> {
        request.get_mut("tools").and_then(Value::as_array_mut).into_iter().collect()
    }

    /// Appends declarations to the host's, and leaves no empty list behind.
    fn add_tools(&self, request: &mut Value, declarations: Vec<Value>) {
        body::extend_list(request, "tools", declarations);
    }

    /// The tool names in the request's `tool_choice`.
    fn chosen_names<'a>(&self, request: &'a mut Value) -> Vec<&'a mut Value>;

    /// The request's `tool_choice`, where changing it costs the cached history.
    fn cached_choice<'a>(&self, _request: &'a Value) -> Option<&'a Value> {
        None
    }

    fn declare(&self, definition: &Declaration) -> Value;

    fn user_message(&self, text: &str) -> Value;

    /// The messages that carry an entry of the loader's.
    fn carry(&self, insertion: &Insertion<'_>) -> Vec<Value> {
        vec![self.user_message(insertion.text)]
    }

    /// Whether `message` must become part of the one before it.
    fn merges(&self, _previous: &Value, _message: &Value) -> bool {
        false
    }

    /// What the model wrote in a response: one message, or a list of Responses items.
    fn output<'a>(&self, response: &'a Value) -> Result<&'a [Value], String>;

    /// The calls in a response's [`output`](Self::output), or in a message of a history.
    fn calls(&self, output: &[Value]) -> Result<Vec<ToolCall>, String>;

    /// `None` if the response has no stop reason.
    fn ending<'a>(&self, response: &'a Value) -> Option<Ending<'a>>;

    /// A message, or a response with no stop reason, as a response that finished.
    fn finished(&self, message: Value) -> Value;

    /// A response's [`output`](Self::output) as a request may carry it.
    fn to_store(&self, output: &[Value]) -> Vec<Value>;

    /// The provider's own tools whose use shows only in the response as a whole.
    fn tools_reported(&self, _response: &Value) -> Vec<&'static str> {
        Vec::new()
    }

    fn replies(&self, replies: &[Reply]) -> Vec<Value>;

    /// What a model's message looks like, for replays.
    #[cfg(feature = "eval")]
    fn assistant_message(&self, said: Said<'_>) -> Value;

    /// A request with no history yet, for replays.
    #[cfg(feature = "eval")]
    fn empty_request(&self, system: &str) -> Value;
}
