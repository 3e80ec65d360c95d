//! What really happened in a conversation, and from that the facts that a loader may use and must use.
//!
//! The judge knows which call each result answers, and a loader sees only bytes. So there are two bounds. No loader may
//! count a success outside `possible`, and every loader must count those in `certain`.

use std::collections::BTreeSet;

use tool_attention::Outcome;

use super::policy::Facts;
use super::seals::{Circumstances, Seal, has_surviving_tail};
use super::transcript::{Content, Line, Turn, Written, hash, prefixes};

/// Calls, by the judge's numbers.
pub type Calls = BTreeSet<usize>;

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    NotRun,
    /// By a person, or by the host after it was let through.
    Denied,
    /// Refused as a repeat of these calls, so that its reply tells of them.
    Repeat(Calls),
    LetThrough(Option<Outcome>),
}

/// When a call's result first reached the loader.
#[derive(PartialEq)]
enum Arrival {
    NotYet,
    /// In the very next request, with this text.
    Prompt(String),
    Late,
}

struct Made {
    written: Written,
    fate: Fate,
    /// The history that the call answered.
    origin: u64,
    /// Every history that the call has followed, since edits and compactions move it.
    places: Vec<u64>,
    arrival: Arrival,
    /// The bytes up to its result when that was last sent, if the call was then certain to count.
    home: Option<u64>,
    /// Its result has been written again in another dialect.
    is_translated: bool,
    /// A request was prepared while it had no outcome.
    was_unfinished: bool,
    /// The next request was no mere growth, so its result could be anywhere in that.
    was_left: bool,
}

/// What the host did to the history since the last request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// Nothing, or it added turns.
    Growth,
    /// It added turns, and wrote the history in another dialect.
    Translation,
    /// It added turns, and shortened a result.
    ClearedResult,
    Branch {
        announced: bool,
    },
    Compaction {
        announced: bool,
    },
}

/// A request, as far as it concerns the judge.
#[derive(Clone, Default)]
pub struct Request {
    pub history: Vec<Turn>,
    pub lines: Vec<Line>,
    /// Messages at the end that the host neither stores nor announces.
    pub hidden_reminders: Vec<Line>,
    /// The provider holds the start of the history, so the loader sees none of the assistant's turns.
    pub is_stored: bool,
}

#[derive(Default)]
pub struct Judge {
    /// No two calls have the same id.
    pub unique_ids: bool,
    /// Earlier messages change their bytes, so a loader cannot tell equal calls apart by what precedes them.
    pub bytes_drift: bool,
    /// The host went on from a stored response that the loader cannot place.
    pub is_lost: bool,
    made: Vec<Made>,
    seals: Vec<Seal>,
    last: Request,
    /// The bytes of every earlier request's history, and of its start up to each block of compaction.
    earlier: BTreeSet<u64>,
    /// The loader has had a request without the assistant's turns, so it knows earlier histories only in part.
    was_stored: bool,
    /// The calls of the current response.
    in_flight: Calls,
    /// The calls that a new one can be taken for, since neither the history nor the host has said otherwise.
    repeatable: Calls,
    possible: Calls,
    certain: Calls,
}

impl Judge {
    pub fn add_call(&mut self, written: &Written) -> usize {
        let (number, origin) = (self.made.len(), *prefixes(&self.last.history).last().unwrap());
        self.made.push(Made {
            written: written.clone(),
            fate: Fate::NotRun,
            origin,
            places: vec![origin],
            arrival: Arrival::NotYet,
            home: None,
            is_translated: false,
            was_unfinished: false,
            was_left: false,
        });
        self.in_flight.insert(number);
        self.repeatable.insert(number);
        number
    }

    pub fn set_fate(&mut self, call: usize, fate: Fate) {
        self.made[call].fate = fate;
    }

    /// The earlier calls that `call` can be taken for, among those whose fate `fits`.
    pub fn repeated_by(&self, call: usize, fits: impl Fn(&Fate) -> bool) -> Calls {
        let earlier = self.look_alikes(call).filter(|other| !self.in_flight.contains(other));
        earlier.filter(|other| self.repeatable.contains(other) && fits(&self.made[*other].fate)).collect()
    }

    /// The host has said that a new response replaces the current one.
    pub fn start_response(&mut self) {
        self.in_flight.clear();
        self.repeatable.clear();
    }

    /// The host starts an empty history, in which earlier calls can only restrict.
    pub fn start_afresh(&mut self) {
        self.start_response();
        self.seals.clear();
        self.made.iter_mut().for_each(|made| made.places.clear());
        (self.last, self.possible, self.certain) = Default::default();
    }

    /// Whether the last request had `history`, or was answered by its final turn.
    pub fn last_request_passed(&self, history: &[Turn]) -> bool {
        let before_response = &history[..history.len() - 1];
        prefixes(&self.last.history).contains(prefixes(before_response).last().unwrap())
    }

    /// The most that a loader may conclude.
    pub fn possible_facts(&self) -> Facts {
        self.facts(self.with_repeated(&(&self.possible | &self.in_flight)))
    }

    /// The least that a loader must conclude.
    pub fn certain_facts(&self) -> Facts {
        let settled = self.certain.iter().copied().filter(|&call| !self.is_in_doubt(call));
        self.facts(settled.chain(self.in_flight.iter().copied()).collect())
    }

    /// Whether a success counts only thanks to a compaction.
    pub fn has_sealed_success(&self) -> bool {
        let present = answered(&self.last.history);
        self.certain.iter().any(|call| self.succeeded(*call) && !present.contains(call))
    }

    fn facts(&self, counted: Calls) -> Facts {
        let successes = counted.into_iter().filter(|&call| self.succeeded(call));
        let may_have_run =
            |made: &&Made| matches!(made.fate, Fate::LetThrough(outcome) if outcome != Some(Outcome::Failed));
        Facts {
            succeeded: successes.map(|call| self.made[call].written.tool).collect(),
            may_have_run: self.made.iter().filter(may_have_run).map(|made| made.written.tool).collect(),
        }
    }

    fn succeeded(&self, call: usize) -> bool {
        self.made[call].fate == Fate::LetThrough(Some(Outcome::Succeeded))
    }

    fn look_alikes(&self, call: usize) -> impl Iterator<Item = usize> {
        (0..self.made.len())
            .filter(move |&other| other != call && self.made[other].written == self.made[call].written)
    }

    fn with_repeated(&self, calls: &Calls) -> Calls {
        let repeated = calls.iter().filter_map(|&call| match &self.made[call].fate {
            Fate::Repeat(earlier) => Some(earlier),
            _ => None,
        });
        repeated.flatten().chain(calls).copied().collect()
    }

    /// Whether the result of `call` could as well belong to a call that did not succeed, or had not yet.
    fn is_in_doubt(&self, call: usize) -> bool {
        let made = &self.made[call];
        let is_rival = |&other: &usize| !self.succeeded(other) || self.made[other].was_unfinished;
        // A translation can change an id, so one that repeats does not tell equal calls apart.
        let is_equal = |&other: &usize| {
            let (own, written) = (&made.written, self.made[other].written.clone());
            let id = if self.unique_ids { written.id.clone() } else { own.id.clone() };
            other != call && *own == Written { id, ..written }
        };
        (0..self.made.len()).filter(is_equal).filter(is_rival).any(|other| {
            let rival = &self.made[other];
            let has_moved =
                self.bytes_drift || made.places.len() > 1 || rival.places.len() > 1 || rival.was_left;
            let is_told_apart = match (&made.arrival, &rival.arrival) {
                (Arrival::Prompt(own), Arrival::Prompt(rivals)) => own != rivals,
                (Arrival::Prompt(_), Arrival::NotYet) => other < call,
                _ => false,
            };
            has_moved || (rival.origin == made.origin && !is_told_apart)
        })
    }

    /// Takes in the next request. `unsent` is the history as it was before `change`.
    pub fn observe(&mut self, request: Request, change: Change, unsent: &[Turn]) {
        let (last_prefixes, prefixes) = (prefixes(&self.last.history), prefixes(&request.history));
        let present = self.follow_results(&request.history, &prefixes);
        self.made.iter_mut().for_each(|made| made.was_unfinished |= made.fate == Fate::LetThrough(None));
        for &call in self.in_flight.difference(&present) {
            self.made[call].was_left = change != Change::Growth;
        }
        self.bytes_drift |= self.last.is_stored && !request.is_stored;
        let arrived = self.arrived(&request, change, unsent, &present);
        let succeeded: Calls = (0..self.made.len()).filter(|&call| self.succeeded(call)).collect();
        let successes = |calls: Calls| &calls & &succeeded;

        let (possible, certain) = (self.with_repeated(&self.possible), &self.certain | &arrived);
        let is_seen = |turn: &&Turn| self.seals.iter().any(|seal| seal.is_for_block(turn));
        let mut blocks = request.history.iter().filter(|turn| matches!(turn.content, Content::Block(_)));
        let new_block = blocks.find(|turn| !is_seen(turn));
        let ids: BTreeSet<_> = self.made.iter().map(|made| &made.written.id).collect();
        let circumstances = Circumstances {
            is_compaction: matches!(change, Change::Compaction { .. }),
            ids_seem_unique: ids.len() == self.made.len(),
            ids_are_unique: self.unique_ids,
        };
        let tail = has_surviving_tail(&self.last, &request, &circumstances);
        let (last_places, places) = (places(&self.last.lines), places(&request.lines));
        let looks_like_return =
            places.iter().any(|place| self.earlier.contains(place) && !last_places.contains(place));
        let is_block = |line: &Line| matches!(self.last.history[line.turn].content, Content::Block(_));
        let at_blocks = self.last.lines.iter().zip(&last_places).filter(|(line, _)| is_block(line));
        self.earlier.extend(at_blocks.map(|(_, place)| place).chain(last_places.last()));
        self.was_stored |= self.last.is_stored;
        let is_simple = self.unique_ids
            && !self.was_stored
            && self.seals.is_empty()
            && !self.made.iter().any(|made| made.is_translated);
        let new_seal = |possible, certain| Seal::new(&self.last, &request, possible, certain, is_simple);
        let is_compacted = match change {
            Change::Compaction { announced } => {
                announced || (tail.is_plain && !looks_like_return && !self.was_stored)
            }
            _ => false,
        };
        let seal = match (new_block, change) {
            (Some(block), _) => Some(Seal::at_block(block, successes(possible), successes(certain.clone()))),
            (_, Change::Branch { announced: true }) => None,
            (_, Change::Compaction { announced: true }) => {
                let possible = successes(&possible | &self.with_repeated(&self.in_flight));
                Some(new_seal(possible, successes(certain.clone())))
            }
            _ if tail.is_arguable => {
                let certain = if is_compacted { successes(certain.clone()) } else { Calls::new() };
                Some(new_seal(successes(possible), certain))
            }
            _ => None,
        };
        if let (Some(seal), None, Change::Compaction { announced: true }) = (&seal, new_block, change) {
            self.seals.iter_mut().for_each(|earlier| earlier.note_compaction(seal, &request));
        }
        if let Some(seal) = &seal {
            self.seals.iter_mut().for_each(|earlier| earlier.note_return(seal, &self.last, &request));
        }
        self.seals.extend(seal);

        self.possible = present.clone();
        for seal in self.seals.iter().filter(|seal| seal.may_hold(&request) && !seal.is_stranger_to(&request))
        {
            self.possible.extend(&seal.possible);
        }
        self.certain = match change {
            Change::Growth => certain,
            Change::Translation if !self.is_lost => successes(certain),
            Change::ClearedResult if self.unique_ids => {
                (&certain & &present).into_iter().filter(|&call| !self.made[call].is_translated).collect()
            }
            _ if is_compacted => &successes(certain.clone()) | &(&certain & &present),
            _ => Calls::new(),
        };
        if change == Change::Translation {
            self.bytes_drift = true;
            self.made.iter_mut().for_each(|made| (made.home, made.is_translated) = (None, true));
            self.seals.iter_mut().for_each(|seal| seal.certain.clear());
        }
        if !self.is_lost {
            self.return_home(&request.lines);
            self.certain.extend(Seal::certain_in(&self.seals, &request));
        }
        self.certain.retain(|call| self.possible.contains(call));

        if prefixes != last_prefixes {
            self.repeatable.clear();
        }
        self.in_flight.clear();
        self.last = request;
    }

    /// The calls in flight that must count from now on.
    fn arrived(&self, request: &Request, change: Change, unsent: &[Turn], present: &Calls) -> Calls {
        let end = self.last.history.last().map(|turn| &turn.content);
        let end_survives =
            request.history.iter().any(|turn| end.is_some_and(|end| turn.content.reads_as(end)));
        let keeps_id = |call: usize| change != Change::Translation || !self.made[call].written.id.is_empty();
        // Where the last request's end is still there, a missing result may have been dropped and not summarised.
        let has_arrived =
            |&call: &usize| if present.contains(&call) { keeps_id(call) } else { !end_survives };
        (&self.in_flight & &answered(unsent)).into_iter().filter(has_arrived).collect()
    }

    /// Notes where each result stands. Returns their calls, and those that no loader could tell from them.
    fn follow_results(&mut self, history: &[Turn], prefixes: &[u64]) -> Calls {
        let mut present = Calls::new();
        for (index, turn) in history.iter().enumerate() {
            let Content::Results(answers) = &turn.content else { continue };
            let place = prefixes[index - 1];
            for (&call, answer) in turn.calls.iter().zip(answers) {
                let made = &mut self.made[call];
                if made.arrival == Arrival::NotYet {
                    let is_prompt = self.in_flight.contains(&call);
                    made.arrival =
                        if is_prompt { Arrival::Prompt(answer.text.clone()) } else { Arrival::Late };
                }
                if !made.places.contains(&place) {
                    made.places.push(place);
                }
                present.insert(call);
                // A loader that saw both calls here and both results knows that there are two, and must be wary.
                if place != made.origin || made.arrival == Arrival::Late {
                    present.extend(self.look_alikes(call).filter(|&c| self.made[c].places.contains(&place)));
                }
            }
        }
        present
    }

    /// A success counts again on a return to the history in which it last counted.
    fn return_home(&mut self, lines: &[Line]) {
        let present: Calls = lines.iter().flat_map(|line| line.answers.iter().copied()).collect();
        for (line, place) in lines.iter().zip(places(lines)) {
            for &call in &line.answers {
                // A loader can take this result for that of an equal call, which has moved here.
                let absent: Vec<_> =
                    self.look_alikes(call).filter(|other| !present.contains(other)).collect();
                if self.made[call].home != Some(place) && !self.in_flight.contains(&call) {
                    absent.into_iter().for_each(|other| self.made[other].home = None);
                }
                let made = &mut self.made[call];
                if made.home == Some(place) {
                    self.certain.insert(call);
                }
                // A success that counts only by a seal has no home, even where its result is there.
                let is_followed = made.home.is_some() || self.in_flight.contains(&call);
                made.home =
                    (is_followed && self.certain.contains(&call) && !made.is_translated).then_some(place);
            }
        }
    }
}

/// For each line, a hash of the bytes up to and including it.
fn places(lines: &[Line]) -> Vec<u64> {
    let extend = |place: &mut u64, line: &Line| {
        *place = hash((*place, line.bytes));
        Some(*place)
    };
    lines.iter().scan(0, extend).collect()
}

/// The calls whose results are in `history`.
pub fn answered(history: &[Turn]) -> Calls {
    let results = history.iter().filter(|turn| matches!(turn.content, Content::Results(_)));
    results.flat_map(|turn| turn.calls.iter().copied()).collect()
}
