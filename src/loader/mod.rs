//! One conversation's append-only list of tools, and the check on its calls.

mod advance;
mod align;
mod answers;
mod builder;
mod check;
mod delivery;
mod index;
mod names;
mod notices;
mod opening;
mod prepare;
mod preview;
mod query;
#[cfg(feature = "eval")]
mod replay;
mod report;
mod request;
mod route;
mod saved;
mod search;
mod state;
mod verdict;
mod wording;

use std::collections::BTreeSet;

use builder::Options;
pub use builder::{LoaderBuilder, Recording};
pub use prepare::{Prepared, Step};
pub use preview::Request;
pub use report::Report;
use route::Route;
use state::State;
pub use verdict::{Call, Verdict};
pub use wording::Phrase;

use crate::error::{Error, ErrorKind, Result};
use crate::event::Outcome;
use crate::event::{Event, EventKind, OutcomeEvent};
use crate::gate::{Agent, Gate, Reason};
use crate::text;
use crate::wire::{Dialect, Reply, ToolCall};

/// What one conversation has been shown, and where in the prompt each entry went.
///
/// The cycle is [`prepare`](Self::prepare) (or [`step`](Self::step)), send, [`check`](Self::check) each call,
/// run it, and [`record`](Self::record) the outcome. The loader never runs a tool and keeps no messages.
///
/// ```
/// use serde_json::json;
/// use tool_attention::{Agent, Dialect, Gate, LazyLoader, Outcome, ToolCall, ToolRegistry, Verdict};
///
/// let tools = json!([{"name": "now", "description": "Get the time."}]);
/// let gate = Gate::new(ToolRegistry::builder().server("clock", &tools)?.build()?);
/// let (agent, mut loader) = (Agent::new(), LazyLoader::new(Dialect::OpenAiChat));
///
/// let request = json!({"messages": [{"role": "user", "content": "What time is it?"}]});
/// let prepared = loader.prepare(&gate, &agent, &request)?;
/// assert_eq!(prepared.body()["tools"][0]["function"]["name"], "clock__now");
///
/// let Verdict::Run(call) = loader.check(&gate, &agent, &ToolCall::new("c1", "clock__now", json!({}))) else { panic!() };
/// assert_eq!(call.tool(), "clock/now");
/// loader.record(call.id(), Outcome::Succeeded)?;
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct LazyLoader(State);

impl LazyLoader {
    /// A loader with proxy delivery and the defaults. `None` makes one for [`step`](Self::step) alone.
    pub fn new(dialect: impl Into<Option<Dialect>>) -> Self {
        Self(State::new(Options::new(dialect.into())))
    }

    /// Starts a loader with options of your choice.
    pub fn builder(dialect: impl Into<Option<Dialect>>) -> LoaderBuilder {
        LoaderBuilder(Options::new(dialect.into()))
    }

    /// The dialect that the loader was made for, which a restored one remembers.
    pub fn dialect(&self) -> Option<Dialect> {
        self.0.options.dialect
    }

    /// Rules on a call, direct or through `call_tool`, and answers searches.
    ///
    /// Checking a call again before the next request gives the same verdict, unless the policy now says otherwise.
    /// Once its outcome is [recorded](Self::record) it is refused, until a request with another history is prepared.
    /// So a host that resumes runs nothing twice if it checks the response's calls before it prepares the next request.
    pub fn check(&mut self, gate: &Gate, agent: &Agent, call: &ToolCall) -> Verdict {
        self.0.check(gate, agent, call)
    }

    /// Notes how a call that ran has ended, which is what preconditions read.
    /// Where a server gives several calls one id, record them in their order, and before the next round's are checked.
    ///
    /// # Errors
    /// If no call with this id was let through, so that a refused call can satisfy no precondition.
    pub fn record(&mut self, call_id: &str, outcome: Outcome) -> Result<()> {
        let state = &mut self.0;
        let mut cleared: Vec<_> =
            state.calls.iter_mut().filter(|call| call.id == call_id && call.was_cleared()).collect();
        // Where a server repeats an id, outcomes are taken to be for the latest round, in its calls' order.
        let unfinished = (0..).zip(&cleared).filter(|(_, call)| call.outcome.is_none());
        let unfinished =
            unfinished.min_by_key(|(_, call)| std::cmp::Reverse(call.position)).map(|(at, _)| at);
        let call = unfinished.or(cleared.len().checked_sub(1)).and_then(|at| cleared.get_mut(at));
        let call = call.ok_or_else(|| not_found(call_id, "was let through"))?;
        let (tool, is_news) = (call.tools.first().cloned(), call.outcome.replace(outcome) != Some(outcome));
        state
            .confirmations
            .retain(|confirmation| !confirmation.approved || confirmation.call.sent.address.id != call_id);
        if let Some(tool) = tool.filter(|_| is_news) {
            state.emit(|_| EventKind::Outcome(OutcomeEvent { call_id: call_id.to_owned(), tool, outcome }));
        }
        Ok(())
    }

    /// The calls that await [`approve`](Self::approve) or [`deny`](Self::deny). They survive a save and a retry,
    /// and lapse when the conversation moves on.
    pub fn pending(&self) -> Vec<Call> {
        let waiting = self.0.confirmations.iter().filter(|confirmation| !confirmation.approved);
        waiting.map(|confirmation| Call(Box::new(confirmation.call.clone()))).collect()
    }

    /// Approves exactly this call with exactly these arguments, once. The policy is checked again,
    /// so the result is the call to run, or else the refusal to give the model.
    ///
    /// # Errors
    /// If the call does not await confirmation.
    pub fn approve(&mut self, gate: &Gate, agent: &Agent, call: &Call) -> Result<Result<Call, Reply>> {
        self.awaiting(call)?.approved = true;
        match self.check(gate, agent, &call.sent()) {
            Verdict::Run(call) => Ok(Ok(call)),
            Verdict::Reply(refusal) => Ok(Err(refusal)),
            // The name now leads to another tool, which the approval does not cover.
            Verdict::Confirm(_) | Verdict::Pass(_) => Ok(Err(self.0.deny(call, "The tool has changed."))),
        }
    }

    /// Denies a call, and returns the reply that tells the model `reason`.
    ///
    /// # Errors
    /// If the call does not await confirmation.
    pub fn deny(&mut self, call: &Call, reason: &str) -> Result<Reply> {
        self.awaiting(call)?;
        Ok(self.0.deny(call, reason))
    }

    fn awaiting(&mut self, call: &Call) -> Result<&mut state::Confirmation> {
        let found = self
            .0
            .confirmations
            .iter_mut()
            .find(|confirmation| !confirmation.approved && confirmation.call == *call.0);
        found.ok_or_else(|| not_found(call.id(), "awaits confirmation"))
    }

    /// Loads a tool with the next request, if the policy then allows it. `name` is an id, a wire name or an unambiguous short name.
    ///
    /// # Errors
    /// If no tool, or more than one, has that name.
    pub fn prefetch(&mut self, gate: &Gate, name: impl AsRef<str>) -> Result<()> {
        let (tools, name) = (gate.registry().tools(), name.as_ref());
        let found = gate
            .registry()
            .position(name)
            .map_or_else(|| names::resolve(gate.registry(), name, |_| true), |tool| vec![tool]);
        let ids: Vec<_> =
            found.iter().take(10).filter_map(|&tool| tools.get(tool)).map(|tool| tool.id()).collect();
        let [id] = ids.as_slice() else {
            let problem = if ids.is_empty() { "no tool".into() } else { format!("several tools: {ids:?}") };
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("`{}` names {problem}", text::excerpt(name, 200)),
            ));
        };
        self.0.queue.push(((*id).clone(), Reason::Prefetched));
        Ok(())
    }

    /// Whether the model can see the current definition of the tool with this id.
    pub fn is_loaded(&self, gate: &Gate, id: impl AsRef<str>) -> bool {
        gate.registry().get(id).is_some_and(|tool| self.0.is_loaded(tool))
    }

    /// The texts that checking `call` needs [vectors](Gate::with_vectors) for. Only a search has any.
    pub fn search_texts_to_embed(&self, gate: &Gate, call: &ToolCall) -> Vec<String> {
        match self.0.route(gate.registry(), call) {
            Route::Search(query) => {
                query.scored_text().map(|text| gate.ranker.texts_to_embed(&text)).unwrap_or_default()
            }
            _ => Vec::new(),
        }
    }

    /// Says that the next request's history is compacted or truncated. Unused tools are then dropped, and the others delivered again.
    ///
    /// The loader notices most compactions itself. It cannot see one that the provider makes silently,
    /// and takes a summary that follows the first message, with nothing after it, for a branch.
    pub fn announce_compaction(&mut self) {
        self.0.history.compaction_announced = true;
    }

    /// A loader for a sub-agent that continues this history. It has none of the parent's pending calls or events.
    ///
    /// ```
    /// # let loader = tool_attention::LazyLoader::new(None);
    /// let reader = loader.fork().limit_scopes(["read"]);
    /// ```
    #[must_use]
    pub fn fork(&self) -> Self {
        Self(State { confirmations: Vec::new(), events: Vec::new(), ..self.0.clone() })
    }

    /// As [`fork`](Self::fork), for a sub-agent that starts a history of its own. Nothing is loaded in it, and the
    /// parent's calls satisfy neither a precondition nor its negation.
    #[must_use]
    pub fn fork_fresh(&self) -> Self {
        let mut settled = self.0.all_facts(None);
        settled.succeeded_elsewhere.append(&mut settled.succeeded);
        Self(State { settled, aliases: self.0.aliases.clone(), ..State::new(self.0.options.clone()) })
    }

    /// Lets only these of the agent's scopes count from now on, in this loader and its forks. A later limit can only
    /// narrow an earlier one. Tools that require no scope stay usable; a narrower role takes those away.
    #[must_use]
    pub fn limit_scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let ceiling = &mut self.0.settled.scope_ceiling;
        let scopes: BTreeSet<String> = scopes.into_iter().map(Into::into).collect();
        *ceiling = Some(ceiling.as_ref().map(|own| own & &scopes).unwrap_or(scopes));
        self
    }

    /// The events since the last call, stamped with `now` in seconds since 1970. There are none unless
    /// [recording](LoaderBuilder::recording) is on.
    pub fn take_events(&mut self, now: u64) -> Vec<Event> {
        self.0.events.drain(..).map(|event| Event { time: now, ..event }).collect()
    }
}

impl State {
    /// Builds an event only if something will read it.
    fn emit(&mut self, kind: impl FnOnce(&Self) -> EventKind) {
        let records = self.options.recording != Recording::Off;
        if records || crate::event::is_traced() {
            let event = Event::new(self.role.clone(), self.options.shadow, kind(self));
            event.trace();
            self.events.extend(records.then_some(event));
        }
    }
}

fn not_found(call_id: &str, state: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("no call with the id `{}` {state}", text::excerpt(call_id, 200)))
}
