//! Jobs with no key or cache merge their outcomes through files, and lose no error.

use crate::farm::process::Process;
use crate::gate::{self, GATE};
use crate::harness::{Project, Ran};

const RECIPE: &str = r#"
[axes]
tier = ["fast", "jit"]

[vars]
broken = "none"

[test.suite]
matrix = ["tier"]
root = ["sh"]
env = { TIER = "${{ tier }}", BROKEN = "${{ vars.broken }}" }
run = "[ $TIER != $BROKEN ] || { echo 'a.c:1:1: error: the cause'; seq 99; exit 1; }"
"#;

fn frit(project: &Project, line: &str) -> Ran {
    project.frit(&Vec::from_iter(line.split(' ')))
}

#[test]
fn jobs_on_other_machines_make_one_grid() {
    let project = Project::new(RECIPE);
    let job = |tier: &str| {
        let line = format!("test suite:tier={tier} --set broken=jit --outcomes jobs/{tier}.json");
        project.machine(tier).frit(&Vec::from_iter(line.split(' ')))
    };
    job("fast").ok();
    frit(&project, "report --from jobs/fast.json").exits(1).says("no job reported suite:tier=jit");
    frit(&project, "report suite:tier=fast --require-all --from jobs/fast.json").ok();
    job("jit").exits(1);
    let line = "report --from jobs/fast.json jobs/jit.json --json --junit all.xml --out page.html";
    let merged =
        frit(&project, line).exits(1).has("suite:tier=jit", "failed").says("| a.c:1:1: error");
    assert_eq!(merged.field("suite:tier=fast", "host"), "fast");
    assert!(project.read("all.xml").contains("the cause") && project.path("page.html").exists());
}

#[test]
fn the_later_run_of_a_job_counts_in_whatever_order_the_files_come() {
    let project = Project::new(RECIPE);
    for (name, broken) in [("first", "jit"), ("second", "none"), ("third", "fast")] {
        project.recipe(&RECIPE.replace("none", broken));
        frit(&project, "test --outcomes job.json");
        std::fs::rename(project.path("job.json"), project.path(name)).unwrap();
    }
    frit(&project, "report --from second first").ok();
    frit(&project, "report --from third second").exits(1).says("FAILED suite:tier=fast");
}

#[test]
fn a_job_that_could_not_begin_or_finish_fails_the_merge() {
    let project = Project::new(RECIPE);
    frit(&project, "test --outcomes good").ok();
    project.write("taken", "");
    frit(&project, "test --outcomes bad --junit taken/x").exits(3);
    frit(&project, "report --from good bad").exits(3).says("in a job: ");
    frit(&project, "test --outcomes taken/x").exits(3);

    project.recipe("[test.suite");
    frit(&project, "test --outcomes bad").exits(2);
    project.recipe(RECIPE);
    frit(&project, "report --from bad good").exits(1).says("in a job: ");

    project.recipe(&format!("{RECIPE}[test.slow]\nroot = ['sh']\nrun = '{GATE}'"));
    let killed = Process::start(&project, &mut project.command(&["test", "--outcomes", "good"]));
    gate::await_script(&project.here);
    drop(killed);
    frit(&project, "report suite --from good").exits(2).says("its job did not finish");
}

#[test]
fn a_file_that_is_not_whole_is_refused_by_name() {
    let project = Project::new(RECIPE);
    let printed = frit(&project, "test --json --outcomes good").ok().stdout;
    let good = project.read("good");
    let bad = [
        (good[..good.len() / 2].to_owned(), "EOF while parsing"),
        (good.replacen(r#""version":1"#, r#""version":2"#, 1), "it has format 2"),
        (good.replace(r#""summaries":[null,"#, r#""summaries":["#), "differ in number"),
        (printed, "missing field `outcomes`"),
    ];
    for (text, cause) in bad {
        project.write("bad", text);
        frit(&project, "report --from good bad").exits(2).says("outcomes in bad: ").says(cause);
    }
    frit(&project, "report --from good suite").exits(2).says("references go before it");
    frit(&project, "report --from good --junit good").exits(2).says("named twice");
    frit(&project, "test --outcomes good --junit good").exits(2).says("named twice");
    assert_eq!(project.read("good"), good);

    let utf16 =
        format!("\u{feff}{good}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    project.write("saved", utf16);
    frit(&project, "report --from saved").ok();
}
