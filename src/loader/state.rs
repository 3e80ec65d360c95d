//! All that a loader remembers. This is also its saved format, so a change here needs a migration.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::builder::Options;
use super::verdict::CheckedCall;
use crate::event::{Event, Outcome, Ruling};
use crate::gate::{Facts, Gate, Reason};
use crate::registry::{Tool, ToolId};
use crate::wire::{Declaration, Digest, Refusal, Traces};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct State {
    pub options: Options,
    pub history: History,
    pub opening: Option<Opening>,
    /// Append-only between compactions, and ordered by position.
    pub entries: Vec<Entry>,
    /// Anthropic's deferred tools, by name. One is frozen once the history refers to it.
    pub deferred: BTreeMap<String, Deferred>,
    /// Replies that carry tools, until the next request shows whether they reached the history.
    pub offers: Vec<Offer>,
    /// Tools and lines that wait for the next place where an entry can go.
    pub queue: Vec<(ToolId, Reason)>,
    pub notes: Vec<String>,
    pub calls: Vec<CallRecord>,
    /// How many of `calls` preceded the last request. Some servers reuse ids, so only a later one can be checked again.
    pub earlier_calls: usize,
    pub confirmations: Vec<Confirmation>,
    /// What is known apart from `calls`, which a compaction clears.
    pub settled: Facts,
    /// The host's own tools in the last request.
    pub host_tools: BTreeSet<String>,
    /// Names under which the host declared registered tools. They stay gated, even once the registry differs.
    pub aliases: BTreeMap<String, String>,
    pub traces: Traces,
    /// The agent's role at the last request or call, for events.
    pub role: Option<String>,
    pub events: Vec<Event>,
}

/// The host's side of the last request. Positions count its messages after any leading system text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct History {
    /// A digest and a token estimate for each message.
    pub messages: Vec<(Digest, u32)>,
    /// Where requests that carry only new items began. `None` marks a branch that was left.
    pub links: Vec<(Digest, Option<usize>)>,
    /// Tools that the host added inside the history, which the provider may be storing.
    pub declared: BTreeSet<String>,
    pub prefix: Digest,
    pub system: Digest,
    pub choice: Digest,
    pub compaction_announced: bool,
    /// The provider may clear old results, so none can carry a definition.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub results_expire: bool,
}

/// What stands before the history.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Opening {
    pub tools: Vec<Declaration>,
    pub loaded: Vec<Loaded>,
    pub has_search: bool,
    /// The catalogue was small enough to send whole.
    pub small: bool,
    /// The model was told the tools' names, and not only the servers'.
    pub names_tools: bool,
    /// The tokens that the search and call tools would take, in shadow mode.
    pub shadow_overhead: u32,
    pub servers: BTreeMap<String, Listing>,
}

/// What the model was last told of a server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Listing {
    pub digest: Digest,
    pub unavailable: bool,
    pub names: Vec<String>,
}

/// One addition to the conversation. It is kept as rendered, so later releases repeat its bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Entry {
    /// How many of the host's messages precede it.
    pub position: usize,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<Declaration>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub loaded: Vec<Loaded>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub servers: BTreeMap<String, Listing>,
    /// The provider compacted the history here, so the model reads no earlier entry.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resets: bool,
}

impl Entry {
    /// An entry that writes nothing records tools that a message of the host's carries.
    pub fn writes(&self) -> bool {
        !(self.text.is_empty() && self.added.is_empty() && self.removed.is_empty())
    }
}

/// What the model has of a tool. A later record replaces an earlier one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Loaded {
    pub tool: ToolId,
    pub revision: Digest,
    pub tokens: u32,
    pub reason: Reason,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Standing {
    Shown,
    /// The model was told to search for it.
    Suggested,
    /// The model was told that its definition no longer holds.
    Changed,
    Withdrawn,
}

impl Loaded {
    pub fn new(tool: &Tool, reason: Reason) -> Self {
        Self {
            tool: tool.id().clone(),
            revision: Digest(tool.revision()),
            tokens: narrow(tool.tokens()),
            reason,
            standing: Standing::Shown,
        }
    }

    pub fn shows(&self, tool: &Tool) -> bool {
        self.standing == Standing::Shown && self.revision == Digest(tool.revision())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Deferred {
    pub declaration: Declaration,
    pub revision: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Offer {
    pub call_id: String,
    /// The call whose result would show the tools: the script's, for a call inside one.
    pub result_id: String,
    pub call: Digest,
    /// Each tool, with the text that proves that the result has its definition.
    pub tools: Vec<(Loaded, Option<String>)>,
    /// Lines for which the reply had no room.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CallRecord {
    pub id: String,
    pub call: Digest,
    /// The length of the history at the time.
    pub position: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    /// The tool that was called, or those that a search loaded.
    pub tools: Vec<ToolId>,
    pub kind: CallKind,
    pub outcome: Option<Outcome>,
    /// Identifies its result in a history, once it has been seen in one.
    pub answer: Option<Digest>,
    /// It was made on a branch that was left.
    pub abandoned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CallKind {
    Search,
    Passed,
    Ruled(Ruling),
}

impl CallRecord {
    pub fn was_cleared(&self) -> bool {
        matches!(self.kind, CallKind::Passed | CallKind::Ruled(Ruling::Run | Ruling::Approved))
    }

    /// Whether the model meant to use the tool and had its definition.
    pub fn is_use(&self) -> bool {
        self.was_cleared() || self.kind == CallKind::Ruled(Ruling::Refused(Refusal::InvalidArguments))
    }

    /// Whether it was made in answer to a history of this length, on this branch.
    pub fn is_at(&self, end: usize) -> bool {
        self.position == end && !self.abandoned
    }

    pub fn is_among(&self, answers: &HashSet<Digest>) -> bool {
        self.answer.is_some_and(|answer| answers.contains(&answer))
    }

    pub fn result_id(&self) -> &str {
        self.script.as_deref().unwrap_or(&self.id)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Confirmation {
    pub call: CheckedCall,
    pub approved: bool,
}

impl State {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            history: History::default(),
            opening: None,
            entries: Vec::new(),
            deferred: BTreeMap::new(),
            offers: Vec::new(),
            queue: Vec::new(),
            notes: Vec::new(),
            calls: Vec::new(),
            earlier_calls: 0,
            confirmations: Vec::new(),
            settled: Facts::default(),
            host_tools: BTreeSet::new(),
            aliases: BTreeMap::new(),
            traces: Traces::default(),
            role: None,
            events: Vec::new(),
        }
    }

    /// The entries that the model still reads.
    pub fn live_entries(&self) -> &[Entry] {
        let start = self.entries.iter().rposition(|entry| entry.resets).unwrap_or(0);
        self.entries.get(start..).unwrap_or_default()
    }

    /// Every record of a tool, oldest first. In shadow mode these are what the gate would have sent,
    /// and the opening has what was really sent.
    pub fn records(&self) -> impl DoubleEndedIterator<Item = &Loaded> {
        let resident =
            self.opening.iter().filter(|_| !self.options.shadow).flat_map(|opening| &opening.loaded);
        resident.chain(self.live_entries().iter().flat_map(|entry| &entry.loaded))
    }

    /// The latest record of each tool.
    pub fn held(&self) -> BTreeMap<&ToolId, &Loaded> {
        self.records().map(|loaded| (&loaded.tool, loaded)).collect()
    }

    pub fn record_of(&self, tool: &ToolId) -> Option<&Loaded> {
        self.records().rfind(|loaded| loaded.tool == *tool)
    }

    pub fn loaded_tokens(&self) -> usize {
        total(self.records().filter(|loaded| loaded.standing == Standing::Shown).map(|loaded| loaded.tokens))
    }

    pub fn has_search(&self) -> bool {
        self.opening.as_ref().map_or(self.options.search, |opening| opening.has_search)
    }

    pub fn resident(&self) -> &[Declaration] {
        self.opening.as_ref().map_or(&[], |opening| &opening.tools)
    }

    /// What preconditions read, as if the call at `except` had not been made.
    pub fn facts(&self, gate: &Gate, except: Option<usize>) -> Facts {
        if gate.policy().rules.iter().all(|rule| rule.precondition.is_none()) {
            return Facts { scope_ceiling: self.settled.scope_ceiling.clone(), ..Facts::default() };
        }
        self.all_facts(except)
    }

    pub fn all_facts(&self, except: Option<usize>) -> Facts {
        let mut facts = self.settled.clone();
        for (_, call) in
            self.calls.iter().enumerate().filter(|(at, call)| Some(*at) != except && call.was_cleared())
        {
            // A call that is still running may succeed, so a second one must not slip past "only once".
            let known = match call.outcome {
                Some(Outcome::Succeeded) if !call.abandoned => &mut facts.succeeded,
                Some(Outcome::Failed) => continue,
                _ => &mut facts.succeeded_elsewhere,
            };
            known.extend(call.tools.iter().cloned());
        }
        facts
    }
}

/// Saved counts are 32 bits wide, so that a file reads the same on every target.
pub(super) fn narrow(count: usize) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}

pub(super) fn total(counts: impl IntoIterator<Item = u32>) -> usize {
    counts.into_iter().fold(0, u32::saturating_add) as usize
}
