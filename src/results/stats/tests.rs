//! The numbers against SciPy's, which `tests/fixtures/scipy_reference.py` wrote down.

use super::*;

#[derive(Deserialize)]
struct Reference {
    /// Degrees of freedom, t, and the two-sided p.
    tails: Vec<[f64; 3]>,
    suites: Vec<Suite>,
}

#[derive(Deserialize)]
struct Suite {
    benchmarks: Vec<Measured>,
    geomean: Expected,
}

#[derive(Deserialize)]
struct Measured {
    base: Vec<Option<f64>>,
    head: Vec<Option<f64>>,
    expected: Expected,
}

/// The ratio, the two ends of its interval, and p.
type Expected = [f64; 4];

fn reference() -> Reference {
    serde_json::from_str(include_str!("../../../tests/fixtures/scipy_reference.json")).unwrap()
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found / expected - 1.0).abs() < 1e-7, "{found} is not {expected}");
}

#[track_caller]
fn assert_matches(estimate: Estimate, expected: Expected) {
    let [low, high] = estimate.interval.unwrap();
    let found = [estimate.ratio.unwrap(), low, high, estimate.p.unwrap()];
    found.into_iter().zip(expected).for_each(|(found, expected)| assert_close(found, expected));
    assert_eq!(estimate.verdict == Conclusion::Same, low <= 1.0 && 1.0 <= high);
}

#[test]
fn students_t_agrees_with_scipy() {
    for [freedom, t, p] in reference().tails {
        assert_close(two_sided_p(t, freedom), p);
        assert_close(critical_t(p, freedom), t);
    }
}

#[test]
fn ratios_and_intervals_agree_with_scipy() {
    for suite in reference().suites {
        let mut ratios: Vec<_> =
            suite.benchmarks.iter().map(|it| LogRatios::new(&it.base, &it.head)).collect();
        let typical = prepare(&mut ratios);
        let level = LEVEL / ratios.len() as f64;
        for (ratios, benchmark) in ratios.iter().zip(&suite.benchmarks) {
            assert_matches(ratios.estimate(typical, level, Better::Lower), benchmark.expected);
        }
        assert_matches(
            geometric_mean(&Vec::from_iter(&ratios), LEVEL, Better::Lower),
            suite.geomean,
        );
    }
}

#[test]
fn counts_without_noise_get_a_verdict() {
    let verdict = |base: f64, head: f64, better| {
        let mut ratios = [LogRatios::new(&[Some(base); 3], &[Some(head); 3])];
        let typical = prepare(&mut ratios);
        ratios[0].estimate(typical, LEVEL, better).verdict
    };
    assert_eq!(verdict(0.0, 0.0, Better::Lower), Conclusion::Same);
    assert_eq!(verdict(1000.0, 1001.0, Better::Lower), Conclusion::Regressed);
    assert_eq!(verdict(1000.0, 1001.0, Better::Higher), Conclusion::Improved);
    assert_eq!(verdict(0.0, 1.0, Better::Lower), Conclusion::NotEnoughData);
}
