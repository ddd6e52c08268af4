//! Reads the JSON of benchmark harnesses: pyperf, Google Benchmark and hyperfine. Times become
//! seconds.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::RawValue;

use super::rows::{Better, Fields, Map, Metrics};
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
    match harness {
        Harness::Pyperf => pyperf(input, &document, metrics),
        Harness::GoogleBenchmark => google_benchmark(input, &document, metrics),
        Harness::Hyperfine => hyperfine(input, &document, metrics),
    }
}

fn add(metrics: &mut Metrics, metric: &str, tags: Labels, row: Fields<'_>) -> Result<(), Error> {
    let series = metrics.series_index(metric, tags);
    metrics.insert(series, row)
}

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

fn pyperf(input: Input<'_>, document: &Document<'_>, metrics: &mut Metrics) -> Result<(), Error> {
    let shared = &document.metadata;
    for (line, benchmark) in entries::<PyperfBenchmark>(input, document)? {
        let own = benchmark.metadata;
        let (metric, unit) = match own.unit.as_deref().or(shared.unit.as_deref()) {
            None | Some("second") => ("time", SECONDS),
            Some("byte") => ("memory", "bytes"),
            Some(_) => ("count", ""),
        };
        let name = own.name.or_else(|| shared.name.clone()).unwrap_or_default();
        let samples = benchmark.runs.into_iter().flat_map(|run| run.values).collect();
        let row = Fields { line, name: &name, samples, unit: Some(unit), ..Fields::default() };
        add(metrics, metric, Labels::default(), row)?;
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
    /// Counters stand among the run's own fields.
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

/// The numbers of a run that describe it, and measure nothing.
const NOT_COUNTERS: [&str; 6] = [
    "family_index",
    "per_family_instance_index",
    "repetitions",
    "repetition_index",
    "threads",
    "iterations",
];

impl GoogleRun {
    /// Leaves out those that are not finite, as a rate is when no time was measured.
    fn counters(&self) -> impl Iterator<Item = (&str, f64)> {
        let counters = self.others.iter().filter(|(key, _)| !NOT_COUNTERS.contains(&key.as_str()));
        counters.filter_map(|(key, value)| {
            Some((if key == "time" { "time_counter" } else { key.as_str() }, value.as_f64()?))
        })
    }
}

fn google_benchmark(
    input: Input<'_>,
    document: &Document<'_>,
    metrics: &mut Metrics,
) -> Result<(), Error> {
    let mut found: Map<(String, String), (usize, Vec<f64>)> = Map::default();
    for (line, run) in entries::<GoogleRun>(input, document)? {
        let name = run.run_name.as_ref().unwrap_or(&run.name);
        if let Some(message) = &run.error_message {
            return Err(input.error(line, format!("the benchmark `{name}` failed: {message}")));
        }
        // An aggregate stands in for the repetitions only where those were not written.
        let is_wanted = (run.aggregate_name.as_deref()).is_none_or(|kind| {
            kind == "median" && !found.contains_key(&(name.clone(), "time".into()))
        });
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
        let times = [("time", run.real_time), ("cpu_time", run.cpu_time)];
        let times = times.map(|(metric, time)| (metric, time.unwrap_or(f64::NAN) / per_second));
        for (metric, value) in times.into_iter().chain(run.counters()) {
            let row = found.entry((name.clone(), metric.to_owned()));
            row.or_insert((line, Vec::new())).1.push(value);
        }
    }
    found.into_iter().try_for_each(|((name, metric), (line, samples))| {
        let unit = matches!(&*metric, "time" | "cpu_time").then_some(SECONDS);
        // The file does not say which counters are rates.
        let better = if metric.ends_with("_per_second") { Better::Higher } else { Better::Lower };
        let row = Fields { line, name: &name, samples, unit, better, ..Fields::default() };
        add(metrics, &metric, Labels::default(), row)
    })
}

#[derive(Deserialize)]
struct HyperfineResult {
    command: String,
    times: Vec<f64>,
    /// `null` stands for a signal.
    #[serde(default)]
    exit_codes: Vec<Option<i64>>,
    #[serde(default)]
    parameters: Labels,
}

fn hyperfine(
    input: Input<'_>,
    document: &Document<'_>,
    metrics: &mut Metrics,
) -> Result<(), Error> {
    let results = entries::<HyperfineResult>(input, document)?;
    let mut uses: Map<&str, usize> = Map::default();
    results.iter().for_each(|(_, result)| *uses.entry(&result.command).or_default() += 1);
    for (line, HyperfineResult { command, times, exit_codes, parameters }) in &results {
        // `--ignore-failure` lets hyperfine time a crash, which is usually quick.
        if let Some(code) = exit_codes.iter().find(|code| **code != Some(0)) {
            let ending =
                code.map_or("was killed".into(), |code| format!("exited with status {code}"));
            let problem = format!(
                "`{command}` {ending}, so its time is no measurement; \
                 if it is meant to fail, make it a command that checks the status and exits with 0"
            );
            return Err(input.error(*line, problem));
        }
        // Parameters are usually part of the command already, and then tell nothing apart.
        let tags = if uses[command.as_str()] > 1 { parameters.clone() } else { Labels::default() };
        let (line, samples) = (*line, times.clone());
        let row = Fields { line, name: command, samples, unit: Some(SECONDS), ..Fields::default() };
        add(metrics, "time", tags, row)?;
    }
    Ok(())
}
