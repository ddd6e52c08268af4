//! Which entries git would ignore. No file is read, and git is not asked, until an answer is needed.
//!
//! Only `.gitignore` files count. The user's own lists differ between machines, and keys must not.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::patterns::Patterns;
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::source::git;
use crate::sys::{self, FolderHandle, Kind, Metadata, Stamp};

/// The rules in force in one folder.
#[derive(Clone, Default)]
pub(super) struct Rules {
    innermost: Option<Arc<IgnoreFile>>,
    repository: Option<Arc<Repository>>,
    /// The folder is ignored, and is entered only for the tracked files in it.
    inside_ignored: bool,
    /// Changes whenever one of the files does.
    fingerprint: u64,
}

struct IgnoreFile {
    folder: PathBuf,
    outer: Option<Arc<IgnoreFile>>,
    parsed: OnceLock<Patterns>,
}

struct Repository {
    top: PathBuf,
    index: Stamp,
    /// Sorted.
    tracked: OnceLock<Vec<Vec<u8>>>,
    unreadable: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum GitStatus {
    Included,
    Ignored,
    /// A rule matches, but git tracks it, or something inside it.
    Tracked,
}

impl Rules {
    /// The rules that reach `top` from the folders of its repository above it.
    pub(super) fn above(top: &Path, events: &Events) -> Self {
        let Some(levels) = top.ancestors().position(|folder| folder.join(".git").exists()) else {
            return Self::default();
        };
        let folders: Vec<&Path> = top.ancestors().take(levels + 1).collect();
        let mut rules = Self::default();
        for (index, pair) in folders.windows(2).rev().enumerate() {
            rules = rules.enter(pair[1], index == 0, true);
            rules = match rules.git_status(pair[0], true, events) {
                GitStatus::Included => rules,
                GitStatus::Tracked => rules.for_ignored_folder(),
                // Such a folder, a build's for example, is no part of the repository.
                GitStatus::Ignored => return Self::default(),
            };
        }
        rules
    }

    /// The rules inside `folder`, given these for the folder itself.
    pub(super) fn enter(&self, folder: &Path, has_git: bool, has_gitignore: bool) -> Self {
        let mut rules = self.clone();
        if has_git {
            rules = Self { repository: Some(Repository::at(folder).into()), ..Self::default() };
        }
        let look = || FolderHandle::current().metadata(&folder.join(".gitignore")).ok();
        if let Some(Metadata { kind: Kind::File, stamp, .. }) = has_gitignore.then(look).flatten() {
            rules.fingerprint = mixed(rules.fingerprint, stamp.after_tick());
            let (folder, outer) = (folder.to_owned(), rules.innermost.take());
            rules.innermost = Some(IgnoreFile { folder, outer, parsed: OnceLock::new() }.into());
        }
        rules
    }

    pub(super) fn for_ignored_folder(&self) -> Self {
        Self { inside_ignored: true, fingerprint: !self.fingerprint, ..self.clone() }
    }

    /// Git's index counts only for a folder that `met_ignored` entries, since git rewrites it often.
    pub(super) fn fingerprint(&self, met_ignored: bool) -> u64 {
        match self.repository.as_ref().filter(|_| met_ignored) {
            Some(repository) if repository.unreadable.load(Ordering::Relaxed) => {
                mixed(0, Stamp::UNKNOWN)
            }
            Some(repository) => mixed(self.fingerprint, repository.index),
            None => self.fingerprint,
        }
    }

    pub(super) fn git_status(&self, path: &Path, is_folder: bool, events: &Events) -> GitStatus {
        let files = std::iter::successors(self.innermost.as_deref(), |file| file.outer.as_deref());
        let mut matches = files.filter_map(|file| file.ignores(path, is_folder, events));
        if !self.inside_ignored && matches.next() != Some(true) {
            GitStatus::Included
        } else if self.repository.as_ref().is_some_and(|repository| repository.tracks(path, events))
        {
            GitStatus::Tracked
        } else {
            GitStatus::Ignored
        }
    }
}

/// An unknown stamp gives a fingerprint that no later run will have.
fn mixed(fingerprint: u64, stamp: Stamp) -> u64 {
    if stamp == Stamp::UNKNOWN {
        return std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
    }
    let parts =
        [&fingerprint.to_le_bytes()[..], stamp.0.map(u64::to_le_bytes).as_flattened()].concat();
    u64::from_le_bytes(Digest::of(&parts).as_bytes().as_chunks().0[0])
}

impl IgnoreFile {
    /// Returns `None` if no line of this file matches.
    fn ignores(&self, path: &Path, is_folder: bool, events: &Events) -> Option<bool> {
        let parsed = self.parsed.get_or_init(|| {
            // Like git, this passes over a file that cannot be read.
            let file = self.folder.join(".gitignore");
            let text = std::fs::read(&file).unwrap_or_default();
            if text.contains(&0) || text.contains(&b'\r') && !text.contains(&b'\n') {
                events.warn(format!(
                    "{} is UTF-16 or ends its lines in carriage returns alone, so neither git nor \
                     frit reads its patterns; save it as UTF-8, with line feeds",
                    file.display()
                ));
            }
            Patterns::parse(&text)
        });
        parsed.ignores(&sys::slashed(path.strip_prefix(&self.folder).ok()?), is_folder)
    }
}

impl Repository {
    fn at(top: &Path) -> Self {
        // In a linked work tree or a submodule, `.git` is a file that names the real folder.
        let pointer = std::fs::read_to_string(top.join(".git")).unwrap_or_default();
        let folder = top.join(pointer.trim_end().strip_prefix("gitdir: ").unwrap_or(".git"));
        let index = Metadata::of_target(&folder.join("index")).ok().map(|it| it.stamp.after_tick());
        Self {
            top: top.to_owned(),
            index: index.unwrap_or(Stamp([1; 5])),
            tracked: if index.is_some() { OnceLock::new() } else { OnceLock::from(Vec::new()) },
            unreadable: false.into(),
        }
    }

    fn tracks(&self, path: &Path, events: &Events) -> bool {
        let tracked = self.tracked.get_or_init(|| {
            git::tracked_files(&self.top, events).unwrap_or_else(|error| {
                self.unreadable.store(true, Ordering::Relaxed);
                let top = self.top.display();
                events.warn(format!(
                    "files in {top} that are both tracked and ignored are left out: {error}"
                ));
                Vec::new()
            })
        });
        let Ok(path) = path.strip_prefix(&self.top) else { return false };
        let path = &*sys::slashed(path);
        let first_from =
            |start: &[u8]| tracked.get(tracked.partition_point(|one| one.as_slice() < start));
        let inside = [path, b"/"].concat();
        first_from(path).is_some_and(|one| one == path)
            || first_from(&inside).is_some_and(|one| one.starts_with(&inside))
    }
}
