//! What one conversation has been shown, and the check on its calls.

mod batches;
mod builder;
mod calls;
mod changes;
mod history;
pub(crate) mod host_tools;
pub(crate) mod options;
mod plan;
mod prepare;
mod preview;
pub(crate) mod prompt;
mod report;
mod results;
mod saved;
pub(crate) mod search;
pub(crate) mod shown;

pub use batches::{Batch, Batches, Round};
pub use builder::LoaderBuilder;
use history::History;
use host_tools::HostTools;
use options::Options;
pub use prepare::{Prepared, Step};
pub use preview::Request;
pub use prompt::Phrase;
use prompt::Prompt;
pub use report::Report;
use search::SearchQuery;

pub use crate::calls::{Approval, Call, ConfirmationReason, Remember, Verdict};
use crate::calls::{Calls, Route};
use crate::error::{Error, ErrorKind, Result};
use crate::event::Event;
use crate::event_queue::EventQueue;
pub use crate::event_queue::Recording;
use crate::gate::{Gate, Reason};
use crate::registry::names;
use crate::results::Results;
use crate::wire::{Dialect, ToolCall};

/// What one conversation has been shown, and where in the prompt each entry went.
///
/// The loader never runs a tool and keeps no messages. Each round goes in this order:
///
/// 1. If the history did more than grow, say so: [`announce_compaction`](Self::announce_compaction),
///    [`announce_rewrite`](Self::announce_rewrite), [`announce_branch`](Self::announce_branch) or
///    [`switch_to`](Self::switch_to).
/// 2. [`prepare`](Self::prepare) the request, and send it.
/// 3. [`receive`](Self::receive) the response, and [advance](Batches::advance) its batches until they are done.
/// 4. Add the round's [messages](Round::messages) to your history.
///
/// A framework with message types of its own uses [`step`](Self::step) for 2. One that dispatches calls itself
/// uses [`check`](Self::check) and [`record_call`](Self::record_call) for 3.
///
/// ```
/// use serde_json::json;
/// use tool_attention::{Agent, Batch, Dialect, Gate, LazyLoader, Outcome, ToolRegistry};
///
/// let tools = json!([{"name": "get_time", "description": "Get the time."}]);
/// let gate = Gate::new(ToolRegistry::builder().server("clock", &tools)?.build()?);
/// let (agent, mut loader) = (Agent::new(), LazyLoader::new(Dialect::OpenAiChat));
///
/// let request = json!({"messages": [{"role": "user", "content": "What time is it?"}]});
/// let prepared = loader.prepare(&gate, &agent, &request)?;
/// assert_eq!(prepared.body()["tools"][0]["function"]["name"], "clock__get_time");
///
/// let call = json!({"id": "c1", "type": "function", "function": {"name": "clock__get_time", "arguments": "{}"}});
/// let message = json!({"role": "assistant", "tool_calls": [call]});
/// let mut batches = loader.receive(&json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]}))?;
/// let Batch::Run(calls) = batches.advance(&mut loader, &gate, &agent)? else { panic!() };
/// batches.answer(calls[0].reply("12:00"), Outcome::Succeeded)?;
/// let Batch::Done(round) = batches.advance(&mut loader, &gate, &agent)? else { panic!() };
/// assert_eq!(round.messages()[1]["content"], "12:00");
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct LazyLoader {
    revision: u64,
    options: Options,
    history: History,
    host_tools: HostTools,
    prompt: Prompt,
    calls: Calls,
    results: Results,
    events: EventQueue,
}

impl LazyLoader {
    /// A loader with proxy delivery and the defaults. `None` makes one for [`step`](Self::step) alone.
    pub fn new(dialect: impl Into<Option<Dialect>>) -> Self {
        Self::with(Options::new(dialect.into()))
    }

    /// Starts a loader with options of your choice.
    pub fn builder(dialect: impl Into<Option<Dialect>>) -> LoaderBuilder {
        LoaderBuilder(Options::new(dialect.into()))
    }

    fn with(options: Options) -> Self {
        Self {
            revision: 0,
            events: EventQueue::new(options.recording, options.shadow),
            options,
            history: History::default(),
            host_tools: HostTools::default(),
            prompt: Prompt::default(),
            calls: Calls::default(),
            results: Results::default(),
        }
    }

    /// Every change goes through here, so that it raises the [revision](Self::revision).
    fn edit(&mut self) -> &mut Self {
        self.revision = self.revision.saturating_add(1);
        self
    }

    fn require_dialect(&self) -> Result<Dialect> {
        let missing = || Error::new(ErrorKind::Configuration, "this loader has no dialect, so use `step`");
        self.options.dialect.ok_or_else(missing)
    }

    /// The loader's dialect, which a restored one remembers.
    pub fn dialect(&self) -> Option<Dialect> {
        self.options.dialect
    }

    /// Loads a tool with the next request, if the policy then allows it. `name` is an id, a wire name or an unambiguous short name.
    ///
    /// # Errors
    /// If no tool, or more than one, has that name.
    pub fn prefetch(&mut self, gate: &Gate, name: impl AsRef<str>) -> Result<()> {
        let tool = &gate.registry().tools()[names::find(gate.registry(), name.as_ref())?];
        self.edit().prompt.enqueue(tool.id(), Reason::Prefetched);
        Ok(())
    }

    /// Whether the model can see the current definition of the tool with this id.
    pub fn is_loaded(&self, gate: &Gate, id: impl AsRef<str>) -> bool {
        gate.registry().get(id).is_some_and(|tool| self.prompt.is_loaded(&self.options, tool, u64::MAX))
    }

    /// The texts that checking `call` needs [vectors](Gate::with_vectors) for. Only a search has any.
    pub fn search_texts_to_embed(&self, gate: &Gate, call: &ToolCall) -> Vec<String> {
        let Route::Search(arguments) = self.host_tools.route(&self.options, gate.registry(), call) else {
            return Vec::new();
        };
        let text = SearchQuery::parse(&arguments).ok().and_then(|query| query.scored_text());
        text.map(|text| gate.ranker.texts_to_embed(&text)).unwrap_or_default()
    }

    /// The events since the last call, stamped with `now` in seconds since 1970. There are none unless
    /// [recording](LoaderBuilder::recording) is on. Past 16 MiB the oldest are dropped.
    pub fn take_events(&mut self, now: u64) -> Vec<Event> {
        self.edit().events.take(now)
    }
}
