//! Recipes that a project includes from a commit of another repository.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use crate::git::{Repository, git};
use crate::harness::{Project, Ran, files_under, tool};
use crate::origins::{self, Web, tree_of};

const SHARED: &str = r#"
[project]
format = 2
include = ["*/*.toml"]
caches = ["/nowhere"]

[vars]
greeting = "hello"

[axes]
opt = ["O0", "O2"]

[template.script]
root = ["shell"]
env = { GREETING = "${{ vars.greeting }}" }
"#;

const TOOL: &str = r#"
[source.tool-src]
path = "."

[build.tool]
extends = "script"
matrix = ["opt"]
inputs = { src = "tool-src" }
env = { OPT = "${{ opt }}" }
run = "echo $GREETING $OPT $(cat /in/src/text) $(ls -A /in/src) > /out/text"
"#;

/// A repository with a project in `recipes/`, whose `tool/` needs a step of its `base/`.
fn upstream(project: &Project) -> Repository {
    let repository = Repository::new(project, "web/toolchains");
    repository.write("recipes/frit.toml", SHARED);
    repository
        .write("recipes/base/recipe.toml", "source.shell.path = '../../sh'\nsource.sh.path = '.'");
    repository.write("recipes/tool/recipe.toml", TOOL);
    repository.write("recipes/tool/.gitignore", "*.gen\n");
    repository.write("recipes/tool/tracked.gen", "");
    let mut copy = Command::new(tool("cp"));
    Ran::from(copy.arg("-a").arg(project.outside("sh")).arg(&repository.0).output().unwrap()).ok();
    repository.git(&["add", "--force", "--all"]);
    repository.commit("recipes/tool/text", "one");
    repository
}

fn including(url: &str, path: &str) -> String {
    format!("[project]\ninclude = [{{ git = '{url}', ref = 'main', path = '{path}' }}]\n")
}

/// A project of format 1 that includes `tool/`.
fn both() -> (Project, Repository) {
    let project = Project::new("");
    let repository = upstream(&project);
    project.recipe(&including(&repository.url(), "recipes/tool/*.toml"));
    (project, repository)
}

/// Runs frit in the repository's own project, on a machine of its own.
fn at_home(project: &Project, repository: &Repository, arguments: &[&str]) -> Ran {
    let folder = repository.0.join("recipes");
    project.machine("home").json(&[&["-C", folder.to_str().unwrap()], arguments].concat())
}

fn names(project: &Project) -> Vec<String> {
    let listed = project.frit(&["list"]).ok().stdout;
    let mut names = Vec::from_iter(listed.lines().filter_map(|it| it.split(' ').next_back()));
    names.sort_unstable();
    names.into_iter().map(str::to_owned).collect()
}

fn text(project: &Project) -> String {
    tree_of(&project.here, "tool:opt=O2").concat()
}

#[test]
fn included_steps_have_the_keys_that_they_have_at_home() {
    let (project, repository) = both();
    repository.commit("recipes/frit.toml", &SHARED.replace("/nowhere", "../../../cache"));
    let trust = project.machine("home").key();
    let home = at_home(&project, &repository, &["build", "tool", "--push"]).ok();
    let own = "system = 'aarch64-linux'\n[vars]\ngreeting = 'other'\n[axes]\nopt = ['Os']\n\
               [template.script]\nrun = 'false'\n";
    project.recipe(&(including(&repository.url(), "recipes/tool") + own));
    // The included project's own cache is not asked.
    project.json(&["plan", "tool", "--trust", &trust]).ok().has("tool:opt=O2", "pending");
    let cache = project.outside("cache");
    let here = project.json(&["build", "tool", "--cache", &cache, "--trust", &trust]).ok();
    assert_eq!(here.ran(), [""; 0]);
    assert_eq!(here.field("tool:opt=O2", "key"), home.field("tool:opt=O2", "key"));
    assert_eq!(text(&project), "text: hello O2 one .gitignore text tracked.gen");
}

#[test]
fn path_chooses_steps_and_what_they_need_comes_along() {
    let (project, repository) = both();
    // `sh` is the project's own. The included one is not needed, so the two do not clash.
    assert_eq!(names(&project), ["sh", "shell", "tool-src", "tool:opt=O0", "tool:opt=O2"]);
    let url = repository.url();
    let twice = format!("{{ git = '{url}', path = 'recipes/tool' }}");
    project.recipe(&format!("project.include = [{twice}, {twice}]"));
    assert_eq!(names(&project).len(), 5);
    project.recipe(&including(&url, "recipes"));
    let clash = project.frit(&["list"]).exits(2).says("two steps are named `sh`");
    clash.says(":recipes/base/recipe.toml:2:").says("the source step at frit.toml:4");
    project.recipe(&(including(&url, "recipes/tool") + "[source.shell]\npath = '.'"));
    project.frit(&["list"]).exits(2).says("two steps are named `shell`");
}

#[test]
fn a_project_extends_included_steps_and_sets_their_variables() {
    let (project, repository) = both();
    let own = "[source.mine]\npath = 'mine'\n\
               [build.patched]\nextends = 'tool'\ninputs.src = 'mine'\n\
               [build.plain]\nextends = 'script'\nrun = 'echo $GREETING > /out/text'\n";
    project.recipe(&(including(&repository.url(), "recipes/tool") + own));
    project.write("mine/text", "mine");
    assert_eq!(tree_of(&project.here, "patched:opt=O0"), ["text: hello O0 mine text"]);
    project.frit(&["build", "plain", "--set", "greeting=hi"]).ok();
    assert_eq!(project.read("frit-out/plain/text"), "hi\n");
}

#[test]
fn recipes_of_no_project_take_the_defaults_and_steps_of_the_including_one() {
    let project = Project::new("");
    let repository = Repository::new(&project, "loose");
    repository.commit("lib/a.toml", "[build.a]\nroot = ['sh']\nrun = 'echo $FRIT_OUT > /out/text'");
    project.recipe(&(including("../loose", "lib/*.toml") + "format = 2\n"));
    assert_eq!(tree_of(&project.here, "a"), ["text: /out"]);
    assert!(project.read("frit.lock").contains("url = \"../loose\""));
}

#[test]
fn the_commit_is_pinned_until_lock_update_moves_it() {
    let (project, repository) = both();
    project.frit(&["--locked", "list"]).exits(2).says("frit.toml:2").says("no pin for");
    project.frit(&["plan", "tool"]).ok();
    assert!(!project.path("frit.lock").exists());
    project.frit(&["lock"]).ok();
    let mut pinned = repository.git(&["rev-parse", "HEAD"]);
    let url = repository.url();
    for (round, names) in [&[][..], &["tool"], &[&*url]].into_iter().enumerate() {
        let before = text(&project);
        let newer = repository.commit("recipes/tool/text", &format!("round{round}"));
        project.frit(&["lock"]).ok();
        assert!(project.read("frit.lock").contains(&pinned));
        assert_eq!(tree_of(&project.machine(&format!("m{round}")), "tool:opt=O2").concat(), before);
        let moved = project.frit(&[&["lock", "--update"], names].concat()).ok();
        moved.says(&format!("main: {pinned} -> {newer}"));
        let why = project.frit(&["why", "tool:opt=O2"]).ok().stdout;
        assert!(why.contains(&format!("`main` is pinned at {newer}")), "{why}");
        assert!(why.contains("`tool-src` changed"), "{why}");
        assert!(text(&project).contains(&format!("round{round}")));
        pinned = newer;
    }
    std::fs::remove_dir_all(&repository.0).unwrap();
    project.frit(&["--offline", "--locked", "build", "tool"]).ok();
    project.recipe("");
    project.frit(&["lock"]).ok().says("removed 1 unused pin");
}

#[test]
fn a_commit_with_a_mistake_is_shown_by_file_and_line_and_is_not_pinned() {
    let (project, repository) = both();
    project.frit(&["lock"]).ok();
    let lock = project.read("frit.lock");
    for (old, new, message) in [
        ("\"tool-src\" }", "\"tool-sr\" }", "recipe.toml:8:"),
        ("extends = \"script\"", "extends = \"tool\"", "recipe.toml:6:"),
    ] {
        let commit = repository.commit("recipes/tool/recipe.toml", &TOOL.replace(old, new));
        let place = format!("--> {}@{}:recipes/tool/{message}", repository.url(), &commit[..12]);
        project.frit(&["lock", "--update"]).exits(2).says(&place);
        assert_eq!(project.read("frit.lock"), lock);
    }
    let url = repository.url();
    for (entry, message) in [
        (format!("git = '{url}', ref = 'mian'"), "has no branch, tag or commit `mian`"),
        (format!("git = '{url}', ref = 'main'"), "the folders with a frit.toml are `recipes`"),
        (format!("git = '{url}', path = 'llvm/*.toml'"), "has no recipe at `llvm/*.toml`"),
        (format!("git = '{url}', path = '../*.toml'"), "must stay inside the repository"),
        (format!("git = '{url}', ref = ':worktree'"), "as they are on disk"),
        (format!("git = '{url}', rev = 'main'"), "did you mean `ref`?"),
        ("path = 'recipes'".to_owned(), "has no `git`"),
    ] {
        project.recipe(&format!("project.include = [{{ {entry} }}]"));
        project.frit(&["lock"]).exits(2).says(message).says("frit.toml:1");
        assert_eq!(project.read("frit.lock"), lock);
    }
}

#[test]
fn an_included_recipe_names_files_of_its_own_commit_only() {
    let project = Project::new("");
    let (repository, private) =
        (Repository::new(&project, "repo"), Repository::new(&project, "own"));
    private.commit("secret.toml", "# private");
    symlink(&private.0, repository.0.join("link")).unwrap();
    repository.git(&["submodule", "add", &private.url(), "sub"]);
    let (folder, url, zeros) = (private.0.display(), private.url(), "0".repeat(64));
    let outside = "only files of its own commit";
    let cases = [
        (format!("source.x.path = '{folder}'"), outside),
        ("source.x.path = '..'".to_owned(), outside),
        ("source.x.path = 'link/secret.toml'".to_owned(), outside),
        ("source.x = { path = '.', patches = ['link/absent.patch'] }".to_owned(), outside),
        (format!("vars.p = '{folder}'\nsource.x.path = '${{{{ vars.p }}}}'"), outside),
        (format!("source.x = {{ url = '{url}/secret.toml', sha256 = '{zeros}' }}"), outside),
        (format!("source.x.git = '{url}'"), outside),
        (format!("source.x.git = '{folder}'"), outside),
        ("source.x = { git = '.', ref = 'main~1' }".to_owned(), outside),
        (format!("project.include = '{folder}/*.toml'"), outside),
        ("project.include = '*/secret.toml'".to_owned(), outside),
        (format!("project.include = {{ git = '{url}' }}"), outside),
        ("source.x.path = 'sub'".to_owned(), "is a submodule"),
    ];
    for (recipe, message) in cases {
        let commit = repository.commit("frit.toml", &recipe);
        project.recipe(&format!("project.include = {{ git = '../repo', ref = '{commit}' }}"));
        project.frit(&["build"]).exits(2).says(message);
    }
    assert!(!project.path("frit.lock").exists());
}

#[test]
fn a_local_git_source_of_an_included_recipe_is_the_included_commit() {
    let (project, repository) = both();
    let recipe = "source.all = { git = '.', only = ['recipes/tool'], commit_file = 'REVISION' }";
    let commit = repository.commit("recipes/tool/recipe.toml", recipe);
    let home = at_home(&project, &repository, &["plan", "all"]).ok().field("all", "key");
    project.frit(&["lock"]).ok();
    repository.commit("recipes/tool/text", "later");
    assert_eq!(project.json(&["plan", "all"]).ok().field("all", "key"), home);
    let tree = tree_of(&project.here, "all").concat();
    assert!(tree.contains(&commit) && tree.contains("text: one"), "{tree}");
    assert!(!tree.contains("recipe.toml"), "{tree}");
}

#[test]
fn included_steps_keep_the_pins_of_their_project() {
    let (project, repository) = both();
    let mut debian = origins::Repository::new(&project);
    project.machine("home").settings(&debian.settings());
    debian.source("zlib", "1.0", &["zlib/version: 1.0"]);
    debian.publish(1);
    debian.web.put("file", "old");
    let recipe = format!(
        "source.zlib.debian = 'zlib'\n[fetch.file]\nroot = ['shell']\n\
         run = 'wget -q -O /out/file {}/file'",
        debian.web.url
    );
    repository
        .write("recipes/frit.toml", &SHARED.replace("caches = [\"/nowhere\"]", "suite = 'test'"));
    repository.write("recipes/tool/recipe.toml", &recipe);
    at_home(&project, &repository, &["lock"]).ok();
    repository.commit("README", "pinned");
    debian.source("zlib", "2.0", &["zlib/version: 2.0"]);
    debian.publish(2);

    let own = "suite = 'other'\n[source.newest]\ndebian = 'zlib'\nsuite = 'test'\n";
    project.recipe(&(including(&repository.url(), "recipes/tool") + own));
    project.frit(&["lock", "--update"]).ok();
    assert_eq!(tree_of(&project.here, "zlib"), ["version: 1.0"]);
    assert_eq!(tree_of(&project.here, "newest"), ["version: 2.0"]);
    let lock = project.read("frit.lock");
    assert!(!lock.contains("[[fetch]]") && !lock.contains("zlib_1.0"), "{lock}");
    project.frit(&["--locked", "export", "zlib", "--out=z.tar", "--sbom=sbom.json"]).ok();
    assert!(project.read("sbom.json").contains("zlib@1.0-1"));

    debian.web.put("file", "new");
    std::fs::remove_file(debian.web.folder.join("debian/pool/zlib/zlib_1.0.orig.tar.gz")).unwrap();
    let other = project.machine("other");
    other.settings(&debian.settings());
    other.frit(&["build", "file"]).exits(1).says("fetched other files");
    other.frit(&["build", "zlib"]).exits(3).says("the pin is that of the included");
    assert_eq!(project.read("frit.lock"), lock);
}

#[test]
fn no_password_is_kept_or_shown_and_the_sbom_has_the_commit() {
    let (project, repository) = both();
    repository.git(&["update-server-info"]);
    let web = Web::serve(project.outside("web"));
    let url = format!("{}/toolchains/.git", web.url.replace("//", "//me:hunter2@"));
    let mut said = Vec::new();
    for (url, path) in [(&*format!("{url}-gone"), "recipes"), (&url, "nothing")] {
        project.recipe(&including(url, path));
        said.push(project.frit(&["list"]));
    }
    project.recipe(&including(&url, "recipes/tool"));
    let export = ["export", "tool:opt=O2", "--out=t.tar", "--sbom=s.json", "--provenance=p.json"];
    said.push(project.frit(&export).ok());
    said.push(project.frit(&["why", "tool"]).ok());
    said.push(project.frit(&["lock", "--update", &url]).ok());
    said.iter().for_each(|ran| assert!(!ran.to_string().contains("hunter2"), "{ran}"));
    let kept = ["frit.lock", "s.json", "p.json"].map(|name| project.path(name));
    for file in files_under(&project.here.store()).iter().chain(&kept) {
        let bytes = std::fs::read(file).unwrap();
        assert!(!bytes.windows(7).any(|it| it == b"hunter2"), "{}", file.display());
    }
    let commit = repository.git(&["rev-parse", "HEAD"]);
    let sbom: serde_json::Value = serde_json::from_str(&project.read("s.json")).unwrap();
    let mut packages = sbom["packages"].as_array().unwrap().iter();
    let recipes = packages.find(|package| package["name"] == "recipes of toolchains").unwrap();
    assert_eq!(recipes["versionInfo"], commit);
    assert!(project.read("p.json").contains(&commit));
}

#[test]
fn an_included_project_includes_others_at_its_own_pins() {
    let (project, repository) = both();
    repository.git(&["update-server-info"]);
    let web = Web::serve(project.outside("web"));
    let middle = Repository::new(&project, "middle");
    let own = "[build.user]\nroot = ['shell']\ninputs.tool = 'tool:opt=O2'\nrun = 'cp /in/tool/text /out'";
    let url = format!("{}/toolchains/.git", web.url);
    middle.write("recipes/frit.toml", &(including(&url, "recipes/tool") + own));
    at_home(&project, &middle, &["lock"]).ok();
    middle.commit("README", "pinned");
    repository.commit("recipes/tool/text", "two");
    repository.git(&["update-server-info"]);
    project.recipe(&including(&middle.url(), "recipes"));
    assert!(tree_of(&project.here, "user")[0].starts_with("text: hello O2 one"));
    assert_eq!(project.read("frit.lock").matches("[[git]]").count(), 1);
}

/// Nothing is built or downloaded: equal keys for all that a build starts from, and no change to
/// its own recipe, give it the same key.
#[test]
fn the_shipped_builds_can_be_included_in_one_line() {
    let project = Project::new("");
    let repository = Repository::new(&project, "frit");
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut copy = Command::new(tool("tar"));
    let archive = project.outside("recipes.tar");
    copy.args(["--exclude=frit-out", "--exclude=target", "-cf", &archive, "recipes"]);
    Ran::from(copy.current_dir(checkout).output().unwrap()).ok();
    let mut unpack = Command::new(tool("tar"));
    Ran::from(unpack.args(["-xf", &archive]).current_dir(&repository.0).output().unwrap()).ok();
    git(&repository.0, &["add", "--all"]);
    git(&repository.0, &["commit", "--message", "recipes"]);
    for (folder, build) in [("llvm", "clang"), ("dxc", "dxc"), ("cpython", "cpython")] {
        project.recipe(&including(&repository.url(), &format!("recipes/{folder}")));
        let plan = ["plan", build, "--offline"];
        let keys = |ran: Ran| {
            let steps = ran.ok().steps().into_iter();
            std::collections::BTreeMap::from_iter(steps.map(|(name, it)| (name, it["key"].clone())))
        };
        let here = keys(project.json(&plan));
        assert_eq!(here, keys(at_home(&project, &repository, &plan)));
        assert!(here.values().filter(|key| key.is_string()).count() >= 3, "{here:?}");
    }
}
