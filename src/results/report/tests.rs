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
    read_bytes(text.as_bytes()).unwrap()
}

fn read_bytes(bytes: &[u8]) -> Result<Report, Error> {
    read_report("report", bytes, RecipeFormat::One)
}

fn xfail_list<'a>(patterns: &[&'a str]) -> XfailList<'a> {
    patterns.iter().map(|&pattern| (pattern, "known")).collect()
}

/// The verdict on a cell of one shard.
fn judged(report: &Report, patterns: &[&str]) -> Judged {
    Judged::join([judge(report, &xfail_list(patterns), Evidence::Cases)])
}

fn tried(text: &str, status: i32) -> Report {
    Report::of_files(vec![("report", read(text))]).ended(Ending::Exited(status))
}

fn why(report: &Report, patterns: &[&str]) -> String {
    judged(report, patterns).fault.map_or("it passes".into(), |fault| fault.message)
}

fn outcomes(judged: &Judged) -> Vec<(&str, Outcome)> {
    judged.cases.iter().map(|case| (case.name.as_str(), case.outcome)).collect()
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
        ("1..1\nnot ok 1\nnot ok 2\n", "report:1: the plan is for 1 tests, and 2 ran"),
        ("1..3\nnot ok 2\nnot ok 4\nnot ok 1\n", "report:3: test 4 is outside the plan, 1..3"),
        ("1..2\nnot ok 1\nnot ok 1\n", "report:3: test 1 comes twice, so one never ran"),
        ("1..2\nnot ok\n1..1\nnot ok\nnot ok\n", "report:1: the plan is for 2 tests, and 1 ran"),
        ("not ok\n1..0\n", "report:2: the plan is for 0 tests, and 1 ran"),
    ] {
        assert_eq!(why(&tried(tap, 1), &["*"]), problem);
    }
}

#[test]
fn what_tap_14_allows_is_no_failure() {
    for (tap, counts) in [
        ("1..3\nok 2\nok 3\nok 1\n", "3 passed"),
        ("1..3\nok 2\nok\nok 1\n", "3 passed"),
        ("1..2\nok 1\nnot ok 2 # SKIP no device\n", "1 passed, 1 skipped"),
        ("TAP version 14\n1..0\n", "1 skipped"),
        ("1..1\nok 1\n  ---\n  said: |\n\n    Bail out!\n  ...\n", "1 passed"),
        ("1..1\nok 1\n1..0\nok 1\nok 2\n1..2\n1..1\nok 1\n", "4 passed, 1 skipped"),
    ] {
        let judged = judged(&tried(tap, 0), &[]);
        assert_eq!((judged.fault, &*judged.counts.to_string()), (None, counts), "{tap}");
    }
    assert_eq!(statuses(&read("1..2\nnot ok 2\nok 1\n")), [("2", Failed), ("1", Passed)]);
}

#[test]
fn what_a_junit_suite_says_of_itself_counts() {
    let (ok, bad) = ("<testcase name='a'/>", "<testcase name='b'><failure/></testcase>");
    for (xml, expected) in [
        (
            format!("<testsuites><error message='no'/><testsuite>{bad}</testsuite></testsuites>"),
            "a suite failed: no",
        ),
        (
            format!("<testsuite failures='1' errors='1'>{bad}</testsuite>"),
            "report:1: this <testsuite> counts 2 failures and errors, and lists 1",
        ),
        (
            format!("\n<testsuites tests='5'><testsuite>{ok}{bad}</testsuite></testsuites>"),
            "report:2: this <testsuites> counts 5 tests, and lists 2",
        ),
        (
            "<testsuite><testcase name='' result='completed'><failure>up</failure></testcase></testsuite>".into(),
            "a suite failed: up",
        ),
        (format!("<testsuite tests='5' skipped='3' failures='1'>{ok}{bad}</testsuite>"), "it passes"),
    ] {
        assert_eq!(why(&tried(&xml, 1), &["b"]), expected);
    }
}

#[test]
fn each_mark_of_a_junit_case_is_read() {
    for (case, status) in [
        ("status='error'>", Failed),
        ("status='FAILED'>", Failed),
        ("status='run' result='interrupted'>", Failed),
        ("status='timedout'><skipped/>", Failed),
        ("><internalError/>", Failed),
        ("><skipped/><error/>", Failed),
        ("><skipped type='todo'/><failure/>", Xfail),
        ("><flakyError/>", Flaky),
        ("result='suppressed'>", Skipped),
        ("status='pending'>", Skipped),
        ("status='run' result='completed'><system-out>error</system-out>", Passed),
    ] {
        let xml = format!("<testsuite><testcase name='a' {case}</testcase></testsuite>");
        assert_eq!(statuses(&read(&xml)), [("a", status)], "{case}");
    }
}

#[test]
fn format_2_refuses_what_is_not_text() {
    let latin = b"1..2\nok 1 a\nok 2 gr\xf6\xdfe\n";
    assert_eq!(read_bytes(latin).unwrap().cases[1].name, "gr\u{fffd}\u{fffd}e");
    let unmarked = Vec::from_iter("1..1\nok".encode_utf16().flat_map(u16::to_le_bytes));
    for (bytes, start) in [
        (&latin[..], "r:3: this is not UTF-8 text; have the runner write UTF-8"),
        (&unmarked, "r:1: this is not UTF-8 text, nor UTF-16 with a byte order mark"),
        (b"\xff\xfe1\0\n\0\0\xd8x\0", "r:2: this is not UTF-16LE text"),
    ] {
        let error = read_report("r", bytes, RecipeFormat::Two).unwrap_err().to_string();
        assert!(error.starts_with(start), "{error}");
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
            assert_eq!(read_report("report", &bytes, RecipeFormat::Two).unwrap(), read(text));
        }
    }
}

#[test]
fn a_report_cut_anywhere_never_looks_complete() {
    for text in FIXTURES {
        let whole = read(text).cases.len();
        for end in (0..text.len()).step_by(7) {
            if let Ok(cut) = read_bytes(&text.as_bytes()[..end]) {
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
        (&format!("<testsuite>\n{}", "<a>".repeat(100)), "r.xml:2: elements are nested over 100"),
        (" \n", "r.xml:1: the report is empty"),
    ] {
        let error =
            read_report("r.xml", text.as_bytes(), RecipeFormat::One).unwrap_err().to_string();
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn a_retry_turns_failures_flaky_and_loses_none() {
    let first = tried("1..4\nnot ok 1 a\n# why\nnot ok 2 b\nnot ok 3 c\nok 4 d", 1);
    let second = judged(&tried("1..3\nok 1 a\nok 2 b # SKIP\nok 3 d", 0).after(first), &[]);
    assert_eq!(outcomes(&second), [("a", Flaky), ("b", Failed), ("c", Failed), ("d", Passed)]);
    assert_eq!(second.cases[0].message, "why");
}

#[test]
fn what_one_try_excuses_says_nothing_of_another() {
    let retry = |text, status| {
        let first = tried("1..2\nnot ok 1 known\nnot ok 2 shaky", 1);
        why(&tried(text, status).after(first), &["known"])
    };
    assert_eq!(retry("1..2\nnot ok 1 known\nok 2 shaky", 1), "it passes");
    assert_eq!(retry("1..1\nok 1 shaky", 0), "it passes");
    assert!(retry("1..1\nok 1 shaky", 1).contains("though its report lists no failure"));
    assert!(retry("1..2\nok 1 known\nok 2 shaky", 0).contains("passed unexpectedly"));
    assert!(retry("<testsuite/>", 0).contains("lists no test"));
    assert!(retry("1..0 # no device", 0).contains("ran no test"));
}

#[test]
fn an_xfail_excuses_only_the_runners_own_status() {
    let two = "1..2\nnot ok 1\nnot ok 2";
    let many = format!("1..127\n{}", "not ok\n".repeat(127));
    for (text, ordinary) in [
        (two, &[0, 1, 2][..]),
        (&many, &[0, 1]),
        (fixture!("lit.xml"), &[0, 1]),
        (fixture!("pytest.xml"), &[0, 1]),
        (fixture!("ctest.xml"), &[0, 1, 8]),
        (fixture!("nextest.xml"), &[0, 1, 100]),
        (&fixture!("cpython.xml").replace("UNEXPECTED_SUCCESS", ""), &[0, 1, 2]),
    ] {
        let report = tried(text, 0);
        let failed = report.cases.iter().filter(|case| case.status == Failed);
        let known = Vec::from_iter(failed.map(|case| &*case.name));
        let passes = |&status: &i32| {
            why(&report.clone().ended(Ending::Exited(status)), &known) == "it passes"
        };
        assert_eq!(Vec::from_iter((0..256).filter(passes)), ordinary, "{text}");
    }
}

#[test]
fn a_pattern_is_a_glob_or_a_name_and_the_first_gives_the_reason() {
    let report = tried("1..2\nnot ok 1 wave/a/b[1]\nok 2 top", 1);
    assert_eq!(why(&report, &[]), "1 of 2 tests failed");
    for pattern in ["wave/*", "wave/a/b[1]", "*]", "wa?e/**", "{x,wave}/*", "wave/a/b\\[1\\]"] {
        assert_eq!(why(&report, &[pattern]), "it passes", "{pattern}");
    }
    assert_eq!(judged(&report, &["*"]).counts.to_string(), "1 XPASS, 1 xfail");
    let xfail = [("gone", ""), ("w*", "first"), ("wave/a/b[1]", "second"), ("wave", "")];
    let xfail = XfailList::from_iter(xfail);
    let judged = judge(&report, &xfail, Evidence::Cases);
    assert_eq!(judged.cases[0].reason.as_deref(), Some("first"));
    assert_eq!(judged.unmatched(&xfail), ["gone", "wave"]);
}

#[test]
fn globs_too_large_for_one_set_still_match() {
    let large = Vec::from_iter((0..3).map(|extra| "?".repeat(100_000 + extra)));
    let patterns = [&*large[0], &large[1], "?", &large[2]];
    assert_eq!(why(&tried("1..1\nnot ok 1 a", 1), &patterns), "it passes");
}

#[test]
fn equal_names_are_told_apart() {
    let file = |first| read(&format!("1..3\n{first} 1 same\nok 2 same\nok 3 {first}"));
    let report = Report::of_files(vec![("a.tap", file("ok")), ("b.tap", file("not ok"))]);
    let told_apart = judged(&report, &["b.tap :: same #1"]);
    assert_eq!(
        outcomes(&told_apart),
        [
            ("a.tap :: same #1", Passed),
            ("a.tap :: same #2", Passed),
            ("ok", Passed),
            ("b.tap :: same #1", Xfail),
            ("b.tap :: same #2", Passed),
            ("not ok", Passed),
        ]
    );
    assert_eq!(judged(&report, &["same"]).counts.to_string(), "3 XPASS, 2 passed, 1 xfail");
    assert_eq!(judged(&report, &["b*", "*1"]).counts.to_string(), "1 FAILED, 5 passed");
}

#[test]
fn each_of_several_files_must_list_a_test() {
    let empty = read_report("/out/b", b"<testsuite/>", RecipeFormat::One).unwrap();
    let report = Report::of_files(vec![("a", read("1..1\nok")), ("b", empty)]);
    assert_eq!(why(&report, &[]), "its report /out/b lists no test");
}

#[test]
fn a_report_that_the_first_release_stored_is_judged_by_its_cases() {
    let stored = r#"{"version":1,"cases":[{"name":"a","status":"failed","seconds":0.0},
        {"name":"b","status":"flaky","seconds":0.0,"message":"once"}]}"#;
    let report: Report = serde_json::from_str(stored).unwrap();
    assert_eq!(why(&report, &[]), "1 of 2 tests failed");
    let excused = judged(&report, &["a"]);
    assert_eq!((outcomes(&excused), &excused.fault), (vec![("a", Xfail), ("b", Flaky)], &None));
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
    let judged = judged(&report, &[]);
    let suites = [Suite {
        properties: Vec::new(),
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
