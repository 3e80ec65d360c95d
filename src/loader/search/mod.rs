//! Answering `find_tools`.

mod fit;
mod query;
mod suggest;
mod typos;

use std::collections::BTreeSet;

pub(crate) use query::SearchQuery;
use query::{LISTED_NAMES, Matches};
use serde_json::Value;

use super::Phrase;
use super::prompt::wording::Wording;
use super::prompt::{Loaded, Proof};
use super::shown::Shown;
use crate::calls::NumberedCall;
use crate::event::{EventKind, SearchEvent};
use crate::event_queue::EventQueue;
use crate::gate::{Access, Decision, Denial, Reason};
use crate::registry::Tool;
use crate::render::index;
use crate::text;
use crate::wire::{Placement, Purpose, Reply};

/// Suggestions for a name take a slow pass over the catalogue.
const NAMES_WITH_SUGGESTIONS: usize = 5;
const SERVER_LIST_TOKENS: usize = 500;

/// Returns the reply and notes its tools as offered, or fails with what the model should change.
pub(super) fn answer(
    shown: &mut Shown<'_>,
    access: &Access<'_>,
    sent: NumberedCall<'_>,
    arguments: &Value,
    events: &mut EventQueue,
) -> Result<Reply, String> {
    let query = SearchQuery::parse(arguments)?;
    let mut matches = query.run(access);
    let is_hosts = |name: &String| shown.host_tools.contains(shown.options, access.gate.registry(), name);
    (matches.hosts_own, matches.unknown) = matches.unknown.into_iter().partition(is_hosts);
    if matches.hosts_own.is_empty() && is_hosts(&query.text) {
        matches.hosts_own.push(query.text.clone());
    }
    // What a found tool waits for is what the model needs next.
    let waits = |tool: &&usize| access.check(**tool) == Err(Denial::PreconditionUnmet);
    let first: BTreeSet<_> =
        matches.tools.iter().filter(waits).flat_map(|&tool| access.prerequisites(tool)).collect();
    let first: Vec<_> = first.into_iter().filter(|tool| !matches.tools.contains(tool)).collect();
    let usable: Vec<_> =
        matches.tools.iter().chain(&first).copied().filter(|&tool| access.allows(tool)).collect();
    let companions =
        first.into_iter().chain(access.companions(&usable)).map(|tool| (tool, Reason::Companion));
    let (mut loading, mut present, mut down, mut waiting) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    // A history that the provider stores cannot be read, and may have missed an entry whose request failed.
    let is_in_doubt = |tool: &Tool| {
        shown.is_stored && shown.options.delivers_text() && !shown.prompt.is_resident(tool.wire_name())
    };
    let mut over_limit: Vec<_> = wire_names(access, &matches.cut).collect();
    let mut room = shown
        .prompt
        .room_in_tools(shown.options, &shown.host_tools.in_request)
        .saturating_sub(shown.prompt.offers.before(sent.number).count());
    let mut tokens = 0;
    for (position, reason) in matches.tools.iter().map(|&tool| (tool, Reason::Searched)).chain(companions) {
        let tool = &access.tools()[position];
        match access.check(position) {
            Err(Denial::PreconditionUnmet) => {
                waiting.push(format!("{} {}", tool.wire_name(), access.obstacle(position).clause))
            }
            Err(_) => down.push(tool.wire_name()),
            Ok(()) if shown.prompt.is_loaded(shown.options, tool, sent.number) && !is_in_doubt(tool) => {
                present.push(tool.wire_name())
            }
            Ok(()) if room == 0 && shown.prompt.placement(shown.options, tool) == Placement::ToolList => {
                over_limit.push(tool.wire_name())
            }
            // The best match loads whatever its size, or the model could never call it.
            Ok(()) if tokens > 0 && tokens + tool.tokens() > shown.options.tools_share() => {
                over_limit.push(tool.wire_name())
            }
            Ok(()) => {
                tokens += tool.tokens();
                room = room.saturating_sub(1);
                loading.push((position, tool, reason));
            }
        }
    }

    let can_be_called = wire_names(access, &matches.tools)
        .any(|name| present.contains(&name) || loading.iter().any(|(_, tool, _)| tool.wire_name() == name));
    let wording = &shown.options.wording;
    let mut lines = misses(wording, access, &matches);
    lines.extend(wording.list(Phrase::AlreadyAvailable, present));
    lines.extend(wording.list(Phrase::Waiting, waiting));
    lines.extend(wording.list(Phrase::Unavailable, down));
    lines.extend(wording.list(Phrase::OverLimit, over_limit));
    lines.extend((matches.is_call && can_be_called).then(|| wording.say(Phrase::NotCalled)));
    if !matches.more.is_empty() {
        let count = matches.tools.len();
        let label = wording.say(Phrase::MoreMatches).replace("{shown}", &count.to_string());
        let others: Vec<_> = wire_names(access, &matches.more).collect();
        let label = label.replace("{total}", &(count + matches.more_count).to_string());
        lines.push(format!("{label} {}", others.join(", ")));
    }
    let tools: Vec<_> = loading.iter().map(|&(_, tool, reason)| (tool, reason)).collect();
    let reply = offer(shown, sent, &tools, lines);

    if sent.is_new {
        let decision = |&(position, tool, reason): &(usize, &Tool, Reason)| Decision {
            tool: tool.id().clone(),
            reason,
            score: matches.scores.get(position).copied().unwrap_or(1.0),
            probability: None,
            tokens: tool.tokens(),
        };
        let with_content = events.keeps_content();
        events.emit(|| {
            EventKind::Search(SearchEvent {
                call_id: sent.call.id().to_owned(),
                loaded: loading.iter().map(decision).collect(),
                matches: matches.tools.len() + matches.cut.len() + matches.more_count,
                scorer_failed: matches.fallback.is_some(),
                query: with_content.then(|| query.text.clone()),
            })
        });
    }
    Ok(Reply { fallback: matches.fallback.map(Box::new), ..reply })
}

/// A reply that loads `tools` and says `lines`. What it has no room for follows in the next entry.
fn offer(
    shown: &mut Shown<'_>,
    sent: NumberedCall<'_>,
    tools: &[(&Tool, Reason)],
    lines: Vec<String>,
) -> Reply {
    let call = sent.call;
    let reveals = |tool: &Tool| match shown.prompt.placement(shown.options, tool) {
        _ if call.0.script.is_some() => false,
        Placement::Reference => true,
        placement => placement == Placement::Block && call.is_native_search(),
    };
    let revealed: Vec<&Tool> = tools.iter().map(|(tool, _)| *tool).filter(|tool| reveals(tool)).collect();
    let has_text = revealed.is_empty() && !call.is_native_search();
    let text_of = |tool: &Tool| {
        (has_text
            && !shown.prompt.results_expire
            && shown.prompt.placement(shown.options, tool) == Placement::Text)
            .then(|| shown.options.definition_text(tool))
    };
    let (mut offered, mut texts) = (Vec::new(), Vec::new());
    for &(tool, reason) in tools {
        let text = text_of(tool);
        let proof = text.as_deref().map(Proof::of);
        offered.push(Loaded { proof, ..Loaded::delivered(shown.options, tool, reason) });
        texts.extend(text);
    }
    let loaded = shown.options.wording.list(Phrase::Loaded, tools.iter().map(|(tool, _)| tool.wire_name()));
    let definitions = shown.prompt.framed(shown.options, texts);
    let text =
        loaded.iter().chain(&lines).chain([&definitions]).map(String::as_str).collect::<Vec<_>>().join("\n");
    let mut reply = call.reply(text.trim_end());
    reply.loaded = tools.iter().map(|(tool, _)| tool.id().clone()).collect();
    reply.revealed = revealed.iter().map(|tool| shown.options.declaration(tool, Purpose::Deferred)).collect();
    let notes = if has_text { Vec::new() } else { [lines, shown.options.stubs(&revealed)].concat() };
    shown.prompt.offers.add(sent, offered, notes);
    reply
}

/// The lines on what a query asked for and did not find.
fn misses(wording: &Wording, access: &Access<'_>, matches: &Matches) -> Vec<String> {
    let mut unknown = matches.unknown.iter();
    let with_suggestions = unknown.by_ref().take(NAMES_WITH_SUGGESTIONS);
    let mut lines: Vec<_> = with_suggestions.map(|name| unknown_tool(wording, access, name)).collect();
    lines.extend(wording.list(Phrase::Unknown, unknown.map(|name| quoted(name))));
    lines.extend(wording.list(Phrase::HostTools, matches.hosts_own.iter().map(|name| text::inline(name))));
    for (name, tools) in &matches.ambiguous {
        let candidates = wire_names(access, tools).collect::<Vec<_>>().join(", ");
        lines.push(format!("{} {} ({candidates})", wording.say(Phrase::Ambiguous), quoted(name)));
    }
    lines.extend(wording.list(Phrase::Corrected, matches.corrected.as_deref().map(quoted)));
    lines.extend(wording.list(Phrase::WeakMatches, wire_names(access, &matches.weak)));
    if matches.tools.is_empty()
        && matches.ambiguous.is_empty()
        && matches.weak.is_empty()
        && matches.hosts_own.is_empty()
    {
        let listed: Vec<_> =
            (0..).zip(access.tools()).filter(|(at, _)| access.lists(*at)).map(|(_, tool)| tool).collect();
        lines.push(format!(
            "{}\n{}",
            wording.say(Phrase::NoMatch),
            index::servers(access.gate.registry(), &listed, SERVER_LIST_TOKENS)
        ));
    }
    lines
}

/// The same words whether the tool does not exist or is out of scope.
pub(crate) fn unknown_tool(wording: &Wording, access: &Access<'_>, name: &str) -> String {
    let similar =
        wording.list(Phrase::Similar, suggest::similar(access, name)).map(|similar| format!(" {similar}."));
    format!("{} {}.{}", wording.say(Phrase::Unknown), quoted(name), similar.unwrap_or_default())
}

fn wire_names<'a>(access: &Access<'a>, tools: &[usize]) -> impl Iterator<Item = &'a str> {
    tools.iter().take(LISTED_NAMES).map(|&tool| access.tools()[tool].wire_name())
}

fn quoted(name: &str) -> String {
    format!("`{}`", text::inline(&text::excerpt(name, 100)))
}
