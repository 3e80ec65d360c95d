use crate::registry::ToolId;

/// What has been said and done, oldest first, for [`Gate::select`](crate::Gate::select).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Conversation<'a> {
    pub(crate) moves: Vec<Move<'a>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Move<'a> {
    User(&'a str),
    Assistant(&'a str),
    /// A call that ran. `tool` is `None` for one of the host's own tools.
    Result {
        tool: Option<ToolId>,
        text: &'a str,
    },
}

impl<'a> Move<'a> {
    pub fn user_text(&self) -> Option<&'a str> {
        if let Self::User(text) = self { Some(text) } else { None }
    }
}

impl<'a> Conversation<'a> {
    /// A conversation in which nothing has been said.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds what the user said.
    pub fn user(mut self, text: &'a str) -> Self {
        self.moves.push(Move::User(text));
        self
    }

    /// Adds what the assistant said.
    pub fn assistant(mut self, text: &'a str) -> Self {
        self.moves.push(Move::Assistant(text));
        self
    }

    /// Adds a successful call of the tool with the id `tool`, and its result.
    pub fn succeeded(mut self, tool: impl AsRef<str>, result: &'a str) -> Self {
        self.moves.push(Move::Result { tool: Some(tool.as_ref().into()), text: result });
        self
    }

    /// The user's latest words.
    pub(crate) fn request(&self) -> &'a str {
        self.moves.iter().rev().find_map(Move::user_text).unwrap_or_default()
    }
}
