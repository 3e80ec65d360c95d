//! One request's worth of loading, whatever the provider.

use std::collections::BTreeMap;

use super::Phrase;
use super::align::Alignment;
use super::delivery::Channel;
use super::opening::Listed;
use super::state::{Entry, Loaded, Standing, State};
use super::wording::frame;
use crate::error::Result;
use crate::event::PrefixBreak;
use crate::gate::{Access, Holdings, Reason, Selection};
use crate::registry::Tool;
use crate::score::Conversation;
use crate::wire::{Delivery, Dialect, Purpose};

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

/// The chosen tools, sorted by where they go.
#[derive(Default)]
struct Delivered<'a> {
    loaded: Vec<usize>,
    resident: Vec<(&'a Tool, Reason)>,
    lines: Vec<String>,
}

impl State {
    pub fn advance(
        &mut self,
        access: &Access<'_>,
        alignment: &Alignment<'_>,
        forced: &[usize],
    ) -> Result<Advance> {
        let listed = Listed::new(access);
        let first = self.opening.is_none();
        if first {
            self.open(access, &listed);
        }
        let outgrown = !first && self.outgrow_whole_catalogue(access, &listed);
        self.declare_deferred(access, alignment, &listed.tools)?;

        let position = alignment.free_position().filter(|&position| self.can_append_at(position));
        let (mut entry, gone) =
            if position.is_some() { self.void_stale_tools(access) } else { Default::default() };
        let sends_all = !self.options.search
            || (listed.small && self.opening.as_ref().is_some_and(|opening| opening.small));
        let loads_ahead = self.options.loads_ahead() && !sends_all && access.gate.settings.loads_ahead();
        let mut holdings = self.holdings(access, forced, sends_all);
        if !(loads_ahead && position.is_some() && (first || alignment.grew())) {
            holdings.spare_tokens = 0;
        }
        let conversation = if loads_ahead { self.conversation(alignment) } else { Conversation::new() };
        let mut selection = access.select(&conversation, &holdings);

        let is_undeclared =
            |tool: &&Tool| self.resident().iter().all(|declared| *declared.name != *tool.wire_name());
        let undeclared = forced.iter().filter_map(|&tool| access.tools().get(tool)).filter(is_undeclared);
        let forces = self.make_resident(&undeclared.map(|tool| (tool, Reason::Forced)).collect::<Vec<_>>());
        let changed = entry.loaded.iter().filter(|loaded| loaded.standing == Standing::Changed);
        let changed =
            self.options.wording.list(Phrase::Changed, changed.map(|loaded| loaded.tool.wire_name()));
        let mut delivered = self.deliver(access, &mut selection, first, position.map(|_| &mut entry));
        if self.options.shadow {
            let allowed = (0..).zip(access.tools()).filter(|(tool, _)| access.allows(*tool));
            delivered.resident = allowed.map(|(_, tool)| (tool, Reason::WholeCatalogue)).collect();
        }
        let appends = self.make_resident(&delivered.resident);
        self.ensure_tool_limit()?;

        if let Some(position) = position {
            let notices = self.catalogue_notices(access, &listed, gone, &mut entry);
            let mut lines = std::mem::take(&mut self.notes);
            if !self.options.shadow {
                lines.extend(changed.into_iter().chain(notices).chain(delivered.lines));
            }
            entry.text = frame(&lines);
            self.queue.clear();
            if entry != Entry::default() {
                self.entries.push(Entry { position, ..entry });
            }
        }
        let causes = [
            (outgrown, PrefixBreak::CatalogueGrew),
            (forces, PrefixBreak::ToolChoice),
            (appends, PrefixBreak::ToolsAppended),
        ];
        let prefix_break =
            causes.into_iter().find_map(|(applies, cause)| (applies && !first).then_some(cause));
        Ok(Advance { selection, loaded: delivered.loaded, catalogue_tokens: listed.tokens, prefix_break })
    }

    /// No user message may follow Anthropic's system message, so a second entry waits for a later place.
    fn can_append_at(&self, position: usize) -> bool {
        self.entries.last().is_none_or(|last| {
            last.position < position || (last.position == position && !self.is_system_message(last))
        })
    }

    pub fn is_system_message(&self, entry: &Entry) -> bool {
        self.options.dialect == Some(Dialect::Anthropic)
            && !(entry.added.is_empty() && entry.removed.is_empty())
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
    fn deliver<'a>(
        &self,
        access: &Access<'a>,
        selection: &mut Selection,
        first: bool,
        mut entry: Option<&mut Entry>,
    ) -> Delivered<'a> {
        let mut delivered = Delivered::default();
        let (mut texts, mut suggested, mut native) = (Vec::new(), Vec::new(), Vec::new());
        let held = self.held();
        let declared: BTreeMap<_, _> = self
            .opening
            .iter()
            .flat_map(|opening| &opening.loaded)
            .map(|loaded| (&loaded.tool, loaded))
            .collect();
        for position in selection.chosen.clone() {
            let (Some(tool), Some(&reason)) =
                (access.tools().get(position), selection.reasons().get(position))
            else {
                continue;
            };
            let (record, earlier) = (Loaded::new(tool, reason), held.get(tool.id()));
            let opens = first
                && (matches!(reason, Reason::Pinned | Reason::WholeCatalogue) || !self.options.loads_ahead());
            // A tool that was withdrawn must be delivered anew, though its declaration never left.
            let is_declared = declared.get(tool.id()).is_some_and(|declared| declared.shows(tool))
                && earlier.is_none_or(|earlier| earlier.standing != Standing::Withdrawn);
            let channel = if opens || is_declared { Channel::Resident } else { self.channel(tool) };
            match (channel, entry.as_deref_mut()) {
                (_, Some(entry)) if self.options.shadow => entry.loaded.push(record),
                (Channel::Resident, entry) => {
                    let reserved = if matches!(reason, Reason::Relevant | Reason::Companion) {
                        PLACES_FOR_SEARCHES
                    } else {
                        0
                    };
                    let is_full = self.room_in_tools() <= reserved + delivered.resident.len();
                    if is_full && !opens && self.has_search() && !declared.contains_key(tool.id()) {
                        selection.set(position, Reason::OverBudget);
                        continue;
                    }
                    delivered.resident.push((tool, reason));
                    // An entry that voided the tool would outrank the opening.
                    if let Some(entry) = entry.filter(|_| earlier.is_some_and(|earlier| !earlier.shows(tool)))
                    {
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
                    native.push(tool);
                }
                (Channel::Reference, Some(entry)) => {
                    if earlier.is_none_or(|earlier| earlier.standing != Standing::Suggested) {
                        suggested.push(tool.wire_name());
                        entry.loaded.push(Loaded { standing: Standing::Suggested, ..record });
                    }
                    continue;
                }
                (_, None) => continue,
            }
            delivered.loaded.push(position);
        }
        let suggestion = self
            .options
            .wording
            .list(Phrase::Suggested, suggested)
            .filter(|_| self.options.delivery == Delivery::Deferred);
        delivered.lines =
            self.headed(texts).into_iter().chain(self.stubs(&native)).chain(suggestion).collect();
        delivered
    }
}
