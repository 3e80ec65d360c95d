//! Putting a stream's events together into the response that the provider would have sent whole.

use std::collections::{HashMap, HashSet};

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::call::INVALID_JSON;
use super::{Dialect, Digest, Ending, ToolCall, stop};
use crate::error::{Error, ErrorKind, Result};
use crate::json::{self, Fields, slot};
use crate::limits;

/// As deep as `serde_json` parses. An event can repeat a definition that is itself as deep as the limit on those.
const DEPTH: usize = 2 * limits::DEPTH;
/// What each JSON value counts for, beside its text.
const VALUE_BYTES: usize = 32;

/// Collects one streamed response. The host reads the connection, and pushes the JSON of each event.
///
/// ```
/// use serde_json::json;
/// use tool_attention::Dialect;
/// use tool_attention::wire::Accumulator;
///
/// let mut stream = Accumulator::new(Dialect::OpenAiChat);
/// for (text, reason) in [("Hel", None), ("lo", Some("stop"))] {
///     let event = json!({"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": reason}]});
///     print!("{}", stream.push(&event)?);
/// }
/// let response = stream.finish()?;
/// assert_eq!(response["choices"][0]["message"]["content"], "Hello");
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Debug)]
pub struct Accumulator {
    dialect: Dialect,
    /// The first error stays, since a response with a hole must not be finished.
    assembly: Result<Box<dyn Assembly>>,
    bytes: usize,
}

/// One dialect's response, as far as it has arrived.
pub(crate) trait Assembly: std::fmt::Debug + Send + Sync {
    /// Adds the event's text for the user, if any, to `shown`.
    fn push(&mut self, event: &Value, shown: &mut String) -> Result<(), String>;

    /// How many blocks, items and calls it holds.
    fn parts(&self) -> usize;

    /// `None` if the event that ends the response has not come.
    fn finish(self: Box<Self>) -> Option<Value>;
}

impl Accumulator {
    /// Starts an empty response.
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, assembly: Ok(dialect.wire().stream()), bytes: 0 }
    }

    /// Adds an event, and returns the text that it adds to the answer, for the user to see. Thinking is not part of that.
    ///
    /// An event is the JSON of one server-sent `data` field, other than `[DONE]`. For Bedrock it is the payload under the
    /// name of its type, such as `{"messageStop": {…}}`. Events of unknown types are skipped.
    ///
    /// # Errors
    /// If the event is the provider's error or is out of order, or the stream passes [`limits::STREAM_BYTES`] or [`limits::STREAM_PARTS`].
    /// Every later call then returns the same error.
    pub fn push(&mut self, event: &Value) -> Result<String> {
        self.accept(event).inspect_err(|error| self.assembly = Err(error.clone()))
    }

    fn accept(&mut self, event: &Value) -> Result<String> {
        let assembly = self.assembly.as_mut().map_err(|error| error.clone())?;
        weigh(event, 1, &mut self.bytes)?;
        let mut shown = String::new();
        let pushed = match stop::provider_error(event) {
            Some(error) => Err(error),
            None if !event.is_object() => {
                Err(format!("an event is {}, not an object", json::type_name(event)))
            }
            None => assembly.push(event, &mut shown),
        };
        limits::ensure("the stream", assembly.parts(), limits::STREAM_PARTS, "blocks or calls")?;
        pushed.map(|()| shown).map_err(|cause| unreadable(self.dialect, &cause))
    }

    /// The whole response, for [`Dialect::tool_calls`], [`Dialect::usage`] and the host's history.
    ///
    /// # Errors
    /// If the stream ended before its response did, or [`push`](Self::push) failed. No part of a call is handed out then.
    pub fn finish(self) -> Result<Value> {
        let response = self.assembly?.finish();
        response.ok_or_else(|| unreadable(self.dialect, "it ended before the response was complete"))
    }
}

fn unreadable(dialect: Dialect, cause: &str) -> Error {
    Error::new(ErrorKind::Body, format!("cannot read the {dialect} stream: {cause}"))
}

/// Adds the size of `value` to `bytes`, and stops at a limit before anything is copied.
fn weigh(value: &Value, depth: usize, bytes: &mut usize) -> Result<()> {
    *bytes += VALUE_BYTES + value.as_str().map_or(0, str::len);
    limits::ensure("the stream", *bytes, limits::STREAM_BYTES, "or more bytes")?;
    limits::ensure("an event", depth, DEPTH, "or more levels of nesting")?;
    match value {
        Value::Array(items) => items.iter().try_for_each(|item| weigh(item, depth + 1, bytes)),
        Value::Object(fields) => fields.iter().try_for_each(|(key, item)| {
            *bytes += key.len();
            weigh(item, depth + 1, bytes)
        }),
        _ => Ok(()),
    }
}

/// Copies the fields of `source`, other than `skipped`. A null replaces nothing.
pub(super) fn overlay(target: &mut Value, source: &Value, skipped: &[&str]) {
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in source.as_object().into_iter().flatten() {
        if !skipped.contains(&key.as_str()) && (!value.is_null() || target.get(key).is_none()) {
            *slot(target, key) = value.clone();
        }
    }
}

pub(super) fn append_text(target: &mut Value, more: &str) {
    match target {
        Value::String(text) => text.push_str(more),
        other => *other = more.into(),
    }
}

pub(super) fn append_items(target: &mut Value, more: &[Value]) {
    match target {
        Value::Array(items) => items.extend_from_slice(more),
        other => *other = more.into(),
    }
}

/// A block's or a candidate's place. Gemini leaves out a zero.
pub(super) fn index(value: &Value, key: &str) -> u64 {
    value[key].as_u64().unwrap_or(0)
}

/// Notes a stop reason. One that is no plain finish stays, whatever a server sends after it, and `stop` replaces none.
pub(super) fn note_reason(target: &mut Value, chunk: &Value, key: &str) {
    let reason = chunk.text(key).unwrap_or_default();
    let gives_way = |earlier: Ending<'_>| earlier.clears_calls && reason != "stop";
    if !reason.is_empty()
        && !reason.ends_with("UNSPECIFIED")
        && Ending::read(target.get(key)).is_none_or(gives_way)
    {
        *slot(target, key) = reason.into();
    }
}

/// The text of a call's arguments. Most servers send it in pieces, but some start again, or send all so far each time.
#[derive(Debug, Default)]
pub(super) struct ArgumentText {
    joined: String,
    /// The text if each piece that repeats it, or that follows an empty object, replaces it.
    restarted: String,
}

impl ArgumentText {
    pub fn push(&mut self, piece: &str) {
        self.joined.push_str(piece);
        let dense = |text: &str| text.replace(char::is_whitespace, "");
        let may_restart = piece.trim_start().starts_with('{') && self.restarted.len() <= 4 * piece.len();
        let is_replaced = |so_far: String| so_far == "{}" || dense(piece).starts_with(&so_far);
        if may_restart && is_replaced(dense(&self.restarted)) {
            self.restarted.clear();
        }
        self.restarted.push_str(piece);
    }

    pub fn is_empty(&self) -> bool {
        self.joined.is_empty()
    }

    /// The different objects that the text holds, each as it was last stated. Text that is not whole objects comes as it is.
    pub fn objects(&self) -> Vec<&str> {
        let found = distinct_objects(&self.joined).or_else(|| distinct_objects(&self.restarted));
        found.unwrap_or_else(|| vec![&self.joined])
    }

    /// The one object, or else all the text.
    pub fn text(&self) -> &str {
        if let [only] = self.objects()[..] { only } else { &self.joined }
    }

    /// For a history that takes only an object. Text that is no object is kept under a key that
    /// [`Dialect::tool_calls`] knows, so that the call cannot run as one without arguments.
    pub fn value(&self, is_closed: bool) -> Value {
        let text = self.text();
        match json::parse_arguments(text) {
            Ok(object @ Value::Object(_)) => object,
            _ if is_closed && text.trim().is_empty() => json!({}),
            _ => json!({INVALID_JSON: text}),
        }
    }
}

/// Splits text that is a series of JSON objects. Of two neighbours, one that has all the other's fields stands for both.
fn distinct_objects(text: &str) -> Option<Vec<&str>> {
    let covers = |larger: &Value, smaller: &Value| {
        let mut fields = smaller.as_object().into_iter().flatten();
        fields.all(|(key, field)| larger.get(key).map(Digest::of) == Some(Digest::of(field)))
    };
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut found, mut start, mut last) = (Vec::new(), 0, Value::Null);
    while let Some(next) = values.next() {
        next.ok().filter(|_| found.len() < limits::STREAM_PARTS)?;
        let object = text.get(start..values.byte_offset())?;
        start = values.byte_offset();
        let value = json::parse_arguments(object).ok().filter(Value::is_object)?;
        if covers(&value, &last) {
            found.pop();
        } else if covers(&last, &value) {
            continue;
        }
        found.push(object);
        last = value;
    }
    (!found.is_empty()).then_some(found)
}

/// Removes each call that repeats an earlier one's id, name and arguments. A call without arguments and one with them count
/// as the latter. `paths` point from an item to those three.
pub(super) fn drop_restated(items: &mut Vec<Value>, paths: [impl AsRef<str>; 3]) {
    let (mut firsts, mut seen) = (HashMap::new(), HashSet::new());
    for item in std::mem::take(items) {
        let [id, name, arguments] =
            paths.each_ref().map(|path| item.pointer(path.as_ref()).unwrap_or(&Value::Null));
        let id = id.as_str().filter(|id| !id.is_empty());
        let Ok(call) = ToolCall::parse(id, name.as_str(), arguments) else {
            items.push(item);
            continue;
        };
        let is_bare = call.fingerprint() == ToolCall::new("", call.name(), Value::Null).fingerprint();
        let is_new = seen.insert((call.id().to_owned(), call.fingerprint()));
        let (at, was_bare) =
            firsts.entry((call.id().to_owned(), call.name().to_owned())).or_insert((items.len(), is_bare));
        match items.get_mut(*at) {
            Some(_) if is_bare || !is_new => {}
            Some(first) if *was_bare => {
                overlay(first, &item, &[]);
                *was_bare = false;
            }
            _ => items.push(item),
        }
    }
}
