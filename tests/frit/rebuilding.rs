//! `--incremental`, `caches` and `--check`.

use crate::harness::Project;

/// A small `make`: it "compiles" each source that is newer than its object, and logs which.
const MAKE: &str = r#"
[vars]
flags = "-O0"

[source.src]
path = "src"

[build.program]
root = ["sh"]
inputs = { src = "src" }
env = { FLAGS = "${{ vars.flags }}", SRC = "/in/src" }
incremental = true
run = '''
for path in $(cd $SRC; find . -name '*.c' | sort); do
    object=$(basename $path .c).o
    if [ ! -e $object ] || [ "$(stat -c %y $SRC/$path)" \> "$(stat -c %y $object)" ]; then
        sleep 0.02; cp $SRC/$path $object; echo $object
    fi
    cat $object >> /out/program
done
'''

[test.uses]
root = ["sh", "program"]
run = "cat /program"
"#;

fn sources(recipe: &str) -> Project {
    let project = Project::new(recipe);
    project.write("src/a.c", "a1\n");
    project.write("src/lib/b.c", "b1\n");
    project
}

/// What was compiled, and the program.
fn make(project: &Project, more: &[&str]) -> (String, String) {
    project
        .json(&[&["build", "program", "--incremental"], more].concat())
        .ok()
        .has("program", "ran");
    let log = project.frit(&[&["log", "program"], more].concat()).ok().stdout;
    (log.replace('\n', " "), project.read("frit-out/program/program").replace('\n', " "))
}

#[test]
fn only_what_changed_is_made_again_also_after_a_revert() {
    let in_workdir = MAKE.replace("SRC = \"/in/src\" }", "SRC = \".\" }\nworkdir = \"src\"");
    for recipe in [MAKE, &in_workdir] {
        let project = sources(recipe);
        assert_eq!(make(&project, &[]), ("a.o b.o ".into(), "a1 b1 ".into()));
        project.write("src/lib/b.c", "b2\n");
        assert_eq!(make(&project, &[]), ("b.o ".into(), "a1 b2 ".into()));
        project.write("src/lib/b.c", "b1\n");
        project.write("src/a.c", "a2\n");
        assert_eq!(make(&project, &[]), ("a.o b.o ".into(), "a2 b1 ".into()));
        assert_eq!(
            make(&project, &["--set", "flags=-O2"]).0,
            "a.o b.o ",
            "a new environment starts clean"
        );
        project.frit(&["verify"]).ok();
    }
}

#[test]
fn an_incremental_result_and_all_made_from_it_stay_apart() {
    let project = sources(MAKE);
    let (cache, key) = (project.outside("cache"), project.here.key());
    assert_eq!(
        project.json(&["test", "--incremental", "--cache", &cache, "--push"]).ok().ran(),
        ["program", "uses"]
    );
    let other = project.machine("other");
    other.json(&["plan", "--cache", &cache, "--trust", &key]).ok().has("program", "pending");
    assert_eq!(
        other.json(&["test", "--incremental", "--cache", &cache, "--trust", &key]).ok().ran(),
        ["program", "uses"]
    );
    assert_eq!(project.json(&["test"]).ok().ran(), ["program", "uses"]);
    let clean = project.json(&["test"]).ok().field("program", "key");
    assert_eq!(project.json(&["test", "--incremental"]).ok().field("program", "key"), clean);
}

#[test]
fn a_link_that_a_step_left_in_its_kept_folder_is_not_followed() {
    let project = sources("");
    let victim = project.outside("victim");
    std::fs::create_dir(&victim).unwrap();
    project.recipe(&format!(
        "[source.src]\npath = 'src'\n[build.swap]\nroot = ['sh']\ninputs = {{ src = 'src' }}\nworkdir = 'src'\nincremental = true\n\
         run = 'cp lib/b.c /out; rm -r lib; ln -s {victim} lib'"
    ));
    project.frit(&["build", "--incremental"]).ok();
    project.write("src/lib/b.c", "b2\n");
    project.frit(&["build", "--incremental"]).ok();
    assert_eq!(project.read("frit-out/swap/b.c"), "b2\n");
    assert_eq!(std::fs::read_dir(victim).unwrap().count(), 0);
}

const COUNTER: &str = r#"
[project]
name = "first"

[vars]
n = "0"

[build.extra]
root = ["sh"]
run = "touch /out/extra"

[build.counted]
root = ["sh"]
env = { N = "${{ vars.n }}" }
caches = ["ccache"]
run = "echo >> /cache/ccache/uses; wc -l < /cache/ccache/uses > /out/uses"
"#;

#[test]
fn a_cache_folder_lasts_and_is_apart_for_each_project_and_root() {
    let project = Project::new(COUNTER);
    let uses = |n: &str| {
        project.frit(&["build", "counted", "--set", &format!("n={n}")]).ok();
        project.read("frit-out/counted/uses")
    };
    assert_eq!([uses("1"), uses("2")], ["1\n", "2\n"]);
    project.recipe(&COUNTER.replace("first", "second"));
    assert_eq!(uses("3"), "1\n");
    project.recipe(&COUNTER.replace("root = [\"sh\"]\nenv", "root = [\"sh\", \"extra\"]\nenv"));
    assert_eq!(uses("4"), "1\n");
}

#[test]
fn check_builds_without_the_cache_folders() {
    let project = Project::new(COUNTER);
    project.json(&["build", "counted", "--check"]).ok().says("the same bytes");
    project.frit(&["build", "counted", "--set", "n=1"]).ok();
    project
        .frit(&["build", "counted", "--set", "n=1", "--check"])
        .exits(1)
        .says("-2\n")
        .says("+1\n");
}

#[test]
fn check_names_the_files_that_differ_from_a_fetched_record_and_keeps_it() {
    let project = Project::new(
        "[build.dated]\nroot = ['sh']\nrun = 'cd /out; echo same > same; cat /proc/sys/kernel/random/uuid > id; (echo; head -c 9 /dev/zero; cat id) > binary'",
    );
    let (cache, key) = (project.outside("cache"), project.here.key());
    let recorded =
        project.json(&["build", "--cache", &cache, "--push"]).ok().field("dated", "output");
    let id = project.read("frit-out/dated/id");
    let other = project.machine("other");
    let shared = ["--cache", &cache, "--trust", &key];
    let ran = other.frit(&[&["build", "--check"], &shared[..]].concat()).exits(1);
    let ran = ran
        .says("not reproducible: 2 paths differ")
        .says("binary: from byte 1")
        .says(&format!("-{id}"));
    assert!(!ran.stderr.contains("same"), "{ran}");
    assert_eq!(
        other.json(&[&["build"], &shared[..]].concat()).ok().field("dated", "output"),
        recorded
    );
}
