//! Reads the JSON that `lit -o FILE` writes.

use serde::Deserialize;

use super::cases::{Case, Outcome, Report};
use crate::results::input::{Error, Input};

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

fn case(test: &Test) -> Case {
    let path = (test.name.split_once(" :: ")).map_or(test.name.as_str(), |(_suite, path)| path);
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
    Case::new(path, status, test.elapsed.unwrap_or(0.0), &message)
}
