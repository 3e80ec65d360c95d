//! Deciding what one request loads, and writing its entry, whatever the provider.

use std::collections::BTreeMap;

use super::Phrase;
use super::history::Alignment;
use super::host_tools::HostTools;
use super::options::Options;
use super::prompt::{Entry, Knowledge, Listed, Loaded, Prompt, Sources, deferred, notices, opening};
use crate::calls::Ledger;
use crate::error::Result;
use crate::event::{Outcome, PrefixBreak};
use crate::gate::{Access, Holdings, Reason, Selection};
use crate::registry::Tool;
use crate::score::Conversation;
use crate::wire::{Joining, Placement, Purpose};

/// Places in `tools` that loading ahead leaves free for searches.
const PLACES_FOR_SEARCHES: usize = 16;

pub(super) struct Planner<'a> {
    pub access: &'a Access<'a>,
    pub options: &'a Options,
    pub host_tools: &'a HostTools,
    pub ledger: &'a Ledger,
    pub prompt: &'a mut Prompt,
}

/// What one request loads.
pub(super) struct Plan {
    pub selection: Selection,
    /// Positions of the tools that this request loads.
    pub loaded: Vec<usize>,
    /// Positions of the tools whose signatures it loads.
    pub signatures: Vec<usize>,
    pub catalogue_tokens: usize,
    pub prefix_break: Option<PrefixBreak>,
}

/// The chosen tools, sorted by where they go.
#[derive(Default)]
struct Delivered<'a> {
    loaded: Vec<usize>,
    resident: Vec<(&'a Tool, Reason)>,
    lines: Vec<String>,
    /// Those of the lines that are definitions in the notation of signatures.
    notation: Vec<String>,
}

impl<'a> Planner<'a> {
    pub fn plan_request(
        &mut self,
        alignment: &Alignment<'_>,
        forced: &[usize],
        binds_thinking: bool,
    ) -> Result<Plan> {
        let Self { access, options, host_tools, .. } = *self;
        let listed = Listed::new(options, access);
        let sources = Sources { options, host_tools, access, listed: &listed };
        let first = self.prompt.opening.is_none();
        if first {
            opening::open(self.prompt, sources, binds_thinking);
        }
        let outgrown = !first && opening::outgrow_whole_catalogue(self.prompt, sources);
        deferred::declare(self.prompt, sources, alignment)?;

        // Messages that were sent before may have an answer, whose thinking would not survive a further entry before it.
        let is_frozen = binds_thinking && !first && !alignment.grew();
        let position =
            alignment.free_position().filter(|&position| !is_frozen && self.can_append_at(position));
        let (mut entry, gone) = if position.is_some() {
            notices::void_stale_tools(self.prompt, sources)
        } else {
            Default::default()
        };
        let sends_all = !options.search
            || (listed.small && self.prompt.opening.as_ref().is_some_and(|opening| opening.small));
        let loads_ahead = options.can().loads_ahead && !sends_all && access.gate.settings.loads_ahead();
        let mut holdings = self.holdings(forced, sends_all);
        if !(loads_ahead && position.is_some() && (first || alignment.grew())) {
            holdings.spare_tokens = Some(0);
        }
        let conversation =
            if loads_ahead { alignment.conversation(self.ledger) } else { Conversation::new() };
        let mut selection = access.select(&conversation, &holdings);

        let is_undeclared = |tool: &&Tool| !self.prompt.is_resident(tool.wire_name());
        let undeclared = forced.iter().map(|&tool| &access.tools()[tool]).filter(is_undeclared);
        let forces = opening::make_resident(
            self.prompt,
            options,
            &undeclared.map(|tool| (tool, Reason::Forced)).collect::<Vec<_>>(),
        );
        let changed = entry.loaded.iter().filter(|loaded| loaded.standing == Knowledge::Changed);
        let changed = options.wording.list(Phrase::Changed, changed.map(|loaded| loaded.tool.wire_name()));
        let mut delivered = self.deliver(&mut selection, first, position.map(|_| &mut entry));
        if options.shadow {
            let allowed = (0..).zip(access.tools()).filter(|(tool, _)| access.allows(*tool));
            delivered.resident = allowed.map(|(_, tool)| (tool, Reason::WholeCatalogue)).collect();
        }
        let appends = opening::make_resident(self.prompt, options, &delivered.resident);
        if options.evicts() && (appends || forces) {
            self.make_room(&delivered.resident, forced);
        }
        if first {
            opening::add_read_tool(self.prompt, sources);
        }

        let mut signatures = Vec::new();
        if let Some(position) = position {
            signatures = self.new_signatures(&holdings, &mut selection);
            let tools: Vec<_> = signatures.iter().map(|&tool| &access.tools()[tool]).collect();
            delivered.lines.extend(entry.add_signatures(options, &tools));
            let notices = notices::catalogue_notices(self.prompt, sources, gone, &mut entry);
            let mut lines = std::mem::take(&mut self.prompt.notes);
            if !options.shadow {
                let shown = entry.signatures.keys().filter_map(|id| access.gate.registry().get(id));
                let notation: Vec<_> = shown.map(Tool::signature_line).chain(delivered.notation).collect();
                lines.extend(self.prompt.legend(options, notation.iter().map(String::as_str)));
                lines.extend(changed.into_iter().chain(notices).chain(delivered.lines));
            }
            entry.text = options.wording.entry(lines);
            // A result that was sent before would change, unless the host prefers that to a user message.
            let may_join = position > alignment.shared || options.joining == Joining::Always;
            entry.joins_result = entry.writes() && may_join && !self.prompt.results_expire;
            self.prompt.queue.clear();
            if entry != Entry::default() {
                self.prompt.entries.push(Entry { position, ..entry });
            }
        }
        opening::ensure_limits(self.prompt, options, host_tools)?;
        let causes = [
            (outgrown, PrefixBreak::CatalogueGrew),
            (forces, PrefixBreak::ToolChoice),
            (appends, PrefixBreak::ToolsAppended),
        ];
        let prefix_break =
            causes.into_iter().find_map(|(applies, cause)| (applies && !first).then_some(cause));
        Ok(Plan {
            selection,
            loaded: delivered.loaded,
            signatures,
            catalogue_tokens: listed.tokens,
            prefix_break,
        })
    }

    /// Keeps the declared tools within their share of a small context. A tool that the model has just asked for stays.
    fn make_room(&mut self, new: &[(&Tool, Reason)], forced: &[usize]) {
        let Self { access, ledger, .. } = *self;
        let calls = ledger.records.iter().flat_map(|call| call.tools.iter().map(|tool| (tool, call.number)));
        let last_use: BTreeMap<_, _> = calls.collect();
        opening::evict(self.prompt, self.options.tools_share(), |loaded| {
            let is_new = new.iter().any(|(tool, _)| *tool.id() == loaded.tool);
            let position = access.gate.registry().position(loaded.tool.as_str());
            let must_stay = position.is_some_and(|tool| access.is_pinned(tool) || forced.contains(&tool))
                || (is_new && !matches!(loaded.reason, Reason::Relevant | Reason::Companion));
            (!must_stay).then(|| (is_new, last_use.get(&loaded.tool)))
        });
    }

    /// The signatures that were selected, and those that a compaction or a branch took from the model.
    fn new_signatures(&self, holdings: &Holdings, selection: &mut Selection) -> Vec<usize> {
        let access = self.access;
        let Some(seen) = &holdings.signatures else { return Vec::new() };
        let queued = self.prompt.queue.iter().filter(|(_, reason)| *reason == Reason::Signature);
        for position in queued.filter_map(|(tool, _)| access.gate.registry().position(tool.as_str())) {
            if access.may_call_from_signature(&access.tools()[position])
                && access.allows(position)
                && !seen.contains(&position)
                && !selection.signatures.contains(&position)
            {
                selection.offer_signature(position, 0, &mut 0);
            }
        }
        // A tool may have been chosen as a companion after its signature was.
        let is_signature = |tool: &&usize| selection.reasons[**tool] == Reason::Signature;
        selection.signatures.iter().filter(is_signature).copied().collect()
    }

    /// No user message may follow a system message of tool blocks, so a second entry waits for a later place.
    fn can_append_at(&self, position: usize) -> bool {
        let is_closed = |last: &Entry| self.options.can().has_system_blocks && last.has_tool_blocks();
        let last = self.prompt.entries.last();
        last.is_none_or(|last| last.position < position || (last.position == position && !is_closed(last)))
    }

    pub fn holdings(&self, forced: &[usize], sends_all: bool) -> Holdings {
        let Self { access, options, host_tools, .. } = *self;
        let registry = access.gate.registry();
        let shown = self.prompt.held().into_values().filter_map(|loaded| {
            let position = registry.position(loaded.tool.as_str())?;
            loaded.shows(&access.tools()[position]).then_some((position, loaded.reason))
        });
        let queued = self
            .prompt
            .queue
            .iter()
            .filter(|(_, reason)| *reason != Reason::Signature)
            .filter_map(|(tool, reason)| Some((registry.position(tool.as_str())?, *reason)));
        // A call from a signature that failed may have failed for what the signature left out.
        let failed = self.ledger.records.iter().filter(|call| {
            call.from_signature
                && call.outcome == Some(Outcome::Failed)
                && (call.awaits_result() || call.position().is_some())
        });
        let failed = failed
            .filter_map(|call| Some((registry.position(call.tool_let_through()?.as_str())?, Reason::Called)));
        let all =
            (0..if sends_all { access.tools().len() } else { 0 }).map(|tool| (tool, Reason::WholeCatalogue));
        Holdings {
            loaded: shown.collect(),
            wanted: all
                .chain(forced.iter().map(|&tool| (tool, Reason::Forced)))
                .chain(queued)
                .chain(failed)
                .collect(),
            signatures: options.uses_signatures().then(|| self.prompt.callable_signatures(access)),
            own_tools: options
                .host_tools
                .iter()
                .fold(host_tools.about.clone(), |all, name| all + name + "\n"),
            as_text: options.delivers_text(),
            spare_tokens: Some(match options.evicts() {
                true => options.index_share(),
                false => (options.loaded_token_cap as usize).saturating_sub(self.prompt.loaded_tokens()),
            }),
        }
    }

    /// Sends each chosen tool to its place. Without an `entry`, only `tools` can take any.
    fn deliver(
        &self,
        selection: &mut Selection,
        first: bool,
        mut entry: Option<&mut Entry>,
    ) -> Delivered<'a> {
        let Self { access, options, .. } = *self;
        let mut delivered = Delivered::default();
        let (mut texts, mut suggested, mut native) = (Vec::new(), Vec::new(), Vec::new());
        let held = self.prompt.held();
        let declared: BTreeMap<_, _> = self
            .prompt
            .opening
            .iter()
            .flat_map(|opening| &opening.loaded)
            .map(|loaded| (&loaded.tool, loaded))
            .collect();
        for position in selection.chosen.clone() {
            let (tool, reason) = (&access.tools()[position], selection.reasons[position]);
            let (record, earlier) = (Loaded::delivered(options, tool, reason), held.get(tool.id()));
            let opens = first
                && (matches!(reason, Reason::Pinned | Reason::WholeCatalogue) || !options.can().loads_ahead);
            // A tool that was withdrawn must be delivered anew, though its declaration never left.
            let is_declared = declared.get(tool.id()).is_some_and(|declared| declared.shows(tool))
                && earlier.is_none_or(|earlier| earlier.standing != Knowledge::Withdrawn);
            let placement =
                if opens || is_declared { Placement::ToolList } else { self.prompt.placement(options, tool) };
            match (placement, entry.as_deref_mut()) {
                (_, Some(entry)) if options.shadow => entry.loaded.push(record),
                (Placement::ToolList, entry) => {
                    let reserved = if matches!(reason, Reason::Relevant | Reason::Companion) {
                        PLACES_FOR_SEARCHES
                    } else {
                        0
                    };
                    let is_full = self.prompt.room_in_tools(options, &self.host_tools.in_request)
                        <= reserved + delivered.resident.len();
                    if is_full
                        && !opens
                        && self.prompt.has_search(options)
                        && !declared.contains_key(tool.id())
                    {
                        selection.reasons[position] = Reason::OverBudget;
                        continue;
                    }
                    delivered.resident.push((tool, reason));
                    // An entry that voided the tool would outrank the opening.
                    if let Some(entry) = entry.filter(|_| earlier.is_some_and(|earlier| !earlier.shows(tool)))
                    {
                        entry.loaded.push(record);
                    }
                }
                (Placement::Text, Some(entry)) => {
                    texts.push(options.definition_text(tool));
                    entry.loaded.push(record);
                }
                (Placement::Block, Some(entry)) => {
                    entry.added.push(options.declaration(tool, Purpose::Function));
                    entry.loaded.push(record);
                    native.push(tool);
                }
                (Placement::Reference, Some(entry)) => {
                    if earlier.is_none_or(|earlier| earlier.standing != Knowledge::Suggested) {
                        suggested.push(tool.wire_name());
                        entry.loaded.push(Loaded { standing: Knowledge::Suggested, ..record });
                    }
                    continue;
                }
                (_, None) => continue,
            }
            delivered.loaded.push(position);
        }
        let suggestion =
            options.wording.list(Phrase::Suggested, suggested).filter(|_| options.answers_searches());
        if options.scripts.is_none() {
            delivered.notation.clone_from(&texts);
        }
        delivered.lines = self
            .prompt
            .headed(options, texts)
            .into_iter()
            .chain(options.stubs(&native))
            .chain(suggestion)
            .collect();
        delivered
    }
}
