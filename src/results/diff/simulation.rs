//! How often the statistics are wrong, on seeded data from a machine that drifts and stumbles.
//! `docs/reference/statistics.md` quotes the rates that these tests print.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use super::compare::Rounds;
use super::tests::gate;
use super::*;
use crate::results::{Conclusion, Labels, read_metrics};

const RUNS: usize = 1000;
const ROUNDS: usize = 10;
/// The share of measurements that something slows down by 5% to 50%.
const OUTLIERS: f64 = 0.02;

/// SplitMix64, so that a seed means the same whatever the version of any library.
struct Random(u64);

impl Random {
    fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (((mixed ^ mixed >> 31) >> 11) as f64 + 0.5) / (1u64 << 53) as f64
    }

    fn normal(&mut self) -> f64 {
        (-2.0 * self.uniform().ln()).sqrt() * (TAU * self.uniform()).cos()
    }
}

/// One run, in which the head's first benchmark takes `slowdown` times as long. Each benchmark has
/// one of the `noises` in every measurement, and the machine slows by 5% from start to end.
fn simulate(random: &mut Random, noises: &[f64], slowdown: f64) -> Summary {
    let mut partition = Partition::default();
    let benchmarks = &mut partition.metrics.entry("time".to_owned()).or_default().benchmarks;
    for (index, noise) in noises.iter().enumerate() {
        let mut measure = |slot: usize, factor: f64| {
            let drift = 1.0 + 0.05 * slot as f64 / (2 * ROUNDS) as f64;
            let stumble =
                if random.uniform() < OUTLIERS { 1.05 + 0.45 * random.uniform() } else { 1.0 };
            Some(factor * drift * stumble * (noise * random.normal()).exp())
        };
        let factor = if index == 0 { slowdown } else { 1.0 };
        let base = (0..ROUNDS).map(|round| measure(2 * round + round % 2, 1.0)).collect();
        let head = (0..ROUNDS).map(|round| measure(2 * round + 1 - round % 2, factor)).collect();
        benchmarks.push(Rounds {
            row: RowName::new(&index.to_string(), &Labels::default()),
            base,
            head,
        });
    }
    summarise(partition)
}

fn summarise(partition: Partition) -> Summary {
    let subject = Subject { heads: vec!["head".into()], ..Subject::default() };
    merge(
        subject,
        vec![Compared {
            cell: Labels::default(),
            head: "head".into(),
            partition: Ok(partition),
            replay: None,
        }],
    )
}

fn percent_of_runs(mut happens: impl FnMut(&mut Random) -> bool) -> f64 {
    let mut random = Random(6);
    100.0 * (0..RUNS).filter(|_| happens(&mut random)).count() as f64 / RUNS as f64
}

#[test]
fn a_program_rarely_differs_from_itself() {
    let mixed: Vec<f64> = (0..20).map(|step| 0.002 * 1.2f64.powi(step)).collect();
    for (kind, noises) in [("1%", vec![0.01]), ("1%", vec![0.01; 20]), ("0.2% to 6%", mixed)] {
        let rate = percent_of_runs(|random| {
            let total = &simulate(random, &noises, 1.0).totals["time"];
            total.improved + total.regressed > 0
                || total.geomean.unwrap().verdict != Conclusion::Same
        });
        println!("{} benchmarks, noise {kind}: a change in {rate}% of runs", noises.len());
        assert!(rate <= 5.0);
    }
}

#[test]
fn three_percent_under_one_percent_of_noise_is_found() {
    for count in [1, 20] {
        let rate = percent_of_runs(|random| {
            let summary = simulate(random, &vec![0.01; count], 1.03);
            summary.comparisons[0].benchmarks[0].estimate.verdict == Conclusion::Regressed
        });
        println!("one of {count} benchmarks is 3% slower: found in {rate}% of runs");
        assert!(rate >= 95.0);
    }
}

/// A bench with one benchmark, given each round's samples.
fn measured(base: &[&str], head: &[&str]) -> Summary {
    let side = |rounds: &[&str]| -> Vec<_> {
        let file = |samples| format!("name,metric,samples\nb,time,{samples}");
        rounds
            .iter()
            .map(|samples| read_metrics("m", file(samples).as_bytes(), Default::default()).unwrap())
            .collect()
    };
    summarise(compare_rounds(&side(base), &side(head)).unwrap())
}

#[test]
fn many_samples_in_few_rounds_are_not_enough_data() {
    let (fast, slow) = ("1 ".repeat(500), "2 ".repeat(300));
    let summary = measured(&[&fast, &fast], &[&slow, &slow]);
    let estimate = summary.comparisons[0].benchmarks[0].estimate;
    assert_eq!((estimate.ratio, estimate.verdict), (Some(2.0), Conclusion::NotEnoughData));
    assert!(summary.to_terminal().contains("not enough data"));
    assert!(gate(&summary, &BTreeMap::from([("time".to_owned(), 0.01)])).is_empty());
}

#[test]
fn a_gate_trips_only_on_a_significant_change() {
    let limits = BTreeMap::from([("time".to_owned(), 0.02)]);
    let base = ["100", "101 99 100", "100", "102", "100"];
    assert!(gate(&measured(&base, &["90", "140", "105", "130", "95"]), &limits).is_empty());
    assert!(gate(&measured(&base, &["101", "101", "101", "103", "101"]), &limits).is_empty());
    let slower = measured(&base, &["110 111", "109", "110", "113", "111"]);
    assert_eq!(gate(&slower, &limits).len(), 1);
    assert_eq!(
        serde_json::from_str::<Summary>(&slower.files().unwrap()[0].1).unwrap().totals["time"]
            .regressed,
        1
    );
}
