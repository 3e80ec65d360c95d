//! A request body, taken apart into what the host wrote and put together again with the loader's entries.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::interleave::interleave;
use super::message::tokens_of;
use super::{
    Declaration, Dialect, Digest, FRAME_OPEN, Item, Purpose, anthropic, breakpoints, cache, foreign, gemini,
    join, message, system,
};
use crate::error::{Error, ErrorKind, Result};
use crate::json::{self, Fields};
use crate::registry::definition_body;

/// One entry of the loader's, to stand after `position` of the host's messages.
pub(crate) struct Insertion<'a> {
    pub position: usize,
    pub text: &'a str,
    pub added: &'a [Declaration],
    pub removed: &'a [String],
    /// The text ends the message before it, and is not one of its own.
    pub joins: bool,
}

/// A history that the provider stores.
#[derive(Clone, Copy)]
pub(crate) enum Link {
    /// A fixed point in it.
    Response(Digest),
    /// Its end, wherever that is now. The digest covers the new items too, to tell a retry.
    Conversation(Digest),
}

/// What earlier bodies were given, so that one that is fed back in can be told from the host's own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Traces {
    /// Blocks, and messages that have none.
    written: BTreeSet<Digest>,
    /// The host's messages that were given a cache marker.
    marked: BTreeSet<usize>,
}

pub(crate) struct Body {
    dialect: Dialect,
    /// The request, with null in place of its history.
    request: Value,
    history: Vec<Value>,
    /// The history as the host gave it, where that was one string.
    plain_input: Option<Value>,
    /// A marker of the host's that stood on a tool which the gate now manages.
    displaced_marker: Option<Value>,
    /// How many of the host's last messages the next request will lack. The cache marker goes before them.
    pub transient: usize,
    /// Text of the loader's for the end of the system text. It must be the same in every request.
    pub system_addition: Option<String>,
}

impl Body {
    pub fn new(dialect: Dialect, request: &Value) -> Result<Self> {
        let invalid =
            |cause: &str| Error::new(ErrorKind::Body, format!("cannot read the {dialect} request: {cause}"));
        let wire = dialect.wire();
        let key = wire.history_key();
        if !request.is_object() {
            return Err(invalid(&format!("it is {}, not an object", json::type_name(request))));
        }
        if let Some(tools) = request.field("tools").filter(|tools| !tools.is_array()) {
            return Err(invalid(&format!("`tools` is {}, not an array", json::type_name(tools))));
        }
        if let Some(cause) = foreign::unsupported(request, dialect) {
            return Err(invalid(cause));
        }
        let mut request = request.clone();
        let mut plain_input = None;
        let history = match request.get_mut(key).map(Value::take) {
            Some(Value::Array(messages)) => messages,
            Some(Value::String(text)) if dialect == Dialect::OpenAiResponses => {
                plain_input = Some(text.as_str().into());
                vec![wire.user_message(&text)]
            }
            Some(other) => {
                return Err(invalid(&format!("`{key}` is {}, not an array", json::type_name(&other))));
            }
            None => return Err(invalid(&format!("it has no `{key}`"))),
        };
        if let Some((at, other)) = history.iter().enumerate().find(|(_, message)| !message.is_object()) {
            return Err(invalid(&format!("`{key}[{at}]` is {}, not an object", json::type_name(other))));
        }
        if let Some(at) = history.iter().position(foreign::is_response) {
            return Err(invalid(&format!(
                "`{key}[{at}]` is a whole response; store only its messages, from `Round::messages` or `Dialect::messages`"
            )));
        }
        let mut messages = history.iter().enumerate();
        if let Some((at, other)) =
            messages.find_map(|(at, message)| Some((at, foreign::dialect_of(message, dialect)?)))
        {
            return Err(invalid(&format!("`{key}[{at}]` is a message of another dialect, {other}")));
        }
        Ok(Self {
            dialect,
            request,
            history,
            plain_input,
            displaced_marker: None,
            transient: 0,
            system_addition: None,
        })
    }

    /// Removes the entries and markers that an earlier body was given.
    pub fn strip(&mut self, traces: &Traces, declares_ours: bool) {
        // The test of type spares hashing the host's long results a second time.
        let is_ours = |value: &Value| {
            let framed =
                value.text("text").or(value.text("content")).is_some_and(|text| text.starts_with(FRAME_OPEN));
            let native =
                matches!(value.text("type"), Some("tool_addition" | "tool_removal" | "additional_tools"));
            (framed || native) && traces.written.contains(&Digest::of(value))
        };
        if breakpoints::is_explicit(self.dialect, &self.request) {
            self.history.iter_mut().for_each(|message| breakpoints::unmark(message, &traces.written));
        }
        // A host that keeps a prepared history under its own tools keeps our markers with it.
        let mut fed_back = declares_ours | system::strip(self.dialect, &mut self.request, &mut self.history);
        self.history.retain_mut(|message| {
            fed_back |= join::unjoin(message, &traces.written);
            let ours = is_ours(message);
            let Some(blocks) = blocks_mut(message).filter(|_| !ours) else {
                fed_back |= ours;
                return !ours;
            };
            let before = blocks.len();
            blocks.retain(|block| !is_ours(block));
            fed_back |= blocks.len() < before;
            blocks.len() == before || !blocks.is_empty()
        });
        for &position in traces.marked.iter().filter(|_| fed_back) {
            self.history.get_mut(position).into_iter().for_each(cache::unmark);
        }
    }

    /// Removes the declared tools that `is_managed` accepts, and returns the names of the rest.
    pub fn take_tools(
        &mut self,
        mut is_managed: impl FnMut(&str, &Value) -> Result<bool>,
    ) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for list in self.dialect.wire().tool_lists(&mut self.request) {
            let mut follows_managed = false;
            for mut tool in std::mem::take(list) {
                if let Some(members) =
                    tool.get_mut("tools").and_then(Value::as_array_mut).filter(|members| !members.is_empty())
                {
                    for member in std::mem::take(members) {
                        if !member.text("name").map_or(Ok(false), |name| is_managed(name, &member))? {
                            members.push(member);
                        }
                    }
                    if members.is_empty() {
                        continue;
                    }
                }
                let name =
                    tool.get("custom").unwrap_or(definition_body(&tool)).text("name").or(tool.text("type"));
                follows_managed = match name {
                    Some(name) => is_managed(name, &tool)?,
                    None => follows_managed && cache::marker(&tool).is_some(),
                };
                if follows_managed {
                    self.displaced_marker = cache::marker(&tool).cloned().or(self.displaced_marker.take());
                    continue;
                }
                let members = tool.list("tools").iter().filter_map(|member| member.text("name"));
                names.extend(name.into_iter().chain(members).map(str::to_owned));
                list.push(tool);
            }
        }
        Ok(names)
    }

    /// The tool names in `tool_choice`, after `rename` has had its say on each.
    pub fn chosen_names(&mut self, rename: impl Fn(&str) -> Option<String>) -> Vec<String> {
        let slots = self.dialect.wire().chosen_names(&mut self.request);
        let renamed = slots.into_iter().filter_map(|slot| {
            if let Some(name) = rename(slot.as_str()?) {
                *slot = name.into();
            }
            slot.as_str().map(str::to_owned)
        });
        renamed.collect()
    }

    pub fn items(&self) -> Vec<Item<'_>> {
        let wire = self.dialect.wire();
        self.history
            .iter()
            .map(|message| Item {
                digest: Digest::of(message),
                source: message::Source::Json(self.dialect, message),
                ..wire.read(message)
            })
            .collect()
    }

    /// For a request that carries only new items, what it continues from.
    pub fn link(&self) -> Option<Link> {
        let field = |key| {
            self.request.field(key).filter(|_| self.dialect == Dialect::OpenAiResponses).map(Digest::of)
        };
        let with_input = |conversation| self.history.iter().map(Digest::of).fold(conversation, Digest::then);
        field("previous_response_id")
            .map(Link::Response)
            .or_else(|| field("conversation").map(with_input).map(Link::Conversation))
    }

    /// Whether the provider is asked to clear old results, which it does without a trace in the history.
    pub fn clears_results(&self) -> bool {
        let fields = self.request.get("additionalModelRequestFields").unwrap_or(&self.request);
        let edits = fields.get("context_management").map_or(&[][..], |management| management.list("edits"));
        edits.iter().any(|edit| edit.text("type").is_some_and(|kind| kind.starts_with("clear_tool_uses")))
    }

    fn system(&self) -> impl Iterator<Item = &Value> {
        self.dialect.wire().system_keys().iter().filter_map(|key| self.request.field(key))
    }

    pub fn system_tokens(&self) -> usize {
        self.system().map(tokens_of).sum()
    }

    /// A digest and a token estimate of the system text and the tools that are left in the request.
    pub fn host_prefix(&mut self) -> (Digest, usize) {
        let system = self
            .system()
            .map(|system| Digest::of_text(&message::text_of(system.get("parts").or(Some(system)))));
        // Gemini's built-in tools stand beside its lists of functions.
        let built_in = self
            .request
            .list("tools")
            .iter()
            .filter(|tool| self.dialect == Dialect::Gemini && !gemini::has_functions(tool));
        let start = (system.chain(built_in.map(Digest::of)).fold(Digest(0), Digest::then), 0);
        let tools =
            self.dialect.wire().tool_lists(&mut self.request).into_iter().flat_map(|list| list.iter());
        let read = tools.filter(|tool| tool.get("cachePoint").is_none() && !anthropic::is_deferred(tool));
        read.fold(start, |(digest, tokens), tool| (digest.then(Digest::of(tool)), tokens + tokens_of(tool)))
    }

    pub fn choice(&self) -> Digest {
        self.dialect.wire().cached_choice(&self.request).map(Digest::of).unwrap_or_default()
    }

    /// Puts the body together. `insertions` are ordered by position.
    pub fn finish<'a>(
        self,
        tools: impl Iterator<Item = &'a Declaration>,
        insertions: &[Insertion<'_>],
        place_markers: bool,
        traces: &mut Traces,
    ) -> Result<Value> {
        let results_expire = self.clears_results();
        let Self { dialect, mut request, history, plain_input, displaced_marker, transient, system_addition } =
            self;
        let wire = dialect.wire();
        let host_search = request.list("tools").iter().find(|tool| anthropic::is_search(tool));
        if host_search.is_some_and(anthropic::is_deferred) {
            return Err(Error::new(
                ErrorKind::Body,
                "the request defers its search tool, so nothing could be found",
            ));
        }
        let tools = tools.filter(|tool| tool.purpose != Purpose::ProviderSearch || host_search.is_none());
        let declarations = tools.map(|tool| json::sorted_except_properties(wire.declare(tool))).collect();
        wire.add_tools(&mut request, declarations);
        if request.get("tools").is_none() {
            json::unset(&mut request, "tool_choice");
        }

        let lasting = history.len().saturating_sub(transient);
        // Ours beside the host's could not be told from it when the body is fed back in.
        let is_marked =
            |message: &Value| message.list("content").iter().any(|block| cache::marker(block).is_some());
        let hosts_end = history.get(..lasting).and_then(cache::history_end);
        let host_marks_end = hosts_end.and_then(|end| history.get(end)).is_some_and(is_marked);
        let (mut messages, mut origins) =
            interleave(dialect, history, insertions, results_expire, &mut traces.written);
        if system_addition
            .as_ref()
            .is_some_and(|text| system::append(dialect, &mut request, &mut messages, text))
        {
            origins.insert(0, None);
        }
        if let Some(marker) = displaced_marker {
            cache::mark_tools(dialect, &mut request, marker);
        }
        let first_transient =
            origins.iter().position(|&origin| origin == Some(lasting)).unwrap_or(messages.len());
        let is_explicit = place_markers && breakpoints::is_explicit(dialect, &request);
        if is_explicit {
            breakpoints::place(dialect, messages.split_at_mut(first_transient).0, &mut traces.written);
        } else if place_markers {
            let end =
                messages.get(..first_transient).and_then(cache::history_end).filter(|_| !host_marks_end);
            let marked = cache::place(dialect, &mut request, &mut messages, end, system_addition.is_some());
            traces.marked.extend(marked.and_then(|at| *origins.get(at)?));
        }
        let history =
            plain_input.filter(|_| insertions.is_empty() && !is_explicit).unwrap_or(messages.into());
        json::set(&mut request, wire.history_key(), history);
        Ok(request)
    }
}

pub(super) fn blocks_mut(message: &mut Value) -> Option<&mut Vec<Value>> {
    let key = if message.get("parts").is_some() { "parts" } else { "content" };
    message.get_mut(key)?.as_array_mut()
}

/// The message's blocks, after wrapping plain text in one.
pub(super) fn as_blocks(message: &mut Value) -> Option<&mut Vec<Value>> {
    if let Some(text) = message.get_mut("content").filter(|content| content.is_string()) {
        *text = serde_json::json!([{"text": text.take(), "type": "text"}]);
    }
    blocks_mut(message)
}

/// Appends to the list at `key`, which exists afterwards only if it has something.
pub(super) fn extend_list(object: &mut Value, key: &str, items: Vec<Value>) {
    let mut list = object.get_mut(key).and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
    list.extend(items);
    if list.is_empty() { json::unset(object, key) } else { json::set(object, key, list) }
}
