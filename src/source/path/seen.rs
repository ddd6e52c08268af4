//! The stat cache: a folder as it was last seen, and the file that keeps it between runs.

use std::io;
use std::path::Path;

use bytes::Buf;

use crate::model::digest::Digest;
use crate::model::tree::{Dir, File, LinkTarget, MAX_DEPTH, Name, Node};
use crate::sys::Stamp;

const MAGIC: &[u8] = b"frit-stat-2\n";
const FILE_NAME: &str = "seen";

pub(super) struct Folder {
    /// It is ignored, and kept only for the tracked files inside it.
    pub(super) is_ignored: bool,
    pub(super) listed: Listed,
    /// The digest of `listing`, or `None` until the folder has been walked.
    pub(super) digest: Option<Digest>,
    /// Those that the rules let in, sorted by name.
    pub(super) entries: Vec<(Name, Item)>,
}

/// What decided which entries a folder has. While it holds, the folder need not be listed again.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Listed {
    pub(super) stamp: Stamp,
    /// The fingerprint of the rules in force.
    pub(super) rules: u64,
    pub(super) has_gitignore: bool,
    pub(super) has_git: bool,
    /// A rule matched an entry, so the entries depend on git's index too.
    pub(super) met_ignored: bool,
    pub(super) left_any_out: bool,
}

pub(super) enum Item {
    File(Stamp, File),
    Link(Stamp, LinkTarget),
    Folder(Box<Folder>),
    /// Not looked at yet, or nothing that a tree can hold, such as a socket.
    Other,
}

impl Default for Folder {
    fn default() -> Self {
        let listed = Listed::with_flags(Stamp::UNKNOWN, 0, 0);
        Self { is_ignored: false, listed, digest: None, entries: Vec::new() }
    }
}

impl Listed {
    fn with_flags(stamp: Stamp, rules: u64, flags: u8) -> Self {
        let [has_gitignore, has_git, met_ignored, left_any_out] =
            [1, 2, 4, 8].map(|bit| flags & bit != 0);
        Self { stamp, rules, has_gitignore, has_git, met_ignored, left_any_out }
    }

    fn flags(&self) -> u8 {
        let flags = [self.left_any_out, self.met_ignored, self.has_git, self.has_gitignore];
        flags.into_iter().fold(0, |bits, flag| bits << 1 | u8::from(flag))
    }
}

impl Folder {
    pub(super) fn digest(&self) -> Digest {
        self.digest.unwrap_or_else(|| self.listing().digest())
    }

    /// A folder that holds nothing but what is left out is not in the tree, as it would not be in a
    /// fresh clone.
    pub(super) fn is_void(&self) -> bool {
        let has_any = self.listed.left_any_out || !self.entries.is_empty();
        has_any
            && self.entries.iter().all(|(_, item)| match item {
                Item::Folder(inner) => inner.is_void(),
                other => matches!(other, Item::Other),
            })
    }

    pub(super) fn subfolders(&self) -> impl Iterator<Item = (&Name, &Folder)> {
        self.entries.iter().filter_map(|(name, item)| match item {
            Item::Folder(inner) => Some((name, &**inner)),
            _ => None,
        })
    }

    pub(super) fn listing(&self) -> Dir {
        let node = |item: &Item| match item {
            Item::File(_, file) => Some(Node::File(*file)),
            Item::Link(_, target) => Some(Node::Link(target.clone())),
            Item::Folder(inner) if !inner.is_void() => Some(Node::Dir(inner.digest())),
            _ => None,
        };
        let entry = |(name, item): &(Name, Item)| Some((name.clone(), node(item)?));
        Dir(self.entries.iter().filter_map(entry).collect())
    }

    /// A cache that is absent, damaged or of another format is as good as an empty one.
    pub(super) fn load(state_dir: &Path) -> Self {
        let bytes = std::fs::read(state_dir.join(FILE_NAME)).unwrap_or_default();
        let decode = || {
            let (body, sum) = bytes.split_last_chunk()?;
            let mut reader = Reader(body.strip_prefix(MAGIC).filter(|_| checksum(body) == *sum)?);
            reader.folder(0)
        };
        decode().unwrap_or_default()
    }

    /// Not synced: the checksum finds what a crash has torn.
    pub(super) fn save(&self, state_dir: &Path) -> io::Result<()> {
        let mut bytes = MAGIC.to_vec();
        self.encode(&mut bytes);
        bytes.extend(checksum(&bytes));
        fs_err::write(state_dir.join(FILE_NAME), bytes)
    }

    fn encode(&self, bytes: &mut Vec<u8>) {
        let put_stamp = |bytes: &mut Vec<u8>, stamp: &Stamp| {
            bytes.extend(stamp.0.map(u64::to_le_bytes).as_flattened());
        };
        bytes.push(self.is_ignored.into());
        put_stamp(bytes, &self.listed.stamp);
        bytes.extend(self.listed.rules.to_le_bytes());
        bytes.push(self.listed.flags());
        bytes.extend(self.digest().as_bytes());
        bytes.extend((self.entries.len() as u64).to_le_bytes());
        for (name, item) in &self.entries {
            bytes.push(name.as_bytes().len() as u8);
            bytes.extend(name.as_bytes());
            match item {
                Item::File(stamp, file) => {
                    bytes.push(if file.executable { b'x' } else { b'f' });
                    put_stamp(bytes, stamp);
                    bytes.extend(file.digest.as_bytes());
                    bytes.extend(file.size.to_le_bytes());
                }
                Item::Link(stamp, target) => {
                    bytes.push(b'l');
                    put_stamp(bytes, stamp);
                    bytes.extend((target.as_bytes().len() as u64).to_le_bytes());
                    bytes.extend(target.as_bytes());
                }
                Item::Folder(inner) => {
                    bytes.push(b'd');
                    inner.encode(bytes);
                }
                Item::Other => bytes.push(b'-'),
            }
        }
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_le_bytes()
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn folder(&mut self, depth: usize) -> Option<Folder> {
        let is_ignored = self.byte()? != 0;
        let listed = Listed::with_flags(self.stamp()?, self.number()?, self.byte()?);
        let (digest, count) = (self.digest()?, self.number()? as usize);
        let mut entries = Vec::with_capacity(count.min(self.0.len()));
        for _ in 0..count {
            let length = self.byte()?.into();
            let name = Name::new(self.0.split_off(..length)?).ok()?;
            entries.push((name, self.item(depth)?));
        }
        Some(Folder { is_ignored, listed, digest: Some(digest), entries })
    }

    fn item(&mut self, depth: usize) -> Option<Item> {
        Some(match self.byte()? {
            kind @ (b'f' | b'x') => {
                let (stamp, digest, size) = (self.stamp()?, self.digest()?, self.number()?);
                Item::File(stamp, File { digest, size, executable: kind == b'x' })
            }
            b'l' => {
                let (stamp, length) = (self.stamp()?, self.number()? as usize);
                Item::Link(stamp, LinkTarget::new(self.0.split_off(..length)?).ok()?)
            }
            b'd' if depth < MAX_DEPTH => Item::Folder(self.folder(depth + 1)?.into()),
            b'-' => Item::Other,
            _ => return None,
        })
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.try_get_u8().ok()
    }

    fn number(&mut self) -> Option<u64> {
        self.0.try_get_u64_le().ok()
    }

    fn digest(&mut self) -> Option<Digest> {
        self.0.split_off(..32)?.try_into().ok().map(Digest::from_bytes)
    }

    fn stamp(&mut self) -> Option<Stamp> {
        let mut numbers = self.0.split_off(..40)?;
        Some(Stamp(std::array::from_fn(|_| numbers.get_u64_le())))
    }
}
