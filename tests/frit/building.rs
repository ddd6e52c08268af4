//! What runs, what is reused, and what a failure does to the rest.

use crate::harness::Project;

const CHAIN: &str = r#"
[source.src]
path = "src"

[build.stripped]
root = ["sh"]
inputs = { src = "src" }
run = "grep -v '^#' /in/src/text > /out/text"

[build.upper]
root = ["sh"]
inputs = { text = "stripped/text" }
run = "tr a-z A-Z < /in/text > /out/text"
"#;

#[test]
fn a_second_run_runs_nothing() {
    let project = Project::new(CHAIN);
    project.write("src/text", "hello\n");
    assert_eq!(project.json(&["build"]).ok().ran(), ["stripped", "upper"]);
    assert_eq!(project.read("frit-out/upper/text"), "HELLO\n");
    project.json(&["build"]).ok().has("stripped", "cached").has("upper", "cached");
}

#[test]
fn a_rebuilt_input_with_the_same_bytes_stops_the_rebuild() {
    let project = Project::new(CHAIN);
    project.write("src/text", "hello\n");
    project.frit(&["build"]).ok();
    project.write("src/text", "# a comment\nhello\n");
    assert_eq!(project.json(&["build"]).ok().ran(), ["stripped"]);
}

#[test]
fn equal_cells_run_once() {
    let project = Project::new(
        "[axes]\nn = ['a', 'b', 'c']\n[build.same]\nmatrix = ['n']\nroot = ['sh']\nrun = 'cat /proc/sys/kernel/random/uuid > /out/id'",
    );
    let ran = project.json(&["build"]).ok();
    assert_eq!(ran.ran().len(), 1);
    assert_eq!(project.read("frit-out/same/a/id"), project.read("frit-out/same/c/id"));
}

const BROKEN: &str = r#"
[build.bad]
root = ["sh"]
run = "seq 100; echo the cause >&2; echo half > /out/left; exit 7"

[build.after]
root = ["sh"]
inputs = { bad = "bad" }
run = "true"

[build.apart]
root = ["sh"]
run = "echo apart"
"#;

#[test]
fn a_failure_skips_only_what_depends_on_it_and_is_never_cached() {
    let project = Project::new(BROKEN);
    let ran = project
        .json(&["build"])
        .exits(1)
        .has("bad", "failed")
        .has("after", "skipped")
        .has("apart", "ran");
    assert_eq!(ran.document()["ok"], false);
    let ran = ran.says("FAILED bad: exited with status 7").says("| the cause").says("frit log bad");
    assert!(!ran.stderr.contains("| 50\n"), "only the end of the log is shown: {ran}");
    assert_eq!(project.read("frit-out/bad/left"), "half\n");
    assert!(project.frit(&["log", "bad"]).ok().says("failed").stdout.starts_with("1\n2\n"));
    project.json(&["build"]).exits(1).has("bad", "failed").has("apart", "cached");
}

#[test]
fn fail_fast_ends_the_steps_that_run() {
    let project =
        Project::new(&format!("{BROKEN}[build.endless]\nroot = ['sh']\nrun = 'sleep 100000'"));
    project
        .json(&["build", "bad", "endless", "-j2", "--fail-fast"])
        .exits(1)
        .has("endless", "skipped");
}

#[test]
fn rerun_runs_the_named_step_alone_and_a_failure_withdraws_the_pass() {
    // A lasting folder is the one thing that can tell two runs of a key apart.
    let project = Project::new(
        r#"
        [build.input]
        root = ["sh"]
        run = "true"
        [build.twice]
        root = ["sh", "input"]
        caches = ["count"]
        run = "echo >> /cache/count/runs; test $(wc -l < /cache/count/runs) != 3"
        "#,
    );
    project.frit(&["build"]).ok();
    assert_eq!(project.json(&["build", "twice", "--rerun"]).ok().ran(), ["twice"]);
    project.frit(&["build", "twice", "--rerun"]).exits(1);
    project.json(&["build", "twice"]).ok().has("twice", "ran");
}

/// Each step notes in a shared folder when it starts and ends.
fn overlapping(steps: &[(&str, &str)]) -> String {
    let step = |(name, keys): &(&str, &str)| {
        format!(
            "[build.{name}]\nroot = ['sh']\ncaches = ['order']\n{keys}\n\
             run = 'echo +{name} $FRIT_JOBS >> /cache/order/log; sleep ${{NAP:-0.2}}; echo -{name} >> /cache/order/log; cp /cache/order/log /out'\n"
        )
    };
    steps.iter().map(step).collect()
}

fn order(project: &Project) -> String {
    let logs = crate::harness::files_under(&project.here.store().join("v1/areas"));
    let log = logs.iter().find(|path| path.ends_with("log")).unwrap();
    let text = std::fs::read_to_string(log).unwrap();
    std::fs::remove_file(log).unwrap();
    text.replace('\n', " ")
}

#[test]
fn steps_stay_within_the_cores_and_the_memory() {
    let project = Project::new(&overlapping(&[("a", "cores = 'all'"), ("b", "cores = 2")]));
    project.frit(&["build", "-j3"]).ok();
    assert_eq!(order(&project), "+a 3 -a +b 2 -b ");
    project.recipe(&overlapping(&[("c", "memory = '100TiB'"), ("d", "memory = '100TiB'")]));
    project.frit(&["build", "-j3"]).ok();
    assert_eq!(order(&project), "+c 1 -c +d 1 -d ");
}

#[test]
fn the_longest_path_goes_first() {
    let chain = "inputs = { before = 'b' }";
    let project = Project::new(&overlapping(&[("a", ""), ("b", ""), ("c", chain)]));
    project.frit(&["build", "-j1"]).ok();
    assert!(order(&project).starts_with("+b"));
}

#[test]
fn no_build_refuses_a_step_that_no_cache_has() {
    let project = Project::new(CHAIN);
    project.write("src/text", "hello\n");
    project
        .json(&["build", "--no-build", "strip*"])
        .exits(3)
        .says("--no-build forbids")
        .has("upper", "skipped");
    project.frit(&["build", "stripped"]).ok();
    project.json(&["build", "--no-build", "strip*"]).ok().has("upper", "ran");
}

const VENDORS: &str = r#"
[axes.vendor]
soft = { labels = [] }
hard = { labels = ["gpu"] }

[build.tool]
matrix = ["vendor"]
root = ["sh"]
requires = "big-builder"
env = { VENDOR = "${{ vendor }}" }
run = "echo $VENDOR > /out/name"

[test.check]
matrix = ["vendor"]
root = ["sh", "tool"]
requires = "${{ vendor.labels }}"
run = "true"
"#;

#[test]
fn an_unplaced_cell_is_listed_and_builds_nothing() {
    let project = Project::new(VENDORS);
    let ran = project.json(&["test"]).ok().has("check:vendor=hard", "unplaced").says("needs gpu");
    assert_eq!(ran.ran(), ["check:vendor=soft", "tool:vendor=soft"]);
    project.frit(&["test", "--require-all"]).exits(3).says("--require-all");
    project.frit(&["test", "check:vendor=hard"]).exits(3).says("asked for by name");
    project.json(&["test", "--label", "gpu", "--require-all"]).ok().has("check:vendor=hard", "ran");
}

#[test]
fn a_step_of_another_system_fails_the_run_only_if_it_is_needed() {
    let foreign = "[build.foreign]\nsystem = 'x86_64-windows'\nroot = ['sh']\nrun = 'true'\n";
    let project = Project::new(foreign);
    project.frit(&["build"]).exits(3).says("no other cell could run");
    project.recipe(&format!("{foreign}[build.native]\nroot = ['sh']\nrun = 'true'"));
    project.json(&["build"]).ok().has("foreign", "unplaced");
    project.recipe(&format!("{foreign}[build.native]\nroot = ['sh', 'foreign']\nrun = 'true'"));
    project.json(&["build"]).exits(3).has("native", "skipped").says("another step needs it");
}

#[test]
fn a_pushed_build_takes_its_runtime_with_it() {
    let project = Project::new(
        "[build.libs]\nroot = ['sh']\nrun = 'touch /out/lib'\n\
         [build.tool]\nroot = ['sh']\nruntime = ['sh', 'libs']\nrun = 'touch /out/tool'\n\
         [test.uses]\nroot = ['tool']\nrun = 'cat /lib /tool'",
    );
    let (cache, key) = (project.outside("cache"), project.here.key());
    project.frit(&["build", "tool", "--cache", &cache, "--push"]).ok();
    let arguments = ["test", "--cache", &cache, "--trust", &key, "--no-build", "libs"];
    assert_eq!(project.machine("runner").json(&arguments).ok().ran(), ["uses"]);
}

#[test]
fn what_one_step_does_to_its_folders_reaches_no_other() {
    let numbers: Vec<String> = (0..60).map(|number| number.to_string()).collect();
    let project = Project::new(&format!(
        r#"[axes]
n = {numbers:?}
[test.marks]
matrix = ["n"]
root = ["sh"]
env = {{ N = "${{{{ n }}}}" }}
run = """
for folder in /tmp /build /out; do
    test "$(stat -c %a $folder) $(ls -A $folder)" = "755 "
    test $(stat -c %Y $folder) -gt 5
done
case $((N % 5)) in
    1) chmod 700 /tmp /build /out ;;
    2) touch /tmp/left /build/left ;;
    3) touch -d @5 /tmp /build /out ;;
esac
""""#
    ));
    assert_eq!(project.json(&["test", "-j1"]).ok().ran().len(), 60);
}
