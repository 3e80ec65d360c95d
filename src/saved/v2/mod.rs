//! Version 2 of the saved loader, and its migration.

pub(super) mod ledger;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use self::ledger::Calls;
use super::v3::{self, Announcement, Events, HostTools, PrefixDigests, Prompt, Reminders};
use crate::event::Recording;
use crate::render::Phrase;
use crate::stub::Language;
use crate::wire::{Caching, Delivery, Dialect, Digest, Joining};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Loader {
    pub options: Options,
    pub history: History,
    pub host_tools: HostTools,
    pub prompt: Prompt,
    pub calls: Calls,
    pub events: Events,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Options {
    pub dialect: Option<Dialect>,
    pub delivery: Delivery,
    pub wording: Wording,
    #[serde(default)]
    pub host_tools: BTreeSet<String>,
    pub search: bool,
    pub string_arguments: bool,
    #[serde(default)]
    pub join_entries: bool,
    #[serde(default)]
    pub separate_entries: bool,
    #[serde(default)]
    pub signatures: bool,
    #[serde(default)]
    pub index_outside_tools: Option<bool>,
    pub run_unloaded: bool,
    pub cache_markers: bool,
    pub shadow: bool,
    pub loaded_token_cap: u32,
    pub utilisation_floor: f64,
    pub scripts: Option<Language>,
    pub allowed_callers: Vec<String>,
    pub recording: Recording,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wording {
    pub search_name: String,
    pub call_name: String,
    pub phrases: BTreeMap<Phrase, String>,
    #[serde(default)]
    #[expect(dead_code, reason = "later versions have one wording")]
    pub for_signatures: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    pub messages: Vec<(Digest, u32)>,
    pub last_gist: Digest,
    #[serde(default)]
    pub outlines: Vec<Digest>,
    pub links: Links,
    pub landmarks: Vec<Digest>,
    #[serde(default)]
    pub blocks: Vec<Digest>,
    pub reminders: Reminders,
    pub announcement: Announcement,
    pub prefix: PrefixDigests,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Links {
    pub known: Vec<KnownLink>,
    pub is_in_use: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownLink {
    pub id: Digest,
    pub start: usize,
    pub is_left: bool,
}

impl Loader {
    pub fn migrate(self) -> v3::Loader {
        let Self { options, history, host_tools, mut prompt, calls, events } = self;
        // Version 2 did not note on each entry what `join_entries` did with it.
        for entry in prompt.entries.iter_mut().chain(prompt.shelf.iter_mut().map(|(_, entry)| entry)) {
            entry.joins_result = (entry.joins_result || options.join_entries) && !prompt.results_expire;
        }
        let calls = calls.migrate(&history);
        v3::Loader {
            options: options.migrate(),
            history: history.migrate(),
            host_tools,
            prompt,
            calls,
            results: v3::Results::default(),
            events,
        }
    }
}

impl History {
    fn migrate(self) -> v3::History {
        let link = |KnownLink { id, start, is_left }| v3::KnownLink { id, start, is_left, is_proven: true };
        let known = self.links.known.into_iter().map(link).collect();
        v3::History {
            messages: self.messages,
            last_gist: self.last_gist,
            outlines: self.outlines,
            links: v3::Links {
                known,
                is_in_use: self.links.is_in_use,
                conversation: None,
                trusts_next: true,
            },
            landmarks: self.landmarks,
            received_blocks: Vec::new(),
            blocks_of_older_save: Some(self.blocks),
            reminders: self.reminders,
            starts: Default::default(),
            announcement: self.announcement,
            prefix: self.prefix,
        }
    }
}

impl Options {
    fn migrate(self) -> v3::Options {
        let Wording { search_name, call_name, phrases, .. } = self.wording;
        v3::Options {
            wording: v3::Wording { search_name, call_name, phrases },
            dialect: self.dialect,
            delivery: self.delivery,
            host_tools: self.host_tools,
            search: self.search,
            string_arguments: self.string_arguments,
            joining: match self.dialect {
                _ if self.join_entries => Joining::Always,
                Some(Dialect::Gemini) => Joining::Never,
                _ if self.signatures && !self.separate_entries => Joining::AfterResults,
                _ => Joining::Never,
            },
            signatures: self.signatures,
            index_outside_tools: self.index_outside_tools,
            run_unloaded: self.run_unloaded,
            caching: if self.cache_markers { Caching::Ends } else { Caching::Off },
            shadow: self.shadow,
            loaded_token_cap: self.loaded_token_cap,
            utilisation_floor: self.utilisation_floor,
            scripts: self.scripts,
            allowed_callers: self.allowed_callers,
            recording: self.recording,
            // Its `tools` lack the one that reads on, and cannot change.
            long_results: None,
            context_tokens: None,
            narrower_call_tools: &[],
        }
    }
}
