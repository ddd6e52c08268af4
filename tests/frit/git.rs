//! Git sources: local refs, the work tree, remote pins and submodules.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{Project, tool};
use crate::origins::{Web, tree_of};

/// Runs git with none of the caller's settings, and gives what it printed.
#[track_caller]
pub fn git(folder: &Path, arguments: &[&str]) -> String {
    let settings = [
        "user.name=Test",
        "user.email=test@localhost",
        "init.defaultBranch=main",
        "protocol.file.allow=always",
    ];
    let mut command = Command::new(tool("git"));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(folder);
    let output = command
        .args(settings.iter().flat_map(|setting| ["-c", setting]))
        .args(arguments)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "git {arguments:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

pub struct Repository(pub PathBuf);

impl Repository {
    pub fn new(project: &Project, name: &str) -> Self {
        let repository = Self(project.outside(name).into());
        fs::create_dir_all(&repository.0).unwrap();
        repository.git(&["init"]);
        repository
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        git(&self.0, arguments)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.0.join(name).parent().unwrap()).unwrap();
        fs::write(self.0.join(name), text).unwrap();
    }

    pub fn commit(&self, name: &str, text: &str) -> String {
        self.write(name, text);
        self.git(&["add", "--all"]);
        self.git(&["commit", "--message", text]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn url(&self) -> String {
        format!("file://{}", self.0.display())
    }
}

fn source(project: &Project, url: &str, reference: &str, more: &str) {
    project.recipe(&format!("[source.src]\ngit = \"{url}\"\nref = \"{reference}\"\n{more}"));
}

fn key(project: &Project) -> String {
    project.json(&["build", "src"]).ok().field("src", "key")
}

#[test]
fn branches_tags_commits_and_merge_bases_are_found_here_and_there() {
    let project = Project::new("");
    let repository = Repository::new(&project, "repo");
    let first = repository.commit("f", "first");
    repository.git(&["tag", "--annotate", "v1", "--message", "v1"]);
    repository.commit("f", "fork");
    repository.git(&["switch", "--create", "topic"]);
    repository.commit("f", "topic");
    repository.git(&["switch", "main"]);
    repository.commit("f", "main");
    let cases = [
        ("topic", "topic"),
        ("v1", "first"),
        ("HEAD", "main"),
        (&first, "first"),
        (&first[..10], "first"),
        ("main...topic", "fork"),
        ("HEAD~1", "fork"),
    ];
    for url in ["../repo", &repository.url()] {
        for (reference, text) in cases {
            source(&project, url, reference, "");
            assert_eq!(tree_of(&project.here, "src"), [format!("f: {text}")], "{url} {reference}");
        }
        for reference in ["absent", "main..topic"] {
            source(&project, url, reference, "");
            project
                .frit(&["build", "src"])
                .exits(2)
                .says(&format!("no branch, tag or commit `{reference}`"));
        }
    }
}

#[test]
fn a_local_ref_is_read_on_each_run_and_never_pinned() {
    let project = Project::new("");
    let repository = Repository::new(&project, "repo");
    std::os::unix::fs::symlink("f", repository.0.join("link")).unwrap();
    source(&project, "../repo", "main", "");
    for text in ["1", "2"] {
        repository.commit("f", text);
        assert_eq!(tree_of(&project.here, "src"), [format!("f: {text}"), "link -> f".into()]);
    }
    assert!(!project.path("frit.lock").exists());
    source(&project, "../absent", "main", "");
    project.frit(&["build", "src"]).exits(2).says("is not a git repository");
}

#[test]
fn a_clean_work_tree_is_its_head_and_a_dirty_one_is_the_disk() {
    let project = Project::new("");
    let repository = Repository::new(&project, "repo");
    repository.write(".gitignore", "*.o");
    repository.write("gone/file", "x");
    repository.write("becomes-folder", "x");
    repository.write("docs/page", "x");
    repository.commit("f", "one");
    source(&project, "../repo", "HEAD", "skip = [\"docs\"]\n");
    let head = key(&project);
    source(&project, "../repo", ":worktree", "skip = [\"docs\"]\n");
    repository.write("ignored.o", "x");
    repository.write("docs/page", "not chosen");
    assert_eq!(key(&project), head);

    repository.write("f", "two");
    repository.write("new/untracked", "x");
    fs::remove_dir_all(repository.0.join("gone")).unwrap();
    fs::remove_file(repository.0.join("becomes-folder")).unwrap();
    repository.write("becomes-folder/inner", "x");
    let dirty = [".gitignore: *.o", "becomes-folder/inner: x", "f: two", "new/untracked: x"];
    assert_eq!(tree_of(&project.here, "src"), dirty);
    repository.commit("f", "two");
    assert_eq!(tree_of(&project.here, "src"), dirty);
    repository.git(&["update-index", "--assume-unchanged", "f"]);
    repository.write("f", "six");
    assert!(tree_of(&project.here, "src").contains(&"f: six".to_owned()));
}

#[test]
fn an_edit_that_keeps_size_and_time_is_seen_in_a_work_tree() {
    let project = Project::new("");
    let repository = Repository::new(&project, "repo");
    source(&project, "../repo", ":worktree", "");
    let backdated = |text: &str| {
        repository.write("f", text);
        let file = fs::File::options().write(true).open(repository.0.join("f")).unwrap();
        file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_000_000_000))
            .unwrap();
    };
    // Git misses it only within one second, which most of these rounds keep to.
    for round in 0..3 {
        backdated(&format!("old{round}"));
        repository.commit("other", &round.to_string());
        backdated(&format!("new{round}"));
        project.frit(&["build", "src"]).ok();
        assert_eq!(project.read("frit-out/src/f"), format!("new{round}"));
    }
}

#[test]
fn a_project_in_its_own_work_tree_stays_clean() {
    let project = Project::new("[source.src]\ngit = \".\"\nref = \":worktree\"\n");
    git(project.dir(), &["init"]);
    git(project.dir(), &["add", "frit.toml"]);
    git(project.dir(), &["commit", "--message", "recipe"]);
    let before = key(&project);
    project.write("frit.lock", "version = 1\n");
    assert_eq!(key(&project), before);
}

#[test]
fn a_remote_ref_stays_pinned_until_it_is_updated() {
    let project = Project::new("");
    let repository = Repository::new(&project, "repo");
    let first = repository.commit("f", "1");
    source(&project, &repository.url(), "main", "");
    project.frit(&["--locked", "build", "src"]).exits(2).says("no pin for `src`");
    assert_eq!(tree_of(&project.here, "src"), ["f: 1"]);
    assert!(project.read("frit.lock").contains(&first));
    let second = repository.commit("f", "2");
    assert_eq!(tree_of(&project.machine("other"), "src"), ["f: 1"]);
    project.frit(&["lock", "--update", "src"]).ok().says(&format!("{first} -> {second}"));
    assert_eq!(tree_of(&project.here, "src"), ["f: 2"]);
    source(&project, &repository.url(), &first, "");
    project.frit(&["--locked", "build", "src"]).ok();
}

#[test]
fn a_pinned_commit_that_was_rewritten_away_is_pinned_anew() {
    let project = Project::new("");
    let repository = Repository::new(&project, "repo");
    repository.commit("f", "1");
    source(&project, &repository.url(), "main", "");
    project.frit(&["lock"]).ok();
    fs::remove_dir_all(&repository.0).unwrap();
    let commit = Repository::new(&project, "repo").commit("f", "2");
    let other = project.machine("other");
    other.frit(&["--locked", "build", "src"]).exits(3).says("no longer has the commit");
    other.frit(&["build", "src"]).ok().says(&commit);
    assert!(project.read("frit.lock").contains(&commit));
}

#[test]
fn a_plain_web_server_will_do_and_a_pin_needs_no_server() {
    let project = Project::new("");
    let repository = Repository::new(&project, "web/repo");
    repository.commit("f", "1");
    repository.git(&["update-server-info"]);
    let web = Web::serve(project.outside("web"));
    source(&project, &format!("{}/repo/.git", web.url.replace("//", "//me:hunter2@")), "main", "");
    project.frit(&["--offline", "build", "src"]).exits(3).says("--offline");
    assert_eq!(tree_of(&project.here, "src"), ["f: 1"]);
    assert!(!project.read("frit.lock").contains("hunter2"));
    web.requests();
    project.machine("other").frit(&["plan", "src"]).ok();
    assert_eq!(web.requests(), [""; 0]);
    assert_eq!(tree_of(&project.machine("other"), "src"), ["f: 1"]);
}

#[test]
fn a_commit_file_has_the_name_and_time_of_the_commit() {
    let project = Project::new("");
    let repository = Repository::new(&project, "repo");
    repository.write("lib/REVISION", "unknown");
    let commit = repository.commit("lib/deep/f", "1");
    let time = repository.git(&["log", "--format=%ct"]);
    let keys = "subdir = 'lib'\ncommit_file = 'REVISION'\n";
    for (url, reference) in [(&*repository.url(), "main"), ("../repo", ":worktree")] {
        source(&project, url, reference, keys);
        let expected = [format!("REVISION: {commit}\n{time}"), "deep/f: 1".into()];
        assert_eq!(tree_of(&project.here, "src"), expected);
    }
    repository.write("lib/deep/f", "2");
    assert_eq!(tree_of(&project.here, "src")[0], format!("REVISION: {commit}-dirty\n{time}"));

    source(&project, "../repo", "main", "commit_file = 'lib'\n");
    project.frit(&["build", "src"]).exits(2).says("the source has such a folder");
    for outside in ["../REVISION", "."] {
        source(&project, "../repo", "main", &format!("commit_file = '{outside}'\n"));
        project.frit(&["build", "src"]).exits(2).says("--> frit.toml:4:");
    }
    project.recipe("[source.src]\npath = '.'\ncommit_file = 'REVISION'\n");
    project.frit(&["build", "src"]).exits(2).says("`commit_file` goes with `git`");
}

#[test]
fn submodules_come_at_their_recorded_commits() {
    let project = Project::new("");
    let [top, middle, leaf] = ["top", "middle", "leaf"].map(|name| Repository::new(&project, name));
    leaf.commit("f", "leaf");
    middle.git(&["submodule", "add", "../leaf", "leaf"]);
    middle.commit("f", "middle");
    top.git(&["submodule", "add", "../middle", "deps/middle"]);
    top.commit("f", "top");
    middle.commit("f", "later");
    let more = "submodules = true\nskip = [\"**/.gitmodules\"]\n";
    let whole = ["deps/middle/f: middle", "deps/middle/leaf/f: leaf", "f: top"];
    for (url, reference, machine) in
        [(&*top.url(), "main", "remote"), ("../top", ":worktree", "local")]
    {
        source(&project, url, reference, more);
        assert_eq!(tree_of(&project.machine(machine), "src"), whole);
    }
    top.write("deps/middle/f", "edited");
    assert_eq!(tree_of(&project.here, "src"), ["deps/middle/f: edited", whole[1], whole[2]]);
    source(&project, "../top", ":worktree", &more.replace("true", "false"));
    assert_eq!(tree_of(&project.here, "src"), ["deps/middle/", "f: top"]);
}

#[test]
fn a_remote_repository_cannot_take_a_local_one_as_its_submodule() {
    let project = Project::new("");
    let [top, private] = ["web/top", "private"].map(|name| Repository::new(&project, name));
    private.commit("f", "private");
    top.git(&["submodule", "add", &private.url(), "sub"]);
    top.commit("f", "top");
    top.git(&["update-server-info"]);
    let web = Web::serve(project.outside("web"));
    source(&project, &format!("{}/top/.git", web.url), "main", "submodules = true\n");
    project.frit(&["build", "src"]).exits(1).says("may not name one on this machine");
}

#[test]
fn a_converted_work_tree_has_one_key_whatever_its_times_and_flags() {
    let project = Project::new("");
    let origin = Repository::new(&project, "origin");
    // These two are committed before the rules that would have converted them.
    origin.write("early.txt", "crlf\r\n");
    origin.commit("early.bat", "mixed\r\nends\n");
    let files = ["early.txt", "early.bat", "a.bat", "b.id", "c.big", "d.auto"];
    files[2..].iter().for_each(|name| origin.write(name, "$Id$ text\n"));
    let rules = "*.txt text\n*.bat eol=crlf\n*.id ident\n*.big filter=upper\n*.auto text=auto\n";
    origin.write(".gitattributes", rules);
    origin.git(&[&["add", ".gitattributes"], &files[2..]].concat());
    origin.git(&["commit", "--message", "rules"]);
    let settings = ["filter.upper.smudge=tr x X", "filter.upper.clean=tr X x", "core.eol=crlf"];
    let clone = Repository(project.outside("clone").into());
    let settings = settings.map(|setting| format!("--config={setting}"));
    let settings = settings.each_ref().map(String::as_str);
    origin.git(&[&["clone"], &settings[..], &[".", "../clone"]].concat());
    assert_eq!(fs::read_to_string(clone.0.join("c.big")).unwrap(), "$Id$ teXt\n");
    source(&project, "../clone", "HEAD", "");
    let head = key(&project);
    source(&project, "../clone", ":worktree", "");
    let set_times = |seconds| {
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds);
        for name in files {
            fs::File::open(clone.0.join(name)).unwrap().set_modified(time).unwrap();
        }
    };
    assert_eq!(key(&project), head);
    set_times(1_000_000_000);
    assert_eq!(key(&project), head);
    // Most of these rounds move the time of change within the second that git has noted.
    for round in 1..4 {
        set_times(1_000_000_000 + round);
        clone.git(&["status"]);
        std::thread::sleep(std::time::Duration::from_millis(20));
        set_times(1_000_000_000 + round);
        assert_eq!(key(&project), head);
    }
    clone.git(&["update-index", "--assume-unchanged", "a.bat", "early.txt"]);
    clone.git(&["update-index", "--skip-worktree", "c.big"]);
    let index = fs::read(clone.0.join(".git/index")).unwrap();
    assert_eq!(key(&project), head);
    assert_eq!(project.json(&["build", "src", "--reread"]).ok().field("src", "key"), head);
    assert_eq!(fs::read(clone.0.join(".git/index")).unwrap(), index);

    clone.write("c.big", "$Id$ neXt\n");
    clone.write("early.bat", "mixed\r\nENDS\r\n");
    fs::remove_file(clone.0.join("a.bat")).unwrap();
    let tree = tree_of(&project.here, "src").join("|");
    assert!(tree.contains("neXt") && tree.contains("ENDS") && !tree.contains("a.bat"), "{tree}");
}

#[test]
fn a_partial_clone_fetches_what_is_chosen_at_once() {
    for filter in ["blob:none", "tree:0"] {
        let project = Project::new("");
        let origin = Repository::new(&project, "origin");
        origin.git(&["config", "uploadpack.allowFilter", "true"]);
        for version in ["old", "new"] {
            (0..20).for_each(|n| origin.write(&format!("{n}/f"), &format!("{version} {n}")));
            origin.commit("skipped", version);
        }
        origin.git(&["clone", &format!("--filter={filter}"), &origin.url(), "../clone"]);
        let (clone, calls) =
            (Repository(project.outside("clone").into()), project.outside("calls"));
        let counting = format!("echo >> {calls}; git upload-pack");
        clone.git(&["config", "remote.origin.uploadpack", &counting]);
        source(&project, "../clone", "HEAD~1", "skip = ['skipped']\n");
        let tree = tree_of(&project.here, "src");
        assert_eq!((tree.len(), &*tree[0]), (20, "0/f: old 0"));
        let for_trees = usize::from(filter == "tree:0");
        assert_eq!(fs::read(&calls).unwrap().len(), 1 + for_trees);
        let absent = clone.git(&["rev-list", "--objects", "--missing=print", "HEAD~1"]);
        assert_eq!(absent.matches('?').count(), 1, "{absent}");

        let web = Web::serve(project.outside("nothing"));
        clone.git(&["config", "remote.origin.url", &web.url]);
        source(&project, "../clone", "HEAD~1", "");
        project.frit(&["build", "src", "--offline"]).exits(3).says("--offline forbids");
        assert_eq!(web.requests(), [""; 0]);
    }
}

#[test]
fn a_repository_with_sha256_objects_is_read() {
    let project = Project::new("");
    let repository = Repository(project.outside("web/repo").into());
    repository.write("f", "");
    repository.git(&["init", "--object-format=sha256"]);
    let first = repository.commit("f", "1");
    assert_eq!(repository.commit("f", "2").len(), 64);
    repository.git(&["update-server-info"]);
    let web = Web::serve(project.outside("web"));
    let urls = [repository.url(), format!("{}/repo/.git", web.url), "../web/repo".into()];
    for (number, url) in urls.iter().enumerate() {
        for (reference, text) in [("main", "f: 2"), ("main~1", "f: 1"), (&first, "f: 1")] {
            source(&project, url, reference, "");
            for machine in ["pins", "follows"] {
                let machine = project.machine(&format!("{machine}-{number}-{reference}"));
                assert_eq!(tree_of(&machine, "src"), [text], "{url} {reference}");
            }
        }
    }
    source(&project, "../web/repo", ":worktree", "");
    repository.git(&["update-index", "--assume-unchanged", "f"]);
    repository.write("f", "3");
    assert_eq!(tree_of(&project.here, "src"), ["f: 3"]);
}
