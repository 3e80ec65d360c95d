//! Logistic regression with a penalty on large weights, by Newton's method.

use crate::predict::features::{chance, weigh};

const MAX_STEPS: usize = 40;
/// A step that gains less than this share of the loss is the last.
const SETTLED: f64 = 1e-4;
const MAX_HALVINGS: usize = 20;
/// Most examples are less likely than this, and one in [`STRIDE`] of those stands for all in the curvature.
const UNLIKELY: f32 = 0.005;
const STRIDE: usize = 7;

pub(super) struct Example<'a> {
    pub signals: &'a [f32],
    /// In `0..=1`.
    pub label: f32,
    pub weight: f32,
}

/// How firmly one weight is held near `centre`. An infinite penalty fixes it there.
#[derive(Clone, Copy)]
pub(super) struct Prior {
    pub centre: f32,
    pub penalty: f32,
}

/// The likeliest weights. `start` affects only how soon they are found.
pub(super) fn fit(examples: &[Example<'_>], priors: &[Prior], start: &[f32]) -> Vec<f32> {
    let pinned =
        |(prior, &start): (&Prior, &f32)| if prior.penalty.is_finite() { start } else { prior.centre };
    let mut weights: Vec<_> = priors.iter().zip(start).map(pinned).collect();
    let mut current = loss(examples, priors, &weights);
    for _ in 0..MAX_STEPS {
        let step = newton_step(examples, priors, &weights);
        let mut trials =
            std::iter::successors(Some(1.0), |length| Some(length / 2.0)).take(MAX_HALVINGS).map(|length| {
                let moved: Vec<_> =
                    weights.iter().zip(&step).map(|(weight, step)| weight - (length * step) as f32).collect();
                (loss(examples, priors, &moved), moved)
            });
        let Some((lower, moved)) = trials.find(|(loss, _)| *loss < current) else { break };
        weights = moved;
        if std::mem::replace(&mut current, lower) - lower < SETTLED * lower {
            break;
        }
    }
    weights
}

fn loss(examples: &[Example<'_>], priors: &[Prior], weights: &[f32]) -> f64 {
    let misfit = examples.iter().map(|example| {
        let odds = weigh(example.signals, weights);
        example.weight * (odds.max(0.0) + (-odds.abs()).exp().ln_1p() - example.label * odds)
    });
    let free = priors.iter().zip(weights).filter(|(prior, _)| prior.penalty.is_finite());
    misfit
        .chain(free.map(|(prior, weight)| prior.penalty * (weight - prior.centre).powi(2) / 2.0))
        .map(f64::from)
        .sum()
}

fn newton_step(examples: &[Example<'_>], priors: &[Prior], weights: &[f32]) -> Vec<f64> {
    let size = weights.len();
    let mut slope = vec![0.0_f64; size];
    // Only the lower triangle is filled. An inexact curvature can slow the search, but not move its end.
    let mut curvature: Vec<_> = (1..=size).map(|length| vec![0.0_f32; length]).collect();
    for (at, example) in examples.iter().enumerate() {
        let chance = chance(weigh(example.signals, weights));
        let error = example.weight * (chance - example.label);
        slope.iter_mut().zip(example.signals).for_each(|(slope, signal)| *slope += f64::from(error * signal));
        let stride = if chance < UNLIKELY { STRIDE } else { 1 };
        if at % stride == 0 {
            let spread = stride as f32 * example.weight * chance * (1.0 - chance);
            for (row, signal) in
                curvature.iter_mut().zip(example.signals).filter(|(_, signal)| **signal != 0.0)
            {
                row.iter_mut()
                    .zip(example.signals)
                    .for_each(|(cell, other)| *cell += spread * signal * other);
            }
        }
    }
    let mut curvature: Vec<Vec<_>> =
        curvature.into_iter().map(|row| row.into_iter().map(f64::from).collect()).collect();
    for (((slope, row), prior), weight) in slope.iter_mut().zip(&mut curvature).zip(priors).zip(weights) {
        row.last_mut().into_iter().for_each(|diagonal| *diagonal += f64::from(prior.penalty));
        *slope +=
            if prior.penalty.is_finite() { f64::from(prior.penalty * (weight - prior.centre)) } else { 0.0 };
    }
    solve(curvature, slope)
}

/// Solves a symmetric positive definite system, given its lower triangle, by Cholesky's method.
/// An infinite diagonal gives 0 in that place.
fn solve(triangle: Vec<Vec<f64>>, mut values: Vec<f64>) -> Vec<f64> {
    const LEAST_PIVOT: f64 = 1e-3;
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    // Each row of the factor, as the part left of the diagonal and the diagonal.
    let mut factor: Vec<(Vec<f64>, f64)> = Vec::new();
    for row in triangle {
        let mut left = Vec::new();
        for (cell, (above, pivot)) in row.iter().zip(&factor) {
            left.push((cell - dot(&left, above)) / pivot);
        }
        let pivot = (row.last().copied().unwrap_or_default() - dot(&left, &left)).max(LEAST_PIVOT).sqrt();
        factor.push((left, pivot));
    }
    let mut solved = Vec::new();
    for (value, (left, pivot)) in values.drain(..).zip(&factor) {
        solved.push((value - dot(left, &solved)) / pivot);
    }
    for (left, pivot) in factor.iter().rev() {
        let value = solved.pop().unwrap_or_default() / pivot;
        solved.iter_mut().zip(left).for_each(|(earlier, cell)| *earlier -= cell * value);
        values.push(value);
    }
    values.reverse();
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOOSE: Prior = Prior { centre: 0.0, penalty: 0.01 };

    fn fitted(priors: [Prior; 3]) -> Vec<f32> {
        let mut random = fastrand::Rng::with_seed(7);
        let rows: Vec<_> = (0..2_000).map(|_| [1.0, random.f32(), random.f32()]).collect();
        let example =
            |signals| Example { signals, label: chance(weigh(signals, &[-2.0, 3.0, -1.0])), weight: 1.0 };
        fit(&rows.iter().map(|row| example(row)).collect::<Vec<_>>(), &priors, &[5.0; 3])
    }

    #[test]
    fn finds_the_weights_that_made_the_labels() {
        let weights = fitted([LOOSE; 3]);
        assert!(
            weights.iter().zip([-2.0, 3.0, -1.0]).all(|(found, made)| (found - made).abs() < 0.02),
            "{weights:?}"
        );
    }

    #[test]
    fn a_fixed_weight_stays_and_the_others_make_up_for_it() {
        let weights = fitted([LOOSE, LOOSE, Prior { centre: 0.0, penalty: f32::INFINITY }]);
        assert_eq!(weights[2], 0.0);
        assert!((weights[0] + 2.5).abs() < 0.1, "{weights:?}");
    }
}
