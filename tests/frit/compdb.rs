//! `frit compdb`. `first_project.rs` has it with a real compiler and clangd.

use std::path::Path;

use crate::harness::Project;

const RECIPE: &str = r##"
[source.src]
path = "src"

[build.headers]
root = ["sh"]
run = "echo fetched > /out/lib.h"

[build.program]
root = ["sh"]
inputs = { src = "src", headers = "headers" }
run = '''
mkdir -p deep
cp /in/src/database deep/compile_commands.json
echo '#include "/in/src/a.c"' > deep/unity.c
ln -s /in/headers/lib.h deep/linked.h
touch deep/a.o
echo script ran
. /in/src/a.c
'''
"##;
const DATABASE: &str = r#"[{"directory": "/build/deep", "file": "/in/src/a.c", "output": "a.o",
  "arguments": ["sh", "-I.", "-I/in/headers", "/in/src/a.c"]}]"#;

fn project() -> Project {
    let project = Project::new(RECIPE);
    project.write("src/a.c", "true\n");
    project.write("src/database", DATABASE);
    project
}

#[test]
fn every_path_opens_and_sources_are_the_users_own() {
    let project = project();
    let ran = project.frit(&["compdb", "program"]).ok().says("script ran");
    let entry = &ran.document()[0];
    let word = |index: usize| entry["arguments"][index].as_str().unwrap();
    let source = project.path("src/a.c").canonicalize().unwrap();
    assert_eq!([entry["file"].as_str().unwrap(), word(4)].map(Path::new), [&*source; 2]);
    assert!(Path::new(word(0)).is_file());
    let read = |folder: &str, name| std::fs::read_to_string(Path::new(&folder[2..]).join(name));
    assert_eq!(read(word(2), "unity.c").unwrap(), format!("#include \"{}\"\n", source.display()));
    assert_eq!(read(word(2), "linked.h").unwrap(), "fetched\n");
    assert!(read(word(2), "a.o").is_err());

    // An editor that saves a header in place changes nothing that a build sees.
    std::fs::write(Path::new(&word(3)[2..]).join("lib.h"), "edited").unwrap();
    std::fs::write(word(0), "edited").unwrap();
    project.frit(&["verify"]).ok();
    project.json(&["plan", "program"]).ok().has("program", "pending");

    project.frit(&["gc"]).ok();
    let again = project.frit(&["compdb", "program", "--out", "compile_commands.json"]).ok();
    assert!(!again.stderr.contains("script ran"), "{again}");
    assert_eq!(project.read("compile_commands.json"), ran.stdout);
}

#[test]
fn code_that_does_not_compile_still_gets_its_database() {
    let project = project();
    project.write("src/a.c", "exit 7\n");
    for _ in 0..2 {
        let ran = project.frit(&["compdb", "program"]).ok().says("ended with status 7");
        assert!(ran.document()[0]["file"].is_string());
    }
}

#[test]
fn a_missing_or_damaged_database_leaves_the_users_file() {
    let project = project();
    project.write("mine.json", "mine");
    let compdb = |step| project.frit(&["compdb", step, "--out", "mine.json"]);
    compdb("headers").exits(2).says("leaves no compile_commands.json");
    compdb("src").exits(2).says("has no script");
    project.write("src/database", &DATABASE[..40]);
    compdb("program").exits(1).says("is damaged");
    assert_eq!(project.read("mine.json"), "mine");
}
