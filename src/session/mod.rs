//! The gate for a host that sees calls but no messages.

mod call_tools;
mod declarations;

use serde_json::Value;

use self::call_tools::CallTool;
use crate::calls::{Approval, Call, Remember, Verdict};
use crate::error::Result;
use crate::event::{Event, Outcome};
use crate::gate::{Access, Agent, Gate};
use crate::json::Fields;
use crate::loader::shown::Given;
use crate::loader::{LazyLoader, Recording};
use crate::registry::Tool;
use crate::results::LongResults;
use crate::wire::{Reply, ToolCall};

/// One client's calls, for a host that never sees the conversation, such as an MCP gateway.
///
/// A session assumes nothing about what the model still remembers. Every search gives whole definitions, every call is
/// a new one whatever its id, and a repeated refusal reads like the first. Preconditions, quotas and remembered
/// approvals last as long as the session, and its memory does not grow with the number of calls.
///
/// ```
/// use serde_json::json;
/// use tool_attention::{Agent, Gate, Outcome, Session, ToolCall, ToolRegistry, Verdict};
///
/// let tools = json!([{"name": "get_time", "description": "Get the time."}]);
/// let gate = Gate::new(ToolRegistry::builder().server("clock", &tools)?.build()?);
/// let (agent, mut session) = (Agent::new(), Session::new());
///
/// let listed = session.tools(&gate, &agent)?;
/// assert!(listed[1]["description"].as_str().unwrap().contains("clock__get_time()"));
///
/// let sent = ToolCall::new("1", "call_tool", json!({"name": "clock__get_time", "arguments": {}}));
/// let Verdict::Run(call) = session.check(&gate, &agent, &sent) else { panic!() };
/// session.record_call(&call, Outcome::Succeeded)?;
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Session {
    /// It prepares no request, so its prompt has no entries.
    loader: LazyLoader,
    given: Given,
}

impl Default for Session {
    fn default() -> Self {
        Self::new()
    }
}

impl Session {
    /// A session in which nothing has been called.
    pub fn new() -> Self {
        let mut loader = LazyLoader::new(None);
        loader.options.narrower_call_tools = &call_tools::NARROWER;
        Self { loader, given: Given::default() }
    }

    /// Keeps [events](Self::take_events) of searches, calls and outcomes.
    #[must_use]
    pub fn recording(mut self, recording: Recording) -> Self {
        self.loader.events.recording = recording;
        self
    }

    /// Sets which results [`shorten`](Self::shorten) shortens. With `None` it leaves all whole, and `read_result` is not offered.
    ///
    /// # Errors
    /// If the sizes do not fit together.
    pub fn long_results(mut self, sizes: impl Into<Option<LongResults>>) -> Result<Self> {
        self.loader.options.long_results = sizes.into().map(|sizes| sizes.0);
        self.loader.options.validate().map(|()| self)
    }

    /// The MCP tools to offer the client: `find_tools` and `call_tool`, whose descriptions hold the agent's index,
    /// and `read_result`.
    ///
    /// If the policy knows tools as read-only or reversible, there are also `call_read_tool` and `call_write_tool`. Each
    /// refuses a call of a higher risk, so that a client can allow reads and no writes.
    ///
    /// No description has more than 2,000 bytes, so a long index continues in further read-only tools. The list is the
    /// same whatever has been called, and while a server is down.
    ///
    /// # Errors
    /// If the agent's role does not fit the policy.
    pub fn tools(&mut self, gate: &Gate, agent: &Agent) -> Result<Vec<Value>> {
        self.loader.calls.approvals.expire(gate);
        let access = Access::new(gate, agent, self.loader.calls.ledger.facts())?;
        let (mut tools, size) = declarations::lay_out(&self.loader.options.wording, &access);
        tools.extend(self.loader.options.shortens_results().then(declarations::read_tool));
        self.given.index = Some(size);
        Ok(tools)
    }

    /// The agent's tools as their servers define them, under their wire names, for a client that needs no index.
    ///
    /// Those that `is_wanted` picks are returned, and can then be called without a search.
    ///
    /// # Errors
    /// If the agent's role does not fit the policy.
    pub fn real_tools(
        &mut self,
        gate: &Gate,
        agent: &Agent,
        mut is_wanted: impl FnMut(&Tool) -> bool,
    ) -> Result<Vec<Value>> {
        self.loader.calls.approvals.expire(gate);
        let access = Access::new(gate, agent, self.loader.calls.ledger.facts())?;
        let wanted = (0..).zip(access.tools()).filter(|(at, tool)| access.may_name(*at) && is_wanted(tool));
        let (ids, tools): (Vec<_>, _) =
            wanted.map(|(_, tool)| (tool.id().clone(), declarations::real_tool(tool))).unzip();
        self.given.note_definitions(gate.registry(), &ids);
        Ok(tools)
    }

    /// Rules on a call, and answers searches. The verdict is never [`Verdict::Pass`].
    ///
    /// Check each call once: a second check is a second call, and counts again toward any quota.
    pub fn check(&mut self, gate: &Gate, agent: &Agent, call: &ToolCall) -> Verdict {
        if let Some(page) = self.index_page(gate, agent, call.name()) {
            return Verdict::Reply(call.reply(page));
        }
        self.loader.calls.ledger.start_unrelated_call();
        // The caller may not have seen an earlier reply, so each one loads its tools again.
        self.loader.prompt.offers = Default::default();
        let mut verdict = self.loader.with_check(Some(&self.given), |check| check.check(gate, agent, call));
        match &mut verdict {
            Verdict::Reply(reply) => {
                self.given.note_definitions(gate.registry(), reply.loaded());
                reply.text += &call_tools::advice(gate, reply.loaded());
            }
            Verdict::Run(checked) | Verdict::Confirm(checked) => {
                if let Some(reason) = CallTool::objection(call.name(), checked) {
                    let refusal = self.withdraw(checked, call.name(), &reason);
                    return Verdict::Reply(refusal.unwrap_or_else(|_| call.fail(reason)));
                }
            }
            Verdict::Pass(_) => {}
        }
        verdict
    }

    /// Notes how a call that ran has ended. A success satisfies preconditions from then on.
    ///
    /// # Errors
    /// If this session did not let the call through, or has checked more than 2,048 calls since.
    pub fn record_call(&mut self, call: &Call, outcome: Outcome) -> Result<()> {
        self.loader.record_call(call, outcome)
    }

    /// The text to give the client in place of `result`, if that is [long](LongResults) and no rule keeps it whole.
    /// The session keeps the latest 32 MiB of such results, for the model to read on.
    pub fn shorten(&mut self, gate: &Gate, call: &Call, result: &str) -> Option<String> {
        let sizes = self.loader.options.long_results.as_ref();
        let sizes = sizes.filter(|sizes| sizes.is_long(result) && !gate.keeps_results_whole(call.tool()))?;
        let kept = self.loader.results.keep(call.tool(), result, sizes);
        self.loader.events.emit(|| kept.event(call.id()));
        Some(kept.short.to_string())
    }

    /// Approves exactly this call, once. The policy is checked again, so the result is the call to run, or else the
    /// refusal to give the model.
    ///
    /// A call awaits confirmation until it is approved or [denied](Self::deny), whatever is checked meanwhile. Deny
    /// those that nobody answers, since at most 4,096 can wait.
    ///
    /// # Errors
    /// If the call does not await confirmation.
    pub fn approve(&mut self, gate: &Gate, agent: &Agent, call: &Call) -> Result<Result<Call, Reply>> {
        let decided = self.loader.with_check(Some(&self.given), |check| check.approve(gate, agent, call))?;
        Ok(decided.inspect_err(|refusal| self.given.note_definitions(gate.registry(), refusal.loaded())))
    }

    /// Remembers a person's "always allow" for the rest of the session. Then [`approve`](Self::approve) the call.
    ///
    /// # Errors
    /// As for [`LazyLoader::remember`](crate::LazyLoader::remember).
    pub fn remember(&mut self, gate: &Gate, call: &Call, remember: &Remember) -> Result<()> {
        self.loader.remember(gate, call, remember)
    }

    /// Denies a call, and returns the reply that tells the model `reason`.
    ///
    /// # Errors
    /// If the call does not await confirmation.
    pub fn deny(&mut self, call: &Call, reason: &str) -> Result<Reply> {
        self.loader.deny(call, reason)
    }

    /// Takes back a call that a check of your own objects to, before the tool has run.
    ///
    /// # Errors
    /// As for [`LazyLoader::withdraw`](crate::LazyLoader::withdraw).
    pub fn withdraw(&mut self, call: &Call, rule: &str, reason: &str) -> Result<Reply> {
        self.loader.withdraw(call, rule, reason)
    }

    /// The calls that await [`approve`](Self::approve) or [`deny`](Self::deny).
    pub fn pending(&self) -> Vec<Call> {
        self.loader.pending()
    }

    /// The approvals that are remembered and have not ended, oldest first.
    pub fn approvals(&self, gate: &Gate) -> Vec<Approval> {
        self.loader.approvals(gate)
    }

    /// Forgets an approval, so that the calls that it covered ask again. Returns whether it was remembered.
    pub fn revoke(&mut self, approval: &Approval) -> bool {
        self.loader.revoke(approval)
    }

    /// Puts a label on every later event.
    ///
    /// # Errors
    /// As for [`LazyLoader::set_label`](crate::LazyLoader::set_label).
    pub fn set_label(&mut self, name: impl Into<String>, value: impl Into<String>) -> Result<()> {
        self.loader.set_label(name, value)
    }

    /// The events since the last call, stamped with `now` in seconds since 1970. There are none unless
    /// [recording](Self::recording) is on. Past 16 MiB the oldest are dropped.
    pub fn take_events(&mut self, now: u64) -> Vec<Event> {
        self.loader.take_events(now)
    }

    /// What a tool that only carries part of the index answers, should the model call it.
    fn index_page(&mut self, gate: &Gate, agent: &Agent, name: &str) -> Option<String> {
        let tools = name.starts_with(declarations::PAGE_PREFIX).then(|| self.tools(gate, agent))?.ok()?;
        let page = tools.iter().find(|tool| tool.text("name") == Some(name))?;
        page.text("description").map(str::to_owned)
    }
}
