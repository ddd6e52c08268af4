//! A folder, and what can be done to its entries. It is held by its verbatim path, which may be
//! 32,767 characters long. An open handle would keep the folder from being moved.

use std::fs::{self, File, FileTimes};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use super::paths::{bytes_of, slashed, verbatim};
use super::patience::patiently;
use super::remove::remove_tree;
use super::stat::{READ_ATTRIBUTES, WRITE_ATTRIBUTES, open_entry};
use crate::sys::{Kind, Metadata, flaw_on_windows};

pub(crate) struct FolderHandle(Option<PathBuf>);

impl FolderHandle {
    pub(crate) fn current() -> &'static Self {
        static CURRENT: FolderHandle = FolderHandle(None);
        &CURRENT
    }

    fn path(&self, name: &Path) -> io::Result<PathBuf> {
        match &self.0 {
            None => verbatim(name),
            // `C:x` would replace the path, and `a:b` is a stream of `a`.
            Some(_) if bytes_of(name).contains(&b':') => Err(ErrorKind::InvalidFilename.into()),
            Some(folder) => Ok(folder.join(name)),
        }
    }

    /// For an entry that is to be made, whose name may come from any tree.
    fn new_path(&self, name: &Path) -> io::Result<PathBuf> {
        let last =
            if self.0.is_some() { name.as_os_str() } else { name.file_name().unwrap_or_default() };
        match flaw_on_windows(bytes_of(last)) {
            None => self.path(name),
            Some(flaw) => {
                let said = format!("Windows cannot hold `{}`: {flaw}", name.display());
                Err(io::Error::new(ErrorKind::InvalidFilename, said))
            }
        }
    }

    pub(crate) fn open_folder(&self, name: &Path) -> io::Result<Self> {
        let path = self.path(name)?;
        let is_folder = fs::symlink_metadata(&path)?.is_dir();
        is_folder.then_some(Self(Some(path))).ok_or(ErrorKind::NotADirectory.into())
    }

    pub(crate) fn open_file(&self, name: &Path) -> io::Result<File> {
        File::open(self.path(name)?)
    }

    pub(crate) fn entries(&self) -> io::Result<Vec<(PathBuf, bool)>> {
        let described =
            |entry: fs::DirEntry| Ok((entry.file_name().into(), entry.file_type()?.is_dir()));
        fs::read_dir(self.path(".".as_ref())?)?.map(|entry| described(entry?)).collect()
    }

    pub(crate) fn own_metadata(&self) -> io::Result<Metadata> {
        self.metadata(".".as_ref())
    }

    pub(crate) fn metadata(&self, name: &Path) -> io::Result<Metadata> {
        Metadata::of_file(&open_entry(&self.path(name)?, READ_ATTRIBUTES)?)
    }

    #[allow(clippy::permissions_set_readonly_false, reason = "here it is only an attribute")]
    pub(crate) fn unprotect(&self, name: &Path) -> io::Result<Metadata> {
        let (metadata, path) = (self.metadata(name)?, self.path(name)?);
        let mut permissions = fs::symlink_metadata(&path)?.permissions();
        if permissions.readonly() && metadata.kind != Kind::Link {
            permissions.set_readonly(false);
            fs::set_permissions(path, permissions)?;
        }
        Ok(metadata)
    }

    pub(crate) fn read_link(&self, name: &Path) -> io::Result<Vec<u8>> {
        Ok(slashed(&fs::read_link(self.path(name)?)?).into_owned())
    }

    pub(crate) fn create_folder(&self, name: &Path) -> io::Result<()> {
        fs::create_dir(self.new_path(name)?)
    }

    pub(crate) fn set_folder_mode(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn create_file(&self, name: &Path, _executable: bool) -> io::Result<File> {
        File::create_new(self.new_path(name)?)
    }

    /// Making one takes a privilege that most users lack.
    pub(crate) fn create_link(&self, name: &Path, _target: &[u8]) -> io::Result<()> {
        let said = format!("Windows cannot hold `{}`: it is a link", name.display());
        Err(io::Error::new(ErrorKind::Unsupported, said))
    }

    /// Never. Nothing here could keep a step from writing through it, and NTFS gives a file at most
    /// 1,024 names.
    pub(crate) fn create_hard_link(&self, _: &Path, _source: &Path) -> io::Result<bool> {
        Ok(false)
    }

    pub(crate) fn sync_file(&self, name: &Path) -> io::Result<()> {
        super::files::sync_file(&self.path(name)?)
    }

    pub(crate) fn remove_file(&self, name: &Path) -> io::Result<()> {
        self.unprotect(name)?;
        patiently(|| fs::remove_file(self.path(name)?))
    }

    pub(crate) fn remove_folder(&self, name: &Path) -> io::Result<()> {
        fs::remove_dir(self.path(name)?)
    }

    pub(crate) fn remove(&self, name: &Path) -> io::Result<()> {
        remove_tree(&self.path(name)?)
    }

    pub(crate) fn rename(&self, name: &Path, target: &Path) -> io::Result<()> {
        patiently(|| fs::rename(self.path(name)?, target))
    }

    pub(crate) fn move_to(&self, name: &Path, folder: &Self) -> io::Result<()> {
        self.rename(name, &folder.new_path(name)?)
    }

    pub(crate) fn rename_new(&self, name: &Path, target: &Path) -> io::Result<()> {
        patiently(|| frit_windows::rename_new(&self.path(name)?, &verbatim(target)?))
    }

    /// Steps run as frit's own user.
    pub(crate) fn give_to_steps(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn set_times(&self, name: &Path, seconds: i64) -> io::Result<()> {
        let time = UNIX_EPOCH + Duration::from_secs(seconds as u64);
        let times = FileTimes::new().set_accessed(time).set_modified(time);
        open_entry(&self.path(name)?, WRITE_ATTRIBUTES)?.set_times(times)
    }
}
