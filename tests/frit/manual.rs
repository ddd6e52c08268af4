//! What can be checked of every page of the manual: its links, its workflows and its recipes.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{Project, Ran, files_under, tool};

fn pages() -> Vec<(PathBuf, String)> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    let paths = files_under(&top.join("docs")).into_iter().chain([top.join("README.md")]);
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "md"));
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// The blocks of code whose fence says `info`.
fn blocks<'a>(page: &'a str, info: &'a str) -> impl Iterator<Item = &'a str> {
    let all = page.split("```").skip(1).step_by(2);
    all.filter_map(move |block| block.strip_prefix(info)?.strip_prefix('\n'))
}

fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

/// As GitHub names the headings.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |line: &str| {
        let title = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase();
        let kept = title.chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
        Some(String::from_iter(kept).replace(' ', "-"))
    };
    prose(page).lines().filter_map(anchor).collect()
}

fn broken_links(path: &Path, page: &str) -> Vec<String> {
    let is_broken = |link: &&str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { path.into() } else { path.with_file_name(file) };
        let has_anchor = |text: String| anchors(&text).iter().any(|it| it == anchor);
        !target.exists()
            || !(anchor.is_empty() || std::fs::read_to_string(target).is_ok_and(has_anchor))
    };
    let text = prose(page);
    let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
    let links = links.filter(|link| !link.contains("://")).filter(is_broken);
    links.map(|link| format!("{}: {link}", path.display())).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let pages = pages();
    let broken = Vec::from_iter(pages.iter().flat_map(|(path, page)| broken_links(path, page)));
    assert!(broken.is_empty(), "{broken:#?}");
    let (readme, _) = pages.last().unwrap();
    let made_up = "[a](#limits) [b](#none) [c](docs/none.md) [d](docs/ci.md#none)";
    assert_eq!(broken_links(readme, made_up).len(), 3);
}

#[test]
fn every_workflow_passes_actionlint() {
    let (folder, pages) = (tempfile::tempdir().unwrap(), pages());
    let mut lint = Command::new(tool("actionlint"));
    for (path, page) in &pages {
        let workflows = blocks(page, "yaml").filter(|it| it.contains("\njobs:\n"));
        for (number, workflow) in workflows.enumerate() {
            let name = format!("{}-{number}.yml", path.file_stem().unwrap().display());
            std::fs::write(folder.path().join(&name), workflow).unwrap();
            lint.arg(name);
        }
    }
    assert!(lint.get_args().len() >= 4, "the workflows were not found");
    Ran::from(lint.current_dir(folder.path()).output().unwrap()).ok();
}

#[test]
fn the_recipes_for_teams_that_move_are_accepted() {
    let mut pages = pages();
    pages.retain(|(path, _)| path.file_name().unwrap().to_string_lossy().starts_with("moving-"));
    assert_eq!(pages.len(), 3);
    for (_, page) in pages {
        let project = Project::new("");
        project.write("frit.toml", String::from_iter(blocks(&page, "toml file=frit.toml")));
        assert!(project.frit(&["list"]).ok().stdout.contains("build"));
    }
}
