//! Telling the host's part of a request from the gate's.

use serde_json::Value;

use super::state::State;
use super::wording::SCRIPT_TOOL;
use super::{Phrase, names};
use crate::error::{Error, ErrorKind, Result};
use crate::gate::{Access, Gate};
use crate::json::Fields;
use crate::registry::{Diagnostic, Tool, ToolRegistry, definition_body};
use crate::wire::{Body, Delivery, Dialect};

impl State {
    /// Takes out of a request all that is the gate's, and returns it with the names in its `tool_choice`.
    pub fn read(&mut self, gate: &Gate, request: &Value) -> Result<(Dialect, Body, Vec<String>)> {
        let dialect = self.options.dialect.ok_or_else(|| {
            Error::new(ErrorKind::Configuration, "this loader has no dialect, so use `step`")
        })?;
        let registry = gate.registry();
        let mut body = Body::new(dialect, request)?;
        self.history.results_expire = body.clears_results();
        let mut fed_back = false;
        let mut aliases = self.aliases.clone();
        let host_tools = body.take_tools(|name, declaration| {
            let was_declared =
                self.resident().iter().any(|tool| *tool.name == *name) || self.deferred.contains_key(name);
            if self.is_own_tool(name, declaration)? {
                fed_back = true;
                return Ok(true);
            }
            if was_declared && !self.host_tools.contains(name) {
                fed_back = true;
                // Once it is no longer declared, a retry of this body must not make it the host's.
                aliases.entry(name.to_owned()).or_insert_with(|| name.to_owned());
                return Ok(true);
            }
            // A host that leaves a registered tool in its request must not thereby exempt it from the policy.
            let is_copy =
                |tool: &&Tool| !self.options.host_tools.contains(name) && tool.is_copied_by(declaration);
            let registered =
                names::in_full(registry, name).or_else(|| namesakes(registry, name).find(is_copy));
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

    /// The request's tools that were taken for registered ones by their description, and those that may be such copies.
    pub fn look_alikes(&self, registry: &ToolRegistry) -> Vec<Diagnostic> {
        let guessed = self.aliases.iter().filter(|(name, _)| names::in_full(registry, name).is_none());
        let taken = guessed.filter_map(|(name, original)| {
            let id = registry.by_wire_name(original)?.id();
            let advice = "if it is your own, name it in `LoaderBuilder::host_tools`";
            Some(Diagnostic::new(name, format!("was taken out of the request as a copy of `{id}`; {advice}")))
        });
        let own = self.host_tools.union(&self.history.declared);
        let doubtful =
            own.filter(|name| self.is_hosts(registry, name) && !self.options.host_tools.contains(*name));
        let passing = doubtful.filter_map(|name| {
            let id = namesakes(registry, name).next()?.id();
            let advice = format!("if it is a copy of `{id}`, leave it out");
            Some(Diagnostic::new(
                name,
                format!("is the request's own tool, so its calls pass unchecked; {advice}"),
            ))
        });
        taken.chain(passing).collect()
    }

    /// Whether calls of `name` are the host's to handle.
    pub fn is_hosts(&self, registry: &ToolRegistry, name: &str) -> bool {
        let lists = [&self.host_tools, &self.options.host_tools, &self.history.declared];
        (lists.iter().any(|names| names.contains(name))
            || (name == SCRIPT_TOOL && self.options.scripts.is_some()))
            && names::in_full(registry, name).is_none()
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
