//! What a dialect's folder provides. Nothing else in the crate asks which dialect it has.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::adapt::Tolerance;
use super::cache::Markers;
use super::stream::Assembly;
use super::{
    Caching, Declaration, Delivery, Dialect, Digest, Ending, Image, Insertion, Item, Link, Reply, TokenUsage,
    ToolCall, body,
};
use crate::json::Fields;

/// A dialect's keys and limits.
pub(crate) struct Profile {
    pub history_key: &'static str,
    /// The history may be one string.
    pub takes_plain_input: bool,
    pub roles_alternate: bool,
    /// The request's keys for the system text. Without any, it is the first message.
    pub system_keys: &'static [&'static str],
    /// Messages and the system text have their content under `parts`.
    pub has_parts: bool,
    /// Plain text is a string and not a part, and a string of system text must stay one.
    pub prefers_strings: bool,
    /// The `type` of a part that is text.
    pub text_type: Option<&'static str>,
    /// Points to the request's `tool_choice`, where changing it costs the cached history.
    pub cached_choice: Option<&'static str>,
    /// What every delivery starts from.
    pub capabilities: Capabilities,
    pub tolerance: Tolerance,
}

impl Profile {
    pub const USUAL: Self = Self {
        history_key: "messages",
        takes_plain_input: false,
        roles_alternate: false,
        system_keys: &["system"],
        has_parts: false,
        prefers_strings: false,
        text_type: Some("text"),
        cached_choice: None,
        capabilities: Capabilities::PLAIN,
        tolerance: Tolerance { recursion: true, odd_names: false, unusual_patterns: false },
    };

    /// A loader without a dialect may serve any provider.
    pub fn of(dialect: Option<Dialect>) -> Self {
        dialect.map_or(Self::USUAL, |dialect| dialect.wire().profile())
    }

    pub fn text_part(&self, text: &str) -> Value {
        self.text_type.map_or_else(|| json!({"text": text}), |kind| json!({"text": text, "type": kind}))
    }

    pub fn user_message(&self, text: &str) -> Value {
        let key = if self.has_parts { "parts" } else { "content" };
        let content = if self.prefers_strings { json!(text) } else { json!([self.text_part(text)]) };
        json!({key: content, "role": "user"})
    }
}

/// Where the definition of a newly loaded tool goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    /// Into the conversation, as text. The model calls the tool through `call_tool`.
    Text,
    /// Onto the end of the request's `tools`. A tool can leave only if that list starts afresh.
    ToolList,
    /// Into the provider's own block in the conversation.
    Block,
    /// Into a deferred declaration, which only a search reveals.
    Reference,
}

/// The tool with which the model searches the catalogue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SearchTool {
    /// An ordinary function, which the loader answers.
    Function,
    /// The provider's type of tool for a search that the loader answers.
    Client,
    /// The provider's own search, which finds any deferred declaration without the loader.
    Provider,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Capabilities {
    /// The most functions that a request may declare.
    pub tool_limit: usize,
    /// The most text in all deferred declarations.
    pub deferred_bytes: usize,
    /// The values that the `anthropic-beta` header needs.
    pub beta_headers: &'static [&'static str],
    pub placement: Placement,
    pub search_tool: SearchTool,
    /// A tool can be put before the model unasked.
    pub loads_ahead: bool,
    /// Blocks can also replace and withdraw tools. They form a system message, which must be last or precede the assistant's.
    pub has_system_blocks: bool,
    /// Declarations take `allowed_callers`.
    pub has_allowed_callers: bool,
    /// Some servers limit the length of a tool's description.
    pub limits_descriptions: bool,
}

impl Capabilities {
    /// No limits, and nothing that only some dialects have.
    pub const PLAIN: Self = Self {
        tool_limit: usize::MAX,
        deferred_bytes: usize::MAX,
        beta_headers: &[],
        placement: Placement::Text,
        search_tool: SearchTool::Function,
        loads_ahead: true,
        has_system_blocks: false,
        has_allowed_callers: false,
        limits_descriptions: false,
    };

    /// `None` where the dialect lacks the delivery. A loader for neutral messages has no dialect.
    pub fn of(dialect: Option<Dialect>, delivery: Delivery) -> Option<Self> {
        let plain = Profile::of(dialect).capabilities;
        match delivery {
            Delivery::Proxy => Some(plain),
            Delivery::Append => Some(Self { placement: Placement::ToolList, ..plain }),
            _ => dialect?.wire().own_delivery(delivery, plain),
        }
    }
}

/// One dialect: its requests, then its responses.
pub(crate) trait Wire {
    fn profile(&self) -> Profile;

    /// What a delivery other than proxy and append can do, if the dialect has it.
    fn own_delivery(&self, _delivery: Delivery, _plain: Capabilities) -> Option<Capabilities> {
        None
    }

    /// Whether `message` has a shape that only this dialect has.
    fn recognises(&self, message: &Value) -> bool;

    /// Why the loader cannot prepare `request`, if it uses a feature that keeps the tools out of reach.
    fn unsupported(&self, _request: &Value) -> Option<&'static str> {
        None
    }

    fn read<'a>(&self, message: &'a Value) -> Item<'a>;

    /// For each result in `message`, its text or parts, if it has any.
    fn results<'a>(&self, message: &'a mut Value) -> Vec<Option<&'a mut Value>>;

    /// For a request that carries only new messages, what it continues from.
    fn link(&self, _request: &Value, _history: &[Value]) -> Option<Link> {
        None
    }

    /// Whether the provider is asked to clear old results, which it does without a trace in the history.
    fn clears_results(&self, _request: &Value) -> bool {
        false
    }

    /// Whether the request's model may sign its thinking, and reject it later if anything before it has changed.
    fn binds_thinking(&self, _request: &Value) -> bool {
        false
    }

    /// Whether the request asks for a summary of its messages, and is no turn of the conversation.
    fn asks_for_summary(&self, _request: &Value) -> bool {
        false
    }

    /// The request's lists of declared tools.
    fn tool_lists<'a>(&self, request: &'a mut Value) -> Vec<&'a mut Vec<Value>> {
        request.list_mut("tools").into_iter().collect()
    }

    /// The provider's own tools, where they stand outside those lists.
    fn unlisted_tools<'a>(&self, _request: &'a Value) -> Vec<&'a Value> {
        Vec::new()
    }

    /// Appends declarations to the host's, and leaves no empty list behind.
    fn add_tools(&self, request: &mut Value, declarations: Vec<Value>) {
        body::extend_list(request, "tools", declarations);
    }

    /// The tool names in the request's `tool_choice`.
    fn chosen_names<'a>(&self, request: &'a mut Value) -> Vec<&'a mut Value>;

    fn declare(&self, definition: &Declaration) -> Value;

    /// The message that adds and removes an entry's tools, if it has any.
    fn tool_changes(&self, _insertion: &Insertion<'_>) -> Option<Value> {
        None
    }

    /// Whether the request's model wants an entry at the end of a result, and not as the user's text after it.
    fn joins_results(&self, _request: &Value) -> bool {
        true
    }

    /// Moves or replaces the images in results that the request's model would reject. `left_out` knows those of earlier requests.
    fn fit_images(&self, _request: &Value, _messages: &mut Vec<Value>, _left_out: &mut BTreeSet<Digest>) {}

    /// The cache markers that the request's model takes.
    fn markers(&self, _request: &Value, _caching: Caching) -> Option<Markers> {
        None
    }

    fn stream(&self) -> Box<dyn Assembly>;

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

    /// `usage` is the response's object with the counts.
    fn usage(&self, usage: &Value, response: &Value) -> Option<TokenUsage>;

    /// Whether a reply may carry `image`, whatever the model. The default is OpenAI's limit, 20 MB of data.
    fn takes_image(&self, image: &Image, _reply: &Reply) -> bool {
        image.base64.len() <= 20_000_000 / 3 * 4
    }

    fn replies(&self, replies: &[Reply]) -> Vec<Value>;
}
