//! `template`, `extends` and the project's `suite`.

use insta::assert_snapshot;

use super::{load, plan, write};
use crate::plan::recipe_digest;
use crate::recipe::{Origin, Project, Spec};

#[test]
fn env_and_inputs_merge_and_other_keys_replace() {
    let recipes = r#"
source = { a = { path = "a" }, b = { path = "b" } }
axes.opt = ["O2"]
template.base = { root = ["a"], inputs = { x = "a", y = "a" }, env = { A = "base", B = "base" }, run = "" }
template.tuned = { matrix = ["opt"], env = { B = "${{ opt }}" } }
build.child = { extends = "both", matrix = [], root = ["b"], inputs.y = "b", env.B = "own" }
build.both = { extends = ["base", "tuned"] }
test.other-kind = { extends = "base" }
"#;
    assert_snapshot!(plan(recipes, &["both", "child", "other-kind"]), @r"
    a
    both:opt=O2 /a x=a y=a $A=base $B=O2
    b
    child /b x=a y=b $A=base $B=own
    other-kind /a x=a y=a $A=base $B=base
    ");
}

#[test]
fn a_step_that_extends_is_the_step_written_out() {
    let digest = |recipes| recipe_digest(&load(recipes).unwrap(), "x").unwrap();
    assert_eq!(
        digest(
            "template.t = { run = 'make', env.A = '1' }\nbuild.x = { extends = 't', env.B = '2' }"
        ),
        digest("build.x = { run = 'make', env = { A = '1', B = '2' } }"),
    );
}

#[test]
fn inherited_paths_variables_and_axes_are_those_of_their_own_file() {
    let dir = write(
        r#"
project.include = ["*/r.toml"]
--- user/r.toml
vars.name = "user"
axes.side = ["wrong"]
source.src = { extends = "shared", patches = ["own.patch"] }
--- lib/r.toml
vars.name = "lib"
axes.side = ["left"]
template.shared = { matrix = ["side"], path = "${{ vars.name }}-${{ side }}" }
"#,
    );
    let project = Project::load(dir.path(), &[]).unwrap();
    let step = project.step(project.step_named("src").unwrap());
    let values = Vec::from_iter(step.axes[0].written().unwrap().values().cloned());
    let Spec::Source(source) = project.spec(step, &values).unwrap() else { panic!() };
    assert_eq!(source.origin, Origin::Path(project.dir.join("lib/lib-left")));
    assert_eq!(source.patches, [project.dir.join("user/own.patch")]);
}

#[test]
fn the_projects_suite_is_the_default_of_packages_and_debian_steps() {
    let steps = |own: &str| {
        format!(
            "packages.cc = {{ {own} install = ['gcc'] }}\nsource.zlib = {{ {own} debian = 'zlib' }}\n\
             source.dir.path = '.'"
        )
    };
    let digests = |recipes: String| {
        let project = load(&recipes).unwrap();
        ["cc", "zlib"].map(|name| recipe_digest(&project, name).unwrap())
    };
    let written = digests(steps("suite = 'trixie',"));
    assert_eq!(digests(format!("project.suite = 'trixie'\n{}", steps(""))), written);
    assert_eq!(digests(format!("project.suite = 'sid'\n{}", steps("suite = 'trixie',"))), written);
    assert_ne!(digests(format!("project.suite = 'sid'\n{}", steps(""))), written);
    assert!(plan(&steps(""), &[]).contains("under `[project]`"));
}

#[test]
fn mistakes_are_shown_where_they_are_written() {
    let with_template = |template: &str, step: &str| {
        format!("project.include = 'lib.toml'\n{step}\n--- lib.toml\n\n[template.base]\n{template}")
    };
    let child = "[build.x]\nextends = 'base'\nrun = ''";
    let cases = [
        with_template("root = ['nothing']", child),
        with_template("results = 'junit.xml'", child),
        with_template("cores = 'many'", child),
        with_template("matrix = ['tier']", child),
        with_template("timout = '1s'", ""),
        with_template("run = 'echo ${{ tier }}'", ""),
        with_template("extends = 'x'", child),
        with_template("extends = 'base'", ""),
        with_template("", "[build.x]\nextends = 'bsae'"),
        with_template("", "[build.x]\nextends = 'base'"),
        with_template("", "[build.base]\nrun = ''"),
        with_template("extends = 't'", &format!("[test.t]\nrun = ''\n{child}")),
        with_template("env = 'A=1'", &format!("{child}\nenv.B = '2'")),
        with_template("", "[build.x]\nrun = ''\nroot = ['base']"),
    ];
    assert_snapshot!(cases.map(|recipes| plan(&recipes, &[])).join("\n\n"));
}

#[test]
fn a_chain_has_a_limit_in_either_order() {
    let chain = |length: usize, is_reversed: bool| {
        let link = |at: usize| format!("template.t{at}.extends = 't{}'\n", at + 1);
        let mut links = Vec::from_iter((0..length).map(link));
        if is_reversed {
            links.reverse();
        }
        plan(&format!("{}[template.t{length}]", links.concat()), &[])
    };
    for is_reversed in [false, true] {
        assert_eq!(chain(64, is_reversed), "");
        for length in [65, 5000] {
            assert!(chain(length, is_reversed).contains("nested more than 64 deep"));
        }
    }
}
