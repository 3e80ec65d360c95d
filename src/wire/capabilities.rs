//! What a dialect and a delivery can do.

use super::{Delivery, Dialect, Profile};

/// Where the definition of a newly loaded tool goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    /// Into the conversation, as text.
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
    /// Loaded tools are called through `call_tool`.
    pub uses_call_tool: bool,
    /// A tool can become directly callable later, with no search tool in the request.
    pub grows_without_search: bool,
    /// A block can replace an earlier definition. Otherwise a change is told in text.
    pub can_redefine_tools: bool,
    /// A block can withdraw a tool.
    pub can_remove_tools: bool,
    /// Blocks that add or remove tools form a system message, which must be last or precede the assistant's.
    pub tool_blocks_are_system_message: bool,
    /// Declarations take `allowed_callers`.
    pub has_allowed_callers: bool,
    /// Some servers limit the length of a tool's description.
    pub limits_descriptions: bool,
    /// All that the delivery writes is text and plain declarations, so it works with neutral messages.
    pub works_with_step: bool,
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
        uses_call_tool: false,
        grows_without_search: false,
        can_redefine_tools: false,
        can_remove_tools: false,
        tool_blocks_are_system_message: false,
        has_allowed_callers: false,
        limits_descriptions: false,
        works_with_step: false,
    };

    /// `None` where the dialect lacks the delivery. A loader for neutral messages has no dialect.
    pub fn of(dialect: Option<Dialect>, delivery: Delivery) -> Option<Self> {
        let plain = Profile::of(dialect).capabilities;
        match delivery {
            Delivery::Proxy => Some(Self { uses_call_tool: true, works_with_step: true, ..plain }),
            Delivery::Append => Some(Self {
                placement: Placement::ToolList,
                grows_without_search: true,
                works_with_step: true,
                ..plain
            }),
            _ => dialect?.wire().own_delivery(delivery, plain),
        }
    }
}
