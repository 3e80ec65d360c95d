//! Version 2 of the saved loader. Once released these structs are frozen, and a change needs a new version.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::calls::Calls;
use super::form::{Form, is_default, saved_form};
use crate::event::Event;
use crate::event_queue::{self, EventQueue, Recording};
use crate::gate::Reason;
use crate::loader::{LazyLoader, Phrase, history, host_tools, options, prompt};
use crate::registry::ToolId;
use crate::stub::Language;
use crate::wire::{Declaration, Delivery, Dialect, Digest, Traces};

saved_form!(struct Loader for LazyLoader {
    options: Options,
    history: History,
    host_tools: HostTools,
    prompt: Prompt,
    calls: Calls,
    events: Events,
});

saved_form!(struct Options for options::Options {
    dialect: Option<Dialect>,
    delivery: Delivery,
    wording: Wording,
    #[serde(default, skip_serializing_if = "is_default")]
    host_tools: BTreeSet<String>,
    search: bool,
    string_arguments: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    join_entries: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    separate_entries: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    signatures: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    index_outside_tools: Option<bool>,
    run_unloaded: bool,
    cache_markers: bool,
    shadow: bool,
    loaded_token_cap: u32,
    utilisation_floor: f64,
    scripts: Option<Language>,
    allowed_callers: Vec<String>,
    recording: Recording,
});

saved_form!(struct Wording for prompt::wording::Wording {
    search_name: String,
    call_name: String,
    phrases: BTreeMap<Phrase, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    for_signatures: bool,
});

saved_form!(struct History for history::History {
    messages: Vec<(Digest, u32)>,
    last_gist: Digest,
    #[serde(default)]
    outlines: Vec<Digest>,
    links: Links,
    landmarks: Vec<Digest>,
    #[serde(default, skip_serializing_if = "is_default")]
    blocks: Vec<Digest>,
    reminders: Reminders,
    announcement: Announcement,
    prefix: PrefixDigests,
});

saved_form!(struct Links for history::Links { known: Vec<KnownLink>, is_in_use: bool });

saved_form!(struct KnownLink for history::KnownLink { id: Digest, start: usize, is_left: bool });

saved_form!(struct Reminders for history::Reminders {
    announced: u32,
    known_openings: Vec<Digest>,
    possible_openings: Vec<Digest>,
    last: Vec<Digest>,
});

saved_form!(enum Announcement for history::Announcement { None, Translation, Compaction, Branch });

saved_form!(struct PrefixDigests for history::PrefixDigests { host: Digest, system: Digest, tool_choice: Digest });

saved_form!(struct HostTools for host_tools::HostTools {
    in_request: BTreeSet<String>,
    in_history: BTreeSet<String>,
    aliases: BTreeMap<String, String>,
});

saved_form!(struct Prompt for prompt::Prompt {
    opening: Option<Opening>,
    entries: Vec<Entry>,
    shelf: Vec<(Digest, Entry)>,
    deferred: BTreeMap<String, Deferred>,
    offers: Offers,
    queue: Vec<(ToolId, Reason)>,
    notes: Vec<String>,
    traces: Traces,
    results_expire: bool,
    has_switched: bool,
});

saved_form!(struct Opening for prompt::Opening {
    tools: Vec<Declaration>,
    loaded: Vec<Loaded>,
    has_search: bool,
    small: bool,
    names_tools: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    is_shadow: bool,
    shadow_overhead: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    index: String,
    #[serde(default, skip_serializing_if = "is_default")]
    signatures: BTreeMap<ToolId, Digest>,
    servers: BTreeMap<String, Listing>,
});

saved_form!(struct Listing for prompt::Listing { digest: Digest, unavailable: bool, names: Vec<String> });

saved_form!(struct Entry for prompt::Entry {
    position: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    added: Vec<Declaration>,
    #[serde(default, skip_serializing_if = "is_default")]
    removed: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    loaded: Vec<Loaded>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    servers: BTreeMap<String, Listing>,
    #[serde(default, skip_serializing_if = "is_default")]
    resets: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    signatures: BTreeMap<ToolId, Digest>,
    #[serde(default, skip_serializing_if = "is_default")]
    signature_tokens: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    joins_result: bool,
});

saved_form!(struct Loaded for prompt::Loaded {
    tool: ToolId,
    revision: Digest,
    tokens: u32,
    reason: Reason,
    standing: Standing,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    proof: Option<Proof>,
});

saved_form!(enum Standing for prompt::Standing { Shown, Suggested, Changed, Withdrawn });

saved_form!(struct Proof for prompt::Proof { first_line: Digest, bytes: usize, text: Digest });

saved_form!(struct Deferred for prompt::Deferred { declaration: Declaration, revision: Digest });

saved_form!(struct Offers for prompt::Offers { by_call: BTreeMap<u64, Offer> });

saved_form!(struct Offer for prompt::Offer { result_id: Digest, tools: Vec<Loaded>, notes: Vec<String> });

saved_form!(struct Meter for event_queue::Meter { request: RequestSize, billed: Option<BilledRequest> });

saved_form!(struct RequestSize for event_queue::RequestSize {
    total: u64,
    reminders: u64,
    tools: u64,
    catalogue: u64,
    is_detour: bool,
});

saved_form!(struct BilledRequest for event_queue::BilledRequest { lasting_input: u64, tools: u64, is_displaced: bool });

/// The queue's settings follow from the options.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Events {
    pub role: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub meter: Option<Meter>,
    pub dropped: u64,
    pub waiting: Vec<Event>,
}

impl Form for Events {
    type Live = EventQueue;

    fn save(live: &EventQueue) -> Self {
        Self {
            role: live.role.clone(),
            labels: live.labels.clone(),
            meter: (!is_default(&live.meter)).then(|| Meter::save(&live.meter)),
            dropped: live.dropped,
            waiting: live.iter().cloned().collect(),
        }
    }

    fn open(self) -> EventQueue {
        let mut live = EventQueue::default();
        (live.role, live.dropped) = (self.role, self.dropped);
        (live.labels, live.meter) = (self.labels, self.meter.open().unwrap_or_default());
        self.waiting.into_iter().for_each(|event| live.restore(event));
        live
    }
}
