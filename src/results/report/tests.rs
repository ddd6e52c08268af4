//! Reports as real runners wrote them, damaged ones, and what is concluded from them.

use super::Outcome::*;
use super::cases::{Case, MESSAGE_BYTES};
use super::*;

macro_rules! fixture {
    ($name:literal) => {
        include_str!(concat!("../../../tests/fixtures/reports/", $name))
    };
}

const FIXTURES: [&str; 7] = [
    fixture!("lit.xml"),
    fixture!("lit.json"),
    fixture!("cpython.xml"),
    fixture!("pytest.xml"),
    fixture!("ctest.xml"),
    fixture!("nextest.xml"),
    fixture!("perl.tap"),
];

fn read(text: &str) -> Report {
    read_report("report", text.as_bytes()).unwrap()
}

fn statuses(report: &Report) -> Vec<(&str, Outcome)> {
    report.cases.iter().map(|case| (case.name.as_str(), case.status)).collect()
}

#[test]
fn lit_cases_are_named_by_their_path_in_the_suite() {
    let xml = read(fixture!("lit.xml"));
    assert_eq!(
        statuses(&xml),
        [
            ("top.test", Passed),
            ("wave/fixed.test", Failed),
            ("wave/known.test", Passed),
            ("wave/max.test", Passed),
            ("wave/ops_v2/long.test", Skipped),
            ("wave/sum.test", Failed),
        ]
    );
    assert!(xml.cases[5].message.contains("# | got <3> & ]]> 4"));
    assert_eq!(
        statuses(&read(fixture!("lit.json"))),
        [
            ("top.test", Passed),
            ("wave/fixed.test", Xpass),
            ("wave/known.test", Xfail),
            ("wave/max.test", Passed),
            ("wave/ops.v2/long.test", Skipped),
            ("wave/sum.test", Failed),
        ]
    );
}

#[test]
fn python_runners_have_expected_failures_of_their_own() {
    assert_eq!(
        statuses(&read(fixture!("cpython.xml"))),
        [
            ("test_demo.Demo.test_bad", Failed),
            ("test_demo.Demo.test_fixed", Xpass),
            ("test_demo.Demo.test_known", Xfail),
            ("test_demo.Demo.test_ok", Passed),
            ("test_demo.Demo.test_skip", Skipped),
        ]
    );
    assert_eq!(
        statuses(&read(fixture!("pytest.xml"))),
        [
            ("test_math.test_add", Passed),
            ("test_math.test_div[a<b]", Failed),
            ("test_math.test_half", Skipped),
            ("test_math.test_round", Xfail),
            ("test_math.TestVec.test_dot", Failed),
        ]
    );
}

#[test]
fn a_test_that_ctest_could_not_start_has_failed() {
    let report = read(fixture!("ctest.xml"));
    assert_eq!(
        statuses(&report),
        [("link", Passed), ("load", Failed), ("skip", Skipped), ("off", Skipped), ("lost", Failed),]
    );
    assert_eq!(report.cases[1].message, "Failed\nbad relocation");
}

#[test]
fn nextest_retries_are_flaky() {
    assert_eq!(
        statuses(&read(fixture!("nextest.xml"))),
        [("demo::lex::ok", Passed), ("demo::lex::bad", Failed), ("demo::lex::shaky", Flaky),]
    );
}

#[test]
fn tap_has_directives_diagnostics_and_subtests() {
    let report = read(fixture!("perl.tap"));
    assert_eq!(
        statuses(&report),
        [
            ("adds", Passed),
            ("divides #2", Failed),
            ("3", Skipped),
            ("rounds", Xfail),
            ("vec", Passed),
        ]
    );
    assert!(report.cases[1].message.contains("got: '1'"));
    assert_eq!(report.incomplete, None);
    assert_eq!(statuses(&read("1..0 # SKIP no GPU")), [("(all)", Skipped)]);
}

#[test]
fn no_xfail_excuses_a_tap_run_that_stopped_early() {
    for (tap, problem) in [
        ("1..3\nnot ok 1\n", "report:1: the plan is for 3 tests, and 1 ran"),
        ("1..1\nnot ok 1\nBail out! no disk\n", "report:3: the run bailed out: no disk"),
        ("# hello\nnot ok 1\n", "report:2: the report ends without a plan, such as `1..1`"),
    ] {
        let judged = judge(&read(tap), [("*", "all broken")]);
        let unexpected: Vec<_> = judged.unexpected().map(|case| &case.message).collect();
        assert_eq!(unexpected, [problem]);
    }
}

#[test]
fn encodings_line_ends_and_control_characters_change_nothing() {
    for text in FIXTURES {
        let marked = format!("\u{feff}{text}");
        let variants = [
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            marked.into_bytes(),
            text.replace('\n', "\r\n").into_bytes(),
            text.replace(' ', "\x1b[31m \0\x07").into_bytes(),
        ];
        for bytes in variants {
            assert_eq!(read_report("report", &bytes).unwrap(), read(text));
        }
    }
}

#[test]
fn a_report_cut_anywhere_never_looks_complete() {
    for text in FIXTURES {
        let whole = read(text).cases.len();
        for end in (0..text.len()).step_by(7) {
            if let Ok(cut) = read_report("report", &text.as_bytes()[..end]) {
                assert!(cut.incomplete.is_some() || cut.cases.len() == whole, "{}", &text[..end]);
            }
        }
    }
}

#[test]
fn a_broken_report_names_file_and_line() {
    for (text, start) in [
        ("<testsuite>\n<testcase name='a'>\n</testsuite>", "r.xml:3: broken XML"),
        (
            "<testsuite>\n<testcase name='a'/>\n",
            "r.xml:2: the report breaks off inside <testsuite>",
        ),
        ("<testsuite>\n<testcase/></testsuite>", "r.xml:2: this <testcase> has no `name`"),
        ("\n<html></html>", "r.xml:2: JUnit XML starts with"),
        ("{\"tests\": [\n{\"name\": \"a\"}]}", "r.xml:2: missing field `code`"),
        ("Segmentation fault\n", "r.xml:1: this is not JUnit XML, lit's JSON or TAP"),
        (" \n", "r.xml:1: the report is empty"),
    ] {
        let error = read_report("r.xml", text.as_bytes()).unwrap_err().to_string();
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn a_retry_turns_failures_flaky_and_loses_none() {
    let first = read("1..4\nnot ok 1 a\n# why\nnot ok 2 b\nnot ok 3 c\nok 4 d");
    let second = read("1..3\nok 1 a\nok 2 b # SKIP\nok 3 d").after_retry(&first);
    assert_eq!(statuses(&second), [("a", Flaky), ("b", Failed), ("d", Passed), ("c", Failed)]);
    assert_eq!(second.cases[0].message.trim(), "why");
}

#[test]
fn a_script_may_exit_non_zero_only_for_expected_failures() {
    let report = Report::join([read("1..1\nnot ok 1 wave/a/b[1]"), read("1..1\nok 1 top")]);
    assert_eq!(judge(&report, []).failure(0).unwrap(), "1 of 2 tests failed");
    assert_eq!(judge(&report, [("wave/*", "r")]).failure(1), None);
    assert_eq!(judge(&report, [("wave/a/b[1]", "r")]).counts.to_string(), "1 passed, 1 xfail");
    assert_eq!(judge(&report, [("*", "r")]).counts.to_string(), "1 XPASS, 1 xfail");
    assert!(judge(&read("1..1\nnot ok 1 # TODO"), []).failure(3).unwrap().contains("status 3"));
    assert!(judge(&read("<testsuites/>"), []).failure(0).unwrap().contains("no test"));
}

#[test]
fn a_stored_report_of_another_version_is_refused() {
    let report = read(fixture!("perl.tap"));
    let stored = serde_json::to_string(&report).unwrap();
    assert_eq!(serde_json::from_str::<Report>(&stored).unwrap(), report);
    assert!(
        serde_json::from_str::<Report>(&stored.replace("\"version\":1", "\"version\":2")).is_err()
    );
}

#[test]
fn the_merged_report_keeps_text_as_text_and_shows_a_cells_own_error() {
    let name = "</testcase>\"&'";
    let report = Report::new(vec![Case::new(name, Failed, 1.5, "]]> <b>\n\x1b[31mred\tx")]);
    let judged = judge(&report, []);
    let suites = [Suite {
        name: "t:x=<1>".to_owned(),
        seconds: 2.0,
        cases: &judged.cases,
        problem: Some(SuiteProblem::Error("timed out\0".to_owned())),
    }];
    let mut xml = Vec::new();
    write_junit(&suites, &mut xml).unwrap();
    let text = String::from_utf8(xml).unwrap();
    assert!(text.contains(r#"tests="2" skipped="0" failures="1" errors="1""#), "{text}");
    assert!(!text.contains(['\0', '\x1b']));
    let back = read(&text);
    assert_eq!(
        statuses(&back),
        [(&*format!("t:x=<1>.{name}"), Failed), ("t:x=<1>.(step)", Failed)]
    );
    assert_eq!(back.cases[0].message, "]]> <b>\nred    x");
}

#[test]
fn a_suites_own_error_is_cleaned_and_cut_like_any_message() {
    let text = format!("<testsuite><error>&#27;[2J{}</error></testsuite>", "x".repeat(20_000));
    let problem = read(&text).incomplete.unwrap();
    assert!(problem.starts_with("a suite failed: xx") && problem.len() < MESSAGE_BYTES + 10);
}

#[test]
fn messages_are_cut_at_8_kib_and_shorter_once_they_fill_a_mib() {
    let failure = |size| format!("not ok\n#{}\n", "x".repeat(size));
    let report = read(&(failure(MESSAGE_BYTES) + &failure(MESSAGE_BYTES + 1).repeat(128)));
    let cut = " … ".len();
    let sizes = [0, 1, 127, 128].map(|index| report.cases[index].message.len());
    assert_eq!(sizes, [8192, 8192 + cut, 8192 + cut, 200 + cut]);
}
