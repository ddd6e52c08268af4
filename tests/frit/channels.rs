//! A builder publishes a toolchain, and runners stay on the last good one.

use std::process::Command;

use crate::cache_servers::Cache;
use crate::harness::{Project, Ran, tool, wait_until};

const RECIPE: &str = r#"
[source.src]
git = "UPSTREAM"
ref = "main"

[source.suite]
path = "suite"

[build.lib]
root = ["sh"]
run = "echo lib > /out/lib"

[build.tool]
root = ["sh"]
inputs = { src = "src" }
runtime = ["sh", "lib"]
run = "grep -v broken /in/src/version > /out/version"

[test.check]
root = ["tool"]
inputs = { suite = "suite" }
run = "cat /version /lib /in/suite/case > /out/seen"
"#;

fn git(folder: &str, arguments: &[&str]) {
    let mut git = Command::new(tool("git"));
    git.env_clear().args(["-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"]);
    Ran::from(git.args(arguments).output().unwrap()).ok();
}

struct Fixture {
    project: Project,
    cache: Cache,
    recipe: String,
}

impl Fixture {
    fn new() -> Self {
        let project = Project::new("");
        let upstream = project.outside("upstream");
        git(&project.outside(""), &["init", "-q", "-b", "main", "upstream"]);
        let recipe = RECIPE.replace("UPSTREAM", &format!("file://{upstream}"));
        project.recipe(&recipe);
        project.write("suite/case", "case\n");
        let fixture = Self { cache: Cache::folder(&project), project, recipe };
        fixture.commit("v1");
        fixture
    }

    fn commit(&self, version: &str) {
        let upstream = self.project.outside("upstream");
        std::fs::write(format!("{upstream}/version"), format!("{version}\n")).unwrap();
        git(&upstream, &["add", "."]);
        git(&upstream, &["commit", "-qm", version]);
    }

    fn publish(&self, references: &[&str]) -> Ran {
        self.cache.frit(
            &self.project.here,
            &[&["publish", "main", "--update", "src"], references].concat(),
        )
    }

    /// What a runner's test sees, and the run.
    fn seen(&self, channel: &str) -> (String, Ran) {
        let arguments =
            ["build", "check", "--channel", channel, "--no-build", "tool", "--no-build", "lib"];
        let ran = self.cache.frit(&self.project.machine("runner"), &arguments).ok();
        (self.project.read("frit-out/check/seen").replace('\n', " "), ran)
    }
}

#[test]
fn runners_follow_the_channel_with_their_own_tests() {
    let it = Fixture::new();
    it.publish(&["tool"]).ok().says("published main@1");
    it.publish(&["tool"]).ok().says("main@1 is up to date");
    it.commit("v2");
    std::fs::remove_file(it.project.path("frit.lock")).unwrap();
    let (seen, ran) = it.seen("main");
    assert_eq!(seen, "v1 lib case ");
    assert!(!ran.stderr.contains("warning") && !it.project.path("frit.lock").exists(), "{ran}");
    it.publish(&["tool"]).ok().says("published main@2");
    it.project.write("suite/case", "new\n");
    assert_eq!(it.seen("main").0, "v2 lib new ");
    assert_eq!(it.seen("main@1").0, "v1 lib new ");
    let shown = it.cache.frit(&it.project.machine("runner"), &["channel", "main"]).ok().document();
    assert_eq!(
        (shown["entry"].as_u64(), shown["pins"]["src"].as_str().unwrap().len()),
        (Some(2), 40)
    );
    // The pointer to the last entry is only a hint.
    std::fs::write(it.cache.folder.join("v1/channels/main/last"), r#"{"version":1,"last":7}"#)
        .unwrap();
    assert_eq!(it.seen("main").0, "v2 lib new ");
}

#[test]
fn a_broken_commit_or_a_failed_test_leaves_the_channel() {
    let it = Fixture::new();
    it.publish(&["tool", "check"]).ok();
    it.commit("broken");
    it.publish(&["tool"]).exits(1).says("stays where it was");
    it.commit("v3");
    std::fs::rename(it.project.path("suite/case"), it.project.path("suite/away")).unwrap();
    it.publish(&["tool", "check"]).exits(1).says("stays where it was");
    it.project.write("suite/case", "later\n");
    assert_eq!(it.seen("main").0, "v1 lib later ");
}

#[test]
fn a_broken_recipe_leaves_runners_working() {
    let it = Fixture::new();
    it.publish(&["tool"]).ok();
    std::fs::remove_dir_all(it.project.outside("upstream")).unwrap();
    let changes = [
        ("grep -v broken", "exit 1;"),
        (r#"src = "src""#, r#"src = "no-such-step""#),
        (r#"runtime = ["sh", "lib"]"#, ""),
        ("[build.lib]", "[build.renamed]"),
    ];
    for (old, new) in changes {
        it.project.recipe(&it.recipe.replace(old, new));
        it.project.write("suite/case", old);
        let (seen, ran) = it.seen("main");
        assert_eq!(seen, format!("v1 lib {old}"));
        ran.says("differs from the one that main@1 was built from");
    }
}

#[test]
fn channels_combine() {
    let it = Fixture::new();
    it.publish(&["tool"]).ok();
    let other = "[axes]\nn = ['1', '2']\n[build.other]\nmatrix = ['n']\nroot = ['sh']\nrun = 'date > /out/x'
                 [test.both]\nroot = ['tool']\ninputs = { all = 'other:n=*' }\nrun = 'cat /version /in/all/2/x'";
    it.project.recipe(&format!("{}{other}", it.recipe));
    it.cache.frit(&it.project.here, &["publish", "other", "other"]).ok();
    let arguments = ["test", "both", "--channel", "main", "--channel", "other"];
    assert_eq!(it.cache.frit(&it.project.machine("runner"), &arguments).ok().ran(), ["both"]);
}

#[test]
fn uncommitted_sources_are_refused() {
    let it = Fixture::new();
    let upstream = it.project.outside("upstream");
    let sources =
        [format!("git = '{upstream}'\nref = ':worktree'"), format!("path = '{upstream}'")];
    for source in sources {
        it.project.recipe(
            &it.recipe.replace(&format!("git = \"file://{upstream}\"\nref = \"main\""), &source),
        );
        std::fs::write(format!("{upstream}/version"), "edited").unwrap();
        let before = it.cache.objects("");
        it.publish(&["tool"]).exits(2).says("`src` has uncommitted changes");
        assert_eq!(it.cache.objects(""), before);
        it.commit(&source.replace('\n', " "));
        it.publish(&["tool"]).ok();
    }
}

#[test]
fn only_trusted_entries_in_their_own_place_count() {
    let it = Fixture::new();
    it.publish(&["tool"]).ok();
    it.commit("v2");
    it.publish(&["tool"]).ok();
    let entry = |name: &str| it.cache.folder.join("v1/channels").join(name);
    std::fs::copy(entry("main/1"), entry("main/3")).unwrap();
    let (seen, ran) = it.seen("main");
    assert_eq!(seen, "v2 lib case ");
    ran.says("entry 3 is refused: its signature is wrong");
    let runner = it.project.machine("runner");
    runner
        .frit(&["test", "--cache", &it.cache.url, "--channel", "main"])
        .exits(3)
        .says("not trusted");
    it.cache.frit(&runner, &["test", "--channel", "absent"]).exits(3).says("no cache has it");
    it.cache.frit(&runner, &["test", "--channel", "../main"]).exits(2).says("not a channel");
    runner.frit(&["test", "--channel", "main"]).exits(2).says("needs a cache");
}

#[test]
fn every_goes_on_after_a_failure() {
    let it = Fixture::new();
    let arguments = ["publish", "main", "tool", "--update", "src", "--every", "200ms"];
    let mut command = it.cache.command(&it.project.here, &arguments);
    let log = std::fs::File::create(it.project.outside("log")).unwrap();
    let mut builder = command.stdout(std::process::Stdio::null()).stderr(log).spawn().unwrap();
    let said = |text| std::fs::read_to_string(it.project.outside("log")).unwrap().contains(text);
    wait_until("the first entry is there", || said("published main@1"));
    it.commit("broken");
    wait_until("a round fails", || said("stays where it was"));
    it.commit("v3");
    wait_until("the second entry is there", || said("published main@2"));
    builder.kill().unwrap();
    builder.wait().unwrap();
    assert_eq!(it.seen("main").0, "v3 lib case ");
}

#[test]
fn a_flag_that_a_published_cell_cannot_follow_is_warned_of() {
    let it = Fixture::new();
    let with_variables = it.recipe.replace(r#"ref = "main""#, r#"ref = "${{ vars.ref }}""#);
    it.project.recipe(&format!("[vars]\nref = 'main'\nother = ''\n{with_variables}"));
    it.publish(&["tool"]).ok();
    let commit = crate::git::git(it.project.outside("upstream").as_ref(), &["rev-parse", "HEAD"]);
    let run = |arguments: &[&str]| {
        let arguments = [arguments, &["--channel", "main"]].concat();
        it.cache.frit(&it.project.machine("runner"), &arguments).ok()
    };
    run(&["test", "--set", "ref=topic"])
        .says("--set changes `src`, but `tool` is taken from main@1")
        .says(&commit[..12]);
    let unrelated = run(&["test", "--set", "other=1"]);
    assert!(!unrelated.stderr.contains("warning"), "{unrelated}");
    for flag in ["--check", "--rerun"] {
        run(&["build", "tool", flag]).says(&format!("{flag} has no effect on `tool`"));
    }
    run(&["build", "suite"]).says("--channel main has no effect");
    std::fs::remove_file(it.project.path("frit.lock")).unwrap();
    run(&["lock"]).says("--channel has no effect");
    assert!(it.project.read("frit.lock").contains(&commit));
}

#[test]
fn a_test_that_no_host_ran_stops_the_channel() {
    let it = Fixture::new();
    let test = "[axes.device]\ncpu = { labels = [] }\ngpu = { labels = ['gpu'] }
                [test.draw]\nmatrix = ['device']\nroot = ['tool']\nrun = 'true'
                requires = '${{ device.labels }}'";
    it.project.recipe(&format!("{}{test}", it.recipe));
    it.publish(&["tool", "draw"]).exits(3).says("no host has run it").says("stays where it was");
    it.cache.frit(&it.project.here, &["test", "draw", "--label", "gpu", "--push"]).ok();
    it.publish(&["tool", "draw"]).ok().says("published main@1");
    it.publish(&["tool", "--update", "suite"]).ok().says("--update suite has no effect");
}

#[test]
fn why_names_both_entries_of_a_channel_that_has_moved() {
    let it = Fixture::new();
    let head = || crate::git::git(it.project.outside("upstream").as_ref(), &["rev-parse", "HEAD"]);
    let why = |channel| {
        let arguments = ["why", "check", "--channel", channel];
        it.cache.frit(&it.project.machine("runner"), &arguments).ok().stdout
    };
    it.publish(&["tool"]).ok();
    let first = head();
    it.seen("main");
    for version in ["v2", "v3"] {
        it.commit(version);
        it.publish(&["tool"]).ok();
    }
    let moved = why("main");
    assert!(moved.contains("it was taken from main@1, and is now taken from main@3"), "{moved}");
    assert!(moved.contains(&format!("`src` was at {first}, and is at {}", head())), "{moved}");
    it.seen("main");
    let back = why("main@2");
    assert!(back.contains("it was taken from main@3, and is now taken from main@2"), "{back}");
}
