//! `--incremental` with GNU make gives what a clean build gives, whatever came before.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::{Project, Ran, files_under, tool, wait_until};
use crate::origins::tree_of;

const RECIPE: &str = r#"
[source.src]
path = "src"

[build.program]
root = ["sh"]
inputs = { src = "src" }
incremental = true
run = "make -s -f /in/src/Makefile SRC=/in/src; cp program /out"
"#;

/// Each source is a script that prints its object. No rule cleans up after itself.
const MAKEFILE: &str = "\
VPATH = $(SRC)/first $(SRC)/second
program: $(patsubst $(SRC)/%.c,%.o,$(sort $(wildcard $(SRC)/*.c))) config.o
\tsh -c 'cat *.o > $@'
%.o: $(SRC)/%.c
\techo $@; stat -Lc '%a %F' $< > $@; if [ -f $< ]; then sh $< >> $@; fi
config.o: config.h
\techo $@; cat $< > $@
";

fn project(recipe: &str) -> Project {
    let project = Project::new(recipe);
    let (make, root) = (tool("make"), project.outside("sh"));
    let libraries = String::from_utf8(Command::new("ldd").arg(&make).output().unwrap().stdout);
    for library in libraries.unwrap().split_whitespace().filter(|word| word.starts_with('/')) {
        let copy = std::path::PathBuf::from(format!("{root}{library}"));
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(library, copy).unwrap();
    }
    fs::copy(make, format!("{root}/bin/make")).unwrap();
    project.write("src/Makefile", MAKEFILE);
    for name in ["a.c", "b.c", "one", "two"] {
        project.write(&format!("src/{name}"), format!("echo {name}"));
    }
    project.write("src/second/config.h", "second\n");
    symlink("one", project.path("src/link.c")).unwrap();
    project
}

fn in_workdir() -> String {
    RECIPE.replace("incremental", "workdir = 'src'\nincremental").replace("SRC=/in/src", "SRC=.")
}

/// Builds incrementally, compares with a clean build, and returns the run and what it compiled.
#[track_caller]
fn build(project: &Project) -> (Ran, String) {
    let ran = project.json(&["build", "program", "--incremental"]).ok().has("program", "ran");
    let clean = project.machine("clean").json(&["build", "program"]).ok();
    assert_eq!(
        ran.field("program", "output"),
        clean.field("program", "output"),
        "a clean build gives {:?}",
        tree_of(&project.machine("clean"), "program")
    );
    (ran, project.frit(&["log", "program"]).ok().stdout.replace('\n', " "))
}

#[test]
fn a_change_that_make_would_miss_starts_clean() {
    for recipe in [RECIPE, &in_workdir()] {
        let project = project(recipe);
        let path = |name: &str| project.path(&format!("src/{name}"));
        let changes: [(&str, &dyn Fn()); 6] = [
            ("a.c has another mode", &|| project.chmod("src/a.c", 0o755)),
            ("link.c has another target", &|| {
                fs::remove_file(path("link.c")).unwrap();
                symlink("two", path("link.c")).unwrap();
            }),
            ("b.c is gone", &|| fs::rename(path("b.c"), path("z.c")).unwrap()),
            ("z.c is gone", &|| fs::remove_file(path("z.c")).unwrap()),
            ("first is new", &|| project.write("src/first/config.h", "first\n")),
            ("a.c is of another kind", &|| {
                fs::remove_file(path("a.c")).unwrap();
                project.write("src/a.c/inner", "");
            }),
        ];
        build(&project);
        for (reason, change) in changes {
            change();
            build(&project).0.says(&format!("starts from an empty /build: /in/src/{reason}"));
        }
    }
}

#[test]
fn an_edit_compiles_only_what_it_reaches_also_through_a_link_or_back_to_older_bytes() {
    for recipe in [RECIPE, &in_workdir()] {
        let project = project(recipe);
        build(&project);
        project.write("src/a.c", "echo edited");
        assert_eq!(build(&project).1, "a.o ");
        project.write("src/a.c", "echo a.c");
        project.write("src/one", "echo edited");
        assert_eq!(build(&project).1, "a.o link.o ");
    }
}

#[test]
fn an_edit_has_a_later_second_than_the_last_run() {
    let script = "if [ ! -e program ] || [ $(stat -c %Y /in/src/a.c) -gt $(stat -c %Y program) ]; \
                  then cp /in/src/a.c program; fi;";
    let project = project(&RECIPE.replace("make -s -f /in/src/Makefile SRC=/in/src;", script));
    for text in ["1", "2", "3"] {
        project.write("src/a.c", text);
        project.frit(&["build", "program", "--incremental"]).ok();
        assert_eq!(project.read("frit-out/program/program"), text);
    }
}

/// `b.c` writes half of its object, spoils what else it finds, and then does as `second/gate` says.
/// Nothing tells make that the object depends on the gate.
const BREAKS: &str = r#"
echo half
gate=$(cat /in/src/second/gate)
if [ "$gate" ]; then
    echo spoilt >> link.o; rm -f config.o; mkdir -p stray; echo stray > stray.o; touch /build/waiting
    $gate
fi
echo whole
"#;

fn break_a_run(project: &Project, ending: Option<Signal>) {
    let child = project.command(&["build", "program", "--incremental"]).spawn().unwrap();
    if let Some(signal) = ending {
        let areas = project.here.store().join("v1/areas");
        wait_until("the object is half written", || {
            files_under(&areas).iter().any(|path| path.ends_with("build/waiting"))
        });
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
    }
    assert!(!child.wait_with_output().unwrap().status.success());
}

fn recovers_from(gate: &str, keys: &str, ending: Option<Signal>) {
    for (recipe, has_passed) in [(RECIPE, false), (RECIPE, true), (&in_workdir(), true)] {
        let project = project(recipe);
        project.write("src/second/gate", "");
        if has_passed {
            build(&project);
        }
        project.recipe(&format!("{recipe}{keys}"));
        project.write("src/b.c", BREAKS);
        project.write("src/two", "edited, and then as before");
        project.write("src/second/gate", gate);
        break_a_run(&project, ending);
        project.recipe(recipe);
        project.write("src/two", "echo two");
        project.write("src/second/gate", "");
        let all = "a.o b.o link.o config.o ";
        assert_eq!(build(&project).1, if has_passed { "b.o " } else { all });
        let views = files_under(&project.here.store().join("v1/areas"));
        for path in views.iter().filter(|path| path.ends_with("two")) {
            assert_eq!(fs::read_to_string(path).unwrap(), "echo two");
        }
    }
}

#[test]
fn a_failure_is_undone() {
    recovers_from("exit 1", "", None);
}

#[test]
fn a_timeout_is_undone() {
    recovers_from("sleep 1000", "timeout = '1s'\n", None);
}

#[test]
fn ctrl_c_is_undone() {
    recovers_from("sleep 1000", "", Some(Signal::SIGINT));
}

#[test]
fn a_kill_of_frit_is_undone() {
    recovers_from("sleep 1000", "", Some(Signal::SIGKILL));
}

#[test]
fn undoing_restores_modes_times_links_and_folders() {
    let project = Project::new(
        r#"
[source.src]
path = "src"

[build.a]
root = ["sh"]
inputs = { src = "src" }
incremental = true
run = '''
sh -eu /in/src/script
find . -type l -exec stat -c '%N %u' {} + | sort > /out/list
find . ! -type l -exec stat -c '%n %F %a %u %y' {} + | sort >> /out/list
find . -type f | sort | xargs cat >> /out/list
'''
"#,
    );
    let run = |script: &str| {
        project.write("src/script", script);
        project.frit(&["build", "a", "--incremental"])
    };
    run("mkdir -p d/e f; seq 3 | tee d/e/x f/y z $(printf '\\377'); chmod 700 z; ln -s z l").ok();
    let list = || fs::read(project.path("frit-out/a/list")).unwrap().escape_ascii().to_string();
    let before = list();
    run("cp -p z t; seq 4 6 > z; touch -r t z; mv d m; mv f d; ln -s /tmp f; ln -sf t l; false")
        .exits(1);
    run("chmod 500 d/e; rm z; false").exits(1);
    assert!(!run("true").ok().stderr.contains("empty /build"));
    assert_eq!(list(), before);
}
