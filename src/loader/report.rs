use std::collections::BTreeMap;

use super::history::{Alignment, Change};
use super::plan::Plan;
use super::prompt::{Knowledge, total};
use super::{LazyLoader, results};
use crate::calls::CallKind;
use crate::event::{EventKind, PrefixBreak, RequestEvent, Ruling};
use crate::gate::{Decision, Selection};
use crate::registry::{Diagnostic, ToolRegistry};
use crate::saved::v3::{PrefixDigests, RequestSize};
use crate::wire::{Declaration, Digest, HostPrefix, Item, ItemCall, Refusal, Speaker};
use crate::{limits, text};

/// Withheld tools that an event lists one by one.
const RUNNERS_UP: usize = 10;
const LISTED_UNANSWERED_CALLS: usize = 20;

/// What the loader did for one request, and what its tools cost. Tokens are estimates.
#[derive(Clone, Debug)]
pub struct Report {
    selection: Selection,
    loaded: Vec<Decision>,
    signatures: Vec<Decision>,
    prefix_break: Option<PrefixBreak>,
    first_changed_message: Option<usize>,
    tool_tokens: usize,
    catalogue_tokens: usize,
    utilisation: f64,
    crowded: bool,
    diagnostics: Vec<Diagnostic>,
}

impl Report {
    /// The tools that this request loads. In shadow mode, those that it would have loaded.
    pub fn loaded(&self) -> &[Decision] {
        &self.loaded
    }

    /// The tools whose signatures this request loads ahead. There are none where the index has them all.
    pub fn signatures(&self) -> &[Decision] {
        &self.signatures
    }

    /// The decision on every tool, and any failure of the scorer.
    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// Why this request does not start with the one before it, if it does not.
    pub fn prefix_break(&self) -> Option<PrefixBreak> {
        self.prefix_break
    }

    /// The index, among the messages that you gave, of the first one that differs from the last request's.
    /// The cache holds up to there. It is `None` if the history only grew.
    pub fn first_changed_message(&self) -> Option<usize> {
        self.first_changed_message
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

    /// What the host should look into: its own tools that are named like registered ones, calls in the history
    /// that have no result, new results of 10,000 tokens or more that are sent whole, and events that were dropped because nobody took them.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}

/// Sums up a request, and emits its event unless it is a retry.
pub(super) fn sum_up(
    loader: &mut LazyLoader,
    registry: &ToolRegistry,
    alignment: &Alignment<'_>,
    host: &HostPrefix,
    plan: Plan,
    first: bool,
) -> Report {
    // A request that continues a stored history repeats no system message, so there is none to compare.
    let messages = alignment.system.iter().fold(Digest::default(), |digest, item| digest.then(item.digest));
    let system = if alignment.base == 0 { messages } else { loader.history.prefix.system };
    let now = PrefixDigests { host: host.digest, system, tool_choice: host.choice };
    let before = std::mem::replace(&mut loader.history.prefix, now);
    let host_edit =
        ((now.host, now.system) != (before.host, before.system) && !first).then_some(PrefixBreak::HostEdit);
    let choice = (now.tool_choice != before.tool_choice && !first).then_some(PrefixBreak::ToolChoice);
    let prefix_break = host_edit.or(plan.prefix_break).or(choice);

    let declared = |tools: &[Declaration]| tools.iter().map(Declaration::tokens).sum::<usize>();
    let entries = loader.prompt.live_entries();
    let written: usize = entries.iter().map(|entry| text::tokens(&entry.text) + declared(&entry.added)).sum();
    let unwritten = entries
        .iter()
        .filter(|entry| !entry.writes() && !loader.options.shadow)
        .flat_map(|entry| &entry.loaded);
    let in_results =
        total(unwritten.filter(|loaded| loaded.standing == Knowledge::Shown).map(|loaded| loaded.tokens));
    let index = loader.prompt.index_outside_tools().map_or(0, text::tokens);
    let tool_tokens = host.tool_tokens + index + declared(loader.prompt.resident()) + written + in_results;
    let history = total(loader.history.messages.iter().map(|(_, tokens)| *tokens))
        .saturating_sub(loader.results.held_back_tokens());
    let task = history.saturating_sub(if loader.options.delivers_text() { in_results } else { 0 });
    let system = host.system_tokens
        + alignment.system.iter().chain(alignment.reminders).map(|item| item.tokens()).sum::<usize>();
    let share = |others: usize| task as f64 / (task + others).max(1) as f64;
    let floor = loader.options.utilisation_floor;
    let report = Report {
        loaded: plan.loaded.iter().map(|&tool| plan.selection.decision_at(tool)).collect(),
        signatures: plan.signatures.iter().map(|&tool| plan.selection.decision_at(tool)).collect(),
        selection: plan.selection,
        prefix_break,
        first_changed_message: (!alignment.replaced.is_empty())
            .then(|| alignment.shared - alignment.base + alignment.system.len()),
        tool_tokens,
        catalogue_tokens: host.tool_tokens + plan.catalogue_tokens,
        utilisation: share(tool_tokens + system),
        crowded: share(tool_tokens + system) < floor && share(system) >= floor,
        diagnostics: diagnostics(loader, registry, alignment),
    };
    let size = RequestSize {
        total: (tool_tokens + task + system) as u64,
        reminders: alignment.reminders.iter().map(|item| item.tokens() as u64).sum(),
        tools: tool_tokens as u64,
        catalogue: report.catalogue_tokens as u64,
        is_detour: is_detour(loader, alignment),
    };
    loader.events.meter.note_request(size, prefix_break);
    let is_retry =
        !first && alignment.change == Change::Retry && report.loaded.is_empty() && prefix_break.is_none();
    if !is_retry {
        let mut events = std::mem::take(&mut loader.events);
        events.emit(|| EventKind::Request(request_event(loader, &report, alignment, host)));
        loader.events = events;
    }
    report
}

/// Whether the request only answers searches and calls of unloaded tools.
fn is_detour(loader: &LazyLoader, alignment: &Alignment<'_>) -> bool {
    let records = loader.calls.ledger.records.iter();
    let mut answered = records.filter(|call| call.position() > Some(alignment.shared)).peekable();
    let not_loaded = CallKind::Ruled(Ruling::Refused(Refusal::NotLoaded));
    match alignment.change {
        Change::Retry => loader.events.meter.request.is_detour,
        Change::Growth | Change::GrowthWithoutReminders => {
            answered.peek().is_some()
                && answered.all(|call| [CallKind::Search, not_loaded].contains(&call.kind))
        }
        _ => false,
    }
}

fn diagnostics(loader: &LazyLoader, registry: &ToolRegistry, alignment: &Alignment<'_>) -> Vec<Diagnostic> {
    let mut found = loader.host_tools.look_alikes(&loader.options, registry);
    found.extend(unanswered(alignment.items).take(LISTED_UNANSWERED_CALLS).map(|call| {
        let name = text::excerpt(&call.name, limits::NAME_BYTES);
        let problem = format!("is a call of `{name}` that has no result, and providers reject such a history; put a reply to it before the next message");
        Diagnostic::new(text::excerpt(&call.id, limits::NAME_BYTES), problem)
    }));
    let new_results = alignment.new_items().flat_map(|(_, item)| &item.results);
    found.extend(new_results.filter_map(|(id, text)| results::large_result(loader, id, text)));
    if alignment.for_ledger.shared < alignment.shared {
        let problem = "continues a stored response that this loader has not seen, so no earlier success counts; pass each response to `receive`";
        found.push(Diagnostic::new("the request", problem));
    }
    if loader.events.dropped > 0 {
        let problem = format!(
            "were not taken, so the oldest {} were dropped; call `take_events` more often",
            loader.events.dropped
        );
        found.push(Diagnostic::new("events", problem));
    }
    found
}

fn request_event(
    loader: &LazyLoader,
    report: &Report,
    alignment: &Alignment<'_>,
    host: &HostPrefix,
) -> RequestEvent {
    let mut withheld = BTreeMap::new();
    for reason in report.selection.reasons.iter().filter(|reason| !reason.is_offered()) {
        *withheld.entry(*reason).or_default() += 1;
    }
    let shadow = loader.prompt.opening.as_ref().filter(|_| loader.options.shadow);
    let sent: Vec<_> =
        shadow.map_or_else(|| loader.prompt.records().collect(), |opening| opening.loaded.iter().collect());
    RequestEvent {
        loaded: report.loaded.clone(),
        runners_up: report.selection.runners_up(RUNNERS_UP),
        withheld,
        sent: sent
            .into_iter()
            .filter(|loaded| loaded.standing == Knowledge::Shown)
            .map(|loaded| (loaded.tool.clone(), loaded.tokens as usize))
            .collect(),
        tool_tokens: report.tool_tokens,
        gated_tokens: shadow.map_or(report.tool_tokens, |opening| {
            host.tool_tokens + opening.shadow_overhead as usize + loader.prompt.loaded_tokens()
        }),
        catalogue_tokens: report.catalogue_tokens,
        prefix_break: report.prefix_break,
        scorer_failed: report.selection.fallback().is_some(),
        text: (loader.options.recording == super::Recording::WithContent)
            .then(|| alignment.conversation(&loader.calls.ledger).request().to_owned()),
    }
}

/// The calls that have no result before the assistant speaks again.
fn unanswered<'a>(items: &'a [Item<'a>]) -> impl Iterator<Item = &'a ItemCall<'a>> {
    let is_same_round =
        |a: &Item<'_>, b: &Item<'_>| a.speaker == Speaker::Assistant || b.speaker != Speaker::Assistant;
    items.chunk_by(is_same_round).flat_map(|round| {
        let mut results: BTreeMap<_, usize> = BTreeMap::new();
        round.iter().flat_map(|item| &item.results).for_each(|(id, _)| *results.entry(id).or_default() += 1);
        round.iter().flat_map(|item| &item.calls).filter(move |call| {
            results.get_mut(&call.id).is_none_or(|left| std::mem::replace(left, left.saturating_sub(1)) == 0)
        })
    })
}
