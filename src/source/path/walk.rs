//! Brings what was seen of a folder up to date with the disk, on all cores.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::ignore::{GitStatus, Rules};
use super::seen::{Folder, Item, Listed};
use crate::model::tree::{self, LinkTarget, MAX_DEPTH, MAX_ENTRIES, Name, PARALLEL_DEPTH};
use crate::source::own_files::OwnFilesIn;
use crate::source::select::{Choice, Selection, push_name};
use crate::source::{Context, Error, Result};
use crate::store;
use crate::sys::{self, FolderHandle, Kind, Metadata, Stamp};

pub(super) struct Walk<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) top: &'a Path,
    pub(super) selection: &'a Selection,
    pub(super) own_files: &'a OwnFilesIn,
    /// The one entry of `top` to take, whatever the rules say.
    pub(super) single_file: Option<Name>,
    /// `top` lies in the copy of a commit, where no `.gitignore` counts.
    pub(super) is_all_tracked: bool,
    /// How many entries have been met so far.
    pub(super) entries: AtomicUsize,
}

/// Where the walk is, and what holds there.
struct Position {
    /// From the top.
    path: Vec<u8>,
    depth: usize,
    choice: Choice,
    rules: Rules,
}

impl Walk<'_> {
    /// Says whether `seen` has changed, if only in its stamps.
    pub(super) fn refresh(&self, seen: &mut Folder) -> Result<bool> {
        let rules = match self.is_all_tracked {
            true => Rules::default(),
            false => Rules::above(self.top, &self.context.events),
        };
        let position = Position { path: Vec::new(), depth: 0, choice: self.selection.top(), rules };
        let handle = FolderHandle::current()
            .open_folder(self.top)
            .map_err(|cause| self.failure(b"", cause))?;
        self.folder(&handle, position, seen)
    }

    /// Says whether the folder's part of the tree may have changed.
    fn folder(
        &self,
        handle: &FolderHandle,
        mut position: Position,
        seen: &mut Folder,
    ) -> Result<bool> {
        self.context.check_interrupt()?;
        let stamp =
            handle.own_metadata().map_err(|cause| self.failure(&position.path, cause))?.stamp;
        let Listed { has_git, has_gitignore, met_ignored, .. } = seen.listed;
        let as_before = (stamp == seen.listed.stamp)
            .then(|| self.rules_in(&position, has_git, has_gitignore))
            .filter(|rules| rules.fingerprint(met_ignored) == seen.listed.rules);
        let is_listed_anew = as_before.is_none();
        position.rules = match as_before {
            Some(rules) => rules,
            None => self.list(handle, &position, stamp.after_tick(), seen)?,
        };

        let count = seen.entries.len();
        if self.entries.fetch_add(count, Ordering::Relaxed) + count > MAX_ENTRIES {
            return Err(tree::Error::TooManyEntries.into());
        }
        if position.depth >= MAX_DEPTH && count > 0 {
            return Err(tree::Error::TooDeep.into());
        }
        let visit = |(name, item): &mut (Name, Item)| self.entry(handle, &position, name, item);
        let any_changed = if position.depth < PARALLEL_DEPTH {
            seen.entries.par_iter_mut().map(visit).try_reduce(|| false, |a, b| Ok(a | b))
        } else {
            seen.entries.iter_mut().try_fold(false, |any, entry| Ok(any | visit(entry)?))
        };
        let has_changed = any_changed? || is_listed_anew;
        if has_changed {
            seen.digest = Some(seen.listing().digest());
        }
        Ok(has_changed)
    }

    fn rules_in(&self, position: &Position, has_git: bool, has_gitignore: bool) -> Rules {
        if self.is_all_tracked || !has_git && !has_gitignore {
            return position.rules.clone();
        }
        position.rules.enter(&self.on_disk(&position.path), has_git, has_gitignore)
    }

    /// Gives `seen` the entries that the folder has now, keeping what is known of each.
    fn list(
        &self,
        handle: &FolderHandle,
        position: &Position,
        stamp: Stamp,
        seen: &mut Folder,
    ) -> Result<Rules> {
        let found = match &self.single_file {
            Some(name) => vec![(name.clone(), false)],
            None => entries_of(handle).map_err(|cause| self.failure(&position.path, cause))?,
        };
        let has = |wanted: &[u8]| found.iter().any(|(name, _)| name.as_bytes() == wanted);
        let (has_git, has_gitignore) = (has(b".git"), has(b".gitignore"));
        let rules = self.rules_in(position, has_git, has_gitignore);

        let (mut met_ignored, mut left_any_out) = (false, position.choice == Choice::Entered);
        let mut known = std::mem::take(&mut seen.entries).into_iter().peekable();
        for (name, is_folder) in found {
            let path = position.of(&name);
            let git_status = self.git_status(position, &rules, &path, is_folder);
            met_ignored |= git_status.is_some_and(|git_status| git_status != GitStatus::Included);
            if git_status.is_none_or(|git_status| git_status == GitStatus::Ignored) {
                left_any_out = true;
                continue;
            }
            while known.next_if(|(other, _)| *other < name).is_some() {}
            let mut item =
                known.next_if(|(other, _)| *other == name).map_or(Item::Other, |(_, item)| item);
            if is_folder {
                let mut inner = item.take_folder();
                inner.is_ignored = git_status == Some(GitStatus::Tracked);
                item = Item::Folder(inner);
            }
            seen.entries.push((name, item));
        }
        let fingerprint = rules.fingerprint(met_ignored);
        seen.listed =
            Listed { stamp, rules: fingerprint, has_gitignore, has_git, met_ignored, left_any_out };
        Ok(rules)
    }

    /// Returns `None` if the entry is left out whatever git thinks of it.
    fn git_status(
        &self,
        position: &Position,
        rules: &Rules,
        path: &[u8],
        is_folder: bool,
    ) -> Option<GitStatus> {
        if self.single_file.is_some() {
            return Some(GitStatus::Included);
        }
        let is_chosen = self.selection.choose(position.choice, path, is_folder) != Choice::LeftOut;
        (is_chosen && !self.own_files.has(path))
            .then(|| rules.git_status(&self.on_disk(path), is_folder, &self.context.events))
    }

    /// Says whether the entry may have changed.
    fn entry(
        &self,
        folder: &FolderHandle,
        position: &Position,
        name: &Name,
        item: &mut Item,
    ) -> Result<bool> {
        let file_name: &Path = name.as_ref();
        // Opening tells whether it still is a folder, which spares a call for each.
        if matches!(item, Item::Folder(_))
            && let Ok(handle) = folder.open_folder(file_name)
        {
            return self.subfolder(&handle, position, name, item);
        }
        let failure = |cause| self.failure(&position.of(name), cause);
        let Metadata { kind, stamp, .. } = match folder.metadata(file_name) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(item.clear()),
            metadata => metadata.map_err(failure)?,
        };
        if matches!(item, Item::File(known, _) | Item::Link(known, _) if *known == stamp) {
            return Ok(false);
        }
        *item = match kind {
            Kind::Folder => {
                let handle = folder.open_folder(file_name).map_err(failure)?;
                return self.subfolder(&handle, position, name, item);
            }
            Kind::File => self.file(folder, position, name)?,
            Kind::Link => {
                let stamp = stamp.after_tick();
                Item::Link(stamp, LinkTarget::new(folder.read_link(file_name).map_err(failure)?)?)
            }
            Kind::Special(_) => return Ok(item.clear()),
        };
        Ok(true)
    }

    fn subfolder(
        &self,
        handle: &FolderHandle,
        outer: &Position,
        name: &Name,
        item: &mut Item,
    ) -> Result<bool> {
        let mut seen = item.take_folder();
        let path = outer.of(name);
        let choice = self.selection.choose(outer.choice, &path, true);
        let rules =
            if seen.is_ignored { outer.rules.for_ignored_folder() } else { outer.rules.clone() };
        let position = Position { path, depth: outer.depth + 1, choice, rules };
        let has_changed = self.folder(handle, position, &mut seen)?;
        *item = Item::Folder(seen);
        Ok(has_changed)
    }

    fn file(&self, folder: &FolderHandle, position: &Position, name: &Name) -> Result<Item> {
        self.context.check_interrupt()?;
        let failure = |cause: io::Error| self.failure(&position.of(name), cause);
        let handle = folder.open_file(name.as_ref()).map_err(failure)?;
        let look = || Metadata::of_file(&handle).map_err(failure);
        let before = look()?;
        let stamp = before.stamp.after_tick();
        let file = match self.context.store.add_reader(&handle, before.is_executable) {
            Err(store::Error::Reading(cause)) => return Err(failure(cause)),
            file => file?,
        };
        Ok(Item::File(if look()?.stamp == stamp { stamp } else { Stamp::UNKNOWN }, file))
    }

    fn on_disk(&self, path: &[u8]) -> PathBuf {
        self.top.join(sys::path_of(path))
    }

    fn failure(&self, path: &[u8], cause: io::Error) -> Error {
        let path = self.on_disk(path);
        match cause.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Error::Changed(path),
            _ => Error::Unreadable { what: "source", path, cause },
        }
    }
}

impl Position {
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

/// Each name, sorted, and whether it is a folder's. A name that no tree can hold is left out.
fn entries_of(folder: &FolderHandle) -> io::Result<Vec<(Name, bool)>> {
    let valid = |(name, is_folder)| Some((Name::new(sys::bytes_of(&name)).ok()?, is_folder));
    let mut entries: Vec<_> = folder.entries()?.into_iter().filter_map(valid).collect();
    entries.sort();
    Ok(entries)
}
