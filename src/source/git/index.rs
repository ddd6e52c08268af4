//! Git's index, and a scratch one in which git compares files by content, whatever their times.
//!
//! Only git can make that comparison, since it may convert a file on its way to and from the disk:
//! line ends, `ident`, LFS and other filters.

use std::path::Path;
use std::process::Command;

use foldhash::HashMap;

use super::repository::{self, Repository, records};
use crate::model::digest::Digest;
use crate::source::{Context, Error, Result};
use crate::store::Scratch;
use crate::sys::{self, FolderHandle, Kind};

/// Prints `TAG MODE OBJECT STAGE\tPATH\0` for each entry, and then five lines of what `stat` said.
pub(super) const LIST: [&str; 5] = ["ls-files", "-z", "-v", "--stage", "--debug"];

/// With these, git would write more than the scratch index, or would not look at the files.
const SETTINGS: [&str; 5] = [
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "core.ignoreStat=false",
    "core.untrackedCache=false",
    "core.hooksPath=/dev/null",
];

#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    tag: u8,
    /// From the mode to the end of the path.
    info: &'a [u8],
    pub(super) path: &'a [u8],
    /// The time of change that git noted, in seconds and nanoseconds.
    changed: [u64; 2],
    /// Of the file on the disk, modulo 2³². Git writes 0 where it doubts the rest.
    size: u32,
}

/// The entries in the output of `LIST`, or `None` if it has another form.
pub(super) fn entries(mut listing: &[u8]) -> Option<Vec<Entry<'_>>> {
    let mut entries = Vec::new();
    while let [tag, b' ', rest @ ..] = listing {
        let (info, rest) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
        let path = &info[info.iter().position(|&byte| byte == b'\t')? + 1..];
        let mut lines = rest[1..].splitn(6, |&byte| byte == b'\n');
        let mut value = |skipped, name| {
            str::from_utf8(lines.nth(skipped)?).ok()?.trim_start().strip_prefix(name)
        };
        let (seconds, nanos) = value(0, "ctime: ")?.split_once(':')?;
        let changed = [seconds.parse().ok()?, nanos.parse().ok()?];
        let size = value(3, "size: ")?.split('\t').next()?.parse().ok()?;
        entries.push(Entry { tag: *tag, info, path, changed, size });
        listing = lines.next()?;
    }
    listing.is_empty().then_some(entries)
}

impl Entry<'_> {
    pub(super) fn mode(&self) -> &[u8] {
        self.info.get(..6).unwrap_or_default()
    }

    /// It is marked as unchanged or as outside a sparse checkout, so `git status` passes over it.
    pub(super) fn is_flagged(&self) -> bool {
        matches!(self.tag, b'a'..=b'z' | b'S')
    }

    /// Whether it may have changed although `git status` reports nothing.
    pub(super) fn is_doubtful(&self, top: &Path, reread: bool) -> bool {
        let Ok(found) = FolderHandle::current().metadata(&top.join(sys::path_of(self.path))) else {
            return self.tag == b'h';
        };
        // Git notes change times to the nanosecond, and compares them by whole seconds. So it misses
        // an edit that keeps the size and the modification time, within the second of the last.
        let ([seconds, nanos], [.., found_seconds, found_nanos]) =
            (self.changed, found.stamp.identity());
        let is_missed = found_seconds == seconds && nanos != 0 && found_nanos != nanos;
        reread || self.is_flagged() || (found.kind == Kind::File && is_missed)
    }

    /// Whether git's verdict rests on the file's times. Another size settles it by itself.
    fn has_noted_size(&self, top: &Path) -> bool {
        let found = FolderHandle::current().metadata(&top.join(sys::path_of(self.path)));
        found.is_ok_and(|it| it.kind == Kind::File && [0, it.size as u32].contains(&self.size))
    }
}

/// Those of `entries` that differ from the work tree at `top`, each with its mode there.
pub(super) fn differing<'a>(
    context: &Context,
    top: &Path,
    entries: &[Entry<'a>],
) -> Result<Vec<(Entry<'a>, Vec<u8>)>> {
    let Some(index) = ScratchIndex::of(context, top, entries)? else { return Ok(Vec::new()) };
    index.read(&["update-index", "-q", "--refresh"])?;
    // Each file has two records: `:OLD-MODE NEW-MODE ...`, and its path.
    let raw = index.read(&["diff-files", "-z", "--raw", "--no-renames"])?;
    let records: Vec<_> = records(&raw).collect();
    let modes: HashMap<_, _> =
        records.as_chunks().0.iter().map(|[change, path]| (*path, change.get(8..14))).collect();
    let with_mode =
        |entry: &Entry<'a>| Some((*entry, modes.get(entry.path)?.unwrap_or_default().to_vec()));
    Ok(entries.iter().filter_map(with_mode).collect())
}

/// Those of `modified` that hold just what git would check out. Git calls such a file modified once
/// it is touched, if its blob was committed without the conversion that now applies.
pub(super) fn as_checked_out<'a>(
    context: &Context,
    top: &Path,
    mut modified: Vec<Entry<'a>>,
) -> Result<Vec<Entry<'a>>> {
    modified.retain(|entry| entry.has_noted_size(top));
    let Some(index) = ScratchIndex::of(context, top, &modified)? else { return Ok(modified) };
    let fresh = index.folder.path().join("files/");
    let mut command = index.command();
    command.env("GIT_LFS_SKIP_SMUDGE", "1").args(["checkout-index", "--all", "--prefix"]);
    // If a filter fails, its file is not written, and so counts as modified.
    match index.repository.output(command.arg(&fresh)) {
        Ok(_) | Err(Error::Program { .. }) => {}
        Err(error) => return Err(error),
    }
    let digest = |folder: &Path, entry: &Entry| {
        let file = sys::open_without_waiting(&folder.join(sys::path_of(entry.path)));
        file.and_then(Digest::of_reader).ok()
    };
    modified.retain(|entry| digest(&fresh, entry).is_some_and(|it| Some(it) == digest(top, entry)));
    Ok(modified)
}

/// An index of some entries, with no flags and no times. The user's own is never written.
struct ScratchIndex {
    repository: Repository,
    folder: Scratch,
}

impl ScratchIndex {
    /// Returns `None` for no entries, which is the usual case, and starts no git then.
    fn of(context: &Context, top: &Path, entries: &[Entry]) -> Result<Option<Self>> {
        if entries.is_empty() {
            return Ok(None);
        }
        let repository = Repository::at(top, &context.events);
        let index = Self { repository, folder: context.store.scratch()? };
        let info = Vec::from_iter(entries.iter().flat_map(|entry| [entry.info, b"\0"])).concat();
        let mut command = index.command();
        command.args(["update-index", "-z", "--index-info"]);
        index.repository.output(command.stdin(repository::input(context.store, &info)?))?;
        Ok(Some(index))
    }

    fn command(&self) -> Command {
        let mut command = self.repository.command();
        command.env("GIT_INDEX_FILE", self.folder.path().join("index"));
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        command
    }

    fn read(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        self.repository.output(self.command().args(arguments))
    }
}
