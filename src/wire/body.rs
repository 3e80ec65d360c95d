//! A request body, taken apart into what the host wrote and put together again with the loader's entries.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::cache::{self, Marking};
use super::format::Profile;
use super::message::{text_of, tokens_of};
use super::{Caching, Declaration, Dialect, Digest, Insertion, Item, Joining, entries, response, system};
use crate::error::{Error, ErrorKind, Result};
use crate::json::{self, Fields};
use crate::registry::definition_body;

/// A history that the provider stores.
#[derive(Clone, Copy)]
pub(crate) enum Link {
    /// A fixed point in it.
    Response(Digest),
    /// Its end, wherever that is now. `request` covers the new items too, to tell a retry.
    Conversation { id: Digest, request: Digest },
}

/// What the loader added to earlier bodies. If the host sends a prepared body again, these tell our parts from its own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Traces {
    /// Entries, marked blocks, and images that were left out.
    written: BTreeSet<Digest>,
    /// Older saves have the positions of marked messages here. Those markers now count as the host's.
    #[serde(default, rename = "marked", skip_serializing)]
    _marked: IgnoredAny,
}

/// Texts to send in place of results, by the position of the message and of the result in it.
pub(crate) type Replacements = BTreeMap<(usize, usize), Arc<str>>;

/// What the host put before the history.
#[derive(Default)]
pub(crate) struct HostPrefix {
    pub digest: Digest,
    pub choice: Digest,
    pub system_tokens: usize,
    pub tool_tokens: usize,
    /// The model may sign its thinking, so that nothing before it may ever change.
    pub binds_thinking: bool,
}

pub(crate) struct Body {
    dialect: Dialect,
    /// The request, with null in place of its history.
    request: Value,
    history: Vec<Value>,
    /// The history as the host gave it, where that was one string.
    plain_input: Option<String>,
    /// A marker of the host's that stood on a tool which the gate now manages.
    displaced_marker: Option<Value>,
}

impl Body {
    pub fn new(dialect: Dialect, request: &Value) -> Result<Self> {
        let invalid =
            |cause: &str| Error::new(ErrorKind::Body, format!("cannot read the {dialect} request: {cause}"));
        let wire = dialect.wire();
        let profile = wire.profile();
        let key = profile.history_key;
        if !request.is_object() {
            return Err(invalid(&format!("it is {}, not an object", json::type_name(request))));
        }
        if let Some(tools) = request.field("tools").filter(|tools| !tools.is_array()) {
            return Err(invalid(&format!("`tools` is {}, not an array", json::type_name(tools))));
        }
        if let Some(cause) = wire.unsupported(request) {
            return Err(invalid(cause));
        }
        let mut request = request.clone();
        let mut plain_input = None;
        let history = match request.get_mut(key).map(Value::take) {
            Some(Value::Array(messages)) => messages,
            Some(Value::String(text)) if profile.takes_plain_input => {
                vec![profile.user_message(plain_input.insert(text))]
            }
            Some(other) => {
                return Err(invalid(&format!("`{key}` is {}, not an array", json::type_name(&other))));
            }
            None => return Err(invalid(&format!("it has no `{key}`"))),
        };
        for (at, message) in history.iter().enumerate() {
            let fault = match dialect.other_in(message) {
                _ if !message.is_object() => format!("{}, not an object", json::type_name(message)),
                _ if response::is_whole(message) => {
                    "a whole response; store only its messages, from `Round::messages` or `Dialect::messages`"
                        .into()
                }
                Some(other) => format!("a message of another dialect, {other}"),
                None => continue,
            };
            return Err(invalid(&format!("`{key}[{at}]` is {fault}")));
        }
        Ok(Self { dialect, request, history, plain_input, displaced_marker: None })
    }

    /// Removes the entries and markers that an earlier body was given.
    pub fn strip(&mut self, traces: &Traces) {
        let wire = self.dialect.wire();
        let contents =
            self.history.iter_mut().filter_map(cache::content).chain(self.request.get_mut("system"));
        contents.for_each(|content| cache::unmark(content, &traces.written));
        system::strip(&wire.profile(), &mut self.request, &mut self.history);
        entries::remove(wire, &mut self.history, &traces.written);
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
                if let Some(members) = tool.list_mut("tools").filter(|members| !members.is_empty()) {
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

    /// The tool names in `tool_choice`, each replaced if `rename` gives it another.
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
        self.dialect.items(&self.history)
    }

    /// Gives results other texts. Their images stay.
    pub fn replace_results(&mut self, replacements: &Replacements) {
        let wire = self.dialect.wire();
        for (position, message) in self.history.iter_mut().enumerate() {
            if replacements.range((position, 0)..(position + 1, 0)).next().is_none() {
                continue;
            }
            for (nth, content) in wire.results(message).into_iter().enumerate() {
                let Some((content, text)) = content.zip(replacements.get(&(position, nth))) else { continue };
                match content {
                    Value::Array(parts) => {
                        // The last text takes the place of all, since it may carry the host's cache marker.
                        let is_text = |part: &Value| part.get("text").or(part.get("json")).is_some();
                        let last = parts.extract_if(.., |part| is_text(part)).last();
                        let last = last.filter(|part| part.get("text").is_some());
                        let mut part = last.unwrap_or_else(|| wire.profile().text_part(""));
                        part["text"] = (**text).into();
                        parts.push(part);
                    }
                    Value::Object(_) => *content = json!({"output": &**text}),
                    _ => *content = (**text).into(),
                }
            }
        }
    }

    /// For a request that carries only new items, what it continues from.
    pub fn link(&self) -> Option<Link> {
        self.dialect.wire().link(&self.request, &self.history)
    }

    /// Sums up the system text and the tools that are left in the request.
    pub fn host_prefix(&mut self) -> HostPrefix {
        let (wire, request) = (self.dialect.wire(), &mut self.request);
        let Profile { system_keys, cached_choice, .. } = wire.profile();
        let system = || system_keys.iter().filter_map(|key| request.field(key));
        let texts = system().map(|system| Digest::of_text(&text_of(system.get("parts").unwrap_or(system))));
        let unlisted = wire.unlisted_tools(request).into_iter().map(Digest::of);
        let mut prefix = HostPrefix {
            digest: texts.chain(unlisted).fold(Digest(0), Digest::then),
            choice: cached_choice.and_then(|path| request.pointer(path)).map(Digest::of).unwrap_or_default(),
            system_tokens: system().map(tokens_of).sum(),
            tool_tokens: 0,
            binds_thinking: wire.binds_thinking(request),
        };
        let is_read = |tool: &&Value| tool.get(cache::CACHE_POINT).is_none() && tool["defer_loading"] != true;
        for tool in wire.tool_lists(request).into_iter().flat_map(|list| list.iter()).filter(is_read) {
            prefix.digest = prefix.digest.then(Digest::of(tool));
            prefix.tool_tokens += tokens_of(tool);
        }
        prefix
    }

    /// Puts the body together. `insertions` are ordered by position.
    ///
    /// The next request will lack the host's last `transient` messages, so the cache marker goes before them.
    /// `system_addition` goes at the end of the system text, and must be the same in every request.
    pub fn finish<'a>(
        self,
        tools: impl Iterator<Item = &'a Declaration>,
        insertions: &[Insertion<'_>],
        transient: usize,
        system_addition: Option<String>,
        (mut joining, caching): (Joining, Caching),
        traces: &mut Traces,
    ) -> Value {
        let Self { dialect, mut request, history, plain_input, displaced_marker } = self;
        let (wire, written) = (dialect.wire(), &mut traces.written);
        let profile = wire.profile();
        let declarations = tools.map(|tool| json::sorted_except_properties(wire.declare(tool)));
        wire.add_tools(&mut request, declarations.collect());
        if request.get("tools").is_none() {
            json::unset(&mut request, "tool_choice");
        }
        if let Some(marker) = displaced_marker
            && let Some(markers) = wire.markers(&request, Caching::On)
            && let Some(tools) = wire.tool_lists(&mut request).pop()
        {
            markers.mark_last(tools, marker);
        }

        if joining == Joining::ByModel && wire.joins_results(&request) {
            joining = Joining::AfterResults;
        }
        let mark = history.len().saturating_sub(transient);
        let (mut messages, lasting) = entries::insert(wire, history, insertions, joining, mark, written);
        let transient = messages.len() - lasting;
        wire.fit_images(&request, &mut messages, written);
        if let Some(text) = &system_addition {
            system::append(&profile, &mut request, &mut messages, text);
        }
        if let Some(markers) = wire.markers(&request, caching).filter(|_| caching != Caching::Off) {
            let (system_is_ours, lasting) = (system_addition.is_some(), messages.len() - transient);
            let marking = Marking { wire, markers, caching, system_is_ours, written };
            marking.place(&mut request, &mut messages, lasting);
        }
        let unchanged_input = plain_input.filter(|text| messages == [profile.user_message(text)]);
        request[profile.history_key] = unchanged_input.map_or(messages.into(), Value::from);
        request
    }
}

/// Appends to the list at `key`, which exists afterwards only if it has something.
pub(super) fn extend_list(object: &mut Value, key: &str, items: Vec<Value>) {
    let mut list = object.list_mut(key).map(std::mem::take).unwrap_or_default();
    list.extend(items);
    if list.is_empty() { json::unset(object, key) } else { json::set(object, key, list) }
}
