//! Finds how a work tree differs from its `HEAD`.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use foldhash::HashMap;
use rayon::prelude::*;

use super::export::{Checkout, Edit, Home};
use super::index::{self, Entry};
use super::repository::{Repository, records};
use crate::model::tree::{LinkTarget, Name, TreePath};
use crate::source::own_files::OwnFilesIn;
use crate::source::select::{Leaf, Selection, joined};
use crate::source::{Context, Error, Result};
use crate::sys::{self, FolderHandle, Kind, RealPath};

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
    /// Its entry in the index is as in `HEAD`, and only the file on the disk differs.
    is_unstaged: bool,
}

impl Suspect {
    fn with_mode(mode: &[u8], is_unstaged: bool) -> Self {
        let is_executable = mode.starts_with(b"100").then_some(mode == b"100755");
        Self { is_submodule: mode == b"160000", is_executable, is_unstaged }
    }

    /// Whether it is a file that differs from `entry` at most in its bytes.
    fn is_edit_of(&self, entry: &Entry) -> bool {
        let committed = Self::with_mode(entry.mode(), true).is_executable;
        self.is_unstaged && committed.is_some() && self.is_executable == committed
    }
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
        let uncached: &[_] =
            if self.context.reread { &["-c", "core.untrackedCache=false"] } else { &[] };
        let (status, listing) = std::thread::scope(|scope| {
            let listing = scope.spawn(|| repository.read(index::LIST));
            (repository.read([uncached, &STATUS, &[submodules]].concat()), listing.join())
        });
        let (status, listing) = (status?, listing.expect("reading from git does not panic")?);
        let mut suspects: HashMap<&[u8], Suspect> = HashMap::default();
        for (path, suspect) in records(&status).filter_map(parse_status) {
            suspects.entry(path).or_insert(suspect);
        }
        let top = repository.top()?;
        let entries = index::entries(&listing).ok_or_else(|| Error::Program {
            doing: format!("reading the index of {}", top.display()),
            said: "`git ls-files --debug` printed a form that frit does not know".to_owned(),
        })?;
        let reread = self.context.reread;
        let is_doubtful =
            |entry: &&Entry| !suspects.contains_key(entry.path) && entry.is_doubtful(&top, reread);
        let (gitlinks, files): (Vec<Entry>, Vec<Entry>) =
            entries.par_iter().filter(is_doubtful).partition(|entry| entry.mode() == b"160000");
        for entry in gitlinks.iter().filter(|entry| entry.is_flagged()) {
            suspects.insert(entry.path, Suspect::default());
        }
        for (entry, mode) in index::differing(self.context, &top, &files)? {
            suspects.insert(entry.path, Suspect::with_mode(&mode, true));
        }
        let is_edited =
            |entry: &Entry| suspects.get(entry.path).is_some_and(|it| it.is_edit_of(entry));
        let edited = entries.into_iter().filter(is_edited).collect();
        for entry in index::as_checked_out(self.context, &top, edited)? {
            suspects.remove(entry.path);
        }
        suspects.into_iter().map(|(path, suspect)| Ok((TreePath::parse(path)?, suspect))).collect()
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
            parent.real_path().is_ok_and(|real| real == parent && real.is_dir())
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
            Edit::Put(Leaf::Link(LinkTarget::new(sys::slashed(&target))?))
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

/// A record of `git status --porcelain=v2`: changed, unmerged or untracked.
fn parse_status(record: &[u8]) -> Option<(&[u8], Suspect)> {
    let (count, mode_at) = match record.first()? {
        b'1' => (9, 5),
        b'u' => (11, 6),
        b'?' => return Some((record.get(2..)?, Suspect::default())),
        _ => return None,
    };
    let fields: Vec<&[u8]> = record.splitn(count, |&byte| byte == b' ').collect();
    let suspect = Suspect::with_mode(fields.get(mode_at)?, record.starts_with(b"1 .M"));
    Some((fields.get(count - 1)?, suspect))
}
