//! The providers' JSON: reading a conversation from it, writing tools into it, and calls and replies.

mod adapt;
mod anthropic;
mod bedrock;
mod body;
mod cache;
mod call;
mod chat;
mod claude;
mod definition;
mod digest;
mod entries;
mod format;
mod gemini;
mod message;
mod reply;
mod response;
mod responses;
mod stop;
mod stream;
mod system;
mod usage;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use body::{Body, HostPrefix, Link, Replacements, Traces};
pub(crate) use cache::Caching;
pub(crate) use call::SentCall;
pub use call::ToolCall;
pub use definition::Definition;
pub(crate) use definition::{Declaration, Purpose};
pub(crate) use digest::Digest;
pub(crate) use entries::{Insertion, Joining};
pub(crate) use format::{Capabilities, Placement, SearchTool};
use format::{Profile, Wire};
pub use message::Message;
pub(crate) use message::{Item, ItemCall, Speaker};
pub(crate) use reply::Image;
pub use reply::{Refusal, Reply};
pub(crate) use responses::NATIVE_SEARCH;
use stop::Ending;
pub use stop::Stop;
pub use stream::Accumulator;
pub use usage::TokenUsage;

use crate::error::{Error, ErrorKind, Result};
use crate::json::{self, Fields};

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
    const ALL: [Self; 5] =
        [Self::Anthropic, Self::OpenAiChat, Self::OpenAiResponses, Self::Gemini, Self::Bedrock];

    /// The calls that the host must answer. Calls that the provider runs itself are left out.
    ///
    /// Pass the whole response. If it stopped early, as at the output limit, its calls may lack arguments, and
    /// [`check`](crate::LazyLoader::check) refuses them as [`Incomplete`](Refusal::Incomplete). Put a stream together
    /// first, with an [`Accumulator`].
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
        if response::output(self, response).is_err() {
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
        let lacks_reason = response::output(self, message).is_ok() && wire.ending(message).is_none();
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

    /// The messages that answer one response's calls, to append to the host's history.
    pub fn replies(self, replies: &[Reply]) -> Vec<Value> {
        if replies.is_empty() {
            return Vec::new();
        }
        let replies: Vec<_> =
            replies.iter().map(|reply| reply.clone().with_accepted_images(self.wire())).collect();
        self.wire().replies(&replies).into_iter().map(json::sorted_except_properties).collect()
    }

    pub(crate) fn read_response(self, response: &Value) -> Result<response::Response> {
        response::read(self, response)
            .map_err(|cause| Error::new(ErrorKind::Body, format!("cannot read the {self} response: {cause}")))
    }

    pub(crate) fn items(self, messages: &[Value]) -> Vec<Item<'_>> {
        let read = |message| Item {
            digest: Digest::of(message),
            source: Some(message::ItemSource::Json(self, message)),
            ..self.wire().read(message)
        };
        messages.iter().map(read).collect()
    }

    /// The other dialect whose calls or results `message` holds, if any.
    fn other_in(self, message: &Value) -> Option<Self> {
        Self::ALL.into_iter().find(|&other| other != self && other.wire().recognises(message))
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
