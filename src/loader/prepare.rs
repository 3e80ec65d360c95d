//! The two ways into the loader before a request: a provider's JSON, or neutral messages.

use std::borrow::Cow;

use serde_json::Value;

use super::history::Alignment;
use super::options::Options;
use super::plan::{Plan, Planner};
use super::prompt::follow;
use super::prompt::wording::frame;
use super::{LazyLoader, Report, host_tools, report, results};
use crate::calls::{Route, host_tool};
use crate::error::Result;
use crate::event::PrefixBreak;
use crate::gate::call_rules::Amounts;
use crate::gate::judge::Subject;
use crate::gate::{Access, Agent, Facts, Gate};
use crate::registry::{ToolId, names};
use crate::wire::{
    Body, Definition, Delivery, HostPrefix, Insertion, Item, Link, Message, Replacements, ToolCall,
};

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
    replacements: Replacements,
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
    /// messages uses [append delivery](crate::Delivery::Append), where they hold only notices and stubs.
    pub fn additions(&self) -> impl DoubleEndedIterator<Item = (usize, &str)> + ExactSizeIterator {
        self.additions.iter().map(|(position, text)| (*position, text.as_str()))
    }

    /// The text to send in place of a result, if it is [long](crate::LongResults). Keep the whole one in your history.
    /// `message` is an index into the history that you gave, and `nth` counts that message's results from 0.
    pub fn result(&self, message: usize, nth: usize) -> Option<&str> {
        self.replacements.get(&(message, nth)).map(|text| &**text)
    }

    /// What was loaded and why, and what it costs.
    pub fn report(&self) -> &Report {
        &self.report
    }
}

pub(super) fn body(loader: &mut LazyLoader, gate: &Gate, agent: &Agent, request: &Value) -> Result<Prepared> {
    let (mut body, chosen) = parse(loader, gate, request)?;
    let host = body.host_prefix();
    let items = body.items();
    let (alignment, replacements, report) = load(loader, gate, agent, (&items, body.link()), &host, &chosen)?;

    let written = loader.prompt.entries.iter().filter(|entry| entry.writes());
    let insertions = written.filter_map(|entry| {
        Some(Insertion {
            position: alignment.place(entry.position)?,
            text: &entry.text,
            added: &entry.added,
            removed: &entry.removed,
            may_join_result: entry.joins_result,
        })
    });
    let insertions: Vec<_> = insertions.collect();
    let resident = loader.prompt.opening.iter().flat_map(|opening| &opening.tools);
    let tools = resident.chain(loader.prompt.deferred.values().map(|deferred| &deferred.declaration));
    let transient = alignment.reminders.len();
    body.replace_results(&replacements);
    let index = loader.prompt.index_outside_tools().map(str::to_owned);
    let style = (loader.options.joining, loader.options.caching);
    let body = body.finish(tools, &insertions, transient, index, style, &mut loader.prompt.traces);
    Ok(Prepared { body, beta_headers: loader.options.can().beta_headers, report })
}

pub(super) fn messages(
    loader: &mut LazyLoader,
    gate: &Gate,
    agent: &Agent,
    history: &[Message<'_>],
) -> Result<Step> {
    let items: Vec<Item<'_>> = history.iter().map(Item::from).collect();
    let (alignment, replacements, report) =
        load(loader, gate, agent, (&items, None), &HostPrefix::default(), &[])?;
    let written = loader.prompt.entries.iter().filter(|entry| entry.writes());
    let entries = written.filter_map(|entry| Some((alignment.place(entry.position)?, entry.text.clone())));
    let index =
        loader.prompt.index_outside_tools().map(|index| (alignment.system.len(), frame(&[index.into()])));
    let additions = index.into_iter().chain(entries).collect();
    let tools = loader.prompt.resident().iter().cloned().map(Definition).collect();
    Ok(Step { tools, additions, replacements, report })
}

/// Returns the host's own part of a request, and the names in its `tool_choice`.
pub(super) fn parse(loader: &mut LazyLoader, gate: &Gate, request: &Value) -> Result<(Body, Vec<String>)> {
    let dialect = loader.require_dialect()?;
    let mut body = Body::new(dialect, request)?;
    loader.prompt.results_expire = dialect.wire().clears_results(request);
    let chosen = loader.host_tools.separate(&loader.options, &loader.prompt, gate.registry(), &mut body)?;
    Ok((body, chosen))
}

/// Compares the history with the last request's, and lets each part follow the change.
/// With `access`, calls that the history has and the loader has not checked are counted.
pub(super) fn follow<'a>(
    loader: &mut LazyLoader,
    items: &'a [Item<'a>],
    link: Option<Link>,
    access: Option<&Access<'_>>,
) -> (Alignment<'a>, Option<PrefixBreak>) {
    let alignment = loader.history.advance(items, link);
    let called = follow::tools_called(&loader.prompt, &loader.calls.ledger);
    loader.host_tools.follow(&alignment);
    for unchecked in loader.calls.follow(&alignment.for_ledger) {
        let tool = access.and_then(|access| tool_that_ran(loader, access, unchecked.call));
        loader.calls.ledger.add_unchecked(unchecked, tool);
    }
    let prefix_break =
        follow::follow(&mut loader.prompt, &loader.options, &alignment, &loader.calls.ledger, &called);
    (alignment, prefix_break)
}

/// The tool that a call in the history may have run, and what the call adds to the totals.
fn tool_that_ran(loader: &LazyLoader, access: &Access<'_>, call: &ToolCall) -> Option<(ToolId, Amounts)> {
    let registry = access.gate.registry();
    // The call may have gone through `call_tool` under an earlier delivery.
    let proxied = Options { delivery: Delivery::Proxy, ..loader.options.clone() };
    let (tool, position, arguments) = match loader.host_tools.route(&proxied, registry, call) {
        Route::Host => (host_tool(call.name()), None, Cow::Borrowed(call.arguments())),
        Route::Tool { name, arguments } => {
            // Without the gate, the host may have declared a registered tool under its short name.
            let position = names::find(registry, &name).ok();
            let tool = position.map_or_else(|| host_tool(&name), |at| registry.tools()[at].id().clone());
            (tool, position, Cow::Owned(arguments.map_or(Value::Null, |sent| sent.object.into())))
        }
        Route::Script | Route::Search(_) | Route::Read(_) | Route::Malformed(_) => return None,
    };
    let subject =
        Subject { gate: access.gate, tool: &tool, position, name: call.name(), arguments: &arguments };
    let amounts = access.amounts(&subject);
    Some((tool, amounts))
}

/// Follows the history, selects the tools to load, writes their entry, and shortens long results.
fn load<'a>(
    loader: &mut LazyLoader,
    gate: &Gate,
    agent: &Agent,
    (items, link): (&'a [Item<'a>], Option<Link>),
    host: &HostPrefix,
    chosen: &[String],
) -> Result<(Alignment<'a>, Replacements, Report)> {
    let first = loader.prompt.opening.is_none();
    let (alignment, history_break) =
        follow(loader, items, link, Some(&Access::new(gate, agent, &Facts::default())?));
    let LazyLoader { options, host_tools, prompt, calls, .. } = loader;
    let own = [&host_tools.in_request, &host_tools.in_history, &options.host_tools];
    gate.policy.ensure_host_tools_are_spelt_right(own.into_iter().flatten())?;
    calls.approvals.expire(gate);
    let access = Access::new(gate, agent, calls.ledger.facts())?;
    let forced = host_tools::forced_tools(&access, chosen)?;
    let mut planner = Planner { access: &access, options, host_tools, ledger: &calls.ledger, prompt };
    let plan = planner.plan_request(&alignment, &forced, host.binds_thinking)?;
    let plan = Plan { prefix_break: plan.prefix_break.or(history_break), ..plan };
    loader.events.role.clone_from(&agent.role);
    let replacements = results::shorten(loader, gate, items, link.is_some())?;
    let report = report::sum_up(loader, gate.registry(), &alignment, host, plan, first);
    Ok((alignment, replacements, report))
}
