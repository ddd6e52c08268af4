//! A failure shows its cause, in what real compilers, sanitizers and interpreters print.

use std::process::Command;

use crate::harness::{Project, tool};

/// The excerpt of a step that prints what `script` does on this machine, amid other lines.
fn excerpt(files: &[(&str, &str)], script: &str) -> String {
    let project = Project::new(
        "[source.said]\npath = 'said'\n[build.bad]\nroot = ['sh']\ninputs = { said = 'said' }\n\
         run = 'seq 1000 1100; cat /in/said/log; seq 2000 2100; exit 1'",
    );
    files.iter().for_each(|(name, text)| project.write(name, text));
    let mut sh = Command::new("sh");
    let said = sh.args(["-c", &format!("exec 2>&1; {script}")]).current_dir(project.dir()).output();
    project.write("said/log", said.unwrap().stdout);
    let ran = project.json(&["build", "--markdown", "a.md", "--junit", "a.xml"]).exits(1);
    let excerpt = ran.field("bad", "excerpt");
    assert!(excerpt.ends_with("lines left out]\n2096\n2097\n2098\n2099\n2100"), "{excerpt}");
    assert!(excerpt.lines().count() <= 50 && !excerpt.contains("1090\n"), "{excerpt}");
    assert!(project.read("a.md").contains(&excerpt));
    for line in excerpt.lines().filter(|line| !line.contains('\t')) {
        assert!(ran.stderr.contains(&format!("  | {line}\n")), "{line} in {ran}");
    }
    excerpt
}

#[track_caller]
fn assert_has(excerpt: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(excerpt.contains(part), "no `{part}` in\n{excerpt}"));
}

#[test]
fn the_first_compiler_error_is_found_among_warnings() {
    tool("cc");
    let warnings =
        |name| String::from_iter((0..30).map(|n| format!("void {name}{n}() {{ int error; }}\n")));
    let source =
        format!("{}#include \"a.h\"\n{}int last = second;\n", warnings('f'), warnings('g'));
    let files =
        [("a.c", &*source), ("a.h", "#include \"b.h\"\n"), ("b.h", "int f() { return first; }\n")];
    for colours in ["never", "always"] {
        let text = excerpt(&files, &format!("cc -Wall -fdiagnostics-color={colours} -c a.c"));
        assert_has(&text, &["In file included from a.h:1", "b.h:1:18: error: ", "return first;"]);
        assert!(!text.contains("second") && !text.contains('\x1b'), "{text}");
    }
}

#[test]
fn a_linkers_error_is_found() {
    let text = excerpt(&[("a.c", "int absent(); int main() { return absent(); }")], "cc a.c");
    assert_has(&text, &["undefined reference to `absent'"]);
}

#[test]
fn a_sanitizers_report_is_shown_without_its_legend() {
    let source = "#include <stdlib.h>\nint main() { int *p = malloc(4); free(p); return *p; }";
    // With some kernels' address randomisation, older sanitizers cannot start.
    let text = excerpt(&[("a.c", source)], "cc -g -fsanitize=address a.c && setarch -R ./a.out");
    assert_has(
        &text,
        &["ERROR: AddressSanitizer: heap-use-after-free", "a.c:2", "freed by", "SUMMARY"],
    );
    assert!(!text.contains("Shadow"), "{text}");
}

#[test]
fn a_failed_assertion_is_found() {
    let source = "#include <assert.h>\nint main(int count) { assert(count == 9 && \"no | way\"); }";
    let text = excerpt(&[("a.c", source)], "cc a.c && ./a.out");
    assert_has(&text, &["a.c:2: main: Assertion `count == 9"]);
}

#[test]
fn a_long_traceback_keeps_its_start_and_its_exception() {
    tool("python3");
    let source = "def a(n):\n    return b(n - 1) if n else {}['absent']\ndef b(n):\n    return a(n)\na(20)\n";
    let text = excerpt(&[("a.py", source)], "python3 a.py");
    assert_has(&text, &["Traceback (most recent call last):", "a(20)", "KeyError: 'absent'\n["]);
}

#[test]
fn the_error_of_a_case_that_is_expected_to_fail_is_not_the_cause() {
    let project = Project::new(
        r#"
        [test.suite]
        root = ["sh"]
        results = "junit.xml"
        xfail = [{ tests = "old", reason = "known" }]
        run = '''
        echo 'old.c:1:1: error: known'; echo 'new.c:2:1: error: fresh'; seq 100
        echo '<testsuite><testcase name="old"><failure>old.c:1:1: error: known</failure></testcase>
        <testcase name="new"><failure>new.c:2:1: error: fresh</failure></testcase></testsuite>' > /out/junit.xml
        exit 1'''
        "#,
    );
    assert_eq!(
        project.json(&["test"]).exits(1).field("suite", "excerpt"),
        "new.c:2:1: error: fresh"
    );
}

#[test]
fn a_timeout_names_the_processes_that_were_still_running_and_keeps_the_log() {
    let project = Project::new(
        "[test.hangs]\nroot = ['sh']\ntimeout = '3s'\n\
         run = '''echo so far; sleep 0; sh -c 'sleep 4242; true' inner & sleep 4343; true'''",
    );
    let ran = project.json(&["test"]).exits(1).says("timed out after 3s\n  still running:\n");
    let message = ran.step("hangs")["error"]["message"].as_str().unwrap().to_owned();
    let tree = [
        "\n  /bin/sh -eu /frit/script (",
        "inner (waiting)\n      sleep 4242 (",
        "\n    sleep 4343 (",
    ];
    assert_has(&message, &tree);
    assert_eq!(project.frit(&["log", "hangs"]).ok().says("sleep 4343").stdout, "so far\n");
}
