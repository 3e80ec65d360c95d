//! Telling the host's part of a request from the gate's.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Phrase;
use super::history::Alignment;
use super::options::Options;
use super::prompt::Prompt;
use super::prompt::wording::SCRIPT_TOOL;
use crate::calls::Route;
use crate::error::{Error, ErrorKind, Result};
use crate::gate::Access;
use crate::json::Fields;
use crate::registry::{Diagnostic, Tool, ToolRegistry, definition_body, names, summary};
use crate::results::{READ_DESCRIPTION, READ_TOOL};
pub(super) use crate::saved::v3::HostTools;
use crate::wire::{Body, NATIVE_SEARCH, ToolCall};

/// Bounds the text on the host's tools that each request is compared with.
const ABOUT_BYTES: usize = 8_000;

impl HostTools {
    /// Takes out of a request all that is the gate's, and returns the names in its `tool_choice`.
    pub fn separate(
        &mut self,
        options: &Options,
        prompt: &Prompt,
        registry: &ToolRegistry,
        body: &mut Body,
    ) -> Result<Vec<String>> {
        let mut aliases = self.aliases.clone();
        let mut about = String::new();
        self.has_our_read_tool = false;
        let host_tools = body.take_tools(|name, declaration| {
            let was_declared = prompt.is_resident(name) || prompt.deferred.contains_key(name);
            if is_own_tool(options, prompt, name, declaration)? {
                self.has_our_read_tool |= name == READ_TOOL;
                return Ok(true);
            }
            if was_declared && !self.in_request.contains(name) {
                // Once it is no longer declared, a retry of this body must not make it the host's.
                aliases.entry(name.to_owned()).or_insert_with(|| name.to_owned());
                return Ok(true);
            }
            // A host that leaves a registered tool in its request must not thereby exempt it from the policy.
            let is_copy = |tool: &&Tool| !options.host_tools.contains(name) && tool.is_copied_by(declaration);
            let registered =
                names::in_full(registry, name).or_else(|| namesakes(registry, name).find(is_copy));
            aliases.extend(registered.map(|tool| (name.to_owned(), tool.wire_name().to_owned())));
            if !aliases.contains_key(name) && about.len() < ABOUT_BYTES {
                let description = definition_body(declaration).text("description").unwrap_or_default();
                about += &format!("{name} {}\n", summary::derive(description));
            }
            Ok(aliases.contains_key(name))
        })?;
        self.in_request = host_tools.into_iter().collect();
        body.strip(&prompt.traces);
        let chosen = body.chosen_names(|name| {
            let mut named = registry.named(name);
            let only = named.next().filter(|_| named.next().is_none()).or(registry.get(name));
            let is_free = !self.in_request.contains(name)
                && name != options.wording.search_name
                && name != options.wording.call_name;
            aliases
                .get(name)
                .map(String::as_str)
                .or(only.filter(|_| is_free).map(|tool| tool.wire_name()))
                .map(str::to_owned)
        });
        (self.aliases, self.about) = (aliases, about);
        Ok(chosen)
    }

    /// Notes the tools that the request's messages declare.
    pub fn follow(&mut self, alignment: &Alignment<'_>) {
        if alignment.base == 0 {
            self.in_history.clear();
        }
        // What a search reveals is the host's only where the search tool is.
        let host_searches = self.in_request.contains(NATIVE_SEARCH);
        let items = alignment.system.iter().chain(alignment.items);
        let declared = items
            .flat_map(|item| item.declares.iter().chain(item.references.iter().filter(|_| host_searches)));
        self.in_history.extend(declared.map(|name| (*name).to_owned()));
    }

    pub fn route(&self, options: &Options, registry: &ToolRegistry, call: &ToolCall) -> Route {
        match options.gate_tools().route(call, |name| self.contains(options, registry, name)) {
            Route::Host if call.name() == SCRIPT_TOOL && options.scripts.is_some() => Route::Script,
            route => route,
        }
    }

    /// The request's tools that were taken for registered ones by their description, and those that may be such copies.
    pub fn look_alikes(&self, options: &Options, registry: &ToolRegistry) -> Vec<Diagnostic> {
        let guessed = self.aliases.iter().filter(|(name, _)| names::in_full(registry, name).is_none());
        let taken = guessed.filter_map(|(name, original)| {
            let id = registry.by_wire_name(original)?.id();
            let advice = "if it is your own, name it in `LoaderBuilder::host_tools`";
            Some(Diagnostic::new(name, format!("was taken out of the request as a copy of `{id}`; {advice}")))
        });
        let own = self.in_request.union(&self.in_history);
        let doubtful =
            own.filter(|name| self.contains(options, registry, name) && !options.host_tools.contains(*name));
        let passing = doubtful.filter_map(|name| {
            let id = namesakes(registry, name).next()?.id();
            let advice = "if it is a copy, leave it out";
            Some(Diagnostic::new(
                name,
                format!("is the request's own tool, so the rules for `{id}` do not apply to it; {advice}"),
            ))
        });
        taken.chain(passing).collect()
    }

    /// Whether calls of `name` are the host's to handle.
    pub fn contains(&self, options: &Options, registry: &ToolRegistry, name: &str) -> bool {
        let lists = [&self.in_request, &options.host_tools, &self.in_history];
        (lists.iter().any(|names| names.contains(name)) || (name == SCRIPT_TOOL && options.scripts.is_some()))
            && names::in_full(registry, name).is_none()
    }
}

/// Whether a declaration is one of the gate's own tools. Fails if it only has the name of one.
fn is_own_tool(options: &Options, prompt: &Prompt, name: &str, declaration: &Value) -> Result<bool> {
    let description = definition_body(declaration).text("description").unwrap_or_default();
    // A host that has such a tool from the start keeps it, and its results stay whole.
    if name == READ_TOOL && options.shortens_results() {
        let is_ours = description.starts_with(READ_DESCRIPTION);
        if !is_ours && prompt.is_resident(name) {
            let message = format!(
                "the request has gained a tool named `{name}`, which the gate has declared for long results; rename it"
            );
            return Err(Error::new(ErrorKind::Configuration, message));
        }
        return Ok(is_ours);
    }
    let searches = options.answers_searches();
    let opening_words = match options.scripts {
        Some(language) if name == SCRIPT_TOOL => {
            options.wording.script_tool(language).description.to_string()
        }
        _ if searches && name == options.wording.search_name => {
            options.wording.say(Phrase::SearchDescription)
        }
        _ if searches && options.delivers_text() && name == options.wording.call_name => {
            options.wording.say(Phrase::CallDescription)
        }
        _ => return Ok(false),
    };
    if description.starts_with(&opening_words)
        || prompt.resident().iter().any(|tool| *tool.name == *name && *tool.description == *description)
    {
        return Ok(true);
    }
    let message = format!(
        "the request has a tool of its own named `{name}`; rename it, or the gate's with `LoaderBuilder::tool_names`"
    );
    Err(Error::new(ErrorKind::Configuration, message))
}

/// The registered tools that a model would take `name` for.
fn namesakes<'a>(registry: &'a ToolRegistry, name: &str) -> impl Iterator<Item = &'a Tool> + use<'a> {
    names::resolve(registry, name, |_| true).into_iter().map(|tool| &registry.tools()[tool])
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
    permitted.collect::<Result<BTreeSet<_>>>().map(Vec::from_iter)
}
