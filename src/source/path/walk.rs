//! Brings what was seen of a folder up to date with the disk, on all cores.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use rayon::prelude::*;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::OwnFilesIn;
use super::ignore::{Rules, Standing};
use super::seen::{Folder, Item, Listed};
use crate::model::tree::{self, LinkTarget, MAX_DEPTH, MAX_ENTRIES, Name};
use crate::source::select::{Selection, Verdict, push_name};
use crate::source::{Context, Error};
use crate::store;
use crate::sys::Stamp;

/// The walk recurses through the thread pool's own frames, for as many levels as a tree may have.
const STACK_SIZE: usize = 128 << 20;

pub(super) struct Walk<'a> {
    context: &'a Context<'a>,
    top: &'a Path,
    selection: &'a Selection,
    own_files: &'a OwnFilesIn,
    /// The one entry of `top` to take, whatever the rules say.
    alone: Option<Name>,
    entries: AtomicUsize,
    learned: AtomicBool,
}

/// Where the walk is, and what holds there.
struct Place {
    /// From the top.
    path: Vec<u8>,
    depth: usize,
    verdict: Verdict,
    rules: Rules,
}

impl<'a> Walk<'a> {
    pub(super) fn new(
        context: &'a Context,
        top: &'a Path,
        selection: &'a Selection,
        own_files: &'a OwnFilesIn,
        alone: Option<Name>,
    ) -> Self {
        Self { context, top, selection, own_files, alone, entries: 0.into(), learned: false.into() }
    }

    /// Says whether `seen` has changed, if only in its stamps.
    pub(super) fn refresh(&self, seen: &mut Folder) -> Result<bool, Error> {
        static POOL: OnceLock<Result<rayon::ThreadPool, String>> = OnceLock::new();
        let start = || rayon::ThreadPoolBuilder::new().stack_size(STACK_SIZE).build();
        let pool =
            POOL.get_or_init(|| start().map_err(|error| format!("cannot start threads: {error}")));
        let pool = pool.as_ref().map_err(|reason| io::Error::other(reason.clone()))?;

        let rules = Rules::above(self.top, &self.context.events);
        let place = Place { path: Vec::new(), depth: 0, verdict: self.selection.top(), rules };
        let handle = open_folder(CWD, self.top).map_err(|cause| self.failure(b"", cause))?;
        pool.install(|| self.folder(&handle, place, seen))?;
        Ok(self.learned.load(Ordering::Relaxed))
    }

    /// Says whether the folder's part of the tree may have changed.
    fn folder(&self, handle: &OwnedFd, mut place: Place, seen: &mut Folder) -> Result<bool, Error> {
        self.context.check_interrupt()?;
        let stat = rustix::fs::fstat(handle).map_err(|cause| self.failure(&place.path, cause))?;
        let (stamp, Listed { has_git, has_gitignore, met_ignored, .. }) =
            (Stamp::of(&stat), seen.listed);
        let as_before = (stamp == seen.listed.stamp)
            .then(|| self.rules_in(&place, has_git, has_gitignore))
            .filter(|rules| rules.fingerprint(met_ignored) == seen.listed.rules);
        let is_listed_anew = as_before.is_none();
        place.rules = match as_before {
            Some(rules) => rules,
            None => self.list(handle, &place, stamp.settled(), seen)?,
        };

        let count = seen.entries.len();
        if self.entries.fetch_add(count, Ordering::Relaxed) + count > MAX_ENTRIES {
            return Err(tree::Error::TooManyEntries.into());
        }
        if place.depth >= MAX_DEPTH && count > 0 {
            return Err(tree::Error::TooDeep.into());
        }
        let entries = seen.entries.par_iter_mut();
        let changes = entries.map(|(name, item)| self.entry(handle.as_fd(), &place, name, item));
        let has_changed = changes.try_reduce(|| false, |a, b| Ok(a | b))? || is_listed_anew;
        if has_changed {
            seen.digest = Some(seen.listing().digest());
            self.learned.store(true, Ordering::Relaxed);
        }
        Ok(has_changed)
    }

    fn rules_in(&self, place: &Place, has_git: bool, has_gitignore: bool) -> Rules {
        if !has_git && !has_gitignore {
            return place.rules.clone();
        }
        place.rules.enter(&self.on_disk(&place.path), has_git, has_gitignore)
    }

    /// Gives `seen` the entries that the folder has now, keeping what is known of each.
    fn list(
        &self,
        handle: &OwnedFd,
        place: &Place,
        stamp: Stamp,
        seen: &mut Folder,
    ) -> Result<Rules, Error> {
        let found = match &self.alone {
            Some(name) => vec![(name.clone(), false)],
            None => entries_of(handle).map_err(|cause| self.failure(&place.path, cause))?,
        };
        let has = |wanted: &[u8]| found.iter().any(|(name, _)| name.as_bytes() == wanted);
        let (has_git, has_gitignore) = (has(b".git"), has(b".gitignore"));
        let rules = self.rules_in(place, has_git, has_gitignore);

        let (mut met_ignored, mut left_any_out) = (false, place.verdict == Verdict::Passed);
        let mut known = std::mem::take(&mut seen.entries).into_iter().peekable();
        for (name, is_folder) in found {
            let path = place.of(&name);
            let standing = self.standing(place, &rules, &path, is_folder);
            met_ignored |= standing.is_some_and(|standing| standing != Standing::Free);
            if standing.is_none_or(|standing| standing == Standing::Ignored) {
                left_any_out = true;
                continue;
            }
            while known.next_if(|(other, _)| *other < name).is_some() {}
            let mut item =
                known.next_if(|(other, _)| *other == name).map_or(Item::Other, |(_, item)| item);
            if is_folder {
                let mut inner = item.take_folder();
                inner.is_ignored = standing == Some(Standing::Tracked);
                item = Item::Folder(inner);
            }
            seen.entries.push((name, item));
        }
        let fingerprint = rules.fingerprint(met_ignored);
        seen.listed =
            Listed { stamp, rules: fingerprint, has_gitignore, has_git, met_ignored, left_any_out };
        Ok(rules)
    }

    /// Nothing if the entry is left out whatever git thinks of it.
    fn standing(
        &self,
        place: &Place,
        rules: &Rules,
        path: &[u8],
        is_folder: bool,
    ) -> Option<Standing> {
        if self.alone.is_some() {
            return Some(Standing::Free);
        }
        let is_chosen = self.selection.judge(place.verdict, path, is_folder) != Verdict::LeftOut;
        (is_chosen && !self.own_files.has(path))
            .then(|| rules.standing(&self.on_disk(path), is_folder, &self.context.events))
    }

    /// Says whether the entry may have changed.
    fn entry(
        &self,
        folder: BorrowedFd,
        place: &Place,
        name: &Name,
        item: &mut Item,
    ) -> Result<bool, Error> {
        let file_name: &Path = name.as_ref();
        // Opening tells whether it still is a folder, which spares a call for each.
        if matches!(item, Item::Folder(_))
            && let Ok(handle) = open_folder(folder, file_name)
        {
            return self.subfolder(&handle, place, name, item);
        }
        let failure = |cause| self.failure(&place.of(name), cause);
        let stat = match rustix::fs::statat(folder, file_name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => return Ok(item.clear()),
            stat => stat.map_err(failure)?,
        };
        let stamp = Stamp::of(&stat);
        if matches!(item, Item::File(known, _) | Item::Link(known, _) if *known == stamp) {
            return Ok(false);
        }
        *item = match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => {
                let handle = open_folder(folder, file_name).map_err(failure)?;
                return self.subfolder(&handle, place, name, item);
            }
            FileType::RegularFile => self.file(folder, place, name)?,
            FileType::Symlink => {
                let stamp = stamp.settled();
                let target =
                    rustix::fs::readlinkat(folder, file_name, Vec::new()).map_err(failure)?;
                Item::Link(stamp, LinkTarget::new(target.as_bytes())?)
            }
            _ => return Ok(item.clear()),
        };
        Ok(true)
    }

    fn subfolder(
        &self,
        handle: &OwnedFd,
        outer: &Place,
        name: &Name,
        item: &mut Item,
    ) -> Result<bool, Error> {
        let mut seen = item.take_folder();
        let path = outer.of(name);
        let verdict = self.selection.judge(outer.verdict, &path, true);
        let rules =
            if seen.is_ignored { outer.rules.for_ignored_folder() } else { outer.rules.clone() };
        let place = Place { path, depth: outer.depth + 1, verdict, rules };
        let has_changed = self.folder(handle, place, &mut seen)?;
        *item = Item::Folder(seen);
        Ok(has_changed)
    }

    fn file(&self, folder: BorrowedFd, place: &Place, name: &Name) -> Result<Item, Error> {
        self.context.check_interrupt()?;
        let failure = |cause: io::Error| self.failure(&place.of(name), cause);
        // Without NONBLOCK, a FIFO that has just taken the file's place would stop the walk for ever.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let opened = rustix::fs::openat(folder, AsRef::<Path>::as_ref(name), flags, Mode::empty());
        let handle = std::fs::File::from(opened.map_err(|cause| failure(cause.into()))?);
        let look = || rustix::fs::fstat(&handle).map_err(|cause| failure(cause.into()));
        let before = look()?;
        let stamp = Stamp::of(&before).settled();
        let file = match self.context.store.add_reader(&handle, before.st_mode & 0o100 != 0) {
            Err(store::Error::Reading(cause)) => return Err(failure(cause)),
            file => file?,
        };
        Ok(Item::File(if Stamp::of(&look()?) == stamp { stamp } else { Stamp::UNKNOWN }, file))
    }

    fn on_disk(&self, path: &[u8]) -> PathBuf {
        self.top.join(OsStr::from_bytes(path))
    }

    fn failure(&self, path: &[u8], cause: impl Into<io::Error>) -> Error {
        let (path, cause) = (self.on_disk(path), cause.into());
        match cause.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Error::Changed(path),
            _ => Error::Unreadable { what: "source", path, cause },
        }
    }
}

impl Place {
    fn of(&self, name: &Name) -> Vec<u8> {
        let mut path = self.path.clone();
        push_name(&mut path, name);
        path
    }
}

impl Item {
    fn take_folder(&mut self) -> Box<Folder> {
        match std::mem::replace(self, Self::Other) {
            Self::Folder(seen) => seen,
            _ => Box::default(),
        }
    }

    /// Says whether there was anything.
    fn clear(&mut self) -> bool {
        !matches!(std::mem::replace(self, Self::Other), Self::Other)
    }
}

fn open_folder(parent: BorrowedFd, name: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::openat(parent, name, flags, Mode::empty())
}

/// Each name, sorted, and whether it is a folder's.
fn entries_of(folder: &OwnedFd) -> rustix::io::Result<Vec<(Name, bool)>> {
    let mut entries = Vec::new();
    for entry in rustix::fs::Dir::read_from(folder)? {
        let entry = entry?;
        let Ok(name) = Name::new(entry.file_name().to_bytes()) else { continue };
        let kind = match entry.file_type() {
            FileType::Unknown => {
                rustix::fs::statat(folder, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW)
                    .map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode))
            }
            kind => kind,
        };
        entries.push((name, kind == FileType::Directory));
    }
    entries.sort();
    Ok(entries)
}
