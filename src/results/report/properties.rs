//! The verdict on random tries, held against the table of `docs/reference/test-reports.md`.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use super::cases::Case;
use super::*;
use crate::model::fault::Fault;

const NAMES: [&str; 3] = ["a", "b", "c"];

/// What a script did in one try.
#[derive(Clone, Debug)]
struct Run {
    /// `None` if it was killed.
    status: Option<i32>,
    /// A TAP result for each name that it ran, or `None` if it wrote no report.
    results: Option<[Option<&'static str>; 3]>,
    is_cut_off: bool,
}

const OK: &str = "ok - NAME";
const NOT_OK: &str = "not ok - NAME";
const SKIP: &str = "ok - NAME # SKIP";
const TODO: &str = "not ok - NAME # TODO";

impl Run {
    fn lines(&self) -> Vec<(&str, &str)> {
        let results = NAMES.into_iter().zip(self.results.unwrap_or_default());
        results.filter_map(|(name, result)| Some((name, result?))).collect()
    }

    fn report(&self) -> Report {
        let lines = self.lines();
        let mut text = format!("1..{}\n", lines.len() + usize::from(self.is_cut_off));
        text.extend(lines.iter().map(|(name, result)| result.replace("NAME", name) + "\n"));
        let text = if text == "1..0\n" { "<testsuite/>" } else { &text };
        let file = match self.results {
            Some(_) => read_report("r", text.as_bytes(), RecipeFormat::Two).unwrap(),
            None => Report::unreadable("it wrote no report"),
        };
        let ending = self.status.map_or(Ending::Stopped(Fault::step("killed")), Ending::Exited);
        Report::of_files(vec![("r", file)]).ended(ending)
    }
}

fn run() -> impl Strategy<Value = Run> {
    let odd = select(vec![None, Some(2), Some(3), Some(127), Some(139)]);
    let status = prop_oneof![3 => Just(Some(0)), 2 => Just(Some(1)), 2 => odd];
    let result = select(vec![Some(OK), Some(OK), Some(NOT_OK), Some(SKIP), Some(TODO), None]);
    let results = proptest::option::weighted(0.9, proptest::array::uniform3(result));
    (status, results, proptest::bool::weighted(0.1)).prop_map(|(status, results, is_cut_off)| Run {
        status,
        results,
        is_cut_off,
    })
}

/// The table, written for plainness.
fn should_pass(runs: &[Run], xfail: &[&str], evidence: Evidence) -> bool {
    let last = runs.last().unwrap();
    let lines = last.lines();
    let failures = lines.iter().filter(|(_, result)| *result == NOT_OK).count() as i32;
    let is_ordinary = |status| status == 0 || failures > 0 && [1, failures].contains(&status);
    let has_enough = match runs.len() {
        1 => evidence == Evidence::Shard || !lines.is_empty(),
        _ => lines.iter().any(|(_, result)| *result != SKIP),
    };
    let is_expected = |name: &&str| {
        let mut all = runs.iter().flat_map(Run::lines);
        match all.rfind(|(it, result)| it == name && *result != SKIP) {
            Some((_, OK)) => !xfail.contains(name),
            Some((_, NOT_OK)) => xfail.contains(name),
            _ => true,
        }
    };
    last.status.is_some_and(is_ordinary)
        && last.results.is_some()
        && !last.is_cut_off
        && has_enough
        && NAMES.iter().all(is_expected)
}

fn config() -> ProptestConfig {
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(15), None);
    ProptestConfig { cases: 4000, rng_seed, failure_persistence, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_verdict_follows_the_table(
        runs in vec(run(), 1..4),
        known in subsequence(&NAMES, 0..=2),
        evidence in select(vec![Evidence::Cases, Evidence::Shard]),
    ) {
        let xfail = XfailList::from_iter(known.iter().map(|&name| (name, "")));
        let report = runs.iter().map(Run::report).reduce(|before, next| next.after(before)).unwrap();
        let judged = judge(&report, &xfail, evidence);
        prop_assert_eq!(judged.fault.is_none(), should_pass(&runs, &known, evidence), "{:?}", judged);

        let stored = serde_json::from_str(&serde_json::to_string(&report).unwrap()).unwrap();
        prop_assert_eq!(&judge(&stored, &xfail, evidence), &judged);
        if judged.fault.is_none() {
            let alone = judge(&runs.last().unwrap().report(), &xfail, evidence);
            prop_assert_eq!(alone.fault, None, "an earlier try has helped the last");
            prop_assert_eq!(judged.counts.flaky > 0, runs.len() > 1);
            prop_assert_eq!(judged.counts.failed + judged.counts.xpass, 0);
        }
    }

    #[test]
    fn without_a_report_the_last_status_decides(runs in vec(run(), 1..4)) {
        let bare = |run: &Run| Report::default().ended(run.report().ending.unwrap());
        let report = runs.iter().map(bare).reduce(|before, next| next.after(before)).unwrap();
        let judged = judge(&report, &XfailList::from_iter([("*", "")]), Evidence::Status);
        let has_passed = runs.last().unwrap().status == Some(0);
        prop_assert_eq!(judged.fault.is_none(), has_passed);
        prop_assert_eq!(judged.counts.flaky == 1, has_passed && runs.len() > 1);
    }

    #[test]
    fn the_index_finds_what_trying_each_pattern_finds(
        patterns in vec(vec(select(vec!["a", "é", "/", ".", "*", "**", "?", "[a]", "{a,é}"]), 1..4), 1..4),
        name in vec(select(vec!["a", "é", "/", ".", "[a]"]), 1..4),
    ) {
        let (patterns, name) = (Vec::from_iter(patterns.iter().map(|it| it.concat())), name.concat());
        // A set of globs takes `..` for no file name, so that `*.` does not match it.
        prop_assume!(name.rsplit('/').next() != Some(".."));
        let matches = |&entry: &usize| {
            let glob = crate::model::glob::parse(&patterns[entry]);
            patterns[entry] == name || glob.is_ok_and(|it| it.compile_matcher().is_match(&name))
        };
        let list = XfailList::from_iter(patterns.iter().map(|pattern| (&**pattern, "")));
        let mut found = list.matching(&Case::new(&name, Outcome::Failed, 0.0, ""), "");
        found.sort();
        found.dedup();
        prop_assert_eq!(found, Vec::from_iter((0..patterns.len()).filter(matches)));
    }
}
