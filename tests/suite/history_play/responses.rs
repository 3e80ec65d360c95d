//! The model's side of the play, how the host handles each call, and the judgement of each verdict.

use tool_attention::gate::Risk;
use tool_attention::loader::{Call, Remember};
use tool_attention::wire::Refusal;
use tool_attention::{Delivery, Dialect, Outcome, Reply, ToolCall, Verdict};

use super::call_rules::{ARGUMENTS, RULED_TOOLS};
use super::judge::Fate;
use super::play::{Ids, Play};
use super::policy::{HOST_TOOL, TOOLS, Tool, UNKNOWN_TOOL};
use super::transcript::{Answer, Content, Written, tool_calls};
use super::{Failure, Habit};

/// A call of the current response, with the judge's number.
struct Checked {
    number: usize,
    written: Written,
    verdict: Verdict,
}

impl Play<'_> {
    /// The model answers the last request, and the host deals with that answer up to its next request.
    pub fn take_response(&mut self) -> Result<(), Failure> {
        self.maybe_save()?;
        self.probe()?;
        self.tend_call_rules()?;
        self.finish_late()?;
        let has_blocks = matches!(self.dialect, Some(Dialect::Anthropic | Dialect::OpenAiResponses));
        if has_blocks && !self.is_stored() && self.does(Habit::ProviderCompacts, 8) {
            let summary = format!("Summary {}", self.next_number());
            self.push(Content::Block(summary), Vec::new());
            return Ok(());
        }
        if self.rng.usize(..3) == 0 {
            let text = ["Sure?", "Done."][self.rng.usize(..2)];
            self.push(Content::Assistant(text.into()), Vec::new());
            return Ok(());
        }

        let mut calls = self.write_calls();
        let (mut numbers, mut answers) = self.handle(&calls)?;
        while self.does(Habit::ReplaceResponse, 6) {
            self.loader.announce_response();
            self.judge.start_response();
            if self.ids == Ids::Unique || self.rng.bool() {
                calls = self.write_calls();
            }
            (numbers, answers) = self.handle(&calls)?;
        }
        if self.does(Habit::DropResponse, 6) {
            if self.rng.bool() {
                self.user_speaks();
            }
        } else if self.does(Habit::Interrupt, 8) {
            self.push(Content::Calls(calls), numbers);
        } else {
            self.push(Content::Calls(calls), numbers.clone());
            self.push(Content::Results(answers), numbers);
        }
        Ok(())
    }

    fn write_calls(&mut self) -> Vec<Written> {
        let count = [1, 1, 1, 2, 3][self.rng.usize(..5)];
        (0..count).map(|position| self.write_call(position)).collect()
    }

    fn write_call(&mut self, position: usize) -> Written {
        let tool = match self.rng.usize(..10) {
            _ if self.does(Habit::HostTools, 5) => HOST_TOOL,
            _ if self.does(Habit::RuledCalls, 2) => RULED_TOOLS[self.rng.usize(..RULED_TOOLS.len())],
            0..=3 => "verify",
            4 if self.rng.bool() => UNKNOWN_TOOL,
            _ => TOOLS[self.rng.usize(..TOOLS.len())].name,
        };
        let id = match self.ids {
            Ids::Unique => format!("call_{}", self.next_number()),
            Ids::ByPosition => format!("call_{position}"),
            Ids::Constant => "call_0".into(),
            Ids::Missing => String::new(),
        };
        let proxied = self.delivery == Delivery::Proxy && tool != HOST_TOOL && self.rng.usize(..5) == 0;
        let argument =
            if RULED_TOOLS.contains(&tool) { self.rng.u8(..ARGUMENTS) } else { self.rng.u8(..5) / 4 };
        Written { id, tool, argument, proxied }
    }

    /// Asks a copy of the loader about every tool, so that a wrong fact shows before the model meets it.
    /// Letting one of these tools through must not change the verdict on another.
    fn probe(&mut self) -> Result<(), Failure> {
        let (possible, certain) = (self.judge.possible_facts(), self.judge.certain_facts());
        let mut copy = self.loader.clone();
        for tool in TOOLS.iter().filter(|tool| tool.has_condition()) {
            let call = ToolCall::new(tool.name, format!("s__{}", tool.name), serde_json::json!({"n": 0}));
            let verdict = copy.check(self.gate, &self.agent, &call);
            self.judge_verdict(tool, &verdict, (tool.is_permitted(&possible), tool.is_permitted(&certain)))?;
        }
        if self.judge.has_sealed_success() {
            self.tally.count("a sealed success must count");
        }
        Ok(())
    }

    /// Checks and runs the calls, either one by one or all the checks first.
    fn handle(&mut self, calls: &[Written]) -> Result<(Vec<usize>, Vec<Answer>), Failure> {
        let parsed = tool_calls(self.dialect.unwrap_or(Dialect::Anthropic), calls);
        let calls: Vec<_> = calls.iter().zip(&parsed).collect();
        let (mut numbers, mut answers) = (Vec::new(), Vec::new());
        for batch in calls.chunks(if self.rng.bool() { 1 } else { calls.len() }) {
            let checked = batch.iter().map(|(written, call)| self.check(written, call));
            for checked in checked.collect::<Result<Vec<_>, _>>()? {
                let reply = self.settle(&checked)?;
                numbers.push(checked.number);
                answers.push(Answer {
                    call: checked.written,
                    text: reply.text().into(),
                    is_error: reply.is_error(),
                });
            }
        }
        Ok((numbers, answers))
    }

    fn check(&mut self, written: &Written, call: &ToolCall) -> Result<Checked, Failure> {
        self.maybe_save()?;
        let number = self.judge.add_call(written);
        let verdict = self.loader.check(self.gate, &self.agent, call);
        self.note(|| format!("check #{number} {written}: {}", summary(&verdict)));
        if self.does(Habit::CheckAgain, 3) {
            self.maybe_save()?;
            let again = self.loader.check(self.gate, &self.agent, call);
            Failure::unless(summary(&again) == summary(&verdict), "a second check gave another verdict")?;
        }

        let has_ended = self.judge.repeated_by(number, |fate| matches!(fate, Fate::LetThrough(Some(_))));
        let was_denied = self.judge.repeated_by(number, |fate| *fate == Fate::Denied);
        match (Tool::named(written.tool), refusal(&verdict)) {
            (_, Some(Refusal::AlreadyRan)) if !has_ended.is_empty() => {
                self.judge.set_fate(number, Fate::Repeat(has_ended));
            }
            (_, Some(Refusal::Denied | Refusal::Withdrawn)) if !was_denied.is_empty() => {}
            (Some(tool), _) => self.judge_call(number, tool, &verdict)?,
            (None, _) if RULED_TOOLS.contains(&written.tool) => {
                self.judge_ruled_call(number, written, &verdict, false)?
            }
            (None, refusal) if written.tool == UNKNOWN_TOOL => {
                Failure::unless(
                    refusal == Some(Refusal::Unknown),
                    "an unknown tool was not refused as such",
                )?;
            }
            (None, _) => {
                Failure::unless(matches!(verdict, Verdict::Pass(_)), "the host's tool did not pass")?
            }
        }
        if matches!(verdict, Verdict::Run(_)) {
            let needs_approval =
                Tool::named(written.tool).is_some_and(|tool| tool.risk == Risk::Irreversible);
            Failure::unless(!needs_approval, "unsafe: a call ran without an approval")?;
        }
        Ok(Checked { number, written: written.clone(), verdict })
    }

    fn judge_call(&mut self, number: usize, tool: &Tool, verdict: &Verdict) -> Result<(), Failure> {
        let (possible, certain) = (self.judge.possible_facts(), self.judge.certain_facts());
        self.judge_verdict(tool, verdict, (tool.is_permitted(&possible), tool.is_permitted(&certain)))?;
        if let Verdict::Run(call) = verdict {
            self.judge.set_fate(number, Fate::LetThrough(None));
            self.unfinished.push((number, call.clone()));
        }
        Ok(())
    }

    fn judge_ruled_call(
        &mut self,
        number: usize,
        written: &Written,
        verdict: &Verdict,
        is_approved: bool,
    ) -> Result<(), Failure> {
        let ruled = (written.tool, written.argument);
        let decision = self.rules.judge(ruled, verdict, is_approved)?;
        self.tally.count((written.tool, decision));
        if let Verdict::Run(call) = verdict {
            self.rules.let_through(ruled, self.may_be_a_repeat(number));
            self.judge.set_fate(number, Fate::LetThrough(None));
            self.unfinished.push((number, call.clone()));
        }
        Ok(())
    }

    fn may_be_a_repeat(&self, number: usize) -> bool {
        !self.judge.repeated_by(number, |fate| *fate == Fate::LetThrough(None)).is_empty()
    }

    fn approve_ruled_call(&mut self, checked: &Checked, call: &Call) -> Result<Reply, Failure> {
        let Checked { number, written, .. } = checked;
        let choices = [Remember::Tool, Remember::Values(vec!["n".into()]), Remember::SameArguments];
        let choice = self.rng.choice(&choices).filter(|_| self.does(Habit::RememberApproval, 1));
        if let Some(choice) = choice {
            self.loader.remember(self.gate, call, choice).map_err(Failure::error)?;
            self.rules.remember((written.tool, written.argument), call, choice);
        }
        let approved = self.loader.approve(self.gate, &self.agent, call).map_err(Failure::error)?;
        let verdict = approved.clone().map_or_else(Verdict::Reply, Verdict::Run);
        self.note(|| format!("approve #{number}, remembering {choice:?}: {}", summary(&verdict)));
        self.judge_ruled_call(*number, written, &verdict, true)?;
        approved.map_or_else(Ok, |approved| {
            self.rules.approve((written.tool, written.argument));
            self.run_call(*number, &approved, false)
        })
    }

    fn withdraw(&mut self, checked: &Checked, call: &Call) -> Result<Reply, Failure> {
        let Checked { number, written, .. } = checked;
        if RULED_TOOLS.contains(&written.tool) {
            self.rules.withdraw((written.tool, written.argument));
        }
        self.judge.set_fate(*number, Fate::Denied);
        self.unfinished.retain(|(other, _)| other != number);
        self.loader.withdraw(call, "late", "").map_err(Failure::error)
    }

    fn judge_verdict(&mut self, tool: &Tool, verdict: &Verdict, bounds: (bool, bool)) -> Result<(), Failure> {
        let name = tool.name;
        let failure = match (verdict, bounds) {
            (Verdict::Run(_) | Verdict::Confirm(_), (true, _)) => None,
            (Verdict::Run(_) | Verdict::Confirm(_), _) => Some(format!("unsafe: {name} was let through")),
            (_, (_, false)) if refusal(verdict).is_some_and(|refusal| tool.can_be_refused_as(refusal)) => {
                None
            }
            _ => Some(format!("too strict: {name} got {}", summary(verdict))),
        };
        if tool.has_condition() {
            self.tally.count(match bounds {
                (_, true) => "a call must run",
                (false, _) => "a call must be refused",
                _ => "a call is in doubt",
            });
        }
        failure.map_or(Ok(()), |failure| Err(Failure(failure)))
    }

    /// Does what the verdict asks for, and returns the reply for the model.
    fn settle(&mut self, checked: &Checked) -> Result<Reply, Failure> {
        let number = checked.number;
        let call = match &checked.verdict {
            Verdict::Run(call) if !self.may_be_a_repeat(number) && self.does(Habit::Withdraw, 6) => {
                return self.withdraw(checked, call);
            }
            Verdict::Run(call) => return self.run_call(number, call, true),
            Verdict::Reply(reply) => return Ok(reply.clone()),
            Verdict::Pass(call) => return Ok(call.reply("ok")),
            Verdict::Confirm(call) => call,
        };
        self.maybe_save()?;
        match self.rng.usize(..6) {
            0 => {
                self.note(|| format!("deny #{number}"));
                self.judge.set_fate(number, Fate::Denied);
                self.loader.deny(call, "").map_err(Failure::error)
            }
            1 => Ok(call.fail("Nobody answered.")),
            _ if RULED_TOOLS.contains(&checked.written.tool) => self.approve_ruled_call(checked, call),
            _ => {
                let approved = self.loader.approve(self.gate, &self.agent, call).map_err(Failure::error)?;
                let verdict = approved.clone().map_or_else(Verdict::Reply, Verdict::Run);
                self.note(|| format!("approve #{number}: {}", summary(&verdict)));
                self.judge_call(number, Tool::named(checked.written.tool).unwrap(), &verdict)?;
                approved.map_or_else(Ok, |call| self.run_call(number, &call, false))
            }
        }
    }

    /// `is_in_order` says that the call was let through before the response's later calls.
    fn run_call(&mut self, number: usize, call: &Call, is_in_order: bool) -> Result<Reply, Failure> {
        self.maybe_save()?;
        let mut is_ok = self.rng.bool();
        if !self.does(Habit::LeaveUnfinished, 5) {
            // An id reaches the right call only if the calls that share it are recorded in their order.
            let is_in_the_way = |(other, waiting): &(usize, Call)| {
                waiting.id() == call.id() && (*other < number || (*other > number && !is_in_order))
            };
            let by_id = !self.is_fork && !self.unfinished.iter().any(is_in_the_way) && self.rng.bool();
            let outcome = self.record(number, by_id)?;
            // A result's text need not show the outcome.
            is_ok = outcome == Outcome::Succeeded || self.rng.usize(..3) == 0;
        }
        Ok(if is_ok { call.reply("ok") } else { call.fail("no") })
    }

    fn record(&mut self, number: usize, by_id: bool) -> Result<Outcome, Failure> {
        let at = self.unfinished.iter().position(|(other, _)| *other == number).unwrap();
        let (_, call) = self.unfinished.remove(at);
        let outcome = match self.rng.usize(..10) {
            0..=4 => Outcome::Succeeded,
            5..=8 => Outcome::Failed,
            _ => Outcome::Unknown,
        };
        self.note(|| format!("record #{number} {outcome:?}{}", if by_id { " by id" } else { "" }));
        let recorded = if by_id {
            self.loader.record(call.id(), outcome)
        } else {
            self.loader.record_call(&call, outcome)
        };
        recorded.map_err(Failure::error)?;
        self.judge.set_fate(number, Fate::LetThrough(Some(outcome)));
        Ok(outcome)
    }

    /// Compares the loader's list of unfinished calls with the host's, and perhaps finishes one.
    fn finish_late(&mut self) -> Result<(), Failure> {
        let names = |calls: &mut dyn Iterator<Item = &Call>| {
            let mut names: Vec<_> = calls.map(|call| format!("{} {}", call.id(), call.tool())).collect();
            names.sort();
            names
        };
        let own = names(&mut self.unfinished.iter().map(|(_, call)| call));
        let agrees = self.is_fork || names(&mut self.loader.unfinished().iter()) == own;
        Failure::unless(agrees, "the list of unfinished calls is wrong")?;
        if !self.unfinished.is_empty() && self.does(Habit::RecordLate, 3) {
            let (number, _) = self.unfinished[self.rng.usize(..self.unfinished.len())];
            self.record(number, false)?;
        }
        Ok(())
    }
}

fn refusal(verdict: &Verdict) -> Option<Refusal> {
    if let Verdict::Reply(reply) = verdict { reply.refusal() } else { None }
}

fn summary(verdict: &Verdict) -> String {
    match verdict {
        Verdict::Run(_) => "Run".into(),
        Verdict::Confirm(_) => "Confirm".into(),
        Verdict::Pass(_) => "Pass".into(),
        Verdict::Reply(reply) => format!("{:?}", reply.refusal()),
    }
}
