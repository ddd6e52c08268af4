//! `fetch` steps and their pins, and `frit lock`.

use crate::harness::{Project, Ran};
use crate::origins::{Web, tree_of};

/// The step `deps` downloads the file that its input names.
fn fetching() -> (Project, Web) {
    let project = Project::new("");
    let web = Web::serve(project.outside("web"));
    web.put("a", "a1");
    web.put("b", "b1");
    project.write("wanted/name", "a");
    project.recipe(&format!(
        "[vars]\nunused = \"\"\n[source.wanted]\npath = \"wanted\"\n\
         [fetch.deps]\nroot = [\"sh\"]\ninputs = {{ wanted = \"wanted\" }}\n\
         run = 'wget -q -O /out/got \"{}/$(cat /in/wanted/name)\"'\n",
        web.url
    ));
    (project, web)
}

fn pins(project: &Project) -> usize {
    project.read("frit.lock").matches("[[fetch]]").count()
}

#[test]
fn a_fetch_is_pinned_and_other_bytes_for_its_key_are_an_error() {
    let (project, web) = fetching();
    let output = project.json(&["build", "deps"]).ok().field("deps", "output");
    let lock = project.read("frit.lock");
    assert!(lock.contains(&output), "{lock}");
    web.put("a", "a2");
    assert_eq!(tree_of(&project.here, "deps"), ["got: a1"]);
    let other = project.machine("other");
    other.frit(&["build", "deps"]).exits(1).says(&output).says("frit lock --update deps");
    assert_eq!(project.read("frit.lock"), lock);

    other.frit(&["lock", "--update", "deps"]).ok();
    assert_eq!(pins(&project), 1);
    assert_eq!(tree_of(&project.here, "deps"), ["got: a2"]);
}

#[test]
fn an_edited_input_fetches_again_and_lock_removes_the_old_pin() {
    let (project, web) = fetching();
    assert_eq!(tree_of(&project.here, "deps"), ["got: a1"]);
    project.write("wanted/name", "b");
    web.requests();
    project.frit(&["--locked", "build", "deps"]).exits(2).says("no pin for `deps`");
    project.frit(&["--locked", "lock"]).exits(2);
    assert_eq!(web.requests(), [""; 0]);
    assert_eq!(tree_of(&project.here, "deps"), ["got: b1"]);
    assert_eq!(pins(&project), 2);
    project.frit(&["lock"]).ok().says("removed 1 unused pin");
    assert_eq!(pins(&project), 1);
    project.frit(&["--locked", "lock"]).ok();
}

#[test]
fn set_and_plan_never_write_the_lock() {
    let (project, _web) = fetching();
    project.frit(&["--set", "unused=1", "build", "deps"]).ok();
    project.frit(&["plan", "deps"]).ok();
    project.frit(&["--set", "unused=1", "lock"]).exits(2);
    assert!(!project.path("frit.lock").exists());
}

#[test]
fn a_rename_keeps_its_pin_and_a_failure_removes_none() {
    let (project, web) = fetching();
    project.frit(&["lock"]).ok();
    let lock = project.read("frit.lock");
    project.write("frit.toml", project.read("frit.toml").replace("fetch.deps", "fetch.crates"));
    project.json(&["--locked", "build", "crates"]).ok().has("crates", "cached");
    project
        .frit(&["lock", "--update", "deps"])
        .exits(2)
        .says("no source, packages or fetch step is named `deps`");
    web.suffer([crate::origins::Mishap::Status(500)]);
    project.frit(&["lock", "--update"]).exits(1);
    assert_eq!(project.read("frit.lock"), lock);
}

#[test]
fn a_lock_that_cannot_be_read_is_left_as_it_is() {
    let (project, _web) = fetching();
    for (text, message) in [
        ("version = 1\n<<<<<<< ours\n", "frit.lock:2: a merge conflict"),
        ("version = 1\n\n[[fetch]]\nstep = \"deps\"\nkey = \"abc\"\n", "frit.lock:5:"),
        ("version = 2\n[[future]]\n", "upgrade frit"),
    ] {
        project.write("frit.lock", text);
        project.frit(&["build", "deps"]).exits(2).says(message);
        assert_eq!(project.read("frit.lock"), text);
    }
}

#[test]
fn a_fetch_gets_the_hosts_registry_settings_but_no_token_and_no_other_key() {
    let project = Project::new(
        "[fetch.deps]\nroot = [\"sh\"]\nrun = 'env > /out/env; cat \"$NPM_CONFIG_GLOBALCONFIG\" > /out/npmrc'\n",
    );
    std::fs::write(
        project.here.home.join(".npmrc"),
        "registry=http://npm.invalid/\n_authToken=secret\n",
    )
    .unwrap();
    let mut command = project.command(&["--json", "build", "deps"]);
    command
        .env("PIP_INDEX_URL", "http://pip.invalid/")
        .env("FRIT_TOKEN", "secret")
        .env("AWS_SECRET_ACCESS_KEY", "secret");
    let key = Ran::from(command.output().unwrap()).ok().field("deps", "key");
    let seen = project.read("frit-out/deps/env") + &project.read("frit-out/deps/npmrc");
    assert!(
        seen.contains("PIP_INDEX_URL=http://pip.invalid/")
            && seen.contains("registry=http://npm.invalid/"),
        "{seen}"
    );
    assert!(!seen.contains("secret"), "{seen}");
    assert_eq!(project.machine("other").json(&["plan", "deps"]).ok().field("deps", "key"), key);
}

#[test]
fn sources_over_an_axis_that_a_build_lists_are_pinned_and_kept() {
    let project = Project::new("");
    let repository = project.outside("repo");
    let git = |arguments: &[&str]| crate::git::git(repository.as_ref(), arguments);
    std::fs::create_dir(&repository).unwrap();
    git(&["init"]);
    git(&["commit", "--allow-empty", "--message", "first"]);
    git(&["tag", "v1"]);
    project.recipe(&format!(
        "[axes]\ntag = \"tags\"\n[build.tags]\nroot = [\"sh\"]\nrun = \"mkdir /out/v1\"\n\
         [source.src]\nmatrix = [\"tag\"]\ngit = \"file://{repository}\"\nref = \"${{{{ tag }}}}\"\n"
    ));
    for machine in ["first", "second"] {
        project.machine(machine).frit(&["lock"]).ok();
        assert!(project.read("frit.lock").contains("ref = \"v1\""));
    }
}
