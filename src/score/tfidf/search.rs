//! Scores the documents of a corpus for a text.

use std::ops::Range;

use super::corpus::{Corpus, Hits};
use super::query::Reader;
use crate::score::Visibility;
use crate::score::top::{greatest, larger};
use crate::text::bounded::BoundedText;

/// Evidence is divided by the text's length to this power. A long text matches more by chance,
/// but most of its words are not about the tool.
const LENGTH_POWER: f32 = 0.3;
/// How much a document's best clause counts beside the whole text.
const BEST_CLAUSE: f32 = 0.4;
/// The evidence that scores 0.5.
const HALF: f32 = 0.7;
/// Imagined further tools that share no word with the real ones, since a few say little about what is rare.
const PADDING: f32 = 8.0;

/// Where the terms of one text occur.
pub(super) struct Search<'a> {
    visibility: &'a Visibility,
    /// Each term once, in order.
    terms: Vec<Found<'a>>,
    hits: Vec<Hits<'a>>,
    /// A clause, a position in `terms`, and what the term counts in the clause. In order of term.
    weights: Vec<(u32, usize, f32)>,
    /// How much each clause says, in words.
    lengths: Vec<f32>,
}

struct Found<'a> {
    text: &'a str,
    /// The most that it counts in any clause.
    weight: f32,
    /// Inverse document frequency among the listed documents, scaled to be 1 for a term of one document.
    rarity: f32,
    /// Positions in [`Search::hits`].
    hits: Range<usize>,
}

impl<'a> Search<'a> {
    pub fn new(corpus: &'a Corpus<'a>, text: &str) -> Self {
        let text = BoundedText::new(text);
        let mut reader = Reader::new(corpus, text.text().len());
        text.clauses().into_iter().for_each(|clause| reader.read_clause(clause));
        let Reader { mut mentions, lengths, .. } = reader;
        mentions.sort_unstable_by_key(|mention| (mention.term.order(), mention.clause));

        let visibility = &corpus.visibility;
        let idf = |having: usize| ((visibility.listed_count() as f32 + PADDING) / having.max(1) as f32).ln();
        let rarest = idf(1);
        let room = mentions.len();
        let (mut terms, mut hits, mut weights) =
            (Vec::with_capacity(room), Vec::with_capacity(room), Vec::with_capacity(room));
        for same_term in mentions.chunk_by(|a, b| a.term.order() == b.term.order()) {
            let Some(term) = same_term.first().map(|mention| mention.term) else { continue };
            let (start, mut having, mut weight) = (hits.len(), 0, 0.0);
            for (number, part) in (0..).zip(&*corpus.parts) {
                let id = if number == term.part {
                    Some(term.id as usize)
                } else {
                    part.segment.vocabulary.find(term.text)
                };
                for found in id.into_iter().flat_map(|id| part.hits(id)) {
                    having += found.listed(visibility);
                    hits.push(found);
                }
            }
            for same_clause in same_term.chunk_by(|a, b| a.clause == b.clause) {
                let most = same_clause.iter().map(|mention| mention.weight).fold(0.0, larger);
                weights.extend(same_clause.first().map(|mention| (mention.clause, terms.len(), most)));
                weight = larger(weight, most);
            }
            terms.push(Found {
                text: term.text,
                weight,
                rarity: idf(having) / rarest,
                hits: start..hits.len(),
            });
        }
        Self { visibility, terms, hits, weights, lengths }
    }

    /// The evidence for each document, from 0 up.
    pub fn evidence(&self) -> Vec<f32> {
        let nothing = || vec![0.0; self.visibility.tools()];
        let mut whole = nothing();
        let terms = self.terms.iter().map(|term| (term, term.weight));
        self.accumulate(terms, self.lengths.iter().sum(), &mut whole);
        if self.lengths.len() == 1 {
            return whole;
        }
        let (overall, mut best, mut part) = (self.peak(&whole), nothing(), nothing());
        for (clause, &length) in (0..).zip(&self.lengths) {
            let own = self.weights.iter().filter(|(of, ..)| *of == clause);
            self.accumulate(
                own.filter_map(|&(_, term, weight)| Some((self.terms.get(term)?, weight))),
                length,
                &mut part,
            );
            // Halfway to the overall peak, so that a wordy clause does not crowd out a terse one.
            let peak = self.peak(&part);
            let scale = if peak > 0.0 { (overall / peak).sqrt() } else { 1.0 };
            self.pairwise(&mut best, &mut part, |best, part| {
                *best = larger(*best, std::mem::take(part) * scale)
            });
        }
        self.pairwise(&mut whole, &mut best, |whole, best| *whole += BEST_CLAUSE * (*best - *whole));
        whole
    }

    /// The terms that the document at `position` has, with what each adds, before the text's length is allowed for.
    pub fn matches(&self, position: usize) -> impl Iterator<Item = (&'a str, f32)> {
        self.terms.iter().filter_map(move |term| {
            let (_, weight) =
                self.hits_of(term).iter().flat_map(|hits| hits.each()).find(|&(at, _)| at == position)?;
            Some((term.text, term.weight * term.rarity * weight))
        })
    }

    fn accumulate<'t>(
        &'t self,
        terms: impl Iterator<Item = (&'t Found<'a>, f32)>,
        length: f32,
        sums: &mut [f32],
    ) {
        let scale = length.max(1.0).powf(-LENGTH_POWER);
        for (term, weight) in terms {
            let factor = scale * weight * term.rarity;
            for hits in self.hits_of(term) {
                hits.each().for_each(|(position, weight)| sums[position] += factor * weight);
            }
        }
    }

    fn hits_of(&self, term: &Found<'_>) -> &[Hits<'a>] {
        self.hits.get(term.hits.clone()).unwrap_or_default()
    }

    /// The highest sum of a listed document.
    fn peak(&self, sums: &[f32]) -> f32 {
        let peaks = self.visibility.scored().map(|range| {
            let sums = sums.get(range.clone()).unwrap_or_default();
            let Some(flags) = self.visibility.flags().and_then(|flags| flags.get(range)) else {
                return greatest(sums);
            };
            sums.iter()
                .zip(flags)
                .map(|(&sum, &is_listed)| if is_listed { sum } else { 0.0 })
                .fold(0.0, larger)
        });
        peaks.fold(0.0, larger)
    }

    fn pairwise(&self, a: &mut [f32], b: &mut [f32], change: impl Fn(&mut f32, &mut f32)) {
        for range in self.visibility.scored() {
            let (a, b) = (a.get_mut(range.clone()).unwrap_or_default(), b.get_mut(range).unwrap_or_default());
            a.iter_mut().zip(b).for_each(|(a, b)| change(a, b));
        }
    }
}

/// Maps evidence into `0..1`, keeping its order.
pub(super) fn into_scores(mut evidence: Vec<f32>, visibility: &Visibility) -> Vec<f32> {
    for range in visibility.scored() {
        evidence.get_mut(range).unwrap_or_default().iter_mut().for_each(|value| *value /= *value + HALF);
    }
    evidence
}

#[cfg(test)]
mod tests {
    use super::super::corpus::Part;
    use super::super::fields::Field;
    use super::super::segment::SegmentBuilder;
    use super::*;

    /// One document at a time, with nothing shared between them.
    fn plain_evidence(search: &Search<'_>, corpus: &Corpus<'_>) -> Vec<f32> {
        let segment = &corpus.parts[0].segment;
        let worth = |term: &str, document: usize| {
            let postings = segment.postings(segment.vocabulary.find(term).unwrap());
            let idf = |having: usize| ((segment.documents as f32 + PADDING) / having as f32).ln();
            let own = postings.iter().find(|posting| posting.document as usize == document);
            own.map_or(0.0, |own| own.weight * idf(postings.len()) / idf(1))
        };
        let sums = |terms: Vec<(&str, f32)>, length: f32| -> Vec<f32> {
            let sum = |document| terms.iter().map(|&(term, w)| w * worth(term, document)).sum::<f32>();
            (0..segment.documents)
                .map(|document| sum(document) / length.max(1.0).powf(LENGTH_POWER))
                .collect()
        };
        let peak = |sums: &[f32]| sums.iter().copied().fold(1e-9, f32::max);
        let whole = sums(
            search.terms.iter().map(|term| (term.text, term.weight)).collect(),
            search.lengths.iter().sum(),
        );
        let clause = |(clause, &length): (u32, &f32)| {
            let own = search.weights.iter().filter(|(of, ..)| *of == clause);
            sums(own.map(|&(_, term, weight)| (search.terms[term].text, weight)).collect(), length)
        };
        let parts: Vec<_> = (0..).zip(&search.lengths).map(clause).collect();
        let mix = |(document, own): (usize, &f32)| {
            let scaled = parts.iter().map(|part| part[document] * (peak(&whole) / peak(part)).sqrt());
            (1.0 - BEST_CLAUSE) * own + BEST_CLAUSE * scaled.fold(0.0, f32::max)
        };
        whole.iter().enumerate().map(mix).collect()
    }

    #[test]
    fn evidence_agrees_with_a_plain_scan() {
        let words =
            ["red", "green", "blue", "door", "lamp", "delete", "remove", "repo", "repository", "and", "it."];
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |most| {
            (0..random.usize(..most))
                .map(|_| words[random.usize(..words.len())])
                .collect::<Vec<_>>()
                .join(" ")
        };
        let mut builder = SegmentBuilder::default();
        (0..70).for_each(|_| builder.add(&[(Field::Name, &text(3)), (Field::Description, &text(6))]));
        let corpus =
            Corpus { parts: vec![Part::whole(builder.finish())].into(), visibility: Visibility::all(70) };
        for _ in 0..100 {
            let search = Search::new(&corpus, &text(25));
            for (fast, plain) in search.evidence().into_iter().zip(plain_evidence(&search, &corpus)) {
                assert!((fast - plain).abs() < 1e-5, "{fast} against {plain}");
            }
        }
    }
}
