//! Version 3, the newest. A running loader works on most of these structs, and `loader/save/state.rs` converts the others.

mod calls;
mod history;
mod prompt;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub(crate) use self::calls::*;
pub(crate) use self::history::*;
pub(crate) use self::prompt::*;
use crate::event::{Event, Recording};
use crate::registry::ToolId;
use crate::render::Phrase;
use crate::stub::Language;
use crate::wire::{Caching, Delivery, Dialect, Digest, Joining};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Loader {
    pub options: Options,
    pub history: History,
    pub host_tools: HostTools,
    pub prompt: Prompt,
    pub calls: Calls,
    pub results: Results,
    pub events: Events,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Options {
    pub dialect: Option<Dialect>,
    pub delivery: Delivery,
    pub wording: Wording,
    #[serde(default, skip_serializing_if = "is_default")]
    pub host_tools: BTreeSet<String>,
    pub search: bool,
    pub string_arguments: bool,
    pub joining: Joining,
    /// The host allows them. See [`Self::uses_signatures`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub signatures: bool,
    /// `None` leaves it to [`Self::puts_index_outside_tools`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub index_outside_tools: Option<bool>,
    pub run_unloaded: bool,
    pub caching: Caching,
    pub shadow: bool,
    pub loaded_token_cap: u32,
    pub utilisation_floor: f64,
    pub scripts: Option<Language>,
    pub allowed_callers: Vec<String>,
    pub recording: Recording,
    pub long_results: Option<ResultSizes>,
    /// The size of a small model's context.
    pub context_tokens: Option<u32>,
    /// A session's tools that carry only calls of a lower risk. They are not saved.
    #[serde(skip)]
    pub narrower_call_tools: &'static [&'static str],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Wording {
    pub search_name: String,
    pub call_name: String,
    pub phrases: BTreeMap<Phrase, String>,
}

/// See [`LongResults`](crate::LongResults).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ResultSizes {
    pub over: u32,
    pub show: u32,
    pub host_tools: BTreeSet<String>,
}

/// The tools that the host declares itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct HostTools {
    /// Those in the last request's `tools`.
    pub in_request: BTreeSet<String>,
    /// Those that the host added inside the history, which the provider may be storing.
    pub in_history: BTreeSet<String>,
    /// Names under which the host declared registered tools. They stay gated, even once the registry differs.
    pub aliases: BTreeMap<String, String>,
    /// The names and summaries of those in the last request's `tools`.
    #[serde(skip)]
    pub about: String,
    /// The last request came with the gate's tool for long results, so it was a prepared one.
    #[serde(skip)]
    pub has_our_read_tool: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Results {
    pub sent: BTreeMap<Digest, Option<Shortened>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Shortened {
    pub tool: ToolId,
    /// The digest of the whole text.
    pub whole: Digest,
    /// The digest of the call's id and the short form, by which a prepared body is known.
    pub short: Digest,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Events {
    pub role: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub meter: Meter,
    pub dropped: u64,
    pub waiting: Vec<Event>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Meter {
    pub request: RequestSize,
    /// The last request whose usage was recorded, while the history still starts with it.
    pub billed: Option<BilledRequest>,
}

/// The latest request, in estimated tokens.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RequestSize {
    pub total: u64,
    /// The part that the next request will not repeat.
    pub reminders: u64,
    pub tools: u64,
    /// What `tools` would be with every permitted tool sent.
    pub catalogue: u64,
    /// The request only answers searches or calls of unloaded tools, so a host without the gate would not send it.
    pub is_detour: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BilledRequest {
    /// The input that the provider reported, less the reminders' share.
    pub lasting_input: u64,
    pub tools: u64,
    /// The gate has changed the declared tools since, which loses the cache.
    pub is_displaced: bool,
}

/// For leaving out of a save what has its default value.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
