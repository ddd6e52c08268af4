//! `frit bisect`.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::git::git;
use crate::harness::{Machine, Project, Ran};

/// A commit's `state` is `pass`, `fail` or `broken`, and its number, so that no two are equal.
const RECIPE: &str = r#"
[vars]
rev = "main"

[source.src]
git = "../repository"
ref = "${{ vars.rev }}"

[build.compiler]
root = ["sh"]
inputs = { src = "src" }
run = "if grep broken /in/src/state; then exit 1; fi; cat /in/src/* > /out/compiler"

[test.suite]
root = ["sh", "compiler"]
run = "if grep fail /compiler; then exit 1; fi"
"#;

struct Repository {
    folder: PathBuf,
    commits: Vec<String>,
}

impl Repository {
    fn new<'a>(project: &Project, states: impl IntoIterator<Item = &'a str>) -> Self {
        let mut repository = Self { folder: project.outside("repository").into(), commits: vec![] };
        fs::create_dir_all(&repository.folder).unwrap();
        git(&repository.folder, &["init"]);
        states.into_iter().for_each(|state| repository.commit("state", state));
        repository
    }

    fn commit(&mut self, file: &str, state: &str) {
        let text = format!("{state} {}", self.commits.len());
        fs::write(self.folder.join(file), format!("{text}\n")).unwrap();
        git(&self.folder, &["add", file]);
        git(&self.folder, &["commit", "--message", &text]);
        self.commits.push(git(&self.folder, &["rev-parse", "HEAD"]));
    }

    fn bisect(&self, machine: &Machine, step: &str, more: &[&str]) -> Ran {
        let ends = ["--good", &self.commits[0], "--bad", "main"];
        machine.json(&[&["bisect", step, "--source", "src"], &ends[..], more].concat())
    }
}

fn trials(ran: &Ran) -> Vec<Value> {
    ran.document()["trials"].as_array().unwrap().clone()
}

#[track_caller]
fn first_bad(ran: &Ran) -> String {
    let found = &ran.document()["first_bad"]["commit"];
    found.as_str().unwrap_or_else(|| panic!("{ran}")).to_owned()
}

#[test]
fn a_regression_is_found_among_64_commits_and_a_cache_spares_builds() {
    let project = Project::new(RECIPE);
    let state = |number| match number {
        12 | 29..=34 | 45 | 52 => "broken",
        ..43 => "pass",
        _ => "fail",
    };
    let repository = Repository::new(&project, (0..=64).map(state));
    fs::write(repository.folder.join("state"), "an edit of the user's").unwrap();
    let compiled = |ran: &Ran| trials(ran).iter().filter(|trial| trial["builds"] == 1).count();

    let cold = repository.bisect(&project.here, "suite", &[]).ok();
    assert_eq!(first_bad(&cold), repository.commits[43]);
    assert!(trials(&cold).iter().any(|trial| trial["verdict"] == "skipped"), "{cold}");
    assert!(compiled(&cold) <= 10, "{cold}");

    let (nightly, cache) = (project.machine("nightly"), project.outside("cache"));
    let key = nightly.key();
    for number in [7, 20, 27, 40, 47, 57] {
        let rev = format!("rev={}", repository.commits[number]);
        nightly.frit(&["build", "compiler", "--set", &rev, "--cache", &cache, "--push"]).ok();
    }
    let flags = ["--cache", &cache, "--trust", &key];
    let warm = repository.bisect(&project.machine("laptop"), "suite", &flags).ok();
    assert_eq!(first_bad(&warm), repository.commits[43]);
    assert!(compiled(&warm) < compiled(&cold), "{cold}\n{warm}");

    let only_cached = [&flags[..], &["--no-build", "compiler"]].concat();
    let coarse = repository.bisect(&project.machine("runner"), "suite", &only_cached).exits(1);
    assert_eq!(coarse.document()["suspects"].as_array().unwrap().len(), 47 - 40);

    let edit = fs::read_to_string(repository.folder.join("state")).unwrap();
    assert_eq!(edit, "an edit of the user's");
    assert_eq!(git(&repository.folder, &["rev-parse", "HEAD"]), repository.commits[64]);
}

#[test]
fn a_gate_is_bisected_in_a_remote_repository_with_the_base_and_the_lock_left_alone() {
    let project = Project::new("");
    let repository =
        Repository::new(&project, ["100", "101", "104", "broken", "108", "120", "121"]);
    project.recipe(&format!(
        r#"
        [axes.rev]
        base = {{ ref = "main~6" }}
        head = {{ ref = "main" }}
        [source.src]
        matrix = ["rev"]
        git = "file://{}"
        ref = "${{{{ rev.ref }}}}"
        [build.size]
        matrix = ["rev"]
        root = ["sh"]
        inputs = {{ src = "src" }}
        run = '''
        read size number < /in/src/state; [ $size != broken ]
        echo "{{\"name\": \"f\", \"metric\": \"size\", \"value\": $size}}" > /out/metrics.jsonl
        '''
        [diff.sizes]
        of = "size"
        axis = "rev"
        fail_above = {{ size = "10%" }}
        "#,
        repository.folder.display()
    ));
    project.frit(&["diff"]).exits(1);
    let lock = project.read("frit.lock");
    let ran = repository.bisect(&project.here, "sizes", &[]).ok().says("is skipped");
    assert_eq!(first_bad(&ran), repository.commits[5]);
    assert_eq!(project.read("frit.lock"), lock);
    let why = project.frit(&["why", "size:rev=head"]).ok().stdout;
    assert!(why.contains("no other result"), "{why}");
}

#[test]
fn the_search_goes_on_inside_a_merged_branch() {
    let project = Project::new(RECIPE);
    let mut repository = Repository::new(&project, ["pass", "pass"]);
    git(&repository.folder, &["switch", "--create", "topic"]);
    ["pass", "fail", "fail"].into_iter().for_each(|state| repository.commit("feature", state));
    git(&repository.folder, &["switch", "main"]);
    repository.commit("state", "pass");
    git(&repository.folder, &["merge", "--no-edit", "topic"]);
    repository.commit("state", "pass");
    let ran = repository.bisect(&project.here, "suite", &[]).ok();
    assert_eq!(first_bad(&ran), repository.commits[3]);
}

#[test]
fn commits_that_do_not_build_stay_suspects_unless_the_build_is_bisected() {
    let project = Project::new(RECIPE);
    let repository = Repository::new(&project, ["pass", "pass", "broken", "broken", "fail"]);
    let bisect = |step, bad| {
        project.frit(&["bisect", step, "--source", "src", "--good", "main~4", "--bad", bad])
    };
    let listed = bisect("suite", "main").exits(1).stdout;
    let commits: Vec<_> = listed.lines().map(|line| &line[..40]).collect();
    assert_eq!(commits, repository.commits[2..]);
    let expected = format!("{} broken 2\n", repository.commits[2]);
    assert_eq!(bisect("compiler", "main~1").ok().stdout, expected);
}

#[test]
fn wrong_ends_and_wrong_sources_are_refused() {
    let project =
        Project::new(&format!("{RECIPE}[source.other]\ngit = '../repository'\nref = 'main'"));
    Repository::new(&project, ["pass", "pass", "fail", "fail", "fail"]);
    let refused = |source, good, bad| {
        project
            .frit(&["bisect", "suite", "--source", source, "--good", good, "--bad", bad])
            .exits(2)
    };
    refused("src", "main~4", "main~3").says("passes at --bad");
    refused("src", "main~2", "main").says("already fails");
    refused("src", "main", "main~2").says("does not come after");
    refused("src", "absent", "main").says("absent");
    refused("sh", "main~4", "main").says("not a git source");
    refused("other", "main~4", "main").says("is not made from");
}

#[test]
fn a_merge_is_not_blamed_for_commits_that_were_skipped() {
    // The states of the branch, and which of its commits stay suspects beside the merge.
    for (branch, hidden) in [(&["broken"][..], 0..1), (&["pass", "broken", "broken"], 1..3)] {
        let project = Project::new(&RECIPE.replace("/in/src/state", "/in/src/feature"));
        let mut repository = Repository::new(&project, []);
        repository.commit("feature", "pass");
        git(&repository.folder, &["switch", "--create", "topic"]);
        branch.iter().for_each(|state| repository.commit("feature", state));
        git(&repository.folder, &["switch", "main"]);
        git(&repository.folder, &["merge", "--no-ff", "--no-commit", "topic"]);
        repository.commit("feature", "fail");
        let ran = repository.bisect(&project.here, "suite", &[]).exits(1).document();
        let suspects = ran["suspects"].as_array().unwrap().iter();
        let suspects = Vec::from_iter(suspects.map(|one| one["commit"].as_str().unwrap()));
        assert_eq!(suspects, repository.commits[hidden.start + 1..hidden.end + 2]);
    }
}

#[test]
fn the_search_goes_on_inside_each_branch_of_an_octopus() {
    let project = Project::new(RECIPE);
    let mut repository = Repository::new(&project, ["pass"]);
    for (branch, state) in [("one", "pass"), ("two", "fail")] {
        git(&repository.folder, &["switch", "--create", branch, "main"]);
        repository.commit(branch, state);
    }
    git(&repository.folder, &["switch", "main"]);
    git(&repository.folder, &["merge", "--no-ff", "--no-edit", "one", "two"]);
    let ran = repository.bisect(&project.here, "suite", &[]).ok();
    assert_eq!(first_bad(&ran), repository.commits[2]);
}

#[test]
fn a_branch_that_a_ci_checkout_has_only_from_origin_is_suggested() {
    let project = Project::new(RECIPE);
    let repository = Repository::new(&project, ["pass", "fail"]);
    git(&repository.folder, &["update-ref", "refs/remotes/origin/trunk", "main~1"]);
    project
        .frit(&["build", "src", "--set", "rev=trunk...HEAD"])
        .exits(2)
        .says("`origin/trunk...HEAD`");
    project.frit(&["build", "src", "--set", "rev=origin/trunk...HEAD"]).ok();
    let bisect = ["bisect", "suite", "--source", "src", "--good", "trunk", "--bad", "main"];
    project.frit(&bisect).exits(2).says("`origin/trunk`");
}
