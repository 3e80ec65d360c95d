//! The model's side of the play, and what every host does with a response.

use serde_json::Value;
use tool_attention::{Delivery, Dialect, Outcome, Reply, ToolCall};

use super::host::{Host, Ids, identity};
use super::judge::{Fate, Source};
use super::policy::{Decision, HOST_TOOL, RULED_TOOLS, TOOLS, UNKNOWN_TOOL};
use super::transcript::{Answer, Content, Written};
use super::{Habit, Result};

/// One answer of the model's.
pub struct Response {
    pub id: String,
    pub content: Content,
    pub body: Value,
    pub is_cut_off: bool,
    /// Each call as the judge numbers it, and as the library reads it.
    pub calls: Vec<(usize, ToolCall)>,
}

/// The replies to a response's calls, and the messages to store if the loader gave any.
pub type Handled = (Vec<Reply>, Option<Vec<Value>>);

impl Host<'_> {
    /// The model answers the last request, and the host deals with that answer.
    pub fn take_response(&mut self) -> Result<()> {
        self.maybe_save()?;
        self.finish_late()?;
        self.delegate()?;
        if self.does(Habit::RevokeApprovals, 8) {
            for approval in self.loader.approvals(self.gate) {
                self.loader.revoke(&approval);
            }
            self.judge.targets.clear();
        }

        let mut content = self.write_turn();
        let (mut response, mut handled) = self.handle(content.clone(), false)?;
        while self.does(Habit::ReplaceResponse, 6) {
            if self.ids == Ids::Unique || self.rng.bool() {
                content = self.write_turn();
            }
            self.judge.is_tangled = true;
            (response, handled) = self.handle(content.clone(), true)?;
        }
        if self.does(Habit::DropResponse, 6) {
            (self.changes.has_dropped_response, self.judge.is_tangled) = (true, true);
            if self.rng.bool() {
                self.user_speaks();
            }
        } else {
            self.store(response, handled);
        }
        Ok(())
    }

    fn store(&mut self, response: Response, (replies, mut given): Handled) {
        let numbers: Vec<_> = response.calls.iter().map(|(number, _)| *number).collect();
        let given_results = given
            .as_mut()
            .map(|given| given.split_off(given.len() - self.dialect.unwrap().replies(&replies).len()));
        let turn = self.push(response.content, numbers.clone());
        turn.given = given;
        if let Content::Block(_) = turn.content {
            (self.standing_block, self.is_block_known) = (Some(turn.number), self.uses_batches);
        }
        if self.is_stored() {
            self.stored.insert(identity(&self.history), response.id);
        }
        if numbers.is_empty() {
            return;
        }
        if self.does(Habit::Interrupt, 8) {
            self.judge.is_tangled = true;
            return;
        }
        let answers =
            numbers.iter().map(|&number| self.judge.facts[number].answer.clone().unwrap()).collect();
        self.push(Content::Results(answers), numbers.clone()).given = given_results;
        self.changes.answered = numbers;
    }

    fn write_turn(&mut self) -> Content {
        let has_blocks = matches!(self.dialect, Some(Dialect::Anthropic | Dialect::OpenAiResponses));
        if has_blocks && !self.is_stored() && self.does(Habit::ProviderCompacts, 5) {
            Content::Block(format!("Summary {}", self.next_number()))
        } else if self.rng.usize(..3) == 0 {
            Content::Assistant(["Sure?", "Done."][self.rng.usize(..2)].into())
        } else {
            let count = [1, 1, 1, 2, 3][self.rng.usize(..5)];
            Content::Calls((0..count).map(|position| self.write_call(position)).collect())
        }
    }

    fn write_call(&mut self, position: usize) -> Written {
        let what = match self.rng.usize(..20) {
            _ if self.does(Habit::HostTools, 6) => (HOST_TOOL, 0),
            _ if self.does(Habit::RuledCalls, 2) => {
                (RULED_TOOLS[self.rng.usize(..RULED_TOOLS.len())], self.rng.u8(..3))
            }
            0..=6 => ("verify", self.rng.u8(..4) / 3),
            7 => (UNKNOWN_TOOL, 0),
            _ => (TOOLS[self.rng.usize(..TOOLS.len())], self.rng.u8(..4) / 3),
        };
        let id = match self.ids {
            Ids::Unique => format!("call_{}", self.next_number()),
            Ids::ByPosition => format!("call_{position}"),
            Ids::Constant => "call_0".into(),
            Ids::Missing => String::new(),
        };
        let is_proxied = self.delivery == Delivery::Proxy && what.0 != HOST_TOOL && self.rng.usize(..5) == 0;
        Written { is_proxied, ..Written::new(id, what) }
    }

    /// `replaces` says that an earlier response to the same request was handled.
    fn handle(&mut self, content: Content, replaces: bool) -> Result<(Response, Handled)> {
        let written = if let Content::Calls(calls) = &content { calls.clone() } else { Vec::new() };
        let is_cut_off = !written.is_empty() && self.does(Habit::CutOff, 8);
        let (dialect, id) =
            (self.dialect.unwrap_or(Dialect::Anthropic), format!("resp_{}", self.next_number()));
        let body = content.response(dialect, &id, is_cut_off);
        self.note(|_| format!("RESPONSE {id}"));

        // Where nothing else tells a new call from one that is checked again, the manual has the host say so.
        let receives = self.uses_batches && self.dialect.is_some();
        let looks_old = written.iter().any(|call| self.calls_for_request.contains(call));
        if (replaces && !receives) || (looks_old && (!receives || dialect == Dialect::Bedrock)) {
            self.note(|_| "announce_response".into());
            self.loader.announce_response();
        }
        self.calls_for_request.extend(written.iter().cloned());

        self.judge.response =
            written.iter().map(|call| self.judge.add(call, Fate::NotRun, Source::Checked)).collect();
        let calls = self.judge.response.iter().copied().zip(dialect.tool_calls(&body)?).collect();
        let response = Response { id, content, body, is_cut_off, calls };
        let handled = if self.uses_batches {
            self.run_batches(&response)?
        } else {
            (self.check_calls(&response)?, None)
        };
        for (((number, _), call), reply) in response.calls.iter().zip(written).zip(&handled.0) {
            self.judge.facts[*number].answer =
                Some(Answer { call, text: reply.text().into(), is_error: reply.is_error() });
        }
        Ok((response, handled))
    }

    /// Submits the loader's decision on a call of the response.
    pub fn decided(&mut self, response: &Response, number: usize, decision: Decision) {
        self.note(|host| format!("#{number} {}: {decision:?}", host.judge.facts[number].written));
        if response.is_cut_off {
            self.expect(decision == Decision::Refuse, "a call that was cut off was let through");
        } else {
            self.submit(&[(self.judge.facts[number].written.what, decision)]);
        }
        if decision == Decision::Run {
            self.judge.facts[number].fate = Fate::Running;
        }
    }

    pub fn approved(&mut self, number: usize) {
        self.note(|_| format!("#{number} is approved"));
        let (tool, n) = self.judge.facts[number].written.what;
        self.judge.facts[number].fate = Fate::Running;
        self.judge.targets.extend((tool == "deploy").then_some(n));
    }

    pub fn end_call(&mut self, number: usize) -> Outcome {
        let outcome = match self.rng.usize(..10) {
            0..=4 => Outcome::Succeeded,
            5..=8 => Outcome::Failed,
            _ => Outcome::Unknown,
        };
        self.note(|_| format!("#{number} {outcome:?}"));
        self.judge.facts[number].fate = Fate::Ended(outcome);
        outcome
    }

    pub fn reply_to(&mut self, call: &ToolCall, outcome: Outcome) -> Reply {
        match outcome {
            _ if outcome == Outcome::Succeeded || self.does(Habit::HideOutcome, 2) => call.reply("ok"),
            _ => call.fail("no"),
        }
    }

    fn finish_late(&mut self) -> Result<()> {
        if !self.unfinished.is_empty() && self.does(Habit::RecordLate, 2) {
            let (number, call) = self.unfinished.remove(self.rng.usize(..self.unfinished.len()));
            let outcome = self.end_call(number);
            self.loader.record_call(&call, outcome)?;
        }
        Ok(())
    }
}
