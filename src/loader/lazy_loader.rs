//! The loader's methods. The other files of this folder do their work.

use serde_json::Value;

use super::check::Check;
use super::history::History;
use super::host_tools::HostTools;
use super::options::Options;
use super::prompt::{Prompt, narrow};
use super::search::SearchQuery;
use super::shown::{Given, Shown};
use super::{Batches, LoaderBuilder, Prepared, Request, Step, prepare, preview, save};
use crate::calls::{Announcement, Approval, Call, Calls, Remember, Route, Verdict};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Event, Outcome};
use crate::event_queue::EventQueue;
use crate::gate::{Agent, Explanation, Gate, Reason};
use crate::registry::names;
use crate::results::Results;
use crate::wire::{Delivery, Dialect, Digest, Message, Reply, TokenUsage, ToolCall};

/// What one conversation has been shown, and where in the prompt each entry went.
///
/// The loader never runs a tool and keeps no messages. Each round goes in this order:
///
/// 1. If the history did more than grow, say so: [`announce_compaction`](Self::announce_compaction),
///    [`announce_rewrite`](Self::announce_rewrite), [`announce_branch`](Self::announce_branch) or
///    [`switch_to`](Self::switch_to).
/// 2. [`prepare`](Self::prepare) the request, and send it.
/// 3. [`receive`](Self::receive) the response, and [advance](Batches::advance) its batches until they are done.
/// 4. Add the round's [messages](super::Round::messages) to your history.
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
    pub(super) revision: u64,
    pub(crate) options: Options,
    pub(super) history: History,
    pub(super) host_tools: HostTools,
    pub(crate) prompt: Prompt,
    pub(crate) calls: Calls,
    pub(crate) results: Results,
    pub(crate) events: EventQueue,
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

    pub(super) fn with(options: Options) -> Self {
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
    pub(super) fn edit(&mut self) -> &mut Self {
        self.revision = self.revision.saturating_add(1);
        self
    }

    pub(super) fn require_dialect(&self) -> Result<Dialect> {
        let missing = || Error::new(ErrorKind::Configuration, "this loader has no dialect, so use `step`");
        self.options.dialect.ok_or_else(missing)
    }

    /// The loader's dialect, which a restored one remembers.
    pub fn dialect(&self) -> Option<Dialect> {
        self.options.dialect
    }

    /// Returns `request` with the tools that the model should have. Call it before every request, also after tool results.
    ///
    /// The host keeps its own history, and earlier entries are put back where they were. Tools in the request that
    /// the registry does not know pass through; those that it knows are gated. A retry adds nothing, and
    /// Anthropic's request for a summary (`compaction`) leaves the loader as it was.
    ///
    /// # Errors
    /// If the body is not of the loader's dialect, the agent's role is not the policy's, a restriction
    /// misspells one of the request's own tools, `tool_choice` names a tool that
    /// the agent cannot use, the provider's limit on tools is passed, or the history has the short form of a
    /// [long result](crate::LongResults) in its place. The loader is then unchanged.
    pub fn prepare(&mut self, gate: &Gate, agent: &Agent, request: &Value) -> Result<Prepared> {
        if self.options.dialect.is_some_and(|dialect| dialect.wire().asks_for_summary(request)) {
            return prepare::body(&mut self.draft(), gate, agent, request);
        }
        self.transact(|draft| prepare::body(draft, gate, agent, request))
    }

    /// [`prepare`](Self::prepare) for a framework with message types of its own.
    ///
    /// `history` has one [`Message`] for each of the host's, and none of the earlier additions.
    /// The loader does not see the host's own tools here, so their calls are refused as unknown unless
    /// [`LoaderBuilder::host_tools`] names them.
    ///
    /// # Errors
    /// If the agent's role is not the policy's, a restriction misspells one of the host's tools, or the delivery needs a
    /// provider's JSON. The loader is then unchanged.
    pub fn step(&mut self, gate: &Gate, agent: &Agent, history: &[Message<'_>]) -> Result<Step> {
        let delivery = self.options.delivery;
        if !matches!(delivery, Delivery::Proxy | Delivery::Append) {
            return Err(Error::new(
                ErrorKind::Configuration,
                format!("{delivery} delivery writes a provider's JSON, so it needs `prepare`"),
            ));
        }
        self.transact(|draft| prepare::messages(draft, gate, agent, history))
    }

    /// Works on a draft, which replaces the loader only if all of `change` succeeds.
    fn transact<T>(&mut self, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut draft = self.draft();
        let result = change(&mut draft)?;
        draft.events.put_behind(std::mem::take(&mut self.events));
        draft.calls.commit(&self.calls);
        *self = draft;
        self.edit();
        Ok(result)
    }

    /// A copy without the waiting events, since a host may let many pile up.
    fn draft(&self) -> Self {
        Self {
            revision: self.revision,
            options: self.options.clone(),
            history: self.history.clone(),
            host_tools: self.host_tools.clone(),
            prompt: self.prompt.clone(),
            calls: self.calls.draft(),
            results: self.results.clone(),
            events: self.events.emptied(),
        }
    }

    /// Says why a tool is or is not offered in `request`, down to terms and signals.
    /// `id` is any name that [`prefetch`](Self::prefetch) takes.
    ///
    /// # Errors
    /// As for [`prepare`](Self::prepare) or [`step`](Self::step), and if there is no such tool.
    pub fn explain<'a>(
        &self,
        gate: &Gate,
        agent: &Agent,
        request: impl Into<Request<'a>>,
        id: impl AsRef<str>,
    ) -> Result<Explanation> {
        preview::explain(self.draft(), gate, agent, request.into(), id.as_ref())
    }

    /// The texts that preparing `request` needs [vectors](Gate::with_vectors) for.
    ///
    /// # Errors
    /// If a body is not of the loader's dialect.
    pub fn texts_to_embed<'a>(&self, gate: &Gate, request: impl Into<Request<'a>>) -> Result<Vec<String>> {
        preview::look_at(self.draft(), gate, request.into(), |_, conversation| {
            Ok(gate.texts_to_embed(conversation))
        })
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

    /// Takes the provider's whole response to the last request, and returns the batches that answer its calls.
    ///
    /// It notes why the model stopped, the response's id, its usage and the tools that the provider ran itself. An
    /// earlier response to the same request counts as dropped. Passing the same response again runs nothing twice.
    ///
    /// # Errors
    /// If the loader has no dialect, and as for [`Dialect::tool_calls`]. So the assistant's message alone is an error,
    /// since it hides that a call was cut off.
    pub fn receive(&mut self, response: &Value) -> Result<Batches> {
        let dialect = self.require_dialect()?;
        let Self { history, calls, events, .. } = self.edit();
        // A response that is no answer is billed all the same.
        let bill = |events: &mut EventQueue| {
            dialect.usage(response).into_iter().for_each(|usage| events.record_usage(usage))
        };
        let response = dialect.read_response(response).inspect_err(|_| bill(events))?;
        let id = response.id.as_deref().map(Digest::of_text);
        let items = dialect.items(&response.messages);
        let digest = items.iter().map(|item| item.digest).fold(id.unwrap_or_default(), Digest::then);
        let (number, is_new) = calls.receive(digest, id);
        if is_new {
            bill(events);
            history.receive(id.filter(|_| dialect == Dialect::OpenAiResponses), &items);
            calls.with_shared_counts(|calls| calls.ledger.add_provider_calls(&response.provider_calls));
        }
        let (messages, stop) = (Some(response.messages), response.stop);
        Ok(Batches { response: Some(number), messages, stop, ..Batches::new(response.calls) })
    }

    /// Rules on a call, direct or through `call_tool`, and answers searches. It is for a framework that dispatches
    /// calls itself; otherwise use [`receive`](Self::receive), which also runs them in a safe order.
    ///
    /// Checking a call again before the next request gives the same verdict, unless the policy now says otherwise.
    /// Once its outcome is [recorded](Self::record_call) it is refused, until a request with another history is
    /// prepared or a [new response is announced](Self::announce_response). So a host that resumes runs nothing twice.
    pub fn check(&mut self, gate: &Gate, agent: &Agent, call: &ToolCall) -> Verdict {
        match self.with_check(None, |check| check.check(gate, agent, call)) {
            Verdict::Run(cleared) if cleared.is_passed(gate) => {
                // The host need not record an outcome, so the call is held only as the proof of its approval.
                if cleared.reasons().is_empty() {
                    self.calls.unfinished.remove(cleared.0.number);
                }
                Verdict::Pass(call.clone())
            }
            verdict => verdict,
        }
    }

    /// Notes how a call that ran has ended, which is what preconditions read. A later outcome corrects an earlier one.
    ///
    /// # Errors
    /// If this loader did not let the call through.
    pub fn record_call(&mut self, call: &Call, outcome: Outcome) -> Result<()> {
        let Self { calls, events, .. } = self.edit();
        calls.conclude(calls.let_through(call).map(|record| record.number), call.id(), outcome, events)
    }

    /// As [`record_call`](Self::record_call), for a call of the current response that got [`Verdict::Pass`].
    /// Only a precondition on `host/NAME` and the audit need it.
    ///
    /// # Errors
    /// If this loader did not let the call through.
    pub fn record_pass(&mut self, call: &ToolCall, outcome: Outcome) -> Result<()> {
        let Self { calls, events, .. } = self.edit();
        let record = calls.ledger.find(call.id(), call.digest()).filter(|record| record.let_through);
        calls.conclude(record.map(|record| record.number), call.id(), outcome, events)
    }

    /// The calls that were let through and have no outcome, oldest first. After a crash these may have run, so find
    /// out or [record](Self::record_call) [`Outcome::Unknown`]. They show only if the loader was saved before they ran.
    ///
    /// Once the history moves on, the latest 256 stay listed.
    pub fn unfinished(&self) -> Vec<Call> {
        self.calls.unfinished.iter().cloned().collect()
    }

    /// The calls that await [`approve`](Self::approve) or [`deny`](Self::deny). They survive a save and a retry,
    /// and lapse when the conversation moves on.
    pub fn pending(&self) -> Vec<Call> {
        self.calls.pending.iter().cloned().collect()
    }

    /// Approves exactly this call with exactly these arguments, once. The policy is checked again,
    /// so the result is the call to run, or else the refusal to give the model. That is so too if a further rule has
    /// begun to ask since the person was asked. To cover later calls too, call [`remember`](Self::remember) first.
    ///
    /// # Errors
    /// If the call does not await confirmation.
    pub fn approve(&mut self, gate: &Gate, agent: &Agent, call: &Call) -> Result<Result<Call, Reply>> {
        self.with_check(None, |check| check.approve(gate, agent, call))
    }

    /// Denies a call, and returns the reply that tells the model `reason`.
    ///
    /// # Errors
    /// If the call does not await confirmation.
    pub fn deny(&mut self, call: &Call, reason: &str) -> Result<Reply> {
        self.with_check(None, |check| check.deny(call, reason))
    }

    /// Takes back a call that a check of your own objects to, after [`Run`](Verdict::Run) or [`Confirm`](Verdict::Confirm)
    /// and before the tool has run. The call then counts for no rule. Its event is a refusal that names `rule`,
    /// and the reply tells the model `reason`.
    ///
    /// # Errors
    /// If the call neither awaits confirmation nor was let through, or has an outcome.
    pub fn withdraw(&mut self, call: &Call, rule: &str, reason: &str) -> Result<Reply> {
        self.with_check(None, |check| check.withdraw(call, rule, reason))
    }

    /// Remembers a person's "always allow" for a call that awaits confirmation, as an [`Approval`] for the rest of
    /// the conversation. Then approve the call as usual, here or in its [`Batches`] or script.
    /// Other waiting calls that the approval covers run when they are checked again.
    ///
    /// # Errors
    /// If the call does not await confirmation, or a named argument is unknown, ambiguous or
    /// [too large](crate::limits::APPROVAL_BYTES). The call then still waits.
    pub fn remember(&mut self, gate: &Gate, call: &Call, remember: &Remember) -> Result<()> {
        self.edit().calls.awaiting_confirmation(call)?;
        Approval::new(gate, &call.0, remember).map(|approval| self.calls.approvals.add(approval))
    }

    /// The approvals that are remembered and have not ended, oldest first.
    pub fn approvals(&self, gate: &Gate) -> Vec<Approval> {
        self.calls.approvals.list.iter().filter(|approval| !approval.has_ended(gate)).cloned().collect()
    }

    /// Forgets an approval, so that the calls that it covered ask again. Returns whether it was remembered.
    pub fn revoke(&mut self, approval: &Approval) -> bool {
        self.edit().calls.approvals.revoke(approval)
    }

    /// `given` is what a [session](crate::Session) has handed out.
    pub(crate) fn with_check<T>(
        &mut self,
        given: Option<&Given>,
        act: impl FnOnce(&mut Check<'_>) -> T,
    ) -> T {
        let Self { options, history, host_tools, prompt, calls, results, events, .. } = self.edit();
        let shown = Shown { options, host_tools, prompt, is_stored: history.links.is_in_use, given };
        calls.with_shared_counts(|calls| act(&mut Check { calls, shown, results, events }))
    }

    /// Says that the next request's history is a summary or a shortened form of the last one. Successes then keep
    /// counting although their results are gone. Unused tools are dropped, and the others are delivered again.
    ///
    /// They count for as long as each request starts with all of the next one. Without this call, a success counts only
    /// while the history holds its call and its result unchanged. If you have dropped the last response,
    /// [say so](Self::announce_response) too, or its successes count as summarised.
    pub fn announce_compaction(&mut self) {
        self.announce(Announcement::Compaction);
    }

    /// Says that the next request's history is the last one's with messages rewritten in place, as when you clear old
    /// results, redact arguments or strip an editor's context. Successes keep counting, and tools stay loaded.
    ///
    /// It has no effect if the user's words or the number of results differ, since the history is then another branch.
    pub fn announce_rewrite(&mut self) {
        self.announce(Announcement::Rewrite);
    }

    /// Says that the next request's history is another branch of the conversation, however much it looks like the last
    /// one. Only the successes whose calls and results it holds count in it.
    pub fn announce_branch(&mut self) {
        self.announce(Announcement::Branch);
    }

    fn announce(&mut self, announcement: Announcement) {
        let history = &mut self.edit().history;
        history.announcement = history.announcement.max(announcement);
    }

    /// Says that the calls which are checked from now on come from a new response to the same request, and that the
    /// earlier response is dropped. Call it when you regenerate: where a server repeats ids, a new call otherwise looks
    /// like one that has already run or was denied. [`receive`](Self::receive) does this for you.
    pub fn announce_response(&mut self) {
        self.edit().calls.start_response();
        self.calls.ledger.received.clear();
    }

    /// Says that the last `count` messages of the next request are reminders or editor context, which you will not
    /// store. Entries and cache markers go before them, and they are not read as the user's request.
    ///
    /// Only plain text after the user's own message or the last results can be one. The loader notices such messages
    /// itself: at once if they are wrapped in tags, and otherwise from the second request on.
    pub fn announce_reminders(&mut self, count: usize) {
        let reminders = &mut self.edit().history.reminders;
        (reminders.announced, reminders.announced_none) = (narrow(count), count == 0);
    }

    /// Moves the conversation to another dialect or delivery. Call it after the last response's calls are answered,
    /// and give the next request its history in the new dialect.
    ///
    /// Successes keep counting if the translation has all of the user's words and all results. If you also shorten
    /// the history, [announce that](Self::announce_compaction).
    ///
    /// The ledger stays, and the tools in use are delivered again. `allowed_callers` are the old provider's, so a
    /// change of dialect drops them.
    ///
    /// # Errors
    /// If the dialect lacks the delivery, or an option conflicts with it. The loader is then unchanged.
    pub fn switch_to(&mut self, dialect: impl Into<Option<Dialect>>, delivery: Delivery) -> Result<()> {
        let options = self.options.switched(dialect.into(), delivery)?;
        if options.dialect != self.options.dialect {
            self.announce(Announcement::Rewrite);
            self.calls.ledger.forget_texts();
            self.prompt.deferred.clear();
        }
        self.prompt.has_switched |=
            (options.dialect, delivery) != (self.options.dialect, self.options.delivery);
        self.edit().options = options;
        Ok(())
    }

    /// Puts a label on every later event, such as the conversation, the tenant or the model. It replaces a label of
    /// the same name. Saves and forks keep it. The audit's bill chooses its prices by the label `model`.
    ///
    /// # Errors
    /// If the name or the value is [too long](crate::limits::NAME_BYTES), or there are
    /// [too many](crate::limits::LABELS) labels.
    pub fn set_label(&mut self, name: impl Into<String>, value: impl Into<String>) -> Result<()> {
        self.edit().events.set_label(name.into(), value.into())
    }

    /// Emits a [`UsageEvent`](crate::event::UsageEvent) with the tokens that [`Dialect::usage`] read from the response
    /// to the last request, before you prepare the next one. [`receive`](Self::receive) does this for you.
    pub fn record_usage(&mut self, usage: TokenUsage) {
        self.edit().events.record_usage(usage);
    }

    /// A loader for a sub-agent that continues this history. It has none of the parent's pending calls,
    /// remembered approvals or events. Its calls count at once towards the quotas of the parent and of other forks.
    ///
    /// ```
    /// # let loader = tool_attention::LazyLoader::new(None);
    /// let reader = loader.fork().limit_scopes(["read"]);
    /// ```
    #[must_use]
    pub fn fork(&self) -> Self {
        let calls = Calls { ledger: self.calls.ledger.fork(self.revision, true), ..Calls::default() };
        let mut fork = Self { calls, ..self.draft() };
        fork.events.dropped = 0;
        fork
    }

    /// As [`fork`](Self::fork), for a sub-agent that starts a history of its own. Nothing is loaded in it, and the
    /// parent's calls satisfy neither a precondition nor its negation.
    #[must_use]
    pub fn fork_fresh(&self) -> Self {
        let mut fork = Self::with(self.options.clone());
        fork.calls.ledger = self.calls.ledger.fork(self.revision, false);
        fork.events.labels.clone_from(&self.events.labels);
        fork.host_tools.aliases = self.host_tools.aliases.clone();
        fork
    }

    /// Counts the calls of a fork that no longer shares its counts, because it or this loader was saved and restored.
    /// They restrict, and satisfy no precondition here. No call is counted twice, however often you absorb a fork.
    pub fn absorb(&mut self, fork: &Self) {
        let shares = fork.calls.ledger.latest_counts().shares;
        self.edit().calls.with_shared_counts(|calls| calls.ledger.merge_counts(shares));
    }

    /// Lets only these of the agent's scopes count from now on, in this loader and its forks. A later limit can only
    /// narrow an earlier one. Tools that require no scope stay usable; a narrower role takes those away.
    #[must_use]
    pub fn limit_scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.edit().calls.ledger.limit_scopes(scopes.into_iter().map(Into::into).collect());
        self
    }

    /// The events since the last call, stamped with `now` in seconds since 1970. There are none unless
    /// [recording](LoaderBuilder::recording) is on. Past 16 MiB the oldest are dropped.
    pub fn take_events(&mut self, now: u64) -> Vec<Event> {
        self.edit().events.take(now)
    }

    /// Saves the loader as versioned JSON. Restored, in any process and any later release, it repeats the same bytes.
    /// It holds no message, but does hold events not yet taken, and the arguments of calls that await confirmation or
    /// have no outcome yet.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a loader is plain data")
    }

    /// A number that rises with every change to the loader. A save has it under the key `revision`.
    ///
    /// Where several processes serve one conversation, note it when you restore. Before you run a call, store the new
    /// save only if the stored one still has that revision. The process that loses must run nothing.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Restores what [`to_json`](Self::to_json) or serde saved.
    ///
    /// # Errors
    /// If the text is damaged, too large, or from a newer release.
    pub fn from_json(json: &str) -> Result<Self> {
        save::open(json)
    }
}
