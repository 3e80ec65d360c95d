use crate::text;

/// Terms in order, end to end in one string. A term's id is its position.
#[derive(Debug, Default)]
pub(super) struct Vocabulary {
    text: String,
    ends: Vec<u32>,
    /// Each term's first eight bytes, which settle most comparisons of a search.
    keys: Vec<u64>,
}

impl Vocabulary {
    /// `terms` must be sorted and distinct.
    pub fn new<'a>(terms: impl ExactSizeIterator<Item = &'a str>) -> Self {
        let (ends, keys) = (Vec::with_capacity(terms.len()), Vec::with_capacity(terms.len()));
        let mut vocabulary = Self { text: String::new(), ends, keys };
        for term in terms {
            vocabulary.text.push_str(term);
            vocabulary.ends.push(vocabulary.text.len() as u32);
            vocabulary.keys.push(key(term));
        }
        vocabulary.text.shrink_to_fit();
        vocabulary
    }

    pub fn term(&self, id: usize) -> &str {
        let start = id.checked_sub(1).and_then(|previous| self.ends.get(previous)).map_or(0, |end| *end);
        self.ends.get(id).and_then(|&end| self.text.get(start as usize..end as usize)).unwrap_or_default()
    }

    /// A number that orders terms as their first eight bytes do.
    pub fn key(&self, id: usize) -> u64 {
        self.keys.get(id).copied().unwrap_or_default()
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn find(&self, term: &str) -> Option<usize> {
        self.locate(term).ok()
    }

    /// The id of `term`, or where it would stand.
    pub fn locate(&self, term: &str) -> Result<usize, usize> {
        let id = self.first_not_below(term);
        if id < self.ends.len() && self.term(id) == term { Ok(id) } else { Err(id) }
    }

    /// The longer terms that start with `word`, which is [located](Self::locate) at `place`.
    pub fn extending(&self, word: &str, place: Result<usize, usize>) -> impl Iterator<Item = usize> {
        let start = place.map_or_else(|next| next, |own| own + 1);
        (start..self.ends.len()).take_while(move |&id| self.term(id).starts_with(word))
    }

    /// The shorter terms of at least `min` bytes that `word` starts with, longest first.
    pub fn openings(
        &self,
        word: &str,
        place: Result<usize, usize>,
        min: usize,
    ) -> impl Iterator<Item = usize> {
        let mut next = (word, place);
        std::iter::from_fn(move || {
            let id = self.longest_opening(next.0, next.1, min)?;
            next = (text::head(word, self.term(id).len()), Ok(id));
            Some(id)
        })
    }

    fn longest_opening(&self, word: &str, place: Result<usize, usize>, min: usize) -> Option<usize> {
        let (Ok(mut after) | Err(mut after)) = place;
        // Every term between an opening and `word` shares that opening, so the one just before bounds it.
        loop {
            let before = self.term(after.checked_sub(1)?);
            let shared = before.bytes().zip(word.bytes()).take_while(|(a, b)| a == b).count();
            if shared < min {
                return None;
            }
            match self.locate(text::head(word, shared)) {
                Ok(id) => return Some(id).filter(|&id| self.term(id).len() >= min),
                Err(next) => after = next,
            }
        }
    }

    fn first_not_below(&self, term: &str) -> usize {
        let key = key(term);
        let mut low = self.keys.partition_point(|&other| other < key);
        if term.len() > 8 && self.keys.get(low) == Some(&key) {
            let mut high = self.keys.partition_point(|&other| other <= key);
            while low < high {
                let middle = low.midpoint(high);
                if self.term(middle) < term { low = middle + 1 } else { high = middle }
            }
        }
        low
    }
}

/// Terms with their values, in the order that [`Vocabulary::new`] needs.
pub(super) fn sorted<'a, T>(terms: impl Iterator<Item = (&'a str, T)>) -> Vec<(&'a str, T)> {
    let mut keyed: Vec<_> = terms.map(|(term, value)| (key(term), term, value)).collect();
    keyed.sort_unstable_by_key(|&(key, term, _)| (key, term));
    keyed.into_iter().map(|(_, term, value)| (term, value)).collect()
}

fn key(term: &str) -> u64 {
    term.bytes().zip((0..8).rev()).fold(0, |key, (byte, place)| key | u64::from(byte) << (8 * place))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn searches_agree_with_a_plain_scan() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut word =
            || (0..random.usize(1..12)).map(|_| ['a', 'é', 'è'][random.usize(..3)]).collect::<String>();
        let terms: Vec<_> = (0..400).map(|_| word()).collect::<BTreeSet<_>>().into_iter().collect();
        let vocabulary = Vocabulary::new(terms.iter().map(String::as_str));
        for sought in (0..400).map(|_| word()) {
            assert_eq!(vocabulary.find(&sought), terms.iter().position(|term| *term == sought));
            let longer = (0..terms.len()).filter(|&id| terms[id].starts_with(&sought) && terms[id] != sought);
            let place = vocabulary.locate(&sought);
            assert!(vocabulary.extending(&sought, place).eq(longer));
            let opens = |term: &String| sought.starts_with(term) && *term != sought && term.len() >= 3;
            assert!(
                vocabulary
                    .openings(&sought, place, 3)
                    .eq((0..terms.len()).rev().filter(|&id| opens(&terms[id])))
            );
        }
    }
}
