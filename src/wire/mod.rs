//! The providers' JSON: reading a conversation from it, writing tools into it, and calls and replies.

mod adapt;
mod anthropic;
mod bedrock;
mod body;
mod cache;
mod call;
mod capabilities;
mod chat;
mod claude;
mod definition;
mod digest;
mod entries;
mod format;
mod gemini;
mod image;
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

pub(crate) use body::{Body, Link, Replacements, Traces};
pub(crate) use cache::Caching;
pub(crate) use call::SentCall;
pub use call::ToolCall;
pub(crate) use capabilities::{Capabilities, Placement, SearchTool};
pub use definition::Definition;
pub(crate) use definition::{Declaration, Purpose};
pub(crate) use digest::Digest;
pub(crate) use entries::{Insertion, Joining};
use format::{Profile, Wire};
pub(crate) use image::Image;
pub use message::Message;
pub(crate) use message::{Item, ItemCall, Speaker};
pub use reply::{Refusal, Reply};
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
    const ALL: [Self; 5] =
        [Self::Anthropic, Self::OpenAiChat, Self::OpenAiResponses, Self::Gemini, Self::Bedrock];

    /// The messages that answer one response's calls, to append to the host's history.
    pub fn replies(self, replies: &[Reply]) -> Vec<Value> {
        if replies.is_empty() {
            return Vec::new();
        }
        let replies: Vec<_> =
            replies.iter().map(|reply| reply.clone().with_accepted_images(self.wire())).collect();
        self.wire().replies(&replies).into_iter().map(crate::json::sorted_except_properties).collect()
    }

    pub(crate) fn items(self, messages: &[Value]) -> Vec<Item<'_>> {
        let read = |message| Item {
            digest: Digest::of(message),
            source: message::ItemSource::Json(self, message),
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
