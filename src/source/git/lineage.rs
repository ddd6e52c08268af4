//! Where a commit stands among the others of its repository.

use std::path::Path;

use super::repository::Repository;

/// How far back commits with the same date are counted.
const MOST_ANCESTORS: &str = "--max-count=1000";
/// The first of these that exists is taken for the main branch.
const MAIN_BRANCHES: [&str; 5] = [
    "refs/remotes/origin/HEAD",
    "refs/remotes/origin/main",
    "refs/remotes/origin/master",
    "refs/heads/main",
    "refs/heads/master",
];

#[derive(Clone, Default)]
pub(crate) struct Lineage {
    /// How many of its first parents are no older than it, as after a rebase.
    pub(crate) rank: u32,
    /// Its merge base with the main branch, or its parent if it is on that branch.
    pub(crate) base: Option<String>,
}

impl Lineage {
    /// Empty as far as the repository lacks the history.
    pub(super) fn of(repository: &Repository, commit: &str) -> Self {
        let lines = |arguments: &[&str]| {
            let printed = repository.read(arguments).unwrap_or_default();
            Vec::from_iter(String::from_utf8_lossy(&printed).lines().map(str::to_owned))
        };
        let listed =
            lines(&["rev-list", "--first-parent", "--timestamp", MOST_ANCESTORS, commit, "--"]);
        let ancestors = Vec::from_iter(listed.iter().filter_map(|line| {
            line.split_once(' ').and_then(|(time, name)| Some((time.parse::<u64>().ok()?, name)))
        }));
        let [(time, _), older @ ..] = &ancestors[..] else { return Self::default() };
        let branches =
            lines(&[&["for-each-ref", "--format=%(refname)"], &MAIN_BRANCHES[..]].concat());
        let main = MAIN_BRANCHES.into_iter().find(|name| branches.iter().any(|it| it == name));
        let fork = main.and_then(|main| lines(&["merge-base", commit, main]).pop());
        Self {
            rank: older.iter().filter(|(other, _)| other >= time).count() as u32,
            base: fork
                .filter(|fork| fork != commit)
                .or(older.first().map(|(_, it)| it.to_string())),
        }
    }

    /// Of a commit of the repository that holds `folder`.
    pub(crate) fn in_checkout(
        folder: &Path,
        commit: &str,
        events: &crate::model::event::Events,
    ) -> Self {
        Self::of(&Repository::at(folder, events), commit)
    }
}
