//! Caches, from frit.exe.

use std::io::{BufRead, BufReader};

use crate::harness::Project;

const RECIPE: &str = r#"
[source.src]
path = "src"

[build.tool]
extends = "python"
inputs = { src = "src" }
shared_caches = ["objects"]
run = """
import os, shutil
source, cache = os.environ["FRIT_IN"] + "/src/", os.environ["FRIT_CACHE_OBJECTS"] + "/"
for name in os.listdir(source):
    if not os.path.exists(cache + name):
        print("compiled", name)
        shutil.copyfile(source + name, cache + name)
    os.utime(cache + name)
    shutil.copyfile(cache + name, os.environ["FRIT_OUT"] + "/" + name)
"""

[test.check]
extends = "python"
inputs = { tool = "tool" }
results = "reports/junit.xml"
run = """
import os
os.mkdir(os.environ["FRIT_OUT"] + "/reports")
cases = "".join(f'<testcase name="{name}"/>' for name in os.listdir(os.environ["FRIT_IN"] + "/tool"))
open(os.environ["FRIT_OUT"] + "/reports/junit.xml", "w").write(f"<testsuite>{cases}</testsuite>")
"""
"#;

fn share_through(project: &Project, cache: &str) {
    project.write("src/a", vec![7; 600_000]);
    project.frit(&["test", "--push", "--cache", cache]).ok();
    let rerun = ["test", "--rerun", "--no-build", "tool", "--cache", cache, "--junit", "junit.xml"];
    project.on("runner", &rerun).ok().says("fetched tool");
    assert!(project.read("junit.xml").contains(r#"<testcase name="a""#));

    project.write("src/b", "new");
    let second = project.on("second", &["publish", "main", "tool", "-v", "--cache", cache]).ok();
    assert!(!second.says("compiled b").stderr.contains("compiled a"));
    project.frit(&["gc", "--all", "--cache", cache]).ok();
    project
        .on("third", &["test", "--channel", "main", "--no-build", "tool", "--cache", cache])
        .ok();
}

#[test]
fn a_folder_is_a_cache() {
    let project = Project::new(RECIPE);
    share_through(&project, project.outside("cache").to_str().unwrap());
}

#[test]
fn frit_exe_serves_a_cache() {
    let project = Project::new(RECIPE);
    let serve = ["serve", "../cache", "--listen", "127.0.0.1:0"];
    let (mut server, mut url) = (project.command("server", &serve).spawn().unwrap(), String::new());
    BufReader::new(server.stdout.take().unwrap()).read_line(&mut url).unwrap();
    let shared = std::panic::catch_unwind(|| share_through(&project, url.trim()));
    server.kill().unwrap();
    server.wait().unwrap();
    shared.unwrap();
}
