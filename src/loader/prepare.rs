//! The two ways into the loader before a request: a provider's JSON, or neutral messages.

use std::collections::BTreeMap;

use serde_json::Value;

use super::report::HostPrefix;
use super::state::State;
use super::wording::SCRIPT_TOOL;
use super::{LazyLoader, Phrase, Report};
use crate::error::{Error, ErrorKind, Result};
use crate::gate::{Access, Agent, Explanation, Gate};
use crate::json::Fields;
use crate::registry::definition_body;
use crate::score::Conversation;
use crate::wire::{Body, Definition, Delivery, Dialect, Insertion, Item, Message};

/// A request body with the gate's tools and entries in it.
#[derive(Debug)]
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
#[derive(Debug)]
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
        let mut state = self.0.clone();
        let first = state.opening.is_none();
        let (dialect, mut body, chosen) = state.read(gate, request)?;
        let (digest, tool_tokens) = body.host_prefix();
        let host =
            HostPrefix { digest, choice: body.choice(), system_tokens: body.system_tokens(), tool_tokens };
        let items = body.items();
        state.host_tools.extend(items.iter().flat_map(|item| &item.declares).map(|name| (*name).to_owned()));
        let alignment = state.align(&items, body.link());
        let facts = state.facts(gate, None);
        let access = Access::new(gate, agent, &facts)?;
        let forced = forced_tools(&access, &chosen)?;
        let advance = state.advance(&access, &alignment, &forced)?;
        state.role.clone_from(&agent.role);
        let report = state.report(&alignment, &host, advance, first);

        let written = state.entries.iter().filter(|entry| entry.writes());
        let insertions = written.filter_map(|entry| {
            let position = alignment.place(entry.position)?;
            Some(Insertion { position, text: &entry.text, added: &entry.added, removed: &entry.removed })
        });
        let insertions: Vec<_> = insertions.collect();
        let resident = state.opening.iter().flat_map(|opening| &opening.tools);
        let tools = resident.chain(state.deferred.values().map(|deferred| &deferred.declaration));
        let body = body.finish(tools, &insertions, state.options.cache_markers, &mut state.traces)?;
        let beta_headers = dialect.beta_headers(state.options.delivery);
        self.0 = state;
        Ok(Prepared { body, beta_headers, report })
    }

    /// [`prepare`](Self::prepare) for a framework with message types of its own.
    ///
    /// `history` has one [`Message`] for each of the host's, and none of the earlier additions.
    /// The loader does not see the host's own tools here, so answer their calls without [`check`](Self::check).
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
        let mut state = self.0.clone();
        let first = state.opening.is_none();
        let items: Vec<Item<'_>> = history.iter().map(Item::from).collect();
        let alignment = state.align(&items, None);
        let facts = state.facts(gate, None);
        let advance = state.advance(&Access::new(gate, agent, &facts)?, &alignment, &[])?;
        state.role.clone_from(&agent.role);
        let report = state.report(&alignment, &HostPrefix::default(), advance, first);
        let written = state.entries.iter().filter(|entry| entry.writes());
        let additions = written
            .filter_map(|entry| Some((alignment.place(entry.position)?, entry.text.clone())))
            .collect();
        let tools = state.resident().iter().cloned().map(Definition).collect();
        self.0 = state;
        Ok(Step { tools, additions, report })
    }

    /// Says why the tool with this id is or is not offered in `request`, down to terms and signals.
    ///
    /// # Errors
    /// As for [`prepare`](Self::prepare), and if there is no such tool.
    pub fn explain(
        &self,
        gate: &Gate,
        agent: &Agent,
        request: &Value,
        id: impl AsRef<str>,
    ) -> Result<Explanation> {
        let mut prepared = self.clone();
        prepared.prepare(gate, agent, request)?;
        prepared.preview(gate, request, |state, conversation| {
            let facts = state.facts(gate, None);
            let access = Access::new(gate, agent, &facts)?;
            access.explain(
                conversation,
                &crate::gate::Holdings { spare_tokens: 0, ..state.holdings(&access, &[], false) },
                id.as_ref(),
            )
        })?
    }

    /// The texts that preparing `request` needs [vectors](Gate::with_vectors) for.
    ///
    /// # Errors
    /// If the body is not of the loader's dialect.
    pub fn texts_to_embed(&self, gate: &Gate, request: &Value) -> Result<Vec<String>> {
        self.preview(gate, request, |_, conversation| gate.texts_to_embed(conversation))
    }

    fn preview<T>(
        &self,
        gate: &Gate,
        request: &Value,
        look: impl FnOnce(&State, &Conversation<'_>) -> T,
    ) -> Result<T> {
        let mut state = self.0.clone();
        let (_, body, _) = state.read(gate, request)?;
        let items = body.items();
        let alignment = state.align(&items, body.link());
        Ok(look(&state, &state.conversation(&alignment)))
    }
}

impl State {
    /// Takes out of a request all that is the gate's, and returns it with the names in its `tool_choice`.
    fn read(&mut self, gate: &Gate, request: &Value) -> Result<(Dialect, Body, Vec<String>)> {
        let dialect = self.options.dialect.ok_or_else(|| {
            Error::new(ErrorKind::Configuration, "this loader has no dialect, so use `step`")
        })?;
        let registry = gate.registry();
        let mut body = Body::new(dialect, request)?;
        let mut fed_back = false;
        let mut aliases = BTreeMap::new();
        let host_tools = body.take_tools(|name, declaration| {
            let was_declared =
                self.resident().iter().any(|tool| *tool.name == *name) || self.deferred.contains_key(name);
            if self.is_own_tool(name, declaration)? || (was_declared && !self.host_tools.contains(name)) {
                fed_back = true;
                return Ok(true);
            }
            // A host that leaves a registered tool in its request must not thereby exempt it from the policy.
            let registered = registry
                .by_wire_name(name)
                .or_else(|| registry.named(name).find(|tool| tool.is_declared_by(declaration)));
            aliases.extend(registered.map(|tool| (name.to_owned(), tool.wire_name())));
            Ok(registered.is_some())
        })?;
        self.host_tools = host_tools.into_iter().collect();
        body.strip(&self.traces, fed_back);
        let chosen = body.chosen_names(|name| {
            let mut named = registry.named(name);
            let only = named.next().filter(|_| named.next().is_none()).or(registry.get(name));
            let is_free = !self.host_tools.contains(name)
                && name != self.options.wording.search_name
                && name != self.options.wording.call_name;
            aliases
                .get(name)
                .copied()
                .or(only.filter(|_| is_free).map(|tool| tool.wire_name()))
                .map(str::to_owned)
        });
        Ok((dialect, body, chosen))
    }

    /// Whether a declaration is one of the gate's own tools. Fails if it only has the name of one.
    fn is_own_tool(&self, name: &str, declaration: &Value) -> Result<bool> {
        let options = &self.options;
        let searches = options.answers_searches();
        let opening_words = match options.scripts {
            Some(language) if name == SCRIPT_TOOL => {
                options.wording.script_tool(language).description.to_string()
            }
            _ if searches && name == options.wording.search_name => {
                options.wording.say(Phrase::SearchDescription)
            }
            _ if searches && options.delivery == Delivery::Proxy && name == options.wording.call_name => {
                options.wording.say(Phrase::CallDescription)
            }
            _ => return Ok(false),
        };
        let description = definition_body(declaration).text("description").unwrap_or_default();
        if description.starts_with(&opening_words)
            || self.resident().iter().any(|tool| *tool.name == *name && *tool.description == *description)
        {
            return Ok(true);
        }
        let message = format!(
            "the request has a tool of its own named `{name}`; rename it, or the gate's with `LoaderBuilder::tool_names`"
        );
        Err(Error::new(ErrorKind::Configuration, message))
    }
}

fn forced_tools(access: &Access<'_>, names: &[String]) -> Result<Vec<usize>> {
    let known = names.iter().filter_map(|name| Some((name, access.gate.registry().wire_position(name)?)));
    let permitted = known.map(|(name, tool)| match access.cause(tool) {
        Some(cause) => {
            Err(Error::new(ErrorKind::Policy, format!("`tool_choice` names `{name}`, but {cause}")))
        }
        None => Ok(tool),
    });
    permitted.collect()
}
