//! Finds the synonyms of a stem among a segment's terms.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use super::vocabulary::Vocabulary;
use crate::text::{english, words};

/// [`english::SYNONYMS`] as stems. It is a constant that takes a stemmer to work out.
static THESAURUS: LazyLock<Thesaurus> = LazyLock::new(Thesaurus::new);

struct Thesaurus {
    stems: Vocabulary,
    /// For each stem, the others in its groups.
    others: Vec<Vec<usize>>,
}

/// For each stem of the thesaurus that a vocabulary has, in order, its number and its term.
#[derive(Debug)]
pub(super) struct Synonyms(Box<[(u16, u32)]>);

impl Thesaurus {
    fn new() -> Self {
        let mut others = BTreeMap::<_, BTreeSet<_>>::new();
        for group in english::SYNONYMS {
            let stems: Vec<_> = group.split(' ').map(words::stem).collect();
            for stem in &stems {
                others
                    .entry(stem.clone())
                    .or_default()
                    .extend(stems.iter().filter(|other| *other != stem).cloned());
            }
        }
        let stems = Vocabulary::new(others.keys().map(|stem| &**stem));
        let numbers =
            others.values().map(|others| others.iter().filter_map(|other| stems.find(other)).collect());
        Self { others: numbers.collect(), stems }
    }
}

/// The synonyms of `stem`, as numbers for [`Synonyms::term`].
pub(super) fn of(stem: &str) -> &'static [usize] {
    THESAURUS.stems.find(stem).and_then(|number| THESAURUS.others.get(number)).map_or(&[], Vec::as_slice)
}

impl Synonyms {
    pub fn in_vocabulary(vocabulary: &Vocabulary) -> Self {
        let term = |number| Some((number as u16, vocabulary.find(THESAURUS.stems.term(number))? as u32));
        Self((0..THESAURUS.stems.count()).filter_map(term).collect())
    }

    pub fn term(&self, synonym: usize) -> Option<usize> {
        let found = self.0.binary_search_by_key(&synonym, |&(number, _)| usize::from(number)).ok()?;
        self.0.get(found).map(|&(_, term)| term as usize)
    }
}
