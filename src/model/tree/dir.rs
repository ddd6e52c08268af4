//! One folder of a Merkle tree, and the encoding that its digest is taken over.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Error, LinkTarget, Name};
use crate::model::digest::Digest;

const MAGIC: &[u8] = b"frit-dir-1\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct File {
    pub(crate) digest: Digest,
    pub(crate) size: u64,
    pub(crate) executable: bool,
}

/// Only files and folders have a JSON form: a link is never an input by itself.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Node {
    File(File),
    Dir(Digest),
    #[serde(skip)]
    Link(LinkTarget),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Dir(pub(crate) BTreeMap<Name, Node>);

impl Dir {
    pub(crate) fn get(&self, name: &Name) -> Option<&Node> {
        self.0.get(name)
    }

    pub(crate) fn subdirs(&self) -> impl Iterator<Item = Digest> {
        self.0.values().filter_map(|node| match node {
            Node::Dir(digest) => Some(*digest),
            _ => None,
        })
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = File> {
        self.0.values().filter_map(|node| match node {
            Node::File(file) => Some(*file),
            _ => None,
        })
    }

    pub(crate) fn digest(&self) -> Digest {
        Digest::of(&self.encode())
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        for (name, node) in &self.0 {
            bytes.push(name.as_bytes().len() as u8);
            bytes.extend(name.as_bytes());
            match node {
                Node::File(file) => {
                    bytes.push(if file.executable { b'x' } else { b'f' });
                    bytes.extend(file.digest.as_bytes());
                    bytes.extend(file.size.to_be_bytes());
                }
                Node::Dir(digest) => {
                    bytes.push(b'd');
                    bytes.extend(digest.as_bytes());
                }
                Node::Link(target) => {
                    bytes.push(b'l');
                    bytes.extend((target.as_bytes().len() as u16).to_be_bytes());
                    bytes.extend(target.as_bytes());
                }
            }
        }
        bytes
    }

    /// Accepts only what `encode` writes, so that a folder has one digest.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Error> {
        let mut rest = bytes.strip_prefix(MAGIC).ok_or(Error::Encoding("unknown format"))?;
        let mut entries: Vec<(Name, Node)> = Vec::new();
        while !rest.is_empty() {
            let [len] = take_array(&mut rest)?;
            let name = Name::new(take(&mut rest, len.into())?)?;
            if entries.last().is_some_and(|(last, _)| *last >= name) {
                return Err(Error::Encoding("names out of order"));
            }
            let node = match take_array(&mut rest)? {
                [kind @ (b'f' | b'x')] => Node::File(File {
                    digest: Digest::from_bytes(take_array(&mut rest)?),
                    size: u64::from_be_bytes(take_array(&mut rest)?),
                    executable: kind == b'x',
                }),
                [b'd'] => Node::Dir(Digest::from_bytes(take_array(&mut rest)?)),
                [b'l'] => {
                    let len = u16::from_be_bytes(take_array(&mut rest)?);
                    Node::Link(LinkTarget::new(take(&mut rest, len.into())?)?)
                }
                _ => return Err(Error::Encoding("unknown kind of entry")),
            };
            entries.push((name, node));
        }
        Ok(Self(entries.into_iter().collect()))
    }
}

fn take<'a>(rest: &mut &'a [u8], len: usize) -> Result<&'a [u8], Error> {
    rest.split_off(..len).ok_or(Error::Encoding("cut short"))
}

fn take_array<const N: usize>(rest: &mut &[u8]) -> Result<[u8; N], Error> {
    take(rest, N)?.try_into().map_err(|_| Error::Encoding("cut short"))
}
