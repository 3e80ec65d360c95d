//! Words as numbers, with the English synonyms that tool authors use folded together.
//!
//! The scorer's synonyms are looser, since it gains from a near match where a lint would raise a false alarm.

use std::collections::HashMap;

use crate::text::verbs::{self, Action, Sense};
use crate::text::words::{self, Kind};

pub(super) type WordId = usize;

/// An action's term is its position here.
const ACTIONS: [Action; 10] = {
    use Action::{Calculate, Create, Delete, Get, List, Run, Search, Send, Update, Write};
    [Get, List, Search, Create, Update, Delete, Write, Send, Run, Calculate]
};

/// The first of the subjects. It means something in a name, and nothing in prose.
const INFORMATION: WordId = ACTIONS.len();

const SUBJECTS: [&str; 12] = [
    "info information detail",
    "document doc documentation",
    "directory folder dir",
    "image picture photo img",
    "message msg",
    "email mail",
    "database db",
    "repository repo",
    "configuration config",
    "organization organisation org",
    "web internet",
    "command cmd",
];

/// Words that tell no tool from another.
const EMPTY: &str = "tool api mcp specific specified given new existing use using \
                     available provided particular";

/// Words that the scorer drops, but that tell `turn_on` from `turn_off`.
const DIRECTIONS: [&str; 12] =
    ["on", "off", "up", "down", "in", "out", "before", "after", "above", "below", "me", "my"];

pub(super) struct Lexicon {
    /// `None` for an empty word.
    stems: HashMap<String, Option<WordId>>,
}

impl Lexicon {
    pub fn new() -> Self {
        let groups = SUBJECTS.into_iter().zip((INFORMATION..).map(Some));
        let stems = groups.chain([(EMPTY, None)]).flat_map(|(group, term)| {
            group.split(' ').map(move |word| (words::stem(word).into_owned(), term))
        });
        Self { stems: stems.collect() }
    }

    /// The terms of prose, in order.
    pub fn prose(&mut self, text: &str) -> Vec<WordId> {
        let mut terms = self.terms(text, |word, kind| kind.is_content() || is_number(word));
        terms.retain(|&term| term != INFORMATION);
        terms
    }

    /// The terms of an identifier, in order.
    pub fn identifier(&mut self, name: &str) -> Vec<WordId> {
        self.terms(name, |word, kind| match kind {
            Kind::Filler => DIRECTIONS.contains(&word) || is_number(word) || (word.len() == 1 && word != "a"),
            Kind::Content | Kind::Pair => true,
            Kind::Joined | Kind::Character => false,
        })
    }

    fn terms(&mut self, text: &str, counts: impl Fn(&str, Kind) -> bool) -> Vec<WordId> {
        words::filter_map(text, |word, kind| if counts(word, kind) { self.term(word) } else { None })
    }

    fn term(&mut self, word: &str) -> Option<WordId> {
        let unused = ACTIONS.len() + self.stems.len();
        // `news` and `settings` are subjects, though their stems are not.
        let stem = if matches!(word, "news" | "settings") { word.into() } else { words::stem(word) };
        action_term(&stem).or_else(|| *self.stems.entry(stem.into_owned()).or_insert(Some(unused)))
    }
}

fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn action_of(term: WordId) -> Option<Action> {
    ACTIONS.get(term).copied()
}

/// The term of the action that `stem` is an exact word for.
fn action_term(stem: &str) -> Option<WordId> {
    let (action, _) = verbs::meaning(stem).filter(|&(_, sense)| sense == Sense::Exact)?;
    ACTIONS.iter().position(|&listed| listed == action)
}

/// Whether `text` has one of the words in `list`.
pub(super) fn mentions(text: &str, list: &str) -> bool {
    words::any(text, |word, _| is_among(word, list))
}

pub(super) fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}
