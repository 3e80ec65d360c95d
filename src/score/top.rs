//! Finds the highest of many scores, in blocks that compile to vector instructions.

use std::ops::Range;

const BLOCK: usize = 16;

/// The positions of the `k` highest positive scores that `keep` accepts, best first. Ties go to the lower position.
///
/// `keep` is asked only about scores that could still be among them.
pub(crate) fn top(scores: &[f32], k: usize, keep: impl FnMut(usize) -> bool) -> Vec<(usize, f32)> {
    top_within(scores, std::iter::once(0..scores.len()), k, keep)
}

/// [`top`], among the positions in `ranges`, which must rise.
pub(super) fn top_within(
    scores: &[f32],
    ranges: impl Iterator<Item = Range<usize>>,
    k: usize,
    mut keep: impl FnMut(usize) -> bool,
) -> Vec<(usize, f32)> {
    let order = |a: &(usize, f32), b: &(usize, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
    let Some(last) = k.checked_sub(1) else { return Vec::new() };
    let mut best = Vec::new();
    let mut floor = 0.0;
    for range in ranges {
        for (start, block) in
            (range.start..).step_by(BLOCK).zip(scores.get(range).unwrap_or_default().chunks(BLOCK))
        {
            if block
                .first_chunk::<BLOCK>()
                .is_some_and(|block| block.iter().filter(|&&score| score > floor).count() == 0)
            {
                continue;
            }
            best.extend(
                (start..).zip(block.iter().copied()).filter(|&(tool, score)| score > floor && keep(tool)),
            );
            if best.len() / 2 >= k {
                floor = best.select_nth_unstable_by(last, order).1.1;
                best.truncate(k);
            }
        }
    }
    best.sort_unstable_by(order);
    best.truncate(k);
    best
}

/// The highest of `values`, or 0.
pub(super) fn greatest(values: &[f32]) -> f32 {
    let (blocks, rest) = values.as_chunks::<BLOCK>();
    let mut lanes = [0.0; BLOCK];
    for block in blocks {
        lanes.iter_mut().zip(block).for_each(|(lane, &value)| *lane = larger(*lane, value));
    }
    lanes.iter().chain(rest).copied().fold(0.0, larger)
}

/// Unlike `f32::max`, which must allow for NaN, this is one vector instruction.
pub(super) fn larger(a: f32, b: f32) -> f32 {
    if b > a { b } else { a }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn top_agrees_with_a_full_sort() {
        let mut random = fastrand::Rng::with_seed(1);
        for k in [0, 1, 3, 10, 200, usize::MAX].repeat(20) {
            let scores: Vec<_> =
                (0..random.usize(..300)).map(|_| f32::from(random.u8(..20)) / 20.0).collect();
            let keep = |tool: usize| tool % 3 != 1;
            let mut sorted: Vec<_> = scores
                .iter()
                .copied()
                .enumerate()
                .filter(|&(tool, score)| score > 0.0 && keep(tool))
                .collect();
            sorted.sort_by(|a, b| b.1.total_cmp(&a.1));
            sorted.truncate(k);
            assert_eq!(top(&scores, k, keep), sorted);
        }
    }
}
