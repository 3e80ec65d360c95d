use std::ops::Range;

/// Terms in order, end to end in one string. A term's id is its position.
#[derive(Debug, Default)]
pub(super) struct Vocabulary {
    text: String,
    ends: Vec<usize>,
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
            vocabulary.ends.push(vocabulary.text.len());
            vocabulary.keys.push(key(term));
        }
        vocabulary.text.shrink_to_fit();
        vocabulary
    }

    pub fn term(&self, id: usize) -> &str {
        let start = id.checked_sub(1).and_then(|previous| self.ends.get(previous)).map_or(0, |end| *end);
        self.ends.get(id).and_then(|&end| self.text.get(start..end)).unwrap_or_default()
    }

    pub fn find(&self, term: &str) -> Option<usize> {
        let id = self.first_not_below(term);
        (id < self.ends.len() && self.term(id) == term).then_some(id)
    }

    /// Up to `limit` terms that start with `prefix` and are longer.
    pub fn extending(&self, prefix: &str, limit: usize) -> Range<usize> {
        let first = self.first_not_below(prefix);
        let start = first + usize::from(self.term(first) == prefix);
        let count = (start..self.ends.len()).take(limit).take_while(|&id| self.term(id).starts_with(prefix));
        start..start + count.count()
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

fn key(term: &str) -> u64 {
    let mut bytes = [0; 8];
    bytes.iter_mut().zip(term.bytes()).for_each(|(slot, byte)| *slot = byte);
    u64::from_be_bytes(bytes)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn searches_agree_with_a_plain_scan() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut word = || (0..random.usize(1..12)).map(|_| ['a', 'é'][random.usize(..2)]).collect::<String>();
        let terms: Vec<_> = (0..400).map(|_| word()).collect::<BTreeSet<_>>().into_iter().collect();
        let vocabulary = Vocabulary::new(terms.iter().map(String::as_str));
        for sought in (0..400).map(|_| word()) {
            assert_eq!(vocabulary.find(&sought), terms.iter().position(|term| *term == sought));
            let longer = (0..terms.len()).filter(|&id| terms[id].starts_with(&sought) && terms[id] != sought);
            assert!(vocabulary.extending(&sought, 5).eq(longer.take(5)));
        }
    }
}
