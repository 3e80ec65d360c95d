//! A random host: how it keeps and changes its history, and how it sends a request.

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::{Value, json};
use tool_attention::loader::Call;
use tool_attention::{Agent, Delivery, Dialect, Gate, LazyLoader};

use super::call_rules::RuleModel;
use super::judge::{Change, Judge, Request};
use super::policy::HOST_TOOL;
use super::transcript::{Content, Turn, hash, long_text};
use super::{Failure, Habit, Tally};
use crate::host::{DIALECTS, frozen_modes, history_key};

const USER_TEXTS: [&str; 5] = ["yes", "yes", "Refund?", "I am Ann", "I am Bob"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ids {
    Unique,
    /// `call_0`, `call_1` and so on in every response.
    ByPosition,
    /// `call_0` for every call.
    Constant,
    Missing,
}

/// Whether a request has named a stored response.
#[derive(Clone, Copy, PartialEq)]
enum Link {
    Unsent,
    Current,
    /// It has, but a later request sent its whole history.
    Former,
}

pub struct Play<'a> {
    pub rng: Rng,
    pub gate: &'a Gate,
    pub agent: Agent,
    pub loader: LazyLoader,
    pub judge: Judge,
    pub rules: RuleModel,
    pub tally: &'a mut Tally,
    /// `None` for a host that calls `step`.
    pub dialect: Option<Dialect>,
    pub delivery: Delivery,
    pub ids: Ids,
    habits: Vec<Habit>,
    pub history: Vec<Turn>,
    branches: Vec<Vec<Turn>>,
    /// The calls that were let through and have no outcome, with the judge's numbers.
    pub unfinished: Vec<(usize, Call)>,
    pub is_fork: bool,
    /// The responses that the provider holds, by the history that each ends.
    stored: HashMap<u64, Link>,
    latest_response: Option<u64>,
    counter: usize,
    /// What happened so far, kept only to explain a failure.
    pub trace: Option<Vec<String>>,
}

fn random_mode(rng: &mut Rng) -> (Option<Dialect>, Delivery) {
    let modes = frozen_modes().into_iter().chain(DIALECTS.map(|dialect| (dialect, Delivery::Append)));
    let modes = modes.map(|(dialect, delivery)| (Some(dialect), delivery));
    let modes: Vec<_> = modes.chain([(None, Delivery::Proxy), (None, Delivery::Append)]).collect();
    modes[rng.usize(..modes.len())]
}

/// The id that a provider would give the response that ends `history`.
fn response_id(history: &[Turn]) -> u64 {
    hash(history.iter().map(|turn| (turn.number, &turn.content)).collect::<Vec<_>>())
}

impl<'a> Play<'a> {
    pub fn new(seed: u64, gates: &'a [Gate], tally: &'a mut Tally, is_traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        // Hosts with few habits make failures easy to read, and hosts with many find the rare ones.
        let share = [0.15, 0.3, 0.7][rng.usize(..3)];
        let mut habits: Vec<_> = Habit::ALL.into_iter().filter(|_| rng.f64() < share).collect();
        // Few hosts get a block, so all of them may drop what precedes it.
        if habits.contains(&Habit::ProviderCompacts) {
            habits.push(Habit::DropBeforeBlock);
        }
        let (mut dialect, delivery) = random_mode(&mut rng);
        if habits.contains(&Habit::StoreHistory) && matches!(delivery, Delivery::Proxy) {
            dialect = Some(Dialect::OpenAiResponses);
        }
        let ids = [Ids::Unique, Ids::ByPosition, Ids::Constant, Ids::Missing][rng.usize(..4)];
        let builder = LazyLoader::builder(dialect).delivery(delivery).run_unloaded(true);
        let mut judge = Judge::default();
        (judge.unique_ids, judge.bytes_drift) = (ids == Ids::Unique, habits.contains(&Habit::EditorContext));
        Self {
            gate: &gates[rng.usize(..gates.len())],
            agent: Agent::new(),
            loader: builder.host_tools([HOST_TOOL]).build().unwrap(),
            trace: is_traced.then(|| vec![format!("{dialect:?}, {delivery}, {ids:?} ids, {habits:?}")]),
            rng,
            judge,
            rules: RuleModel::default(),
            tally,
            dialect,
            delivery,
            ids,
            habits,
            history: Vec::new(),
            branches: Vec::new(),
            unfinished: Vec::new(),
            is_fork: false,
            stored: HashMap::new(),
            latest_response: None,
            counter: 0,
        }
    }

    pub fn run(&mut self) -> Result<(), Failure> {
        self.user_speaks();
        self.send(Change::Growth, &[])?;
        for _ in 0..self.rng.usize(4..24) {
            self.take_response()?;
            let unsent = self.history.clone();
            let change = self.change_history()?;
            self.send(change, &unsent)?;
        }
        self.take_response()
    }

    pub fn note(&mut self, event: impl FnOnce() -> String) {
        if let Some(trace) = &mut self.trace {
            trace.push(event());
        }
    }

    /// Whether the host has `habit`, and follows it now, as it does once in `odds` times.
    pub fn does(&mut self, habit: Habit, odds: usize) -> bool {
        let does = self.habits.contains(&habit) && self.rng.usize(..odds) == 0;
        if does {
            self.tally.count(habit);
            self.note(|| format!("{habit:?}"));
        }
        does
    }

    pub fn next_number(&mut self) -> usize {
        self.counter += 1;
        self.counter
    }

    pub fn push(&mut self, content: Content, calls: Vec<usize>) {
        let (number, is_response) = (self.next_number(), content.is_assistants());
        self.history.push(Turn { number, content, calls });
        if is_response && self.is_stored() {
            self.latest_response = Some(response_id(&self.history));
            self.stored.insert(response_id(&self.history), Link::Unsent);
        }
    }

    pub fn is_stored(&self) -> bool {
        self.dialect == Some(Dialect::OpenAiResponses) && self.habits.contains(&Habit::StoreHistory)
    }

    fn user_text(&mut self) -> Content {
        if self.rng.usize(..6) == 0 {
            return Content::User(format!("Order {}: {}", self.next_number(), long_text()));
        }
        Content::User(USER_TEXTS[self.rng.usize(..USER_TEXTS.len())].into())
    }

    pub fn user_speaks(&mut self) {
        let text = self.user_text();
        self.push(text, Vec::new());
    }

    pub fn maybe_save(&mut self) -> Result<(), Failure> {
        if self.does(Habit::Save, 6) {
            self.loader = LazyLoader::from_json(&self.loader.to_json()).map_err(Failure::error)?;
        }
        Ok(())
    }

    /// The index of a random turn that `fits`.
    fn pick(&mut self, fits: impl Fn(&Content) -> bool) -> Option<usize> {
        let fitting: Vec<_> = (0..self.history.len()).filter(|&at| fits(&self.history[at].content)).collect();
        self.rng.choice(fitting)
    }

    fn change_history(&mut self) -> Result<Change, Failure> {
        let before = self.history.clone();
        let ends_with_block = matches!(before.last().unwrap().content, Content::Block(_));
        let change = if ends_with_block {
            self.user_speaks();
            self.drop_before_block(2)
        } else {
            if before.last().unwrap().content.is_assistants() {
                self.user_speaks();
            }
            self.branch().or_else(|| self.compact())
        };
        if change.is_some() {
            self.branches.push(before);
        }
        match change {
            Some(change) => Ok(change),
            None if ends_with_block => Ok(Change::Growth),
            None => self.carry_on(),
        }
    }

    fn branch(&mut self) -> Option<Change> {
        let is_users = |content: &Content| matches!(content, Content::User(_));
        if self.does(Habit::Regenerate, 8) {
            let at = self.pick(|content| !content.is_assistants())?;
            self.history.truncate(at + 1);
        } else if self.does(Habit::Edit, 8) {
            let at = self.pick(is_users)?;
            self.history.truncate(at);
            self.user_speaks();
        } else if self.does(Habit::EditInPlace, 12) {
            let at = self.pick(is_users)?;
            self.history[at].content = self.user_text();
        } else if !self.branches.is_empty() && self.does(Habit::SwitchBranch, 5) {
            self.history = self.branches[self.rng.usize(..self.branches.len())].clone();
            if self.history.last().unwrap().content.is_assistants() {
                self.user_speaks();
            }
        } else if self.does(Habit::SwitchToUnseenBranch, 10) {
            // The sibling has the same last words, and none of the calls.
            let at = self.pick(is_users)?;
            let later = self.history.split_off(at);
            self.user_speaks();
            let is_text = |turn: &&Turn| matches!(turn.content, Content::User(_) | Content::Assistant(_));
            for turn in later[1..].iter().filter(is_text) {
                let number = self.next_number();
                self.history.push(Turn { number, ..turn.clone() });
            }
            if self.history.last().unwrap().content.is_assistants() {
                self.user_speaks();
            }
        } else {
            return None;
        }
        Some(Change::Branch { announced: self.does(Habit::AnnounceBranch, 2) })
    }

    fn compact(&mut self) -> Option<Change> {
        if self.does(Habit::Summarise, 8) {
            let is_start = |content: &Content| !matches!(content, Content::Results(_));
            let tail = self.pick(is_start).filter(|&at| at > 0 && self.rng.bool());
            let tail = tail.map_or(Vec::new(), |at| self.history.split_off(at));
            let keeps_first = self.rng.bool() && matches!(self.history[0].content, Content::User(_));
            self.history.truncate(keeps_first.into());
            let number = if self.rng.bool() { self.next_number() } else { 0 };
            self.push(Content::User(format!("Summary {number}")), Vec::new());
            self.history.extend(tail);
        } else if self.history.len() > 4 && self.does(Habit::Slide, 2) {
            let kept = usize::from(self.rng.bool() && matches!(self.history[0].content, Content::User(_)));
            let is_start = |&at: &usize| !matches!(self.history[at].content, Content::Results(_));
            let start = (kept + self.rng.usize(1..4)..self.history.len()).find(is_start)?;
            self.history.drain(kept..start);
        } else if self.does(Habit::ProviderTruncates, 12) {
            return Some(Change::Compaction { announced: true });
        } else {
            return self.drop_before_block(4);
        }
        Some(Change::Compaction { announced: self.does(Habit::AnnounceCompaction, 2) })
    }

    fn drop_before_block(&mut self, odds: usize) -> Option<Change> {
        let block = self.history.iter().rposition(|turn| matches!(turn.content, Content::Block(_)))?;
        (block > 0 && self.does(Habit::DropBeforeBlock, odds)).then(|| {
            self.history.drain(..block);
            Change::Compaction { announced: false }
        })
    }

    /// Changes that leave every turn in its place.
    fn carry_on(&mut self) -> Result<Change, Failure> {
        if self.does(Habit::SwitchDialect, 8) {
            let former_dialect = self.dialect;
            (self.dialect, self.delivery) = random_mode(&mut self.rng);
            let mode = (self.dialect, self.delivery);
            self.note(|| format!("to {mode:?}"));
            self.loader.switch_to(self.dialect, self.delivery).map_err(Failure::error)?;
            self.stored.clear();
            for turn in self.branches.iter_mut().flatten().chain(&mut self.history) {
                if let Content::Block(summary) = &turn.content
                    && self.dialect != former_dialect
                {
                    turn.content = Content::Assistant(summary.clone());
                }
            }
            return Ok(Change::Translation);
        }
        let results = self.pick(|content| matches!(content, Content::Results(_)));
        if let Some(at) = results.filter(|_| !self.is_stored() && self.does(Habit::ClearResult, 8)) {
            let Content::Results(answers) = &mut self.history[at].content else { unreachable!() };
            answers.iter_mut().for_each(|answer| answer.text = "[cleared]".into());
            return Ok(Change::ClearedResult);
        }
        if self.does(Habit::Fork, 10) {
            (self.loader, self.is_fork) = (self.loader.fork(), true);
            self.rules.forget_approvals();
            self.unfinished.clear();
        } else if self.does(Habit::ForkFresh, 20) {
            (self.loader, self.is_fork) = (self.loader.fork_fresh(), true);
            self.rules.forget_approvals();
            (self.history, self.branches, self.unfinished) = Default::default();
            self.judge.start_afresh();
            self.user_speaks();
            return Ok(Change::Branch { announced: false });
        }
        Ok(Change::Growth)
    }

    /// Returns how many turns the provider holds already. Announces a branch if the loader could not tell otherwise.
    fn link(&mut self, change: &mut Change) -> usize {
        self.tally.count(Habit::StoreHistory);
        let latest = self.latest_response.take();
        let is_held = |&end: &usize| self.stored.contains_key(&response_id(&self.history[..end]));
        let Some(end) = (1..self.history.len()).rev().find(is_held) else {
            let linked = self.stored.values_mut().filter(|link| **link == Link::Current);
            linked.for_each(|link| *link = Link::Former);
            return 0;
        };
        let id = response_id(&self.history[..end]);
        let link = self.stored[&id];
        if link == Link::Unsent {
            self.stored.insert(id, Link::Current);
            if latest != Some(id) {
                *change = Change::Branch { announced: true };
            }
        }
        self.judge.is_lost |= match link {
            Link::Unsent => *change == Change::Branch { announced: true },
            Link::Current => !self.judge.last_request_passed(&self.history[..end]),
            Link::Former => true,
        };
        end
    }

    fn send(&mut self, mut change: Change, unsent: &[Turn]) -> Result<(), Failure> {
        let held = if self.is_stored() { self.link(&mut change) } else { 0 };
        match change {
            Change::Branch { announced: true } => self.loader.announce_branch(),
            Change::Compaction { announced: true } => self.loader.announce_compaction(),
            _ => {}
        }

        let mut turns = self.history.clone();
        let is_latest = |turn: &&mut Turn| matches!(turn.content, Content::User(_));
        if !self.is_stored()
            && let Some(Turn { content: Content::User(text), number, .. }) = turns.iter_mut().rfind(is_latest)
            && self.does(Habit::EditorContext, 1)
        {
            *text += &format!("\n<editor>main.rs:{number}</editor>");
        }
        let mut is_announced = false;
        if !self.is_stored() && self.does(Habit::Remind, 1) {
            for _ in 0..self.rng.usize(..5).div_ceil(3) {
                let content = Content::User(format!("<status>Mode {}</status>", self.rng.usize(..4) / 3));
                turns.push(Turn { number: 0, content, calls: Vec::new() });
            }
            is_announced = self.does(Habit::AnnounceReminders, 1);
            if is_announced {
                self.loader.announce_reminders(turns.len() - self.history.len());
            }
        }
        self.note(|| {
            let turns = turns.iter().map(|turn| format!("\n    {turn}"));
            format!("request after {change:?}, of which {held} turns are stored:{}", String::from_iter(turns))
        });
        self.maybe_save()?;

        let dialect = self.dialect.unwrap_or(Dialect::Anthropic);
        let mut request =
            Request { history: self.history.clone(), is_stored: held > 0, ..Request::default() };
        let mut messages = Vec::new();
        for (index, turn) in turns.iter().enumerate() {
            let spelled = turn.content.spell(dialect);
            match self.history.get(index) {
                Some(stored) => request.lines.extend(stored.lines(index, &spelled, dialect)),
                None if is_announced => {}
                None => request.hidden_reminders.extend(turn.lines(index, &spelled, dialect)),
            }
            messages.extend(spelled.into_iter().filter(|_| index >= held));
        }
        if self.dialect.is_some() {
            let mut body = json!({history_key(dialect): Value::Array(messages)});
            if held > 0 {
                body["previous_response_id"] = format!("resp_{}", response_id(&self.history[..held])).into();
            }
            self.loader.prepare(self.gate, &self.agent, &body).map_err(Failure::error)?;
        } else {
            let messages: Vec<_> = turns.iter().map(|turn| turn.content.neutral()).collect();
            self.loader.step(self.gate, &self.agent, &messages).map_err(Failure::error)?;
        }
        self.judge.observe(request, change, unsent);
        Ok(())
    }
}
