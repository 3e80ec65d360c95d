//! Version 3 of the saved loader. A part that has not changed since version 2 keeps that version's struct.

pub mod calls;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{is_default, v2};
use crate::event_queue::Recording;
use crate::loader::Phrase;
use crate::registry::ToolId;
use crate::stub::Language;
use crate::wire::{Caching, Delivery, Dialect, Digest, Joining};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Loader {
    /// The envelope has it, where a store can read it.
    #[serde(skip)]
    pub revision: u64,
    pub options: Options,
    pub history: History,
    pub host_tools: v2::HostTools,
    pub prompt: v2::prompt::Prompt,
    pub calls: calls::Calls,
    pub results: Results,
    pub events: v2::Events,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    pub dialect: Option<Dialect>,
    pub delivery: Delivery,
    pub wording: Wording,
    #[serde(default, skip_serializing_if = "is_default")]
    pub host_tools: BTreeSet<String>,
    pub search: bool,
    pub string_arguments: bool,
    pub joining: Joining,
    #[serde(default, skip_serializing_if = "is_default")]
    pub signatures: bool,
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
    pub long_results: Option<LongResults>,
    pub context_tokens: Option<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LongResults {
    pub over: u32,
    pub show: u32,
    pub host_tools: BTreeSet<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Results {
    pub sent: BTreeMap<Digest, Option<Shortened>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shortened {
    pub tool: ToolId,
    pub whole: Digest,
    pub short: Digest,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wording {
    pub search_name: String,
    pub call_name: String,
    pub phrases: BTreeMap<Phrase, String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    pub messages: Vec<(Digest, u32)>,
    pub last_gist: Digest,
    pub outlines: Vec<Digest>,
    pub links: Links,
    pub landmarks: Vec<Digest>,
    pub received_blocks: Vec<Digest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocks_of_older_save: Option<Vec<Digest>>,
    pub reminders: v2::Reminders,
    pub announcement: v2::Announcement,
    pub prefix: v2::PrefixDigests,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Links {
    pub known: Vec<KnownLink>,
    pub is_in_use: bool,
    pub conversation: Option<Digest>,
    pub trusts_next: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownLink {
    pub id: Digest,
    pub start: usize,
    pub is_left: bool,
    pub is_proven: bool,
}
