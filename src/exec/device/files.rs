//! Files of the host that a step is given: their digests, and whether they have changed since.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rayon::prelude::*;

use crate::model::digest::{Digest, Hashing};
use crate::sys::{self, FolderHandle};

#[derive(Debug)]
pub(crate) struct HostFiles {
    paths: Vec<PathBuf>,
    /// Taken before the contents were read, so that no change can fall between the two.
    stamps: Vec<Digest>,
}

impl HostFiles {
    /// With a digest for each path, which may be a file or a folder.
    pub(crate) fn read(paths: Vec<PathBuf>) -> Result<(Self, Vec<Digest>), String> {
        let each = |describe: Describe| {
            let digests = paths.par_iter().map(|path| {
                digest(path, describe)
                    .map_err(|error| format!("cannot read {}: {error}", path.display()))
            });
            digests.collect::<Result<Vec<_>, _>>()
        };
        let (stamps, digests) = (each(stamp)?, each(contents)?);
        Ok((Self { paths, stamps }, digests))
    }

    /// The first path that is no longer as it was read.
    pub(crate) fn changed(&self) -> Option<&Path> {
        let differs =
            |(path, then): &(&PathBuf, &Digest)| digest(path, stamp).ok().as_ref() != Some(then);
        self.paths.iter().zip(&self.stamps).find(differs).map(|(path, _)| path.as_path())
    }
}

type Describe = fn(&Path, &fs::Metadata) -> io::Result<String>;

/// A link at `top` is followed, as the mount will follow it. Links beneath it are text.
fn digest(top: &Path, describe: Describe) -> io::Result<Digest> {
    let mut hashing = Hashing::new(io::sink());
    let top = top.canonicalize()?;
    let mut walk = ignore::WalkBuilder::new(&top);
    for entry in walk.standard_filters(false).sort_by_file_name(Ord::cmp).build() {
        let entry = entry.map_err(io::Error::other)?;
        let name = entry.path().strip_prefix(&top).unwrap_or(entry.path());
        hashing.write_all(&sys::slashed(name))?;
        write!(hashing, "\0{}\0", describe(entry.path(), &entry.path().symlink_metadata()?)?)?;
    }
    Ok(hashing.digest())
}

fn stamp(path: &Path, _: &fs::Metadata) -> io::Result<String> {
    Ok(format!("{:?}", FolderHandle::current().metadata(path)?.stamp))
}

fn contents(path: &Path, found: &fs::Metadata) -> io::Result<String> {
    let held = if found.is_file() {
        Digest::of_reader(fs::File::open(path)?)?.0
    } else if found.is_symlink() {
        Digest::of(sys::bytes_of(&fs::read_link(path)?))
    } else if found.is_dir() {
        Digest::of(b"")
    } else {
        return Err(io::Error::other(format!("{} is no file, folder or link", path.display())));
    };
    Ok(format!("{:o} {held}", crate::exec::platform::mode_of(found)))
}
