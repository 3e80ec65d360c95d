//! A host that calls `check` and `record_call`: for its model, for its sub-agents, and to look at the ledger.

use tool_attention::wire::Refusal;
use tool_attention::{Call, LazyLoader, Outcome, Reply, ToolCall, Verdict};

use super::host::Host;
use super::judge::{Fate, Finding, Source};
use super::policy::{Decision, Use};
use super::responses::Response;
use super::transcript::Written;
use super::{Habit, Result};

/// Letting one of these through does not change the verdict on another.
const PROBES: [Use; 9] = [
    ("refund", 0),
    ("credit", 0),
    ("credit", 1),
    ("ship", 0),
    ("export", 0),
    ("post", 0),
    ("redeem", 0),
    ("mail", 0),
    ("pay", 2),
];

fn decision(verdict: &Verdict) -> Decision {
    match verdict {
        Verdict::Run(_) | Verdict::Pass(_) => Decision::Run,
        Verdict::Confirm(_) => Decision::Confirm,
        Verdict::Reply(_) => Decision::Refuse,
    }
}

impl Host<'_> {
    /// Asks a copy of the loader about several tools, so that a wrong fact shows before the model meets it.
    pub fn probe(&mut self) {
        // A clone of a fork would share its counts.
        let restored = || LazyLoader::from_json(&self.loader.to_json()).unwrap();
        let mut copy = if self.is_fork { restored() } else { self.loader.clone() };
        let decisions = PROBES.map(|what| {
            let call = Written::new(format!("probe_{what:?}"), what).alone();
            (what, decision(&copy.check(self.gate, &self.agent, &call)))
        });
        self.submit(&decisions);
    }

    /// Checks and runs the calls, either one by one or all the checks first.
    pub fn check_calls(&mut self, response: &Response) -> Result<Vec<Reply>> {
        let mut replies = Vec::new();
        for group in response.calls.chunks(if self.rng.bool() { 1 } else { usize::MAX }) {
            let mut verdicts = Vec::new();
            for (number, call) in group {
                self.maybe_save()?;
                let verdict = self.loader.check(self.gate, &self.agent, call);
                self.decided(response, *number, decision(&verdict));
                if self.does(Habit::Repeat, 3) {
                    self.maybe_save()?;
                    let again = self.loader.check(self.gate, &self.agent, call);
                    self.expect(
                        decision(&again) == decision(&verdict),
                        "a second check gave another verdict",
                    );
                }
                verdicts.push(verdict);
            }
            for ((number, call), verdict) in group.iter().zip(verdicts) {
                replies.push(self.settle(*number, call, verdict)?);
            }
        }
        Ok(replies)
    }

    /// Does what the verdict asks for, and returns the reply for the model.
    fn settle(&mut self, number: usize, sent: &ToolCall, verdict: Verdict) -> Result<Reply> {
        self.maybe_save()?;
        match verdict {
            Verdict::Reply(reply) => Ok(reply),
            Verdict::Run(call) if self.does(Habit::Withdraw, 6) => {
                self.judge.facts[number].fate = Fate::NotRun;
                self.loader.withdraw(&call, "late", "")
            }
            Verdict::Run(call) => self.run(number, sent, call),
            Verdict::Pass(call) => {
                let outcome = self.end_call(number);
                self.loader.record_pass(&call, outcome)?;
                Ok(self.reply_to(sent, outcome))
            }
            Verdict::Confirm(call) => match self.rng.usize(..6) {
                0 => self.loader.deny(&call, ""),
                1 => Ok(call.fail("Nobody answered.")),
                _ => {
                    // Other calls may have run since the question, so the policy is asked again.
                    let approved = self.loader.approve(self.gate, &self.agent, &call)?;
                    let what = self.judge.facts[number].written.what;
                    let if_asked_now = self.judge.judge(&[(what, Decision::Confirm)])[0];
                    let is_covered = matches!(if_asked_now, Finding::Overcounted | Finding::LostSuccess);
                    let granted = if is_covered { Decision::Run } else { Decision::Confirm };
                    self.submit(&[(what, if approved.is_ok() { granted } else { Decision::Refuse })]);
                    approved.map_or_else(Ok, |call| {
                        self.approved(number);
                        self.run(number, sent, call)
                    })
                }
            },
        }
    }

    fn run(&mut self, number: usize, sent: &ToolCall, call: Call) -> Result<Reply> {
        if self.does(Habit::LeaveUnfinished, 4) {
            let is_listed = self.loader.unfinished().contains(&call);
            self.expect(is_listed, "a call without an outcome is not listed as unfinished");
            self.unfinished.push((number, call));
            return Ok(self.reply_to(sent, Outcome::Unknown));
        }
        let outcome = self.end_call(number);
        self.loader.record_call(&call, outcome)?;
        if self.does(Habit::Repeat, 3) {
            let again = self.loader.check(self.gate, &self.agent, sent);
            let is_refused =
                matches!(again, Verdict::Reply(reply) if reply.refusal() == Some(Refusal::AlreadyRan));
            self.expect(is_refused, "a call that has ended was not refused as such");
        }
        Ok(self.reply_to(sent, outcome))
    }

    /// A sub-agent, new or of long standing, makes a call. Its parent absorbs it only if it was saved.
    pub fn delegate(&mut self) -> Result<()> {
        if !self.does(Habit::Delegate, 2) {
            return Ok(());
        }
        let mut fork = match self.rng.usize(..4) {
            0 => self.loader.fork_fresh(),
            1.. if !self.forks.is_empty() && self.rng.bool() => self.forks.remove(0),
            _ => self.loader.fork(),
        };
        let is_restored = self.forks.is_empty() && self.does(Habit::Save, 3);
        if is_restored {
            fork = LazyLoader::from_json(&self.loader.fork().to_json())?;
        }
        let tool =
            ["verify", "fetch", "post", "redeem", "mail", "mail", "browse", "pay"][self.rng.usize(..8)];
        let written = Written::new(format!("aside_{}", self.next_number()), (tool, self.rng.u8(..3)));
        let verdict = fork.check(self.gate, &self.agent, &written.alone());
        self.note(|_| format!("a fork's {written}: {:?}", decision(&verdict)));
        self.submit(&[(written.what, decision(&verdict))]);
        if let Verdict::Run(call) = verdict {
            let number = self.judge.add(&written, Fate::Running, Source::Checked);
            fork.record_call(&call, self.end_call(number))?;
        }
        if is_restored || self.rng.usize(..4) == 0 {
            self.note(|_| "absorb, twice".into());
            (0..2).for_each(|_| self.loader.absorb(&fork));
        }
        self.forks.extend((!is_restored).then_some(fork));
        Ok(())
    }
}
