//! Axes that a step's output lists.

use std::fmt::Write;

use insta::assert_snapshot;

use super::{load, plan, show, targets};
use crate::model::diagnostic::Diagnostic;
use crate::model::tree::Name;
use crate::plan::{Listing, Planner};

const RECIPES: &str = r#"
[axes]
arch = ["x", "y"]
item = "list/items"
[build.list]
matrix = ["arch"]
run = ""
[build.each]
matrix = ["arch", "item"]
env = { ITEM = "${{ item }}" }
run = ""
[build.all]
inputs = { each = "each:arch=x,item=*" }
run = ""
[build.free]
run = ""
"#;

/// Plans to the end, with `answer` giving each listing by its label. Tells what was asked and what came of it.
fn converse(recipes: &str, references: &[&str], answer: impl Fn(&str) -> Listing) -> String {
    let run = || -> Result<String, Diagnostic> {
        let project = load(recipes)?;
        let mut planner = Planner::new(&project)?;
        let mut text = String::new();
        loop {
            let progress = planner.advance(&targets(references))?;
            let labels: Vec<String> =
                progress.waiting_for.iter().map(|edge| planner.graph().label(edge)).collect();
            writeln!(text, "{} selected, waiting for {labels:?}", progress.selected.len()).unwrap();
            if labels.is_empty() {
                for blocked in progress.blocked {
                    let on = planner.graph().label(&blocked.on);
                    writeln!(text, "{} blocked on {on}", blocked.label()).unwrap();
                }
                return Ok(text + &show(planner.graph()));
            }
            for (edge, label) in progress.waiting_for.iter().zip(labels) {
                planner.supply(edge, answer(&label));
            }
        }
    };
    run().unwrap_or_else(|error| error.render(false))
}

fn entries(names: &[&str]) -> Listing {
    Listing::Entries(names.iter().map(|name| Name::new(name).unwrap()).collect())
}

fn json(text: &str) -> Listing {
    Listing::Json(text.into())
}

#[test]
fn values_may_differ_for_each_earlier_value_and_stay_text() {
    let answer = |label: &str| {
        if label.contains("=x") {
            entries(&["${{ arch }}", "*", "a,b=c"])
        } else {
            json(r#"["../y", 3.10]"#)
        }
    };
    assert_snapshot!(converse(RECIPES, &["free", "all", "each:arch=y"], answer), @r#"
    1 selected, waiting for ["list:arch=x/items", "list:arch=y/items"]
    4 selected, waiting for []
    free
    list:arch=x
    list:arch=y
    each:arch=x,item=${{ arch }} $ITEM=${{ arch }}
    each:arch=x,item=%2A $ITEM=*
    each:arch=x,item=a%2Cb%3Dc $ITEM=a,b=c
    all each={${{ arch }}<-each:arch=x,item=${{ arch }} *<-each:arch=x,item=%2A a,b=c<-each:arch=x,item=a%2Cb%3Dc}
    each:arch=y,item=..%2Fy $ITEM=../y
    each:arch=y,item=3.10 $ITEM=3.10
    "#);
}

#[test]
fn an_unavailable_list_blocks_its_targets_by_name() {
    let answer =
        |label: &str| if label.contains("=x") { Listing::Unavailable } else { entries(&["one"]) };
    assert_snapshot!(converse(RECIPES, &["all", "each"], answer), @r#"
    0 selected, waiting for ["list:arch=x/items", "list:arch=y/items"]
    1 selected, waiting for []
    all blocked on list:arch=x/items
    each:arch=x blocked on list:arch=x/items
    list:arch=x
    list:arch=y
    each:arch=y,item=one $ITEM=one
    "#);
}

#[test]
fn objects_have_attributes_and_lists_may_nest() {
    let recipes = r#"
[axes]
suite = "index"
case = "suites"
[build.index]
run = ""
[build.suites]
matrix = ["suite"]
env = { URL = "${{ suite.url }}" }
run = ""
[test.case]
matrix = ["suite", "case"]
inputs = { case = "suites/${{ case.path }}" }
requires = "${{ case.labels }}"
run = ""
"#;
    let answer = |label: &str| match label {
        "index" => {
            json("\u{feff}{\"z\": {\"url\": \"${{ case }}\", \"more\": {}}, \"a\": {\"url\": 1}}")
        }
        _ => json(r#"[{"name": "c", "path": "d/e", "labels": []}]"#),
    };
    assert_snapshot!(converse(recipes, &["case"], answer), @r#"
    0 selected, waiting for ["index"]
    0 selected, waiting for ["suites:suite=z", "suites:suite=a"]
    2 selected, waiting for []
    index
    suites:suite=z $URL=${{ case }}
    suites:suite=a $URL=1
    case:suite=z,case=c case=suites:suite=z/d/e
    case:suite=a,case=c case=suites:suite=a/d/e
    "#);
}

#[test]
fn a_diff_has_gaps_where_the_sides_list_other_values() {
    let recipes = format!("{RECIPES}[diff.d]\nof = 'each'\naxis = 'arch'\nbase = 'x'\nhead = 'y'");
    let answer = |label: &str| {
        if label.contains("=x") { entries(&["both", "old"]) } else { entries(&["both", "new"]) }
    };
    assert_snapshot!(converse(&recipes, &["d", "d:item=new"], answer), @r#"
    0 selected, waiting for ["list:arch=x/items", "list:arch=y/items"]
    2 selected, waiting for []
    list:arch=x
    list:arch=y
    each:arch=x,item=both $ITEM=both
    each:arch=x,item=old $ITEM=old
    each:arch=y,item=both $ITEM=both
    each:arch=y,item=new $ITEM=new
    d
      [item=both] each:arch=x,item=both | each:arch=y,item=both
      [item=old] each:arch=x,item=old | -
      [item=new] - | each:arch=y,item=new
    d:item=new
      [item=new] - | each:arch=y,item=new
    "#);
}

#[test]
fn bad_lists_are_refused() {
    let lists = [
        "[]",
        "{}",
        "[1,",
        "7",
        "[null]",
        r#"["a", "a"]"#,
        r#"[""]"#,
        r#"["\u0000"]"#,
        r#"[{"url": "u"}]"#,
        r#"{"a": 1}"#,
        r#"["a/b", "a%2Fb"]"#,
    ];
    let mut report = converse(RECIPES, &["all"], |_| entries(&[]));
    report += "\n\n";
    report += &converse(RECIPES, &["each:item=sqlit"], |_| entries(&["sqlite"]));
    for list in lists {
        let error = converse(RECIPES, &["all"], |_| json(list));
        write!(report, "\n{list}  {}", error.lines().next().unwrap()).unwrap();
    }
    assert_snapshot!(report);
}

#[test]
fn a_list_cannot_need_its_own_values() {
    let direct = "axes.n = 'a'\n[build.a]\nmatrix = 'n'\nrun = ''\n[build.b]\nrun = ''";
    assert_snapshot!(plan(direct, &["b"]), @r"
    error: the values of the axis `n` depend on themselves
     --> frit.toml:1:6
      |
    1 | axes.n = 'a'
      |      ^
      |
      = help: the step that lists an axis can neither have that axis nor need a step that has it
    ");
    let indirect =
        "axes.n = 'a'\n[build.a]\nroot = 'b:n=*'\nrun = ''\n[build.b]\nmatrix = 'n'\nrun = ''";
    assert_snapshot!(plan(indirect, &[]), @r"
    error: the values of the axis `n` depend on themselves
     --> frit.toml:1:6
      |
    1 | axes.n = 'a'
      |      ^
      |
      = help: the step that lists an axis can neither have that axis nor need a step that has it
    ");
}
