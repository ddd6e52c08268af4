//! Steps of Windows on a Linux host, and profiles. A script stands for the emulator here, to make it
//! fail in each way; `scripts/check-windows` runs the real Wine.

use crate::harness::Project;

const RECIPE: &str = r#"
[project]
format = 2
emulators = { x86_64-windows = "emulator" }

[source]
python.path = "python"
src.path = "src"
launcher.path = "run-windows"

[build.emulator]
root = ["sh"]
inputs = { launcher = "launcher/run-windows" }
runtime = ["sh"]
run = "mkdir -p /out/usr/local/bin; cp /in/launcher /out/usr/local/bin/run-windows; chmod +x /out/usr/local/bin/*"

[test.check]
system = "x86_64-windows"
root = ["python"]
inputs = { src = "src" }
shell = ["python", "-X", "a b"]
requires = ["wine"]
run = "pass"
"#;

fn project(launcher: &str) -> Project {
    let project = Project::new(RECIPE);
    project.write("python/bin/python.exe", "MZ");
    project.write("src/main.c", "");
    project.write("run-windows", format!("#!/bin/sh\ncd /frit/windows\n{launcher}\n"));
    project
}

#[test]
fn the_emulator_is_told_what_to_start_and_is_in_the_key() {
    let launcher = "cat command; echo; tr '\\0' '\\n' < environment; echo 0 > exit/code";
    let project = project(launcher);
    let native = project.json(&["test"]).exits(3).has("check", "unplaced");
    assert!(native.ran().is_empty() && native.step("check")["key"].is_null());

    let emulated = project.json(&["test", "--emulate", "-v"]).ok();
    let key = emulated.field("check", "key");
    emulated
        .says(r#"Z:\frit\root\bin\python.exe -X "a b" Z:\frit\windows\script"#)
        .says(r"FRIT_IN=Z:\in")
        .says(r"Z:\frit\root\opt\conda\Scripts;C:\windows\System32;");
    project.json(&["test", "--emulate"]).ok().has("check", "cached");
    project.json(&["test"]).exits(3).has("check", "unplaced");
    project.write("run-windows", project.read("run-windows") + "# another version");
    assert_ne!(project.json(&["test", "--emulate"]).ok().field("check", "key"), key);
}

#[test]
fn only_a_written_exit_code_of_zero_passes() {
    for (launcher, said) in [
        ("exit 0", "the emulator ended with status 0 before its script did"),
        ("echo 256 > exit/code", "exited with status 256"),
        ("echo 3221225477 > exit/code", "crashed with status 0xC0000005"),
        ("echo 0 > exit/code; : > /out/a; : > /out/A", "in its output, Windows cannot hold `a`"),
    ] {
        project(launcher).frit(&["test", "--emulate"]).exits(1).says(said);
    }
}

#[test]
fn what_windows_would_not_run_is_refused() {
    let project = project("echo 0 > exit/code");
    let test = || project.frit(&["test", "--emulate"]);
    project.write("src/lib/aux.c", "");
    test().exits(1).says("in its inputs, Windows cannot hold `src/lib/aux.c`");
    std::fs::remove_dir_all(project.path("src/lib")).unwrap();
    for (old, new, status, said) in [
        (r#"shell = ["python", "-X", "a b"]"#, "", 2, "needs `shell`"),
        (r#""python", "-X""#, r#""powershell", "-X""#, 1, "`powershell` is in no folder"),
        (r#"requires = ["wine"]"#, r#"devices = ["warp"]"#, 3, "needs x86_64-windows"),
        (r#"emulators = { x86_64-windows = "emulator" }"#, "", 3, "needs x86_64-windows"),
        ("{ x86_64-windows =", "{ aarch64-linux =", 2, "is not a system of Windows"),
    ] {
        project.recipe(&RECIPE.replace(old, new));
        test().exits(status).says(said);
    }
}

#[test]
fn a_build_with_a_profile_has_it_in_its_key_and_reaches_others_through_a_channel() {
    let project = Project::new(
        "[build.tool]\nroot = ['sh']\nprofiles = ['sdk']\nrun = 'cat $SDK > /out/version'
         [test.check]\nroot = ['sh']\ninputs = { tool = 'tool' }\nrun = 'grep two /in/tool/version'",
    );
    let (sdk, cache, key) = (project.outside("sdk"), project.outside("cache"), project.here.key());
    project
        .here
        .settings(&format!("[profiles.sdk]\nfiles.'/opt/sdk' = '{sdk}'\nenv.SDK = '/opt/sdk'"));
    std::fs::write(&sdk, "one").unwrap();
    project.frit(&["test"]).exits(1);
    std::fs::write(&sdk, "two").unwrap();
    project.json(&["publish", "main", "tool", "--cache", &cache]).ok().has("tool", "ran");

    let (runner, test) = (project.machine("runner"), ["test", "--cache", &cache, "--trust", &key]);
    runner.frit(&test).exits(3).says("needs profile sdk");
    runner.frit(&[&test[..], &["--channel", "main"]].concat()).ok();
}
