//! Finds where a series of values has moved to another level and stayed there.
//! `docs/reference/statistics.md` describes the method, with the rates of the simulation below.

use std::ops::Range;

use crate::results::median;

/// How many values on each side must show a level. Each width is tried.
const WIDTHS: [usize; 2] = [3, 12];
const FEWEST: usize = WIDTHS[0];
/// Smaller shifts are not marked, however quiet the series is.
const SMALLEST: f64 = 0.005;
/// The standard deviation of a normal distribution, over the median of its successive differences.
const SIGMA_PER_DIFFERENCE: f64 = 1.0484;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Shift {
    /// The index of the first value at the new level.
    pub(super) at: usize,
    /// The new level over the old.
    pub(super) ratio: f64,
}

/// In order. A series with a value that is not positive has none.
pub(super) fn shifts(values: &[f64]) -> Vec<Shift> {
    if values.iter().any(|value| *value <= 0.0) {
        return Vec::new();
    }
    let logs = Vec::from_iter(values.iter().map(|value| value.ln()));
    let differences = Vec::from_iter(logs.windows(2).map(|pair| (pair[1] - pair[0]).abs()));
    let noise = SIGMA_PER_DIFFERENCE * median(&differences).unwrap_or(0.0);
    // A short series gives a rough idea of its noise, and so needs a wider margin.
    let margin = noise * (5.4 + 20.0 / logs.len() as f64);
    let (mut found, mut ahead) = (Vec::new(), Vec::new());
    ahead.push(0..logs.len());
    while let Some(Range { start, end }) = ahead.pop() {
        if let Some(at) = clearest(&logs[start..end], margin) {
            found.push(start + at);
            ahead.extend([start..start + at, start + at..end]);
        }
    }
    found.sort_unstable();
    // Only now is it known where each level ends.
    let ends = [&[0], &found[..], &[logs.len()]].concat();
    let measured = ends.windows(3).map(|ends| {
        let [before, after] = sides(&logs[ends[0]..ends[2]], ends[1] - ends[0], WIDTHS[1]);
        Shift { at: ends[1], ratio: (level(after) - level(before)).exp() }
    });
    measured.filter(|shift| shift.ratio.ln().abs() >= SMALLEST).collect()
}

fn sides(logs: &[f64], at: usize, width: usize) -> [&[f64]; 2] {
    [&logs[at.saturating_sub(width)..at], &logs[at..logs.len().min(at + width)]]
}

fn level(logs: &[f64]) -> f64 {
    median(logs).unwrap_or_default()
}

fn clearest(logs: &[f64], margin: f64) -> Option<usize> {
    let places = FEWEST..=logs.len().checked_sub(FEWEST)?;
    let tries = places.flat_map(|at| WIDTHS.map(|width| (at, width)));
    let scored = tries.filter_map(|(at, width)| Some((at, score(sides(logs, at, width), margin)?)));
    scored.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(at, _)| at)
}

/// How well two levels fit the sides, or `None` if the levels are too close to tell apart.
fn score([before, after]: [&[f64]; 2], margin: f64) -> Option<f64> {
    let (old, new) = (level(before), level(after));
    let error = (1.0 / before.len() as f64 + 1.0 / after.len() as f64).sqrt();
    let middle = old.midpoint(new);
    let is_at =
        |level: f64, values: &[f64]| values.iter().all(|it| (it - middle) * (level - middle) > 0.0);
    let lasts = is_at(old, &before[before.len() - FEWEST..]) && is_at(new, &after[..FEWEST]);
    // An outlier counts as no more than a value at one of the levels.
    let mean = |values: &[f64]| {
        values.iter().map(|it| it.clamp(old.min(new), old.max(new))).sum::<f64>()
            / values.len() as f64
    };
    (lasts && (new - old).abs() >= SMALLEST.max(margin * error))
        .then(|| (mean(after) - mean(before)).abs() / error)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::Rng;
    use proptest::test_runner::{RngAlgorithm, TestRng};

    use super::*;

    fn places(values: &[f64]) -> Vec<usize> {
        shifts(values).iter().map(|shift| shift.at).collect()
    }

    #[test]
    fn a_level_counts_once_three_values_hold_it() {
        assert_eq!(places(&[5., 5., 5., 5., 7., 7., 7., 5., 5., 5.]), [4, 7]);
        assert!(places(&[5., 5., 5., 5., 7., 7., 5., 5., 5., 5.]).is_empty());
        assert!(places(&[5., 5., 5., 5., 5., 5., 5., 5., 7., 7.]).is_empty());
        assert!(places(&[1000., 1000., 1000., 1001., 1001., 1001.]).is_empty());
        assert!((shifts(&[4., 4., 4., 5., 5., 5.])[0].ratio - 1.25).abs() < 1e-12);
    }

    /// Values with 1% of noise, of which one in fifty is delayed by 5% to 50%.
    fn noisy(random: &mut TestRng, count: usize) -> Vec<f64> {
        let mut uniform = || (f64::from(random.next_u32()) + 0.5) / 2f64.powi(32);
        let value = |_| {
            let normal = (-2.0 * uniform().ln()).sqrt() * (std::f64::consts::TAU * uniform()).cos();
            (0.01 * normal).exp() * if uniform() < 0.02 { 1.05 + 0.45 * uniform() } else { 1.0 }
        };
        (0..count).map(value).collect()
    }

    #[test]
    fn simulation_of_false_alarms_and_of_power() {
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[19; 32]);
        for (count, series, most_false, least_found) in
            [(10, 2000, 0.01, 0.6), (100, 1000, 0.01, 0.9), (1000, 200, 0.03, 0.9)]
        {
            let (mut alarms, mut found) = (0, [0; 2]);
            for _ in 0..series {
                let values = noisy(&mut random, count);
                alarms += u32::from(!places(&values).is_empty());
                for (found, factor) in found.iter_mut().zip([1.05, 1.1]) {
                    let mut slower = values.clone();
                    slower[count / 2..].iter_mut().for_each(|value| *value *= factor);
                    *found += u32::from(places(&slower) == [count / 2]);
                }
            }
            let [alarms, small, large] =
                [alarms, found[0], found[1]].map(|it| f64::from(it) / f64::from(series));
            println!("{count} commits: false alarms {alarms}; 5% found {small}; 10% found {large}");
            assert!(alarms <= most_false && large >= least_found);
        }
    }
}
