//! What `[project] format = 2` changes, and what format 1 and an upgrade keep.

use crate::git::git;
use crate::harness::Project;
use crate::origins::{Web, tree_of};

fn in_format(format: u32, recipe: &str) -> String {
    format!("[project]\nformat = {format}\ninclude = ['*/recipe.toml']\n{recipe}")
}

/// A diff of the files `rows/base` and `rows/head`.
const DIFF: &str = "
[axes]
rev = ['base', 'head']
[source.rows]
path = 'rows'
[build.copy]
matrix = ['rev']
root = ['sh']
inputs = { rows = 'rows/${{ rev }}' }
metrics = 'm.csv'
run = 'cp /in/rows /out/m.csv'
[diff.sizes]
of = 'copy'
axis = 'rev'
";

/// If these change, every store and cache of that format goes cold.
#[test]
fn the_keys_of_each_format_are_pinned() {
    let recipe = "[source.data]\npath = 'data'\n[build.copy]\nroot = ['data']\nrun = 'true'\n";
    let project = Project::new(recipe);
    project.write("data/file", "text");
    let key = || project.json(&["plan", "copy"]).ok().field("copy", "key");
    let unstated = key();
    let keys = [1, 2].map(|format| {
        project.recipe(&in_format(format, recipe));
        key()
    });
    assert_eq!(
        keys,
        [
            "8b8469dccdcc476a6394aae712ec9f79fab96ff0ef207c4d59dd840a1ca1be60",
            "ef282f0f2c3f9986f12179b9f690638cafd80d71c70f3fe926a158a51c516675"
        ]
    );
    assert_eq!(unstated, keys[0]);
}

#[test]
fn an_unknown_format_is_refused() {
    let project = Project::new(&in_format(3, "[novelty]"));
    project.frit(&["list"]).exits(2).says("frit.toml:2").says("formats 1 and 2, not 3");
}

#[test]
fn only_a_script_of_format_2_has_variables_for_its_folders() {
    let recipe = "[build.env]\nroot = ['sh']\nrun = 'echo $(env | grep ^FRIT_ | sort) > /out/env'";
    let project = Project::new(&in_format(1, recipe));
    assert_eq!(tree_of(&project.here, "env"), ["env: FRIT_JOBS=1"]);
    project.recipe(&in_format(2, recipe));
    assert_eq!(
        tree_of(&project.here, "env"),
        ["env: FRIT_BUILD=/build FRIT_IN=/in FRIT_JOBS=1 FRIT_OUT=/out FRIT_ROOT=/"]
    );
}

#[test]
fn committing_a_recipe_or_the_lock_rebuilds_nothing_in_format_2() {
    let recipe = "[axes]\nref = ['HEAD', ':worktree']\n\
         [source.src]\nmatrix = ['ref']\ngit = '.'\nref = '${{ ref }}'\n\
         [build.names]\nmatrix = ['ref']\nroot = ['sh']\ninputs = { src = 'src' }\n\
         run = 'cd /in/src; echo $(find * | sort) > /out/names'\n";
    let project = Project::new(&in_format(1, recipe));
    let commit = |path: &str, text: &str| {
        project.write(path, text);
        git(project.dir(), &["add", "--", ".", ":!frit-out"]);
        git(project.dir(), &["commit", "--message", path]);
    };
    git(project.dir(), &["init"]);
    project.write("more/recipe.toml", "");
    project.write("other/frit.toml", "");
    commit("frit.lock", "version = 1\n");
    let names = || tree_of(&project.here, "names:ref=HEAD");
    assert_eq!(names(), ["names: frit.lock frit.toml more more/recipe.toml other other/frit.toml"]);

    project.recipe(&in_format(2, recipe));
    assert_eq!(names(), ["names: other other/frit.toml"]);
    let ran = || project.json(&["build", "names"]).ok().ran();
    for path in ["frit.lock", "more/recipe.toml", "new/recipe.toml"] {
        commit(path, if path == "frit.lock" { "version = 1 # edited\n" } else { "# edited\n" });
        assert_eq!(ran(), [""; 0], "after a commit of {path}");
    }
    commit("other/frit.toml", "# edited\n");
    assert_ne!(ran(), [""; 0]);

    // Another repository keeps its files of the same names.
    let bare = project.path("vendor.git");
    git(project.dir(), &["clone", "--bare", ".", bare.to_str().unwrap()]);
    project.recipe(&in_format(2, &recipe.replace("'.'", "'vendor.git'")));
    assert!(names()[0].starts_with("names: frit.lock frit.toml"));
}

#[test]
fn a_byte_that_is_not_utf8_is_a_warning_in_format_1_and_an_error_in_format_2() {
    let project = Project::new(&in_format(1, DIFF));
    project.write("rows/base", "name,metric,value\ngröße,size,100\n");
    project.write("rows/head", b"name,metric,value\ngr\xf6\xdfe,size,120\n");
    for _from_the_store in [false, true] {
        let ran = project.frit(&["diff"]).ok().says("the head's m.csv:2: this is not UTF-8");
        assert!(ran.says("Windows-1252").stdout.contains("+20"));
    }
    // The comparison that format 1 stored must not answer.
    project.recipe(&in_format(2, DIFF));
    let ran = project.frit(&["diff"]).exits(1);
    ran.says("copy:rev=head/m.csv:2: this is not UTF-8 text; save the file as UTF-8");

    let bench = "[bench.b]\nroot = ['sh']\nrounds = 1\n\
        run = '''printf '{\"name\": \"\\377\", \"metric\": \"t\", \"value\": 1}' > /out/metrics.jsonl'''";
    project.recipe(&in_format(1, bench));
    project.frit(&["bench"]).ok().says("metrics.jsonl:1: this is not UTF-8").says("U+FFFD");
    project.recipe(&in_format(2, bench));
    project.frit(&["bench"]).exits(1).says("/out/metrics.jsonl:1: this is not UTF-8");
}

#[test]
fn an_upgrade_keeps_the_pins_of_fetch_steps() {
    let project = Project::new("");
    let web = Web::serve(project.outside("web"));
    web.put("file", "pinned");
    let recipe = format!("[fetch.deps]\nroot = ['sh']\nrun = 'wget -q -P /out {}/file'\n", web.url);
    project.recipe(&in_format(1, &recipe));
    let key = project.json(&["build", "deps"]).ok().field("deps", "key");
    let lock = project.read("frit.lock");
    assert!(lock.contains(&key), "{lock}");

    project.recipe(&in_format(2, &recipe));
    web.put("file", "changed");
    project.frit(&["lock"]).exits(1).says("fetched other files than frit.lock pins");
    web.put("file", "pinned");
    project.json(&["--locked", "build", "deps"]).ok().has("deps", "ran");
    project.frit(&["lock"]).ok();
    assert_eq!(project.read("frit.lock"), lock);

    web.put("file", "changed");
    project.recipe(&in_format(2, &format!("{recipe}env = {{ NEW = '1' }}\n")));
    project.frit(&["lock"]).ok().says("`deps` has another script or input, and gets a new pin");
}
