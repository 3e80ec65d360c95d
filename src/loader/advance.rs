//! One request's worth of loading, whatever the provider.

use super::align::Alignment;
use super::delivery::Channel;
use super::state::{Entry, Loaded, Opening, Standing, State, narrow};
use super::wording::frame;
use super::{Phrase, index, notices};
use crate::error::{Error, ErrorKind, Result};
use crate::event::PrefixBreak;
use crate::gate::{Access, Holdings, Reason, Selection};
use crate::registry::Tool;
use crate::score::Conversation;
use crate::wire::{Declaration, Delivery, Dialect, Purpose};

/// More tools than this cost a model accuracy, however few their tokens.
const WHOLE_CATALOGUE_TOOLS: usize = 32;
/// Places in `tools` that loading ahead leaves free for searches.
const PLACES_FOR_SEARCHES: usize = 16;

/// What [`State::advance`] did.
pub(super) struct Advance {
    pub selection: Selection,
    /// Positions of the tools that this request loads.
    pub loaded: Vec<usize>,
    pub catalogue_tokens: usize,
    pub prefix_break: Option<PrefixBreak>,
}

impl State {
    pub fn advance(
        &mut self,
        access: &Access<'_>,
        alignment: &Alignment<'_>,
        forced: &[usize],
    ) -> Result<Advance> {
        let tools = access.tools().iter().enumerate();
        let listed: Vec<&Tool> =
            tools.filter(|(position, _)| access.lists(*position)).map(|(_, tool)| tool).collect();
        let catalogue_tokens = listed.iter().map(|tool| tool.tokens()).sum();
        let small = listed.len() <= WHOLE_CATALOGUE_TOOLS
            && catalogue_tokens < access.gate.settings.whole_catalogue_budget;
        let first = self.opening.is_none();
        if first {
            self.open(access, &listed, small);
        }
        let tools_before = self.resident().to_vec();
        let mut cause = PrefixBreak::ToolsAppended;
        if !first && self.outgrows_whole_catalogue(access, &listed, small) {
            self.add_search(access, &listed, |state, tool| state.record_of(tool.id()).is_none());
            cause = PrefixBreak::CatalogueGrew;
        }
        self.declare_deferred(access, alignment, &listed)?;

        let position = alignment.free_position().filter(|&position| self.can_append_at(position));
        let (mut entry, gone) =
            if position.is_some() { self.void_stale_tools(access) } else { Default::default() };
        let sends_all =
            !self.options.search || (small && self.opening.as_ref().is_some_and(|opening| opening.small));
        let loads_ahead = self.options.loads_ahead() && !sends_all && access.gate.settings.loads_ahead();
        let mut holdings = self.holdings(access, forced, sends_all);
        if !(loads_ahead && position.is_some() && (first || alignment.grew())) {
            holdings.spare_tokens = 0;
        }
        let conversation = if loads_ahead { self.conversation(alignment) } else { Conversation::new() };
        let mut selection = access.select(&conversation, &holdings);

        for &tool in forced {
            if self.make_resident(access, tool, Reason::Forced, false) && !first {
                cause = PrefixBreak::ToolChoice;
            }
        }
        let changed = entry.loaded.iter().filter(|loaded| loaded.standing == Standing::Changed);
        let mut lines: Vec<_> = self
            .options
            .wording
            .list(Phrase::Changed, changed.map(|loaded| loaded.tool.wire_name()))
            .into_iter()
            .collect();
        let (loaded, definitions) = self.deliver(access, &mut selection, first, position.map(|_| &mut entry));
        if let Some(position) = position {
            lines.extend(self.catalogue_notices(access, &listed, gone, &mut entry));
            lines.extend(definitions);
            if self.options.shadow {
                lines.clear();
            }
            lines.splice(0..0, std::mem::take(&mut self.notes));
            entry.text = frame(&lines);
            if entry != Entry::default() {
                self.entries.push(Entry { position, ..entry });
            }
        }
        if self.options.shadow {
            (0..access.tools().len()).filter(|&tool| access.allows(tool)).for_each(|tool| {
                self.make_resident(access, tool, Reason::WholeCatalogue, true);
            });
        }
        self.ensure_tool_limit()?;
        let prefix_break = (!first && self.resident() != tools_before).then_some(cause);
        Ok(Advance { selection, loaded, catalogue_tokens, prefix_break })
    }

    /// Nothing but the assistant may follow Anthropic's system message, so a second entry waits for a later place.
    fn can_append_at(&self, position: usize) -> bool {
        let closes = |last: &Entry| {
            self.options.dialect == Some(Dialect::Anthropic)
                && !(last.added.is_empty() && last.removed.is_empty())
        };
        self.entries
            .last()
            .is_none_or(|last| last.position < position || (last.position == position && !closes(last)))
    }

    fn open(&mut self, access: &Access<'_>, listed: &[&Tool], small: bool) {
        let registry = access.gate.registry();
        let is_allowed =
            |tool: &Tool| registry.position(tool.id().as_str()).is_some_and(|tool| access.allows(tool));
        // With a tool still to come, the search tool is declared now, since adding it later would cost the cache.
        let complete =
            small && !registry.has_unavailable_server() && listed.iter().all(|tool| is_allowed(tool));
        self.opening = Some(Opening { small, names_tools: true, ..Opening::default() });
        if self.options.search && !complete {
            let is_pinned = |tool: &Tool| {
                registry.position(tool.id().as_str()).is_some_and(|tool| access.is_pinned(tool))
            };
            let has_pins = access.gate.policy().rules.iter().any(|rule| rule.pin);
            self.add_search(access, listed, |_, tool| {
                !((small || (has_pins && is_pinned(tool))) && is_allowed(tool))
            });
        }
        let script_tool = self.options.scripts.map(|language| self.options.wording.script_tool(language));
        let Some(opening) = &mut self.opening else { return };
        if self.options.shadow {
            opening.shadow_overhead = narrow(opening.tools.drain(..).map(|tool| tool.tokens()).sum());
            opening.has_search = false;
        }
        opening.tools.extend(script_tool);
        opening.servers = notices::listings(listed, opening.names_tools);
    }

    /// Declares the search tool, with an index of the tools that `needs_loading` accepts.
    fn add_search(
        &mut self,
        access: &Access<'_>,
        listed: &[&Tool],
        needs_loading: impl Fn(&Self, &Tool) -> bool,
    ) {
        let unloaded: Vec<_> = listed.iter().copied().filter(|tool| needs_loading(self, tool)).collect();
        let share = listed.iter().map(|tool| tool.tokens()).sum::<usize>() / 8;
        let index = index::render(
            access.gate.registry(),
            &unloaded,
            access.gate.settings.index_budget.unwrap_or(share.clamp(1_000, 5_000)),
        );
        let options = &self.options;
        let search = options.wording.search_tool(&index.text);
        let tools = match (options.delivery, options.dialect) {
            (Delivery::Proxy, _) => {
                let call = options.wording.call_tool(options.string_arguments);
                vec![search, Declaration { callers: options.allowed_callers.clone(), ..call }]
            }
            (Delivery::Native, Some(Dialect::OpenAiResponses)) => vec![search.into_client_search()],
            (Delivery::ProviderSearch, _) => vec![Declaration::provider_search()],
            _ => vec![search],
        };
        let opening = self.opening.get_or_insert_default();
        opening.tools.extend(tools);
        opening.has_search = true;
        opening.names_tools = index.names_tools;
    }

    /// Whether a catalogue that was sent whole now has a tool that only a search tool lets the model reach.
    fn outgrows_whole_catalogue(&self, access: &Access<'_>, listed: &[&Tool], small: bool) -> bool {
        let grows_in_place = small && matches!(self.options.delivery, Delivery::Native | Delivery::Append);
        let is_new = |tool: &&Tool| {
            self.record_of(tool.id()).is_none()
                && access.gate.registry().position(tool.id().as_str()).is_some_and(|tool| access.allows(tool))
        };
        self.options.search
            && !self.options.shadow
            && !self.has_search()
            && !grows_in_place
            && listed.iter().any(is_new)
    }

    pub fn holdings(&self, access: &Access<'_>, forced: &[usize], sends_all: bool) -> Holdings {
        let registry = access.gate.registry();
        let shown = self.held().into_values().filter_map(|loaded| {
            let position = registry.position(loaded.tool.as_str())?;
            loaded.shows(access.tools().get(position)?).then_some((position, loaded.reason))
        });
        let queued =
            self.queue.iter().filter_map(|(tool, reason)| Some((registry.position(tool.as_str())?, *reason)));
        let all =
            (0..if sends_all { access.tools().len() } else { 0 }).map(|tool| (tool, Reason::WholeCatalogue));
        Holdings {
            loaded: shown.collect(),
            wanted: all.chain(forced.iter().map(|&tool| (tool, Reason::Forced))).chain(queued).collect(),
            spare_tokens: (self.options.loaded_token_cap as usize).saturating_sub(self.loaded_tokens()),
        }
    }

    /// Sends each chosen tool down its channel. Without an `entry`, only `tools` can take any.
    /// Returns the tools that were loaded, and the lines for the entry.
    fn deliver(
        &mut self,
        access: &Access<'_>,
        selection: &mut Selection,
        first: bool,
        mut entry: Option<&mut Entry>,
    ) -> (Vec<usize>, Vec<String>) {
        let (mut loaded, mut texts, mut suggested, mut declared) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for position in selection.chosen.clone() {
            let (Some(tool), Some(&reason)) =
                (access.tools().get(position), selection.reasons().get(position))
            else {
                continue;
            };
            let record = Loaded::new(tool, reason);
            let opens = first
                && (matches!(reason, Reason::Pinned | Reason::WholeCatalogue) || !self.options.loads_ahead());
            let is_declared =
                || self.opening.iter().flat_map(|opening| &opening.loaded).any(|earlier| earlier.shows(tool));
            let channel = if opens || (reason == Reason::Forced && is_declared()) {
                Channel::Resident
            } else {
                self.channel(tool)
            };
            match (channel, entry.as_deref_mut()) {
                (_, Some(entry)) if self.options.shadow => entry.loaded.push(record),
                (Channel::Resident, entry) if !self.options.shadow => {
                    let reserved = if matches!(reason, Reason::Relevant | Reason::Companion) {
                        PLACES_FOR_SEARCHES
                    } else {
                        0
                    };
                    if !opens
                        && self.has_search()
                        && self.room_in_tools() <= reserved
                        && self.record_of(tool.id()).is_none()
                    {
                        selection.set(position, Reason::OverBudget);
                        continue;
                    }
                    self.make_resident(access, position, reason, true);
                    // An earlier entry may have voided the tool, and would outrank the opening.
                    if let Some(entry) = entry.filter(|entry| {
                        self.record_of(tool.id())
                            .into_iter()
                            .chain(&entry.loaded)
                            .any(|voided| voided.tool == record.tool && !voided.shows(tool))
                    }) {
                        entry.loaded.push(record);
                    }
                }
                (Channel::Text, Some(entry)) => {
                    texts.push(self.definition_text(tool));
                    entry.loaded.push(record);
                }
                (Channel::Native, Some(entry)) => {
                    entry.added.push(self.declaration(tool, Purpose::Function));
                    entry.loaded.push(record);
                    declared.push(tool);
                }
                (Channel::Reference, Some(entry)) => {
                    if self.record_of(tool.id()).is_none_or(|earlier| earlier.standing != Standing::Suggested)
                    {
                        suggested.push(tool.wire_name());
                        entry.loaded.push(Loaded { standing: Standing::Suggested, ..record });
                    }
                    continue;
                }
                (_, _) => continue,
            }
            loaded.push(position);
        }
        if entry.is_some() {
            self.queue.clear();
        }
        let mut lines = self.headed(texts);
        lines.extend(self.stubs(&declared));
        lines.extend(
            self.options
                .wording
                .list(Phrase::Suggested, suggested)
                .filter(|_| self.options.delivery == Delivery::Deferred),
        );
        (loaded, lines)
    }

    /// Declares a tool in `tools`, and returns whether that changed them. An outdated declaration stays unless `replace` is set.
    fn make_resident(&mut self, access: &Access<'_>, tool: usize, reason: Reason, replace: bool) -> bool {
        let Some(tool) = access.tools().get(tool) else { return false };
        let earlier =
            self.opening.iter().flat_map(|opening| &opening.loaded).find(|loaded| loaded.tool == *tool.id());
        if earlier.is_some_and(|earlier| !replace || earlier.shows(tool)) {
            return false;
        }
        let declaration = self.declaration(tool, Purpose::Function);
        let stub = self.stubs(&[tool]).into_iter().filter(|line| !self.notes.contains(line));
        self.notes.extend(stub.collect::<Vec<_>>());
        self.deferred.remove(tool.wire_name());
        let opening = self.opening.get_or_insert_default();
        opening.loaded.retain(|loaded| loaded.tool != *tool.id());
        opening.loaded.push(Loaded::new(tool, reason));
        match opening.tools.iter_mut().find(|declared| declared.name == declaration.name) {
            Some(outdated) => *outdated = declaration,
            None => opening.tools.push(declaration),
        }
        true
    }

    fn ensure_tool_limit(&self) -> Result<()> {
        let count = self.host_tools.len() + self.resident().len();
        match self.options.dialect {
            Some(dialect) if count > dialect.tool_limit() => Err(Error::new(
                ErrorKind::Limit,
                format!(
                    "the request would declare {count} tools, but {dialect} takes {}; pin fewer, or gate them with search on and shadow mode off",
                    dialect.tool_limit()
                ),
            )),
            _ => Ok(()),
        }
    }
}
