use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::state::State;
use super::wording::{SCRIPT_TOOL, Wording};
use super::{LazyLoader, Phrase};
use crate::error::{Error, ErrorKind, Result};
use crate::registry::is_wire_name;
use crate::stub::Language;
use crate::wire::{Delivery, Dialect};

/// What a loader's [events](super::LazyLoader::take_events) hold.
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

/// Fixed for the life of a conversation, and saved with it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Options {
    pub dialect: Option<Dialect>,
    pub delivery: Delivery,
    pub wording: Wording,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub host_tools: BTreeSet<String>,
    pub search: bool,
    pub string_arguments: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub join_entries: bool,
    pub run_unloaded: bool,
    pub cache_markers: bool,
    pub shadow: bool,
    pub loaded_token_cap: u32,
    pub utilisation_floor: f64,
    pub scripts: Option<Language>,
    pub allowed_callers: Vec<String>,
    pub recording: Recording,
}

impl Options {
    pub fn new(dialect: Option<Dialect>) -> Self {
        Self {
            dialect,
            delivery: Delivery::Proxy,
            wording: Wording::default(),
            host_tools: BTreeSet::new(),
            search: true,
            string_arguments: false,
            join_entries: false,
            run_unloaded: false,
            cache_markers: false,
            shadow: false,
            loaded_token_cap: 30_000,
            utilisation_floor: 0.3,
            scripts: None,
            allowed_callers: Vec::new(),
            recording: Recording::Off,
        }
    }

    /// Whether the delivery can put a tool in front of the model unasked.
    pub fn loads_ahead(&self) -> bool {
        !matches!(self.delivery, Delivery::Deferred | Delivery::ProviderSearch)
    }

    /// Whether searches come to us, and not to the provider or to nobody.
    pub fn answers_searches(&self) -> bool {
        self.search && !self.shadow && self.delivery != Delivery::ProviderSearch
    }

    pub fn validate(&self) -> Result<(), String> {
        let Self { dialect, delivery, .. } = *self;
        let dialect_name =
            dialect.map_or("a loader without a dialect".into(), |dialect| format!("the {dialect} dialect"));
        if !dialect.map_or(matches!(delivery, Delivery::Proxy | Delivery::Append), |dialect| {
            dialect.supports(delivery)
        }) {
            return Err(format!(
                "{dialect_name} has no {delivery} delivery; proxy and append work everywhere"
            ));
        }
        if !self.allowed_callers.is_empty()
            && !matches!(dialect, Some(Dialect::Anthropic | Dialect::OpenAiResponses))
        {
            return Err(format!("{dialect_name} has no `allowed_callers`"));
        }
        if self.join_entries && !matches!(dialect, Some(Dialect::OpenAiChat | Dialect::Bedrock)) {
            return Err(format!("`join_entries` is for openai-chat and bedrock, and not for {dialect_name}"));
        }
        if !self.loads_ahead() && (!self.search || self.shadow) {
            return Err(format!(
                "{delivery} delivery reveals tools only by search, which is off or shadowed"
            ));
        }
        if delivery == Delivery::ProviderSearch && self.scripts.is_some() {
            return Err("the provider's search cannot deliver stubs, so scripts need another delivery".into());
        }
        let names = [self.wording.search_name.as_str(), &self.wording.call_name];
        if let Some(name) =
            names.into_iter().find(|name| !is_wire_name(name) || name.contains("__") || *name == SCRIPT_TOOL)
        {
            return Err(format!(
                "`{name}` cannot name a tool of the gate's: use up to 64 letters, digits, `-` and single `_`, but not `{SCRIPT_TOOL}`"
            ));
        }
        if self.wording.search_name == self.wording.call_name {
            return Err("the search tool and the call tool need different names".into());
        }
        if let Some(name) = names.into_iter().find(|name| self.search && self.host_tools.contains(*name)) {
            return Err(format!(
                "`{name}` is both the host's tool and the gate's; rename one, the gate's with `tool_names`"
            ));
        }
        if !(0.0..=1.0).contains(&self.utilisation_floor) {
            return Err(format!(
                "the utilisation floor is {}, but must lie in 0..=1",
                self.utilisation_floor
            ));
        }
        Ok(())
    }
}

/// Configures a [`LazyLoader`]. Build one and clone it for each conversation.
#[derive(Clone, Debug)]
#[must_use]
pub struct LoaderBuilder(pub(super) Options);

impl LoaderBuilder {
    /// Sets where newly loaded tools are written. The default is [`Delivery::Proxy`].
    pub fn delivery(mut self, delivery: Delivery) -> Self {
        self.0.delivery = delivery;
        self
    }

    /// With `false` there is no search tool, and so every permitted tool is sent in full. Calls are still checked.
    pub fn search(mut self, enabled: bool) -> Self {
        self.0.search = enabled;
        self
    }

    /// Renames `find_tools` and `call_tool`.
    pub fn tool_names(mut self, search: impl Into<String>, call: impl Into<String>) -> Self {
        self.0.wording.search_name = search.into();
        self.0.wording.call_name = call.into();
        self
    }

    /// Names tools that are the host's own, so that their calls get [`Pass`](super::Verdict::Pass). [`step`](LazyLoader::step)
    /// cannot see them otherwise. `prepare` reads them from each request, and takes none of these for a copy of a registered tool
    /// by its description. A name of the form `server__tool` always means the registered one.
    pub fn host_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.host_tools = names.into_iter().map(Into::into).collect();
        self
    }

    /// Replaces a text that the model reads.
    pub fn phrase(mut self, phrase: Phrase, text: impl Into<String>) -> Self {
        self.0.wording.phrases.insert(phrase, text.into());
        self
    }

    /// Declares the arguments of `call_tool` as JSON text, for models whose strict decoding empties an open object.
    /// Both forms are accepted either way.
    pub fn string_arguments(mut self, enabled: bool) -> Self {
        self.0.string_arguments = enabled;
        self
    }

    /// Writes each entry at the end of the user's message or the result before it, in place of a user message of its own.
    /// For [OpenAI-compatible](Dialect::OpenAiChat) servers that insist on alternating roles, or that drop the model's
    /// reasoning at each user message, and for [Bedrock](Dialect::Bedrock) models that take no text beside a result.
    pub fn join_entries(mut self, enabled: bool) -> Self {
        self.0.join_entries = enabled;
        self
    }

    /// Runs a valid call of a permitted tool that is not loaded, in place of replying with its schema.
    pub fn run_unloaded(mut self, enabled: bool) -> Self {
        self.0.run_unloaded = enabled;
        self
    }

    /// Marks the ends of the tools and of the history for Anthropic's and Bedrock's caches, within their limit.
    /// The other providers cache without markers.
    pub fn cache_markers(mut self, enabled: bool) -> Self {
        self.0.cache_markers = enabled;
        self
    }

    /// Sends every permitted tool, while reports and events say what the gate would have loaded and missed.
    /// The policy is enforced as usual.
    pub fn shadow(mut self, enabled: bool) -> Self {
        self.0.shadow = enabled;
        self
    }

    /// Stops loading ahead once the loaded definitions reach this many tokens. Searches still load,
    /// and nothing is evicted before a compaction. The default is 30,000.
    pub fn loaded_token_cap(mut self, tokens: usize) -> Self {
        self.0.loaded_token_cap = u32::try_from(tokens).unwrap_or(u32::MAX);
        self
    }

    /// Sets the utilisation under which a request is [crowded](super::Report::is_crowded). The default is 0.3.
    pub fn utilisation_floor(mut self, floor: f64) -> Self {
        self.0.utilisation_floor = floor;
        self
    }

    /// Declares `run_script`, and delivers loaded tools as stubs in `language`. Direct calls stay available.
    pub fn scripts(mut self, language: Language) -> Self {
        self.0.scripts = Some(language);
        self
    }

    /// Writes `allowed_callers` on the tools, for the code execution of Anthropic and of OpenAI Responses.
    /// The values are the provider's, such as `direct` and `programmatic`.
    pub fn allowed_callers(mut self, callers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.allowed_callers = callers.into_iter().map(Into::into).collect();
        self
    }

    /// Keeps events until the host [takes](LazyLoader::take_events) them.
    pub fn recording(mut self, recording: Recording) -> Self {
        self.0.recording = recording;
        self
    }

    /// Finishes the loader.
    ///
    /// # Errors
    /// If the dialect lacks the delivery or an option, a tool name is illegal, or two options conflict.
    pub fn build(self) -> Result<LazyLoader> {
        self.0.validate().map_err(|cause| Error::new(ErrorKind::Configuration, cause))?;
        Ok(LazyLoader(State::new(self.0)))
    }
}
