//! For tests: writes the manual's page of keys from the tables that the parser reads.

use super::keys::{self, Key, Shape};
use super::spec::Kind;
use crate::reference::{assert_page, cell};

const INTRODUCTION: &str = "# Recipe keys

This page lists every key of a recipe. [Writing recipes](../recipes.md) shows them in use, and `frit schema`
prints them for an editor. A `[template.NAME]` may hold any key of a step. Where a list of texts is asked for, one
text will do.
";

fn table<'a>(heading: &str, keys: impl Iterator<Item = &'a Key>, required: &[&str]) -> String {
    let row = |key: &Key| {
        let value = match key.shape {
            Shape::Text => "text",
            Shape::Texts => "list of texts",
            Shape::Boolean => "`true` or `false`",
            Shape::Count => "number",
            Shape::Cores => "number or `\"all\"`",
            Shape::Table | Shape::Pattern => "table",
            Shape::Patterns | Shape::Xfails | Shape::Repositories => "list of tables",
            Shape::Includes => "list of texts or tables",
            Shape::Suite => "text or `false`",
        };
        let required = if required.contains(&key.name) { ", required" } else { "" };
        format!("| `{}` | {value}{required} | {} |\n", key.name, cell(key.about))
    };
    let rows = String::from_iter(keys.map(row));
    format!("\n## {heading}\n\n| key | value | meaning |\n|---|---|---|\n{rows}")
}

#[test]
fn the_reference_page_of_keys_is_current() {
    let scripts = [Kind::Fetch, Kind::Build, Kind::Test, Kind::Bench];
    let of_all = |key: &&Key| key.kinds.len() == Kind::ALL.len();
    let of_scripts = |key: &&Key| scripts.iter().all(|kind| key.kinds.contains(kind));
    let mut page = INTRODUCTION.to_owned() + &table("`[project]`", keys::PROJECT_KEYS.iter(), &[]);
    page += &table("Every step", keys::STEP_KEYS.iter().filter(of_all), &[]);
    let shared = keys::STEP_KEYS.iter().filter(|key| of_scripts(key) && !of_all(key));
    page += &table("Every script: `fetch`, `build`, `test` and `bench`", shared, &["run"]);
    for kind in Kind::ALL {
        let is_own = |key: &&Key| !(of_all(key) || of_scripts(key) && scripts.contains(&kind));
        if keys::of_kind(kind).any(|key| is_own(&key)) {
            let heading = format!("`[{}.NAME]`", kind.as_str());
            page += &table(&heading, keys::of_kind(kind).filter(is_own), keys::required(kind));
        }
    }
    page += &table("An entry of `include`", keys::INCLUDE_KEYS.iter(), &["git"]);
    page += &table("An entry of `xfail`", keys::XFAIL_KEYS.iter(), &["tests"]);
    let required = ["url", "suite", "key"];
    page += &table("An entry of `repositories`", keys::REPOSITORY_KEYS.iter(), &required);
    assert_page("keys.md", &page);
}
