//! Reading a slip of the keyboard as the word that the tools use.

use std::collections::{BTreeMap, BTreeSet};

use crate::gate::Access;
use crate::registry::Tool;
use crate::text::words::{self, Kind};

/// In a longer query the other words find the tool, and an unknown word is likelier to be a value.
const MAX_WORDS: usize = 8;
const MIN_LETTERS: usize = 4;
/// From this length, a word is rarely one edit from another real word.
const DISTINCTIVE_LETTERS: usize = 7;
const LETTERS_FOR_TWO_EDITS: usize = 9;

/// A query with its slips corrected.
pub(super) struct Corrected {
    pub text: String,
    /// Every correction is of a kind that seldom turns one real word into another, as `movie` into `move`.
    pub is_sure: bool,
}

/// Replaces each word that no listed tool has with the closest in the `texts` of those tools, if one is close.
pub(super) fn correct(access: &Access<'_>, query: &str, texts: fn(&Tool) -> [&str; 2]) -> Option<Corrected> {
    let asked = words::filter_map(query, |word, kind| (kind == Kind::Content).then(|| word.to_owned()));
    if asked.len() > MAX_WORDS {
        return None;
    }
    let is_known = |word: &str| {
        (0..).zip(access.gate.ranker.lexical.containing(word)).any(|(tool, has)| has && access.lists(tool))
    };
    let mut unknown: Vec<_> =
        asked.iter().filter(|word| !is_known(word)).map(|word| (word, BTreeMap::new())).collect();
    if unknown.iter().all(|(word, _)| word.chars().count() < MIN_LETTERS) {
        return None;
    }
    let listed = (0..).zip(access.tools()).filter(|(tool, _)| access.lists(*tool));
    for text in listed.flat_map(|(_, tool)| texts(tool)) {
        words::each(text, |known, kind| {
            for (word, uses) in unknown.iter_mut().filter(|_| kind != Kind::Filler) {
                if let Some(distance) = slip(word, known) {
                    *uses.entry((distance, known.to_owned())).or_insert(0_usize) += 1;
                }
            }
        });
    }
    let closest = unknown.iter().filter_map(|(word, uses)| {
        let ((_, known), _) =
            uses.iter().min_by_key(|((distance, _), uses)| (*distance, std::cmp::Reverse(**uses)))?;
        Some((word.as_str(), known.as_str()))
    });
    let corrections: BTreeMap<_, _> = closest.collect();
    // Where much of a query stays unknown, it is about something else, and a near word is chance.
    if corrections.is_empty() || 2 * (unknown.len() - corrections.len()) >= asked.len() {
        return None;
    }
    let text: Vec<_> =
        asked.iter().map(|word| *corrections.get(word.as_str()).unwrap_or(&word.as_str())).collect();
    Some(Corrected {
        text: text.join(" "),
        is_sure: corrections.iter().all(|(word, known)| is_sure(word, known)),
    })
}

/// The edits that turn `word` into `known`, if they are few enough for a slip.
pub(super) fn slip(word: &str, known: &str) -> Option<usize> {
    // A slip seldom changes both of the first two letters, and this spares most comparisons.
    let opens_alike = word.chars().take(2).any(|letter| known.chars().take(2).any(|other| other == letter));
    let (letters, others) = opens_alike.then(|| (word.chars().count(), known.chars().count()))?;
    let allowed = if letters >= LETTERS_FOR_TWO_EDITS { 2 } else { 1 };
    (letters >= MIN_LETTERS && letters.abs_diff(others) <= allowed)
        .then(|| strsim::osa_distance(word, known))
        .filter(|distance| *distance <= allowed)
}

/// Whether the word is long, or its letters were only swapped, doubled or dropped.
fn is_sure(word: &str, known: &str) -> bool {
    let letters = |word: &str| BTreeSet::from_iter(word.chars());
    let length = word.chars().count();
    (length >= DISTINCTIVE_LETTERS && strsim::osa_distance(word, known) == 1)
        || letters(word) == letters(known)
        || (length > MIN_LETTERS && length + 1 == known.chars().count())
}
