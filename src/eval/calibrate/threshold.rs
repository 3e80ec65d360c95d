//! Choosing a threshold by F1, as "Tool Attention Is All You Need" does.

use serde::Serialize;

use crate::error::{Error, ErrorKind, Result};
use crate::eval::Suite;
use crate::gate::Gate;
use crate::score::{self, Conversation};

/// Thresholds are tried in steps of one over this.
const STEPS: usize = 100;
const FOLDS: usize = 5;

/// The score threshold with the best F1 on a suite, for [`Settings::threshold`](crate::gate::Settings::threshold).
///
/// At the start of each turn, the tools that pass are compared with those that the turn needs.
///
/// ```
/// use tool_attention::Gate;
/// use tool_attention::eval::{Suite, Threshold};
///
/// let tools = r#"{"servers": [{"name": "sky", "tools": [{"name": "get_rain"}, {"name": "get_wind"}]}]}"#;
/// let tasks = r#"{"id": "a", "turns": [{"user": "Get the rain", "tools": ["sky/get_rain"]}]}"#;
/// let suite = Suite::from_json(tools, tasks)?;
///
/// let fitted = Threshold::fit(&suite, &Gate::new(suite.registry().clone()), 5)?;
/// assert_eq!(fitted.f1, 1.0);
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Threshold {
    /// The threshold.
    pub value: f32,
    /// Its F1 on the conversations that it was fitted to.
    pub f1: f64,
    /// The F1 when each fifth of the conversations is judged by a threshold fitted to the rest.
    pub held_out_f1: f64,
}

/// What one threshold lets through.
#[derive(Clone, Copy, Default)]
struct Counts {
    right: usize,
    chosen: usize,
    needed: usize,
}

impl Threshold {
    /// Fits the threshold for `gate`'s scorer, when at most `top_k` tools may pass.
    ///
    /// # Errors
    /// If no turn needs a tool, the gate lacks one of the suite's tools, or its scorer fails.
    pub fn fit(suite: &Suite, gate: &Gate, top_k: usize) -> Result<Self> {
        let mut folds = [[Counts::default(); STEPS]; FOLDS];
        for (fold, counts) in folds.iter_mut().enumerate() {
            for task in suite.tasks().iter().skip(fold).step_by(FOLDS) {
                let mut conversation = Conversation::new();
                for turn in task.turns() {
                    conversation = conversation.user(turn.user());
                    let needed = turn.tools().iter().map(|tool| gate.position(tool.as_str()));
                    count(counts, &best(gate, &conversation, top_k)?, &needed.collect::<Result<Vec<_>>>()?);
                    for step in turn.steps() {
                        conversation = conversation.succeeded(step.tool(), step.result().unwrap_or_default());
                    }
                    conversation = conversation.assistant(turn.assistant().unwrap_or_default());
                }
            }
        }
        let total = |step: usize, skipped: Option<usize>| {
            let seen = folds.iter().enumerate().filter(|&(fold, _)| Some(fold) != skipped);
            Counts::sum(seen.filter_map(|(_, counts)| counts.get(step)))
        };
        if total(0, None).needed == 0 {
            return Err(Error::new(
                ErrorKind::Configuration,
                "there is nothing to fit: no turn needs a tool",
            ));
        }
        // The middle one of equally good thresholds leaves the most room on both sides.
        let choose = |skipped| {
            let highest = (0..STEPS).map(|step| total(step, skipped).f1()).fold(0.0, f64::max);
            let ties: Vec<_> = (0..STEPS).filter(|&step| total(step, skipped).f1() == highest).collect();
            ties.get(ties.len() / 2).copied().unwrap_or_default()
        };
        let held_out = folds.iter().enumerate().filter_map(|(fold, counts)| counts.get(choose(Some(fold))));
        let step = choose(None);
        Ok(Self {
            value: threshold(step),
            f1: total(step, None).f1(),
            held_out_f1: Counts::sum(held_out).f1(),
        })
    }
}

impl Counts {
    fn sum<'a>(parts: impl Iterator<Item = &'a Self>) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            right: sum.right + part.right,
            chosen: sum.chosen + part.chosen,
            needed: sum.needed + part.needed,
        })
    }

    fn f1(self) -> f64 {
        2.0 * self.right as f64 / (self.chosen + self.needed).max(1) as f64
    }
}

fn threshold(step: usize) -> f32 {
    step as f32 / STEPS as f32
}

fn best(gate: &Gate, conversation: &Conversation<'_>, top_k: usize) -> Result<Vec<(usize, f32)>> {
    let permitted = vec![true; gate.registry().tools().len()];
    let prediction = gate.predictor.predict(gate.ranker.among(&|_| true), None, conversation, &permitted, "");
    prediction.fallback.map_or_else(|| Ok(score::top(&prediction.scores, top_k, |_| true)), Err)
}

fn count(counts: &mut [Counts], best: &[(usize, f32)], needed: &[usize]) {
    for (step, counts) in counts.iter_mut().enumerate() {
        let chosen = best.iter().filter(|&&(_, score)| score >= threshold(step));
        counts.right += chosen.clone().filter(|(tool, _)| needed.contains(tool)).count();
        counts.chosen += chosen.count();
        counts.needed += needed.len();
    }
}
