//! Copies blobs from git into the store, and remembers which is which, so that the next commit
//! costs only the files that it changes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Stdio};

use foldhash::HashMap;

use super::repository::{GIT, Repository};
use crate::model::digest::Digest;
use crate::model::tree::File;
use crate::source::{Context, Error, Result};
use crate::store::{self, StateDir};

const MAGIC: &[u8] = b"frit-blobs-1\n";
/// Past this, the memory starts anew rather than growing for ever.
const MAX_REMEMBERED: usize = 2_000_000;

pub(super) struct Blobs<'a> {
    context: &'a Context<'a>,
    state_dir: StateDir,
    /// For each blob's name, its digest and its size.
    known: HashMap<String, (Digest, u64)>,
    has_learned: bool,
    bytes: u64,
}

impl<'a> Blobs<'a> {
    /// `id` tells repositories apart.
    pub(super) fn open(context: &'a Context, id: Digest) -> Result<Self> {
        let state_dir = context.store.state_dir("blobs", id)?;
        let bytes = std::fs::read(state_dir.path().join("known")).unwrap_or_default();
        let known = decode(&bytes).filter(|known| known.len() < MAX_REMEMBERED).unwrap_or_default();
        Ok(Self { context, state_dir, known, has_learned: false, bytes: 0 })
    }

    /// Whether `file` can answer without git.
    pub(super) fn holds(&self, name: &str, executable: bool) -> Result<bool> {
        let Some(&(digest, size)) = self.known.get(name) else { return Ok(false) };
        Ok(self.context.store.has_file(&File { digest, size, executable })?)
    }

    pub(super) fn file(
        &mut self,
        reader: &mut BlobReader,
        name: &str,
        executable: bool,
    ) -> Result<File> {
        self.context.check_interrupt()?;
        let store = self.context.store;
        if let Some(&(digest, size)) = self.known.get(name) {
            let file = File { digest, size, executable };
            if store.has_file(&file)? {
                self.count(size)?;
                return Ok(file);
            }
        }
        let file = reader.read(name, |contents, size| {
            self.count(size)?;
            match store.add_reader(contents, executable) {
                Err(store::Error::Reading(cause)) => Err(cause.into()),
                file => Ok(file?),
            }
        })?;
        self.known.insert(name.to_owned(), (file.digest, file.size));
        self.has_learned = true;
        Ok(file)
    }

    fn count(&mut self, size: u64) -> Result {
        self.bytes = self.bytes.saturating_add(size);
        let limit = self.context.max_unpacked;
        if self.bytes > limit.0 { Err(Error::TooLarge(limit)) } else { Ok(()) }
    }

    pub(super) fn save(self) -> io::Result<()> {
        if !self.has_learned {
            return Ok(());
        }
        let mut bytes = MAGIC.to_vec();
        for (name, (digest, size)) in &self.known {
            writeln!(bytes, "{name} {digest} {size}")?;
        }
        bytes.extend(*Digest::of(&bytes).as_bytes());
        fs_err::write(self.state_dir.path().join("known"), bytes)
    }
}

fn decode(bytes: &[u8]) -> Option<HashMap<String, (Digest, u64)>> {
    let (body, sum) = bytes.split_last_chunk()?;
    let text = body.strip_prefix(MAGIC).filter(|_| Digest::of(body).as_bytes() == sum)?;
    let entry = |line: &str| {
        let mut fields = line.split(' ');
        Some((
            fields.next()?.to_owned(),
            (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?),
        ))
    };
    str::from_utf8(text).ok()?.lines().map(entry).collect()
}

/// A running `git cat-file --batch`.
pub(super) struct BlobReader {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl BlobReader {
    pub(super) fn start(repository: &Repository) -> Result<Self> {
        let mut command = repository.command();
        command.args(["cat-file", "--batch"]).stdin(Stdio::piped()).stderr(Stdio::null());
        let mut child = GIT.spawn(&mut command)?;
        let output = BufReader::with_capacity(64 << 10, child.stdout.take().expect("it is piped"));
        Ok(Self { child, output })
    }

    /// `take` gets the blob's contents and their size, and must read them all.
    pub(super) fn read<T>(
        &mut self,
        name: &str,
        take: impl FnOnce(&mut dyn Read, u64) -> Result<T>,
    ) -> Result<T> {
        let failure = |said: &str| Error::Program {
            doing: format!("reading the blob {name}"),
            said: format!("{said}; `git fsck` looks for damage"),
        };
        let input = self.child.stdin.as_mut().expect("it is piped");
        input.write_all(format!("{name}\n").as_bytes()).map_err(|_| failure("git has stopped"))?;
        let mut header = String::new();
        self.output.read_line(&mut header)?;
        let size = header.trim_end().split_once(" blob ").and_then(|(_, size)| size.parse().ok());
        let size = size.ok_or_else(|| failure("git does not have it"))?;
        let mut contents = self.output.by_ref().take(size);
        let taken = take(&mut contents, size)?;
        if contents.limit() > 0 || self.output.read_exact(&mut [0]).is_err() {
            return Err(failure("git gave only a part of it"));
        }
        Ok(taken)
    }
}

impl Drop for BlobReader {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
