//! Asks git about one repository on this disk.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::model::event::Events;
use crate::source::lock::Commit;
use crate::source::program::{Answer, Program};
use crate::source::{Error, Result};
use crate::store::Store;
use crate::sys::{self, RealPath};

pub(super) const GIT: Program = Program { name: "git", remedy: "git sources need it installed" };

/// Git sets these for its hooks. They would turn a frit that runs there to the wrong repository.
const REPOSITORY_VARIABLES: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];

pub(super) struct Repository {
    folder: PathBuf,
    is_bare: bool,
    events: Events,
}

impl Repository {
    /// The repository that `folder` is, or lies in.
    pub(super) fn at(folder: &Path, events: &Events) -> Self {
        Self { folder: folder.to_owned(), is_bare: false, events: events.clone() }
    }

    /// Exactly this one: git will not look in the folders above.
    pub(super) fn bare(folder: &Path, events: &Events) -> Self {
        Self { is_bare: true, ..Self::at(folder, events) }
    }

    pub(super) fn open(folder: &Path, events: &Events) -> Result<Self> {
        let repository = Self::at(folder, events);
        match repository.ask(["rev-parse", "--git-dir"])? {
            Ok(_) => Ok(repository),
            Err(said) => Err(Error::NotRepository { path: folder.to_owned(), said }),
        }
    }

    pub(super) fn command(&self) -> Command {
        let mut command = GIT.command();
        for variable in REPOSITORY_VARIABLES {
            command.env_remove(variable);
        }
        // Replacements are one clone's private view of a commit. A prompt would hide behind the
        // progress display.
        command.env("GIT_NO_REPLACE_OBJECTS", "1").env("GIT_TERMINAL_PROMPT", "0");
        command.env("GIT_OPTIONAL_LOCKS", "0");
        command.arg(if self.is_bare { "--git-dir" } else { "-C" }).arg(&self.folder);
        command.args(["-c", "core.fsmonitor=false"]);
        command
    }

    pub(super) fn ask(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Answer> {
        GIT.run(self.command().args(arguments), &self.events)
    }

    /// For a command that should not fail.
    pub(super) fn read(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Vec<u8>> {
        self.output(self.command().args(arguments))
    }

    /// Like `read`, for a command that was made with `command`.
    pub(super) fn output(&self, command: &mut Command) -> Result<Vec<u8>> {
        let failure =
            |said| Error::Program { doing: format!("reading {}", self.folder.display()), said };
        GIT.run(command, &self.events)?.map_err(failure)
    }

    /// The canonical path of the work tree.
    pub(super) fn top(&self) -> Result<PathBuf> {
        let answer = self.ask(["rev-parse", "--show-toplevel"])?;
        let top =
            answer.map_err(|said| Error::NotRepository { path: self.folder.clone(), said })?;
        Ok(as_path(&top).real_path()?)
    }

    /// Where git keeps `path` among its own files.
    pub(super) fn own_path(&self, path: &OsStr) -> Result<PathBuf> {
        let found = self.read([OsStr::new("rev-parse"), OsStr::new("--git-path"), path])?;
        Ok(self.folder.join(as_path(&found)))
    }

    /// The commit that `reference` names, and its time. `A...B` names their merge base.
    pub(super) fn commit(&self, reference: &str) -> Result<Option<(Commit, u64)>> {
        let Some((left, right)) = reference.split_once("...") else {
            return self.single_commit(reference);
        };
        let side = |side: &str| self.single_commit(if side.is_empty() { "HEAD" } else { side });
        let (Some((left, _)), Some((right, _))) = (side(left)?, side(right)?) else {
            return Ok(None);
        };
        match self.ask(["merge-base", left.as_str(), right.as_str()])? {
            Ok(base) => self.single_commit(String::from_utf8_lossy(&base).trim()),
            Err(_) => Err(Error::invalid(
                reference,
                "two revisions with a common ancestor; a shallow clone needs `git fetch --unshallow`",
            )),
        }
    }

    /// The error for a `reference` that names no commit. It says if the branches of `origin` would do.
    pub(super) fn no_such_ref(&self, repository: String, reference: &str) -> Error {
        let is_found = |name: &str| matches!(self.single_commit(name), Ok(Some(_)));
        let of_origin = |side: &str| match format!("origin/{side}") {
            remote if !side.starts_with("HEAD") && !is_found(side) && is_found(&remote) => remote,
            _ => side.to_owned(),
        };
        let remote = Vec::from_iter(reference.split("...").map(of_origin)).join("...");
        match reference.to_owned() {
            reference if remote == reference => Error::NoSuchRef { repository, reference },
            reference => Error::OnlyRemoteRef { repository, reference, remote },
        }
    }

    fn single_commit(&self, reference: &str) -> Result<Option<(Commit, u64)>> {
        // A range is not one commit, though git would gladly list it.
        if reference.starts_with(['-', '^']) || reference.contains("..") {
            return Ok(None);
        }
        let commit = format!("{reference}^{{commit}}");
        let answer = self.ask(["rev-list", "--max-count=1", "--timestamp", &commit, "--"])?;
        let line = String::from_utf8(answer.unwrap_or_default()).unwrap_or_default();
        let parse = || {
            let (time, commit) = line.trim().split_once(' ')?;
            Some((Commit::try_from(commit.to_owned()).ok()?, time.parse().unwrap_or(0)))
        };
        Ok(parse())
    }
}

/// A command's standard input that holds `bytes`. Unlike a pipe, it needs no thread to feed it.
pub(super) fn input(store: &Store, bytes: &[u8]) -> Result<std::fs::File> {
    let folder = store.scratch()?;
    let path = folder.path().join("input");
    fs_err::write(&path, bytes)?;
    Ok(fs_err::File::open(path)?.into())
}

fn as_path(line: &[u8]) -> &Path {
    sys::path_of(line.strip_suffix(b"\n").unwrap_or(line))
}

/// The records of what git prints under `-z`.
pub(super) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

/// The paths in the index of the work tree at `top`, sorted.
pub(in crate::source) fn tracked_files(top: &Path, events: &Events) -> Result<Vec<Vec<u8>>> {
    let listing = Repository::at(top, events).read(["ls-files", "-z"])?;
    let mut paths: Vec<_> = records(&listing).map(<[u8]>::to_vec).collect();
    paths.sort();
    Ok(paths)
}

/// What git says of each tracked file under `folder`, with its path from there.
pub(in crate::source) fn modes_and_line_ends(folder: &Path, events: &Events) -> Result<Vec<u8>> {
    Repository::at(folder, events).read(["ls-files", "-z", "--stage", "--eol"])
}
