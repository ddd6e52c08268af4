//! Reads the JSON of benchmark harnesses: pyperf, Google Benchmark and hyperfine. Times become
//! seconds.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use super::rows::{Fields, Map, Metrics};
use crate::results::Labels;
use crate::results::input::{Error, Input, LineCounter};

const SECONDS: &str = "seconds";

#[derive(Clone, Copy)]
pub(super) enum Harness {
    Pyperf,
    GoogleBenchmark,
    Hyperfine,
}

/// What the three formats have at the top level.
#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow, alias = "results")]
    benchmarks: Vec<&'a RawValue>,
    #[serde(default)]
    metadata: PyperfMetadata,
}

/// Goes by the first key, so that a file that breaks off is still reported in its own terms. A row
/// of frit's own format may start with any key, so that is ruled out first.
pub(super) fn recognise(input: Input<'_>) -> Option<Harness> {
    let first_line = input.text.trim_start().lines().next()?;
    let row = serde_json::from_str::<BTreeMap<String, IgnoredAny>>(first_line);
    if row.is_ok_and(|row| row.contains_key("metric")) {
        return None;
    }
    match input.text.split('"').nth(1)? {
        "context" => Some(Harness::GoogleBenchmark),
        "results" => Some(Harness::Hyperfine),
        "benchmarks" if input.text.contains("\"time_unit\"") => Some(Harness::GoogleBenchmark),
        "benchmarks" | "metadata" | "version" => Some(Harness::Pyperf),
        _ => None,
    }
}

pub(super) fn read(harness: Harness, input: Input<'_>, metrics: &mut Metrics) -> Result<(), Error> {
    // Google Benchmark writes these, which are not JSON, in counters and aggregates.
    let text = ([": NaN", ": -NaN", ": Infinity", ": -Infinity"].iter())
        .fold(input.text.to_owned(), |text, word| text.replace(word, ": null"));
    let input = Input { text: &text, ..input };
    let document: Document<'_> =
        serde_json::from_str(&text).map_err(|error| input.json_error(1, &error))?;
    let mut add = |line, name: &str, (metric, unit), samples| {
        let series = metrics.series_index(metric, Labels::default());
        metrics
            .insert(series, Fields { line, name, samples, unit: Some(unit), ..Fields::default() })
    };
    match harness {
        Harness::Pyperf => pyperf(input, &document, &mut add),
        Harness::GoogleBenchmark => google_benchmark(input, &document, &mut add),
        Harness::Hyperfine => (entries::<HyperfineResult>(input, &document)?.into_iter())
            .try_for_each(|(line, it)| add(line, &it.command, ("time", SECONDS), it.times)),
    }
}

/// Adds a row, given its line, its name, its metric and unit, and its samples.
type Add<'a> =
    &'a mut dyn FnMut(usize, &str, (&'static str, &'static str), Vec<f64>) -> Result<(), Error>;

/// The document's entries, each with the line that it starts on.
fn entries<T: DeserializeOwned>(
    input: Input<'_>,
    document: &Document<'_>,
) -> Result<Vec<(usize, T)>, Error> {
    let mut lines = LineCounter::new(input.text);
    let parse = |raw: &&RawValue| {
        let line = lines.line_of(raw.get());
        let entry =
            serde_json::from_str(raw.get()).map_err(|error| input.json_error(line, &error))?;
        Ok((line, entry))
    };
    document.benchmarks.iter().map(parse).collect()
}

#[derive(Deserialize)]
struct PyperfBenchmark {
    #[serde(default)]
    metadata: PyperfMetadata,
    runs: Vec<PyperfRun>,
}

/// What all benchmarks of a file share is written once, at the top.
#[derive(Default, Deserialize)]
struct PyperfMetadata {
    name: Option<String>,
    unit: Option<String>,
}

/// A calibration run has only warm-ups.
#[derive(Deserialize)]
struct PyperfRun {
    #[serde(default)]
    values: Vec<f64>,
}

fn pyperf(input: Input<'_>, document: &Document<'_>, add: Add) -> Result<(), Error> {
    let shared = &document.metadata;
    for (line, benchmark) in entries::<PyperfBenchmark>(input, document)? {
        let own = benchmark.metadata;
        let metric = match own.unit.as_deref().or(shared.unit.as_deref()) {
            None | Some("second") => ("time", SECONDS),
            Some("byte") => ("memory", "bytes"),
            Some(_) => ("count", ""),
        };
        let name = own.name.or_else(|| shared.name.clone()).unwrap_or_default();
        let values = benchmark.runs.into_iter().flat_map(|run| run.values).collect();
        add(line, &name, metric, values)?;
    }
    Ok(())
}

#[derive(Deserialize)]
struct GoogleRun {
    name: String,
    run_name: Option<String>,
    aggregate_name: Option<String>,
    real_time: Option<f64>,
    cpu_time: Option<f64>,
    time_unit: Option<String>,
    error_message: Option<String>,
    #[serde(default)]
    skipped: bool,
}

fn google_benchmark(input: Input<'_>, document: &Document<'_>, add: Add) -> Result<(), Error> {
    let mut found: Map<(String, &str), (usize, Vec<f64>)> = Map::default();
    for (line, run) in entries::<GoogleRun>(input, document)? {
        let name = run.run_name.unwrap_or(run.name);
        if let Some(message) = run.error_message {
            return Err(input.error(line, format!("the benchmark `{name}` failed: {message}")));
        }
        // An aggregate stands in for the repetitions only where those were not written.
        let is_wanted = (run.aggregate_name.as_deref())
            .is_none_or(|kind| kind == "median" && !found.contains_key(&(name.clone(), "time")));
        if run.skipped || !is_wanted {
            continue;
        }
        let per_second = match run.time_unit.as_deref().unwrap_or("ns") {
            "ns" => 1e9,
            "us" => 1e6,
            "ms" => 1e3,
            "s" => 1.0,
            other => return Err(input.error(line, format!("`{other}` is not a unit of time"))),
        };
        for (metric, time) in [("time", run.real_time), ("cpu_time", run.cpu_time)] {
            let (_, samples) = found.entry((name.clone(), metric)).or_insert((line, Vec::new()));
            samples.push(time.unwrap_or(f64::NAN) / per_second);
        }
    }
    found.into_iter().try_for_each(|((name, metric), (line, samples))| {
        add(line, &name, (metric, SECONDS), samples)
    })
}

#[derive(Deserialize)]
struct HyperfineResult {
    command: String,
    times: Vec<f64>,
}
