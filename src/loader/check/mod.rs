//! Ruling on a call.

mod admit;
mod case;
mod clearance;

use std::sync::Arc;

use self::admit::{admit, admit_host_tool};
use self::case::{Case, Grounds, Refused, denied, invalid, withdrawn};
use self::clearance::{Cleared, clear};
use super::search;
use super::shown::Shown;
use crate::calls::{
    Call, CallKind, Calls, CheckedCall, NumberedCall, Record, Route, Verdict, host_tool, not_found, ticket,
};
use crate::error::Result;
use crate::event::{CallEvent, EventKind, Outcome, Ruling};
use crate::event_queue::EventQueue;
use crate::gate::call_rules::EarlierCalls;
use crate::gate::{Access, Agent, Gate, Risk};
use crate::registry::ToolId;
use crate::results::Results;
use crate::wire::{Refusal, Reply, ToolCall};
use crate::{bounds, limits, text};

pub(crate) struct Check<'a> {
    pub calls: &'a mut Calls,
    pub(super) shown: Shown<'a>,
    pub results: &'a Results,
    pub events: &'a mut EventQueue,
}

impl Check<'_> {
    /// The verdict is never `Pass`: a call of the host's own that is cleared gets `Run`, like any other.
    pub fn check(&mut self, gate: &Gate, agent: &Agent, call: &ToolCall) -> Verdict {
        self.events.role.clone_from(&agent.role);
        self.calls.ledger.add_provider_calls(&call.0.provider_calls.0);
        call.0.script.iter().for_each(|script| self.calls.ledger.ensure_script(script));
        let digest = call.digest();
        let mut case =
            Case::new(NumberedCall { call, number: self.calls.ledger.next_number(), is_new: true }, digest);
        let Some(earlier) = self.calls.ledger.find(call.id(), digest).cloned() else {
            return self.judge(gate, agent, case);
        };
        let number = earlier.number;
        let is_this_call = |held: &&Call| held.0.sent == call.0;
        let pending = self.calls.pending.get(number).filter(is_this_call).cloned();
        let is_same_response = earlier.response == self.calls.ledger.response;
        // After a retry the call may be a new one with the same id, and reading again does no harm.
        let only_reads = earlier.tools.first().is_some_and(|tool| gate.risk(tool) == Risk::ReadOnly);
        if let Some(outcome) = earlier.outcome.filter(|_| is_same_response || !only_reads) {
            self.calls.ledger.adopt(number);
            return Verdict::Reply(already_ran(call, outcome));
        }
        // The policy cannot lift a refusal of the host's.
        let hosts_refusal = match earlier.kind {
            CallKind::Ruled(Ruling::Refused(Refusal::Denied)) => Some(denied("")),
            CallKind::Ruled(Ruling::Refused(Refusal::Withdrawn)) => Some(withdrawn("")),
            _ => None,
        };
        if is_same_response || hosts_refusal.is_some() || pending.is_some() {
            if !self.calls.ledger.repeats_ids {
                self.calls.ledger.resume_response_of(number);
            }
            self.calls.ledger.adopt(number);
            case.sent = NumberedCall { call, number, is_new: false };
            let approved = self.calls.unfinished.get(number).filter(is_this_call);
            let approved = approved.filter(|_| earlier.kind == CallKind::Ruled(Ruling::Approved)).cloned();
            (case.is_approved, case.asked) = (approved.is_some(), approved.or(pending));
        }
        if let Some(refused) = hosts_refusal {
            case.tool = earlier.tools.first().cloned();
            return Verdict::Reply(self.refuse(&case, refused));
        }
        self.judge(gate, agent, case)
    }

    /// Checks the policy again for a call that a person has approved.
    pub fn approve(&mut self, gate: &Gate, agent: &Agent, call: &Call) -> Result<Result<Call, Reply>> {
        self.events.role.clone_from(&agent.role);
        let sent = call.sent();
        let case = Case { is_approved: true, ..self.reopen(call, &sent)? };
        self.calls.ledger.resume_response_of(call.0.number);
        Ok(match self.judge(gate, agent, case) {
            Verdict::Run(call) => Ok(call),
            Verdict::Reply(refusal) => Err(refusal),
            Verdict::Confirm(_) | Verdict::Pass(_) => Err(call.fail(denied("").1)),
        })
    }

    pub fn deny(&mut self, call: &Call, reason: &str) -> Result<Reply> {
        let sent = call.sent();
        let grounds = Grounds::of_reasons(call.reasons());
        let from_signature = self.calls.ledger.get(call.0.number).is_some_and(|record| record.from_signature);
        let case = Case {
            tool: Some(call.tool().clone()),
            ready: true,
            from_signature,
            grounds,
            ..self.reopen(call, &sent)?
        };
        Ok(self.refuse(&case, denied(reason)))
    }

    /// Refuses, on the host's word, a call that awaits confirmation or that was let through and has not run.
    pub fn withdraw(&mut self, call: &Call, rule: &str, reason: &str) -> Result<Reply> {
        let (sent, number) = (call.sent(), call.0.number);
        let was_let_through = self.calls.pending.get(number) != Some(call);
        if was_let_through {
            let record = self.calls.let_through(call).filter(|record| record.outcome.is_none());
            record.ok_or_else(|| not_found(call.id(), "is yet to run"))?;
            self.calls.ledger.amend(number, |record| record.let_through = false);
            self.calls.unfinished.remove(number);
        }
        let rules = vec![text::excerpt(rule, limits::NAME_BYTES).into_owned()];
        let case = Case {
            tool: Some(call.tool().clone()),
            ready: true,
            grounds: Grounds { rules, withdrawn: was_let_through, ..Grounds::default() },
            ..Case::new(NumberedCall { call: &sent, number, is_new: false }, sent.digest())
        };
        Ok(self.refuse(&case, withdrawn(reason)))
    }

    /// The case of a call that awaits confirmation.
    fn reopen<'c>(&self, call: &Call, sent: &'c ToolCall) -> Result<Case<'c>> {
        let asked = self.calls.awaiting_confirmation(call)?.clone();
        let numbered = NumberedCall { call: sent, number: call.0.number, is_new: false };
        Ok(Case { asked: Some(asked), ..Case::new(numbered, sent.digest()) })
    }

    fn judge(&mut self, gate: &Gate, agent: &Agent, mut case: Case<'_>) -> Verdict {
        let call = case.sent.call;
        // Forget what an earlier verdict on this call would have loaded.
        self.shown.prompt.offers.by_call.remove(&case.sent.number);
        let route = self.shown.host_tools.route(self.shown.options, gate.registry(), call);
        let facts = self.calls.ledger.facts_without(case.sent.number);
        let (number, approvals) = (case.sent.number, &mut self.calls.approvals);
        approvals.expire(gate);
        let others = || self.calls.unfinished.iter().filter(|other| other.0.number != number);
        let earlier = EarlierCalls {
            tallies: &self.calls.ledger.tallies_without(number),
            unfinished: &|| others().map(|other| (other.tool().clone(), other.arguments().clone())).collect(),
        };
        let route = match route {
            Route::Script if gate.policy().host_tools.contains(call.name()) => Route::Host,
            route => route,
        };
        let ruled = match (&call.0.address.unfinished, route, Access::new(gate, agent, &facts)) {
            (Some(cause), ..) => Err((
                Refusal::Incomplete,
                format!(
                    "Nothing ran, since {cause} and this call may be incomplete. Send the whole call again."
                ),
            )),
            // The name now leads elsewhere, which a person's answer does not cover.
            (_, Route::Script | Route::Search(_) | Route::Read(_), _) if case.asked.is_some() => {
                Err(denied("The tool has changed."))
            }
            (_, _, Err(_)) => Err((Refusal::OutOfScope, "No tool can be used at present.".into())),
            (_, Route::Script, _) => {
                let (number, _) = self.keep_record(&case, CallKind::Passed, Vec::new());
                let mut script = CheckedCall::as_sent(call, host_tool(call.name()));
                script.arguments = call.arguments().clone();
                return self.hand_out(number, script, Ruling::Run);
            }
            (_, Route::Host, Ok(access)) => admit_host_tool(&access, &mut case)
                .and_then(|call| clear(&access, earlier, approvals, &mut case, (call, None))),
            (_, Route::Malformed(fault), _) => return self.answer(&case, Err(fault)),
            (_, Route::Search(arguments), Ok(access)) => {
                let reply = search::answer(&mut self.shown, &access, case.sent, &arguments, self.events);
                return self.answer(&case, reply);
            }
            (_, Route::Read(arguments), _) => {
                let reply = self.results.answer(call, case.sent.is_new, &arguments, self.events);
                return self.answer(&case, reply);
            }
            (_, Route::Tool { name, arguments }, Ok(access)) => {
                admit(&mut self.shown, &access, &mut case, &name, arguments).and_then(|(call, position)| {
                    clear(&access, earlier, approvals, &mut case, (call, Some(position)))
                })
            }
        };
        let verdict = ruled.and_then(|cleared| self.let_run_or_hold(&case, cleared));
        verdict.unwrap_or_else(|refused| Verdict::Reply(self.refuse(&case, refused)))
    }

    /// Records a call of one of the gate's own tools, with its reply or what the model should change.
    fn answer(&mut self, case: &Case<'_>, reply: Result<Reply, String>) -> Verdict {
        let reply = reply.inspect(|reply| _ = self.keep_record(case, CallKind::Search, reply.loaded.clone()));
        Verdict::Reply(reply.unwrap_or_else(|fault| self.refuse(case, invalid(&fault))))
    }

    /// Lets a call run, or holds it for confirmation.
    fn let_run_or_hold(&mut self, case: &Case<'_>, cleared: Cleared) -> Result<Verdict, Refused> {
        let Cleared { call: checked, ruling, to_remember } = cleared;
        // Checking an approved call again must not bring back an approval that was revoked.
        if self.calls.pending.get(case.sent.number).is_some() {
            to_remember.into_iter().for_each(|approval| self.calls.approvals.add(approval));
        }
        self.calls.pending.remove(case.sent.number);
        let pending = &self.calls.pending;
        if ruling == Ruling::Confirm
            && (pending.iter().len() >= bounds::PENDING_CALLS
                || pending.bytes() + checked.saved_bytes() > bounds::HELD_CALL_BYTES)
        {
            let text = "Nothing ran, since too much is waiting for confirmation. Send fewer or smaller calls at a time.";
            return Err((Refusal::OverLimit, text.into()));
        }
        let (number, _) = self.conclude(case, ruling, checked.repairs.len());
        Ok(self.hand_out(number, checked, ruling))
    }

    /// Gives a recorded call its ticket, and holds it until it is confirmed or has an outcome.
    fn hand_out(&mut self, number: u64, checked: CheckedCall, ruling: Ruling) -> Verdict {
        let Calls { ledger, pending, unfinished, .. } = &mut *self.calls;
        let sent = ToolCall(checked.sent);
        let ticket = ticket(ledger.family.fork, number, &sent);
        let call = Call(Arc::new(CheckedCall { number, ticket, sent: sent.0, ..checked }));
        if ruling == Ruling::Confirm { &mut *pending } else { &mut *unfinished }.insert(call.clone());
        unfinished.drop_oldest_while(|held| held.bytes() + pending.bytes() > bounds::HELD_CALL_BYTES);
        if ruling == Ruling::Confirm { Verdict::Confirm(call) } else { Verdict::Run(call) }
    }

    fn refuse(&mut self, case: &Case<'_>, (refusal, text): Refused) -> Reply {
        let call = case.sent.call;
        self.calls.pending.remove(case.sent.number);
        let (_, repeats) = self.conclude(case, Ruling::Refused(refusal), 0);
        let text = match (refusal, repeats) {
            // An incomplete call should be sent again, and two that were cut off alike may have been different calls.
            (Refusal::Incomplete, _) | (_, 0) => text,
            _ => format!(
                "Stop. This exact call has now been refused {} times. Do not send it again: change it, use another tool, or tell the user what blocks you.\n{text}",
                repeats + 1
            ),
        };
        // The reply to such a call has no room for text, so the next entry carries it.
        if call.is_native_search() {
            self.shown.prompt.offers.add(case.sent, Vec::new(), vec![text.clone()]);
        }
        let has_definition = matches!(refusal, Refusal::NotLoaded | Refusal::Changed)
            || (refusal == Refusal::InvalidArguments && case.from_signature);
        let offered = case.tool.iter().filter(|_| has_definition);
        Reply { refusal: Some(refusal), repeats, loaded: offered.cloned().collect(), ..call.fail(text) }
    }

    /// Records a ruling, and emits its event unless this call already had the same one.
    /// Returns the call's number, and how often it was refused like this before.
    fn conclude(&mut self, case: &Case<'_>, ruling: Ruling, repairs: usize) -> (u64, usize) {
        let (number, is_news) =
            self.keep_record(case, CallKind::Ruled(ruling), case.tool.iter().cloned().collect());
        if case.from_signature {
            self.calls.ledger.amend(number, |record| record.from_signature = true);
        }
        let repeats = self.calls.ledger.get(number).map_or(0, |record| record.repeats as usize);
        let (call, with_content) = (case.sent.call, self.events.keeps_content());
        if is_news {
            self.events.emit(|| {
                EventKind::Call(CallEvent {
                    call_id: call.id().to_owned(),
                    tool: case.tool.clone(),
                    via: self.shown.options.gate_tools().via(call),
                    ruling,
                    ready: case.ready,
                    from_signature: case.from_signature,
                    repeats,
                    repairs,
                    rules: case.grounds.rules.clone(),
                    remembered: case.grounds.remembered,
                    withdrawn: case.grounds.withdrawn,
                    check_error: case.grounds.check_error.clone(),
                    name: with_content.then(|| text::excerpt(call.name(), limits::NAME_BYTES).into_owned()),
                    arguments: with_content.then(|| call.arguments().to_string()),
                })
            });
        }
        (number, repeats)
    }

    /// Returns the call's number, and whether its record is new or has changed.
    fn keep_record(&mut self, case: &Case<'_>, kind: CallKind, tools: Vec<ToolId>) -> (u64, bool) {
        let ledger = &mut self.calls.ledger;
        let mut ruled = Record::new(case.sent.call, case.digest, kind, tools);
        if ruled.let_through {
            (ruled.amounts, ruled.tied_values) = (case.amounts.clone(), case.tied_values.clone());
        }
        // If the name has come to mean another tool, then both tools may run, and each needs a record.
        let is_same_run =
            |record: &&Record| !(record.let_through && ruled.let_through) || record.tools == ruled.tools;
        match ledger.get(case.sent.number).filter(is_same_run) {
            Some(record) if record.kind == kind => (record.number, false),
            Some(_) => {
                ledger.rule_again(case.sent.number, ruled);
                (case.sent.number, true)
            }
            None => (ledger.append(case.sent.call, ruled), true),
        }
    }
}

/// No record or event, since the model made only one call.
pub(crate) fn already_ran(call: &ToolCall, outcome: Outcome) -> Reply {
    let text = match outcome {
        Outcome::Unknown => {
            "This call was started, but its result was lost. It may have taken effect.".into()
        }
        _ => {
            format!("This call already ran and {}, but its result is no longer at hand.", outcome.in_words())
        }
    };
    Reply { refusal: Some(Refusal::AlreadyRan), ..call.fail(text) }
}
