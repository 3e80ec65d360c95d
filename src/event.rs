//! What the gate did, for logs and audits. Write one event a line as JSON.
//!
//! A loader keeps events when [recording](crate::loader::LoaderBuilder::recording) is on. With the `tracing`
//! feature each is also emitted at debug level, under the target `tool_attention`.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::gate::{Decision, Reason};
use crate::json;
use crate::registry::ToolId;
use crate::wire::{Refusal, TokenUsage};

/// Fields and kinds of event that were added later keep this version, since they change the meaning of no older line.
pub(crate) const FORMAT: u32 = 1;
/// The label that says whose cache and prices apply.
pub(crate) const MODEL_LABEL: &str = "model";

/// What a loader's [events](crate::LazyLoader::take_events) hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Recording {
    /// No events are kept.
    #[default]
    Off,
    /// Tools, reasons, scores, tokens and outcomes, but no user text, query or arguments.
    Decisions,
    /// Also the user's latest message, search queries, and the names and arguments that the model sent.
    WithContent,
}

/// One selection, search, call or outcome, or the tokens of one response.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// The format's version.
    #[serde(deserialize_with = "known_version")]
    pub version: u32,
    /// When the host took the event, in seconds since 1970.
    pub time: u64,
    /// The agent's role.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// Whether the loader was in shadow mode.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shadow: bool,
    /// The host's [labels](crate::LazyLoader::set_label), such as the conversation, the tenant and the model.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// What an [`Event`] is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// A request was prepared. A retry has no event.
    Request(RequestEvent),
    /// The model searched.
    Search(SearchEvent),
    /// A call was ruled on. One that needs confirmation has a second event when that is given or denied.
    Call(CallEvent),
    /// The host recorded how a call ended.
    Outcome(OutcomeEvent),
    /// The host recorded the tokens that the provider billed for a response.
    Usage(UsageEvent),
    /// A long result was sent in short, for the first time.
    Shortened(ShortenedEvent),
    /// The model read on in a long result.
    Read(ReadEvent),
}

/// What was selected for a request. Tokens are estimates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RequestEvent {
    /// The tools that this request loaded, or in shadow mode would have.
    pub loaded: Vec<Decision>,
    /// The withheld tools that fit best.
    pub runners_up: Vec<Decision>,
    /// How many tools were withheld for each reason.
    pub withheld: BTreeMap<Reason, usize>,
    /// The tokens of each definition that the request carries, from this or an earlier load.
    pub sent: BTreeMap<ToolId, usize>,
    /// The tokens of all that the model reads about tools.
    pub tool_tokens: usize,
    /// What that comes to with the gate on. It differs from `tool_tokens` only in shadow mode.
    pub gated_tokens: usize,
    /// What that comes to with every permitted tool sent.
    pub catalogue_tokens: usize,
    /// Why the request does not start with the one before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix_break: Option<PrefixBreak>,
    /// Whether TF-IDF stood in for the scorer.
    pub scorer_failed: bool,
    /// The user's latest message, if content is recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

/// What a search found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SearchEvent {
    /// The id of the model's call.
    pub call_id: String,
    /// The tools that it loaded.
    pub loaded: Vec<Decision>,
    /// How many permitted tools matched.
    pub matches: usize,
    /// Whether TF-IDF stood in for the scorer.
    pub scorer_failed: bool,
    /// The query, if content is recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
}

/// How a call was ruled on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallEvent {
    /// The id of the model's call.
    pub call_id: String,
    /// The real tool, also behind a proxy or script call. `None` if the call names none.
    pub tool: Option<ToolId>,
    /// How the call was made.
    pub via: Via,
    /// What became of it.
    pub ruling: Ruling,
    /// Whether the tool was loaded, or could be called from its signature. In shadow mode, `false` is a miss that the gate would have had.
    pub ready: bool,
    /// Whether the model had only the tool's signature.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_signature: bool,
    /// How often this very call was refused for the same reason before.
    pub repeats: usize,
    /// How many arguments were converted from strings.
    pub repairs: usize,
    /// The call rules and call checks behind the ruling: the one that refused, or all that asked for confirmation.
    /// For a call that ran without, the rules that waived it or that a remembered approval answered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<String>,
    /// Whether a remembered approval let the call run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub remembered: bool,
    /// Whether this refusal takes back an earlier event's ruling, which had let the call through.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withdrawn: bool,
    /// The error of a call check that failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check_error: Option<String>,
    /// The name that the model called, if content is recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The JSON that the model sent, if content is recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<String>,
}

/// How a call ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OutcomeEvent {
    /// The id of the model's call.
    pub call_id: String,
    /// The real tool.
    pub tool: ToolId,
    /// What the host recorded.
    pub outcome: Outcome,
    /// Whether the model had only the tool's signature when it made the call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_signature: bool,
}

/// How much of a long result was held back. Tokens are estimates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ShortenedEvent {
    /// The id of the call that the result answers.
    pub call_id: String,
    /// The real tool.
    pub tool: ToolId,
    /// The tokens of the short form.
    pub shown_tokens: usize,
    /// How many more the whole result has.
    pub held_back_tokens: usize,
}

/// A call of `read_result` that found its result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReadEvent {
    /// The id of the model's call.
    pub call_id: String,
    /// The tool that returned the result.
    pub tool: ToolId,
}

/// The tokens of one response.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UsageEvent {
    /// What the provider reported.
    pub billed: TokenUsage,
    /// The input tokens that repeat the last request whose usage was recorded, and so should have come from the cache.
    pub expected_cache_read: u64,
    /// An estimate of what the provider would have reported with every permitted tool sent.
    /// It is all zeros for a request that only a search made necessary.
    pub ungated: TokenUsage,
}

/// How a call that ran has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The tool did its work. Only this satisfies a precondition.
    Succeeded,
    /// The tool reported an error, or the call never reached it.
    Failed,
    /// The call timed out or lost its connection, so it may have taken effect. It satisfies neither a precondition nor its negation.
    Unknown,
}

impl Outcome {
    /// As the model is told it.
    pub(crate) fn in_words(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Unknown => "may have succeeded",
        }
    }
}

/// The path by which a call arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Via {
    /// By the tool's own name.
    Direct,
    /// Through `call_tool`.
    Proxy,
    /// From a script that the host runs.
    Script,
    /// From code that the provider runs.
    ProviderCode,
}

/// What became of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ruling {
    /// It was let through.
    Run,
    /// It was held for confirmation.
    Confirm,
    /// It was let through after confirmation.
    Approved,
    /// It was refused.
    Refused(Refusal),
}

/// Why a request does not start with the one before it, and so misses some of the provider's cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PrefixBreak {
    /// A tool was written into `tools`, as append delivery does.
    ToolsAppended,
    /// A catalogue that was sent whole gained a tool, so the search tool was added. It happens once.
    CatalogueGrew,
    /// `tool_choice` changed, or named a tool that had to be added to `tools`.
    ToolChoice,
    /// The host changed its system text or its own tools, rewrote a message in place, or
    /// [switched](crate::LazyLoader::switch_to) the dialect or delivery.
    HostEdit,
    /// The history was compacted, truncated or edited.
    Compaction,
    /// The history went back to an earlier point.
    Branch,
    /// A message came before the model had answered, so Anthropic's tool blocks moved behind it. Only those are paid for again.
    Interrupted,
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    let version = u32::deserialize(deserializer)?;
    json::ensure_version("the event", version, FORMAT).map_err(de::Error::custom)?;
    Ok(version)
}
