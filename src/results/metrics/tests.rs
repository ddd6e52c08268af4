//! Metrics files as programs and spreadsheets write them.

use super::rows::Measurement;
use super::*;

macro_rules! fixture {
    ($name:literal) => {
        include_str!(concat!("../../../tests/fixtures/metrics/", $name))
    };
}

fn rows(bytes: impl AsRef<[u8]>) -> Vec<String> {
    let metrics = read_metrics("m", bytes.as_ref(), RecipeFormat::One).unwrap();
    let describe = |row: Measurement<'_>| {
        let unit = row.scale.unit.as_deref().unwrap_or("-");
        let (value, count) = (row.value, row.samples.len());
        format!("{} {} [{}] {value} {unit} n={count}", row.name, row.metric, row.tags)
    };
    metrics.measurements().map(describe).collect()
}

fn error(text: &str) -> String {
    read_metrics("m", text.as_bytes(), RecipeFormat::Two).unwrap_err().to_string()
}

#[test]
fn json_lines_and_every_kind_of_csv_agree() {
    let expected = rows(concat!(
        r#"{"name": "größe", "metric": "size", "value": 1234.5, "unit": "B", "tags": {"o": 2, "a": "x"}}"#,
        "\r\n\r\n",
        r#"{"name": "a,b", "metric": "size", "value": 48112, "more": true}"#,
    ));
    assert_eq!(expected, ["größe size [a=x, o=2] 1,234 B n=0", "a,b size [] 48,112 B n=0"]);
    for csv in [
        "name,metric,value,unit,tags\ngröße,size,1234.5,B,o=2;a=x\n\"a,b\",size,48112,,",
        "sep=;\r\nName;Metric;Value;Unit;Tags.o;TAGS.a\r\ngröße;size;1.234,5;B;2;x\r\n;;;\r\na,b;size;48.112;B",
        "Sizes\r\rvalue\tname\tmetric\tunit\ttags\r1 234,5\tgröße\tsize\tB\ta=x, o=2\r48112\ta,b\tsize",
        "name,metric,value,unit,tags,\ngröße, size ,\"1,234.5\",B,\"{\"\"a\"\":\"\"x\"\",\"\"o\"\":2}\",\n\"a,b\",size,4.8112E+04",
    ] {
        let marked = format!("\u{feff}{csv}");
        assert_eq!(rows(csv), expected, "{csv}");
        assert_eq!(rows(&marked), expected);
        assert_eq!(
            rows(marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
            expected
        );
        assert_eq!(rows(encoding_rs::WINDOWS_1252.encode(csv).0), expected);
    }
}

#[test]
fn a_metric_in_two_spellings_gets_a_warning() {
    let warning = |other: &str| {
        let csv = format!("name,metric,value\na,größe,1\nb,{other},2");
        read_metrics("m", csv.as_bytes(), RecipeFormat::Two).unwrap().warning
    };
    for other in ["Größe", "größe.", "gro\u{308}ße", "ｇröße"] {
        let start = format!("m:3: `{other}` is another metric than `größe` on line 2");
        assert!(warning(other).unwrap().to_string().starts_with(&start));
    }
    assert_eq!([warning("größe"), warning("größe%")], [None, None]);
}

#[test]
fn samples_stand_for_their_median() {
    let expected = ["a t [] 2 - n=3"];
    assert_eq!(rows(r#"{"name": "a", "metric": "t", "samples": [9, 1, 2]}"#), expected);
    assert_eq!(rows("name;metric;samples\na;t;9,5 1 2"), expected);
}

#[test]
fn harnesses_are_read_in_seconds() {
    assert_eq!(rows(fixture!("pyperf.json")), ["sum time [] 1.135e-6 seconds n=4"]);
    assert_eq!(
        rows(fixture!("hyperfine.json")),
        ["sleep 0.001 time [] 0.003277 seconds n=3", "sleep 0.002 time [] 0.003846 seconds n=3"]
    );
    let google = fixture!("google-benchmark.json");
    assert_eq!(error(google), "m:130: the benchmark `broken` failed: no input");
    let skipped =
        google.replace("error_occurred", "skipped").replace("error_message", "skip_message");
    assert_eq!(
        rows(skipped.replace("4.6930896463316203e-03", "NaN")),
        ["parse time [] 5.946e-8 seconds n=2", "parse cpu_time [] 3.688e-8 seconds n=2"]
    );
}

#[test]
fn a_bad_json_row_names_file_and_line() {
    let first =
        r#"{"name": "a", "metric": "t", "value": 1, "unit": "s", "tags": {"x": "1", "y": "2"}}"#;
    for (rest, problem) in [
        (r#""value": 2, "tags": {"y": 2, "x": 1}}"#, "`a` has this `t` on line 1 already"),
        (r#""value": NaN}"#, "NaN cannot be compared"),
        (r#""value": -nan}"#, "NaN cannot be compared"),
        (r#""samples": [1, -Infinity]}"#, "infinity cannot be compared"),
        (r#""value": null}"#, "`a` needs a `value` or some `samples`"),
        (r#""value": "1"}"#, r#"invalid type: string "1", expected a number"#),
        (r#""value": 1, "unit": "ms"}"#, "`t` is in `ms` here, but in `s` in the rows before"),
        (r#""value": 1, "better": "higher"}"#, "`t` is better higher here, but better lower"),
        (r#""value": 1, "listing": "a/../../b"}"#, "the listing `a/../../b` must be a path inside"),
        (
            r#""value": 1, "listing": "/etc/passwd"}"#,
            "the listing `/etc/passwd` must be a path inside",
        ),
        ("\"value\": 1\n{}", "expected `,` or `}`"),
    ] {
        let found = error(&format!("{first}\n\n{{\"name\": \"a\", \"metric\": \"t\", {rest}\n"));
        assert!(found.starts_with(&format!("m:3: {problem}")), "{found}");
    }
}

#[test]
fn a_bad_csv_row_names_file_and_line() {
    for (csv, start) in [
        ("name,metric,value\na,t,1\n\n\na,t,2", "m:5: `a` has this `t` on line 2 already"),
        ("name,metric,value\na,t,NaN", "m:2: `a` measured NaN"),
        ("name,metric,value\na,t,#DIV/0!", "m:2: `#DIV/0!` is not a number"),
        ("name,metric,value\na,t,1,5", "m:2: this row has more cells than the header"),
        ("name;metric;value\na;t;1.234", "m:2: `1.234` could be 1.234 or 1234"),
        ("name,metric,value\na,t,\"1,234\"", "m:2: `1,234` could be 1234 or 1.234"),
        ("name;metric;value\na;t;1,5\nb;t;1.5", "m:3: `1.5` has another decimal mark"),
        ("a,t,1", "m:1: expected JSON, or CSV with the columns"),
    ] {
        assert!(error(csv).starts_with(start), "{}", error(csv));
    }
}
