//! A random host: its habits, and how it sends a request.

use std::collections::{BTreeMap, HashMap};

use fastrand::Rng;
use serde_json::json;
use tool_attention::{Agent, Call, Delivery, Dialect, Gate, LazyLoader};

use super::edits::Changes;
use super::judge::{Finding, Judge, Step};
use super::policy::{Decision, HOST_TOOL, Use};
use super::transcript::{Content, Turn, Written, hash};
use super::{Habit, Result, Tally};
use crate::host::{DIALECTS, frozen_modes, history_key};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ids {
    Unique,
    /// `call_0`, `call_1` and so on in every response.
    ByPosition,
    /// `call_0` for every call.
    Constant,
    Missing,
}

#[derive(Default)]
pub struct Log {
    /// Each kind of failure, and after how many events it first came.
    pub failures: BTreeMap<String, usize>,
    /// The events, if they were asked for.
    pub trace: Vec<String>,
    events: usize,
    is_traced: bool,
}

pub struct Host<'a> {
    pub rng: Rng,
    pub gate: &'a Gate,
    pub agent: Agent,
    pub loader: LazyLoader,
    pub is_fork: bool,
    /// Forks that share their counts with the loader.
    pub forks: Vec<LazyLoader>,
    pub judge: Judge,
    /// `None` for a host that calls `step`.
    pub dialect: Option<Dialect>,
    pub delivery: Delivery,
    pub ids: Ids,
    /// Otherwise the host calls `check` and `record_call`.
    pub uses_batches: bool,
    pub history: Vec<Turn>,
    pub branches: Vec<Vec<Turn>>,
    /// What the host has done to its history since the last request.
    pub changes: Changes,
    /// The calls that were let through and have no outcome, with the judge's numbers.
    pub unfinished: Vec<(usize, Call)>,
    /// The ids of the responses that the provider holds, by the history that each ends.
    pub stored: HashMap<u64, String>,
    /// The calls of all responses to the last request, and to equal ones just before it.
    pub calls_for_request: Vec<Written>,
    /// The provider's latest block, while nothing else has changed the history since it came.
    pub standing_block: Option<usize>,
    /// The loader has seen that block, in a response or in a request.
    pub is_block_known: bool,
    /// What the last request said, its first turn, and the turn that had the editor's context.
    last_request: (u64, usize, Option<usize>),
    habits: Vec<Habit>,
    counter: usize,
    tally: &'a mut Tally,
    log: Log,
}

pub fn random_mode(rng: &mut Rng) -> (Option<Dialect>, Delivery) {
    let modes = frozen_modes().into_iter().chain(DIALECTS.map(|dialect| (dialect, Delivery::Append)));
    let modes = modes.map(|(dialect, delivery)| (Some(dialect), delivery));
    let modes: Vec<_> = modes.chain([(None, Delivery::Proxy), (None, Delivery::Append)]).collect();
    modes[rng.usize(..modes.len())]
}

pub fn new_loader(dialect: Option<Dialect>, delivery: Delivery) -> LazyLoader {
    LazyLoader::builder(dialect)
        .delivery(delivery)
        .signatures(false)
        .run_unloaded(true)
        .host_tools([HOST_TOOL])
        .build()
        .unwrap()
}

/// Tells a history from all others, also from equal ones.
pub fn identity(history: &[Turn]) -> u64 {
    hash(history.iter().map(|turn| (turn.number, &turn.content)).collect::<Vec<_>>())
}

impl<'a> Host<'a> {
    pub fn new(seed: u64, habits: &[Habit], gates: &'a [Gate], tally: &'a mut Tally) -> Self {
        let mut rng = Rng::with_seed(seed);
        // Hosts with few habits make failures easy to read, and hosts with many find the rare ones.
        let share = [0.1, 0.25, 0.6][rng.usize(..3)];
        let is_common = |habit| {
            matches!(habit, Habit::AnnounceCompaction | Habit::AnnounceRewrite | Habit::DropBeforeBlock)
        };
        let habits =
            habits.iter().copied().filter(|&habit| rng.f64() < if is_common(habit) { 0.6 } else { share });
        let habits: Vec<_> = habits.collect();
        let (mut dialect, delivery) = random_mode(&mut rng);
        if habits.contains(&Habit::StoreHistory) && delivery == Delivery::Proxy {
            dialect = Some(Dialect::OpenAiResponses);
        }
        Self {
            gate: &gates[rng.usize(..gates.len())],
            agent: Agent::new(),
            loader: new_loader(dialect, delivery),
            is_fork: false,
            forks: Vec::new(),
            judge: Judge::default(),
            dialect,
            delivery,
            ids: [Ids::Unique, Ids::ByPosition, Ids::Constant, Ids::Missing][rng.usize(..4)],
            uses_batches: rng.bool(),
            history: Vec::new(),
            branches: Vec::new(),
            changes: Changes::default(),
            unfinished: Vec::new(),
            stored: HashMap::new(),
            calls_for_request: Vec::new(),
            standing_block: None,
            is_block_known: false,
            last_request: (0, 1, None),
            habits,
            counter: 0,
            rng,
            tally,
            log: Log::default(),
        }
    }

    pub fn play(mut self, is_traced: bool) -> Log {
        self.log.is_traced = is_traced;
        self.note(|host| {
            format!(
                "{:?}, {}, {:?} ids, batches: {}",
                host.dialect, host.delivery, host.ids, host.uses_batches
            )
        });
        if let Err(error) = self.converse() {
            self.fail(format!("an error: {}", error.to_string().replace(char::is_numeric, "")));
        }
        self.log
    }

    fn converse(&mut self) -> Result<()> {
        self.user_speaks();
        for _ in 0..self.rng.usize(4..20) {
            self.send()?;
            self.take_response()?;
            self.change_history()?;
        }
        self.send()
    }

    pub fn note(&mut self, event: impl FnOnce(&Self) -> String) {
        self.log.events += 1;
        if self.log.is_traced {
            let event = event(self);
            self.log.trace.push(event);
        }
    }

    pub fn fail(&mut self, failure: String) {
        self.log.failures.entry(failure).or_insert(self.log.events);
    }

    pub fn expect(&mut self, is_right: bool, failure: &str) {
        if !is_right {
            self.fail(failure.into());
        }
    }

    /// Has the judge look at decisions that were all made on the present facts.
    pub fn submit(&mut self, decisions: &[(Use, Decision)]) {
        for (finding, &(call, decision)) in self.judge.judge(decisions).into_iter().zip(decisions) {
            self.tally.count(finding);
            self.tally.count((call.0, decision));
            if matches!(
                finding,
                Finding::Leak | Finding::Unrestricted | Finding::LostSuccess | Finding::Overcounted
            ) {
                self.note(|_| format!("{finding:?}: {call:?} got {decision:?}"));
                self.fail(format!(
                    "{finding:?}{}",
                    if self.judge.is_tangled { "" } else { " in a plain history" }
                ));
            }
        }
    }

    /// Whether the host has `habit`, and follows it now, as it does once in `odds` times.
    pub fn does(&mut self, habit: Habit, odds: usize) -> bool {
        let does = self.habits.contains(&habit) && self.rng.usize(..odds) == 0;
        if does {
            self.tally.count(habit);
            self.note(|_| format!("{habit:?}"));
        }
        does
    }

    pub fn next_number(&mut self) -> usize {
        self.counter += 1;
        self.counter
    }

    /// Adds a turn that descends from the last one.
    pub fn push(&mut self, content: Content, calls: Vec<usize>) -> &mut Turn {
        let mut lineage = self.history.last().map(|turn| turn.lineage.clone()).unwrap_or_default();
        lineage.calls.extend(&calls);
        let number = self.next_number();
        self.history.push(Turn { number, content, calls, lineage, given: None });
        self.history.last_mut().unwrap()
    }

    pub fn user_text(&mut self) -> Content {
        Content::User(match self.rng.usize(..6) {
            0 => format!("Order {}: {}", self.next_number(), "it is late. ".repeat(20)),
            other => ["yes", "yes", "Refund?", "I am Ann", "I am Bob"][other - 1].into(),
        })
    }

    pub fn user_speaks(&mut self) {
        let text = self.user_text();
        self.push(text, Vec::new());
    }

    pub fn is_stored(&self) -> bool {
        self.dialect == Some(Dialect::OpenAiResponses) && self.habits.contains(&Habit::StoreHistory)
    }

    /// Restarts the process, perhaps. A save cannot keep its link to forks, so they end here.
    pub fn maybe_save(&mut self) -> Result<()> {
        if self.does(Habit::Save, 6) {
            self.loader = LazyLoader::from_json(&self.loader.to_json())?;
            self.forks.drain(..).for_each(|fork| self.loader.absorb(&fork));
        }
        Ok(())
    }

    /// The index of the first turn that the model gets to see.
    pub fn window_start(&self) -> usize {
        let is_start = |&at: &usize| !self.history[at].content.is_results();
        let has_window = self.habits.contains(&Habit::Window) && !self.is_stored();
        (0..=self.history.len().saturating_sub(5)).rfind(is_start).filter(|_| has_window).unwrap_or(0)
    }

    /// Tells the loader as much of the truth as this host does. A host that says that it has changed the last history
    /// must also say what else it has done, or else its word would be false.
    fn announce(&mut self, changes: &Changes) -> Step {
        let says_compaction = changes.is_truncated_by_provider
            || (changes.is_shortened && self.does(Habit::AnnounceCompaction, 1));
        let says_rewrite =
            changes.is_rewritten && !changes.is_shortened && self.does(Habit::AnnounceRewrite, 1);
        if says_compaction && changes.has_dropped_response {
            self.loader.announce_response();
        }
        if says_compaction {
            self.loader.announce_compaction();
        }
        if says_rewrite {
            self.loader.announce_rewrite();
        }
        if changes.is_branch && (self.does(Habit::AnnounceBranch, 2) || says_compaction || says_rewrite) {
            self.note(|_| "announce_branch".into());
            self.loader.announce_branch();
        }
        match changes {
            Changes { is_branch: true, .. } => Step::Other,
            _ if says_compaction || says_rewrite => Step::Announced,
            Changes { is_shortened: true, .. } => Step::Other,
            Changes { is_translated: true, .. } => Step::Announced,
            Changes { is_rewritten: true, .. } => Step::Other,
            _ => Step::Growth,
        }
    }

    fn send(&mut self) -> Result<()> {
        let mut changes = std::mem::take(&mut self.changes);
        let link = |end: usize| Some((end, self.stored.get(&identity(&self.history[..end]))?.clone()));
        let (held, link) = (1..self.history.len()).rev().filter(|_| self.is_stored()).find_map(link).unzip();
        let start = self.window_start();
        let mut turns = self.history[held.unwrap_or(start)..].to_vec();

        let latest = turns.iter_mut().rfind(|turn| turn.content.is_users());
        let mut with_context = None;
        if let Some(Turn { content: Content::User(text), number, .. }) = latest
            && !self.is_stored()
            && self.does(Habit::EditorContext, 1)
        {
            *text += &format!("\n<editor>main.rs:{number}</editor>");
            with_context = Some(*number);
        }
        let said = hash(self.history[start..].iter().map(|turn| &turn.content).collect::<Vec<_>>());
        let first = self.history[start].number;
        let (last_said, last_first, last_with_context) = self.last_request;
        self.last_request = (said, first, with_context);
        if said != last_said {
            self.calls_for_request.clear();
        }
        changes.is_shortened |=
            (start > 0 || changes.is_translated) && first != last_first && self.does(Habit::Window, 1);
        changes.is_rewritten |= last_with_context.is_some() && with_context != last_with_context;

        let mut step = self.announce(&changes);
        if link.is_some() && self.does(Habit::StoreHistory, 1) && !self.uses_batches {
            // The loader learns a response's id only from `receive`.
            step = Step::Other;
        }
        self.is_block_known = true;
        if step != Step::Growth {
            self.standing_block = None;
        }
        let lineage = &mut self.history.last_mut().unwrap().lineage;
        self.judge.request(link.as_deref(), &turns, lineage, step, &changes.answered);

        if !self.is_stored() && self.does(Habit::Remind, 1) {
            let count = self.rng.usize(..5).div_ceil(3);
            for _ in 0..count {
                let content = Content::User(format!("<status>Mode {}</status>", self.rng.usize(..4) / 3));
                turns.push(Turn {
                    number: 0,
                    content,
                    calls: Vec::new(),
                    lineage: Default::default(),
                    given: None,
                });
            }
            if self.does(Habit::AnnounceReminders, 1) {
                self.loader.announce_reminders(count);
            }
        }
        self.maybe_save()?;
        self.note(|_| {
            format!(
                "REQUEST {step:?} after {link:?}:{}",
                String::from_iter(turns.iter().map(|turn| format!(" | {turn}")))
            )
        });
        if let Some(dialect) = self.dialect {
            let spell = |turn: Turn| turn.given.unwrap_or_else(|| turn.content.spell(dialect));
            let mut request =
                json!({history_key(dialect): Vec::from_iter(turns.into_iter().flat_map(spell))});
            if let Some(id) = link {
                request["previous_response_id"] = id.into();
            }
            self.loader.prepare(self.gate, &self.agent, &request)?;
        } else {
            let messages: Vec<_> = turns.iter().map(|turn| turn.content.neutral()).collect();
            self.loader.step(self.gate, &self.agent, &messages)?;
        }
        self.probe();
        Ok(())
    }
}
