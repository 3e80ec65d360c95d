//! A schema's `pattern`s, matched under a budget of steps.
//!
//! A server chooses the pattern and a model the text, and no regex crate bounds the work on that pair: fancy-regex
//! counts backtracks but not the scans between them, and regex takes the product of the two lengths. So those crates
//! parse the pattern, and a small backtracking matcher that counts every step runs it.

mod compile;
mod matcher;

use std::collections::HashMap;

use serde_json::Value;

use self::compile::Program;
use crate::registry::schema;

/// Steps of matching for one call: some, more for each byte, and at most the last.
const BASE_STEPS: usize = 1_000_000;
const STEPS_PER_BYTE: usize = 64;
pub(super) const MAX_STEPS: usize = 64_000_000;
/// What compiling one schema's patterns may cost. About 60 kB of plain patterns reach it.
const COMPILE_BUDGET: usize = 4_000_000;
/// `patternProperties` in one schema. The validator compiles each again, at a far higher cost.
const KEY_PATTERNS: usize = 32;

pub(super) fn steps_for(bytes: usize) -> usize {
    BASE_STEPS.saturating_add(bytes.saturating_mul(STEPS_PER_BYTE)).min(MAX_STEPS)
}

/// The compiled patterns of one schema, by their source.
pub(super) struct Patterns(HashMap<String, Option<Program>>);

impl Patterns {
    /// Compiles the patterns in `schema`. One in another language's syntax, or past the budget, is taken out of
    /// the schema, so that it costs only its own check.
    pub fn take_usable(schema: &mut Value) -> Self {
        let (mut programs, mut budget, mut key_patterns) = (HashMap::new(), COMPILE_BUDGET, 0);
        let mut is_usable = |source: &str| {
            programs.entry(source.to_owned()).or_insert_with(|| Program::new(source, &mut budget)).is_some()
        };
        schema::edit_each(schema, &mut |keywords| {
            if keywords.get("pattern").is_some_and(|source| !source.as_str().is_some_and(&mut is_usable)) {
                keywords.remove("pattern");
            }
            if let Some(Value::Object(for_keys)) = keywords.get("patternProperties") {
                key_patterns += for_keys.len();
                if key_patterns > KEY_PATTERNS || !for_keys.keys().all(|source| is_usable(source)) {
                    // Without the patterns, the keys that they admit would count as additional ones.
                    for keyword in ["patternProperties", "additionalProperties", "unevaluatedProperties"] {
                        keywords.remove(keyword);
                    }
                }
            }
        });
        Self(programs)
    }

    /// Whether the pattern matches somewhere in `text`, or `None` if `steps` run out first.
    pub fn matches(&self, source: &str, text: &str, steps: &mut usize) -> Option<bool> {
        match self.0.get(source) {
            Some(Some(program)) => matcher::search(program, text, steps),
            _ => Some(true),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_pattern(random: &mut fastrand::Rng, depth: usize) -> String {
        let atoms = ["a", "b", "é", ".", "[ab]", "[^a]", r"\d", r"\w", r"\s", r"\p{L}", "(?i:A)"];
        let mut inner = || random_pattern(&mut random.fork(), depth - 1);
        let (first, second) = if depth == 0 { Default::default() } else { (inner(), inner()) };
        let repeat = ["*", "+", "?", "{2}", "{1,2}", "*?", "+?", "{2,}"][random.usize(..8)];
        match random.usize(..if depth == 0 { 2 } else { 11 }) {
            0 => atoms[random.usize(..atoms.len())].into(),
            1 => format!("{}{repeat}", atoms[random.usize(..atoms.len())]),
            2 | 3 => first + &second,
            4 => format!("(?:{first}|{second})"),
            5 => format!("(?:{first}{second}){repeat}"),
            6 => format!("{}{first}){second}", ["(?=", "(?!"][random.usize(..2)]),
            7 => format!("{first}{}[ab]é?b){second}", ["(?<=", "(?<!"][random.usize(..2)]),
            8 => format!("^{first}"),
            9 => format!("{first}$"),
            _ => format!("{first}{second}"),
        }
    }

    #[test]
    fn the_matcher_agrees_with_fancy_regex() {
        let mut random = fastrand::Rng::with_seed(1);
        let fixed = [r"^(a+)b\1$", r"^(?:(a)|b)\1$", r"(?m)^b$", r"^(?:a*)*$", r"(?s)a.b", r"\ba\B"];
        let sources: Vec<_> =
            (0..300).map(|_| random_pattern(&mut random, 3)).chain(fixed.map(String::from)).collect();
        let mut compared = 0;
        for source in sources {
            let program = Program::new(&source, &mut COMPILE_BUDGET.clone()).expect(&source);
            let translated = jsonschema_regex::to_rust_regex(&source).unwrap();
            let Ok(reference) = fancy_regex::Regex::new(&translated) else { continue };
            let letters: &[char] =
                if source.contains(r"\b") { &['a', 'b', ' '] } else { &['a', 'a', 'b', 'é', '1', '\n'] };
            for _ in 0..40 {
                let text: String =
                    (0..random.usize(..7)).map(|_| letters[random.usize(..letters.len())]).collect();
                let found = matcher::search(&program, &text, &mut MAX_STEPS.clone());
                assert_eq!(found, reference.is_match(&text).ok(), "{source} on {text:?}");
                compared += 1;
            }
        }
        assert!(compared > 10_000);
    }
}
