//! What a host does to its history and its loader between two requests.

use tool_attention::Outcome;

use super::host::{Host, new_loader, random_mode};
use super::judge::{Fate, Source};
use super::transcript::{Answer, Content, Written};
use super::{Habit, Result};

/// The truth about how a history came from the last request's.
#[derive(Default)]
pub struct Changes {
    pub is_branch: bool,
    pub is_shortened: bool,
    pub is_truncated_by_provider: bool,
    pub is_rewritten: bool,
    pub is_translated: bool,
    pub has_dropped_response: bool,
    /// The calls whose results were added.
    pub answered: Vec<usize>,
}

impl Host<'_> {
    pub fn change_history(&mut self) -> Result<()> {
        self.let_user_answer();
        let before = self.history.clone();
        if self.branch().is_some() {
            self.let_user_answer();
            self.changes.is_branch = true;
            // Some hosts compact whatever branch they are about to send.
            self.shorten();
            self.branches.push(before);
        } else if self.shorten().is_some() {
            self.branches.push(before);
        } else if self.rewrite().is_none() {
            self.change_loader()?;
        }
        Ok(())
    }

    fn let_user_answer(&mut self) {
        if self.history.last().unwrap().content.is_models() {
            self.user_speaks();
        }
    }

    /// The index of a random turn that `fits`.
    fn pick(&mut self, fits: impl Fn(&Content) -> bool) -> Option<usize> {
        let fitting: Vec<_> = (0..self.history.len()).filter(|&at| fits(&self.history[at].content)).collect();
        self.rng.choice(fitting)
    }

    fn branch(&mut self) -> Option<()> {
        if self.does(Habit::Regenerate, 7) {
            let at = self.pick(|content| !content.is_models())?;
            self.history.truncate(at + 1);
        } else if self.does(Habit::Edit, 7) {
            let at = self.pick(Content::is_users)?;
            self.history.truncate(at);
            self.user_speaks();
        } else if self.does(Habit::EditInPlace, 12) {
            let at = self.pick(Content::is_users)?;
            self.history[at].content = self.user_text();
        } else if !self.branches.is_empty() && self.does(Habit::SwitchBranch, 4) {
            self.history = self.branches[self.rng.usize(..self.branches.len())].clone();
        } else if self.does(Habit::SwitchToUnseenBranch, 10) {
            // The sibling has the same last words, and none of the calls.
            let at = self.pick(Content::is_users)?;
            let later = self.history.split_off(at);
            self.user_speaks();
            if self.does(Habit::UnseenCalls, 2) {
                self.add_unseen_call();
            }
            for turn in later.into_iter().skip(1) {
                if matches!(turn.content, Content::User(_) | Content::Assistant(_)) {
                    self.push(turn.content, Vec::new());
                }
            }
        } else {
            return None;
        }
        Some(())
    }

    fn add_unseen_call(&mut self) {
        let tool = ["verify", "fetch", "mail", "browse", "pay"][self.rng.usize(..5)];
        let call = Written::new(format!("other_{}", self.next_number()), (tool, 1));
        let number = self.judge.add(&call, Fate::Ended(Outcome::Succeeded), Source::Unknown);
        self.push(Content::Calls(vec![call.clone()]), vec![number]);
        self.push(Content::Results(vec![Answer { call, text: "ok".into(), is_error: false }]), vec![number]);
    }

    fn shorten(&mut self) -> Option<()> {
        let has_first = self.history[0].content.is_users();
        if self.does(Habit::Summarise, 7) {
            let tail = self.pick(|content| !content.is_results()).filter(|&at| at > 0 && self.rng.bool());
            let tail = tail.map_or(Vec::new(), |at| self.history.split_off(at));
            // Two summaries can be the same.
            let number = if self.rng.bool() { self.next_number() } else { 0 };
            let summary = match self.does(Habit::TagSummary, 2) {
                true => format!("<summary>Part {number}</summary>"),
                false => format!("Summary {number}"),
            };
            self.push(Content::User(summary), Vec::new());
            self.history.drain(usize::from(has_first && self.rng.bool())..self.history.len() - 1);
            self.history.extend(tail);
        } else if self.history.len() > 4 && self.does(Habit::DropOldTurns, 3) {
            let kept = usize::from(has_first && self.rng.bool());
            let start = (kept + self.rng.usize(1..4)..self.history.len())
                .find(|&at| !self.history[at].content.is_results())?;
            self.history.drain(kept..start);
        } else if self.does(Habit::ProviderTruncates, 12) {
            self.changes.is_truncated_by_provider = true;
        } else {
            let at = self.history.iter().rposition(|turn| matches!(turn.content, Content::Block(_)))?;
            if at == 0 || !self.does(Habit::DropBeforeBlock, 2) {
                return None;
            }
            self.history.drain(..at);
            if self.standing_block == Some(self.history[0].number) && self.is_block_known {
                return Some(());
            }
        }
        self.changes.is_shortened = true;
        Some(())
    }

    fn rewrite(&mut self) -> Option<()> {
        let at = self.pick(Content::is_results).filter(|_| !self.is_stored())?;
        let clears = self.does(Habit::ClearResults, 6);
        if !clears && !self.does(Habit::RedactArguments, 8) {
            return None;
        }
        for turn in &mut self.history[at - usize::from(!clears)..=at] {
            turn.given = None;
            match &mut turn.content {
                Content::Results(answers) if clears => {
                    answers.iter_mut().for_each(|answer| answer.text = "[cleared]".into())
                }
                Content::Results(answers) => {
                    answers.iter_mut().for_each(|answer| answer.call.is_redacted = true)
                }
                Content::Calls(calls) => calls.iter_mut().for_each(|call| call.is_redacted = true),
                _ => unreachable!("results follow their calls"),
            }
        }
        // Results that no request has carried cannot tell equal calls apart.
        self.judge.is_tangled |= at + 1 == self.history.len();
        self.changes.is_rewritten = true;
        Some(())
    }

    fn change_loader(&mut self) -> Result<()> {
        if self.does(Habit::SwitchDialect, 8) {
            return self.switch_dialect();
        } else if self.does(Habit::Fork, 10) {
            (self.loader, self.is_fork) = (self.loader.fork(), true);
        } else if self.does(Habit::ForkFresh, 20) {
            (self.loader, self.is_fork) = (self.loader.fork_fresh(), true);
            self.history.clear();
            self.user_speaks();
            self.start_again();
        } else if self.does(Habit::NewLoader, 15) {
            self.loader = new_loader(self.dialect, self.delivery);
            self.judge.facts.iter_mut().for_each(|fact| fact.source = Source::Unknown);
            self.history.drain(..self.window_start());
            self.forks.clear();
            self.start_again();
        } else {
            return Ok(());
        }
        self.judge.targets.clear();
        self.unfinished.clear();
        Ok(())
    }

    fn start_again(&mut self) {
        self.judge.forget_requests();
        self.branches.clear();
        self.stored.clear();
        self.changes = Changes::default();
    }

    fn switch_dialect(&mut self) -> Result<()> {
        let former = self.dialect;
        (self.dialect, self.delivery) = random_mode(&mut self.rng);
        self.note(|host| format!("to {:?}, {}", host.dialect, host.delivery));
        self.loader.switch_to(self.dialect, self.delivery)?;
        if self.dialect != former {
            for turn in self.branches.iter_mut().flatten().chain(&mut self.history) {
                turn.given = None;
                if let Content::Block(summary) = &turn.content {
                    turn.content = Content::Assistant(summary.clone());
                }
            }
            self.stored.clear();
            self.judge.translate();
            self.changes.is_translated = true;
        }
        Ok(())
    }
}
