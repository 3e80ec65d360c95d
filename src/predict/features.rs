//! Turns the candidates' signals into probabilities, in two passes. The first weighs each tool
//! alone. The second lets tools compete, and lets likely ones vouch for those that they need.

use super::context::ScoredContext;
use super::evidence::Evidence;
use super::signals::DIRECT;
use crate::error::Error;
use crate::score::Calibration;
use crate::score::calibration::{FIRST_PASS, RELATIONS};

/// Keeps the logarithm of a sum of chances finite.
const FLOOR: f32 = 0.02;

/// The candidates at one moment of a conversation, in the registry's order.
#[derive(Default)]
pub(crate) struct FeatureMatrix {
    pub candidates: Vec<FeatureRow>,
    /// Why the signals are TF-IDF's, and so take its weights in place of any others.
    pub fallback: Option<Error>,
}

pub(crate) struct FeatureRow {
    pub tool: usize,
    pub signals: Vec<f32>,
    /// Counts the servers that have candidates.
    server: usize,
    /// Whether nothing on its server has been called yet.
    is_cold: bool,
    /// The tools that could supply its arguments and have not been called, with the strength of each link.
    suppliers: Vec<(usize, f32)>,
}

impl FeatureMatrix {
    pub(super) fn of(context: &ScoredContext<'_>, evidence: &[Vec<Evidence<'_>>]) -> Self {
        let mut candidates = Vec::new();
        for (server, tools) in evidence.iter().enumerate() {
            candidates.extend(tools.iter().map(|evidence| FeatureRow {
                tool: evidence.tool,
                signals: DIRECT.iter().map(|(_, signal)| signal(evidence)).collect(),
                server,
                is_cold: evidence.server_called.is_none(),
                suppliers: context.pending_suppliers(evidence.tool).collect(),
            }));
        }
        Self { candidates, fallback: context.fallback.clone() }
    }

    pub fn position(&self, tool: usize) -> Option<usize> {
        self.candidates.binary_search_by_key(&tool, |candidate| candidate.tool).ok()
    }

    /// Each candidate's [`RELATIONS`], given the weights of the first pass.
    pub fn relations(&self, direct: &[f32]) -> Vec<[f32; RELATIONS.len()]> {
        let odds: Vec<_> =
            self.candidates.iter().map(|candidate| weigh(&candidate.signals, direct)).collect();
        let chances: Vec<_> = odds.iter().map(|&odds| chance(odds)).collect();
        let total: f32 = chances.iter().sum();
        let best = chances.iter().copied().fold(0.0, f32::max);
        let mut servers = vec![0.0; self.candidates.last().map_or(0, |last| last.server + 1)];
        let mut demands = vec![0.0_f32; chances.len()];
        for (candidate, chance) in self.candidates.iter().zip(&chances) {
            servers[candidate.server] += chance;
            for &(supplier, strength) in &candidate.suppliers {
                if let Some(at) = self.position(supplier) {
                    demands[at] += chance * strength;
                }
            }
        }
        let rows = self.candidates.iter().zip(odds).zip(chances).zip(demands);
        rows.map(|(((candidate, odds), chance), demand)| {
            let server = servers[candidate.server];
            let demand = demand.min(1.0).sqrt();
            let first = if candidate.is_cold { demand } else { 0.0 };
            [1.0, odds, (total - chance + FLOOR).ln(), server / (total + FLOOR), best, demand, first]
        })
        .collect()
    }

    /// Each candidate's probability.
    pub fn chances(&self, calibration: &Calibration) -> Vec<f32> {
        let calibration = if self.fallback.is_some() { &Calibration::tfidf() } else { calibration };
        let relations = self.relations(&calibration.direct);
        relations.iter().map(|signals| chance(weigh(signals, &calibration.relations))).collect()
    }

    /// What each signal adds to the logarithm of the odds of `tool`, most first, if it is a candidate.
    pub fn explain(&self, calibration: &Calibration, tool: usize) -> Vec<(String, f32)> {
        let Some(at) = self.position(tool) else { return Vec::new() };
        let calibration = if self.fallback.is_some() { &Calibration::tfidf() } else { calibration };
        let relations = self.relations(&calibration.direct)[at];
        let (_, carried) =
            calibration.weights().find(|&(name, _)| name == FIRST_PASS).expect("it is a signal");
        let direct = self.candidates[at].signals.iter().map(|signal| signal * carried);
        let parts = calibration.weights().zip(direct.chain(relations));
        let mut parts: Vec<_> =
            parts.map(|((name, weight), signal)| (name.to_owned(), weight * signal)).collect();
        parts.retain(|(name, part)| *part != 0.0 && name != FIRST_PASS);
        parts.sort_by(|a, b| b.1.total_cmp(&a.1));
        parts
    }
}

/// The logarithm of the odds.
pub(crate) fn weigh(signals: &[f32], weights: &[f32]) -> f32 {
    signals.iter().zip(weights).map(|(signal, weight)| signal * weight).sum()
}

pub(crate) fn chance(log_odds: f32) -> f32 {
    1.0 / (1.0 + (-log_odds).exp())
}
