//! The commands of docs/tutorial.md, with real packages from this machine's Debian mirror.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use crate::harness::{FRIT, Project, Ran};

#[test]
fn the_tutorial_works_as_written() {
    let page =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tutorial.md")).unwrap();
    let project = Project::new("");
    std::fs::remove_file(project.path("frit.toml")).unwrap();
    // One script, since a later block may use a variable of an earlier one.
    let (mut script, mut shown) = (String::from("set -euxo pipefail\n"), Vec::new());
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => script += commands,
            ("", output) => shown.push(output),
            (info, text) => {
                let (_, file) = info.split_once(" file=").unwrap();
                script +=
                    &format!("mkdir -p $(dirname {file}); cat >> {file} <<'END'\n{text}END\n");
            }
        }
    }
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(script.as_bytes()).unwrap();
    let path = format!(
        "{}:{}",
        Path::new(FRIT).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    // The rest of the environment stays, for the machine's proxy and certificates.
    let mut bash = Command::new("bash");
    bash.arg(file.path()).current_dir(project.dir()).env("PATH", path);
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("FRIT_"))
    {
        bash.env_remove(name);
    }
    let home = &project.here.home;
    bash.env("XDG_CONFIG_HOME", home.join(".config"))
        .env("XDG_CACHE_HOME", home.join(".cache"))
        .env("FRIT_LOCK_DIR", home);
    let ran = Ran::from(bash.env_remove("GITHUB_STEP_SUMMARY").output().unwrap()).ok();
    assert!(!shown.is_empty());
    shown.into_iter().fold(ran, Ran::says);
    let fetched =
        crate::harness::files_under(Path::new(&project.outside("other-store/v1/checkouts")));
    assert!(fetched.iter().any(|path| path.ends_with("bin/fold")));
    assert!(!fetched.iter().any(|path| path.ends_with("bin/cmake")));
}
