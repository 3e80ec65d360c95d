//! How the tools fit one text, in terms that carry over between catalogues.

use crate::score::Visibility;

/// How many of the best tools are ranked.
const RANKED: usize = 32;
/// How sharply a tool's share falls as its score falls behind the best.
const SHARPNESS: f32 = 8.0;

/// One text's scores, among the permitted tools.
#[derive(Debug, Default)]
pub(super) struct TextScores {
    scores: Vec<f32>,
    /// Best first.
    leaders: Vec<(usize, f32)>,
    total_odds: f32,
}

/// Every field is in `0..=1`, and 0 for a tool that does not fit at all.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Fit {
    pub score: f32,
    /// The score over the best score.
    pub relative: f32,
    /// 1 for the best tool, falling with the logarithm of the rank.
    pub place: f32,
    /// The tool's part of one unit that the leaders divide among them.
    pub share: f32,
    /// The score of the best tool on the same server, over the best score.
    pub server: f32,
    /// One over the rank among the tools on the same server.
    pub local: f32,
}

impl TextScores {
    pub fn new(scores: Vec<f32>, visibility: &Visibility, permitted: impl Fn(usize) -> bool) -> Self {
        let mut scored_text =
            Self { leaders: visibility.top(&scores, RANKED, permitted), scores, total_odds: 0.0 };
        scored_text.total_odds = scored_text.leaders.iter().map(|&(_, score)| scored_text.odds(score)).sum();
        scored_text
    }

    pub fn best(&self) -> f32 {
        self.leaders.first().map_or(0.0, |&(_, score)| score)
    }

    pub fn leaders(&self, count: usize) -> impl Iterator<Item = usize> {
        self.leaders.iter().take(count).map(|&(tool, _)| tool)
    }

    pub fn score(&self, tool: usize) -> f32 {
        self.scores.get(tool).copied().unwrap_or_default()
    }

    pub fn into_scores(self) -> Vec<f32> {
        self.scores
    }

    /// The fit of each of `tools`, which are permitted and share a server.
    pub fn fits(&self, tools: &[usize]) -> Vec<Fit> {
        let mut sorted: Vec<_> = tools.iter().map(|&tool| self.score(tool)).collect();
        sorted.sort_unstable_by(|a, b| b.total_cmp(a));
        let Some(server) = sorted.first().filter(|score| **score > 0.0).map(|score| score / self.best())
        else {
            return vec![Fit::default(); tools.len()];
        };
        let fit = |score: f32| {
            if score <= 0.0 {
                return Fit { server, ..Fit::default() };
            }
            let ahead = self.leaders.partition_point(|&(_, other)| other > score);
            Fit {
                score,
                relative: score / self.best(),
                place: 1.0 - (ahead as f32).ln_1p() / (RANKED as f32).ln_1p(),
                share: self.odds(score) / self.total_odds,
                server,
                local: 1.0 / (1 + sorted.partition_point(|&other| other > score)) as f32,
            }
        };
        tools.iter().map(|&tool| fit(self.score(tool))).collect()
    }

    fn odds(&self, score: f32) -> f32 {
        (SHARPNESS * (score / self.best() - 1.0)).exp()
    }
}
