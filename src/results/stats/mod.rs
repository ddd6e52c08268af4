//! Decides whether benchmarks changed. `docs/reference/statistics.md` describes the method.
//!
//! The unit of evidence is a round: the logarithm of head over base, both measured moments apart,
//! so that drift cancels. Samples within one process are not independent, and only give a round
//! its value.

mod special;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::special::{critical_t, digamma, invert_falling, trigamma, two_sided_p};
use super::Better;
use super::number::median;

/// The chance of any false alarm that a family of tests is allowed.
pub(super) const LEVEL: f64 = 0.01;
pub(super) const FEWEST_ROUNDS: usize = 3;
/// A round this many robust standard deviations from the median was disturbed.
const OUTLIER_DISTANCE: f64 = 5.0;
/// The standard deviation of a normal distribution, over its median absolute deviation.
const SIGMA_PER_MAD: f64 = 1.4826;
/// Fewer benchmarks than this say too little about typical noise.
const FEWEST_TO_POOL: usize = 3;
/// The others' noise counts at most this many times as much as a benchmark's own.
const MOST_BORROWED: f64 = 2.0;

/// Head over base, with the interval that the verdict rests on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Estimate {
    /// Absent only if no round has a positive value on both sides.
    pub(crate) ratio: Option<f64>,
    /// Absent with too few rounds.
    pub(crate) interval: Option<[f64; 2]>,
    /// Not corrected for the number of tests; the interval and the verdict are.
    pub(crate) p: Option<f64>,
    pub(crate) verdict: Conclusion,
    /// The rounds that count, which leaves out the outliers.
    pub(crate) rounds: usize,
    pub(crate) outliers: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Conclusion {
    Improved,
    Regressed,
    /// No change was shown; the interval says how large a one could have been missed.
    Same,
    NotEnoughData,
}

impl Conclusion {
    /// A change of no more than `margin` counts as none.
    pub(super) fn of(change: f64, margin: f64, better: Better) -> Self {
        match better.worsening(change) {
            worse if worse > margin => Self::Regressed,
            worse if worse < -margin => Self::Improved,
            _ => Self::Same,
        }
    }
}

/// One benchmark's logarithms of head over base, by round.
#[derive(Debug, Clone)]
pub(super) struct LogRatios {
    /// `None` where a side lacks the round, or it is an outlier.
    rounds: Vec<Option<f64>>,
    outliers: usize,
}

/// A variance and its degrees of freedom.
#[derive(Debug, Clone, Copy)]
pub(super) struct Noise {
    variance: f64,
    freedom: f64,
}

impl LogRatios {
    pub(super) fn new(base: &[Option<f64>], head: &[Option<f64>]) -> Self {
        let log_ratio = |pair: (&Option<f64>, &Option<f64>)| match ((*pair.0)?, (*pair.1)?) {
            (base, head) if base == head => Some(0.0),
            (base, head) => (base > 0.0 && head > 0.0).then(|| head.ln() - base.ln()),
        };
        Self { rounds: base.iter().zip(head).map(log_ratio).collect(), outliers: 0 }
    }

    /// A paired t-test at `level`, whose variance leans on the `typical` one.
    pub(super) fn estimate(&self, typical: Option<Noise>, level: f64, better: Better) -> Estimate {
        let kept = self.kept();
        let noise =
            Noise::of(&kept).map(|own| typical.map_or(own, |typical| own.pooled_with(typical)));
        Estimate { outliers: self.outliers, ..test(mean(&kept), kept.len(), noise, level, better) }
    }

    fn kept(&self) -> Vec<f64> {
        self.rounds.iter().flatten().copied().collect()
    }

    /// The median, and a standard deviation that outliers do not move.
    fn centre_and_spread(&self) -> Option<(f64, f64)> {
        let kept = self.kept();
        let centre = median(&kept)?;
        let distances: Vec<f64> = kept.iter().map(|value| (value - centre).abs()).collect();
        Some((centre, SIGMA_PER_MAD * median(&distances)?))
    }

    fn drop_outliers(&mut self, least_spread: f64) {
        let Some((centre, spread)) = self.centre_and_spread() else { return };
        let limit = OUTLIER_DISTANCE * spread.max(least_spread);
        // A coarse clock makes most rounds equal; the others are then all that shows its noise.
        if limit < 1e-12 {
            return;
        }
        let count = self.kept().len();
        let at_most = (count * 3 / 10).min(count.saturating_sub(4) / 2);
        let distance = |round: &Option<f64>| round.map_or(0.0, |value| (value - centre).abs());
        let mut far: Vec<_> =
            self.rounds.iter_mut().filter(|round| distance(round) > limit).collect();
        far.sort_by(|a, b| distance(b).total_cmp(&distance(a)));
        for round in far.into_iter().take(at_most) {
            *round = None;
            self.outliers += 1;
        }
    }
}

/// Drops the outliers of benchmarks that share a metric, and returns their typical noise.
pub(super) fn prepare(benchmarks: &mut [LogRatios]) -> Option<Noise> {
    // A benchmark whose rounds happen to lie close together must not lose its ordinary ones.
    let spreads = benchmarks.iter().filter_map(LogRatios::centre_and_spread);
    let typical_spread = median(&spreads.map(|(_, spread)| spread).collect::<Vec<_>>())?;
    for benchmark in &mut *benchmarks {
        benchmark.drop_outliers(typical_spread);
    }
    let noises = benchmarks.iter().filter_map(|benchmark| Noise::of(&benchmark.kept()));
    Noise::typical(&noises.filter(|noise| noise.variance > 1e-24).collect::<Vec<_>>())
}

/// The geometric mean of the benchmarks' ratios. Its noise is that of whole rounds, since what
/// disturbs one benchmark of a round may disturb them all.
pub(super) fn geometric_mean(benchmarks: &[&LogRatios], level: f64, better: Better) -> Estimate {
    let mut measured: Vec<(&LogRatios, f64)> = (benchmarks.iter())
        .filter_map(|&benchmark| Some((benchmark, mean(&benchmark.kept())?)))
        .collect();
    // Benchmarks with too few rounds would move the mean without widening its interval.
    let has_enough = |(benchmark, _): &(&LogRatios, f64)| benchmark.kept().len() >= FEWEST_ROUNDS;
    let decidable = measured.iter().any(has_enough);
    if decidable {
        measured.retain(has_enough);
    }
    let residual_of = |round: usize| {
        let residuals =
            measured.iter().filter_map(|(it, centre)| Some((*it.rounds.get(round)?)? - centre));
        mean(&residuals.collect::<Vec<_>>())
    };
    let rounds = measured.iter().map(|(benchmark, _)| benchmark.rounds.len()).max().unwrap_or(0);
    let residuals: Vec<f64> = (0..rounds).filter_map(residual_of).collect();
    let centre = mean(&measured.iter().map(|(_, centre)| *centre).collect::<Vec<_>>());
    test(centre, residuals.len(), Noise::of(&residuals).filter(|_| decidable), level, better)
}

fn test(
    centre: Option<f64>,
    rounds: usize,
    noise: Option<Noise>,
    level: f64,
    better: Better,
) -> Estimate {
    // The bound keeps an absurd interval finite, which JSON needs.
    let ratio = |log: f64| log.clamp(-700.0, 700.0).exp();
    let mut estimate = Estimate {
        ratio: centre.map(ratio),
        interval: None,
        p: None,
        verdict: Conclusion::NotEnoughData,
        rounds,
        outliers: 0,
    };
    if let Some((centre, noise)) = centre.zip(noise) {
        let error = (noise.variance / rounds as f64).sqrt();
        let margin = critical_t(level, noise.freedom) * error;
        estimate.interval = Some([ratio(centre - margin), ratio(centre + margin)]);
        estimate.p =
            Some(if centre == 0.0 { 1.0 } else { two_sided_p(centre / error, noise.freedom) });
        estimate.verdict = Conclusion::of(centre, margin, better);
    }
    estimate
}

impl Noise {
    fn of(values: &[f64]) -> Option<Self> {
        if values.len() < FEWEST_ROUNDS {
            return None;
        }
        let (centre, freedom) = (mean(values)?, (values.len() - 1) as f64);
        let squares: f64 = values.iter().map(|value| (value - centre).powi(2)).sum();
        Some(Self { variance: squares / freedom, freedom })
    }

    /// The prior of a moderated t-test, fitted to the moments of the log variances. The more the
    /// benchmarks' noise differs beyond chance, the fewer degrees of freedom it gets.
    fn typical(noises: &[Noise]) -> Option<Self> {
        if noises.len() < FEWEST_TO_POOL {
            return None;
        }
        let each = |f: &dyn Fn(&Noise) -> f64| noises.iter().map(f).collect::<Vec<f64>>();
        let bias = |freedom: f64| digamma(freedom / 2.0) - (freedom / 2.0).ln();
        let logs = each(&|noise| noise.variance.ln() - bias(noise.freedom));
        let by_chance = mean(&each(&|noise| trigamma(noise.freedom / 2.0)))?;
        let beyond_chance = Self::of(&logs)?.variance - by_chance;
        let most = MOST_BORROWED * mean(&each(&|noise| noise.freedom))?;
        let freedom = (2.0 * invert_falling(trigamma, beyond_chance)).min(most);
        Some(Self { variance: (mean(&logs)? + bias(freedom)).exp(), freedom })
    }

    fn pooled_with(self, other: Self) -> Self {
        let freedom = self.freedom + other.freedom;
        let squares = self.variance * self.freedom + other.variance * other.freedom;
        Self { variance: squares / freedom, freedom }
    }
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}
