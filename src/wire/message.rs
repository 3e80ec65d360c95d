//! A conversation's messages, whatever the provider.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde_json::Value;

use super::{Dialect, Digest, ToolCall, response};
use crate::json::{self, Fields};
use crate::text;

/// The names that a policy gives to tools which several providers run themselves.
pub(super) const WEB_SEARCH: &str = "web_search";
pub(super) const WEB_FETCH: &str = "web_fetch";
pub(super) const FILE_SEARCH: &str = "file_search";
pub(super) const CODE_EXECUTION: &str = "code_execution";

/// One message of a history that is not a provider's JSON, for [`LazyLoader::step`](crate::LazyLoader::step).
/// It borrows its texts or owns them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Message<'a> {
    speaker: Speaker,
    text: Cow<'a, str>,
    results: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    calls: Vec<ToolCall>,
}

impl<'a> Message<'a> {
    /// The host's instructions.
    pub fn system(text: impl Into<Cow<'a, str>>) -> Self {
        Self { speaker: Speaker::System, ..Self::user(text) }
    }

    /// What the user said. It is empty for a message that only has [results](Self::result).
    pub fn user(text: impl Into<Cow<'a, str>>) -> Self {
        Self { speaker: Speaker::User, text: text.into(), results: Vec::new(), calls: Vec::new() }
    }

    /// What the assistant said. It is empty for a message that only has [calls](Self::call).
    pub fn assistant(text: impl Into<Cow<'a, str>>) -> Self {
        Self { speaker: Speaker::Assistant, ..Self::user(text) }
    }

    /// Adds a call that the assistant made. It serves to pair results with calls, and is not checked here.
    pub fn call(mut self, call: &ToolCall) -> Self {
        self.calls.push(call.clone());
        self
    }

    /// Adds the answer to a call, as the model reads it. The gate's own replies belong here too.
    pub fn result(mut self, call_id: impl Into<Cow<'a, str>>, text: impl Into<Cow<'a, str>>) -> Self {
        self.results.push((call_id.into(), text.into()));
        self
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Speaker {
    System,
    /// The user, or the host with results.
    User,
    #[default]
    Assistant,
}

/// What the loader needs to know of one message.
#[derive(Debug, Default)]
pub(crate) struct Item<'a> {
    pub digest: Digest,
    pub speaker: Speaker,
    pub text: Cow<'a, str>,
    /// The calls that the host must answer, in order.
    pub calls: Vec<ItemCall<'a>>,
    /// The id, or nothing, and the name of each tool that the provider ran itself.
    pub provider_calls: Vec<(String, String)>,
    pub source: Option<ItemSource<'a>>,
    /// Call ids and what answers them.
    pub results: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    /// The offsets of the results that have the dialect's flag for errors.
    pub flagged: BTreeSet<usize>,
    /// Tools that a search result reveals natively.
    pub references: Vec<&'a str>,
    /// Tools that the host adds in this message.
    pub declares: Vec<&'a str>,
    pub argument_tokens: usize,
    /// The provider summarised everything before this, and the model no longer reads it.
    pub compacts: bool,
    /// It has thinking, whose signature may cover all that precedes it.
    pub has_thinking: bool,
    /// The provider's own code or tool is still running here. Nothing but results may follow.
    pub is_running: bool,
}

/// What an item was read from. The arguments of its calls are parsed only on demand.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ItemSource<'a> {
    Json(Dialect, &'a Value),
    Neutral(&'a Message<'a>),
}

/// A call in a history, with the id and name that [`Dialect::tool_calls`](super::Dialect::tool_calls) gave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ItemCall<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
}

impl<'a> ItemCall<'a> {
    pub(super) fn new(id: Option<&'a str>, name: Option<&'a str>) -> Self {
        Self { id: id.unwrap_or_default().into(), name: name.unwrap_or_default().into() }
    }
}

impl<'a> Item<'a> {
    pub fn new(speaker: Speaker, text: Cow<'a, str>) -> Self {
        Self { speaker, text, ..Self::default() }
    }

    /// Each of `calls` with its arguments, or none if one of them cannot be read. The stop reason is not known here.
    pub fn tool_calls(&self) -> Vec<ToolCall> {
        match self.source {
            Some(ItemSource::Json(dialect, message)) if !self.calls.is_empty() => {
                response::calls_in(dialect, std::slice::from_ref(message)).unwrap_or_default()
            }
            Some(ItemSource::Neutral(message)) => message.calls.clone(),
            _ => Vec::new(),
        }
    }

    /// Notes a call of a tool that the provider ran, under the name that the tool has in every dialect.
    pub(super) fn add_provider_call(&mut self, id: Option<&str>, server: Option<&str>, name: &str) {
        let name = server.map_or_else(|| name.to_owned(), |server| format!("{server}__{name}"));
        self.provider_calls.push((id.unwrap_or_default().to_owned(), name));
    }

    pub(super) fn add_result(&mut self, id: Option<&'a str>, content: &'a Value) {
        self.results.push((id.unwrap_or_default().into(), text_of(content)));
    }

    /// Whether the result at this offset is marked as an error, by a flag or by its first word.
    pub fn is_error(&self, result: usize) -> bool {
        self.flagged.contains(&result) || self.results[result].1.starts_with(super::reply::ERROR_PREFIX)
    }

    pub fn tokens(&self) -> usize {
        text::tokens(&self.text)
            + self.argument_tokens
            + self.results.iter().map(|(_, result)| text::tokens(result)).sum::<usize>()
    }
}

impl<'a> From<&'a Message<'_>> for Item<'a> {
    fn from(message: &'a Message<'_>) -> Self {
        let mut item = Item::new(message.speaker, Cow::from(&*message.text));
        item.source = Some(ItemSource::Neutral(message));
        item.digest = Digest(message.speaker as u64);
        for (id, text) in &message.results {
            item.digest = item.digest.then(Digest::of_text(id)).then(Digest::of_text(text));
            item.results.push((Cow::from(&**id), Cow::from(&**text)));
        }
        item.digest = item.digest.then(Digest::of_text(&message.text));
        for call in &message.calls {
            item.digest = item.digest.then(Digest::of_text(call.id()).then(call.digest()));
            item.argument_tokens += tokens_of(call.arguments());
            item.calls.push(ItemCall::new(Some(call.id()), Some(call.name())));
        }
        item
    }
}

pub(super) fn speaker(message: &Value) -> Speaker {
    match message.text("role") {
        Some("system" | "developer") => Speaker::System,
        Some("assistant" | "model") => Speaker::Assistant,
        _ => Speaker::User,
    }
}

/// The text of content that is a string or a list of blocks. Images and thinking have none.
pub(super) fn text_of(content: &Value) -> Cow<'_, str> {
    match content {
        Value::String(text) => text.into(),
        Value::Array(blocks) => {
            let spoken = blocks.iter().filter(|block| block["thought"] != true);
            let texts = spoken
                .filter_map(|block| block.text("text").map(Cow::from).or(block.get("json").map(as_text)));
            texts.reduce(|all, next| (all.into_owned() + "\n" + next.as_ref()).into()).unwrap_or_default()
        }
        _ => Cow::default(),
    }
}

/// A string as it is, and any other value as JSON.
pub(super) fn as_text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| json::canonical(value).into(), Cow::from)
}

/// Estimates the tokens of a value without writing it out.
pub(super) fn tokens_of(value: &Value) -> usize {
    match value {
        Value::String(text) => text::tokens(text),
        Value::Array(items) => items.iter().map(tokens_of).sum(),
        Value::Object(map) => map.iter().map(|(key, item)| 1 + text::tokens(key) + tokens_of(item)).sum(),
        _ => 1,
    }
}
