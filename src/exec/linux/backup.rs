//! A copy of a build folder as a passing run left it, to undo what a later, broken run has done.
//!
//! No process of a step is alive meanwhile, so paths are safe to use. No link is followed.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::sys::{self, FolderHandle, remove_tree};

/// Every entry of a build folder, each folder before its contents. The bytes of the files are in a
/// folder of copies.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Backup(Vec<(AnyPath, Entry)>);

#[derive(PartialEq, Serialize, Deserialize)]
struct Entry {
    kind: Kind,
    mode: u32,
    modified: SystemTime,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    /// With the name of its copy: its inode and its time of change, which any write moves.
    File(String),
    Link(AnyPath),
    Folder,
    Special,
}

/// A path that need not be UTF-8. It is stored in base64.
#[derive(PartialEq)]
struct AnyPath(PathBuf);

impl Backup {
    /// Describes `build`, and adds to `copies` the files that have changed since `self`.
    pub(super) fn renewed(&self, build: &Path, copies: &Path) -> io::Result<Self> {
        fs_err::create_dir_all(copies)?;
        let (held, mut entries) = (self.copy_names(), Vec::new());
        walk(build, |path, entry| {
            if let Kind::File(name) = &entry.kind
                && !held.contains(name.as_str())
            {
                copy(&build.join(path), &copies.join(name))?;
            }
            entries.push((AnyPath(path.to_owned()), entry));
            Ok(true)
        })?;
        Ok(Self(entries))
    }

    /// Removes the copies that only earlier backups had.
    pub(super) fn prune(&self, copies: &Path) -> io::Result<()> {
        let held = self.copy_names();
        for entry in fs_err::read_dir(copies)? {
            let entry = entry?;
            if !entry.file_name().to_str().is_some_and(|name| held.contains(name)) {
                fs_err::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    /// Makes `build` as it was, with the same times. Files that have not changed are left alone.
    pub(super) fn restore(&self, build: &Path, copies: &Path) -> io::Result<()> {
        let here = FolderHandle::current();
        let mut absent: HashMap<&Path, &Entry> =
            self.0.iter().map(|(path, entry)| (&*path.0, entry)).collect();
        walk(build, |path, found| {
            let is_folder = found.kind == Kind::Folder;
            let is_same = |old: &&Entry| old.kind == found.kind && (is_folder || **old == found);
            if !absent.get(path).is_some_and(is_same) {
                return remove_tree(&build.join(path)).map(|()| false);
            }
            absent.remove(path);
            if is_folder {
                here.unprotect(&build.join(path))?;
            }
            Ok(true)
        })?;
        for (path, entry) in self.0.iter().filter(|(path, _)| absent.contains_key(&*path.0)) {
            let path = build.join(&path.0);
            match &entry.kind {
                Kind::File(name) => copy(&copies.join(name), &path)?,
                Kind::Link(target) => fs_err::os::unix::fs::symlink(&target.0, &path)?,
                Kind::Folder => fs_err::create_dir(&path)?,
                Kind::Special => {
                    return Err(io::Error::other(format!("{} is a special file", path.display())));
                }
            }
            here.give_to_steps(&path)?;
        }
        // Last, and from the inside out, since a folder's mode may forbid changes in it.
        for (path, entry) in self.0.iter().rev() {
            let is_new_file = matches!(entry.kind, Kind::File(_)) && absent.contains_key(&*path.0);
            if is_new_file || entry.kind == Kind::Folder {
                let handle = fs_err::File::open(build.join(&path.0))?;
                handle.file().set_modified(entry.modified)?;
                handle.set_permissions(Permissions::from_mode(entry.mode))?;
            }
        }
        Ok(())
    }

    fn copy_names(&self) -> HashSet<&str> {
        let names = self.0.iter().filter_map(|(_, entry)| match &entry.kind {
            Kind::File(name) => Some(name.as_str()),
            _ => None,
        });
        names.collect()
    }
}

/// Calls `see` for `top` and all in it, with paths from `top`. It returns false to skip a folder.
fn walk(top: &Path, mut see: impl FnMut(&Path, Entry) -> io::Result<bool>) -> io::Result<()> {
    let mut ahead = vec![PathBuf::new()];
    while let Some(path) = ahead.pop() {
        let whole = top.join(&path);
        let found = fs_err::symlink_metadata(&whole)?;
        let kind = if found.is_file() {
            Kind::File(format!("{}-{}.{}", found.ino(), found.ctime(), found.ctime_nsec()))
        } else if found.is_symlink() {
            Kind::Link(AnyPath(fs_err::read_link(&whole)?))
        } else if found.is_dir() {
            Kind::Folder
        } else {
            Kind::Special
        };
        let entry = Entry { kind, mode: found.mode() & 0o7777, modified: found.modified()? };
        if see(&path, entry)? && found.is_dir() {
            for inner in fs_err::read_dir(&whole)? {
                ahead.push(path.join(inner?.file_name()));
            }
        }
    }
    Ok(())
}

/// Copies the bytes alone: a step's setuid bit must not pass to a file of frit's user. Disks that
/// can will share the blocks.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let (from, to) = (fs_err::File::open(from)?, fs_err::File::create(to)?);
    io::copy(&mut from.file(), &mut to.file()).map(drop)
}

impl Serialize for AnyPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        BASE64_STANDARD.encode(sys::bytes_of(&self.0)).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for AnyPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        Ok(Self(sys::path_of(&bytes.map_err(serde::de::Error::custom)?).to_owned()))
    }
}
