//! Finds how a work tree differs from its `HEAD`.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use rayon::prelude::*;

use super::export::{Checkout, Edit, Home};
use super::repository::{Repository, records};
use crate::model::tree::{LinkTarget, Name, TreePath};
use crate::source::own_files::OwnFilesIn;
use crate::source::select::{Leaf, Selection, joined};
use crate::source::{Context, Error, Result};
use crate::sys::{self, FolderHandle, Kind};

/// Settings with which git would look less closely are overruled.
const STATUS: [&str; 11] = [
    "-c",
    "core.trustctime=true",
    "-c",
    "core.checkStat=default",
    "status",
    "--porcelain=v2",
    "-z",
    "--no-renames",
    "--untracked-files=all",
    "--ignored=no",
    "--no-ahead-behind",
];

pub(super) struct Reader<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) own_files: OwnFilesIn,
    pub(super) selection: &'a Selection,
    pub(super) submodules: bool,
}

/// What git knows of a path that may differ from `HEAD`.
#[derive(Clone, Copy, Default)]
struct Suspect {
    is_submodule: bool,
    /// As git sees it, which is right also on file systems that lack the bit.
    is_executable: Option<bool>,
}

impl Reader<'_> {
    /// The edits in the work tree at `top`, which is at `at` in the whole source.
    pub(super) fn edits(&self, top: &Path, at: &[Name]) -> Result<BTreeMap<TreePath, Edit>> {
        let mut edits = BTreeMap::new();
        for (inner, suspect) in self.suspects(&Repository::at(top, &self.context.events))? {
            let path = [at, inner.names()].concat();
            let is_own =
                (1..=path.len()).any(|length| self.own_files.has(&joined(&path[..length])));
            let matters =
                self.selection.place(&path, false).is_some() || self.selection.reaches(&path);
            if matters && !is_own {
                let edit = self.edit(top, &inner, &path, suspect)?;
                edits.extend(edit.map(|edit| (inner, edit)));
            }
        }
        Ok(edits)
    }

    fn suspects(&self, repository: &Repository) -> Result<BTreeMap<TreePath, Suspect>> {
        let submodules =
            if self.submodules { "--ignore-submodules=none" } else { "--ignore-submodules=dirty" };
        let (status, flagged) = std::thread::scope(|scope| {
            let flagged = scope.spawn(|| repository.read(["ls-files", "-z", "-v"]));
            (repository.read([&STATUS[..], &[submodules]].concat()), flagged.join())
        });
        let (status, flagged) = (status?, flagged.expect("reading from git does not panic")?);
        let mut suspects = BTreeMap::new();
        for (path, suspect) in records(&status).filter_map(parse_status) {
            suspects.entry(TreePath::parse(path)?).or_insert(suspect);
        }
        // `git status` does not look at files that are marked as unchanged or as outside a sparse
        // checkout, so those that are on the disk are read.
        let top = repository.top()?;
        for record in
            records(&flagged).filter(|record| matches!(record, [b'a'..=b'z' | b'S', b' ', ..]))
        {
            let path = TreePath::parse(&record[2..])?;
            if record[0] == b'h' || top.join(path.to_path_buf()).symlink_metadata().is_ok() {
                suspects.entry(path).or_default();
            }
        }
        let stamps = repository.read(["ls-files", "-z", "--debug"])?;
        for path in changed_within_a_second(&top, &stamps) {
            suspects.entry(TreePath::parse(path)?).or_default();
        }
        Ok(suspects)
    }

    fn edit(
        &self,
        top: &Path,
        inner: &TreePath,
        path: &[Name],
        suspect: Suspect,
    ) -> Result<Option<Edit>> {
        self.context.check_interrupt()?;
        let on_disk = top.join(inner.to_path_buf());
        let unreadable = |cause: io::Error| match cause.kind() {
            io::ErrorKind::NotFound => Error::Changed(on_disk.clone()),
            _ => Error::Unreadable { what: "source", path: on_disk.clone(), cause },
        };
        // A folder above may have become a link, and what lies beyond that is not in the work tree.
        let is_reachable = on_disk.parent().is_some_and(|parent| {
            parent.canonicalize().is_ok_and(|real| real == parent && real.is_dir())
        });
        let metadata = match FolderHandle::current().metadata(&on_disk) {
            _ if !is_reachable => return Ok(Some(Edit::Remove)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Some(Edit::Remove)),
            metadata => metadata.map_err(unreadable)?,
        };
        if metadata.kind == Kind::Folder {
            return self.folder(&on_disk, path, suspect);
        }
        if self.selection.place(path, false).is_none() {
            return Ok(None);
        }
        Ok(Some(if metadata.kind == Kind::Link {
            let target = on_disk.read_link().map_err(unreadable)?;
            Edit::Put(Leaf::Link(LinkTarget::new(sys::bytes_of(&target))?))
        } else if metadata.kind == Kind::File {
            let executable = suspect.is_executable.unwrap_or(metadata.is_executable);
            let contents = std::fs::File::open(&on_disk).map_err(unreadable)?;
            Edit::Put(Leaf::File(self.context.store.add_reader(contents, executable)?))
        } else {
            Edit::Remove
        }))
    }

    /// A submodule, an untracked repository, or a folder that has taken a file's place.
    fn folder(&self, on_disk: &Path, path: &[Name], suspect: Suspect) -> Result<Option<Edit>> {
        if self.submodules
            && on_disk.join(".git").exists()
            && let Some((commit, _)) =
                Repository::at(on_disk, &self.context.events).commit("HEAD")?
        {
            let mut checkout = Checkout::of(Home::Local(on_disk.to_owned()), commit);
            checkout.edits = self.edits(on_disk, path)?;
            return Ok(Some(Edit::Submodule(checkout)));
        }
        Ok(Some(if suspect.is_submodule { Edit::Put(Leaf::Folder) } else { Edit::Remove }))
    }
}

/// Git notes change times to the nanosecond, and compares them by whole seconds. So it misses an
/// edit that keeps a file's size and modification time, within the second of its last change.
/// `listing` has each path, a NUL, and five lines, of which the first is `ctime: SECONDS:NANOS`.
fn changed_within_a_second<'a>(top: &Path, listing: &'a [u8]) -> Vec<&'a [u8]> {
    let parts: Vec<&[u8]> = listing.split(|&byte| byte == 0).collect();
    let changed = |index: usize| {
        let path = if index == 0 {
            parts[0]
        } else {
            parts[index].splitn(6, |&byte| byte == b'\n').nth(5)?
        };
        let line = parts[index + 1].split(|&byte| byte == b'\n').next()?;
        let (seconds, nanos) =
            std::str::from_utf8(line).ok()?.trim().strip_prefix("ctime: ")?.split_once(':')?;
        let (seconds, nanos): (u64, u64) = (seconds.parse().ok()?, nanos.parse().ok()?);
        let found = FolderHandle::current().metadata(&top.join(sys::path_of(path))).ok()?;
        let [.., found_seconds, found_nanos] = found.stamp.identity();
        (found.kind == Kind::File && found_seconds == seconds && nanos != 0 && found_nanos != nanos)
            .then_some(path)
    };
    (0..parts.len() - 1).into_par_iter().filter_map(changed).collect()
}

/// A record of `git status --porcelain=v2`: changed, unmerged or untracked.
fn parse_status(record: &[u8]) -> Option<(&[u8], Suspect)> {
    let (count, mode_at) = match record.first()? {
        b'1' => (9, 5),
        b'u' => (11, 6),
        b'?' => return Some((record.get(2..)?, Suspect::default())),
        _ => return None,
    };
    let fields: Vec<&[u8]> = record.splitn(count, |&byte| byte == b' ').collect();
    let mode = *fields.get(mode_at)?;
    let is_executable = mode.starts_with(b"100").then_some(mode == b"100755");
    Some((fields.get(count - 1)?, Suspect { is_submodule: mode == b"160000", is_executable }))
}
