//! The limits of what steps are given and what they write.

use super::capped;
use crate::harness::Project;

#[test]
fn an_output_may_have_512_levels_and_no_more() {
    let recipe = |levels| {
        format!(
            "[build.deep]\nroot = ['sh']\nrun = 'cd /out; for i in $(seq {levels}); do mkdir d; cd d; done'"
        )
    };
    let project = Project::new(&recipe(512));
    capped(&project, &["build"]).ok();
    project.recipe(&recipe(513));
    capped(&project, &["build"]).exits(1).says("more than 512 levels");
}

#[test]
fn a_gathered_tree_may_not_pass_five_million_entries() {
    let project = Project::new(&format!(
        "axes.n = {:?}\n[build.part]\nmatrix = ['n']\nroot = ['sh']\nrun = 'cd /out; touch $(seq 5000)'\n\
         [build.all]\nroot = ['sh']\ninputs.parts = 'part:n=*'\nrun = ''",
        Vec::from_iter(0..1000)
    ));
    capped(&project, &["build", "all"]).exits(1).says("more than 5,000,000 entries");
}

#[test]
fn a_variable_that_the_kernel_will_not_pass_fails_its_step() {
    let recipe =
        |size| format!("[build.a]\nroot = ['sh']\nrun = ''\nenv.A = '{}'", "x".repeat(size));
    let project = Project::new(&recipe((128 << 10) - 3));
    capped(&project, &["build"]).ok();
    // Linux's own limit is 32 pages, and the largest pages have 64 KiB.
    project.recipe(&recipe(2 << 20));
    capped(&project, &["build"]).exits(1).says("too long");
}

#[test]
fn a_report_may_not_pass_1_gib() {
    let project = Project::new(
        "[test.t]\nroot = ['sh']\nresults = 'tap'\nrun = 'truncate -s 1073741825 /out/tap'",
    );
    capped(&project, &["test"]).exits(1).says("/out/tap is over the limit of 1 GiB");
}

/// The diff `d` of two cells that run `script`.
fn comparing(script: &str) -> Project {
    Project::new(&format!(
        "axes.rev = ['base', 'head']\ndiff.d = {{ of = 'm', axis = 'rev' }}\n[build.m]\n\
         matrix = ['rev']\nroot = ['sh']\nenv.REV = '${{{{ rev }}}}'\nrun = 'cd /out; {script}'"
    ))
}

#[test]
fn metrics_may_not_pass_4_gib() {
    let project = comparing("touch metrics.jsonl; [ $REV = head ] || truncate -s 4294967297 *");
    capped(&project, &["diff"]).exits(1).says("metrics.jsonl is over the limit of 4 GiB");
}

#[test]
fn a_listing_past_256_mib_gives_no_example() {
    let project = comparing(
        "echo $REV > small; echo $REV > large; [ $REV = head ] || truncate -s 268435457 large; \
         [ $REV = head ] && size=2 || size=1; echo name,metric,value,listing > metrics.jsonl; \
         for name in small large; do echo $name,size,$size,$name >> metrics.jsonl; done",
    );
    capped(&project, &["diff"]).ok();
    let page = project.read("frit-out/d/summary.md");
    assert_eq!(page.matches("-base").count(), 1, "{page}");
}

#[test]
fn a_header_may_be_20_lines_down_and_a_value_1e250() {
    let file = |titles: usize, value: &str| {
        let rows = format!("echo name,metric,value; echo a,size,{value}");
        comparing(&format!("(seq {titles}; {rows}) > metrics.jsonl"))
    };
    capped(&file(19, "1e250"), &["diff"]).ok();
    capped(&file(20, "1"), &["diff"]).exits(1).says("in its first 20 lines");
    capped(&file(0, "1.1e250"), &["diff"]).exits(1).says("1.1e250, which cannot be compared");
}

#[test]
fn a_probe_may_print_64_kib() {
    let project = Project::new("[test.t]\nroot = ['sh']\ndevices = ['d']\nrun = ''");
    let probe = |size: usize| {
        project.here.settings(&format!("devices.d.probe = ['printf', '%{size}s', '']"));
        capped(&project, &["test"])
    };
    probe(64 << 10).ok();
    probe((64 << 10) + 1).exits(3).says("printed more than 64 KiB");
}
