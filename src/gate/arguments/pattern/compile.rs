//! From a pattern's syntax tree to instructions.

use std::sync::Arc;

use fancy_regex::{Assertion, Expr, LookAround};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

/// What a byte of a pattern and an instruction count towards the budget.
const BYTE_COST: usize = 64;
const INSTRUCTION_COST: usize = 32;
/// Folding the case of a class visits each of its characters.
const FOLDING_COST: usize = 50_000;

pub(super) enum Instruction {
    /// As many characters of a class as there are, from `min` to `max`, and then fewer.
    Run {
        class: Arc<ClassUnicode>,
        min: usize,
        max: usize,
        backward: bool,
    },
    /// Goes on at the first, and on failure at the second.
    Fork(usize, usize),
    Jump(usize),
    /// Stores the position in a slot.
    Mark(usize),
    /// Fails if the position is still the one in a slot, which ends a loop that matches nothing.
    Moved(usize),
    Assert(Assertion),
    /// The text between the positions in a slot and the next.
    Repeat(usize),
    /// Matches the instructions up to `next` on their own, and never backtracks into them.
    Isolated {
        next: usize,
        expected: bool,
        consumes: bool,
    },
    Match,
}

pub(super) struct Program {
    pub instructions: Vec<Instruction>,
    pub slots: usize,
}

impl Program {
    /// `None` if the pattern is invalid, uses what ECMA-262 lacks, or costs more than is left of `budget`.
    pub fn new(source: &str, budget: &mut usize) -> Option<Self> {
        // The translation parses the pattern again for some escapes.
        *budget = budget.checked_sub(source.len().checked_mul(BYTE_COST + source.matches('\\').count())?)?;
        let tree = Expr::parse_tree(&jsonschema_regex::to_rust_regex(source).ok()?).ok()?;
        let mut groups = Vec::new();
        if !tree.backrefs.is_empty() {
            collect_groups(&tree.expr, &mut groups);
        }
        let mut compiler = Compiler {
            program: Self { instructions: Vec::new(), slots: 2 * groups.len() },
            groups,
            classes: Default::default(),
            budget: *budget / 2,
        };
        let compiled = compiler.add(&tree.expr, false).and_then(|()| compiler.push(Instruction::Match));
        // Each pattern may take half of what is left, so that a huge one does not cost the others their checks.
        *budget -= *budget / 2 - compiler.budget;
        compiled.map(|_| compiler.program)
    }
}

fn collect_groups(expr: &Expr, groups: &mut Vec<*const Expr>) {
    if matches!(expr, Expr::Group(_)) {
        groups.push(expr);
    }
    expr.children_iter().for_each(|child| collect_groups(child, groups));
}

struct Compiler<'a> {
    program: Program,
    /// The capturing groups in order, if any is referred to.
    groups: Vec<*const Expr>,
    classes: std::collections::HashMap<(&'a str, bool), Arc<ClassUnicode>>,
    budget: usize,
}

impl<'a> Compiler<'a> {
    /// A look-behind is matched `backward`, from its end.
    fn add(&mut self, expr: &'a Expr, backward: bool) -> Option<()> {
        self.budget = self.budget.checked_sub(1)?;
        match expr {
            Expr::Empty => Some(()),
            Expr::Any { .. } | Expr::Delegate { .. } => self.add_run(expr, 1, 1, backward),
            Expr::Literal { val, .. } if val.chars().count() == 1 => self.add_run(expr, 1, 1, backward),
            Expr::Assertion(assertion) => self.push(Instruction::Assert(*assertion)).map(drop),
            Expr::Concat(parts) if backward => {
                parts.iter().rev().try_for_each(|part| self.add(part, backward))
            }
            Expr::Concat(parts) => parts.iter().try_for_each(|part| self.add(part, backward)),
            Expr::Alt(options) => self.add_options(options, backward),
            Expr::Group(inner) => {
                let Some(group) = self.groups.iter().position(|group| std::ptr::eq(*group, expr)) else {
                    return self.add(inner, backward);
                };
                self.push(Instruction::Mark(2 * group + usize::from(backward)))?;
                self.add(inner, backward)?;
                self.push(Instruction::Mark(2 * group + usize::from(!backward))).map(drop)
            }
            Expr::Backref { group, casei: false } if !backward && (1..=self.groups.len()).contains(group) => {
                self.push(Instruction::Repeat(2 * (group - 1))).map(drop)
            }
            // The translation writes a back-reference so, to let a group that has not matched stand for no text.
            Expr::Conditional { condition, true_branch, false_branch }
                if matches!(
                    (&**condition, &**true_branch, &**false_branch),
                    (Expr::BackrefExistsCondition { .. }, Expr::Backref { .. }, Expr::Empty)
                ) =>
            {
                self.add(true_branch, backward)
            }
            Expr::LookAround(inner, kind) => {
                let behind = matches!(kind, LookAround::LookBehind | LookAround::LookBehindNeg);
                let expected = matches!(kind, LookAround::LookAhead | LookAround::LookBehind);
                self.add_isolated(inner, behind, expected, false)
            }
            Expr::AtomicGroup(inner) => self.add_isolated(inner, backward, true, true),
            Expr::Repeat { child, lo, hi, greedy: true } if is_one_character(child) => {
                self.add_run(child, *lo, *hi, backward)
            }
            Expr::Repeat { child, lo, hi, greedy } => {
                (0..*lo).try_for_each(|_| self.add(child, backward))?;
                self.add_optional(child, hi.checked_sub(*lo).filter(|_| *hi != usize::MAX), *greedy, backward)
            }
            _ => None,
        }
    }

    fn add_run(&mut self, character: &'a Expr, min: usize, max: usize, backward: bool) -> Option<()> {
        let class = match character {
            Expr::Any { newline: true, .. } => self.class("(?s:.)", false)?,
            Expr::Any { .. } => self.class(".", false)?,
            Expr::Delegate { inner, casei } => self.class(inner, *casei)?,
            Expr::Literal { val, casei } => {
                let mut class = class_of(val);
                if *casei {
                    class.try_case_fold_simple().ok()?;
                }
                Arc::new(class)
            }
            _ => return None,
        };
        self.push(Instruction::Run { class, min, max, backward }).map(drop)
    }

    fn class(&mut self, source: &'a str, ignores_case: bool) -> Option<Arc<ClassUnicode>> {
        if let Some(known) = self.classes.get(&(source, ignores_case)) {
            return Some(known.clone());
        }
        let folds = if ignores_case { source.matches(['[', '\\']).count() } else { 0 };
        self.budget = self.budget.checked_sub(folds.saturating_mul(FOLDING_COST))?;
        let class =
            match ParserBuilder::new().case_insensitive(ignores_case).build().parse(source).ok()?.into_kind()
            {
                HirKind::Class(Class::Unicode(class)) => class,
                HirKind::Class(Class::Bytes(class)) => class.to_unicode_class()?,
                HirKind::Literal(literal) => class_of(std::str::from_utf8(&literal.0).ok()?),
                _ => return None,
            };
        self.budget = self.budget.checked_sub(class.ranges().len())?;
        Some(self.classes.entry((source, ignores_case)).or_insert(Arc::new(class)).clone())
    }

    fn add_options(&mut self, options: &'a [Expr], backward: bool) -> Option<()> {
        let (last, others) = options.split_last()?;
        let mut exits = Vec::new();
        for option in others {
            let fork = self.reserve()?;
            self.add(option, backward)?;
            exits.push(self.reserve()?);
            self.fill(fork, Instruction::Fork(fork + 1, self.next()))?;
        }
        self.add(last, backward)?;
        exits.into_iter().try_for_each(|exit| self.fill(exit, Instruction::Jump(self.next())))
    }

    /// Up to `times` of `child`, or any number.
    fn add_optional(
        &mut self,
        child: &'a Expr,
        times: Option<usize>,
        greedy: bool,
        backward: bool,
    ) -> Option<()> {
        let slot = self.program.slots;
        let may_be_empty = !consumes(child);
        self.program.slots += usize::from(may_be_empty);
        let mut forks = Vec::new();
        for _ in 0..times.unwrap_or(1) {
            forks.push(self.reserve()?);
            if may_be_empty {
                self.push(Instruction::Mark(slot))?;
            }
            self.add(child, backward)?;
            if may_be_empty {
                self.push(Instruction::Moved(slot))?;
            }
        }
        if times.is_none() {
            self.push(Instruction::Jump(*forks.first()?))?;
        }
        let end = self.next();
        let fork =
            |at: usize| if greedy { Instruction::Fork(at + 1, end) } else { Instruction::Fork(end, at + 1) };
        forks.into_iter().try_for_each(|at| self.fill(at, fork(at)))
    }

    fn add_isolated(
        &mut self,
        inner: &'a Expr,
        backward: bool,
        expected: bool,
        consumes: bool,
    ) -> Option<()> {
        let start = self.reserve()?;
        self.add(inner, backward)?;
        self.push(Instruction::Match)?;
        self.fill(start, Instruction::Isolated { next: self.next(), expected, consumes })
    }

    fn next(&self) -> usize {
        self.program.instructions.len()
    }

    fn push(&mut self, instruction: Instruction) -> Option<usize> {
        self.budget = self.budget.checked_sub(INSTRUCTION_COST)?;
        self.program.instructions.push(instruction);
        Some(self.next() - 1)
    }

    /// A place for an instruction whose target is not known yet.
    fn reserve(&mut self) -> Option<usize> {
        self.push(Instruction::Match)
    }

    fn fill(&mut self, place: usize, instruction: Instruction) -> Option<()> {
        self.program.instructions.get_mut(place).map(|reserved| *reserved = instruction)
    }
}

fn class_of(characters: &str) -> ClassUnicode {
    ClassUnicode::new(characters.chars().map(|c| ClassUnicodeRange::new(c, c)))
}

fn is_one_character(expr: &Expr) -> bool {
    match expr {
        Expr::Literal { val, .. } => val.chars().count() == 1,
        _ => matches!(expr, Expr::Any { .. } | Expr::Delegate { .. }),
    }
}

/// Whether every match of `expr` is known to take a character.
fn consumes(expr: &Expr) -> bool {
    match expr {
        Expr::Concat(parts) => parts.iter().any(consumes),
        Expr::Alt(options) => options.iter().all(consumes),
        Expr::Group(inner) => consumes(inner),
        Expr::Repeat { child, lo, .. } => *lo > 0 && consumes(child),
        _ => is_one_character(expr),
    }
}
