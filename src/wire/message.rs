//! A conversation's messages, whatever the provider.

use std::borrow::Cow;

use serde_json::Value;

use super::Digest;
use crate::json::{self, Fields};
use crate::text;

/// One message of a history that is not a provider's JSON, for [`LazyLoader::step`](crate::LazyLoader::step).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Message<'a> {
    /// The host's instructions.
    System(&'a str),
    /// What the user said.
    User(&'a str),
    /// What the assistant said. It is empty for a message that only calls tools.
    Assistant(&'a str),
    /// The answer to a call, the gate's own replies included.
    Result {
        /// The id of the call.
        call_id: &'a str,
        /// What the model reads.
        text: &'a str,
    },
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
    /// Call ids and what answers them.
    pub results: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    /// Tools that a search result reveals natively.
    pub references: Vec<&'a str>,
    /// Tools that the host adds in this message.
    pub declares: Vec<&'a str>,
    pub argument_tokens: usize,
    /// The provider summarised everything before this, and the model no longer reads it.
    pub compacts: bool,
    /// The provider's own code made a call here. Nothing but its results may follow.
    pub programmatic: bool,
}

impl<'a> Item<'a> {
    pub fn new(speaker: Speaker, text: Cow<'a, str>) -> Self {
        Self { speaker, text, ..Self::default() }
    }

    pub fn tokens(&self) -> usize {
        text::tokens(&self.text)
            + self.argument_tokens
            + self.results.iter().map(|(_, result)| text::tokens(result)).sum::<usize>()
    }
}

impl<'a> From<Message<'a>> for Item<'a> {
    fn from(message: Message<'a>) -> Self {
        let (label, text, item) = match message {
            Message::System(text) => (Digest(1), text, Item::new(Speaker::System, text.into())),
            Message::User(text) => (Digest(2), text, Item::new(Speaker::User, text.into())),
            Message::Assistant(text) => (Digest(3), text, Item::new(Speaker::Assistant, text.into())),
            Message::Result { call_id, text } => {
                let results = vec![(call_id.into(), text.into())];
                (Digest::of_text(call_id), text, Item { speaker: Speaker::User, results, ..Item::default() })
            }
        };
        Item { digest: label.then(Digest::of_text(text)), ..item }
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
pub(super) fn text_of(content: Option<&Value>) -> Cow<'_, str> {
    match content {
        Some(Value::String(text)) => text.into(),
        Some(Value::Array(blocks)) => {
            let spoken = blocks.iter().filter(|block| block.get("thought") != Some(&Value::Bool(true)));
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
