//! Unpacks tar and zip files straight into the store.
//!
//! No name from an archive is ever used as a path on the host, so no entry can touch anything.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::Path;

use tar::EntryType;

use super::compression::{decompressed, is_rare};
use super::entries::{Budget, Header, damaged, for_each_tar_entry, inside, link, refused};
use super::error::shown;
use super::select::{Leaf, Selected, Selection};
use super::{Context, Error, Result, VERSION};
use crate::model::derivation::Builtin;
use crate::model::digest::Digest;
use crate::model::recipe_format::RecipeFormat;
use crate::model::tree::{File, LinkTarget, Name, Tree, TreePath};
use crate::sys;

const SUFFIXES: &str = ".tar .tar.gz .tgz .tar.xz .txz .tar.bz2 .tbz2 .tbz .tar.zst .tzst .zip";
/// In recipe format 1, a source with such a name is a tree of that one file.
const SUFFIXES_FROM_FORMAT_2: &str = ".tz2 .tar.lzma .tlz .tar.lz .tar.z .taz";

/// Two are enough for what `tar` writes, where a hard link never names another.
const MAX_PASSES: usize = 4;

fn is_archive_name(name: &[u8], format: RecipeFormat) -> bool {
    let name = name.to_ascii_lowercase();
    let has = |suffixes: &str| suffixes.split(' ').any(|suffix| name.ends_with(suffix.as_bytes()));
    has(SUFFIXES) || format >= RecipeFormat::Two && has(SUFFIXES_FROM_FORMAT_2)
}

pub(super) fn is_archive_file(path: &Path, format: RecipeFormat) -> bool {
    is_archive_name(sys::bytes_of(&path), format) && path.is_file()
}

/// One file, and how a tree is made of it.
pub(super) struct Packed {
    pub(super) sha256: Digest,
    form: Form,
    selection: Selection,
}

enum Form {
    Archive,
    /// Unpacked if its bytes are those of an archive; if not, kept under this name.
    Unknown(Name),
    Plain(Name),
}

impl Packed {
    pub(super) fn archive(sha256: Digest, selection: Selection) -> Self {
        Self { sha256, form: Form::Archive, selection }
    }

    /// `names` are what the mirrors call the file. One enters the key only if it may be in the tree.
    pub(super) fn named(
        sha256: Digest,
        names: &[Vec<u8>],
        unpack: bool,
        format: RecipeFormat,
        mut selection: Selection,
    ) -> Self {
        let name = names.iter().find_map(|name| Name::new(name).ok());
        let name = name.unwrap_or_else(|| Name::fixed("download"));
        let form = if !unpack {
            // A Debian source strips one part by default, which would be the file's whole name.
            selection.strip = 0;
            Form::Plain(name)
        } else if names.iter().any(|name| is_archive_name(name, format)) {
            Form::Archive
        } else {
            Form::Unknown(name)
        };
        Self { sha256, form, selection }
    }

    pub(super) fn builtin(&self) -> Builtin {
        let builtin = Builtin::new("unpack", VERSION).with("sha256", self.sha256.to_string());
        let text = |name: &Name| name.as_bytes().escape_ascii().to_string();
        self.selection.add_to(match &self.form {
            Form::Archive => builtin,
            Form::Unknown(name) => builtin.with("name", text(name)),
            Form::Plain(name) => builtin.with("name", text(name)).with("unpack", false),
        })
    }

    pub(super) fn unpack(&self, context: &Context, file: File) -> Result<Digest> {
        let open = || Ok::<_, Error>(context.store.open_file(&file)?);
        let tree = match (&self.form, sniff(open()?)) {
            (Form::Plain(name), _) | (Form::Unknown(name), None) => {
                let mut selected = Selected::new(&self.selection);
                selected.offer(std::slice::from_ref(name), Leaf::File(file))?;
                selected.finish()?
            }
            (_, Some(Format::Zip)) => unpack_zip(context, &self.selection, open()?)?,
            (Form::Archive, None) if is_zip_behind_other_bytes(open()?) => {
                unpack_zip(context, &self.selection, open()?)?
            }
            _ => unpack_tar(context, &self.selection, open)?,
        };
        Ok(context.store.add_tree(&tree)?)
    }
}

enum Format {
    Tar,
    Zip,
}

/// What a file of any name is taken for. Keys rely on the answer, so the rarer forms are unpacked
/// only under an archive's name.
fn sniff(file: impl Read) -> Option<Format> {
    let mut file = BufReader::new(file);
    match file.fill_buf().ok()? {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => return Some(Format::Zip),
        start if is_rare(start) => return None,
        _ => {}
    }
    first_block(file)?[257..].starts_with(b"ustar").then_some(Format::Tar)
}

fn first_block(file: impl Read) -> Option<[u8; 512]> {
    let mut block = [0; 512];
    decompressed(file).ok()?.read_exact(&mut block).ok()?;
    Some(block)
}

/// As a self-extracting one is. An old tar, which has no signature, may end in a zip file too.
fn is_zip_behind_other_bytes(mut file: impl Read + Seek) -> bool {
    let is_header = |block: [u8; 512]| {
        let mut archive = tar::Archive::new(&block[..]);
        archive.entries().is_ok_and(|all| all.raw(true).next().is_none_or(|first| first.is_ok()))
    };
    !first_block(&mut file).is_some_and(is_header)
        && zip::ZipArchive::new(BufReader::new(file)).is_ok()
}

/// Unpacks a tar file, compressed or not. `open` is called again if a hard link needs an entry
/// that was passed over.
pub(super) fn unpack_tar<R: Read>(
    context: &Context,
    selection: &Selection,
    open: impl Fn() -> Result<R>,
) -> Result<Tree> {
    let mut linked = BTreeMap::new();
    for _ in 0..MAX_PASSES {
        let known = linked.len();
        let mut unpacking = Unpacking::new(context, selection);
        unpacking.read_tar(open()?, &mut linked)?;
        if linked.len() == known {
            return unpacking.selected.finish();
        }
        linked.values_mut().for_each(|leaf| *leaf = None);
    }
    Err(damaged("its hard links lead from one to the next"))
}

fn unpack_zip(context: &Context, selection: &Selection, file: impl Read + Seek) -> Result<Tree> {
    const KIND: u32 = 0o170_000;
    const LINK: u32 = 0o120_000;
    let mut archive = zip::ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    let mut unpacking = Unpacking::new(context, selection);
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(damaged)?;
        // Old Windows tools write their own separator.
        let name = entry.name().map_err(damaged)?.replace('\\', "/");
        let (size, mode) = (entry.size(), entry.unix_mode().unwrap_or(0));
        unpacking.budget.admit(size)?;
        let path = inside(name.as_bytes()).map_err(|reason| refused(name.as_bytes(), reason))?;
        if !unpacking.selected.wants(path.names(), entry.is_dir()) {
            continue;
        }
        let leaf = if entry.is_dir() {
            Leaf::Folder
        } else if mode & KIND == LINK {
            let mut target = Vec::new();
            entry.by_ref().take(4096).read_to_end(&mut target).map_err(damaged)?;
            link(name.as_bytes(), &target)?
        } else {
            unpacking.budget.file(&mut entry, size, mode)?
        };
        unpacking.add(name.as_bytes(), &path, leaf)?;
    }
    unpacking.selected.finish()
}

/// Entries that hard links need though they are not kept themselves, once they have been read.
type Linked = BTreeMap<TreePath, Option<Leaf>>;

struct Unpacking<'a> {
    budget: Budget<'a>,
    selected: Selected<'a>,
}

impl<'a> Unpacking<'a> {
    fn new(context: &'a Context, selection: &'a Selection) -> Self {
        Self { budget: Budget::new(context), selected: Selected::new(selection) }
    }

    fn read_tar(&mut self, file: impl Read, linked: &mut Linked) -> Result {
        let earlier = linked.keys().cloned().collect::<Vec<_>>();
        for_each_tar_entry(file, |entry| self.tar_entry(entry, linked, &earlier))
    }

    /// `earlier` are the keys that `linked` had when this pass began.
    fn tar_entry(
        &mut self,
        entry: &mut tar::Entry<impl Read>,
        linked: &mut Linked,
        earlier: &[TreePath],
    ) -> Result {
        let Some(header) = Header::read(entry, &mut self.budget)? else { return Ok(()) };
        let (name, is_folder) = (header.name.clone(), header.is_folder);
        let path = inside(&name).map_err(|reason| refused(&name, reason))?;
        let is_wanted = self.selected.wants(path.names(), is_folder);
        if !is_wanted && !linked.contains_key(&path) {
            return Ok(());
        }
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        let leaf = match entry.header().entry_type() {
            _ if is_folder => Leaf::Folder,
            _ if header.is_file => header.store_file(entry, &self.budget)?,
            EntryType::Symlink => link(&name, &target)?,
            EntryType::Link => {
                let leads_to =
                    |place| format!("it is a hard link to `{}`, {place}", shown(&target));
                let outside = |_| refused(&name, leads_to("outside the tree"));
                let target = inside(&target).map_err(outside)?;
                let set_aside = linked.get(&target).cloned().flatten();
                match self.selected.get(target.names()).or(set_aside) {
                    Some(leaf) => leaf,
                    None if earlier.binary_search(&target).is_ok() => {
                        return Err(refused(&name, leads_to("which is no file of the archive")));
                    }
                    None => {
                        linked.insert(target, None);
                        // The next pass has the real thing; until then, links to this one need one.
                        Leaf::Link(LinkTarget::new("?")?)
                    }
                }
            }
            _ => return Err(refused(&name, "it is not a file, a folder or a link")),
        };
        if let Some(slot) = linked.get_mut(&path).filter(|_| !is_folder) {
            *slot = Some(leaf.clone());
        }
        if is_wanted { self.add(&name, &path, leaf) } else { Ok(()) }
    }

    fn add(&mut self, name: &[u8], path: &TreePath, leaf: Leaf) -> Result {
        self.selected.add(path.names(), leaf).map_err(|reason| refused(name, reason))
    }
}
