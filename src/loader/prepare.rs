//! The two ways into the loader before a request: a provider's JSON, or neutral messages.

use serde_json::Value;

use super::report::HostPrefix;
use super::state::State;
use super::{LazyLoader, Report, request};
use crate::error::{Error, ErrorKind, Result};
use crate::gate::{Access, Agent, Gate};
use crate::wire::{Definition, Delivery, Insertion, Item, Message};

/// A request body with the gate's tools and entries in it.
#[derive(Clone, Debug)]
pub struct Prepared {
    body: Value,
    beta_headers: &'static [&'static str],
    report: Report,
}

impl Prepared {
    /// The body to send.
    pub fn body(&self) -> &Value {
        &self.body
    }

    /// The body to send, without a copy.
    pub fn into_body(self) -> Value {
        self.body
    }

    /// The body and the report, without a copy.
    pub fn into_parts(self) -> (Value, Report) {
        (self.body, self.report)
    }

    /// The values that the request needs in its `anthropic-beta` header.
    pub fn beta_headers(&self) -> &[&'static str] {
        self.beta_headers
    }

    /// What was loaded and why, and what it costs.
    pub fn report(&self) -> &Report {
        &self.report
    }
}

/// What to add to a request whose messages are the host's own types.
#[derive(Clone, Debug)]
pub struct Step {
    tools: Vec<Definition>,
    additions: Vec<(usize, String)>,
    report: Report,
}

impl Step {
    /// The tools to declare, in this order.
    pub fn tools(&self) -> &[Definition] {
        &self.tools
    }

    /// Every text to insert as a user message, in order, with how many of the host's messages precede it.
    /// Each step's additions start with those of the step before.
    ///
    /// The loader counts what they carry as shown, so all must be sent. A host that cannot insert
    /// messages uses [append delivery](Delivery::Append), where they hold only notices and stubs.
    pub fn additions(&self) -> impl DoubleEndedIterator<Item = (usize, &str)> + ExactSizeIterator {
        self.additions.iter().map(|(position, text)| (*position, text.as_str()))
    }

    /// What was loaded and why, and what it costs.
    pub fn report(&self) -> &Report {
        &self.report
    }
}

impl LazyLoader {
    /// Returns `request` with the tools that the model should have. Call it before every request, also after tool results.
    ///
    /// The host keeps its own history, and earlier entries are put back where they were. Tools in the request that
    /// the registry does not know pass through; those that it knows are gated. A retry adds nothing.
    ///
    /// # Errors
    /// If the body is not of the loader's dialect, the agent's role is not the policy's, `tool_choice` names a tool that
    /// the agent cannot use, or the provider's limit on tools is passed. The loader is then unchanged.
    pub fn prepare(&mut self, gate: &Gate, agent: &Agent, request: &Value) -> Result<Prepared> {
        self.transact(|state| state.prepare(gate, agent, request))
    }

    /// [`prepare`](Self::prepare) for a framework with message types of its own.
    ///
    /// `history` has one [`Message`] for each of the host's, and none of the earlier additions.
    /// The loader does not see the host's own tools here, so their calls are refused as unknown unless
    /// [`LoaderBuilder::host_tools`](super::LoaderBuilder::host_tools) names them.
    ///
    /// # Errors
    /// If the agent's role is not the policy's, or the delivery needs a provider's JSON. The loader is then unchanged.
    pub fn step(&mut self, gate: &Gate, agent: &Agent, history: &[Message<'_>]) -> Result<Step> {
        let delivery = self.0.options.delivery;
        if !matches!(delivery, Delivery::Proxy | Delivery::Append) {
            return Err(Error::new(
                ErrorKind::Configuration,
                format!("{delivery} delivery writes a provider's JSON, so it needs `prepare`"),
            ));
        }
        self.transact(|state| state.step(gate, agent, history))
    }

    /// Keeps what `change` does only if it succeeds. Events are set aside meanwhile, since a host may let many pile up.
    fn transact<T>(&mut self, change: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let mut events = std::mem::take(&mut self.0.events);
        let mut draft = self.0.clone();
        let result = change(&mut draft);
        if result.is_ok() {
            events.append(&mut draft.events);
            self.0 = draft;
        }
        self.0.events = events;
        result
    }
}

impl State {
    fn prepare(&mut self, gate: &Gate, agent: &Agent, request: &Value) -> Result<Prepared> {
        let first = self.opening.is_none();
        let (dialect, mut body, chosen) = self.read(gate, request)?;
        let (digest, tool_tokens) = body.host_prefix();
        let host =
            HostPrefix { digest, choice: body.choice(), system_tokens: body.system_tokens(), tool_tokens };
        let items = body.items();
        let alignment = self.align(&items, body.link());
        let facts = self.facts(gate, None);
        let access = Access::new(gate, agent, &facts)?;
        let forced = request::forced_tools(&access, &chosen)?;
        let advance = self.advance(&access, &alignment, &forced)?;
        self.role.clone_from(&agent.role);
        let mut report = self.report(&alignment, &host, advance, first);
        report.diagnostics = self.look_alikes(gate.registry());

        let written = self.entries.iter().filter(|entry| entry.writes());
        let insertions = written.filter_map(|entry| {
            let position = alignment.place(entry.position)?;
            let joins = self.options.join_entries;
            Some(Insertion {
                position,
                text: &entry.text,
                added: &entry.added,
                removed: &entry.removed,
                joins,
            })
        });
        let insertions: Vec<_> = insertions.collect();
        let resident = self.opening.iter().flat_map(|opening| &opening.tools);
        let tools = resident.chain(self.deferred.values().map(|deferred| &deferred.declaration));
        let body = body.finish(tools, &insertions, self.options.cache_markers, &mut self.traces)?;
        let beta_headers = dialect.beta_headers(self.options.delivery);
        Ok(Prepared { body, beta_headers, report })
    }

    fn step(&mut self, gate: &Gate, agent: &Agent, history: &[Message<'_>]) -> Result<Step> {
        let first = self.opening.is_none();
        let items: Vec<Item<'_>> = history.iter().map(Item::from).collect();
        let alignment = self.align(&items, None);
        let facts = self.facts(gate, None);
        let advance = self.advance(&Access::new(gate, agent, &facts)?, &alignment, &[])?;
        self.role.clone_from(&agent.role);
        let report = self.report(&alignment, &HostPrefix::default(), advance, first);
        let written = self.entries.iter().filter(|entry| entry.writes());
        let additions = written
            .filter_map(|entry| Some((alignment.place(entry.position)?, entry.text.clone())))
            .collect();
        let tools = self.resident().iter().cloned().map(Definition).collect();
        Ok(Step { tools, additions, report })
    }
}
