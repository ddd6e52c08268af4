//! Comparing, merging, gating and laying out, on small made-up collections.

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::model::digest::Digest;
use crate::model::tree::File;
use crate::results::{Error, Labels, Metrics, Number, read_metrics};

fn csv(rows: &str) -> Metrics {
    read_metrics(
        "m.csv",
        format!("name,metric,value,tags,unit,listing,better\n{rows}").as_bytes(),
        Default::default(),
    )
    .unwrap()
}

/// A listing's text is its path, with a line for each part.
pub(in crate::results) struct PathsAsListings;

impl Listings for PathsAsListings {
    type Error = Error;

    fn find(&mut self, _: Side, path: &str) -> Result<Option<File>, Error> {
        let file = File {
            digest: Digest::of(path.as_bytes()),
            size: path.len() as u64,
            executable: false,
        };
        Ok((path != "absent").then_some(file))
    }

    fn read(&mut self, _: Side, path: &str) -> Result<Option<Vec<u8>>, Error> {
        Ok((path != "absent").then(|| path.replace('/', "\n").into()))
    }
}

/// The reasons for which `fail_above` alone fails a diff of recipe format 1.
pub(in crate::results) fn gate(
    summary: &Summary,
    fail_above: &BTreeMap<String, f64>,
) -> Vec<String> {
    let fail_row_above = &BTreeMap::new();
    Gates { fail_above, fail_row_above, max_differing: None, max_missing: None, is_strict: false }
        .tripped(summary)
}

fn partition(base: &str, head: &str) -> Result<Partition, Error> {
    compared(base, head, false)
}

fn compared(base: &str, head: &str, is_detailed: bool) -> Result<Partition, Error> {
    let compared = compare(&csv(base), &csv(head), &mut PathsAsListings, is_detailed)?;
    Ok(serde_json::from_str(&serde_json::to_string(&compared).unwrap()).unwrap())
}

fn summary(partitions: Vec<(&str, &str, Result<Partition, String>)>) -> Summary {
    let subject = Subject {
        axis: "jit".into(),
        base: "main".into(),
        heads: vec!["change".into()],
        group: vec!["target".into()],
        ..Subject::default()
    };
    let compared = partitions.into_iter().map(|(target, collection, partition)| Compared {
        cell: Labels::from_iter([("target", target), ("collection", collection)]),
        head: "change".into(),
        partition,
        replay: None,
    });
    merge(subject, compared.collect())
}

fn single(base: &str, head: &str) -> Summary {
    summary(vec![("x64", "c", Ok(partition(base, head).unwrap()))])
}

fn example() -> Summary {
    let sqlite = partition(
        "exec,size,1000,opt=full,bytes,push/add/ret\nexec,size,2000,opt=min\nfree,size,10,opt=full\ngone,size,77,opt=full",
        "exec,size,1100,opt=full,bytes,push/mul/ret\nexec,size,1950,opt=min\nfree,size,10,opt=full\nnew,size,99,opt=min",
    );
    let regex = || Ok(partition("match,size,40,opt=full", "match,size,50,opt=full").unwrap());
    summary(vec![
        ("x64", "sqlite", Ok(sqlite.unwrap())),
        ("arm64", "sqlite", Err("replay failed".into())),
        ("x64", "regex", regex()),
        ("arm64", "regex", regex()),
    ])
}

#[test]
fn totals_count_only_rows_that_both_sides_have() {
    let summary = example();
    let [(_, text), ..] = summary.files().unwrap();
    let json: serde_json::Value = serde_json::from_str(&text).unwrap();
    let size = &json["totals"]["size"];
    let fields = ["base", "head", "improved", "regressed", "same", "only_base", "only_head"];
    assert_eq!(json!(fields.map(|field| &size[field])), json!([3090, 3160, 1, 3, 1, 1, 1]));
    assert_eq!(size["tags"]["opt"]["min"]["improved_by"], 50);
    assert_eq!(json["comparisons"][1]["group"], json!({"target": "arm64"}));
    assert_eq!(serde_json::from_str::<Summary>(&text).unwrap(), summary);
}

#[test]
fn a_summary_reads_well() {
    insta::assert_snapshot!("terminal", example().to_terminal());
    insta::assert_snapshot!("markdown", example().to_markdown());
}

#[test]
fn large_integers_add_up_exactly() {
    let summary = single("a,n,9007199254740993\nb,n,2", "a,n,9007199254740992\nb,n,2");
    assert_eq!(summary.totals["n"].base, Number::Integer(9_007_199_254_740_995));
    assert_eq!(summary.totals["n"].improved, 1);
}

#[test]
fn units_must_agree_between_sides_and_between_partitions() {
    let error = partition("a,t,1,,s", "a,n,1\na,t,1,,ms").unwrap_err();
    assert_eq!(error.to_string(), "m.csv:3: `t` is in `ms` here, but in `s` at m.csv:2");
    let in_unit = |unit: &str| Ok(partition(&format!("a,t,1,,{unit}"), "a,t,2").unwrap());
    let summary = summary(vec![("x64", "a", in_unit("s")), ("x64", "b", in_unit("ms"))]);
    assert_eq!(summary.failed[0].reason, "`t` is in `ms` here, but in `s` in other partitions");
    assert_eq!(summary.totals["t"].regressed, 1);
}

#[test]
fn a_gate_trips_only_beyond_its_limit_and_in_the_worse_direction() {
    let trips = |base: &str, head: &str| -> Vec<String> {
        let limits = BTreeMap::from([("m".to_owned(), 0.7 / 100.0)]);
        gate(&single(base, head), &limits)
    };
    assert!(trips("a,m,1000", "a,m,1007\nnew,m,500").is_empty());
    assert_eq!(
        trips("a,m,1000", "a,m,1008"),
        ["`m` of `change` changed by +0.80%; `fail_above` allows it to worsen by 0.7%"]
    );
    assert!(trips("a,m,1000,,,,higher", "a,m,2000,,,,higher").is_empty());
    assert_eq!(trips("a,m,1000,,,,higher", "a,m,900,,,,higher").len(), 1);
    assert_eq!(trips("a,m,0", "a,m,1").len(), 1);
    assert!(trips("a,m,1", "a,other,1")[0].contains("share no row"));
}

#[test]
fn outputs_stay_small_and_names_stay_text() {
    let side = |step: usize| -> String {
        let listing = |row: usize| {
            if row > 95 { vec![format!("mov {step}"); 400].join("/") } else { String::new() }
        };
        (0..100)
            .map(|row| {
                format!("<img>{}{row},m,{},,,{}\n", "|".repeat(900), 1 + row * step, listing(row))
            })
            .collect()
    };
    let compared = partition(&side(1), &side(2)).unwrap();
    let example = &compared.metrics["m"].highlights.regressions.examples[0];
    assert_eq!(example.diff.as_ref().unwrap().lines().count(), 250);
    for groups in [1, 400] {
        let targets: Vec<String> = (0..groups).map(|target| target.to_string()).collect();
        let comment =
            summary(targets.iter().map(|it| (it.as_str(), "c", Ok(compared.clone()))).collect())
                .to_comment();
        assert!(comment.len() < 65_000 && comment.contains("| m |"));
        assert!(!comment.contains("<img>") && !comment.contains("||"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        rng_seed: proptest::test_runner::RngSeed::Fixed(5),
        ..ProptestConfig::default()
    })]

    #[test]
    fn neither_row_order_nor_partitioning_changes_the_result(
        values in prop::collection::vec((0..300u32, 0..300u32), 1..90),
    ) {
        let compared = |rows: &[usize]| {
            let side = |pick: fn(&(u32, u32)) -> u32| -> String {
                let row = |&row: &usize| format!("f{row},n,{0},t={1}\nf{row},x,{0}.1,t={1}\n", pick(&values[row]), row % 3);
                rows.iter().map(row).collect()
            };
            self::compared(&side(|pair| pair.0), &side(|pair| pair.1), true).unwrap()
        };
        let rows: Vec<usize> = (0..values.len()).collect();
        let reversed: Vec<usize> = rows.iter().rev().copied().collect();
        prop_assert_eq!(compared(&rows), compared(&reversed));

        let whole = summary(vec![("x64", "c", Ok(compared(&rows)))]);
        let split = summary(rows.chunks(25).map(|rows| ("x64", "c", Ok(compared(rows)))).collect());
        let [mut one, mut other] = [&whole, &split].map(|it| it.totals["n"].clone());
        // A sum of logarithms depends on the partitions in its last bits.
        let logs = [&mut one, &mut other].map(|total| {
            total.tags.values_mut().flat_map(BTreeMap::values_mut).for_each(|it| it.details = None);
            std::mem::take(&mut total.details.as_mut().unwrap().log_ratio_sum).to_f64()
        });
        prop_assert!((logs[0] - logs[1]).abs() < 1e-9);
        prop_assert_eq!(one, other);
        prop_assert_eq!(&whole.comparisons[0].highlights, &split.comparisons[0].highlights);
        let expected: i128 = values.iter().map(|pair| i128::from(pair.1)).sum();
        prop_assert_eq!(whole.totals["n"].head, Number::Integer(expected));
    }
}
