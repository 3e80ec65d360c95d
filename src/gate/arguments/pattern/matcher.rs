//! Running a compiled pattern, with every step counted.

use fancy_regex::Assertion;
use regex_syntax::hir::ClassUnicode;

use super::compile::{Instruction, Program};

/// Places that a match may have to go back to, which bounds its memory.
const MAX_CHOICES: usize = 1 << 21;

/// Whether `program` matches somewhere in `text`, or `None` if `steps` run out first.
pub(super) fn search(program: &Program, text: &str, steps: &mut usize) -> Option<bool> {
    let is_anchored = matches!(program.instructions.first(), Some(Instruction::Assert(Assertion::StartText)));
    let starts = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    let mut matcher = Matcher { program, text, steps, slots: vec![None; program.slots], choices: Vec::new() };
    matcher.charge(program.slots)?;
    for start in starts.take(if is_anchored { 1 } else { usize::MAX }) {
        if matcher.run(0, start)?.is_some() {
            return Some(true);
        }
    }
    Some(false)
}

/// What to do when the match fails further on.
enum Choice {
    Retry {
        next: usize,
        at: usize,
    },
    /// Gives back a character of a run, which must still reach `least`.
    Shorten {
        next: usize,
        at: usize,
        least: usize,
    },
    Restore {
        slot: usize,
        position: Option<usize>,
    },
}

struct Matcher<'a> {
    program: &'a Program,
    text: &'a str,
    steps: &'a mut usize,
    slots: Vec<Option<usize>>,
    choices: Vec<Choice>,
}

impl Matcher<'_> {
    /// Where the match that starts with instruction `next` ends, if there is one. `None` once the budget is spent.
    fn run(&mut self, mut next: usize, mut at: usize) -> Option<Option<usize>> {
        let floor = self.choices.len();
        loop {
            self.charge(1)?;
            let following = next + 1;
            let went_on = match *self.program.instructions.get(next)? {
                Instruction::Match => {
                    // The choices go, but what was captured must still be undone if the match fails later.
                    let made = self.choices.split_off(floor);
                    self.charge(made.len())?;
                    self.choices
                        .extend(made.into_iter().filter(|choice| matches!(choice, Choice::Restore { .. })));
                    return Some(Some(at));
                }
                Instruction::Run { ref class, min, max, backward } => {
                    self.take_run(class, (min, max), backward, following, at)?.map(|end| (following, end))
                }
                Instruction::Fork(first, second) => {
                    self.choices.push(Choice::Retry { next: second, at });
                    Some((first, at))
                }
                Instruction::Jump(target) => Some((target, at)),
                Instruction::Mark(slot) => {
                    let position = self.slots.get_mut(slot)?.replace(at);
                    self.choices.push(Choice::Restore { slot, position });
                    Some((following, at))
                }
                Instruction::Moved(slot) => (*self.slots.get(slot)? != Some(at)).then_some((following, at)),
                Instruction::Assert(assertion) => {
                    holds(assertion, self.text.split_at_checked(at)?).then_some((following, at))
                }
                Instruction::Repeat(slot) => {
                    let span = self.slots.get(slot)?.zip(*self.slots.get(slot + 1)?);
                    let captured =
                        span.and_then(|(start, end)| self.text.get(start..end)).unwrap_or_default();
                    self.charge(captured.len() / 16)?;
                    self.text.get(at..)?.starts_with(captured).then_some((following, at + captured.len()))
                }
                Instruction::Isolated { next, expected, consumes } => {
                    let end = self.run(following, at)?;
                    (end.is_some() == expected).then_some((next, end.filter(|_| consumes).unwrap_or(at)))
                }
            };
            match went_on.or_else(|| self.go_back(floor)) {
                Some(state) => (next, at) = state,
                None => return Some(None),
            }
        }
    }

    fn take_run(
        &mut self,
        class: &ClassUnicode,
        (min, max): (usize, usize),
        backward: bool,
        next: usize,
        mut at: usize,
    ) -> Option<Option<usize>> {
        let (mut count, mut least) = (0, at);
        while let Some((_, after)) =
            self.step(at, backward).filter(|(c, _)| count < max && contains(class, *c))
        {
            self.charge(1)?;
            (count, at) = (count + 1, after);
            if count == min {
                least = at;
            }
        }
        if count > min {
            self.choices.push(Choice::Shorten { next, at, least });
        }
        Some((count >= min).then_some(at))
    }

    /// The instruction and position of the latest choice above `floor`.
    fn go_back(&mut self, floor: usize) -> Option<(usize, usize)> {
        while self.choices.len() > floor {
            match self.choices.pop()? {
                Choice::Retry { next, at } => return Some((next, at)),
                Choice::Shorten { next, at, least } => {
                    let (_, at) = self.step(at, at > least)?;
                    self.choices.extend((at != least).then_some(Choice::Shorten { next, at, least }));
                    return Some((next, at));
                }
                Choice::Restore { slot, position } => *self.slots.get_mut(slot)? = position,
            }
        }
        None
    }

    /// The character after or before `at`, and the position beyond it.
    fn step(&self, at: usize, backward: bool) -> Option<(char, usize)> {
        let (before, after) = self.text.split_at_checked(at)?;
        if backward {
            before.chars().next_back().map(|c| (c, at - c.len_utf8()))
        } else {
            after.chars().next().map(|c| (c, at + c.len_utf8()))
        }
    }

    fn charge(&mut self, steps: usize) -> Option<()> {
        *self.steps = self.steps.checked_sub(steps).filter(|_| self.choices.len() < MAX_CHOICES)?;
        Some(())
    }
}

fn contains(class: &ClassUnicode, c: char) -> bool {
    let ranges = class.ranges();
    ranges.get(ranges.partition_point(|range| range.end() < c)).is_some_and(|range| range.start() <= c)
}

fn holds(assertion: Assertion, (before, after): (&str, &str)) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (word_before, word_after) = (before.ends_with(is_word), after.starts_with(is_word));
    match assertion {
        Assertion::StartText => before.is_empty(),
        Assertion::EndText => after.is_empty(),
        Assertion::EndTextIgnoreTrailingNewlines { .. } => after.is_empty() || after == "\n",
        Assertion::StartLine { .. } | Assertion::StartLineOniguruma { .. } => {
            before.is_empty() || before.ends_with('\n')
        }
        Assertion::EndLine { .. } => after.is_empty() || after.starts_with('\n'),
        Assertion::WordBoundary => word_before != word_after,
        Assertion::NotWordBoundary => word_before == word_after,
        Assertion::LeftWordBoundary => !word_before && word_after,
        Assertion::RightWordBoundary => word_before && !word_after,
        Assertion::LeftWordHalfBoundary => !word_before,
        Assertion::RightWordHalfBoundary => !word_after,
    }
}
