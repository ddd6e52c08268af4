//! Reads the JSON that `lit -o FILE` writes, and the warnings in its log that bear on a verdict.

use serde::Deserialize;

use super::cases::{Case, Outcome, Report, SEPARATOR};
use crate::results::input::{Error, Input};
use crate::results::text::{plain, shorten};

#[derive(Deserialize)]
struct Document {
    tests: Vec<Test>,
}

#[derive(Deserialize)]
struct Test {
    name: String,
    code: String,
    elapsed: Option<f64>,
    output: Option<String>,
}

pub(super) fn read(input: Input<'_>) -> Result<Report, Error> {
    let document: Document =
        serde_json::from_str(input.text).map_err(|error| input.json_error(1, &error))?;
    Ok(Report::new(document.tests.iter().map(case).collect()))
}

/// Whether a script's log has lit's warning about an empty shard, after which it writes no report.
pub(crate) fn says_shard_is_empty(log: &str) -> bool {
    log.lines().any(|line| line.starts_with("warning: shard does not contain any tests."))
}

/// Whether it has lit's error about a `--filter`, after which lit writes no report either.
pub(crate) fn says_filter_matches_nothing(log: &str) -> bool {
    log.lines().any(|line| line.starts_with("error: filter did not match any tests"))
}

impl Report {
    /// Under `--max-failures` and `--max-time`, only lit's log says that tests were left out.
    pub(crate) fn heed_log(&mut self, log: &str) {
        let limit = log.lines().find_map(|line| {
            line.strip_prefix("warning: reached ")?.strip_suffix(", skipping remaining tests")
        });
        if let Some(limit) = limit {
            let problem =
                format!("lit stopped early: it reached its {}", shorten(&plain(limit), 100));
            self.incomplete.get_or_insert(problem);
        }
    }
}

fn case(test: &Test) -> Case {
    let (suite, path) = test.name.split_once(SEPARATOR).unwrap_or(("", &test.name));
    let status = match test.code.as_str() {
        "PASS" | "FIXED" => Outcome::Passed,
        "FLAKYPASS" => Outcome::Flaky,
        "XFAIL" => Outcome::Xfail,
        "XPASS" => Outcome::Xpass,
        "UNSUPPORTED" | "SKIPPED" | "EXCLUDED" => Outcome::Skipped,
        // FAIL, UNRESOLVED, TIMEOUT, and the codes that a suite adds for its own failures.
        _ => Outcome::Failed,
    };
    let output = test.output.as_deref().unwrap_or_default();
    let message = match status {
        Outcome::Failed if test.code != "FAIL" => format!("{}\n{output}", test.code),
        _ => output.to_owned(),
    };
    Case::new(path, status, test.elapsed.unwrap_or(0.0), &message).in_suite(suite)
}
