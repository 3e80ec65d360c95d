use super::options::Options;
use super::{LazyLoader, Phrase, Recording};
use crate::error::Result;
use crate::results::LongResults;
use crate::stub::Language;
use crate::wire::{Caching, Delivery, Joining};

/// Configures a [`LazyLoader`]. Build one and clone it for each conversation.
#[derive(Clone, Debug)]
#[must_use]
pub struct LoaderBuilder(pub(super) Options);

impl LoaderBuilder {
    /// Sets all that a small or local model needs, given the size of its context. Call it before any other option.
    ///
    /// Tools are [declared](Delivery::Append), in a form that Ollama and llama.cpp keep. The index takes at most a tenth of
    /// the context. Loaded tools take at most a fifth, and those that were used longest ago make room. A result that
    /// has over a quarter is [shortened](LongResults).
    pub fn small_model(self, context_tokens: usize) -> Self {
        let (tokens, usual) = (u32::try_from(context_tokens).unwrap_or(u32::MAX), LongResults::new());
        let over = usual.0.over.min(tokens / 4);
        let mut small =
            self.delivery(Delivery::Append).long_results(usual.over(over).show((over / 4).max(200)));
        small.0.context_tokens = Some(tokens);
        // Many chat templates insist on alternating roles.
        small.0.joining = small.0.dialect.map_or(Joining::ByModel, |_| Joining::Always);
        let share = small.0.tools_share();
        small.loaded_token_cap(share)
    }

    /// With `false`, every tool must be loaded before it is called. By default, [proxy delivery](Delivery::Proxy) lets
    /// the model call most tools from a signature, such as `git__log(repo, count?:int=10)`. No other delivery can.
    ///
    /// Such a call passes the same policy and validation as any other, and is refused if it has a key that the schema
    /// does not list. A tool must still be loaded if it may destroy something, if its signature hides a required argument,
    /// or if a rule says that it is to be [read first](crate::gate::Rule::read_first).
    pub fn signatures(mut self, enabled: bool) -> Self {
        self.0.signatures = enabled;
        self
    }

    /// Moves the index out of the search tool's description, which some servers limit. [`prepare`](LazyLoader::prepare)
    /// then writes it at the end of the system text, and [`step`](LazyLoader::step) makes it the first addition.
    /// Conversations share it in the cache only if they share their system text.
    ///
    /// By default that is done only with [signatures](Self::signatures) in OpenAI's dialects.
    pub fn index_outside_tools(mut self, enabled: bool) -> Self {
        self.0.index_outside_tools = Some(enabled);
        self
    }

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

    /// With `true`, writes each entry at the end of the user's message or the result before it, for servers that insist on
    /// alternating roles. With `false`, each is the user's text after them.
    ///
    /// By default an entry joins only a result, and does not for Claude, which may take it for an injection there.
    pub fn join_entries(mut self, enabled: bool) -> Self {
        self.0.joining = if enabled { Joining::Always } else { Joining::Never };
        self
    }

    /// Runs a valid call of a permitted tool that is not loaded, in place of replying with its schema.
    /// With [`signatures`](Self::signatures) the model knows such a tool's parameters, and need not guess them.
    /// It does not apply to a tool that must be read first, or that could not be called from its signature.
    pub fn run_unloaded(mut self, enabled: bool) -> Self {
        self.0.run_unloaded = enabled;
        self
    }

    /// By default a request gets cache markers wherever its model is known to take them. With `true`, so does a Bedrock
    /// request that does not name its model. With `false`, only your own markers are sent.
    pub fn cache_markers(mut self, enabled: bool) -> Self {
        self.0.caching = if enabled { Caching::On } else { Caching::Off };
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

    /// Sets which results are sent in short, for the model to read on with `read_result`. By default those are a
    /// registered tool's results of over 8,000 tokens. With `None` all are sent whole, and that tool is not declared.
    pub fn long_results(mut self, sizes: impl Into<Option<LongResults>>) -> Self {
        self.0.long_results = sizes.into().map(|sizes| sizes.0);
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
        self.0.validate()?;
        Ok(LazyLoader::with(self.0))
    }
}
