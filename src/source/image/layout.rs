//! An image on this disk: an OCI layout, or what `docker save` writes, as a folder or a tar file.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::manifest::{Descriptor, Document, Documents, MAX_DOCUMENT, Search, parse};
use crate::model::digest::{Digest, Hashing};
use crate::model::tree::{File, Node, Tree, TreePath};
use crate::source::archive::Packed;
use crate::source::lock::{Blob, ImagePin};
use crate::source::own_files::OwnFiles;
use crate::source::path::Snapshot;
use crate::source::select::Selection;
use crate::source::{Context, Error, Result};

/// Where tools put an image's tag, or its whole name.
const NAMES: [&str; 2] = ["org.opencontainers.image.ref.name", "io.containerd.image.name"];

pub(super) struct Layout<'a> {
    context: &'a Context<'a>,
    files: Files,
}

enum Files {
    Folder(PathBuf),
    /// The contents of a tar file, in the store.
    Unpacked(Tree),
}

/// An entry of `manifest.json`, which is all that Docker wrote before version 25.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Vec<String>,
}

impl<'a> Layout<'a> {
    pub(super) fn open(context: &'a Context, path: &Path) -> Result<Self> {
        let unreadable = |cause| Error::Unreadable { what: "image", path: path.to_owned(), cause };
        if path.metadata().map_err(unreadable)?.is_dir() {
            return Ok(Self { context, files: Files::Folder(path.to_owned()) });
        }
        let snapshot = Snapshot::take(context, &OwnFiles(Vec::new()), path, &Selection::default())?;
        let file = snapshot.only_file().ok_or(Error::Changed(path.to_owned()))?;
        let packed = Packed::archive(file.digest, Selection::default());
        let tree = context.once(packed.builtin(), || {
            snapshot.store(context)?;
            packed.unpack(context, file)
        })?;
        Ok(Self { context, files: Files::Unpacked(context.store.tree(tree)?) })
    }

    pub(super) fn find(&self, search: &Search, tag: Option<&str>) -> Result<ImagePin> {
        if let Some(bytes) = self.read("index.json")? {
            let mut index: Document = parse("index.json", &bytes)?;
            let names = |it: &Descriptor| {
                Vec::from_iter(
                    NAMES.iter().filter_map(|key| it.annotations.as_ref()?.get(*key).cloned()),
                )
            };
            index.manifests =
                Some(tagged(search.name, index.manifests.unwrap_or_default(), names, tag)?);
            return search.run(self, (Digest::of(&bytes), index));
        }
        let (Some(bytes), Files::Unpacked(tree)) = (self.read("manifest.json")?, &self.files)
        else {
            let reason = "is no OCI layout, and no tar file of `docker save`".to_owned();
            return Err(Error::no_such_image(search.name, reason));
        };
        let names = |it: &Saved| it.repo_tags.clone().unwrap_or_default();
        let saved = tagged(search.name, parse("manifest.json", &bytes)?, names, tag)?;
        let [saved] = &saved[..] else {
            return Err(Error::no_such_image(
                search.name,
                format!("holds {} images, and not one", saved.len()),
            ));
        };
        let blob = |path: &String| {
            let file = file_in(tree, path).ok_or_else(|| lacks(path))?;
            Ok(Blob { sha256: file.digest, size: file.size })
        };
        let configuration = self.read(&saved.config)?.ok_or_else(|| lacks(&saved.config))?;
        let layers = saved.layers.iter().map(blob).collect::<Result<_>>()?;
        search.pin(Digest::of(&configuration), parse("configuration", &configuration)?, layers)
    }

    /// Gives the blob's bytes to `read`, and then checks them. Its error counts only if they were right.
    pub(super) fn with_blob<T>(
        &self,
        blob: Blob,
        read: impl FnOnce(&mut (dyn Read + Send)) -> Result<T>,
    ) -> Result<T> {
        let path = format!("blobs/sha256/{}", blob.sha256);
        let wrong = |found: Digest| {
            Error::malformed(format!("the image's {path} has the wrong digest, {found}"))
        };
        match &self.files {
            Files::Unpacked(tree) => {
                let by_content = tree.files().into_iter().find(|file| file.digest == blob.sha256);
                match (by_content, file_in(tree, &path)) {
                    (Some(file), _) => read(&mut self.context.store.open_file(&file)?),
                    (None, Some(other)) => Err(wrong(other.digest)),
                    (None, None) => Err(lacks(&path)),
                }
            }
            Files::Folder(folder) => {
                let file = open(&folder.join(&path))?.ok_or_else(|| lacks(&path))?;
                let mut checked = Checked { file, seen: Hashing::new(std::io::sink()) };
                let result = read(&mut checked);
                self.context.check_interrupt()?;
                std::io::copy(&mut checked, &mut std::io::sink())?;
                match checked.seen.digest() {
                    found if found == blob.sha256 => result,
                    found => Err(wrong(found)),
                }
            }
        }
    }

    fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        match &self.files {
            Files::Folder(folder) => open(&folder.join(path))?.map(document).transpose(),
            Files::Unpacked(tree) => file_in(tree, path)
                .map(|file| document(self.context.store.open_file(&file)?))
                .transpose(),
        }
    }
}

impl Documents for Layout<'_> {
    fn manifest(&self, blob: Blob) -> Result<Vec<u8>> {
        self.with_blob(blob, |file| document(file))
    }

    fn configuration(&self, blob: Blob) -> Result<Vec<u8>> {
        self.manifest(blob)
    }
}

/// Hashes what is read through it.
struct Checked {
    file: std::fs::File,
    seen: Hashing<std::io::Sink>,
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.seen.write_all(&buffer[..count]).map(|()| count)
    }
}

/// Those of `all` that have the tag. Without a tag, all must have the same names.
fn tagged<T>(
    image: &str,
    all: Vec<T>,
    names: impl Fn(&T) -> Vec<String>,
    tag: Option<&str>,
) -> Result<Vec<T>> {
    let known = BTreeSet::from_iter(all.iter().filter_map(|it| names(it).into_iter().next()));
    let listed = Vec::from_iter(known.iter().map(String::as_str)).join(", ");
    let Some(tag) = tag else {
        let reason = format!("has several tags; choose one with `oci:PATH:TAG`: {listed}");
        return if known.len() > 1 { Err(Error::no_such_image(image, reason)) } else { Ok(all) };
    };
    let is_it = |name: &String| {
        name.strip_suffix(tag).is_some_and(|rest| rest.is_empty() || rest.ends_with([':', '/']))
    };
    let chosen = Vec::from_iter(all.into_iter().filter(|it| names(it).iter().any(is_it)));
    if chosen.is_empty() {
        return Err(Error::no_such_image(
            image,
            format!("has no tag `{tag}`; its tags are: {listed}"),
        ));
    }
    Ok(chosen)
}

/// Docker saves a layer that an image has twice as a link to the first.
fn file_in(tree: &Tree, path: &str) -> Option<File> {
    let at = |path: &[u8]| tree.get(&TreePath::parse(path).ok()?).ok();
    let node = match at(path.as_bytes()) {
        Some(Node::Link(target)) => target.as_bytes().strip_prefix(b"../").and_then(at),
        node => node,
    };
    if let Some(Node::File(file)) = node { Some(file) } else { None }
}

fn open(path: &Path) -> Result<Option<std::fs::File>> {
    match crate::sys::open_without_waiting(path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(Error::Unreadable { what: "image's file", path: path.to_owned(), cause }),
        Ok(file) => Ok(Some(file)),
    }
}

/// One that is past the limit is cut off, and so fails to parse.
pub(super) fn document(file: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_DOCUMENT).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn lacks(path: &str) -> Error {
    Error::malformed(format!("the image lacks its file {path}"))
}
