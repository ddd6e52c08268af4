//! `frit init` in checkouts of each build system, with real packages from this machine's mirror.

use std::process::Command;

use crate::harness::{FRIT, Project, Ran, tool};

const MAIN: &str = "#include <stdio.h>\n#include \"answer.h\"\n\nint main(void) {\n    int got = ANSWER;\n    printf(\"%d\\n\", got);\n    return got != 42;\n}\n";
const CMAKE: &str = r##"cmake_minimum_required(VERSION 3.21)
project(answer C)
file(CONFIGURE OUTPUT answer.h CONTENT "#define ANSWER 42\n")
add_executable(answer main.c)
target_include_directories(answer PRIVATE ${CMAKE_BINARY_DIR})
target_compile_options(answer PRIVATE -O0)
target_precompile_headers(answer PRIVATE <stdlib.h>)
install(TARGETS answer)
enable_testing()
add_test(NAME answers COMMAND answer)
"##;

/// Keeps the environment, for the machine's proxy and certificates.
fn frit(project: &Project, arguments: &[&str]) -> Ran {
    let mut command = Command::new(FRIT);
    command.args(arguments).current_dir(project.dir()).env_remove("GITHUB_STEP_SUMMARY");
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("FRIT_")) {
        command.env_remove(name);
    }
    let home = &project.here.home;
    command.env("XDG_CONFIG_HOME", home.join(".config")).env("FRIT_LOCK_DIR", home);
    command.env("XDG_CACHE_HOME", home.join(".cache")).output().unwrap().into()
}

fn checkout(files: &[(&str, &str)], system: &str) -> Project {
    let project = Project::new("");
    std::fs::remove_file(project.path("frit.toml")).unwrap();
    files.iter().for_each(|(path, text)| project.write(path, text));
    frit(&project, &["init"]).ok().says(&format!("this {system} project"));
    files.iter().for_each(|(path, text)| assert_eq!(project.read(path), *text));
    project
}

fn passes_until_it_is_broken(project: &Project, file: &str) {
    frit(project, &["test"]).ok();
    project.write(file, project.read(file).replacen("42", "41", 1));
    frit(project, &["--json", "test"]).exits(1).has("main", "ran").has("tests", "failed");
}

#[test]
fn a_cmake_checkout_is_tested_debugged_and_read_by_clangd() {
    let old_build = ("old [build]/CMakeCache.txt", "");
    let project = checkout(&[("CMakeLists.txt", CMAKE), ("main.c", MAIN), old_build], "CMake");
    let debugger =
        "[packages.gdb]\nsuite = 'trixie'\ninstall = ['gdb-minimal', 'linux-perf', 'util-linux']\n";
    project.write("frit.toml", project.read("frit.toml") + debugger);
    frit(&project, &["build", "main"]).ok().says("frit run main/usr/local/bin/answer");
    assert!(!project.path("frit-out/main/build/old [build]").exists());

    let run = ["run", "main", "--with", "gdb", "--mount", ".:/build", "--"];
    let gdb =
        ["gdb", "-batch", "-ex", "break main.c:6", "-ex", "run", "-ex", "print got", "answer"];
    let shown = frit(&project, &[&run[..], &gdb].concat()).ok().stdout;
    assert!(shown.contains("6\t    printf(") && shown.contains("$1 = 42"), "{shown}");
    assert!(frit(&project, &[&run[..], &["lscpu"]].concat()).ok().stdout.contains("CPU(s):"));
    let profile =
        "perf record -o /tmp/data timeout 0.3 sha256sum /dev/zero; perf script -i /tmp/data";
    let profiled = frit(&project, &[&run[..], &["sh", "-c", profile]].concat());
    assert!(
        profiled.stdout.contains("sha256sum"),
        "is kernel.perf_event_paranoid at most 2? {profiled}"
    );

    frit(&project, &["compdb", "main", "--out", "compile_commands.json"]).ok();
    let mut clangd = Command::new(tool("clangd"));
    clangd.arg("--check=main.c").current_dir(project.dir());
    Ran::from(clangd.output().unwrap()).ok().says("--sysroot=").says(" 0 errors");

    passes_until_it_is_broken(&project, "CMakeLists.txt");
}

#[test]
fn a_meson_checkout_is_tested() {
    let meson = "project('answer', 'c')\ntest('answers', executable('answer', 'main.c', build_by_default: false))\n";
    let files = [("meson.build", meson), ("main.c", MAIN), ("answer.h", "#define ANSWER 42\n")];
    passes_until_it_is_broken(&checkout(&files, "Meson"), "answer.h");
}

#[test]
fn a_make_checkout_is_tested_and_its_old_program_is_not_trusted() {
    let makefile = "main: main.c\ncheck: main\n\t./main\n";
    let header = ("answer.h", "#define ANSWER 42\n");
    let project = checkout(&[("Makefile", makefile), ("main.c", MAIN), header], "make");
    project.write("main", "#!/bin/sh\n");
    project.chmod("main", 0o755);
    passes_until_it_is_broken(&project, "answer.h");
}

#[test]
fn a_cargo_checkout_is_tested_and_an_edit_fetches_nothing() {
    let manifest = "[package]\nname = 'answer'\nedition = '2021'\n[[bin]]\nname = 'answer'\n[dependencies]\nitoa = '=1.0.11'\n";
    let main = "fn main() {}\n#[test]\nfn answers() { assert_eq!(itoa::Buffer::new().format(6 * 7), \"42\") }\n";
    let project = checkout(&[("Cargo.toml", manifest), ("src/main.rs", main)], "Cargo");
    passes_until_it_is_broken(&project, "src/main.rs");
    frit(&project, &["--json", "--locked", "plan", "tests"]).ok().has("crates", "cached");
}
