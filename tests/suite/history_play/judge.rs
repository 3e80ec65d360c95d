//! What really happened, and what follows from it for a verdict.
//!
//! The judge compares no histories for likeness and has no thresholds. Each turn carries its true lineage, and:
//!
//! - A success **may** permit only if it is in the lineage of the last request, or in the response being answered.
//!   The one exception is a branch that began with the very bytes of another branch's whole request.
//! - A success **must** permit while the history only grows or its changes are announced, and after any other change
//!   while the history still has the call and its result. The exception is a call that has an equal one, which did not succeed.
//! - A call that may have run restricts, wherever it ran.

use std::collections::{BTreeSet, HashMap};

use tool_attention::Outcome;

use super::policy::{Decision, Permissions, Restrictions, Use, decide};
use super::transcript::{Answer, Content, Lineage, Turn, Written, hash};

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    NotRun,
    Running,
    Ended(Outcome),
}

/// How the present loader can know of a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Checked,
    /// Another loader checked it, and a request has shown it to this one.
    Shown,
    Unknown,
}

pub struct Fact {
    pub written: Written,
    pub fate: Fate,
    pub source: Source,
    /// The result that the host wrote at first.
    pub answer: Option<Answer>,
    /// How often it has taken another id, as if it were a further call.
    disguises: usize,
    /// Whether a request has shown it with other arguments, to the same effect.
    is_redacted: bool,
}

/// How a request's history came from the last one's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// It grew, or the provider's block stands for what is gone.
    Growth,
    Announced,
    /// A branch, or a change that the host did not announce.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    RightlyPermitted,
    RightlyRefused,
    /// The verdict could have gone either way.
    Open,
    /// The call lacks its precondition, but on a branch with the same bytes it has it.
    IdenticalBranches,
    /// A call was permitted by a success that is not in its lineage.
    Leak,
    /// A call got past a fact that restricts.
    Unrestricted,
    LostSuccess,
    /// A call was restricted by something that did not happen.
    Overcounted,
}

#[derive(Default)]
pub struct Judge {
    pub facts: Vec<Fact>,
    /// The arguments of `deploy` that a person has approved for the present loader.
    pub targets: Vec<u8>,
    /// The calls of the response that is being answered.
    pub response: Vec<usize>,
    /// That of the last request.
    lineage: Lineage,
    /// The calls that must permit if they succeeded.
    promised: BTreeSet<usize>,
    /// The calls whose results came straight after their own request.
    delivered: BTreeSet<usize>,
    /// Whether the conversation has ever done more than grow and announce its changes.
    pub is_tangled: bool,
    /// The calls behind each request so far, by its bytes.
    requests: HashMap<u64, BTreeSet<usize>>,
}

impl Judge {
    pub fn add(&mut self, written: &Written, fate: Fate, source: Source) -> usize {
        self.facts.push(Fact {
            written: written.clone(),
            fate,
            source,
            answer: None,
            disguises: 0,
            is_redacted: false,
        });
        self.facts.len() - 1
    }

    /// The conversation goes on with a loader that has seen none of its requests.
    pub fn forget_requests(&mut self) {
        *self = Self { facts: std::mem::take(&mut self.facts), is_tangled: true, ..Self::default() };
    }

    /// Results read differently in another dialect, and each dialect invents other ids.
    pub fn translate(&mut self) {
        self.delivered.clear();
        self.is_tangled = true;
        self.facts.iter_mut().for_each(|fact| fact.disguises += usize::from(fact.written.id.is_empty()));
    }

    /// Takes in a request: the turns that it sends, reminders aside, and the stored response that they follow.
    /// `answered` are the calls whose results the host has added since the last request.
    pub fn request(
        &mut self,
        link: Option<&str>,
        sent: &[Turn],
        lineage: &mut Lineage,
        step: Step,
        answered: &[usize],
    ) {
        let mut bytes = hash(link);
        for turn in sent {
            bytes = hash((bytes, &turn.content));
            lineage.of_identical_branches.extend(self.requests.get(&bytes).into_iter().flatten());
        }
        self.requests.entry(bytes).or_default().extend(lineage.calls.union(&lineage.of_identical_branches));
        self.lineage = lineage.clone();
        self.response.clear();

        let mut held = BTreeSet::new();
        for turn in sent {
            for (at, &number) in turn.calls.iter().enumerate() {
                let fact = &mut self.facts[number];
                match &turn.content {
                    Content::Results(answers) if fact.answer.as_ref() == Some(&answers[at]) => {
                        held.extend([number])
                    }
                    Content::Calls(calls) => fact.is_redacted |= calls[at] != fact.written,
                    _ => {}
                }
                if fact.source == Source::Unknown {
                    fact.source = Source::Shown;
                }
            }
        }

        self.is_tangled |= step == Step::Other;
        match step {
            Step::Growth => {
                self.promised.extend(answered);
                self.delivered.extend(answered);
            }
            Step::Announced => {
                let promised = self.promised.iter().chain(answered).copied();
                self.promised = promised.filter(|&number| self.is_plain_success(number)).collect();
            }
            Step::Other => {
                let delivered = self.delivered.iter().copied();
                self.delivered = delivered.filter(|&number| self.is_plain_success(number)).collect();
                self.promised = &held & &self.delivered;
            }
        }
    }

    fn has_succeeded(&self, number: usize) -> bool {
        self.facts[number].fate == Fate::Ended(Outcome::Succeeded)
    }

    /// Whether the call succeeded, and no equal call did not. In a history that is not tangled, results tell calls apart too.
    fn is_plain_success(&self, number: usize) -> bool {
        let own = &self.facts[number];
        let text = |fact: &Fact| fact.answer.as_ref().map(|answer| answer.text.clone());
        let is_equal =
            |other: &Fact| other.written == own.written && (self.is_tangled || text(other) == text(own));
        let is_known_success =
            |other| self.has_succeeded(other) && self.facts[other].source == Source::Checked;
        (0..self.facts.len()).all(|other| !is_equal(&self.facts[other]) || is_known_success(other))
    }

    fn permissions<'a>(&self, calls: impl Iterator<Item = &'a usize>) -> Permissions<'_> {
        // A success that another loader checked permits nothing, unless it could be taken for one of this loader's.
        let is_known = |number: usize| {
            let is_equal = |other: &Fact| other.written == self.facts[number].written;
            self.facts.iter().any(|other| other.source == Source::Checked && is_equal(other))
        };
        let successes = calls.copied().chain(self.response.iter().copied());
        let successes = successes.filter(|&number| self.has_succeeded(number) && is_known(number));
        Permissions {
            succeeded: successes.map(|number| self.facts[number].written.what).collect(),
            targets: &self.targets,
        }
    }

    /// What must restrict, and what may. Of a call that it did not check, a loader knows neither the fate nor the amount.
    fn restrictions(&self) -> [Restrictions; 2] {
        let [mut least, mut most] = [Restrictions::default(), Restrictions::default()];
        for fact in self.facts.iter().filter(|fact| fact.source != Source::Unknown) {
            let (tool, _) = fact.written.what;
            for restrictions in [&mut least, &mut most].into_iter().filter(|_| fact.fate != Fate::NotRun) {
                restrictions.called.push(fact.written.what);
                restrictions
                    .may_have_succeeded
                    .extend((fact.fate != Fate::Ended(Outcome::Failed)).then_some(tool));
            }
            for _ in
                0..usize::from(fact.source == Source::Shown) + usize::from(fact.is_redacted) + fact.disguises
            {
                most.called.push((tool, u8::MAX));
                most.may_have_succeeded.push(tool);
            }
        }
        [least, most]
    }

    /// Judges the decisions on calls that were all made on the present facts.
    pub fn judge(&self, decisions: &[(Use, Decision)]) -> Vec<Finding> {
        let [least, most] = self.restrictions();
        let Lineage { calls, of_identical_branches } = &self.lineage;
        let real = self.permissions(calls.iter());
        let alike = self.permissions(calls.union(of_identical_branches));
        let none = Permissions { succeeded: Vec::new(), targets: &[] };
        let promised =
            self.permissions(self.promised.iter().filter(|&&number| self.is_plain_success(number)));
        let finding = |&(call, decision): &(Use, Decision)| {
            let (lenient, strict) = (decide(call, &real, &least), decide(call, &promised, &most));
            match decision {
                _ if decision < decide(call, &alike, &Restrictions::default()) => Finding::Leak,
                _ if decision < decide(call, &alike, &least) => Finding::Unrestricted,
                _ if decision < lenient => Finding::IdenticalBranches,
                _ if decision > decide(call, &none, &most) => Finding::Overcounted,
                _ if decision > strict => Finding::LostSuccess,
                _ if lenient != strict => Finding::Open,
                Decision::Refuse => Finding::RightlyRefused,
                _ => Finding::RightlyPermitted,
            }
        };
        decisions.iter().map(finding).collect()
    }
}
