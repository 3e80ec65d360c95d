//! Telling the host's part of a request from the gate's.

use serde_json::Value;

use super::state::State;
use super::wording::SCRIPT_TOOL;
use super::{Phrase, names};
use crate::error::{Error, ErrorKind, Result};
use crate::gate::{Access, Gate};
use crate::json::Fields;
use crate::registry::{Diagnostic, Tool, ToolId, ToolRegistry, definition_body};
use crate::wire::{Body, Delivery, Dialect};

impl State {
    /// Takes out of a request all that is the gate's, and returns it with the names in its `tool_choice`.
    pub fn read(&mut self, gate: &Gate, request: &Value) -> Result<(Dialect, Body, Vec<String>)> {
        let dialect = self.options.dialect.ok_or_else(|| {
            Error::new(ErrorKind::Configuration, "this loader has no dialect, so use `step`")
        })?;
        let registry = gate.registry();
        let mut body = Body::new(dialect, request)?;
        let mut fed_back = false;
        let mut aliases = self.aliases.clone();
        let host_tools = body.take_tools(|name, declaration| {
            let was_declared =
                self.resident().iter().any(|tool| *tool.name == *name) || self.deferred.contains_key(name);
            if self.is_own_tool(name, declaration)? || (was_declared && !self.host_tools.contains(name)) {
                fed_back = true;
                return Ok(true);
            }
            // A host that leaves a registered tool in its request must not thereby exempt it from the policy.
            let registered = original(registry, name, declaration);
            aliases.extend(registered.map(|tool| (name.to_owned(), tool.wire_name().to_owned())));
            Ok(aliases.contains_key(name))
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
                .map(String::as_str)
                .or(only.filter(|_| is_free).map(|tool| tool.wire_name()))
                .map(str::to_owned)
        });
        self.aliases = aliases;
        Ok((dialect, body, chosen))
    }

    /// The request's own tools that may be copies of registered ones, though nothing proves it.
    pub fn look_alikes(&self, registry: &ToolRegistry) -> Vec<Diagnostic> {
        let warn = |name: &String| {
            let id = namesakes(registry, name).next()?.id();
            let message = format!(
                "is the request's own tool, so its calls pass unchecked; if it is a copy of `{id}`, leave it out"
            );
            Some(Diagnostic::new(name, message))
        };
        self.host_tools.iter().filter_map(warn).collect()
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

/// The registered tool of which `declaration`, from a request's own tools, is a copy.
fn original<'a>(registry: &'a ToolRegistry, name: &str, declaration: &Value) -> Option<&'a Tool> {
    let bare = names::without_prefix(name).unwrap_or(name);
    let in_full = || {
        let (server, tool) = bare.split_once("__")?;
        registry.get(ToolId::new(server, tool))
    };
    let by_name = registry.by_wire_name(name).or_else(|| registry.by_wire_name(bare)).or_else(in_full);
    by_name.or_else(|| namesakes(registry, name).find(|tool| tool.is_described_as(declaration)))
}

/// The registered tools that a model would take `name` for.
fn namesakes<'a>(registry: &'a ToolRegistry, name: &str) -> impl Iterator<Item = &'a Tool> + use<'a> {
    names::resolve(registry, name, |_| true).into_iter().filter_map(|tool| registry.tools().get(tool))
}

/// The registry's tools among `names`. Fails if the agent cannot use one.
pub(super) fn forced_tools(access: &Access<'_>, names: &[String]) -> Result<Vec<usize>> {
    let known = names.iter().filter_map(|name| Some((name, access.gate.registry().wire_position(name)?)));
    let permitted = known.map(|(name, tool)| match access.cause(tool) {
        Some(cause) => {
            Err(Error::new(ErrorKind::Policy, format!("`tool_choice` names `{name}`, but {cause}")))
        }
        None => Ok(tool),
    });
    let mut tools = permitted.collect::<Result<Vec<_>>>()?;
    tools.sort_unstable();
    tools.dedup();
    Ok(tools)
}
