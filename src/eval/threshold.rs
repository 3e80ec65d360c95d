//! Choosing a threshold by F1, as "Tool Attention Is All You Need" does.

use serde::Serialize;

use super::Suite;
use super::calibrate::each_request;
use crate::error::{Error, ErrorKind, Result};
use crate::gate::Gate;
use crate::registry::names;
use crate::score;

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

/// The start of one turn.
struct Trial {
    fold: usize,
    /// The scores of the best tools, and whether the turn needs each.
    best: Vec<(f32, bool)>,
    needed: usize,
}

impl Threshold {
    /// Fits the threshold for `gate`'s scorer, when at most `top_k` tools may pass.
    ///
    /// # Errors
    /// If no turn needs a tool, the gate lacks one of the suite's tools, or its scorer fails.
    pub fn fit(suite: &Suite, gate: &Gate, top_k: usize) -> Result<Self> {
        let (mut trials, permitted) = (Vec::new(), vec![true; gate.registry().tools().len()]);
        for (position, task) in suite.tasks().iter().enumerate() {
            each_request(task, |conversation, turn, done| {
                if done > 0 {
                    return Ok(());
                }
                let prediction =
                    gate.predictor.predict(gate.ranker.unrestricted(), None, conversation, &permitted, "");
                prediction.fallback.map_or(Ok(()), Err)?;
                let needed = turn.tools.iter().map(|tool| names::exact(gate.registry(), tool.as_str()));
                let needed = needed.collect::<Result<Vec<_>>>()?;
                let best = score::top(&prediction.scores, top_k, |_| true).into_iter();
                let best = best.map(|(tool, score)| (score, needed.contains(&tool))).collect();
                trials.push(Trial { fold: position % FOLDS, best, needed: needed.len() });
                Ok(())
            })?;
        }
        if trials.iter().all(|trial| trial.needed == 0) {
            let problem = "there is nothing to fit: no turn needs a tool";
            return Err(Error::new(ErrorKind::Configuration, problem));
        }
        let choose = |skipped: Option<usize>| {
            let seen = || trials.iter().filter(|trial| Some(trial.fold) != skipped);
            let thresholds = (0..STEPS).map(|step| step as f32 / STEPS as f32);
            let mut tried: Vec<_> = thresholds.map(|value| (value, f1(seen(), |_| value))).collect();
            let highest = tried.iter().map(|&(_, f1)| f1).fold(0.0, f64::max);
            tried.retain(|&(_, f1)| f1 == highest);
            // The middle one of equally good thresholds leaves the most room on both sides.
            tried[tried.len() / 2]
        };
        let held_out: Vec<_> = (0..FOLDS).map(|fold| choose(Some(fold)).0).collect();
        let held_out_f1 = f1(trials.iter(), |fold| held_out[fold]);
        let (value, f1) = choose(None);
        Ok(Self { value, f1, held_out_f1 })
    }
}

/// The F1 of `trials`, given the threshold for each fold.
fn f1<'a>(trials: impl Iterator<Item = &'a Trial>, threshold: impl Fn(usize) -> f32) -> f64 {
    let (mut right, mut chosen_and_needed) = (0, 0);
    for trial in trials {
        let chosen = trial.best.iter().filter(|&&(score, _)| score >= threshold(trial.fold));
        right += chosen.clone().filter(|&&(_, is_needed)| is_needed).count();
        chosen_and_needed += chosen.count() + trial.needed;
    }
    2.0 * right as f64 / chosen_and_needed.max(1) as f64
}
