//! Fuzzes references, recipes and the files that list an axis, through to a graph.

use super::{show, write};
use crate::fuzz::{Refusal, fuzz};
use crate::model::diagnostic::Diagnostic;
use crate::plan::{Listing, Planner, Target};
use crate::recipe::{Kind, Project, Reference};

const RECIPE: &str = include_str!("../../../tests/fixtures/fuzz/frit.toml");

/// Showing the error is part of the work: it quotes the input by offsets.
fn refusal(error: Diagnostic) -> Refusal {
    assert!(error.render(false).starts_with("error: "));
    error.into()
}

fn plan(project: &Project, targets: &[Target], list: &[u8]) -> Result<(), Diagnostic> {
    let mut planner = Planner::new(project)?;
    loop {
        let progress = planner.advance(targets)?;
        for edge in &progress.waiting_for {
            planner.supply(edge, Listing::Json(list.to_vec()));
        }
        if progress.waiting_for.is_empty() {
            break;
        }
    }
    show(planner.graph());
    for node in &planner.graph().nodes {
        let named = Reference::parse(&node.label()).expect("a cell's label is a reference");
        assert!(named.selects(&node.name, &node.cell), "{}", node.label());
    }
    Ok(())
}

#[test]
fn references() {
    let project = Project::load(write(RECIPE).path(), &[]).unwrap();
    let seeds = ["jit:rev=a%2Fb,tier=*/bin/./cc", "change:item=x", "suite/a:b", "speed:item=y"];
    fuzz("references", &seeds, &["%2C", "%ff", "%00", "%"], |bytes| {
        // No command line can hold a NUL.
        let text = str::from_utf8(bytes)?.replace('\0', "");
        let reference = Reference::parse(&text).map_err(refusal)?;
        // A path is shown with its control characters spelled out.
        if !text.contains(char::is_control) {
            assert_eq!(Reference::parse(&reference.to_string()).unwrap(), reference);
        }
        plan(&project, &[Target::Reference(reference)], br#"["x", "y"]"#).map_err(refusal)
    });
}

#[test]
fn recipes() {
    let folder = tempfile::tempdir().unwrap();
    let words = [
        "${{",
        "}}",
        "${{ rev }}",
        "${{ item }}",
        "${{ vars.flags }}",
        "${{ tier.labels }}",
        ":rev=*",
        ":item=*",
        "\\u0000",
        "\\n",
        "1979-05-27",
        "\"\"\"",
        "99999999999h",
        "99999999TiB",
    ];
    fuzz("recipes", &[RECIPE], &words, |bytes| {
        std::fs::write(folder.path().join("frit.toml"), bytes).unwrap();
        let project = Project::load(folder.path(), &[]).map_err(refusal)?;
        plan(&project, &Kind::ALL.map(Target::Kind), br#"["x", "y"]"#).map_err(refusal)
    });
}

#[test]
fn axis_lists() {
    let recipe = "axes.item = 'list/items.json'\nbuild.list.run = ''\n\
        build.each = { matrix = ['item'], env.A = '${{ item }}', run = '' }\n\
        build.all = { inputs.each = 'each:item=*', run = '' }";
    let project = Project::load(write(recipe).path(), &[]).unwrap();
    let seeds = [
        r#"["a", 3.10, true, "b/c"]"#,
        r#"[{"name": "a", "flags": ["-O2", 1], "other": {"x": null}}, {"name": 2}]"#,
        r#"{"sqlite": {"package": "sql.js@1.17.0"}, "yoga": {}}"#,
    ];
    fuzz("axis-lists", &seeds, &["\\u0000", "\\ud800", "\\n", "."], |bytes| {
        plan(&project, &[Target::Kind(Kind::Build)], bytes).map_err(refusal)
    });
}
