//! Scores every document of an index for a text.

use super::index::Index;
use super::query::Terms;
use crate::score::top::{greatest, larger};
use crate::text::bounded::BoundedText;

/// Evidence is divided by the text's length to this power. A long text matches more by chance,
/// but most of its words are not about the tool.
const LENGTH_POWER: f32 = 0.3;
/// How much a document's best clause counts beside the whole text.
const BEST_CLAUSE: f32 = 0.4;
/// The evidence that scores 0.5.
const HALF: f32 = 0.7;

impl Index {
    pub fn clauses(&self, text: &str) -> Vec<Terms> {
        BoundedText::new(text).clauses().into_iter().map(|clause| Terms::of(self, clause)).collect()
    }

    /// The evidence for each document, from 0 up.
    pub fn evidence(&self, clauses: &[Terms]) -> Vec<f32> {
        let mut whole = vec![0.0; self.documents];
        if let [only] = clauses {
            self.accumulate(only, &mut whole);
            return whole;
        }
        let overall = self.accumulate(&Terms::union(clauses), &mut whole);
        let (mut best, mut part) = (vec![0.0; self.documents], vec![0.0; self.documents]);
        for clause in clauses {
            let peak = self.accumulate(clause, &mut part);
            if peak > 0.0 {
                // Halfway to the overall peak, so that a wordy clause does not crowd out a terse one.
                let scale = (overall / peak).sqrt();
                for (best, part) in best.iter_mut().zip(&mut part) {
                    *best = larger(*best, std::mem::take(part) * scale);
                }
            }
        }
        whole.iter_mut().zip(best).for_each(|(whole, best)| *whole += BEST_CLAUSE * (best - *whole));
        whole
    }

    /// Returns the highest sum.
    fn accumulate(&self, terms: &Terms, sums: &mut [f32]) -> f32 {
        let scale = terms.length.max(1.0).powf(-LENGTH_POWER);
        for &(term, weight) in &terms.weights {
            let weight = scale * weight;
            for posting in self.postings(term) {
                if let Some(sum) = sums.get_mut(posting.document as usize) {
                    *sum += weight * posting.weight;
                }
            }
        }
        greatest(sums)
    }
}

/// Maps evidence into `0..1`, keeping its order.
pub(super) fn into_scores(mut evidence: Vec<f32>) -> Vec<f32> {
    evidence.iter_mut().for_each(|value| *value /= *value + HALF);
    evidence
}

#[cfg(test)]
mod tests {
    use super::super::fields::Field;
    use super::super::index::IndexBuilder;
    use super::*;

    /// One document at a time, with nothing shared between them.
    fn plain_evidence(index: &Index, clauses: &[Terms]) -> Vec<f32> {
        let sums = |terms: &Terms| -> Vec<f32> {
            let sum = |document| {
                terms.weights.iter().map(|&(term, w)| w * index.weight(term, document)).sum::<f32>()
            };
            (0..index.documents)
                .map(|document| sum(document) / terms.length.max(1.0).powf(LENGTH_POWER))
                .collect()
        };
        let peak = |sums: &[f32]| sums.iter().copied().fold(1e-9, f32::max);
        let whole = sums(&Terms::union(clauses));
        let parts: Vec<_> = clauses.iter().map(sums).collect();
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
        let mut builder = IndexBuilder::default();
        (0..70).for_each(|_| builder.add(&[(Field::Name, &text(3)), (Field::Description, &text(6))]));
        let index = builder.finish();
        for _ in 0..100 {
            let clauses = index.clauses(&text(25));
            for (fast, plain) in index.evidence(&clauses).into_iter().zip(plain_evidence(&index, &clauses)) {
                assert!((fast - plain).abs() < 1e-5, "{fast} against {plain}");
            }
        }
    }
}
