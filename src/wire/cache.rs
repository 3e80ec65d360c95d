//! Cache markers, for providers that cache only up to one.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::message::speaker;
use super::{Digest, Speaker, Wire};
use crate::json::{self, Fields};

/// Markers that one request may have, the automatic one included.
const LIMIT: usize = 4;
pub(super) const CACHE_CONTROL: &str = "cache_control";
pub(super) const CACHE_POINT: &str = "cachePoint";
const BREAKPOINT: &str = "prompt_cache_breakpoint";
pub(super) const KEYS: [&str; 3] = [CACHE_CONTROL, CACHE_POINT, BREAKPOINT];
/// Mixed into the digest of a block that we marked, or of a string that we wrapped in one, so that neither equals an entry's.
const MARKED: Digest = Digest(1);
const WRAPPED: Digest = Digest(2);

/// Which requests get cache markers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Caching {
    Off,
    /// Those whose model is known to take them.
    ByModel,
    /// Also those that do not say which model they are for.
    On,
    /// As `On`, but only at the ends of the tools and of the history, and not through gateways. Older saves have this.
    Ends,
}

/// The markers that the model behind a request takes.
pub(crate) struct Markers {
    /// A field of the marked block. A [`CACHE_POINT`] is a block of its own after that one.
    pub key: &'static str,
    pub value: Value,
    pub in_tools: bool,
    /// How many blocks before a marker the provider still looks for an earlier request's end.
    pub look_back: usize,
    pub takes_one: fn(&Value) -> bool,
}

impl Markers {
    /// OpenAI's breakpoints, if `request` asks for the explicit mode, which caches nothing without them.
    pub fn of_openai(request: &Value) -> Option<Self> {
        let takes_one = |part: &Value| {
            let kinds = ["text", "image_url", "file", "input_text", "input_image", "input_file"];
            part.text("type").is_some_and(|kind| kinds.contains(&kind))
        };
        let value = json!({"mode": "explicit"});
        let is_explicit = request["prompt_cache_options"]["mode"] == "explicit";
        is_explicit.then_some(Self { key: BREAKPOINT, value, in_tools: false, look_back: 0, takes_one })
    }

    /// Marks the last of `blocks` that can take a marker. Returns its place and whether it was unmarked.
    pub fn mark_last(&self, blocks: &mut Vec<Value>, new: Value) -> Option<(usize, bool)> {
        let (at, last) = blocks.iter_mut().enumerate().rfind(|(_, block)| (self.takes_one)(block))?;
        let was_unmarked = marker(last).is_none();
        match self.key {
            _ if !was_unmarked => {}
            CACHE_POINT => blocks.insert(at + 1, json!({CACHE_POINT: new})),
            key => json::set(last, key, new),
        }
        Some((at, was_unmarked))
    }
}

/// Places markers in one request, as far as the host's own leave room.
pub(super) struct Marking<'a> {
    pub wire: &'static dyn Wire,
    pub markers: Markers,
    pub caching: Caching,
    /// The system text ends in the loader's.
    pub system_is_ours: bool,
    pub written: &'a mut BTreeSet<Digest>,
}

impl Marking<'_> {
    /// Marks the end of the first `lasting` messages, the end of the request before, the system text and the tools, in that order.
    pub fn place(mut self, request: &mut Value, messages: &mut [Value], lasting: usize) {
        let in_tools: Vec<_> =
            self.wire.tool_lists(request).into_iter().flat_map(|list| lifetimes(list)).collect();
        let (in_system, in_history) = (lifetimes(request.list("system")), lifetimes(messages));
        let automatic = marker(request).map(is_long_lived);
        let hosts = in_tools.len() + in_system.len() + in_history.len() + automatic.iter().len();
        // OpenAI takes any number of markers and writes the last ones, so its end is always marked.
        let is_exact = self.markers.look_back == 0;
        let mut room = LIMIT.saturating_sub(hosts).max(usize::from(is_exact));
        let only_ends = self.caching == Caching::Ends && !is_exact;

        let is_models = |message: &Value| self.wire.read(message).speaker == Speaker::Assistant;
        let opening =
            messages.iter().take_while(|message| self.wire.read(message).speaker == Speaker::System).count();
        let history = cacheable(messages.split_at(lasting).0);
        let (answered, unanswered) =
            history.split_at(history.iter().rposition(is_models).map_or(0, |at| at + 1));
        let previous = answered.iter().rposition(|message| !is_models(message)).map_or(0, |at| at + 1);
        let (before, since) = history.split_at(previous);
        let is_far = since.iter().map(block_count).sum::<usize>() >= self.markers.look_back;
        let ends = [
            (automatic.is_none() && lifetimes(unanswered).is_empty()).then_some(history.len()),
            (is_far && !only_ends).then_some(cacheable(before).len()),
        ];
        // A longer-lived marker may not follow a shorter-lived one.
        for end in ends.into_iter().flatten() {
            let (earlier, later) = messages.split_at_mut(end);
            if room > 0 && automatic != Some(true) && !lifetimes(later).contains(&true) {
                room -= self.mark_latest(earlier.iter_mut().skip(opening).filter_map(content), false);
            }
        }
        let is_long = in_history.contains(&true) || automatic == Some(true);
        if room > 0
            && (self.system_is_ours || (in_system.is_empty() && !(only_ends && self.markers.in_tools)))
        {
            let in_messages = messages.iter_mut().take(opening).filter_map(content);
            room -= self.mark_latest(request.get_mut("system").into_iter().chain(in_messages), is_long);
        }
        // Conversations with different system texts share the tools only through a marker of their own.
        if room > 0
            && self.markers.in_tools
            && in_tools.is_empty()
            && let Some(tools) = self.wire.tool_lists(request).pop()
        {
            self.markers.mark_last(tools, self.marker(is_long || in_system.contains(&true)));
        }
    }

    fn marker(&self, is_long: bool) -> Value {
        let mut marker = self.markers.value.clone();
        if is_long {
            json::set(&mut marker, "ttl", "1h");
        }
        json::sorted(marker)
    }

    /// Marks the last of `contents` that can take a marker. Returns how many markers that added.
    fn mark_latest<'a>(
        &mut self,
        contents: impl DoubleEndedIterator<Item = &'a mut Value>,
        is_long: bool,
    ) -> usize {
        let added = contents.rev().find_map(|content| {
            let mut trace = MARKED;
            if let Some(text) = content.as_str().filter(|text| !text.trim().is_empty()) {
                (*content, trace) = (json!([self.wire.profile().text_part(text)]), WRAPPED);
            }
            let (at, is_new) = self.markers.mark_last(content.as_array_mut()?, self.marker(is_long))?;
            self.written.extend(is_new.then(|| trace.then(Digest::of(&content[at]))));
            Some(is_new)
        });
        usize::from(added == Some(true))
    }
}

pub(super) fn marker(block: &Value) -> Option<&Value> {
    KEYS.iter().find_map(|key| block.field(key))
}

fn is_long_lived(marker: &Value) -> bool {
    marker["ttl"] == "1h"
}

/// For each marker in or under `values`, whether it is long-lived.
fn lifetimes(values: &[Value]) -> Vec<bool> {
    let of = |value: &Value| {
        let nested = ["content", "output"].map(|key| lifetimes(value.list(key)));
        nested.into_iter().flatten().chain(marker(value).map(is_long_lived))
    };
    values.iter().flat_map(of).collect()
}

/// The messages that the next request can read from the cache. No cache reaches past a system message that lasts one turn.
fn cacheable(messages: &[Value]) -> &[Value] {
    let closing =
        messages.iter().enumerate().rev().take_while(|(_, message)| speaker(message) == Speaker::System);
    let passing = closing.filter(|(_, message)| message["clear_at"] == "next_user_message").last();
    passing.map_or(messages, |(at, _)| messages.split_at(at).0)
}

fn block_count(message: &Value) -> usize {
    message.list("content").len().max(1) + message.list("tool_calls").len()
}

/// The string or blocks of a message or of a result. The assistant's string stays one, since not every dialect has a part for it.
pub(super) fn content(message: &mut Value) -> Option<&mut Value> {
    match message.text("type") {
        Some("function_call_output" | "custom_tool_call_output") => message.get_mut("output"),
        _ if speaker(message) == Speaker::Assistant => {
            message.get_mut("content").filter(|content| content.is_array())
        }
        _ => message.get_mut("content"),
    }
}

/// Takes our markers out of a string or blocks that are fed back in. One with a lifetime counts as the host's.
pub(super) fn unmark(content: &mut Value, written: &BTreeSet<Digest>) {
    let Some(blocks) = content.as_array_mut() else { return };
    let mut was_string = false;
    for at in (0..blocks.len()).rev() {
        let is_own_block = blocks[at].get(CACHE_POINT).is_some();
        if marker(&blocks[at]).is_none_or(|marker| marker.get("ttl").is_some()) || (is_own_block && at == 0) {
            continue;
        }
        let digest = Digest::of(&blocks[at - usize::from(is_own_block)]);
        was_string = written.contains(&WRAPPED.then(digest));
        if was_string || written.contains(&MARKED.then(digest)) {
            if is_own_block {
                blocks.remove(at);
            } else {
                KEYS.iter().for_each(|key| json::unset(&mut blocks[at], key));
            }
        }
    }
    if let ([only], true) = (blocks.as_slice(), was_string) {
        *content = only.text("text").into();
    }
}
