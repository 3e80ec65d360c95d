//! The one table of what each dialect and delivery can do.

use super::{Delivery, Dialect, anthropic};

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
    /// An entry can become the end of the message or result before it.
    pub joins_entries: bool,
    /// All that the delivery writes is text and plain declarations, so it works with neutral messages.
    pub works_with_step: bool,
}

impl Capabilities {
    /// What every row of the table starts from.
    pub const PLAIN: Self = Self {
        tool_limit: usize::MAX,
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
        joins_entries: false,
        works_with_step: false,
    };

    /// `None` where the dialect lacks the delivery. A loader for neutral messages has no dialect.
    pub fn of(dialect: Option<Dialect>, delivery: Delivery) -> Option<Self> {
        use Dialect::{Anthropic, Bedrock, Gemini, OpenAiChat, OpenAiResponses};
        let plain = Self {
            tool_limit: match dialect {
                Some(OpenAiChat) => 128,
                Some(Gemini) => 512,
                Some(Anthropic) => 10_000,
                Some(OpenAiResponses | Bedrock) | None => usize::MAX,
            },
            has_allowed_callers: matches!(dialect, Some(Anthropic | OpenAiResponses)),
            joins_entries: !matches!(dialect, Some(Gemini) | None),
            ..Self::PLAIN
        };
        let native = Self { placement: Placement::Block, grows_without_search: true, ..plain };
        let deferred = Self { placement: Placement::Reference, loads_ahead: false, ..plain };
        Some(match (delivery, dialect) {
            (Delivery::Proxy, _) => Self { uses_call_tool: true, works_with_step: true, ..plain },
            (Delivery::Append, _) => Self {
                placement: Placement::ToolList,
                grows_without_search: true,
                works_with_step: true,
                ..plain
            },
            (Delivery::Native, Some(Anthropic)) => Self {
                beta_headers: &[anthropic::INLINE_TOOLS_BETA],
                can_redefine_tools: true,
                can_remove_tools: true,
                tool_blocks_are_system_message: true,
                ..native
            },
            (Delivery::Native, Some(OpenAiResponses)) => Self { search_tool: SearchTool::Client, ..native },
            (Delivery::Deferred, Some(Anthropic)) => deferred,
            (Delivery::ProviderSearch, Some(Anthropic)) => {
                Self { search_tool: SearchTool::Provider, ..deferred }
            }
            (Delivery::Native | Delivery::Deferred | Delivery::ProviderSearch, _) => return None,
        })
    }
}
