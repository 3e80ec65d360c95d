//! Fitting a gate's weights to labelled conversations.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::logistic::{self, Example, Prior};
use super::{Suite, Task, Turn};
use crate::error::{Error, ErrorKind, Result};
use crate::gate::Gate;
use crate::predict::features::FeatureMatrix;
use crate::registry::names;
use crate::score::calibration::{DIRECT, FIRST_PASS, RELATIONS};
use crate::score::{Calibration, Conversation};

/// A larger suite is sampled, since more adds time and no accuracy.
const MAX_MOMENTS: usize = 1_500;
/// How firmly weights are held near zero, in calls' worth of evidence.
const PENALTY: f32 = 0.5;
/// What a tool counts that the turn needs after the next call, when there will be another chance to load it.
const LATER: f32 = 0.5;
/// Weights are rounded, so that a file does not change with the machine's last digits.
const PRECISION: f32 = 1_000.0;

/// Fits a [`Calibration`] to one or more suites.
///
/// ```
/// use tool_attention::Gate;
/// use tool_attention::eval::{Calibrator, Suite};
///
/// let tools = r#"{"servers": [{"name": "sky", "tools": [{"name": "get_rain"}, {"name": "get_wind"}]}]}"#;
/// let tasks = r#"{"id": "a", "turns": [{"user": "Will it rain?", "tools": ["sky/get_rain"]}]}"#;
/// let suite = Suite::from_json(tools, tasks)?;
/// let gate = Gate::new(suite.registry().clone());
///
/// let calibration = Calibrator::new().suite(&suite, &gate, 1.0)?.fit()?;
/// let gate = gate.with_calibration(calibration);
/// # Ok::<(), tool_attention::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Calibrator {
    suites: Vec<(Arc<[Moment]>, f32)>,
    without: Vec<String>,
}

/// The candidates before one request, and which of them were then called.
struct Moment {
    /// The position of its conversation in the suite.
    task: usize,
    matrix: FeatureMatrix,
    labels: Vec<f32>,
}

impl Calibrator {
    /// A calibrator with nothing to learn from yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a suite, as scored by `gate`. Whatever their sizes, suites count in proportion to `weight`.
    ///
    /// # Errors
    /// If the weight is not a positive number, the gate lacks one of the suite's tools, or its scorer fails.
    pub fn suite(mut self, suite: &Suite, gate: &Gate, weight: f32) -> Result<Self> {
        if !(weight.is_normal() && weight > 0.0) {
            let problem = format!("a suite's weight is {weight}, but must be positive");
            return Err(Error::new(ErrorKind::Configuration, problem));
        }
        let mut tasks: Vec<_> = suite.tasks().iter().enumerate().collect();
        tasks.sort_by_key(|&(position, _)| xxh3_64(&(position as u64).to_le_bytes()));
        let (mut moments, permitted) = (Vec::new(), vec![true; gate.registry().tools().len()]);
        for (position, task) in tasks {
            if moments.len() >= MAX_MOMENTS {
                break;
            }
            each_request(task, |conversation, turn, done| {
                let matrix = gate.predictor.matrix(gate.ranker.unrestricted(), conversation, &permitted);
                // TF-IDF's signals must not be taken for the scorer's own.
                matrix.fallback.clone().map_or(Ok(()), Err)?;
                let mut labels = vec![0.0; matrix.candidates.len()];
                for (distance, step) in turn.steps[done..].iter().enumerate().rev() {
                    if let Some(at) = matrix.position(names::exact(gate.registry(), step.tool.as_str())?) {
                        labels[at] = if distance == 0 { 1.0 } else { LATER };
                    }
                }
                moments.push(Moment { task: position, matrix, labels });
                Ok(())
            })?;
        }
        self.suites.push((moments.into(), weight));
        Ok(self)
    }

    /// Fits without one signal or family of signals, named as for [`Calibration::without`].
    ///
    /// # Errors
    /// If there is no such signal or family.
    pub fn without(mut self, signal: &str) -> Result<Self> {
        Calibration::ensure_signal(signal)?;
        self.without.push(signal.into());
        Ok(self)
    }

    /// Fits to all the suites. The same suites and scorer give the same weights.
    ///
    /// # Errors
    /// If no conversation calls a tool that the gate considered.
    pub fn fit(&self) -> Result<Calibration> {
        Ok(named(self.weights(|_| true, None)?))
    }

    /// Fits `folds` times. Fit `i` does not see the conversations whose position in their suite leaves the remainder `i`.
    ///
    /// # Errors
    /// As for [`fit`](Self::fit), if that holds of any fold's conversations.
    pub fn cross_validate(&self, folds: usize) -> Result<Vec<Calibration>> {
        let mut fits: Vec<Vec<f32>> = Vec::new();
        for fold in 0..folds {
            let start = fits.last().map(Vec::as_slice);
            fits.push(self.weights(|task| task % folds != fold, start)?);
        }
        Ok(fits.into_iter().map(named).collect())
    }

    /// The weights of both passes, in the order of their signals.
    fn weights(&self, sees: impl Fn(usize) -> bool, start: Option<&[f32]>) -> Result<Vec<f32>> {
        let moments = self.weighted_moments(sees)?;
        let rows = || {
            moments.iter().flat_map(|(moment, weight)| moment.labels.iter().map(|label| (*label, *weight)))
        };
        let fit = |signals: Vec<&[f32]>, priors: Vec<Prior>, start: Option<&[f32]>| {
            let examples = signals.into_iter().zip(rows());
            let examples: Vec<_> =
                examples.map(|(signals, (label, weight))| Example { signals, label, weight }).collect();
            let centres: Vec<_> = priors.iter().map(|prior| prior.centre).collect();
            logistic::fit(&examples, &priors, start.unwrap_or(&centres))
        };
        let matrices = || moments.iter().map(|(moment, _)| &moment.matrix);
        let signals = matrices().flat_map(|matrix| &matrix.candidates).map(|candidate| &*candidate.signals);
        let direct = fit(signals.collect(), DIRECT.map(|name| self.prior(name)).into(), start);
        let relations: Vec<_> = matrices().flat_map(|matrix| matrix.relations(&direct)).collect();
        let signals = relations.iter().map(|signals| signals.as_slice());
        let relations = fit(signals.collect(), RELATIONS.map(|name| self.prior(name)).into(), None);
        Ok([direct, relations].concat())
    }

    /// Each moment with its weight. The suite with the greatest weight counts once for each of its calls.
    fn weighted_moments(&self, sees: impl Fn(usize) -> bool) -> Result<Vec<(&Moment, f32)>> {
        let mut suites = Vec::new();
        for (moments, weight) in &self.suites {
            let seen: Vec<_> = moments.iter().filter(|moment| sees(moment.task)).collect();
            let calls: f32 = seen.iter().flat_map(|moment| &moment.labels).sum();
            suites.extend((calls > 0.0).then_some((seen, calls, *weight)));
        }
        let heaviest = suites.iter().max_by(|a, b| a.2.total_cmp(&b.2).then(b.1.total_cmp(&a.1)));
        let Some(&(_, unit_calls, unit_weight)) = heaviest else {
            let problem = "there is nothing to fit: too few conversations call a tool that the scorer finds";
            return Err(Error::new(ErrorKind::Configuration, problem));
        };
        let weighted = suites.into_iter().flat_map(|(seen, calls, weight)| {
            seen.into_iter().map(move |moment| (moment, weight / unit_weight * unit_calls / calls))
        });
        Ok(weighted.collect())
    }

    fn prior(&self, name: &str) -> Prior {
        match name {
            _ if self.without.iter().any(|signal| Calibration::selects(signal, name)) => {
                Prior { centre: 0.0, penalty: f32::INFINITY }
            }
            // Without evidence, a candidate is unlikely and the second pass changes nothing.
            "base" => Prior { centre: -6.0, penalty: PENALTY / 10.0 },
            FIRST_PASS => Prior { centre: 1.0, penalty: PENALTY },
            _ => Prior { centre: 0.0, penalty: PENALTY },
        }
    }
}

debug_fields!(Calibrator, |calibrator| suites: calibrator.suites.len(), without: calibrator.without);

fn named(weights: Vec<f32>) -> Calibration {
    let mut weights = weights.into_iter();
    Calibration::from_fn(|_| {
        (weights.next().expect("each signal has a weight") * PRECISION).round() / PRECISION
    })
}

/// Calls `visit` before each request of `task`, with the conversation so far, the turn, and how many of its steps are done.
pub(super) fn each_request(
    task: &Task,
    mut visit: impl FnMut(&Conversation<'_>, &Turn, usize) -> Result<()>,
) -> Result<()> {
    let mut conversation = Conversation::new();
    for turn in &task.turns {
        conversation = conversation.user(&turn.user);
        visit(&conversation, turn, 0)?;
        for (done, step) in (1..).zip(&turn.steps) {
            conversation = conversation.succeeded(&step.tool, step.result.as_deref().unwrap_or_default());
            visit(&conversation, turn, done)?;
        }
        conversation = conversation.assistant(turn.assistant.as_deref().unwrap_or_default());
    }
    Ok(())
}
