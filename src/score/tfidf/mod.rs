mod fields;
mod index;
mod query;
mod vocabulary;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use self::index::{Index, IndexBuilder};
use self::query::Terms;
use super::links::Links;
use super::request::Request;
use super::words::{self, Kind};
use super::{IntentScorer, Query};
use crate::error::Error;
use crate::registry::ToolRegistry;

const LENGTH_POWER: f32 = 0.3;
const W_CLAUSE: f32 = 0.4;
const CLAUSE_OWN: f32 = 0.5;
const HALF: f32 = 0.7;

/// Scores by the words that a text shares with a tool. It needs no model, and is the default.
#[derive(Clone, Default)]
pub struct TfIdf {
    index: Arc<Index>,
    links: Arc<Links>,
}

impl TfIdf {
    /// A scorer that has indexed nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn of(registry: &ToolRegistry) -> Self {
        let mut builder = IndexBuilder::default();
        fields::each_tool(registry, |texts| builder.add(texts));
        Self { index: Arc::new(builder.finish()), links: Arc::new(Links::of(registry)) }
    }

    /// The index that `scorer` already holds, which saves building a second one to fall back on.
    pub(crate) fn within(scorer: &dyn IntentScorer) -> Option<Self> {
        (scorer as &dyn Any).downcast_ref::<Self>().cloned()
    }

    pub(crate) fn scores(&self, text: &str) -> Vec<f32> {
        let clauses = self.clauses(text);
        let mut scores = vec![0.0; self.index.documents];
        self.accumulate(&Terms::union(&clauses), &mut scores);
        if clauses.len() > 1 {
            let overall = greatest(&scores);
            let mut best = vec![0.0_f32; scores.len()];
            let mut part = vec![0.0; scores.len()];
            for clause in &clauses {
                self.accumulate(clause, &mut part);
                let peak = greatest(&part);
                if peak > 0.0 {
                    let scale = (overall / peak).powf(1.0 - CLAUSE_OWN);
                    for (best, part) in best.iter_mut().zip(&mut part) {
                        *best = best.max(std::mem::take(part) * scale);
                    }
                }
            }
            scores.iter_mut().zip(best).for_each(|(score, best)| *score += W_CLAUSE * (best - *score));
        }
        self.links.spread(&mut scores);
        scores.iter_mut().for_each(|score| *score /= *score + HALF);
        scores
    }

    /// Which tools have every term of `word`, as whole terms.
    pub(crate) fn containing(&self, word: &str) -> Vec<bool> {
        let having = |word: &str| {
            let mut flags = vec![false; self.index.documents];
            let term = self.index.vocabulary.find(&words::stem(word));
            for posting in term.map_or(&[][..], |term| self.index.postings(term)) {
                flags.get_mut(posting.document as usize).into_iter().for_each(|flag| *flag = true);
            }
            flags
        };
        let mut parts = Vec::new();
        words::each(Request::new(word).text(), |word, kind| parts.push((word.to_owned(), kind)));
        let joined: String =
            parts.iter().filter(|(_, kind)| *kind != Kind::Joined).map(|(word, _)| &**word).collect();
        // Filler is indexed only in names, so it is required only where there is nothing else.
        let only_filler = parts.iter().all(|(_, kind)| *kind == Kind::Filler);
        parts.retain(|(_, kind)| *kind != Kind::Joined && (only_filler || *kind != Kind::Filler));
        let mut flags = vec![!parts.is_empty(); self.index.documents];
        for (part, _) in &parts {
            flags.iter_mut().zip(having(part)).for_each(|(flag, has)| *flag &= has);
        }
        flags.iter_mut().zip(having(&joined)).for_each(|(flag, has)| *flag |= has);
        flags
    }

    fn clauses(&self, text: &str) -> Vec<Terms> {
        Request::new(text).clauses().into_iter().map(|clause| Terms::of(&self.index, clause)).collect()
    }

    fn accumulate(&self, terms: &Terms, scores: &mut [f32]) {
        let scale = terms.length.max(1.0).powf(-LENGTH_POWER);
        for &(term, weight) in &terms.weights {
            for posting in self.index.postings(term) {
                if let Some(score) = scores.get_mut(posting.document as usize) {
                    *score += scale * weight * posting.weight;
                }
            }
        }
    }
}

fn greatest(values: &[f32]) -> f32 {
    values.iter().copied().fold(0.0, f32::max)
}

impl IntentScorer for TfIdf {
    fn index(&self, registry: &ToolRegistry) -> Result<Box<dyn IntentScorer>, Error> {
        Ok(Box::new(Self::of(registry)))
    }

    fn score(&self, query: &Query<'_>) -> Result<Vec<f32>, Error> {
        Ok(self.scores(query.text()))
    }

    fn explain(&self, query: &Query<'_>, tool: usize) -> Vec<(String, f32)> {
        let terms = Terms::union(&self.clauses(query.text()));
        let share = |&(term, weight): &(usize, f32)| {
            let postings = self.index.postings(term);
            let found = postings.binary_search_by_key(&tool, |posting| posting.document as usize).ok()?;
            Some((self.index.vocabulary.term(term).trim().to_owned(), weight * postings.get(found)?.weight))
        };
        let mut shares: Vec<_> = terms.weights.iter().filter_map(share).collect();
        let score = self.scores(query.text()).get(tool).copied().unwrap_or_default();
        let total: f32 = shares.iter().map(|(_, share)| share).sum();
        shares.iter_mut().for_each(|(_, share)| *share *= score / total);
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }
}

impl fmt::Debug for TfIdf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TfIdf").field("tools", &self.index.documents).finish_non_exhaustive()
    }
}
