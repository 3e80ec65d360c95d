//! A host that runs the loop of the README.

use tool_attention::loader::Batches;
use tool_attention::{Batch, Call, Outcome, ToolCall};

use super::host::Host;
use super::judge::Fate;
use super::policy::Decision;
use super::responses::{Handled, Response};
use super::{Habit, Result};

/// The place of a call in its response. Only a reply tells it from an equal call with the same id.
fn position(response: &Response, call: &Call) -> usize {
    response.calls.iter().position(|(_, sent)| sent.reply("") == call.reply("")).unwrap()
}

impl Host<'_> {
    pub fn run_batches(&mut self, response: &Response) -> Result<Handled> {
        let mut batches = match self.dialect {
            Some(_) => self.loader.receive(&response.body)?,
            None => Batches::new(response.calls.iter().map(|(_, call)| call.clone())),
        };
        // The calls before this one have been judged.
        let mut next = 0;
        let round = loop {
            self.maybe_save()?;
            if self.does(Habit::Save, 6) {
                batches = serde_json::from_value(serde_json::to_value(batches).unwrap()).unwrap();
            }
            match batches.advance(&mut self.loader, self.gate, &self.agent)? {
                Batch::Run(calls) => {
                    for call in &calls {
                        self.reach(response, &mut next, position(response, call), Decision::Run);
                    }
                    for call in calls.iter().rev() {
                        let (number, sent) = &response.calls[position(response, call)];
                        if self.does(Habit::Withdraw, 6) {
                            self.judge.facts[*number].fate = Fate::NotRun;
                            batches.answer(self.loader.withdraw(call, "late", "")?, Outcome::Failed)?;
                        } else {
                            self.answer(&mut batches, *number, sent)?;
                        }
                    }
                }
                Batch::Confirm(call) => {
                    self.reach(response, &mut next, position(response, &call), Decision::Confirm);
                    if self.rng.usize(..4) == 0 {
                        batches.deny(call.ticket(), "")?;
                    } else {
                        batches.approve(call.ticket())?;
                        self.approved(response.calls[next - 1].0);
                    }
                    self.expect(batches.approve(call.ticket()).is_err(), "a call was decided twice");
                }
                Batch::Pass(call) => {
                    let at =
                        response.calls.iter().position(|(_, sent)| sent.reply("") == call.reply("")).unwrap();
                    self.reach(response, &mut next, at, Decision::Run);
                    self.answer(&mut batches, response.calls[at].0, &call)?;
                }
                Batch::Done(round) => break round,
            }
        };
        for (number, _) in &response.calls[next..] {
            self.decided(response, *number, Decision::Refuse);
        }
        let is_running =
            response.calls.iter().any(|(number, _)| self.judge.facts[*number].fate == Fate::Running);
        self.expect(!is_running, "an approved call was not handed out");
        self.expect(round.len() == response.calls.len(), "a call has no reply");

        let has_all_run =
            response.calls.iter().all(|(number, _)| self.judge.facts[*number].fate != Fate::NotRun);
        if self.dialect.is_some() && has_all_run && self.does(Habit::Repeat, 3) {
            let again =
                self.loader.receive(&response.body)?.advance(&mut self.loader, self.gate, &self.agent)?;
            self.expect(matches!(again, Batch::Done(_)), "a response that was received twice ran twice");
        }
        Ok((round.to_vec(), self.dialect.map(|_| round.messages().to_vec())))
    }

    /// The batches have come to the call at `at`. The loader has refused those that it went past.
    fn reach(&mut self, response: &Response, next: &mut usize, at: usize, decision: Decision) {
        if at < *next {
            let is_approved = self.judge.facts[response.calls[at].0].fate == Fate::Running;
            return self.expect(is_approved, "a call was handed out twice, or after its denial");
        }
        for (number, _) in &response.calls[*next..at] {
            self.decided(response, *number, Decision::Refuse);
        }
        self.decided(response, response.calls[at].0, decision);
        *next = at + 1;
    }

    fn answer(&mut self, batches: &mut Batches, number: usize, sent: &ToolCall) -> Result<()> {
        let outcome = self.end_call(number);
        batches.answer(self.reply_to(sent, outcome), outcome)
    }
}
