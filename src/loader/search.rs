//! Answering `find_tools`.

use std::collections::BTreeSet;

use super::delivery::Channel;
use super::query::{LISTED_NAMES, Matches, SearchQuery};
use super::state::{Loaded, Offer, State};
use super::wording::frame;
use super::{Phrase, Recording, index, names};
use crate::event::{EventKind, SearchEvent};
use crate::gate::{Access, Decision, Denial, Reason};
use crate::registry::Tool;
use crate::text;
use crate::wire::{Delivery, Purpose, Reply, ToolCall};

/// Suggestions for a name take a slow pass over the catalogue.
const NAMES_WITH_SUGGESTIONS: usize = 5;
const SERVER_LIST_TOKENS: usize = 500;

impl State {
    /// Returns the reply, and notes its tools as offered. `is_new` is false when the same call is checked again.
    pub fn search(
        &mut self,
        access: &Access<'_>,
        call: &ToolCall,
        query: &SearchQuery,
        is_new: bool,
    ) -> Reply {
        let matches = query.run(access);
        // What a found tool waits for is what the model needs next.
        let waits = |tool: &&usize| access.check(**tool) == Err(Denial::PreconditionUnmet);
        let first: BTreeSet<_> =
            matches.tools.iter().filter(waits).flat_map(|&tool| access.prerequisites(tool)).collect();
        let first: Vec<_> = first.into_iter().filter(|tool| !matches.tools.contains(tool)).collect();
        let usable: Vec<_> =
            matches.tools.iter().chain(&first).copied().filter(|&tool| access.allows(tool)).collect();
        let companions =
            first.into_iter().chain(access.companions(&usable)).map(|tool| (tool, Reason::Companion));
        let (mut loading, mut present, mut down, mut waiting) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        // A history that the provider stores cannot be read, and may have missed an entry whose request failed.
        let is_in_doubt = |tool: &Tool| {
            !self.history.links.is_empty()
                && self.options.delivery == Delivery::Proxy
                && self.resident().iter().all(|declared| *declared.name != *tool.wire_name())
        };
        let mut over_limit: Vec<_> = wire_names(access, &matches.cut).collect();
        let mut room =
            self.room_in_tools().saturating_sub(self.offers.iter().map(|offer| offer.tools.len()).sum());
        for (position, reason) in matches.tools.iter().map(|&tool| (tool, Reason::Searched)).chain(companions)
        {
            let Some(tool) = access.tools().get(position) else { continue };
            match access.check(position) {
                Err(Denial::PreconditionUnmet) => {
                    waiting.push(format!("{} needs {}", tool.wire_name(), access.awaited(position)))
                }
                Err(_) => down.push(tool.wire_name()),
                Ok(()) if self.is_loaded(tool) && !is_in_doubt(tool) => present.push(tool.wire_name()),
                Ok(()) if room == 0 && self.channel(tool) == Channel::Resident => {
                    over_limit.push(tool.wire_name())
                }
                Ok(()) => {
                    room = room.saturating_sub(1);
                    loading.push((position, tool, reason));
                }
            }
        }

        let wording = &self.options.wording;
        let mut lines = self.misses(access, &matches);
        lines.extend(wording.list(Phrase::AlreadyAvailable, present));
        lines.extend(wording.list(Phrase::Waiting, waiting));
        lines.extend(wording.list(Phrase::Unavailable, down));
        lines.extend(wording.list(Phrase::OverLimit, over_limit));
        if !matches.more.is_empty() {
            let shown = matches.tools.len();
            let label = wording.say(Phrase::MoreMatches).replace("{shown}", &shown.to_string());
            let others: Vec<_> = wire_names(access, &matches.more).collect();
            lines.push(format!(
                "{} {}",
                label.replace("{total}", &(shown + matches.more_count).to_string()),
                others.join(", ")
            ));
        }
        let tools: Vec<_> = loading.iter().map(|&(_, tool, reason)| (tool, reason)).collect();
        let reply = self.offer(call, &tools, lines);

        if is_new {
            let decision = |&(position, tool, reason): &(usize, &Tool, Reason)| Decision {
                tool: tool.id().clone(),
                reason,
                score: matches.scores.get(position).copied().unwrap_or(1.0),
                probability: None,
                tokens: tool.tokens(),
            };
            self.emit(|state| {
                EventKind::Search(SearchEvent {
                    call_id: call.id().to_owned(),
                    loaded: loading.iter().map(decision).collect(),
                    matches: matches.tools.len() + matches.cut.len() + matches.more_count,
                    scorer_failed: matches.fallback.is_some(),
                    query: (state.options.recording == Recording::WithContent).then(|| query.text.clone()),
                })
            });
        }
        Reply { fallback: matches.fallback.map(Box::new), ..reply }
    }

    /// The lines on what a query asked for and did not find.
    fn misses(&self, access: &Access<'_>, matches: &Matches) -> Vec<String> {
        let wording = &self.options.wording;
        let mut unknown = matches.unknown.iter();
        let mut lines: Vec<_> = unknown
            .by_ref()
            .take(NAMES_WITH_SUGGESTIONS)
            .map(|name| self.unknown_tool(access, name))
            .collect();
        lines.extend(wording.list(Phrase::Unknown, unknown.map(|name| quoted(name))));
        for (name, tools) in &matches.ambiguous {
            let candidates: Vec<_> = wire_names(access, tools).collect();
            lines.push(format!(
                "{} {} ({})",
                wording.say(Phrase::Ambiguous),
                quoted(name),
                candidates.join(", ")
            ));
        }
        if matches.tools.is_empty() && matches.ambiguous.is_empty() {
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
    pub fn unknown_tool(&self, access: &Access<'_>, name: &str) -> String {
        let wording = &self.options.wording;
        let similar =
            wording.list(Phrase::Similar, names::similar(access, name)).map(|similar| format!(" {similar}."));
        format!("{} {}.{}", wording.say(Phrase::Unknown), quoted(name), similar.unwrap_or_default())
    }

    /// A reply that loads `tools` and says `lines`. What it has no room for follows in the next entry.
    fn offer(&mut self, call: &ToolCall, tools: &[(&Tool, Reason)], lines: Vec<String>) -> Reply {
        let reveals = |tool: &Tool| match self.channel(tool) {
            _ if call.0.script.is_some() => false,
            Channel::Reference => true,
            channel => channel == Channel::Native && call.is_native_search(),
        };
        let revealed: Vec<&Tool> = tools.iter().map(|(tool, _)| *tool).filter(|tool| reveals(tool)).collect();
        let has_text = revealed.is_empty() && !call.is_native_search();
        let text_of = |tool: &Tool| {
            (has_text && !self.history.results_expire && self.channel(tool) == Channel::Text)
                .then(|| self.definition_text(tool))
        };
        let offered: Vec<_> =
            tools.iter().map(|&(tool, reason)| (Loaded::new(tool, reason), text_of(tool))).collect();

        let loaded =
            self.options.wording.list(Phrase::Loaded, tools.iter().map(|(tool, _)| tool.wire_name()));
        let definitions = frame(&self.headed(offered.iter().filter_map(|(_, text)| text.clone()).collect()));
        let text = loaded
            .iter()
            .chain(&lines)
            .chain([&definitions])
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join("\n");
        let mut reply = call.reply(text.trim_end());
        reply.loaded = tools.iter().map(|(tool, _)| tool.id().clone()).collect();
        reply.revealed = revealed.iter().map(|tool| self.declaration(tool, Purpose::Deferred)).collect();
        let notes = if has_text { Vec::new() } else { [lines, self.stubs(&revealed)].concat() };
        self.note_offer(call, offered, notes);
        reply
    }

    pub fn note_offer(&mut self, call: &ToolCall, tools: Vec<(Loaded, Option<String>)>, notes: Vec<String>) {
        let result_id = call.0.script.as_deref().unwrap_or(call.id()).to_owned();
        self.offers.push(Offer {
            call_id: call.id().to_owned(),
            result_id,
            call: call.digest(),
            tools,
            notes,
        });
    }
}

fn wire_names<'a>(access: &Access<'a>, tools: &[usize]) -> impl Iterator<Item = &'a str> {
    tools.iter().take(LISTED_NAMES).filter_map(|&tool| access.tools().get(tool)).map(Tool::wire_name)
}

fn quoted(name: &str) -> String {
    format!("`{}`", text::inline(&text::excerpt(name, 100)))
}
