//! A schema's `pattern`s, matched by fancy-regex within a budget of steps.
//!
//! A server chooses the pattern and a model the text. fancy-regex limits backtracks, but neither the scans between
//! them nor the work of its automata. So each attempt is charged for its worst case before it starts.

use std::collections::HashMap;
use std::sync::OnceLock;

use fancy_regex::{Assertion, Expr, Regex, RegexBuilder};
use serde_json::Value;

use crate::registry::schema;

/// Steps of matching for one call: some, more for each byte, and at most the last.
const BASE_STEPS: usize = 4_000_000;
const STEPS_PER_BYTE: usize = 64;
pub(super) const MAX_STEPS: usize = 64_000_000;
/// The most that an automaton may cost, beyond its steps for each byte, before backtracking is tried in its place.
const AUTOMATON_STEPS: usize = 100_000;
/// The backtracks that each attempt may take. Most matches need few, and so are charged for few.
const BACKTRACK_LIMITS: [usize; 7] = [8, 64, 512, 4_096, 32_768, 262_144, 2_097_152];
/// The estimated memory of one schema's compiled patterns, and of one pattern.
const SCHEMA_BYTES: usize = 16 << 20;
pub(super) const PATTERN_BYTES: usize = 1 << 20;
/// `patternProperties` in one schema. The validator compiles each again.
const KEY_PATTERNS: usize = 32;

pub(super) fn steps_for(bytes: usize) -> usize {
    BASE_STEPS.saturating_add(bytes.saturating_mul(STEPS_PER_BYTE)).min(MAX_STEPS)
}

/// The compiled patterns of one schema, by their source.
pub(super) struct Patterns(HashMap<String, Option<Pattern>>);

impl Patterns {
    /// Compiles the patterns in `schema`. One in another language's syntax, or past the budget, is taken out of
    /// the schema, so that it costs only its own check.
    pub fn take_usable(schema: &mut Value) -> Self {
        let (mut patterns, mut budget, mut key_patterns) = (HashMap::new(), SCHEMA_BYTES, 0);
        let mut is_usable = |source: &str, is_for_keys: bool| {
            let pattern =
                patterns.entry(source.to_owned()).or_insert_with(|| Pattern::new(source, &mut budget));
            // The validator compiles a pattern for keys as it stands, with every repeat written out.
            pattern
                .as_ref()
                .is_some_and(|pattern| !is_for_keys || size(&pattern.tree, most, bytes) <= PATTERN_BYTES)
        };
        schema::edit_each(schema, &mut |keywords| {
            let source = keywords.get("pattern");
            if source.is_some_and(|source| !source.as_str().is_some_and(|source| is_usable(source, false))) {
                keywords.remove("pattern");
            }
            if let Some(Value::Object(for_keys)) = keywords.get("patternProperties") {
                key_patterns += for_keys.len();
                if key_patterns > KEY_PATTERNS || !for_keys.keys().all(|source| is_usable(source, true)) {
                    // Without the patterns, the keys that they admit would count as additional ones.
                    for keyword in ["patternProperties", "additionalProperties", "unevaluatedProperties"] {
                        keywords.remove(keyword);
                    }
                }
            }
        });
        Self(patterns)
    }

    /// Whether the pattern matches somewhere in `text`, or `None` if `steps` run out first.
    pub fn matches(&self, source: &str, text: &str, steps: &mut usize) -> Option<bool> {
        match self.0.get(source) {
            Some(Some(pattern)) => pattern.matches(text, steps),
            _ => Some(true),
        }
    }
}

struct Pattern {
    tree: Expr,
    /// In the syntax of Rust's regex crates.
    translated: String,
    /// There is none for a pattern with look-around, back-references or very long repeats.
    automaton: Option<Regex>,
    /// One for each of the limits, compiled at its first use.
    backtrackers: [OnceLock<Option<Regex>>; BACKTRACK_LIMITS.len()],
}

impl Pattern {
    /// `None` if the pattern is invalid, uses what ECMA-262 lacks, or takes more than is left of `budget`.
    fn new(source: &str, budget: &mut usize) -> Option<Self> {
        // The translation parses the pattern again for some escapes.
        *budget = budget.checked_sub(source.len().checked_mul(64 + source.matches('\\').count())?)?;
        let translated = jsonschema_regex::to_rust_regex(source).ok()?.into_owned();
        let tree = Expr::parse_tree(&translated).ok()?.expr;
        let is_foreign = |part: &Expr| {
            !is_regular(part)
                && !matches!(part, Expr::LookAround(..) | Expr::Assertion(_))
                // A back-reference is translated with a condition, since its group may not have matched.
                && !matches!(part, Expr::Backref { .. } | Expr::Conditional { .. } | Expr::BackrefExistsCondition { .. })
        };
        let has_automaton = is_wholly_regular(&tree) && size(&tree, most, bytes) <= PATTERN_BYTES;
        let memory = size(&tree, if has_automaton { most } else { least }, bytes);
        if tree.has_descendant_or_self(is_foreign) || memory > PATTERN_BYTES {
            return None;
        }
        *budget = budget.checked_sub(memory + PATTERN_BYTES / 128)?;
        let automaton = has_automaton.then(|| compile(&translated, 0)).flatten();
        let pattern = Self { tree, translated, automaton, backtrackers: Default::default() };
        (pattern.automaton.is_some() || pattern.backtrackers().next()?.1.is_some()).then_some(pattern)
    }

    /// The engine does not depend on `steps`, so a match that is repeated costs the same again.
    fn matches(&self, text: &str, steps: &mut usize) -> Option<bool> {
        let cost = width(&self.tree).saturating_mul(text.len());
        if let Some(automaton) = &self.automaton
            && cost <= AUTOMATON_STEPS + STEPS_PER_BYTE * text.len()
        {
            *steps = steps.checked_sub(cost)?;
            return automaton.is_match(text).ok();
        }
        for (limit, backtracker) in self.backtrackers() {
            *steps = steps.checked_sub(work(&self.tree, text.len(), limit + 1))?;
            if let Ok(is_match) = backtracker?.is_match(text) {
                return Some(is_match);
            }
        }
        None
    }

    fn backtrackers(&self) -> impl Iterator<Item = (usize, Option<&Regex>)> {
        // A `\K` at the end changes no answer, and makes fancy-regex count repeats where it would write them out.
        let compiled = |limit| compile(&format!(r"(?:{})\K", self.translated), limit);
        let each = BACKTRACK_LIMITS.into_iter().zip(&self.backtrackers);
        each.map(move |(limit, regex)| (limit, regex.get_or_init(|| compiled(limit)).as_ref()))
    }
}

fn compile(source: &str, backtrack_limit: usize) -> Option<Regex> {
    let mut builder = RegexBuilder::new(source);
    builder.optimize(false).backtrack_limit(backtrack_limit);
    builder.delegate_size_limit(2 * PATTERN_BYTES).delegate_dfa_size_limit(PATTERN_BYTES / 8).build().ok()
}

/// Whether a finite automaton can match this part, its children aside.
fn is_regular(part: &Expr) -> bool {
    use Assertion::{EndLine, EndText, StartLine, StartText};
    matches!(
        part,
        Expr::Empty
            | Expr::Any { .. }
            | Expr::Literal { .. }
            | Expr::Delegate { .. }
            | Expr::Concat(_)
            | Expr::Alt(_)
            | Expr::Group(_)
            | Expr::Repeat { .. }
            | Expr::Assertion(StartText | EndText | StartLine { .. } | EndLine { .. })
    )
}

fn is_wholly_regular(tree: &Expr) -> bool {
    !tree.has_descendant_or_self(|part| !is_regular(part))
}

/// Adds up the leaves, with each repeat written out as often as `copies` says for its two bounds.
fn size(tree: &Expr, copies: fn(usize, usize) -> usize, of_leaf: fn(&Expr) -> usize) -> usize {
    match tree {
        Expr::Repeat { child, lo, hi, .. } => size(child, copies, of_leaf).saturating_mul(copies(*lo, *hi)),
        leaf if leaf.is_leaf_node() => of_leaf(leaf),
        _ => tree.children_iter().map(|part| size(part, copies, of_leaf)).fold(0, usize::saturating_add),
    }
}

fn least(lo: usize, _: usize) -> usize {
    lo.max(1)
}

fn most(lo: usize, hi: usize) -> usize {
    if hi == usize::MAX { lo } else { hi }.max(1)
}

/// The memory of a compiled leaf, roughly. A class of Unicode has hundreds of ranges.
fn bytes(leaf: &Expr) -> usize {
    match leaf {
        Expr::Literal { val, .. } => 64 * val.len(),
        Expr::Delegate { inner, casei } if *casei || inner.contains(r"\p") || inner.contains(r"\P") => {
            32 << 10
        }
        Expr::Delegate { inner, .. } => 512 + 16 * inner.len(),
        _ => 512,
    }
}

/// The states that an automaton may be in at once.
fn width(tree: &Expr) -> usize {
    size(tree, most, |_| 1)
}

/// The most steps that backtracking takes on a text of `length` bytes, if it reaches `tree` this many `times`.
fn work(tree: &Expr, length: usize, times: usize) -> usize {
    match tree {
        // A turn beyond the required ones reads a byte, or is undone by a backtrack.
        Expr::Repeat { child, lo, .. } => {
            work(child, length, times.saturating_mul(lo.saturating_add(1)).saturating_add(length))
        }
        Expr::LookAround(..) | Expr::Backref { .. } => scan(tree, length).saturating_mul(times),
        _ => tree.children_iter().map(|part| work(part, length, times)).fold(times, usize::saturating_add),
    }
}

/// The most steps inside a look-around between two backtracks.
fn scan(tree: &Expr, length: usize) -> usize {
    let of_children = || tree.children_iter().map(|part| scan(part, length)).fold(1, usize::saturating_add);
    match tree {
        // However its repeats nest, a regular part reads each byte once.
        Expr::Repeat { child, lo, hi, .. } if *hi > 1 && is_wholly_regular(child) => {
            let whole_text = length.saturating_add(*lo).saturating_mul(width(child));
            whole_text.min(of_children().saturating_mul(*hi))
        }
        Expr::Repeat { lo, hi, .. } => of_children().saturating_mul(length.saturating_add(*lo).min(*hi)),
        // An automaton may match the inside.
        Expr::LookAround(inner, _) => of_children().saturating_mul(width(inner)),
        Expr::Backref { .. } => length,
        _ => of_children(),
    }
}
