//! Fuzzes the readers of test reports and of metrics, and all that is concluded from them.

use std::collections::BTreeMap;

use super::diff::tests::{PathsAsListings, gate};
use super::diff::{Compared, Partition, Subject, Summary, compare, compare_rounds, merge};
use super::*;
use crate::fuzz::{Refusal, fuzz};

macro_rules! fixtures {
    ($($name:literal),*) => {
        &[$(include_str!(concat!("../../tests/fixtures/", $name))),*]
    };
}

fn is_plain(text: &str) -> bool {
    !text.contains(|c: char| c.is_control() && c != '\n' && c != '\t')
}

fn refusal(error: Error) -> Refusal {
    assert!(error.line > 0 && is_plain(&error.problem), "{error:?}");
    error.into()
}

/// A report can be stored, and the JUnit that is written from it has the same cases and verdict.
fn report(bytes: &[u8]) -> Result<(), Refusal> {
    let report = read_report("report", bytes, Default::default()).map_err(refusal)?;
    let judge = |report: &Report, xfail: &XfailList| judge(report, xfail, Evidence::Cases);
    let none = XfailList::default();
    let stored: Report = serde_json::from_str(&serde_json::to_string(&report).unwrap()).unwrap();
    assert_eq!(judge(&stored, &none).counts, judge(&report, &none).counts);
    let xfail = XfailList::from_iter([("*a*", "known"), ("*b :: *", "known")]);
    let judged = Judged::join([judge(&report.clone().after(report), &xfail)]);
    for case in &judged.cases {
        assert!(is_plain(&case.name) && is_plain(&case.message), "{case:?}");
    }
    let suite = Suite {
        name: "cell".into(),
        seconds: 1.0,
        cases: &judged.cases,
        problem: None,
        properties: Vec::new(),
    };
    let mut xml = Vec::new();
    write_junit(&[suite], &mut xml).unwrap();
    let again = judge(&read_report("merged", &xml, Default::default()).unwrap(), &none);
    assert_eq!(again.cases.len(), judged.cases.len().max(1));
    assert_eq!(again.counts.failed, judged.counts.failed + judged.counts.xpass);
    Ok(())
}

#[test]
fn junit() {
    let seeds = fixtures![
        "reports/lit.xml",
        "reports/cpython.xml",
        "reports/pytest.xml",
        "reports/ctest.xml",
        "reports/nextest.xml"
    ];
    let words = [
        "&#27;",
        "&#0;",
        "&x;",
        "<![CDATA[",
        "]]>",
        "<!--",
        "<!DOCTYPE a [<!ENTITY x 'y'>]>",
        "<testcase name='n'>",
        "</testcase>",
        "<error message='&#27;[2J'/>",
        "<testsuite><error>&#27;[2J</error></testsuite>",
    ];
    fuzz("junit", seeds, &words, report);
}

#[test]
fn tap() {
    let words = ["Bail out!", "1..0 # SKIP", "\\#", "# TODO", "not ok", "\n  ---\n", "1..2\n"];
    fuzz("tap", fixtures!["reports/perl.tap"], &words, report);
}

#[test]
fn lit() {
    fuzz("lit", fixtures!["reports/lit.json"], &["\\u001b", "\\ud800", "TIMEOUT"], report);
}

/// Whatever is read can be compared: as the base, as the head, or in rounds. The comparison can be
/// stored, and its summary is JSON that reads back.
fn metrics(seed: &str, bytes: &[u8]) -> Result<(), Refusal> {
    let read = || read_metrics("metrics", bytes, Default::default()).map_err(refusal);
    let known = || read_metrics("seed", seed.as_bytes(), Default::default()).unwrap();
    let rounds = [read()?, known(), read()?, known()];
    for row in rounds[0].measurements() {
        assert!(row.value.to_f64().is_finite() && !row.name.is_empty(), "{row:?}");
    }
    let compared = match bytes.len() % 3 {
        2 => compare_rounds(&rounds[..3], &rounds[1..]),
        base => compare(&rounds[base], &rounds[base + 1], &mut PathsAsListings, true),
    };
    compared.map(summarise).map_err(refusal)
}

fn summarise(partition: Partition) {
    let stored = serde_json::to_string(&partition).unwrap();
    let compared = ["one", "two"].map(|name| Compared {
        cell: Labels::from_iter([("part", name)]),
        head: "head".into(),
        partition: Ok(serde_json::from_str(&stored).unwrap()),
        replay: Some("replay".into()),
    });
    let summary =
        merge(Subject { heads: vec!["head".into()], ..Subject::default() }, compared.into());
    let [(_, json), (_, markdown), _] = summary.files().unwrap();
    assert!(is_plain(&markdown) && is_plain(&summary.to_terminal()));
    let limits: BTreeMap<_, _> = summary.totals.keys().map(|name| (name.clone(), 0.01)).collect();
    let read_back: Summary = serde_json::from_str(&json).unwrap();
    assert_eq!(gate(&read_back, &limits).len(), gate(&summary, &limits).len());
}

#[test]
fn json_lines() {
    let seeds = fixtures!["metrics/rows.jsonl"];
    fuzz("json-lines", seeds, &["\\u001b", "Infinity", "[]", "|"], |bytes| {
        metrics(seeds[0], bytes)
    });
}

#[test]
fn csv() {
    let seeds = fixtures!["metrics/rows.csv", "metrics/rows-semicolons.csv"];
    let words = [";", "|", "−", "1,234", "1.234,5", "sep=;\n", "inf", "tags.a"];
    fuzz("csv", seeds, &words, |bytes| metrics(seeds[0], bytes));
}

#[test]
fn harnesses() {
    let [pyperf, google, hyperfine] =
        fixtures!["metrics/pyperf.json", "metrics/google-benchmark.json", "metrics/hyperfine.json"];
    let seeds =
        &[*pyperf, &google.replace("error_occurred", "skipped").replace("error_", ""), *hyperfine];
    let words = ["Infinity", "\"error_message\": \"x\",", "\"unit\": \"byte\",", "[]"];
    fuzz("harnesses", seeds, &words, |bytes| metrics(seeds[0], bytes));
}
