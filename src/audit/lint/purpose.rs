//! What each tool's name, description and parameters say that it does.

use std::collections::{BTreeSet, HashMap};

use super::lexicon::{Lexicon, WordId, action_of, mentions};
use crate::json::Fields;
use crate::registry::{Tool, ToolRegistry, schema};
use crate::text;
use crate::text::verbs::Action;
use crate::text::words::{self, Kind};

/// A description says what the tool does within this many bytes.
const OPENING_BYTES: usize = 400;
const NAME_TERMS: usize = 12;
/// Fewer tools can share a word by chance.
const FEWEST_FOR_A_HABIT: usize = 5;

pub(super) struct ToolPurpose<'a> {
    pub tool: &'a Tool,
    pub action: Option<Action>,
    /// The name, less its action and the server's prefix.
    pub subject: BTreeSet<WordId>,
    pub is_plural: bool,
    /// The subject in its order, if the name has a `to`: `miles_to_km` is not `km_to_miles`.
    pub direction: Option<Vec<WordId>>,
    /// The name has a `with`, as a richer variant's does.
    pub is_variant: bool,
    pub is_deprecated: bool,
    /// The description's opening, less what all of the server's tools say.
    pub opening: BTreeSet<WordId>,
    /// The terms of each optional parameter's name.
    pub options: Vec<BTreeSet<WordId>>,
    /// The terms in the names of the required parameters.
    pub required: BTreeSet<WordId>,
    /// The server stands for one product, as its tools' names or descriptions show.
    pub is_branded: bool,
    /// The description has no word beyond the name's and the server's.
    pub restates_name: bool,
}

/// What one server's tools have in common.
struct Habits {
    prefix: BTreeSet<WordId>,
    boilerplate: BTreeSet<WordId>,
    server: BTreeSet<WordId>,
    is_branded: bool,
}

pub(super) fn all(registry: &ToolRegistry) -> Vec<ToolPurpose<'_>> {
    let mut lexicon = Lexicon::new();
    let mut purposes = Vec::new();
    for tools in registry.by_server() {
        let names: Vec<_> = tools.iter().map(|tool| lexicon.identifier(tool.id().name())).collect();
        let openings: Vec<_> =
            tools.iter().map(|tool| lexicon.prose(text::head(tool.description(), OPENING_BYTES))).collect();
        let server = tools.first().map_or("", |tool| tool.id().server());
        let boilerplate = habitual(openings.iter().cloned());
        let server_terms = BTreeSet::from_iter(lexicon.identifier(server));
        let prefix = habitual(names.iter().map(|name| name.iter().copied().take(1).collect()));
        let is_branded = !prefix.is_empty()
            || !server_terms.is_disjoint(&boilerplate)
            || tools.iter().any(|tool| names_product(tool, server));
        let habits = Habits { prefix, boilerplate, server: server_terms, is_branded };
        for ((tool, name), opening) in tools.iter().zip(names).zip(openings) {
            purposes.push(ToolPurpose::new(tool, name, opening, &habits, &mut lexicon));
        }
    }
    purposes
}

impl<'a> ToolPurpose<'a> {
    fn new(
        tool: &'a Tool,
        mut name: Vec<WordId>,
        mut opening: Vec<WordId>,
        habits: &Habits,
        lexicon: &mut Lexicon,
    ) -> Self {
        opening.retain(|term| !habits.boilerplate.contains(term) || name.contains(term));
        let is_news = |term: &WordId| {
            !name.contains(term) && !habits.server.contains(term) && action_of(*term).is_none()
        };
        let restates_name = tool.description().len() < OPENING_BYTES && !opening.iter().any(is_news);

        let is_brand = |term: &WordId| habits.is_branded && habits.server.contains(term);
        if name.len() > 1
            && name.first().is_some_and(|first| habits.prefix.contains(first) || is_brand(first))
        {
            name.remove(0);
        }
        opening.retain(|term| !is_brand(term));
        // A small word such as `off` counts in the description too, where the name has it.
        opening.extend(lexicon.identifier(tool.summary()).into_iter().filter(|term| name.contains(term)));
        // The verb opens or closes a name. In `cancel_search_job` it is neither.
        let ends = [0, name.len().saturating_sub(1)];
        let verb = ends.into_iter().find(|&at| name.get(at).copied().and_then(action_of).is_some());
        let action = verb.map(|at| name.remove(at)).or(opening.first().copied()).and_then(action_of);
        name.truncate(NAME_TERMS);

        let schema = tool.input_schema();
        let is_required = |key: &str| schema.list("required").iter().any(|name| name == key);
        let keys = schema::parameters(&schema).into_iter().map(|(key, _)| key);
        let (required, options): (Vec<_>, Vec<_>) = keys.take(100).partition(|key| is_required(key));
        Self {
            tool,
            action,
            direction: mentions(tool.id().name(), "to").then(|| name.clone()),
            is_variant: mentions(tool.id().name(), "with"),
            is_deprecated: mentions(text::head(tool.description(), OPENING_BYTES), "deprecated"),
            subject: BTreeSet::from_iter(name),
            is_plural: words::any(tool.id().name(), is_plural),
            opening: BTreeSet::from_iter(opening),
            options: options.into_iter().map(|key| BTreeSet::from_iter(lexicon.identifier(key))).collect(),
            required: required.into_iter().flat_map(|key| lexicon.identifier(key)).collect(),
            is_branded: habits.is_branded,
            restates_name,
        }
    }

    /// Whether this tool's action takes in `other`'s, as a `write` that says that it creates.
    pub fn covers(&self, other: &Self) -> bool {
        let says = |action| self.opening.iter().any(|&term| action_of(term) == Some(action));
        match (self.action, other.action) {
            (Some(Action::Write), Some(change @ (Action::Create | Action::Update | Action::Delete))) => {
                says(change)
            }
            (own, other) => own == other,
        }
    }

    /// Whether the description retires this tool in favour of `other`.
    pub fn gives_way_to(&self, other: &Self) -> bool {
        let opening = text::head(self.tool.description(), OPENING_BYTES);
        let mut names = opening.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
        self.is_deprecated && names.any(|name| name == other.tool.id().name() && name.contains(['_', '-']))
    }
}

/// The terms, other than actions, that at least nine in ten of the lists have.
fn habitual(lists: impl ExactSizeIterator<Item = Vec<WordId>>) -> BTreeSet<WordId> {
    let needed = (lists.len() * 9).div_ceil(10).max(FEWEST_FOR_A_HABIT);
    let mut counts = HashMap::<WordId, usize>::new();
    lists.flat_map(BTreeSet::from_iter).for_each(|term| *counts.entry(term).or_default() += 1);
    let common = counts.into_iter().filter(|&(term, count)| count >= needed && action_of(term).is_none());
    common.map(|(term, _)| term).collect()
}

/// Whether the description has a word of the server's name as a proper noun, in the middle of a sentence.
fn names_product(tool: &Tool, server: &str) -> bool {
    let is_prefixed = |part: &str| tool.id().name().split(['_', '-']).next() == Some(part);
    let words: Vec<_> = text::head(tool.description(), OPENING_BYTES).split_whitespace().collect();
    let is_proper = |part: &str| {
        words.iter().zip(words.iter().skip(1)).any(|(before, word)| {
            before.ends_with(char::is_alphanumeric)
                && word.starts_with(char::is_uppercase)
                && word.trim_end_matches(|c: char| !c.is_alphanumeric()).eq_ignore_ascii_case(part)
        })
    };
    let mut parts = server.split(|c: char| !c.is_alphanumeric()).filter(|part| part.len() > 2);
    parts.any(|part| !part.eq_ignore_ascii_case("mcp") && (is_proper(part) || is_prefixed(part)))
}

fn is_plural(word: &str, kind: Kind) -> bool {
    kind == Kind::Content && word.ends_with('s') && !word.ends_with("ss") && word != "details"
}
