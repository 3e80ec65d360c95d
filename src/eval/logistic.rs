//! Logistic regression with a penalty on large weights, by Newton's method.

use crate::predict::features::{chance, weigh};

const MAX_STEPS: usize = 40;
/// A step that gains less than this share of the loss is the last.
const SETTLED: f64 = 1e-4;
const MAX_HALVINGS: i32 = 20;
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
        let mut trials = (0..MAX_HALVINGS).map(|halvings| {
            let length = 0.5_f64.powi(halvings);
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
    let penalties = free.map(|(prior, weight)| prior.penalty * (weight - prior.centre).powi(2) / 2.0);
    misfit.chain(penalties).map(f64::from).sum()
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
            let signals = example.signals;
            for (row, signal) in curvature.iter_mut().zip(signals).filter(|(_, signal)| **signal != 0.0) {
                row.iter_mut().zip(signals).for_each(|(cell, other)| *cell += spread * signal * other);
            }
        }
    }
    let mut curvature: Vec<Vec<_>> =
        curvature.into_iter().map(|row| row.into_iter().map(f64::from).collect()).collect();
    for (at, prior) in priors.iter().enumerate() {
        curvature[at][at] += f64::from(prior.penalty);
        if prior.penalty.is_finite() {
            slope[at] += f64::from(prior.penalty * (weights[at] - prior.centre));
        }
    }
    solve(curvature, slope)
}

/// Solves a symmetric positive definite system, given its lower triangle, by Cholesky's method.
/// An infinite diagonal gives 0 in that place.
fn solve(mut rows: Vec<Vec<f64>>, mut values: Vec<f64>) -> Vec<f64> {
    const LEAST_PIVOT: f64 = 1e-3;
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    // The triangle becomes its factor, row by row.
    for i in 0..rows.len() {
        for j in 0..i {
            rows[i][j] = (rows[i][j] - dot(&rows[i][..j], &rows[j])) / rows[j][j];
        }
        rows[i][i] = (rows[i][i] - dot(&rows[i][..i], &rows[i])).max(LEAST_PIVOT).sqrt();
        values[i] = (values[i] - dot(&rows[i][..i], &values)) / rows[i][i];
    }
    for (i, row) in rows.iter().enumerate().rev() {
        let value = values[i] / row[i];
        values[i] = value;
        values[..i].iter_mut().zip(row).for_each(|(earlier, cell)| *earlier -= cell * value);
    }
    values
}
