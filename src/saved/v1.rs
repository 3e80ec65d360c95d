//! Version 1 of the saved loader, and its migration. Where version 2 only adds optional fields, its structs serve.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::v2::ledger::{Calls, Ledger, Record, Seal, Seals, Sighting, Standing};
use super::v2::{self, KnownLink, Links, Options};
use super::v3::{
    Announcement, CallKind, ConfirmationReason, Deferred, Entry, Events, HeldCall, HostTools, Loaded, Offers,
    Opening, PrefixDigests, Prompt, Proof,
};
use crate::event::{Event, Outcome, Ruling};
use crate::gate::call_rules::Tally;
use crate::gate::{Reason, Risk};
use crate::registry::ToolId;
use crate::wire::{Digest, ToolCall, Traces};

/// The responses of a migrated ledger: all earlier ones, those before a retry, and the one being answered.
const EARLIER: u64 = 0;
const BEFORE_RETRY: u64 = 1;
const CURRENT: u64 = 2;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Loader {
    options: Options,
    history: History,
    opening: Option<Opening>,
    entries: Vec<Entry>,
    deferred: BTreeMap<String, Deferred>,
    offers: Vec<Offer>,
    queue: Vec<(ToolId, Reason)>,
    notes: Vec<String>,
    calls: Vec<CallRecord>,
    /// How many of `calls` preceded the last request.
    earlier_calls: usize,
    confirmations: Vec<Confirmation>,
    settled: Settled,
    host_tools: BTreeSet<String>,
    aliases: BTreeMap<String, String>,
    traces: Traces,
    role: Option<String>,
    events: Vec<Event>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct History {
    messages: Vec<(Digest, u32)>,
    /// `None` marks a branch that was left.
    links: Vec<(Digest, Option<usize>)>,
    declared: BTreeSet<String>,
    prefix: Digest,
    system: Digest,
    choice: Digest,
    compaction_announced: bool,
    #[serde(default)]
    results_expire: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Offer {
    call_id: String,
    result_id: String,
    call: Digest,
    /// Each tool, with the text of its definition if the reply has that.
    tools: Vec<(Loaded, Option<String>)>,
    notes: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CallRecord {
    id: String,
    call: Digest,
    /// How many messages precede the one with the call.
    position: usize,
    #[serde(default)]
    script: Option<String>,
    tools: Vec<ToolId>,
    kind: CallKind,
    outcome: Option<Outcome>,
    /// Covers the message with the call and the id, once the result has been seen.
    answer: Option<Digest>,
    abandoned: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Confirmation {
    call: HeldCall,
    approved: bool,
}

/// What was known of the calls that a compaction had cleared.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settled {
    succeeded: BTreeSet<ToolId>,
    succeeded_elsewhere: BTreeSet<ToolId>,
    scope_ceiling: Option<BTreeSet<String>>,
}

impl History {
    /// In version 2 the digest of the first message after a link covers that link, and in version 1 it does not.
    fn cover_links(&mut self) {
        let latest: BTreeMap<_, _> =
            self.links.iter().filter_map(|&(id, start)| Some((start?, id))).collect();
        for (start, id) in latest {
            if let Some((first, _)) = self.messages.get_mut(start) {
                *first = id.then(*first);
            }
        }
    }
}

impl Loader {
    pub fn migrate(mut self) -> v2::Loader {
        let last_gist = self.history.messages.last().map(|&(digest, _)| digest).unwrap_or_default();
        self.history.cover_links();
        let ledger = self.ledger();
        let numbers: BTreeMap<_, _> =
            ledger.records.iter().map(|record| ((record.id, record.call), record.number)).collect();
        let number_of = |id: &str, call: Digest| numbers.get(&(Digest::of_text(id), call)).copied();

        let mut calls = Calls { ledger, pending: Vec::new(), unfinished: Vec::new(), approvals: Vec::new() };
        for Confirmation { mut call, approved } in self.confirmations {
            let sent = ToolCall(call.sent.clone());
            call.number = number_of(sent.id(), sent.digest()).unwrap_or_default();
            // Only a risk could ask for confirmation.
            let message = match call.risk {
                Risk::Irreversible => "This call cannot be undone.",
                _ => "It is not known what this call can change.",
            };
            call.reasons =
                vec![ConfirmationReason { rule: None, message: message.into(), causes: Vec::new() }];
            if approved { &mut calls.unfinished } else { &mut calls.pending }.push(call);
        }
        let mut offers = Offers::default();
        for offer in self.offers {
            let merged =
                offers.by_call.entry(number_of(&offer.call_id, offer.call).unwrap_or_default()).or_default();
            merged.result_id = Digest::of_text(&offer.result_id);
            merged.notes.extend(offer.notes);
            merged.tools.extend(
                offer
                    .tools
                    .into_iter()
                    .map(|(loaded, text)| Loaded { proof: text.as_deref().map(Proof::of), ..loaded }),
            );
        }
        let history = self.history;
        let link = |(id, start): (Digest, Option<usize>)| KnownLink {
            id,
            start: start.unwrap_or(0),
            is_left: start.is_none(),
        };
        v2::Loader {
            history: v2::History {
                last_gist,
                links: Links {
                    is_in_use: !history.links.is_empty(),
                    known: history.links.into_iter().map(link).collect(),
                },
                messages: history.messages,
                announcement: if history.compaction_announced {
                    Announcement::Compaction
                } else {
                    Announcement::None
                },
                prefix: PrefixDigests {
                    host: history.prefix,
                    system: history.system,
                    tool_choice: history.choice,
                },
                ..v2::History::default()
            },
            host_tools: HostTools {
                in_request: self.host_tools,
                in_history: history.declared,
                aliases: self.aliases,
                ..HostTools::default()
            },
            prompt: Prompt {
                opening: self.opening.map(|opening| Opening { is_shadow: self.options.shadow, ..opening }),
                entries: self.entries,
                deferred: self.deferred,
                offers,
                queue: self.queue,
                notes: self.notes,
                traces: self.traces,
                results_expire: history.results_expire,
                shelf: Vec::new(),
                has_switched: false,
            },
            calls,
            events: Events { role: self.role, waiting: self.events, ..Events::default() },
            options: self.options,
        }
    }

    fn ledger(&self) -> Ledger {
        let records: Vec<_> =
            (1..).zip(&self.calls).map(|(number, call)| self.record(number, call)).collect();
        let mut tallies = BTreeMap::<_, Tally>::new();
        let Settled { succeeded, succeeded_elsewhere, scope_ceiling } = &self.settled;
        let settled = succeeded.union(succeeded_elsewhere).map(|tool| (tool, None));
        let let_through = records.iter().filter_map(|record| {
            Some((record.tools.first().filter(|_| record.let_through)?, record.outcome))
        });
        for (tool, outcome) in settled.chain(let_through) {
            let tally = tallies.entry(tool.clone()).or_default();
            tally.calls += 1;
            tally.failed += u64::from(outcome == Some(Outcome::Failed));
        }
        // The format does not say where the summary ended, so the seal rests on the first message.
        let first = self.history.messages.first().map(|&(digest, _)| Digest::default().then(digest));
        let seal = Seal {
            position: usize::from(first.is_some()),
            anchor: first.unwrap_or_default(),
            successes: succeeded.iter().map(|tool| (tool.clone(), None)).collect(),
        };
        let mut ids = BTreeSet::new();
        Ledger {
            latest: records.len() as u64,
            records,
            response: CURRENT,
            first_similar_response: BEFORE_RETRY,
            // An id that was invented for a call without one had a `#`.
            repeats_ids: self.calls.iter().any(|call| call.id.contains('#') || !ids.insert(&call.id)),
            tallies,
            seals: Seals { current: seal },
            scope_ceiling: scope_ceiling.clone(),
            known_to_parent: BTreeMap::new(),
        }
    }

    fn record(&self, number: u64, call: &CallRecord) -> Record {
        let length = self.history.messages.len();
        let (response, standing) = match call.answer {
            _ if call.abandoned => (EARLIER, Standing::Absent),
            Some(_) => (EARLIER, Standing::Present),
            None if number > self.earlier_calls as u64 => (CURRENT, Standing::Current),
            None if call.position == length => (BEFORE_RETRY, Standing::Awaited),
            None => (EARLIER, Standing::Absent),
        };
        // The result follows the message with the call, which a history that the provider stores does not show.
        let position =
            call.position.saturating_add(if self.history.links.is_empty() { 2 } else { 1 }).min(length);
        Record {
            from_signature: false,
            number,
            response,
            id: Digest::of_text(&call.id),
            call: call.call,
            result_id: Digest::of_text(call.script.as_ref().unwrap_or(&call.id)),
            fingerprint: None,
            tools: call.tools.clone(),
            kind: call.kind,
            let_through: matches!(
                call.kind,
                CallKind::Passed | CallKind::Ruled(Ruling::Run | Ruling::Approved)
            ),
            amounts: BTreeMap::new(),
            repeats: 0,
            outcome: call.outcome,
            standing,
            sighting: call.answer.map(|place| Sighting { position, place, ..Sighting::default() }),
        }
    }
}
