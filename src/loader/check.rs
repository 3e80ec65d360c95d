//! Ruling on a call.

use serde_json::Value;

use super::delivery::{Channel, definition_json};
use super::route::Route;
use super::state::{CallKind, CallRecord, Confirmation, Loaded, Standing, State};
use super::verdict::CheckedCall;
use super::wording::frame;
use super::{Call, Phrase, Recording, Verdict};
use crate::event::{CallEvent, EventKind, Outcome, Ruling};
use crate::gate::{Access, Agent, Denial, Gate, Reason, Risk};
use crate::registry::{Presence, Tool, ToolId};
use crate::text;
use crate::wire::{Digest, Refusal, Reply, ToolCall};

/// The most of a definition that a refusal of arguments repeats.
const DEFINITION_IN_REFUSAL_BYTES: usize = 4_000;

const NOT_APPROVED: &str = "This call was not approved.";

/// A call's way through the check, for its record and event.
struct Case<'a> {
    call: &'a ToolCall,
    tool: Option<ToolId>,
    /// The model had the tool's definition.
    ready: bool,
}

type Refused = (Refusal, String);

impl State {
    pub fn check(&mut self, gate: &Gate, agent: &Agent, call: &ToolCall) -> Verdict {
        self.role.clone_from(&agent.role);
        let route = self.route(gate.registry(), call);
        let digest = call.digest();
        // The call is judged as if it had not been made yet, so that checking it again gives the same verdict.
        let earlier = self.record_index(call);
        // After a retry the call may be a new one with the same id, and reading again does no harm.
        let counts = |(at, record): &(usize, &CallRecord)| {
            *at >= self.earlier_calls
                || record.tools.first().is_none_or(|tool| gate.risk(tool) != Risk::ReadOnly)
        };
        if let Some(outcome) = self.records_of(call).filter(counts).find_map(|(_, record)| record.outcome) {
            return Verdict::Reply(already_ran(call, outcome));
        }
        self.offers.retain(|offer| offer.call_id != call.id() || offer.call != digest);
        let facts = self.facts(gate, earlier);
        let mut case = Case { call, tool: None, ready: false };
        let denied = CallKind::Ruled(Ruling::Refused(Refusal::Denied));
        let was_denied = self.records_of(call).map(|(_, record)| record).find(|record| record.kind == denied);

        let ruled = match (route, Access::new(gate, agent, &facts)) {
            _ if was_denied.is_some() => {
                case.tool = was_denied.and_then(|record| record.tools.first().cloned());
                Err((Refusal::Denied, NOT_APPROVED.into()))
            }
            (Route::Pass, _) => {
                self.keep_record(call, CallKind::Passed, Vec::new());
                return Verdict::Pass(call.clone());
            }
            (_, Err(_)) => Err((Refusal::OutOfScope, "No tool can be used at present.".into())),
            (Route::Malformed(fault), _) => {
                Err((Refusal::InvalidArguments, format!("Invalid call: {fault}.")))
            }
            (Route::Search(query), Ok(access)) => {
                let reply = self.search(&access, call, &query, earlier.is_none());
                self.keep_record(call, CallKind::Search, reply.loaded.clone());
                return Verdict::Reply(reply);
            }
            (Route::Tool { name, arguments }, Ok(access)) => self.rule(&access, &mut case, &name, arguments),
        };
        match ruled {
            Ok(checked) => self.clear(gate, &case, checked),
            Err((refusal, text)) => Verdict::Reply(self.refuse(&case, refusal, text)),
        }
    }

    fn rule(
        &mut self,
        access: &Access<'_>,
        case: &mut Case<'_>,
        name: &str,
        arguments: Result<Value, String>,
    ) -> Result<CheckedCall, Refused> {
        let registry = access.gate.registry();
        // A TypeScript stub spells a wire name's `-` as `$`, which no wire name has.
        let as_stub = || self.options.scripts.and_then(|_| registry.wire_position(&name.replace('$', "-")));
        let position = registry.wire_position(name).or_else(|| registry.position(name)).or_else(as_stub);
        let Some((position, tool)) = position.and_then(|at| Some((at, registry.tools().get(at)?))) else {
            return Err(self.refuse_absent(access, case, name));
        };
        case.tool = Some(tool.id().clone());
        case.ready = self.is_loaded(tool);
        let wire_name = tool.wire_name();
        access.check(position).map_err(|denial| match denial {
            Denial::OutOfScope => (Refusal::OutOfScope, self.refuse_unknown(access, name)),
            Denial::HeldBack => (
                Refusal::HeldBack,
                format!("{wire_name} cannot be used until an operator approves its definition."),
            ),
            Denial::Unavailable => unavailable(wire_name),
            Denial::PreconditionUnmet => (
                Refusal::PreconditionUnmet,
                format!("{wire_name} is temporarily unavailable: it needs {}.", access.awaited(position)),
            ),
        })?;

        let revision = Digest(tool.revision());
        let awaited = self.confirmations.iter().find(|confirmation| confirmation.call.sent == case.call.0);
        let was_seen = awaited
            .map_or(case.ready || self.options.shadow, |confirmation| confirmation.call.revision == revision);
        let has_changed = awaited.is_some()
            || self
                .record_of(tool.id())
                .is_some_and(|loaded| loaded.revision != revision && loaded.standing != Standing::Suggested);
        if !was_seen && (has_changed || !self.options.run_unloaded) {
            return Err(self.refuse_unloaded(case.call, tool, has_changed));
        }
        if !case.ready && !self.queue.iter().any(|(queued, _)| queued == tool.id()) {
            self.queue.push((tool.id().clone(), Reason::Called));
        }
        let accepted = arguments
            .and_then(|arguments| access.gate.check_arguments(position, arguments))
            .map_err(|faults| {
                let definition = definition_json(tool);
                let reminder = (definition.len() <= DEFINITION_IN_REFUSAL_BYTES)
                    .then(|| format!("\nIts definition: {definition}"));
                (
                    Refusal::InvalidArguments,
                    format!(
                        "Invalid arguments for {wire_name}, so nothing ran:\n{faults}{}",
                        reminder.unwrap_or_default()
                    ),
                )
            })?;
        Ok(CheckedCall {
            sent: case.call.0.clone(),
            tool: tool.id().clone(),
            revision,
            arguments: accepted.arguments,
            repairs: accepted.repairs,
            validated: accepted.validated,
            risk: access.gate.risk(tool.id()),
        })
    }

    fn refuse_absent(&self, access: &Access<'_>, case: &mut Case<'_>, name: &str) -> Refused {
        case.tool = self.once_known(name);
        match &case.tool {
            None => (Refusal::Unknown, self.refuse_unknown(access, name)),
            Some(id) if !access.reaches(id) => (Refusal::OutOfScope, self.refuse_unknown(access, name)),
            Some(id) => match access.gate.registry().presence(id.server()) {
                Presence::Pending | Presence::Unavailable => unavailable(&id.wire_name()),
                Presence::Connected | Presence::Removed => {
                    (Refusal::Removed, format!("{} is gone: its server no longer offers it.", id.wire_name()))
                }
            },
        }
    }

    fn refuse_unknown(&self, access: &Access<'_>, name: &str) -> String {
        let searches = self.has_search() && self.options.answers_searches();
        let advice = searches
            .then(|| format!(" Use {} to find the one that you need.", self.options.wording.search_name));
        format!("{} Nothing ran.{}", self.unknown_tool(access, name), advice.unwrap_or_default())
    }

    fn refuse_unloaded(&mut self, call: &ToolCall, tool: &Tool, has_changed: bool) -> Refused {
        let (refusal, state) = if has_changed {
            (Refusal::Changed, "has changed")
        } else {
            (Refusal::NotLoaded, "was not loaded")
        };
        let definition = self.definition_text(tool);
        let channel = self.channel(tool);
        let next = match channel {
            Channel::Reference => {
                self.options.wording.list(Phrase::Suggested, [tool.wire_name()]).unwrap_or_default()
            }
            _ => "Read its definition and call it again.".into(),
        };
        let text = format!(
            "{} {state}, so nothing ran. {next}\n{}",
            tool.wire_name(),
            frame(&self.headed(vec![definition.clone()]))
        );
        self.note_offer(
            call,
            vec![(Loaded::new(tool, Reason::Called), (channel == Channel::Text).then_some(definition))],
            Vec::new(),
        );
        (refusal, text)
    }

    /// Lets a checked call run, or holds it for confirmation.
    fn clear(&mut self, gate: &Gate, case: &Case<'_>, checked: CheckedCall) -> Verdict {
        let needs_confirmation = checked.risk == Risk::Irreversible
            || (checked.risk == Risk::Unknown && gate.policy().confirm_unknown_risk);
        let awaited = self.confirmations.iter().find(|confirmation| confirmation.call.sent == checked.sent);
        let ruling = match awaited.map(|confirmation| confirmation.approved) {
            Some(true) => Ruling::Approved,
            Some(false) => Ruling::Confirm,
            None if needs_confirmation => {
                self.confirmations.push(Confirmation { call: checked.clone(), approved: false });
                Ruling::Confirm
            }
            None => Ruling::Run,
        };
        self.conclude(case, ruling, 0, checked.repairs.len());
        let call = Call(Box::new(checked));
        if ruling == Ruling::Confirm { Verdict::Confirm(call) } else { Verdict::Run(call) }
    }

    pub fn deny(&mut self, call: &Call, reason: &str) -> Reply {
        let case = Case { call: &call.sent(), tool: Some(call.tool().clone()), ready: true };
        self.refuse(&case, Refusal::Denied, format!("{NOT_APPROVED} {reason}").trim_end().to_owned())
    }

    fn refuse(&mut self, case: &Case<'_>, refusal: Refusal, text: String) -> Reply {
        let call = case.call;
        self.confirmations.retain(|confirmation| confirmation.call.sent != call.0);
        let (digest, own, kind) =
            (call.digest(), self.record_index(call), CallKind::Ruled(Ruling::Refused(refusal)));
        let same = self
            .calls
            .iter()
            .enumerate()
            .rev()
            .filter(|(at, record)| Some(*at) != own && record.call == digest);
        let repeats = same.take_while(|(_, record)| record.kind == kind).count();
        self.conclude(case, Ruling::Refused(refusal), repeats, 0);
        let text = match repeats {
            0 => text,
            _ => format!(
                "Stop. This exact call has now been refused {} times. Do not send it again: change it, use another tool, or tell the user what blocks you.\n{text}",
                repeats + 1
            ),
        };
        if call.is_native_search() {
            self.note_offer(call, Vec::new(), vec![text.clone()]);
        }
        let offered = case.tool.iter().filter(|_| matches!(refusal, Refusal::NotLoaded | Refusal::Changed));
        Reply { refusal: Some(refusal), repeats, loaded: offered.cloned().collect(), ..call.fail(text) }
    }

    /// Records a ruling, and emits its event unless this call already had the same one.
    fn conclude(&mut self, case: &Case<'_>, ruling: Ruling, repeats: usize, repairs: usize) {
        if !self.keep_record(case.call, CallKind::Ruled(ruling), case.tool.iter().cloned().collect()) {
            return;
        }
        self.emit(|state| {
            let with_content = state.options.recording == Recording::WithContent;
            EventKind::Call(CallEvent {
                call_id: case.call.id().to_owned(),
                tool: case.tool.clone(),
                via: state.via(case.call),
                ruling,
                ready: case.ready,
                repeats,
                repairs,
                name: with_content
                    .then(|| text::excerpt(case.call.name(), crate::limits::NAME_BYTES).into_owned()),
                arguments: with_content.then(|| crate::json::canonical(case.call.arguments())),
            })
        });
    }

    /// Returns whether the record is new or has changed.
    fn keep_record(&mut self, call: &ToolCall, kind: CallKind, tools: Vec<ToolId>) -> bool {
        let earlier = self.record_index(call).and_then(|at| self.calls.get_mut(at));
        match earlier {
            Some(record) if record.kind == kind => return false,
            // A call that was let through may have run, so a later ruling must not erase it.
            Some(record) if !record.was_cleared() => (record.kind, record.tools) = (kind, tools),
            _ => self.calls.push(CallRecord {
                id: call.id().to_owned(),
                call: call.digest(),
                position: self.history.messages.len(),
                script: call.0.script.clone(),
                tools,
                kind,
                outcome: None,
                answer: None,
                abandoned: false,
            }),
        }
        true
    }

    /// The records of this very call since the history last changed, which a retry does not do. The latest comes first.
    fn records_of(&self, call: &ToolCall) -> impl Iterator<Item = (usize, &CallRecord)> {
        let end = self.history.messages.len();
        let current = self.calls.iter().enumerate().rev().take_while(move |(_, record)| record.is_at(end));
        current.filter(|(_, record)| record.id == call.id() && record.call == call.digest())
    }

    /// The record of this very call, if it was checked since the last request.
    fn record_index(&self, call: &ToolCall) -> Option<usize> {
        let mut current = self.calls.iter().enumerate().skip(self.earlier_calls);
        current.rfind(|(_, record)| record.id == call.id() && record.call == call.digest()).map(|(at, _)| at)
    }
}

/// No record or event, since the model made only one call.
fn already_ran(call: &ToolCall, outcome: Outcome) -> Reply {
    let text =
        format!("This call already ran and {}, but its result is no longer at hand.", outcome.in_words());
    Reply { refusal: Some(Refusal::AlreadyRan), ..call.fail(text) }
}

fn unavailable(wire_name: &str) -> Refused {
    (Refusal::Unavailable, format!("{wire_name} is temporarily unavailable: its server is not connected."))
}
