//! Putting a stream's events together into the response that the provider would have sent whole.

mod anthropic;
mod bedrock;
mod chat;
mod gemini;
mod responses;

use serde_json::{Value, json};

use super::call::INVALID_JSON;
use super::{Dialect, stop};
use crate::error::{Error, ErrorKind, Result};
use crate::json::{self, Fields};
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
trait Assembly: std::fmt::Debug + Send + Sync {
    /// Adds the event's text for the user, if any, to `shown`.
    fn push(&mut self, event: &Value, shown: &mut String) -> Result<(), String>;

    /// `None` if the event that ends the response has not come.
    fn finish(self: Box<Self>) -> Option<Value>;
}

impl Accumulator {
    /// Starts an empty response.
    pub fn new(dialect: Dialect) -> Self {
        let assembly: Box<dyn Assembly> = match dialect {
            Dialect::Anthropic => Box::<anthropic::Message>::default(),
            Dialect::OpenAiChat => Box::<chat::Completion>::default(),
            Dialect::OpenAiResponses => Box::<responses::Response>::default(),
            Dialect::Gemini => Box::<gemini::Response>::default(),
            Dialect::Bedrock => Box::<bedrock::Response>::default(),
        };
        Self { dialect, assembly: Ok(assembly), bytes: 0 }
    }

    /// Adds an event, and returns the text that it adds to the answer, for the user to see. Thinking is not part of that.
    ///
    /// An event is the JSON of one server-sent `data` field, other than `[DONE]`. For Bedrock it is the payload under the
    /// name of its type, such as `{"messageStop": {…}}`. Events of unknown types are skipped.
    ///
    /// # Errors
    /// If the event is the provider's error or is out of order, or the stream passes [`limits::STREAM_BYTES`].
    /// Every later call then returns the same error.
    pub fn push(&mut self, event: &Value) -> Result<String> {
        let pushed = self.accept(event);
        if let Err(error) = &pushed {
            self.assembly = Err(error.clone());
        }
        pushed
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
fn overlay(target: &mut Value, source: &Value, skipped: &[&str]) {
    make_object(target);
    for (key, value) in source.as_object().into_iter().flatten() {
        if !skipped.contains(&key.as_str()) && (!value.is_null() || target.get(key).is_none()) {
            *slot(target, key) = value.clone();
        }
    }
}

/// The field `key`, which is null if it is new. A `target` that is no object becomes one.
fn slot<'a>(target: &'a mut Value, key: &str) -> &'a mut Value {
    make_object(target);
    &mut target[key]
}

fn make_object(target: &mut Value) {
    if !target.is_object() {
        *target = json!({});
    }
}

fn append_text(target: &mut Value, more: &str) {
    match target {
        Value::String(text) => text.push_str(more),
        other => *other = more.into(),
    }
}

fn append_items(target: &mut Value, more: &[Value]) {
    match target {
        Value::Array(items) => items.extend_from_slice(more),
        other => *other = more.into(),
    }
}

/// A block's or a candidate's place. Gemini leaves out a zero.
fn index(value: &Value, key: &str) -> u64 {
    value.field(key).and_then(Value::as_u64).unwrap_or(0)
}

/// The arguments of a call from their text, for a history that takes only an object. Text that is no object is kept
/// under a key that [`Dialect::tool_calls`] knows, so that the call cannot run as one without arguments.
fn arguments(text: &str, is_closed: bool) -> Value {
    match json::parse_arguments(text) {
        Ok(object @ Value::Object(_)) => object,
        _ if is_closed && text.trim().is_empty() => json!({}),
        _ => json!({INVALID_JSON: text}),
    }
}
