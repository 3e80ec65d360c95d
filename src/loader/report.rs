use std::collections::BTreeMap;

use super::Recording;
use super::advance::Advance;
use super::align::Alignment;
use super::state::{Standing, State, total};
use crate::event::{EventKind, PrefixBreak, RequestEvent};
use crate::gate::{Decision, Selection};
use crate::registry::Diagnostic;
use crate::text;
use crate::wire::{Declaration, Delivery, Digest};

/// Withheld tools that an event lists one by one.
const RUNNERS_UP: usize = 10;

/// What the loader did for one request, and what its tools cost. Tokens are estimates.
#[derive(Clone, Debug)]
pub struct Report {
    selection: Selection,
    loaded: Vec<Decision>,
    prefix_break: Option<PrefixBreak>,
    tool_tokens: usize,
    catalogue_tokens: usize,
    utilisation: f64,
    crowded: bool,
    pub(super) diagnostics: Vec<Diagnostic>,
}

impl Report {
    /// The tools that this request loads. In shadow mode, those that it would have loaded.
    pub fn loaded(&self) -> &[Decision] {
        &self.loaded
    }

    /// The decision on every tool, and any failure of the scorer.
    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// Why this request does not start with the one before it, if it does not.
    pub fn prefix_break(&self) -> Option<PrefixBreak> {
        self.prefix_break
    }

    /// The tokens of all that the model reads about tools: definitions, the index, notices, and the host's own tools.
    pub fn tool_tokens(&self) -> usize {
        self.tool_tokens
    }

    /// What [`tool_tokens`](Self::tool_tokens) would be if every permitted tool were sent.
    pub fn catalogue_tokens(&self) -> usize {
        self.catalogue_tokens
    }

    /// The effective context utilisation: task ÷ (task + tools + system).
    pub fn utilisation(&self) -> f64 {
        self.utilisation
    }

    /// Whether the utilisation is under the [floor](super::LoaderBuilder::utilisation_floor) because of the tools alone.
    pub fn is_crowded(&self) -> bool {
        self.crowded
    }

    /// The request's own tools that are named like registered ones: which were taken for copies, and which pass unchecked.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}

/// What the host put before the history.
#[derive(Default)]
pub(super) struct HostPrefix {
    pub digest: Digest,
    pub choice: Digest,
    pub system_tokens: usize,
    pub tool_tokens: usize,
}

impl State {
    /// Sums up a request, and emits its event unless it is a retry.
    pub fn report(
        &mut self,
        alignment: &Alignment<'_>,
        host: &HostPrefix,
        advance: Advance,
        first: bool,
    ) -> Report {
        // A request that continues a stored history repeats no system message, so there is none to compare.
        let messages =
            alignment.system.iter().fold(Digest::default(), |digest, item| digest.then(item.digest));
        let messages = if alignment.base == 0 { messages } else { self.history.system };
        let is_edited = (host.digest, messages) != (self.history.prefix, self.history.system);
        let host_edit = (is_edited && !first).then_some(PrefixBreak::HostEdit);
        let choice = (host.choice != self.history.choice && !first).then_some(PrefixBreak::ToolChoice);
        (self.history.prefix, self.history.system, self.history.choice) =
            (host.digest, messages, host.choice);
        let prefix_break = host_edit.or(advance.prefix_break).or(alignment.prefix_break).or(choice);

        let declared = |tools: &[Declaration]| tools.iter().map(Declaration::tokens).sum::<usize>();
        let written: usize =
            self.live_entries().iter().map(|entry| text::tokens(&entry.text) + declared(&entry.added)).sum();
        let unwritten = self
            .live_entries()
            .iter()
            .filter(|entry| !entry.writes() && !self.options.shadow)
            .flat_map(|entry| &entry.loaded);
        let in_results =
            total(unwritten.filter(|loaded| loaded.standing == Standing::Shown).map(|loaded| loaded.tokens));
        let tool_tokens = host.tool_tokens + declared(self.resident()) + written + in_results;
        let history = total(self.history.messages.iter().map(|(_, tokens)| *tokens));
        let task =
            history.saturating_sub(if self.options.delivery == Delivery::Proxy { in_results } else { 0 });
        let system = host.system_tokens + alignment.system.iter().map(|item| item.tokens()).sum::<usize>();
        let share = |others: usize| task as f64 / (task + others).max(1) as f64;
        let floor = self.options.utilisation_floor;
        let report = Report {
            loaded: advance.loaded.iter().filter_map(|&tool| advance.selection.decision_at(tool)).collect(),
            selection: advance.selection,
            prefix_break,
            tool_tokens,
            catalogue_tokens: host.tool_tokens + advance.catalogue_tokens,
            utilisation: share(tool_tokens + system),
            crowded: share(tool_tokens + system) < floor && share(system) >= floor,
            diagnostics: Vec::new(),
        };
        let is_retry = !first && !alignment.grew() && report.loaded.is_empty() && prefix_break.is_none();
        if !is_retry {
            self.emit(|state| EventKind::Request(state.request_event(&report, alignment, host)));
        }
        report
    }

    fn request_event(&self, report: &Report, alignment: &Alignment<'_>, host: &HostPrefix) -> RequestEvent {
        let mut withheld = BTreeMap::new();
        for reason in report.selection.reasons().iter().filter(|reason| !reason.is_offered()) {
            *withheld.entry(*reason).or_default() += 1;
        }
        let shadow = self.opening.as_ref().filter(|_| self.options.shadow);
        let sent: Vec<_> =
            shadow.map_or_else(|| self.records().collect(), |opening| opening.loaded.iter().collect());
        RequestEvent {
            loaded: report.loaded.clone(),
            runners_up: report.selection.runners_up(RUNNERS_UP),
            withheld,
            sent: sent
                .into_iter()
                .filter(|loaded| loaded.standing == Standing::Shown)
                .map(|loaded| (loaded.tool.clone(), loaded.tokens as usize))
                .collect(),
            tool_tokens: report.tool_tokens,
            gated_tokens: shadow.map_or(report.tool_tokens, |opening| {
                host.tool_tokens + opening.shadow_overhead as usize + self.loaded_tokens()
            }),
            catalogue_tokens: report.catalogue_tokens,
            prefix_break: report.prefix_break,
            scorer_failed: report.selection.fallback().is_some(),
            text: (self.options.recording == Recording::WithContent)
                .then(|| self.conversation(alignment).request().to_owned()),
        }
    }
}
