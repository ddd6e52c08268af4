//! An open folder, and what can be done to its entries. No link is followed, and since each level
//! has a handle of its own, no path is too long.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, FileType, Gid, Mode, OFlags, RenameFlags, Uid};
use rustix::io::Errno;

use super::modes::mode;
use super::paths::path_of;
use crate::sys::{Kind, Metadata};

pub(crate) struct FolderHandle(Option<OwnedFd>);

impl FolderHandle {
    /// The working folder, in which a `name` can be any path.
    pub(crate) fn current() -> &'static Self {
        static CURRENT: FolderHandle = FolderHandle(None);
        &CURRENT
    }

    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_ref().map_or(CWD, AsFd::as_fd)
    }

    pub(crate) fn open_folder(&self, name: &Path) -> io::Result<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(Self(Some(fs::openat(self.fd(), name, flags, Mode::empty())?)))
    }

    /// Opens a file to read. If a FIFO has taken its place, this does not wait for a writer.
    pub(crate) fn open_file(&self, name: &Path) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(fs::openat(self.fd(), name, flags, Mode::empty())?.into())
    }

    /// Each entry's name, and whether it is a folder, in no order.
    pub(crate) fn entries(&self) -> io::Result<Vec<(PathBuf, bool)>> {
        let mut entries = Vec::new();
        for entry in fs::Dir::read_from(self.fd())? {
            let entry = entry?;
            let name = match entry.file_name().to_bytes() {
                b"." | b".." => continue,
                name => path_of(name),
            };
            let is_folder = match entry.file_type() {
                FileType::Unknown => self.metadata(name).is_ok_and(|it| it.kind == Kind::Folder),
                kind => kind == FileType::Directory,
            };
            entries.push((name.to_owned(), is_folder));
        }
        Ok(entries)
    }

    pub(crate) fn own_metadata(&self) -> io::Result<Metadata> {
        Ok(fs::fstat(self.fd())?.into())
    }

    /// Of a link, this describes the link and not its target.
    pub(crate) fn metadata(&self, name: &Path) -> io::Result<Metadata> {
        Ok(fs::statat(self.fd(), name, AtFlags::SYMLINK_NOFOLLOW)?.into())
    }

    /// Like `metadata`, and lets the owner read the file, or list and change the folder, whatever
    /// mode a step gave it.
    pub(crate) fn unprotect(&self, name: &Path) -> io::Result<Metadata> {
        let stat = fs::statat(self.fd(), name, AtFlags::SYMLINK_NOFOLLOW)?;
        let (metadata, mode) = (Metadata::from(stat), Mode::from_raw_mode(stat.st_mode));
        let needed = match metadata.kind {
            Kind::Folder => Mode::RWXU,
            Kind::File => Mode::RUSR,
            Kind::Link | Kind::Special(_) => Mode::empty(),
        };
        if !mode.contains(needed) {
            fs::chmodat(self.fd(), name, mode | needed, AtFlags::empty())?;
        }
        Ok(metadata)
    }

    pub(crate) fn read_link(&self, name: &Path) -> io::Result<Vec<u8>> {
        Ok(fs::readlinkat(self.fd(), name, Vec::new())?.into_bytes())
    }

    /// The umask says who may use it.
    pub(crate) fn create_folder(&self, name: &Path) -> io::Result<()> {
        Ok(fs::mkdirat(self.fd(), name, Mode::from_raw_mode(0o777))?)
    }

    /// Lets everyone list the folder `name` and its owner change it, whatever the umask.
    pub(crate) fn set_folder_mode(&self, name: &Path) -> io::Result<()> {
        Ok(fs::chmodat(self.fd(), name, Mode::from_raw_mode(0o755), AtFlags::empty())?)
    }

    /// Fails if `name` exists. The umask applies.
    pub(crate) fn create_file(&self, name: &Path, executable: bool) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(fs::openat(self.fd(), name, flags, Mode::from_raw_mode(mode(executable)))?.into())
    }

    pub(crate) fn create_link(&self, name: &Path, target: &[u8]) -> io::Result<()> {
        Ok(fs::symlinkat(target, self.fd(), name)?)
    }

    /// Returns false if `source` can have no more names, or this user may not give it one.
    pub(crate) fn create_hard_link(&self, name: &Path, source: &Path) -> io::Result<bool> {
        match fs::linkat(CWD, source, self.fd(), name, AtFlags::empty()) {
            Err(Errno::MLINK | Errno::PERM) => Ok(false),
            linked => Ok(linked.map(|()| true)?),
        }
    }

    /// Makes the file `name` durable.
    pub(crate) fn sync_file(&self, name: &Path) -> io::Result<()> {
        self.open_file(name)?.sync_all()
    }

    /// Removes a file or a link.
    pub(crate) fn remove_file(&self, name: &Path) -> io::Result<()> {
        Ok(fs::unlinkat(self.fd(), name, AtFlags::empty())?)
    }

    /// Fails unless the folder is empty.
    pub(crate) fn remove_folder(&self, name: &Path) -> io::Result<()> {
        Ok(fs::unlinkat(self.fd(), name, AtFlags::REMOVEDIR)?)
    }

    /// Moves `name` to `target`, in place of what is there.
    pub(crate) fn rename(&self, name: &Path, target: &Path) -> io::Result<()> {
        Ok(fs::renameat(self.fd(), name, CWD, target)?)
    }

    /// Moves `name` into `folder`, in place of a file that has that name there.
    pub(crate) fn move_to(&self, name: &Path, folder: &Self) -> io::Result<()> {
        Ok(fs::renameat(self.fd(), name, folder.fd(), name)?)
    }

    /// Like `rename`, but fails with `AlreadyExists` if anything is at `target`. On some network
    /// file systems it always fails, with `InvalidInput`.
    pub(crate) fn rename_new(&self, name: &Path, target: &Path) -> io::Result<()> {
        Ok(fs::renameat_with(self.fd(), name, CWD, target, RenameFlags::NOREPLACE)?)
    }

    /// Makes the user that steps run as its owner. That is frit's own user, unless frit is root.
    pub(crate) fn give_to_steps(&self, name: &Path) -> io::Result<()> {
        let Some((user, group)) = frit_sandbox::step_owner() else { return Ok(()) };
        let (user, group) = (Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
        Ok(fs::chownat(self.fd(), name, user, group, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// Sets the times of access and modification, in seconds since 1970.
    pub(crate) fn set_times(&self, name: &Path, seconds: i64) -> io::Result<()> {
        let time = fs::Timespec { tv_sec: seconds, tv_nsec: 0 };
        let times = fs::Timestamps { last_access: time, last_modification: time };
        Ok(fs::utimensat(self.fd(), name, &times, AtFlags::SYMLINK_NOFOLLOW)?)
    }
}
